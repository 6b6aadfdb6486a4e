// Captures calls into a graph and times its replays.
#include "timing/timing.h"

#include "dispatch/partial.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_REPLAYS = 7, FEWEST_CALLS = 4, MOST_CALLS = 200, MOST_COPIES = 50 };
// Starting a graph costs a few microseconds, which a replay of this length hides.
static const double REPLAY_MICROSECONDS = 1500, ROUGH_REPLAY_MICROSECONDS = 200;
static const double WARM_UP_SECONDS = 0.05;
static const size_t ROTATION_BYTES = (size_t)2 << 30;

// Copies of the operands that timed calls do not share. Each copy is one stretch with the in-place operands first.
struct Rotation {
  int copies;
  size_t stride, in_place_bytes;
  char *memory;
  char *fresh;       // The in-place part of a copy, as it is before any call.
  char ***addresses; // Of every operand, for each copy.
};

const char *time_text(Arena *arena, double time) {
  int decimals = time < 10 ? 2 : 1;
  if (time >= 1000 || time == floor(time)) decimals = 0;
  return arena_format(arena, "%.*f", decimals, time);
}

static int clamp_count(double count, int lowest, int highest) {
  return (int)fmin(fmax(count, lowest), highest);
}

static int copies_of(const Trial *trial, size_t bytes) {
  size_t free_bytes = 0;
  require(trial->job, device_free_bytes(trial->session->device, &free_bytes));
  int wanted = clamp_count((double)ROTATION_BYTES / (double)bytes, FEWEST_CALLS, MOST_COPIES);
  return clamp_count((double)free_bytes / 2 / (double)bytes, 1, wanted);
}

// Gives each rotated operand its offset in a copy, and the others SIZE_MAX.
static size_t *place_rotated(const Trial *trial, Rotation *rotation) {
  const Example *example = trial->example;
  size_t *offsets = NEW_ARRAY(trial->job->arena, size_t, example->operands.count);
  for (int in_place = 1; in_place >= 0; in_place--) {
    for (size_t i = 0; i < example->operands.count; i++) {
      const Operand *operand = &example->operands.items[i];
      if ((operand->role == TILECAST_IN_PLACE) != in_place) continue;
      offsets[i] = is_rotated(trial->job, example, operand) ? rotation->stride : SIZE_MAX;
      if (offsets[i] != SIZE_MAX) rotation->stride += operand->region_bytes;
    }
    if (in_place) rotation->in_place_bytes = rotation->stride;
  }
  return offsets;
}

static Rotation *make_rotation(Trial *trial) {
  const Example *example = trial->example;
  Arena *arena = trial->job->arena;
  Rotation *rotation = NEW(arena, Rotation);
  const size_t *offsets = place_rotated(trial, rotation);
  rotation->copies = rotation->stride ? copies_of(trial, rotation->stride) : 1;
  rotation->memory =
      session_allocate(trial->job, trial->session, rotation->copies * rotation->stride + rotation->in_place_bytes);
  rotation->fresh = rotation->memory + rotation->copies * rotation->stride;
  rotation->addresses = NEW_ARRAY(arena, char **, rotation->copies);
  for (int copy = 0; copy < rotation->copies; copy++) {
    rotation->addresses[copy] = slab_addresses(arena, example, trial->inputs, trial->actual);
    for (size_t i = 0; i < example->operands.count; i++) {
      const Operand *operand = &example->operands.items[i];
      if (offsets[i] == SIZE_MAX) continue;
      char *region = rotation->memory + copy * rotation->stride + offsets[i];
      rotation->addresses[copy][i] = region + (operand->start - operand->region);
      if (!copy)
        copy_on_device(trial, region, (operand->role == TILECAST_IN ? trial->inputs : trial->initial) + operand->region,
                       operand->region_bytes);
    }
    if (copy) copy_on_device(trial, rotation->memory + copy * rotation->stride, rotation->memory, rotation->stride);
  }
  if (rotation->in_place_bytes) copy_on_device(trial, rotation->fresh, rotation->memory, rotation->in_place_bytes);
  return rotation;
}

// What is timed: calls of a kernel, or else copies, or else an empty kernel.
typedef struct {
  Trial *trial;
  const tilecast_kernel *kernel;
  const tilecast_call *calls; // One for each copy.
  size_t launch_limit;        // Each call stops after this many launches.
  char *copied;               // Without a kernel: a source and a target of `copy_bytes`, for each copy.
  size_t copy_bytes;
  bool by_driver;
  int copies;
  const Rotation *restored; // If given, each call needs a copy of its own, restored before each replay.
  double cutoff;

  DeviceEvent *events[2 * MOST_REPLAYS];
  DeviceGraph *graph;
  double time;
} Stopwatch;

