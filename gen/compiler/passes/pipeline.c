// Runs a loop's loads ahead of its matrix products, as asynchronous copies into a ring of buffers.
//
// Whatever computes the loop's test and those loads' addresses is copied, with its own carried values, and runs
// `stages - 1` iterations early: first before the loop, then once in each iteration. The loads become reads of shared
// memory. Those of tensor descriptors go through the copy engine, which the first warp drives; see rings.h.
//
// A loop is left alone if it stores to a tensor that those loads read, has atomics, barriers or a second way out, or
// computes an address from anything but arithmetic and other loads. What it loads early and what it stores are taken
// not to overlap, and the kernel's `disjoint` says so to whoever launches it.
//
//                                copy %p[0]; copy %p[1]
//   loop (%k)                    loop (%k)
//     %a = load %p[k]      =>      wait_copies; publish
//     dot %a, ...                  copy %p[k + 2]
//                                  dot (read stage k), ...
//
// If a loop around it is to be flattened, the first copies for that loop's next iteration start as soon as the inner
// loop has ended, and so run during the epilogue.
#include "compiler/passes/remarks.h"
#include "compiler/passes/rings.h"

enum { SPARE_BYTES = 16 * 1024 };

typedef struct {
  Builder builder;
  const bool *feeds_product;
  const Origins *origins;
  Rings rings;
  bool has_written; // Some write to global memory may have run by now.
  Region start;     // What the kernel must do first: make the rings' barriers.
} Pipeliner;

// When an iteration starts the copies that its threads make.
typedef enum {
  COPY_FIRST,          // Into the stage that the last iteration read, which the barrier has freed.
  COPY_DURING_PRODUCT, // Likewise, but once the first wgmma is running.
  COPY_LAST,           // Into the stage that this iteration has read. That saves a stage and costs a barrier.
} Timing;

typedef struct {
  Ahead ahead;
  bool by_engine;
  Copies copies;
  int stages, stage_bytes;
  Timing timing;
  Value *buffers, *first_warp;
} Pipeline;

static Value *integer(Builder *builder, int number) {
  return build_constant(builder, scalar_type(DTYPE_I32), number);
}
static Value *truth(Builder *builder) {
  return build_constant(builder, scalar_type(DTYPE_BOOL), true);
}

static bool has_candidates(const Pipeliner *pipeliner, const Op *loop) {
  bool any = false;
  FOR_EACH (op, loop->regions[0]->ops)
    any |= (*op)->code == OP_LOAD && (pipeliner->feeds_product[result_of(*op)->id] || (*op)->access.box);
  return any;
}

static bool mark_copy(Pipeline *pipeline, const Op *load) {
  Values needed = pipeline->by_engine ? load->access.box->operands : (Values){load->operands.items, ACCESS_MASK + 1};
  FOR_EACH (value, needed)
    if (!mark_early(&pipeline->ahead, *value)) return false;
  return true;
}

static int resident_blocks(const Kernel *kernel, int bytes) {
  enum { RESERVED_BYTES = 1024 }; // The driver's, in each block.
  return ((int)target_shared_limit(kernel->request->target) + RESERVED_BYTES) / (bytes + RESERVED_BYTES);
}

// A product that is not asynchronous waits for memory unless other blocks fill the time, so a large ring is shortened
// if that lets another block in.
static Timing choose_timing(const Pipeline *pipeline) {
  enum { ENOUGH_BLOCKS = 5 };
  const Builder *builder = pipeline->ahead.builder;
  Ops ops = all_ops(builder->job->arena, pipeline->ahead.loop->regions[0]);
  FOR_EACH (op, ops)
    if ((*op)->code == OP_DOT && engine_of(builder->kernel, *op) == ENGINE_WGMMA) return COPY_DURING_PRODUCT;
  int bytes = pipeline->stages * pipeline->stage_bytes;
  int blocks = resident_blocks(builder->kernel, bytes);
  bool makes_room = blocks < ENOUGH_BLOCKS && resident_blocks(builder->kernel, bytes - pipeline->stage_bytes) > blocks;
  return makes_room && pipeline->stages > 2 ? COPY_LAST : COPY_FIRST;
}

