// Readies matrix products for their hardware: fixes their layouts, and gives wgmma its operands in shared memory.
#include "ir/builder.h"
#include "ir/matrix.h"
#include "layout/passes.h"

typedef struct {
  Builder builder;
  bool chained; // Some product feeds another, as in attention.
} Planner;

Op *add_ptx(Builder *builder, const char *text) {
  Op *op = add_op(builder, OP_VOLATILE_PTX, NULL, 0);
  op->text = text, op->constraints = "";
  return op;
}

Value *hold_buffer(Builder *builder, int bytes) {
  Value *buffer = build(builder, OP_HOLD, (Type){{DTYPE_U8, SPACE_SHARED}}, NULL, 0);
  buffer->op->number = bytes;
  return buffer;
}

void publish_buffers(Builder *builder, bool for_wgmma) {
  if (for_wgmma) add_ptx(builder, "fence.proxy.async.shared::cta;");
  add_op(builder, OP_BARRIER, NULL, 0);
}

bool *values_feeding_products(Arena *arena, const Kernel *kernel, bool left_only) {
  bool *feeds = NEW_ARRAY(arena, bool, kernel->value_count);
  Ops ops = all_ops(arena, &kernel->body);
  for (size_t i = ops.count; i-- > 0;) {
    const Op *op = ops.items[i];
    bool passes_on = op->results.count && feeds[result_of(op)->id] &&
                     (has_trait(op, TRAIT_ELEMENTWISE) || op->code == OP_TRANSPOSE || op->code == OP_RESHAPE);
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

// Follows an operand back through transpositions, and says whether they add up to one.
static const Op *source_of(const Value *value, bool *transposed) {
  for (*transposed = false; value->op->code == OP_TRANSPOSE && value->type.shape.rank == 2;
       value = operand_of(value->op, 0))
    *transposed ^= value->op->table[0];
  return value->op;
}

static bool use_staged(Arena *arena, Op *dot, Product *product, DotOperand operand) {
  bool transposed;
  const Op *source = source_of(operand_of(dot, operand), &transposed);
  if (source->code != OP_READ) return false;
  Matrix matrix = {operand_of(dot, operand)->type.shape, source->matrix->inner_axis ^ transposed, product->dtype};
  if (!suits_wgmma(&matrix, operand)) return false;
  product->staged[operand] = arena_copy(arena, &matrix, sizeof matrix);
  dot->operands.items[operand] = operand_of(source, 0);
  return true;
}

static Value *stage_right(Builder *builder, Op *dot, Product *product) {
  Value *tile = operand_of(dot, DOT_RIGHT);
  bool transposed;
  const Op *source = source_of(tile, &transposed);
  Matrix matrix = {tile->type.shape, !transposed, product->dtype};
  if (source->code == OP_LOAD)
    matrix.inner_axis = (best_coalescing(source, builder->kernel->threads).axis != 0) ^ transposed;
  if (!suits_wgmma(&matrix, DOT_RIGHT)) matrix.inner_axis = 0;
  Value *buffer = dot->operands.items[DOT_RIGHT] = hold_buffer(builder, matrix_bytes(&matrix));
  add_op(builder, OP_WRITE, OPERANDS(buffer, tile))->matrix = product->staged[DOT_RIGHT] =
      arena_copy(builder->job->arena, &matrix, sizeof matrix);
  publish_buffers(builder, true);
  return buffer;
}

// The product's result moves to an OP_AWAIT, which comes after any copies that follow so that they overlap with it.
static Op **plan_wgmma(Builder *builder, Op **position) {
  Arena *arena = builder->job->arena;
  Op *dot = *position, *await = new_op(builder, OP_AWAIT);
  Product *product = arena_copy(arena, dot->product, sizeof *product);
  dot->product = product;
  use_staged(arena, dot, product, DOT_LEFT);
  Value *held = use_staged(arena, dot, product, DOT_RIGHT) ? NULL : stage_right(builder, dot, product);
  await->results = dot->results, await->layout = dot->layout;
  result_of(await)->op = await;
  dot->results = (Values){0};
  PUSH(arena, await->operands, add_result(builder, dot, result_of(await)->type));
  PUSH(arena, builder->region->ops, dot);
  for (int64_t left = dot->number; left > 0; left--) PUSH(arena, builder->region->ops, *++position);
  PUSH(arena, builder->region->ops, await);
  if (held) add_op(builder, OP_RELEASE, OPERANDS(held));
  return position;
}

static void plan_region(Planner *planner, Region *region) {
  Builder *builder = &planner->builder;
  Ops ops = region->ops;
  region->ops = (Ops){0};
  FOR_EACH (position, ops) {
    Op *op = *position;
    for (int i = 0; i < 2 && op->regions[i]; i++) plan_region(planner, op->regions[i]);
    builder->region = region, builder->at = op->at;
    if (op->code == OP_DOT)
      op->layout =
          accumulator_layout(builder->kernel, op->product->engine, result_of(op)->type.shape, planner->chained);
    if (op->code == OP_DOT && op->product->engine == ENGINE_WGMMA)
      position = plan_wgmma(builder, position);
    else
      PUSH(builder->job->arena, region->ops, op);
  }
}

void plan_products(Job *job, Kernel *kernel) {
  Planner planner = {{job, kernel}};
  const bool *feeds_left = values_feeding_products(job->arena, kernel, true);
  Ops ops = all_ops(job->arena, &kernel->body);
  FOR_EACH (op, ops) planner.chained |= (*op)->code == OP_DOT && feeds_left[result_of(*op)->id];
  plan_region(&planner, &kernel->body);
}
