// Triton's rules for values: the type of a literal, promotion, broadcasting, and the operators.
#include "compiler/frontend/interpreter.h"

#include <float.h>
#include <math.h>

static bool is_fp8(Element element) {
  return !element.space && (element.dtype == DTYPE_E4M3 || element.dtype == DTYPE_E5M2);
}

static bool holds(DType dtype, Integer integer) {
  int bits = dtype_bits(dtype) - dtype_is_signed_integer(dtype);
  return integer < (Integer)1 << bits && integer >= (dtype_is_signed_integer(dtype) ? -((Integer)1 << bits) : 0);
}

bool fits_element(Object object, Element element) {
  return object.kind != OBJECT_INTEGER || dtype_is_float(element.dtype) || holds(element.dtype, object.integer);
}

static DType literal_dtype(Interpreter *self, Object number) {
  static const DType CHOICES[] = {DTYPE_I32, DTYPE_U32, DTYPE_I64, DTYPE_U64};
  if (number.kind == OBJECT_BOOL) return DTYPE_BOOL;
  if (number.kind == OBJECT_FLOAT) {
    double size = fabs(number.real);
    return size == 0 || !isfinite(size) || (size >= FLT_MIN && size <= FLT_MAX) ? DTYPE_F32 : DTYPE_F64;
  }
  for (size_t i = 0; i < COUNT_OF(CHOICES); i++)
    if (holds(CHOICES[i], number.integer)) return CHOICES[i];
  FAIL(self, "%s does not fit 64 bits", DESCRIBE(self, number));
}

static Element element_of(Interpreter *self, Object object) {
  if (object.kind == OBJECT_VALUE) return object.value->type.element;
  if (!is_number(object)) FAIL(self, "expected a number or a tile, but this is %s", DESCRIBE(self, object));
  return (Element){literal_dtype(self, object)};
}

Value *to_value(Interpreter *self, Object object) {
  return to_element(self, object, element_of(self, object));
}

Object with_own_types(Interpreter *self, Object object) {
  if (object.kind == OBJECT_FLOAT && literal_dtype(self, object) == DTYPE_F32) object.real = (float)object.real;
  bool too_wide = !fits_element(object, (Element){DTYPE_I64}) && !fits_element(object, (Element){DTYPE_U64});
  object.typed = is_number(object) && !too_wide;
  if (object.kind != OBJECT_TUPLE || is_aggregate(object)) return object;
  take_glances(self, object.count);
  Objects items = own_items(self->arena, &object);
  FOR_EACH (item, items)
    *item = with_own_types(self, *item);
  return object;
}

// A compile-time function computes with Python's numbers, whatever it is given.
static Object as_operand(Interpreter *self, Object object) {
  return object.typed && self->frame->level != LEVEL_HOST ? value_object(to_value(self, object)) : object;
}

static Value *cast_pointer(Interpreter *self, Value *value, Element element) {
  Element from = value->type.element;
  Builder *builder = &self->builder;
  if (from.space && element.space) {
    Value *retyped = build_bitcast(builder, value, (Element){element.dtype, from.space, from.table});
    retyped->nullable = value->nullable;
    return retyped;
  }
  if (from.space == SPACE_PARAMETER || element.space == SPACE_PARAMETER)
    FAIL(self, "a pointer into the kernel's parameters has no address");
  Element number = from.space ? element : from;
  Element address = {element_bytes(from.space ? from : element) == 8 ? DTYPE_U64 : DTYPE_U32};
  if (dtype_is_float(number.dtype))
    FAIL(self, "a pointer converts to and from integers, not %s", dtype_name(number.dtype));
  if (from.space) return build_cast(builder, build_bitcast(builder, value, address), element);
  return build_bitcast(builder, build_cast(builder, value, address), element);
}

