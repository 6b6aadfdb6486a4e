// What a tensor descriptor tells the passes beside its ordinary accesses, so that they may use the copy engine.
// templates/language/blocks.tl has its type.
#include "compiler/frontend/interpreter.h"
#include "compiler/ir/matrix.h"

static bool engine_takes(Shape box, DType dtype) {
  bool fits = box.rank >= 2 && box.rank <= TENSOR_MAP_MAX_RANK && dtype != DTYPE_BOOL &&
              tensor_map_takes_row((int64_t)box.sizes[box.rank - 1] * dtype_bytes(dtype));
  for (int axis = 0; axis < box.rank; axis++)
    fits &= is_power_of_two(box.sizes[axis]) && (axis == box.rank - 1 || box.sizes[axis] <= TENSOR_MAP_MAX_BOX);
  return fits;
}

// Group-level code makes its own copies.
static bool is_plain_tile_code(const Interpreter *self) {
  return !self->builder.per_thread && !is_partition(self->builder.kernel);
}

static Value *as_wide(Interpreter *self, Object number) {
  return build_reshape(&self->builder, to_element(self, number, (Element){DTYPE_I64}), (Shape){0});
}

// Gives None where the engine cannot serve. Only sm_90a can write a map.
static Object make_map(Interpreter *self, const Call *call) {
  Builder *builder = &self->builder;
  const Object *given = call->arguments;
  Value *base = to_value(self, given[0]);
  Object sizes = items_of(self, given[1]);
  Object strides = items_of(self, given[2]);
  Shape box = expect_shape(self, given[3]);
  DType dtype = base->type.element.dtype;
  if (!target_supports(builder->kernel->request->target, FEATURE_WGMMA) || !is_plain_tile_code(self)) return NONE;
  if (base->type.element.space != SPACE_GLOBAL || base->type.shape.rank || !engine_takes(box, dtype)) return NONE;
  if (!is_constant_bits(as_wide(self, strides.items[box.rank - 1]), 1)) return NONE;

  Values operands = {0};
  PUSH(self->arena, operands, base);
  for (int axis = 0; axis < box.rank; axis++)
    PUSH(self->arena, operands, as_wide(self, sizes.items[axis]));
  for (int axis = 0; axis < box.rank - 1; axis++) {
    Value *stride = as_wide(self, strides.items[axis]);
    int grain = TENSOR_MAP_GRAIN / dtype_bytes(dtype);
    if (is_constant(stride) && (stride->op->bits < 0 || stride->op->bits % grain)) return NONE;
    PUSH(self->arena, operands, stride);
  }
  Value *map = build(builder, OP_MAKE_MAP, base->type, operands.items, operands.count);
  map->op->box = arena_copy(self->arena, &box, sizeof box);
  return value_object(map);
}

// Says of the latest load or store that it covers this box of a map.
static Object note_box(Interpreter *self, const Call *call) {
  Builder *builder = &self->builder;
  Value *map = to_value(self, call->arguments[0]);
  Shape box = expect_shape(self, call->arguments[1]);
  Object coordinates = items_of(self, call->arguments[2]);
  if (!is_plain_tile_code(self) || !engine_takes(box, map->type.element.dtype)) return NONE;
  Ops *ops = &builder->region->ops;
  size_t position = ops->count - 1;
  while (!has_trait(ops->items[position], TRAIT_ACCESS))
    position--;
  Op *access = ops->items[position];

  Op *marker = add_op(builder, OP_BOX, OPERANDS(map));
  for (size_t i = 0; i < coordinates.count; i++)
    PUSH(self->arena, marker->operands, coordinates.items[i].value);
  int columns = box.sizes[box.rank - 1];
  Shape shape = {2, {element_count(box) / columns, columns}};
  marker->matrix = NEW_WITH(self->arena, Matrix, shape, 1, map->type.element.dtype, .refilled = true);
  access->access.box = marker;
  builder->kernel->can_save = true;
  memmove(ops->items + position + 1, ops->items + position, (ops->count - 1 - position) * sizeof *ops->items);
  ops->items[position] = marker;
  return NONE;
}

const Builtin DESCRIPTOR_BUILTINS[] = {
    {"tl._make_map", "base shape strides block_shape", make_map},
    {"tl._note_box", "map block_shape coordinates", note_box},
    {0},
};
