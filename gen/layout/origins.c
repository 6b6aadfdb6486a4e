// Traces addresses back to the tensors that they start from.
#include "layout/passes.h"

enum { ORIGIN_BITS = 63 };

// Past ORIGIN_BITS, some tensors are taken for others.
static Origins origin_of(const Op *op, const Value *address) {
  if (op->code == OP_PARAMETER) return 1ULL << op->number % ORIGIN_BITS;
  return op->code == OP_SHARED ? 1ULL << address->id % ORIGIN_BITS : UNKNOWN_ORIGIN;
}

static bool widen(Origins *origins, Origins more) {
  bool wider = more & ~*origins;
  *origins |= more;
  return wider;
}

static bool trace(const Op *op, Origins *origins) {
  const Values *receivers = receivers_of(op);
  bool changed = false;
  Origins given = 0;
  for (size_t i = 0; i < op->operands.count; i++) {
    given |= origins[operand_of(op, i)->id];
    if (receivers) changed |= widen(&origins[receivers->items[i]->id], origins[operand_of(op, i)->id]);
  }
  FOR_EACH (result, op->results)
    if (is_pointer((*result)->type) && !op->regions[0])
      origins[(*result)->id] |= given && op->code != OP_LOAD ? given : origin_of(op, *result);
  return changed && op->code == OP_REPEAT;
}

const Origins *trace_origins(Arena *arena, const Kernel *kernel) {
  Origins *origins = NEW_ARRAY(arena, Origins, kernel->value_count);
  Ops ops = all_ops(arena, &kernel->body);
  for (bool changed = true; changed;) {
    changed = false;
    FOR_EACH (op, ops) changed |= trace(*op, origins);
  }
  return origins;
}