static int ring_stages(const Pipeline *pipeline) {
  return pipeline->timing == COPY_LAST ? pipeline->stages - 1 : pipeline->stages;
}

// Some short rings of Hopper get a stage beyond those asked for. A flattened loop is that of a persistent kernel, where
// no other block fills a wait. And one small wgmma is much shorter than the copy that it would have to cover.
static bool needs_another_stage(const Pipeline *pipeline) {
  enum { LARGE_STAGE_BYTES = 32 * 1024, SMALL_STAGE_BYTES = 4 * 1024 };
  bool during_product = pipeline->timing == COPY_DURING_PRODUCT;
  if (!pipeline->ahead.outer)
    return during_product && pipeline->stages == 2 && pipeline->stage_bytes <= SMALL_STAGE_BYTES;
  bool is_short = pipeline->stages <= 3 && pipeline->stage_bytes <= LARGE_STAGE_BYTES;
  return is_short && (during_product || pipeline->by_engine);
}

static bool choose_copies(const Pipeliner *pipeliner, Pipeline *pipeline) {
  const Kernel *kernel = pipeliner->builder.kernel;
  Ahead *ahead = &pipeline->ahead;
  if (!has_simple_form(ahead, NULL)) return false;
  pipeline->copies = find_copies(ahead, pipeliner->feeds_product, pipeline->by_engine);
  bool possible = pipeline->copies.count && mark_early(ahead, operand_of(ahead->test, 0));
  FOR_EACH (copy, pipeline->copies) {
    possible = possible && mark_copy(pipeline, copy->load);
    pipeline->stage_bytes += matrix_bytes(copy->matrix);
  }
  if (!possible) return false;
  int spare = kernel->ring_bytes + (ahead->outer ? EPILOGUE_BYTES : SPARE_BYTES);
  int most = ((int)target_shared_limit(kernel->request->target) - spare) / pipeline->stage_bytes;
  if (most > known_iterations(ahead)) most = (int)known_iterations(ahead);
  pipeline->stages = least(wanted_stages(kernel, ahead->loop), most);
  if (pipeline->stages <= 1) return false;
  if (!pipeline->by_engine) pipeline->timing = choose_timing(pipeline);
  if (pipeline->stages < most && needs_another_stage(pipeline)) pipeline->stages++;
  return true;
}

// Tries the copy engine, and then `cp.async`. With `outer`, that loop must be able to run ahead too.
static bool plan_pipeline(Pipeliner *pipeliner, Pipeline *pipeline, Op *loop, Op *outer) {
  Builder *builder = &pipeliner->builder;
  for (int attempt = 0; attempt < 2 && has_candidates(pipeliner, loop); attempt++) {
    *pipeline = (Pipeline){{builder, pipeliner->origins, loop}, attempt == 0};
    if (outer) {
      Ahead *around = pipeline->ahead.outer = NEW_WITH(builder->job->arena, Ahead, builder, pipeliner->origins, outer);
      if (!has_simple_form(around, loop) || !mark_early(around, operand_of(around->test, 0))) return false;
      pipeline->ahead.written = around->written;
    }
    if (choose_copies(pipeliner, pipeline)) return true;
  }
  return false;
}

static void hold_buffers(Pipeliner *pipeliner, Pipeline *pipeline) {
  Builder *builder = &pipeliner->builder;
  const Ahead *ahead = &pipeline->ahead;
  FOR_EACH (copy, pipeline->copies)
    assume_disjoint(builder, ahead->origins[operand_of(copy->load, ACCESS_POINTER)->id], ahead->written);
  remark_on_stages(builder->job->arena, builder->kernel, ahead->loop, pipeline->stages, pipeline->stage_bytes,
                   known_iterations(ahead));
  int bytes = ring_stages(pipeline) * pipeline->stage_bytes;
  if (!pipeline->by_engine) {
    pipeline->buffers = hold_buffer(builder, bytes);
    return;
  }
  pipeline->buffers = hold_for_engine(builder, bytes, pipeliner->has_written);
  pipeline->first_warp = build(builder, OP_FIRST_WARP, scalar_type(DTYPE_BOOL), NULL, 0);
  assign_rings(builder, &pipeliner->rings, ahead->loop, pipeline->copies, pipeline->stages);
  FOR_EACH (copy, pipeline->copies) {
    Value *start = integer(builder, pipeline->stages * copy->offset);
    copy->ring->buffers = build_binary(builder, OP_OFFSET, pipeline->buffers, start);
    Builder at_start = {builder->job, builder->kernel, &pipeliner->start, builder->at};
    if (!copy->ring->barriers) build_barriers(&at_start, copy->ring);
  }
}

