// The second half of a launch: computes grids and parameters, and hands them to the driver.
#include "bundle/tensor.h"
#include "dispatch/dispatch.h"
#include "dispatch/partial.h"

#include <inttypes.h>

// A running sum over a list, so that each chunk of a long one starts where the last left off.
typedef struct {
  int64_t items, sum;
} Carry;

// A launch with its grid and its parameters computed.
typedef struct {
  Dispatch *dispatch;
  const BundleLaunch *launch;
  int64_t grid[3];
  char *parameters;
  int64_t chunk_list, chunk_begin, chunk_end; // As in the frame.
} ReadyLaunch;

enum { MOST_QUEUED = 16 };

// A call that is refused must have written nothing, so a rehearsal checks all its launches before the first is issued.
// It keeps them in `queue`. Only if they do not fit there does a second pass compute them again.
typedef struct {
  Dispatch *dispatch; // Of the caller or the callee whose steps are in hand.
  size_t next_callee;
  size_t count;
  size_t issue_limit; // 0 in a rehearsal.
  bool is_queueing;
  size_t queued_bytes;
  LaunchReport *report; // May be null.
  void *user;
  ReadyLaunch queue[MOST_QUEUED];
  Carry carries[MOST_PARAMETERS];
  // Every value is stored as 8 bytes, of which the next value overwrites what is too much.
  _Alignas(uint64_t) char bytes[MOST_PARAMETER_BYTES + sizeof(uint64_t)];
} Launcher;

