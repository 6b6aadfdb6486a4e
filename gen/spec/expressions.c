// Expressions in YAML scalars.
#include "spec/reader.h"
#include "support/text.h"

const Expr *dtype_expression(Job *job, DType dtype, Location where) {
  return constant_expression(job, (Constant){CONSTANT_DTYPE, .dtype = dtype}, where);
}

// Line breaks inside a scalar are spaces, and the caret for such text can only be near the mark.
const Expr *yaml_expression(Job *job, const Yaml *node) {
  if (!node) return NULL;
  if (!node->text)
    fail(job, node->where, "expected an expression, not a %s; one that begins with a bracket needs quotes",
         node->kind == YAML_LIST ? "list" : "map");
  Constant literal = yaml_constant(job, node, CONSTANT_NONE);
  if (literal.kind != CONSTANT_STRING) return constant_expression(job, literal, node->where);
  DType dtype;
  // Without its module, a dtype is a name that the operator may have taken.
  if (strchr(node->text, '.') && dtype_parse(node->text, &dtype)) return dtype_expression(job, dtype, node->where);
  char *text = arena_string(job->arena, node->text);
  int open = 0;
  for (char *each = text; *each; each++) {
    if (*each == '\n') *each = ' ';
    open += (*each == '(') - (*each == ')');
  }
  if (open > 0 && !node->quoted)
    fail(job, node->where,
         "'(' is not closed; between YAML's braces or brackets, an expression with a comma needs quotes");
  return parse_expression(job, text, yaml_text_location(node));
}

// `scoring == 'sofmax'` would be false for every spec, and its variant would vanish without a word.
static void check_comparison(Job *job, const Operator *op, const Expr *name, const Expr *value) {
  if (name->kind != EXPR_NAME) return;
  const ConstantRule *rule = FIND_NAMED(op->constants, name->name);
  if (!rule || (rule->kind != CONSTANT_STRING && rule->kind != CONSTANT_DTYPE)) return;
  bool is_string = value->kind == EXPR_CONSTANT && value->constant.kind == CONSTANT_STRING;
  if (is_string && rule->kind == CONSTANT_DTYPE)
    fail(job, value->where, "%s is a dtype, so write %s without quotes", rule->name, value->constant.string);
  if (is_string) check_constant(job, rule, value->constant, value->where);
  bool is_bare_word = value->kind == EXPR_NAME && !is_declared(op, value->name);
  if (is_bare_word && has_constant(rule->values, (Constant){CONSTANT_STRING, .string = value->name}))
    fail(job, value->where, "%s is a string, so write '%s' in quotes", rule->name, value->name);
}

static void check_comparisons(Job *job, const Operator *op, const Expr *expression) {
  const Expr *const *operands = expression->operands;
  if (expression->kind == EXPR_BINARY &&
      (expression->operation == OPERATOR_EQUAL || expression->operation == OPERATOR_NOT_EQUAL)) {
    check_comparison(job, op, operands[0], operands[1]);
    check_comparison(job, op, operands[1], operands[0]);
  }
  for (int i = 0; i < expression->operand_count; i++)
    check_comparisons(job, op, operands[i]);
}

const Expr *read_expression(Job *job, const Operator *op, const Yaml *node) {
  const Expr *expression = yaml_expression(job, node);
  if (expression) check_comparisons(job, op, expression);
  return expression;
}

const Expr *read_key(Job *job, const Operator *op, const Yaml *map, const char *key) {
  return read_expression(job, op, yaml_find(map, key));
}

Definition read_definition(Job *job, const Operator *op, YamlEntry entry) {
  const char *name = yaml_name(job, entry.key);
  return (Definition){name, entry.key->where, read_expression(job, op, entry.value)};
}

Exprs read_expressions(Job *job, const Operator *op, const Yaml *node) {
  YamlList items = yaml_items(job, node);
  Exprs expressions = {0};
  FOR_EACH (item, items)
    PUSH(job->arena, expressions, read_expression(job, op, *item));
  return expressions;
}

const Expr *read_dtype_expression(Job *job, const Operator *op, const Yaml *node) {
  DType dtype;
  if (node && node->text && !is_declared(op, node->text) && dtype_parse(node->text, &dtype))
    return dtype_expression(job, dtype, node->where);
  return read_expression(job, op, node);
}
