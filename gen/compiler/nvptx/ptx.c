// Inline PTX, for the author's own and for whatever LLVM's versions lack or lower differently.
#include "compiler/nvptx/lowering.h"

#include <stdlib.h>

static LLVMTypeRef constraint_type(const Lowering *self, char letter) {
  static const char LETTERS[] = "bchrlfd";
  static const DType DTYPES[] = {DTYPE_BOOL, DTYPE_I8, DTYPE_I16, DTYPE_I32, DTYPE_I64, DTYPE_F32, DTYPE_F64};
  return register_type(self, (Element){DTYPES[strchr(LETTERS, letter) - LETTERS]});
}

void call_ptx(Lowering *self, const char *text, const char *constraints, bool pure, const Register *operands,
              Register *results) {
  size_t most = strlen(constraints) / 2 + 1;
  LLVMTypeRef *result_types = NEW_ARRAY(self->arena, LLVMTypeRef, most);
  LLVMTypeRef *operand_types = NEW_ARRAY(self->arena, LLVMTypeRef, most);
  Register *arguments = NEW_ARRAY(self->arena, Register, most);
  unsigned result_count = 0, count = 0;
  for (const char *next = constraints; *next; next += strcspn(next, ","), next += *next == ',') {
    if (*next == '=') {
      result_types[result_count++] = constraint_type(self, next[strspn(next, "=&")]);
      continue;
    }
    if (!operands) fail_internal(self->job, self->kernel->at, "'%s' has no operands", text);
    operand_types[count] = *next <= '9' ? result_types[strtol(next, NULL, 10)] : constraint_type(self, *next);
    arguments[count] = reinterpret(self, operands[count], operand_types[count]);
    count++;
  }
  LLVMTypeRef returned = LLVMVoidTypeInContext(self->context);
  if (result_count == 1) returned = result_types[0];
  if (result_count > 1) returned = LLVMStructTypeInContext(self->context, result_types, result_count, false);
  LLVMTypeRef type = LLVMFunctionType(returned, operand_types, count, false);
  if (!pure) constraints = arena_format(self->arena, "%s%s~{memory}", constraints, *constraints ? "," : "");
  LLVMValueRef code = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints), !pure, false,
                                       LLVMInlineAsmDialectATT, false);
  Register call = LLVMBuildCall2(self->builder, type, code, arguments, count, "");
  add_attribute(self, call, LLVMAttributeFunctionIndex, "nounwind", 0);
  if (pure) add_attribute(self, call, LLVMAttributeFunctionIndex, "memory", 0);
  // Without this, nothing that follows the call moves out of its loop.
  if (pure || self->streaming) add_attribute(self, call, LLVMAttributeFunctionIndex, "willreturn", 0);
  // Without this, the optimiser may copy a barrier or a shuffle into both arms of a branch. With it, it unrolls no loop
  // of unknown length.
  if ((!pure && !self->streaming) || strstr(text, ".sync"))
    add_attribute(self, call, LLVMAttributeFunctionIndex, "convergent", 0);
  for (unsigned i = 0; results && i < result_count; i++)
    results[i] = result_count == 1 ? call : LLVMBuildExtractValue(self->builder, call, i, "");
}

Register pure_ptx(Lowering *self, const char *text, const char *constraints, const Register *operands) {
  Register result = NULL;
  call_ptx(self, text, constraints, true, operands, &result);
  return result;
}

void barrier(Lowering *self) {
  const Kernel *kernel = self->kernel;
  if (!is_partition(kernel))
    call_ptx(self, "bar.sync 0;", "", false, NULL, NULL);
  else if (kernel->threads == WARP_SIZE)
    call_ptx(self, "bar.warp.sync -1;", "", false, NULL, NULL);
  else
    call_ptx(self, arena_format(self->arena, "bar.sync $0, %d;", kernel->threads), "r", false, &self->barrier, NULL);
  self->synchronised = true;
}

Register shuffle(Lowering *self, const char *mode, Register value, Element element, Register lane) {
  if (LLVMIsConstant(value)) return value;
  const char *text = arena_format(self->arena, "shfl.sync.%s.b32 $0, $1, $2, 31, -1;", mode);
  int bytes = element_bytes(element) < 4 ? 4 : element_bytes(element);
  Register words[2];
  repack_registers(self, &value, 1, bytes, self->i32, 4, words);
  for (int i = 0; i < bytes / 4; i++)
    call_ptx(self, text, "=r,r,r", false, (Register[]){words[i], lane}, &words[i]);
  repack_registers(self, words, bytes / 4, 4, LLVMTypeOf(value), bytes, &value);
  return value;
}

const char *word_constraint(int bytes) {
  if (bytes <= 2) return "h";
  return bytes == 4 ? "r" : "l";
}

int word_bytes(Element element, int pack) {
  int bytes = element_bytes(element);
  if (bytes >= 4) return bytes;
  return bytes * pack < 4 ? bytes * pack : 4;
}

void lower_map_ptx(Lowering *self, const Op *op) {
  int count = count_of(result_of(op));
  int pack = op->ptx.pack;
  Register *operands = NEW_ARRAY(self->arena, Register, pack * op->operands.count);
  Register *results = NEW_ARRAY(self->arena, Register, pack * op->results.count);
  Register *group = NEW_ARRAY(self->arena, Register, pack);
  FOR_EACH (result, op->results)
    define_registers(self, *result);
  for (int first = 0; first < count; first += pack) {
    Register *next = operands;
    FOR_EACH (operand, op->operands) {
      int bytes = element_bytes((*operand)->type.element);
      int word = word_bytes((*operand)->type.element, pack);
      for (int i = 0; i < pack; i++)
        group[i] = registers_of(self, *operand)[first + i < count ? first + i : first];
      repack_registers(self, group, pack, bytes, pack == 1 ? LLVMTypeOf(group[0]) : integer_type(self, word), word,
                       next);
      next += pack * bytes / word;
    }
    call_ptx(self, op->ptx.text, op->ptx.constraints, op->code == OP_MAP_PTX, operands, next = results);
    FOR_EACH (result, op->results) {
      Element element = (*result)->type.element;
      int bytes = element_bytes(element);
      int word = word_bytes(element, pack);
      repack_registers(self, next, pack * bytes / word, word, register_type(self, element), bytes, group);
      next += pack * bytes / word;
      for (int i = 0; i < pack && first + i < count; i++)
        registers_of(self, *result)[first + i] = group[i];
    }
  }
}

void lower_thread_ptx(Lowering *self, const Op *op) {
  VECTOR(Register) operands = {0};
  FOR_EACH (operand, op->operands)
    for (int i = 0; i < count_of(*operand); i++)
      PUSH(self->arena, operands, registers_of(self, *operand)[i]);
  Register *results = NEW_ARRAY(self->arena, Register, strlen(op->ptx.constraints));
  call_ptx(self, op->ptx.text, op->ptx.constraints, op->code == OP_PTX, operands.items, results);
  FOR_EACH (result, op->results) {
    Register *registers = define_registers(self, *result);
    for (int i = 0; i < count_of(*result); i++)
      registers[i] = reinterpret(self, *results++, register_type(self, (*result)->type.element));
  }
}
