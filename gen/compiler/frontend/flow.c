// Builds SSA form for branches and jumps. Variables are plain objects until paths meet; whatever differs there becomes
// a result of the operation that the paths leave. A variable that cannot be merged is an error only if it is used.
#include "compiler/frontend/flow.h"

static bool is_blank(Object object) {
  return object.kind == OBJECT_VALUE && !object.value->op;
}

Object blank_of(Interpreter *self, Type type, bool nullable) {
  Value *blank = new_value(&self->builder, type, NULL);
  blank->nullable = nullable;
  return value_object(blank);
}

static bool same_leaf(Object first, Object second) {
  if (first.kind == OBJECT_FLOAT && second.kind == OBJECT_FLOAT)
    return float_to_bits(DTYPE_F64, first.real) == float_to_bits(DTYPE_F64, second.real);
  return first.kind == second.kind && equal_objects(first, second);
}

static Object unify_tuples(Interpreter *self, Object first, Object second, int first_id) {
  take_step(self);
  Object *items = NEW_ARRAY(self->arena, Object, first.count);
  for (size_t i = 0; i < first.count; i++)
    if ((items[i] = unify(self, first.items[i], second.items[i], first_id)).kind == OBJECT_UNUSABLE) return items[i];
  first.items = items;
  return first;
}

static Shape shape_of(Object object) {
  return object.kind == OBJECT_VALUE ? object.value->type.shape : (Shape){0};
}
static bool is_nullable(Object object) {
  return object.kind == OBJECT_VALUE && object.value->nullable;
}

// In `small if test else 300`, the 300 must not take an int8's type.
static Object typed_unless_held(Interpreter *self, Object number, Object other) {
  bool held = other.kind != OBJECT_VALUE || fits_element(number, other.value->type.element);
  return held ? number : with_own_types(self, number);
}

Object unify(Interpreter *self, Object first, Object second, int first_id) {
  if (first.kind == OBJECT_UNUSABLE || second.kind == OBJECT_UNUSABLE)
    return first.kind == OBJECT_UNUSABLE ? first : second;
  if (first.kind == OBJECT_TUPLE && second.kind == OBJECT_TUPLE && first.count == second.count)
    return unify_tuples(self, first, second, first_id);
  if (same_leaf(first, second) && (first.kind != OBJECT_VALUE || first.value->id < first_id)) return first;
  first = typed_unless_held(self, first, second);
  second = typed_unless_held(self, second, first);
  Element element;
  Shape shape;
  if (is_numeric(first) && is_numeric(second) && common_element(self, first, second, &element) &&
      common_shape(shape_of(first), shape_of(second), &shape))
    return blank_of(self, tile_type(&self->builder, element, shape), is_nullable(first) || is_nullable(second));
  return unusable(arena_format(self->arena, "is %s on one path to here and %s on another", DESCRIBE(self, first),
                               DESCRIBE(self, second)));
}

bool same_pattern(Object first, Object second) {
  if (is_blank(first) && is_blank(second))
    return same_type(first.value->type, second.value->type) && first.value->nullable == second.value->nullable;
  if (first.kind != OBJECT_TUPLE || second.kind != OBJECT_TUPLE) return same_leaf(first, second);
  for (size_t i = 0; i < first.count; i++)
    if (!same_pattern(first.items[i], second.items[i])) return false;
  return true;
}

Object fill_blanks(Interpreter *self, Object pattern, Op *op, Values *values) {
  if (is_blank(pattern)) {
    Value *value = new_value(&self->builder, pattern.value->type, op);
    value->nullable = pattern.value->nullable;
    PUSH(self->arena, *values, value);
    return value_object(value);
  }
  if (pattern.kind != OBJECT_TUPLE) return pattern;
  take_step(self);
  Objects items = own_items(self->arena, &pattern);
  FOR_EACH (item, items)
    *item = fill_blanks(self, *item, op, values);
  return pattern;
}

void match_blanks(Interpreter *self, Object pattern, Object object, Values *values) {
  if (is_blank(pattern))
    PUSH(self->arena, *values,
         broadcast_to(self, to_element(self, object, pattern.value->type.element), pattern.value->type.shape));
  for (size_t i = 0; pattern.kind == OBJECT_TUPLE && i < pattern.count; i++)
    match_blanks(self, pattern.items[i], object.items[i], values);
}

Variable *variable_near(Interpreter *self, Variables variables, size_t index, const char *name) {
  if (index < variables.count && variables.items[index].name == name) return &variables.items[index];
  return variable_named(self, variables, name);
}

Junction open_junction(const Interpreter *self) {
  return (Junction){self->builder.region, self->builder.region->ops.count, self->builder.kernel->value_count};
}

void jump_to(Interpreter *self, Junction *junction, Variables variables) {
  Op *jump = add_op(&self->builder, OP_EXIT, NULL, 0);
  self->last_edge = NEW_WITH(self->arena, Edge, self->builder.region, jump, copy_variables(self, variables));
  PUSH(self->arena, junction->edges, self->last_edge);
  self->reachable = false;
}

