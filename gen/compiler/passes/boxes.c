// Gives the stores of tensor descriptors to the copy engine, and forgets the boxes of the accesses that stay ordinary.
//
// The block does not wait for such a store until it needs the buffer's memory again, so nothing that follows may depend
// on it. The engine takes no negative coordinate, and there the ordinary store stays.
//
//                                            %buffer = hold; write %buffer, %c; fence_writes; publish
//   store %p, %c, the box %map[%i, %j]  =>   if %i >= 0 and %j >= 0: store_box %buffer, %map[%i, %j]
//                                            else:                   store %p, (read %buffer); fence_engine
//                                            release %buffer
#include "compiler/passes/rings.h"

typedef struct {
  Builder builder;
  const Origins *origins;
  Ops ops;    // All of the kernel's.
  Ops chosen; // The stores that the engine makes.
} Storer;

static Origins origins_of(const Storer *storer, const Op *op) {
  return storer->origins[operand_of(op, ACCESS_POINTER)->id];
}

static bool stores_through(const Op *op, const Value *map) {
  return op->code == OP_STORE && op->access.box && operand_of(op->access.box, 0) == map;
}

static bool lets_others_look(const Op *op) {
  return op->code == OP_ATOMIC || op->code == OP_BARRIER || op->code == OP_SPECIALIZE ||
         (has_trait(op, TRAIT_PTX) && !has_trait(op, TRAIT_PURE));
}

// The stores through one map.
typedef struct {
  const Value *map;
  Ops stores;
  Origins written;
  Origins others; // What other accesses may touch after them, or write before.
  bool possible, repeated;
} Stores;

static bool has_stores(const Op *op, const Value *map) {
  FOR_REGIONS (child, op)
    FOR_EACH (inner, (*child)->ops)
      if (has_stores(*inner, map)) return true;
  return stores_through(op, map);
}

// `room` is the shared memory that is free at the region's start. A later load by the engine needs no care: it follows
// a hold, which waits for the store, or is known to read another tensor.
static void survey(const Storer *storer, Stores *stores, const Region *region, int64_t room) {
  FOR_EACH (item, region->ops) {
    Op *op = *item;
    if (op->code == OP_HOLD) room -= op->allocation.bytes;
    if (op->code == OP_RELEASE) room += operand_of(op, 0)->op->allocation.bytes;
    stores->repeated |= op->code == OP_LOOP && has_stores(op, stores->map);
    if (stores_through(op, stores->map)) {
      PUSH(storer->builder.job->arena, stores->stores, op);
      stores->written |= origins_of(storer, op);
      stores->possible &= engine_can_serve(storer->builder.kernel, op) && matrix_bytes(op->access.box->matrix) <= room;
    } else if (stores->repeated || stores->stores.count) {
      if (has_trait(op, TRAIT_ACCESS)) stores->others |= origins_of(storer, op);
      stores->possible &= !lets_others_look(op);
    } else if (op->code == OP_STORE || op->code == OP_ATOMIC) {
      stores->others |= origins_of(storer, op);
    }
    FOR_REGIONS (child, op)
      survey(storer, stores, *child, room);
  }
}

// Making a map takes longer than a single store gains.
static void consider_map(Storer *storer, const Value *map) {
  Builder *builder = &storer->builder;
  const Kernel *kernel = builder->kernel;
  Stores stores = {map, .possible = true};
  survey(storer, &stores, &kernel->body, free_shared_bytes(builder->job->arena, kernel));
  bool pays = stores.repeated || map->op->code != OP_MAKE_MAP;
  if (!stores.possible || !pays || may_meet(stores.others, stores.written)) return;
  assume_disjoint(builder, stores.others, stores.written);
  PUSH_ALL(builder->job->arena, storer->chosen, stores.stores);
}

static void store_box(Builder *builder, Op *store) {
  const Op *box = store->access.box;
  Region *region = builder->region;
  Value **tile = &store->operands.items[ACCESS_VALUE];
  Value *matrix = build_reshape(builder, *tile, box->matrix->shape);
  Value *buffer = hold_buffer(builder, matrix_bytes(box->matrix));
  add_op(builder, OP_WRITE, OPERANDS(buffer, matrix))->matrix = box->matrix;
  add_op(builder, OP_FENCE_WRITES, NULL, 0);
  add_op(builder, OP_PUBLISH, NULL, 0);
  Value *zero = build_constant(builder, scalar_type(DTYPE_I32), 0);
  Value *signs = zero;
  for (size_t i = 1; i < box->operands.count; i++)
    signs = build_binary(builder, OP_OR, signs, operand_of(box, i));

  Op *branch = begin_if(builder, build_binary(builder, OP_LESS_EQUAL, zero, signs));
  Op *start = add_op(builder, OP_STORE_BOX, OPERANDS(buffer));
  PUSH_ALL(builder->job->arena, start->operands, box->operands);
  start->matrix = box->matrix;
  end_arm(builder, branch, branch->regions[1]);
  Value *read = build(builder, OP_READ, matrix->type, OPERANDS(buffer));
  read->op->matrix = box->matrix;
  *tile = build_reshape(builder, read, (*tile)->type.shape);
  append_op(builder, store);
  add_op(builder, OP_FENCE_ENGINE, NULL, 0);
  end_arm(builder, branch, region);
  add_op(builder, OP_RELEASE, OPERANDS(buffer));
  builder->kernel->stores_scratch = true;
}

static void replace_store(Builder *builder, Op *op, void *chosen) {
  if (contains_op(*(Ops *)chosen, op))
    store_box(builder, op);
  else if (op->code != OP_BOX)
    append_op(builder, op);
}

void store_boxes(Job *job, Kernel *kernel) {
  Storer storer = {{job, kernel}, .ops = all_ops(job->arena, &kernel->body)};
  Ops makers = {0};
  FOR_EACH (op, storer.ops) {
    const Value *map = (*op)->code == OP_BOX ? operand_of(*op, 0) : NULL;
    if (!map || contains_op(makers, map->op)) continue;
    if (!storer.origins) storer.origins = trace_origins(job->arena, kernel);
    PUSH(job->arena, makers, map->op);
    consider_map(&storer, map);
  }
  if (!makers.count) return;
  rebuild_region(storer.builder, &kernel->body, replace_store, &storer.chosen);
  remove_dead_code(job, kernel);
  infer_facts(job, kernel);
}
