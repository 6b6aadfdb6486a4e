// A context's recordings: a set-associative table of fixed size, so that a launch never allocates.
//
// A thread has a recording to itself while it replays or overwrites it. One that finds it taken does not wait, but
// dispatches in full.
#include "replay.h"

enum {
  SET_BITS = 6,
  WAYS = 4,
  // A full set records one miss in this many. So shapes that never recur cost little, and push little out.
  MISSES_A_RECORDING = 8,
  MOST_RECORDED_ARGUMENTS = 24,
  MOST_RECORDED_RANK = 4,
  MOST_RECORDED_LAUNCHES = 4,
  MOST_RECORDED_PARAMETERS = 96,
  MOST_ELEMENT_BYTES = 16,
};

typedef struct {
  uint32_t kind;
  bool compared; // A scalar that must be equal. Any other is filled in.
  bool strided;
  int64_t passed;    // What a launch takes: a tensor's address, or a scalar in its dtype.
  uint64_t identity; // A tensor's low address bits, or a compared scalar as the call gives it.
  tilecast_device device;
  int32_t ndim;
  tilecast_dtype dtype;
  int64_t shape[MOST_RECORDED_RANK], strides[MOST_RECORDED_RANK];
} RecordedArgument;

typedef struct {
  atomic_flag taken;
  const tilecast_kernel *kernel;
  const BundleArgument *signature;
  size_t argument_count, launch_count, piece_count, workspace_bytes;
  LaunchRequest launches[MOST_RECORDED_LAUNCHES];
  RecordedArgument arguments[MOST_RECORDED_ARGUMENTS];
  struct {
    uintptr_t offset, address;
  } pieces[MOST_WORKSPACE_PIECES];
  void *parameters[MOST_RECORDED_PARAMETERS]; // Each points into `arguments`, `pieces` or `constants`.
  int64_t constants[MOST_RECORDED_PARAMETERS];
} Recording;

// The hashes only say where to look. Races on `misses` lose counts, which does no harm.
typedef struct {
  _Atomic uint64_t hashes[WAYS], misses;
} Set;

struct Recordings {
  Set sets[1 << SET_BITS];
  Recording recordings[1 << SET_BITS][WAYS];
};

#define PEEK(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define POKE(place, value) atomic_store_explicit(&(place), value, memory_order_relaxed)

Recordings *create_recordings(Pool *pool) {
  return pool_allocate(pool, 1, sizeof(Recordings));
}

// A bit for each tensor that is the first to name a dimension, or whose sizes have no names.
static uint64_t sizing_tensors(const BundleSpecialisation *specialisation) {
  uint64_t named = 0, tensors = 0;
  for (size_t i = 0; i < specialisation->arguments.count; i++) {
    const BundleArgument *argument = &specialisation->arguments.items[i];
    if (argument->kind != TILECAST_TENSOR || argument->presence == TILECAST_UNUSED) continue;
    uint64_t before = named;
    FOR_ITEMS (axis, argument->axes)
      if (axis->kind == AXIS_DIMENSION) named |= UINT64_C(1) << axis->dimension;
    if (named != before || argument->any_rank) tensors |= UINT64_C(1) << i;
  }
  return tensors;
}

void find_likeness(tilecast_kernel *kernel) {
  const BundleSpecialisation *first = kernel->model->specialisations.items;
  Likeness likeness = {.address_bits = MOST_ELEMENT_BYTES - 1, .hashed = sizing_tensors(first)};
  FOR_ITEMS (specialisation, kernel->model->specialisations) {
    likeness.address_bits |= specialisation->address_bits_read;
    likeness.scalars |= specialisation->scalars_read;
    // Whether a scalar fits its dtype may pick the specialisation.
    for (size_t i = 0; i < first->arguments.count; i++)
      if (!same_dtype(specialisation->arguments.items[i].dtype, first->arguments.items[i].dtype))
        likeness.scalars |= UINT64_C(1) << i;
  }
  likeness.possible = likeness.address_bits != UINT64_MAX;
  kernel->likeness = likeness;
}

static inline bool may_recur(const Recordings *recordings, const tilecast_kernel *kernel, const tilecast_call *call) {
  return recordings && kernel->likeness.possible && !call->variant && call->arguments &&
         call->argument_count <= MOST_RECORDED_ARGUMENTS;
}

