// Plans a block's shared memory, and lowers the operations that are nothing but a use of it.
//
// The template's allocations and a slot for each small exchange lie side by side. Behind them is one scratch area that
// all other exchanges take in turn, each after a barrier that lets the last one's readers finish. The buffers of matrix
// products hold the start of that area for as long as they live.
#include "compiler/ir/matrix.h"
#include "compiler/nvptx/lowering.h"

enum { MOST_SLOT_BYTES = 2048 };

static LLVMValueRef declare_bytes(Lowering *self, const char *name) {
  LLVMValueRef bytes =
      LLVMAddGlobalInAddressSpace(self->module, LLVMArrayType2(integer_type(self, 1), 0), name, ADDRESS_SHARED);
  LLVMSetAlignment(bytes, WIDEST_ACCESS);
  return bytes;
}

void begin_scratch(Lowering *self, Register group) {
  self->scratch = declare_bytes(self, "tilecast_scratch");
  self->scratch_alignment = WIDEST_ACCESS;
  self->scratch_bytes = 0;
  // The factor is set once the area's size is known.
  self->own_scratch = group ? LLVMBuildMul(self->builder, group, group, "") : NULL;
}

void declare_shared(Lowering *self) {
  self->shared = declare_bytes(self, "tilecast_shared");
  begin_scratch(self, NULL);
}

Register allocate_shared(Lowering *self, size_t bytes, int alignment) {
  if ((unsigned)alignment > LLVMGetAlignment(self->shared)) LLVMSetAlignment(self->shared, alignment);
  size_t start = (self->shared_bytes + alignment - 1) / alignment * alignment;
  self->shared_bytes = start + bytes;
  Register offset = int32(self, (int64_t)start);
  return LLVMConstGEP2(integer_type(self, 1), self->shared, &offset, 1);
}

static Register take_scratch(Lowering *self, size_t bytes, int alignment) {
  if (self->held_bytes + bytes > self->scratch_bytes) self->scratch_bytes = self->held_bytes + bytes;
  if (alignment > self->scratch_alignment) LLVMSetAlignment(self->scratch, self->scratch_alignment = alignment);
  Register area = self->own_scratch ? move_bytes(self, self->scratch, self->own_scratch) : self->scratch;
  return move_bytes(self, area, int32(self, (int64_t)self->held_bytes));
}

// Lets the area's last readers finish. Waiting for the whole of a store also keeps it in order with the next one.
static void free_scratch(Lowering *self) {
  if (self->kernel->stores_scratch) call_ptx(self, "cp.async.bulk.wait_group 0;", "", false, NULL, NULL);
  barrier(self);
}

Register scratch_memory(Lowering *self, size_t bytes, int alignment) {
  if (!self->own_scratch && self->slot_bytes + bytes <= MOST_SLOT_BYTES) {
    if (self->loop_depth && !self->synchronised) barrier(self); // The last iteration's readers may not have finished.
    self->slot_bytes += bytes;
    return allocate_shared(self, bytes, alignment);
  }
  if (self->loop_depth || self->scratch_bytes) free_scratch(self);
  return take_scratch(self, bytes, alignment);
}

void lower_hold(Lowering *self, const Op *op) {
  free_scratch(self);
  *define_registers(self, result_of(op)) = take_scratch(self, op->allocation.bytes, BUFFER_ALIGNMENT);
  self->held_bytes += op->allocation.bytes;
}

void lower_release(Lowering *self, const Op *op) {
  self->held_bytes -= operand_of(op, 0)->op->allocation.bytes;
}

void finish_scratch(Lowering *self, int groups) {
  size_t alignment = self->scratch_alignment;
  size_t stride = (self->scratch_bytes + alignment - 1) / alignment * alignment;
  size_t bytes = (groups - 1) * stride + self->scratch_bytes;
  if (self->own_scratch) LLVMSetOperand(self->own_scratch, 1, int32(self, (int64_t)stride));
  if (bytes) LLVMReplaceAllUsesWith(self->scratch, allocate_shared(self, bytes, self->scratch_alignment));
  LLVMDeleteGlobal(self->scratch);
}

size_t finish_shared(Lowering *self) {
  finish_scratch(self, 1);
  return self->shared_bytes;
}

static Access element_access(Lowering *self, Register memory, Element element, Register index, Register mask) {
  Register offset = LLVMBuildMul(self->builder, index, int32(self, element_bytes(element)), "");
  return (Access){SPACE_SHARED, element, 1, move_bytes(self, memory, offset), mask};
}

