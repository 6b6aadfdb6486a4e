// Reads the author's `tl.multiple_of`, `tl.max_contiguous` and `tl.max_constancy`.
//
// As in Triton, `multiple_of` speaks of the first value of each run of consecutive values, and only where there are no
// runs of every value. For [16, 17, 18, 19, 48, 49, 50, 51], `multiple_of(x, 16)` is true. So the hint is used only
// where the runs that the author means are known: from a `max_contiguous` on the same value, or by inference.
#include "compiler/analysis/facts.h"

static const Value *unhinted(const Value *value) {
  while (value->op->code == OP_HINT)
    value = operand_of(value->op, 0);
  return value;
}

// The logarithm of a spacing at which the author's runs surely start. Runs of 24 share only the axis's own start.
static int meant_run(const Op *hint, Ops hints, int axis) {
  const Value *value = unhinted(operand_of(hint, 0));
  int whole_axis = log2_floor(2 * value->type.shape.sizes[axis] - 1);
  int promised = -1;
  FOR_EACH (other, hints) {
    if ((*other)->hint.kind != HINT_CONTIGUOUS || unhinted(operand_of(*other, 0)) != value) continue;
    int length = (*other)->hint.by_axis[axis];
    promised = most(promised, is_power_of_two(length) ? least(log2_floor(length), whole_axis) : whole_axis);
  }
  return promised >= 0 ? promised : value->facts->axes[axis].reach;
}

// With runs along two axes, most lines of either start in the middle of a run of the other, and nothing is learnt.
static void add_multiples(Facts *facts, const Op *hint, Ops hints) {
  int rank = result_of(hint)->type.shape.rank;
  int running_axes = 0;
  int running = 0;
  for (int axis = 0; axis < rank; axis++)
    if (meant_run(hint, hints, axis)) {
      running_axes++;
      running = axis;
    }
  AxisFacts *known = &facts->axes[running];
  if (running_axes == 1 && known->contiguity >= meant_run(hint, hints, running))
    known->divisibility = most(known->divisibility, trailing_zeros(hint->hint.by_axis[running]));
  for (int axis = 0; !running_axes && axis < most(rank, 1); axis++)
    facts->divisibility = most(facts->divisibility, trailing_zeros(hint->hint.by_axis[axis]));
}

Facts hinted_facts(const Op *hint, Ops hints) {
  Shape shape = result_of(hint)->type.shape;
  Facts facts = *operand_of(hint, 0)->facts;
  for (int axis = 0; axis < shape.rank; axis++) {
    AxisFacts *known = &facts.axes[axis];
    int run = least(trailing_zeros(hint->hint.by_axis[axis]), trailing_zeros(shape.sizes[axis]));
    if (hint->hint.kind == HINT_CONTIGUOUS) known->contiguity = most(known->contiguity, run);
    if (hint->hint.kind == HINT_CONSTANT) known->constancy = most(known->constancy, run);
  }
  // An earlier `multiple_of` may have waited for this hint's runs.
  for (const Op *each = hint; each->code == OP_HINT; each = operand_of(each, 0)->op)
    if (each->hint.kind == HINT_MULTIPLE_OF) add_multiples(&facts, each, hints);
  return facts;
}
