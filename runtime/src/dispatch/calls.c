// Turns each call that a variant makes into a call of its callee, and dispatches that like any other.
//
// With dependent launch a callee starts while the one before it still runs, so each has a workspace of its own:
//
//   | slack | the caller's pieces | the first callee's | the second callee's |
#include "dispatch/dispatch.h"

// Stands for a workspace that a call lacks, so that its callees can still be chosen. No memory lies near it. A launch
// that needs the workspace is refused before anything runs.
#define MISSING_WORKSPACE ((uintptr_t)1 << 60)

static tilecast_value pass_argument(const Dispatch *caller, uint32_t index) {
  const BundleArgument *argument = &caller->bound.specialisation->arguments.items[index];
  const tilecast_call *call = caller->call;
  if (argument->kind == TILECAST_REAL) {
    bool given = index < call->argument_count && call->arguments[index].kind != TILECAST_ABSENT;
    return given ? call->arguments[index] : tilecast_real_value(argument->default_real);
  }
  const tilecast_tensor *tensors = caller->bound.frame.tensors[index];
  if (tensors && argument->kind == TILECAST_LIST) return call->arguments[index];
  return tilecast_tensor_value(tensors);
}

static tilecast_status view_piece(Dispatch *caller, const BundlePass *pass, TensorView *view) {
  Frame *frame = &caller->bound.frame;
  bool negative = false;
  for (size_t i = 0; i < pass->shape.count; i++) {
    view->shape[i] = evaluate(frame, &pass->shape.items[i]);
    negative |= view->shape[i] < 0;
  }
  for (size_t i = 0; i < pass->strides.count; i++)
    view->strides[i] = evaluate(frame, &pass->strides.items[i]);
  TRY(check_fault(&caller->bound));

  uintptr_t start = (uintptr_t)caller->workspace.base + caller->workspace.offsets[pass->index];
  size_t size = caller->workspace.sizes[pass->index];
  view->tensor = (tilecast_tensor){.data = (void *)start,
                                   .device = caller->bound.device,
                                   .ndim = (int32_t)pass->shape.count,
                                   .dtype = pass->dtype,
                                   .shape = view->shape,
                                   .strides = pass->strides.count ? view->strides : NULL};
  int64_t first, end;
  if (!negative && tensor_span(&view->tensor, &first, &end)) {
    bool is_inside = (uintptr_t)first >= start && (uintptr_t)end - start <= size;
    if (first == end || is_inside) return TILECAST_OK;
  }
  const char *name = caller->variant->workspace.items[pass->index].name;
  return REFUSE(TILECAST_ERROR_ARGUMENT, "a view of the workspace piece '%s' does not lie within its %zu bytes",
                name ? name : "", size);
}

static tilecast_status pass_values(Dispatch *caller, Callee *callee) {
  tilecast_value *value = callee->values;
  TensorView *view = callee->pieces;
  uint64_t prechecked = 0;
  FOR_ITEMS (pass, callee->step->passes) {
    if (pass->kind == PASS_ARGUMENT) prechecked |= UINT64_C(1) << (value - callee->values);
    switch (pass->kind) {
    case PASS_NOTHING: *value = tilecast_tensor_value(NULL); break;
    case PASS_ARGUMENT: *value = pass_argument(caller, pass->index); break;
    case PASS_INTEGER: *value = tilecast_integer_value(evaluate(&caller->bound.frame, &pass->value)); break;
    case PASS_REAL: *value = tilecast_real_value(pass->real); break;
    case PASS_PIECE:
      TRY(view_piece(caller, pass, view));
      *value = tilecast_tensor_value(&view->tensor);
      view++;
      break;
    }
    value++;
  }
  callee->dispatch.bound.prechecked = prechecked;
  return check_fault(&caller->bound);
}

static tilecast_status refuse_size(void) {
  return REFUSE(TILECAST_ERROR_ARGUMENT, "the workspace would take 2^63 bytes or more");
}

// Its workspace follows the `used` bytes of the caller's, and is added to them.
static tilecast_status choose_callee(Dispatch *caller, const BundleLaunch *step, size_t *used) {
  size_t start = *used + spacing_gap(*used);
  Callee *callee = &caller->callees->items[caller->callees->count++];
  callee->caller = caller;
  callee->step = step;
  TRY(pass_values(caller, callee));

  Dispatch *dispatch = &callee->dispatch;
  dispatch->own_call = (tilecast_call){.struct_size = sizeof(tilecast_call),
                                       .arguments = callee->values,
                                       .argument_count = step->passes.count,
                                       .stream = caller->call->stream,
                                       .workspace = (void *)((uintptr_t)caller->workspace.base + start)};
  dispatch->call = &dispatch->own_call;
  dispatch->kernel = &caller->kernel->bundle->kernels[step->callee];
  dispatch->context = caller->context;
  dispatch->callees = caller->callees;
  // A caller passes every required output, so the callee adds nothing to the stand-ins that they share.
  TRY(bind_to_gpu(dispatch, &caller->context->gpu, caller->bound.stand_ins, WANT_VARIANT));
  TRY(choose_variant(dispatch));
  if (!dispatch->workspace.bytes) return TILECAST_OK;
  if (__builtin_add_overflow(start, dispatch->workspace.bytes, used) || *used > INT64_MAX) return refuse_size();
  return TILECAST_OK;
}

static tilecast_status choose_each_callee(Dispatch *dispatch) {
  Workspace *workspace = &dispatch->workspace;
  bool has_workspace = workspace->base && !dispatch->bound.stand_ins;
  uintptr_t base = has_workspace ? (uintptr_t)workspace->base : MISSING_WORKSPACE;
  size_t slack = workspace->bytes ? WORKSPACE_SLACK : 0;
  if (slack) base += spacing_gap(base);
  workspace->base = (char *)base;

  size_t used = workspace->bytes;
  FOR_ITEMS (step, dispatch->variant->launches) {
    if (!step->is_call) continue;
    bool runs = !program_given(&step->condition) || evaluate(&dispatch->bound.frame, &step->condition);
    TRY(check_fault(&dispatch->bound));
    if (runs) TRY(choose_callee(dispatch, step, &used));
  }

  workspace->bytes = slack + used;
  return workspace->bytes > INT64_MAX ? refuse_size() : TILECAST_OK;
}

tilecast_status choose_callees(Dispatch *dispatch) {
  size_t earlier = dispatch->callees->count;
  tilecast_status status = choose_each_callee(dispatch);
  if (status == TILECAST_OK) return status;
  dispatch->callees->count = earlier;
  return REFUSE(status, "%s, variant %s: %s", dispatch->bound.kernel->name, dispatch->variant->name,
                tilecast_last_error());
}