static void release_stopwatch(void *data) {
  Stopwatch *watch = data;
  const Session *session = watch->trial->session;
  if (session->broken) return;
  for (size_t i = 0; i < COUNT_OF(watch->events) && watch->events[i]; i++)
    device_event_destroy(session->device, watch->events[i]);
  if (watch->graph) device_graph_destroy(session->device, watch->graph);
}

static tilecast_status queue_call(const Stopwatch *watch, int index) {
  const Session *session = watch->trial->session;
  int copy = index % watch->copies;
  if (watch->kernel) return launch_first(watch->kernel, &watch->calls[copy], watch->launch_limit);

  size_t stride = (watch->copy_bytes + SENTINEL_BYTES - 1) / SENTINEL_BYTES * SENTINEL_BYTES;
  char *source = watch->copied + 2 * stride * copy;
  if (!watch->by_driver) return launch_tool(watch->trial, source, source + stride, watch->copy_bytes, NULL);
  return device_copy(session->device, source + stride, source, watch->copy_bytes, session->stream);
}

static void restore(const Stopwatch *watch, int copies) {
  const Rotation *rotation = watch->restored;
  for (int copy = 0; rotation && copy < copies; copy++)
    copy_on_device(watch->trial, rotation->memory + copy * rotation->stride, rotation->fresh, rotation->in_place_bytes);
}

static void record(Job *job, const Stopwatch *watch, int event) {
  require(job, device_event_record(watch->trial->session->device, watch->events[event], watch->trial->session->stream));
}

static void wait_for_stream(Job *job, const Stopwatch *watch) {
  tilecast_status status = session_wait(watch->trial->session);
  if (status == TILECAST_ERROR_LIMIT) fail(job, NOWHERE, "the kernel hangs when it is timed");
  require(job, status);
}

static double elapsed(Job *job, const Stopwatch *watch, int replay) {
  double time = 0;
  require(job, device_event_elapsed(watch->trial->session->device, watch->events[2 * replay],
                                    watch->events[2 * replay + 1], &time));
  return time;
}

// An upper bound on a GPU, since it includes the launch's latency.
static double time_one_call(Job *job, const Stopwatch *watch) {
  restore(watch, 1);
  record(job, watch, 0);
  require(job, queue_call(watch, 0));
  record(job, watch, 1);
  wait_for_stream(job, watch);
  return elapsed(job, watch, 0);
}

static void capture(Job *job, Stopwatch *watch, int calls) {
  const Session *session = watch->trial->session;
  require(job, device_capture_begin(session->device, session->stream));
  tilecast_status status = TILECAST_OK;
  for (int i = 0; i < calls && status == TILECAST_OK; i++)
    status = queue_call(watch, i);
  const char *cause = status ? arena_string(job->arena, tilecast_last_error()) : NULL;
  status = device_capture_end(session->device, session->stream, &watch->graph);
  if (cause) fail(job, NOWHERE, "%s", cause);
  require(job, status);
}

static int by_value(const void *left, const void *right) {
  double first = *(const double *)left;
  double second = *(const double *)right;
  return (first > second) - (first < second);
}

// Everything is queued before anything is awaited, so that the GPU never waits for the host between two events.
static double median_replay(Job *job, Stopwatch *watch, int calls, int replays) {
  Session *session = watch->trial->session;
  double warm_at = seconds_now() + (session->warm ? 0 : WARM_UP_SECONDS);
  do {
    restore(watch, calls);
    require(job, device_graph_launch(session->device, watch->graph, session->stream));
    if (!session->warm) wait_for_stream(job, watch);
  } while (seconds_now() < warm_at);
  session->warm = true;
  for (int replay = 0; replay < replays; replay++) {
    restore(watch, calls);
    record(job, watch, 2 * replay);
    require(job, device_graph_launch(session->device, watch->graph, session->stream));
    record(job, watch, 2 * replay + 1);
  }
  wait_for_stream(job, watch);
  double times[MOST_REPLAYS];
  for (int replay = 0; replay < replays; replay++)
    times[replay] = elapsed(job, watch, replay);
  qsort(times, replays, sizeof *times, by_value);
  return times[replays / 2];
}

static void measure(Job *job, void *data) {
  Stopwatch *watch = data;
  arena_defer(job->arena, release_stopwatch, watch);
  for (size_t i = 0; i < COUNT_OF(watch->events); i++)
    require(job, device_event_create(watch->trial->session->device, &watch->events[i]));
  watch->time = time_one_call(job, watch);
  bool rough = watch->cutoff > 0 && watch->time > watch->cutoff;
  if (rough && watch->time > REPLAY_MICROSECONDS) return;
  double replay_time = rough ? ROUGH_REPLAY_MICROSECONDS : REPLAY_MICROSECONDS;
  int fewest_calls = rough || watch->time > REPLAY_MICROSECONDS ? 1 : FEWEST_CALLS;
  int calls = clamp_count(replay_time / watch->time, fewest_calls, MOST_CALLS);
  // How much of a restored buffer is still in the cache depends on the number of calls, so it is the same for all.
  if (watch->restored && (!rough || calls > watch->copies)) calls = watch->copies;
  if (!rough && calls < watch->copies && watch->time < REPLAY_MICROSECONDS) calls = watch->copies;
  capture(job, watch, calls);
  int replays = rough || watch->time * calls > 2 * REPLAY_MICROSECONDS ? 3 : MOST_REPLAYS;
  watch->time = round(median_replay(job, watch, calls, replays) / calls * 1000) / 1000;
}

