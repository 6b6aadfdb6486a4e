// Refuses a write through a parameter that is annotated `tl.const`. As in Triton, a cast of the pointer lifts that.
#include "compiler/frontend/interpreter.h"

static bool inherit(Value *value, const Value *source) {
  if (value->read_only || !source->read_only || !is_pointer(value->type)) return false;
  value->read_only = source->read_only;
  return true;
}

// Whether a loop must be gone through again.
static bool pass_on(const Op *op) {
  if (op->code == OP_CAPTURE) inherit(result_of(op), captured_by(op));
  const Values *receivers = receivers_of(op);
  bool derives = has_trait(op, TRAIT_PURE) && op->code != OP_CAST && op->code != OP_BITCAST && op->results.count;
  bool changed = false;
  for (size_t i = 0; i < op->operands.count; i++) {
    if (receivers) changed |= inherit(receivers->items[i], operand_of(op, i));
    if (derives) inherit(result_of(op), operand_of(op, i));
  }
  return changed && op->code == OP_REPEAT;
}

void refuse_constant_writes(Job *job, const Kernel *kernel) {
  Ops ops = all_ops(job->arena, &kernel->body);
  for (bool changed = true; changed;) {
    changed = false;
    FOR_EACH (op, ops)
      changed |= pass_on(*op);
  }
  FOR_EACH (op, ops) {
    if ((*op)->code != OP_STORE && (*op)->code != OP_ATOMIC) continue;
    const char *parameter = operand_of(*op, ACCESS_POINTER)->read_only;
    if (parameter) fail(job, (*op)->at, "this may write to '%s', which is annotated tl.const", parameter);
  }
  Partitions partitions = partitions_of(job->arena, kernel);
  FOR_EACH (partition, partitions)
    refuse_constant_writes(job, partition->kernel);
}
