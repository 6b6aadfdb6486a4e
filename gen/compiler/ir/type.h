// The types of values: a scalar or a tile of numbers or pointers.
#ifndef TILECAST_COMPILER_IR_TYPE_H
#define TILECAST_COMPILER_IR_TYPE_H

#include "support/arena.h"
#include "support/dtype.h"

enum { MAX_RANK = 8, MAX_TILE_BITS = 20 };

typedef enum {
  SPACE_NONE, // A number, not a pointer.
  SPACE_GLOBAL,
  SPACE_SHARED,
  SPACE_CLUSTER, // The shared memory of any block in the cluster.
  SPACE_PARAMETER,
} Space;

typedef struct {
  DType dtype; // For a pointer, what it points at.
  Space space;
  int table; // In SPACE_PARAMETER, which parameter.
} Element;

typedef struct {
  int rank;
  int sizes[MAX_RANK];
} Shape;

typedef struct {
  Element element;
  Shape shape;
  bool local; // A register tile: each thread has its own. Never set for a scalar.
} Type;

static inline Type scalar_type(DType dtype) {
  return (Type){{dtype}};
}
static inline Type with_element(Type type, Element element) {
  type.element = element;
  return type;
}
static inline Type with_dtype(Type type, DType dtype) {
  return with_element(type, (Element){dtype});
}
static inline bool is_pointer(Type type) {
  return type.element.space != SPACE_NONE;
}
static inline bool is_float(Type type) {
  return !is_pointer(type) && dtype_is_float(type.element.dtype);
}
static inline bool is_integer(Type type) {
  return !is_pointer(type) && !dtype_is_float(type.element.dtype);
}
static inline bool is_signed(Type type) {
  return !is_pointer(type) && dtype_is_signed_integer(type.element.dtype);
}
static inline bool is_bool(Type type) {
  return !is_pointer(type) && type.element.dtype == DTYPE_BOOL;
}
// Whether the type is spread over a block's threads, and so has a layout.
static inline bool is_spread(Type type) {
  return type.shape.rank && !type.local;
}
static inline int log2_floor(uint64_t value) {
  return 63 - __builtin_clzll(value);
}
static inline bool is_power_of_two(uint64_t value) {
  return value && !(value & (value - 1));
}

// The bytes that one element takes in a register or in memory.
int element_bytes(Element element);
int element_count(Shape shape);
// How many elements lie between neighbours along `axis`, in row-major order.
int axis_stride(Shape shape, int axis);
Shape without_axis(Shape shape, int axis);
bool same_element(Element first, Element second);
bool same_shape(Shape first, Shape second);
bool same_type(Type first, Type second);
// "[4, 8]"
const char *describe_list(Arena *arena, const int *items, int count);
const char *describe_shape(Arena *arena, Shape shape);
const char *describe_type(Arena *arena, Type type);

#endif
