// Makes operations. Integers, and the simplest float arithmetic, are folded here so that the front end can use them as
// shapes and conditions; the rest of the folding is LLVM's.
#include "compiler/ir/builder.h"

#include "compiler/ir/matrix.h"

#include <math.h>

enum { MOST_OPERATIONS = 500000 };

Type tile_type(const Builder *builder, Element element, Shape shape) {
  return (Type){element, shape, builder->per_thread && shape.rank};
}

Value *new_value(Builder *builder, Type type, Op *op) {
  return NEW_WITH(builder->job->arena, Value, type, builder->kernel->value_count++, op, private_layout(type));
}

Op *new_op(Builder *builder, OpCode code) {
  if (++builder->kernel->op_count > MOST_OPERATIONS)
    fail(builder->job, builder->at, "the kernel has more than %d operations; unroll less", MOST_OPERATIONS);
  return NEW_WITH(builder->job->arena, Op, code, builder->at, .per_thread = builder->per_thread,
                  .layout = private_layout(scalar_type(DTYPE_BOOL)));
}

void append_op(Builder *builder, Op *op) {
  PUSH(builder->job->arena, builder->region->ops, op);
}

Op *add_op(Builder *builder, OpCode code, Value *const *operands, size_t count) {
  Op *op = new_op(builder, code);
  op->operands = (Values){arena_copy(builder->job->arena, operands, count * sizeof *operands), count, count};
  append_op(builder, op);
  return op;
}

Value *add_result(Builder *builder, Op *op, Type type) {
  Value *value = new_value(builder, type, op);
  PUSH(builder->job->arena, op->results, value);
  return value;
}

Value *build(Builder *builder, OpCode code, Type type, Value *const *operands, size_t count) {
  return add_result(builder, add_op(builder, code, operands, count), type);
}

Value *build_constant(Builder *builder, Type type, int64_t number) {
  int unused = is_pointer(type) ? 0 : 64 - dtype_bits(type.element.dtype);
  uint64_t top = (uint64_t)number << unused;
  Value *value = build(builder, OP_CONSTANT, type, NULL, 0);
  value->op->bits = is_signed(type) ? (int64_t)top >> unused : (int64_t)(top >> unused);
  return value;
}

Value *build_float(Builder *builder, Type type, double number) {
  return build_constant(builder, type, (int64_t)float_to_bits(type.element.dtype, number));
}

double constant_as_float(const Value *value) {
  int64_t number = value->op->bits;
  if (is_float(value->type)) return float_from_bits(value->type.element.dtype, number);
  return is_signed(value->type) ? (double)number : (double)(uint64_t)number;
}

static bool is_defined(OpCode code, Type type, int64_t right) {
  if (code == OP_DIVIDE || code == OP_REMAINDER) return right && !(is_signed(type) && right == -1);
  if (code == OP_SHIFT_LEFT || code == OP_SHIFT_RIGHT)
    return (uint64_t)right < (uint64_t)dtype_bits(type.element.dtype);
  return code >= OP_ADD && code <= OP_NOT_EQUAL;
}

static uint64_t fold_integers(OpCode code, bool sign, int64_t left, int64_t right) {
  uint64_t first = left, second = right;
  bool less = sign ? left < right : first < second;
  switch (code) {
  case OP_ADD: return first + second;
  case OP_SUBTRACT: return first - second;
  case OP_MULTIPLY: return first * second;
  case OP_DIVIDE: return sign ? (uint64_t)(left / right) : first / second;
  case OP_REMAINDER: return sign ? (uint64_t)(left % right) : first % second;
  case OP_AND: return first & second;
  case OP_OR: return first | second;
  case OP_XOR: return first ^ second;
  case OP_SHIFT_LEFT: return first << second;
  case OP_SHIFT_RIGHT: return sign ? (uint64_t)(left >> second) : first >> second;
  case OP_MINIMUM: return less ? first : second;
  case OP_MAXIMUM: return less ? second : first;
  case OP_LESS: return less;
  case OP_LESS_EQUAL: return less || left == right;
  case OP_EQUAL: return left == right;
  default: return left != right;
  }
}

