// The arithmetic of `absolute`, `relative`, `rms` and `steps`.
#include "check/tolerance.h"

#include <math.h>

// A large tensor's RMS comes from about this many of its elements, evenly spread.
enum { MOST_SAMPLED = 1 << 20 };

static double rms_of(const Operand *operand, const Rule *rule, const char *slab) {
  int lanes = 0;
  DType dtype = operand_lanes(operand, &lanes);
  double squares = 0;
  int64_t counted = 0;
  // An odd stride visits every column of a row whose length is a power of two.
  for (int64_t index = 0; index < operand->count; index += operand->count / MOST_SAMPLED | 1) {
    const char *element = slab + operand->start + element_offset(operand, index);
    if (rule->partial && is_all(element, operand_width(operand), POISON)) continue;
    for (int lane = 0; lane < lanes; lane++) {
      double value = float_from_bits(dtype, bits_at(element + (ptrdiff_t)lane * dtype_bytes(dtype), dtype));
      if (!isfinite(value)) continue;
      squares += value * value;
      counted++;
    }
  }
  return counted ? sqrt(squares / (double)counted) : 0;
}

// The operator's tolerances were chosen for its own values, so on others only a gross error counts.
Rule rule_for(const Example *example, const Operand *operand) {
  static const double GROSS = 0.25;
  Rule rule = example->subject->rules[operand->argument];
  if (!example->extreme.kind) return rule;
  rule.kind = RULE_TOLERANCE;
  rule.is_gross = true;
  rule.relative += GROSS;
  rule.rms += GROSS;
  rule.steps++;
  if (example->extreme.kind == EXTREME_TINY) rule.absolute *= TINY_FACTOR;
  return rule;
}

Tolerance tolerance_for(const Operand *operand, const Rule *rule, const char *expected_slab) {
  int lanes = 0;
  Tolerance tolerance = {rule, operand_lanes(operand, &lanes)};
  if (rule->rms && dtype_is_float(tolerance.dtype)) tolerance.rms = rms_of(operand, rule, expected_slab);
  return tolerance;
}

// A number's place among all those of its dtype. For e4m3, 0x02 is 2 places above zero, and 0x82 is 2 below.
static __int128 place_of_bits(DType dtype, uint64_t bits) {
  if (dtype_is_signed_integer(dtype)) return signed_from_bits(dtype, bits);
  uint64_t sign = UINT64_C(1) << (8 * dtype_bytes(dtype) - 1);
  if (!dtype_is_float(dtype) || !(bits & sign)) return bits;
  return -(__int128)(bits ^ sign);
}

// The size of the step from a finite number towards another. Below a power of two it is half that above.
static double step_towards(DType dtype, uint64_t from, uint64_t to) {
  __int128 place = place_of_bits(dtype, from);
  __int128 next = place + (place_of_bits(dtype, to) > place ? 1 : -1);
  double neighbour = float_from_bits(dtype, (uint64_t)(next < 0 ? -next : next));
  return fabs(neighbour - fabs(float_from_bits(dtype, from)));
}

static double steps_between(DType dtype, uint64_t first, uint64_t second) {
  return fabs((double)(place_of_bits(dtype, first) - place_of_bits(dtype, second)));
}

static bool is_near_overflow(DType dtype, double number) {
  return !isfinite(float_from_bits(dtype, float_to_bits(dtype, 2 * number)));
}

Deviation deviation_between(const Tolerance *tolerance, uint64_t expected, uint64_t actual) {
  const Rule *rule = tolerance->rule;
  DType dtype = tolerance->dtype;
  if (expected == actual || (rule->is_gross && !dtype_is_float(dtype))) return (Deviation){0};
  double steps = steps_between(dtype, expected, actual);
  double share_of_steps = rule->steps ? steps / (double)rule->steps : INFINITY;
  if (!dtype_is_float(dtype)) return (Deviation){steps, share_of_steps};

  double right = float_from_bits(dtype, expected);
  double given = float_from_bits(dtype, actual);
  if (right == given || (isnan(right) && isnan(given))) return (Deviation){0};
  if (rule->is_gross && is_near_overflow(dtype, right)) return (Deviation){0};
  if (!isfinite(right) || !isfinite(given)) return (Deviation){INFINITY, INFINITY};
  double error = fabs(given - right);
  double allowed = rule->absolute + rule->relative * fabs(right) + rule->rms * tolerance->rms;
  if (rule->steps) allowed += (double)rule->steps * step_towards(dtype, expected, actual);
  // Steps change their size at a power of two, so their count decides where it is in bounds.
  double share = allowed ? error / allowed : INFINITY;
  return (Deviation){error, fmin(share, share_of_steps)};
}
