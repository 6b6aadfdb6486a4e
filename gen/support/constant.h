// A value known when a kernel is generated: a spec's constant, a sweep axis, a constexpr argument.
#ifndef TILECAST_SUPPORT_CONSTANT_H
#define TILECAST_SUPPORT_CONSTANT_H

#include "support/arena.h"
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
typedef VECTOR(Constant) Constants;

static inline Constant bool_constant(bool truth) {
  return (Constant){CONSTANT_BOOL, .integer = truth};
}
static inline Constant integer_constant(int64_t integer) {
  return (Constant){CONSTANT_INTEGER, .integer = integer};
}
static inline Constant real_constant(double real) {
  return (Constant){CONSTANT_FLOAT, .real = real};
}

// As in Python, a bool is an integer too.
static inline bool constant_is_integer(Constant constant) {
  return constant.kind == CONSTANT_INTEGER || constant.kind == CONSTANT_BOOL;
}
static inline bool constant_is_number(Constant constant) {
  return constant_is_integer(constant) || constant.kind == CONSTANT_FLOAT;
}
static inline double constant_as_real(Constant number) {
  return constant_is_integer(number) ? (double)number.integer : number.real;
}

bool same_constant(Constant first, Constant second);
bool has_constant(Constants constants, Constant wanted);
// As a spec would write it.
const char *constant_text(Arena *arena, Constant constant);
// It reads back as the same number, and as a float.
const char *real_text(Arena *arena, double real);

#endif
