// Runs bytecode on intervals of integers in place of integers. The result holds every value that the code can give.
#ifndef TILECAST_INTERVALS_H
#define TILECAST_INTERVALS_H

#include "bundle/bytecode.h"

// The ends of int64_t stand for no bound. It is empty when low > high.
typedef struct {
  int64_t low, high;
} Interval;

static const Interval ANY = {INT64_MIN, INT64_MAX}, NATURAL = {0, INT64_MAX}, NOTHING = {INT64_MAX, INT64_MIN};

static inline int64_t lesser(int64_t first, int64_t second) {
  return first < second ? first : second;
}

static inline int64_t greater(int64_t first, int64_t second) {
  return first > second ? first : second;
}

static inline Interval point(int64_t value) {
  return (Interval){value, value};
}

static inline bool is_empty(Interval range) {
  return range.low > range.high;
}

static inline bool may_be_true(Interval range) {
  return !is_empty(range) && (range.low || range.high);
}

// The least interval that holds both.
Interval interval_hull(Interval first, Interval second);
// One operation on two bounds. On overflow it gives the nearest end of int64_t.
int64_t saturated(Opcode opcode, int64_t left, int64_t right);
// For the opcodes from CODE_ADD to CODE_LOG2. The generator bounds what it knows of a kernel's parameters with it too.
Interval interval_arithmetic(Opcode opcode, Interval left, Interval right);
// `slots` has SLOT_COUNT entries. Without memory it sets `*out_of_memory` and gives ANY.
Interval evaluate_interval(Interval *slots, const Program *program, bool *out_of_memory);

#endif
