// Which candidates a rejection means, when it lapses, and what a build does about it.
#include "tune/rejections.h"

#include "support/text.h"
#include "tune/hashes.h"

static bool has_setting(const Candidate *candidate, const Setting *wanted) {
  // What is wrong without dependent launch is no better with it.
  if (same_text(wanted->name, DEPENDENT_AXIS) && !wanted->value.integer) return true;
  FOR_EACH (setting, candidate->settings)
    if (strcasecmp(setting->name, wanted->name) == 0 && same_constant(setting->value, wanted->value)) return true;
  return false;
}

static bool names_candidate(const TuningRule *rejection, const Candidate *candidate) {
  if (candidate->variant->reference || strcasecmp(rejection->variant, candidate->variant->name) != 0) return false;
  FOR_EACH (setting, rejection->settings)
    if (!has_setting(candidate, setting)) return false;
  return true;
}

// The source's hash covers the constants, so it tells the instance too.
static bool has_source(Arena *arena, const TunedKernel *kernel, const TuningRule *rejection, const Instance *instance,
                       uint64_t source) {
  return rejection->source ? same_text(rejection->source, hash_name(arena, source)) : is_entry_of(kernel, instance);
}

// Building

static const Candidate *first_named(const Instance *instance, const TuningRule *rejection) {
  FOR_EACH (candidate, instance->candidates)
    if (!candidate->error && !candidate->forced_only && names_candidate(rejection, candidate)) return candidate;
  return NULL;
}

static void drop_from_instance(Job *job, Plan *plan, Instance *instance, const TunedKernel *kernel,
                               const TuningRule *rejection) {
  Arena *arena = job->arena;
  const Candidate *named = first_named(instance, rejection);
  if (!named) return;
  compile_plan(job, plan);
  // One target is enough: another may have a hash of its own, since it can import other files.
  bool holds = false;
  FOR_EACH (candidate, instance->candidates)
    if (!candidate->error && names_candidate(rejection, candidate))
      holds |= has_source(arena, kernel, rejection, instance, source_of(arena, instance, candidate));
  if (!holds && !is_entry_of(kernel, instance)) return;
  // A change to the source need not be the cure, so only a sweep can clear the candidate.
  const char *reason = rejection->reason ? rejection->reason : "this file says so";
  if (!holds) reason = "it has changed since it was found wrong; run 'tilecast tune' to clear it";
  PUSH(arena, plan->warnings,
       arena_format(arena, "%s:%d: warning: %s of kernel '%s' is rejected, and no call takes it: %s",
                    rejection->where.source->path, rejection->where.line, candidate_name(arena, named),
                    instance->kernel->name, reason));
  FOR_EACH (candidate, instance->candidates) {
    if (!names_candidate(rejection, candidate)) continue;
    if (plan->options.keeps_rejected && !candidate->gpu)
      candidate->forced_only = true;
    else
      candidate->error = reason;
  }
}

static void drop_everywhere(Job *job, Plan *plan, const TunedKernel *tuned, const TuningRule *rejection) {
  FOR_EACH (kernel, plan->kernels)
    FOR_EACH (instance, (*kernel)->instances)
      if (!(*kernel)->hidden) drop_from_instance(job, plan, *instance, tuned, rejection);
}

void drop_rejected(Job *job, Plan *plan, Tunings tunings) {
  FOR_EACH (tuning, tunings)
    FOR_EACH (kernel, tuning->kernels)
      FOR_EACH (rejection, kernel->rejections) drop_everywhere(job, plan, kernel, rejection);
}

// Tuning

// Other shapes, or another seed, may merely miss the fault. So a rejection lapses only when the candidate changes, or
// the reference or the tolerances that judged it.
static bool still_holds(Arena *arena, const Contest *contest, const TunedKernel *kernel, const TuningRule *rejection) {
  const char *reference = hash_name(arena, hash_reference(arena, contest));
  bool same_reference = !rejection->reference || same_text(rejection->reference, reference);
  FOR_EACH (entry, contest->entries)
    if (entry->source && names_candidate(rejection, &entry->candidate))
      return same_reference && has_source(arena, kernel, rejection, contest->instance, entry->source);
  return is_entry_of(kernel, contest->instance);
}

static void mark_entries(Contest *contest, const TuningRule *rejection) {
  FOR_EACH (entry, contest->entries) entry->rejected |= names_candidate(rejection, &entry->candidate);
}

static bool is_listed(TuningRules rejections, const Entry *entry) {
  FOR_EACH (rejection, rejections)
    if (names_candidate(rejection, &entry->candidate)) return true;
  return false;
}

// The details stay in the log, since they vary from run to run.
static TuningRule reject_entry(Arena *arena, const Contest *contest, const Entry *entry, size_t index) {
  const Station *station = &contest->stations.items[index];
  const Result *result = &entry->results[index];
  return (TuningRule){
      .variant = entry->candidate.variant->name,
      .settings = entry->candidate.settings,
      .source = hash_name(arena, entry->source),
      .reason = arena_format(arena, "%s on %s %s", STATUS_NAMES[result->status], station->origin,
                             shape_text(arena, station->shape)),
      .reference = hash_name(arena, hash_reference(arena, contest)),
  };
}

TuningRules settle_rejections(Job *job, const Sweep *sweep, Contest *contest, Tunings tunings) {
  Arena *arena = job->arena;
  const char *own_path = tuning_path(arena, sweep->plan->spec->path, sweep->machine);
  TuningRules own = {0};
  FOR_EACH (tuning, tunings)
    FOR_EACH (kernel, tuning->kernels)
      FOR_EACH (rejection, kernel->rejections) {
        if (!still_holds(arena, contest, kernel, rejection)) continue;
        mark_entries(contest, rejection);
        if (same_text(tuning->source->path, own_path) && is_entry_of(kernel, contest->instance))
          PUSH(arena, own, *rejection);
      }
  FOR_EACH (entry, contest->entries) {
    int station = failed_at(contest, entry);
    if (station < 0 || entry->results[station].status == STATUS_NO_CODE || is_listed(own, entry)) continue;
    PUSH(arena, own, reject_entry(arena, contest, entry, (size_t)station));
    mark_entries(contest, &own.items[own.count - 1]);
  }
  return own;
}
