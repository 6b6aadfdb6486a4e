// Finds how many neighbours a load or a store can move at once.
#include "compiler/layout/cost.h"

static int running_axis(const Value *pointer) {
  int best = -1;
  for (int axis = 0, longest = 1; axis < pointer->type.shape.rank; axis++)
    if (pointer->facts->axes[axis].contiguity >= longest) longest = pointer->facts->axes[best = axis].contiguity;
  return best;
}

static int vector_bits(const Op *access, int axis) {
  return access->code == OP_ATOMIC && !access->atomic.has_vectors ? 0 : widest_access(access, axis);
}

Coalescing best_coalescing(const Op *access, int threads) {
  const Value *pointer = operand_of(access, ACCESS_POINTER);
  Coalescing best = {running_axis(pointer)};
  int per_thread = element_count(pointer->type.shape) / threads;
  if (access->code == OP_COPY) per_thread = element_count(pointer->type.shape); // It has no narrow form.
  if (best.axis < 0 || !per_thread) return best;
  best.vector_bits = vector_bits(access, best.axis);
  if (best.vector_bits > log2_floor(per_thread)) best.vector_bits = log2_floor(per_thread);
  return best;
}

// How many of the lowest bits of an axis vary inside a thread.
static int leading_register_bits(Layout layout, Shape shape, int axis) {
  uint32_t held = (layout.registers & axis_bits(shape, axis)) >> log2_floor(axis_stride(shape, axis));
  return __builtin_ctz(~held);
}

Coalescing coalescing_in(const Op *access, Layout layout) {
  const Value *pointer = operand_of(access, ACCESS_POINTER);
  Coalescing actual = {running_axis(pointer)};
  if (actual.axis < 0) return actual;
  actual.vector_bits = vector_bits(access, actual.axis);
  int held = pointer->type.local ? actual.vector_bits : leading_register_bits(layout, pointer->type.shape, actual.axis);
  if (actual.vector_bits > held) actual.vector_bits = held;
  return actual;
}