static tilecast_status issue(const ReadyLaunch *ready) {
  Dispatch *dispatch = ready->dispatch;
  const BundleLaunch *launch = ready->launch;
  const int64_t *grid = ready->grid;
  Frame *frame = &dispatch->bound.frame;
  frame->chunk_list = ready->chunk_list;
  frame->chunk_begin = ready->chunk_begin;
  frame->chunk_end = ready->chunk_end;
  const Context *context = dispatch->context;
  LaunchRequest request = {.plan = launch,
                           .grid = {(uint32_t)grid[0], (uint32_t)grid[1], (uint32_t)grid[2]},
                           .parameters = ready->parameters,
                           .entry = context->functions[launch->module].entry,
                           .may_depend = context->may_depend,
                           .stream = dispatch->call->stream,
                           .signature = dispatch->bound.specialisation,
                           .frame = frame,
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

// For the sizes 5, 2 and 4 in a table for four items, this writes 0, 5, 7, 11, 11.
static tilecast_status pack_prefix(Dispatch *dispatch, const BundleParameter *parameter, char *place, Carry *carry) {
  Frame *frame = &dispatch->bound.frame;
  if (parameter->kind == PARAMETER_CHUNK_PREFIX) *carry = (Carry){frame->chunk_begin};
  char *end = place + parameter->bytes;
  int64_t step = element_bytes(parameter->dtype);
  for (int64_t item = frame->chunk_begin; item <= frame->chunk_end; item++, place += step) {
    carry_up_to(frame, &parameter->value, carry, item);
    TRY(store_checked(dispatch, parameter, place, carry->sum));
  }
  for (; place < end; place += step)
    store(place, carry->sum);
  return TILECAST_OK;
}

static uint64_t piece_address(const Dispatch *dispatch, uint32_t index) {
  return (uintptr_t)dispatch->workspace.base + dispatch->workspace.offsets[index];
}

static tilecast_status pack_map(Dispatch *dispatch, const BundleParameter *parameter, char *place) {
  Frame *frame = &dispatch->bound.frame;
  int64_t element = element_bytes(parameter->dtype);
  TensorMap map = {.rank = (uint32_t)parameter->axes.count, .dtype = parameter->dtype};
  map.address = parameter->kind == PARAMETER_PIECE_MAP ? piece_address(dispatch, parameter->index)
                                                       : (uint64_t)frame->slots[SLOT_ARGUMENTS + parameter->index];
  for (uint32_t i = 0; i < map.rank; i++) {
    const BundleMapAxis *axis = &parameter->axes.items[map.rank - 1 - i];
    map.sizes[i] = (uint64_t)evaluate(frame, &axis->size);
    map.panel[i] = i ? axis->box : (uint32_t)(tensor_map_panel_bytes(axis->box * element) / element);
    if (i) map.strides[i - 1] = (uint64_t)evaluate(frame, &axis->stride) * (uint64_t)element;
  }
  TRY(check_fault(&dispatch->bound));
  Driver *driver = dispatch->kernel->bundle->driver;
  tilecast_status status = driver->encode_tensor_map(driver, &map, place);
  if (status == TILECAST_OK) return status;
  return REFUSE(status, "%s, '%s': %s", dispatch->bound.kernel->name, parameter->name, tilecast_last_error());
}

static tilecast_status pack_parameter(Dispatch *dispatch, const BundleParameter *parameter, char *place, Carry *carry) {
  Frame *frame = &dispatch->bound.frame;
  switch (parameter->kind) {
  case PARAMETER_ARGUMENT: store(place, frame->slots[SLOT_ARGUMENTS + parameter->index]); return TILECAST_OK;
  case PARAMETER_WORKSPACE: store(place, (int64_t)piece_address(dispatch, parameter->index)); return TILECAST_OK;
  case PARAMETER_VALUE: return store_checked(dispatch, parameter, place, evaluate(frame, &parameter->value));
  case PARAMETER_COLUMN: return pack_column(dispatch, parameter, place);
  case PARAMETER_TENSOR_MAP:
  case PARAMETER_PIECE_MAP: return pack_map(dispatch, parameter, place);
  default: return pack_prefix(dispatch, parameter, place, carry);
  }
}

// Maps are encoded only for a launch that will be issued. A query may have no addresses, and the guard has checked
// them.
static tilecast_status pack_parameters(Launcher *launcher, const BundleLaunch *launch, char *bytes) {
  bool encodes = launcher->is_queueing || launcher->issue_limit;
  Carry *carry = launcher->carries;
  FOR_ITEMS (parameter, launch->parameters) {
    if (encodes || !is_map(parameter))
      TRY(pack_parameter(launcher->dispatch, parameter, bytes + parameter->offset, carry));
    carry++;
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

static tilecast_status queue_or_issue(Launcher *launcher, const BundleLaunch *launch, const int64_t *grid) {
  size_t number = launcher->count++;
  if (number == MOST_QUEUED || launcher->queued_bytes + launch->parameter_bytes > MOST_PARAMETER_BYTES)
    launcher->is_queueing = false;
  bool is_issued = number < launcher->issue_limit;
  // The first launch's parameters fail before anything has run, so they need no rehearsal.
  if (number == 0 && !launcher->is_queueing && !is_issued) return TILECAST_OK;

  ReadyLaunch ready = {launcher->dispatch, launch, {grid[0], grid[1], grid[2]}, launcher->bytes, .chunk_list = -1};
  if (launch->list_capacity) {
    ready.chunk_list = launch->list;
    ready.chunk_begin = launcher->dispatch->bound.frame.chunk_begin;
    ready.chunk_end = launcher->dispatch->bound.frame.chunk_end;
  }
  if (launcher->is_queueing) {
    ready.parameters += launcher->queued_bytes;
    launcher->queued_bytes += (launch->parameter_bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
    launcher->queue[number] = ready;
  }
  TRY(pack_parameters(launcher, launch, ready.parameters));
  return is_issued ? issue(&ready) : TILECAST_OK;
}

static tilecast_status launch_once(Launcher *launcher, const BundleLaunch *launch) {
  Dispatch *dispatch = launcher->dispatch;
  Frame *frame = &dispatch->bound.frame;
  if (program_given(&launch->condition) && !evaluate(frame, &launch->condition)) return check_fault(&dispatch->bound);
  int64_t grid[3];
  for (int i = 0; i < 3; i++)
    grid[i] = program_given(&launch->grid[i]) ? evaluate(frame, &launch->grid[i]) : 1;
  if (!grid[0] || !grid[1] || !grid[2]) return check_fault(&dispatch->bound);
  if ((uint64_t)grid[0] > INT32_MAX || (uint64_t)(grid[1] | grid[2]) > MOST_GRID_HEIGHT ||
      (launch->cluster > 1 && grid[0] % launch->cluster))
    return refuse_grid(dispatch, launch, grid);
  if (launcher->report) {
    const BundleModule *module = &dispatch->kernel->bundle->model.modules.items[launch->module];
    launcher->report(launcher->user, dispatch->kernel->info.operator_name, dispatch->variant->name, module->entry);
  }
  return queue_or_issue(launcher, launch, grid);
}

static tilecast_status launch_chunks(Launcher *launcher, const BundleLaunch *launch) {
  Frame *frame = &launcher->dispatch->bound.frame;
  int64_t length = frame->slots[SLOT_ARGUMENTS + launch->list];
  memset(launcher->carries, 0, launch->parameters.count * sizeof(Carry));
  size_t chunks = (size_t)(length + launch->list_capacity - 1) / launch->list_capacity;
  if (chunks * launch->parameter_bytes > MOST_PARAMETER_BYTES) launcher->is_queueing = false;
  frame->chunk_list = launch->list;
  for (frame->chunk_begin = 0; frame->chunk_begin < length; frame->chunk_begin = frame->chunk_end) {
    frame->chunk_end = frame->chunk_begin + launch->list_capacity;
    if (frame->chunk_end > length) frame->chunk_end = length;
    TRY(launch_once(launcher, launch));
  }
  frame->chunk_list = -1;
  return TILECAST_OK;
}

static tilecast_status run_steps(Launcher *launcher);

// A call whose condition is false has no callee.
static tilecast_status run_call(Launcher *launcher, const BundleLaunch *step) {
  Dispatch *caller = launcher->dispatch;
  if (launcher->next_callee == caller->callees->count) return TILECAST_OK;
  Callee *callee = &caller->callees->items[launcher->next_callee];
  if (callee->caller != caller || callee->step != step) return TILECAST_OK;
  launcher->next_callee++;
  launcher->dispatch = &callee->dispatch;
  tilecast_status status = run_steps(launcher);
  launcher->dispatch = caller;
  if (status == TILECAST_OK) return status;
  return REFUSE(status, "%s, variant %s: %s", caller->bound.kernel->name, caller->variant->name, tilecast_last_error());
}

static tilecast_status run_steps(Launcher *launcher) {
  FOR_ITEMS (step, launcher->dispatch->variant->launches) {
    if (step->is_call)
      TRY(run_call(launcher, step));
    else if (step->list_capacity)
      TRY(launch_chunks(launcher, step));
    else
      TRY(launch_once(launcher, step));
  }
  return TILECAST_OK;
}

// The launcher is large, so its buffers are not cleared.
static void start_launcher(Launcher *launcher, Dispatch *dispatch) {
  launcher->dispatch = dispatch;
  launcher->next_callee = 0;
  launcher->count = 0;
  launcher->issue_limit = 0;
  launcher->is_queueing = false;
  launcher->queued_bytes = 0;
  launcher->report = NULL;
}

tilecast_status rehearse_launches(Dispatch *dispatch, size_t *count) {
  Launcher launcher;
  start_launcher(&launcher, dispatch);
  TRY(run_steps(&launcher));
  *count = launcher.count;
  return TILECAST_OK;
}

static tilecast_status issue_launches(Dispatch *dispatch, size_t limit) {
  Launcher launcher;
  start_launcher(&launcher, dispatch);
  launcher.is_queueing = true;
  TRY(run_steps(&launcher));
  if (launcher.is_queueing) {
    for (size_t i = 0; i < launcher.count && i < limit; i++)
      TRY(issue(&launcher.queue[i]));
    return TILECAST_OK;
  }
  start_launcher(&launcher, dispatch);
  launcher.issue_limit = limit;
  return run_steps(&launcher);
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

static inline tilecast_status launch_bound(Dispatch *dispatch, size_t limit) {
  tilecast_bundle *bundle = dispatch->kernel->bundle;
  if (!dispatch->context->prepared && !bundle->lazy) TRY(prepare_context(bundle, dispatch->context));
  TRY(choose_variant(dispatch));
  if (dispatch->workspace.bytes) TRY(check_workspace(dispatch));
  if (has_fallback(dispatch)) TRY(report_fallbacks(dispatch));
  return issue_launches(dispatch, limit);
}

tilecast_status launch_first(const tilecast_kernel *kernel, const tilecast_call *call, size_t limit) {
  Dispatch dispatch;
  Callee callees[callee_room(kernel)];
  dispatch.callees = &(Callees){callees};
  TRY(begin_dispatch(&dispatch, kernel, call, NULL, WANT_VARIANT));
  return launch_bound(&dispatch, limit);
}

tilecast_status launch_bare(const tilecast_kernel *kernel, const tilecast_call *call) {
  Dispatch dispatch;
  Callee callees[callee_room(kernel)];
  dispatch.callees = &(Callees){callees};
  TRY(begin_bare_dispatch(&dispatch, kernel, call));
  return launch_bound(&dispatch, SIZE_MAX);
}

tilecast_status tilecast_launch(const tilecast_kernel *kernel, const tilecast_call *call) {
  return launch_first(kernel, call, SIZE_MAX);
}

tilecast_status list_launches(const tilecast_kernel *kernel, const tilecast_call *call, LaunchReport *report,
                              void *user) {
  Dispatch dispatch;
  StandIns stand_ins;
  Callee callees[callee_room(kernel)];
  dispatch.callees = &(Callees){callees};
  TRY(begin_dispatch(&dispatch, kernel, call, &stand_ins, WANT_VARIANT));
  TRY(choose_variant(&dispatch));
  Launcher launcher;
  start_launcher(&launcher, &dispatch);
  launcher.report = report;
  launcher.user = user;
  return run_steps(&launcher);
}
