// The state of a sweep. Each specialisation is a task, with a result for each of its configs on each of its workloads.
#ifndef TILECAST_TUNE_SWEEP_H
#define TILECAST_TUNE_SWEEP_H

#include "build/build.h"
#include "check/points.h"

// The first timing, and the further ones of close winners.
enum { TIMING_ROUNDS = 4 };

extern const char *const STATUS_NAMES[STATUS_COUNT];

typedef struct {
  Status status;
  const char *reason;
  double times[TIMING_ROUNDS];
  int rounds; // How many of those there are.
} Result;

typedef struct {
  const char *name; // An expression that a guard can hold.
  int64_t value;
  bool is_flag;
} Feature;
typedef VECTOR(Feature) Features;

// One call on which the configs are measured: an example of the operator's, or a user's file.
typedef struct {
  Point point;
  const TensorFile *file;
  const char *origin;
  Shape shape;
  const char *title; // "ties tokens=33"
  bool timed;        // Otherwise candidates are only checked here.
  bool in_shard;     // This shard measures it.
  Features features;
  uint64_t hash; // Of what makes and judges its tensors, but for the reference's code.
} Workload;

// A candidate in a sweep.
typedef struct {
  Candidate candidate; // As it was compiled, once it is scheduled.
  bool is_default;
  bool scheduled;         // The sweep measures it. On a budget, some configs never are.
  bool resumed;           // It has what the log knows.
  bool rejected;          // By this sweep or an earlier one.
  uint64_t code, ptx;     // See build/fingerprint.h. `code` is 0 until the compiler has seen it.
  const char *stale_code; // If its results were measured on other code, the log's hash of that.
  Result *results;        // One for each workload.
} Config;

// Who is how fast on a timed workload.
typedef struct {
  const Workload *workload;
  size_t index; // The workload's.
  const Config *untuned, *tuned, *best;
} Standing;

// A step of the tuned dispatch.
typedef struct {
  const char *range;    // "" for all calls.
  const Config *config; // Null for the operator's own dispatch.
} Choice;

typedef struct {
  Instance *instance;
  const Subject *subject;
  VECTOR(Config) configs; // The defaults first, in dispatch order, which ends with the reference if that is a kernel.
  size_t last_default;    // Its results also say which workloads are skipped.
  VECTOR(Workload) workloads;

  // Set by `conclude_sweep`.
  VECTOR(Standing) standings;
  VECTOR(const Workload *) too_large;
  VECTOR(Choice) choices;
  VECTOR(const Config *) failed, rejected;
  size_t passed;
} Task;

// A GPU model and the code that it runs.
typedef struct {
  const char *gpu, *target;
  int capability, driver;
} Machine;

typedef struct {
  Selection selection;
  VECTOR(TensorFile) inputs; // If there are any, they are timed instead of the operator's cases.
  int64_t shard, shard_count;
  double budget; // Seconds; 0 for an exhaustive sweep.
  DeviceOptions device;
  BuildOptions build;
} TuneOptions;

typedef struct {
  const TuneOptions *options;
  Machine machine;
  Plan *plan;
  VECTOR(Task *) tasks;
  size_t measured, resumed, stale; // Counts of results.
  bool uses_stale;                 // See `take_stale_results`.
} Sweep;
typedef VECTOR(const Sweep *) Sweeps;

Sweep *plan_sweep(Job *job, const Spec *spec, Machine machine, const TuneOptions *options);
// Compiles the configs that are newly scheduled. Returns the bundle of all so far.
Blob compile_configs(Job *job, Sweep *sweep);

static inline bool is_simulator(Machine machine) {
  return same_text(machine.gpu, SIMULATOR_NAME);
}
// A config that was timed once has that time. Those that were timed again have the median of the later rounds, scaled
// so that together they keep the sum of their first times: 100 and 101, then 119 and 112, give 103.5 and 97.5.
// A GPU at its power limit loses a tenth of its speed in those rounds, which must not favour the configs left out.
// It is NaN unless the config has passed there.
double config_time(const Task *task, const Config *config, size_t workload);
// Of what the candidates are compared with.
uint64_t reference_code(const Task *task);
// The workload at which it was disqualified, or -1.
int failed_at(const Task *task, const Config *config);
// Whether it has passed on every workload for which its guard holds.
bool passed_everywhere(const Task *task, const Config *config);
bool is_skipped(const Task *task, size_t workload);
// Among the candidates that are not disqualified; infinity if none has a time there.
double best_time(const Task *task, size_t workload);

#endif
