// Printing and assertions, through the driver's vprintf. Every argument takes 8 bytes.
#include "compiler/nvptx/lowering.h"

typedef struct {
  Text format;
  VECTOR(Register) arguments;
} Message;

static void add_text(Message *message, const char *text) {
  for (; *text; text++)
    text_format(&message->format, *text == '%' ? "%%%c" : "%c", *text);
}

static void add_argument(Lowering *self, Message *message, const char *format, Register value) {
  text_append(&message->format, format);
  PUSH(self->arena, message->arguments, reinterpret(self, value, self->i64));
}

// Names the block, and in thread code the thread.
static Message start_message(Lowering *self, const Op *op) {
  Message message = {{self->arena}};
  add_argument(self, &message, "pid (%llu", special_register(self, "ctaid.x", INT32_MAX));
  add_argument(self, &message, ", %llu", special_register(self, "ctaid.y", UINT16_MAX));
  add_argument(self, &message, ", %llu) ", special_register(self, "ctaid.z", UINT16_MAX));
  if (op->per_thread) add_argument(self, &message, "thread %llu ", self->thread);
  return message;
}

static void add_index(Lowering *self, Message *message, const Value *value, int number) {
  Shape shape = value->type.shape;
  Register index = LLVMBuildAdd(self->builder, thread_index(self, value->layout),
                                int32(self, index_of_register(value->layout, number)), "");
  for (int axis = 0; axis < shape.rank; axis++) {
    Register outer = LLVMBuildUDiv(self->builder, index, int32(self, axis_stride(shape, axis)), "");
    add_argument(self, message, axis ? ", %llu" : "idx (%llu",
                 LLVMBuildURem(self->builder, outer, int32(self, shape.sizes[axis]), ""));
  }
  if (shape.rank) text_append(&message->format, ") ");
}

static Register argument_buffer(Lowering *self, const Message *message) {
  LLVMBasicBlockRef here = LLVMGetInsertBlock(self->builder);
  LLVMMetadataRef line = LLVMGetCurrentDebugLocation2(self->builder);
  LLVMPositionBuilderBefore(self->builder, LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(self->function)));
  Register buffer = LLVMBuildAlloca(self->builder, LLVMArrayType2(self->i64, message->arguments.count), "");
  LLVMPositionBuilderAtEnd(self->builder, here);
  LLVMSetCurrentDebugLocation2(self->builder, line);
  FOR_EACH (argument, message->arguments)
    LLVMBuildStore(self->builder, *argument,
                   move_bytes(self, buffer, int32(self, 8 * (argument - message->arguments.items))));
  return buffer;
}

static void print_if(Lowering *self, Register condition, Message *message, bool traps) {
  LLVMBasicBlockRef printing = new_block(self);
  LLVMBasicBlockRef after = new_block(self);
  LLVMBuildCondBr(self->builder, condition, printing, after);
  LLVMPositionBuilderAtEnd(self->builder, printing);
  text_append(&message->format, "\n");
  LLVMValueRef text = LLVMConstStringInContext2(self->context, message->format.data, message->format.size, false);
  LLVMValueRef format = LLVMAddGlobalInAddressSpace(self->module, LLVMTypeOf(text), "format", ADDRESS_GLOBAL);
  LLVMSetInitializer(format, text);
  LLVMSetGlobalConstant(format, true);
  LLVMSetLinkage(format, LLVMPrivateLinkage);
  LLVMTypeRef pointer = LLVMPointerTypeInContext(self->context, ADDRESS_GENERIC);
  LLVMTypeRef type = LLVMFunctionType(self->i32, (LLVMTypeRef[]){pointer, pointer}, 2, false);
  LLVMValueRef function = LLVMGetNamedFunction(self->module, "vprintf");
  if (!function) function = LLVMAddFunction(self->module, "vprintf", type);
  LLVMBuildCall2(self->builder, type, function,
                 (Register[]){LLVMConstAddrSpaceCast(format, pointer), argument_buffer(self, message)}, 2, "");
  if (traps) call_ptx(self, "trap;", "", false, NULL, NULL);
  LLVMBuildBr(self->builder, after);
  LLVMPositionBuilderAtEnd(self->builder, after);
}

static void add_element(Lowering *self, Message *message, const Op *op, Register element) {
  Type type = operand_of(op, 0)->type;
  if (op->message.hexadecimal || is_pointer(type))
    add_argument(self, message, " 0x%llx", element);
  else if (is_signed(type))
    add_argument(self, message, " %lld", LLVMBuildIntCast2(self->builder, element, self->i64, true, ""));
  else
    add_argument(self, message, is_float(type) ? " %f" : " %llu", element);
}

void lower_print(Lowering *self, const Op *op) {
  const Value *value = op->operands.count ? operand_of(op, 0) : NULL;
  for (int number = 0; number < (value ? count_of(value) : 1); number++) {
    Message message = start_message(self, op);
    if (value) add_index(self, &message, value, number);
    add_text(&message, op->message.text);
    if (value) add_element(self, &message, op, registers_of(self, value)[number]);
    Layout layout = value ? value->layout : op->layout;
    print_if(self, op->per_thread ? always(self) : is_first_copy(self, layout), &message, false);
  }
}

void lower_assert(Lowering *self, const Op *op) {
  Register holds = always(self);
  for (int number = 0; number < count_of(operand_of(op, 0)); number++)
    holds = LLVMBuildAnd(self->builder, holds, operand_registers(self, op, 0)[number], "");
  Message message = start_message(self, op);
  add_text(&message, arena_format(self->arena, "line %d: %s", op->at.line, op->message.text));
  print_if(self, LLVMBuildNot(self->builder, holds, ""), &message, true);
}
