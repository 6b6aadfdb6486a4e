// Arithmetic on ranges. An operation that overflows makes a call fail, so clamping a bound to 64 bits is sound.
#include "build/range.h"

#include <stdlib.h>

Wide floor_divide(Wide value, Wide positive) {
  return value / positive - (value % positive < 0);
}
Wide ceiling_divide(Wide value, Wide positive) {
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

Range range_negate(Range range) {
  return make_range(-(Wide)range.highest, -(Wide)range.lowest, range.divisor);
}

Range range_add(Range left, Range right) {
  return make_range((Wide)left.lowest + right.lowest, (Wide)left.highest + right.highest,
                    common_divisor(left.divisor, right.divisor));
}

Range range_subtract(Range left, Range right) {
  return make_range((Wide)left.lowest - right.highest, (Wide)left.highest - right.lowest,
                    common_divisor(left.divisor, right.divisor));
}

static Range multiply(Range left, Range right) {
  Wide corners[] = {(Wide)left.lowest * right.lowest, (Wide)left.lowest * right.highest,
                    (Wide)left.highest * right.lowest, (Wide)left.highest * right.highest};
  return make_range(least(least(corners[0], corners[1]), least(corners[2], corners[3])),
                    most(most(corners[0], corners[1]), most(corners[2], corners[3])),
                    (Wide)left.divisor * right.divisor);
}

// A divisor of 0 makes the call fail, so one that is not negative is at least 1.
Range range_divide(Range left, Range right, Wide (*quotient)(Wide, Wide)) {
  if (right.lowest < 0 || right.highest < 1) return ANY_INTEGER;
  Wide small = most(right.lowest, 1), large = right.highest;
  bool is_even = small == large && left.divisor % large == 0;
  return make_range(least(quotient(left.lowest, small), quotient(left.lowest, large)),
                    most(quotient(left.highest, small), quotient(left.highest, large)),
                    is_even ? left.divisor / large : 1);
}

static Range remainder_of(Range left, Range right) {
  if (right.lowest < 0 || right.highest < 1) return ANY_INTEGER;
  if (is_exact(right) && left.divisor % right.highest == 0) return range_exactly(0);
  if (left.lowest >= 0 && left.highest < right.lowest) return left;
  return make_range(0, right.highest - 1, common_divisor(left.divisor, right.divisor));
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

Range binary_range(ExprOperation operation, Range left, Range right) {
  bool equal = is_exact(left) && is_exact(right) && left.lowest == right.lowest;
  bool apart = left.highest < right.lowest || left.lowest > right.highest;
  switch (operation) {
  case EXPR_ADD: return range_add(left, right);
  case EXPR_SUBTRACT: return range_subtract(left, right);
  case EXPR_MULTIPLY: return multiply(left, right);
  case EXPR_DIVIDE: return range_divide(left, right, floor_divide);
  case EXPR_MODULO: return remainder_of(left, right);
  case EXPR_SHIFT_LEFT: return multiply(left, power_of_two(right));
  case EXPR_SHIFT_RIGHT: return range_divide(left, power_of_two(right), floor_divide);
  case EXPR_AND:
    if (is_zero(left)) return left;
    return is_nonzero(left) ? right : range_either(range_exactly(0), right);
  case EXPR_OR:
    if (is_zero(left)) return right;
    return is_nonzero(left) ? left : range_either(left, right);
  case EXPR_EQUAL: return range_truth(equal, apart);
  case EXPR_NOT_EQUAL: return range_truth(apart, equal);
  case EXPR_LESS: return range_truth(left.highest < right.lowest, left.lowest >= right.highest);
  case EXPR_LESS_EQUAL: return range_truth(left.highest <= right.lowest, left.lowest > right.highest);
  case EXPR_GREATER: return binary_range(EXPR_LESS, right, left);
  case EXPR_GREATER_EQUAL: return binary_range(EXPR_LESS_EQUAL, right, left);
  default: return ANY_INTEGER;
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
