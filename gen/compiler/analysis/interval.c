// Interval arithmetic on integers that wrap. A result that may not fit its type can be any value of that type.
#include "compiler/analysis/facts.h"

#include <string.h>

typedef __int128 Wide;

enum { SMALL = 100, DEEPEST_ESTIMATE = 8 };

static Wide lesser(Wide first, Wide second) {
  return first < second ? first : second;
}
static Wide greater(Wide first, Wide second) {
  return first > second ? first : second;
}

Interval whole_interval(Type type) {
  if (!is_integer(type)) return (Interval){INT64_MIN, INT64_MAX};
  Wide count = (Wide)1 << dtype_bits(type.element.dtype);
  return is_signed(type) ? (Interval){-count / 2, count / 2 - 1} : (Interval){0, count - 1};
}

Interval join_intervals(Interval first, Interval second) {
  return (Interval){lesser(first.lowest, second.lowest), greater(first.highest, second.highest)};
}

Interval widen_interval(Interval known, Interval next, Type type, Presumption presumption) {
  Interval whole = whole_interval(type);
  if (next.lowest < known.lowest) known.lowest = next.lowest >= 0 ? 0 : whole.lowest;
  if (next.highest > known.highest)
    known.highest = presumption & PRESUME_SMALL ? greater(known.highest, SMALL) : whole.highest;
  return known;
}

static Interval product(Interval first, Interval second, Type type) {
  const Wide left[] = {first.lowest, first.highest}, right[] = {second.lowest, second.highest};
  Interval result = {0};
  for (int i = 0; i < 4; i++) {
    Wide corner;
    if (__builtin_mul_overflow(left[i / 2], right[i % 2], &corner)) return whole_interval(type);
    result = i ? join_intervals(result, (Interval){corner, corner}) : (Interval){corner, corner};
  }
  return result;
}

// A divisor of zero is undefined, so one that is not negative is at least 1.
static Interval quotient(Interval dividend, Interval divisor) {
  Interval toward_zero = join_intervals(dividend, (Interval){0, 0});
  if (divisor.lowest < 0) return join_intervals(toward_zero, (Interval){-dividend.highest, -dividend.lowest});
  Wide smallest = greater(divisor.lowest, 1);
  return (Interval){toward_zero.lowest / smallest, toward_zero.highest / smallest};
}

// It has the dividend's sign, and is smaller than both operands.
static Interval remainder_of(Interval dividend, Interval divisor) {
  Wide largest = greater(greater(-divisor.lowest, divisor.highest) - 1, 0);
  return (Interval){greater(lesser(dividend.lowest, 0), -largest), lesser(greater(dividend.highest, 0), largest)};
}

// `x & y` is at most whichever of them is not negative. `x | y` and `x ^ y` are at most `x + y` if neither is.
static Interval bitwise(OpCode code, Interval first, Interval second, Type type) {
  if (first.lowest >= 0 && second.lowest >= 0)
    return (Interval){0, code == OP_AND ? lesser(first.highest, second.highest)
                                        : lesser(first.highest + second.highest, whole_interval(type).highest)};
  if (code != OP_AND || (first.lowest < 0 && second.lowest < 0)) return whole_interval(type);
  return (Interval){0, first.lowest >= 0 ? first.highest : second.highest};
}

static Interval shifted(OpCode code, Interval value, Interval distance, Type type) {
  if (distance.lowest < 0 || distance.highest >= dtype_bits(type.element.dtype)) return whole_interval(type);
  int nearest = (int)distance.lowest;
  int farthest = (int)distance.highest;
  if (code == OP_SHIFT_LEFT) return product(value, (Interval){(Wide)1 << nearest, (Wide)1 << farthest}, type);
  return join_intervals((Interval){value.lowest >> nearest, value.highest >> nearest},
                        (Interval){value.lowest >> farthest, value.highest >> farthest});
}

static Interval sum(const Op *op, Interval first, Interval second, Type type) {
  Interval result = {first.lowest + second.lowest, first.highest + second.highest};
  Interval whole = whole_interval(type);
  if (!op->cannot_wrap) return result;
  return (Interval){greater(result.lowest, whole.lowest), lesser(result.highest, whole.highest)};
}

