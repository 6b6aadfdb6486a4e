// Reads the names of element types, and converts floats to and from their bits.
#include "support/dtype.h"

#include <string.h>
#include <strings.h>

// Spellings beyond the table's. A name such as "float" has another width in each module, so it comes with its module.
static const struct {
  const char *spelling;
  DType dtype;
} ALIASES[] = {
    {"i1", DTYPE_BOOL},  {"u1", DTYPE_BOOL},  {"torch.short", DTYPE_I16}, {"torch.int", DTYPE_I32},
    {"long", DTYPE_I64}, {"half", DTYPE_F16}, {"torch.float", DTYPE_F32}, {"double", DTYPE_F64},
};

static const char *without_module(const char *text) {
  static const char *const MODULES[] = {"torch.", "tl.", "np.", "numpy."};
  for (size_t i = 0; i < sizeof MODULES / sizeof *MODULES; i++)
    if (strncasecmp(text, MODULES[i], strlen(MODULES[i])) == 0) text += strlen(MODULES[i]);
  return text;
}

static bool spells_dtype(const char *text, const DTypeInfo *info) {
  const char *names[] = {info->name, info->safetensors, info->framework, info->triton, info->triton_short};
  text = without_module(text);
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    if (names[i] && strcasecmp(text, names[i]) == 0) return true;
  return false;
}

bool dtype_parse(const char *text, DType *dtype) {
  for (DType each = 0; each < DTYPE_COUNT; each++) {
    if (!spells_dtype(text, &DTYPE_TABLE[each])) continue;
    *dtype = each;
    return true;
  }
  for (size_t i = 0; i < sizeof ALIASES / sizeof *ALIASES; i++) {
    const char *alias = ALIASES[i].spelling;
    if (strcasecmp(text, alias) != 0 && strcasecmp(without_module(text), alias) != 0) continue;
    *dtype = ALIASES[i].dtype;
    return true;
  }
  return false;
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
  return minifloat_encode(DTYPE_TABLE[dtype].format, value, dtype_bytes(dtype) == 1);
}

double float_from_bits(DType dtype, uint64_t bits) {
  if (dtype == DTYPE_F64) return (FloatBits){.wide_bits = bits}.wide;
  if (dtype == DTYPE_F32) return (FloatBits){.single_bits = (uint32_t)bits}.single;
  return minifloat_decode(DTYPE_TABLE[dtype].format, (uint32_t)bits);
}
