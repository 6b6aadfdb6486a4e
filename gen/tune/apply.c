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
  const Target *target;
  Machine machine;
  // The rules were timed on something else: a shipped spec's instance, a callee's equal, the full size or a relative.
  bool is_quiet;
  bool changed; // A rule that applies was timed on other code.
} Applied;
typedef VECTOR(Applied) AppliedList;

// "route (dtype=bf16)"
static const char *title_of(Arena *arena, const TunedKernel *kernel) {
  if (!*kernel->specialisation) return kernel->kernel;
  return arena_format(arena, "%s (%s)", kernel->kernel, kernel->specialisation);
}

static void warn_stale(Job *job, Plan *plan, const Applied *applied, const TuningRule *rule, const char *cause) {
  if (applied->is_quiet) return;
  const char *extent = rule == applied->kernel->rules.items ? "" : " from this rule on";
  const char *warning = arena_format(
      job->arena, "%s:%d: warning: the tuning of %s is stale and not used%s: %s. Run 'tilecast tune' again.",
      rule->where.source->path, rule->where.line, title_of(job->arena, applied->kernel), extent, cause);
  PUSH(job->arena, plan->warnings, warning);
}

static void add_rules(Job *job, Plan *plan, const Applied *applied) {
  Candidates candidates = {0};
  FOR_EACH (rule, applied->kernel->rules) {
    Candidate candidate;
    const char *refusal =
        make_candidate(job, applied->instance, applied->target, rule->variant, rule->settings, &candidate);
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
    if (applied->changed && !applied->is_quiet && applied->kernel->where.source == tuning->source)
      PUSH(job->arena, titles, title_of(job->arena, applied->kernel));
  if (!titles.count) return;
  const char *note = arena_format(job->arena,
                                  "%s: note: the rules for %s still apply, but were timed on other code or by an "
                                  "earlier release. Run 'tilecast tune' to time them again.",
                                  tuning->source->path, join_text(job->arena, titles, ", "));
  PUSH(job->arena, plan->warnings, note);
}

// The files of one target. Among equally near models, an untuned GPU takes the first's rules. Each file goes to the
// front, so those from the target's own architecture are applied last, and in reverse.
static Tunings in_order_of_use(Job *job, const Target *target, Tunings tunings) {
  Tunings ordered = {0};
  for (int native = 0; native <= 1; native++)
    for (size_t i = tunings.count; i--;) {
      Machine machine = tunings.items[i].machine;
      if (same_text(target->name, machine.target) && (machine.capability == target->capability) == native)
        PUSH(job->arena, ordered, tunings.items[i]);
    }
  return ordered;
}

// The simulator's rules serve no GPU, so they do not count.
static bool has_rules(const TuningMatch *match, const Target *target) {
  FOR_EACH (tuning, match->tunings) {
    bool is_for_target = !is_simulator(tuning->machine) && same_text(tuning->machine.target, target->name);
    if (is_for_target && find_tuned(tuning, match->equal)) return true;
  }
  return false;
}

// Gives `target` the rules that were timed on `timed`.
static void apply_match(Job *job, Plan *plan, const TuningMatch *match, const Target *timed, const Target *target,
                        AppliedList *list) {
  Tunings ordered = in_order_of_use(job, timed, match->tunings);
  FOR_EACH (tuning, ordered) {
    if (timed != target && is_simulator(tuning->machine)) continue;
    FOR_EACH (kernel, tuning->kernels) {
      if (!kernel->rules.count || !is_tuning_of(kernel, match->equal)) continue;
      bool is_quiet = match->instance != match->equal || match->instance->shrunk.count || timed != target;
      Applied applied = {kernel, match->instance, target, tuning->machine, is_quiet};
      // A copy of its own, by which its candidates are found again.
      applied.machine.gpu = arena_string(job->arena, applied.machine.gpu);
      add_rules(job, plan, &applied);
      PUSH(job->arena, *list, applied);
    }
  }
}

// The target itself if anything was tuned for it, and otherwise its nearest relative for which something was.
static const Target *timed_target(Job *job, const TuningMatch *own, const TuningMatch *shipped, const Target *target) {
  for (const char *name = target->name; name;) {
    const Target *relative = find_target(job, name, NOWHERE);
    if (has_rules(own, relative) || has_rules(shipped, relative)) return relative;
    name = relative->relative;
  }
  return target;
}

// Rules go to the front, so the first target comes last.
static void apply_matches(Job *job, Plan *plan, const TuningMatch *own, const TuningMatch *shipped, AppliedList *list) {
  for (size_t i = plan->targets.count; i--;) {
    const Target *target = plan->targets.items[i];
    const Target *timed = timed_target(job, own, shipped, target);
    if (!has_rules(own, timed)) apply_match(job, plan, shipped, timed, target, list);
    if (timed != target) apply_match(job, plan, own, timed, target, list);
    apply_match(job, plan, own, target, target, list);
  }
}

// Each instance that dispatches and was not given before. The spec's files know a callee by its equal in the spec.
static TuningMatches take_untuned(Job *job, Plan *plan, Tunings own) {
  TuningMatches matches = {0};
  FOR_EACH (each, plan->kernels) {
    PlannedKernel *kernel = *each;
    bool is_callee = kernel->callee_kind == CALLEE_DISPATCHED;
    if (kernel->is_tuned || (kernel->hidden && !is_callee)) continue;
    kernel->is_tuned = true;
    FOR_EACH (instance, kernel->instances) {
      const Instance *equal = is_callee ? find_equal_instance(job, plan->spec, *instance) : *instance;
      PUSH(job->arena, matches, (TuningMatch){*instance, equal, own});
    }
  }
  return matches;
}

static void tune_instances(Job *job, Plan *plan, TuningMatches own, AppliedList *list) {
  Instances instances = {0};
  FOR_EACH (match, own)
    PUSH(job->arena, instances, match->instance);
  const TuningMatch *shipped = find_shipped_matches(job, plan, instances);
  size_t first_new = list->count;
  for (size_t i = 0; i < own.count; i++) {
    follow_renames(job, plan, &own.items[i]);
    apply_matches(job, plan, &own.items[i], &shipped[i], list);
  }
  if (list->count > first_new) compile_plan(job, plan);
  for (size_t i = first_new; i < list->count; i++)
    check_rules(job, plan, &list->items[i]);
  for (size_t i = 0; i < own.count; i++) {
    drop_rejected(job, plan, &own.items[i]);
    drop_rejected(job, plan, &shipped[i]);
  }
}

void apply_tuning(Job *job, Plan *plan) {
  Tunings own = read_tunings(job, plan->spec->path);
  AppliedList list = {0};
  // Tuned variants may call further operators, so this goes on until none is new.
  for (TuningMatches untuned = take_untuned(job, plan, own); untuned.count; untuned = take_untuned(job, plan, own)) {
    tune_instances(job, plan, untuned, &list);
    plan_callees(job, plan);
  }
  Tunings ordered = {0};
  FOR_EACH (target, plan->targets) {
    Tunings of_target = in_order_of_use(job, *target, own);
    PUSH_ALL(job->arena, ordered, of_target);
  }
  FOR_EACH (tuning, ordered) {
    note_changes(job, plan, tuning, list);
    FOR_EACH (kernel, tuning->kernels)
      if (kernel->rules.count && is_obsolete(plan, kernel))
        warn_stale(job, plan, &(Applied){kernel}, kernel->rules.items, "the spec no longer has it");
  }
}
