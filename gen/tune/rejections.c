// Which candidates a rejection means, when it lapses, and what a build does about it.
#include "tune/rejections.h"

#include "support/text.h"
#include "tune/hashes.h"

// A rejection, with the file and the kernel under which it stands.
typedef struct {
  const Tuning *file;
  const TunedKernel *kernel;
  const TuningRule *rule;
} Rejection;
typedef VECTOR(Rejection) Rejections;

static Rejections list_rejections(Arena *arena, Tunings tunings) {
  Rejections rejections = {0};
  FOR_EACH (file, tunings)
    FOR_EACH (kernel, file->kernels)
      FOR_EACH (rule, kernel->rejections)
        PUSH(arena, rejections, (Rejection){file, kernel, rule});
  return rejections;
}

static bool has_setting(const Candidate *candidate, const Setting *wanted) {
  // What is wrong without dependent launch is no better with it.
  if (same_text(wanted->name, DEPENDENT_AXIS) && !wanted->value.integer) return true;
  FOR_EACH (setting, candidate->settings)
    if (strcasecmp(setting->name, wanted->name) == 0 && same_constant(setting->value, wanted->value)) return true;
  return false;
}

static bool names_candidate(const TuningRule *rule, const Candidate *candidate) {
  if (candidate->variant->reference || strcasecmp(rule->variant, candidate->variant->name) != 0) return false;
  FOR_EACH (setting, rule->settings)
    if (!has_setting(candidate, setting)) return false;
  return true;
}

// Whether the instance has the very code that was found wrong, under whatever kernel name.
static bool has_rejected_code(Job *job, Plan *plan, Instance *instance, const Rejection *rejection) {
  if (!rejection->rule->source) return is_tuning_of(rejection->kernel, instance);
  return has_recorded_code(job, plan, instance, rejection->file->machine.target, rejection->rule);
}

// Building

// Null if dispatch can take no candidate that the rule names.
static const char *first_named(Arena *arena, const Instance *instance, const TuningRule *rule) {
  FOR_EACH (candidate, instance->candidates) {
    if (candidate->error || candidate->forced_only) continue;
    if (names_candidate(rule, candidate)) return candidate_name(arena, candidate);
  }
  return NULL;
}

// `named` is the instance as tuning files know it. For a callee that is its equal in a spec.
static void drop_from_instance(Job *job, Plan *plan, Instance *instance, const Instance *named,
                               const Rejection *rejection) {
  const TuningRule *rule = rejection->rule;
  const char *name = first_named(job->arena, instance, rule);
  if (!name) return;
  const char *reason = rule->reason ? rule->reason : "this file says so";
  bool is_named = is_tuning_of(rejection->kernel, named);
  bool has_code = rule->source ? has_rejected_code(job, plan, instance, rejection) : is_named;
  if (!has_code) {
    if (!is_named) return;
    // A change to the code need not be the cure, so only a sweep can clear the candidate.
    reason = "it has changed since it was found wrong; run 'tilecast tune' to clear it";
  }
  const char *warning =
      arena_format(job->arena, "%s:%d: warning: %s of kernel '%s' is rejected, and no call takes it: %s",
                   rule->where.source->path, rule->where.line, name, instance->kernel->name, reason);
  PUSH(job->arena, plan->warnings, warning);
  FOR_EACH (candidate, instance->candidates) {
    if (!names_candidate(rule, candidate)) continue;
    if (plan->options.keeps_rejected && !candidate->gpu)
      candidate->forced_only = true;
    else
      candidate->error = reason;
  }
}

void drop_rejected(Job *job, Plan *plan, const TuningMatch *match) {
  Rejections rejections = list_rejections(job->arena, match->tunings);
  FOR_EACH (rejection, rejections)
    drop_from_instance(job, plan, match->instance, match->equal, rejection);
}

// Tuning

// Whether the sweep has found the config right or wrong as it is today.
static bool was_checked(const Task *task, const Config *config) {
  if (config->stale_code || config->candidate.error) return false;
  return failed_at(task, config) >= 0 || passed_everywhere(task, config);
}

// Other shapes, or another seed, may merely miss the fault. So a rejection lapses only when the candidate, the
// reference or the tolerances have changed, and the candidate has been checked since.
static bool still_holds(Job *job, Plan *plan, const Task *task, const Rejection *rejection) {
  const TuningRule *rule = rejection->rule;
  bool checked = false;
  FOR_EACH (config, task->configs)
    checked |= names_candidate(rule, &config->candidate) && was_checked(task, config);
  if (!checked && is_tuning_of(rejection->kernel, task->instance)) return true;
  if (!has_rejected_code(job, plan, task->instance, rejection)) return false;
  if (!rule->reference) return true;
  uint64_t reference = hash_reference(job, plan, task, rejection->file->machine.target);
  return same_text(rule->reference, hash_name(job->arena, reference));
}

static void mark_configs(Task *task, const TuningRule *rule) {
  FOR_EACH (config, task->configs)
    config->rejected |= names_candidate(rule, &config->candidate);
}

static bool is_listed(TuningRules rules, const Config *config) {
  FOR_EACH (rule, rules)
    if (names_candidate(rule, &config->candidate)) return true;
  return false;
}

// The details stay in the log, since they vary from run to run.
static TuningRule reject_config(Job *job, const Sweep *sweep, const Task *task, const Config *config) {
  Arena *arena = job->arena;
  int index = failed_at(task, config);
  const char *status = STATUS_NAMES[config->results[index].status];
  TuningRule rule = rule_of_config(arena, config);
  rule.reason = arena_format(arena, "%s on %s", status, task->workloads.items[index].title);
  rule.reference = hash_name(arena, hash_reference(job, sweep->plan, task, sweep->machine.target));
  return rule;
}

TuningRules update_rejections(Job *job, const Sweep *sweep, Task *task, Tunings tunings) {
  Arena *arena = job->arena;
  const char *own_path = tuning_path(arena, sweep->plan->spec->path, sweep->machine);
  Rejections earlier = list_rejections(arena, tunings);
  TuningRules own = {0};
  FOR_EACH (rejection, earlier) {
    if (!still_holds(job, sweep->plan, task, rejection)) continue;
    mark_configs(task, rejection->rule);
    bool in_own_file = same_text(rejection->file->source->path, own_path);
    if (in_own_file && is_tuning_of(rejection->kernel, task->instance)) PUSH(arena, own, *rejection->rule);
  }
  FOR_EACH (config, task->configs) {
    if (failed_at(task, config) < 0 || config->candidate.error || is_listed(own, config)) continue;
    TuningRule rule = reject_config(job, sweep, task, config);
    PUSH(arena, own, rule);
    mark_configs(task, &rule);
  }
  return own;
}
