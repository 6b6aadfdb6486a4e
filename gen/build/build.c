// Plans a build and compiles it. pack.c has the third step.
#include "build/stages.h"
#include "support/file.h"
#include "support/text.h"

enum { MOST_PLANNING_MIB = 128 };

size_t planning_ceiling(const Job *job) {
  return arena_bytes(job->arena) + ((size_t)MOST_PLANNING_MIB << 20);
}

void check_ceiling(Job *job, size_t ceiling, Location where) {
  if (arena_bytes(job->arena) > ceiling)
    fail(job, where, "planning takes more than the limit of %d MiB; list fewer values, or split the spec",
         MOST_PLANNING_MIB);
}

void warn_once(Job *job, Plan *plan, Location where, const char *message) {
  push_unique(job->arena, &plan->warnings, describe_at(job->arena, where, "warning", message));
}

// No names stand for all.
static Strings choose_kernels(Job *job, const Plan *plan) {
  Strings names = NAMES_OF(job->arena, plan->spec->kernels);
  Strings chosen = {0};
  FOR_EACH (name, plan->options.kernels)
    PUSH(job->arena, chosen, match_name(job, *name, NOWHERE, names, plan->spec->path, "kernel"));
  return chosen;
}

bool is_implied(const Plan *plan, const Target *target) {
  return !plan->options.targets.count && has_target(plan->spec->implied_targets, target);
}

Targets built_targets(Arena *arena, const Plan *plan) {
  Targets targets = {0};
  FOR_EACH (target, plan->targets)
    if (!has_target(plan->dropped, *target)) PUSH(arena, targets, *target);
  return targets;
}

static void drop_target(Job *job, Plan *plan, const Target *target, const Instance *instance) {
  if (has_target(plan->dropped, target)) return;
  PUSH(job->arena, plan->dropped, target);
  PUSH(job->arena, plan->warnings,
       arena_format(job->arena, "note: the bundle leaves out %s, for which %s cannot be built; --target %s shows why",
                    target->name, describe_instance(job->arena, instance), target->name));
}

typedef struct {
  Plan *plan;
  Instance *instance;
  const Target *target;
  Candidates candidates;
} Listing;

static void list_implied(Job *job, void *data) {
  Listing *listing = data;
  size_t ceiling = planning_ceiling(job) - listing->plan->implied_bytes;
  listing->candidates = list_candidates(job, listing->instance, listing->target, true, ceiling);
}

// Implied targets share a ceiling of their own, so that they cannot make a spec too large.
static void add_implied_candidates(Job *job, Plan *plan, Instance *instance, const Target *target) {
  if (has_target(plan->dropped, target)) return;
  size_t before = arena_bytes(job->arena);
  Listing listing = {plan, instance, target};
  if (!job_try_quietly(job, list_implied, &listing) || !listing.candidates.count)
    drop_target(job, plan, target, instance);
  PUSH_ALL(job->arena, instance->candidates, listing.candidates);
  plan->implied_bytes += arena_bytes(job->arena) - before;
}

void add_default_candidates(Job *job, Plan *plan, Instance *instance, size_t ceiling) {
  Strings unserved = {0};
  FOR_EACH (target, plan->targets) {
    if (is_implied(plan, *target)) {
      if (instance->candidates.count) add_implied_candidates(job, plan, instance, *target);
      continue;
    }
    Candidates candidates = list_candidates(job, instance, *target, true, ceiling + plan->implied_bytes);
    PUSH_ALL(job->arena, instance->candidates, candidates);
    if (!candidates.count) PUSH(job->arena, unserved, (*target)->name);
  }
  if (!unserved.count) return;
  const char *message = arena_format(job->arena, "no variant of %s can serve %s on %s", instance->kernel->op->name,
                                     describe_instance(job->arena, instance), join_text(job->arena, unserved, " or "));
  if (!instance->candidates.count) fail(job, instance->kernel->where, "%s", message);
  warn_once(job, plan, instance->kernel->where, message);
}

static PlannedKernel *add_kernel(Job *job, Plan *plan, const SpecKernel *spec) {
  PlannedKernel *kernel = NEW_WITH(job->arena, PlannedKernel, spec);
  PUSH(job->arena, plan->kernels, kernel);
  return kernel;
}

// Comes before the work that it limits.
static void check_size(Job *job, const Spec *spec) {
  size_t total = 0;
  FOR_EACH (kernel, spec->kernels) {
    total += count_combinations(job, kernel);
    if (total > MOST_COMBINATIONS)
      fail(job, kernel->where, "with this kernel the spec has more specialisations than the limit of %d",
           MOST_COMBINATIONS);
  }
}

static const Spec *shrinking_copy(Arena *arena, const Spec *spec) {
  Spec *copy = arena_copy(arena, spec, sizeof *spec);
  copy->kernels.items = arena_copy(arena, spec->kernels.items, spec->kernels.count * sizeof(SpecKernel));
  FOR_EACH (kernel, copy->kernels)
    kernel->shrinks = true;
  return copy;
}

PlannedKernel *plan_kernel(Job *job, Plan *plan, const SpecKernel *spec, size_t ceiling) {
  if (spec->former_axis)
    warn_once(job, plan, spec->former_axis->where,
              arena_format(job->arena, "%s no longer has the sweep axis '%s', so its own values replace this sweep",
                           spec->op->name, spec->former_axis->name));
  PlannedKernel *kernel = add_kernel(job, plan, spec);
  plan_instances(job, kernel, ceiling + plan->implied_bytes);
  FOR_EACH (instance, kernel->instances)
    add_default_candidates(job, plan, *instance, ceiling);
  return kernel;
}

