// What an expression evaluates to: something known at compile time, or a value of the IR.
#ifndef TILECAST_COMPILER_FRONTEND_OBJECT_H
#define TILECAST_COMPILER_FRONTEND_OBJECT_H

#include "compiler/ir/builder.h"
#include "compiler/syntax/syntax.h"

enum { LONGEST_TUPLE = 1 << 16, LONGEST_STRING = 1 << 16 };

typedef enum {
  OBJECT_NONE,
  OBJECT_BOOL,
  OBJECT_INTEGER,
  OBJECT_FLOAT,
  OBJECT_VALUE,
  OBJECT_STRING,
  OBJECT_TYPE,
  OBJECT_TUPLE, // A list or a named tuple too.
  OBJECT_FUNCTION,
  OBJECT_MODULE,
  OBJECT_RANGE,
  OBJECT_UNUSABLE, // A variable whose use is an error; `string` says why.
} ObjectKind;

typedef struct Object Object;
typedef struct Function Function;
typedef struct Module Module;
typedef struct Range Range;

struct Object {
  ObjectKind kind;
  bool typed; // A number that keeps its own type beside a tile, where a bare one would give way.
  union {
    Integer integer;
    double real;
    Value *value;
    const char *string;
    const Type *type;
    struct {
      const Object *items;
      size_t count;
      const Strings *fields; // Of a named tuple.
    };
    struct {
      Function *function;
      const Object *self; // A method's first argument.
    };
    Module *module;
    const Range *range;
  };
};
typedef VECTOR(Object) Objects;

struct Range {
  Object start, stop, step;
  bool unrolled;
  int stages, unroll_factor;
  bool flattens, specializes;
};

#define NONE ((Object){OBJECT_NONE})
static inline Object bool_object(bool truth) {
  return (Object){OBJECT_BOOL, .integer = truth};
}
static inline Object integer_object(Integer integer) {
  return (Object){OBJECT_INTEGER, .integer = integer};
}
static inline Object float_object(double real) {
  return (Object){OBJECT_FLOAT, .real = real};
}
static inline Object string_object(const char *string) {
  return (Object){OBJECT_STRING, .string = string};
}
static inline Object value_object(Value *value) {
  return (Object){OBJECT_VALUE, .value = value};
}
static inline Object unusable(const char *reason) {
  return (Object){OBJECT_UNUSABLE, .string = reason};
}
static inline Object tuple_object(Objects objects) {
  return (Object){OBJECT_TUPLE, .items = objects.items, .count = objects.count};
}
static inline Object tuple_of_one(const Object *item) {
  return (Object){OBJECT_TUPLE, .items = item, .count = 1};
}
static inline Object as_tuple(const Object *object) {
  return object->kind == OBJECT_TUPLE ? *object : tuple_of_one(object);
}
// The position of a named tuple's field. It is -1 if there is no such field, or the object is no named tuple.
int field_index(Object object, const char *name);
// Gives the tuple its own copy of its items, which the caller may then change.
Objects own_items(Arena *arena, Object *tuple);
Object constant_object(Arena *arena, Constant constant);
Object type_object(Arena *arena, Type type);
Object shape_object(Arena *arena, Shape shape);
Object function_object(Arena *arena, Function function);

static inline bool is_whole_number(Object object) {
  return object.kind == OBJECT_BOOL || object.kind == OBJECT_INTEGER;
}
static inline bool is_number(Object object) {
  return is_whole_number(object) || object.kind == OBJECT_FLOAT;
}
static inline bool is_bare_number(Object object) {
  return is_number(object) && !object.typed;
}
static inline bool is_numeric(Object object) {
  return is_number(object) || object.kind == OBJECT_VALUE;
}
static inline double as_double(Object number) {
  return number.kind == OBJECT_FLOAT ? number.real : (double)number.integer;
}

// The bare number behind a typed one or a scalar that the IR has folded; any other object as it is.
Object known(Object object);
// Python's `==` for what is known, and identity for values.
bool equal_objects(Object first, Object second);
// Python's `str`.
const char *object_text(Arena *arena, Object object);
// For messages: "the integer 3", "a run-time f32[8]".
const char *describe_object(Arena *arena, Object object);

// The language's name for a dtype, such as "bfloat16", and back.
const char *language_dtype_name(DType dtype);
bool find_language_dtype(const char *name, DType *dtype);

#endif
