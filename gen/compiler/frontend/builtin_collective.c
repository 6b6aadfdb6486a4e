// Built-ins that go over a tile's elements: reductions, scans, maps, gathers and histograms.
#include "compiler/frontend/interpreter.h"

static Values operands_of(Interpreter *self, Object tiles) {
  Values values = {0};
  FOR_EACH (tile, tiles)
    PUSH(self->arena, values, to_value(self, *tile));
  if (!values.count) FAIL(self, "there is no tile to combine");
  broadcast_together(self, values.items, values.count);
  return values;
}

// Calls the function in a new region of `op`, in each thread, on scalars of these tiles. The builder stays there.
static Object call_on_elements(Interpreter *self, Op *op, Object function, Values tiles) {
  Builder *builder = &self->builder;
  Region *region = builder->region = op->regions[0] = NEW(self->arena, Region);
  builder->per_thread = true;
  Objects arguments = {0};
  FOR_EACH (tile, tiles) {
    Value *argument = new_value(builder, (Type){(*tile)->type.element}, op);
    PUSH(self->arena, region->arguments, argument);
    PUSH(self->arena, arguments, value_object(argument));
  }
  return call_with(self, function, arguments.items, arguments.count);
}

// The region takes the lower elements and then the upper ones, as scalars, and runs in each thread.
static void build_combiner(Interpreter *self, Op *op, Object function) {
  Builder outside = self->builder, *builder = &self->builder;
  size_t count = op->operands.count;
  Values tiles = {0};
  for (int side = 0; side < 2; side++)
    PUSH_ALL(self->arena, tiles, op->operands);
  Object result = call_on_elements(self, op, function, tiles);
  Object results = as_tuple(&result);
  if (results.count != count)
    FAIL(self, "the combining function must return %zu values, not %zu", count, results.count);
  Values combined = {0};
  for (size_t i = 0; i < count; i++)
    PUSH(self->arena, combined,
         broadcast_to(self, to_element(self, results.items[i], operand_of(op, i)->type.element), (Shape){0}));
  add_op(builder, OP_EXIT, combined.items, count)->target = op;
  self->builder = outside;
}

static Object results_like(Interpreter *self, Object given, Values results, Shape shape) {
  Objects objects = {0};
  FOR_EACH (result, results)
    PUSH(self->arena, objects, value_object(build_reshape(&self->builder, *result, shape)));
  return given.kind != OBJECT_TUPLE && objects.count ? objects.items[0] : tuple_object(objects);
}

static Op *add_combining(Interpreter *self, OpCode code, Values values, int axis, Object function) {
  Op *op = add_op(&self->builder, code, values.items, values.count);
  op->along.axis = axis;
  build_combiner(self, op, function);
  Shape shape = code == OP_REDUCE ? without_axis(values.items[0]->type.shape, axis) : values.items[0]->type.shape;
  FOR_EACH (value, values)
    add_result(&self->builder, op, tile_type(&self->builder, (*value)->type.element, shape));
  return op;
}

static Object reduce(Interpreter *self, const Call *call) {
  Values values = operands_of(self, as_tuple(&call->arguments[0]));
  Shape shape = values.items[0]->type.shape, kept = shape;
  if (!shape.rank) return results_like(self, call->arguments[0], values, shape);
  bool all = call->arguments[1].kind == OBJECT_NONE;
  int axis = all ? 0 : expect_axis(self, call->arguments[1], shape.rank);
  for (int i = 0; i < shape.rank; i++)
    if (all || i == axis) kept.sizes[i] = 1;
  if (all)
    FOR_EACH (value, values)
      *value = build_reshape(&self->builder, *value, (Shape){1, {element_count(shape)}});
  const Op *op = add_combining(self, OP_REDUCE, values, axis, call->arguments[2]);
  bool keep_dims = expect_truth(self, call->arguments[3], "keep_dims");
  return results_like(self, call->arguments[0], op->results, keep_dims ? kept : result_of(op)->type.shape);
}

static Object scan(Interpreter *self, const Call *call) {
  Values values = operands_of(self, as_tuple(&call->arguments[0]));
  Shape shape = values.items[0]->type.shape;
  Op *op = add_combining(self, OP_SCAN, values, expect_axis(self, call->arguments[1], shape.rank), call->arguments[2]);
  op->along.reverse = expect_truth(self, call->arguments[3], "reverse");
  return results_like(self, call->arguments[0], op->results, shape);
}

