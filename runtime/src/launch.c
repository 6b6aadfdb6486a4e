// A launch from end to end: bind the call, pick a variant, compute grids and parameters, and hand them to the driver.
#include "replay.h"
#include "tensor.h"

#include <inttypes.h>

enum { DEPENDENT_CAPABILITY = 90, MOST_GRID_HEIGHT = 65535 };

static tilecast_status take_call(Dispatch *dispatch, const tilecast_kernel *kernel, const tilecast_call *call,
                                 bool needs_gpu) {
  if (!kernel || !call) return REFUSE(TILECAST_ERROR_ARGUMENT, "the kernel or the call is null");
  if (call->struct_size != sizeof *call) {
    TRY(read_sized(&dispatch->resized, sizeof *call, call, "tilecast_call"));
    call = &dispatch->resized;
  }
  dispatch->kernel = kernel;
  dispatch->call = call;
  return needs_gpu ? current_context(kernel->bundle, call, &dispatch->context) : TILECAST_OK;
}

static tilecast_status bind_to_gpu(Dispatch *dispatch, const Gpu *gpu, StandIns *stand_ins, bool shapes_only) {
  BoundCall *bound = &dispatch->bound;
  bound->kernel = dispatch->kernel->model;
  bound->stand_ins = stand_ins;
  bound->shapes_only = shapes_only;
  bound->device = gpu->location;
  bound->frame.slots[SLOT_MULTIPROCESSORS] = gpu->multiprocessors;
  bound->frame.slots[SLOT_SHARED_LIMIT] = gpu->shared_limit;
  bound->frame.slots[SLOT_CAPABILITY] = gpu->capability;
  return bind_call(bound, dispatch->call);
}

tilecast_status begin_dispatch(Dispatch *dispatch, const tilecast_kernel *kernel, const tilecast_call *call,
                               StandIns *stand_ins, bool shapes_only) {
  static const Gpu NO_GPU;
  bool needs_gpu = !shapes_only || (kernel && kernel->shapes_need_gpu);
  TRY(take_call(dispatch, kernel, call, needs_gpu));
  return bind_to_gpu(dispatch, needs_gpu ? &dispatch->context->gpu : &NO_GPU, stand_ins, shapes_only);
}

static tilecast_status lay_out_workspace(Dispatch *dispatch) {
  Workspace *workspace = &dispatch->workspace;
  workspace->base = dispatch->call->workspace;
  workspace->bytes = 0;
  for (size_t i = 0; i < dispatch->variant->workspace.count; i++) {
    const Program *program = &dispatch->variant->workspace.items[i].bytes;
    int64_t size = evaluate(&dispatch->bound.frame, program), end;
    TRY(check_fault(&dispatch->bound));
    workspace->offsets[i] = size ? workspace->bytes + -workspace->bytes % WORKSPACE_SPACING : 0;
    workspace->sizes[i] = (size_t)size;
    if (size < 0 || __builtin_add_overflow(workspace->offsets[i], size, &end))
      return REFUSE(TILECAST_ERROR_ARGUMENT, "%s: a workspace of `%s` = %" PRId64 " bytes is impossible",
                    dispatch->bound.kernel->name, program->text, size);
    if (size) workspace->bytes = (size_t)end;
  }
  return TILECAST_OK;
}

// What a call has found out so far about its specialisation's conditions, a bit for each.
typedef struct {
  uint64_t held, failed;
} Findings;

static bool guard_holds(BoundCall *bound, const BundleVariant *variant, Findings *findings) {
  if (variant->shared_conditions & findings->failed) return false;
  for (uint64_t open = variant->shared_conditions & ~findings->held; open; open &= open - 1) {
    bool holds = evaluate(&bound->frame, bound->specialisation->conditions[__builtin_ctzll(open)]);
    *(holds ? &findings->held : &findings->failed) |= open & -open;
    if (!holds) return false;
  }
  return !variant->own_conditions || !failed_condition(&bound->frame, variant);
}