// It reads only the sizes that tend to change, since comparing reads everything again.
static inline uint64_t hash_call(const tilecast_kernel *kernel, const tilecast_call *call) {
  const uint64_t golden_ratio = UINT64_C(0x9E3779B97F4A7C15);
  uint64_t hash = (uintptr_t)kernel * golden_ratio;
  for (uint64_t rest = kernel->likeness.hashed & ((UINT64_C(1) << call->argument_count) - 1); rest; rest &= rest - 1) {
    const tilecast_value *value = &call->arguments[__builtin_ctzll(rest)];
    if (value->kind != TILECAST_TENSOR) continue;
    const tilecast_tensor *tensor = value->tensor;
    if (!tensor || !tensor->shape || (uint32_t)tensor->ndim > MOST_RECORDED_RANK) continue;
    for (int i = 0; i < tensor->ndim; i++) hash = (hash + (uint64_t)tensor->shape[i]) * golden_ratio;
  }
  return hash;
}

static inline bool take(Recording *recording) {
  return !atomic_flag_test_and_set_explicit(&recording->taken, memory_order_acquire);
}

static inline void give_back(Recording *recording) {
  atomic_flag_clear_explicit(&recording->taken, memory_order_release);
}

// A recorded rank is at least 1.
static inline bool same_numbers(const int64_t *given, const int64_t *recorded, int rank) {
  if (!given || given[0] != recorded[0]) return false;
  return rank < 2 ||
         (given[1] == recorded[1] && (rank < 3 || (given[2] == recorded[2] && (rank < 4 || given[3] == recorded[3]))));
}

static inline bool fill_in_tensor(RecordedArgument *recorded, const tilecast_tensor *tensor, uint64_t address_bits) {
  if (!tensor || !tensor->data || tensor->ndim != recorded->ndim || !same_dtype(tensor->dtype, recorded->dtype) ||
      memcmp(&tensor->device, &recorded->device, sizeof recorded->device) != 0)
    return false;
  uintptr_t address = tensor_address(tensor);
  if ((address & address_bits) != recorded->identity || !same_numbers(tensor->shape, recorded->shape, recorded->ndim) ||
      (recorded->strided ? !same_numbers(tensor->strides, recorded->strides, recorded->ndim) : !!tensor->strides))
    return false;
  recorded->passed = (int64_t)address;
  return true;
}

static inline bool fill_in_workspace(Recording *recording, const tilecast_call *call) {
  uintptr_t base = (uintptr_t)call->workspace;
  for (size_t i = 0; i < recording->piece_count; i++) recording->pieces[i].address = base + recording->pieces[i].offset;
  return !recording->workspace_bytes ||
         (base && base % WORKSPACE_ALIGNMENT == 0 && call->workspace_bytes >= recording->workspace_bytes);
}

// False if the call is unlike the recording, or is wrong in what they need not share.
__attribute__((noinline)) static bool fill_in(Recording *recording, const tilecast_call *call, uint64_t address_bits) {
  RecordedArgument *recorded = recording->arguments;
  for (const tilecast_value *value = call->arguments, *end = value + call->argument_count; value != end;
       value++, recorded++) {
    if (value->kind != recorded->kind) return false;
    if (value->kind == TILECAST_TENSOR) {
      if (!fill_in_tensor(recorded, value->tensor, address_bits)) return false;
    } else if (value->kind != TILECAST_ABSENT) {
      if (recorded->compared ? (uint64_t)value->integer != recorded->identity
                             : fit_scalar(&recording->signature[value - call->arguments], value, &recorded->passed))
        return false;
    }
  }
  return fill_in_workspace(recording, call);
}

static inline tilecast_status issue_all(Recording *recording, void *stream) {
  for (LaunchRequest *launch = recording->launches, *end = launch + recording->launch_count; launch != end; launch++) {
    launch->stream = stream;
    TRY(issue(recording->kernel, launch));
  }
  return TILECAST_OK;
}

bool replay_call(Recordings *recordings, const tilecast_kernel *kernel, const tilecast_call *call,
                 tilecast_status *status) {
  if (!may_recur(recordings, kernel, call)) return false;
  uint64_t hash = hash_call(kernel, call), set = hash >> (64 - SET_BITS);
  for (size_t way = 0; way < WAYS; way++) {
    Recording *recording = &recordings->recordings[set][way];
    if (PEEK(recordings->sets[set].hashes[way]) != hash || !take(recording)) continue;
    bool alike = recording->kernel == kernel && recording->argument_count == call->argument_count &&
                 fill_in(recording, call, kernel->likeness.address_bits);
    if (alike) *status = issue_all(recording, call->stream);
    give_back(recording);
    if (alike) return true;
  }
  return false;
}

