// Finds the loads of a loop that can become copies, and builds both sides of the rings that the copy engine fills.
//
//   %a = load %p, the box %map[%i, %k]         wait_phase %full[stage]            wait_phase %empty[stage]
//   %c = dot %a, %b, %c0                 =>    %c = dot (read stage), %b, %c0     load_box stage, %map[%i, %k]
//                                              arrive %empty[stage]               arrive %full[stage]
#include "compiler/passes/rings.h"

enum { USUAL_STAGES = 3, MOST_BARRIER_BYTES = 128 }; // A ring's barriers count among the small allocations.

typedef enum { READER, WRITER } Side;

// A map that a branch or a loop chooses is left alone.
bool engine_can_serve(const Kernel *kernel, const Op *access) {
  const Op *box = access->access.box;
  if (!box || kernel->thrift >= FORGO_ENGINE_AND_FLATTENING) return false;
  const Value *map = operand_of(box, 0);
  const Value *column = operand_of(box, box->operands.count - 1);
  bool aligned = column->facts->divisibility >= log2_floor(TENSOR_MAP_GRAIN / dtype_bytes(box->matrix->dtype));
  return aligned && (map->op->code == OP_MAKE_MAP || map->type.element.space == SPACE_PARAMETER);
}

// `cp.async` fills with zeros where its mask is off.
static const Matrix *matrix_for_copy(const Ahead *ahead, const Op *load) {
  Type type = result_of(load)->type;
  bool fills_with_zero =
      is_constant_bits(operand_of(load, ACCESS_VALUE), 0) || is_constant_bits(operand_of(load, ACCESS_MASK), 1);
  if (!fills_with_zero || operand_of(load, ACCESS_POINTER)->type.element.space != SPACE_GLOBAL) return NULL;
  int axis = best_coalescing(load, ahead->builder->kernel->threads).axis;
  if (axis < 0 || element_bytes(type.element) << widest_access(load, axis) < NARROWEST_COPY) return NULL;
  return NEW_WITH(ahead->builder->job->arena, Matrix, type.shape, axis, type.element.dtype);
}

Copies find_copies(const Ahead *ahead, const bool *feeds_product, bool by_engine) {
  Copies copies = {0};
  int offset = 0;
  FOR_EACH (item, ahead->body) {
    Op *load = *item;
    if (!may_load_early(ahead, load) || result_of(load)->type.shape.rank != 2) continue;
    const Matrix *matrix = feeds_product[result_of(load)->id] ? matrix_for_copy(ahead, load) : NULL;
    if (by_engine && engine_can_serve(ahead->builder->kernel, load))
      matrix = load->access.box->matrix;
    else if (by_engine && matrix)
      return (Copies){0};
    if (!matrix) continue;
    PUSH(ahead->builder->job->arena, copies, (Copy){load, matrix, offset});
    offset += matrix_bytes(matrix);
  }
  return copies;
}

int64_t free_shared_bytes(Arena *arena, const Kernel *kernel) {
  int64_t bytes = (int64_t)target_shared_limit(kernel->request->target) - kernel->ring_bytes - SMALL_BYTES;
  Ops ops = all_ops(arena, &kernel->body);
  FOR_EACH (op, ops)
    if ((*op)->code == OP_SHARED && (*op)->allocation.bytes > MOST_BARRIER_BYTES) bytes -= (*op)->allocation.bytes;
  return bytes;
}

int wanted_stages(const Kernel *kernel, const Op *loop) {
  if (loop->loop.stages) return loop->loop.stages;
  return kernel->request->num_stages ? kernel->request->num_stages : USUAL_STAGES;
}

void assign_rings(Builder *builder, Rings *rings, const Op *loop, Copies copies, int stages) {
  Arena *arena = builder->job->arena;
  FOR_EACH (copy, copies) {
    int bytes = matrix_bytes(copy->matrix);
    FOR_EACH (ring, *rings)
      if (!copy->ring && (*ring)->loop != loop && (*ring)->bytes == bytes && (*ring)->stages == stages)
        copy->ring = *ring;
    if (!copy->ring) {
      copy->ring = NEW_WITH(arena, Ring, builder->kernel->ring_count++, stages, bytes);
      PUSH(arena, *rings, copy->ring);
    }
    copy->ring->loop = loop;
  }
}

void build_barriers(Builder *builder, Ring *ring) {
  int count = 2 * ring->stages;
  ring->barriers = build(builder, OP_SHARED, (Type){{DTYPE_U64, SPACE_SHARED}}, NULL, 0);
  ring->barriers->op->allocation.bytes = (int64_t)count * dtype_bytes(DTYPE_U64);
  ring->barriers->op->allocation.alignment = dtype_bytes(DTYPE_U64);
  Op *init = add_op(builder, OP_INIT_BARRIERS, OPERANDS(ring->barriers));
  init->barriers.count = count;
  init->barriers.arrivals = 1;
}

static Value *with_number(Builder *builder, OpCode code, Value *value, int number) {
  return build_binary(builder, code, value, build_constant(builder, value->type, number));
}

typedef struct {
  Value *buffer, *full, *empty;
} Stage;

