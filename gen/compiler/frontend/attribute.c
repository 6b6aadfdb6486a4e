// Attributes of modules, values, types and tuples.
#include "compiler/frontend/interpreter.h"

static Object method(Interpreter *self, Object function, Object subject) {
  function.self = arena_copy(self->arena, &subject, sizeof subject);
  return function;
}

static bool find_builtin_method(Interpreter *self, const char *prefix, const char *name, Object subject,
                                Object *found) {
  const Builtin *builtin = find_builtin(prefix, name);
  if (builtin)
    *found = method(self, function_object(self->arena, (Function){builtin->name, .builtin = builtin}), subject);
  return builtin;
}

// `tilecast.language` has all of `tl` too, for kernels that are written without Triton.
static Module *wider_module(Interpreter *self, const Module *module) {
  return same_text(module->name, "tilecast.language") ? import_module(self, module, "triton.language") : NULL;
}

static bool find_module_attribute(Interpreter *self, Module *module, const char *name, Object *found) {
  if (find_member(self, module, name, found)) return true;
  if (module->missing)
    FAIL(self, "'%s' comes from the module '%s', which is neither beside the template nor in an import folder", name,
         module->name);
  Module *wider = wider_module(self, module);
  return wider && find_member(self, wider, name, found);
}

static _Noreturn void refuse_member(Interpreter *self, const Module *module, const char *name) {
  Strings names = {0};
  list_members(self, module, &names);
  const Module *wider = wider_module(self, module);
  if (wider) list_members(self, wider, &names);
  const char *hint = did_you_mean(self->arena, name, names);
  if (module->part_of_language) FAIL(self, "'%s.%s' does not exist or is not supported%s", module->name, name, hint);
  FAIL(self, "'%s' is not defined in '%s'%s", name, module->name, hint);
}

static bool find_shape_attribute(Interpreter *self, Type type, const char *name, Object *found) {
  if (same_text(name, "shape"))
    *found = shape_object(self->arena, type.shape);
  else if (same_text(name, "numel"))
    *found = integer_object(element_count(type.shape));
  else
    return false;
  return true;
}

// Every function of `tl` is also a method of its first argument.
static Object value_attribute(Interpreter *self, Object subject, const char *name) {
  Type type = to_value(self, subject)->type;
  Object found;
  if (find_shape_attribute(self, type, name, &found)) return found;
  if (same_text(name, "dtype")) return type_object(self->arena, (Type){type.element});
  if (same_text(name, "type")) return type_object(self->arena, type);
  if (same_text(name, "T")) return call_library(self, "trans", &subject, 1);
  found = library_member(self, same_text(name, "to") ? "cast" : name);
  if (found.kind != OBJECT_FUNCTION) FAIL(self, "a tile has no attribute '%s'", name);
  return method(self, found, subject);
}

static bool find_type_attribute(Interpreter *self, Object subject, const char *name, Object *found) {
  Type type = *subject.type;
  DType dtype = type.element.dtype;
  int bits = is_pointer(type) ? 8 * element_bytes(type.element) : dtype_bits(dtype);
  if (same_text(name, "scalar") || (same_text(name, "element_ty") && type.shape.rank))
    *found = type_object(self->arena, (Type){type.element});
  else if (same_text(name, "element_ty") && is_pointer(type))
    *found = type_object(self->arena, scalar_type(dtype));
  else if (has_word("primitive_bitwidth int_bitwidth", name))
    *found = integer_object(bits);
  else if (same_text(name, "itemsize"))
    *found = integer_object(element_bytes(type.element));
  else if (same_text(name, "fp_mantissa_width") && is_float(type))
    *found = integer_object(DTYPE_TABLE[dtype].format.mantissa_bits);
  else if (same_text(name, "name"))
    *found = string_object(object_text(self->arena, subject));
  else
    return find_shape_attribute(self, type, name, found) || find_builtin_method(self, "dtype.", name, subject, found);
  return true;
}

// The language's own named tuples keep their methods in a field `_methods`, a name that Python does not allow.
Object own_method(Object tuple, const char *name) {
  int field = field_index(tuple, "_methods");
  int index = field < 0 ? -1 : field_index(tuple.items[field], name);
  return index < 0 ? NONE : tuple.items[field].items[index];
}

static bool find_tuple_attribute(Interpreter *self, Object tuple, const char *name, Object *found) {
  if (tuple.fields) take_glances(self, tuple.count);
  int field = field_index(tuple, name);
  Object own = own_method(tuple, name);
  if (field >= 0)
    *found = tuple.items[field];
  else if (own.kind != OBJECT_NONE && (own.kind != OBJECT_FUNCTION || own.self || own.function->is_static))
    *found = own;
  else if (own.kind == OBJECT_FUNCTION)
    *found = same_text(name, "T") && !is_aggregate(tuple) ? call_with(self, own, &tuple, 1) : method(self, own, tuple);
  else if (field_index(tuple, "offsets") >= 0 && same_text(name, "advance"))
    *found = method(self, library_member(self, name), tuple);
  else
    return find_builtin_method(self, "tuple.", name, tuple, found);
  return true;
}

// All but the attributes of a tile.
static bool find_attribute(Interpreter *self, Object object, const char *name, Object *found) {
  if (object.kind == OBJECT_MODULE) return find_module_attribute(self, object.module, name, found);
  if (object.kind == OBJECT_TYPE && find_type_attribute(self, object, name, found)) return true;
  if (object.kind == OBJECT_TUPLE && find_tuple_attribute(self, object, name, found)) return true;
  if (object.kind == OBJECT_STRING && find_builtin_method(self, "str.", name, object, found)) return true;
  if (known(object).kind == OBJECT_INTEGER && find_builtin_method(self, "int.", name, known(object), found))
    return true;
  if (is_class(object) && (*found = own_method(*object.self, name)).kind) return true;
  // Triton wraps what is known in a `constexpr`, whose `value` is the thing itself.
  *found = object;
  return object.kind != OBJECT_VALUE && same_text(name, "value");
}

bool has_attribute(Interpreter *self, Object object, const char *name) {
  Object found;
  if (find_attribute(self, object, name, &found)) return true;
  if (object.kind != OBJECT_VALUE) return false;
  if (has_word("shape numel dtype type T to", name)) return true;
  Module *language = import_module(self, self->frame->module, "triton.language");
  return find_member(self, language, name, &found) && found.kind == OBJECT_FUNCTION;
}

Object get_attribute(Interpreter *self, Object object, const char *name) {
  Object found;
  if (find_attribute(self, object, name, &found)) {
    if (found.kind == OBJECT_UNUSABLE) FAIL(self, "the field '%s' %s", name, found.string);
    return found;
  }
  if (object.kind == OBJECT_MODULE) refuse_member(self, object.module, name);
  if (is_numeric(object)) return value_attribute(self, object, name);
  Strings names = object.kind == OBJECT_TUPLE && object.fields ? *object.fields : (Strings){0};
  if (object.kind == OBJECT_TYPE) list_builtins(self->arena, "dtype.", &names);
  FAIL(self, "%s has no attribute '%s'%s", DESCRIBE(self, object), name, did_you_mean(self->arena, name, names));
}
