// Counts the iterations of a `range` as Python does, in integers of a fixed width.
//
// The plain test, `position < stop`, needs a step whose sign is known and a last step that cannot wrap. Where that is
// not proven, a position that is never negative is compared without its sign. For any other, a second count that
// cannot wrap runs beside it and takes the test. Where that would need a division at run time, the counter looks ahead:
// it asks `position < stop - step` before it steps.
#include "compiler/frontend/counter.h"

#include "compiler/analysis/interval.h"
#include "compiler/frontend/flow.h"

static Element unsigned_like(Type type) {
  return (Element){element_bytes(type.element) == 4 ? DTYPE_U32 : DTYPE_U64};
}

// As in range(first, first + 128, 32), where the counter ends on the stop itself.
static bool lands_on_stop(const Value *start, const Value *stop, const Value *step) {
  const Op *sum = stop->op;
  if (sum->code != OP_ADD || operand_of(sum, 0) != start || !is_constant(operand_of(sum, 1)) || !is_constant(step))
    return false;
  int64_t distance = operand_of(sum, 1)->op->bits;
  return distance > 0 && step->op->bits > 0 && distance % step->op->bits == 0;
}

// An exclusive or with all ones reverses the order of integers, so a falling counter is compared as a rising one.
// In 8 bits range(0, 126, 50) has the limit 76: the iterations at 0 and 50 have a successor, and the iteration at 100
// has none.
static void look_ahead(Builder *builder, Counter *counter, Value *stop, Value *falls) {
  Type type = stop->type;
  counter->method = COUNT_AHEAD;
  Value *zero = build_constant(builder, type, 0);
  counter->flip = build_select(builder, falls, build_constant(builder, type, -1), zero);
  Value *first = build_binary(builder, OP_XOR, counter->first.position, counter->flip);
  Value *end = build_binary(builder, OP_XOR, stop, counter->flip);
  Value *moves = build_binary(builder, OP_NOT_EQUAL, counter->step, zero);
  counter->first.helper = build_binary(builder, OP_AND, build_binary(builder, OP_LESS, first, end), moves);

  // The limit is end - stride, or the type's lowest value where that would wrap.
  Value *stride = build_select(builder, falls, build_binary(builder, OP_SUBTRACT, zero, counter->step), counter->step);
  Value *lowest = build_constant(builder, type, (int64_t)whole_interval(type).lowest);
  Value *lowest_end = build_binary(builder, OP_ADD, lowest, stride);
  counter->limit = build_binary(builder, OP_SUBTRACT, build_binary(builder, OP_MAXIMUM, end, lowest_end), stride);
}

static void count_beside(Counter *counter, Value *first, Value *step, Value *limit) {
  counter->method = COUNT_BESIDE;
  counter->first.helper = first;
  counter->helper_step = step;
  counter->limit = limit;
}

// A signed position that rises from zero or above has a bit to spare. The test drops the sign, and LLVM merges the two
// counts. Tile code tests the first iteration with its sign and each later one ahead, which leaves the instructions of
// the plain test.
static void count_from_natural(Builder *builder, Counter *counter, Value *stop) {
  if (!builder->per_thread) {
    counter->method = COUNT_AHEAD_UNSIGNED;
    counter->first.helper = build_binary(builder, OP_LESS, counter->first.position, stop);
    return;
  }
  Element bits = unsigned_like(stop->type);
  Value *zero = build_constant(builder, stop->type, 0);
  Value *end = build_cast(builder, build_binary(builder, OP_MAXIMUM, stop, zero), bits);
  Value *first = build_cast(builder, counter->first.position, bits);
  count_beside(counter, first, build_cast(builder, counter->step, bits), end);
}

// For a constant step of `stride` or its negative. Any distance fits the unsigned type.
static void count_iterations(Builder *builder, Counter *counter, Value *stop, Integer stride) {
  Type type = {unsigned_like(stop->type)};
  Value *low = counter->falling ? stop : counter->first.position;
  Value *high = counter->falling ? counter->first.position : stop;
  Value *one = build_constant(builder, type, 1);
  Value *distance = build_cast(builder, build_binary(builder, OP_SUBTRACT, high, low), type.element);
  Value *farthest = build_binary(builder, OP_SUBTRACT, distance, one);
  Value *steps = build_binary(builder, OP_DIVIDE, farthest, build_constant(builder, type, (int64_t)stride));
  Value *iterations = build_binary(builder, OP_ADD, steps, one);
  Value *zero = build_constant(builder, type, 0);
  Value *enters = build_binary(builder, OP_LESS, low, high);
  count_beside(counter, zero, one, build_select(builder, enters, iterations, zero));
}

