// Finds what a file defines: functions, values and imports, under any module-level `if` or `try`. The rest is skipped.
#include "compiler/syntax/parser.h"

typedef struct {
  Parser parser;
  Definitions definitions;
  const Condition *condition;
  bool fallback;
  bool in_class;
  // From the decorators read so far.
  Level level;
  bool is_aggregate, is_static, is_descriptor;
} Scanner;

static void scan_statement(Scanner *scanner);

static void define(Scanner *scanner, Definition definition) {
  definition.condition = scanner->condition;
  definition.fallback = scanner->fallback;
  PUSH(scanner->parser.job->arena, scanner->definitions, definition);
}

static void skip_line(Parser *parser) {
  while (parser->token->kind != TOKEN_END && !accept_kind(parser, TOKEN_NEWLINE))
    parser->token++;
}

// Skips a line and any block under it.
static void skip_statement(Parser *parser) {
  skip_line(parser);
  if (!accept_kind(parser, TOKEN_INDENT)) return;
  for (int depth = 1; depth; parser->token++)
    depth += (parser->token->kind == TOKEN_INDENT) - (parser->token->kind == TOKEN_DEDENT);
}

// dotted = "."* (name ("." name)*)?
static const char *parse_dotted_name(Parser *parser) {
  Text name = {parser->job->arena};
  while (looking_at(parser, ".") || looking_at(parser, "..."))
    text_append(&name, parser->token++->text);
  if (name.size && looking_at(parser, "import")) return name.data;
  text_append(&name, expect_name(parser));
  while (accept(parser, "."))
    text_format(&name, ".%s", expect_name(parser));
  return name.data;
}

// import = "import" dotted ("as" name)? ("," ...)*
static void scan_import(Scanner *scanner) {
  Parser *parser = &scanner->parser;
  do {
    Definition import = {DEFINITION_IMPORT, .at = parser->token->at};
    import.module = parse_dotted_name(parser);
    if (accept(parser, "as"))
      import.name = expect_name(parser);
    else
      import.name = import.module = arena_substring(parser->job->arena, import.module, strcspn(import.module, "."));
    define(scanner, import);
  } while (accept(parser, ","));
  skip_line(parser);
}

// from = "from" dotted "import" ("*" | "("? name ("as" name)? ("," ...)* ")"?)
static void scan_from(Scanner *scanner) {
  Parser *parser = &scanner->parser;
  const char *module = parse_dotted_name(parser);
  expect(parser, "import");
  accept(parser, "(");
  do {
    Definition import = {DEFINITION_IMPORT, .at = parser->token->at, .module = module};
    import.member = accept(parser, "*") ? "*" : expect_name(parser);
    import.name = accept(parser, "as") ? expect_name(parser) : import.member;
    define(scanner, import);
  } while (accept(parser, ",") && !looking_at(parser, ")"));
  skip_line(parser);
}

static void scan_decorator(Scanner *scanner) {
  const char *name = parse_dotted_name(&scanner->parser);
  const char *dot = strrchr(name, '.');
  if (dot) name = dot + 1;
  if (same_text(name, "jit")) scanner->level = LEVEL_TILE;
  if (same_text(name, "thread")) scanner->level = LEVEL_THREAD;
  scanner->is_aggregate |= has_word("aggregate _aggregate", name);
  scanner->is_static |= same_text(name, "staticmethod");
  scanner->is_descriptor |= scanner->in_class && has_word("property classmethod", name);
  skip_line(&scanner->parser);
}

typedef struct {
  Parser parser;
  Node *(*parse)(Parser *);
  Node *result;
} Attempt;

static void run_attempt(Job *job, void *data) {
  (void)job;
  Attempt *attempt = data;
  Node *result = attempt->parse(&attempt->parser);
  if (attempt->parser.token->kind != TOKEN_NEWLINE && !looking_at(&attempt->parser, ":") &&
      !looking_at(&attempt->parser, ";"))
    fail_expecting(&attempt->parser, "the end of the line");
  attempt->result = result;
}

// Parses ahead without moving. Null, with the job's error set, for code outside our subset.
static Node *try_parsing(const Parser *parser, Node *(*parse)(Parser *)) {
  Attempt attempt = {*parser, parse};
  job_try_quietly(parser->job, run_attempt, &attempt);
  return attempt.result;
}

void fail_to_parse(Job *job, const Definition *definition) {
  run_attempt(job, &(Attempt){{job, definition->start}, parse_simple_statement});
  fail(job, definition->at, "this is nested too deep");
}

static void define_target(Scanner *scanner, const Node *target, Node *value) {
  if (target->kind == NODE_NAME)
    define(scanner, (Definition){DEFINITION_VALUE, target->text, target->at, .value = value});
  for (size_t i = 0; target->kind == NODE_TUPLE && i < target->items.count; i++) {
    Node *item = new_node(&scanner->parser, NODE_SUBSCRIPT, value->at);
    Node *index = new_node(&scanner->parser, NODE_INTEGER, value->at);
    index->integer = (Integer)i;
    item->first = value;
    PUSH(scanner->parser.job->arena, item->items, index);
    define_target(scanner, target->items.items[i], item);
  }
}

