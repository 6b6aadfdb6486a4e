// Ends a product's hold on its buffers before its result changes layout, so that the exchange can reuse their memory.
//
//   %sum = await %running              %sum = await %running
//   %rows = convert %sum        =>     wait_copies; release %buffers
//   wait_copies; release %buffers      %rows = convert %sum
#include "compiler/passes/passes.h"

static bool finishes_product(const Op *op) {
  bool frees_last_stage = op->code == OP_ARRIVE && op->operands.count > 1;
  return frees_last_stage || op->code == OP_AWAIT || op->code == OP_RELEASE ||
         (op->code == OP_WAIT_COPIES && !op->pending);
}

// Moves the operation before the conversions that directly precede it, except those that give it an operand.
static void pass_conversions(Op **ops, size_t position) {
  Op *moving = ops[position];
  for (; position && ops[position - 1]->code == OP_CONVERT; position--) {
    FOR_EACH (operand, moving->operands)
      if ((*operand)->op == ops[position - 1]) return;
    ops[position] = ops[position - 1];
    ops[position - 1] = moving;
  }
}

static void release_in(Region *region) {
  for (size_t position = 0; position < region->ops.count; position++) {
    const Op *op = region->ops.items[position];
    FOR_REGIONS (child, op)
      release_in(*child);
    if (finishes_product(op)) pass_conversions(region->ops.items, position);
  }
}

void release_early(Job *job, Kernel *kernel) {
  (void)job;
  release_in(&kernel->body);
}
