// The language's maths against libm in double precision, within the bounds that its docstrings state, and its casts
// against the host's own rounding.
#include "rig.h"

#include <float.h>
#include <math.h>

enum { COUNT = 8192 };

static double reciprocal_root(double x) {
  return 1 / sqrt(x);
}
static double logistic(double x) {
  return 1 / (1 + exp(-x));
}
static double cube(double x) {
  return x * x * x;
}
static double square(double x) {
  return x * x;
}
static double high_power(double x) {
  return pow(x, 200.5);
}
static double own_power(double x) {
  return pow(x, x);
}
static double with_three(double x) {
  return hypot(x, 3);
}
static double within_one(double x) {
  return fabs(x) <= 1 ? x : NAN;
}
// A number whose last place is 1, for errors in float64.
static double unit_ulp(double x) {
  return 0x1p23 + 0 * x;
}
static double third(double x) {
  return x / 3;
}
static double through(DType dtype, double x) {
  return float_from_bits(dtype, float_to_bits(dtype, x));
}
static double through_e4m3(double x) {
  return through(DTYPE_E4M3, x);
}
static double through_e5m2(double x) {
  return through(DTYPE_E5M2, x);
}
static double through_bf16(double x) {
  return through(DTYPE_BF16, x);
}
static double through_f16(double x) {
  return through(DTYPE_F16, x);
}
static double through_i32(double x) {
  return isnan(x) ? 0 : fmin(fmax(trunc(x), INT32_MIN), INT32_MAX) + 0.0;
}

// Inputs have sizes from 2^lowest to 2^highest and either sign. The bound is `ulps` + `growth` * |x|.
static const struct {
  const char *expression;
  double (*exact)(double);
  int lowest, highest;
  double ulps, growth;
} FUNCTIONS[] = {
    {"tl.exp(x)", exp, -20, 6, 2, 1.2},
    {"tl.exp2(x)", exp2, -20, 6, 2},
    {"tl.log(x)", log, -149, 127, 2},
    {"tl.log(x)", log, -1, 1, 2},
    {"tl.log2(x)", log2, -149, 127, 2},
    {"tl.log2(x)", log2, -1, 1, 2},
    {"tl.sqrt(x)", sqrt, -126, 127, 2},
    {"tl.sqrt_rn(x)", sqrt, -149, 127, 0.5},
    {"tl.rsqrt(x)", reciprocal_root, -126, 127, 2},
    {"tl.sigmoid(x)", logistic, -20, 6, 5, 1.2},
    {"tl.sin(x)", sin, -20, 127, 2},
    {"tl.sin(x)", sin, -2, 8, 2},
    {"tl.cos(x)", cos, -20, 127, 2},
    {"tl.cos(x)", cos, 0, 16, 2},
    {"tl.erf(x)", erf, -10, 3, 3},
    {"libdevice.exp(x)", exp, -5, 7, 3},
    {"libdevice.expm1(x)", expm1, -10, 6, 4},
    {"libdevice.log1p(x)", log1p, -30, 70, 3},
    {"libdevice.log10(x)", log10, -30, 30, 3},
    {"libdevice.tanh(x)", tanh, -10, 6, 5},
    {"libdevice.sinh(x)", sinh, -10, 7, 8},
    {"libdevice.cosh(x)", cosh, -10, 7, 8},
    {"libdevice.tan(x)", tan, -10, 20, 6},
    {"libdevice.atan(x)", atan, -10, 10, 4},
    {"libdevice.asin(x)", asin, -10, 1, 5},
    {"libdevice.acos(x)", acos, -10, 1, 5},
    {"libdevice.pow(x, 3)", cube, -50, 50, 1},
    {"libdevice.pow(10, x)", exp10, -10, 6, 1},
    {"libdevice.pow(x, 2)", square, -70, 70, 0.5},
    {"libdevice.pow(x, 200.5)", high_power, -1, 1, 1},
    {"libdevice.pow(x, x)", own_power, -149, 6, 0.7}, // A sample this small misses the worst cases.
    {"libdevice.asinh(x)", asinh, -20, 127, 4},
    {"libdevice.acosh(x)", acosh, -1, 40, 4},
    {"libdevice.atanh(x)", atanh, -20, 1, 4},
    {"libdevice.hypot(x, 3.0)", with_three, -20, 127, 2},
    {"libdevice.erfc(x)", erfc, -10, 4, 1},
    {"libdevice.erf(libdevice.erfinv(x.to(tl.float64)))", within_one, -100, 1, 0.5},
    {"libdevice.lgamma(x)", lgamma, -30, 30, 1},
    {"libdevice.cbrt(x)", cbrt, -149, 127, 1},
    {"tl.sin(x.to(tl.float64))", sin, 20, 127, 0.501},
    {"libdevice.atan(x.to(tl.float64))", atan, -10, 10, 0.501},
    {"libdevice.round(x)", round, -3, 30},
    {"libdevice.rint(x)", rint, -3, 30},
    {"(tl.log(tl.exp(x.to(tl.float64))) - x) * 2**50 / (1 + tl.abs(x)) + 2**23", unit_ulp, -10, 9, 1},
    {"x / 3", third, -100, 100, 2},
    {"tl.div_rn(x, 3)", third, -149, 127, 0.5},
    {"tl.floor(x)", floor, -3, 30},
    {"tl.ceil(x)", ceil, -3, 30},
    {"tl.abs(x)", fabs, -149, 127},
    {"x.to(tl.float8e4nv)", through_e4m3, -12, 10},
    {"x.to(tl.float8e5)", through_e5m2, -19, 17},
    {"x.to(tl.bfloat16)", through_bf16, -149, 127},
    {"x.to(tl.float16)", through_f16, -27, 17},
    {"x.to(tl.int32)", through_i32, -2, 34, 0.5},
};

