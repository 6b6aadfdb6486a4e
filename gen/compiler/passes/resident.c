// Has the copy engine load a descriptor's tile that a later loop multiplies, such as attention's queries. The tile then
// stays in shared memory, where wgmma reads it, and takes no registers.
//
//   %q = load %p, the box %map[%i, %j]       %buffer = hold; load_box %buffer, %map[%i, %j]
//   ...                                =>    ...
//   loop                                     wait_phase
//     dot %q, ...                            loop
//                                              dot (read %buffer), ...
//                                            release %buffer
#include "compiler/passes/rings.h"

typedef struct {
  Builder builder;
  Region start;     // What the kernel must do first: make the barriers.
  bool has_written; // Some write to global memory may have run by now.
} Placer;

// Whether a copy may still run during this operation. A jump may leave only its `parent`.
static bool can_wait_after(const Op *op, const Op *parent, const Value *loaded) {
  bool possible =
      !has_writes(op) && op->code != OP_LOOP && op->code != OP_BARRIER && (!op->target || op->target == parent);
  FOR_EACH (operand, op->operands)
    possible &= *operand != loaded;
  FOR_REGIONS (child, op)
    FOR_EACH (inner, (*child)->ops)
      possible = possible && can_wait_after(*inner, op, loaded);
  return possible;
}

static int64_t change_in_held(const Op *op) {
  if (op->code == OP_RELEASE) return -operand_of(op, 0)->op->allocation.bytes;
  return op->code == OP_HOLD ? op->allocation.bytes : 0;
}

// The most that these operations hold at once.
static int64_t peak_bytes(Op *const *first, Op *const *end) {
  int64_t held = 0, peak = 0;
  for (Op *const *op = first; op < end; op++) {
    held += change_in_held(*op);
    if (held > peak) peak = held;
    for (int i = 0; i < 2 && (*op)->regions[i]; i++) {
      Ops inner = (*op)->regions[i]->ops;
      int64_t within = held + peak_bytes(inner.items, inner.items + inner.count);
      if (within > peak) peak = within;
    }
  }
  return peak;
}

// The last operation with a product of the loaded tile, if a loop is among those. Otherwise null.
static Op **last_product(const Op *load, Op **first, Op **end) {
  Op **last = NULL;
  bool in_loop = false;
  for (Op **op = first; op < end; op++) {
    if (!multiplies(*op, result_of(load))) continue;
    last = op;
    in_loop |= (*op)->code == OP_LOOP;
  }
  return in_loop ? last : NULL;
}

// The buffer's own barriers guard it, so its ring has one stage that is released at once.
static Copy start_copy(Placer *placer, Op *load) {
  Builder *builder = &placer->builder;
  Copy copy = {load, load->access.box->matrix};
  assign_rings(builder, &(Rings){0}, load, (Copies){&copy, 1}, 1);
  build_barriers(&(Builder){builder->job, builder->kernel, &placer->start, builder->at}, copy.ring);
  Value *first_warp = build(builder, OP_FIRST_WARP, scalar_type(DTYPE_BOOL), NULL, 0);
  copy.ring->buffers = hold_for_engine(builder, copy.ring->bytes, placer->has_written);
  build_refill_if(builder, &copy, load->access.box->operands, first_warp);
  return copy;
}

static void finish_copies(Builder *builder, Copies *running, const Op *next) {
  bool can_wait = true;
  FOR_EACH (copy, *running)
    can_wait &= can_wait_after(next, NULL, result_of(copy->load));
  if (can_wait) return;
  FOR_EACH (copy, *running)
    add_op(builder, OP_ARRIVE, OPERANDS(wait_and_read(builder, copy)));
  running->count = 0;
}

// `room` is the shared memory that is free at the region's start. Buffers lie on a stack, so all go at once.
static void place_in(Placer *placer, Region *region, int64_t room) {
  Builder *builder = &placer->builder;
  Arena *arena = builder->job->arena;
  Ops ops = take_ops(region);
  Op **end = ops.items + ops.count, **last_use = NULL;
  Copies running = {0};
  Values held = {0};
  FOR_EACH (item, ops) {
    Op *op = *item;
    builder->region = region;
    builder->at = op->at;
    finish_copies(builder, &running, op);
    bool is_box = op->code == OP_LOAD && engine_can_serve(builder->kernel, op) && result_of(op)->type.shape.rank == 2;
    Op **last = is_box ? last_product(op, item, end) : NULL;
    if (last && matrix_bytes(op->access.box->matrix) + peak_bytes(item, end) <= room) {
      Copy copy = start_copy(placer, op);
      PUSH(arena, running, copy);
      PUSH(arena, held, copy.ring->buffers);
      room -= copy.ring->bytes;
      if (!last_use || last > last_use) last_use = last;
      continue;
    }
    PUSH(arena, region->ops, op);
    room -= change_in_held(op);
    if (op->code == OP_LOOP || !op->regions[0]) placer->has_written |= has_writes(op);
    FOR_REGIONS (child, op)
      place_in(placer, *child, room);
    builder->region = region;
    for (; item == last_use && held.count; held.count--)
      room -= change_in_held(add_op(builder, OP_RELEASE, OPERANDS(held.items[held.count - 1])));
  }
}

static bool has_products(Arena *arena, const Kernel *kernel) {
  Ops ops = all_ops(arena, &kernel->body);
  FOR_EACH (op, ops)
    if ((*op)->code == OP_DOT) return true;
  return false;
}

// It asks about the target last, so that a kernel without products is the same for all.
void keep_operands_resident(Job *job, Kernel *kernel) {
  if (kernel->thrift >= FORGO_RESIDENT_OPERANDS || !has_products(job->arena, kernel) || !has_wgmma(kernel)) return;
  Placer placer = {{job, kernel}};
  place_in(&placer, &kernel->body, free_shared_bytes(job->arena, kernel));
  PUSH_ALL(job->arena, placer.start.ops, kernel->body.ops);
  kernel->body.ops = placer.start.ops;
}
