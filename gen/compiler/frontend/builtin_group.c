// The operations behind shared tiles, barriers and asynchronous copies. templates/language/groups.tl has their types.
#include "compiler/frontend/interpreter.h"
#include "compiler/ir/matrix.h"

void require_tile_level(Interpreter *self, const char *name) {
  if (self->builder.per_thread) FAIL(self, "%s is for tile code, not for a function under @tc.thread", name);
}

static bool has_field(Object object, const char *name) {
  return field_index(object, name) >= 0;
}

bool is_shared_tile_object(Object object) {
  return has_field(object, "_panel_rows");
}

static bool has_copy_engine(const Interpreter *self) {
  return target_supports(self->builder.kernel->request->target, FEATURE_BULK_COPY);
}

static Value *expect_address(Interpreter *self, Object object, Space space, const char *what) {
  bool fits = object.kind == OBJECT_VALUE && object.value->type.element.space == space;
  if (!fits || object.value->type.shape.rank) FAIL(self, "this needs %s, not %s", what, DESCRIBE(self, object));
  return object.value;
}

static Value *expect_barrier(Interpreter *self, Object object) {
  if (!has_field(object, "_mbarrier")) FAIL(self, "this needs a barrier, not %s", DESCRIBE(self, object));
  return expect_address(self, get_attribute(self, object, "_mbarrier"), SPACE_SHARED, "a barrier");
}

typedef struct {
  Value *address;
  Shape shape;
  const Matrix *matrix; // A tile of one axis is its only row.
} SharedTile;

// The copy engine takes any number of rows.
static SharedTile expect_box(Interpreter *self, Object object) {
  enum { MOST_ROWS = 1 << MAX_TILE_BITS };
  require_tile_level(self, "a shared tile");
  if (!is_shared_tile_object(object)) FAIL(self, "this needs a shared tile, not %s", DESCRIBE(self, object));
  Value *address = expect_address(self, get_attribute(self, object, "address"), SPACE_SHARED, "a shared tile");
  Shape shape = expect_sizes(self, get_attribute(self, object, "shape"));
  Matrix *matrix = NEW(self->arena, Matrix);
  matrix->flat = shape.rank == 1;
  matrix->shape = matrix->flat ? (Shape){2, {1, shape.sizes[0]}} : shape;
  matrix->inner_axis = !expect_truth(self, get_attribute(self, object, "transposed"), "transposed");
  matrix->dtype = address->type.element.dtype;
  matrix->panel_rows = (int)expect_integer(self, get_attribute(self, object, "_panel_rows"), "rows", 1, MOST_ROWS);
  return (SharedTile){address, shape, matrix};
}

static SharedTile expect_tile(Interpreter *self, Object object) {
  SharedTile tile = expect_box(self, object);
  if (!is_power_of_two(tile.matrix->panel_rows))
    FAIL(self, "only the copy engine takes a shared tile of %d rows, or a slice of one", tile.matrix->panel_rows);
  checked_shape(self, tile.shape);
  return tile;
}

Value *read_shared_tile(Interpreter *self, Object tile) {
  SharedTile source = expect_tile(self, tile);
  Type type = {{source.matrix->dtype}, source.matrix->shape};
  Value *value = build(&self->builder, OP_READ, type, OPERANDS(source.address));
  value->op->matrix = source.matrix;
  return build_reshape(&self->builder, value, source.shape);
}

static Object load_tile(Interpreter *self, const Call *call) {
  return value_object(read_shared_tile(self, call->arguments[0]));
}

static Value *as_matrix(Interpreter *self, Value *value, SharedTile tile) {
  return build_reshape(&self->builder, broadcast_to(self, value, tile.shape), tile.matrix->shape);
}

// The barriers keep the store in program order with the tile's other uses, by whichever threads.
static Object store_tile(Interpreter *self, const Call *call) {
  SharedTile tile = expect_tile(self, call->arguments[0]);
  Value *value = as_matrix(self, to_element(self, call->arguments[1], (Element){tile.matrix->dtype}), tile);
  add_op(&self->builder, OP_BARRIER, NULL, 0);
  add_op(&self->builder, OP_WRITE, OPERANDS(tile.address, value))->matrix = tile.matrix;
  if (has_copy_engine(self)) add_op(&self->builder, OP_FENCE_WRITES, NULL, 0);
  add_op(&self->builder, OP_BARRIER, NULL, 0);
  return NONE;
}

static Object init_barriers(Interpreter *self, const Call *call) {
  enum { MOST_BARRIERS = 1024, MOST_ARRIVALS = 256 };
  const Object *given = call->arguments;
  Op *op = add_op(&self->builder, OP_INIT_BARRIERS, OPERANDS(expect_address(self, given[0], SPACE_SHARED, "barriers")));
  op->barriers.count = (int)expect_integer(self, given[1], "the count of barriers", 1, MOST_BARRIERS);
  op->barriers.arrivals = (int)expect_integer(self, given[2], "arrivals", 1, MOST_ARRIVALS);
  op->barriers.cluster = expect_truth(self, given[3], "cluster");
  const Kernel *kernel = self->builder.kernel;
  if (op->barriers.cluster && is_partition(kernel)) FAIL(self, "a cluster's barriers cannot be made in a partition");
  return NONE;
}

