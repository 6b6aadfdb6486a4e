// Interval and divisor analysis of expressions.
//
// A condition records a range for each expression that it bounds. The range of any expression is what its
// operands give, narrowed by what was recorded for it.
#include "build/facts.h"

#include "build/stages.h"
#include "support/text.h"

// Tensors

// The argument that a call such as `aligned(x, 16)` is about, or -1 if it is no plain tensor.
static int subject_of(const Facts *facts, const Expr *call) {
  if (call->kind != EXPR_CALL || !call->operand_count) return -1;
  const ExprSymbol *symbol = named_symbol(&facts->instance->scope, call->operands[0]);
  return symbol && symbol->kind == SYMBOL_TENSOR ? (int)symbol->index : -1;
}

const Expr *tensor_call(const Facts *facts, const char *function, uint32_t argument, int64_t axis) {
  Job *job = facts->job;
  const Argument *tensor = &facts->instance->arguments.items[argument];
  const Expr *name = name_expr(job, tensor->name, tensor->where);
  const Expr *call =
      call_expr(job, function, name, axis < 0 ? NULL : integer_expr(job, axis, tensor->where), tensor->where);
  return fold_expression(job, call, &facts->instance->scope);
}

// The axis of `size(x, axis)` or `stride(x, axis)` counted from the front, or -1 if that is not known.
static int64_t axis_of(const Facts *facts, const Expr *call, int argument) {
  if (argument < 0 || call->operand_count != 2 || call->operands[1]->kind != EXPR_CONSTANT) return -1;
  int64_t rank = (int64_t)facts->instance->arguments.items[argument].shape.count;
  int64_t axis = call->operands[1]->constant.integer;
  if (axis < -rank || axis >= rank) return -1;
  return axis < 0 ? axis + rank : axis;
}

const Expr *size_expression(const Facts *facts, uint32_t argument, size_t axis) {
  const Expr *size = facts->instance->arguments.items[argument].shape.items[axis];
  return size ? fold_expression(facts->job, size, &facts->instance->scope)
              : tensor_call(facts, "size", argument, (int64_t)axis);
}

const Expr *stride_expression(const Facts *facts, uint32_t argument, size_t axis) {
  const Argument *declared = &facts->instance->arguments.items[argument];
  const TensorFacts *tensor = &facts->tensors[argument];
  if (tensor->presence == TILECAST_UNUSED) return integer_expr(facts->job, 0, declared->where);
  if (!tensor->contiguous && (declared->strides != STRIDES_ROWS || axis + 1 < declared->shape.count))
    return tensor_call(facts, "stride", argument, (int64_t)axis);
  const Expr *product = integer_expr(facts->job, 1, declared->where);
  for (size_t later = axis + 1; later < declared->shape.count; later++)
    product = combine(facts->job, OPERATOR_MULTIPLY, product, size_expression(facts, argument, later));
  return fold_expression(facts->job, product, &facts->instance->scope);
}

static Range element_bytes(const Facts *facts, uint32_t argument) {
  const BundleArgument *packed = &facts->instance->signature.arguments.items[argument];
  if (packed->dtype_rule == DTYPE_RULE_FIXED) return range_exactly(packed->dtype.bits / 8);
  return range_of(facts, tensor_call(facts, "sizeof", argument, -1));
}

// Elements take a power of two of bytes.
int64_t address_divisor(const Facts *facts, uint32_t argument) {
  Range bytes = element_bytes(facts, argument);
  int64_t alignment = (int64_t)most(facts->tensors[argument].alignment, 1);
  FOR_EACH (known, facts->ranges)
    if (is_call_of(known->subject, "address") && subject_of(facts, known->subject) == (int)argument)
      alignment = common_multiple(alignment, (int64_t)most(known->range.divisor, 1));
  return common_multiple(is_exact(bytes) ? bytes.lowest : 1, alignment);
}

static Range multiples_of(int64_t divisor) {
  return (Range){INT64_MIN, INT64_MAX, divisor};
}

static Range stride_range(const Facts *facts, int argument, int64_t axis) {
  if (axis < 0 || (size_t)axis + 1 == facts->instance->arguments.items[argument].shape.count) return ANY_INTEGER;
  int64_t alignment = (int64_t)most(facts->tensors[argument].alignment, 1);
  Range bytes = element_bytes(facts, (uint32_t)argument);
  if (!is_exact(bytes)) return ANY_INTEGER;
  return range_both(ANY_INTEGER, multiples_of(alignment / common_divisor(alignment, bytes.lowest)));
}

// The ranges of expressions

