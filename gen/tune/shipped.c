// Finds each instance's twin among the shipped specs, whose folder lies beside that of the templates.
#include "tune/shipped.h"

#include "build/stages.h"
#include "support/file.h"
#include "support/paths.h"
#include "support/text.h"

// One shipped spec, and what it can lend.
typedef struct {
  const Plan *plan;
  const char *path;
  const Spec *spec;
  Loans loans;
} Lender;

static bool lists_constants(const SpecKernel *kernel, const Instance *instance) {
  for (size_t i = 0; i < instance->constants.count; i++) {
    Constants values = kernel->constants[i].values;
    bool listed = !values.count; // It is derived.
    FOR_EACH (value, values) listed |= same_constant(*value, instance->constants.items[i].value);
    if (!listed) return false;
  }
  return true;
}

static bool same_constants(const Instance *first, const Instance *second) {
  for (size_t i = 0; i < first->constants.count; i++)
    if (!same_constant(first->constants.items[i].value, second->constants.items[i].value)) return false;
  return true;
}

static const char *sweep_text(Arena *arena, const SpecKernel *kernel) {
  Text text = {arena};
  FOR_EACH (axis, kernel->sweep)
    FOR_EACH (value, axis->values) text_format(&text, "%s=%s\n", axis->name, expression_text(arena, *value));
  return text_string(&text);
}

// A spec that sets a sweep's values has chosen for itself.
static bool may_have_twin(Arena *arena, const SpecKernel *shipped, const Instance *instance) {
  const SpecKernel *own = instance->kernel;
  if (!same_text(shipped->op->files.items[0], own->op->files.items[0])) return false;
  if (own->sweep.count && !same_text(sweep_text(arena, own), sweep_text(arena, shipped))) return false;
  return lists_constants(shipped, instance);
}

static const Instance *find_twin(Job *job, const Spec *shipped, const Instance *instance) {
  FOR_EACH (kernel, shipped->kernels) {
    if (!may_have_twin(job->arena, kernel, instance)) continue;
    PlannedKernel planned = {kernel};
    plan_instances(job, &planned, planning_ceiling(job));
    FOR_EACH (other, planned.instances)
      if (same_constants(*other, instance)) return *other;
  }
  return NULL;
}

static bool is_tuned(Tunings tunings, const Instance *instance) {
  FOR_EACH (tuning, tunings)
    if (find_tuned(tuning, instance)) return true;
  return false;
}

static void read_lender(Job *job, void *data) {
  Lender *lender = data;
  lender->spec = read_spec(job, lender->path, lender->plan->spec->templates);
  Tunings tunings = read_tunings(job, lender->path);
  FOR_EACH (kernel, lender->plan->kernels)
    FOR_EACH (instance, (*kernel)->instances) {
      const Instance *twin = (*kernel)->hidden ? NULL : find_twin(job, lender->spec, *instance);
      if (twin && is_tuned(tunings, twin)) PUSH(job->arena, lender->loans, (Loan){*instance, twin, tunings});
    }
}

// Two models may share one kernel's constants and differ in its shapes. The one with more in common is the likelier
// to have been timed at the right ones.
static bool is_nearer(const Lender *lender, const Lender *other) {
  if (lender->loans.count != other->loans.count) return lender->loans.count > other->loans.count;
  return same_text(lender->spec->model, lender->plan->spec->model);
}

static bool uses_shipped_operator(Arena *arena, const Plan *plan) {
  const char *prefix = arena_format(arena, "%s/", real_path(arena, plan->spec->templates));
  FOR_EACH (kernel, plan->kernels) {
    const char *file = (*kernel)->spec->op->files.items[0];
    if (!(*kernel)->hidden && strncmp(file, prefix, strlen(prefix)) == 0) return true;
  }
  return false;
}

typedef VECTOR(Lender) Lenders;

static Lenders read_lenders(Job *job, const Plan *plan) {
  const char *folder = path_join(job->arena, path_folder(job->arena, plan->spec->templates), "specs");
  Strings names = probe_names(job, folder);
  Lenders lenders = {0};
  FOR_EACH (name, names) {
    Lender lender = {plan, path_join(job->arena, folder, *name)};
    if (!is_file(lender.path) || !is_folder(tuning_folder(job->arena, lender.path))) continue;
    // With templates of a user's own, a spec beside them need not be sound, and this build does not depend on it.
    if (job_try_quietly(job, read_lender, &lender)) PUSH(job->arena, lenders, lender);
  }
  return lenders;
}

static const Loan *nearest_loan(Lenders lenders, const Instance *instance) {
  const Lender *nearest = NULL;
  const Loan *found = NULL;
  FOR_EACH (lender, lenders)
    FOR_EACH (loan, lender->loans) {
      if (loan->instance != instance || (nearest && !is_nearer(lender, nearest))) continue;
      nearest = lender;
      found = loan;
    }
  return found;
}

Loans find_loans(Job *job, const Plan *plan) {
  Loans loans = {0};
  if (!uses_shipped_operator(job->arena, plan)) return loans;
  Lenders lenders = read_lenders(job, plan);
  FOR_EACH (kernel, plan->kernels)
    FOR_EACH (instance, (*kernel)->instances) {
      const Loan *loan = nearest_loan(lenders, *instance);
      if (loan) PUSH(job->arena, loans, *loan);
    }
  return loans;
}
