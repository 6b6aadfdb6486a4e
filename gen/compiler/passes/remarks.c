// Words what the other passes made of each load, store and product. It changes nothing.
//
//   norm.tl:10:14: load of bf16[4096]: 2 bytes at a time, since its address is only known to be aligned to 2 bytes
#include "compiler/passes/remarks.h"

#include "compiler/passes/rings.h"
#include "support/text.h"

void add_remark(Arena *arena, const Kernel *kernel, Location at, const char *format, ...) {
  if (!kernel->remarks) return;
  va_list arguments;
  va_start(arguments, format);
  const char *text = arena_vformat(arena, format, arguments);
  va_end(arguments);
  Remark remark = {at.source->path, at.line, at.column, text};
  FOR_EACH (other, kernel->remarks->list)
    if (other->line == at.line && other->column == at.column && same_text(other->path, remark.path) &&
        same_text(other->text, text))
      return;
  PUSH(arena, kernel->remarks->list, remark);
}

void remark_on_stages(Arena *arena, const Kernel *kernel, Op *loop, int stages, int stage_bytes, int64_t most) {
  if (!kernel->remarks) return;
  loop->loop.is_pipelined = true;
  int wanted = wanted_stages(kernel, loop);
  const char *cause = stages == most ? "it has no more iterations" : "shared memory holds no more";
  const char *cut = stages < wanted ? arena_format(arena, ", cut from %d since %s", wanted, cause) : "";
  add_remark(arena, kernel, loop->at, "loop: pipelined in %d stages of %d bytes%s", stages, stage_bytes, cut);
}

// Accesses

static const char *tile_text(Arena *arena, DType dtype, Shape shape) {
  return arena_format(arena, "%s%s", dtype_name(dtype), shape.rank ? describe_shape(arena, shape) : "");
}

static const char *bytes_text(Arena *arena, int bytes) {
  return arena_format(arena, "%d byte%s", bytes, bytes == 1 ? "" : "s");
}

// Each limit is a logarithm of elements, and binds if it is below what the tile and the hardware allow.
static Strings causes_of_width(Arena *arena, const Op *op, int axis, int element) {
  const Value *pointer = operand_of(op, ACCESS_POINTER);
  int step = log2_floor(element);
  int possible = least(log2_floor(WIDEST_ACCESS) - step, log2_floor(pointer->type.shape.sizes[axis]));
  AxisFacts addresses = pointer->facts->axes[axis];
  int constancy = operand_of(op, ACCESS_MASK)->facts->axes[axis].constancy;
  Strings causes = {0};
  if (addresses.contiguity < possible)
    PUSH(arena, causes,
         arena_format(arena, "only runs of %d addresses are known to be consecutive", 1 << addresses.contiguity));
  possible = least(possible, addresses.contiguity);
  if (possible && addresses.divisibility < possible + step)
    PUSH(arena, causes,
         arena_format(arena, "its address is only known to be aligned to %s",
                      bytes_text(arena, 1 << most(addresses.divisibility, step))));
  if (constancy < possible)
    PUSH(arena, causes,
         arena_format(arena, "the bound of its mask is not known to be a multiple of %d", 1 << possible));
  return causes;
}

static const char *width_text(Arena *arena, const Op *op) {
  const Value *pointer = operand_of(op, ACCESS_POINTER);
  int element = dtype_bytes(pointer->type.element.dtype);
  Coalescing coalescing = coalescing_in(op, pointer->layout);
  bool is_single = pointer->type.element.space == SPACE_PARAMETER || (op->code == OP_ATOMIC && op->atomic.result_used);
  int bytes = is_single ? element : element << coalescing.vector_bits;
  const char *width = arena_format(arena, "%s at a time", bytes_text(arena, bytes));
  if (bytes == WIDEST_ACCESS || element_count(pointer->type.shape) == 1 || is_single || op->code == OP_ATOMIC)
    return width;
  if (coalescing.axis < 0) return arena_format(arena, "%s, since its addresses are not known to be consecutive", width);
  if (coalescing.vector_bits < widest_access(op, coalescing.axis))
    return arena_format(arena, "%s, since a thread holds no more neighbours", width);
  Strings causes = causes_of_width(arena, op, coalescing.axis, element);
  return causes.count ? arena_format(arena, "%s, since %s", width, join_text(arena, causes, ", and ")) : width;
}

