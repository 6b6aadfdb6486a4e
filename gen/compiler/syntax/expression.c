// Parses expressions by precedence climbing.
#include "compiler/syntax/parser.h"

enum { DEEPEST_NESTING = 200 };

static const struct {
  const char *spelling;
  int precedence;
  bool prefix;
} OPERATORS[OPERATOR_COUNT] = {
    [OPERATOR_OR] = {"or", 1},
    [OPERATOR_AND] = {"and", 2},
    [OPERATOR_NOT] = {"not", 3, true},
    [OPERATOR_LESS] = {"<", 4},
    [OPERATOR_LESS_EQUAL] = {"<=", 4},
    [OPERATOR_GREATER] = {">", 4},
    [OPERATOR_GREATER_EQUAL] = {">=", 4},
    [OPERATOR_EQUAL] = {"==", 4},
    [OPERATOR_NOT_EQUAL] = {"!=", 4},
    [OPERATOR_IS] = {"is", 4},
    [OPERATOR_IN] = {"in", 4},
    [OPERATOR_BIT_OR] = {"|", 5},
    [OPERATOR_BIT_XOR] = {"^", 6},
    [OPERATOR_BIT_AND] = {"&", 7},
    [OPERATOR_SHIFT_LEFT] = {"<<", 8},
    [OPERATOR_SHIFT_RIGHT] = {">>", 8},
    [OPERATOR_ADD] = {"+", 9},
    [OPERATOR_SUBTRACT] = {"-", 9},
    [OPERATOR_MULTIPLY] = {"*", 10},
    [OPERATOR_DIVIDE] = {"/", 10},
    [OPERATOR_FLOOR_DIVIDE] = {"//", 10},
    [OPERATOR_MODULO] = {"%", 10},
    [OPERATOR_NEGATE] = {"-", 11, true},
    [OPERATOR_INVERT] = {"~", 11, true},
    [OPERATOR_POWER] = {"**", 12},
};

const char *operator_spelling(Operation operation) {
  return OPERATORS[operation].spelling;
}
int operator_precedence(Operation operation) {
  return OPERATORS[operation].precedence;
}

void fail_expecting(const Parser *parser, const char *what) {
  const char *quote = parser->token->kind <= TOKEN_SYMBOL ? "'" : "";
  fail(parser->job, parser->token->at, "expected %s, but found %s%.40s%s", what, quote, parser->token->text, quote);
}

void expect(Parser *parser, const char *text) {
  if (!accept(parser, text)) fail_expecting(parser, arena_format(parser->job->arena, "'%s'", text));
}

static bool at_keyword(const Parser *parser) {
  static const char OF_EXPRESSIONS[] = "and else for if in is not or";
  static const char OTHERS[] = "as assert async await break class continue def del elif except finally from global "
                               "import lambda nonlocal pass raise return try while with yield";
  const char *word = parser->token->text;
  return has_word(OF_EXPRESSIONS, word) || (!parser->in_spec && has_word(OTHERS, word));
}

const char *expect_name(Parser *parser) {
  if (parser->token->kind != TOKEN_NAME || at_keyword(parser)) fail_expecting(parser, "a name");
  return parser->token++->text;
}

void nest(Parser *parser) {
  if (++parser->depth > DEEPEST_NESTING)
    fail(parser->job, parser->token->at, "this is nested more than %d deep; split it up", DEEPEST_NESTING);
}

Node *new_node(Parser *parser, NodeKind kind, Location at) {
  return NEW_WITH(parser->job->arena, Node, kind, .at = at);
}

Node *new_operation(Parser *parser, Operation operation, Location at, Node *first, Node *second) {
  return NEW_WITH(parser->job->arena, Node, second ? NODE_BINARY : NODE_UNARY, operation, at, .first = first,
                  .second = second);
}

static Node *parse_operations(Parser *parser, int lowest);