static Object arrive(Interpreter *self, const Call *call) {
  add_op(&self->builder, call->variant, OPERANDS(expect_barrier(self, call->arguments[0])));
  return NONE;
}

static Value *expect_index(Interpreter *self, Object object, const char *what) {
  Value *value = to_value(self, object);
  if (!is_integer(value->type) || value->type.shape.rank)
    FAIL(self, "%s must be one integer, not %s", what, DESCRIBE(self, object));
  return build_cast(&self->builder, value, (Element){DTYPE_I32});
}

static Object wait_phase(Interpreter *self, const Call *call) {
  Builder *builder = &self->builder;
  Value *barrier = expect_barrier(self, call->arguments[0]);
  Value *phase = expect_index(self, call->arguments[1], "a phase");
  Value *parity = build_binary(builder, OP_AND, phase, build_constant(builder, phase->type, 1));
  add_op(builder, OP_WAIT_PHASE, OPERANDS(barrier, parity));
  return NONE;
}

static void require_same_dtype(Interpreter *self, SharedTile tile, const Value *source) {
  DType dtype = source->type.element.dtype;
  if (dtype != tile.matrix->dtype)
    FAIL(self, "a copy cannot convert between %s and a shared tile of %s", language_dtype_name(dtype),
         language_dtype_name(tile.matrix->dtype));
}

static Object gather(Interpreter *self, const Call *call) {
  const Object *given = call->arguments;
  SharedTile tile = expect_tile(self, given[0]);
  Value *pointers = to_value(self, given[1]);
  if (pointers->type.element.space != SPACE_GLOBAL)
    FAIL(self, "%s needs pointers to global memory, not %s", call->name, DESCRIBE(self, given[1]));
  require_same_dtype(self, tile, pointers);
  pointers = as_matrix(self, pointers, tile);
  Value *mask = as_matrix(self, to_condition(self, given[3].kind ? given[3] : bool_object(true)), tile);
  add_op(&self->builder, OP_COPY, OPERANDS(pointers, mask, tile.address))->matrix = tile.matrix;
  if (given[2].kind == OBJECT_NONE) return NONE;
  add_op(&self->builder, OP_TRACK_COPIES, OPERANDS(expect_barrier(self, given[2])));
  return NONE;
}

static Object load_bulk(Interpreter *self, const Call *call) {
  const Object *given = call->arguments;
  SharedTile tile = expect_tile(self, given[0]);
  Value *source = expect_address(self, given[1], SPACE_GLOBAL, "one pointer to global memory");
  require_same_dtype(self, tile, source);
  Value *barrier = expect_barrier(self, given[2]);
  Op *op = add_op(&self->builder, OP_LOAD_BULK, OPERANDS(tile.address, barrier, source));
  op->matrix = tile.matrix;
  op->eviction = expect_l2_eviction(self, given[3]);
  return NONE;
}

static Object copy_box(Interpreter *self, const Call *call) {
  const Object *given = call->arguments;
  SharedTile tile = expect_box(self, given[0]);
  Object offsets = items_of(self, given[2]);
  Values operands = {0};
  PUSH(self->arena, operands, tile.address);
  if (call->variant == OP_LOAD_BOX) PUSH(self->arena, operands, expect_barrier(self, given[3]));
  PUSH(self->arena, operands, expect_address(self, given[1], SPACE_PARAMETER, "a tensor map"));
  for (size_t i = 0; i < offsets.count; i++)
    PUSH(self->arena, operands, expect_index(self, offsets.items[i], "an offset"));
  Op *op = add_op(&self->builder, call->variant, operands.items, operands.count);
  op->matrix = tile.matrix;
  if (call->variant != OP_LOAD_BOX) return NONE;
  op->eviction = expect_l2_eviction(self, given[4]);
  op->multicast = expect_truth(self, given[5], "multicast");
  return NONE;
}

static Object wait_stores(Interpreter *self, const Call *call) {
  enum { MOST_PENDING = 63 };
  require_tile_level(self, call->name);
  Object given = call->arguments[0];
  int pending = given.kind ? (int)expect_integer(self, given, "pending", 0, MOST_PENDING) : 0;
  if (has_copy_engine(self)) add_op(&self->builder, OP_WAIT_STORES, NULL, 0)->pending = pending;
  add_op(&self->builder, OP_BARRIER, NULL, 0);
  return NONE;
}

const Builtin GROUP_BUILTINS[] = {
    {"tc._load_tile", "tile", load_tile},
    {"tc._store_tile", "tile value", store_tile},
    {"tc._init_barriers", "address count arrivals cluster", init_barriers},
    {"tc._arrive", "barrier", arrive, OP_ARRIVE},
    {"tc._arrive_everywhere", "barrier", arrive, OP_ARRIVE_EVERYWHERE},
    {"tc._wait_phase", "barrier phase", wait_phase},
    {"tc.async_gather", "tile pointers barrier mask?", gather},
    {"tc._load_bulk", "tile pointer barrier eviction_policy?", load_bulk},
    {"tc._load_box", "tile map offsets barrier eviction_policy? multicast?", copy_box, OP_LOAD_BOX},
    {"tc._store_box", "tile map offsets", copy_box, OP_STORE_BOX},
    {"tc.wait_stores", "pending?", wait_stores},
    {0},
};
