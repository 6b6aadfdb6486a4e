// How handlers read operands and write results: whole rows at a time, in loops that the C compiler vectorises.
#ifndef TILECAST_SIM_ROWS_H
#define TILECAST_SIM_ROWS_H

#include "sim/machine.h"

#include <string.h>

#define EACH_LANE for (int lane = 0; lane < LANES; lane++)
#define FOR_LANES(mask) \
  for (Lanes rest_ = (mask), lane = 0; rest_ && (lane = __builtin_ctz(rest_), true); rest_ &= rest_ - 1)

#define HANDLER(name)                                                                        \
  static void name(Warp *warp __attribute__((unused)), const Op *op __attribute__((unused)), \
                   Lanes mask __attribute__((unused)))
#define INLINE static inline __attribute__((always_inline))

#define EIGHT_BITS(from) \
  1U << (from), 2U << (from), 4U << (from), 8U << (from), 16U << (from), 32U << (from), 64U << (from), 128U << (from)
static const Lanes lane_bit[LANES] = {EIGHT_BITS(0), EIGHT_BITS(8), EIGHT_BITS(16), EIGHT_BITS(24)};

INLINE int first_lane(Lanes mask) {
  return __builtin_ctz(mask);
}

INLINE uint32_t *row_of(const Warp *warp, Operand operand) {
  return (uint32_t *)(warp->banks[operand & OPERAND_CONSTANT] + (operand & ~OPERAND_FLAGS));
}

// Above a value of fewer than 32 bits, a row holds anything.
INLINE uint32_t *row(const Warp *warp, const Op *op, int slot) {
  return row_of(warp, op->operands[slot]);
}

INLINE uint64_t wide(const uint32_t *words, int lane) {
  return words[lane] | (uint64_t)words[LANES + lane] << 32;
}

INLINE Lanes predicate_of(const Warp *warp, Operand operand) {
  return *row_of(warp, operand) ^ (operand & OPERAND_MARKED ? ALL_LANES : 0);
}

INLINE Lanes predicate(const Warp *warp, const Op *op, int slot) {
  return predicate_of(warp, op->operands[slot]);
}

INLINE void put_predicate(Warp *warp, const Op *op, int slot, Lanes value, Lanes mask) {
  Lanes *target = row(warp, op, slot);
  *target = (*target & ~mask) | (value & mask);
}

INLINE void put_row(uint32_t *restrict target, const uint32_t *restrict values, Lanes mask) {
  if (mask == ALL_LANES)
    EACH_LANE target[lane] = values[lane];
  else
    EACH_LANE target[lane] ^= (target[lane] ^ values[lane]) & (mask & lane_bit[lane] ? UINT32_MAX : 0);
}

INLINE void put(Warp *warp, const Op *op, int slot, const uint32_t *values, Lanes mask) {
  put_row(row(warp, op, slot), values, mask);
}

// `values` is a row of low words and a row of high words.
INLINE void put_pair(Warp *warp, const Op *op, int slot, const uint32_t *values, Lanes mask) {
  put_row(row(warp, op, slot), values, mask);
  put_row(row(warp, op, slot) + LANES, values + LANES, mask);
}

INLINE int bits_of(Type type) {
  return sim_types[type].bits;
}

INLINE bool is_signed(Type type) {
  return sim_types[type].kind == 's';
}

INLINE float as_float(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

INLINE uint32_t float_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

INLINE double as_double(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

INLINE uint64_t double_bits(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

INLINE Lanes combine_lanes(Combine combine, Lanes a, Lanes b) {
  if (combine == COMBINE_AND) return a & b;
  return combine == COMBINE_OR ? a | b : a ^ b;
}

// rows.c
// Reads any type, extended to 64 bits by its sign.
void sim_fetch(const Warp *warp, const Op *op, int slot, Type type, uint64_t *values);
// Writes one or two rows, as the type and the register need.
void sim_put(Warp *warp, const Op *op, int slot, Type type, const uint64_t *values, Lanes mask);
// Writes values already extended to 32 bits, and extends them further if the register is wider.
void sim_put_extended(Warp *warp, const Op *op, int slot, Type type, const uint32_t *values, Lanes mask);

// A handler whose result is an expression of a, b and c, the operands after the destination.
#define WORD_HANDLER(name, expression)                                                               \
  HANDLER(name) {                                                                                    \
    const uint32_t *first = row(warp, op, 1), *second = row(warp, op, 2), *third = row(warp, op, 3); \
    uint32_t result[LANES];                                                                          \
    EACH_LANE {                                                                                      \
      __attribute__((unused)) uint32_t a = first[lane], b = second[lane], c = third[lane];           \
      result[lane] = (expression);                                                                   \
    }                                                                                                \
    put(warp, op, 0, result, mask);                                                                  \
  }

// The same for a 64-bit result, from the low words a, b, c and the high words a_high, b_high, c_high.
#define PAIR_HANDLER(name, low, high)                                                                \
  HANDLER(name) {                                                                                    \
    const uint32_t *first = row(warp, op, 1), *second = row(warp, op, 2), *third = row(warp, op, 3); \
    uint32_t result[2 * LANES];                                                                      \
    EACH_LANE {                                                                                      \
      __attribute__((unused)) uint32_t a = first[lane], b = second[lane], c = third[lane],           \
                                       a_high = first[LANES + lane], b_high = second[LANES + lane],  \
                                       c_high = third[LANES + lane];                                 \
      result[lane] = (low);                                                                          \
      result[LANES + lane] = (high);                                                                 \
    }                                                                                                \
    put_pair(warp, op, 0, result, mask);                                                             \
  }

#endif
