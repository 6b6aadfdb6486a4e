// Keeps tile code's accesses to one tensor in program order.
//
// A tile program reads as if one processor ran it. That holds by itself while each element is touched by one and the
// same thread. When a tile has copies, or two accesses differ in layout, a store could overtake another thread's load,
// or a load miss another thread's store; a barrier goes between them. Tensors are told apart by the parameter that an
// address comes from, so two parameters for the same memory still need the author's `tl.debug_barrier`.
#include "ir/builder.h"
#include "layout/passes.h"

#include <string.h>

typedef struct {
  Builder builder;
  const Origins *origins;
  Ops recent; // Accesses that may have run since the last barrier.
} Orderer;

static Origins origins_of(const Orderer *orderer, const Value *value) {
  return orderer->origins[value->id];
}

static bool conflict(const Orderer *orderer, const Op *earlier, const Op *later) {
  const Value *first = operand_of(earlier, ACCESS_POINTER), *second = operand_of(later, ACCESS_POINTER);
  bool same_kind = earlier->code == later->code;
  if (!(origins_of(orderer, first) & origins_of(orderer, second)) || (same_kind && later->code != OP_STORE))
    return false;
  bool copied = earlier->code != OP_LOAD && later->code != OP_LOAD
                    ? false
                    : copy_bits(first->layout, orderer->builder.kernel->threads);
  return copied || !same_layout(first->layout, second->layout);
}

static void remember(Orderer *orderer, Op *access) {
  const Value *pointer = operand_of(access, ACCESS_POINTER);
  FOR_EACH (known, orderer->recent) {
    const Value *other = operand_of(*known, ACCESS_POINTER);
    if ((*known)->code == access->code && origins_of(orderer, other) == origins_of(orderer, pointer) &&
        same_layout(other->layout, pointer->layout))
      return;
  }
  PUSH(orderer->builder.job->arena, orderer->recent, access);
}

static bool is_ordered_access(const Op *op) {
  return has_trait(op, TRAIT_ACCESS) && !op->per_thread && op->code != OP_COPY;
}

// One thread's atomic acquires or releases for the whole block, which takes a barrier on that side of it.
static bool synchronises(const Op *op, const char *side) {
  return op->code == OP_ATOMIC && (strstr(op->text, side) || strstr(op->text, "acq_rel"));
}

static bool needs_barrier(const Orderer *orderer, const Op *access) {
  FOR_EACH (earlier, orderer->recent) {
    bool fenced = (access->code != OP_ATOMIC && synchronises(*earlier, "acquire")) ||
                  ((*earlier)->code == OP_STORE && synchronises(access, "release"));
    if (fenced || conflict(orderer, *earlier, access)) return true;
  }
  return false;
}

static void remember_all(Orderer *orderer, const Region *region) {
  Ops ops = all_ops(orderer->builder.job->arena, region);
  FOR_EACH (op, ops)
    if (is_ordered_access(*op)) remember(orderer, *op);
}

static void order_region(Orderer *orderer, Region *region);

// Any access inside may come before any other in a loop, and before whatever follows the operation.
static void order_nested(Orderer *orderer, const Op *op) {
  Arena *arena = orderer->builder.job->arena;
  if (op->code == OP_LOOP) remember_all(orderer, op->regions[0]);
  Ops before = orderer->recent;
  for (int i = 0; i < 2 && op->regions[i]; i++) {
    orderer->recent = (Ops){arena_copy(arena, before.items, before.count * sizeof(Op *)), before.count, before.count};
    order_region(orderer, op->regions[i]);
  }
  orderer->recent = before;
  for (int i = 0; i < 2 && op->regions[i]; i++) remember_all(orderer, op->regions[i]);
}

static void order_region(Orderer *orderer, Region *region) {
  Ops ops = region->ops;
  region->ops = (Ops){0};
  FOR_EACH (item, ops) {
    Op *op = *item;
    bool barrier = is_ordered_access(op) && needs_barrier(orderer, op);
    orderer->builder.region = region, orderer->builder.at = op->at;
    if (barrier) add_op(&orderer->builder, OP_BARRIER, NULL, 0);
    if (barrier || op->code == OP_BARRIER || op->code == OP_HOLD) orderer->recent.count = 0;
    if (is_ordered_access(op)) remember(orderer, op);
    PUSH(orderer->builder.job->arena, region->ops, op);
    if (op->regions[0] && !op->per_thread) order_nested(orderer, op);
  }
}

void order_accesses(Job *job, Kernel *kernel) {
  Orderer orderer = {{job, kernel}, trace_origins(job->arena, kernel)};
  order_region(&orderer, &kernel->body);
}
