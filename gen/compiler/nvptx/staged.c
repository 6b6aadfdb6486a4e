// Moves tiles into and out of shared memory, by vectors, by ldmatrix and stmatrix, and by asynchronous copies.
#include "compiler/layout/cost.h"
#include "compiler/nvptx/lowering.h"

// The addresses of the elements that a thread holds.
typedef struct {
  const Placement *placement;
  Register memory, own;
  uint32_t bytes, varying; // Of an element; the bits of an offset that depend on the thread.
} Addresses;

static Addresses addresses_in(Lowering *self, const Placement *placement, Layout layout, Register memory, int bytes) {
  uint32_t images[THREAD_BITS], varying = 0;
  for (int i = 0; i < THREAD_BITS; i++)
    varying |= images[i] = layout.threads[i] == NO_BIT ? 0 : placement->offsets[layout.threads[i]] * bytes;
  return (Addresses){placement, memory, map_thread(self, images), bytes, varying};
}

// Bits that the thread leaves alone are added, so that they become the instruction's own offset.
static Register address_of(Lowering *self, Addresses addresses, uint32_t index) {
  uint32_t offset = 0;
  for (; index; index &= index - 1)
    offset ^= addresses.placement->offsets[__builtin_ctz(index)] * addresses.bytes;
  Register mixed = LLVMBuildXor(self->builder, addresses.own, int32(self, offset & addresses.varying), "");
  return move_bytes(self, move_bytes(self, addresses.memory, mixed), int32(self, offset & ~addresses.varying));
}

static void move_matrices(Lowering *self, MoveKind kind, Access access, Register *values, bool stores) {
  static const char *const WORDS[][3] = {[1] = {"{$0}", "=r,r", "r,r,b"},
                                         [2] = {"{$0, $1}", "=r,=r,r", "r,r,r,b"},
                                         [4] = {"{$0, $1, $2, $3}", "=r,=r,=r,=r,r", "r,r,r,r,r,b"}};
  int bytes = element_bytes(access.element);
  int count = access.count * bytes / 4;
  const char *form = arena_format(self->arena, "matrix.sync.aligned.m8n8.x%d%s.shared.b16", count,
                                  kind == MOVE_TRANSPOSED ? ".trans" : "");
  Register words[4 + 2];
  if (stores) {
    repack_registers(self, values, access.count, bytes, self->i32, 4, words);
    words[count] = access.pointer;
    words[count + 1] = access.mask;
    call_ptx(self, arena_format(self->arena, "@$%d st%s [$%d], %s;", count + 1, form, count, WORDS[count][0]),
             WORDS[count][2], false, words, NULL);
  } else {
    call_ptx(self, arena_format(self->arena, "ld%s %s, [$%d];", form, WORDS[count][0], count), WORDS[count][1], false,
             &access.pointer, words);
    // Bytes are transposed in pairs, so a word holds two rows of two. This puts each column's bytes side by side.
    for (int i = 0; kind == MOVE_TRANSPOSED && bytes == 1 && i < count; i++)
      words[i] = pure_ptx(self, "prmt.b32 $0, $1, 0, 0x3120;", "=r,r", &words[i]);
    repack_registers(self, words, count, 4, register_type(self, access.element), bytes, values);
  }
}

// The part of an element's index that its position in an instruction supplies.
static int index_in_move(const Move *move, int position) {
  int index = 0;
  for (int i = 0; i < move->bit_count; i++)
    index |= (position >> i & 1) << move->bits[i];
  return index;
}

static void move_displaced(Lowering *self, const Placement *placement, uint32_t round, Tiles tiles, int column,
                           Register memory, Displacement displacement, bool stores) {
  Layout layout = tiles.layout;
  int bytes = element_bytes(tiles.elements[column]);
  Move move = plan_move(self->kernel->request->target, placement, layout, bytes, stores);
  Access access = {SPACE_SHARED, tiles.elements[column], 1 << move.bit_count,
                   .mask = stores ? is_first_copy(self, layout) : always(self)};
  Addresses addresses = addresses_in(self, placement, move.addressing, memory, bytes);
  if (displacement.varying) addresses.own = LLVMBuildXor(self->builder, addresses.own, displacement.bytes, "");
  addresses.varying |= displacement.varying;
  Register values[WIDEST_ACCESS] = {0}, *registers = tiles.columns[column];
  for (int number = 0; number < held_by(layout); number++) {
    int index = index_of_register(layout, number);
    if (index & index_in_move(&move, access.count - 1) || (index & placement->rounds) != round) continue;
    access.pointer = address_of(self, addresses, index);
    for (int i = 0; stores && i < access.count; i++)
      values[i] = registers[register_of_index(layout, index | index_in_move(&move, i))];
    if (move.kind != MOVE_VECTOR)
      move_matrices(self, move.kind, access, values, stores);
    else if (stores)
      store_vector(self, access, values);
    else
      load_vector(self, access, values);
    for (int i = 0; !stores && i < access.count; i++)
      registers[register_of_index(layout, index | index_in_move(&move, i))] = values[i];
  }
}

