// Reads an expression by recursive descent, straight from its characters.
#include "expr/tree.h"
#include "support/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
  Job *job;
  const char *at; // Always at a token, or at the end.
  Location where; // Of `at`.
  int nesting;
} Parser;

static const char *const KEYWORDS[] = {"and", "or", "not", "in", "is", "if", "else", "for"};

static const Expr *parse_conditional(Parser *parser);
static const Expr *parse_level(Parser *parser, ExprLevel level);

static void advance(Parser *parser, size_t length) {
  while (isspace((unsigned char)parser->at[length]))
    length++;
  parser->at += length;
  parser->where.column += (int)length;
}

static size_t word_length(const char *text) {
  size_t length = 0;
  while (isalnum((unsigned char)text[length]) || text[length] == '_')
    length++;
  return length;
}

static size_t token_length(const char *text) {
  if (word_length(text)) return word_length(text);
  if (!*text) return 0;
  if ((strchr("*/<>&|", *text) && text[1] == *text) || (strchr("<>=!", *text) && text[1] == '=')) return 2;
  size_t length = 1;
  while (((unsigned char)text[length] & 0xC0) == 0x80)
    length++; // The rest of a UTF-8 character.
  return length;
}

static bool looking_at(const Parser *parser, const char *token) {
  return token_length(parser->at) == strlen(token) && strncmp(parser->at, token, strlen(token)) == 0;
}

static bool accept(Parser *parser, const char *token) {
  if (!looking_at(parser, token)) return false;
  advance(parser, strlen(token));
  return true;
}

static _Noreturn void fail_expecting(const Parser *parser, const char *wanted) {
  static const char *const SLIPS[][2] = {
      {"&&", "and"}, {"||", "or"}, {"!", "not"}, {"=", "=="}, {"?", "a if c else b"}};
  if (!*parser->at) fail(parser->job, parser->where, "expected %s, but the expression ends", wanted);
  for (size_t i = 0; i < COUNT_OF(SLIPS); i++)
    if (looking_at(parser, SLIPS[i][0]))
      fail(parser->job, parser->where, "unexpected '%s'; did you mean '%s'?", SLIPS[i][0], SLIPS[i][1]);
  fail(parser->job, parser->where, "expected %s, not '%.*s'", wanted, (int)token_length(parser->at), parser->at);
}

static void expect(Parser *parser, const char *token) {
  if (!accept(parser, token)) fail_expecting(parser, arena_format(parser->job->arena, "'%s'", token));
}

static void descend(Parser *parser) {
  if (++parser->nesting > MOST_EXPR_DEPTH)
    fail(parser->job, parser->where, "the expression nests more than %d deep", MOST_EXPR_DEPTH);
}

static const char *parse_name(Parser *parser, const char *wanted) {
  size_t length = word_length(parser->at);
  if (!length || isdigit((unsigned char)*parser->at)) fail_expecting(parser, wanted);
  for (size_t i = 0; i < COUNT_OF(KEYWORDS); i++)
    if (looking_at(parser, KEYWORDS[i])) fail_expecting(parser, wanted);
  const char *name = arena_substring(parser->job->arena, parser->at, length);
  advance(parser, length);
  return name;
}

// number: decimal or hexadecimal digits, perhaps with underscores, a fraction and an exponent
static const Expr *parse_number(Parser *parser) {
  const char *text = parser->at;
  bool hexadecimal = text[0] == '0' && tolower((unsigned char)text[1]) == 'x';
  Text digits = {parser->job->arena};
  size_t length = 0;
  for (;; length++) {
    bool sign =
        (text[length] == '-' || text[length] == '+') && !hexadecimal && tolower((unsigned char)text[length - 1]) == 'e';
    if (!isalnum((unsigned char)text[length]) && text[length] != '_' && text[length] != '.' && !sign) break;
    if (text[length] != '_') text_write(&digits, text + length, 1);
  }
  const char *number = text_string(&digits);
  Constant value = {!hexadecimal && strpbrk(number, ".eE") ? CONSTANT_FLOAT : CONSTANT_INTEGER};
  char *end;
  errno = 0;
  if (value.kind == CONSTANT_FLOAT)
    value.real = strtod(number, &end);
  else
    value.integer = strtoll(number, &end, hexadecimal ? 16 : 10);
  if (*end) fail(parser->job, parser->where, "'%.*s' is not a number", (int)length, text);
  if (value.kind == CONSTANT_FLOAT ? isinf(value.real) : errno == ERANGE)
    fail(parser->job, parser->where, "%.*s does not fit 64 bits", (int)length, text);
  const Expr *result = constant_expression(parser->job, value, parser->where);
  advance(parser, length);
  return result;
}

