// Puts the rules of a spec's tuning files, or of a shipped spec's, ahead of its defaults.
//
// A rule outlives a change to its code, as long as the operator still offers that candidate: the author vouches for
// every point of a sweep, and the last winner is a better guess than the first point.
#include "build/fingerprint.h"
#include "support/text.h"
#include "tune/hashes.h"
#include "tune/rejections.h"
#include "tune/shipped.h"

// The rules of one specialisation from one file. Each range assumes those before it, so a rule that cannot apply takes
// the later ones with it.
typedef struct {
  const TunedKernel *kernel;
  Instance *instance;
  Machine machine;
  bool is_shipped; // From a shipped spec, which is not the user's to tune again.
  bool changed;    // A rule that applies was timed on other code.
} Applied;
typedef VECTOR(Applied) AppliedList;

// "route (dtype=bf16)"
static const char *title_of(Arena *arena, const TunedKernel *kernel) {
  if (!*kernel->specialisation) return kernel->kernel;
  return arena_format(arena, "%s (%s)", kernel->kernel, kernel->specialisation);
}

static void warn_stale(Job *job, Plan *plan, const Applied *applied, const TuningRule *rule, const char *cause) {
  if (applied->is_shipped) return;
  const char *extent = rule == applied->kernel->rules.items ? "" : " from this rule on";
  const char *warning = arena_format(
      job->arena, "%s:%d: warning: the tuning of %s is stale and not used%s: %s. Run 'tilecast tune' again.",
      rule->where.source->path, rule->where.line, title_of(job->arena, applied->kernel), extent, cause);
  PUSH(job->arena, plan->warnings, warning);
}

static void add_rules(Job *job, Plan *plan, const Applied *applied) {
  const Target *target = find_target(job, applied->machine.target, NOWHERE);
  Candidates candidates = {0};
  FOR_EACH (rule, applied->kernel->rules) {
    Candidate candidate;
    const char *refusal = make_candidate(job, applied->instance, target, rule->variant, rule->settings, &candidate);
    if (refusal) {
      warn_stale(job, plan, applied, rule, refusal);
      break;
    }
    candidate.name = candidate_name(job->arena, &candidate);
    candidate.extra_guard = rule->when;
    candidate.gpu = applied->machine.gpu;
    candidate.may_fail = true;
    PUSH(job->arena, candidates, candidate);
  }
  PUSH_ALL(job->arena, candidates, applied->instance->candidates);
  applied->instance->candidates = candidates;
}

static bool is_in_sweep(Job *job, const Instance *instance, const Candidate *candidate) {
  Candidates offered = sweep_candidates(job, instance, candidate->target);
  FOR_EACH (other, offered)
    if (other->variant == candidate->variant && same_text(other->settings_text, candidate->settings_text)) return true;
  return false;
}

// Why a compiled rule cannot apply, or null.
static const char *check_rule(Job *job, Applied *applied, const TuningRule *rule, const Candidate *candidate) {
  Arena *arena = job->arena;
  if (candidate->error) {
    int first_line = (int)strcspn(candidate->error, "\n");
    return arena_format(arena, "%s fails to build (%.*s)", candidate->name, first_line, candidate->error);
  }
  uint64_t code = fingerprint_code(job, applied->instance, candidate);
  if (!rule->source || same_text(rule->source, hash_name(arena, code))) return NULL;
  if (!is_in_sweep(job, applied->instance, candidate))
    return arena_format(arena, "%s is not in the sweep, and this code of it was never checked", candidate->name);
  applied->changed = true;
  return NULL;
}

static void check_rules(Job *job, Plan *plan, Applied *applied) {
  const TuningRule *rule = applied->kernel->rules.items;
  const char *cause = NULL;
  FOR_EACH (candidate, applied->instance->candidates) {
    if (candidate->gpu != applied->machine.gpu) continue;
    if (!cause) {
      cause = check_rule(job, applied, rule, candidate);
      if (cause) warn_stale(job, plan, applied, rule, cause);
    }
    candidate->error = cause;
    rule++;
  }
}

static void note_changes(Job *job, Plan *plan, const Tuning *tuning, AppliedList list) {
  Strings titles = {0};
  FOR_EACH (applied, list)
    if (applied->changed && applied->kernel->where.source == tuning->source)
      PUSH(job->arena, titles, title_of(job->arena, applied->kernel));
  if (!titles.count) return;
  const char *note = arena_format(job->arena,
                                  "%s: note: the rules for %s still apply, but were timed on other code or by an "
                                  "earlier release. Run 'tilecast tune' to time them again.",
                                  tuning->source->path, join_text(job->arena, titles, ", "));
  PUSH(job->arena, plan->warnings, note);
}

