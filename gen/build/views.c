// Works out the tensors that a launch passes whole or as tensor maps, and the conditions that they add to its guard.
#include "build/views.h"

#include "build/bundle/bundle.h"
#include "support/text.h"

#include <inttypes.h>

static Exprs fold_all(Job *job, Exprs expressions, const ExprScope *scope) {
  Exprs folded = {0};
  FOR_EACH (each, expressions)
    PUSH(job->arena, folded, fold_integer(job, *each, scope));
  return folded;
}

static Exprs contiguous_strides(Job *job, Exprs shape, const StepSite *site) {
  Exprs strides = {0};
  for (size_t axis = 0; axis < shape.count; axis++)
    PUSH(job->arena, strides, product_of(job, shape, axis + 1, site->step->where));
  return fold_all(job, strides, site->scope);
}

static const Expr *ask(Job *job, const char *function, const Expr *tensor) {
  return call_expr(job, function, tensor, NULL, tensor->where);
}

static const Expr *compare(Job *job, const Expr *left, Operation operation, int64_t right) {
  return combine(job, operation, left, integer_expr(job, right, left->where));
}

static const Expr *is_multiple(Job *job, const Expr *value, int64_t divisor) {
  return compare(job, compare(job, value, OPERATOR_MODULO, divisor), OPERATOR_EQUAL, 0);
}

static View view_piece(Job *job, const StepSite *site, uint32_t index) {
  const WorkspacePiece *piece = &site->variant->workspace.items[index];
  View view = {
      .is_piece = true, .is_writable = true, .index = index, .dtype = evaluate_dtype(job, piece->dtype, site->scope)};
  view.shape = fold_all(job, piece->shape, site->scope);
  view.strides = contiguous_strides(job, view.shape, site);
  return view;
}

static View view_argument(Job *job, const StepSite *site, const LaunchValue *value, const Expr *name) {
  const ExprSymbol *symbol = find_expr_symbol(site->scope, name->name);
  if (!symbol || symbol->kind != SYMBOL_TENSOR)
    fail(job, name->where, "'%s' is neither a tensor argument nor a workspace piece", name->name);
  const Facts *facts = site->facts;
  if (facts->tensors[symbol->index].presence == TILECAST_UNUSED) return (View){.is_absent = true};
  const BundleArgument *argument = &facts->instance->signature.arguments.items[symbol->index];
  View view = {.is_writable = argument->role != TILECAST_IN, .index = symbol->index};
  bool has_dtype = argument->dtype_rule == DTYPE_RULE_FIXED && generator_dtype(argument->dtype, &view.dtype);
  if (!has_dtype && !(value->dtype && value->shape.count))
    fail(job, value->where, "only a call tells the dtype of '%s', so '%s' needs 'dtype' and 'shape'", name->name,
         value->name);
  for (size_t axis = 0; axis < argument->axes.count; axis++) {
    PUSH(job->arena, view.shape, size_expression(facts, view.index, axis));
    PUSH(job->arena, view.strides, stride_expression(facts, view.index, axis));
  }
  if (value->shape.count && !value->strides.count) PUSH(job->arena, view.needs, ask(job, "contiguous", name));
  if (value->box.count) PUSH(job->arena, view.needs, ask(job, "present", name));
  if (value->box.count) PUSH(job->arena, view.needs, is_multiple(job, ask(job, "address", name), TENSOR_MAP_GRAIN));
  return view;
}

static View view_as_declared(Job *job, const StepSite *site, const LaunchValue *value) {
  const Expr *name = taken_arm(job, value->value, site->scope);
  if (name->kind != EXPR_NAME) fail(job, name->where, "expected the name of a tensor argument or a workspace piece");
  Strings pieces = NAMES_OF(job->arena, site->variant->workspace);
  int piece = find_exact_symbol(site->scope, name->name) ? -1 : find_name(pieces, name->name);
  return piece < 0 ? view_argument(job, site, value, name) : view_piece(job, site, (uint32_t)piece);
}