// string: text between single or double quotes, without escapes
static const Expr *parse_string(Parser *parser) {
  const char *end = strchr(parser->at + 1, *parser->at);
  if (!end) fail(parser->job, parser->where, "this string has no closing quote");
  const char *text = arena_substring(parser->job->arena, parser->at + 1, (size_t)(end - parser->at) - 1);
  const Expr *result = constant_expression(parser->job, (Constant){CONSTANT_STRING, {.string = text}}, parser->where);
  advance(parser, (size_t)(end - parser->at) + 1);
  return result;
}

// loop: 'for' name 'in' disjunction ['if' disjunction] [loop]
// A further loop becomes the same reduction inside this one.
static const Expr *parse_loop(Parser *parser, const Expr *element, const char *reduction) {
  Expr loop = {EXPR_FOR, parser->where, .operands = {element}, .operand_count = 2};
  descend(parser);
  expect(parser, "for");
  loop.name = parse_name(parser, "the loop's variable");
  expect(parser, "in");
  loop.operands[1] = parse_level(parser, LEVEL_OR);
  if (accept(parser, "if")) loop.operands[loop.operand_count++] = parse_level(parser, LEVEL_OR);
  if (reduction && looking_at(parser, "for"))
    loop.operands[0] = call_expr(parser->job, reduction, parse_loop(parser, element, reduction), NULL, loop.where);
  parser->nesting--;
  return new_expr(parser->job, loop);
}

// call: name '(' (conditional loop | [conditional {',' conditional} [',']]) ')'
static const Expr *parse_call(Parser *parser, const char *name, Location where) {
  Expr call = {EXPR_CALL, where, .name = name};
  while (!accept(parser, ")")) {
    if (call.operand_count == 2 && (same_text(name, "min") || same_text(name, "max"))) {
      call.operands[0] = new_expr(parser->job, call);
      call.operand_count = 1;
    }
    if (call.operand_count == COUNT_OF(call.operands))
      fail(parser->job, parser->where, "too many arguments for %s", name);
    const Expr *operand = parse_conditional(parser);
    call.operands[call.operand_count++] = looking_at(parser, "for") ? parse_loop(parser, operand, name) : operand;
    if (!looking_at(parser, ")") && !accept(parser, ",")) fail_expecting(parser, "',' or ')'");
  }
  return new_expr(parser->job, call);
}

// atom: number | string | '(' conditional ')' | '[' conditional loop ']' | call | name
static const Expr *parse_atom(Parser *parser) {
  const char *at = parser->at;
  Location where = parser->where;
  if (isdigit((unsigned char)at[0]) || (at[0] == '.' && isdigit((unsigned char)at[1]))) return parse_number(parser);
  if (*at == '\'' || *at == '"') return parse_string(parser);
  if (accept(parser, "(") || accept(parser, "[")) {
    const Expr *inner = parse_conditional(parser);
    if (*at == '[') inner = parse_loop(parser, inner, NULL);
    expect(parser, *at == '[' ? "]" : ")");
    return inner;
  }
  const char *name = parse_name(parser, "a value");
  if (accept(parser, "(")) return parse_call(parser, name, where);
  return new_expr(parser->job, (Expr){EXPR_NAME, where, .name = name});
}

// power: atom ['[' conditional ']'] ['**' unary]
static const Expr *parse_power(Parser *parser) {
  const Expr *base = parse_atom(parser);
  if (accept(parser, "[")) {
    const Expr *index = parse_conditional(parser);
    expect(parser, "]");
    base = new_expr(parser->job, (Expr){EXPR_ITEM, base->where, .operands = {base, index}, .operand_count = 2});
  }
  Location where = parser->where;
  if (!accept(parser, "**")) return base;
  descend(parser);
  const Expr *exponent = parse_level(parser, LEVEL_UNARY);
  parser->nesting--;
  return binary_expr(parser->job, EXPR_POWER, base, exponent, where);
}

