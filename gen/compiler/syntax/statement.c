// Parses the statements of a function.
#include "compiler/syntax/parser.h"

static Nodes parse_suite(Parser *parser);

static bool at_statement_end(const Parser *parser) {
  return parser->token->kind == TOKEN_NEWLINE || looking_at(parser, ";");
}

// assignment = (list "=")+ list | target ":" expression ("=" list)? | target operator "=" list | list
static Node *parse_assignment(Parser *parser) {
  Node *node = new_node(parser, NODE_EXPRESSION, parser->token->at);
  node->first = parse_tuple(parser);
  Location at = parser->token->at;
  Operation operation;
  if (accept_augmented(parser, &operation)) {
    PUSH(parser->job->arena, node->items, node->first);
    node->first = new_operation(parser, operation, at, node->first, parse_tuple(parser));
  } else {
    if (accept(parser, ":")) node->second = parse_single(parser);
    if (node->second && at_statement_end(parser)) return NULL;
    while (accept(parser, "=")) {
      PUSH(parser->job->arena, node->items, node->first);
      node->first = parse_tuple(parser);
    }
  }
  if (node->items.count) node->kind = NODE_ASSIGN;
  return node;
}

// simple = "pass" | "break" | "continue" | ("return" | "raise") list? | "assert" expression ("," expression)?
//        | assignment
// Null for a statement that does nothing.
Node *parse_simple_statement(Parser *parser) {
  Location at = parser->token->at;
  if (has_word("class del from global import nonlocal try with yield async await def", parser->token->text))
    fail(parser->job, at, "'%s' is not supported inside a kernel", parser->token->text);
  if (accept(parser, "pass")) return NULL;
  if (accept(parser, "break")) return new_node(parser, NODE_BREAK, at);
  if (accept(parser, "continue")) return new_node(parser, NODE_CONTINUE, at);
  if (accept(parser, "assert")) {
    Node *node = new_node(parser, NODE_ASSERT, at);
    node->first = parse_single(parser);
    if (accept(parser, ",")) node->second = parse_single(parser);
    return node;
  }
  bool returns = accept(parser, "return");
  if (!returns && !accept(parser, "raise")) return parse_assignment(parser);
  Node *node = new_node(parser, returns ? NODE_RETURN : NODE_RAISE, at);
  if (!at_statement_end(parser)) node->first = parse_tuple(parser);
  return node;
}

// line = simple (";" simple)* ";"? newline
static void parse_line(Parser *parser, Nodes *statements) {
  do {
    Node *statement = parse_simple_statement(parser);
    if (statement) PUSH(parser->job->arena, *statements, statement);
  } while (accept(parser, ";") && parser->token->kind != TOKEN_NEWLINE);
  if (!accept_kind(parser, TOKEN_NEWLINE)) fail_expecting(parser, "the end of the line");
}

// if = ("if" | "elif") expression suite (if | "else" suite)?
static Node *parse_if(Parser *parser) {
  Node *node = new_node(parser, NODE_IF, parser->token++->at);
  node->first = parse_single(parser);
  node->body = parse_suite(parser);
  if (looking_at(parser, "elif")) {
    nest(parser);
    PUSH(parser->job->arena, node->otherwise, parse_if(parser));
    parser->depth--;
  } else if (accept(parser, "else")) {
    node->otherwise = parse_suite(parser);
  }
  return node;
}

// loop = ("for" targets "in" list | "while" expression) suite
static Node *parse_loop(Parser *parser) {
  Node *node = new_node(parser, looking_at(parser, "for") ? NODE_FOR : NODE_WHILE, parser->token->at);
  parser->token++;
  node->first = node->kind == NODE_FOR ? parse_targets(parser) : parse_single(parser);
  if (node->kind == NODE_FOR) {
    expect(parser, "in");
    node->second = parse_tuple(parser);
  }
  node->body = parse_suite(parser);
  if (looking_at(parser, "else")) fail(parser->job, parser->token->at, "'else' after a loop is not supported");
  return node;
}

// suite = ":" (line | newline indent (if | loop | line)+ dedent)
static Nodes parse_suite(Parser *parser) {
  Nodes statements = {0};
  expect(parser, ":");
  if (!accept_kind(parser, TOKEN_NEWLINE)) {
    parse_line(parser, &statements);
    return statements;
  }
  if (!accept_kind(parser, TOKEN_INDENT)) fail_expecting(parser, "an indented block");
  nest(parser);
  while (!accept_kind(parser, TOKEN_DEDENT)) {
    if (looking_at(parser, "if"))
      PUSH(parser->job->arena, statements, parse_if(parser));
    else if (looking_at(parser, "for") || looking_at(parser, "while"))
      PUSH(parser->job->arena, statements, parse_loop(parser));
    else
      parse_line(parser, &statements);
  }
  parser->depth--;
  return statements;
}

// function = "def" name "(" parameters ")" ("->" expression)? suite
const Node *parse_function(Job *job, const Definition *definition) {
  Parser parser = {job, definition->start};
  expect(&parser, "def");
  Node *function = new_node(&parser, NODE_FUNCTION, parser.token->at);
  function->text = expect_name(&parser);
  expect(&parser, "(");
  function->items = parse_parameters(&parser, ")");
  if (accept(&parser, "->")) parse_single(&parser);
  function->body = parse_suite(&parser);
  return function;
}
