// The state of a sweep: for each specialisation its candidates, its points, and what is known of each at each.
#ifndef TILECAST_TUNE_CONTEST_H
#define TILECAST_TUNE_CONTEST_H

#include "build/build.h"
#include "check/points.h"

#include <string.h>

// The first timing, and the further ones of close winners.
enum { TIMING_ROUNDS = 4 };

typedef enum {
  STATUS_UNKNOWN,
  STATUS_OK,
  STATUS_EXCLUDED, // Its guard does not hold, or the GPU cannot run it.
  STATUS_SKIPPED,  // The reference's alone: the point is too large, or belongs to another specialisation.
  // The rest disqualify a candidate at every point.
  STATUS_WRONG,
  STATUS_FAULT,
  STATUS_HANG,
  STATUS_NO_CODE,
  STATUS_COUNT
} Status;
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

// A point of the sweep: an example of the operator's, or a user's file.
typedef struct {
  Point point;
  const TensorFile *file;
  const char *origin;
  Shape shape;
  bool timed; // Otherwise candidates are only checked here.
  bool ours;  // This shard measures it.
  Features features;
  uint64_t hash; // Of what makes and judges its tensors, but for the reference's source.
} Station;

typedef struct {
  Candidate candidate; // Once entered, as it was compiled.
  bool is_default, entered, resumed;
  bool rejected;   // See `settle_rejections`.
  uint64_t source; // See `source_of`.
  uint64_t code;   // Equal for candidates that launch the same PTX in the same way.
  Result *results; // One for each station.
} Entry;

typedef struct {
  Instance *instance;
  const Subject *subject;
  VECTOR(Entry) entries; // The defaults first, in dispatch order, which ends with the reference.
  size_t reference;
  VECTOR(Station) stations;
} Contest;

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
  VECTOR(Contest *) contests;
  size_t measured, resumed, stale; // Counts of results.
} Sweep;

Sweep *plan_sweep(Job *job, const Spec *spec, Machine machine, const TuneOptions *options);
// Compiles the entries that are marked as entered and have no source hash yet. Returns the bundle of all so far.
Blob compile_entries(Job *job, Sweep *sweep);

static inline bool is_simulator(Machine machine) {
  return strcmp(machine.gpu, SIMULATOR_NAME) == 0;
}
const char *label_of(const Instance *instance);
// That of the first round, or the median of the later ones, divided by how much slower those were for all who ran them.
// A GPU at its power limit loses a tenth of its speed there, which must not favour the candidates that were left out.
double entry_time(const Contest *contest, const Entry *entry, size_t station);
// The station at which it was disqualified, or -1.
int failed_at(const Contest *contest, const Entry *entry);
bool is_skipped(const Contest *contest, size_t station);
// Among the candidates that are not disqualified; infinity if none has a time there.
double best_time(const Contest *contest, size_t station);

#endif
