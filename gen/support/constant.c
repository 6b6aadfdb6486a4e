// Equality and text of constants.
#include "support/constant.h"

#include "support/text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

bool same_constant(Constant first, Constant second) {
  if (first.kind != second.kind) return false;
  switch (first.kind) {
  case CONSTANT_NONE: return true;
  case CONSTANT_FLOAT: return first.real == second.real || (isnan(first.real) && isnan(second.real));
  case CONSTANT_STRING: return same_text(first.string, second.string);
  case CONSTANT_DTYPE: return first.dtype == second.dtype;
  default: return first.integer == second.integer;
  }
}

bool has_constant(Constants constants, Constant wanted) {
  FOR_EACH (constant, constants)
    if (same_constant(*constant, wanted)) return true;
  return false;
}

const char *real_text(Arena *arena, double real) {
  if (isnan(real)) return "nan";
  const char *text = NULL;
  for (int digits = DBL_DIG; !text || strtod(text, NULL) != real; digits++)
    text = arena_format(arena, "%.*g", digits, real);
  return strpbrk(text, ".ei") ? text : arena_format(arena, "%s.0", text);
}

const char *constant_text(Arena *arena, Constant constant) {
  switch (constant.kind) {
  case CONSTANT_BOOL: return constant.integer ? "true" : "false";
  case CONSTANT_INTEGER: return arena_format(arena, "%" PRId64, constant.integer);
  case CONSTANT_FLOAT: return real_text(arena, constant.real);
  case CONSTANT_STRING: return constant.string;
  case CONSTANT_DTYPE: return dtype_name(constant.dtype);
  default: return "null";
  }
}