static void release_buffers(Pipeline *pipeline) {
  if (!pipeline->by_engine) add_op(pipeline->ahead.builder, OP_WAIT_COPIES, NULL, 0);
  add_op(pipeline->ahead.builder, OP_RELEASE, OPERANDS(pipeline->buffers));
}

static Value *buffer_at(Pipeline *pipeline, Value *stage, const Copy *copy) {
  Builder *builder = pipeline->ahead.builder;
  Value *start = build_binary(builder, OP_MULTIPLY, stage, integer(builder, pipeline->stage_bytes));
  return build_binary(builder, OP_OFFSET, pipeline->buffers,
                      build_binary(builder, OP_ADD, start, integer(builder, copy->offset)));
}

// The copies of the iteration that has just run ahead, into the buffers of `stage`.
static void copy_by_threads(Pipeline *pipeline, Value *running, Value *stage) {
  const Ahead *ahead = &pipeline->ahead;
  Builder *builder = ahead->builder;
  FOR_EACH (copy, pipeline->copies) {
    builder->at = copy->load->at;
    Value *mask = running_mask(ahead, copy->load, running);
    Value *buffer = buffer_at(pipeline, stage, copy);
    add_op(builder, OP_COPY, OPERANDS(clone_of(ahead, operand_of(copy->load, ACCESS_POINTER)), mask, buffer))->matrix =
        copy->matrix;
  }
  add_op(builder, OP_COMMIT_COPIES, NULL, 0);
}

static void copy_by_engine(const Pipeline *pipeline, const Copy *copy, Value *running, Region *region) {
  const Ahead *ahead = &pipeline->ahead;
  Builder builder = *ahead->builder;
  builder.region = region;
  Values box = {0};
  FOR_EACH (operand, copy->load->access.box->operands)
    PUSH(builder.job->arena, box, clone_of(ahead, *operand));
  build_refill_if(&builder, copy, box, build_binary(&builder, OP_AND, running, pipeline->first_warp));
}

// The iterations before the loop's first. Unless `copies`, they have run already and only their values are needed.
static Lead start_ahead(Pipeline *pipeline, Value *running, bool copies) {
  Ahead *ahead = &pipeline->ahead;
  Lead lead = first_lead(ahead, running);
  for (int stage = 0; stage < pipeline->stages - 1; stage++) {
    Value *number = integer(ahead->builder, stage);
    lead = run_ahead(ahead, lead);
    if (copies && !pipeline->by_engine) copy_by_threads(pipeline, lead.running, number);
    if (copies && pipeline->by_engine)
      FOR_EACH (copy, pipeline->copies)
        copy_by_engine(pipeline, copy, lead.running, ahead->builder->region);
  }
  return lead;
}

static void repeat_lead(const Ahead *ahead, Lead lead) {
  Arena *arena = ahead->builder->job->arena;
  FOR_EACH (value, lead.carried)
    if (*value) PUSH(arena, ahead->repeat->operands, *value);
  PUSH(arena, ahead->repeat->operands, lead.running);
}

static Lead copy_ahead(Pipeline *pipeline, Lead lead, Value *stage) {
  lead = run_ahead(&pipeline->ahead, lead);
  copy_by_threads(pipeline, lead.running, stage);
  return lead;
}

