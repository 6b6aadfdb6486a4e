// From a model spec to a bundle's bytes, in three steps:
//
//   plan_build     makes an instance for each combination of a kernel's constants, with its default candidates
//   compile_plan   compiles the candidates' launches, each distinct one once, on several threads
//   pack_plan      makes the bundle
//
// Between the steps a caller may add, reorder and remove candidates, add helpers and set metadata.
#ifndef TILECAST_BUILD_BUILD_H
#define TILECAST_BUILD_BUILD_H

#include "compiler/compile.h"
#include "spec/spec.h"
#include "support/names.h"

typedef struct {
  Strings targets;         // Replace the spec's, if there are any.
  Strings kernels;         // Only these, if there are any.
  int jobs;                // 0 for one a core.
  bool ptx_only;           // Make no cubins, even where ptxas is found.
  bool no_examples;        // Leave out what `check` and `bench` need.
  bool progress;           // Show it on standard error, if that is a terminal.
  const char *emit_folder; // Receives the dumps below, one of each for every distinct compilation.
  bool emit_ir, emit_passes, emit_llvm, emit_ptx;
  bool remarks;        // Compilations keep theirs.
  bool keeps_rejected; // A default that a sweep found wrong stays for calls that force it, so that it can be examined.
  bool shrinks;        // Constants take the values under their examples' `shrink`.
} BuildOptions;

typedef struct {
  const char *name;
  Constant value;
} Setting;
typedef VECTOR(Setting) Settings;

typedef struct Facts Facts;
typedef struct Lowered Lowered;
typedef struct PlannedKernel PlannedKernel;

// A step that calls another operator, and the hidden kernel that serves it.
typedef struct {
  const Launch *step;
  PlannedKernel *callee;
} PlannedCall;

// A variant for one target, with a value for each of its sweep axes. It becomes one variant of the bundle.
typedef struct {
  const Variant *variant;
  const Target *target;
  Settings settings;
  const char *settings_text; // "warps=4, split=2"

  // A caller may change these before `compile_plan`.
  const char *name;        // In the bundle; at first the variant's.
  const Expr *extra_guard; // Joins the guard but gives no facts, so that a tuned variant is the code that was timed.
  const char *gpu;         // As in BundleVariant.
  const char *note;        // Likewise.
  bool forced_only;
  bool stands_in; // As in BundleVariant.
  bool may_fail;  // A failure sets `error` and does not stop the build.

  // Set by `compile_plan`. A candidate with an error, whoever set it, is left out of the bundle.
  const char *error;
  Lowered *lowered;

  VECTOR(PlannedCall) calls; // Of the steps that may run.
} Candidate;
typedef VECTOR(Candidate) Candidates;

// A kernel with one value for each constant. It becomes one specialisation of the bundle.
typedef struct {
  const SpecKernel *kernel;
  Settings constants;
  Settings shrunk;                // Those that are not the spec's, because the kernel shrinks.
  ExprScope scope;                // Constants, definitions, arguments and dimensions.
  Arguments arguments;            // The declarations that hold for these constants, in the signature's order.
  BundleSpecialisation signature; // All but the variants. The caller may set its metadata.
  Candidates candidates;          // Of all targets; within one, in dispatch order.
  const Facts *facts;             // What holds for every call.
} Instance;
typedef VECTOR(Instance *) Instances;

typedef enum {
  CALLEE_NONE,
  CALLEE_DISPATCHED, // It has every variant, and serves all the calls that give it the same constants.
  CALLEE_PINNED,     // It has one candidate, and serves one call of one candidate.
} CalleeKind;

struct PlannedKernel {
  const SpecKernel *spec;
  bool hidden;
  Instances instances;

  // A callee is hidden and has one instance. The bundle has it only if a variant there calls it.
  CalleeKind callee_kind;
  bool in_plan;
  Targets called_on; // Of a callee: the targets on which anything calls it. It is built for no other.
  bool is_tuned;     // Tuning files have been searched for it.
};

typedef struct Compilation Compilation;

typedef struct {
  const Spec *spec;
  BuildOptions options;
  Targets targets;
  Targets dropped;                 // Implied ones that a kernel cannot be built for. The bundle leaves them out.
  size_t implied_bytes;            // Of the arena, spent on planning for implied targets.
  VECTOR(PlannedKernel *) kernels; // `add_helper` appends, so index it while calling that.
  Strings warnings;                // For the command to print.
  VECTOR(Compilation *) compilations;
  const char *ptxas; // Null if nothing is assembled.
  NameTable known;   // Kernels' parameters, compilations, modules, paths and the titles of dumps.
} Plan;

Plan *plan_build(Job *job, const Spec *spec, const BuildOptions *options);
// Adds one more kernel, with its instances and their default candidates.
PlannedKernel *plan_kernel(Job *job, Plan *plan, const SpecKernel *spec, size_t ceiling);
// Handles the candidates that it has not seen before, so it may be called again after adding some.
void compile_plan(Job *job, Plan *plan);
// The first thing that `compile_plan` does: adds the kernels that the candidates call to the plan.
void plan_callees(Job *job, Plan *plan);
// Puts after each candidate with clusters of more than 8 blocks the same with smaller ones, if its variant allows that.
// Call it once, when the candidates are final.
void add_stand_ins(Job *job, Plan *plan);
Blob pack_plan(Job *job, Plan *plan);
// Those that the bundle has.
Targets built_targets(Arena *arena, const Plan *plan);

// Those of all its kernels, in order.
Instances all_instances(Arena *arena, const Plan *plan);
// The first of the argument's axes that has this dimension's size, or -1.
int axis_of_dimension(const BundleArgument *argument, size_t dimension);

void define_constant(Arena *arena, ExprScope *scope, const char *name, Constant value);

// Every variant at every point of its sweep that meets the constraints and whose guard can hold. A variant's default
// comes first among its own.
Candidates sweep_candidates(Job *job, const Instance *instance, const Target *target);

// Adds every point of every variant's sweep to an instance, for calls that force them by name.
void add_sweep(Job *job, Instance *instance, const Target *target);
// "warp_per_token[warps=4]"
const char *candidate_name(Arena *arena, const Candidate *candidate);

// The candidate with these settings, such as a tuning file names. Axes that are left out take their first value, and
// a value need not be in the sweep. Returns null with `*candidate` set, or else the reason why there is none.
const char *make_candidate(Job *job, const Instance *instance, const Target *target, const char *variant,
                           Settings settings, Candidate *candidate);

// Adds a hidden kernel with one specialisation: `parent`'s constants and arguments, then the `extra` arguments, and one
// unguarded variant. An extra tensor is easily made from a copy of one of `parent->arguments`.
Instance *add_helper(Job *job, Plan *plan, const Instance *parent, const char *name, Arguments extra,
                     Launches launches);

#endif