tilecast_status choose_variant(Dispatch *dispatch) {
  Findings findings = {0};
  const BundleSpecialisation *specialisation = dispatch->bound.specialisation;
  VariantState *state = &dispatch->context->variants[specialisation->first_variant];
  const char *forced = dispatch->call->variant;
  for (size_t i = 0; i < specialisation->variants.count; i++, state++) {
    const BundleVariant *variant = &specialisation->variants.items[i];
    if ((forced ? strcmp(forced, variant->name) != 0 : !state->offered) || state->readiness > VARIANT_READY) continue;
    if (!guard_holds(&dispatch->bound, variant, &findings)) {
      dispatch->bound.frame.fault = FAULT_NONE;
      continue;
    }
    TRY(settle_variant(dispatch, variant, state));
    if (state->readiness > VARIANT_READY) continue;
    dispatch->variant = variant;
    return lay_out_workspace(dispatch);
  }
  return refuse_variants(dispatch);
}

// A running sum over a list, so that each chunk of a long one starts where the last left off.
typedef struct {
  int64_t items, sum;
} Carry;

// A call that is refused must have written nothing, so all its launches are checked before the first is issued.
typedef enum {
  PASS_QUEUE,     // Keeps each launch, to issue them all at the end.
  PASS_REHEARSAL, // For launches that are too many to keep: checks them,
  PASS_ISSUE,     // and then computes them again and issues each at once.
} Pass;

typedef struct {
  Dispatch *dispatch;
  Pass pass;
  size_t count;
  void **next_pointer;
  char *next_bytes;
  LaunchRequest queue[MOST_QUEUED_LAUNCHES];
  Carry carries[MOST_PARAMETERS];
  void *pointers[MOST_PARAMETERS];
  // Every value is stored as 8 bytes, of which the next value overwrites what is too much.
  _Alignas(uint64_t) char bytes[MOST_PARAMETER_BYTES + sizeof(uint64_t)];
} Launcher;

static inline void store(char *place, int64_t value) {
  memcpy(place, &value, sizeof value);
}

static inline tilecast_status store_checked(const Dispatch *dispatch, const BundleParameter *parameter, char *place,
                                            int64_t value) {
  store(place, value);
  if (integer_fits(parameter->dtype, value)) return TILECAST_OK;
  if (parameter->dtype.code == TILECAST_BOOL) {
    store(place, 1);
    return TILECAST_OK;
  }
  return REFUSE(TILECAST_ERROR_ARGUMENT, "%s: '%s' would be %" PRId64 ", which does not fit %s",
                dispatch->bound.kernel->name, parameter->name, value, tilecast_dtype_name(parameter->dtype));
}

__attribute__((noinline)) static tilecast_status pack_column(Dispatch *dispatch, const BundleParameter *parameter,
                                                             char *place) {
  Frame *frame = &dispatch->bound.frame;
  char *end = place + parameter->bytes;
  for (int64_t item = frame->chunk_begin; item < frame->chunk_end; item++)
    for (uint32_t i = 0; i < parameter->width; i++, place += element_bytes(parameter->dtype)) {
      frame->slots[SLOT_LOOPS] = item;
      frame->slots[SLOT_LOOPS + 1] = i;
      TRY(store_checked(dispatch, parameter, place, evaluate(frame, &parameter->value)));
    }
  memset(place, 0, (size_t)(end - place));
  return TILECAST_OK;
}

static void carry_up_to(Frame *frame, const Program *value, Carry *carry, int64_t items) {
  for (; carry->items < items; carry->items++) {
    frame->slots[SLOT_LOOPS] = carry->items;
    if (__builtin_add_overflow(carry->sum, evaluate(frame, value), &carry->sum) && !frame->fault) {
      frame->fault = FAULT_OVERFLOW;
      frame->faulty = value;
    }
  }
}

__attribute__((noinline)) static tilecast_status pack_prefix(Dispatch *dispatch, const BundleParameter *parameter,
                                                             char *place, Carry *carry) {
  Frame *frame = &dispatch->bound.frame;
  if (parameter->kind == PARAMETER_CHUNK_PREFIX) *carry = (Carry){frame->chunk_begin};
  char *end = place + parameter->bytes;
  int64_t step = element_bytes(parameter->dtype);
  for (int64_t item = frame->chunk_begin; item <= frame->chunk_end; item++, place += step) {
    carry_up_to(frame, &parameter->value, carry, item);
    TRY(store_checked(dispatch, parameter, place, carry->sum));
  }
  for (; place < end; place += step) store(place, carry->sum);
  return TILECAST_OK;
}