// Threads may hold copies of one element, and a map whose results are not used is dropped.
static void refuse_writes(Interpreter *self, const Region *region) {
  Ops ops = all_ops(self->arena, region);
  FOR_EACH (op, ops)
    if ((*op)->code == OP_STORE || (*op)->code == OP_ATOMIC || (*op)->code == OP_BARRIER)
      FAIL(self, "the function of tl.map_elementwise may not store, use an atomic or wait at a barrier");
}

static Object map_elements(Interpreter *self, const Call *call) {
  enum { LARGEST_PACK = 64 };
  size_t pack = call->arguments[2].kind ? expect_integer(self, call->arguments[2], "pack", 1, LARGEST_PACK) : 1;
  Values values = operands_of(self, call->arguments[1]), tiles = {0}, elements = {0};
  for (size_t i = 0; i < values.count * pack; i++)
    PUSH(self->arena, tiles, values.items[i / pack]);
  Op *op = add_op(&self->builder, OP_MAP, values.items, values.count);
  Builder outside = self->builder;
  Object result = call_on_elements(self, op, call->arguments[0], tiles);
  Object results = as_tuple(&result);
  if (!results.count || results.count % pack)
    FAIL(self, "the function must return %zu values for each result, but returns %zu in all", pack, results.count);
  for (size_t i = 0; i < results.count; i++) {
    Element element = to_value(self, results.items[i - i % pack])->type.element;
    PUSH(self->arena, elements, broadcast_to(self, to_element(self, results.items[i], element), (Shape){0}));
  }
  add_op(&self->builder, OP_EXIT, elements.items, elements.count)->target = op;
  self->builder = outside;
  refuse_writes(self, op->regions[0]);
  for (size_t i = 0; i < elements.count; i += pack)
    add_result(&self->builder, op, with_element(values.items[0]->type, elements.items[i]->type.element));
  return results_like(self, op->results.count == 1 ? NONE : result, op->results, values.items[0]->type.shape);
}

static Object gather(Interpreter *self, const Call *call) {
  Value *source = to_value(self, call->arguments[0]);
  Value *indices = to_value(self, call->arguments[1]);
  int axis = expect_axis(self, call->arguments[2], source->type.shape.rank);
  if (!is_integer(indices->type)) FAIL(self, "indices must be integers, not %s", DESCRIBE(self, call->arguments[1]));
  if (indices->type.shape.rank != source->type.shape.rank ||
      !same_shape(without_axis(source->type.shape, axis), without_axis(indices->type.shape, axis)))
    FAIL(self, "the shapes %s and %s may differ only on axis %d", describe_shape(self->arena, source->type.shape),
         describe_shape(self->arena, indices->type.shape), axis);
  indices = build_cast(&self->builder, indices, (Element){DTYPE_I32});
  Value *result =
      build(&self->builder, OP_GATHER, with_element(indices->type, source->type.element), OPERANDS(source, indices));
  result->op->along.axis = axis;
  return value_object(result);
}

static Object histogram(Interpreter *self, const Call *call) {
  Value *values[] = {to_value(self, call->arguments[0]),
                     to_condition(self, call->arguments[2].kind ? call->arguments[2] : bool_object(true))};
  if (!is_integer(values[0]->type) || !is_spread(values[0]->type))
    FAIL(self, "tl.histogram counts a tile of integers at tile level, not %s", DESCRIBE(self, call->arguments[0]));
  values[1] = broadcast_to(self, values[1], values[0]->type.shape);
  Shape bins = expect_shape(self, tuple_of_one(&call->arguments[1]));
  return value_object(build(&self->builder, OP_HISTOGRAM, (Type){{DTYPE_I32}, bins}, values, 2));
}

const Builtin COLLECTIVE_BUILTINS[] = {
    {"tl.reduce", "input axis combine_fn keep_dims?", reduce},
    {"tl.associative_scan", "input axis combine_fn reverse?", scan},
    {"tl.map_elementwise", "scalar_fn *args pack?", map_elements},
    {"tl.gather", "src index axis", gather},
    {"tl.histogram", "input num_bins mask?", histogram},
    {0},
};
