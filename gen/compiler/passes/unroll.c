// Unrolls the loops that do nothing but load a little and combine it, so that several iterations' loads are in flight.
//
//   loop (%total)                        loop unroll=4 (%total)
//     %row = load %p[%index[i]]    =>      ...
//     repeat add %total, %row
//
// A loop of known length is left to LLVM, which may unroll all of it.
#include "compiler/passes/passes.h"

enum { FACTOR = 4, MOST_LOADED_WORDS = 8, MOST_CARRIED = 16, MOST_INSTRUCTIONS = 128 };

static bool has_unknown_length(const Op *loop) {
  Op *const *first = loop->regions[0]->ops.items;
  while (has_trait(*first, TRAIT_PURE))
    first++;
  if ((*first)->code != OP_IF) return false;
  const Value *test = operand_of(*first, 0);
  // A loop that looks ahead carries its test, and starts with that of its first iteration.
  for (size_t i = 0; i < loop->operands.count; i++)
    if (loop->regions[0]->arguments.items[i] == test) test = operand_of(loop, i);
  if (test->op->code != OP_LESS) return false;
  const Value *stop = operand_of(test->op, 1);
  return !is_constant(stop) && !(stop->op->code == OP_ADD && is_constant(operand_of(stop->op, 1)));
}

static bool only_streams(Arena *arena, const Op *loop) {
  Ops ops = all_ops(arena, loop->regions[0]);
  int words = 0;
  int instructions = 0;
  int branches = 0;
  FOR_EACH (item, ops) {
    const Op *op = *item;
    bool loads = op->code == OP_LOAD && !is_volatile(op);
    branches += op->code == OP_IF;
    if (op->code == OP_IF || is_jump(op)) continue;
    if (!loads && (!has_trait(op, TRAIT_PURE) || has_trait(op, TRAIT_PTX))) return false;
    const Value *result = result_of(op);
    int count = register_count(result->type, result->layout);
    if (loads) words += (count * element_bytes(result->type.element) + 3) / 4;
    if (is_float(result->type) && has_trait(op, TRAIT_ELEMENTWISE)) instructions += count;
  }
  FOR_EACH (carried, loop->regions[0]->arguments)
    if (register_count((*carried)->type, (*carried)->layout) > MOST_CARRIED) return false;
  return branches == 1 && words && words <= MOST_LOADED_WORDS && instructions <= MOST_INSTRUCTIONS;
}

void unroll_streams(Job *job, Kernel *kernel) {
  Ops ops = all_ops(job->arena, &kernel->body);
  FOR_EACH (item, ops) {
    Op *op = *item;
    if (op->code != OP_LOOP || op->per_thread || op->loop.unroll_factor) continue;
    op->loop.streams = only_streams(job->arena, op) && has_unknown_length(op);
    if (op->loop.streams) op->loop.unroll_factor = FACTOR;
  }
}
