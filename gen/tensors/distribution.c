// Draws tensor elements from counter-based random bits.
#include "tensors/distribution.h"

#include "support/parallel.h"

#include <math.h>
#include <string.h>

enum { ELEMENTS_PER_TASK = 1 << 16, ELEMENTS_BEFORE_REPEAT = 1 << 23, SHUFFLE_ROUNDS = 4 };

// Independent streams of bits from one seed.
typedef enum { STREAM_VALUE = 1, STREAM_ORDER, STREAM_ELEMENTS, STREAM_ROWS } Stream;

// The finaliser of SplitMix64.
uint64_t mix_bits(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31);
}

static uint64_t random_bits(const Distribution *distribution, Stream stream, int64_t index) {
  return mix_bits(mix_bits(distribution->seed + stream) + (uint64_t)index * 0x9E3779B97F4A7C15U);
}

// Strictly between 0 and 1.
static double unit_interval(uint32_t bits) {
  return (bits + 0.5) * 0x1p-32;
}

Number number_from_real(double real) {
  if (fabs(real) < 0x1p63) return (Number){real, (int64_t)real};
  if (isnan(real)) return (Number){real, 0};
  return (Number){real, real > 0 ? INT64_MAX : INT64_MIN};
}

// Where `index` lands in a shuffle of 0..size-1. Each round is a bijection on the enclosing power of two, and a result
// outside the range is shuffled again, which keeps the map one to one.
//
// For a size of 5 that is 3 bits and a mask of 7. If the rounds take 1 to 6 and 6 to 3, then 1 lands at 3.
static uint64_t shuffle(uint64_t index, uint64_t size, uint64_t key) {
  if (size < 2) return 0;
  int bits = 64 - __builtin_clzll(size - 1);
  uint64_t mask = UINT64_MAX >> (64 - bits);
  do {
    uint64_t round_key = key;
    for (int round = 0; round < SHUFFLE_ROUNDS; round++) {
      round_key = round_key * 0x5851F42D4C957F2DU + 1;
      index = (index * ((round_key >> 7) | 1) + (round_key >> 33)) & mask;
      index ^= index >> ((bits + 1) / 2);
    }
  } while (index >= size);
  return index;
}

// The number of integers from the first parameter up to the second.
static uint64_t range_size(const Number *range) {
  return range[1].integer > range[0].integer ? (uint64_t)range[1].integer - (uint64_t)range[0].integer : 0;
}

static Number offset_in(const Number *range, uint64_t offset) {
  return number_from_integer((int64_t)((uint64_t)range[0].integer + offset));
}

static Number shuffled_integer(const Number *range, int64_t place, uint64_t key) {
  if ((uint64_t)place >= range_size(range)) return number_from_integer(-1);
  return offset_in(range, shuffle(place, range_size(range), key));
}

static double standard_normal(uint64_t bits) {
  return sqrt(-2 * log(unit_interval(bits >> 32))) * cos(2 * M_PI * unit_interval((uint32_t)bits));
}

typedef struct {
  const Distribution *distribution;
  DType dtype;
  int64_t count, columns;
  char *elements;
} Drawing;

static Number draw_number(const Drawing *drawing, int64_t index, uint64_t bits) {
  const Distribution *distribution = drawing->distribution;
  const Number *given = distribution->parameters.items;
  int64_t row = index / drawing->columns, column = index % drawing->columns;
  switch (distribution->kind) {
  case DISTRIBUTION_NORMAL: return number_from_real(given[0].real + given[1].real * standard_normal(bits));
  case DISTRIBUTION_UNIFORM:
    return number_from_real(given[0].real + (given[1].real - given[0].real) * unit_interval((uint32_t)bits));
  case DISTRIBUTION_INTEGERS: return offset_in(given, range_size(given) ? bits % range_size(given) : 0);
  case DISTRIBUTION_CHOICE: return given[bits % distribution->parameters.count];
  case DISTRIBUTION_DISTINCT: return shuffled_integer(given, column, random_bits(distribution, STREAM_ORDER, row));
  case DISTRIBUTION_PERMUTATION: return shuffled_integer(given, index, random_bits(distribution, STREAM_ORDER, 0));
  case DISTRIBUTION_ZIPF: {
    uint64_t rank = 1 + shuffle(column, drawing->columns, random_bits(distribution, STREAM_ORDER, row));
    return number_from_real(0 - given[0].real * log((double)rank));
  }
  case DISTRIBUTION_FORMULA: return given[index];
  default: return given[0];
  }
}

static const Number *sprinkled(const Distribution *distribution, const Sprinkle *sprinkle, Stream stream,
                               int64_t index) {
  if (!sprinkle->values.count) return NULL;
  uint64_t bits = random_bits(distribution, stream, index);
  if (unit_interval((uint32_t)bits) >= sprinkle->share) return NULL;
  return &sprinkle->values.items[(bits >> 32) % sprinkle->values.count];
}

static uint64_t encode(DType dtype, Number number) {
  if (dtype == DTYPE_BOOL) return number.real != 0;
  return dtype_is_float(dtype) ? float_to_bits(dtype, number.real) : (uint64_t)number.integer;
}

static uint64_t draw_element(const Drawing *drawing, int64_t index) {
  const Distribution *distribution = drawing->distribution;
  const Number *special = sprinkled(distribution, &distribution->rows, STREAM_ROWS, index / drawing->columns);
  if (!special) special = sprinkled(distribution, &distribution->elements, STREAM_ELEMENTS, index);
  if (special) return encode(drawing->dtype, *special);

  uint64_t bits = random_bits(distribution, STREAM_VALUE, index);
  if (distribution->kind == DISTRIBUTION_BITS) return drawing->dtype == DTYPE_BOOL ? bits & 1 : bits;
  Number number = draw_number(drawing, index, bits);
  if (distribution->rounded)
    number = number_from_real(float_from_bits(distribution->round_to, encode(distribution->round_to, number)));
  return encode(drawing->dtype, number);
}

static void draw_part(void *data, size_t task) {
  const Drawing *drawing = data;
  int64_t first = (int64_t)task * ELEMENTS_PER_TASK;
  int width = dtype_bytes(drawing->dtype);
  for (int64_t index = first; index < first + ELEMENTS_PER_TASK && index < drawing->count; index++) {
    uint64_t bits = draw_element(drawing, index);
    memcpy(drawing->elements + index * width, &bits, width);
  }
}

int64_t distribution_period(const Distribution *distribution, int64_t rows, int64_t columns) {
  if (distribution->kind == DISTRIBUTION_PERMUTATION || distribution->kind == DISTRIBUTION_FORMULA || !columns)
    return rows;
  int64_t period = (ELEMENTS_BEFORE_REPEAT / columns) | 1;
  return period < rows ? period : rows;
}

void draw_elements(const Distribution *distribution, DType dtype, int64_t rows, int64_t columns, void *elements) {
  Drawing drawing = {distribution, dtype, rows * columns, columns, elements};
  parallel_for((drawing.count + ELEMENTS_PER_TASK - 1) / ELEMENTS_PER_TASK, 0, draw_part, &drawing);
}
