// Puts the rules of a spec's tuning files, or of a shipped spec's, ahead of its defaults, and leaves out stale ones.
#include "support/text.h"
#include "tune/hashes.h"
#include "tune/rejections.h"
#include "tune/shipped.h"

// The rules of one specialisation from one file, which stand or fall together: each range assumes those before it.
typedef struct {
  const TunedKernel *kernel;
  Instance *instance;
  Machine machine;
  bool borrowed; // From a shipped spec, which is not the user's to tune again.
} Applied;
typedef VECTOR(Applied) AppliedList;

static void warn_stale(Job *job, Plan *plan, const TunedKernel *kernel, const char *cause) {
  const char *label = *kernel->specialisation ? arena_format(job->arena, " (%s)", kernel->specialisation) : "";
  PUSH(job->arena, plan->warnings,
       arena_format(job->arena,
                    "%s:%d: warning: the tuning of %s%s is stale and not used: %s. Run 'tilecast tune' again.",
                    kernel->where.source->path, kernel->where.line, kernel->kernel, label, cause));
}

// Null without a warning for a kernel that this build merely leaves out.
static Instance *find_instance(Job *job, Plan *plan, const TunedKernel *tuned) {
  bool in_spec = false, planned = false;
  FOR_EACH (kernel, plan->spec->kernels) in_spec |= same_text(kernel->name, tuned->kernel);
  FOR_EACH (kernel, plan->kernels) {
    if ((*kernel)->hidden || !same_text((*kernel)->spec->name, tuned->kernel)) continue;
    planned = true;
    FOR_EACH (instance, (*kernel)->instances)
      if (same_text(label_of(*instance), tuned->specialisation)) return *instance;
  }
  if (planned || !in_spec) warn_stale(job, plan, tuned, "the spec no longer has it");
  return NULL;
}

static bool add_rules(Job *job, Plan *plan, const Applied *applied) {
  Candidates candidates = {0};
  FOR_EACH (rule, applied->kernel->rules) {
    Candidate candidate;
    const char *refusal = make_candidate(job, applied->instance, find_target(job, applied->machine.target, NOWHERE),
                                         rule->variant, rule->settings, &candidate);
    if (refusal) {
      if (!applied->borrowed) warn_stale(job, plan, applied->kernel, refusal);
      return false;
    }
    candidate.name = candidate_name(job->arena, &candidate);
    candidate.extra_guard = rule->when;
    candidate.gpu = applied->machine.gpu;
    candidate.may_fail = true;
    PUSH(job->arena, candidates, candidate);
  }
  FOR_EACH (candidate, applied->instance->candidates) PUSH(job->arena, candidates, *candidate);
  applied->instance->candidates = candidates;
  return true;
}

static bool belongs(const Applied *applied, const Candidate *candidate) {
  return candidate->gpu == applied->machine.gpu;
}

static void drop_if_stale(Job *job, Plan *plan, const Applied *applied) {
  const TuningRule *rule = applied->kernel->rules.items;
  const char *cause = NULL;
  FOR_EACH (candidate, applied->instance->candidates) {
    if (!belongs(applied, candidate)) continue;
    if (!cause && candidate->error)
      cause = arena_format(job->arena, "%s fails to build (%.*s)", candidate->name,
                           (int)strcspn(candidate->error, "\n"), candidate->error);
    if (!cause && rule->source &&
        !same_text(rule->source, hash_name(job->arena, source_of(job->arena, applied->instance, candidate))))
      cause = arena_format(job->arena, "the source of %s has changed", rule->variant);
    rule++;
  }
  if (!cause) return;
  if (!applied->borrowed) warn_stale(job, plan, applied->kernel, cause);
  FOR_EACH (candidate, applied->instance->candidates)
    if (belongs(applied, candidate)) candidate->error = cause;
}

static void apply_kernel(Job *job, Plan *plan, Applied applied, AppliedList *list) {
  // A copy of its own, by which its candidates are found again.
  applied.machine.gpu = arena_string(job->arena, applied.machine.gpu);
  if (applied.instance && add_rules(job, plan, &applied)) PUSH(job->arena, *list, applied);
}

// The files for the plan's targets. An untuned GPU takes the first model's rules. Each file goes to the front, so those
// of the target's own architecture are applied last, and in reverse.
static Tunings in_order_of_use(Job *job, const Plan *plan, Tunings tunings) {
  Tunings ordered = {0};
  for (int native = 0; native <= 1; native++)
    for (size_t i = tunings.count; i--;)
      FOR_EACH (target, plan->targets) {
        Machine machine = tunings.items[i].machine;
        if (same_text((*target)->name, machine.target) && (machine.capability == (*target)->capability) == native)
          PUSH(job->arena, ordered, tunings.items[i]);
      }
  return ordered;
}

// The simulator's rules serve no GPU, so they do not count.
static bool has_own_rules(Tunings own, const Instance *instance, const char *target) {
  FOR_EACH (tuning, own)
    if (!is_simulator(tuning->machine) && same_text(tuning->machine.target, target) && find_tuned(tuning, instance))
      return true;
  return false;
}

static void apply_loan(Job *job, Plan *plan, const Loan *loan, Tunings own, AppliedList *list) {
  Tunings ordered = in_order_of_use(job, plan, loan->tunings);
  FOR_EACH (tuning, ordered) {
    const TunedKernel *kernel = find_tuned(tuning, loan->twin);
    if (!kernel || has_own_rules(own, loan->instance, tuning->machine.target)) continue;
    note_file(job, plan, tuning->source->path);
    apply_kernel(job, plan, (Applied){kernel, loan->instance, tuning->machine, .borrowed = true}, list);
  }
}

void apply_tuning(Job *job, Plan *plan) {
  Tunings own = read_tunings(job, plan->spec->path);
  FOR_EACH (tuning, own) note_file(job, plan, tuning->source->path);
  Loans loans = find_loans(job, plan);
  AppliedList list = {0};
  FOR_EACH (loan, loans) apply_loan(job, plan, loan, own, &list);
  Tunings ordered = in_order_of_use(job, plan, own);
  FOR_EACH (tuning, ordered)
    FOR_EACH (kernel, tuning->kernels)
      if (kernel->rules.count)
        apply_kernel(job, plan, (Applied){kernel, find_instance(job, plan, kernel), tuning->machine}, &list);
  if (list.count) compile_plan(job, plan);
  FOR_EACH (applied, list) drop_if_stale(job, plan, applied);
  drop_rejected(job, plan, own);
  FOR_EACH (loan, loans) drop_rejected(job, plan, loan->tunings);
}