static Interval binary_interval(const Op *op, Type type, Interval first, Interval second, Presumption presumption) {
  switch (op->code) {
  case OP_ADD: return sum(op, first, second, type);
  case OP_SUBTRACT: return (Interval){first.lowest - second.highest, first.highest - second.lowest};
  case OP_MULTIPLY: return product(first, second, type);
  case OP_DIVIDE:
    if (presumption & PRESUME_POSITIVE && second.highest > 0) second.lowest = greater(second.lowest, 1);
    return quotient(first, second);
  case OP_REMAINDER: return remainder_of(first, second);
  case OP_SHIFT_LEFT:
  case OP_SHIFT_RIGHT: return shifted(op->code, first, second, type);
  case OP_MINIMUM: return (Interval){lesser(first.lowest, second.lowest), lesser(first.highest, second.highest)};
  case OP_MAXIMUM: return (Interval){greater(first.lowest, second.lowest), greater(first.highest, second.highest)};
  default: return bitwise(op->code, first, second, type);
  }
}

// An input that may be large: a parameter or a position in the grid.
static Interval input_interval(Interval known, Presumption presumption) {
  if (presumption & PRESUME_POSITIVE && known.highest >= 0) known.lowest = greater(known.lowest, 0);
  if (presumption & PRESUME_SMALL) known.highest = lesser(known.highest, greater(known.lowest, SMALL));
  return known;
}

// A binding's bounds are int64s, which say nothing of the upper half of a uint64.
static Interval parameter_interval(const Binding *binding, Type type) {
  bool bounded = binding->bounded && type.element.dtype != DTYPE_U64;
  return bounded ? (Interval){binding->lowest, binding->highest} : whole_interval(type);
}

// Where the intervals of operands come from.
typedef struct {
  const Kernel *kernel;
  Presumption presumption;
  bool has_facts;
  int depth; // Without facts, how many operations further back to look.
} Inputs;

static Interval wrapped_interval(Inputs inputs, const Op *op, Type type);

static Interval interval_of(Inputs inputs, const Op *op, size_t index) {
  const Value *operand = operand_of(op, index);
  if (inputs.has_facts) return operand->facts->interval;
  return inputs.depth-- ? wrapped_interval(inputs, operand->op, operand->type) : whole_interval(operand->type);
}

static Interval unwrapped_interval(Inputs inputs, const Op *op, Type type) {
  Presumption presumption = inputs.presumption;
  if (op->code >= OP_ADD && op->code <= OP_MAXIMUM)
    return binary_interval(op, type, interval_of(inputs, op, 0), interval_of(inputs, op, 1), presumption);
  switch (op->code) {
  case OP_CONSTANT: return (Interval){op->bits, op->bits};
  case OP_ARANGE: return (Interval){op->start, op->start + type.shape.sizes[0] - 1};
  case OP_SPECIAL: {
    bool counts_blocks = strstr(op->special.name, "nctaid");
    return input_interval((Interval){counts_blocks, op->special.end - 1}, presumption);
  }
  case OP_PARAMETER:
    return input_interval(parameter_interval(inputs.kernel->parameters.items[op->parameter], type), presumption);
  case OP_CAPTURE: return captured_by(op)->facts ? captured_by(op)->facts->interval : whole_interval(type);
  case OP_SELECT: return join_intervals(interval_of(inputs, op, 1), interval_of(inputs, op, 2));
  case OP_CHECK_SIGN:
    return (Interval){greater(interval_of(inputs, op, 0).lowest, 0), greater(interval_of(inputs, op, 0).highest, 0)};
  case OP_CAST:
  case OP_BITCAST:
  case OP_HINT:
  case OP_BROADCAST:
  case OP_RESHAPE:
  case OP_TRANSPOSE:
  case OP_ENTER: return is_integer(operand_of(op, 0)->type) ? interval_of(inputs, op, 0) : whole_interval(type);
  case OP_PICK: {
    if (!inputs.has_facts) return whole_interval(type);
    Interval all = interval_of(inputs, op, 0);
    for (size_t i = 1; i < op->operands.count; i++)
      all = join_intervals(all, interval_of(inputs, op, i));
    return all;
  }
  default: return whole_interval(type);
  }
}

static Interval wrapped_interval(Inputs inputs, const Op *op, Type type) {
  Interval whole = whole_interval(type);
  if (!is_integer(type) || is_bool(type)) return whole;
  Interval result = unwrapped_interval(inputs, op, type);
  if (inputs.presumption & PRESUME_FITTING && result.lowest <= whole.highest)
    result.highest = lesser(result.highest, whole.highest);
  return result.lowest >= whole.lowest && result.highest <= whole.highest ? result : whole;
}

Interval result_interval(const Kernel *kernel, const Op *op, Type type, Presumption presumption) {
  return wrapped_interval((Inputs){kernel, presumption, .has_facts = true}, op, type);
}

Interval estimate_interval(const Kernel *kernel, const Value *value) {
  return wrapped_interval((Inputs){kernel, PRESUME_NOTHING, .depth = DEEPEST_ESTIMATE}, value->op, value->type);
}
