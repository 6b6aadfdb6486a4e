// Built-ins in which a tile's elements meet: reductions, scans, gathers and histograms.
#include "compiler/frontend/interpreter.h"

static Values operands_of(Interpreter *self, Object tiles) {
  Values values = {0};
  FOR_EACH (tile, tiles)
    PUSH(self->arena, values, to_value(self, *tile));
  if (!values.count) FAIL(self, "there is no tile to combine");
  broadcast_together(self, values.items, values.count);
  return values;
}

// The region takes the lower elements and then the upper ones, as scalars, and runs in each thread.
static void build_combiner(Interpreter *self, Op *op, Object function) {
  Builder outside = self->builder, *builder = &self->builder;
  Region *region = builder->region = op->regions[0] = NEW(self->arena, Region);
  builder->per_thread = true;
  size_t count = op->operands.count;
  Objects arguments = {0};
  for (size_t i = 0; i < 2 * count; i++) {
    PUSH(self->arena, region->arguments, new_value(builder, (Type){operand_of(op, i % count)->type.element}, op));
    PUSH(self->arena, arguments, value_object(region->arguments.items[i]));
  }
  Object result = call_with(self, function, arguments.items, arguments.count);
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
    {"tl.gather", "src index axis", gather},
    {"tl.histogram", "input num_bins mask?", histogram},
    {0},
};
