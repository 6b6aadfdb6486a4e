// Writes an expression back as text, with no more parentheses than it needs.
#include "expr/tree.h"
#include "support/text.h"

const char *expr_constant_text(Arena *arena, Constant constant) {
  // The least integer has no literal, since its magnitude does not fit.
  if (same_constant(constant, integer_constant(INT64_MIN))) return "(-9223372036854775807 - 1)";
  switch (constant.kind) {
  case CONSTANT_NONE: return "None";
  case CONSTANT_BOOL: return constant.integer ? "True" : "False";
  case CONSTANT_STRING: return arena_format(arena, strchr(constant.string, '\'') ? "\"%s\"" : "'%s'", constant.string);
  default: return constant_text(arena, constant);
  }
}

// How tightly a node binds. An operator's precedence is from LEVEL_OR up to below LEVEL_ATOM.
enum { LEVEL_IF, LEVEL_OR, LEVEL_ATOM = INT8_MAX };

static int level_of(Arena *arena, const Expr *node) {
  switch (node->kind) {
  case EXPR_CONSTANT:
    return *expr_constant_text(arena, node->constant) == '-' ? operator_precedence(OPERATOR_NEGATE) : LEVEL_ATOM;
  case EXPR_UNARY:
  case EXPR_BINARY: return operator_precedence(node->operation);
  case EXPR_IF: return LEVEL_IF;
  default: return LEVEL_ATOM;
  }
}

static void print(Text *text, const char *before, const Expr *node, int least);

static void print_loop(Text *text, const Expr *loop) {
  print(text, "", loop->operands[0], LEVEL_IF);
  text_format(text, " for %s", loop->name);
  print(text, " in ", loop->operands[1], LEVEL_OR);
  if (loop->operand_count == 3) print(text, " if ", loop->operands[2], LEVEL_OR);
}

static void print_binary(Text *text, const Expr *node) {
  int level = operator_precedence(node->operation);
  bool power = node->operation == OPERATOR_POWER;
  print(text, "", node->operands[0], level + (power || is_comparison(node->operation)));
  text_format(text, " %s ", operator_spelling(node->operation));
  print(text, "", node->operands[1], power ? operator_precedence(OPERATOR_NEGATE) : level + 1);
}

static void print_call(Text *text, const Expr *call) {
  text_format(text, "%s(", call->name);
  if (reduction_of(call))
    print_loop(text, call->operands[0]);
  else
    for (int i = 0; i < call->operand_count; i++)
      print(text, i ? ", " : "", call->operands[i], LEVEL_IF);
  text_append(text, ")");
}

static void print(Text *text, const char *before, const Expr *node, int least) {
  int level = level_of(text->arena, node);
  text_format(text, "%s%s", before, level < least ? "(" : "");
  switch (node->kind) {
  case EXPR_CONSTANT: text_append(text, expr_constant_text(text->arena, node->constant)); break;
  case EXPR_NAME: text_append(text, node->name); break;
  case EXPR_UNARY:
    text_append(text, operator_spelling(node->operation));
    print(text, node->operation == OPERATOR_NOT ? " " : "", node->operands[0], level);
    break;
  case EXPR_BINARY: print_binary(text, node); break;
  case EXPR_IF:
    print(text, "", node->operands[1], LEVEL_OR);
    print(text, " if ", node->operands[0], LEVEL_OR);
    print(text, " else ", node->operands[2], LEVEL_IF);
    break;
  case EXPR_CALL: print_call(text, node); break;
  case EXPR_ITEM:
    print(text, "", node->operands[0], LEVEL_ATOM);
    print(text, "[", node->operands[1], LEVEL_IF);
    text_append(text, "]");
    break;
  case EXPR_FOR:
    text_append(text, "[");
    print_loop(text, node);
    text_append(text, "]");
    break;
  }
  if (level < least) text_append(text, ")");
}

const char *expression_text(Arena *arena, const Expr *expression) {
  Text text = {arena};
  print(&text, "", expression, LEVEL_IF);
  return text_string(&text);
}