Plan *plan_build(Job *job, const Spec *spec, const BuildOptions *options) {
  if (options->shrinks) spec = shrinking_copy(job->arena, spec);
  Plan *plan = NEW_WITH(job->arena, Plan, spec, *options);
  if (!options->targets.count) plan->targets = spec->targets;
  FOR_EACH (name, options->targets)
    add_target(job, &plan->targets, *name, NOWHERE);
  check_size(job, spec);
  Strings chosen = choose_kernels(job, plan);
  size_t ceiling = planning_ceiling(job);
  FOR_EACH (kernel, spec->kernels)
    if (!chosen.count || has_text(chosen, kernel->name)) plan_kernel(job, plan, kernel, ceiling);
  return plan;
}

Instances all_instances(Arena *arena, const Plan *plan) {
  Instances instances = {0};
  FOR_EACH (kernel, plan->kernels)
    PUSH_ALL(arena, instances, (*kernel)->instances);
  return instances;
}

Instance *add_helper(Job *job, Plan *plan, const Instance *parent, const char *name, Arguments extra,
                     Launches launches) {
  Arena *arena = job->arena;
  Operator *op = arena_copy(arena, parent->kernel->op, sizeof *op);
  Variant only = {"helper", launches.count ? launches.items[0].where : NOWHERE, .launches = launches};
  op->variants = (Variants){arena_copy(arena, &only, sizeof only), 1};
  SpecKernel *spec = arena_copy(arena, parent->kernel, sizeof *spec);
  spec->name = name;
  spec->op = op;
  spec->sweep = (SweepAxes){0};
  PlannedKernel *kernel = add_kernel(job, plan, spec);
  Instance *instance = make_instance(job, spec, parent->constants, extra);
  kernel->hidden = true;
  PUSH(arena, kernel->instances, instance);
  add_default_candidates(job, plan, instance, planning_ceiling(job));
  return instance;
}

typedef struct {
  Plan *plan;
  const Instance *instance;
  Candidate *candidate;
} Subject;

// One that may fail was added on purpose, as by a tuning, and whoever added it reads its result.
static void visit_candidates(Job *job, Plan *plan, void (*visit)(Job *job, Subject *subject)) {
  FOR_EACH (kernel, plan->kernels)
    FOR_EACH (instance, (*kernel)->instances)
      FOR_EACH (candidate, (*instance)->candidates) {
        bool is_wanted = candidate->may_fail || is_wanted_on(*kernel, candidate->target);
        if (is_wanted && !candidate->error) visit(job, &(Subject){plan, *instance, candidate});
      }
}

static void record_failure(Job *job, const Subject *subject, const char *error) {
  Candidate *candidate = subject->candidate;
  const char *settings =
      *candidate->settings_text ? arena_format(job->arena, " with %s", candidate->settings_text) : "";
  candidate->error =
      arena_format(job->arena, "%s\nnote: in variant '%s'%s of %s, for %s", error, candidate->variant->name, settings,
                   describe_instance(job->arena, subject->instance), candidate->target->name);
  if (candidate->may_fail) return;
  if (!is_implied(subject->plan, candidate->target)) fail_verbatim(job, candidate->error);
  drop_target(job, subject->plan, candidate->target, subject->instance);
}

static void try_lowering(Job *job, void *data) {
  Subject *subject = data;
  subject->candidate->lowered = lower_candidate(job, subject->plan, subject->instance, subject->candidate);
}

static void lower(Job *job, Subject *subject) {
  if (!subject->candidate->lowered && !job_try(job, try_lowering, subject)) record_failure(job, subject, job->error);
}

static void lower_again(Job *job, Subject *subject) {
  bool assumes_more = false;
  FOR_EACH (launch, subject->candidate->lowered->launches)
    assumes_more |= launch->provisional && launch->compilation->result.disjoint.count;
  if (assumes_more) subject->candidate->lowered = NULL;
  lower(job, subject);
}

static void collect_results(Job *job, Subject *subject) {
  Candidate *candidate = subject->candidate;
  FOR_EACH (launch, candidate->lowered->launches) {
    const Compilation *compilation = launch->compilation;
    if (!compilation) continue;
    const char *error = compilation->module ? compilation->module->error : compilation->error;
    if (error) {
      record_failure(job, subject, error);
      return;
    }
  }
}

// A pinned callee's failure is its caller's. A callee that dispatches has stopped the build if a default failed.
static const char *callee_failure(const Candidate *candidate) {
  FOR_EACH (call, candidate->calls) {
    if (call->callee->callee_kind != CALLEE_PINNED) continue;
    const Candidate *pinned = call->callee->instances.items[0]->candidates.items;
    const char *error = pinned->error ? pinned->error : callee_failure(pinned);
    if (error) return error;
  }
  return NULL;
}

static void collect_callee_results(Job *job, Subject *subject) {
  const char *error = callee_failure(subject->candidate);
  if (error) record_failure(job, subject, error);
}

// A pinned callee follows its caller in the plan, so it is lowered with the facts that the caller gave it.
void compile_plan(Job *job, Plan *plan) {
  plan_callees(job, plan);
  visit_candidates(job, plan, lower);
  if (run_compilations(job, plan)) {
    visit_candidates(job, plan, lower_again);
    run_compilations(job, plan);
  }
  visit_candidates(job, plan, collect_results);
  visit_candidates(job, plan, collect_callee_results);
}