__attribute__((noinline)) static tilecast_status pack_parameter(Launcher *launcher, const BundleParameter *parameter,
                                                                size_t index, char *place) {
  Dispatch *dispatch = launcher->dispatch;
  if (parameter->kind == PARAMETER_VALUE)
    return store_checked(dispatch, parameter, place, evaluate(&dispatch->bound.frame, &parameter->value));
  if (parameter->kind == PARAMETER_COLUMN) return pack_column(dispatch, parameter, place);
  if (parameter->kind != PARAMETER_WORKSPACE) return pack_prefix(dispatch, parameter, place, &launcher->carries[index]);
  store(place, (int64_t)((uintptr_t)dispatch->workspace.base + dispatch->workspace.offsets[parameter->index]));
  return TILECAST_OK;
}

// Where the caller keeps a parameter that is a stride, or null. The driver only reads it.
static inline void *stride_in_place(const Frame *frame, const BundleParameter *parameter) {
  if (!parameter->whole_stride) return NULL;
  const Shortcut *stride = &parameter->value.shortcut;
  const tilecast_tensor *tensor = frame->tensors[stride->index];
  return tensor && tensor->strides && stride->number < tensor->ndim ? (void *)&tensor->strides[stride->number] : NULL;
}

// Most parameters are passed straight from their slots, whose low bytes come first. Inlined, the loop would spill.
__attribute__((noinline)) static tilecast_status pack_parameters(Launcher *launcher, const BundleLaunch *launch) {
  Frame *frame = &launcher->dispatch->bound.frame;
  void **pointer = launcher->next_pointer;
  const BundleParameter *parameter = launch->parameters.items;
  for (void **end = pointer + launch->parameters.count; pointer != end; pointer++, parameter++) {
    if (parameter->slot) {
      *pointer = &frame->slots[parameter->slot];
    } else if (!(*pointer = stride_in_place(frame, parameter))) {
      *pointer = launcher->next_bytes + parameter->offset;
      TRY(pack_parameter(launcher, parameter, (size_t)(pointer - launcher->next_pointer), *pointer));
    }
  }
  return check_fault(&launcher->dispatch->bound);
}

__attribute__((cold, noinline)) static tilecast_status refuse_grid(const Dispatch *dispatch, const BundleLaunch *launch,
                                                                   const int64_t *grid) {
  return REFUSE(TILECAST_ERROR_ARGUMENT,
                "%s, variant %s: a GPU cannot run a grid of [%" PRId64 ", %" PRId64 ", %" PRId64
                "] in clusters of %u; the limits are [%d, %d, %d], and the first must be a multiple of the cluster",
                dispatch->bound.kernel->name, dispatch->variant->name, grid[0], grid[1], grid[2],
                launch->cluster ? launch->cluster : 1, INT32_MAX, MOST_GRID_HEIGHT, MOST_GRID_HEIGHT);
}

static inline tilecast_status launch_once(Launcher *launcher, const BundleLaunch *launch) {
  Dispatch *dispatch = launcher->dispatch;
  Frame *frame = &dispatch->bound.frame;
  if (program_given(&launch->condition) && !evaluate(frame, &launch->condition)) return check_fault(&dispatch->bound);
  int64_t grid[3];
  for (int i = 0; i < 3; i++) grid[i] = program_given(&launch->grid[i]) ? evaluate(frame, &launch->grid[i]) : 1;
  if (!grid[0] || !grid[1] || !grid[2]) return check_fault(&dispatch->bound);
  if ((uint64_t)grid[0] > INT32_MAX || (uint64_t)(grid[1] | grid[2]) > MOST_GRID_HEIGHT ||
      (launch->cluster > 1 && grid[0] % launch->cluster))
    return refuse_grid(dispatch, launch, grid);
  // The first launch's parameters fail before anything has run, so they need no rehearsal.
  if (launcher->count++ || launcher->pass != PASS_REHEARSAL) TRY(pack_parameters(launcher, launch));
  if (launcher->pass == PASS_REHEARSAL) return TILECAST_OK;
  bool dependent = launch->dependent && dispatch->context->target->capability >= DEPENDENT_CAPABILITY;
  LaunchRequest *request = &launcher->queue[launcher->pass == PASS_QUEUE ? launcher->count - 1 : 0];
  *request = (LaunchRequest){launch,
                             &dispatch->context->functions[launch->module],
                             {(uint32_t)grid[0], (uint32_t)grid[1], (uint32_t)grid[2]},
                             dependent,
                             dispatch->call->stream,
                             launcher->next_pointer,
                             &dispatch->bound,
                             dispatch->variant,
                             &dispatch->workspace};
  if (launcher->pass == PASS_ISSUE) return issue(dispatch->kernel, request);
  launcher->next_pointer += launch->parameters.count;
  launcher->next_bytes += launch->parameter_bytes + -launch->parameter_bytes % sizeof(uint64_t);
  return TILECAST_OK;
}

