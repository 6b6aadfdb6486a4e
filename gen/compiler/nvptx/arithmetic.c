// Elementwise operations. No instruction carries a fast-math flag, so nothing is fused or reordered.
#include "compiler/nvptx/lowering.h"

#include <math.h>

enum { MOST_OPERANDS = 3 };
typedef LLVMValueRef (*BuildBinary)(LLVMBuilderRef, LLVMValueRef, LLVMValueRef, const char *);
enum { AS_UNSIGNED, AS_SIGNED, AS_FLOAT };

static const BuildBinary INSTRUCTIONS[OP_COUNT][3] = {
    [OP_ADD] = {LLVMBuildAdd, LLVMBuildAdd, LLVMBuildFAdd},
    [OP_SUBTRACT] = {LLVMBuildSub, LLVMBuildSub, LLVMBuildFSub},
    [OP_MULTIPLY] = {LLVMBuildMul, LLVMBuildMul, LLVMBuildFMul},
    [OP_DIVIDE] = {LLVMBuildUDiv, LLVMBuildSDiv, LLVMBuildFDiv},
    [OP_REMAINDER] = {LLVMBuildURem, LLVMBuildSRem},
    [OP_AND] = {LLVMBuildAnd, LLVMBuildAnd},
    [OP_OR] = {LLVMBuildOr, LLVMBuildOr},
    [OP_XOR] = {LLVMBuildXor, LLVMBuildXor},
    [OP_SHIFT_LEFT] = {LLVMBuildShl, LLVMBuildShl},
    [OP_SHIFT_RIGHT] = {LLVMBuildLShr, LLVMBuildAShr},
};
static const char *const EXTREMES[][3] = {{"llvm.umin", "llvm.smin", "llvm.minnum"},
                                          {"llvm.umax", "llvm.smax", "llvm.maxnum"}};
static const int PREDICATES[][3] = {{LLVMIntULT, LLVMIntSLT, LLVMRealOLT},
                                    {LLVMIntULE, LLVMIntSLE, LLVMRealOLE},
                                    {LLVMIntEQ, LLVMIntEQ, LLVMRealOEQ},
                                    {LLVMIntNE, LLVMIntNE, LLVMRealUNE}};

static int kind_of(Type type) {
  if (is_float(type)) return AS_FLOAT;
  return is_signed(type) ? AS_SIGNED : AS_UNSIGNED;
}
static bool is_half(Type type) {
  return is_float(type) && element_bytes(type.element) == 2;
}
static Register as_float(Lowering *self, Register bits) {
  return reinterpret(self, bits, LLVMFloatTypeInContext(self->context));
}

static Register widen_half(Lowering *self, Register value, DType dtype) {
  if (dtype == DTYPE_F16) return LLVMBuildFPExt(self->builder, value, LLVMFloatTypeInContext(self->context), "");
  return as_float(self, LLVMBuildShl(self->builder, reinterpret(self, value, self->i32), int32(self, 16), ""));
}

// LLVM's own conversion is poison out of range, where the instruction saturates.
static Register float_to_integer(Lowering *self, Register value, DType from, Type to) {
  int bytes = element_bytes(to.element);
  const char *text =
      arena_format(self->arena, "cvt.rzi.%c%d.f%d $0, $1;", is_signed(to) ? 's' : 'u', 8 * bytes, dtype_bits(from));
  const char *constraints = arena_format(self->arena, "=%s,%c", word_constraint(bytes), from == DTYPE_F32 ? 'f' : 'd');
  return reinterpret(self, pure_ptx(self, text, constraints, &value), register_type(self, to.element));
}

static bool is_fp8(Type type) {
  return is_float(type) && element_bytes(type.element) == 1;
}

