// A large product by multiply-adds: a loop over the depth, which reads a few rows and columns from shared memory at a
// time. Written out in full, it would need more registers than a thread has and more code than the cache holds.
#include "compiler/nvptx/lowering.h"

// The offset, in bytes, at which the slice that starts at depth `start` lies. The swizzle makes it an exclusive or.
static Displacement displacement_of(Lowering *self, const Matrix *matrix, DotOperand operand, Register start) {
  int depth_axis = 1 - (int)operand;
  Displacement displacement = {int32(self, 0)};
  for (int k = LOOPED_DEPTH; k < matrix->shape.sizes[depth_axis]; k *= 2) {
    uint32_t offset = matrix_offset(matrix, k * axis_stride(matrix->shape, depth_axis), true);
    Register is_set = LLVMBuildIsNotNull(self->builder, LLVMBuildAnd(self->builder, start, int32(self, k), ""), "");
    Register part = LLVMBuildSelect(self->builder, is_set, int32(self, offset), int32(self, 0), "");
    displacement.bytes = LLVMBuildXor(self->builder, displacement.bytes, part, "");
    displacement.varying |= offset;
  }
  return displacement;
}

static Tiles read_slice(Lowering *self, const Op *op, DotOperand operand, Register start) {
  const Matrix *matrix = op->product->staged[operand];
  int depth_axis = 1 - (int)operand;
  Layout layout = fragment_layout(op, operand);
  layout.registers &= ~((op->product->depth - LOOPED_DEPTH) * axis_stride(matrix->shape, depth_axis));
  Tiles slice = new_tiles(self, (Tiles){.count = 1, .elements = &result_of(op)->type.element}, layout);
  read_displaced(self, matrix, slice, *operand_registers(self, op, operand),
                 displacement_of(self, matrix, operand, start));
  return slice;
}

static void add_slices(Lowering *self, const Op *op, Tiles left, Tiles right) {
  const Value *result = result_of(op);
  int columns = result->type.shape.sizes[1];
  for (int k = 0; k < LOOPED_DEPTH; k++) {
    for (int number = 0; number < count_of(result); number++) {
      int index = index_of_register(result->layout, number);
      Register first = left.columns[0][register_of_index(left.layout, index / columns * op->product->depth + k)];
      Register second = right.columns[0][register_of_index(right.layout, k * columns + index % columns)];
      Register *sum = &registers_of(self, result)[number];
      *sum = multiply_add(self, result->type, first, second, *sum);
    }
  }
}

static Register phi_from(Lowering *self, Register initial, LLVMBasicBlockRef before) {
  Register phi = LLVMBuildPhi(self->builder, LLVMTypeOf(initial), "");
  LLVMAddIncoming(phi, &initial, &before, 1);
  return phi;
}

void multiply_in_loop(Lowering *self, const Op *op) {
  int count = count_of(result_of(op));
  Register *sums = registers_of(self, result_of(op));
  Register *phis = NEW_ARRAY(self->arena, Register, count);
  LLVMBasicBlockRef before = LLVMGetInsertBlock(self->builder);
  LLVMBasicBlockRef body = new_block(self);
  LLVMBasicBlockRef after = new_block(self);
  LLVMBuildBr(self->builder, body);
  LLVMPositionBuilderAtEnd(self->builder, body);
  Register start = phi_from(self, int32(self, 0), before);
  for (int number = 0; number < count; number++)
    sums[number] = phis[number] = phi_from(self, sums[number], before);

  Tiles left = read_slice(self, op, DOT_LEFT, start);
  Tiles right = read_slice(self, op, DOT_RIGHT, start);
  add_slices(self, op, left, right);

  Register next = LLVMBuildAdd(self->builder, start, int32(self, LOOPED_DEPTH), "");
  LLVMAddIncoming(start, &next, &body, 1);
  for (int number = 0; number < count; number++)
    LLVMAddIncoming(phis[number], &sums[number], &body, 1);
  Register goes_on = LLVMBuildICmp(self->builder, LLVMIntULT, next, int32(self, op->product->depth), "");
  set_unrolling(self, LLVMBuildCondBr(self->builder, goes_on, body, after), 1);
  LLVMPositionBuilderAtEnd(self->builder, after);
  for (int i = DOT_LEFT; i <= DOT_RIGHT; i++)
    finish_reading(self, op->product->staged[i]);
}
