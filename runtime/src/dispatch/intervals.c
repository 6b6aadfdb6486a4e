// Interval arithmetic for each opcode. [2, 5] * [-1, 3] is [-5, 15], and [2, 5] < [4, 9] is [0, 1].
#include "dispatch/intervals.h"

#include "bundle/arithmetic.h"
#include "tilecast.h"

#include <stdlib.h>

Interval interval_hull(Interval first, Interval second) {
  if (is_empty(first) || is_empty(second)) return is_empty(first) ? second : first;
  return (Interval){lesser(first.low, second.low), greater(first.high, second.high)};
}

static bool may_be_zero(Interval range) {
  return range.low <= 0 && range.high >= 0;
}

// A result that overflows is refused at dispatch, so the nearest end bounds those that do not.
int64_t saturated(Opcode opcode, int64_t left, int64_t right) {
  int64_t result = 0;
  if (!checked_arithmetic(opcode, left, right, &result)) return result;
  bool negative = opcode == CODE_MULTIPLY ? (left < 0) != (right < 0) : left < 0;
  if (opcode == CODE_SUBTRACT) negative = right > 0;
  return negative ? INT64_MIN : INT64_MAX;
}

// For an operation that is monotonic in each operand while the other is fixed.
static Interval corners(Opcode opcode, Interval left, Interval right) {
  Interval result = NOTHING;
  if (is_empty(left) || is_empty(right)) return result;
  const int64_t lefts[] = {left.low, left.high};
  const int64_t rights[] = {right.low, right.high};
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 2; j++)
      result = interval_hull(result, point(saturated(opcode, lefts[i], rights[j])));
  return result;
}

static Interval at_least(Interval range, int64_t low) {
  return (Interval){greater(range.low, low), range.high};
}

Interval interval_arithmetic(Opcode opcode, Interval left, Interval right) {
  int64_t exact = 0;
  if (left.low == left.high && right.low == right.high)
    return checked_arithmetic(opcode, left.low, right.low, &exact) ? NOTHING : point(exact);
  bool natural = left.low >= 0 && right.low >= 0, apart = left.high < right.low || right.high < left.low;
  switch (opcode) {
  case CODE_DIVIDE:
  case CODE_CDIV:
    if (right.low >= 0) return corners(opcode, left, at_least(right, 1));
    return left.low >= 0 ? (Interval){-left.high, left.high} : ANY;
  case CODE_MODULO: return right.low >= 0 ? (Interval){0, right.high - (right.high < INT64_MAX)} : ANY;
  case CODE_POWER: return natural && left.low > 0 ? corners(opcode, left, right) : ANY;
  case CODE_SHIFT_LEFT:
  case CODE_SHIFT_RIGHT: return corners(opcode, left, at_least(right, 0));
  case CODE_LOG2: return corners(opcode, at_least(left, 1), right);
  case CODE_AND:
    if (left.low >= 0) return (Interval){0, left.high};
    return right.low >= 0 ? (Interval){0, right.high} : ANY;
  case CODE_OR:
  case CODE_XOR:
  case CODE_GCD: return natural ? (Interval){0, saturated(CODE_ADD, left.high, right.high)} : ANY;
  case CODE_EQUAL: return (Interval){0, !apart};
  case CODE_NOT_EQUAL: return (Interval){apart, 1};
  default: return corners(opcode, left, right);
  }
}

// What has no upper bound still has none after an operation that would lower INT64_MAX, such as a division.
static Interval apply(Opcode opcode, Interval left, Interval right) {
  Interval result = interval_arithmetic(opcode, left, right);
  bool shrinks = opcode == CODE_DIVIDE || opcode == CODE_CDIV || opcode == CODE_SHIFT_RIGHT || opcode == CODE_ADD ||
                 opcode == CODE_SUBTRACT;
  if (left.high == INT64_MAX && shrinks && !is_empty(result)) result.high = INT64_MAX;
  return result;
}

static Interval property(Opcode opcode) {
  switch (opcode) {
  case CODE_PRESENT:
  case CODE_ALIGNED:
  case CODE_CONTIGUOUS: return (Interval){0, 1};
  case CODE_RANK: return (Interval){0, TILECAST_MAX_RANK};
  case CODE_ELEMENT_BYTES: return (Interval){0, 16};
  case CODE_SIZE:
  case CODE_NUMEL: return NATURAL;
  default: return ANY;
  }
}

// Gives the accumulator after one instruction. A jump adds what takes it to `arrivals`, which begins at the next one.
static Interval step(Interval *slots, const Bytecode *code, Interval value, Interval *arrivals) {
  Interval operand = code->from_slot ? slots[code->operand] : point(code->operand);
  if (code->opcode == CODE_LOAD) return operand;
  if (code->opcode < CODE_STORE) return is_empty(operand) ? NOTHING : apply(code->opcode, value, operand);
  if (code->opcode == CODE_STORE) return slots[code->operand] = value;
  if (code->opcode > CODE_LOOP) return property(code->opcode);
  Interval zero = may_be_zero(value) ? point(0) : NOTHING;
  Interval other = {value.low + !value.low, value.high - !value.high};
  Interval taken = value, untaken = NOTHING;
  if (code->opcode == CODE_LOOP) { // Lists are not modelled, so a loop may give anything.
    for (int64_t i = 1; i <= code->operand; i++)
      if (code[i].opcode == CODE_STORE) slots[code[i].operand] = ANY;
    taken = ANY;
  } else if (code->opcode != CODE_JUMP) {
    taken = code->opcode == CODE_JUMP_IF_ZERO ? zero : other;
    untaken = code->opcode == CODE_JUMP_IF_ZERO ? other : zero;
  }
  arrivals[code->operand] = interval_hull(arrivals[code->operand], taken);
  return untaken;
}

// One pass is enough, since jumps go forward and an arm overwrites no temporary that is in use around it.
Interval evaluate_interval(Interval *slots, const Program *program, bool *out_of_memory) {
  size_t count = program->code.count;
  Interval *arrivals = calloc(count + 1, sizeof *arrivals);
  Interval value = point(0);
  *out_of_memory |= !arrivals;
  if (!arrivals) return ANY;
  for (size_t i = 0; i <= count; i++)
    arrivals[i] = NOTHING;
  for (size_t i = 0; i < count; i++) {
    if (!is_empty(value)) value = step(slots, &program->code.items[i], value, arrivals + i + 1);
    value = interval_hull(value, arrivals[i + 1]);
  }
  free(arrivals);
  return value;
}