__attribute__((noinline)) static tilecast_status launch_chunks(Launcher *launcher, const BundleLaunch *launch) {
  Frame *frame = &launcher->dispatch->bound.frame;
  int64_t length = frame->slots[SLOT_ARGUMENTS + launch->list];
  memset(launcher->carries, 0, launch->parameters.count * sizeof(Carry));
  frame->chunk_list = launch->list;
  for (frame->chunk_begin = 0; frame->chunk_begin < length; frame->chunk_begin = frame->chunk_end) {
    frame->chunk_end =
        length - frame->chunk_begin < launch->list_capacity ? length : frame->chunk_begin + launch->list_capacity;
    TRY(launch_once(launcher, launch));
  }
  frame->chunk_list = -1;
  return TILECAST_OK;
}

static tilecast_status run_launches(Dispatch *dispatch, Pass pass, size_t *count) {
  Launcher launcher;
  launcher.dispatch = dispatch;
  launcher.pass = pass;
  launcher.next_pointer = launcher.pointers;
  launcher.next_bytes = launcher.bytes;
  launcher.count = 0;
  FOR_ITEMS (launch, dispatch->variant->launches)
    TRY(launch->list_capacity ? launch_chunks(&launcher, launch) : launch_once(&launcher, launch));
  if (pass == PASS_QUEUE) record_launches(dispatch, launcher.queue, launcher.count);
  for (size_t i = 0; pass == PASS_QUEUE && i < launcher.count; i++) TRY(issue(dispatch->kernel, &launcher.queue[i]));
  *count = launcher.count;
  return TILECAST_OK;
}

__attribute__((noinline)) tilecast_status rehearse_launches(Dispatch *dispatch, size_t *count) {
  return run_launches(dispatch, PASS_REHEARSAL, count);
}

static tilecast_status check_workspace(const Dispatch *dispatch) {
  const tilecast_call *call = dispatch->call;
  size_t given = call->workspace ? call->workspace_bytes : 0;
  if (given < dispatch->workspace.bytes)
    return REFUSE(TILECAST_ERROR_WORKSPACE, "%s: this call needs a workspace of %zu bytes, but has %zu",
                  dispatch->bound.kernel->name, dispatch->workspace.bytes, given);
  if ((uintptr_t)call->workspace % WORKSPACE_ALIGNMENT)
    return REFUSE(TILECAST_ERROR_WORKSPACE, "%s: the workspace must be aligned to %d bytes, but lies at %p",
                  dispatch->bound.kernel->name, WORKSPACE_ALIGNMENT, call->workspace);
  return TILECAST_OK;
}

// The steps are short, so calls between them would be a good part of the time.
__attribute__((flatten, noinline)) static tilecast_status dispatch_in_full(Dispatch *dispatch) {
  tilecast_bundle *bundle = dispatch->kernel->bundle;
  TRY(bind_to_gpu(dispatch, &dispatch->context->gpu, NULL, false));
  if (!dispatch->context->prepared && !bundle->lazy) TRY(prepare_context(bundle, dispatch->context));
  TRY(choose_variant(dispatch));
  if (dispatch->workspace.bytes) TRY(check_workspace(dispatch));
  size_t count;
  if (!dispatch->variant->queueable) TRY(rehearse_launches(dispatch, &count));
  return run_launches(dispatch, dispatch->variant->queueable ? PASS_QUEUE : PASS_ISSUE, &count);
}

__attribute__((flatten)) tilecast_status tilecast_launch(const tilecast_kernel *kernel, const tilecast_call *call) {
  Dispatch dispatch;
  tilecast_status status;
  TRY(take_call(&dispatch, kernel, call, true));
  if (replay_call(dispatch.context->recordings, kernel, dispatch.call, &status)) return status;
  return dispatch_in_full(&dispatch);
}