// item = "*"? expression
static Node *parse_item(Parser *parser) {
  if (!looking_at(parser, "*")) return parse_single(parser);
  Node *star = new_node(parser, NODE_STAR, parser->token++->at);
  star->first = parse_single(parser);
  return star;
}

// comprehension = element ("for" targets "in" disjunction | "if" disjunction)+
static Node *parse_comprehension(Parser *parser, Node *element) {
  Node *node = new_node(parser, NODE_COMPREHENSION, element->at);
  node->first = element;
  while (looking_at(parser, "for") || looking_at(parser, "if")) {
    nest(parser);
    if (accept(parser, "if")) {
      PUSH(parser->job->arena, node->items, parse_operations(parser, 0));
      continue;
    }
    Node *loop = new_node(parser, NODE_FOR, parser->token++->at);
    loop->first = parse_targets(parser);
    expect(parser, "in");
    loop->second = parse_operations(parser, 0);
    PUSH(parser->job->arena, node->items, loop);
  }
  return node;
}

// display = (comprehension | (item ("," item)* ","?)?) closing
static Node *parse_display(Parser *parser, Location at, const char *closing) {
  Node *node = new_node(parser, NODE_TUPLE, at);
  while (!looking_at(parser, closing)) {
    Node *item = parse_item(parser);
    bool alone = !node->items.count;
    if (alone && looking_at(parser, "for"))
      node = parse_comprehension(parser, item);
    else if (alone && looking_at(parser, ")") && item->kind != NODE_STAR)
      node = item;
    else
      PUSH(parser->job->arena, node->items, item);
    if (node->kind != NODE_TUPLE || !accept(parser, ",")) break;
  }
  expect(parser, closing);
  node->grouped = true;
  return node;
}

// atom = name | number | string+ | "..." | "(" display | "[" display
static Node *parse_atom(Parser *parser) {
  Location at = parser->token->at;
  if (parser->token->kind == TOKEN_NUMBER) return parse_number(parser);
  if (parser->token->kind == TOKEN_STRING) return parse_strings(parser);
  if (accept(parser, "(")) return parse_display(parser, at, ")");
  if (accept(parser, "[")) return parse_display(parser, at, "]");
  if (accept(parser, "...")) return new_node(parser, NODE_ELLIPSIS, at);
  if (looking_at(parser, "{")) fail(parser->job, at, "dictionaries and sets are not supported; use a tuple");
  if (parser->token->kind != TOKEN_NAME || at_keyword(parser)) fail_expecting(parser, "an expression");
  Node *node = new_node(parser, NODE_NAME, at);
  node->text = parser->token++->text;
  return node;
}

// argument = name "=" expression | item | comprehension
static Node *parse_argument(Parser *parser) {
  if (looking_at(parser, "**")) fail(parser->job, parser->token->at, "'**' arguments are not supported");
  if (parser->token->kind == TOKEN_NAME && same_text(parser->token[1].text, "=")) {
    Node *keyword = new_node(parser, NODE_KEYWORD, parser->token->at);
    keyword->text = expect_name(parser);
    expect(parser, "=");
    keyword->first = parse_single(parser);
    return keyword;
  }
  Node *item = parse_item(parser);
  return looking_at(parser, "for") ? parse_comprehension(parser, item) : item;
}

static Node *parse_slice_bound(Parser *parser) {
  return looking_at(parser, ":") || looking_at(parser, ",") || looking_at(parser, "]") ? NULL : parse_single(parser);
}

// index = expression | expression? ":" expression? (":" expression?)?
static Node *parse_index(Parser *parser) {
  Location at = parser->token->at;
  Node *first = looking_at(parser, ":") ? NULL : parse_single(parser);
  if (!accept(parser, ":")) return first;
  Node *slice = new_node(parser, NODE_SLICE, at);
  slice->first = first;
  slice->second = parse_slice_bound(parser);
  if (accept(parser, ":")) slice->third = parse_slice_bound(parser);
  return slice;
}

