// Rows of floats to and from every floating-point format of at most 32 bits.
#include "sim/execute/narrow.h"

#include <fenv.h>

void sim_decode(const uint32_t *restrict words, Type type, int part, float *restrict values) {
  Type element = sim_types[type].element;
  int shift = part * bits_of(element);
  switch (element) {
  case TYPE_F16: EACH_LANE values[lane] = from_f16(words[lane] >> shift); break;
  case TYPE_BF16: EACH_LANE values[lane] = from_bf16(words[lane] >> shift); break;
  case TYPE_E4M3: EACH_LANE values[lane] = from_e4m3(words[lane] >> shift); break;
  case TYPE_E5M2: EACH_LANE values[lane] = from_e5m2(words[lane] >> shift); break;
  case TYPE_TF32: EACH_LANE values[lane] = as_float(words[lane] & ~0x1fffU); break;
  case TYPE_S8: EACH_LANE values[lane] = (float)((int32_t)(words[lane] << (24 - shift)) >> 24); break;
  case TYPE_U8: EACH_LANE values[lane] = (float)(int32_t)(words[lane] >> shift & 0xff); break;
  default: EACH_LANE values[lane] = as_float(words[lane]); break;
  }
}

static uint32_t to_tf32(float value, Rounding rounding, bool finite) {
  uint32_t bits = float_bits(value);
  uint32_t last_place = 1U << 13;
  if (isnan(value)) return CANONICAL_NAN & -last_place;
  uint32_t nudge = 0;
  if (rounding == ROUND_AWAY) nudge = last_place / 2;
  if (rounding == ROUND_NEAREST) nudge = last_place / 2 - 1 + (bits >> 13 & 1);
  bits = (bits + nudge) & -last_place;
  return finite && isinf(as_float(bits)) ? bits - last_place : bits;
}

// Steps from the nearest code to its neighbour where the rounding is directed the other way.
static uint32_t redirect(Type element, Rounding rounding, float value, uint32_t code) {
  float near = fabsf(from_half(element, code));
  bool away = rounding == (signbit(value) ? ROUND_DOWN : ROUND_UP);
  return away ? code + (near < fabsf(value)) : code - (near > fabsf(value));
}

static void encode_halves(const Op *op, Type element, const float *restrict values, uint32_t *restrict codes) {
  if (element == TYPE_F16)
    EACH_LANE codes[lane] = to_f16(values[lane]);
  else
    EACH_LANE codes[lane] = to_bf16(values[lane]);
  if (op->rounding && !(op->flags & INTEGRAL))
    EACH_LANE codes[lane] = redirect(element, op->rounding, values[lane], codes[lane]);
  uint32_t infinity = to_half(element, INFINITY);
  if (op->flags & SATFINITE) EACH_LANE codes[lane] -= (codes[lane] & HALF_NAN) == infinity;
}

void sim_encode(const Op *op, Type type, float *restrict values, uint32_t *restrict codes) {
  if (op->flags & SAT) EACH_LANE values[lane] = saturate(values[lane]);
  if (op->flags & RELU) EACH_LANE values[lane] = values[lane] <= 0 ? 0 : values[lane];
  Type element = sim_types[type].element;
  switch (element) {
  case TYPE_F16:
  case TYPE_BF16: encode_halves(op, element, values, codes); break;
  case TYPE_E4M3: EACH_LANE codes[lane] = to_small(values[lane], 4, 3, 0x7e); break;
  case TYPE_E5M2: EACH_LANE codes[lane] = to_small(values[lane], 5, 2, 0x7b); break;
  case TYPE_TF32: EACH_LANE codes[lane] = to_tf32(values[lane], op->rounding, op->flags & SATFINITE); break;
  default:
    if (op->flags & FTZ)
      EACH_LANE codes[lane] = canonical_bits(flush(values[lane]));
    else
      EACH_LANE codes[lane] = canonical_bits(values[lane]);
  }
}

void sim_run_rounded(Warp *warp, const Op *op, Lanes mask) {
  static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};
  Handler *volatile opaque = op->inner; // So that its arithmetic cannot be inlined and moved past the change of mode.
  (void)fesetround(modes[op->rounding]);
  opaque(warp, op, mask);
  (void)fesetround(FE_TONEAREST);
}