Value *to_element(Interpreter *self, Object object, Element element) {
  Element from = element_of(self, object);
  Builder *builder = &self->builder;
  if (is_number(object) && !element.space && dtype_is_float(element.dtype))
    return build_float(builder, (Type){element}, as_double(object));
  Value *value;
  if (object.kind == OBJECT_VALUE)
    value = object.value;
  else if (object.kind == OBJECT_FLOAT)
    value = build_float(builder, scalar_type(DTYPE_F64), object.real);
  else
    value = build_constant(builder, (Type){from}, (int64_t)object.integer);
  if (same_element(value->type.element, element)) return value;
  if (from.space || element.space) return cast_pointer(self, value, element);
  if (is_constant(value) && is_float(value->type) && dtype_is_float(element.dtype))
    return build_cast(builder, value, element);
  // A cast pairs whichever elements the layout has side by side, where inline PTX would fix the layout.
  if (is_fp8(from) && is_spread(value->type) &&
      target_supports(builder->kernel->request->target, FEATURE_FP8_CONVERSION)) {
    Element half = {element.dtype == DTYPE_BF16 ? DTYPE_BF16 : DTYPE_F16};
    return to_element(self, value_object(build_cast(builder, value, half)), element);
  }
  if (is_fp8(from)) return to_element(self, call_library(self, "_from_fp8", &object, 1), element);
  if (!is_fp8(element)) return build_cast(builder, value, element);
  return call_library(self, "_to_fp8", (Object[]){object, type_object(self->arena, (Type){element})}, 2).value;
}

Value *to_condition(Interpreter *self, Object object) {
  return to_element(self, object, (Element){DTYPE_BOOL});
}

bool common_shape(Shape first, Shape second, Shape *common) {
  if (first.rank < second.rank) return common_shape(second, first, common);
  *common = first;
  for (int axis = 0; axis < second.rank; axis++) {
    int *size = &common->sizes[first.rank - second.rank + axis];
    if (*size == 1)
      *size = second.sizes[axis];
    else if (second.sizes[axis] != 1 && second.sizes[axis] != *size)
      return false;
  }
  return true;
}

Value *broadcast_to(Interpreter *self, Value *value, Shape shape) {
  Shape common;
  if (!common_shape(value->type.shape, shape, &common) || !same_shape(common, shape))
    FAIL(self, "a tile of shape %s does not broadcast to %s", describe_shape(self->arena, value->type.shape),
         describe_shape(self->arena, shape));
  return build_broadcast(&self->builder, value, shape);
}

void broadcast_together(Interpreter *self, Value **values, size_t count) {
  Shape shape = {0};
  for (size_t i = 0; i < count; i++) {
    Shape before = shape;
    if (!common_shape(before, values[i]->type.shape, &shape))
      FAIL(self, "the shapes %s and %s do not broadcast together", describe_shape(self->arena, before),
           describe_shape(self->arena, values[i]->type.shape));
  }
  checked_shape(self, shape);
  for (size_t i = 0; i < count; i++)
    values[i] = build_broadcast(&self->builder, values[i], shape);
}

static int kind_rank(DType dtype) {
  if (dtype == DTYPE_BOOL) return 0;
  return dtype_is_float(dtype) ? 2 : 1;
}

static DType promoted(DType first, DType second) {
  static const DType FLOATS[][2] = {{DTYPE_F64, DTYPE_F64},  {DTYPE_F32, DTYPE_F32},  {DTYPE_F16, DTYPE_F16},
                                    {DTYPE_BF16, DTYPE_F32}, {DTYPE_E4M3, DTYPE_F16}, {DTYPE_E5M2, DTYPE_F16}};
  if (first == second) return first;
  for (size_t i = 0; i < COUNT_OF(FLOATS); i++)
    if (first == FLOATS[i][0] || second == FLOATS[i][0]) return FLOATS[i][1];
  if (dtype_bits(first) != dtype_bits(second)) return dtype_bits(first) > dtype_bits(second) ? first : second;
  return dtype_is_signed_integer(first) ? second : first;
}

// A bare number gives way to a value of its own kind or a higher one.
bool common_element(Interpreter *self, Object first, Object second, Element *common) {
  Element left = element_of(self, first);
  Element right = element_of(self, second);
  if (left.space || right.space) {
    *common = left;
    return same_element(left, right);
  }
  if (is_bare_number(first) && !is_bare_number(second) && kind_rank(left.dtype) <= kind_rank(right.dtype))
    *common = right;
  else if (is_bare_number(second) && !is_bare_number(first) && kind_rank(right.dtype) <= kind_rank(left.dtype))
    *common = left;
  else
    *common = (Element){promoted(left.dtype, right.dtype)};
  return true;
}

