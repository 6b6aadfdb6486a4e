// Moves tiles into and out of matrices in shared memory.
#include "ir/matrix.h"
#include "layout/passes.h"
#include "lower/lowering.h"

static int inner_start(const Matrix *matrix) {
  return log2_floor(axis_stride(matrix->shape, matrix->inner_axis));
}

static Placement placement_of(const Matrix *matrix, Layout layout) {
  Placement placement = {0};
  int bytes = dtype_bytes(matrix->dtype);
  for (int bit = 0; 1 << bit < element_count(matrix->shape); bit++)
    placement.offsets[bit] = matrix_offset(matrix, 1U << bit, true) / bytes;
  uint32_t usable = layout.registers & axis_bits(matrix->shape, matrix->inner_axis);
  for (uint32_t bit = 1U << inner_start(matrix); usable & bit && bytes < WIDEST_ACCESS; bit *= 2, bytes *= 2)
    placement.vector |= bit;
  return placement;
}

void lower_write(Lowering *self, const Op *op) {
  Tiles tile = tiles_of(self, (Values){op->operands.items + 1, 1});
  Placement placement = placement_of(op->matrix, tile.layout);
  move_column(self, &placement, 0, tile, 0, *operand_registers(self, op, 0), true);
}

void lower_copy(Lowering *self, const Op *op) {
  const Value *pointer = operand_of(op, ACCESS_POINTER);
  Coalescing coalescing = actual_coalescing(op);
  Placement placement = placement_of(op->matrix, pointer->layout);
  int bytes = dtype_bytes(op->matrix->dtype), size = bytes << coalescing.vector_bits;
  uint32_t vector = ((1U << coalescing.vector_bits) - 1) << inner_start(op->matrix);
  const char *text = arena_format(self->arena, "@$3 cp.async.%s.shared.global [$0], [$1], %d, $2;",
                                  size == WIDEST_ACCESS ? "cg" : "ca", size);
  Register acting = is_first_copy(self, pointer->layout), buffer = *operand_registers(self, op, ACCESS_VALUE);
  Addresses addresses = addresses_in(self, &placement, pointer->layout, buffer, bytes);
  for (int number = 0; number < count_of(pointer); number++) {
    uint32_t index = index_of_register(pointer->layout, number);
    if (index & vector) continue;
    Register read = LLVMBuildSelect(self->builder, operand_registers(self, op, ACCESS_MASK)[number], int32(self, size),
                                    int32(self, 0), "");
    call_ptx(self, text, "r,l,r,b", false,
             (Register[]){address_of(self, addresses, index), registers_of(self, pointer)[number], read, acting}, NULL);
  }
}

// How ldmatrix reads a layout: each of up to four 8 x 16-byte matrices fills one 32-bit register in every lane.
typedef struct {
  Layout rows;     // The element at which the row starts whose address a thread supplies.
  uint32_t packed; // Index bits inside one register.
  uint32_t matrices;
  bool transposed;
} MatrixRead;

static bool lanes_count_from(Layout layout, int first_lane, int lanes, int first_bit) {
  for (int i = 0; i < lanes; i++)
    if (layout.threads[first_lane + i] != first_bit + i) return false;
  return true;
}

static bool plan_matrix_read(const Matrix *matrix, Layout layout, MatrixRead *read) {
  int bytes = dtype_bytes(matrix->dtype), inner = inner_start(matrix),
      outer = log2_floor(axis_stride(matrix->shape, !matrix->inner_axis));
  if (bytes > 4 || panel_bytes(matrix) < WIDEST_ACCESS || matrix->shape.sizes[!matrix->inner_axis] < 8) return false;
  int packed_bits = log2_floor(4 / bytes);
  *read = (MatrixRead){layout, .transposed = bytes == 2 && lanes_count_from(layout, 2, 3, inner)};
  read->packed = ((1U << packed_bits) - 1) << (read->transposed ? outer : inner);
  if (read->packed & ~layout.registers || !(read->transposed || lanes_count_from(layout, 0, 2, inner + packed_bits)))
    return false;
  for (int i = 0; i < 3; i++)
    read->rows.threads[i] = !read->transposed ? layout.threads[2 + i] : i ? layout.threads[i - 1] : outer;
  uint32_t rest = layout.registers & ~read->packed;
  for (int i = 3; i < LANE_BITS; i++, rest &= rest - 1) {
    read->rows.threads[i] = rest ? __builtin_ctz(rest) : NO_BIT;
    read->matrices |= rest & -rest;
  }
  return true;
}

static void read_matrices(Lowering *self, const Op *op, const Placement *placement, MatrixRead read) {
  static const char *const RESULTS[][2] = {
      [1] = {"{$0}", "=r,r"}, [2] = {"{$0, $1}", "=r,=r,r"}, [4] = {"{$0, $1, $2, $3}", "=r,=r,=r,=r,r"}};
  const Value *result = result_of(op);
  Layout matrices = {read.matrices}, packed = {read.packed};
  int count = held_by(matrices), bytes = element_bytes(result->type.element);
  const char *text = arena_format(self->arena, "ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16 %s, [$%d];", count,
                                  read.transposed ? ".trans" : "", RESULTS[count][0], count);
  Addresses addresses = addresses_in(self, placement, read.rows, *operand_registers(self, op, 0), bytes);
  for (int number = 0; number < count_of(result); number++) {
    int index = index_of_register(result->layout, number);
    if (index & (read.packed | read.matrices)) continue;
    Register address = address_of(self, addresses, index), words[4], elements[4];
    call_ptx(self, text, RESULTS[count][1], false, &address, words);
    for (int word = 0; word < count; word++) {
      repack_registers(self, &words[word], 1, 4, register_type(self, result->type.element), bytes, elements);
      for (int i = 0; i < held_by(packed); i++)
        registers_of(self, result)[register_of_index(result->layout, index | index_of_register(matrices, word) |
                                                                         index_of_register(packed, i))] = elements[i];
    }
  }
}

void lower_read(Lowering *self, const Op *op) {
  Layout layout = result_of(op)->layout;
  Placement placement = placement_of(op->matrix, layout);
  MatrixRead read;
  define_registers(self, result_of(op));
  if (plan_matrix_read(op->matrix, layout, &read))
    read_matrices(self, op, &placement, read);
  else
    move_column(self, &placement, 0, tiles_of(self, op->results), 0, *operand_registers(self, op, 0), false);
}
