// Makes all threads of a block agree on a value that another block may be changing.
//
// Threads that hold copies of a tile each load it, and could see different values. If one is a condition, their warps
// would part and then meet at different barriers. So the first copy reads, and shares the value before it is used:
//
//   %flag = load volatile %p          %0 = load volatile once %p
//   %size = load %q             =>    %size = load %q
//   if %flag                          %flag = share %0
//                                     if %flag
#include "compiler/passes/passes.h"

typedef struct {
  Builder builder;
  const Origins *origins;
  Origins written;
  const bool *steers; // By value: a condition is computed from it.
} Sharer;

static bool may_differ(const Sharer *sharer, const Op *op) {
  if (op->code != OP_LOAD || op->per_thread) return false;
  const Value *pointer = operand_of(op, ACCESS_POINTER);
  if (!copy_bits(pointer->layout, sharer->builder.kernel->threads)) return false;
  bool is_written = pointer->type.element.space == SPACE_GLOBAL && sharer->origins[pointer->id] & sharer->written;
  return is_volatile(op) || (is_written && sharer->steers[result_of(op)->id]);
}

// The load gets a new result, and the operation that this gives takes over the old one.
static Op *read_once(Builder *builder, Op *load) {
  Value *shared = result_of(load);
  Op *share = new_op(builder, OP_SHARE);
  share->at = load->at;
  share->results = load->results;
  shared->op = share;
  load->access.read_once = true;
  load->results = (Values){0};
  Value *own = add_result(builder, load, shared->type);
  own->layout = shared->layout;
  own->facts = shared->facts;
  PUSH(builder->job->arena, share->operands, own);
  return share;
}

// Neighbouring loads start before the first of them is shared.
static bool can_go_first(const Op *op, Ops waiting) {
  FOR_EACH (share, waiting)
    FOR_EACH (operand, op->operands)
      if ((*operand)->op == *share) return false;
  return op->code == OP_LOAD || has_trait(op, TRAIT_PURE);
}

static void share_in(Sharer *sharer, Region *region) {
  Arena *arena = sharer->builder.job->arena;
  Ops ops = take_ops(region);
  Ops waiting = {0};
  FOR_EACH (item, ops) {
    Op *op = *item;
    if (!can_go_first(op, waiting)) {
      PUSH_ALL(arena, region->ops, waiting);
      waiting.count = 0;
    }
    PUSH(arena, region->ops, op);
    if (may_differ(sharer, op)) PUSH(arena, waiting, read_once(&sharer->builder, op));
    FOR_REGIONS (child, op)
      share_in(sharer, *child);
  }
}

void share_changing_values(Job *job, Kernel *kernel) {
  bool *steers = NEW_ARRAY(job->arena, bool, kernel->value_count);
  Ops ops = all_ops(job->arena, &kernel->body);
  FOR_EACH (op, ops)
    if ((*op)->code == OP_IF && !(*op)->per_thread) steers[operand_of(*op, 0)->id] = true;
  mark_sources(job->arena, kernel, steers);
  const Origins *origins = trace_origins(job->arena, kernel);
  Sharer sharer = {{job, kernel}, origins, written_origins(job->arena, kernel, origins), steers};
  share_in(&sharer, &kernel->body);
}
