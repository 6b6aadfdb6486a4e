// Python's built-in functions and methods, and the compile-time parts of `tl`.
#include "compiler/frontend/interpreter.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { RANGE_PLAIN, RANGE_UNROLLED, RANGE_WITH_OPTIONS };

static int optional_count(Interpreter *self, Object object, const char *what) {
  return object.kind == OBJECT_NONE ? 0 : (int)expect_integer(self, object, what, 0, 1024);
}

static Object make_range(Interpreter *self, const Call *call) {
  const Object *given = call->arguments;
  bool from_zero = given[1].kind == OBJECT_NONE;
  Range *range = NEW_WITH(self->arena, Range, from_zero ? integer_object(0) : given[0], given[!from_zero],
                          given[2].kind ? given[2] : integer_object(1), call->variant == RANGE_UNROLLED);
  if (equal_objects(known(range->step), integer_object(0))) FAIL(self, "a range's step cannot be zero");
  if (call->variant == RANGE_WITH_OPTIONS) {
    range->stages = optional_count(self, given[3], "num_stages");
    range->unroll_factor = optional_count(self, given[4], "loop_unroll_factor");
    range->flattens = expect_truth(self, given[6], "flatten");
    range->specializes = expect_truth(self, given[7], "warp_specialize");
  }
  return (Object){OBJECT_RANGE, .range = range};
}

static Object length(Interpreter *self, const Call *call) {
  Object subject = call->arguments[0];
  if (subject.kind == OBJECT_STRING) return integer_object(strlen(subject.string));
  if (subject.kind == OBJECT_VALUE && subject.value->type.shape.rank)
    return integer_object(subject.value->type.shape.sizes[0]);
  return integer_object(items_of(self, subject).count);
}

static Object convert_number(Interpreter *self, const Call *call) {
  Object given = known(call->arguments[0]);
  if (given.kind == OBJECT_STRING) {
    char *end;
    double real = strtod(given.string, &end);
    if (*end || end == given.string) FAIL(self, "'%s' is not a number", given.string);
    given = float_object(real);
  }
  if (!is_number(given))
    FAIL(self, "%s() needs a number that is known at compile time, not %s; use .to()", call->name,
         DESCRIBE(self, given));
  if (call->variant == OBJECT_FLOAT) return float_object(as_double(given));
  if (given.kind == OBJECT_FLOAT && !(fabs(given.real) < 0x1p127))
    FAIL(self, "%s has no integer part that fits 127 bits", DESCRIBE(self, given));
  return integer_object(given.kind == OBJECT_FLOAT ? (Integer)given.real : given.integer);
}

static Object to_bool(Interpreter *self, const Call *call) {
  return bool_object(expect_truth(self, call->arguments[0], "bool's argument"));
}
static Object to_string(Interpreter *self, const Call *call) {
  Text text = {self->arena};
  extend_string(self, &text, object_text(self->arena, call->arguments[0]));
  return string_object(text_string(&text));
}

static Object to_tuple(Interpreter *self, const Call *call) {
  Object tuple = call->arguments[0].kind ? items_of(self, call->arguments[0]) : tuple_object((Objects){0});
  tuple.fields = NULL;
  return tuple;
}

// A class is named by the built-in that makes its objects.
static Object is_instance(Interpreter *self, const Call *call) {
  static const char ALL[] =
      "bool int float str tuple list tl.tuple tl.tensor tl.constexpr tl.dtype tl.pointer_type tl.block_type";
  static const char *const CLASSES[OBJECT_UNUSABLE + 1] = {
      [OBJECT_BOOL] = "bool int",   [OBJECT_INTEGER] = "int", [OBJECT_FLOAT] = "float",
      [OBJECT_VALUE] = "tl.tensor", [OBJECT_STRING] = "str",  [OBJECT_TUPLE] = "tuple list tl.tuple",
      [OBJECT_TYPE] = "tl.dtype"};
  ObjectKind kind = call->arguments[0].kind;
  Object classes = as_tuple(&call->arguments[1]);
  bool found = false;
  FOR_EACH (each, classes) {
    if (is_class(*each)) {
      found |= is_of_class(call->arguments[0], *each);
      continue;
    }
    const char *name = object_text(self->arena, *each);
    if (!has_word(ALL, name)) FAIL(self, "isinstance cannot test for %s", DESCRIBE(self, *each));
    const Type *type = kind == OBJECT_TYPE ? call->arguments[0].type : NULL;
    if (type && same_text(name, "tl.pointer_type")) found |= is_pointer(*type) && !type->shape.rank;
    if (type && same_text(name, "tl.block_type")) found |= type->shape.rank > 0;
    found |= same_text(name, "tl.constexpr") ? kind != OBJECT_VALUE : CLASSES[kind] && has_word(CLASSES[kind], name);
  }
  return bool_object(found);
}

