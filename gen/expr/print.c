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

// In parentheses if it binds more loosely than `least`.
static const char *operand_text(Arena *arena, const Expr *node, int least) {
  const char *text = expression_text(arena, node);
  return level_of(arena, node) < least ? arena_format(arena, "(%s)", text) : text;
}

static const char *loop_text(Arena *arena, const Expr *loop) {
  const char *text = arena_format(arena, "%s for %s in %s", expression_text(arena, loop->operands[0]), loop->name,
                                  operand_text(arena, loop->operands[1], LEVEL_OR));
  return loop->operand_count == 2
             ? text
             : arena_format(arena, "%s if %s", text, operand_text(arena, loop->operands[2], LEVEL_OR));
}

static const char *binary_text(Arena *arena, const Expr *node) {
  int level = operator_precedence(node->operation);
  bool power = node->operation == OPERATOR_POWER;
  const char *left = operand_text(arena, node->operands[0], level + (power || is_comparison(node->operation)));
  const char *right = operand_text(arena, node->operands[1], power ? operator_precedence(OPERATOR_NEGATE) : level + 1);
  return arena_format(arena, "%s %s %s", left, operator_spelling(node->operation), right);
}

static const char *arguments_text(Arena *arena, const Expr *call) {
  if (reduction_of(call)) return loop_text(arena, call->operands[0]);
  Strings texts = {0};
  for (int i = 0; i < call->operand_count; i++)
    PUSH(arena, texts, expression_text(arena, call->operands[i]));
  return join_text(arena, texts, ", ");
}

const char *expression_text(Arena *arena, const Expr *expression) {
  const Expr *const *operands = expression->operands;
  switch (expression->kind) {
  case EXPR_CONSTANT: return expr_constant_text(arena, expression->constant);
  case EXPR_NAME: return expression->name;
  case EXPR_UNARY:
    return arena_format(arena, expression->operation == OPERATOR_NOT ? "%s %s" : "%s%s",
                        operator_spelling(expression->operation),
                        operand_text(arena, operands[0], level_of(arena, expression)));
  case EXPR_BINARY: return binary_text(arena, expression);
  case EXPR_IF:
    return arena_format(arena, "%s if %s else %s", operand_text(arena, operands[1], LEVEL_OR),
                        operand_text(arena, operands[0], LEVEL_OR), expression_text(arena, operands[2]));
  case EXPR_CALL: return arena_format(arena, "%s(%s)", expression->name, arguments_text(arena, expression));
  case EXPR_ITEM:
    return arena_format(arena, "%s[%s]", operand_text(arena, operands[0], LEVEL_ATOM),
                        expression_text(arena, operands[1]));
  default: return arena_format(arena, "[%s]", loop_text(arena, expression));
  }
}