static bool fits_recording(const tilecast_call *call, const LaunchRequest *requests, size_t count) {
  for (size_t i = 0; i < call->argument_count; i++) {
    const tilecast_value *value = &call->arguments[i];
    if (value->kind == TILECAST_LIST ||
        (value->kind == TILECAST_TENSOR &&
         (!value->tensor->data || value->tensor->ndim < 1 || value->tensor->ndim > MOST_RECORDED_RANK)))
      return false;
  }
  size_t parameters = 0;
  for (size_t i = 0; i < count; i++) parameters += requests[i].plan->parameters.count;
  return count <= MOST_RECORDED_LAUNCHES && parameters <= MOST_RECORDED_PARAMETERS;
}

static void record_argument(RecordedArgument *recorded, const Dispatch *dispatch, size_t index) {
  const tilecast_value *value = &dispatch->call->arguments[index];
  const Likeness *likeness = &dispatch->kernel->likeness;
  recorded->kind = value->kind;
  recorded->compared = likeness->scalars >> index & 1;
  recorded->passed = dispatch->bound.frame.slots[SLOT_ARGUMENTS + index];
  if (value->kind > TILECAST_LIST) recorded->identity = (uint64_t)value->integer;
  if (value->kind != TILECAST_TENSOR) return;
  const tilecast_tensor *tensor = value->tensor;
  recorded->identity = tensor_address(tensor) & likeness->address_bits;
  recorded->strided = tensor->strides != NULL;
  recorded->device = tensor->device;
  recorded->ndim = tensor->ndim;
  recorded->dtype = tensor->dtype;
  for (int i = 0; i < tensor->ndim; i++) {
    recorded->shape[i] = tensor->shape[i];
    recorded->strides[i] = tensor_stride(tensor, i);
  }
}

// Its parameters go from `at` on. It has no list, so each is at most 8 bytes.
static void record_launch(Recording *recording, LaunchRequest *launch, const LaunchRequest *request, size_t at) {
  *launch = *request;
  launch->parameters = &recording->parameters[at];
  launch->bound = NULL;
  launch->workspace = NULL;
  void *const *source = request->parameters;
  FOR_ITEMS (parameter, request->plan->parameters) {
    if (parameter->kind == PARAMETER_ARGUMENT && parameter->index < recording->argument_count)
      recording->parameters[at] = &recording->arguments[parameter->index].passed;
    else if (parameter->kind == PARAMETER_WORKSPACE)
      recording->parameters[at] = &recording->pieces[parameter->index].address;
    else
      recording->parameters[at] = memcpy(&recording->constants[at], *source, sizeof *recording->constants);
    at++, source++;
  }
}

static void record(Recording *recording, const Dispatch *dispatch, const LaunchRequest *requests, size_t count) {
  recording->kernel = dispatch->kernel;
  recording->signature = dispatch->bound.specialisation->arguments.items;
  recording->argument_count = dispatch->call->argument_count;
  recording->launch_count = count;
  recording->piece_count = dispatch->variant->workspace.count;
  recording->workspace_bytes = dispatch->workspace.bytes;
  for (size_t i = 0; i < recording->argument_count; i++) record_argument(&recording->arguments[i], dispatch, i);
  for (size_t i = 0; i < recording->piece_count; i++) recording->pieces[i].offset = dispatch->workspace.offsets[i];
  for (size_t i = 0, at = 0; i < count; at += requests[i++].plan->parameters.count)
    record_launch(recording, &recording->launches[i], &requests[i], at);
}

void record_launches(const Dispatch *dispatch, const LaunchRequest *requests, size_t count) {
  Recordings *recordings = dispatch->context->recordings;
  if (!may_recur(recordings, dispatch->kernel, dispatch->call)) return;
  uint64_t hash = hash_call(dispatch->kernel, dispatch->call), index = hash >> (64 - SET_BITS);
  Set *set = &recordings->sets[index];
  uint64_t misses = PEEK(set->misses), way = misses < WAYS ? misses : misses / MISSES_A_RECORDING % WAYS;
  POKE(set->misses, misses + 1);
  if (misses >= WAYS && misses % MISSES_A_RECORDING) return;
  Recording *recording = &recordings->recordings[index][way];
  if (!fits_recording(dispatch->call, requests, count) || !take(recording)) return;
  record(recording, dispatch, requests, count);
  POKE(set->hashes[way], hash);
  give_back(recording);
}
