// The matrix product.
#include "compiler/frontend/interpreter.h"
#include "compiler/ir/matrix.h"

enum { PARAMETERS_OF_DOT = 7 };

static Shape product_shape(Interpreter *self, Type left, Type right) {
  Shape shape = left.shape;
  int last = shape.rank - 1;
  bool fits = (shape.rank == 2 || shape.rank == 3) && right.shape.rank == shape.rank &&
              shape.sizes[last] == right.shape.sizes[last - 1] &&
              (shape.rank == 2 || shape.sizes[0] == right.shape.sizes[0]);
  if (!fits || left.local || is_pointer(left) || is_pointer(right) || is_bool(left))
    FAIL(self, "tl.dot multiplies tiles [M, K] and [K, N] of numbers, or batches of them, at tile level; not %s and %s",
         describe_type(self->arena, left), describe_type(self->arena, right));
  shape.sizes[last] = right.shape.sizes[last];
  return checked_shape(self, shape);
}

// As in Triton, float32 goes through tensor cores as tf32 unless the call asks for more.
static bool needs_all_bits(Interpreter *self, Object precision, Object allow_tf32) {
  if (precision.kind == OBJECT_NONE)
    return allow_tf32.kind != OBJECT_NONE && !expect_truth(self, allow_tf32, "allow_tf32");
  const char *name = expect_string(self, precision, "input_precision");
  if (allow_tf32.kind != OBJECT_NONE) FAIL(self, "tl.dot takes input_precision or allow_tf32, but not both");
  if (!has_word("tf32 tf32x3 bf16x3 bf16x6 ieee", name))
    FAIL(self, "input_precision is 'tf32', 'tf32x3', 'bf16x3', 'bf16x6' or 'ieee', not '%s'", name);
  return !same_text(name, "tf32");
}

static Product plan_product(Interpreter *self, Value *operands[2], Shape shape, bool all_bits) {
  DType dtype = operands[0]->type.element.dtype, other = operands[1]->type.element.dtype;
  bool both_fp8 = dtype_is_float(dtype) && dtype_is_float(other) && dtype_bytes(dtype) == 1 && dtype_bytes(other) == 1;
  if (dtype != other && !both_fp8)
    FAIL(self, "tl.dot needs operands of one type, not %s and %s", language_dtype_name(dtype),
         language_dtype_name(other));
  int depth = operands[0]->type.shape.sizes[shape.rank - 1];
  // FP8 is exact in float16, which serves where no instruction takes it.
  if (both_fp8 && (dtype != other || !has_tensor_cores(self->builder.kernel, shape, depth, dtype))) dtype = DTYPE_F16;
  bool exact = (dtype == DTYPE_F32 && all_bits) || !has_tensor_cores(self->builder.kernel, shape, depth, dtype);
  return (Product){dtype, depth, exact};
}

// Other products sum in full precision, which is all that the keyword can ask for.
static int imprecise_depth(Interpreter *self, const Product *product, Object given) {
  if (given.kind == OBJECT_NONE || !sums_imprecisely(product)) return 0;
  int most = (int)expect_integer(self, given, "max_num_imprecise_acc", 0, product->depth);
  return most < STEP_BYTES ? STEP_BYTES : most / STEP_BYTES * STEP_BYTES;
}

// As in Triton, only float16 and FP8 operands let `out_dtype` choose the result's type.
static Element result_element(Interpreter *self, DType operands, Element sum, Object out_dtype) {
  if (out_dtype.kind == OBJECT_NONE || !dtype_is_float(operands)) return sum;
  Element wanted = expect_element(self, out_dtype, "out_dtype");
  bool chooses = operands == DTYPE_F16 || dtype_bytes(operands) == 1;
  if (!is_float((Type){wanted}) || (wanted.dtype == DTYPE_BF16 && !chooses))
    FAIL(self, "tl.dot of %s cannot have the out_dtype %s; cast its result", language_dtype_name(operands),
         object_text(self->arena, out_dtype));
  return chooses ? wanted : sum;
}

static void check_summand(Interpreter *self, Object summand, Element sum, const char *what) {
  if (summand.kind != OBJECT_VALUE) return;
  Element element = summand.value->type.element;
  if (element_bytes(element) > element_bytes(sum) || (dtype_is_float(element.dtype) && !dtype_is_float(sum.dtype)))
    FAIL(self, "this tl.dot sums in %s, which cannot hold %s of %s", language_dtype_name(sum.dtype), what,
         language_dtype_name(element.dtype));
}

