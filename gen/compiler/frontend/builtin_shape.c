// Built-ins that make tiles and change their shapes.
#include "compiler/frontend/flow.h"

static Object arange(Interpreter *self, const Call *call) {
  int64_t start = expect_integer(self, call->arguments[0], "the start of tl.arange", INT32_MIN, INT32_MAX - 1);
  int64_t end =
      expect_integer(self, call->arguments[1], "the end of tl.arange", start + 1, start + (1 << MAX_TILE_BITS));
  if (end - 1 > INT32_MAX) FAIL(self, "tl.arange counts in int32, which does not reach this end; add an int64 to it");
  Shape shape = checked_shape(self, (Shape){1, {(int)(end - start)}});
  Value *value = build(&self->builder, OP_ARANGE, tile_type(&self->builder, (Element){DTYPE_I32}, shape), NULL, 0);
  value->op->start = start;
  return value_object(value);
}

static Object full(Interpreter *self, const Call *call) {
  Shape shape = expect_shape(self, call->arguments[0]);
  return value_object(broadcast_to(
      self, to_element(self, call->arguments[1], expect_element(self, call->arguments[2], "dtype")), shape));
}

static Object broadcast_to_shape(Interpreter *self, const Call *call) {
  return value_object(broadcast_to(self, to_value(self, call->arguments[0]), expect_shape(self, call->arguments[1])));
}

static Object broadcast_pair(Interpreter *self, const Call *call) {
  Value *values[] = {to_value(self, call->arguments[0]), to_value(self, call->arguments[1])};
  broadcast_together(self, values, 2);
  Objects pair = {0};
  for (int i = 0; i < 2; i++)
    PUSH(self->arena, pair, value_object(values[i]));
  return tuple_object(pair);
}

static Object reshape(Interpreter *self, const Call *call) {
  Value *value = to_value(self, call->arguments[0]);
  Shape shape = expect_shape(self, call->arguments[1]);
  if (element_count(shape) != element_count(value->type.shape))
    FAIL(self, "a tile of shape %s cannot be reshaped to %s", describe_shape(self->arena, value->type.shape),
         describe_shape(self->arena, shape));
  return value_object(build_reshape(&self->builder, value, shape));
}

static Object expand_dims(Interpreter *self, const Call *call) {
  Value *value = to_value(self, call->arguments[0]);
  Object axes = as_tuple(&call->arguments[1]);
  Shape shape = {value->type.shape.rank + (int)axes.count};
  if (shape.rank > MAX_RANK) FAIL(self, "a tile has at most %d dimensions", MAX_RANK);
  FOR_EACH (axis, axes)
    if (shape.sizes[expect_axis(self, *axis, shape.rank)]++) FAIL(self, "an axis is named twice");
  for (int axis = 0, old = 0; axis < shape.rank; axis++)
    if (!shape.sizes[axis]) shape.sizes[axis] = value->type.shape.sizes[old++];
  return value_object(build_reshape(&self->builder, value, checked_shape(self, shape)));
}

static Object permute(Interpreter *self, const Call *call) {
  Value *value = to_value(self, call->arguments[0]);
  Object axes = call->arguments[1].count == 1 ? as_tuple(call->arguments[1].items) : call->arguments[1];
  Type type = value->type;
  if (axes.count != (size_t)type.shape.rank) FAIL(self, "a permutation of this tile needs %d axes", type.shape.rank);
  int *order = NEW_ARRAY(self->arena, int, MAX_RANK);
  int seen = 0;
  for (int axis = 0; axis < type.shape.rank; axis++) {
    order[axis] = expect_axis(self, axes.items[axis], type.shape.rank);
    if (seen >> order[axis] & 1) FAIL(self, "an axis is named twice");
    seen |= 1 << order[axis];
    type.shape.sizes[axis] = value->type.shape.sizes[order[axis]];
  }
  if (type.shape.rank < 2) return value_object(value);
  Value *result = build(&self->builder, OP_TRANSPOSE, type, OPERANDS(value));
  result->op->order = order;
  return value_object(result);
}

// Bare numbers give way to the values among the items, as in arithmetic.
static Element element_of_all(Interpreter *self, Object items) {
  Object widest = items.items[0];
  FOR_EACH (item, items)
    if (!is_number(*item)) widest = *item;
  Element element = {0};
  FOR_EACH (item, items) {
    element = expect_common_element(self, widest, *item);
    widest = blank_of(self, (Type){element}, false);
  }
  return element;
}

static Object join_registers(Interpreter *self, const Call *call) {
  require_thread_level(self, call->name);
  Object items = items_of(self, call->arguments[0]);
  if (!items.count) FAIL(self, "a tile needs at least one element");
  Element element =
      call->arguments[1].kind ? expect_element(self, call->arguments[1], "dtype") : element_of_all(self, items);
  Values sources = {0};
  Shape shape = {1};
  for (size_t i = 0; i < items.count; i++) {
    PUSH(self->arena, sources, to_element(self, items.items[i], element));
    shape.sizes[0] += element_count(sources.items[i]->type.shape);
    checked_shape(self, shape);
  }
  int *table = NEW_ARRAY(self->arena, int, shape.sizes[0]);
  for (int i = 0; i < shape.sizes[0]; i++)
    table[i] = i;
  return value_object(build_pick(&self->builder, sources, shape, table));
}

// A scalar that is split up becomes a tile, and a row that is packed into one element keeps its axis.
static Object repack(Interpreter *self, const Call *call) {
  Value *value = to_value(self, call->arguments[0]);
  Element element = expect_element(self, call->arguments[1], "dtype");
  int from = element_bytes(value->type.element);
  int to = element_bytes(element);
  if (is_bool(value->type) || is_bool((Type){element})) FAIL(self, "a bool has no bytes to reinterpret");
  if (from == to) return value_object(build_bitcast(&self->builder, value, element));
  require_thread_level(self, "a bitcast that changes the number of elements");
  Shape shape = value->type.shape.rank ? value->type.shape : (Shape){1, {1}};
  int *row = &shape.sizes[shape.rank - 1];
  if (element.space || is_pointer(value->type) || *row * from % to)
    FAIL(self, "%s cannot be reinterpreted as whole elements of %s", DESCRIBE(self, call->arguments[0]),
         object_text(self->arena, call->arguments[1]));
  *row = *row * from / to;
  return value_object(build(&self->builder, OP_REPACK, tile_type(&self->builder, element, checked_shape(self, shape)),
                            OPERANDS(value)));
}

const Builtin SHAPE_BUILTINS[] = {
    {"tl.arange", "start end", arange},
    {"tl.full", "shape value dtype", full},
    {"tl.broadcast_to", "input *shape", broadcast_to_shape},
    {"tl.broadcast", "input other", broadcast_pair},
    {"tl.reshape", "input *shape can_reorder?", reshape},
    {"tl.view", "input *shape", reshape},
    {"tl.expand_dims", "input axis", expand_dims},
    {"tl.permute", "input *dims", permute},
    {"tc.tile", "items dtype?", join_registers},
    {"tc.bitcast", "input dtype", repack},
    {0},
};
