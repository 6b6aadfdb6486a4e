// What is known of an integer: its bounds and a divisor.
#ifndef TILECAST_BUILD_RANGE_H
#define TILECAST_BUILD_RANGE_H

#include "expr/expr.h"

__extension__ typedef __int128 Wide;

// The value is a multiple of `divisor`, which is 0 only for the value 0.
typedef struct {
  int64_t lowest, highest, divisor;
} Range;

static const Range ANY_INTEGER = {INT64_MIN, INT64_MAX, 1}, ANY_SIZE = {0, INT64_MAX, 1}, ANY_TRUTH = {0, 1, 1};

static inline Wide least(Wide first, Wide second) {
  return first < second ? first : second;
}
static inline Wide most(Wide first, Wide second) {
  return first > second ? first : second;
}
static inline bool is_exact(Range range) {
  return range.lowest == range.highest;
}
static inline bool is_zero(Range range) {
  return !range.lowest && !range.highest;
}
static inline bool is_nonzero(Range range) {
  return range.lowest > 0 || range.highest < 0;
}

int64_t common_divisor(int64_t first, int64_t second);
// A multiple of both, or just the first if that is too large.
int64_t common_multiple(int64_t first, int64_t second);

Range make_range(Wide lowest, Wide highest, Wide divisor);
Range range_exactly(int64_t value);
Range range_at_most(Wide highest);
Range range_at_least(Wide lowest);
Range range_truth(bool surely, bool surely_not);
Range dtype_range(DType dtype);

// Of a value that lies in one of the two, and of one that lies in both.
Range range_either(Range first, Range second);
Range range_both(Range first, Range second);

Range range_arithmetic(Opcode opcode, Range left, Range right);
Range binary_range(Operation operation, Range left, Range right);

#endif
