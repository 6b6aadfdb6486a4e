// Runs a loop's loads ahead of its matrix products, as asynchronous copies into a ring of buffers.
//
// Whatever computes the loop's test and those loads' addresses is copied, with its own carried values, and runs
// `stages - 1` iterations early: first before the loop, then once in each iteration. The loads become reads of shared
// memory.
//
// A loop is left alone if it stores to a tensor that those loads read, has atomics, barriers or a second way out, or
// computes an address from anything but arithmetic and other loads. What it loads early and what it stores are taken
// not to overlap, and the kernel's `disjoint` says so to whoever launches it.
//
//                                copy %p[0]; copy %p[1]
//   loop (%k)                    loop (%k)
//     %a = load %p[k]      =>      wait_copies; publish
//     dot %a, ...                  dot (read stage k), ...
//                                  copy %p[k + 2]
#include "compiler/ir/builder.h"
#include "compiler/ir/matrix.h"
#include "compiler/passes/passes.h"

#include <limits.h>

enum { USUAL_STAGES = 3, SPARE_BYTES = 16 * 1024 };

typedef struct {
  Op *load;
  const Matrix *matrix;
  int offset; // In a stage's buffer.
} Copy;

typedef struct {
  Builder builder;
  const bool *feeds_product;
  const Origins *origins;
  Op *loop, *test, *repeat;
  Origins written;
  bool *inside, *early; // By value: defined in the loop's body; needed ahead of time.
  Value **clones;
  VECTOR(Copy) copies;
  int stages, stage_bytes;
  Value *buffers;
} Pipeline;

// What runs ahead, between two iterations.
typedef struct {
  Values carried; // For each of the loop's arguments, or null.
  Value *running;
} Lead;

static Region *body_of(const Pipeline *pipeline) {
  return pipeline->loop->regions[0];
}

// The branch that a counted loop starts with.
static bool is_test(const Op *op, const Op *loop) {
  return op->code == OP_IF && op->regions[0]->ops.count == 1 && op->regions[0]->ops.items[0]->target == op &&
         op->regions[1]->ops.items[op->regions[1]->ops.count - 1]->target == loop;
}

static bool has_simple_form(Pipeline *pipeline) {
  Ops body = body_of(pipeline)->ops;
  Ops all = all_ops(pipeline->builder.job->arena, body_of(pipeline));
  Op **first = body.items, **end = body.items + body.count;
  while (first < end && has_trait(*first, TRAIT_PURE))
    first++;
  if (first == end || !is_test(*first, pipeline->loop) || end[-1]->code != OP_REPEAT) return false;
  pipeline->test = *first;
  pipeline->repeat = end[-1];
  int ways_out = 0;
  FOR_EACH (op, all) {
    bool target_inside = false;
    if ((*op)->target)
      FOR_EACH (other, all)
        target_inside |= *other == (*op)->target;
    ways_out += (*op)->target && !target_inside;
    if ((*op)->code == OP_DOT && (*op)->product->asynchronous) return false;
    if ((*op)->code == OP_STORE)
      pipeline->written |= pipeline->origins[operand_of(*op, ACCESS_POINTER)->id];
    else if (!has_trait(*op, TRAIT_REMOVABLE) && !is_jump(*op) && (*op)->code != OP_IF && (*op)->code != OP_SCOPE)
      return false;
  }
  return ways_out == 2;
}

static bool may_load_early(const Pipeline *pipeline, const Op *op) {
  if (op->code != OP_LOAD || is_volatile(op)) return false;
  Origins read = pipeline->origins[operand_of(op, ACCESS_POINTER)->id];
  return !pipeline->written || !((read | pipeline->written) & UNKNOWN_ORIGIN || read & pipeline->written);
}

// The iterations of a loop that counts up over a known distance, or else INT_MAX.
static int64_t known_iterations(const Pipeline *pipeline) {
  const Op *test = operand_of(pipeline->test, 0)->op;
  Values arguments = body_of(pipeline)->arguments;
  for (size_t i = 0; test->code == OP_LESS && i < arguments.count; i++) {
    const Value *start = operand_of(pipeline->loop, i);
    const Value *stop = operand_of(test, 1);
    const Op *next = operand_of(pipeline->repeat, i)->op;
    if (arguments.items[i] != operand_of(test, 0) || next->code != OP_ADD || !is_constant(operand_of(next, 1)))
      continue;
    bool relative = stop->op->code == OP_ADD && operand_of(stop->op, 0) == start;
    const Value *end = relative ? operand_of(stop->op, 1) : stop;
    if (!is_constant(end) || !(relative || is_constant(start))) break;
    int64_t step = operand_of(next, 1)->op->bits, distance;
    if (step <= 0 || __builtin_sub_overflow(end->op->bits, relative ? 0 : start->op->bits, &distance)) break;
    return distance / step + (distance % step > 0);
  }
  return INT_MAX;
}

