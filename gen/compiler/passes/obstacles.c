// For remarks: notes on each load in a loop what would keep it out of a pipeline, while the loop is as it was written.
//
// It asks the questions that pipeline.c and rings.c ask, in words. A load that they take never shows its note.
#include "compiler/passes/rings.h"

typedef struct {
  Builder builder;
  const Origins *origins;
  const bool *feeds_product;
} Surveyor;

static const char *obstacle_in_op(const Op *op) {
  if (op->code == OP_LOOP) return "the loop holds another loop";
  if (op->code == OP_ATOMIC) return "the loop has an atomic operation";
  if (op->code == OP_BARRIER) return "the loop has a barrier";
  if (op->code == OP_PRINT || op->code == OP_ASSERT) return "the loop prints or asserts";
  if (op->code == OP_DOT && op->product->asynchronous) return "the loop has an asynchronous product";
  if (has_trait(op, TRAIT_PTX) && !has_trait(op, TRAIT_PURE)) return "the loop has inline PTX with side effects";
  bool is_plain = has_trait(op, TRAIT_REMOVABLE) || is_jump(op) || op->regions[0] || op->code == OP_STORE;
  return is_plain || op->code == OP_BOX ? NULL : "the loop has operations of the group level";
}

static const char *obstacle_in_form(Arena *arena, const Op *loop) {
  Ops ops = all_ops(arena, loop->regions[0]);
  FOR_EACH (op, ops)
    if (obstacle_in_op(*op)) return arena_format(arena, "%s, on line %d", obstacle_in_op(*op), (*op)->at.line);
  return "the loop has a `break`, a `continue` or a `return`, or a test that reads memory";
}

static const char *obstacle_in_access(const Ahead *ahead, const Op *load) {
  const Kernel *kernel = ahead->builder->kernel;
  Type type = result_of(load)->type;
  if (!contains_op(ahead->body, load)) return "it stands in a branch";
  if (is_volatile(load)) return "it is volatile";
  if (!may_load_early(ahead, load)) return "the loop stores to memory that it may read";
  if (type.shape.rank != 2) return "its tile has not two dimensions";
  if (engine_can_serve(kernel, load)) return NULL;
  if (!is_constant_bits(operand_of(load, ACCESS_VALUE), 0) && !is_constant_bits(operand_of(load, ACCESS_MASK), 1))
    return "its `other` is not 0";
  if (operand_of(load, ACCESS_POINTER)->type.element.space != SPACE_GLOBAL) return "it does not read global memory";
  int axis = best_coalescing(load, kernel->threads).axis;
  if (axis < 0 || element_bytes(type.element) << widest_access(load, axis) < NARROWEST_COPY)
    return "an asynchronous copy needs 4 bytes at a time";
  return NULL;
}

// What stops all of the loop's copies. If nothing else does, it is their size.
static const char *obstacle_in_pipeline(const Surveyor *surveyor, Ahead *ahead) {
  Arena *arena = surveyor->builder.job->arena;
  if (wanted_stages(surveyor->builder.kernel, ahead->loop) < 2) return "num_stages is 1";
  if (known_iterations(ahead) < 2) return "the loop runs only once";
  if (!mark_early(ahead, operand_of(ahead->test, 0))) return "the loop's test cannot be computed ahead";
  Copies copies = find_copies(ahead, surveyor->feeds_product, true);
  if (!copies.count) copies = find_copies(ahead, surveyor->feeds_product, false);
  int bytes = 0;
  FOR_EACH (copy, copies) {
    bytes += matrix_bytes(copy->matrix);
    if (!mark_early(ahead, operand_of(copy->load, ACCESS_POINTER)) ||
        !mark_early(ahead, operand_of(copy->load, ACCESS_MASK)))
      return arena_format(arena, "the address or the mask of the load on line %d cannot be computed ahead",
                          copy->load->at.line);
  }
  return arena_format(arena, "shared memory has no room for two stages of %d bytes", bytes);
}

static const char *obstacle_of(Surveyor *surveyor, const Op *load, Op *loop) {
  if (!surveyor->feeds_product[result_of(load)->id] && !load->access.box) return "it feeds no tl.dot";
  Ahead ahead = {&surveyor->builder, surveyor->origins, loop};
  if (!has_simple_form(&ahead, NULL)) return obstacle_in_form(surveyor->builder.job->arena, loop);
  const char *obstacle = obstacle_in_access(&ahead, load);
  return obstacle ? obstacle : obstacle_in_pipeline(surveyor, &ahead);
}

static void survey(Surveyor *surveyor, const Region *region, Op *loop) {
  FOR_EACH (item, region->ops) {
    Op *op = *item;
    if (op->code == OP_LOAD && loop && !op->per_thread) op->access.obstacle = obstacle_of(surveyor, op, loop);
    FOR_REGIONS (child, op)
      survey(surveyor, *child, op->code == OP_LOOP ? op : loop);
  }
}

void note_obstacles(Job *job, Kernel *kernel) {
  if (!kernel->remarks) return;
  Surveyor surveyor = {
      {job, kernel}, trace_origins(job->arena, kernel), values_feeding_products(job->arena, kernel, false)};
  survey(&surveyor, &kernel->body, NULL);
}
