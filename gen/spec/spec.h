// A model spec: operators bound to a model's constants.
#ifndef TILECAST_SPEC_SPEC_H
#define TILECAST_SPEC_SPEC_H

#include "spec/operator.h"

enum { SPEC_VERSION = 1, MOST_KERNELS = 4096 };

// The values to build for one constant of the operator, or to try for one axis of a sweep.
typedef struct {
  const char *name;
  Constants values; // None where the operator derives the constant.
  Location where;   // In the spec; nowhere for a default.
} ValueList;
typedef VECTOR(ValueList) ValueLists;

typedef struct {
  const char *name;
  Location where;
  const Operator *op;
  ValueLists constants; // One for each of the operator's, in its order.
  Definitions scalars;  // The defaults that `with` gives scalar arguments.
  const Yaml *shapes;   // Null if left out. The harness reads it.
  SweepAxes sweep;
  const SweepAxis *former_axis; // The reason why the rest of the spec's sweep was left out, or null.
  const char *op_name;          // As the spec gives it.
  bool is_call;                 // It stands for a step of another operator, and no spec lists it.
  bool shrinks;                 // Its constants take the values under the examples' `shrink`.
} SpecKernel;

typedef struct {
  const char *path, *model;
  const char *templates;
  Targets targets;
  Targets implied_targets; // Of a spec that lists none: all the others. See `is_implied` in build/stages.h.
  VECTOR(SpecKernel) kernels;
} Spec;

// The shipped operators' folder: $TILECAST_TEMPLATES, or else the one that belongs to this executable.
const char *templates_folder(Job *job);

const Spec *read_spec(Job *job, const char *path, const char *templates);
const Spec *parse_spec(Job *job, const Source *source, const char *templates);

#endif
