// Registers: their types, their bits, and what a thread knows of its own position.
#include "compiler/nvptx/lowering.h"

LLVMTypeRef integer_type(const Lowering *self, int bytes) {
  return LLVMIntTypeInContext(self->context, 8 * bytes);
}

// A pointer into the parameters is a byte offset, since LLVM copies a table whose address it cannot follow.
LLVMTypeRef register_type(const Lowering *self, Element element) {
  if (element.space == SPACE_PARAMETER) return self->i32;
  if (element.space)
    return LLVMPointerTypeInContext(self->context, element.space == SPACE_GLOBAL ? ADDRESS_GLOBAL : ADDRESS_SHARED);
  switch (element.dtype) {
  case DTYPE_F16: return LLVMHalfTypeInContext(self->context);
  case DTYPE_BF16: return LLVMBFloatTypeInContext(self->context);
  case DTYPE_F32: return LLVMFloatTypeInContext(self->context);
  case DTYPE_F64: return LLVMDoubleTypeInContext(self->context);
  default: return LLVMIntTypeInContext(self->context, dtype_bits(element.dtype));
  }
}

Register *define_registers(Lowering *self, const Value *value) {
  return self->registers[value->id] = NEW_ARRAY(self->arena, Register, count_of(value));
}

static LLVMTypeRef bits_type(const Lowering *self, LLVMTypeRef type) {
  switch (LLVMGetTypeKind(type)) {
  case LLVMIntegerTypeKind: return type;
  case LLVMPointerTypeKind: return LLVMGetPointerAddressSpace(type) == ADDRESS_SHARED ? self->i32 : self->i64;
  case LLVMFloatTypeKind: return self->i32;
  case LLVMDoubleTypeKind: return self->i64;
  default: return integer_type(self, 2);
  }
}

Register reinterpret(Lowering *self, Register value, LLVMTypeRef type) {
  LLVMTypeRef from = LLVMTypeOf(value);
  if (from == type) return value;
  value = (LLVMGetTypeKind(from) == LLVMPointerTypeKind ? LLVMBuildPtrToInt : LLVMBuildBitCast)(
      self->builder, value, bits_type(self, from), "");
  value = LLVMBuildIntCast2(self->builder, value, bits_type(self, type), false, "");
  return (LLVMGetTypeKind(type) == LLVMPointerTypeKind ? LLVMBuildIntToPtr : LLVMBuildBitCast)(self->builder, value,
                                                                                               type, "");
}

// Pairs of 16 bits go through a vector, which PTX packs for free and LLVM sees through; the rest is shifts.
static Register pack(Lowering *self, const Register *parts, int count, int bytes) {
  LLVMTypeRef part = integer_type(self, bytes);
  LLVMTypeRef whole = integer_type(self, bytes * count);
  bool as_vector = bytes > 1 && count == 2;
  Register packed = as_vector ? LLVMGetPoison(LLVMVectorType(part, 2)) : LLVMConstNull(whole);
  for (int i = 0; i < count; i++) {
    Register bits = reinterpret(self, parts[i], part);
    if (as_vector)
      packed = LLVMBuildInsertElement(self->builder, packed, bits, int32(self, i), "");
    else
      packed = LLVMBuildOr(
          self->builder, packed,
          LLVMBuildShl(self->builder, reinterpret(self, bits, whole), LLVMConstInt(whole, 8ULL * bytes * i, false), ""),
          "");
  }
  return LLVMBuildBitCast(self->builder, packed, whole, "");
}

static Register unpack(Lowering *self, Register whole, int count, int bytes, int index) {
  LLVMTypeRef part = integer_type(self, bytes);
  whole = reinterpret(self, whole, integer_type(self, bytes * count));
  if (bytes > 1 && count == 2)
    return LLVMBuildExtractElement(self->builder, LLVMBuildBitCast(self->builder, whole, LLVMVectorType(part, 2), ""),
                                   int32(self, index), "");
  return reinterpret(
      self, LLVMBuildLShr(self->builder, whole, LLVMConstInt(LLVMTypeOf(whole), 8ULL * bytes * index, false), ""),
      part);
}

