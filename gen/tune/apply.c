// Puts the rules of a spec's tuning files ahead of its default variants, and leaves out those that are stale.
#include "support/file.h"
#include "support/paths.h"
#include "support/text.h"
#include "tune/hashes.h"
#include "tune/tuning_file.h"

// The rules of one specialisation from one file, which stand or fall together: each range assumes those before it.
typedef struct {
  const TunedKernel *kernel;
  Instance *instance;
  Machine machine;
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
      warn_stale(job, plan, applied->kernel, refusal);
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
  warn_stale(job, plan, applied->kernel, cause);
  FOR_EACH (candidate, applied->instance->candidates)
    if (belongs(applied, candidate)) candidate->error = cause;
}

static Strings tuning_files(Job *job, const char *folder) {
  Arena *arena = job->arena;
  Strings names = probe_names(job, folder), paths = {0};
  FOR_EACH (name, names) {
    const char *dot = strrchr(*name, '.');
    if (dot && same_text(dot, TUNING_EXTENSION)) PUSH(arena, paths, path_join(arena, folder, *name));
  }
  return paths;
}

static void apply_file(Job *job, Plan *plan, const Tuning *tuning, AppliedList *list) {
  bool built = false;
  FOR_EACH (target, plan->targets) built |= same_text((*target)->name, tuning->machine.target);
  FOR_EACH (kernel, tuning->kernels) {
    Applied applied = {kernel, built ? find_instance(job, plan, kernel) : NULL, tuning->machine};
    // A copy of its own, by which its candidates are found again.
    applied.machine.gpu = arena_string(job->arena, tuning->machine.gpu);
    if (applied.instance && add_rules(job, plan, &applied)) PUSH(job->arena, *list, applied);
  }
}

void apply_tuning(Job *job, Plan *plan) {
  Strings paths = tuning_files(job, tuning_folder(job->arena, plan->spec->path));
  Tuning *tunings = NEW_ARRAY(job->arena, Tuning, paths.count);
  for (size_t i = 0; i < paths.count; i++) {
    note_file(job, plan, paths.items[i]);
    tunings[i] = parse_tuning(job, yaml_read(job, paths.items[i], NOWHERE));
  }
  // An untuned GPU takes the first model's rules. Each file goes to the front, so those of the target's own
  // architecture are applied last, and in reverse.
  AppliedList list = {0};
  for (int native = 0; native <= 1; native++)
    for (size_t i = paths.count; i--;)
      if ((tunings[i].machine.capability == find_target(job, tunings[i].machine.target, NOWHERE)->capability) == native)
        apply_file(job, plan, &tunings[i], &list);
  if (list.count) compile_plan(job, plan);
  FOR_EACH (applied, list) drop_if_stale(job, plan, applied);
}