// Marks what `value` depends on in the loop, and says whether all of it can run early.
static bool mark_early(Pipeline *pipeline, Value *value) {
  Values pending = {0};
  PUSH(pipeline->builder.job->arena, pending, value);
  while (pending.count) {
    value = pending.items[--pending.count];
    if (!pipeline->inside[value->id] || pipeline->early[value->id]) continue;
    pipeline->early[value->id] = true;
    const Op *op = value->op;
    if (op != pipeline->loop && !has_trait(op, TRAIT_PURE) && !may_load_early(pipeline, op)) return false;
    for (size_t i = 0; i < op->operands.count; i++)
      if (op != pipeline->loop || body_of(pipeline)->arguments.items[i] == value)
        PUSH(pipeline->builder.job->arena, pending, operand_of(op == pipeline->loop ? pipeline->repeat : op, i));
  }
  return true;
}

// A copy fills with zeros where its mask is off.
static void consider_load(Pipeline *pipeline, Op *load) {
  Type type = result_of(load)->type;
  bool fills_with_zero =
      is_constant_bits(operand_of(load, ACCESS_VALUE), 0) || is_constant_bits(operand_of(load, ACCESS_MASK), 1);
  if (!pipeline->feeds_product[result_of(load)->id] || type.shape.rank != 2 || !fills_with_zero ||
      !may_load_early(pipeline, load) || operand_of(load, ACCESS_POINTER)->type.element.space != SPACE_GLOBAL)
    return;
  int axis = best_coalescing(load, pipeline->builder.kernel->threads).axis;
  if (axis < 0 || element_bytes(type.element) << widest_access(load, axis) < NARROWEST_COPY) return;
  Matrix *matrix = NEW_WITH(pipeline->builder.job->arena, Matrix, type.shape, axis, type.element.dtype);
  PUSH(pipeline->builder.job->arena, pipeline->copies, (Copy){load, matrix, pipeline->stage_bytes});
  pipeline->stage_bytes += matrix_bytes(matrix);
}

static bool choose_copies(Pipeline *pipeline) {
  const Kernel *kernel = pipeline->builder.kernel;
  Arena *arena = pipeline->builder.job->arena;
  bool has_product = false;
  FOR_EACH (op, body_of(pipeline)->ops)
    has_product |= (*op)->code == OP_LOAD && pipeline->feeds_product[result_of(*op)->id];
  if (!has_product || !has_simple_form(pipeline)) return false;
  FOR_EACH (op, body_of(pipeline)->ops)
    if ((*op)->code == OP_LOAD) consider_load(pipeline, *op);
  if (!pipeline->copies.count) return false;
  pipeline->inside = NEW_ARRAY(arena, bool, kernel->value_count);
  pipeline->early = NEW_ARRAY(arena, bool, kernel->value_count);
  pipeline->clones = NEW_ARRAY(arena, Value *, kernel->value_count);
  FOR_EACH (argument, body_of(pipeline)->arguments)
    pipeline->inside[(*argument)->id] = true;
  FOR_EACH (op, body_of(pipeline)->ops)
    FOR_EACH (result, (*op)->results)
      pipeline->inside[(*result)->id] = true;
  bool possible = mark_early(pipeline, operand_of(pipeline->test, 0));
  FOR_EACH (copy, pipeline->copies)
    possible = possible && mark_early(pipeline, operand_of(copy->load, ACCESS_POINTER)) &&
               mark_early(pipeline, operand_of(copy->load, ACCESS_MASK));
  int wanted = pipeline->loop->loop.stages;
  if (!wanted) wanted = kernel->request->num_stages ? kernel->request->num_stages : USUAL_STAGES;
  int most = (int)(kernel->request->target->shared_limit - SPARE_BYTES) / pipeline->stage_bytes;
  if (most > known_iterations(pipeline)) most = (int)known_iterations(pipeline);
  pipeline->stages = wanted < most ? wanted : most;
  return possible && pipeline->stages > 1;
}

static void assume_disjoint(Pipeline *pipeline, const Op *load) {
  Kernel *kernel = pipeline->builder.kernel;
  Origins read = pipeline->origins[operand_of(load, ACCESS_POINTER)->id];
  const Binding **parameters = kernel->parameters.items, *first = kernel->request->bindings.items;
  for (size_t source = 0; source < kernel->parameters.count; source++) {
    for (size_t target = 0; read & parameter_origin(source) && target < kernel->parameters.count; target++) {
      bool are_tensors = parameters[source]->kind == BINDING_POINTER && parameters[target]->kind == BINDING_POINTER;
      PointerPair pair = {parameters[source] - first, parameters[target] - first};
      bool known = false;
      FOR_EACH (other, kernel->disjoint)
        known |= other->read == pair.read && other->written == pair.written;
      if (are_tensors && !known && pipeline->written & parameter_origin(target))
        PUSH(pipeline->builder.job->arena, kernel->disjoint, pair);
    }
  }
}

