// Moves an example's random inputs far from their usual values, and changes its scalars.
#include "runner/example.h"
#include "support/text.h"

#include <math.h>

// Squares are then beyond f16, and scores of attention beyond what `exp` can take in f32.
#define LARGE_FACTOR 256.0
// Smaller, since a scale, a probability or an epsilon stays valid that way. It also stands in for a 0.
static const double SCALAR_FACTOR = 0.3;
// In standard deviations. Neighbouring tensors move opposite ways, so that their products are all negative.
static const double SHIFT = 4;

// That of a distribution around zero, and otherwise 0. A range that has no negative number may be a precondition.
static double deviation_of(const Distribution *distribution) {
  const Number *given = distribution->parameters.items;
  if (distribution->kind == DISTRIBUTION_NORMAL && given[0].real == 0) return given[1].real;
  if (distribution->kind != DISTRIBUTION_UNIFORM || given[0].real >= 0 || given[1].real <= 0) return 0;
  return (given[1].real - given[0].real) / sqrt(12);
}

bool can_be_extreme(const Operand *operand) {
  int lanes = 0;
  return operand->role != TILECAST_OUT && operand->count && !operand->stored &&
         dtype_is_float(operand_lanes(operand, &lanes)) && deviation_of(&operand->distribution) > 0;
}

// An exact integer or a comparing kernel may well depend on ties, which extreme values make.
bool has_extremes(const Example *example) {
  const Case *example_case = example->example_case;
  if (!example_case || !example_case->extremes || example_case->prepare) return false;
  bool has_input = false, has_tolerance = false;
  FOR_EACH (operand, example->operands) {
    has_input |= can_be_extreme(operand);
    if (operand->role == TILECAST_IN) continue;
    const Rule *rule = &example->subject->rules[operand->argument];
    int lanes = 0;
    if (rule->kind == RULE_KERNEL || !(dtype_is_float(operand_lanes(operand, &lanes)) || rule->steps)) return false;
    has_tolerance |= rule->kind == RULE_TOLERANCE && operand->count;
  }
  return has_input && has_tolerance;
}

static void change_scalar(Example *example, const BundleArgument *scalar) {
  tilecast_value *value = &example->scalars[scalar - argument_at(example, 0)];
  if (scalar->kind == TILECAST_INTEGER) {
    *value = tilecast_integer_value(!(value->kind ? value->integer : scalar->default_integer));
    return;
  }
  double usual = value->kind ? value->real : scalar->default_real;
  *value = tilecast_real_value(SCALAR_FACTOR * (usual ? usual : 1));
}

void make_extreme(Arena *arena, Example *example, Extreme extreme) {
  static const double FACTORS[EXTREME_COUNT] = {
      [EXTREME_LARGE] = LARGE_FACTOR, [EXTREME_TINY] = TINY_FACTOR, [EXTREME_RAISED] = 1, [EXTREME_LOWERED] = 1};
  example->extreme = extreme;
  if (extreme.scalar) change_scalar(example, extreme.scalar);
  if (extreme.kind == EXTREME_NONE || extreme.kind == EXTREME_USUAL) return;
  double shift = 0;
  if (extreme.kind == EXTREME_RAISED) shift = SHIFT;
  if (extreme.kind == EXTREME_LOWERED) shift = -SHIFT;
  FOR_EACH (operand, example->operands) {
    bool is_meant = extreme.argument == EVERY_ARGUMENT || extreme.argument == (int)operand->argument;
    if (!is_meant || !can_be_extreme(operand)) continue;
    double deviation = deviation_of(&operand->distribution);
    Number parameters[] = {number_from_real(shift * deviation), number_from_real(FACTORS[extreme.kind] * deviation)};
    operand->distribution.kind = DISTRIBUTION_NORMAL;
    operand->distribution.parameters.items = arena_copy(arena, parameters, sizeof parameters);
    shift = -shift;
  }
}

static const char *tensors_text(Arena *arena, const Example *example) {
  switch (example->extreme.kind) {
  case EXTREME_LARGE:
    return arena_format(arena, "%s %g times as large", argument_at(example, example->extreme.argument)->name,
                        LARGE_FACTOR);
  case EXTREME_TINY: return arena_format(arena, "values %g times as small", 1 / TINY_FACTOR);
  case EXTREME_ZERO: return "values zero";
  case EXTREME_RAISED: return arena_format(arena, "means of +%g, -%g, ... deviations", SHIFT, SHIFT);
  default: return arena_format(arena, "means of -%g, +%g, ... deviations", SHIFT, SHIFT);
  }
}

const char *extreme_text(Arena *arena, const Example *example) {
  const BundleArgument *scalar = example->extreme.scalar;
  if (!scalar) return tensors_text(arena, example);
  tilecast_value value = example->scalars[scalar - argument_at(example, 0)];
  const char *changed =
      arena_format(arena, "%s=%g", scalar->name, value.kind == TILECAST_REAL ? value.real : (double)value.integer);
  if (example->extreme.kind == EXTREME_USUAL) return changed;
  return arena_format(arena, "%s, %s", changed, tensors_text(arena, example));
}