// A tile that two products take is read once for each. That is cheaper than to keep it and change its layout.
// `is_used` says for each copy whether an operation before `user` takes its tile.
static void read_again(Pipeline *pipeline, Op *user, Value *stage, bool *is_used) {
  FOR_EACH (operand, user->operands) {
    for (size_t i = 0; i < pipeline->copies.count; i++) {
      const Copy *copy = &pipeline->copies.items[i];
      if (*operand != result_of(copy->load)) continue;
      if (is_used[i] && (user->code == OP_DOT || user->code == OP_TRANSPOSE)) {
        Value *buffer = buffer_at(pipeline, stage, copy);
        *operand = build(pipeline->ahead.builder, OP_READ, (*operand)->type, OPERANDS(buffer));
        (*operand)->op->matrix = copy->matrix;
      }
      is_used[i] = true;
    }
  }
}

// A product that copies follow counts them, so that it can run while they are issued.
static void rebuild_for_threads(Pipeline *pipeline, Lead lead) {
  Ahead *ahead = &pipeline->ahead;
  Builder *builder = ahead->builder;
  Arena *arena = builder->job->arena;
  Value *reading = carry(builder, ahead->loop, integer(builder, 0));
  Value *writing = carry(builder, ahead->loop, integer(builder, pipeline->stages - 1));
  Ops body = ahead->body;
  builder->region = ahead->loop->regions[0];
  Ops *rebuilt = &builder->region->ops;
  *rebuilt = (Ops){0};
  Op **first_product = body.items + body.count - 2;
  for (Op **op = first_product; op >= body.items; op--)
    if ((*op)->code == OP_DOT) first_product = op;
  bool *is_used = NEW_ARRAY(arena, bool, pipeline->copies.count);
  for (Op **op = body.items; *op != ahead->repeat; op++) {
    read_again(pipeline, *op, reading, is_used);
    const Copy *staged = NULL;
    FOR_EACH (copy, pipeline->copies)
      if (copy->load == *op) staged = copy;
    if (staged)
      read_from_buffer(builder, staged, buffer_at(pipeline, reading, staged));
    else
      PUSH(arena, *rebuilt, *op);
    // Like CUTLASS and Triton, this puts no proxy fence between finished copies and wgmma. One would slow a large
    // product by 8 %.
    if (*op == ahead->test) {
      add_op(builder, OP_WAIT_COPIES, NULL, 0)->pending = pipeline->stages - 2;
      add_op(builder, OP_PUBLISH, NULL, 0);
      if (pipeline->timing == COPY_FIRST) lead = copy_ahead(pipeline, lead, writing);
    }
    if (pipeline->timing != COPY_DURING_PRODUCT || op != first_product) continue;
    size_t before = rebuilt->count;
    lead = copy_ahead(pipeline, lead, writing);
    if ((*op)->code == OP_DOT) (*op)->product->overlapped = (int)(rebuilt->count - before);
  }
  if (pipeline->timing == COPY_LAST) {
    add_op(builder, OP_PUBLISH, NULL, 0);
    lead = copy_ahead(pipeline, lead, reading);
  }
  Value *next = build_binary(builder, OP_ADD, reading, integer(builder, 1));
  Value *wraps = build_binary(builder, OP_EQUAL, next, integer(builder, ring_stages(pipeline)));
  repeat_lead(ahead, lead);
  PUSH(arena, ahead->repeat->operands, build_select(builder, wraps, integer(builder, 0), next));
  PUSH(arena, ahead->repeat->operands, reading);
  PUSH(arena, *rebuilt, ahead->repeat);
}

static void rebuild_for_engine(Pipeline *pipeline, Lead lead) {
  Ahead *ahead = &pipeline->ahead;
  Builder *builder = ahead->builder;
  builder->region = ahead->loop->regions[0];
  builder->region->ops = (Ops){0};
  FOR_EACH (op, ahead->body) {
    append_op(builder, *op);
    if (*op == ahead->test) lead = run_ahead(ahead, lead);
  }
  FOR_EACH (copy, pipeline->copies)
    copy_by_engine(pipeline, copy, lead.running, &copy->refill);
  repeat_lead(ahead, lead);
  consume_rings(*builder, ahead->loop, pipeline->copies);
}

