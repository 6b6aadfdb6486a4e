// Readies matrix products for their hardware: fixes their layouts, and gives wgmma its operands in shared memory.
//
//                                %buffer = hold
//                                write %buffer, %b; fence_writes; publish
//   %c = dot %a, %b, %c0   =>    %running = dot wgmma %a, %buffer, %c0
//                                %c = await %running; release %buffer
#include "compiler/ir/builder.h"
#include "compiler/ir/matrix.h"
#include "compiler/passes/passes.h"

typedef struct {
  Builder builder;
  bool chained;       // Some product feeds another, as in attention.
  const bool *feeds;  // By value: it becomes the left operand of a product.
  int64_t held_bytes; // By the template, and by the pipelines around the current operation.
} Planner;

Value *hold_buffer(Builder *builder, int bytes) {
  Value *buffer = build(builder, OP_HOLD, (Type){{DTYPE_U8, SPACE_SHARED}}, NULL, 0);
  buffer->op->allocation.bytes = bytes;
  return buffer;
}

bool *values_feeding_products(Arena *arena, const Kernel *kernel, bool left_only) {
  bool *feeds = NEW_ARRAY(arena, bool, kernel->value_count);
  Ops ops = all_ops(arena, &kernel->body);
  for (size_t i = ops.count; i-- > 0;) {
    const Op *op = ops.items[i];
    // A broadcast over a third axis unpacks bytes, or spreads scales over their groups.
    bool unpacks = op->code == OP_BROADCAST && result_of(op)->type.shape.rank > 2;
    bool passes_on =
        op->results.count && feeds[result_of(op)->id] &&
        (has_trait(op, TRAIT_ELEMENTWISE) || op->code == OP_TRANSPOSE || op->code == OP_RESHAPE || unpacks);
    for (size_t k = 0; k < op->operands.count; k++)
      feeds[operand_of(op, k)->id] |= passes_on || (op->code == OP_DOT && k <= (left_only ? DOT_LEFT : DOT_RIGHT));
  }
  return feeds;
}

// wgmma transposes only 16-bit elements, and its narrowest swizzled panel is one step wide.
static bool suits_wgmma(const Matrix *matrix, DotOperand operand) {
  return panel_bytes(matrix) >= STEP_BYTES &&
         (matrix->inner_axis == 1 - (int)operand || dtype_bytes(matrix->dtype) == 2);
}

const Op *source_of(const Value *value, bool *transposed) {
  for (*transposed = false; value->op->code == OP_TRANSPOSE && value->type.shape.rank == 2;
       value = operand_of(value->op, 0))
    *transposed ^= value->op->order[0];
  return value->op;
}

static bool use_staged(Arena *arena, Op *dot, Product *product, DotOperand operand) {
  bool transposed;
  const Op *source = source_of(operand_of(dot, operand), &transposed);
  if (source->code != OP_READ) return false;
  // What the template has loaded from a shared tile may no longer be there.
  if (is_shared_tile(source->matrix) && !product->shared[operand]) return false;
  Matrix matrix = *source->matrix;
  matrix.shape = operand_of(dot, operand)->type.shape;
  matrix.inner_axis ^= transposed;
  if (product->engine == ENGINE_WGMMA && !suits_wgmma(&matrix, operand)) return false;
  product->staged[operand] = arena_copy(arena, &matrix, sizeof matrix);
  dot->operands.items[operand] = operand_of(source, 0);
  return true;
}

static const Matrix *plan_matrix(Builder *builder, const Op *dot, DotOperand operand) {
  bool transposed;
  const Op *source = source_of(operand_of(dot, operand), &transposed);
  Matrix matrix = {operand_of(dot, operand)->type.shape, !transposed, dot->product->dtype};
  if (source->code == OP_LOAD)
    matrix.inner_axis = (best_coalescing(source, builder->kernel->threads).axis != 0) ^ transposed;
  else if (matrix.shape.rank == 2)
    follow_narrow_source(builder->kernel, operand_of(dot, operand), &matrix);
  if (dot->product->engine == ENGINE_WGMMA && !suits_wgmma(&matrix, operand)) matrix.inner_axis = 1 - (int)operand;
  return arena_copy(builder->job->arena, &matrix, sizeof matrix);
}

// Writes each operand that has a matrix into one buffer and replaces it with its address. Gives the buffer, or null.
static Value *write_operands(Builder *builder, Op *dot, const Matrix *matrices[2]) {
  int offsets[3] = {0};
  for (int i = DOT_LEFT; i <= DOT_RIGHT; i++)
    offsets[i + 1] = offsets[i] + (matrices[i] ? matrix_bytes(matrices[i]) : 0);
  if (!offsets[2]) return NULL;
  Value *buffer = hold_buffer(builder, offsets[2]);
  for (int i = DOT_LEFT; i <= DOT_RIGHT; i++) {
    if (!matrices[i]) continue;
    Value *start =
        build_binary(builder, OP_OFFSET, buffer, build_constant(builder, scalar_type(DTYPE_I32), offsets[i]));
    add_op(builder, OP_WRITE, OPERANDS(start, operand_of(dot, i)))->matrix = matrices[i];
    dot->operands.items[i] = start;
  }
  if (dot->product->engine == ENGINE_WGMMA) add_op(builder, OP_FENCE_WRITES, NULL, 0);
  add_op(builder, OP_PUBLISH, NULL, 0);
  return buffer;
}

