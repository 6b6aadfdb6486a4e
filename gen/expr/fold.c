// Resolves names, checks types and computes what is constant.
//
// A folded expression is a constant of any kind, an integer known at run time, a tensor or a list. Folding it again
// changes nothing.
#include "expr/tree.h"
#include "support/text.h"

#include <strings.h>

// Definitions can double the work at each level without making the result any larger.
enum { MOST_FOLD_STEPS = 200000, MOST_FOLD_DEPTH = 2 * MOST_EXPR_DEPTH };

typedef struct Expansion {
  const ExprSymbol *symbol;
  const struct Expansion *outer;
} Expansion;

typedef struct {
  Job *job;
  const ExprScope *scope;
  const Expansion *expansion;
  int depth, steps;
} Folder;

static const Expr *fold(Folder *folder, const Expr *node);

static const char *text_of(const Folder *folder, const Expr *node) {
  return expression_text(folder->job->arena, node);
}
static bool is_constant(const Expr *node) {
  return node->kind == EXPR_CONSTANT;
}

static const Expr *boolean_expr(Job *job, bool value, Location where) {
  return constant_expression(job, bool_constant(value), where);
}

static bool is_boolean(const Expr *node) {
  switch (node->kind) {
  case EXPR_CONSTANT: return node->constant.kind == CONSTANT_BOOL;
  case EXPR_UNARY: return node->operation == OPERATOR_NOT;
  case EXPR_BINARY:
    if (node->operation > OPERATOR_AND) return is_comparison(node->operation);
    return is_boolean(node->operands[0]) && is_boolean(node->operands[1]);
  case EXPR_CALL: return reduction_of(node) ? reduction_of(node)->boolean : find_expr_function(node->name)->boolean;
  default: return false;
  }
}

// 'n' for a number or any other constant, 't' for a tensor, 'l' for a list.
static char sort_of(const Folder *folder, const Expr *node) {
  const ExprSymbol *argument = argument_of(node, folder->scope);
  if (!argument) return 'n';
  return argument->kind == SYMBOL_TENSOR || node->kind == EXPR_ITEM ? 't' : 'l';
}

static const Expr *fold_as(Folder *folder, const Expr *node, char wanted) {
  const Expr *result = fold(folder, node);
  char sort = sort_of(folder, result);
  if (wanted == sort || wanted == '?' || (wanted == 'a' && sort != 'n')) return result;
  const char *text = text_of(folder, result);
  if (wanted == 'n' && sort == 't')
    fail(folder->job, node->where, "'%s' is a tensor, not a number; did you mean 'present(%s)'?", text, text);
  if (wanted == 'n')
    fail(folder->job, node->where, "'%s' is a list, not a number; did you mean 'len(%s)'?", text, text);
  fail(folder->job, node->where, "expected a %s, but '%s' is not one", wanted == 'l' ? "list" : "tensor", text);
}

// For a folded operand of something that will run at dispatch.
static const Expr *at_run_time(const Folder *folder, const Expr *node) {
  if (is_constant(node) && !is_integer_constant(node))
    fail(folder->job, node->where, "expected an integer, not %s", text_of(folder, node));
  return node;
}

static const Expr *fold_number(Folder *folder, const Expr *node) {
  return at_run_time(folder, fold_as(folder, node, 'n'));
}

static const Expr *expand_definition(Folder *folder, const ExprSymbol *symbol, Location where) {
  for (const Expansion *each = folder->expansion; each; each = each->outer)
    if (each->symbol == symbol) fail(folder->job, where, "'%s' is defined in terms of itself", symbol->name);
  Expansion expansion = {symbol, folder->expansion};
  folder->expansion = &expansion;
  const Expr *result = fold(folder, symbol->definition);
  folder->expansion = expansion.outer;
  return result;
}

static const Expr *fold_builtin_name(Folder *folder, const Expr *node) {
  Job *job = folder->job;
  const char *name = node->name;
  if (device_slot(name) >= 0) return node;
  if (!strcasecmp(name, "true") || !strcasecmp(name, "on")) return boolean_expr(job, true, node->where);
  if (!strcasecmp(name, "false") || !strcasecmp(name, "off")) return boolean_expr(job, false, node->where);
  if (!strcasecmp(name, "none")) return constant_expression(job, (Constant){CONSTANT_NONE}, node->where);
  DType dtype;
  if (dtype_parse(name, &dtype))
    return constant_expression(job, (Constant){CONSTANT_DTYPE, {.dtype = dtype}}, node->where);
  int axis;
  const ExprSymbol *tensor = find_stride_symbol(job->arena, folder->scope, name, &axis);
  if (tensor)
    return call_expr(job, "stride", name_expr(job, tensor->name, node->where), integer_expr(job, axis, node->where),
                     node->where);
  fail(job, node->where, "unknown name '%s'%s", name,
       did_you_mean(job->arena, name, expr_visible_names(job->arena, folder->scope)));
}

