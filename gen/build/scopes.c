// Small helpers over scopes and expressions.
#include "build/stages.h"
#include "support/text.h"

void define_constant(Arena *arena, ExprScope *scope, const char *name, Constant value) {
  PUSH(arena, scope->symbols, (ExprSymbol){name, SYMBOL_CONSTANT, value});
}

void define_names(Arena *arena, ExprScope *scope, Definitions definitions) {
  FOR_EACH (each, definitions) {
    PUSH(arena, scope->symbols, (ExprSymbol){each->name, SYMBOL_DEFINITION, .definition = each->value});
  }
}

const Expr *combine(Job *job, Operation operation, const Expr *first, const Expr *second) {
  if (!first || !second) return first ? first : second;
  return binary_expr(job, operation, first, second, first->where);
}

const Expr *product_of(Job *job, Exprs sizes, size_t first, Location where) {
  const Expr *product = integer_expr(job, 1, where);
  for (size_t i = first; i < sizes.count; i++)
    product = combine(job, OPERATOR_MULTIPLY, product, sizes.items[i]);
  return product;
}

bool evaluate_condition(Job *job, const Expr *condition, const ExprScope *scope, bool otherwise) {
  return condition ? constant_is_true(evaluate_expression(job, condition, scope)) : otherwise;
}

bool is_never_taken(Job *job, const Launch *step, const ExprScope *scope) {
  return step->when && is_always(fold_expression(job, step->when, scope), false);
}

bool asks_dependent(Job *job, const Launch *step, const ExprScope *scope) {
  const Expr *wanted = step->dependent ? step->dependent : name_expr(job, DEPENDENT_AXIS, step->where);
  return evaluate_condition(job, wanted, scope, false);
}

DType evaluate_dtype(Job *job, const Expr *expression, const ExprScope *scope) {
  Constant value = evaluate_expression(job, expression, scope);
  if (value.kind == CONSTANT_DTYPE) return value.dtype;
  DType dtype = 0;
  if (value.kind != CONSTANT_STRING || !dtype_parse(value.string, &dtype))
    fail(job, expression->where, "expected a dtype, but this is %s", constant_text(job->arena, value));
  return dtype;
}

Constant evaluate_as(Job *job, const Expr *value, const ExprScope *scope, ConstantKind kind) {
  bool is_word = value->kind == EXPR_NAME && !find_expr_symbol(scope, value->name);
  if (is_word && (kind == CONSTANT_STRING || kind == CONSTANT_BOOL))
    return yaml_constant(job, &(Yaml){YAML_TEXT, value->where, value->name}, kind);
  Constant result = evaluate_expression(job, value, scope);
  if ((kind == CONSTANT_INTEGER && result.kind == CONSTANT_FLOAT) || (kind == CONSTANT_BOOL && result.kind != kind))
    return yaml_constant(job, &(Yaml){YAML_TEXT, value->where, constant_text(job->arena, result)}, kind);
  return result;
}

const Expr *taken_arm(Job *job, const Expr *value, const ExprScope *scope) {
  while (value->kind == EXPR_IF) {
    const Expr *condition = fold_expression(job, value->operands[0], scope);
    if (condition->kind != EXPR_CONSTANT) break;
    value = value->operands[is_always(condition, true) ? 1 : 2];
  }
  return value;
}

const char *settings_text(Arena *arena, Settings settings) {
  Strings pairs = {0};
  FOR_EACH (each, settings)
    PUSH(arena, pairs, arena_format(arena, "%s=%s", each->name, constant_text(arena, each->value)));
  return join_text(arena, pairs, ", ");
}