static Range call_range(const Facts *facts, const Expr *call) {
  if (has_word("size numel len gcd next_power_of_2", call->name)) return ANY_SIZE;
  if (is_call_of(call, "sizeof")) return (Range){0, 16, 1};
  if (is_call_of(call, "rank")) return (Range){0, TILECAST_MAX_RANK, 1};
  int argument = subject_of(facts, call);
  if (argument >= 0 && is_call_of(call, "present"))
    return range_truth(facts->tensors[argument].presence == TILECAST_REQUIRED,
                       facts->tensors[argument].presence == TILECAST_UNUSED);
  if (argument >= 0 && is_call_of(call, "stride")) return stride_range(facts, argument, axis_of(facts, call, argument));
  Opcode opcode = call->operand_count == 2 ? find_expr_function(call->name)->opcode : CODE_LOAD;
  if (opcode != CODE_MIN && opcode != CODE_MAX && opcode != CODE_CDIV) return ANY_INTEGER;
  return range_arithmetic(opcode, range_of(facts, call->operands[0]), range_of(facts, call->operands[1]));
}

// A dimension is a tensor's size, or else 0. Only a default that no required tensor must match could be negative.
static bool is_size(const Instance *instance, uint32_t dimension) {
  FOR_EACH (argument, instance->signature.arguments)
    if (argument->presence == TILECAST_REQUIRED && axis_of_dimension(argument, dimension) >= 0) return true;
  return !instance->kernel->op->dimensions.items[dimension].default_value;
}

static Range name_range(const Facts *facts, const char *name) {
  const Instance *instance = facts->instance;
  const ExprSymbol *symbol = find_expr_symbol(&instance->scope, name);
  if (!symbol) return same_text(name, "multiprocessors") ? (Range){1, INT32_MAX, 1} : ANY_INTEGER;
  if (symbol->kind == SYMBOL_INTEGER)
    return dtype_range(instance->arguments.items[symbol->index].dtype->constant.dtype);
  return symbol->kind == SYMBOL_DIMENSION && is_size(instance, symbol->index) ? ANY_SIZE : ANY_INTEGER;
}

static Range structural_range(const Facts *facts, const Expr *expression) {
  const Expr *const *operands = expression->operands;
  switch (expression->kind) {
  case EXPR_CONSTANT:
    return is_integer_constant(expression) ? range_exactly(expression->constant.integer) : ANY_INTEGER;
  case EXPR_NAME: return name_range(facts, expression->name);
  case EXPR_UNARY: {
    Range operand = range_of(facts, operands[0]);
    if (expression->operation == OPERATOR_NOT) return range_truth(is_zero(operand), is_nonzero(operand));
    return expression->operation == OPERATOR_NEGATE ? range_arithmetic(CODE_SUBTRACT, range_exactly(0), operand)
                                                    : ANY_INTEGER;
  }
  case EXPR_BINARY:
    return binary_range(expression->operation, range_of(facts, operands[0]), range_of(facts, operands[1]));
  case EXPR_IF: {
    Range condition = range_of(facts, operands[0]);
    Range first = range_of(facts, operands[1]);
    Range second = range_of(facts, operands[2]);
    if (is_nonzero(condition)) return first;
    return is_zero(condition) ? second : range_either(first, second);
  }
  case EXPR_CALL: return call_range(facts, expression);
  default: return ANY_INTEGER;
  }
}

// One spelling for a tensor's stride, and the dimension's name for its size.
static const Expr *canonical(const Facts *facts, const Expr *expression) {
  int argument = subject_of(facts, expression);
  int64_t axis = axis_of(facts, expression, argument);
  if (axis >= 0 && is_call_of(expression, "stride") && expression->operands[1]->constant.integer < 0)
    return tensor_call(facts, "stride", (uint32_t)argument, axis);
  if (axis >= 0 && is_call_of(expression, "size") && facts->tensors[argument].presence == TILECAST_REQUIRED)
    return size_expression(facts, (uint32_t)argument, (size_t)axis);
  return expression;
}

static bool same_expression(const Expr *first, const Expr *second) {
  if (first->kind != second->kind || first->weight != second->weight || first->operand_count != second->operand_count)
    return false;
  if (first->kind == EXPR_CONSTANT) return same_constant(first->constant, second->constant);
  if ((first->kind == EXPR_UNARY || first->kind == EXPR_BINARY) && first->operation != second->operation) return false;
  if (first->name && second->name && !same_text(first->name, second->name)) return false;
  for (int i = 0; i < first->operand_count; i++)
    if (!same_expression(first->operands[i], second->operands[i])) return false;
  return true;
}

static KnownRange *find_known(const Facts *facts, const Expr *subject) {
  FOR_EACH (known, facts->ranges) {
    if (same_expression(known->subject, subject)) return known;
  }
  return NULL;
}

