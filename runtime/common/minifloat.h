// Floating-point formats narrower than float, converted on the host. Shared by the runtime and the generator.
#ifndef TILECAST_COMMON_MINIFLOAT_H
#define TILECAST_COMMON_MINIFLOAT_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
  int exponent_bits, mantissa_bits;
  bool has_infinity; // Without it, only the all-ones code is NaN and the top exponent holds ordinary values.
} Minifloat;

static inline uint32_t minifloat_nan(Minifloat format) {
  return (1U << (format.exponent_bits + format.mantissa_bits)) - 1;
}

static inline uint32_t minifloat_largest(Minifloat format) {
  return minifloat_nan(format) - (format.has_infinity ? 1U << format.mantissa_bits : 1);
}

static inline double minifloat_decode(Minifloat format, uint32_t bits) {
  uint32_t magnitude = bits & minifloat_nan(format), largest = minifloat_largest(format);
  double sign = bits & (minifloat_nan(format) + 1) ? -1 : 1;
  if (magnitude > largest) return format.has_infinity && magnitude == largest + 1 ? sign * INFINITY : NAN;
  int bias = (1 << (format.exponent_bits - 1)) - 1, exponent = (int)(magnitude >> format.mantissa_bits);
  uint32_t one = 1U << format.mantissa_bits, mantissa = (magnitude & (one - 1)) | (exponent ? one : 0);
  return sign * ldexp(mantissa, (exponent ? exponent : 1) - bias - format.mantissa_bits);
}

// Rounds to nearest, ties to even. Overflow gives the largest finite value with `saturate`, else infinity or NaN.
static inline uint32_t minifloat_encode(Minifloat format, double value, bool saturate) {
  if (isnan(value)) return minifloat_nan(format);
  uint32_t sign = signbit(value) ? minifloat_nan(format) + 1 : 0, largest = minifloat_largest(format);
  uint32_t overflow = sign | (saturate ? largest : largest + 1);
  if (isinf(value)) return overflow;
  int lowest = 2 - (1 << (format.exponent_bits - 1)), exponent = value == 0 ? lowest : ilogb(value);
  if (exponent < lowest) exponent = lowest;
  // A mantissa that rounds up to the next power of two carries into the exponent field by itself.
  uint32_t mantissa = (uint32_t)nearbyint(ldexp(fabs(value), format.mantissa_bits - exponent));
  uint32_t magnitude = ((uint32_t)(exponent - lowest) << format.mantissa_bits) + mantissa;
  return magnitude > largest ? overflow : sign | magnitude;
}

#endif
