// Estimates what an operation costs a warp in a layout, in the units of exchange.h.
#include "compiler/layout/cost.h"

enum {
  SECTOR_BITS = 5,      // Memory moves in sectors of 32 bytes.
  PART_SECTOR_COST = 5, // A store that does not fill one.
  FUNCTION_COST = 3,    // Of a division, an intrinsic or inline PTX.
};

int64_t change_cost(const Kernel *kernel, const Value *value, Layout from, Layout to) {
  return conversion_cost(kernel->request->target, (Conversion){from, to, element_bytes(value->type.element), 1});
}

// The logarithm of the runs of 2^size_bits bytes that one instruction of a warp touches.
static int runs_touched(const Value *pointer, Layout layout, int axis, int size_bits) {
  int first = log2_floor(axis_stride(pointer->type.shape, axis));
  int step = log2_floor(dtype_bytes(pointer->type.element.dtype));
  int run = pointer->facts->axes[axis].contiguity;
  if (run > size_bits - step) run = size_bits - step;
  return __builtin_popcount(lane_bits(layout) & ~(((1U << run) - 1) << first) & ~constant_bits(pointer));
}

// A thread keeps only so many loads in flight, however narrow they are. Each further one shares in another wait.
int64_t waiting_cost(const Op *load, Layout layout) {
  enum { LOADS_IN_FLIGHT = 16, WAIT_COST = 8 };
  int vector_bits = coalescing_in(load, layout).vector_bits;
  layout.registers &= ~constant_bits(result_of(load));
  int64_t loads = held_by(layout) >> vector_bits;
  return loads > LOADS_IN_FLIGHT ? (loads - LOADS_IN_FLIGHT) * WAIT_COST : 0;
}

int64_t access_cost(const Op *access, Layout layout) {
  const Value *pointer = operand_of(access, ACCESS_POINTER);
  Coalescing actual = coalescing_in(access, layout);
  int axis = actual.axis < 0 ? 0 : actual.axis;
  int width = actual.vector_bits + log2_floor(dtype_bytes(pointer->type.element.dtype));
  int lines = runs_touched(pointer, layout, axis, PASS_BITS);
  int sectors = runs_touched(pointer, layout, axis, SECTOR_BITS);
  int words = width > 2 ? width - 2 : 0;
  int each = PASS_COST << (lines > words ? lines : words);
  if (access->code == OP_LOAD) {
    layout.registers &= ~constant_bits(result_of(access));
  } else {
    bool whole = width + __builtin_popcount(lane_bits(layout)) >= sectors + SECTOR_BITS;
    each = (whole ? PASS_COST : PART_SECTOR_COST) << sectors;
  }
  return (int64_t)(1 + each) * (held_by(layout) >> actual.vector_bits);
}

// Registers combine, then lanes by shuffles, and then warps through shared memory.
static int64_t combining_cost(const Op *op, Layout layout) {
  uint32_t bits = axis_bits(operand_of(op, 0)->type.shape, op->along.axis);
  int lanes = __builtin_popcount(lane_bits(layout) & bits);
  int warps = __builtin_popcount(bits & ~layout.registers) - lanes;
  int64_t before = held_by(layout) >> __builtin_popcount(layout.registers & bits);
  int64_t after = op->code == OP_REDUCE ? held_by(reduced_layout(op, layout)) : before;
  int64_t cost = held_by(layout) + (before - after + after * lanes) * (SHUFFLE_COST + 2);
  if (warps) cost += BARRIER_COST + after * (1 + warps) * SHUFFLE_COST;
  return cost * (int64_t)op->operands.count * (op->code == OP_SCAN ? 2 : 1);
}

int64_t operation_cost(const Kernel *kernel, const Op *op, Layout layout) {
  if (has_trait(op, TRAIT_ACCESS)) return access_cost(op, layout);
  switch (op->code) {
  case OP_RESHAPE:
  case OP_TRANSPOSE: return 0;
  case OP_REDUCE:
  case OP_SCAN: return combining_cost(op, layout);
  case OP_READ:
  case OP_WRITE: {
    Placement placement = matrix_placement(op->matrix);
    return plan_move(kernel->request->target, &placement, layout, dtype_bytes(op->matrix->dtype), op->code == OP_WRITE)
        .cost;
  }
  case OP_DIVIDE:
  case OP_INTRINSIC:
  case OP_MAP:
  case OP_MAP_PTX:
  case OP_MAP_VOLATILE_PTX: return (int64_t)held_by(layout) * FUNCTION_COST;
  default: return held_by(layout);
  }
}
