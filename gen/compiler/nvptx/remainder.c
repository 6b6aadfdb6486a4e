// The exact remainder of floats, as C's fmod gives it. LLVM's own rounds the quotient and its product with the divisor.
//
// While a quotient has fewer digits than the type, `rest - trunc(rest / divisor) * divisor` is exact as one fused
// operation. So the divisor grows by powers of two until that holds, and shrinks back with a subtraction at each size.
// A quotient below 2^23 in float32 takes one iteration.
#include "compiler/nvptx/lowering.h"

#include <float.h>
#include <math.h>

static Register compare(Lowering *self, Register left, LLVMRealPredicate predicate, Register right) {
  return LLVMBuildFCmp(self->builder, predicate, left, right, "");
}

// Of numbers that are not negative. A quotient that was rounded up to a whole number takes one divisor too many.
static Register subtract_multiple(Lowering *self, Register rest, Register divisor, Register quotient) {
  LLVMBuilderRef builder = self->builder;
  LLVMTypeRef type = LLVMTypeOf(rest);
  Register count = call_intrinsic(self, "llvm.trunc", type, &quotient, 1);
  Register terms[] = {LLVMBuildFNeg(builder, count, ""), divisor, rest};
  Register left = call_intrinsic(self, "llvm.fma", type, terms, COUNT_OF(terms));
  Register overshot = compare(self, left, LLVMRealOLT, LLVMConstNull(type));
  return LLVMBuildSelect(builder, overshot, LLVMBuildFAdd(builder, left, divisor, ""), left, "");
}

Register float_remainder(Lowering *self, Register dividend, Register given_divisor) {
  LLVMBuilderRef builder = self->builder;
  LLVMTypeRef type = LLVMTypeOf(dividend);
  int digits = LLVMGetTypeKind(type) == LLVMDoubleTypeKind ? DBL_MANT_DIG : FLT_MANT_DIG;
  double growth = ldexp(1, digits - 2);
  Register whole = call_intrinsic(self, "llvm.fabs", type, &dividend, 1);
  Register unit = call_intrinsic(self, "llvm.fabs", type, &given_divisor, 1);
  // Without these the quotient stays infinite. The first iteration then gives the NaN that is due.
  Register finite = compare(self, whole, LLVMRealOLT, LLVMConstReal(type, INFINITY));
  Register can_grow = LLVMBuildAnd(builder, finite, compare(self, unit, LLVMRealOGT, LLVMConstNull(type)), "");

  LLVMBasicBlockRef before = LLVMGetInsertBlock(builder);
  LLVMBasicBlockRef body = new_block(self);
  LLVMBasicBlockRef after = new_block(self);
  LLVMBuildBr(builder, body);
  LLVMPositionBuilderAtEnd(builder, body);
  Register rest = LLVMBuildPhi(builder, type, "");
  Register divisor = LLVMBuildPhi(builder, type, "");
  Register quotient = LLVMBuildFDiv(builder, rest, divisor, "");
  Register grows =
      LLVMBuildAnd(builder, can_grow, compare(self, quotient, LLVMRealOGE, LLVMConstReal(type, 2 * growth)), "");
  Register stays = LLVMBuildOr(builder, grows, compare(self, rest, LLVMRealOLT, divisor), "");
  Register next_rest = LLVMBuildSelect(builder, stays, rest, subtract_multiple(self, rest, divisor, quotient), "");
  Register factor = LLVMBuildSelect(builder, grows, LLVMConstReal(type, growth), LLVMConstReal(type, 1 / growth), "");
  Register next_divisor = LLVMBuildFMul(builder, divisor, factor, "");
  LLVMAddIncoming(rest, (Register[]){whole, next_rest}, (LLVMBasicBlockRef[]){before, body}, 2);
  LLVMAddIncoming(divisor, (Register[]){unit, next_divisor}, (LLVMBasicBlockRef[]){before, body}, 2);
  LLVMBuildCondBr(builder, LLVMBuildOr(builder, grows, compare(self, divisor, LLVMRealOGT, unit), ""), body, after);

  LLVMPositionBuilderAtEnd(builder, after);
  return call_intrinsic(self, "llvm.copysign", type, (Register[]){next_rest, dividend}, 2);
}