// A thread needs whole rows and columns, too many to keep. Read from a buffer just before, they pass through registers.
static void plan_plain(Builder *builder, Op *dot) {
  enum { MOST_BYTES = 32 * 1024 };
  const Matrix *matrices[2] = {0};
  for (int i = DOT_LEFT; i <= DOT_RIGHT && result_of(dot)->type.shape.rank == 2; i++) {
    bool transposed;
    const Matrix *matrix = plan_matrix(builder, dot, i);
    if (source_of(operand_of(dot, i), &transposed)->code != OP_READ && matrix_bytes(matrix) <= MOST_BYTES)
      matrices[i] = matrix;
  }
  Value *held = write_operands(builder, dot, matrices);
  for (int i = DOT_LEFT; i <= DOT_RIGHT; i++) {
    if (!matrices[i]) continue;
    Value **operand = &dot->operands.items[i];
    *operand = build(builder, OP_READ, (Type){{matrices[i]->dtype}, matrices[i]->shape}, operand, 1);
    (*operand)->op->matrix = matrices[i];
  }
  append_op(builder, dot);
  if (held) add_op(builder, OP_RELEASE, OPERANDS(held));
}

// Whether a product by multiply-adds is large, and its operands fit shared memory. A smaller one is written out in
// full, since at 2048 multiplications a thread the loop can be 8 % slower.
static bool suits_loop(const Planner *planner, const Op *dot) {
  enum { LEAST_MULTIPLICATIONS = 4096, SPARE_BYTES = 4 * 1024 };
  int depth = dot->product->depth;
  if (result_of(dot)->type.shape.rank != 2 || depth <= LOOPED_DEPTH ||
      (int64_t)held_by(dot->layout) * depth < LEAST_MULTIPLICATIONS)
    return false;
  int64_t bytes = planner->held_bytes + SPARE_BYTES;
  for (int i = DOT_LEFT; i <= DOT_RIGHT; i++) {
    bool transposed;
    const Op *source = source_of(operand_of(dot, i), &transposed);
    if (source->code != OP_READ || (is_shared_tile(source->matrix) && !dot->product->shared[i]))
      bytes += matrix_bytes(&(Matrix){operand_of(dot, i)->type.shape, 0, dot->product->dtype});
  }
  return bytes <= (int64_t)target_shared_limit(planner->builder.kernel->request->target);
}

static void plan_looped(Builder *builder, Op *dot) {
  Product *product = dot->product;
  const Matrix *matrices[2] = {0};
  for (int i = DOT_LEFT; i <= DOT_RIGHT; i++)
    if (!use_staged(builder->job->arena, dot, product, i))
      product->staged[i] = matrices[i] = plan_matrix(builder, dot, i);
  Value *held = write_operands(builder, dot, matrices);
  dot->layout = looped_layout(builder->kernel, product->staged);
  append_op(builder, dot);
  if (held) add_op(builder, OP_RELEASE, OPERANDS(held));
}

// A left operand may stay in registers, which is best unless it has only just been loaded.
static bool is_freshly_loaded(const Builder *builder, const Value *tile) {
  enum { RECENT = 256 };
  bool transposed;
  const Op *source = source_of(tile, &transposed);
  Ops ops = builder->region->ops;
  for (size_t i = ops.count > RECENT ? ops.count - RECENT : 0; i < ops.count; i++)
    if (ops.items[i] == source) return source->code == OP_LOAD;
  return false;
}

static Value *stage_for_wgmma(Builder *builder, Op *dot, Product *product) {
  const Matrix *matrices[2] = {0};
  for (int i = DOT_LEFT; i <= DOT_RIGHT; i++)
    if (!use_staged(builder->job->arena, dot, product, i) &&
        (i == DOT_RIGHT || is_freshly_loaded(builder, operand_of(dot, i))))
      product->staged[i] = matrices[i] = plan_matrix(builder, dot, i);
  return write_operands(builder, dot, matrices);
}

static void await_all(Builder *builder, Ops *awaits) {
  PUSH_ALL(builder->job->arena, builder->region->ops, *awaits);
  awaits->count = 0;
}

static bool must_await(const Op *op, Ops awaits) {
  bool needs = !has_trait(op, TRAIT_PURE) && op->code != OP_READ && op->code != OP_DOT;
  FOR_EACH (await, awaits)
    FOR_EACH (operand, op->operands)
      needs |= (*operand)->op == *await;
  return needs;
}