static void apply_kernel(Job *job, Plan *plan, Applied applied, AppliedList *list) {
  // A copy of its own, by which its candidates are found again.
  applied.machine.gpu = arena_string(job->arena, applied.machine.gpu);
  add_rules(job, plan, &applied);
  PUSH(job->arena, *list, applied);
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

// `named` is the matched instance as the files `own` know it. Its rules there come before those of the match.
static void apply_match(Job *job, Plan *plan, const ShippedMatch *match, Tunings own, const Instance *named,
                        AppliedList *list) {
  Tunings ordered = in_order_of_use(job, plan, match->tunings);
  FOR_EACH (tuning, ordered) {
    const TunedKernel *kernel = find_tuned(tuning, match->equal);
    if (!kernel || has_own_rules(own, named, tuning->machine.target)) continue;
    apply_kernel(job, plan, (Applied){kernel, match->instance, tuning->machine, .is_shipped = true}, list);
  }
}

static void apply_own(Job *job, Plan *plan, const Tuning *tuning, AppliedList *list) {
  FOR_EACH (kernel, tuning->kernels) {
    if (!kernel->rules.count) continue;
    Applied applied = {kernel, find_tuned_instance(plan, kernel), tuning->machine};
    if (applied.instance)
      apply_kernel(job, plan, applied, list);
    else if (is_obsolete(plan, kernel))
      warn_stale(job, plan, &applied, kernel->rules.items, "the spec no longer has it");
  }
}

static Instances listed_instances(Arena *arena, const Plan *plan) {
  Instances instances = {0};
  FOR_EACH (kernel, plan->kernels) {
    if ((*kernel)->hidden) continue;
    PUSH_ALL(arena, instances, (*kernel)->instances);
  }
  return instances;
}

// The callees that dispatch, and that this function has not given before.
static Instances take_new_callees(Job *job, Plan *plan) {
  plan_callees(job, plan);
  Instances callees = {0};
  FOR_EACH (kernel, plan->kernels) {
    if ((*kernel)->callee_kind != CALLEE_DISPATCHED || (*kernel)->is_tuned) continue;
    (*kernel)->is_tuned = true;
    PUSH(job->arena, callees, (*kernel)->instances.items[0]);
  }
  return callees;
}

// A callee gets what its equal in the spec gets. That kernel's warnings are not repeated.
static void tune_callee(Job *job, Plan *plan, Instance *callee, Tunings own, ShippedMatches matches,
                        AppliedList *list) {
  const Instance *equal = find_equal_instance(job, plan->spec, callee);
  FOR_EACH (match, matches) {
    if (match->instance == callee) apply_match(job, plan, match, equal ? own : (Tunings){0}, equal, list);
  }
  if (equal) apply_match(job, plan, &(ShippedMatch){callee, equal, own}, (Tunings){0}, equal, list);
}

// A callee's tuned variants may call further operators, so this goes on until none is new.
void tune_callees(Job *job, Plan *plan) {
  for (Instances callees = take_new_callees(job, plan); callees.count; callees = take_new_callees(job, plan)) {
    Tunings own = read_tunings(job, plan->spec->path);
    ShippedMatches matches = find_shipped_matches(job, plan, callees);
    AppliedList list = {0};
    FOR_EACH (callee, callees)
      tune_callee(job, plan, *callee, own, matches, &list);
    if (list.count) compile_plan(job, plan);
    FOR_EACH (applied, list)
      check_rules(job, plan, applied);

    FOR_EACH (callee, callees) {
      const Instance *equal = find_equal_instance(job, plan->spec, *callee);
      drop_rejected_from_callee(job, plan, *callee, equal ? equal : *callee, own);
    }
    FOR_EACH (match, matches)
      drop_rejected_from_callee(job, plan, match->instance, match->equal, match->tunings);
  }
}

void apply_tuning(Job *job, Plan *plan) {
  Tunings own = read_tunings(job, plan->spec->path);

  follow_renames(job, plan, own);

  ShippedMatches matches = find_shipped_matches(job, plan, listed_instances(job->arena, plan));
  AppliedList list = {0};
  FOR_EACH (match, matches)
    apply_match(job, plan, match, own, match->instance, &list);
  Tunings ordered = in_order_of_use(job, plan, own);
  FOR_EACH (tuning, ordered)
    apply_own(job, plan, tuning, &list);
  if (list.count) compile_plan(job, plan);
  FOR_EACH (applied, list)
    check_rules(job, plan, applied);
  FOR_EACH (tuning, ordered)
    note_changes(job, plan, tuning, list);

  drop_rejected(job, plan, own);
  FOR_EACH (match, matches)
    drop_rejected(job, plan, match->tunings);
  tune_callees(job, plan);
}