static const Expr *fold_name(Folder *folder, const Expr *node) {
  const ExprSymbol *symbol = find_expr_symbol(folder->scope, node->name);
  if (!symbol) return fold_builtin_name(folder, node);
  switch (symbol->kind) {
  case SYMBOL_CONSTANT: return constant_expression(folder->job, symbol->constant, node->where);
  case SYMBOL_DEFINITION: return expand_definition(folder, symbol, node->where);
  case SYMBOL_REAL:
    fail(folder->job, node->where, "'%s' is a float, and a call's expressions take only integers", node->name);
  default: return same_text(symbol->name, node->name) ? node : name_expr(folder->job, symbol->name, node->where);
  }
}

static const Expr *fold_unary(Folder *folder, const Expr *node) {
  const Expr *operand = fold_as(folder, node->operands[0], 'n');
  if (!is_constant(operand)) return unary_expr(folder->job, node->operation, operand, node->where);
  return constant_expression(folder->job, apply_unary(folder->job, node->operation, operand->constant, node->where),
                             node->where);
}

static const Expr *fold_logical(Folder *folder, const Expr *node) {
  bool decisive = node->operation == OPERATOR_OR;
  const Expr *left = fold_as(folder, node->operands[0], 'n');
  if (is_always(left, decisive)) return left;
  const Expr *right = fold_as(folder, node->operands[1], 'n');
  if (is_constant(left)) return right;
  if (is_integer_constant(right) && right->constant.integer == 0) return decisive ? left : right;
  if (is_constant(right) && is_boolean(right) && is_boolean(left)) return decisive ? right : left;
  return binary_expr(folder->job, node->operation, left, at_run_time(folder, right), node->where);
}

static Operation mirrored(Operation comparison) {
  switch (comparison) {
  case OPERATOR_LESS: return OPERATOR_GREATER;
  case OPERATOR_LESS_EQUAL: return OPERATOR_GREATER_EQUAL;
  case OPERATOR_GREATER: return OPERATOR_LESS;
  case OPERATOR_GREATER_EQUAL: return OPERATOR_LESS_EQUAL;
  default: return comparison;
  }
}

static bool is_identity(Operation operation, const Expr *operand) {
  if (!is_constant(operand)) return false;
  if (operation == OPERATOR_ADD || operation == OPERATOR_SUBTRACT) return operand->constant.integer == 0;
  return (operation == OPERATOR_MULTIPLY || operation == OPERATOR_FLOOR_DIVIDE) && operand->constant.integer == 1;
}

// Of operands that are folded already.
static const Expr *combine(Folder *folder, Operation operation, const Expr *left, const Expr *right, Location where) {
  Job *job = folder->job;
  if (is_constant(left) && is_constant(right))
    return constant_expression(job, apply_binary(job, operation, left->constant, right->constant, where), where);
  if (operation == OPERATOR_DIVIDE) fail(job, where, "'/' takes only constants; did you mean '//' or 'cdiv'?");
  at_run_time(folder, left);
  if (is_identity(operation, at_run_time(folder, right))) return left;
  if ((operation == OPERATOR_ADD || operation == OPERATOR_MULTIPLY) && is_identity(operation, left)) return right;
  if (is_constant(left) && is_comparison(operation)) return binary_expr(job, mirrored(operation), right, left, where);
  return binary_expr(job, operation, left, right, where);
}

static const Expr *fold_binary(Folder *folder, const Expr *node) {
  if (node->operation == OPERATOR_AND || node->operation == OPERATOR_OR) return fold_logical(folder, node);
  const Expr *left = fold_as(folder, node->operands[0], 'n');
  return combine(folder, node->operation, left, fold_as(folder, node->operands[1], 'n'), node->where);
}

static const Expr *fold_if(Folder *folder, const Expr *node) {
  Expr result = *node;
  const Expr *condition = result.operands[0] = fold_as(folder, node->operands[0], 'n');
  if (is_constant(condition)) return fold(folder, node->operands[constant_is_true(condition->constant) ? 1 : 2]);
  for (int i = 1; i < 3; i++)
    result.operands[i] = fold_number(folder, node->operands[i]);
  return new_expr(folder->job, result);
}

