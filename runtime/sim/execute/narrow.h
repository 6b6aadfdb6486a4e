// Floating-point helpers without branches or calls, so that loops over lanes vectorise.
#ifndef TILECAST_SIM_NARROW_H
#define TILECAST_SIM_NARROW_H

#include "sim/rows.h"

#include <math.h>

#define SIGN_BIT 0x80000000U
enum { CANONICAL_NAN = 0x7fffffff, HALF_NAN = 0x7fff, INFINITY_BITS = 0x7f800000 };

INLINE uint32_t canonical_bits(float value) {
  return isnan(value) ? CANONICAL_NAN : float_bits(value);
}

INLINE float flush(float value) {
  return as_float(float_bits(value) & (float_bits(value) & INFINITY_BITS ? UINT32_MAX : SIGN_BIT));
}

INLINE float saturate(float value) {
  float positive = value > 0 ? value : 0;
  return positive < 1 ? positive : 1;
}

// PTX's minimum and maximum: a NaN loses, and -0 is below 0.
INLINE float least(float a, float b) {
  uint32_t smaller = float_bits(a < b ? a : b) | (a == b ? float_bits(a) : 0);
  return isnan(b) ? a : as_float(smaller);
}

INLINE float greatest(float a, float b) {
  uint32_t larger = float_bits(a > b ? a : b) & (a == b ? float_bits(a) : UINT32_MAX);
  return isnan(b) ? a : as_float(larger);
}

// For formats of at most 5 exponent bits. Codes above `largest` are infinite or NaN.
// A normal code moves up to a float's fields and has its bias replaced. In e4m3, 0x3c is 0 0111 100: the exponent
// 7 becomes 7 + (127 - 7), and the value is 1.5.
INLINE float from_small(uint32_t bits, int exponent_bits, int mantissa_bits, uint32_t largest) {
  int width = exponent_bits + mantissa_bits;
  uint32_t magnitude = bits & ((1U << width) - 1);
  uint32_t bias = (1U << (exponent_bits - 1)) - 1;
  uint32_t moved = magnitude << (23 - mantissa_bits);
  uint32_t subnormal = float_bits((float)(int32_t)magnitude * as_float((128 - bias - mantissa_bits) << 23));
  uint32_t finite = magnitude >> mantissa_bits ? moved + ((127 - bias) << 23) : subnormal;
  return as_float((magnitude > largest ? moved | INFINITY_BITS : finite) | (bits >> width & 1) << 31);
}

// Rounds to nearest, ties to even. Magnitudes are cut off at the code `limit`.
INLINE uint32_t to_small(float value, int exponent_bits, int mantissa_bits, uint32_t limit) {
  int width = exponent_bits + mantissa_bits, dropped = 23 - mantissa_bits;
  uint32_t magnitude = float_bits(value) & ~SIGN_BIT;
  uint32_t bias = (1U << (exponent_bits - 1)) - 1;
  // Adding a number whose last place is the smallest subnormal makes the host do the rounding.
  uint32_t anchor = (128 - bias + dropped) << 23;
  uint32_t subnormal = float_bits(as_float(magnitude) + as_float(anchor)) - anchor;
  uint32_t normal =
      (magnitude - ((127 - bias) << 23) + (1U << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped;
  uint32_t code = magnitude < (128 - bias) << 23 ? subnormal : normal;
  code = (code < limit ? code : limit) | float_bits(value) >> 31 << width;
  return magnitude > INFINITY_BITS ? (1U << width) - 1 : code;
}

INLINE float from_f16(uint32_t bits) {
  return from_small(bits, 5, 10, 0x7bff);
}

INLINE float from_e4m3(uint32_t bits) {
  return from_small(bits, 4, 3, 0x7e);
}

INLINE float from_e5m2(uint32_t bits) {
  return from_small(bits, 5, 2, 0x7b);
}

INLINE float from_bf16(uint32_t bits) {
  return as_float(bits << 16);
}

INLINE uint32_t to_f16(float value) {
  return to_small(value, 5, 10, 0x7c00);
}

INLINE uint32_t to_bf16(float value) {
  uint32_t bits = float_bits(value);
  return isnan(value) ? HALF_NAN : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

INLINE float from_half(Type element, uint32_t bits) {
  return element == TYPE_F16 ? from_f16(bits) : from_bf16(bits);
}

INLINE uint32_t to_half(Type element, float value) {
  return element == TYPE_F16 ? to_f16(value) : to_bf16(value);
}

// Rounds `value + error` to odd, which a second rounding to a narrower format cannot get wrong.
INLINE float round_to_odd(double value, double error) {
  float near = (float)value;
  double rest = value - near + error;
  uint32_t bits = float_bits(near);
  if (!isfinite(value) || rest == 0) return near;
  return as_float((bits - ((rest < 0) != (bits >> 31))) | 1);
}

// narrow.c
// One element of each lane's `type` as a float. `part` counts from the low end.
void sim_decode(const uint32_t *words, Type type, int part, float *values);
// Rounds to one element of `type`, in the low bits of `codes`, under the op's rounding, ftz, sat, relu and satfinite.
// Clamps `values` on the way.
void sim_encode(const Op *op, Type type, float *values, uint32_t *codes);
// Runs `op->inner` with the host rounding as the op asks.
void sim_run_rounded(Warp *warp, const Op *op, Lanes mask);

#endif