// Two FP8 numbers as two of float16 or bfloat16, both of which hold them exactly.
static void widen_fp8(Lowering *self, Register pair[2], DType from, DType to) {
  Register word;
  repack_registers(self, pair, 2, 1, integer_type(self, 2), 2, &word);
  word =
      pure_ptx(self, from == DTYPE_E4M3 ? "cvt.rn.f16x2.e4m3x2 $0, $1;" : "cvt.rn.f16x2.e5m2x2 $0, $1;", "=r,h", &word);
  if (to == DTYPE_BF16)
    word = pure_ptx(self,
                    "{ .reg .b16 h<2>; .reg .f32 f<2>; mov.b32 {h0, h1}, $1; cvt.f32.f16 f0, h0; cvt.f32.f16 f1, h1; "
                    "cvt.rn.bf16x2.f32 $0, f1, f0; }",
                    "=r,r", &word);
  repack_registers(self, &word, 1, 4, register_type(self, (Element){to}), 2, pair);
}

static Register cast(Lowering *self, Register value, Type from, Type to) {
  LLVMBuilderRef builder = self->builder;
  LLVMTypeRef type = register_type(self, to.element);
  if (is_fp8(from)) {
    Register pair[] = {value, LLVMConstNull(LLVMTypeOf(value))};
    widen_fp8(self, pair, from.element.dtype, to.element.dtype);
    return pair[0];
  }
  if (is_half(from)) {
    value = widen_half(self, value, from.element.dtype);
    from = scalar_type(DTYPE_F32);
  }
  Register zero = LLVMConstNull(LLVMTypeOf(value));
  if (is_bool(to))
    return is_float(from) ? LLVMBuildFCmp(builder, LLVMRealUNE, value, zero, "")
                          : LLVMBuildICmp(builder, LLVMIntNE, value, zero, "");
  if (is_float(from))
    return is_float(to) ? LLVMBuildFPCast(builder, value, type, "")
                        : float_to_integer(self, value, from.element.dtype, to);
  if (!is_float(to)) return LLVMBuildIntCast2(builder, value, type, is_signed(from), "");
  if (is_bool(from)) return LLVMBuildSelect(builder, value, LLVMConstReal(type, 1), LLVMConstNull(type), "");
  return (is_signed(from) ? LLVMBuildSIToFP : LLVMBuildUIToFP)(builder, value, type, "");
}

static Register move_pointer(Lowering *self, const Op *op, Register pointer, Register distance) {
  Element element = result_of(op)->type.element;
  int bytes = dtype_bytes(element.dtype);
  distance = LLVMBuildIntCast2(self->builder, distance, element.space == SPACE_GLOBAL ? self->i64 : self->i32,
                               is_signed(operand_of(op, 1)->type), "");
  if (element.space == SPACE_PARAMETER)
    return LLVMBuildAdd(self->builder, pointer, LLVMBuildMul(self->builder, distance, int32(self, bytes), ""), "");
  return LLVMBuildGEP2(self->builder, integer_type(self, bytes), pointer, &distance, 1, "");
}

// As in Triton this is within 2 ulp. Dividing by a power of two is exact, and LLVM makes it a product.
static Register divide_floats(Lowering *self, Register *operands) {
  LLVMBool inexact;
  int exponent;
  if (LLVMIsAConstantFP(operands[1]) && fabs(frexp(LLVMConstRealGetDouble(operands[1], &inexact), &exponent)) == 0.5)
    return LLVMBuildFDiv(self->builder, operands[0], operands[1], "");
  return pure_ptx(self, "div.full.f32 $0, $1, $2;", "=f,f,f", operands);
}

// LLVM takes a division as proof that the divisor is not zero, and would drop the loop's test on the strength of it.
// Likewise a shift that is too long would spoil the mask that switches the iteration off.
static Register harmless_operand(Lowering *self, OpCode code, Register right) {
  LLVMBuilderRef builder = self->builder;
  LLVMTypeRef type = LLVMTypeOf(right);
  if (code == OP_SHIFT_LEFT || code == OP_SHIFT_RIGHT)
    return LLVMBuildAnd(builder, right, LLVMConstInt(type, LLVMGetIntTypeWidth(type) - 1, false), "");
  if (code != OP_DIVIDE && code != OP_REMAINDER) return right;
  return LLVMBuildSelect(builder, LLVMBuildIsNull(builder, right, ""), LLVMConstInt(type, 1, false), right, "");
}

