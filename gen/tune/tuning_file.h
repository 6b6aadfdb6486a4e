// Tuning files: the winners of a sweep as rules that `build` puts ahead of an operator's default variants.
//
// Those of NAME.yaml lie in the folder NAME.tuning beside it, one for each GPU model and target.
#ifndef TILECAST_TUNE_TUNING_FILE_H
#define TILECAST_TUNE_TUNING_FILE_H

#include "tune/contest.h"

enum { TUNING_VERSION = 1 };
#define TUNING_EXTENSION ".yaml"

typedef struct {
  Location where;
  const Expr *when; // Null for always.
  const char *variant;
  Settings settings;
  const char *source; // Null if the rule holds for any.
} TuningRule;
typedef VECTOR(TuningRule) TuningRules;

typedef struct {
  Location where;
  const char *kernel, *specialisation;
  TuningRules rules;
} TunedKernel;

typedef struct {
  Machine machine;
  VECTOR(TunedKernel) kernels;
} Tuning;

const char *tuning_folder(Arena *arena, const char *spec_path);
const char *tuning_path(Arena *arena, const char *spec_path, Machine machine);

Tuning parse_tuning(Job *job, const Yaml *root);
// Replaces the kernels that `tuning` has in the machine's file, and keeps the others that the spec still names.
void update_tuning_file(Job *job, const Spec *spec, const Tuning *tuning);

// Adds the rules of the spec's tuning files to a plan, and compiles it. Stale rules are left out with a warning.
void apply_tuning(Job *job, Plan *plan);

#endif