static Value *clone_of(const Pipeline *pipeline, Value *value) {
  return pipeline->inside[value->id] ? pipeline->clones[value->id] : value;
}
static Value *integer(Builder *builder, int number) {
  return build_constant(builder, scalar_type(DTYPE_I32), number);
}

// Past the loop's last iteration nothing is read.
static Value *running_mask(Pipeline *pipeline, const Op *load, Value *running) {
  Value *mask = clone_of(pipeline, operand_of(load, ACCESS_MASK));
  return build_binary(&pipeline->builder, OP_AND, mask, build_broadcast(&pipeline->builder, running, mask->type.shape));
}

static void clone_op(Pipeline *pipeline, const Op *op, Value *running) {
  Builder *builder = &pipeline->builder;
  Op *clone = new_op(builder, op->code);
  *clone = *op;
  clone->operands = clone->results = (Values){0};
  clone->speculative = true;
  for (size_t i = 0; i < op->operands.count; i++) {
    bool is_mask = op->code == OP_LOAD && i == ACCESS_MASK;
    PUSH(builder->job->arena, clone->operands,
         is_mask ? running_mask(pipeline, op, running) : clone_of(pipeline, operand_of(op, i)));
  }

  FOR_EACH (result, op->results)
    pipeline->clones[(*result)->id] = add_result(builder, clone, (*result)->type);
  PUSH(builder->job->arena, builder->region->ops, clone);
}

static Value *buffer_at(Pipeline *pipeline, Value *stage, const Copy *copy) {
  Builder *builder = &pipeline->builder;
  Value *start = build_binary(builder, OP_MULTIPLY, stage, integer(builder, pipeline->stage_bytes));
  return build_binary(builder, OP_OFFSET, pipeline->buffers,
                      build_binary(builder, OP_ADD, start, integer(builder, copy->offset)));
}

// One early iteration, whose copies go to the buffers of `stage`.
static Lead run_ahead(Pipeline *pipeline, Ops body, Lead lead, Value *stage) {
  Builder *builder = &pipeline->builder;
  for (size_t i = 0; i < lead.carried.count; i++)
    pipeline->clones[body_of(pipeline)->arguments.items[i]->id] = lead.carried.items[i];
  FOR_EACH (op, body) {
    bool early = false;
    FOR_EACH (result, (*op)->results)
      early |= pipeline->early[(*result)->id];
    if (early) clone_op(pipeline, *op, lead.running);
    if (*op == pipeline->test)
      lead.running = build_binary(builder, OP_AND, lead.running, clone_of(pipeline, operand_of(*op, 0)));
  }
  FOR_EACH (copy, pipeline->copies) {
    builder->at = copy->load->at;
    Value *mask = running_mask(pipeline, copy->load, lead.running);
    Value *buffer = buffer_at(pipeline, stage, copy);
    add_op(builder, OP_COPY, OPERANDS(clone_of(pipeline, operand_of(copy->load, ACCESS_POINTER)), mask, buffer))
        ->matrix = copy->matrix;
  }
  add_op(builder, OP_COMMIT_COPIES, NULL, 0);
  Lead next = {.running = lead.running};
  for (size_t i = 0; i < lead.carried.count; i++)
    PUSH(builder->job->arena, next.carried,
         lead.carried.items[i] ? clone_of(pipeline, operand_of(pipeline->repeat, i)) : NULL);
  return next;
}

// Makes the loop carry one more value, and gives its argument.
static Value *carry(Pipeline *pipeline, Value *initial) {
  Value *argument = new_value(&pipeline->builder, initial->type, pipeline->loop);
  PUSH(pipeline->builder.job->arena, pipeline->loop->operands, initial);
  PUSH(pipeline->builder.job->arena, body_of(pipeline)->arguments, argument);
  return argument;
}

