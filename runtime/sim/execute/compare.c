// Comparisons and selections.
#include "sim/execute/narrow.h"

enum { IS_ZERO = 1, IS_SUBNORMAL = 2, IS_NORMAL = 4, IS_INFINITE = 8, IS_NAN = 16 };

INLINE Lanes pick_outcomes(const Op *op, Lanes less, Lanes equal, Lanes greater) {
  return (op->compare & LESS ? less : 0) | (op->compare & EQUAL ? equal : 0) | (op->compare & GREATER ? greater : 0) |
         (op->compare & UNORDERED ? ~(less | equal | greater) : 0);
}

#define LANES_WHERE(lanes, condition) \
  Lanes lanes = 0;                    \
  EACH_LANE lanes |= lane_bit[lane] & -(Lanes)(condition)

// Moving a value to the top of its word drops what lies above it, and flipping the sign bit makes it signed.
static Lanes compare_words(const Op *op, Type type, const uint32_t *a, const uint32_t *b) {
  int spare = 32 - bits_of(type);
  uint32_t flip = is_signed(type) ? 0 : SIGN_BIT;
  LANES_WHERE(less, (int32_t)(a[lane] << spare ^ flip) < (int32_t)(b[lane] << spare ^ flip));
  LANES_WHERE(equal, a[lane] << spare == b[lane] << spare);
  return pick_outcomes(op, less, equal, ~(less | equal));
}

static Lanes compare_pairs(const Op *op, Type type, const uint32_t *a, const uint32_t *b) {
  uint32_t flip = is_signed(type) ? 0 : SIGN_BIT;
  LANES_WHERE(high_less, (int32_t)(a[LANES + lane] ^ flip) < (int32_t)(b[LANES + lane] ^ flip));
  LANES_WHERE(high_equal, a[LANES + lane] == b[LANES + lane]);
  LANES_WHERE(low_less, a[lane] < b[lane]);
  LANES_WHERE(low_equal, a[lane] == b[lane]);
  Lanes less = high_less | (high_equal & low_less);
  Lanes equal = high_equal & low_equal;
  return pick_outcomes(op, less, equal, ~(less | equal));
}

static Lanes compare_floats(const Op *op, const float *a, const float *b) {
  LANES_WHERE(less, a[lane] < b[lane]);
  LANES_WHERE(equal, a[lane] == b[lane]);
  LANES_WHERE(greater, a[lane] > b[lane]);
  return pick_outcomes(op, less, equal, greater);
}

static Lanes compare_doubles(const Op *op, const uint32_t *a, const uint32_t *b) {
  LANES_WHERE(less, as_double(wide(a, lane)) < as_double(wide(b, lane)));
  LANES_WHERE(equal, as_double(wide(a, lane)) == as_double(wide(b, lane)));
  LANES_WHERE(greater, as_double(wide(a, lane)) > as_double(wide(b, lane)));
  return pick_outcomes(op, less, equal, greater);
}

static Lanes compare_decoded(const Op *op, Type type, int part, const uint32_t *a, const uint32_t *b) {
  float values[2][LANES], smallest = sim_types[type].element == TYPE_F16 ? 0x1p-14F : 0x1p-126F;
  for (int i = 0; i < 2; i++) {
    sim_decode(i ? b : a, type, part, values[i]);
    if (op->flags & FTZ) EACH_LANE values[i][lane] = fabsf(values[i][lane]) < smallest ? 0 : values[i][lane];
  }
  return compare_floats(op, values[0], values[1]);
}

INLINE Lanes compare(const Op *op, Type type, int part, const uint32_t *a, const uint32_t *b) {
  if (sim_types[type].kind != 'f')
    return bits_of(type) == 64 ? compare_pairs(op, type, a, b) : compare_words(op, type, a, b);
  if (type == TYPE_F32 && !(op->flags & FTZ)) return compare_floats(op, (const float *)a, (const float *)b);
  return type == TYPE_F64 ? compare_doubles(op, a, b) : compare_decoded(op, type, part, a, b);
}

static bool is_packed(Type type) {
  return sim_types[type].element != type;
}

