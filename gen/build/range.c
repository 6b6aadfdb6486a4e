// Arithmetic on ranges. The runtime's interval arithmetic gives the bounds, and this adds the divisors.
#include "build/range.h"

#include "dispatch/intervals.h"
#include "expr/tree.h"

#include <stdlib.h>

static Wide floor_divide(Wide value, Wide positive) {
  return value / positive - (value % positive < 0);
}
static Wide ceiling_divide(Wide value, Wide positive) {
  return -floor_divide(-value, positive);
}

int64_t common_divisor(int64_t first, int64_t second) {
  return second ? common_divisor(second, first % second) : first;
}

int64_t common_multiple(int64_t first, int64_t second) {
  if (!first || !second) return 0;
  Wide multiple = (Wide)(first / common_divisor(first, second)) * second;
  return multiple > INT64_MAX ? first : (int64_t)multiple;
}

Range make_range(Wide lowest, Wide highest, Wide divisor) {
  Range range = {(int64_t)least(most(lowest, INT64_MIN), INT64_MAX),
                 (int64_t)least(most(highest, INT64_MIN), INT64_MAX), divisor > INT64_MAX ? 1 : (int64_t)divisor};
  if (range.lowest == range.highest && range.lowest != INT64_MIN) range.divisor = llabs(range.lowest);
  return range;
}

Range range_exactly(int64_t value) {
  return make_range(value, value, 1);
}

Range range_either(Range first, Range second) {
  return make_range(least(first.lowest, second.lowest), most(first.highest, second.highest),
                    common_divisor(first.divisor, second.divisor));
}

// No call meets contradictory facts, so then any answer is right.
Range range_both(Range first, Range second) {
  int64_t divisor = common_multiple(first.divisor, second.divisor);
  if (!divisor) return range_exactly(0);
  Wide lowest = ceiling_divide(most(first.lowest, second.lowest), divisor) * divisor;
  Wide highest = floor_divide(least(first.highest, second.highest), divisor) * divisor;
  return lowest > highest ? first : make_range(lowest, highest, divisor);
}

// A number that divides every result. A multiple of 6 plus a multiple of 4 is a multiple of 2, and their product of 24.
static Wide result_divisor(Opcode opcode, Range left, Range right) {
  switch (opcode) {
  case CODE_ADD:
  case CODE_SUBTRACT:
  case CODE_MODULO:
  case CODE_MIN:
  case CODE_MAX: return common_divisor(left.divisor, right.divisor);
  case CODE_MULTIPLY: return (Wide)left.divisor * right.divisor;
  case CODE_DIVIDE:
  case CODE_CDIV: return is_exact(right) && left.divisor % right.highest == 0 ? left.divisor / right.highest : 1;
  default: return 1;
  }
}

Range range_arithmetic(Opcode opcode, Range left, Range right) {
  bool divides = opcode == CODE_DIVIDE || opcode == CODE_CDIV || opcode == CODE_MODULO;
  if (divides && (right.lowest < 0 || right.highest < 1)) return ANY_INTEGER;
  if (opcode == CODE_MODULO && is_exact(right) && left.divisor % right.highest == 0) return range_exactly(0);
  if (opcode == CODE_MODULO && left.lowest >= 0 && left.highest < right.lowest) return left;
  Interval bounds =
      interval_arithmetic(opcode, (Interval){left.lowest, left.highest}, (Interval){right.lowest, right.highest});
  if (is_empty(bounds)) return ANY_INTEGER; // It always overflows, so every call fails.
  return make_range(bounds.low, bounds.high, result_divisor(opcode, left, right));
}

static Range power_of_two(Range exponent) {
  enum { LARGEST_EXPONENT = 62 };
  if (exponent.lowest < 0 || exponent.highest > LARGEST_EXPONENT) return (Range){1, INT64_MAX, 1};
  return make_range((Wide)1 << exponent.lowest, (Wide)1 << exponent.highest, (Wide)1 << exponent.lowest);
}

Range range_truth(bool surely, bool surely_not) {
  if (surely) return range_exactly(1);
  return surely_not ? range_exactly(0) : ANY_TRUTH;
}

Range binary_range(Operation operation, Range left, Range right) {
  switch (operation) {
  case OPERATOR_SHIFT_LEFT: return range_arithmetic(CODE_MULTIPLY, left, power_of_two(right));
  case OPERATOR_SHIFT_RIGHT: return range_arithmetic(CODE_DIVIDE, left, power_of_two(right));
  case OPERATOR_AND:
    if (is_zero(left)) return left;
    return is_nonzero(left) ? right : range_either(range_exactly(0), right);
  case OPERATOR_OR:
    if (is_zero(left)) return right;
    return is_nonzero(left) ? left : range_either(left, right);
  case OPERATOR_BIT_AND:
  case OPERATOR_BIT_OR:
  case OPERATOR_BIT_XOR:
  case OPERATOR_POWER:
  case OPERATOR_DIVIDE: return ANY_INTEGER;
  default: return range_arithmetic(OPERATOR_CODES[operation], left, right);
  }
}

Range dtype_range(DType dtype) {
  int bits = dtype_bits(dtype) - dtype_is_signed_integer(dtype);
  return make_range(dtype_is_signed_integer(dtype) ? -((Wide)1 << bits) : 0, ((Wide)1 << bits) - 1, 1);
}

Range range_at_most(Wide highest) {
  return make_range(INT64_MIN, highest, 1);
}
Range range_at_least(Wide lowest) {
  return make_range(lowest, INT64_MAX, 1);
}
