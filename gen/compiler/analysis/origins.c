// Traces addresses back to the tensors that they start from.
#include "compiler/analysis/origins.h"

enum { ORIGIN_BITS = 63 };

// Past ORIGIN_BITS, some tensors are taken for others.
Origins parameter_origin(size_t index) {
  return 1ULL << index % ORIGIN_BITS;
}

static Origins origin_of(const Kernel *kernel, const Op *op, const Value *address) {
  if (op->code == OP_PARAMETER && !kernel->request->may_overlap) return parameter_origin(op->parameter);
  return op->code == OP_SHARED ? 1ULL << address->id % ORIGIN_BITS : UNKNOWN_ORIGIN;
}

static bool widen(Origins *origins, Origins more) {
  bool wider = more & ~*origins;
  *origins |= more;
  return wider;
}

static bool trace(const Kernel *kernel, const Op *op, Origins *origins) {
  const Values *receivers = receivers_of(op);
  bool changed = false;
  Origins given = 0;
  for (size_t i = 0; i < op->operands.count; i++) {
    given |= origins[operand_of(op, i)->id];
    if (receivers) changed |= widen(&origins[receivers->items[i]->id], origins[operand_of(op, i)->id]);
  }
  if (op->code == OP_CAPTURE) origins[result_of(op)->id] = op->captured.origins;
  if (op->code == OP_CAPTURE) return false;
  if (op->regions[0] && !has_trait(op, TRAIT_REMOVABLE)) return false;
  Origins kept = has_trait(op, TRAIT_ACCESS) ? 0 : given;
  FOR_EACH (result, op->results) {
    Type type = (*result)->type;
    if (is_pointer(type)) origins[(*result)->id] |= kept ? kept : origin_of(kernel, op, *result);
    // An address may spend some time as a number, and can then become any other.
    if (is_integer(type) && element_bytes(type.element) == 8 && kept) origins[(*result)->id] |= kept | UNKNOWN_ORIGIN;
  }
  return changed && op->code == OP_REPEAT;
}

const Origins *trace_origins(Arena *arena, const Kernel *kernel) {
  Origins *origins = NEW_ARRAY(arena, Origins, kernel->value_count);
  Ops ops = all_ops(arena, &kernel->body);
  for (bool changed = true; changed;) {
    changed = false;
    FOR_EACH (op, ops)
      changed |= trace(kernel, *op, origins);
  }
  return origins;
}

Origins written_origins(Arena *arena, const Kernel *kernel, const Origins *origins) {
  Origins written = 0;
  Ops ops = all_ops(arena, &kernel->body);
  FOR_EACH (op, ops)
    if ((*op)->code == OP_STORE || (*op)->code == OP_ATOMIC) written |= origins[operand_of(*op, ACCESS_POINTER)->id];
  return written;
}
