// Removes what no effect depends on, down to the values that branches merge and loops carry.
//
// LLVM would find most of it, but not a dead tile's trip through shared memory, whose barriers look like effects.
//
//   %x = load %p
//   %unused = reduce %x    =>    %x = load %p
//   store %q, %x                 store %q, %x
#include "compiler/passes/passes.h"

static bool is_needed(const Op *op, const bool *live) {
  // The template's waits count the products that it has started.
  bool needed = !has_trait(op, TRAIT_REMOVABLE) || (op->code == OP_DOT && op->product->asynchronous);
  FOR_EACH (result, op->results)
    needed |= live[(*result)->id];
  return needed;
}

// The values that may be dropped together with the operands that feed them.
static const Values *droppable_receivers(const Op *op) {
  return op->target && has_trait(op->target, TRAIT_REMOVABLE) ? NULL : receivers_of(op);
}

static bool mark_operands(const Op *op, bool *live) {
  const Values *receivers = droppable_receivers(op);
  bool changed = false;
  for (size_t i = 0; i < op->operands.count; i++) {
    bool *mark = &live[operand_of(op, i)->id];
    if (*mark || (receivers && !live[receivers->items[i]->id])) continue;
    changed = *mark = true;
  }
  return changed;
}

static void keep_live(Values *values, Values deciding, const bool *live) {
  size_t kept = 0;
  for (size_t i = 0; i < deciding.count; i++)
    if (live[deciding.items[i]->id]) values->items[kept++] = values->items[i];
  values->count = kept;
}

static void sweep(Region *region, const bool *live) {
  size_t kept = 0;
  FOR_EACH (item, region->ops) {
    Op *op = *item;
    if (!is_needed(op, live)) continue;
    region->ops.items[kept++] = op;
    if (droppable_receivers(op)) keep_live(&op->operands, *receivers_of(op), live);
    FOR_REGIONS (child, op)
      sweep(*child, live);
    if (!op->regions[0] || has_trait(op, TRAIT_REMOVABLE)) continue;
    keep_live(&op->results, op->results, live);
    keep_live(&op->regions[0]->arguments, op->regions[0]->arguments, live);
  }
  region->ops.count = kept;
}

void remove_dead_code(Job *job, Kernel *kernel) {
  bool *live = NEW_ARRAY(job->arena, bool, kernel->value_count);
  Ops ops = all_ops(job->arena, &kernel->body);
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t i = ops.count; i-- > 0;)
      if (is_needed(ops.items[i], live)) changed |= mark_operands(ops.items[i], live);
  }
  sweep(&kernel->body, live);
}