static DType sum_dtype(DType operands) {
  if (!dtype_is_float(operands)) return DTYPE_I32;
  return operands == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
}

static Value *operand_value(Interpreter *self, Object operand) {
  return is_shared_tile_object(operand) ? read_shared_tile(self, operand) : to_value(self, operand);
}

// `given` has an item for each parameter of tl.dot.
static Object multiply(Interpreter *self, const Object *given, bool asynchronous) {
  Value *operands[3] = {0};
  for (int i = DOT_LEFT; i <= DOT_RIGHT; i++)
    operands[i] = operand_value(self, given[i]);
  Shape shape = product_shape(self, operands[0]->type, operands[1]->type);
  Product product = plan_product(self, operands, shape, needs_all_bits(self, given[3], given[4]));
  product.imprecise_depth = imprecise_depth(self, &product, given[5]);
  product.asynchronous = asynchronous;
  for (int i = DOT_LEFT; i <= DOT_RIGHT; i++)
    product.shared[i] = is_shared_tile_object(given[i]);
  Element sum = {sum_dtype(product.dtype)};
  Element wanted = result_element(self, operands[0]->type.element.dtype, sum, given[6]);
  check_summand(self, product.shared[DOT_LEFT] ? value_object(operands[DOT_LEFT]) : given[DOT_LEFT], sum, "operands");
  check_summand(self, given[DOT_SUM], sum, "an acc");
  if (product.exact) product.dtype = sum.dtype;
  for (int i = 0; i < 2; i++)
    operands[i] = to_element(self, value_object(operands[i]), (Element){product.dtype});
  operands[DOT_SUM] =
      broadcast_to(self, to_element(self, given[DOT_SUM].kind ? given[DOT_SUM] : integer_object(0), sum), shape);
  Value *result = build(&self->builder, OP_DOT, operands[DOT_SUM]->type, operands, 3);
  result->op->product = arena_copy(self->arena, &product, sizeof product);
  return value_object(to_element(self, value_object(result), wanted));
}

static Object dot(Interpreter *self, const Call *call) {
  Object left = call->arguments[DOT_LEFT];
  if (left.kind == OBJECT_VALUE && left.value->type.shape.rank > 3)
    return call_library(self, "_dot_of_batches", call->arguments, PARAMETERS_OF_DOT);
  return multiply(self, call->arguments, false);
}

static Object async_dot(Interpreter *self, const Call *call) {
  const Object *given = call->arguments;
  if (!is_shared_tile_object(given[DOT_RIGHT]))
    FAIL(self, "the right operand of tc.async_dot must be a shared tile, not %s", DESCRIBE(self, given[DOT_RIGHT]));
  return multiply(self, (Object[PARAMETERS_OF_DOT]){given[DOT_LEFT], given[DOT_RIGHT], given[DOT_SUM]}, true);
}

static Object wait_dot(Interpreter *self, const Call *call) {
  enum { MOST_PENDING = 7 };
  const Object *given = call->arguments;
  require_tile_level(self, call->name);
  int pending = given[1].kind ? (int)expect_integer(self, given[1], "pending", 0, MOST_PENDING) : 0;
  if (given[0].kind == OBJECT_NONE) {
    if (has_wgmma(self->builder.kernel)) add_op(&self->builder, OP_WAIT_PRODUCTS, NULL, 0)->pending = pending;
    return NONE;
  }
  Value *sum = to_value(self, given[0]);
  if (sum->type.shape.rank != 2 || element_bytes(sum->type.element) != 4 || is_pointer(sum->type))
    FAIL(self, "tc.wait_dot takes the result of tc.async_dot, not %s", DESCRIBE(self, given[0]));
  Value *result = build(&self->builder, OP_WAIT_DOT, sum->type, OPERANDS(sum));
  result->op->pending = pending;
  return value_object(result);
}

const Builtin DOT_BUILTINS[] = {
    {"tc.async_dot", "input other acc?", async_dot},
    {"tc.wait_dot", "acc? pending?", wait_dot},
    {"tl.dot", "input other acc? input_precision? allow_tf32? max_num_imprecise_acc? out_dtype?", dot},
    {0},
};