// The mask changes nothing, and tells LLVM that the result is not negative.
static Register check_sign(Lowering *self, Register value) {
  int bits = (int)LLVMGetIntTypeWidth(LLVMTypeOf(value));
  const char *text = arena_format(self->arena,
                                  "{ .reg .pred negative_dividend; setp.lt.s%d negative_dividend, $1, 0; "
                                  "@negative_dividend trap; mov.b%d $0, $1; }",
                                  bits, bits);
  Register checked = pure_ptx(self, text, bits == 32 ? "=r,r" : "=l,l", &value);
  return LLVMBuildAnd(self->builder, checked, LLVMConstInt(LLVMTypeOf(value), INT64_MAX >> (64 - bits), false), "");
}

// The same integer, but LLVM does not know that.
static Register hide(Lowering *self, Register value) {
  int bits = (int)LLVMGetIntTypeWidth(LLVMTypeOf(value));
  return pure_ptx(self, arena_format(self->arena, "mov.b%d $0, $1;", bits), bits == 32 ? "=r,r" : "=l,l", &value);
}

// Without its sign, the sum of two natural numbers cannot wrap. If LLVM saw that, it would prove that no offset within
// a tile wraps either, keep each offset in 64 bits, and spill them. But to unroll a loop it must see it, from a mask
// that it cannot drop.
static Register has_successor(Lowering *self, Register position, Register step, Register stop) {
  LLVMTypeRef type = LLVMTypeOf(position);
  Register natural = LLVMConstInt(type, INT64_MAX >> (64 - LLVMGetIntTypeWidth(type)), false);
  if (self->unrolling)
    stop = LLVMBuildAnd(self->builder, hide(self, stop), natural, "");
  else
    position = hide(self, position);
  return LLVMBuildICmp(self->builder, LLVMIntULT, LLVMBuildAdd(self->builder, position, step, ""), stop, "");
}

static Register compute(Lowering *self, const Op *op, Register *operands) {
  Type from = operand_of(op, 0)->type;
  Type to = result_of(op)->type;
  int kind = kind_of(from);
  switch (op->code) {
  case OP_HINT: return operands[0];
  case OP_HAS_SUCCESSOR: return has_successor(self, operands[0], operands[1], operands[2]);
  case OP_CHECK_SIGN: return check_sign(self, operands[0]);
  case OP_CAST: return cast(self, operands[0], from, to);
  case OP_BITCAST: return reinterpret(self, operands[0], register_type(self, to.element));
  case OP_OFFSET: return move_pointer(self, op, operands[0], operands[1]);
  case OP_SELECT: return LLVMBuildSelect(self->builder, operands[0], operands[1], operands[2], "");
  case OP_INTRINSIC:
    return call_intrinsic(self, op->intrinsic, LLVMTypeOf(operands[0]), operands, (int)op->operands.count);
  case OP_MINIMUM:
  case OP_MAXIMUM:
    return call_intrinsic(self, EXTREMES[op->code - OP_MINIMUM][kind], LLVMTypeOf(operands[0]), operands, 2);
  default: break;
  }
  if (op->code >= OP_LESS && kind == AS_FLOAT)
    return LLVMBuildFCmp(self->builder, PREDICATES[op->code - OP_LESS][kind], operands[0], operands[1], "");
  if (op->code >= OP_LESS)
    return LLVMBuildICmp(self->builder, PREDICATES[op->code - OP_LESS][kind], operands[0], operands[1], "");
  if (op->code == OP_DIVIDE && to.element.dtype == DTYPE_F32) return divide_floats(self, operands);
  if (op->code == OP_REMAINDER && kind == AS_FLOAT) return float_remainder(self, operands[0], operands[1]);
  if (op->speculative && kind != AS_FLOAT) operands[1] = harmless_operand(self, op->code, operands[1]);
  bool cannot_wrap = op->code == OP_ADD && op->cannot_wrap && !op->speculative;
  return (cannot_wrap ? LLVMBuildNSWAdd : INSTRUCTIONS[op->code][kind])(self->builder, operands[0], operands[1], "");
}