// A range comes out with both its ends.
static const Expr *fold_source(Folder *folder, const Expr *source) {
  if (!is_call_of(source, "range")) return fold_as(folder, source, 'l');
  Job *job = folder->job;
  int count = source->operand_count;
  if (count != 1 && count != 2) fail(job, source->where, "range takes 1 or 2 arguments, not %d", count);
  const Expr *begin = count == 2 ? fold_number(folder, source->operands[0]) : integer_expr(job, 0, source->where);
  const Expr *end = fold_number(folder, source->operands[count - 1]);
  if (is_constant(begin) && is_constant(end) &&
      (double)end->constant.integer - (double)begin->constant.integer > MOST_RANGE)
    fail(job, source->where, "a range may have at most %d steps", MOST_RANGE);
  return call_expr(job, "range", begin, end, source->where);
}

static const Expr *fold_for(Folder *folder, const Expr *node) {
  Expr result = *node;
  const ExprScope *outer = folder->scope;
  result.operands[1] = fold_source(folder, node->operands[1]);
  folder->scope = loop_scope(folder->job, outer, node->name, result.operands[1]);
  for (int i = 0; i < node->operand_count; i += 2)
    result.operands[i] = fold_number(folder, node->operands[i]);
  folder->scope = outer;
  return new_expr(folder->job, result);
}

// A function that is one instruction, of operands that are folded already.
static const Expr *apply(Folder *folder, const char *name, const Expr *first, const Expr *second, Location where) {
  const Expr *last = second ? second : first;
  if (is_constant(first) && is_constant(last))
    return constant_expression(
        folder->job, apply_function(folder->job, find_expr_function(name), first->constant, last->constant, where),
        where);
  if (same_text(name, "int")) return first;
  if (same_text(name, "float")) fail(folder->job, where, "'float' takes only a constant");
  at_run_time(folder, last);
  return call_expr(folder->job, name, at_run_time(folder, first), second, where);
}

static const Expr *fold_numeric_call(Folder *folder, const Expr *call) {
  const Expr *first = call->operands[0], *second = call->operands[1];
  Location where = call->where;
  // These four are rewritten in terms of the others, so nothing later needs to know them.
  if (is_call_of(call, "clamp")) {
    const Expr *raised = apply(folder, "max", first, second, where);
    return apply(folder, "min", raised, call->operands[2], where);
  }
  if (is_call_of(call, "abs")) {
    const Expr *negated = combine(folder, OPERATOR_SUBTRACT, integer_expr(folder->job, 0, where), first, where);
    return apply(folder, "max", first, negated, where);
  }
  if (is_call_of(call, "round_up")) {
    const Expr *steps = apply(folder, "cdiv", first, second, where);
    return combine(folder, OPERATOR_MULTIPLY, steps, second, where);
  }
  if (is_call_of(call, "round_down")) {
    const Expr *steps = combine(folder, OPERATOR_FLOOR_DIVIDE, first, second, where);
    return combine(folder, OPERATOR_MULTIPLY, steps, second, where);
  }
  return apply(folder, call->name, first, call->operand_count == 2 ? second : NULL, where);
}

static const Expr *size_of_dtype(const Folder *folder, const Expr *operand) {
  Constant value = operand->constant;
  DType dtype = value.dtype;
  bool named = value.kind == CONSTANT_DTYPE || (value.kind == CONSTANT_STRING && dtype_parse(value.string, &dtype));
  if (!is_constant(operand) || !named)
    fail(folder->job, operand->where, "sizeof takes a dtype or a tensor, not %s", text_of(folder, operand));
  return integer_expr(folder->job, dtype_bytes(dtype), operand->where);
}

static const Expr *fold_tensor_call(Folder *folder, Expr call) {
  Job *job = folder->job;
  const Expr *subject = call.operands[0];
  const ExprSymbol *argument = argument_of(subject, folder->scope);
  if (!argument) return size_of_dtype(folder, subject);
  if (call.operand_count == 2) at_run_time(folder, call.operands[1]);
  if (is_call_of(&call, "sizeof") && argument->element_bytes)
    return integer_expr(job, argument->element_bytes, call.where);
  if (is_call_of(&call, "present") && argument->presence != TILECAST_OPTIONAL)
    return boolean_expr(job, argument->presence == TILECAST_REQUIRED, call.where);
  if (argument->presence == TILECAST_UNUSED && has_word("aligned contiguous", call.name))
    return boolean_expr(job, true, call.where);
  if (is_call_of(&call, "index") && subject->kind != EXPR_ITEM && !argument->loop_depth)
    fail(job, subject->where, "'%s' is not an item of a list", argument->name);
  if (is_call_of(&call, "chunk") && subject->kind != EXPR_NAME) return subject;
  return new_expr(job, call);
}