// The product's result moves to an OP_AWAIT, which comes after any copies that follow so that they overlap with it. One
// that reads only a pipeline's buffers runs on beside the next products.
static Op **plan_wgmma(Builder *builder, Op **position, Ops *awaits) {
  Arena *arena = builder->job->arena;
  Op *dot = *position;
  Op *await = new_op(builder, OP_AWAIT);
  Product *product = dot->product;
  Value *held = stage_for_wgmma(builder, dot, product);
  await->results = dot->results;
  await->layout = dot->layout;
  result_of(await)->op = await;
  dot->results = (Values){0};
  PUSH(arena, await->operands, add_result(builder, dot, result_of(await)->type));
  append_op(builder, dot);
  for (int left = product->overlapped; left > 0; left--)
    append_op(builder, *++position);
  PUSH(arena, *awaits, await);
  if (held || !product->staged[DOT_LEFT]) await_all(builder, awaits);
  if (held) add_op(builder, OP_RELEASE, OPERANDS(held));
  return position;
}

// The template counts these in its waits, so each must be one group of wgmma that needs no buffer of the compiler's.
static void plan_asynchronous(Builder *builder, Op *dot) {
  Arena *arena = builder->job->arena;
  if (dot->product->engine != ENGINE_WGMMA)
    fail(builder->job, dot->at, "tc.async_dot needs 64 rows, 8 columns, 32 bytes of depth and a type that wgmma takes");
  use_staged(arena, dot, dot->product, DOT_LEFT);
  if (!use_staged(arena, dot, dot->product, DOT_RIGHT))
    fail(builder->job, dot->at,
         "wgmma cannot read this right operand in place: its rows need 32 bytes, and unless its elements have 16 bits "
         "it must be the transposition of a tile [N, K] of the left operand's type");
  append_op(builder, dot);
}

Engine engine_of(const Kernel *kernel, const Op *dot) {
  const Product *product = dot->product;
  if (product->exact) return ENGINE_PLAIN;
  return choose_engine(kernel, result_of(dot)->type.shape, product->depth, product->dtype);
}

static void choose_hardware(const Planner *planner, Op *dot) {
  const Kernel *kernel = planner->builder.kernel;
  Product *product = dot->product;
  Shape shape = result_of(dot)->type.shape;
  product->engine = engine_of(kernel, dot);
  dot->layout = accumulator_layout(kernel, product->engine, shape, planner->chained);
  if (product->engine == ENGINE_MMA) shift_fragments(kernel, dot, planner->feeds[result_of(dot)->id]);
}

static void plan_region(Planner *planner, Region *region) {
  Builder *builder = &planner->builder;
  Ops ops = take_ops(region);
  Ops awaits = {0};
  FOR_EACH (position, ops) {
    Op *op = *position;
    FOR_REGIONS (child, op)
      plan_region(planner, *child);
    builder->region = region;
    builder->at = op->at;
    if (must_await(op, awaits)) await_all(builder, &awaits);
    if (op->code == OP_HOLD || op->code == OP_SHARED) planner->held_bytes += op->allocation.bytes;
    if (op->code == OP_RELEASE) planner->held_bytes -= operand_of(op, 0)->op->allocation.bytes;
    if (op->code == OP_DOT) choose_hardware(planner, op);
    if (op->code == OP_DOT && op->product->asynchronous && has_wgmma(builder->kernel))
      plan_asynchronous(builder, op);
    else if (op->code == OP_DOT && op->product->engine == ENGINE_WGMMA)
      position = plan_wgmma(builder, position, &awaits);
    else if (op->code == OP_DOT && op->product->engine == ENGINE_PLAIN && suits_loop(planner, op))
      plan_looped(builder, op);
    else if (op->code == OP_DOT && op->product->engine == ENGINE_PLAIN)
      plan_plain(builder, op);
    else if (op->code == OP_LOOP)
      add_overlapping_loop(*builder, op);
    else
      append_op(builder, op);
  }
  await_all(builder, &awaits);
}

void plan_products(Job *job, Kernel *kernel) {
  Planner planner = {{job, kernel}, .held_bytes = kernel->ring_bytes};
  planner.feeds = values_feeding_products(job->arena, kernel, true);
  Ops ops = all_ops(job->arena, &kernel->body);
  bool has_products = false;
  FOR_EACH (op, ops) {
    if ((*op)->code != OP_DOT) continue;
    has_products = true;
    // A template that waits for its own products is written for wgmma, whose warps have whole rows.
    planner.chained |= (*op)->product->asynchronous;
    planner.chained |= planner.feeds[result_of(*op)->id];
  }
  if (!has_products) return;
  plan_region(&planner, &kernel->body);
  remove_dead_code(job, kernel);
  infer_facts(job, kernel);
}