void repack_registers(Lowering *self, const Register *from, int count, int bytes, LLVMTypeRef type, int new_bytes,
                      Register *to) {
  for (int i = 0; i < count * bytes / new_bytes; i++) {
    int first = i * new_bytes / bytes;
    Register bits = from[first];
    if (new_bytes > bytes) bits = pack(self, from + first, new_bytes / bytes, bytes);
    if (new_bytes < bytes) bits = unpack(self, bits, bytes / new_bytes, new_bytes, i - first * bytes / new_bytes);
    to[i] = reinterpret(self, bits, type);
  }
}

// Trailing flags, such as whether a count of zeros may be poison, are false.
Register call_intrinsic(Lowering *self, const char *name, LLVMTypeRef overload, Register *arguments, int count) {
  enum { MOST_ARGUMENTS = 4 };
  unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
  if (!id) fail_internal(self->job, self->kernel->at, "LLVM has no intrinsic '%s'", name);
  LLVMValueRef function = LLVMGetIntrinsicDeclaration(self->module, id, &overload, overload != NULL);
  Register all[MOST_ARGUMENTS];
  for (int i = 0; i < MOST_ARGUMENTS; i++)
    all[i] = i < count ? arguments[i] : LLVMConstNull(self->i1);
  return LLVMBuildCall2(self->builder, LLVMGlobalGetValueType(function), function, all, LLVMCountParams(function), "");
}

Register special_register(Lowering *self, const char *name, int64_t end) {
  Register value = call_intrinsic(self, arena_format(self->arena, "llvm.nvvm.read.ptx.sreg.%s", name), NULL, NULL, 0);
  LLVMMetadataRef range[] = {LLVMValueAsMetadata(int32(self, 0)), LLVMValueAsMetadata(int32(self, end))};
  LLVMSetMetadata(value, LLVMGetMDKindIDInContext(self->context, "range", 5),
                  LLVMMetadataAsValue(self->context, LLVMMDNodeInContext2(self->context, range, 2)));
  return value;
}

void add_attribute(const Lowering *self, LLVMValueRef function_or_call, LLVMAttributeIndex index, const char *name,
                   uint64_t value) {
  LLVMAttributeRef attribute =
      LLVMCreateEnumAttribute(self->context, LLVMGetEnumAttributeKindForName(name, strlen(name)), value);
  (LLVMIsAFunction(function_or_call) ? LLVMAddAttributeAtIndex : LLVMAddCallSiteAttribute)(function_or_call, index,
                                                                                           attribute);
}

// Bits that move by the same distance move together: the images 4, 8, 16 and 1 give (t & 7) << 2 ^ (t & 8) >> 3.
Register map_thread(Lowering *self, const uint32_t images[THREAD_BITS]) {
  Register result = NULL;
  for (int distance = 1 - THREAD_BITS; distance < 32; distance++) {
    uint32_t moving = 0;
    for (int bit = 0; bit < THREAD_BITS; bit++)
      if (bit + distance >= 0 && bit + distance < 32) moving |= (images[bit] >> (bit + distance) & 1) << bit;
    if (!moving) continue;
    Register part = LLVMBuildAnd(self->builder, self->thread, int32(self, moving), "");
    if (distance)
      part = (distance < 0 ? LLVMBuildLShr : LLVMBuildShl)(self->builder, part,
                                                           int32(self, distance < 0 ? -distance : distance), "");
    result = result ? LLVMBuildXor(self->builder, result, part, "") : part;
  }
  return result ? result : int32(self, 0);
}

Register thread_index(Lowering *self, Layout layout) {
  uint32_t images[THREAD_BITS];
  for (int bit = 0; bit < THREAD_BITS; bit++)
    images[bit] = layout.threads[bit] == NO_BIT ? 0 : 1U << layout.threads[bit];
  return map_thread(self, images);
}

Register any_thread_bit(Lowering *self, uint32_t bits) {
  if (!bits) return LLVMConstNull(self->i1);
  return LLVMBuildICmp(self->builder, LLVMIntNE, LLVMBuildAnd(self->builder, self->thread, int32(self, bits), ""),
                       int32(self, 0), "");
}

Register is_first_copy(Lowering *self, Layout layout) {
  return LLVMBuildNot(self->builder, any_thread_bit(self, copy_bits(layout, self->kernel->threads)), "");
}