static Nodes parse_separated(Parser *parser, Node *(*parse)(Parser *), const char *closing) {
  Nodes items = {0};
  while (!looking_at(parser, closing)) {
    PUSH(parser->job->arena, items, parse(parser));
    if (!accept(parser, ",")) break;
  }
  if (!accept(parser, closing)) fail_expecting(parser, arena_format(parser->job->arena, "',' or '%s'", closing));
  return items;
}

// primary = atom ("." name | "(" arguments ")" | "[" indices "]")*
static Node *parse_primary(Parser *parser) {
  for (Node *node = parse_atom(parser), *outer;; node = outer) {
    if (accept(parser, ".")) {
      outer = new_node(parser, NODE_ATTRIBUTE, parser->token->at);
      outer->text = expect_name(parser);
    } else if (accept(parser, "(")) {
      outer = new_node(parser, NODE_CALL, node->at);
      outer->items = parse_separated(parser, parse_argument, ")");
    } else if (looking_at(parser, "[")) {
      outer = new_node(parser, NODE_SUBSCRIPT, parser->token++->at);
      if (looking_at(parser, "]")) fail_expecting(parser, "an index");
      outer->items = parse_separated(parser, parse_index, "]");
    } else {
      return node;
    }
    outer->first = node;
    nest(parser);
  }
}

static bool find_operator(const Parser *parser, bool prefix, int lowest, Operation *operation) {
  for (*operation = 0; *operation < OPERATOR_COUNT; ++*operation)
    if (OPERATORS[*operation].prefix == prefix && looking_at(parser, operator_spelling(*operation)))
      return operator_precedence(*operation) >= lowest;
  return false;
}

bool accept_augmented(Parser *parser, Operation *operation) {
  const char *text = parser->token->text;
  size_t length = strlen(text) - 1;
  if (parser->token->kind != TOKEN_SYMBOL || text[length] != '=') return false;
  for (*operation = OPERATOR_BIT_OR; *operation < OPERATOR_COUNT; ++*operation) {
    const char *spelling = operator_spelling(*operation);
    if (strlen(spelling) == length && memcmp(spelling, text, length) == 0) return parser->token++;
  }
  return false;
}

// operand = ("not" | "-" | "+" | "~") operations | primary
static Node *parse_operand(Parser *parser, int lowest) {
  Location at = parser->token->at;
  Operation operation;
  if (accept(parser, "+")) return parse_operations(parser, operator_precedence(OPERATOR_NEGATE));
  if (!find_operator(parser, true, lowest, &operation)) return parse_primary(parser);
  parser->token++;
  return new_operation(parser, operation, at, parse_operations(parser, operator_precedence(operation)), NULL);
}

// The middle of `a < f() < c` runs once. This makes it keep its value, and gives the name under which it does.
static Node *keep_value(Parser *parser, Node *operand) {
  if (operand->kind == NODE_NAME) return operand;
  Node *name = new_node(parser, NODE_NAME, operand->at);
  name->first = operand;
  name->text = arena_format(parser->job->arena, "the operand at %d:%d", operand->at.line, operand->at.column);
  Node *expression = arena_copy(parser->job->arena, operand, sizeof *operand);
  *operand = (Node){NODE_NAMED, .at = name->at, .text = name->text, .first = expression};
  return name;
}

