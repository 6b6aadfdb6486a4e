// Suits a product to operands that are widened on their way from memory, such as FP8 weights that become bfloat16.
//
// A lane's share of a 16-bit fragment is two neighbours along the depth, which are only half a word of FP8. But a sum
// may take its terms in any order if both operands agree, so a lane can take four neighbours and use them in two steps.
// Rows and columns can be renumbered likewise. The order that is cheapest to read wins.
#include "compiler/ir/matrix.h"
#include "compiler/passes/passes.h"

enum { MOST_VISITS = 256, MOST_DEPTH_SHIFT = 2 };

// Follows a tile back to where its elements come from.
typedef struct {
  const Kernel *kernel;
  int bytes;    // Of the product's elements.
  bool widened; // Some come from memory as narrower ones.
  int64_t cost;
  int count;
  const Value *visited[MOST_VISITS];
} Trace;

static int64_t loading_cost(const Kernel *kernel, const Op *load, Layout layout) {
  Shape shape = result_of(load)->type.shape;
  Coalescing best = best_coalescing(load, kernel->threads);
  Layout own = blocked_layout(shape, best.axis < 0 ? shape.rank - 1 : best.axis, best.vector_bits, kernel->threads);
  return change_cost(kernel, result_of(load), own, layout);
}

// A read of less than a word counts twice, since each one also takes a register of its own while it is in flight.
static int64_t reading_cost(const Kernel *kernel, const Op *read, Layout layout) {
  Placement placement = matrix_placement(read->matrix);
  int bytes = dtype_bytes(read->matrix->dtype);
  Move move = plan_move(kernel->request->target, &placement, layout, bytes, false);
  return bytes << move.bit_count < 4 ? 2 * move.cost : move.cost;
}

static void follow(Trace *trace, const Value *tile, Layout layout) {
  if (!is_spread(tile->type) || trace->count == MOST_VISITS) return;
  for (int i = 0; i < trace->count; i++)
    if (trace->visited[i] == tile) return;
  trace->visited[trace->count++] = tile;
  const Op *op = tile->op;
  if (op->code == OP_READ || op->code == OP_LOAD) trace->widened |= element_bytes(tile->type.element) < trace->bytes;
  if (op->code == OP_READ) trace->cost += reading_cost(trace->kernel, op, layout);
  if (op->code == OP_LOAD) trace->cost += loading_cost(trace->kernel, op, layout);
  if (op->code == OP_DOT || op->code == OP_AWAIT) trace->cost += change_cost(trace->kernel, tile, op->layout, layout);
  if (!has_trait(op, TRAIT_PURE)) return;
  FOR_EACH (operand, op->operands) {
    Shape shape = (*operand)->type.shape;
    if (!shape.rank) continue;
    if (op->code == OP_BROADCAST) layout = map_layout(layout, narrowing_map(tile->type.shape, shape));
    if (op->code == OP_TRANSPOSE) layout = map_layout(layout, untransposing_map(shape, op->order));
    follow(trace, *operand, layout);
  }
}

// In 16 columns, the hardware's numbers 0, 1, 2, 3, 4 ... 8, 9 ... become 0, 2, 4, 6, 8 ... 1, 3 ...
static Layout shift_result(Layout layout, int columns, FragmentShifts shifts) {
  BitMap map = {0};
  for (int bit = 0; bit < MAX_TILE_BITS; bit++) {
    int row = shifted_position((1 << bit) / columns, shifts.rows);
    int column = shifted_position((1 << bit) % columns, shifts.columns);
    map.to[bit] = log2_floor(row * columns + column);
  }
  return map_layout(layout, map);
}

static Trace trace_fragments(const Kernel *kernel, Op *dot, Layout unshifted, FragmentShifts shifts) {
  Trace trace = {kernel, dtype_bytes(dot->product->dtype)};
  dot->product->shifts = shifts;
  dot->layout = shift_result(unshifted, result_of(dot)->type.shape.sizes[1], shifts);
  for (int operand = DOT_LEFT; operand <= DOT_RIGHT; operand++) {
    trace.count = 0;
    follow(&trace, operand_of(dot, operand), fragment_layout(dot, operand));
  }
  return trace;
}

void shift_fragments(const Kernel *kernel, Op *dot, bool keep_result) {
  enum { NEXT_INSTRUCTION = 8 }; // The column at which it starts.
  Layout unshifted = dot->layout;
  FragmentShifts best = {0};
  Trace least = trace_fragments(kernel, dot, unshifted, best);
  if (!least.widened) return;
  int steps = dot->product->depth * least.bytes / STEP_BYTES;
  bool has_column_pairs =
      result_of(dot)->type.shape.sizes[1] > NEXT_INSTRUCTION && unshifted.registers & NEXT_INSTRUCTION;
  for (int rows = 0; rows <= !keep_result; rows++) {
    for (int columns = 0; columns <= (!keep_result && has_column_pairs); columns++) {
      for (int depth = 0; depth <= MOST_DEPTH_SHIFT && 1 << depth <= 2 * steps; depth++) {
        FragmentShifts shifts = {rows, columns, depth};
        Trace trace = trace_fragments(kernel, dot, unshifted, shifts);
        if (trace.cost >= least.cost) continue;
        least = trace;
        best = shifts;
      }
    }
  }
  trace_fragments(kernel, dot, unshifted, best);
}

void follow_narrow_source(const Kernel *kernel, const Value *tile, Matrix *matrix) {
  Trace traces[2];
  for (int axis = 0; axis < 2; axis++) {
    Matrix turned = {matrix->shape, axis, matrix->dtype};
    traces[axis] = (Trace){kernel, dtype_bytes(matrix->dtype)};
    follow(&traces[axis], tile, staging_layout(kernel, &turned));
  }
  int axis = matrix->inner_axis;
  if (traces[axis].widened && traces[!axis].cost < traces[axis].cost) matrix->inner_axis = !axis;
}