// Waits for the side's next stage. With 3 stages, step 7 is the third use of stage 1: the reader waits for phase 2 of
// `full`, and the writer for phase 1 of `empty`.
static Stage next_stage(Builder *builder, const Ring *ring, Side side) {
  Value *step = build(builder, OP_NEXT_STEP, scalar_type(DTYPE_U32), NULL, 0);
  step->op->counter = 2 * ring->number + (int)side;
  Value *index = build_cast(builder, with_number(builder, OP_REMAINDER, step, ring->stages), (Element){DTYPE_I32});
  Value *uses = with_number(builder, OP_DIVIDE, step, ring->stages);
  Value *parity = with_number(builder, OP_AND, with_number(builder, OP_SUBTRACT, uses, side == WRITER), 1);
  Stage stage;
  stage.buffer = build_binary(builder, OP_OFFSET, ring->buffers, with_number(builder, OP_MULTIPLY, index, ring->bytes));
  stage.full = build_binary(builder, OP_OFFSET, ring->barriers, index);
  stage.empty = build_binary(builder, OP_OFFSET, ring->barriers, with_number(builder, OP_ADD, index, ring->stages));
  add_op(builder, OP_WAIT_PHASE, OPERANDS(side == READER ? stage.full : stage.empty, parity));
  return stage;
}

void build_refill(Builder *builder, const Copy *copy, Values box) {
  builder->at = copy->load->at;
  Stage stage = next_stage(builder, copy->ring, WRITER);
  Op *start = add_op(builder, OP_LOAD_BOX, OPERANDS(stage.buffer, stage.full));
  PUSH_ALL(builder->job->arena, start->operands, box);
  start->matrix = copy->matrix;
  add_op(builder, OP_ARRIVE, OPERANDS(stage.full))->alone = true;
}

void read_from_buffer(Builder *builder, const Copy *copy, Value *buffer) {
  Op *read = add_op(builder, OP_READ, OPERANDS(buffer));
  read->matrix = copy->matrix;
  read->results = copy->load->results;
  result_of(read)->op = read;
}

void build_refill_if(Builder *builder, const Copy *copy, Values box, Value *wanted) {
  Region *region = builder->region;
  Op *branch = begin_if(builder, wanted);
  build_refill(builder, copy, box);
  end_arm(builder, branch, branch->regions[1]);
  end_arm(builder, branch, region);
}

void build_drain(Builder *builder, const Ring *ring) {
  for (int stage = 0; stage < ring->stages; stage++)
    next_stage(builder, ring, WRITER);
}

Value *wait_and_read(Builder *builder, const Copy *copy) {
  Stage stage = next_stage(builder, copy->ring, READER);
  read_from_buffer(builder, copy, stage.buffer);
  return stage.empty;
}

bool has_writes(const Op *op) {
  FOR_REGIONS (child, op)
    FOR_EACH (inner, (*child)->ops)
      if (has_writes(*inner)) return true;
  return op->code == OP_STORE || op->code == OP_ATOMIC || (has_trait(op, TRAIT_PTX) && !has_trait(op, TRAIT_PURE));
}

// The fence for all memory waits until the whole GPU sees the block's writes.
Value *hold_for_engine(Builder *builder, int bytes, bool after_writes) {
  add_op(builder, after_writes ? OP_FENCE_ENGINE : OP_FENCE_WRITES, NULL, 0);
  return hold_buffer(builder, bytes);
}

bool multiplies(const Op *op, const Value *loaded) {
  for (int i = DOT_LEFT; op->code == OP_DOT && i <= DOT_RIGHT; i++) {
    bool transposed;
    if (source_of(operand_of(op, i), &transposed) == loaded->op) return true;
  }
  FOR_REGIONS (child, op)
    FOR_EACH (inner, (*child)->ops)
      if (multiplies(*inner, loaded)) return true;
  return false;
}

static const Op *last_reader(Ops body, const Op *load) {
  const Op *last = load;
  FOR_EACH (op, body)
    if (multiplies(*op, result_of(load))) last = *op;
  return last;
}

// A refill goes to the stage that the last iteration read, and is issued while the product runs.
void consume_rings(Builder builder, Op *loop, Copies copies) {
  Arena *arena = builder.job->arena;
  Ops body = loop->regions[0]->ops;
  const Op **readers = NEW_ARRAY(arena, const Op *, copies.count);
  Value **empties = NEW_ARRAY(arena, Value *, copies.count);
  for (size_t i = 0; i < copies.count; i++)
    readers[i] = last_reader(body, copies.items[i].load);
  builder.region = loop->regions[0];
  Ops *rebuilt = &builder.region->ops;
  *rebuilt = (Ops){0};
  FOR_EACH (op, body) {
    builder.at = (*op)->at;
    size_t before = rebuilt->count;
    for (size_t i = 0; i < copies.count; i++)
      if (copies.items[i].load == *op) empties[i] = wait_and_read(&builder, &copies.items[i]);
    if (rebuilt->count == before) PUSH(arena, *rebuilt, *op);
    for (size_t i = 0; i < copies.count; i++)
      if (readers[i] == *op) PUSH_ALL(arena, *rebuilt, copies.items[i].refill.ops);
    if ((*op)->code == OP_DOT) (*op)->product->overlapped = (int)(rebuilt->count - before - 1);
    for (size_t i = 0; i < copies.count; i++)
      if (readers[i] == *op) add_op(&builder, OP_ARRIVE, OPERANDS(empties[i]));
  }
  loop->loop.has_rings = true;
}