void connect_edge(Interpreter *self, Edge *edge, OpCode code, Op *target, Variables patterns) {
  Region *outside = self->builder.region;
  self->builder.region = edge->region;
  self->reachable = true;
  edge->region->ops.count--;
  FOR_EACH (pattern, patterns)
    if (pattern->object.kind != OBJECT_UNUSABLE)
      match_blanks(self, pattern->object,
                   variable_near(self, edge->variables, pattern - patterns.items, pattern->name)->object,
                   &edge->jump->operands);
  edge->jump->code = code;
  edge->jump->target = target;
  PUSH(self->arena, edge->region->ops, edge->jump);
  self->builder.region = outside;
}

static Object merged_pattern(Interpreter *self, const Junction *junction, Variable variable, size_t index) {
  // The variable is that of the first edge, which need not meet itself unless it is alone.
  for (size_t i = junction->edges.count > 1; i < junction->edges.count; i++) {
    const Variable *other = variable_near(self, junction->edges.items[i]->variables, index, variable.name);
    if (!other || !variable_near(self, junction->edges.items[0]->variables, index, variable.name))
      return unusable("is not set on every path to here");
    variable.object = unify(self, variable.object, other->object, junction->first_id);
  }
  return variable.object;
}

void merge_edges(Interpreter *self, Junction *junction, Op *op) {
  Variables patterns = {0};
  FOR_EACH (edge, junction->edges)
    for (size_t i = 0; i < (*edge)->variables.count; i++) {
      Variable variable = (*edge)->variables.items[i];
      if (edge == junction->edges.items || !variable_near(self, patterns, i, variable.name))
        PUSH(self->arena, patterns, (Variable){variable.name, merged_pattern(self, junction, variable, i)});
    }
  FOR_EACH (edge, junction->edges)
    connect_edge(self, *edge, OP_EXIT, op, patterns);
  FOR_EACH (pattern, patterns)
    pattern->object = fill_blanks(self, pattern->object, op, &op->results);
  self->frame->variables = patterns;
  self->reachable = junction->edges.count;
}

// Goes on from the only edge as if it had never jumped.
static void resume(Interpreter *self, const Edge *edge) {
  edge->region->ops.count--;
  self->frame->variables = edge->variables;
  self->reachable = true;
}

void close_scope(Interpreter *self, Junction *junction) {
  if (!junction->edges.count) return;
  if (self->reachable) jump_to(self, junction, self->frame->variables);
  Region *home = junction->home;
  if (junction->edges.count == 1 && junction->edges.items[0]->region == home) {
    resume(self, junction->edges.items[0]);
    return;
  }
  Region *inside = NEW(self->arena, Region);
  for (size_t i = junction->start; i < home->ops.count; i++)
    PUSH(self->arena, inside->ops, home->ops.items[i]);
  if (self->last_edge->jump == home->ops.items[home->ops.count - 1]) self->last_edge->region = inside;
  home->ops.count = junction->start;
  Op *scope = add_op(&self->builder, OP_SCOPE, NULL, 0);
  scope->regions[0] = inside;
  merge_edges(self, junction, scope);
}

Branch begin_branch(Interpreter *self, Object condition) {
  Value *test = to_condition(self, condition);
  if (element_count(test->type.shape) > 1)
    FAIL(self, "a branch needs one truth value, but this is a tile of shape %s; use tl.where",
         describe_shape(self->arena, test->type.shape));
  test = build_reshape(&self->builder, test, (Shape){0});
  Branch branch = {add_op(&self->builder, OP_IF, OPERANDS(test)),
                   .before = copy_variables(self, self->frame->variables)};
  branch.end = open_junction(self);
  self->builder.region = branch.op->regions[0] = NEW(self->arena, Region);
  return branch;
}

void begin_otherwise(Interpreter *self, Branch *branch) {
  if (self->reachable) jump_to(self, &branch->end, self->frame->variables);
  self->builder.region = branch->op->regions[1] = NEW(self->arena, Region);
  self->frame->variables = branch->before;
  self->reachable = true;
}

// When only one arm goes on, its code moves behind the branch, so that its variables need no merging.
void end_branch(Interpreter *self, Branch *branch) {
  if (self->reachable) jump_to(self, &branch->end, self->frame->variables);
  self->builder.region = branch->end.home;
  if (branch->end.edges.count != 1) {
    merge_edges(self, &branch->end, branch->op);
    return;
  }
  Edge *edge = branch->end.edges.items[0];
  resume(self, edge);
  PUSH_ALL(self->arena, branch->end.home->ops, edge->region->ops);
  edge->region->ops.count = 0;
  edge->jump->target = branch->op;
  PUSH(self->arena, edge->region->ops, edge->jump);
}
