// Equality and text of compile-time objects.
#include "compiler/frontend/interpreter.h"

#include <inttypes.h>

const char *language_dtype_name(DType dtype) {
  return DTYPE_TABLE[dtype].triton;
}

bool find_language_dtype(const char *name, DType *dtype) {
  for (*dtype = 0; *dtype < DTYPE_COUNT; ++*dtype)
    if (same_text(name, DTYPE_TABLE[*dtype].triton)) return true;
  return false;
}

int field_index(Object object, const char *name) {
  for (size_t i = 0; object.kind == OBJECT_TUPLE && object.fields && i < object.count; i++)
    if (same_text(object.fields->items[i], name)) return (int)i;
  return -1;
}

Objects own_items(Arena *arena, Object *tuple) {
  Objects items = {arena_copy(arena, tuple->items, tuple->count * sizeof(Object)), tuple->count};
  tuple->items = items.items;
  return items;
}

Object constant_object(Arena *arena, Constant constant) {
  switch (constant.kind) {
  case CONSTANT_BOOL: return bool_object(constant.integer);
  case CONSTANT_INTEGER: return integer_object(constant.integer);
  case CONSTANT_FLOAT: return float_object(constant.real);
  case CONSTANT_STRING: return string_object(constant.string);
  case CONSTANT_DTYPE: return type_object(arena, scalar_type(constant.dtype));
  default: return NONE;
  }
}

Object type_object(Arena *arena, Type type) {
  return (Object){OBJECT_TYPE, .type = arena_copy(arena, &type, sizeof type)};
}
Object function_object(Arena *arena, Function function) {
  return (Object){OBJECT_FUNCTION, .function = arena_copy(arena, &function, sizeof function)};
}

Object shape_object(Arena *arena, Shape shape) {
  Objects sizes = {0};
  for (int axis = 0; axis < shape.rank; axis++)
    PUSH(arena, sizes, integer_object(shape.sizes[axis]));
  return tuple_object(sizes);
}

Object known(Object object) {
  object.typed = false;
  if (object.kind != OBJECT_VALUE || !is_constant(object.value) || object.value->type.shape.rank) return object;
  Type type = object.value->type;
  int64_t number = object.value->op->bits;
  if (is_float(type)) return float_object(constant_as_float(object.value));
  if (is_bool(type)) return bool_object(number);
  if (is_pointer(type)) return object;
  return integer_object(is_signed(type) ? (Integer)number : (Integer)(uint64_t)number);
}

bool equal_objects(Object first, Object second) {
  if (is_whole_number(first) && is_whole_number(second)) return first.integer == second.integer;
  if (is_number(first) && is_number(second)) return as_double(first) == as_double(second);
  if (first.kind != second.kind) return false;
  switch (first.kind) {
  case OBJECT_VALUE: return first.value == second.value;
  case OBJECT_STRING: return same_text(first.string, second.string);
  case OBJECT_TYPE:
    return same_element(first.type->element, second.type->element) && same_shape(first.type->shape, second.type->shape);
  case OBJECT_FUNCTION: return first.function == second.function && first.self == second.self;
  case OBJECT_MODULE: return first.module == second.module;
  case OBJECT_RANGE: return first.range == second.range;
  case OBJECT_TUPLE:
    for (size_t i = 0; i < first.count && i < second.count; i++)
      if (!equal_objects(known(first.items[i]), known(second.items[i]))) return false;
    return first.count == second.count;
  default: return true;
  }
}

static const char *integer_text(Arena *arena, Integer integer) {
  if (integer >= INT64_MIN && integer <= INT64_MAX) return arena_format(arena, "%" PRId64, (int64_t)integer);
  return arena_format(arena, "%s%d", integer_text(arena, integer / 10),
                      (int)(integer < 0 ? -(integer % 10) : integer % 10));
}

// A text that is too long for a string is cut short.
static const char *tuple_text(Arena *arena, Object tuple) {
  Text text = {arena};
  text_append(&text, "(");
  for (size_t i = 0; i < tuple.count && text.size <= LONGEST_STRING; i++)
    text_format(&text, "%s%s", i ? ", " : "", object_text(arena, tuple.items[i]));
  text_append(&text, ")");
  return text.data;
}

const char *object_text(Arena *arena, Object object) {
  switch ((object = known(object)).kind) {
  case OBJECT_NONE: return "None";
  case OBJECT_BOOL: return object.integer ? "True" : "False";
  case OBJECT_INTEGER: return integer_text(arena, object.integer);
  case OBJECT_FLOAT: return real_text(arena, object.real);
  case OBJECT_VALUE: return describe_type(arena, object.value->type);
  case OBJECT_TYPE:
    if (is_pointer(*object.type) || object.type->shape.rank) return describe_type(arena, *object.type);
    return DTYPE_TABLE[object.type->element.dtype].triton_short;
  case OBJECT_TUPLE: return tuple_text(arena, object);
  case OBJECT_FUNCTION: return object.function->name;
  case OBJECT_MODULE: return object.module->name;
  case OBJECT_RANGE: return "range";
  default: return object.string;
  }
}

const char *describe_object(Arena *arena, Object object) {
  static const char *const KINDS[] = {[OBJECT_NONE] = "",
                                      [OBJECT_BOOL] = "",
                                      [OBJECT_INTEGER] = "the integer ",
                                      [OBJECT_FLOAT] = "the float ",
                                      [OBJECT_VALUE] = "a run-time ",
                                      [OBJECT_STRING] = "the string ",
                                      [OBJECT_TYPE] = "the type ",
                                      [OBJECT_TUPLE] = "the tuple ",
                                      [OBJECT_FUNCTION] = "the function ",
                                      [OBJECT_MODULE] = "the module ",
                                      [OBJECT_RANGE] = "a ",
                                      [OBJECT_UNUSABLE] = "a variable that "};
  return arena_format(arena, "%s%.200s", KINDS[known(object).kind], object_text(arena, object));
}
