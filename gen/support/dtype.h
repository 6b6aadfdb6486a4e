// Element types, as specs, templates and tensor files name them.
#ifndef TILECAST_SUPPORT_DTYPE_H
#define TILECAST_SUPPORT_DTYPE_H

#include "common/dtypes.h"

static inline const char *dtype_name(DType dtype) {
  return DTYPE_TABLE[dtype].name;
}
static inline int dtype_bytes(DType dtype) {
  return DTYPE_TABLE[dtype].dlpack.bits / 8;
}
static inline int dtype_bits(DType dtype) {
  return dtype == DTYPE_BOOL ? 1 : 8 * dtype_bytes(dtype);
}
static inline bool dtype_is_float(DType dtype) {
  return dtype >= DTYPE_E4M3;
}
static inline bool dtype_is_signed_integer(DType dtype) {
  return dtype >= DTYPE_I8 && dtype <= DTYPE_I64;
}

// Takes the usual spellings in any letter case: bf16, bfloat16, torch.bfloat16, fp32, float32 and so on.
bool dtype_parse(const char *text, DType *dtype);

// The bits of the nearest value of a floating-point type, and back. FP8 saturates, as the GPU's conversions do.
uint64_t float_to_bits(DType dtype, double value);
double float_from_bits(DType dtype, uint64_t bits);

#endif
