// Tuning files: the winners of a sweep as rules that `build` puts ahead of an operator's default variants.
//
// Those of NAME.yaml lie in the folder NAME.tuning beside it, one for each GPU model and target.
#ifndef TILECAST_TUNE_TUNING_FILE_H
#define TILECAST_TUNE_TUNING_FILE_H

#include "tune/sweep.h"

// A file without rejections is written as version 1, which earlier releases read.
enum { TUNING_VERSION = 2 };
#define TUNING_EXTENSION ".yaml"

// A user's comments at one part of a file.
typedef struct {
  Strings above, beside;
} Remarks;

// It names a candidate, to be taken or, as a rejection, never to be shipped.
typedef struct {
  Location where;
  const Expr *when; // Null for always.
  const char *variant;
  Settings settings;
  const char *source; // The hash of the code that was measured; null if the rule holds for any.
  // Of a rejection: what went wrong, and the hash of what the candidate was compared with. Either may be null.
  const char *reason, *reference;
  Remarks remarks;
} TuningRule;
typedef VECTOR(TuningRule) TuningRules;

typedef struct {
  Location where;
  const char *kernel, *specialisation;
  TuningRules rules, rejections;
  Remarks remarks;
} TunedKernel;
typedef VECTOR(TunedKernel) TunedKernels;

typedef struct {
  Machine machine;
  TunedKernels kernels;
  const Source *source; // Of one that was read.
} Tuning;
typedef VECTOR(Tuning) Tunings;

// An instance of a plan, and some files that may have rules for it.
typedef struct {
  Instance *instance;
  const Instance *equal; // The instance of the files' spec that has its operator and constants; null if none has.
  Tunings tunings;
} TuningMatch;
typedef VECTOR(TuningMatch) TuningMatches;

const char *tuning_folder(Arena *arena, const char *spec_path);
const char *tuning_path(Arena *arena, const char *spec_path, Machine machine);

Tuning parse_tuning(Job *job, const Yaml *root);
// The files of a spec, in the order of their names.
Tunings read_tunings(Job *job, const char *spec_path);
// Null if the file has no entry for the instance.
const TunedKernel *find_tuned(const Tuning *tuning, const Instance *instance);
bool is_tuning_of(const TunedKernel *kernel, const Instance *instance);

// Whether the spec has lost the kernel or the specialisation. A kernel that the plan merely leaves out is not lost.
bool is_obsolete(const Plan *plan, const TunedKernel *tuned);
// A rule without a range that names the config.
TuningRule rule_of_config(Arena *arena, const Config *config);

// Replaces the specialisations that `tuning` has in the machine's file, and keeps the others that the spec still has.
// Every comment stays.
void update_tuning_file(Job *job, const Plan *plan, const Tuning *tuning);

// Adds the rules of the spec's tuning files to each kernel of a plan that has not had them, callees included, and
// compiles it. Rules that cannot apply and rejected candidates are left out with a warning.
void apply_tuning(Job *job, Plan *plan);

#endif