static Object named_attribute(Interpreter *self, const Call *call) {
  const char *name = expect_string(self, call->arguments[1], "the attribute's name");
  bool has_default = call->given.count > 2;
  if (has_default && !has_attribute(self, call->arguments[0], name)) return call->arguments[2];
  return get_attribute(self, call->arguments[0], name);
}

static Object test_attribute(Interpreter *self, const Call *call) {
  const char *name = expect_string(self, call->arguments[1], "the attribute's name");
  return bool_object(has_attribute(self, call->arguments[0], name));
}

static Object absolute(Interpreter *self, const Call *call) {
  Object given = call->arguments[0];
  if (!is_number(given)) return call_library(self, "abs", &given, 1);
  return signbit(as_double(given)) ? unary_operation(self, OPERATOR_NEGATE, given) : given;
}

static Object extreme(Interpreter *self, const Call *call) {
  Object items = call->arguments[0].count == 1 ? items_of(self, call->arguments[0].items[0]) : call->arguments[0];
  if (!items.count) FAIL(self, "%s() has nothing to choose from", call->name);
  Object best = items.items[0];
  for (size_t i = 1; i < items.count; i++, take_step(self)) {
    Object pair[] = {best, items.items[i], call->arguments[1]};
    if (best.kind == OBJECT_VALUE || pair[1].kind == OBJECT_VALUE)
      best = call_library(self, call->variant == OPERATOR_LESS ? "minimum" : "maximum", pair, 3);
    else if (fold_binary(self, call->variant, pair[1], best).integer)
      best = pair[1];
  }
  return best;
}

static Object sum(Interpreter *self, const Call *call) {
  Object items = items_of(self, call->arguments[0]);
  Object total = call->arguments[1].kind ? call->arguments[1] : integer_object(0);
  for (size_t i = 0; i < items.count; i++, take_step(self))
    total = binary_operation(self, OPERATOR_ADD, total, items.items[i]);
  return total;
}

static Object any_or_all(Interpreter *self, const Call *call) {
  Object items = items_of(self, call->arguments[0]);
  FOR_EACH (item, items)
    if (expect_truth(self, *item, "each item") == call->variant) return bool_object(call->variant);
  return bool_object(!call->variant);
}

static Object zip_items(Interpreter *self, Objects sources) {
  size_t count = sources.count ? SIZE_MAX : 0;
  FOR_EACH (source, sources)
    if ((*source = items_of(self, *source)).count < count) count = source->count;
  Objects rows = {0};
  for (size_t i = 0; i < count; i++) {
    Objects row = {0};
    FOR_EACH (source, sources)
      PUSH(self->arena, row, source->items[i]);
    PUSH(self->arena, rows, tuple_object(row));
    take_step(self);
  }
  return checked_tuple(self, rows);
}

static Object zip(Interpreter *self, const Call *call) {
  Object sources = call->arguments[0];
  return zip_items(self, own_items(self->arena, &sources));
}

static Object enumerate(Interpreter *self, const Call *call) {
  Object items = items_of(self, call->arguments[0]);
  Range positions = {integer_object(0), integer_object(items.count), integer_object(1)};
  return zip_items(self, (Objects){(Object[]){{OBJECT_RANGE, .range = &positions}, items}, 2});
}

static Object reversed(Interpreter *self, const Call *call) {
  Object items = items_of(self, call->arguments[0]);
  Objects result = {0};
  for (size_t i = items.count; i-- > 0;)
    PUSH(self->arena, result, items.items[i]);
  return tuple_object(result);
}

static Object append(Interpreter *self, const Call *call) {
  return fold_binary(self, OPERATOR_ADD, call->arguments[0],
                     call->variant ? items_of(self, call->arguments[1]) : tuple_of_one(&call->arguments[1]));
}

static Object bit_length(Interpreter *self, const Call *call) {
  (void)self;
  int bits = 0;
  for (Integer rest = call->arguments[0].integer; rest; rest /= 2)
    bits++;
  return integer_object(bits);
}

static Object join(Interpreter *self, const Call *call) {
  Object items = items_of(self, call->arguments[1]);
  Text text = {self->arena};
  for (size_t i = 0; i < items.count; i++, take_step(self)) {
    extend_string(self, &text, i ? call->arguments[0].string : "");
    extend_string(self, &text, expect_string(self, items.items[i], "each item"));
  }
  return string_object(text_string(&text));
}