// A double holds these results exactly enough that rounding twice is rounding once.
static Value *fold_floats(Builder *builder, OpCode code, Type type, double left, double right) {
  switch (code) {
  case OP_ADD: return build_float(builder, type, left + right);
  case OP_SUBTRACT: return build_float(builder, type, left - right);
  case OP_MULTIPLY: return build_float(builder, type, left * right);
  case OP_LESS: return build_constant(builder, type, left < right);
  case OP_LESS_EQUAL: return build_constant(builder, type, left <= right);
  case OP_EQUAL: return build_constant(builder, type, left == right);
  case OP_NOT_EQUAL: return build_constant(builder, type, left != right);
  default: return NULL;
  }
}

// `value` combined with an integer constant on its right, if that is one of the two.
static Value *fold_identity(OpCode code, Value *value, Value *constant) {
  bool zero = is_constant_bits(constant, 0);
  bool one = is_constant_bits(constant, 1);
  bool keeps_on_zero = code == OP_ADD || code == OP_SUBTRACT || code == OP_OR || code == OP_XOR || code == OP_OFFSET ||
                       code == OP_SHIFT_LEFT || code == OP_SHIFT_RIGHT;
  if (zero && keeps_on_zero) return value;
  if (zero && (code == OP_MULTIPLY || code == OP_AND)) return constant;
  if (one && (code == OP_MULTIPLY || code == OP_DIVIDE || (code == OP_AND && is_bool(value->type)))) return value;
  return one && code == OP_OR && is_bool(value->type) ? constant : NULL;
}

// As in Triton, a sum with a fresh product becomes that product's accumulator, unless that would lose bits.
static Value *fold_into_product(Builder *builder, const Value *product, Value *sum) {
  const Op *dot = product->op;
  if (dot->code != OP_DOT || !is_constant_bits(operand_of(dot, DOT_SUM), 0) || sums_imprecisely(dot->product))
    return NULL;
  // A shared tile may have changed since.
  if (dot->product->shared[DOT_LEFT] || dot->product->shared[DOT_RIGHT] || dot->product->asynchronous) return NULL;
  Value *result = build(builder, OP_DOT, product->type, OPERANDS(operand_of(dot, 0), operand_of(dot, 1), sum));
  result->op->product = arena_copy(builder->job->arena, dot->product, sizeof *dot->product);
  return result;
}

Value *build_binary(Builder *builder, OpCode code, Value *left, Value *right) {
  Type type = code >= OP_LESS && code <= OP_NOT_EQUAL ? with_dtype(left->type, DTYPE_BOOL) : left->type;
  bool known = is_constant(left) && is_constant(right);
  bool commutes = code == OP_ADD || code == OP_MULTIPLY || code == OP_AND || code == OP_OR || code == OP_XOR;
  Value *folded = NULL;
  if (is_float(left->type)) {
    if (known) folded = fold_floats(builder, code, type, constant_as_float(left), constant_as_float(right));
  } else if (known && is_defined(code, left->type, right->op->bits)) {
    uint64_t bits = fold_integers(code, is_signed(left->type), left->op->bits, right->op->bits);
    folded = build_constant(builder, type, (int64_t)bits);
  } else {
    folded = commutes && is_constant(left) ? fold_identity(code, right, left) : fold_identity(code, left, right);
  }
  if (!folded && code == OP_ADD && !(folded = fold_into_product(builder, right, left)))
    folded = fold_into_product(builder, left, right);
  return folded ? folded : build(builder, code, type, OPERANDS(left, right));
}

Value *build_select(Builder *builder, Value *condition, Value *chosen, Value *otherwise) {
  if (is_constant(condition)) return condition->op->bits ? chosen : otherwise;
  return build(builder, OP_SELECT, chosen->type, OPERANDS(condition, chosen, otherwise));
}

static Value *fold_cast(Builder *builder, const Value *value, Type type) {
  if (!is_constant(value) || is_pointer(value->type) || is_pointer(type)) return NULL;
  double real = constant_as_float(value);
  if (is_bool(type)) return build_constant(builder, type, real != 0);
  if (is_integer(value->type) && is_integer(type)) return build_constant(builder, type, value->op->bits);
  if (is_float(type)) return is_float(value->type) || fabs(real) < 0x1p53 ? build_float(builder, type, real) : NULL;
  bool fits = real >= 0 && real < ldexp(1, dtype_bits(type.element.dtype) - 1);
  return fits ? build_constant(builder, type, (int64_t)real) : NULL;
}