static void scan_assignment(Scanner *scanner) {
  Parser *parser = &scanner->parser;
  const Token *first = parser->token;
  parser->job->error = NULL;
  const Node *statement = try_parsing(parser, parse_simple_statement);
  if (scanner->in_class && same_text(first[1].text, ":") && !parser->job->error) {
    const Node *value = statement ? statement->first : NULL;
    define(scanner, (Definition){DEFINITION_VALUE, first->text, first->at, .value = value, .is_field = true});
  } else if (statement && statement->kind == NODE_ASSIGN) {
    FOR_EACH (target, statement->items)
      define_target(scanner, *target, statement->first);
  } else if (parser->job->error) {
    define(scanner, (Definition){DEFINITION_UNUSABLE, first->text, first->at, .start = first, .unparsed = true});
  }
  skip_statement(parser);
}

// Scans the block of a clause whose header the parser is in.
static void scan_clause(Scanner *scanner) {
  Parser *parser = &scanner->parser;
  for (int depth = 0; parser->token->kind != TOKEN_NEWLINE && (depth || !looking_at(parser, ":")); parser->token++)
    if (parser->token->kind == TOKEN_SYMBOL)
      depth += !!strchr("([{", *parser->token->text) - !!strchr(")]}", *parser->token->text);
  expect(parser, ":");
  nest(parser);
  if (!accept_kind(parser, TOKEN_NEWLINE))
    scan_statement(scanner);
  else if (!accept_kind(parser, TOKEN_INDENT))
    fail_expecting(parser, "an indented block");
  else
    while (!accept_kind(parser, TOKEN_DEDENT))
      scan_statement(scanner);
  parser->depth--;
}

static void scan_if(Scanner *scanner) {
  const Condition *outer = scanner->condition, *rest = outer;
  do {
    const Node *test = try_parsing(&scanner->parser, parse_single);
    scanner->condition = NEW_WITH(scanner->parser.job->arena, Condition, rest, test, true);
    scan_clause(scanner);
    scanner->condition = rest = NEW_WITH(scanner->parser.job->arena, Condition, rest, test, false);
  } while (accept(&scanner->parser, "elif"));
  if (accept(&scanner->parser, "else")) scan_clause(scanner);
  scanner->condition = outer;
}

static void scan_try(Scanner *scanner) {
  bool outer = scanner->fallback;
  scan_clause(scanner);
  scanner->fallback = true;
  while (accept(&scanner->parser, "except"))
    scan_clause(scanner);
  scanner->fallback = outer;
  while (accept(&scanner->parser, "else") || accept(&scanner->parser, "finally"))
    scan_clause(scanner);
}

// aggregate = "class" name ("(" bases ")")? block
static void scan_aggregate(Scanner *scanner, Definition *aggregate) {
  Scanner inner = {scanner->parser, .in_class = true};
  if (looking_at(&inner.parser, "(")) aggregate->value = parse_single(&inner.parser);
  scan_clause(&inner);
  scanner->parser = inner.parser;
  aggregate->kind = DEFINITION_AGGREGATE;
  aggregate->members = inner.definitions.items;
  aggregate->member_count = inner.definitions.count;
}

static void scan_named(Scanner *scanner) {
  Parser *parser = &scanner->parser;
  const Token *keyword = parser->token++;
  Definition definition = {DEFINITION_FUNCTION, .at = parser->token->at, .level = scanner->level, .start = keyword};
  definition.name = expect_name(parser);
  definition.is_static = scanner->is_static;
  bool is_class = same_text(keyword->text, "class");
  if (is_class || scanner->is_descriptor) definition.kind = DEFINITION_UNUSABLE;
  if (is_class && scanner->is_aggregate)
    scan_aggregate(scanner, &definition);
  else
    skip_statement(parser);
  define(scanner, definition);
  scanner->level = LEVEL_HOST;
  scanner->is_aggregate = scanner->is_static = scanner->is_descriptor = false;
}

static bool at_assignment(const Parser *parser) {
  if (parser->token->kind != TOKEN_NAME) return false;
  const Token *next = parser->token + 1;
  return next->kind == TOKEN_SYMBOL && (strchr(":,", next->text[0]) || strchr(next->text, '='));
}

static void scan_statement(Scanner *scanner) {
  Parser *parser = &scanner->parser;
  if (parser->token->kind == TOKEN_INDENT) fail(parser->job, parser->token->at, "this line is indented for no reason");
  if (accept(parser, "@"))
    scan_decorator(scanner);
  else if (looking_at(parser, "def") || looking_at(parser, "class"))
    scan_named(scanner);
  else if (accept(parser, "import"))
    scan_import(scanner);
  else if (accept(parser, "from"))
    scan_from(scanner);
  else if (accept(parser, "if"))
    scan_if(scanner);
  else if (accept(parser, "try"))
    scan_try(scanner);
  else if (at_assignment(parser))
    scan_assignment(scanner);
  else
    skip_statement(parser);
}

Definitions parse_module(Job *job, const Source *source) {
  Scanner scanner = {{job, tokenize(job, source->text, source->size, (Location){source, 1, 1})}};
  while (scanner.parser.token->kind != TOKEN_END)
    scan_statement(&scanner);
  job->error = NULL;
  return scanner.definitions;
}
