// Reads and combines shapes.
#include "tensors/shape.h"

#include "spec/operator.h"
#include "support/text.h"

Shape shape_with(Arena *arena, Shape shape, const char *name, int64_t value) {
  Shape result = {0};
  FOR_EACH (old, shape)
    PUSH(arena, result, (Variable){old->name, same_text(old->name, name) ? value : old->value});
  if (!FIND_NAMED(shape, name)) PUSH(arena, result, (Variable){name, value});
  return result;
}

bool same_variables(Shape first, Shape second) {
  FOR_EACH (variable, first) {
    const Variable *other = FIND_NAMED(second, variable->name);
    if (!other || other->value != variable->value) return false;
  }
  return first.count == second.count;
}

const char *shape_text(Arena *arena, Shape shape) {
  Text text = {arena};
  FOR_EACH (variable, shape)
    text_format(&text, "%s%s=%lld", text.size ? " " : "", variable->name, (long long)variable->value);
  return text_string(&text);
}

json_t *shape_json(Shape shape) {
  json_t *object = json_object();
  FOR_EACH (variable, shape)
    json_object_set_new(object, variable->name, json_integer(variable->value));
  return object;
}

static void add_shape(Arena *arena, Shapes *shapes, Shape shape) {
  FOR_EACH (other, *shapes)
    if (same_variables(*other, shape)) return;
  PUSH(arena, *shapes, shape);
}

static const char *variable_name(Job *job, const Yaml *key, const Strings *known) {
  const char *name = yaml_name(job, key);
  if (!known) return name;
  return match_name(job, name, key->where, *known, "this kernel", "dimension, integer scalar or example variable");
}

static Shapes read_combinations(Job *job, const Yaml *map, const ExprScope *constants, const Strings *known) {
  Shapes shapes = {0};
  PUSH(job->arena, shapes, (Shape){0});
  YamlEntries entries = yaml_entries(job, map);
  FOR_EACH (entry, entries) {
    check_count(job, entries.count, MOST_VARIABLES, "variables", entry->key->where);
    if (entry->value->kind == YAML_NULL) continue;
    const char *name = variable_name(job, entry->key, known);
    YamlList values = yaml_items(job, entry->value);
    if (!values.count) fail(job, entry->key->where, "'%s' needs at least one value", name);
    if (values.count * shapes.count > MOST_SHAPES) fail(job, entry->key->where, "more than %d shapes", MOST_SHAPES);
    Shapes grown = {0};
    FOR_EACH (shape, shapes)
      FOR_EACH (value, values) {
        const Expr *size = yaml_expression(job, *value);
        int64_t integer = size->kind == EXPR_CONSTANT && size->constant.kind == CONSTANT_FLOAT
                              ? yaml_integer(job, *value, INT64_MIN, INT64_MAX)
                              : evaluate_integer(job, size, constants);
        add_shape(job->arena, &grown, shape_with(job->arena, *shape, name, integer));
      }
    shapes = grown;
  }
  return shapes;
}

Shapes read_shapes(Job *job, const Yaml *node, const ExprScope *constants, const Strings *known) {
  if (!node || node->kind != YAML_LIST) return read_combinations(job, node, constants, known);
  if (!node->items.count) fail(job, node->where, "the list of shapes is empty");
  Shapes shapes = {0};
  FOR_EACH (item, node->items) {
    Shapes more = read_combinations(job, *item, constants, known);
    if (shapes.count + more.count > MOST_SHAPES) fail(job, (*item)->where, "more than %d shapes", MOST_SHAPES);
    FOR_EACH (shape, more)
      add_shape(job->arena, &shapes, *shape);
  }
  return shapes;
}

Shapes override_shapes(Job *job, Shapes shapes, Shapes overrides) {
  Shapes result = {0};
  FOR_EACH (override, overrides)
    FOR_EACH (shape, shapes) {
      Shape merged = *shape;
      FOR_EACH (variable, *override)
        merged = shape_with(job->arena, merged, variable->name, variable->value);
      add_shape(job->arena, &result, merged);
      if (result.count > MOST_SHAPES) fail(job, NOWHERE, "more than %d shapes", MOST_SHAPES);
    }
  return result;
}

Shapes shapes_without(Arena *arena, Shapes shapes, const char *name) {
  Shapes result = {0};
  FOR_EACH (shape, shapes) {
    Shape rest = {0};
    FOR_EACH (variable, *shape)
      if (!same_text(variable->name, name)) PUSH(arena, rest, *variable);
    add_shape(arena, &result, rest);
  }
  return result;
}

void define_integer(Arena *arena, ExprScope *scope, const char *name, int64_t value) {
  define_constant(arena, scope, name, integer_constant(value));
}