// Two 16-bit floats are made, added or multiplied by one instruction.
static bool compute_pair(Lowering *self, const Op *op, const int numbers[2], Register *results) {
  Type to = result_of(op)->type;
  if (op->code == OP_CAST && is_fp8(operand_of(op, 0)->type)) {
    Register pair[] = {operand_registers(self, op, 0)[numbers[0]], operand_registers(self, op, 0)[numbers[1]]};
    widen_fp8(self, pair, operand_of(op, 0)->type.element.dtype, to.element.dtype);
    for (int side = 0; side < 2; side++)
      results[numbers[side]] = pair[side];
    return true;
  }
  bool rounds = op->code == OP_CAST && operand_of(op, 0)->type.element.dtype == DTYPE_F32;
  bool fuses = op->code == OP_INTRINSIC && same_text(op->intrinsic, "llvm.fma");
  if (!is_half(to) || !(rounds || fuses || (op->code >= OP_ADD && op->code <= OP_MULTIPLY))) return false;
  LLVMTypeRef half = register_type(self, to.element);
  LLVMTypeRef both = LLVMVectorType(half, 2);
  Register pair[2], packed[MOST_OPERANDS] = {0}, result;
  for (size_t i = 0; i < op->operands.count; i++) {
    for (int side = 0; side < 2; side++)
      pair[side] = operand_registers(self, op, i)[numbers[side]];
    if (rounds) break;
    repack_registers(self, pair, 2, 2, self->i32, 4, &packed[i]);
    packed[i] = LLVMBuildBitCast(self->builder, packed[i], both, "");
  }
  if (rounds)
    result =
        pure_ptx(self, to.element.dtype == DTYPE_F16 ? "cvt.rn.f16x2.f32 $0, $2, $1;" : "cvt.rn.bf16x2.f32 $0, $2, $1;",
                 "=r,f,f", pair);
  else if (fuses)
    result = call_intrinsic(self, op->intrinsic, both, packed, MOST_OPERANDS);
  else
    result = INSTRUCTIONS[op->code][AS_FLOAT](self->builder, packed[0], packed[1], "");
  result = LLVMBuildBitCast(self->builder, result, self->i32, "");
  repack_registers(self, &result, 1, 4, half, 2, pair);
  for (int side = 0; side < 2; side++)
    results[numbers[side]] = pair[side];
  return true;
}

// The bit of a register's number that tells the halves of a word apart.
static int partner_bit(const Value *value) {
  Layout layout = value->layout;
  if (!is_spread(value->type) || !layout.registers) return 1;
  return register_of_index(layout, 1 << first_packed(layout, layout.registers));
}

// A broadcast repeats registers, and then a register with one bit less in its number has the same operands.
static Register find_repeat(Lowering *self, const Op *op, int number, const Register *results) {
  for (int bits = number; bits; bits &= bits - 1) {
    int earlier = number - (bits & -bits);
    bool same = true;
    FOR_EACH (operand, op->operands)
      same &= registers_of(self, *operand)[earlier] == registers_of(self, *operand)[number];
    if (same) return results[earlier];
  }
  return NULL;
}

void lower_elementwise(Lowering *self, const Op *op) {
  int count = count_of(result_of(op));
  int partner = partner_bit(result_of(op));
  Register *results = define_registers(self, result_of(op));
  Register operands[MOST_OPERANDS] = {0};
  for (int number = 0; number < count; number++) {
    if (results[number] || (results[number] = find_repeat(self, op, number, results))) continue;
    if (!(number & partner) && number + partner < count &&
        compute_pair(self, op, (int[]){number, number + partner}, results))
      continue;
    for (size_t i = 0; i < op->operands.count; i++)
      operands[i] = operand_registers(self, op, i)[number];
    results[number] = compute(self, op, operands);
  }
}
