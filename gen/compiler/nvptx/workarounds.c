// Rewrites what some versions of LLVM get wrong.
#include "compiler/nvptx/lowering.h"

// `rewrite` builds before the instruction, and gives what replaces it or null.
static void rewrite_instructions(Lowering *self, Register (*rewrite)(Lowering *, LLVMValueRef)) {
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(self->function); block; block = LLVMGetNextBasicBlock(block)) {
    for (LLVMValueRef old = LLVMGetFirstInstruction(block), next; old; old = next) {
      next = LLVMGetNextInstruction(old);
      LLVMPositionBuilderBefore(self->builder, old);
      Register fresh = rewrite(self, old);
      if (!fresh) continue;
      LLVMReplaceAllUsesWith(old, fresh);
      LLVMInstructionEraseFromParent(old);
    }
  }
}

static Register fresh_comparison(Lowering *self, LLVMValueRef old) {
  if (!LLVMIsAICmpInst(old)) return NULL;
  return LLVMBuildICmp(self->builder, LLVMGetICmpPredicate(old), LLVMGetOperand(old, 0), LLVMGetOperand(old, 1), "");
}

// LLVM 22.1's licm moves a term across a comparison but keeps its `samesign` flag, which may then be false and turn
// a mask off. Comparisons that are made afresh carry no flag.
void forget_same_signs(Lowering *self) {
  rewrite_instructions(self, fresh_comparison);
}

static LLVMTypeKind scalar_kind(LLVMTypeRef type) {
  return LLVMGetTypeKind(LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type) : type);
}

static bool has_values_of(const Lowering *self, LLVMTypeKind kind) {
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(self->function); block; block = LLVMGetNextBasicBlock(block))
    for (LLVMValueRef each = LLVMGetFirstInstruction(block); each; each = LLVMGetNextInstruction(each))
      if (scalar_kind(LLVMTypeOf(each)) == kind) return true;
  return false;
}

static Register opaque_bitcast(Lowering *self, LLVMValueRef old) {
  LLVMTypeRef type = LLVMTypeOf(old);
  LLVMTypeKind kind = scalar_kind(type);
  if (!LLVMIsABitCastInst(old) || (kind != LLVMHalfTypeKind && kind != LLVMBFloatTypeKind)) return NULL;
  int count = LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
  if (count > 2) return NULL;
  Register bits = LLVMBuildBitCast(self->builder, LLVMGetOperand(old, 0), integer_type(self, 2 * count), "");
  bits =
      count == 1 ? pure_ptx(self, "mov.b16 $0, $1;", "=h,h", &bits) : pure_ptx(self, "mov.b32 $0, $1;", "=r,r", &bits);
  return LLVMBuildBitCast(self->builder, bits, type, "");
}

// LLVM 19 has no instruction for a bitcast between float16 and bfloat16, and makes one out of any chain that amounts to
// it. So in a kernel with both types, bits become either through a move that LLVM cannot see into, and ptxas removes.
void hide_half_bitcasts(Lowering *self) {
  if (has_values_of(self, LLVMHalfTypeKind) && has_values_of(self, LLVMBFloatTypeKind))
    rewrite_instructions(self, opaque_bitcast);
}