#define REAL_FUNCTIONS(X) \
  X("math.log", log)      \
  X("math.log2", log2)    \
  X("math.exp", exp)      \
  X("math.sqrt", sqrt)    \
  X("math.floor", floor)  \
  X("math.ceil", ceil) X("math.sin", sin) X("math.cos", cos) X("math.tanh", tanh) X("round", rint)
#define AS_NUMBER(name, function) REAL_##function,
#define AS_POINTER(name, function) function,
#define AS_BUILTIN(name, function) {name, "x", real_function, REAL_##function},
enum { REAL_FUNCTIONS(AS_NUMBER) };

static Object real_function(Interpreter *self, const Call *call) {
  static double (*const FUNCTIONS[])(double) = {REAL_FUNCTIONS(AS_POINTER)};
  Object given = known(call->arguments[0]);
  if (!is_number(given))
    FAIL(self, "%s needs a number that is known at compile time, not %s", call->name, DESCRIBE(self, given));
  Object result = float_object(FUNCTIONS[call->variant](as_double(given)));
  bool whole = call->variant == REAL_floor || call->variant == REAL_ceil || call->variant == REAL_rint;
  return whole ? convert_number(self, &(Call){&result, .name = call->name, .variant = OBJECT_INTEGER}) : result;
}

static Object environment_variable(Interpreter *self, const Call *call) {
  if (!self->builder.kernel->request->reads_environment)
    FAIL(self, "only `tilecast compile` reads the environment; a bundle must not depend on it");
  const char *value = getenv(expect_string(self, call->arguments[0], "a variable's name"));
  return value ? string_object(arena_string(self->arena, value)) : call->arguments[1];
}

static Object make_constexpr(Interpreter *self, const Call *call) {
  (void)self;
  return known(call->arguments[0]);
}

static Object is_constexpr(Interpreter *self, const Call *call) {
  (void)self;
  return bool_object(known(call->arguments[0]).kind != OBJECT_VALUE);
}

static Object static_assertion(Interpreter *self, const Call *call) {
  if (expect_truth(self, call->arguments[0], "a static assertion's condition")) return NONE;
  FAIL(self, "%s",
       call->arguments[1].kind ? object_text(self->arena, call->arguments[1]) : "this static assertion fails");
}

static Object static_print(Interpreter *self, const Call *call) {
  enum { GLANCES_A_PRINTED_BYTE = 8 };
  Object values = call->arguments[0];
  const char *separator = call->arguments[1].kind ? expect_string(self, call->arguments[1], "sep") : " ";
  const char *end = call->arguments[2].kind ? expect_string(self, call->arguments[2], "end") : "\n";
  Text line = {self->arena};
  for (size_t i = 0; i < values.count && line.size <= LONGEST_STRING; i++)
    text_format(&line, "%s%s", i ? separator : "", object_text(self->arena, values.items[i]));
  text_append(&line, end);
  take_glances(self, line.size * GLANCES_A_PRINTED_BYTE);
  fputs(text_string(&line), stderr);
  return NONE;
}

#define DTYPES(first, last) ((2 << (last)) - (1 << (first)))

// The variant is the set of dtypes for which the answer is yes; the bit past them stands for pointers.
static Object dtype_is(Interpreter *self, const Call *call) {
  (void)self;
  Type type = *call->arguments[0].type;
  return bool_object(!type.shape.rank && call->variant >> (is_pointer(type) ? DTYPE_COUNT : type.element.dtype) & 1);
}

static Object is_block(Interpreter *self, const Call *call) {
  (void)self;
  return bool_object(call->arguments[0].type->shape.rank);
}

static Object dtype_named(Interpreter *self, const Call *call) {
  const char *name = expect_string(self, call->arguments[0], "a dtype's name");
  for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++)
    if (same_text(name, DTYPE_TABLE[dtype].triton_short)) return type_object(self->arena, scalar_type(dtype));
  FAIL(self, "no dtype is named '%s'; the names are such as 'fp16' and 'int32'", name);
}

static Object integer_limit(Interpreter *self, const Call *call) {
  Type type = *call->arguments[0].type;
  if (!is_integer(type)) FAIL(self, "%s is not an integer type", DESCRIBE(self, call->arguments[0]));
  Integer end = (Integer)1 << (dtype_bits(type.element.dtype) - is_signed(type));
  Integer lowest = is_signed(type) ? -end : 0;
  return integer_object(call->variant ? end - 1 : lowest);
}

