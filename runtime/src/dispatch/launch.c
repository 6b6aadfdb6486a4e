// A launch from end to end: bind the call, pick a variant, compute grids and parameters, and hand them to the driver.
#include "bundle/tensor.h"
#include "dispatch/dispatch.h"

#include <inttypes.h>

static inline tilecast_status take_call(Dispatch *dispatch, const tilecast_kernel *kernel, const tilecast_call *call,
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

static inline tilecast_status bind_to_gpu(Dispatch *dispatch, const Gpu *gpu, StandIns *stand_ins, Want want) {
  BoundCall *bound = &dispatch->bound;
  bound->kernel = dispatch->kernel->model;
  bound->stand_ins = stand_ins;
  bound->want = want;
  bound->device = gpu->location;
  bound->frame.slots[SLOT_MULTIPROCESSORS] = gpu->multiprocessors;
  bound->frame.slots[SLOT_SHARED_LIMIT] = gpu->shared_limit;
  bound->frame.slots[SLOT_CAPABILITY] = gpu->capability;
  reset_frame(&bound->frame);
  return bind_call(bound, dispatch->call);
}

tilecast_status begin_dispatch(Dispatch *dispatch, const tilecast_kernel *kernel, const tilecast_call *call,
                               StandIns *stand_ins, Want want) {
  static const Gpu NO_GPU;
  bool needs_gpu = want == WANT_VARIANT || (kernel && kernel->shapes_need_gpu);
  TRY(take_call(dispatch, kernel, call, needs_gpu));
  return bind_to_gpu(dispatch, needs_gpu ? &dispatch->context->gpu : &NO_GPU, stand_ins, want);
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

typedef struct {
  Dispatch *dispatch;
  bool rehearsal; // Checks the launches and issues none.
  size_t count;
  Carry carries[MOST_PARAMETERS];
  // Every value is stored as 8 bytes, of which the next value overwrites what is too much.
  _Alignas(uint64_t) char bytes[MOST_PARAMETER_BYTES + sizeof(uint64_t)];
} Launcher;

static tilecast_status issue(const Dispatch *dispatch, const BundleLaunch *launch, const int64_t *grid,
                             const char *parameters) {
  const Context *context = dispatch->context;
  LaunchRequest request = {.plan = launch,
                           .grid = {(uint32_t)grid[0], (uint32_t)grid[1], (uint32_t)grid[2]},
                           .parameters = parameters,
                           .entry = context->functions[launch->module].entry,
                           .may_depend = context->may_depend,
                           .stream = dispatch->call->stream,
                           .signature = dispatch->bound.specialisation,
                           .frame = &dispatch->bound.frame,
                           .variant = dispatch->variant,
                           .workspace = &dispatch->workspace};
  Driver *driver = dispatch->kernel->bundle->driver;
  tilecast_status status = driver->launch(driver, &request);
  if (status == TILECAST_OK) return status;
  return REFUSE(status, "%s, variant %s: %s", dispatch->bound.kernel->name, dispatch->variant->name,
                tilecast_last_error());
}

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

static tilecast_status pack_column(Dispatch *dispatch, const BundleParameter *parameter, char *place) {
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

static tilecast_status pack_prefix(Dispatch *dispatch, const BundleParameter *parameter, char *place, Carry *carry) {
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

static tilecast_status pack_parameter(Dispatch *dispatch, const BundleParameter *parameter, char *place, Carry *carry) {
  Frame *frame = &dispatch->bound.frame;
  switch (parameter->kind) {
  case PARAMETER_ARGUMENT: store(place, frame->slots[SLOT_ARGUMENTS + parameter->index]); return TILECAST_OK;
  case PARAMETER_WORKSPACE:
    store(place, (int64_t)((uintptr_t)dispatch->workspace.base + dispatch->workspace.offsets[parameter->index]));
    return TILECAST_OK;
  case PARAMETER_VALUE: return store_checked(dispatch, parameter, place, evaluate(frame, &parameter->value));
  case PARAMETER_COLUMN: return pack_column(dispatch, parameter, place);
  default: return pack_prefix(dispatch, parameter, place, carry);
  }
}

static tilecast_status pack_parameters(Launcher *launcher, const BundleLaunch *launch) {
  Carry *carry = launcher->carries;
  FOR_ITEMS (parameter, launch->parameters)
    TRY(pack_parameter(launcher->dispatch, parameter, launcher->bytes + parameter->offset, carry++));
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

static tilecast_status launch_once(Launcher *launcher, const BundleLaunch *launch) {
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
  if (launcher->count++ || !launcher->rehearsal) TRY(pack_parameters(launcher, launch));
  if (launcher->rehearsal) return TILECAST_OK;
  return issue(dispatch, launch, grid, launcher->bytes);
}

static tilecast_status launch_chunks(Launcher *launcher, const BundleLaunch *launch) {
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

static tilecast_status run_launches(Dispatch *dispatch, bool rehearsal, size_t *count) {
  Launcher launcher;
  launcher.dispatch = dispatch;
  launcher.rehearsal = rehearsal;
  launcher.count = 0;
  FOR_ITEMS (launch, dispatch->variant->launches)
    TRY(launch->list_capacity ? launch_chunks(&launcher, launch) : launch_once(&launcher, launch));
  *count = launcher.count;
  return TILECAST_OK;
}

tilecast_status rehearse_launches(Dispatch *dispatch, size_t *count) {
  return run_launches(dispatch, true, count);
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

static bool has_one_launch(const Dispatch *dispatch) {
  const BundleLaunch *first = dispatch->variant->launches.items;
  return dispatch->variant->launches.count == 1 &&
         (!first->list_capacity || dispatch->bound.frame.slots[SLOT_ARGUMENTS + first->list] <= first->list_capacity);
}

// A call that is refused must have written nothing, so all its launches are checked before the first is issued.
static tilecast_status choose_and_launch(Dispatch *dispatch) {
  TRY(choose_variant(dispatch));
  if (dispatch->workspace.bytes) TRY(check_workspace(dispatch));
  size_t count;
  if (!has_one_launch(dispatch)) TRY(rehearse_launches(dispatch, &count));
  return run_launches(dispatch, false, &count);
}

tilecast_status tilecast_launch(const tilecast_kernel *kernel, const tilecast_call *call) {
  Dispatch dispatch;
  TRY(begin_dispatch(&dispatch, kernel, call, NULL, WANT_VARIANT));
  if (!dispatch.context->prepared && !kernel->bundle->lazy) TRY(prepare_context(kernel->bundle, dispatch.context));
  return choose_and_launch(&dispatch);
}