// Narrowing every node of a huge expression would take quadratic time, and nobody states facts about one.
static bool is_tracked(const Expr *expression) {
  enum { LARGEST_TRACKED = 64 };
  return expression->kind != EXPR_CONSTANT && expression->weight <= LARGEST_TRACKED;
}

Range range_of(const Facts *facts, const Expr *expression) {
  Range range = structural_range(facts, expression);
  const KnownRange *known =
      facts->ranges.count && is_tracked(expression) ? find_known(facts, canonical(facts, expression)) : NULL;
  return known ? range_both(range, known->range) : range;
}

// Learning from conditions

// What the range of `first OPERATION second` says of `first`.
static void narrow_first_operand(Facts *facts, Operation operation, const Expr *first, const Expr *second,
                                 Range result) {
  Range other = range_of(facts, second);
  if (operation == OPERATOR_ADD) assume_range(facts, first, range_arithmetic(CODE_SUBTRACT, result, other));
  if (operation == OPERATOR_SUBTRACT) assume_range(facts, first, range_arithmetic(CODE_ADD, result, other));
  if (other.lowest < 1) return;
  if (operation == OPERATOR_MULTIPLY) assume_range(facts, first, range_arithmetic(CODE_DIVIDE, result, other));
  if (operation == OPERATOR_MULTIPLY && is_exact(other) && result.divisor)
    assume_range(facts, first, multiples_of(result.divisor / common_divisor(result.divisor, other.lowest)));
  if (operation == OPERATOR_MODULO && is_zero(result)) assume_range(facts, first, multiples_of(other.divisor));
  if (operation == OPERATOR_FLOOR_DIVIDE && result.highest >= 0)
    assume_range(facts, first, range_at_most(((Wide)result.highest + 1) * other.highest - 1));
}

static void narrow_operands(Facts *facts, const Expr *expression, Range range) {
  const Expr *first = expression->operands[0], *second = expression->operands[1];
  if (expression->operand_count != 2) return;
  if (expression->kind == EXPR_BINARY) {
    narrow_first_operand(facts, expression->operation, first, second, range);
    if (expression->operation == OPERATOR_ADD || expression->operation == OPERATOR_MULTIPLY)
      narrow_first_operand(facts, expression->operation, second, first, range);
    if (expression->operation == OPERATOR_SUBTRACT)
      assume_range(facts, second, range_arithmetic(CODE_SUBTRACT, range_of(facts, first), range));
  } else if (is_call_of(expression, "max") || is_call_of(expression, "min")) {
    Range bound = is_call_of(expression, "max") ? range_at_most(range.highest) : range_at_least(range.lowest);
    assume_range(facts, first, bound);
    assume_range(facts, second, bound);
  } else if (is_call_of(expression, "cdiv") && range.highest >= 0 && range_of(facts, second).lowest >= 0) {
    assume_range(facts, first, range_at_most((Wide)range.highest * range_of(facts, second).highest));
  }
}

void assume_range(Facts *facts, const Expr *expression, Range allowed) {
  if (!is_tracked(expression)) return;
  Range range = range_both(range_of(facts, expression), allowed);
  const Expr *subject = canonical(facts, expression);
  KnownRange *known = find_known(facts, subject);
  if (known)
    known->range = range;
  else
    PUSH(facts->job->arena, facts->ranges, (KnownRange){subject, range});
  narrow_operands(facts, expression, range);
}

// A value can be cut only from an end of a range.
static void exclude(Facts *facts, const Expr *expression, Range excluded) {
  Range range = range_of(facts, expression);
  if (is_exact(excluded) && range.lowest == excluded.lowest)
    assume_range(facts, expression, range_at_least((Wide)range.lowest + 1));
  if (is_exact(excluded) && range.highest == excluded.lowest)
    assume_range(facts, expression, range_at_most((Wide)range.highest - 1));
}

static void assume_order(Facts *facts, const Expr *smaller, const Expr *larger, bool strictly) {
  assume_range(facts, smaller, range_at_most((Wide)range_of(facts, larger).highest - strictly));
  assume_range(facts, larger, range_at_least((Wide)range_of(facts, smaller).lowest + strictly));
}

static void assume_comparison(Facts *facts, const Expr *comparison, bool holds) {
  const Expr *left = comparison->operands[0], *right = comparison->operands[1];
  Operation operation = comparison->operation;
  if (operation == (holds ? OPERATOR_EQUAL : OPERATOR_NOT_EQUAL)) {
    assume_range(facts, left, range_of(facts, right));
    assume_range(facts, right, range_of(facts, left));
  } else if (operation == OPERATOR_EQUAL || operation == OPERATOR_NOT_EQUAL) {
    exclude(facts, left, range_of(facts, right));
  } else {
    bool rising = (operation == OPERATOR_LESS || operation == OPERATOR_LESS_EQUAL) == holds;
    bool strictly = (operation == OPERATOR_LESS || operation == OPERATOR_GREATER) == holds;
    assume_order(facts, rising ? left : right, rising ? right : left, strictly);
  }
}

