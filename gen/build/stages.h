// What the files of the build share.
#ifndef TILECAST_BUILD_STAGES_H
#define TILECAST_BUILD_STAGES_H

#include "build/build.h"
#include "expr/tree.h"

// build.c

// The limits on kernels, variants and sweeps multiply, so what they add up to is limited too. A ceiling is the size of
// the job's arena at which planning stops.
size_t planning_ceiling(const Job *job);
void check_ceiling(Job *job, size_t ceiling, Location where);
void add_default_candidates(Job *job, Plan *plan, Instance *instance, size_t ceiling);
// Whether the plan has the target only because the spec lists none. A kernel that cannot be built for it then drops the
// target, and does not stop the build.
bool is_implied(const Plan *plan, const Target *target);
// Unless the plan has this warning already.
void warn_once(Job *job, Plan *plan, Location where, const char *message);

// scopes.c

void define_names(Arena *arena, ExprScope *scope, Definitions definitions);
// `first` `operation` `second`, or the one of them that is not null.
const Expr *combine(Job *job, Operation operation, const Expr *first, const Expr *second);
// Of the sizes from `first` on. It is 1 if there are none.
const Expr *product_of(Job *job, Exprs sizes, size_t first, Location where);
// Whether the step's `when` is false for every call.
bool is_never_taken(Job *job, const Launch *step, const ExprScope *scope);
// Whether the step may begin before its predecessor ends.
bool asks_dependent(Job *job, const Launch *step, const ExprScope *scope);
// A constant condition, or `otherwise` for a null one.
bool evaluate_condition(Job *job, const Expr *condition, const ExprScope *scope, bool otherwise);
DType evaluate_dtype(Job *job, const Expr *expression, const ExprScope *scope);
// A word that names nothing is read as a value of the wanted kind: a string, or "on" and "off".
Constant evaluate_as(Job *job, const Expr *value, const ExprScope *scope, ConstantKind kind);
// Of `a if c else b` with a constant condition, the arm that it takes. Arms are left unfolded.
const Expr *taken_arm(Job *job, const Expr *value, const ExprScope *scope);
const char *settings_text(Arena *arena, Settings settings);

// instances.c

size_t count_combinations(Job *job, const SpecKernel *kernel);
void plan_instances(Job *job, PlannedKernel *kernel, size_t ceiling);
Instance *make_instance(Job *job, const SpecKernel *kernel, Settings constants, Arguments extra);
// Of two instances of one operator. With `for_tuning`, those that its `tuning_ignores` names may differ.
bool same_constants(const Instance *first, const Instance *second, bool for_tuning);
// "kernel 'route' (dtype=bf16)"
const char *describe_instance(Arena *arena, const Instance *instance);

// candidates.c

// How many ways there are to take a value from each list that has any. It stops counting past MOST_COMBINATIONS.
size_t count_points(ValueLists lists);
// One of those ways, with None for an empty list.
Settings point_of(Arena *arena, ValueLists lists, size_t number);
// As `sweep_candidates`, or with `defaults_only` just the first of each variant.
Candidates list_candidates(Job *job, const Instance *instance, const Target *target, bool defaults_only,
                           size_t ceiling);
// The instance's scope, with the target, the settings and the variant's definitions.
const ExprScope *candidate_scope(Job *job, const Instance *instance, const Candidate *candidate);
// Like `make_candidate`, but the settings may replace the variant's definitions too.
const char *pin_candidate(Job *job, const Instance *instance, const Target *target, const Variant *variant,
                          Settings settings, Candidate *candidate);

// The blocks in the largest cluster of the launches that may run.
int64_t largest_cluster(Job *job, const Instance *instance, const Candidate *candidate);

// portable.c

// False unless the original has clusters of more than 8 blocks, and its variant can do with 8.
bool make_portable(Job *job, const Instance *instance, const Candidate *original, Candidate *portable);

// callees.c

// False for a callee on a target where nothing calls it.
bool is_wanted_on(const PlannedKernel *kernel, const Target *target);
// Sets the candidate's `calls`. Returns why a pinned callee can never match, or null.
const char *plan_calls(Job *job, const Instance *instance, Candidate *candidate, const ExprScope *scope);

// compilations.c

typedef struct Module Module;
struct Module {
  BundleModule packed;  // All but its target's index.
  const Target *target; // Newer ones may use it too.
  Module *same_body;    // An earlier one, for another target.
  bool assembled;
  const char *error; // From ptxas.
  uint32_t index;    // Its place in the bundle last packed.
};

// One distinct request to the compiler.
struct Compilation {
  CompileRequest request;
  const char *title; // Names its dumps.
  bool required;     // By a candidate that must not fail.
  bool done;
  const char *error;
  CompiledKernel result;
  Module *module;
  Compilation *sibling; // The latest earlier request that differs only in its target.
};

// The parameters of the request's kernel. Each kernel is parsed once.
DeclaredParameters requested_parameters(Job *job, Plan *plan, const CompileRequest *request);
// The compilation of an equal request, if there is one. Only the first `used` bindings count.
Compilation *request_compilation(Job *job, Plan *plan, const CompileRequest *request, size_t used);
// Compiles, dumps and assembles whatever is new. It stops and returns false once a required compilation fails.
bool run_compilations(Job *job, Plan *plan);

// sharing.c

// Takes a sibling's code, if the compiler would give the same.
bool borrow_result(Job *job, Compilation *compilation);
// Whether a sibling that might lend its code has yet to be compiled.
bool awaits_sibling(const Compilation *compilation);
// Whether an implied target gets no cubins of its own, because there is no assembler or no GPU would load them.
bool is_left_to_driver(const Plan *plan, const Target *target);
// An earlier module with the same code that serves the compilation's target, or else a new one.
Module *find_module(Job *job, Plan *plan, const Compilation *compilation);

// launches.c

typedef struct {
  BundleLaunch packed;               // All but what the compiler decides.
  VECTOR(BundleParameter) available; // One for each binding that a parameter takes.
  Compilation *compilation;          // Null for a call.
  const PlannedKernel *callee;       // Null for a launch.
  bool provisional;                  // It was lowered before the compiler could say what the code assumes.
} LoweredLaunch;

struct Lowered {
  BundleVariant packed; // All but its launches, and what a caller may still change.
  VECTOR(LoweredLaunch) launches;
};

Lowered *lower_candidate(Job *job, Plan *plan, const Instance *instance, const Candidate *candidate);

#endif
