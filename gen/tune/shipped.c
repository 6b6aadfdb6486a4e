// Finds each instance's equal in the shipped specs, whose folder lies beside that of the templates.
#include "tune/shipped.h"

#include "build/stages.h"
#include "support/file.h"
#include "support/paths.h"
#include "support/text.h"

// One shipped spec, and the instances that it matches.
typedef struct {
  const Plan *plan;
  Instances wanted;
  const char *path;
  const Spec *spec;
  TuningMatches matches;
} ShippedSpec;

static bool lists_constants(const SpecKernel *kernel, const Instance *instance) {
  for (size_t i = 0; i < instance->constants.count; i++) {
    Constants values = kernel->constants.items[i].values;
    bool is_derived = !values.count;
    bool is_free = is_derived || kernel->op->constants.items[i].tuning_ignores;
    if (!is_free && !has_constant(values, instance->constants.items[i].value)) return false;
  }
  return true;
}

static const char *sweep_text(Arena *arena, const SpecKernel *kernel) {
  Text text = {arena};
  FOR_EACH (axis, kernel->sweep)
    FOR_EACH (value, axis->values)
      text_format(&text, "%s=%s\n", axis->name, expression_text(arena, *value));
  return text_string(&text);
}

// A spec that sets a sweep's values has chosen for itself. A call's sweep only says that it is dependent.
static bool may_match(Arena *arena, const SpecKernel *shipped, const Instance *instance) {
  const SpecKernel *own = instance->kernel;
  if (!same_text(shipped->op->files.items[0], own->op->files.items[0])) return false;
  if (own->sweep.count && !own->is_call && !same_text(sweep_text(arena, own), sweep_text(arena, shipped))) return false;
  return lists_constants(shipped, instance);
}

const Instance *find_equal_instance(Job *job, const Spec *spec, const Instance *instance) {
  FOR_EACH (kernel, spec->kernels) {
    if (!may_match(job->arena, kernel, instance)) continue;
    PlannedKernel planned = {kernel};
    plan_instances(job, &planned, planning_ceiling(job));
    FOR_EACH (other, planned.instances)
      if (same_constants(*other, instance, true)) return *other;
  }
  return NULL;
}

static bool is_tuned(Tunings tunings, const Instance *instance) {
  FOR_EACH (tuning, tunings)
    if (find_tuned(tuning, instance)) return true;
  return false;
}

static void read_shipped_spec(Job *job, void *data) {
  ShippedSpec *shipped = data;
  shipped->spec = read_spec(job, shipped->path, shipped->plan->spec->templates);
  Tunings tunings = read_tunings(job, shipped->path);
  FOR_EACH (instance, shipped->wanted) {
    const Instance *equal = find_equal_instance(job, shipped->spec, *instance);
    if (equal && is_tuned(tunings, equal)) PUSH(job->arena, shipped->matches, (TuningMatch){*instance, equal, tunings});
  }
}

// Two models may share one kernel's constants and differ in its shapes. The one with more in common is the likelier
// to have been timed at the right ones.
static bool is_nearer(const ShippedSpec *shipped, const ShippedSpec *other) {
  if (shipped->matches.count != other->matches.count) return shipped->matches.count > other->matches.count;
  return same_text(shipped->spec->model, shipped->plan->spec->model);
}

static bool uses_shipped_operator(Arena *arena, const Plan *plan, Instances instances) {
  const char *prefix = arena_format(arena, "%s/", real_path(arena, plan->spec->templates));
  FOR_EACH (instance, instances)
    if (after_prefix((*instance)->kernel->op->files.items[0], prefix)) return true;
  return false;
}

typedef VECTOR(ShippedSpec) ShippedSpecs;

static ShippedSpecs read_shipped_specs(Job *job, const Plan *plan, Instances wanted) {
  const char *folder = path_join(job->arena, path_folder(job->arena, plan->spec->templates), "specs");
  Strings names = probe_names(job, folder);
  ShippedSpecs specs = {0};
  FOR_EACH (name, names) {
    ShippedSpec shipped = {plan, wanted, path_join(job->arena, folder, *name)};
    if (!is_file(shipped.path) || !is_folder(tuning_folder(job->arena, shipped.path))) continue;
    // With templates of a user's own, a spec beside them need not be sound, and this build does not depend on it.
    if (job_try_quietly(job, read_shipped_spec, &shipped)) PUSH(job->arena, specs, shipped);
  }
  return specs;
}

static TuningMatch nearest_match(ShippedSpecs specs, Instance *instance) {
  const ShippedSpec *nearest = NULL;
  TuningMatch found = {instance};
  FOR_EACH (shipped, specs)
    FOR_EACH (match, shipped->matches) {
      if (match->instance != instance || (nearest && !is_nearer(shipped, nearest))) continue;
      nearest = shipped;
      found = *match;
    }
  return found;
}

const TuningMatch *find_shipped_matches(Job *job, const Plan *plan, Instances instances) {
  ShippedSpecs specs = {0};
  if (uses_shipped_operator(job->arena, plan, instances)) specs = read_shipped_specs(job, plan, instances);
  TuningMatch *matches = NEW_ARRAY(job->arena, TuningMatch, instances.count);
  for (size_t i = 0; i < instances.count; i++)
    matches[i] = nearest_match(specs, instances.items[i]);
  return matches;
}