static void assume_of_tensor(TensorFacts *tensor, const Expr *call, bool holds) {
  if (is_call_of(call, "present"))
    *tensor = holds ? (TensorFacts){TILECAST_REQUIRED, tensor->alignment, tensor->contiguous}
                    : (TensorFacts){TILECAST_UNUSED, 0, true};
  if (holds && is_call_of(call, "contiguous")) tensor->contiguous = true;
  if (holds && is_call_of(call, "aligned") && call->operands[1]->kind == EXPR_CONSTANT &&
      call->operands[1]->constant.integer > 0)
    tensor->alignment = common_multiple(tensor->alignment, call->operands[1]->constant.integer);
}

static void assume_that(Facts *facts, const Expr *condition, bool holds);

// Keeps what follows from each of two conditions, of which at least one has the given truth.
static void assume_either(Facts *facts, const Expr *first, const Expr *second, bool holds) {
  Facts other = copy_facts(facts->job, facts);
  assume_that(facts, first, holds);
  assume_that(&other, second, holds);
  FOR_EACH (known, facts->ranges) {
    const KnownRange *also = find_known(&other, known->subject);
    known->range = also ? range_either(known->range, also->range) : ANY_INTEGER;
  }
  for (size_t i = 0; i < facts->instance->arguments.count; i++) {
    TensorFacts *tensor = &facts->tensors[i], also = other.tensors[i];
    *tensor = (TensorFacts){tensor->presence == also.presence ? also.presence : TILECAST_OPTIONAL,
                            common_divisor(tensor->alignment, also.alignment), tensor->contiguous && also.contiguous};
  }
}

static void assume_that(Facts *facts, const Expr *condition, bool holds) {
  const Expr *const *operands = condition->operands;
  Operation operation = condition->operation;
  bool is_binary = condition->kind == EXPR_BINARY;
  int argument = subject_of(facts, condition);
  if (argument >= 0) assume_of_tensor(&facts->tensors[argument], condition, holds);
  if (condition->kind == EXPR_UNARY && operation == OPERATOR_NOT) {
    assume_that(facts, operands[0], !holds);
  } else if (is_binary && operation == (holds ? OPERATOR_AND : OPERATOR_OR)) {
    assume_that(facts, operands[0], holds);
    assume_that(facts, operands[1], holds);
  } else if (is_binary && (operation == OPERATOR_AND || operation == OPERATOR_OR)) {
    assume_either(facts, operands[0], operands[1], holds);
  } else if (is_binary && is_comparison(operation)) {
    assume_comparison(facts, condition, holds);
  } else if (holds) {
    exclude(facts, condition, range_exactly(0));
  } else {
    assume_range(facts, condition, range_exactly(0));
  }
}

// The second round lets `a <= b and b <= 8` bound `a`.
void assume(Facts *facts, const Expr *condition) {
  for (int round = 0; round < 2; round++) {
    assume_that(facts, condition, true);
    FOR_EACH (equation, facts->equations)
      assume_that(facts, *equation, true);
  }
}

Facts copy_facts(Job *job, const Facts *facts) {
  Arena *arena = job->arena;
  Facts copy = {job, facts->instance, .equations = facts->equations};
  PUSH_ALL(arena, copy.ranges, facts->ranges);
  copy.tensors = arena_copy(arena, facts->tensors, facts->instance->arguments.count * sizeof *facts->tensors);
  return copy;
}

const Facts *signature_facts(Job *job, const Instance *instance) {
  Facts facts = {job, instance, .tensors = NEW_ARRAY(job->arena, TensorFacts, instance->arguments.count)};
  for (size_t i = 0; i < instance->arguments.count; i++) {
    const BundleArgument *argument = &instance->signature.arguments.items[i];
    facts.tensors[i] = (TensorFacts){argument->presence, 1, argument->strides == STRIDES_CONTIGUOUS};
  }
  FOR_EACH (dimension, instance->kernel->op->dimensions) {
    if (!dimension->derived) continue;
    const Expr *name = name_expr(job, dimension->name, dimension->where);
    const Expr *equation =
        combine(job, OPERATOR_EQUAL, name, fold_expression(job, dimension->default_value, &instance->scope));
    PUSH(job->arena, facts.equations, equation);
    assume_that(&facts, equation, true);
  }
  FOR_EACH (each, instance->kernel->op->requirements)
    assume(&facts, fold_expression(job, each->condition, &instance->scope));
  return arena_copy(job->arena, &facts, sizeof facts);
}