// A narrowing cast goes before a transposition, so that fewer bytes move between threads.
Value *build_cast(Builder *builder, Value *value, Element element) {
  if (same_element(value->type.element, element)) return value;
  Type type = with_element(value->type, element);
  Value *folded = fold_cast(builder, value, type);
  if (folded) return folded;
  const Op *source = value->op;
  if (!source || source->code != OP_TRANSPOSE || element_bytes(element) >= element_bytes(value->type.element))
    return build(builder, OP_CAST, type, OPERANDS(value));
  Value *transposed = build(builder, OP_TRANSPOSE, type, OPERANDS(build_cast(builder, operand_of(source, 0), element)));
  transposed->op->order = source->order;
  return transposed;
}

Value *build_bitcast(Builder *builder, Value *value, Element element) {
  if (same_element(value->type.element, element)) return value;
  Type type = with_element(value->type, element);
  if (is_constant(value) && !is_pointer(type)) return build_constant(builder, type, value->op->bits);
  return build(builder, OP_BITCAST, type, OPERANDS(value));
}

Value *build_reshape(Builder *builder, Value *value, Shape shape) {
  if (value->op && value->op->code == OP_RESHAPE && same_shape(operand_of(value->op, 0)->type.shape, shape))
    return operand_of(value->op, 0);
  if (same_shape(value->type.shape, shape)) return value;
  Type type = tile_type(builder, value->type.element, shape);
  if (is_constant(value)) return build_constant(builder, type, value->op->bits);
  return build(builder, value->type.shape.rank ? OP_RESHAPE : OP_BROADCAST, type, OPERANDS(value));
}

Value *build_broadcast(Builder *builder, Value *value, Shape shape) {
  if (!value->type.shape.rank || is_constant(value)) return build_reshape(builder, value, shape);
  Shape padded = shape;
  for (int axis = 0, added = shape.rank - value->type.shape.rank; axis < shape.rank; axis++)
    padded.sizes[axis] = axis < added ? 1 : value->type.shape.sizes[axis - added];
  value = build_reshape(builder, value, padded);
  if (same_shape(padded, shape)) return value;
  return build(builder, OP_BROADCAST, tile_type(builder, value->type.element, shape), OPERANDS(value));
}

// Follows one element back through earlier picks, so that `x[i] = v` and then `x[i]` is `v` itself.
static Value *pick_one(Builder *builder, Values sources, int index) {
  for (;;) {
    Value **source = sources.items;
    for (; index >= element_count((*source)->type.shape); source++)
      index -= element_count((*source)->type.shape);
    const Op *op = (*source)->op;
    Type type = {(*source)->type.element};
    if (!(*source)->type.shape.rank) return *source;
    if (op->code == OP_CONSTANT) return build_constant(builder, type, op->bits);
    if (op->code == OP_ARANGE) return build_constant(builder, type, op->start + index);
    if (op->code != OP_PICK) {
      Value *value = build(builder, OP_PICK, type, source, 1);
      value->op->picks = arena_copy(builder->job->arena, &index, sizeof index);
      return value;
    }
    sources = op->operands;
    index = op->picks[index];
  }
}

Value *build_pick(Builder *builder, Values sources, Shape shape, const int *table) {
  if (!shape.rank) return pick_one(builder, sources, table[0]);
  Type type = tile_type(builder, sources.items[0]->type.element, shape);
  Value *value = build(builder, OP_PICK, type, sources.items, sources.count);
  value->op->picks = table;
  return value;
}

Op *begin_if(Builder *builder, Value *condition) {
  Op *branch = add_op(builder, OP_IF, OPERANDS(condition));
  branch->regions[1] = NEW(builder->job->arena, Region);
  builder->region = branch->regions[0] = NEW(builder->job->arena, Region);
  return branch;
}

void end_arm(Builder *builder, Op *branch, Region *next) {
  add_op(builder, OP_EXIT, NULL, 0)->target = branch;
  builder->region = next;
}

Value *carry(Builder *builder, Op *loop, Value *initial) {
  Value *argument = new_value(builder, initial->type, loop);
  PUSH(builder->job->arena, loop->operands, initial);
  PUSH(builder->job->arena, loop->regions[0]->arguments, argument);
  return argument;
}

Ops take_ops(Region *region) {
  Ops ops = region->ops;
  region->ops = (Ops){0};
  return ops;
}

void rebuild_region(Builder builder, Region *region, Replace *replace, void *context) {
  Ops ops = take_ops(region);
  FOR_EACH (op, ops) {
    FOR_REGIONS (child, *op)
      rebuild_region(builder, *child, replace, context);
    replace(&(Builder){builder.job, builder.kernel, region, (*op)->at, (*op)->per_thread}, *op, context);
  }
}