Counter plan_counter(Interpreter *self, const Range *range) {
  enum { START, STOP, STEP, PARTS };
  Builder *builder = &self->builder;
  const Object given[PARTS] = {range->start, range->stop, range->step};
  Value *parts[PARTS];
  Interval spans[PARTS];
  Element variable = {DTYPE_I32};
  for (int i = 0; i < PARTS; i++) {
    Value *part = to_value(self, given[i]);
    if (!is_integer(part->type) || element_count(part->type.shape) > 1)
      FAIL(self, "a range takes integers, not %s", DESCRIBE(self, given[i]));
    common_element(self, blank_of(self, (Type){variable}, false), value_object(part), &variable);
    parts[i] = build_reshape(builder, part, (Shape){0});
    spans[i] = estimate_interval(builder->kernel, parts[i]);
  }

  // An unsigned counter could not reach the end of range(n, -1, -1).
  bool needs_sign = !dtype_is_signed_integer(variable.dtype) && (spans[START].lowest < 0 || spans[STOP].lowest < 0);
  Element element = needs_sign ? (Element){DTYPE_I64} : variable;
  Value *stop = build_cast(builder, parts[STOP], element);
  Value *start = build_cast(builder, parts[START], element);
  Value *step = build_cast(builder, parts[STEP], element);
  Counter counter = {COUNT_PLAINLY, variable, {start}, step, stop, spans[STEP].highest < 0};

  Interval whole = whole_interval(stop->type);
  bool rises_safely = spans[STEP].lowest > 0 && spans[STOP].highest - 1 + spans[STEP].highest <= whole.highest;
  bool falls_safely = counter.falling && spans[STOP].lowest + 1 + spans[STEP].lowest >= whole.lowest;
  if (rises_safely || falls_safely || lands_on_stop(start, stop, parts[STEP])) return counter;

  if (is_signed(stop->type) && spans[START].lowest >= 0 && spans[STEP].lowest > 0) {
    count_from_natural(builder, &counter, stop);
  } else if (is_constant(parts[STEP])) {
    count_iterations(builder, &counter, stop, counter.falling ? -spans[STEP].lowest : spans[STEP].lowest);
  } else {
    Value *falls = spans[STEP].lowest >= 0
                       ? build_constant(builder, scalar_type(DTYPE_BOOL), false)
                       : build_binary(builder, OP_LESS, parts[STEP], build_constant(builder, parts[STEP]->type, 0));
    look_ahead(builder, &counter, stop, falls);
  }
  return counter;
}

Value *test_count(Builder *builder, const Counter *counter, Count count) {
  if (counter->method == COUNT_AHEAD || counter->method == COUNT_AHEAD_UNSIGNED) return count.helper;
  if (counter->method == COUNT_BESIDE) return build_binary(builder, OP_LESS, count.helper, counter->limit);
  return counter->falling ? build_binary(builder, OP_LESS, counter->limit, count.position)
                          : build_binary(builder, OP_LESS, count.position, counter->limit);
}

Value *loop_variable(Builder *builder, const Counter *counter, Count count) {
  return build_cast(builder, count.position, counter->variable);
}

Count next_count(Builder *builder, const Counter *counter, Count count) {
  // The sum may count as one that cannot wrap: where it does wrap, nothing uses it.
  Count next = {build(builder, OP_ADD, count.position->type, OPERANDS(count.position, counter->step))};
  next.position->op->cannot_wrap = is_signed(count.position->type);
  if (counter->method == COUNT_BESIDE) {
    next.helper = build_binary(builder, OP_ADD, count.helper, counter->helper_step);
  } else if (counter->method == COUNT_AHEAD) {
    Value *rising = build_binary(builder, OP_XOR, count.position, counter->flip);
    next.helper = build_binary(builder, OP_LESS, rising, counter->limit);
  } else if (counter->method == COUNT_AHEAD_UNSIGNED) {
    next.helper = build(builder, OP_HAS_SUCCESSOR, scalar_type(DTYPE_BOOL),
                        OPERANDS(count.position, counter->step, counter->limit));
  }
  return next;
}