// These are functions rather than names, so that they can neither hide an operator's name nor bind a parameter.
static const Expr *fold_target_call(const Folder *folder, const Expr *call) {
  Job *job = folder->job;
  const ExprScope *scope = folder->scope;
  while (scope && !scope->target)
    scope = scope->parent;
  if (!scope) fail(job, call->where, "%s asks about the target, which is known only inside a variant", call->name);
  if (is_call_of(call, "cluster_limit")) return integer_expr(job, scope->target->cluster_limit, call->where);
  if (is_call_of(call, "target_shared_limit"))
    return integer_expr(job, (int64_t)scope->target->shared_limit, call->where);
  const Expr *name = call->operands[0];
  if (!is_constant(name) || name->constant.kind != CONSTANT_STRING)
    fail(job, name->where, "supports takes a feature's name in quotes, not %s", text_of(folder, name));
  TargetFeature feature = find_feature(job, name->constant.string, name->where);
  return boolean_expr(job, target_supports(scope->target, feature), call->where);
}

static _Noreturn void fail_unknown_function(Job *job, const Expr *call) {
  if (find_expr_reduction(call->name))
    fail(job, call->where, "%s takes a loop, as in %s(numel(t) for t in inputs)", call->name, call->name);
  if (is_call_of(call, "range")) fail(job, call->where, "range can only follow a loop's 'in'");
  fail(job, call->where, "unknown function '%s'%s", call->name,
       did_you_mean(job->arena, call->name, expr_function_names(job->arena)));
}

static const Expr *fold_call(Folder *folder, const Expr *node) {
  if (reduction_of(node))
    return call_expr(folder->job, node->name, fold_for(folder, node->operands[0]), NULL, node->where);
  const ExprFunction *function = find_expr_function(node->name);
  if (!function) fail_unknown_function(folder->job, node);
  int count = (int)strlen(function->operands);
  if (node->operand_count != count)
    fail(folder->job, node->where, "%s takes %d argument%s, not %d", node->name, count, count == 1 ? "" : "s",
         node->operand_count);
  Expr call = *node;
  for (int i = 0; i < count; i++)
    call.operands[i] = fold_as(folder, node->operands[i], function->operands[i]);
  if (!count || is_call_of(node, "supports")) return fold_target_call(folder, &call);
  return function->operands[0] == 'n' ? fold_numeric_call(folder, &call) : fold_tensor_call(folder, call);
}

static const Expr *fold_item(Folder *folder, const Expr *node) {
  Expr result = *node;
  result.operands[0] = fold_as(folder, node->operands[0], 'l');
  result.operands[1] = fold_number(folder, node->operands[1]);
  return new_expr(folder->job, result);
}

static const Expr *fold(Folder *folder, const Expr *node) {
  if (++folder->steps > MOST_FOLD_STEPS || ++folder->depth > MOST_FOLD_DEPTH)
    fail(folder->job, node->where, "the expression is too large once its definitions are written out");
  switch (node->kind) {
  case EXPR_CONSTANT: break;
  case EXPR_NAME: node = fold_name(folder, node); break;
  case EXPR_UNARY: node = fold_unary(folder, node); break;
  case EXPR_BINARY: node = fold_binary(folder, node); break;
  case EXPR_IF: node = fold_if(folder, node); break;
  case EXPR_CALL: node = fold_call(folder, node); break;
  case EXPR_ITEM: node = fold_item(folder, node); break;
  case EXPR_FOR: fail(folder->job, node->where, "a loop belongs inside sum, prod, min, max, all or any");
  }
  folder->depth--;
  return node;
}

const Expr *fold_expression(Job *job, const Expr *expression, const ExprScope *scope) {
  return fold_as(&(Folder){job, scope}, expression, 'n');
}

const Expr *fold_integer(Job *job, const Expr *expression, const ExprScope *scope) {
  return fold_number(&(Folder){job, scope}, expression);
}

const Expr *fold_loop(Job *job, const Expr *loop, const ExprScope *scope) {
  return fold_for(&(Folder){job, scope}, loop);
}

static const Expr *first_name(const Expr *node) {
  for (int i = 0; i < node->operand_count; i++) {
    const Expr *name = first_name(node->operands[i]);
    if (name) return name;
  }
  return node->kind == EXPR_NAME ? node : NULL;
}

Constant evaluate_expression(Job *job, const Expr *expression, const ExprScope *scope) {
  const Expr *result = fold_expression(job, expression, scope);
  if (is_constant(result)) return result->constant;
  const Expr *cause = first_name(result) ? first_name(result) : result;
  fail(job, cause->where, "this must be known when the kernel is built, but '%s' is known only at each call",
       expression_text(job->arena, cause));
}

int64_t evaluate_integer(Job *job, const Expr *expression, const ExprScope *scope) {
  const Expr *value = constant_expression(job, evaluate_expression(job, expression, scope), expression->where);
  return fold_integer(job, value, scope)->constant.integer;
}