static const tilecast_bundle *build_all(Rig *rig) {
  Text template = {rig->arena};
  text_append(&template, "import triton\nimport triton.language as tl\nfrom triton.language.extra import libdevice\n\n"
                         "@triton.jit\ndef kernel(inputs, outputs, count):\n"
                         "    offsets = tl.program_id(0) * 256 + tl.arange(0, 256)\n");
  for (size_t i = 0; i < COUNT_OF(FUNCTIONS); i++)
    text_format(&template,
                "    x = tl.load(inputs + offsets)\n    tl.store(outputs + offsets, %s)\n    offsets += %d\n",
                FUNCTIONS[i].expression, COUNT);
  rig_write(rig, "maths/maths.tl", template.data);
  rig_write(rig, "maths/op.yaml",
            "arguments:\n  inputs: {dtype: f32, shape: [functions, count], strides: contiguous}\n"
            "  outputs: {role: out, dtype: f32, shape: [functions, count], strides: contiguous}\n"
            "reference: {launch: {kernel: 'maths.tl:kernel', grid: count // 256}}\n");
  return rig_build(rig, "model: maths\nkernels: {maths: {op: ./maths}}\n");
}

// Half of the inputs have few bits, so that they land on the ties of narrower types.
static double random_input(Random *random, int index, int lowest, int highest) {
  static const double SPECIAL[] = {0, -0.0, 1, -1, INFINITY, -INFINITY, NAN};
  if (index < (int)COUNT_OF(SPECIAL)) return SPECIAL[index];
  double mantissa = 1 + (index % 2 ? random_uniform(random) : (double)random_between(random, 0, 31) / 32);
  return ldexp(random_bits(random) & 1 ? mantissa : -mantissa, (int)random_between(random, lowest, highest - 1));
}

static double ulps_between(double actual, double exact) {
  if (isnan(exact) || isinf((float)exact))
    return (isnan(exact) ? isnan(actual) : actual == (float)exact) ? 0 : INFINITY;
  return fabs(actual - exact) / fmax(ldexp(FLT_EPSILON, exact == 0 ? -200 : ilogb(exact)), FLT_TRUE_MIN);
}

static void results_are_within_their_bounds(void **state) {
  Rig *rig = *state;
  Tensor *inputs = TENSOR(rig, DTYPE_F32, COUNT_OF(FUNCTIONS), COUNT);
  Tensor *outputs = TENSOR(rig, DTYPE_F32, COUNT_OF(FUNCTIONS), COUNT);
  Random random = {1};
  for (int i = 0; i < inputs->count; i++)
    tensor_set(inputs, i, random_input(&random, i % COUNT, FUNCTIONS[i / COUNT].lowest, FUNCTIONS[i / COUNT].highest));
  ASSERT_OK(
      rig_launch(rig, rig_kernel(build_all(rig), "maths"), NULL, ARGS(ARG("inputs", inputs), ARG("outputs", outputs))));
  int wrong = 0;
  for (int i = 0; i < inputs->count; i++) {
    double x = tensor_get(inputs, i);
    double actual = tensor_get(outputs, i);
    double exact = FUNCTIONS[i / COUNT].exact(x);
    double error = ulps_between(actual, exact);
    if (error <= FUNCTIONS[i / COUNT].ulps + (isfinite(x) ? FUNCTIONS[i / COUNT].growth * fabs(x) : 0)) continue;
    print_error("%s at %a is %a, %.2f ulp from %a\n", FUNCTIONS[i / COUNT].expression, x, actual, error, exact);
    wrong++;
    i += COUNT - 1 - i % COUNT;
  }
  assert_int_equal(wrong, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(results_are_within_their_bounds)};
  return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