static void read_box(Job *job, const StepSite *site, const LaunchValue *value, View *view) {
  size_t rank = view->shape.count;
  if (value->box.count != rank)
    fail(job, value->where, "the box of '%s' needs a size for each of the tensor's %zu axes, but has %zu", value->name,
         rank, value->box.count);
  for (size_t axis = 0; axis < rank; axis++) {
    const Expr *given = value->box.items[axis];
    int64_t size = evaluate_integer(job, given, site->scope);
    int64_t largest = axis + 1 < rank ? TENSOR_MAP_MAX_BOX : TARGET_MAX_SHARED_BYTES;
    if (size < 1 || size > largest)
      fail(job, given->where, "this size of a box must be from 1 to %" PRId64 ", not %" PRId64, largest, size);
    view->box[axis] = (int)size;
  }
  int64_t row_bytes = (int64_t)view->box[rank - 1] * dtype_bytes(view->dtype);
  if (!tensor_map_takes_row(row_bytes))
    fail(job, value->box.items[rank - 1]->where,
         "a box's row must have 16, 32 or 64 bytes or a multiple of 128, but this one has %" PRId64, row_bytes);
}

View find_view(Job *job, const StepSite *site, const LaunchValue *value) {
  View view = view_as_declared(job, site, value);
  if (view.is_absent) return view;
  DType dtype = value->dtype ? evaluate_dtype(job, value->dtype, site->scope) : view.dtype;
  if (dtype_bytes(dtype) != dtype_bytes(view.dtype) && !value->shape.count)
    fail(job, value->where, "%s has another size than %s, so '%s' needs a 'shape'", dtype_name(dtype),
         dtype_name(view.dtype), value->name);
  view.dtype = dtype;
  if (value->shape.count) {
    view.shape = fold_all(job, value->shape, site->scope);
    view.strides = contiguous_strides(job, view.shape, site);
  }
  if (value->strides.count) view.strides = fold_all(job, value->strides, site->scope);
  if (!view.shape.count) fail(job, value->where, "this tensor declares no axes, so '%s' needs a 'shape'", value->name);
  if (value->box.count) read_box(job, site, value, &view);
  return view;
}

// Coordinates are 32-bit integers, which is a tighter limit on sizes than the driver's.
static void add_map_conditions(Job *job, const View *view, Exprs *conditions) {
  int64_t bytes = dtype_bytes(view->dtype);
  size_t last = view->shape.count - 1;
  PUSH(job->arena, *conditions, compare(job, view->strides.items[last], OPERATOR_EQUAL, 1));
  // The copy engine stores whole 16 bytes, even past the end of a row.
  if (view->is_writable)
    PUSH(job->arena, *conditions, is_multiple(job, view->shape.items[last], TENSOR_MAP_GRAIN / bytes));
  for (size_t axis = 0; axis <= last; axis++) {
    PUSH(job->arena, *conditions, compare(job, view->shape.items[axis], OPERATOR_GREATER_EQUAL, 1));
    PUSH(job->arena, *conditions, compare(job, view->shape.items[axis], OPERATOR_LESS_EQUAL, INT32_MAX));
  }
  for (size_t axis = 0; axis < last; axis++) {
    const Expr *stride = view->strides.items[axis];
    PUSH(job->arena, *conditions, is_multiple(job, stride, TENSOR_MAP_GRAIN / bytes));
    PUSH(job->arena, *conditions, compare(job, stride, OPERATOR_GREATER_EQUAL, 0));
    PUSH(job->arena, *conditions, compare(job, stride, OPERATOR_LESS, (INT64_C(1) << TENSOR_MAP_STRIDE_BITS) / bytes));
  }
}

Exprs view_conditions(Job *job, const StepSite *site) {
  Exprs open = {0};
  FOR_EACH (value, site->step->values) {
    if (!value->is_view) continue;
    View view = find_view(job, site, value);
    if (value->box.count && !view.is_absent) add_map_conditions(job, &view, &view.needs);
    FOR_EACH (need, view.needs) {
      const Expr *condition = fold_expression(job, *need, site->scope);
      if (!is_nonzero(range_of(site->facts, condition))) PUSH(job->arena, open, condition);
    }
  }
  return open;
}

BundleParameter map_parameter(Job *job, const StepSite *site, const View *view) {
  BundleParameter parameter = {.kind = view->is_piece ? PARAMETER_PIECE_MAP : PARAMETER_TENSOR_MAP,
                               .index = view->index,
                               .dtype = runtime_dtype(view->dtype)};
  for (size_t axis = 0; axis < view->shape.count; axis++) {
    BundleMapAxis packed = {compile_expression(job, view->shape.items[axis], site->scope),
                            compile_expression(job, view->strides.items[axis], site->scope), (uint32_t)view->box[axis]};
    PUSH(job->arena, parameter.axes, packed);
  }
  return parameter;
}
