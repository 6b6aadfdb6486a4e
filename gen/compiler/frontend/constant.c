// Python's operators on what is known at compile time, and checks of arguments that must be known.
#include "compiler/frontend/interpreter.h"

#include <inttypes.h>
#include <math.h>

static _Noreturn void fail_operands(Interpreter *self, Operation operation, Object left, Object right) {
  FAIL(self, "'%s' does not apply to %s and %s", operator_spelling(operation), DESCRIBE(self, left),
       DESCRIBE(self, right));
}

static bool power_overflows(Integer base, Integer exponent, Integer *result) {
  for (*result = 1; exponent; exponent >>= 1)
    if ((exponent & 1 && __builtin_mul_overflow(*result, base, result)) ||
        (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
      return true;
  return false;
}

static Integer fold_integers(Interpreter *self, Operation operation, Integer left, Integer right) {
  Integer result = 0;
  bool overflow = false;
  if ((operation == OPERATOR_SHIFT_LEFT || operation == OPERATOR_SHIFT_RIGHT) && right < 0)
    FAIL(self, "a shift by a negative count");
  switch (operation) {
  case OPERATOR_BIT_OR: return left | right;
  case OPERATOR_BIT_XOR: return left ^ right;
  case OPERATOR_BIT_AND: return left & right;
  case OPERATOR_SHIFT_RIGHT: return left >> (right < 127 ? right : 127);
  case OPERATOR_SHIFT_LEFT:
    overflow = power_overflows(2, right, &result) || __builtin_mul_overflow(left, result, &result);
    break;
  case OPERATOR_ADD: overflow = __builtin_add_overflow(left, right, &result); break;
  case OPERATOR_SUBTRACT: overflow = __builtin_sub_overflow(left, right, &result); break;
  case OPERATOR_MULTIPLY: overflow = __builtin_mul_overflow(left, right, &result); break;
  case OPERATOR_POWER: overflow = power_overflows(left, right, &result); break;
  case OPERATOR_FLOOR_DIVIDE:
    if (right == -1) return fold_integers(self, OPERATOR_SUBTRACT, 0, left);
    return left / right - (left % right != 0 && (left < 0) != (right < 0));
  default:
    if (right == -1) return 0;
    return left % right + (left % right != 0 && (left < 0) != (right < 0) ? right : 0);
  }
  if (overflow) FAIL(self, "this integer needs more than 127 bits");
  return result;
}

// It is exact, and has the divisor's sign.
static double float_modulo(double left, double right) {
  double rest = fmod(left, right);
  if (rest == 0) return copysign(0, right);
  return (rest < 0) == (right < 0) ? rest : rest + right;
}

static Object fold_floats(Interpreter *self, Operation operation, Object first, Object second) {
  double left = as_double(first);
  double right = as_double(second);
  switch (operation) {
  case OPERATOR_ADD: return float_object(left + right);
  case OPERATOR_SUBTRACT: return float_object(left - right);
  case OPERATOR_MULTIPLY: return float_object(left * right);
  case OPERATOR_DIVIDE: return float_object(left / right);
  case OPERATOR_FLOOR_DIVIDE: return float_object(round((left - float_modulo(left, right)) / right));
  case OPERATOR_MODULO: return float_object(float_modulo(left, right));
  case OPERATOR_POWER: return float_object(pow(left, right));
  default: fail_operands(self, operation, first, second);
  }
}

static bool is_less(Interpreter *self, Operation operation, Object left, Object right) {
  if (is_whole_number(left) && is_whole_number(right)) return left.integer < right.integer;
  if (is_number(left) && is_number(right)) return as_double(left) < as_double(right);
  if (left.kind != OBJECT_TUPLE || right.kind != OBJECT_TUPLE) fail_operands(self, operation, left, right);
  for (size_t i = 0; i < left.count && i < right.count; i++) {
    Object first = known(left.items[i]);
    Object second = known(right.items[i]);
    if (!equal_objects(first, second)) return is_less(self, operation, first, second);
  }
  return left.count < right.count;
}

static bool compare(Interpreter *self, Operation operation, Object left, Object right) {
  bool equal = equal_objects(left, right);
  if (operation == OPERATOR_EQUAL || operation == OPERATOR_NOT_EQUAL) return equal == (operation == OPERATOR_EQUAL);
  bool holds =
      operation <= OPERATOR_LESS_EQUAL ? is_less(self, operation, left, right) : is_less(self, operation, right, left);
  return holds || (equal && (operation == OPERATOR_LESS_EQUAL || operation == OPERATOR_GREATER_EQUAL));
}

static Object fold_sequences(Interpreter *self, Operation operation, Object left, Object right) {
  Objects items = {0};
  if (operation == OPERATOR_ADD && left.kind == OBJECT_STRING && right.kind == OBJECT_STRING) {
    Text text = {self->arena};
    extend_string(self, &text, left.string);
    extend_string(self, &text, right.string);
    return string_object(text_string(&text));
  }
  if (operation == OPERATOR_MULTIPLY && is_whole_number(left) && right.kind == OBJECT_TUPLE)
    return fold_sequences(self, operation, right, left);
  bool joins = operation == OPERATOR_ADD && right.kind == OBJECT_TUPLE;
  bool repeats = operation == OPERATOR_MULTIPLY && is_whole_number(right);
  if (left.kind != OBJECT_TUPLE || !(joins || repeats)) fail_operands(self, operation, left, right);
  for (Integer iteration = 0; iteration < (joins ? 1 : right.integer) && left.count && items.count <= LONGEST_TUPLE;
       iteration++)
    PUSH_ALL(self->arena, items, left);
  if (joins) PUSH_ALL(self->arena, items, right);
  return checked_tuple(self, items);
}

Object fold_binary(Interpreter *self, Operation operation, Object left, Object right) {
  if (is_comparison(operation)) return bool_object(compare(self, operation, left, right));
  if (!is_number(left) || !is_number(right)) return fold_sequences(self, operation, left, right);
  bool divides = operation >= OPERATOR_DIVIDE && operation <= OPERATOR_MODULO;
  if (divides && as_double(right) == 0) FAIL(self, "a division by zero");
  if (!is_whole_number(left) || !is_whole_number(right) || operation == OPERATOR_DIVIDE ||
      (operation == OPERATOR_POWER && right.integer < 0))
    return fold_floats(self, operation, left, right);
  Integer result = fold_integers(self, operation, left.integer, right.integer);
  bool logical = left.kind == OBJECT_BOOL && right.kind == OBJECT_BOOL && operation <= OPERATOR_BIT_AND;
  return logical ? bool_object(result) : integer_object(result);
}

static _Noreturn void fail_expecting(Interpreter *self, Object object, const char *what, const char *kind) {
  FAIL(self, "%s must be %s, but it is %s", what, kind, DESCRIBE(self, object));
}

bool expect_truth(Interpreter *self, Object object, const char *what) {
  switch ((object = known(object)).kind) {
  case OBJECT_NONE: return false;
  case OBJECT_BOOL:
  case OBJECT_INTEGER: return object.integer != 0;
  case OBJECT_FLOAT: return object.real != 0;
  case OBJECT_STRING: return *object.string;
  case OBJECT_TUPLE: return object.count;
  case OBJECT_VALUE: fail_expecting(self, object, what, "known at compile time");
  default: return true;
  }
}

int64_t expect_integer(Interpreter *self, Object object, const char *what, int64_t lowest, int64_t highest) {
  if (!is_whole_number(object = known(object)))
    fail_expecting(self, object, what, "an integer that is known at compile time");
  if (object.integer < lowest || object.integer > highest)
    fail_expecting(self, object, what, arena_format(self->arena, "from %" PRId64 " to %" PRId64, lowest, highest));
  return (int64_t)object.integer;
}

const char *expect_string(Interpreter *self, Object object, const char *what) {
  if (object.kind != OBJECT_STRING) fail_expecting(self, object, what, "a string");
  return object.string;
}

Element expect_element(Interpreter *self, Object object, const char *what) {
  if (object.kind == OBJECT_STRING && after_prefix(object.string, "float8"))
    FAIL(self, "tl.%s is not supported; the FP8 types are tl.float8e4nv and tl.float8e5", object.string);
  if (object.kind != OBJECT_TYPE) fail_expecting(self, object, what, "a type such as tl.float32");
  return object.type->element;
}

int expect_axis(Interpreter *self, Object object, int rank) {
  if (!rank) FAIL(self, "a scalar has no axes");
  int axis = (int)expect_integer(self, object, "the axis", -rank, rank - 1);
  return axis < 0 ? axis + rank : axis;
}

Shape checked_shape(Interpreter *self, Shape shape) {
  int threads = self->builder.kernel->threads;
  int64_t count = 1;
  for (int axis = 0; axis < shape.rank; axis++) {
    if ((count *= shape.sizes[axis]) > 1 << MAX_TILE_BITS)
      FAIL(self, "a tile of shape %s has more than %d elements", describe_shape(self->arena, shape),
           1 << MAX_TILE_BITS);
    if (!self->builder.per_thread && !is_power_of_two(shape.sizes[axis]))
      FAIL(self, "a tile's sizes must be powers of two, but its shape is %s; round up and use a mask",
           describe_shape(self->arena, shape));
  }
  if (self->builder.per_thread && count > MOST_REGISTERS)
    FAIL(self, "a register tile of shape %s has more than %d elements", describe_shape(self->arena, shape),
         MOST_REGISTERS);
  if (!self->builder.per_thread && shape.rank && !is_power_of_two(threads))
    FAIL(self, "tile-level code needs num_warps to be a power of two, but it is %d", threads / WARP_SIZE);
  return shape;
}

Shape expect_sizes(Interpreter *self, Object object) {
  if (object.kind == OBJECT_TUPLE && object.count == 1 && object.items[0].kind == OBJECT_TUPLE)
    object = object.items[0];
  if (object.kind != OBJECT_TUPLE) fail_expecting(self, object, "a shape", "a tuple or a list");
  if (object.count > MAX_RANK) FAIL(self, "a tile has at most %d dimensions, not %zu", MAX_RANK, object.count);
  Shape shape = {(int)object.count};
  for (int axis = 0; axis < shape.rank; axis++)
    shape.sizes[axis] = (int)expect_integer(self, object.items[axis], "a tile's size", 1, 1 << MAX_TILE_BITS);
  return shape;
}

Shape expect_shape(Interpreter *self, Object object) {
  return checked_shape(self, expect_sizes(self, object));
}