static Lead start_ahead(Pipeline *pipeline) {
  Builder *builder = &pipeline->builder;
  FOR_EACH (copy, pipeline->copies)
    assume_disjoint(pipeline, copy->load);
  FOR_EACH (op, body_of(pipeline)->ops)
    if ((*op)->code == OP_LOAD && pipeline->early[result_of(*op)->id]) assume_disjoint(pipeline, *op);
  pipeline->buffers = hold_buffer(builder, pipeline->stages * pipeline->stage_bytes);
  Lead lead = {.running = build_constant(builder, scalar_type(DTYPE_BOOL), true)};
  for (size_t i = 0; i < pipeline->loop->operands.count; i++)
    PUSH(builder->job->arena, lead.carried,
         pipeline->early[body_of(pipeline)->arguments.items[i]->id] ? operand_of(pipeline->loop, i) : NULL);
  for (int stage = 0; stage < pipeline->stages - 1; stage++)
    lead = run_ahead(pipeline, body_of(pipeline)->ops, lead, integer(builder, stage));
  FOR_EACH (value, lead.carried)
    if (*value) *value = carry(pipeline, *value);
  lead.running = carry(pipeline, lead.running);
  return lead;
}

// The load's result now comes from its buffer.
static void read_from_buffer(Pipeline *pipeline, const Copy *copy, Value *stage) {
  Op *read = add_op(&pipeline->builder, OP_READ, OPERANDS(buffer_at(pipeline, stage, copy)));
  read->matrix = copy->matrix;
  read->results = copy->load->results;
  result_of(read)->op = read;
}

// The new copies come right after the first product, which counts them so that it can run while they are issued. They
// go to the stage that the last iteration read, which the barrier has freed.
static void rebuild_body(Pipeline *pipeline, Lead lead, Value *reading, Value *writing) {
  Builder *builder = &pipeline->builder;
  Arena *arena = builder->job->arena;
  Ops body = body_of(pipeline)->ops;
  builder->region = body_of(pipeline);
  Ops *rebuilt = &builder->region->ops;
  *rebuilt = (Ops){0};
  Op **first_product = body.items + body.count - 2;
  for (Op **op = first_product; op >= body.items; op--)
    if ((*op)->code == OP_DOT) first_product = op;
  for (Op **op = body.items; *op != pipeline->repeat; op++) {
    const Copy *staged = NULL;
    FOR_EACH (copy, pipeline->copies)
      if (copy->load == *op) staged = copy;
    if (staged)
      read_from_buffer(pipeline, staged, reading);
    else
      PUSH(arena, *rebuilt, *op);
    // Like CUTLASS and Triton, this puts no proxy fence between finished copies and wgmma. One would slow a large
    // product by 8 %.
    if (*op == pipeline->test) {
      add_op(builder, OP_WAIT_COPIES, NULL, 0)->pending = pipeline->stages - 2;
      add_op(builder, OP_PUBLISH, NULL, 0);
    }
    if (op != first_product) continue;
    size_t before = rebuilt->count;
    lead = run_ahead(pipeline, body, lead, writing);
    if ((*op)->code == OP_DOT) (*op)->product->overlapped = (int)(rebuilt->count - before);
  }
  Value *next = build_binary(builder, OP_ADD, reading, integer(builder, 1));
  Value *wraps = build_binary(builder, OP_EQUAL, next, integer(builder, pipeline->stages));
  FOR_EACH (value, lead.carried)
    if (*value) PUSH(arena, pipeline->repeat->operands, *value);
  PUSH(arena, pipeline->repeat->operands, lead.running);
  PUSH(arena, pipeline->repeat->operands, build_select(builder, wraps, integer(builder, 0), next));
  PUSH(arena, pipeline->repeat->operands, reading);
  PUSH(arena, *rebuilt, pipeline->repeat);
}

static void pipeline_region(const Pipeline *blank, Region *region) {
  Builder builder = blank->builder;
  Ops ops = region->ops;
  region->ops = (Ops){0};
  FOR_EACH (op, ops) {
    builder.region = region;
    builder.at = (*op)->at;
    Pipeline pipeline = {builder, blank->feeds_product, blank->origins, *op};
    bool pipelined = (*op)->code == OP_LOOP && choose_copies(&pipeline);
    if (pipelined) {
      Lead lead = start_ahead(&pipeline);
      Value *reading = carry(&pipeline, integer(&builder, 0));
      rebuild_body(&pipeline, lead, reading, carry(&pipeline, integer(&builder, pipeline.stages - 1)));
    }
    for (int i = 0; !pipelined && i < 2 && (*op)->regions[i]; i++)
      pipeline_region(blank, (*op)->regions[i]);
    PUSH(builder.job->arena, region->ops, *op);
    if (!pipelined) continue;
    add_op(&builder, OP_WAIT_COPIES, NULL, 0);
    add_op(&builder, OP_RELEASE, OPERANDS(pipeline.buffers));
  }
}

void pipeline_loads(Job *job, Kernel *kernel) {
  Pipeline blank = {
      {job, kernel}, values_feeding_products(job->arena, kernel, false), trace_origins(job->arena, kernel)};
  pipeline_region(&blank, &kernel->body);
}