static void add_loop(Pipeline *pipeline, Lead lead) {
  Builder *builder = pipeline->ahead.builder;
  Builder outside = *builder;
  Op *loop = pipeline->ahead.loop;
  FOR_EACH (value, lead.carried)
    if (*value) *value = carry(builder, loop, *value);
  lead.running = carry(builder, loop, lead.running);
  if (pipeline->by_engine)
    rebuild_for_engine(pipeline, lead);
  else
    rebuild_for_threads(pipeline, lead);
  *builder = outside;
  append_op(builder, loop);
}

// Starts the inner loop's first copies for the outer iteration that `lead` is about to run.
static void start_outer_iteration(Pipeline *pipeline, Ahead *outer, Lead lead) {
  pipeline->ahead.outer = outer;
  start_ahead(pipeline, run_ahead(outer, lead).running, true);
  pipeline->ahead.outer = NULL;
}

static void add_flattened_loops(Pipeline *pipeline) {
  Ahead *outer = pipeline->ahead.outer;
  Builder *builder = outer->builder;
  Builder outside = *builder;
  Lead lead = first_lead(outer, truth(builder));
  start_outer_iteration(pipeline, outer, lead);
  Region *body = builder->region = outer->loop->regions[0];
  body->ops = (Ops){0};
  for (size_t i = 0; i < lead.carried.count; i++)
    if (lead.carried.items[i]) lead.carried.items[i] = body->arguments.items[i];
  FOR_EACH (op, outer->body) {
    if (*op != pipeline->ahead.loop) {
      PUSH(builder->job->arena, body->ops, *op);
      continue;
    }
    add_loop(pipeline, start_ahead(pipeline, lead.running, false));
    if (!pipeline->by_engine) {
      add_op(builder, OP_WAIT_COPIES, NULL, 0);
      add_op(builder, OP_PUBLISH, NULL, 0);
    }
    start_outer_iteration(pipeline, outer, run_ahead(outer, lead));
  }
  *builder = outside;
  append_op(builder, outer->loop);
}

static bool plan_flattening(Pipeliner *pipeliner, Pipeline *pipeline, Op *outer) {
  if (!outer->loop.flattens || pipeliner->builder.kernel->thrift >= FORGO_ENGINE_AND_FLATTENING) return false;
  FOR_EACH (op, outer->regions[0]->ops)
    if ((*op)->code == OP_LOOP) return plan_pipeline(pipeliner, pipeline, *op, outer);
  return false;
}

static void pipeline_region(Pipeliner *pipeliner, Region *region) {
  Builder *builder = &pipeliner->builder;
  Ops ops = take_ops(region);
  FOR_EACH (item, ops) {
    Op *op = *item;
    Pipeline pipeline;
    bool flattened = op->code == OP_LOOP && plan_flattening(pipeliner, &pipeline, op);
    if (!flattened && !(op->code == OP_LOOP && plan_pipeline(pipeliner, &pipeline, op, NULL))) {
      if (op->code == OP_LOOP || !op->regions[0]) pipeliner->has_written |= has_writes(op);
      FOR_REGIONS (child, op)
        pipeline_region(pipeliner, *child);
      PUSH(builder->job->arena, region->ops, op);
      continue;
    }
    builder->region = region;
    builder->at = op->at;
    hold_buffers(pipeliner, &pipeline);
    if (flattened)
      add_flattened_loops(&pipeline);
    else
      add_loop(&pipeline, start_ahead(&pipeline, truth(builder), true));
    builder->at = op->at;
    release_buffers(&pipeline);
    pipeliner->has_written |= has_writes(op);
  }
}

void pipeline_loads(Job *job, Kernel *kernel) {
  Pipeliner pipeliner = {
      {job, kernel}, values_feeding_products(job->arena, kernel, false), trace_origins(job->arena, kernel)};
  pipeline_region(&pipeliner, &kernel->body);
  PUSH_ALL(job->arena, pipeliner.start.ops, kernel->body.ops);
  kernel->body.ops = pipeliner.start.ops;
}
