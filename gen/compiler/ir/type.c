// Sizes, equality and names of types.
#include "compiler/ir/type.h"

#include "support/text.h"

int element_bytes(Element element) {
  if (element.space == SPACE_NONE) return dtype_bytes(element.dtype);
  return element.space == SPACE_GLOBAL ? 8 : 4;
}

int element_count(Shape shape) {
  return axis_stride(shape, -1);
}

int axis_stride(Shape shape, int axis) {
  int stride = 1;
  for (int inner = axis + 1; inner < shape.rank; inner++)
    stride *= shape.sizes[inner];
  return stride;
}

Shape without_axis(Shape shape, int axis) {
  Shape result = {0};
  for (int i = 0; i < shape.rank; i++)
    if (i != axis) result.sizes[result.rank++] = shape.sizes[i];
  return result;
}

bool same_element(Element first, Element second) {
  return first.dtype == second.dtype && first.space == second.space && first.table == second.table;
}

bool same_shape(Shape first, Shape second) {
  return first.rank == second.rank && memcmp(first.sizes, second.sizes, first.rank * sizeof(int)) == 0;
}

bool same_type(Type first, Type second) {
  return same_element(first.element, second.element) && same_shape(first.shape, second.shape) &&
         first.local == second.local;
}

const char *describe_list(Arena *arena, const int *items, int count) {
  Text text = {arena};
  for (int i = 0; i < count; i++)
    text_format(&text, "%s%d", i ? ", " : "", items[i]);
  return arena_format(arena, "[%s]", text_string(&text));
}

const char *describe_shape(Arena *arena, Shape shape) {
  return describe_list(arena, shape.sizes, shape.rank);
}

const char *describe_type(Arena *arena, Type type) {
  static const char *const POINTERS[] = {"", "*", "shared *", "remote *", "parameter *"};
  return arena_format(arena, "%s%s%s", POINTERS[type.element.space], dtype_name(type.element.dtype),
                      type.shape.rank ? describe_shape(arena, type.shape) : "");
}
