// Floating-point arithmetic. Halves are computed as floats and then rounded, which gives the same bits.
// Approximate instructions give the host's result, which is within the hardware's stated error.
#include "sim/execute/narrow.h"

enum { SCALES = 1 }; // The variant of an f32 product or quotient.

static void fetch(const Warp *warp, const Op *op, int slot, int part, float *values) {
  Type type = op->types[0];
  sim_decode(row(warp, op, slot), type, part, values);
  float smallest = sim_types[type].element == TYPE_F16 ? 0x1p-14F : 0x1p-126F;
  if (op->flags & FTZ)
    EACH_LANE values[lane] = fabsf(values[lane]) < smallest ? copysignf(0, values[lane]) : values[lane];
}

typedef void Kernel(const Op *op, const float *a, const float *b, const float *c, float *result);

// With .ftz a result is flushed if it would be below the smallest normal number were the exponent unbounded, even if
// it rounds up to that number as a subnormal. Doubling a product's first factor and its addend shows which it is.
static void flush_rounded_up(const Op *op, Kernel *kernel, float inputs[][LANES], float *values) {
  float doubled[LANES];
  for (int i = 0; i < 3; i += 2)
    EACH_LANE inputs[i][lane] *= 2;
  kernel(op, inputs[0], inputs[1], inputs[2], doubled);
  EACH_LANE values[lane] = fabsf(doubled[lane]) < 0x1p-125F ? copysignf(0, values[lane]) : values[lane];
}

static void run_any_format(Warp *warp, const Op *op, Lanes mask, Kernel *kernel) {
  Type type = op->types[0], element = sim_types[type].element;
  uint32_t result[LANES] = {0}, codes[LANES];
  float tiny = element == TYPE_F16 ? 0x1.ffep-15F : 0x1.ffp-127F; // The least that rounds to a normal half.
  for (int part = 0; part < bits_of(type) / bits_of(element); part++) {
    float inputs[3][LANES], values[LANES];
    for (int slot = 1; slot <= 3; slot++) {
      if (slot < op->slots)
        fetch(warp, op, slot, part, inputs[slot - 1]);
      else
        memset(inputs[slot - 1], 0, sizeof inputs[0]);
    }
    kernel(op, inputs[0], inputs[1], inputs[2], values);
    if (op->flags & FTZ && op->variant == SCALES) flush_rounded_up(op, kernel, inputs, values);
    if (op->flags & FTZ && element != TYPE_F32)
      EACH_LANE values[lane] = fabsf(values[lane]) < tiny ? copysignf(0, values[lane]) : values[lane];
    sim_encode(op, type, values, codes);

    EACH_LANE result[lane] |= codes[lane] << 16 * part;
  }
  put(warp, op, 0, result, mask);
}

#define KERNEL(name, expression)                                                                              \
  static inline void name##_kernel(const Op *op, const float *first, const float *second, const float *third, \
                                   float *restrict result) {                                                  \
    __attribute__((unused)) uint32_t flags = op->flags;                                                       \
    EACH_LANE {                                                                                               \
      __attribute__((unused)) float a = first[lane], b = second[lane], c = third[lane];                       \
      result[lane] = (expression);                                                                            \
    }                                                                                                         \
  }

// Plain f32 is computed straight from the registers. So is f32 with .ftz, unless a result needs a second look.
INLINE bool run_f32(Warp *warp, const Op *op, Lanes mask, Kernel *kernel) {
  const float *inputs[3];
  float flushed[3][LANES], values[LANES];
  uint32_t result[LANES], doubtful = 0;
  for (int i = 0; i < 3; i++)
    inputs[i] = (const float *)row(warp, op, 1 + i);
  for (int i = 0; op->flags & FTZ && i < op->slots - 1; i++) {
    EACH_LANE flushed[i][lane] = flush(inputs[i][lane]);
    inputs[i] = flushed[i];
  }
  kernel(op, inputs[0], inputs[1], inputs[2], values);
  if (op->flags & FTZ) EACH_LANE {
      doubtful |= fabsf(values[lane]) == 0x1p-126F;
      values[lane] = flush(values[lane]);
    }
  if (doubtful) return false;
  EACH_LANE result[lane] = canonical_bits(values[lane]);
  put(warp, op, 0, result, mask);
  return true;
}

