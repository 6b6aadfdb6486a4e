// Named tuples, and Triton's aggregates, which are named tuples with two more fields:
//
//   @triton.aggregate
//   class Ring:                      (size, _methods, _aggregate), where `_methods` is the named tuple (next,)
//       size: tl.constexpr     =>    and `_aggregate` holds the base classes
//       def next(self): ...
#include "compiler/frontend/interpreter.h"

enum { HIDDEN_FIELDS = 2 };

static size_t field_count(Object record) {
  return record.count - (is_aggregate(record) ? HIDDEN_FIELDS : 0);
}

static Object complete(Interpreter *self, Object record) {
  for (size_t i = 0; i < record.count; i++)
    if (record.items[i].kind == OBJECT_UNUSABLE) FAIL(self, "the field '%s' needs a value", record.fields->items[i]);
  return paid_for(self, record);
}

// The first argument is the tuple to change: a named tuple, or its class with every field unusable.
static Object set_fields(Interpreter *self, const Call *call) {
  Object record = call->given.count ? call->given.items[0].object : NONE;
  if (record.kind != OBJECT_TUPLE || !record.fields) FAIL(self, "only a named tuple has fields");
  Objects items = own_items(self->arena, &record);
  for (size_t i = 1; i < call->given.count; i++) {
    const char *name = call->given.items[i].name;
    take_glances(self, name ? record.count : 0);
    int field = name ? field_index(record, name) : (int)i - 1;
    if (field < 0)
      FAIL(self, "this named tuple has no field '%s'%s", name, did_you_mean(self->arena, name, *record.fields));
    if (field >= (int)field_count(record)) FAIL(self, "this named tuple has only %zu fields", field_count(record));
    items.items[field] = call->given.items[i].object;
  }
  return complete(self, record);
}

static Object named_tuple(Interpreter *self, const Call *call) {
  Strings *fields = NEW(self->arena, Strings);
  Object names = call->arguments[1];
  if (names.kind == OBJECT_STRING) {
    *fields = split_text(self->arena, names.string, ", ");
  } else {
    names = items_of(self, names);
    FOR_EACH (name, names)
      PUSH(self->arena, *fields, expect_string(self, *name, "a field's name"));
  }
  Object defaults = call->arguments[2].kind ? items_of(self, call->arguments[2]) : tuple_object((Objects){0});
  Object *items = NEW_ARRAY(self->arena, Object, fields->count);
  for (size_t i = 0; i < fields->count; i++)
    items[i] = i + defaults.count >= fields->count ? defaults.items[i + defaults.count - fields->count]
                                                   : unusable("has no value");
  return get_attribute(self, (Object){OBJECT_TUPLE, .items = items, .count = fields->count, .fields = fields},
                       "_replace");
}

Object with_field(Interpreter *self, Object record, const char *name, Object value) {
  int field = field_index(record, name);
  if (field < 0) FAIL(self, "no field '%s' is declared; annotate it in the class, as in '%s: tl.tensor'", name, name);
  own_items(self->arena, &record).items[field] = value;
  return record;
}

static Object construct(Interpreter *self, const Call *call) {
  Object initialiser = own_method(call->given.items[0].object, "__init__");
  return initialiser.kind ? complete(self, call_object(self, initialiser, call->given)) : set_fields(self, call);
}

static bool derives_from(Object record, const Strings *fields) {
  if (record.fields == fields) return true;
  Object bases = is_aggregate(record) ? record.items[record.count - 1] : tuple_object((Objects){0});
  FOR_EACH (base, bases)
    if (derives_from(*base->self, fields)) return true;
  return false;
}

bool is_of_class(Object object, Object kind) {
  return object.kind == OBJECT_TUPLE && derives_from(object, kind.self->fields);
}

typedef struct {
  Strings names;
  Objects items;
} Members;

// A later member replaces an earlier one of its name, in its place.
static void add_member(Interpreter *self, Members *members, const char *name, Object item) {
  take_glances(self, members->names.count);
  for (size_t i = 0; i < members->names.count; i++) {
    if (!same_text(members->names.items[i], name)) continue;
    members->items.items[i] = item;
    return;
  }
  PUSH(self->arena, members->names, name);
  PUSH(self->arena, members->items, item);
}

static void inherit(Interpreter *self, Members *members, Object record, size_t count) {
  for (size_t i = 0; i < count; i++)
    add_member(self, members, record.fields->items[i], record.items[i]);
}

static Object as_record(Interpreter *self, Members members) {
  Object record = tuple_object(members.items);
  record.fields = arena_copy(self->arena, &members.names, sizeof members.names);
  return record;
}

static Object define_member(Interpreter *self, Module *module, const Definition *member) {
  if (member->kind == DEFINITION_UNUSABLE) return unusable("is outside the Python that kernels may use");
  if (member->kind != DEFINITION_FUNCTION) return member->value ? eval(self, member->value) : unusable("has no value");
  return function_object(self->arena,
                         (Function){member->name, member->level, module, member, .is_static = member->is_static});
}

Object define_aggregate(Interpreter *self, Module *module, const Definition *definition) {
  Members fields = {0}, methods = {0};
  Object bases = definition->value ? eval(self, definition->value) : tuple_object((Objects){0});
  if (bases.kind != OBJECT_TUPLE) bases = tuple_of_one(arena_copy(self->arena, &bases, sizeof bases));
  for (size_t i = bases.count; i-- > 0;) {
    Object base = is_class(bases.items[i]) ? *bases.items[i].self : NONE;
    if (!is_aggregate(base)) FAIL(self, "an aggregate can derive only from aggregates");
    Object inherited = base.items[field_index(base, "_methods")];
    inherit(self, &fields, base, field_count(base));
    inherit(self, &methods, inherited, inherited.count);
  }
  for (size_t i = 0; i < definition->member_count; i++) {
    const Definition *member = &definition->members[i];
    add_member(self, member->is_field ? &fields : &methods, member->name, define_member(self, module, member));
  }
  add_member(self, &fields, "_methods", as_record(self, methods));
  add_member(self, &fields, "_aggregate", bases);
  return get_attribute(self, as_record(self, fields), "_construct");
}

static Object static_method(Interpreter *self, const Call *call) {
  Object given = call->arguments[0];
  if (given.kind != OBJECT_FUNCTION) FAIL(self, "staticmethod takes a function, not %s", DESCRIBE(self, given));
  Function copy = *given.function;
  copy.is_static = true;
  return function_object(self->arena, copy);
}

const Builtin CLASS_BUILTINS[] = {
    {"collections.namedtuple", "typename field_names defaults?", named_tuple},
    {"tuple._replace", "...", set_fields},
    {"tuple._construct", "...", construct},
    {"tl.aggregate_replace", "...", set_fields},
    {"staticmethod", "function", static_method},
    {0},
};