#define DTYPE_IS(name, first, last) {"dtype.is_" name, "self", dtype_is, DTYPES(first, last)}

const Builtin PYTHON_BUILTINS[] = {
    {"range", "start stop? step?", make_range, RANGE_PLAIN},
    {"tl.static_range", "arg1 arg2? step?", make_range, RANGE_UNROLLED},
    {"tl.range",
     "arg1 arg2? step? num_stages? loop_unroll_factor? disallow_acc_multi_buffer? flatten? "
     "warp_specialize? disable_licm?",
     make_range, RANGE_WITH_OPTIONS},
    {"len", "items", length},
    {"int", "number", convert_number, OBJECT_INTEGER},
    {"float", "number", convert_number, OBJECT_FLOAT},
    {"bool", "object", to_bool},
    {"str", "object", to_string},
    {"tuple", "items?", to_tuple},
    {"list", "items?", to_tuple},
    {"tl.tuple", "items?", to_tuple},
    {"isinstance", "object classes", is_instance},
    {"getattr", "object name default?", named_attribute},
    {"hasattr", "object name", test_attribute},
    {"abs", "number", absolute},
    {"min", "*items propagate_nan?", extreme, OPERATOR_LESS},
    {"max", "*items propagate_nan?", extreme, OPERATOR_GREATER},
    {"sum", "items start?", sum},
    {"any", "items", any_or_all, true},
    {"all", "items", any_or_all, false},
    {"zip", "*sources", zip},
    {"enumerate", "items", enumerate},
    {"reversed", "items", reversed},
    {"tuple.append", "self item", append, false},
    {"tuple.extend", "self items", append, true},
    {"int.bit_length", "self", bit_length},
    {"str.join", "self items", join},
    {"os.getenv", "key default?", environment_variable},
    {"tl.constexpr", "value", make_constexpr},
    {"tc.is_constexpr", "value", is_constexpr},
    {"tl.static_assert", "cond msg?", static_assertion},
    {"tl.static_print", "*values sep? end? file? flush?", static_print},
    DTYPE_IS("floating", DTYPE_E4M3, DTYPE_F64),
    DTYPE_IS("standard_floating", DTYPE_F16, DTYPE_F64),
    DTYPE_IS("fp8", DTYPE_E4M3, DTYPE_E5M2),
    DTYPE_IS("fp8e4nv", DTYPE_E4M3, DTYPE_E4M3),
    DTYPE_IS("fp8e5", DTYPE_E5M2, DTYPE_E5M2),
    DTYPE_IS("fp16", DTYPE_F16, DTYPE_F16),
    DTYPE_IS("bf16", DTYPE_BF16, DTYPE_BF16),
    DTYPE_IS("fp32", DTYPE_F32, DTYPE_F32),
    DTYPE_IS("fp64", DTYPE_F64, DTYPE_F64),
    DTYPE_IS("int", DTYPE_BOOL, DTYPE_U64),
    DTYPE_IS("int_signed", DTYPE_I8, DTYPE_I64),
    {"dtype.is_int_unsigned", "self", dtype_is, DTYPES(DTYPE_U8, DTYPE_U64) | 1 << DTYPE_BOOL},
    DTYPE_IS("bool", DTYPE_BOOL, DTYPE_BOOL),
    DTYPE_IS("int1", DTYPE_BOOL, DTYPE_BOOL),
    DTYPE_IS("int8", DTYPE_I8, DTYPE_I8),
    DTYPE_IS("int16", DTYPE_I16, DTYPE_I16),
    DTYPE_IS("int32", DTYPE_I32, DTYPE_I32),
    DTYPE_IS("int64", DTYPE_I64, DTYPE_I64),
    DTYPE_IS("uint8", DTYPE_U8, DTYPE_U8),
    DTYPE_IS("uint16", DTYPE_U16, DTYPE_U16),
    DTYPE_IS("uint32", DTYPE_U32, DTYPE_U32),
    DTYPE_IS("uint64", DTYPE_U64, DTYPE_U64),
    DTYPE_IS("ptr", DTYPE_COUNT, DTYPE_COUNT),
    {"tl.dtype", "name", dtype_named},
    {"dtype.is_block", "self", is_block},
    {"dtype.get_int_min_value", "self", integer_limit, false},
    {"dtype.get_int_max_value", "self", integer_limit, true},
    REAL_FUNCTIONS(AS_BUILTIN){0},
};