static bool accept_operator(Parser *parser, ExprLevel level, ExprOperation *operation) {
  for (*operation = 0; *operation < EXPR_OPERATION_COUNT; ++*operation)
    if (EXPR_OPERATORS[*operation].level == level && accept(parser, EXPR_OPERATORS[*operation].spelling)) return true;
  return false;
}

// inversion: 'not' inversion | comparison
// unary: ('-' | '~') unary | power
static const Expr *parse_prefixed(Parser *parser, ExprLevel level) {
  Expr node = {EXPR_UNARY, parser->where, .operand_count = 1};
  if (!accept_operator(parser, level, &node.operation)) return parse_level(parser, level + 1);
  descend(parser);
  node.operands[0] = parse_prefixed(parser, level);
  parser->nesting--;
  return new_expr(parser->job, node);
}

// members: '(' conditional {',' conditional} [','] ')', or the same in brackets
static const Expr *parse_membership(Parser *parser, const Expr *value, bool negated) {
  const char *close = looking_at(parser, "[") ? "]" : ")";
  if (!accept(parser, "[")) expect(parser, "(");
  ExprOperation joining = negated ? EXPR_AND : EXPR_OR;
  const Expr *result = NULL;
  do {
    const Expr *member = parse_conditional(parser);
    const Expr *test = binary_expr(parser->job, negated ? EXPR_NOT_EQUAL : EXPR_EQUAL, value, member, member->where);
    result = result ? binary_expr(parser->job, joining, result, test, member->where) : test;
  } while (accept(parser, ",") && !looking_at(parser, close));
  expect(parser, close);
  return result;
}

static bool accept_comparison(Parser *parser, ExprOperation *operation) {
  if (!accept(parser, "is")) return accept_operator(parser, LEVEL_COMPARISON, operation);
  *operation = accept(parser, "not") ? EXPR_NOT_EQUAL : EXPR_EQUAL;
  return true;
}

// comparison: bit_or (['not'] 'in' members | {('==' | '<' | ... | 'is' ['not']) bit_or})
static const Expr *parse_comparison(Parser *parser) {
  const Expr *left = parse_level(parser, LEVEL_BIT_OR);
  const Expr *result = NULL;
  if (looking_at(parser, "not") || looking_at(parser, "in")) {
    bool negated = accept(parser, "not");
    expect(parser, "in");
    return parse_membership(parser, left, negated);
  }
  ExprOperation operation;
  for (Location where = parser->where; accept_comparison(parser, &operation); where = parser->where) {
    const Expr *right = parse_level(parser, LEVEL_BIT_OR);
    const Expr *test = binary_expr(parser->job, operation, left, right, where);
    result = result ? binary_expr(parser->job, EXPR_AND, result, test, where) : test;
    left = right;
  }
  return result ? result : left;
}

// Any other level: tighter {operator tighter}
static const Expr *parse_level(Parser *parser, ExprLevel level) {
  if (level == LEVEL_NOT || level == LEVEL_UNARY) return parse_prefixed(parser, level);
  if (level == LEVEL_COMPARISON) return parse_comparison(parser);
  if (level == LEVEL_POWER) return parse_power(parser);
  const Expr *left = parse_level(parser, level + 1);
  ExprOperation operation;
  for (Location where = parser->where; accept_operator(parser, level, &operation); where = parser->where)
    left = binary_expr(parser->job, operation, left, parse_level(parser, level + 1), where);
  return left;
}

// conditional: disjunction ['if' disjunction 'else' conditional]
static const Expr *parse_conditional(Parser *parser) {
  descend(parser);
  const Expr *result = parse_level(parser, LEVEL_OR);
  Expr choice = {EXPR_IF, parser->where, .operands = {NULL, result}, .operand_count = 3};
  if (accept(parser, "if")) {
    choice.operands[0] = parse_level(parser, LEVEL_OR);
    expect(parser, "else");
    choice.operands[2] = parse_conditional(parser);
    result = new_expr(parser->job, choice);
  }
  parser->nesting--;
  return result;
}

const Expr *parse_expression(Job *job, const char *text, Location where) {
  Parser parser = {job, text, where};
  advance(&parser, 0);
  const Expr *result = parse_conditional(&parser);
  if (*parser.at) fail_expecting(&parser, "an operator");
  return result;
}