static double time_on_gpu(Trial *trial, const char *variant, size_t launch_limit, double cutoff) {
  if (!trial->rotation) {
    trial->rotation = make_rotation(trial);
    // Later variants start with what their own run left in L2. Starting with the last copy there instead costs a kernel
    // that streams its inputs 6 % on an H100, however long it is warmed up.
    run_variant(trial, variant);
  }
  const Rotation *rotation = trial->rotation;
  tilecast_call *calls = NEW_ARRAY(trial->job->arena, tilecast_call, rotation->copies);
  for (int copy = 0; copy < rotation->copies; copy++)
    require(trial->job, trial_call(trial, variant, rotation->addresses[copy], &calls[copy]));
  Stopwatch watch = {trial,
                     trial->kernel,
                     calls,
                     launch_limit,
                     .copies = rotation->copies,
                     .restored = rotation->in_place_bytes ? rotation : NULL,
                     .cutoff = cutoff};
  run_scratch(trial->job, measure, &watch);
  return watch.time;
}

double time_variant(Trial *trial, const char *variant, double cutoff) {
  if (is_simulated(trial->session)) return (double)trial->instructions;
  return time_on_gpu(trial, variant, SIZE_MAX, cutoff);
}

static double count_instructions(Trial *trial, const tilecast_call *call, size_t launch_limit) {
  const tilecast_simulator *simulator = trial->session->info->simulator;
  copy_on_device(trial, trial->actual, trial->initial, trial->example->result_bytes);
  uint64_t before = tilecast_simulator_instructions(simulator);
  require(trial->job, launch_first(trial->kernel, call, launch_limit));
  return (double)(tilecast_simulator_instructions(simulator) - before);
}

typedef struct {
  Arena *arena;
  LaunchTimes times;
} LaunchList;

static void note_launch(void *user, const char *operator_name, const char *variant, const char *entry) {
  LaunchList *list = user;
  PUSH(list->arena, list->times, (LaunchTime){operator_name, variant, entry});
}

// A launch may rely on what the earlier ones wrote, such as a counter that they cleared, so none is repeated alone.
LaunchTimes time_launches(Arena *arena, Trial *trial, const char *variant, double whole) {
  tilecast_call call;
  char **addresses = slab_addresses(trial->job->arena, trial->example, trial->inputs, trial->actual);
  require(trial->job, trial_call(trial, variant, addresses, &call));
  LaunchList list = {arena};
  require(trial->job, list_launches(trial->kernel, &call, note_launch, &list));
  double earlier = 0;
  for (size_t count = 1; count <= list.times.count; count++) {
    double so_far = whole;
    if (count < list.times.count)
      so_far = is_simulated(trial->session) ? count_instructions(trial, &call, count)
                                            : time_on_gpu(trial, variant, count, 0);
    list.times.items[count - 1].time = so_far - earlier;
    earlier = so_far;
  }
  return list.times;
}

static void measure_floor(Job *job, void *data) {
  Stopwatch *watch = data;
  const Example *example = watch->trial->example;
  size_t pair_bytes = 2 * (watch->copy_bytes + SENTINEL_BYTES);
  FOR_EACH (operand, example->operands)
    if (watch->copies == 1 && is_rotated(job, example, operand)) watch->copies = copies_of(watch->trial, pair_bytes);
  watch->copied = session_allocate(job, watch->trial->session, watch->copies * pair_bytes);
  fill_on_device(watch->trial, watch->copied, POISON, watch->copies * pair_bytes);
  require(job, queue_call(watch, 0));
  measure(job, watch);
}

Floor time_floor(Trial *trial) {
  Floor floor = {.bytes = floor_bytes(trial->job, trial->example)};
  if (is_simulated(trial->session)) return floor;
  // The driver's copy is the faster at most sizes, but at some it takes a fifth longer than a plain kernel.
  size_t bytes = (size_t)ceil(floor.bytes / 2 / VECTOR_BYTES) * VECTOR_BYTES;
  for (int by_driver = 0; by_driver <= (bytes > 0); by_driver++) {
    Stopwatch watch = {trial, .copy_bytes = bytes, .by_driver = by_driver, .copies = 1};
    run_scratch(trial->job, measure_floor, &watch);
    floor.time = by_driver ? fmin(floor.time, watch.time) : watch.time;
  }
  return floor;
}
