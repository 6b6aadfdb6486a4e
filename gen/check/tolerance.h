// How far a result lies from the reference's, and how far a rule lets it lie.
#ifndef TILECAST_CHECK_TOLERANCE_H
#define TILECAST_CHECK_TOLERANCE_H

#include "runner/trial.h"

// A rule, for one tensor.
typedef struct {
  const Rule *rule;
  DType dtype;
  double rms; // Of the reference's finite elements.
} Tolerance;

// The operator's rule for a result, or on extreme values a much wider one.
Rule rule_for(const Example *example, const Operand *operand);
Tolerance tolerance_for(const Operand *operand, const Rule *rule, const char *expected_slab);
// Of two numbers of the tolerance's dtype. Its share is over 1 if the rule does not allow it.
Deviation deviation_between(const Tolerance *tolerance, uint64_t expected, uint64_t actual);

static inline uint64_t bits_at(const char *element, DType dtype) {
  uint64_t bits = 0;
  memcpy(&bits, element, dtype_bytes(dtype));
  return bits;
}

// Shifting up and down by the spare bits extends the sign: the i8 0xFE becomes 0xFE00...00, and then -2.
static inline int64_t signed_from_bits(DType dtype, uint64_t bits) {
  int spare = 64 - 8 * dtype_bytes(dtype);
  return (int64_t)(bits << spare) >> spare;
}

#endif