Element expect_common_element(Interpreter *self, Object first, Object second) {
  Element common;
  if (!common_element(self, first, second, &common))
    FAIL(self, "%s and %s have no common type", DESCRIBE(self, first), DESCRIBE(self, second));
  return common;
}

static void convert_both(Interpreter *self, Object first, Object second, Element element, Value *values[2]) {
  const Object operands[] = {first, second};
  for (int i = 0; i < 2; i++) {
    if (!operands[i].typed && !fits_element(operands[i], element))
      FAIL(self, "%s is out of range for %s; cast one side", DESCRIBE(self, operands[i]),
           language_dtype_name(element.dtype));
    values[i] = to_element(self, operands[i], element);
  }
  broadcast_together(self, values, 2);
}

void promote(Interpreter *self, Object first, Object second, Value *values[2]) {
  convert_both(self, first, second, expect_common_element(self, first, second), values);
}

static bool is_pointer_object(Object object) {
  return object.kind == OBJECT_VALUE && is_pointer(object.value->type);
}

static Value *move_pointer(Interpreter *self, Operation operation, Object left, Object right) {
  if (operation == OPERATOR_ADD && !is_pointer_object(left)) return move_pointer(self, operation, right, left);
  Value *values[] = {to_value(self, left), to_value(self, right)};
  if ((operation != OPERATOR_ADD && operation != OPERATOR_SUBTRACT) || !is_integer(values[1]->type))
    FAIL(self, "'%s' does not apply to %s and %s; a pointer only moves by an integer", operator_spelling(operation),
         DESCRIBE(self, left), DESCRIBE(self, right));
  if (operation == OPERATOR_SUBTRACT) {
    if (!is_signed(values[1]->type)) values[1] = build_cast(&self->builder, values[1], (Element){DTYPE_I64});
    values[1] = unary_operation(self, OPERATOR_NEGATE, value_object(values[1])).value;
  }
  broadcast_together(self, values, 2);
  return build_binary(&self->builder, OP_OFFSET, values[0], values[1]);
}

// Unlike arithmetic, a comparison gives a bare number its own type first.
static Value *compare(Interpreter *self, Operation operation, Object left, Object right) {
  static const OpCode CODES[] = {OP_LESS, OP_LESS_EQUAL, OP_LESS, OP_LESS_EQUAL, OP_EQUAL, OP_NOT_EQUAL};
  Object operands[] = {left, right};
  for (int i = 0; i < 2; i++) {
    Element element = element_of(self, operands[i]);
    if (element.space) element = (Element){DTYPE_U64};
    if (is_fp8(element)) element = (Element){DTYPE_F16};
    operands[i] = value_object(to_element(self, operands[i], element));
  }
  Value *values[2];
  promote(self, operands[0], operands[1], values);
  bool swapped = operation == OPERATOR_GREATER || operation == OPERATOR_GREATER_EQUAL;
  return build_binary(&self->builder, CODES[operation - OPERATOR_LESS], values[swapped], values[!swapped]);
}

static Element arithmetic_element(Interpreter *self, Operation operation, Object left, Object right) {
  Element element = expect_common_element(self, left, right);
  bool is_real = dtype_is_float(element.dtype);
  bool divides = operation >= OPERATOR_DIVIDE;
  if (is_real && (operation < OPERATOR_ADD || operation == OPERATOR_FLOOR_DIVIDE))
    FAIL(self, "'%s' needs integers, so it has invalid operands of type %s and %s", operator_spelling(operation),
         language_dtype_name(element_of(self, left).dtype), language_dtype_name(element_of(self, right).dtype));
  if (divides && !is_real && !is_number(left) && !is_number(right) &&
      is_signed(left.value->type) != is_signed(right.value->type))
    FAIL(self, "'%s' has a signed and an unsigned operand; cast one of them", operator_spelling(operation));
  if (element.dtype != DTYPE_F64 && (operation == OPERATOR_DIVIDE || (divides && is_real))) return (Element){DTYPE_F32};
  if (is_fp8(element))
    FAIL(self, "there is no arithmetic in %s; cast to a wider float", language_dtype_name(element.dtype));
  return element;
}

