// Random tensor contents. An element depends only on the seed and its index, so any thread can draw any part.
#ifndef TILECAST_TENSORS_DISTRIBUTION_H
#define TILECAST_TENSORS_DISTRIBUTION_H

#include "support/dtype.h"

#include <stddef.h>

typedef enum {
  DISTRIBUTION_CONSTANT,
  DISTRIBUTION_NORMAL,
  DISTRIBUTION_UNIFORM,
  DISTRIBUTION_INTEGERS,
  DISTRIBUTION_CHOICE,
  DISTRIBUTION_DISTINCT,
  DISTRIBUTION_PERMUTATION,
  DISTRIBUTION_ZIPF,
  DISTRIBUTION_FORMULA,
  DISTRIBUTION_BITS,
  DISTRIBUTION_COUNT
} DistributionKind;

// A double cannot hold every 64-bit integer, so a number carries both forms.
typedef struct {
  double real;
  int64_t integer;
} Number;

Number number_from_real(double real);
static inline Number number_from_integer(int64_t integer) {
  return (Number){(double)integer, integer};
}

typedef struct {
  const Number *items;
  size_t count;
} Numbers;

typedef struct {
  Numbers values;
  double share;
} Sprinkle;

typedef struct {
  DistributionKind kind;
  Numbers parameters; // For a formula, the value of every element.
  bool rounded;
  DType round_to;
  Sprinkle elements, rows;
  uint64_t seed;
} Distribution;

uint64_t mix_bits(uint64_t bits);

// After this many rows the values repeat, so that a huge tensor is drawn in part and copied. The period is odd, or a
// kernel whose offsets wrap at a power of two would find the same values there.
int64_t distribution_period(const Distribution *distribution, int64_t rows, int64_t columns);

// Writes `rows` * `columns` contiguous elements, on all cores.
void draw_elements(const Distribution *distribution, DType dtype, int64_t rows, int64_t columns, void *elements);

#endif