static const char *pipelining_text(Arena *arena, const Op *op, const Op *loop) {
  if (op->code == OP_COPY) return "; asynchronous, through shared memory";
  if (op->code != OP_LOAD || op->per_thread) return "";
  if (op->speculative) return "; runs ahead, for the addresses of a pipeline";
  if (!loop || !op->access.obstacle) return "; not pipelined, since it is in no loop";
  const char *unrolled = loop->loop.streams ? ", but the loop is unrolled to keep several in flight" : "";
  return arena_format(arena, "; not pipelined, since %s%s", op->access.obstacle, unrolled);
}

static void remark_on_access(Arena *arena, const Kernel *kernel, const Op *op, const Op *loop) {
  Type pointer = operand_of(op, ACCESS_POINTER)->type;
  const char *name = op->code == OP_COPY ? "load" : OP_INFO[op->code].name;
  add_remark(arena, kernel, op->at, "%s of %s%s: %s%s", name, tile_text(arena, pointer.element.dtype, pointer.shape),
             pointer.element.space == SPACE_SHARED ? " in shared memory" : "", width_text(arena, op),
             pipelining_text(arena, op, loop));
}

static void remark_on_copy(Arena *arena, const Kernel *kernel, const Op *op) {
  add_remark(arena, kernel, op->at, "%s of %s: whole, by the copy engine; asynchronous",
             op->code == OP_STORE_BOX ? "store" : "load", tile_text(arena, op->matrix->dtype, op->matrix->shape));
}

// Products

static const char *why_no_wgmma(const Kernel *kernel) {
  if (!target_supports(kernel->request->target, FEATURE_WGMMA)) return "the target has no wgmma";
  return has_wgmma(kernel) ? "wgmma needs 64 rows" : "wgmma needs 4 warps";
}

static const char *engine_text(Arena *arena, const Kernel *kernel, const Op *dot) {
  const Product *product = dot->product;
  if (product->engine == ENGINE_WGMMA) return "on tensor cores, by wgmma";
  if (product->engine == ENGINE_MMA)
    return arena_format(arena, "on tensor cores, by mma, since %s", why_no_wgmma(kernel));
  const char *cause = "they need a matrix of 16 by 8 with a depth of 32 bytes, of a dtype that they take";
  if (product->exact) cause = "its input_precision or its dtype demands exact products";
  if (!product->exact && sums_imprecisely(product))
    cause = arena_format(arena, "FP8 runs by wgmma alone, and %s", why_no_wgmma(kernel));
  return arena_format(arena, "not on tensor cores, since %s", cause);
}

static void remark_on_product(Arena *arena, const Kernel *kernel, const Op *dot, const Op *loop) {
  const char *feeding = "";
  if (loop && !dot->product->shared[DOT_RIGHT])
    feeding = loop->loop.is_pipelined ? "; in a pipelined loop" : "; in a loop that is not pipelined";
  add_remark(arena, kernel, dot->at, "product of %s into %s, %d deep: %s%s", dtype_name(dot->product->dtype),
             describe_shape(arena, result_of(dot)->type.shape), dot->product->depth, engine_text(arena, kernel, dot),
             feeding);
}

static void remark_on_region(Arena *arena, const Kernel *kernel, const Region *region, const Op *loop) {
  FOR_EACH (item, region->ops) {
    const Op *op = *item;
    if (has_trait(op, TRAIT_ACCESS)) remark_on_access(arena, kernel, op, loop);
    if (op->code == OP_LOAD_BOX || op->code == OP_STORE_BOX || op->code == OP_LOAD_BULK)
      remark_on_copy(arena, kernel, op);
    if (op->code == OP_DOT) remark_on_product(arena, kernel, op, loop);
    if (op->code == OP_LOOP && op->loop.specializes && !is_partition(kernel))
      add_remark(arena, kernel, op->at,
                 "loop: warp_specialize has no effect, since it needs wgmma and descriptor loads that can run ahead");
    // The ordinary store beside the engine's serves only negative coordinates.
    bool is_engine_store = op->code == OP_IF && op->regions[0]->ops.items[0]->code == OP_STORE_BOX;
    FOR_REGIONS (child, op)
      if (!is_engine_store || child == op->regions)
        remark_on_region(arena, kernel, *child, op->code == OP_LOOP ? op : loop);
  }
}

void write_remarks(Job *job, Kernel *kernel) {
  if (!kernel->remarks) return;
  if (kernel->thrift && !is_partition(kernel))
    add_remark(job->arena, kernel, kernel->at, "kernel: to fit shared memory, %s",
               kernel->thrift == FORGO_RESIDENT_OPERANDS ? "no operand stays there across a loop"
                                                         : "it does without the copy engine and flattened loops");
  remark_on_region(job->arena, kernel, &kernel->body, NULL);
}
