// Refuses a kernel that uses the sum of an asynchronous product before it has waited for it.
//
// Until then the sum may only be carried through branches and loops, or be added to by another such product.
//
//   %running = dot async %a, %b, %zero
//   %sum = wait_dot %running
//   store %p, %running                    =>    an error
#include "compiler/passes/passes.h"

static bool starts_product(const Op *op) {
  return op->code == OP_DOT && op->product->asynchronous;
}

static bool spread_running(const Op *op, bool *running) {
  const Values *receivers = receivers_of(op);
  bool changed = false;
  if (starts_product(op)) running[result_of(op)->id] = true;
  for (size_t i = 0; receivers && i < receivers->count; i++) {
    bool *mark = &running[receivers->items[i]->id];
    if (!*mark && running[operand_of(op, i)->id]) changed = *mark = true;
  }
  return changed;
}

static bool may_take_running(const Op *op, size_t operand) {
  return receivers_of(op) || op->code == OP_WAIT_DOT || (starts_product(op) && operand == DOT_SUM);
}

void check_waits(Job *job, Kernel *kernel) {
  bool *running = NEW_ARRAY(job->arena, bool, kernel->value_count);
  Ops ops = all_ops(job->arena, &kernel->body);
  for (bool changed = true; changed;) {
    changed = false;
    FOR_EACH (op, ops)
      changed |= spread_running(*op, running);
  }
  FOR_EACH (op, ops)
    for (size_t i = 0; i < (*op)->operands.count; i++)
      if (running[operand_of(*op, i)->id] && !may_take_running(*op, i))
        fail(job, (*op)->at, "this uses a sum that tc.async_dot may still be computing; use what tc.wait_dot returns");
}