void move_column(Lowering *self, const Placement *placement, uint32_t round, Tiles tiles, int column, Register memory,
                 bool stores) {
  move_displaced(self, placement, round, tiles, column, memory, (Displacement){0}, stores);
}

void read_displaced(Lowering *self, const Matrix *matrix, Tiles tiles, Register memory, Displacement displacement) {
  Placement placement = matrix_placement(matrix);
  move_displaced(self, &placement, 0, tiles, 0, memory, displacement, false);
}

void lower_write(Lowering *self, const Op *op) {
  Placement placement = matrix_placement(op->matrix);
  move_column(self, &placement, 0, tiles_of(self, (Values){op->operands.items + 1, 1}), 0,
              *operand_registers(self, op, 0), true);
}

// The copy engine may be the next to write to a shared tile.
void finish_reading(Lowering *self, const Matrix *matrix) {
  if ((is_shared_tile(matrix) || matrix->refilled) && self->engine_loads)
    call_ptx(self, "fence.proxy.async.shared::cta;", "", false, NULL, NULL);
}

// Whether an operation, with all inside it, neither lets the copy engine overwrite a tile nor jumps past what follows.
static bool keeps_tiles(Arena *arena, Op *op) {
  Ops ops = all_ops(arena, &(Region){.ops = {&op, 1}});
  FOR_EACH (each, ops) {
    OpCode code = (*each)->code;
    bool arrives = code == OP_ARRIVE || code == OP_ARRIVE_EVERYWHERE || code == OP_CALL_TILE;
    bool may_signal = code == OP_ATOMIC || (code == OP_VOLATILE_PTX && !(*each)->results.count);
    bool leaves = is_jump(*each) && !contains_op(ops, (*each)->target);
    if (arrives || may_signal || leaves || code == OP_LOAD_BULK || code == OP_LOAD_BOX) return false;
  }
  return true;
}

// Several reads with work between them share one fence, just before the arrival that gives their tiles back.
static bool leaves_fence_to_arrival(Lowering *self) {
  bool reads_again = false;
  FOR_EACH (op, self->rest) {
    if ((*op)->code == OP_ARRIVE && !(*op)->alone) {
      if (reads_again) self->fenced_arrival = *op;
      return self->fenced_arrival == *op;
    }
    if (!keeps_tiles(self->arena, *op)) return false;
    reads_again |= (*op)->code == OP_READ && is_shared_tile((*op)->matrix);
  }
  return false;
}

void lower_read(Lowering *self, const Op *op) {
  Placement placement = matrix_placement(op->matrix);
  define_registers(self, result_of(op));
  move_column(self, &placement, 0, tiles_of(self, op->results), 0, *operand_registers(self, op, 0), false);
  const Op *next = next_effect(self);
  bool shares_fence = next && next->code == OP_READ && is_shared_tile(next->matrix);
  if (!shares_fence && self->engine_loads && is_shared_tile(op->matrix)) shares_fence = leaves_fence_to_arrival(self);
  if (!shares_fence) finish_reading(self, op->matrix);
}

void lower_copy(Lowering *self, const Op *op) {
  const Value *pointer = operand_of(op, ACCESS_POINTER);
  Coalescing coalescing = coalescing_in(op, pointer->layout);
  Placement placement = matrix_placement(op->matrix);
  int bytes = dtype_bytes(op->matrix->dtype);
  int size = bytes << coalescing.vector_bits;
  if (size < NARROWEST_COPY || (coalescing.vector_bits && coalescing.axis != op->matrix->inner_axis))
    fail(self->job, op->at,
         "an asynchronous copy moves at least %d bytes of a row at a time, but these addresses are not known to be "
         "consecutive and aligned for that long, under one mask; guard the variant's alignments and sizes",
         NARROWEST_COPY);
  uint32_t vector = ((1U << coalescing.vector_bits) - 1) * axis_stride(op->matrix->shape, op->matrix->inner_axis);
  const char *text = arena_format(self->arena, "@$3 cp.async.%s.shared.global [$0], [$1], %d, $2;",
                                  size == WIDEST_ACCESS ? "cg" : "ca", size);
  Register acting = is_first_copy(self, pointer->layout);
  Register buffer = *operand_registers(self, op, ACCESS_VALUE);
  Addresses addresses = addresses_in(self, &placement, pointer->layout, buffer, bytes);
  for (int number = 0; number < count_of(pointer); number++) {
    uint32_t index = index_of_register(pointer->layout, number);
    if (index & vector) continue;
    Register ignored = LLVMBuildNot(self->builder, operand_registers(self, op, ACCESS_MASK)[number], "");
    call_ptx(self, text, "r,l,b,b", false,
             (Register[]){address_of(self, addresses, index), registers_of(self, pointer)[number], ignored, acting},
             NULL);
  }
}