static Register element_index(Lowering *self, Layout layout, int number) {
  return LLVMBuildAdd(self->builder, thread_index(self, layout), int32(self, index_of_register(layout, number)), "");
}

static void gather_registers(Lowering *self, const Op *op) {
  Shape shape = operand_of(op, 0)->type.shape;
  int stride = axis_stride(shape, op->along.axis);
  int size = shape.sizes[op->along.axis];
  int wanted = result_of(op)->type.shape.sizes[op->along.axis];
  Register *source = operand_registers(self, op, 0);
  Register *indices = operand_registers(self, op, 1);
  Register *results = define_registers(self, result_of(op));
  for (int number = 0; number < count_of(result_of(op)); number++) {
    int first = number / stride / wanted * size * stride + number % stride;
    results[number] = source[first];
    for (int i = 1; i < size; i++)
      results[number] =
          LLVMBuildSelect(self->builder, LLVMBuildICmp(self->builder, LLVMIntEQ, indices[number], int32(self, i), ""),
                          source[first + i * stride], results[number], "");
  }
}

// An index out of range wraps around.
void lower_gather(Lowering *self, const Op *op) {
  const Value *source = operand_of(op, 0);
  const Value *result = result_of(op);
  if (source->type.local) {
    gather_registers(self, op);
    return;
  }
  LLVMBuilderRef builder = self->builder;
  Element element = source->type.element;
  Register memory =
      scratch_memory(self, (size_t)element_count(source->type.shape) * element_bytes(element), WIDEST_ACCESS);
  for (int number = 0; number < count_of(source); number++)
    store_vector(self,
                 element_access(self, memory, element, element_index(self, source->layout, number),
                                is_first_copy(self, source->layout)),
                 &registers_of(self, source)[number]);
  barrier(self);
  int axis = op->along.axis;
  int stride = axis_stride(source->type.shape, axis);
  int size = source->type.shape.sizes[axis];
  Register *results = define_registers(self, result);
  for (int number = 0; number < count_of(result); number++) {
    Register own = element_index(self, result->layout, number);
    Register chosen = LLVMBuildAnd(builder, operand_registers(self, op, 1)[number], int32(self, size - 1), "");
    Register outer = LLVMBuildUDiv(builder, own, int32(self, stride * result->type.shape.sizes[axis]), "");
    Register row = LLVMBuildAdd(builder, LLVMBuildMul(builder, outer, int32(self, size), ""), chosen, "");
    Register index = LLVMBuildAdd(builder, LLVMBuildMul(builder, row, int32(self, stride), ""),
                                  LLVMBuildAnd(builder, own, int32(self, stride - 1), ""), "");
    load_vector(self, element_access(self, memory, element, index, always(self)), &results[number]);
  }
}

// Values outside the bins are not counted.
void lower_histogram(Lowering *self, const Op *op) {
  const Value *values = operand_of(op, 0);
  const Value *result = result_of(op);
  LLVMBuilderRef builder = self->builder;
  Element counter = result->type.element;
  int bins = element_count(result->type.shape);
  Register memory = scratch_memory(self, (size_t)bins * element_bytes(counter), WIDEST_ACCESS);
  Register zero = int32(self, 0);
  for (int number = 0; number < count_of(result); number++)
    store_vector(self,
                 element_access(self, memory, counter, element_index(self, result->layout, number),
                                is_first_copy(self, result->layout)),
                 &zero);
  barrier(self);
  for (int number = 0; number < count_of(values); number++) {
    Register bin =
        LLVMBuildIntCast2(builder, registers_of(self, values)[number], self->i64, is_signed(values->type), "");
    Register counts =
        LLVMBuildAnd(builder, operand_registers(self, op, 1)[number], is_first_copy(self, values->layout), "");
    counts = LLVMBuildAnd(builder, counts,
                          LLVMBuildICmp(builder, LLVMIntULT, bin, LLVMConstInt(self->i64, bins, false), ""), "");
    Access access = element_access(self, memory, counter, reinterpret(self, bin, self->i32), counts);
    call_ptx(self, "@$1 red.shared.add.u32 [$0], 1;", "r,b", false, (Register[]){access.pointer, counts}, NULL);
  }
  barrier(self);
  Register *results = define_registers(self, result);
  for (int number = 0; number < count_of(result); number++)
    load_vector(self, element_access(self, memory, counter, element_index(self, result->layout, number), always(self)),
                &results[number]);
}