// Serves f32 and the four half types.
#define FLOAT_HANDLER(name, expression)                                                         \
  KERNEL(name, expression)                                                                      \
  HANDLER(name) {                                                                               \
    if (op->types[0] != TYPE_F32 || op->flags & SAT || !run_f32(warp, op, mask, name##_kernel)) \
      run_any_format(warp, op, mask, name##_kernel);                                            \
  }

#define DOUBLE_HANDLER(name, expression)                                                                  \
  HANDLER(name) {                                                                                         \
    const uint32_t *first = row(warp, op, 1), *second = row(warp, op, 2), *third = row(warp, op, 3);      \
    uint64_t result[LANES];                                                                               \
    EACH_LANE {                                                                                           \
      __attribute__((unused)) double a = as_double(wide(first, lane)), b = as_double(wide(second, lane)), \
                                     c = as_double(wide(third, lane));                                    \
      result[lane] = double_bits(expression);                                                             \
    }                                                                                                     \
    sim_put(warp, op, 0, TYPE_F64, result, mask);                                                         \
  }

// The product of two halves is exact in a double, and the error of the sum can be had exactly too.
INLINE float fuse_halves(float a, float b, float c) {
  double product = (double)a * b;
  double sum = product + c;
  double part = sum - product;
  return round_to_odd(sum, (product - (sum - part)) + (c - part));
}

static float extreme(uint32_t flags, float a, float b, bool maximum) {
  if (flags & KEEP_NAN && isunordered(a, b)) return NAN;
  if (!(flags & XORSIGN)) return maximum ? greatest(a, b) : least(a, b);
  return copysignf(maximum ? greatest(fabsf(a), fabsf(b)) : least(fabsf(a), fabsf(b)),
                   as_float(float_bits(a) ^ float_bits(b)));
}

static double extreme_double(double a, double b, bool maximum) {
  if (isunordered(a, b)) return isnan(a) ? b : a;
  bool is_below = a == b ? signbit(a) != 0 : a < b; // -0 is below 0.
  return is_below != maximum ? a : b;
}

// 2^a, to about one unit in the last place: a polynomial for the fraction, scaled in two steps to reach subnormals.
INLINE float power_of_two(float a) {
  float raised = a < -160 ? -160 : a;
  float bounded = raised > 130 ? 130 : raised;
  float shifted = bounded + 0x1.8p23F;
  float x = bounded - (shifted - 0x1.8p23F);
  int32_t exponent = (int32_t)(float_bits(shifted) - float_bits(0x1.8p23F));
  int32_t half = exponent >> 1;
  float series = 1.5252734e-5F * x + 1.5403530e-4F;
  series = ((((series * x + 1.3333558e-3F) * x + 9.6181291e-3F) * x + 5.5504109e-2F) * x + 2.4022651e-1F) * x +
           6.9314718e-1F;
  return (series * x + 1) * as_float((uint32_t)(half + 127) << 23) * as_float((uint32_t)(exponent - half + 127) << 23);
}

FLOAT_HANDLER(add, a + b)
FLOAT_HANDLER(subtract, a - b)
FLOAT_HANDLER(multiply, (a * b))
FLOAT_HANDLER(fuse, fmaf(a, b, c))
FLOAT_HANDLER(fuse_half, fuse_halves(a, b, c))
FLOAT_HANDLER(divide, a / b)
FLOAT_HANDLER(divide_fast, fabsf(b) > 0x1p126F ? a * copysignf(0, b) : a / b)
FLOAT_HANDLER(reciprocal, 1 / a)
FLOAT_HANDLER(root, sqrtf(a))
FLOAT_HANDLER(inverse_root, (float)(1 / sqrt((double)a)))
FLOAT_HANDLER(exponential, power_of_two(a))
FLOAT_HANDLER(logarithm, log2f(a))
FLOAT_HANDLER(sine, sinf(a))
FLOAT_HANDLER(cosine, cosf(a))
FLOAT_HANDLER(hyperbolic_tangent, tanhf(a))
FLOAT_HANDLER(absolute, fabsf(a))
FLOAT_HANDLER(negate, -a)
FLOAT_HANDLER(minimum, least(a, b))
FLOAT_HANDLER(maximum, greatest(a, b))
FLOAT_HANDLER(special_minimum, extreme(flags, a, b, false))
FLOAT_HANDLER(special_maximum, extreme(flags, a, b, true))
WORD_HANDLER(copy_sign, (a & SIGN_BIT) | (b & ~SIGN_BIT))

DOUBLE_HANDLER(add_double, a + b)
DOUBLE_HANDLER(subtract_double, a - b)
DOUBLE_HANDLER(multiply_double, (a * b))
DOUBLE_HANDLER(fuse_double, fma(a, b, c))
DOUBLE_HANDLER(divide_double, a / b)
DOUBLE_HANDLER(reciprocal_double, 1 / a)
DOUBLE_HANDLER(root_double, sqrt(a))
DOUBLE_HANDLER(inverse_root_double, 1 / sqrt(a))
DOUBLE_HANDLER(absolute_double, fabs(a))
DOUBLE_HANDLER(negate_double, -a)
DOUBLE_HANDLER(minimum_double, extreme_double(a, b, false))
DOUBLE_HANDLER(maximum_double, extreme_double(a, b, true))
DOUBLE_HANDLER(copy_sign_double, copysign(b, a))

static bool rounds(Op *op) {
  op->inner = op->run;
  if (op->rounding != ROUND_NEAREST) op->run = sim_run_rounded;
  return true;
}

const Instruction sim_float_instructions[] = {
    {"add.$round?.ftz?.sat?.f32", "Ttt", add, .prepare = rounds},
    {"sub.$round?.ftz?.sat?.f32", "Ttt", subtract, .prepare = rounds},
    {"mul.$round?.ftz?.sat?.f32", "Ttt", multiply, .variant = SCALES, .prepare = rounds},
    {"fma|mad.$round.ftz?.sat?.f32", "Tttt", fuse, .variant = SCALES, .prepare = rounds},
    {"div.$round|full.ftz?.f32", "Ttt", divide, .variant = SCALES, .prepare = rounds},
    {"div.approx.ftz?.f32", "Ttt", divide_fast},
    {"rcp.$round|approx.ftz?.f32", "Tt", reciprocal, .prepare = rounds},
    {"sqrt.$round|approx.ftz?.f32", "Tt", root, .prepare = rounds},
    {"rsqrt.approx.ftz?.f32", "Tt", inverse_root},
    {"lg2.approx.ftz?.f32", "Tt", logarithm},
    {"sin.approx.ftz?.f32", "Tt", sine},
    {"cos.approx.ftz?.f32", "Tt", cosine},
    {"copysign.f32", "Ttt", copy_sign},

    {"add.rn?.ftz?.sat?.$half", "Ttt", add},
    {"sub.rn?.ftz?.sat?.$half", "Ttt", subtract},
    {"mul.rn?.ftz?.sat?.$half", "Ttt", multiply},
    {"fma.rn.ftz?.sat|relu?.$half", "Tttt", fuse_half},
    {"ex2.approx.ftz?.f32|$half", "Tt", exponential},
    {"tanh.approx.f32|$half", "Tt", hyperbolic_tangent},
    {"abs.ftz?.f32|$half", "Tt", absolute},
    {"neg.ftz?.f32|$half", "Tt", negate},
    {"min.ftz?.f32|$half", "Ttt", minimum},
    {"max.ftz?.f32|$half", "Ttt", maximum},
    {"min.ftz?.NaN?.xorsign?.abs?.f32|$half", "Ttt", special_minimum},
    {"max.ftz?.NaN?.xorsign?.abs?.f32|$half", "Ttt", special_maximum},

    {"add.$round?.f64", "Ttt", add_double, .prepare = rounds},
    {"sub.$round?.f64", "Ttt", subtract_double, .prepare = rounds},
    {"mul.$round?.f64", "Ttt", multiply_double, .prepare = rounds},
    {"fma|mad.$round.f64", "Tttt", fuse_double, .prepare = rounds},
    {"div.$round.f64", "Ttt", divide_double, .prepare = rounds},
    {"rcp.$round|approx.ftz?.f64", "Tt", reciprocal_double, .prepare = rounds},
    {"sqrt.$round.f64", "Tt", root_double, .prepare = rounds},
    {"rsqrt.approx.ftz?.f64", "Tt", inverse_root_double},
    {"abs.f64", "Tt", absolute_double},
    {"neg.f64", "Tt", negate_double},
    {"min.f64", "Ttt", minimum_double},
    {"max.f64", "Ttt", maximum_double},
    {"copysign.f64", "Ttt", copy_sign_double},
    {0},
};