// operations = operand (operator operations)*, where `a < b < c` means `a < b and b < c`
static Node *parse_operations(Parser *parser, int lowest) {
  int depth = parser->depth;
  nest(parser);
  Node *left = parse_operand(parser, lowest);
  Node *compared = NULL;
  for (Operation operation;; nest(parser)) {
    Location at = parser->token->at;
    bool negated = lowest <= operator_precedence(OPERATOR_IN) && looking_at(parser, "not") &&
                   same_text(parser->token[1].text, "in");
    parser->token += negated;
    if (!find_operator(parser, false, lowest, &operation)) break;
    parser->token++;
    negated |= operation == OPERATOR_IS && accept(parser, "not");
    Node *right = parse_operations(parser, operation == OPERATOR_POWER ? operator_precedence(OPERATOR_NEGATE)
                                                                       : operator_precedence(operation) + 1);
    bool compares = operator_precedence(operation) == operator_precedence(OPERATOR_LESS);
    bool chained = compares && compared;
    Node *node = new_operation(parser, operation, at, chained ? keep_value(parser, compared) : left, right);
    if (negated) node = new_operation(parser, OPERATOR_NOT, at, node, NULL);
    left = chained ? new_operation(parser, OPERATOR_AND, at, left, node) : node;
    compared = compares ? right : NULL;
  }
  parser->depth = depth;
  return left;
}

// parameter = "*"? name (":" expression)? ("=" expression)? | "*" | "/"
Nodes parse_parameters(Parser *parser, const char *closing) {
  Nodes parameters = {0};
  while (!looking_at(parser, closing)) {
    if (looking_at(parser, "**")) fail(parser->job, parser->token->at, "'**' parameters are not supported");
    bool star = accept(parser, "*");
    if (!accept(parser, "/") && !(star && looking_at(parser, ","))) {
      Node *parameter = new_node(parser, star ? NODE_REST : NODE_PARAMETER, parser->token->at);
      parameter->text = expect_name(parser);
      if (*closing != ':' && accept(parser, ":")) parameter->second = parse_single(parser);
      if (accept(parser, "=")) parameter->first = parse_single(parser);
      PUSH(parser->job->arena, parameters, parameter);
    }
    if (!accept(parser, ",")) break;
  }
  expect(parser, closing);
  return parameters;
}

// lambda = "lambda" parameters ":" expression
static Node *parse_lambda(Parser *parser) {
  Node *lambda = new_node(parser, NODE_LAMBDA, parser->token++->at);
  lambda->text = "lambda";
  lambda->items = parse_parameters(parser, ":");
  Node *result = new_node(parser, NODE_RETURN, parser->token->at);
  result->first = parse_single(parser);
  PUSH(parser->job->arena, lambda->body, result);
  return lambda;
}

// expression = lambda | operations ("if" operations "else" expression)?
Node *parse_single(Parser *parser) {
  int depth = parser->depth;
  nest(parser);
  Node *node = looking_at(parser, "lambda") && at_keyword(parser) ? parse_lambda(parser) : parse_operations(parser, 0);
  if (node->kind == NODE_NAME && looking_at(parser, ":=")) {
    Node *named = new_node(parser, NODE_NAMED, parser->token++->at);
    named->second = node;
    named->first = parse_single(parser);
    node = named;
  } else if (looking_at(parser, "if")) {
    Node *choice = new_node(parser, NODE_CONDITIONAL, parser->token++->at);
    choice->second = node;
    choice->first = parse_operations(parser, 0);
    expect(parser, "else");
    choice->third = parse_single(parser);
    node = choice;
  }
  parser->depth = depth;
  return node;
}

static Node *parse_list(Parser *parser, Node *(*parse)(Parser *)) {
  Node *first = parse(parser);
  if (!looking_at(parser, ",")) return first;
  Node *tuple = new_node(parser, NODE_TUPLE, first->at);
  PUSH(parser->job->arena, tuple->items, first);
  while (accept(parser, ",") && parser->token->kind != TOKEN_NEWLINE && !looking_at(parser, "=") &&
         !looking_at(parser, "in") && !looking_at(parser, ":"))
    PUSH(parser->job->arena, tuple->items, parse(parser));
  return tuple;
}

Node *parse_tuple(Parser *parser) {
  return parse_list(parser, parse_item);
}

static Node *parse_target(Parser *parser) {
  return parse_operations(parser, operator_precedence(OPERATOR_BIT_OR));
}
Node *parse_targets(Parser *parser) {
  return parse_list(parser, parse_target);
}
