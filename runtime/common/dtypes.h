// The one table of element types. The generator, the runtime and the Python package all read it.
#ifndef TILECAST_COMMON_DTYPES_H
#define TILECAST_COMMON_DTYPES_H

#include "common/minifloat.h"
#include "tilecast.h"

// The types that kernels compute in. Each numbers its row of the table.
typedef enum {
  DTYPE_BOOL, // One bit in a register, one byte in memory.
  DTYPE_I8,
  DTYPE_I16,
  DTYPE_I32,
  DTYPE_I64,
  DTYPE_U8,
  DTYPE_U16,
  DTYPE_U32,
  DTYPE_U64,
  DTYPE_E4M3,
  DTYPE_E5M2,
  DTYPE_F16,
  DTYPE_BF16,
  DTYPE_F32,
  DTYPE_F64,
  DTYPE_COUNT
} DType;

// A name is null where its owner has no such type.
typedef struct {
  const char *name; // In specs and messages.
  tilecast_dtype dlpack;
  const char *safetensors;
  const char *framework;    // In PyTorch, NumPy and ml_dtypes.
  const char *triton;       // The attribute of `tl`.
  const char *triton_short; // What Triton prints.
  Minifloat format;         // Of a floating-point type that kernels compute in.
} DTypeInfo;

static const DTypeInfo DTYPE_TABLE[] = {
    [DTYPE_BOOL] = {"bool", {TILECAST_BOOL, 8, 1}, "BOOL", "bool", "int1", "int1"},
    [DTYPE_I8] = {"i8", {TILECAST_INT, 8, 1}, "I8", "int8", "int8", "int8"},
    [DTYPE_I16] = {"i16", {TILECAST_INT, 16, 1}, "I16", "int16", "int16", "int16"},
    [DTYPE_I32] = {"i32", {TILECAST_INT, 32, 1}, "I32", "int32", "int32", "int32"},
    [DTYPE_I64] = {"i64", {TILECAST_INT, 64, 1}, "I64", "int64", "int64", "int64"},
    [DTYPE_U8] = {"u8", {TILECAST_UINT, 8, 1}, "U8", "uint8", "uint8", "uint8"},
    [DTYPE_U16] = {"u16", {TILECAST_UINT, 16, 1}, "U16", "uint16", "uint16", "uint16"},
    [DTYPE_U32] = {"u32", {TILECAST_UINT, 32, 1}, "U32", "uint32", "uint32", "uint32"},
    [DTYPE_U64] = {"u64", {TILECAST_UINT, 64, 1}, "U64", "uint64", "uint64", "uint64"},
    [DTYPE_E4M3] = {"e4m3", {TILECAST_FLOAT8_E4M3, 8, 1}, "F8_E4M3", "float8_e4m3fn", "float8e4nv", "fp8e4nv", {4, 3}},
    [DTYPE_E5M2] = {"e5m2", {TILECAST_FLOAT8_E5M2, 8, 1}, "F8_E5M2", "float8_e5m2", "float8e5", "fp8e5", {5, 2, true}},
    [DTYPE_F16] = {"f16", {TILECAST_FLOAT, 16, 1}, "F16", "float16", "float16", "fp16", {5, 10, true}},
    [DTYPE_BF16] = {"bf16", {TILECAST_BFLOAT, 16, 1}, "BF16", "bfloat16", "bfloat16", "bf16", {8, 7, true}},
    [DTYPE_F32] = {"f32", {TILECAST_FLOAT, 32, 1}, "F32", "float32", "float32", "fp32", {8, 23, true}},
    [DTYPE_F64] = {"f64", {TILECAST_FLOAT, 64, 1}, "F64", "float64", "float64", "fp64", {11, 52, true}},

    // Kernels can only move these, as arguments of any dtype. C128 is not in the safetensors format's own list.
    {"c32", {TILECAST_COMPLEX, 32, 1}, NULL, "complex32"},
    {"c64", {TILECAST_COMPLEX, 64, 1}, "C64", "complex64"},
    {"c128", {TILECAST_COMPLEX, 128, 1}, "C128", "complex128"},
    {"e4m3fnuz", {TILECAST_FLOAT8_E4M3FNUZ, 8, 1}, "F8_E4M3FNUZ", "float8_e4m3fnuz"},
    {"e5m2fnuz", {TILECAST_FLOAT8_E5M2FNUZ, 8, 1}, "F8_E5M2FNUZ", "float8_e5m2fnuz"},
    {"e8m0", {TILECAST_FLOAT8_E8M0, 8, 1}, "F8_E8M0", "float8_e8m0fnu"},

    // Only files hold elements narrower than a byte. Reading one pairs its FP4 values, if it can.
    {NULL, {TILECAST_FLOAT6_E2M3, 6, 1}, "F6_E2M3"},
    {NULL, {TILECAST_FLOAT6_E3M2, 6, 1}, "F6_E3M2"},
    {NULL, {TILECAST_FLOAT4_E2M1, 4, 1}, "F4"},
    {"e2m1x2", {TILECAST_FLOAT4_E2M1, 4, 2}, "F4", "float4_e2m1fn_x2"},
};

enum { DTYPE_ROWS = sizeof DTYPE_TABLE / sizeof *DTYPE_TABLE };

// Null for a type that the table lacks.
static inline const DTypeInfo *find_dtype_info(tilecast_dtype dtype) {
  for (int row = 0; row < DTYPE_ROWS; row++) {
    tilecast_dtype known = DTYPE_TABLE[row].dlpack;
    if (known.code == dtype.code && known.bits == dtype.bits && known.lanes == dtype.lanes) return &DTYPE_TABLE[row];
  }
  return NULL;
}

#endif