// Without a Boolean operator the last operand is false, and the default operator, XOR, changes nothing.
HANDLER(set_predicate) {
  Type type = op->types[0];
  const uint32_t *a = row(warp, op, 2);
  const uint32_t *b = row(warp, op, 3);
  Lanes first = compare(op, type, 0, a, b);
  Lanes second = is_packed(type) ? compare(op, type, 1, a, b) : ~first;
  Lanes other = predicate(warp, op, 4);
  put_predicate(warp, op, 0, combine_lanes(op->combine, first, other), mask);
  put_predicate(warp, op, 1, combine_lanes(op->combine, second, other), mask);
}

static uint32_t true_as(Type to, Type from) {
  if (to == TYPE_F32) return float_bits(1);
  if (sim_types[to].kind == 'f') return to_half(to, 1);
  return is_packed(from) ? 0xffff : UINT32_MAX;
}

HANDLER(set_value) {
  Type to = sim_types[op->types[0]].element, from = op->types[1];
  uint32_t truth = true_as(to, from);
  uint32_t result[LANES] = {0};
  for (int part = 0; part <= is_packed(from); part++) {
    Lanes holds =
        combine_lanes(op->combine, compare(op, from, part, row(warp, op, 1), row(warp, op, 2)), predicate(warp, op, 3));
    EACH_LANE result[lane] |= holds & lane_bit[lane] ? truth << 16 * part : 0;
  }
  put(warp, op, 0, result, mask);
}

INLINE void choose(Warp *warp, const Op *op, Lanes first, int word, Lanes mask) {
  const uint32_t *a = row(warp, op, 1) + word * LANES;
  const uint32_t *b = row(warp, op, 2) + word * LANES;
  uint32_t result[LANES];
  EACH_LANE result[lane] = b[lane] ^ ((a[lane] ^ b[lane]) & (first & lane_bit[lane] ? UINT32_MAX : 0));
  put_row(row(warp, op, 0) + word * LANES, result, mask);
}

HANDLER(select_word) {
  choose(warp, op, predicate(warp, op, 3), 0, mask);
}

HANDLER(select_pair) {
  choose(warp, op, predicate(warp, op, 3), 0, mask);
  choose(warp, op, predicate(warp, op, 3), 1, mask);
}

HANDLER(select_by_sign) {
  static const uint32_t zeros[2 * LANES];
  Op test = {.flags = op->flags, .compare = GREATER | EQUAL};
  Lanes first = compare(&test, op->types[1], 0, row(warp, op, 3), zeros);
  for (int word = 0; word * 32 < bits_of(op->types[0]); word++)
    choose(warp, op, first, word, mask);
}

static int classify(int class) {
  switch (class) {
  case FP_ZERO: return IS_ZERO;
  case FP_SUBNORMAL: return IS_SUBNORMAL;
  case FP_NORMAL: return IS_NORMAL;
  case FP_INFINITE: return IS_INFINITE;
  default: return IS_NAN;
  }
}

HANDLER(test_class) {
  const uint32_t *a = row(warp, op, 1);
  bool doubles = op->types[0] == TYPE_F64;
  LANES_WHERE(holds, (op->variant &
                      classify(doubles ? fpclassify(as_double(wide(a, lane))) : fpclassify(as_float(a[lane])))) != 0);
  put_predicate(warp, op, 0, holds, mask);
}

const Instruction sim_compare_instructions[] = {
    {"setp.$compare.$logic?.ftz?.$word|$long|$half", "P|tt?p", set_predicate},
    {"set.$compare.$logic?.ftz?.u16|s16|u32|s32|f32|$half.$word|$long|$half", "Tuu?p", set_value},
    {"selp.$word", "Tttp", select_word},
    {"selp.$long", "Tttp", select_pair},
    {"slct.ftz?.$word|$long.s32|f32", "Tttu", select_by_sign},
    {"testp.finite.f32|f64", "Pt", test_class, .variant = IS_ZERO | IS_SUBNORMAL | IS_NORMAL},
    {"testp.infinite.f32|f64", "Pt", test_class, .variant = IS_INFINITE},
    {"testp.number.f32|f64", "Pt", test_class, .variant = IS_ZERO | IS_SUBNORMAL | IS_NORMAL | IS_INFINITE},
    {"testp.notanumber.f32|f64", "Pt", test_class, .variant = IS_NAN},
    {"testp.normal.f32|f64", "Pt", test_class, .variant = IS_ZERO | IS_NORMAL},
    {"testp.subnormal.f32|f64", "Pt", test_class, .variant = IS_SUBNORMAL},
    {0},
};
