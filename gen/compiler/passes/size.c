// Refuses a kernel that would take LLVM too long and too much memory, before any of it is lowered.
#include "compiler/ir/matrix.h"
#include "compiler/passes/passes.h"

#include <string.h>

// Beyond this size, LLVM's time grows with the square of the kernel's.
enum { MOST_INSTRUCTIONS = 150000, PRODUCTS_AN_INSTRUCTION = 64, BYTES_AN_INSTRUCTION = 64 };
// LLVM's analyses of one loop take about as long as this many instructions do.
enum { INSTRUCTIONS_A_LOOP = 300 };

typedef struct {
  Job *job;
  int64_t instructions;
} Tally;

static int64_t most_registers(Values values, int64_t most) {
  FOR_EACH (value, values) {
    int64_t count = register_count((*value)->type, (*value)->layout);
    if (count > most) most = count;
  }
  return most;
}

// Roughly one instruction for each element that a thread holds. These pass registers on and make none.
static int64_t instructions_of(const Op *op) {
  static const bool FREE[OP_COUNT] = {
      [OP_CONSTANT] = true, [OP_BROADCAST] = true, [OP_RESHAPE] = true, [OP_ENTER] = true, [OP_LEAVE] = true};
  if (FREE[op->code]) return 1;
  int64_t count = most_registers(op->results, op->code == OP_PICK ? 1 : most_registers(op->operands, 1));
  if (op->code == OP_LOOP) count += INSTRUCTIONS_A_LOOP;
  if (has_trait(op, TRAIT_PTX)) count *= 1 + (int64_t)strlen(op->ptx.text) / BYTES_AN_INSTRUCTION;
  if (op->code == OP_PRINT || op->code == OP_ASSERT)
    count *= 1 + (int64_t)strlen(op->message.text) / BYTES_AN_INSTRUCTION;
  if (op->code != OP_DOT) return count;
  if (op->product->engine != ENGINE_PLAIN) return count * op->product->depth / PRODUCTS_AN_INSTRUCTION;
  return most_registers(op->results, 1) * (op->product->staged[DOT_LEFT] ? LOOPED_DEPTH : op->product->depth);
}

static void count_region(Tally *tally, const Region *region, int64_t copies) {
  FOR_EACH (item, region->ops) {
    const Op *op = *item;
    int64_t count = instructions_of(op);
    int64_t inner = copies;
    tally->instructions += count * copies;
    if (op->code == OP_LOOP && op->loop.unroll_factor) inner *= op->loop.unroll_factor;
    if (op->code == OP_REDUCE || op->code == OP_SCAN || op->code == OP_MAP) inner *= count;
    if (tally->instructions > MOST_INSTRUCTIONS || inner > MOST_INSTRUCTIONS)
      fail(tally->job, op->at,
           "by here a thread has more than %d instructions; unroll less, or use smaller tiles or more warps",
           MOST_INSTRUCTIONS);
    FOR_REGIONS (child, op)
      count_region(tally, *child, inner);
  }
}

void limit_size(Job *job, Kernel *kernel) {
  Tally tally = {job};
  count_region(&tally, &kernel->body, 1);
}
