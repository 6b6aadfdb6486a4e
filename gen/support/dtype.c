// Names, sizes and encodings of element types.
#include "support/dtype.h"

#include "common/minifloat.h"

#include <string.h>
#include <strings.h>

enum { MOST_SPELLINGS = 5 };

static const struct {
  int bytes;
  const char *names[MOST_SPELLINGS];
} DTYPES[DTYPE_COUNT] = {
    [DTYPE_BOOL] = {1, {"bool", "i1", "u1", "int1"}},
    [DTYPE_I8] = {1, {"i8", "int8"}},
    [DTYPE_I16] = {2, {"i16", "int16", "torch.short"}},
    [DTYPE_I32] = {4, {"i32", "int32", "torch.int"}},
    [DTYPE_I64] = {8, {"i64", "int64", "long"}},
    [DTYPE_U8] = {1, {"u8", "uint8"}},
    [DTYPE_U16] = {2, {"u16", "uint16"}},
    [DTYPE_U32] = {4, {"u32", "uint32"}},
    [DTYPE_U64] = {8, {"u64", "uint64"}},
    [DTYPE_E4M3] = {1, {"e4m3", "f8_e4m3", "fp8e4nv", "float8_e4m3fn", "float8e4nv"}},
    [DTYPE_E5M2] = {1, {"e5m2", "f8_e5m2", "fp8e5", "float8_e5m2", "float8e5"}},
    [DTYPE_F16] = {2, {"f16", "fp16", "float16", "half"}},
    [DTYPE_BF16] = {2, {"bf16", "bfloat16"}},
    [DTYPE_F32] = {4, {"f32", "fp32", "float32", "torch.float"}},
    [DTYPE_F64] = {8, {"f64", "fp64", "float64", "double"}},
};

const char *dtype_name(DType dtype) {
  return DTYPES[dtype].names[0];
}

int dtype_bytes(DType dtype) {
  return DTYPES[dtype].bytes;
}

bool dtype_parse(const char *text, DType *dtype) {
  static const char *const MODULES[] = {"torch.", "tl.", "np.", "numpy."};
  const char *whole = text; // A name such as "float" has another width in each module.
  for (size_t i = 0; i < sizeof MODULES / sizeof *MODULES; i++)
    if (strncasecmp(text, MODULES[i], strlen(MODULES[i])) == 0) text += strlen(MODULES[i]);
  for (DType each = 0; each < DTYPE_COUNT; each++)
    for (int i = 0; i < MOST_SPELLINGS && DTYPES[each].names[i]; i++)
      if (strcasecmp(text, DTYPES[each].names[i]) == 0 || strcasecmp(whole, DTYPES[each].names[i]) == 0) {
        *dtype = each;
        return true;
      }
  return false;
}

static Minifloat format_of(DType dtype) {
  switch (dtype) {
  case DTYPE_E4M3: return MINIFLOAT_E4M3;
  case DTYPE_E5M2: return MINIFLOAT_E5M2;
  case DTYPE_F16: return MINIFLOAT_F16;
  default: return MINIFLOAT_BF16;
  }
}

typedef union {
  double wide;
  float single;
  uint64_t wide_bits;
  uint32_t single_bits;
} FloatBits;

uint64_t float_to_bits(DType dtype, double value) {
  if (dtype == DTYPE_F64) return (FloatBits){.wide = value}.wide_bits;
  if (dtype == DTYPE_F32) return (FloatBits){.single = (float)value}.single_bits;
  return minifloat_encode(format_of(dtype), value, dtype_bytes(dtype) == 1);
}

double float_from_bits(DType dtype, uint64_t bits) {
  if (dtype == DTYPE_F64) return (FloatBits){.wide_bits = bits}.wide;
  if (dtype == DTYPE_F32) return (FloatBits){.single_bits = (uint32_t)bits}.single;
  return minifloat_decode(format_of(dtype), (uint32_t)bits);
}
