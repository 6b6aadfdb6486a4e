// Subscripts: items and slices of tuples and register tiles, and new axes of any tile.
#include "compiler/frontend/interpreter.h"

// `count` positions from `start`. A plain index keeps no axis.
typedef struct {
  int start, step, count;
  bool keeps_axis;
} Span;

static int slice_bound(Interpreter *self, const Node *node, int size, int step, int otherwise) {
  Object given = node ? eval(self, node) : NONE;
  if (given.kind == OBJECT_NONE) return otherwise;
  int64_t bound = expect_integer(self, given, "a slice's bound", INT32_MIN, INT32_MAX);
  int64_t lowest = step < 0 ? -1 : 0;
  if (bound < 0) bound += size;
  if (bound < lowest) return (int)lowest;
  return (int)(bound > size + lowest ? size + lowest : bound);
}

static Span eval_span(Interpreter *self, const Node *index, int size) {
  if (index->kind != NODE_SLICE) {
    int position = (int)expect_integer(self, eval(self, index), "this index", -size, size - 1);
    return (Span){position < 0 ? position + size : position, 1, 1};
  }
  enum { LONGEST_STEP = 1 << MAX_TILE_BITS };
  Object given = index->third ? eval(self, index->third) : NONE;
  int step = given.kind ? (int)expect_integer(self, given, "a slice's step", -LONGEST_STEP, LONGEST_STEP) : 1;
  if (!step) FAIL(self, "a slice's step cannot be zero");
  int start = slice_bound(self, index->first, size, step, step < 0 ? size - 1 : 0);
  int stop = slice_bound(self, index->second, size, step, step < 0 ? -1 : size);
  int count = (stop - start + step + (step < 0 ? 1 : -1)) / step;
  return (Span){start, step, count < 0 ? 0 : count, true};
}

// The elements that a subscript names.
typedef struct {
  Shape shape;
  Span spans[MAX_RANK];
  bool whole; // All of them in order.
} Selection;

static bool is_new_axis(const Node *index) {
  return index->kind == NODE_NAME && same_text(index->text, "None");
}

static void add_axis(Interpreter *self, Shape *shape, int size) {
  if (shape->rank == MAX_RANK) FAIL(self, "a tile has at most %d dimensions", MAX_RANK);
  if (!size) FAIL(self, "this slice is empty");
  shape->sizes[shape->rank++] = size;
}

static Selection select_elements(Interpreter *self, Shape shape, const Node *subscript) {
  static const Node ALL = {NODE_SLICE};
  Selection selection = {.whole = true};
  int unnamed = shape.rank, axis = 0;
  FOR_EACH (index, subscript->items)
    unnamed -= !is_new_axis(*index) && (*index)->kind != NODE_ELLIPSIS;
  for (size_t i = 0; i < subscript->items.count || axis < shape.rank; i++) {
    const Node *index = i < subscript->items.count ? subscript->items.items[i] : &ALL;
    bool ellipsis = index->kind == NODE_ELLIPSIS;
    if (is_new_axis(index)) add_axis(self, &selection.shape, 1);
    for (int left = ellipsis ? unnamed : !is_new_axis(index); left > 0; left--, axis++) {
      // Triton lets `x[:, None]` pass on a scalar.
      if (axis >= shape.rank && index->kind == NODE_SLICE && !index->first && !index->second) break;
      if (axis >= shape.rank) FAIL(self, "too many indices for the shape %s", describe_shape(self->arena, shape));
      Span span = selection.spans[axis] = eval_span(self, ellipsis ? &ALL : index, shape.sizes[axis]);
      if (span.keeps_axis) add_axis(self, &selection.shape, span.count);
      selection.whole &= span.keeps_axis && span.count == shape.sizes[axis] && span.step == 1;
    }
  }
  set_location(self, subscript->at);
  if (!selection.whole && !self->builder.per_thread)
    FAIL(self, "a tile takes only ':' and 'None' as indices; single elements and slices are for thread code");
  checked_shape(self, selection.shape);
  return selection;
}

static int source_index(const Selection *selection, Shape shape, int element) {
  int index = 0;
  for (int axis = shape.rank; axis-- > 0;) {
    Span span = selection->spans[axis];
    index += (span.start + element % span.count * span.step) * axis_stride(shape, axis);
    element /= span.count;
  }
  return index;
}

static Span tuple_span(Interpreter *self, Object tuple, const Node *subscript) {
  if (subscript->items.count != 1) FAIL(self, "a tuple takes one index");
  return eval_span(self, subscript->items.items[0], (int)tuple.count);
}

Object get_item(Interpreter *self, Object object, const Node *subscript) {
  if (object.kind == OBJECT_TUPLE) {
    Span span = tuple_span(self, object, subscript);
    Objects items = {0};
    for (int i = 0; i < span.count; i++)
      PUSH(self->arena, items, object.items[span.start + i * span.step]);
    return span.keeps_axis ? tuple_object(items) : object.items[span.start];
  }
  Value *value = to_value(self, object);
  Selection selection = select_elements(self, value->type.shape, subscript);
  if (selection.whole) return value_object(build_reshape(&self->builder, value, selection.shape));
  int count = element_count(selection.shape);
  int *table = NEW_ARRAY(self->arena, int, count);
  for (int i = 0; i < count; i++)
    table[i] = source_index(&selection, value->type.shape, i);
  return value_object(build_pick(&self->builder, (Values){&value, 1}, selection.shape, table));
}

Object with_item(Interpreter *self, Object object, const Node *subscript, Object item) {
  if (object.kind == OBJECT_TUPLE) {
    Span span = tuple_span(self, object, subscript);
    if (span.keeps_axis) FAIL(self, "a slice of a tuple cannot be assigned");
    own_items(self->arena, &object).items[span.start] = item;
    return paid_for(self, object);
  }
  Value *sources[2] = {to_value(self, object)};
  Shape shape = sources[0]->type.shape;
  if (!sources[0]->type.local)
    FAIL(self, "only a register tile's elements can be assigned; at tile level use tl.where");
  Selection selection = select_elements(self, shape, subscript);
  sources[1] = broadcast_to(self, to_element(self, item, sources[0]->type.element), selection.shape);
  int count = element_count(shape);
  int *table = NEW_ARRAY(self->arena, int, count);
  for (int i = 0; i < count; i++)
    table[i] = i;
  for (int i = 0; i < element_count(selection.shape); i++)
    table[source_index(&selection, shape, i)] = count + i;
  return value_object(build_pick(&self->builder, (Values){sources, 2}, shape, table));
}