// The sign of the shifted value decides, not that of the common type.
static Value *shift_right(Interpreter *self, Object left, Value *values[2]) {
  Element element = values[0]->type.element, shifted = element;
  if (!is_number(left) && !is_bool(values[0]->type) && is_signed(left.value->type) != is_signed(values[0]->type))
    shifted.dtype += is_signed(left.value->type) ? DTYPE_I8 - DTYPE_U8 : DTYPE_U8 - DTYPE_I8;
  Builder *builder = &self->builder;
  values[0] = build_cast(builder, values[0], shifted);
  return build_cast(builder, build_binary(builder, OP_SHIFT_RIGHT, values[0], build_cast(builder, values[1], shifted)),
                    element);
}

Object binary_operation(Interpreter *self, Operation operation, Object left, Object right) {
  static const OpCode CODES[OPERATOR_COUNT] = {[OPERATOR_BIT_OR] = OP_OR,
                                               [OPERATOR_BIT_XOR] = OP_XOR,
                                               [OPERATOR_BIT_AND] = OP_AND,
                                               [OPERATOR_SHIFT_LEFT] = OP_SHIFT_LEFT,
                                               [OPERATOR_ADD] = OP_ADD,
                                               [OPERATOR_SUBTRACT] = OP_SUBTRACT,
                                               [OPERATOR_MULTIPLY] = OP_MULTIPLY,
                                               [OPERATOR_DIVIDE] = OP_DIVIDE,
                                               [OPERATOR_FLOOR_DIVIDE] = OP_DIVIDE,
                                               [OPERATOR_MODULO] = OP_REMAINDER};
  if (is_comparison(operation) && is_whole_number(left) && is_whole_number(right))
    return fold_binary(self, operation, left, right);
  left = as_operand(self, left);
  right = as_operand(self, right);
  if (!is_numeric(left) || !is_numeric(right) || operation == OPERATOR_POWER || (is_number(left) && is_number(right)))
    return fold_binary(self, operation, known(left), known(right));
  if (is_comparison(operation)) return value_object(compare(self, operation, left, right));
  if (is_pointer_object(left) || is_pointer_object(right))
    return value_object(move_pointer(self, operation, left, right));
  Value *values[2];
  convert_both(self, left, right, arithmetic_element(self, operation, left, right), values);
  if (operation == OPERATOR_SHIFT_RIGHT) return value_object(shift_right(self, left, values));
  return value_object(build_arithmetic(self, CODES[operation], values));
}

Object unary_operation(Interpreter *self, Operation operation, Object operand) {
  operand = as_operand(self, operand);
  if (operation == OPERATOR_NOT && known(operand).kind != OBJECT_VALUE)
    return bool_object(!expect_truth(self, operand, "this"));
  if (operation == OPERATOR_NEGATE && operand.kind == OBJECT_FLOAT) return float_object(-operand.real);
  if (is_whole_number(operand))
    return fold_binary(self, OPERATOR_SUBTRACT, integer_object(operation == OPERATOR_INVERT ? -1 : 0), operand);
  Value *value = operation == OPERATOR_NOT ? to_condition(self, operand) : to_value(self, operand);
  if (is_pointer(value->type) || (operation != OPERATOR_NEGATE && is_float(value->type)))
    FAIL(self, "'%s' does not apply to %s", operator_spelling(operation), DESCRIBE(self, operand));
  Builder *builder = &self->builder;
  if (operation != OPERATOR_NEGATE)
    return value_object(build_binary(builder, OP_XOR, value, build_constant(builder, value->type, -1)));
  // As in Triton this is 0 - x, so that the negative of 0.0 is 0.0.
  return binary_operation(self, OPERATOR_SUBTRACT, value_object(build_constant(builder, value->type, 0)), operand);
}
