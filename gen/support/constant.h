// A value known when a kernel is generated: a spec's constant, a sweep axis, a constexpr argument.
#ifndef TILECAST_SUPPORT_CONSTANT_H
#define TILECAST_SUPPORT_CONSTANT_H

#include "support/dtype.h"

typedef enum {
  CONSTANT_NONE,
  CONSTANT_BOOL,
  CONSTANT_INTEGER,
  CONSTANT_FLOAT,
  CONSTANT_STRING,
  CONSTANT_DTYPE
} ConstantKind;

typedef struct {
  ConstantKind kind;
  union {
    int64_t integer; // 0 or 1 for a bool.
    double real;
    const char *string;
    DType dtype;
  };
} Constant;

#endif
