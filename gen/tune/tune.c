// The steps of a sweep, in waves of candidates. An exhaustive sweep is one wave.
#include "tune/tune.h"

#include "support/parallel.h"
#include "tune/search.h"
#include "tune/verdict.h"
#include "tune/worker.h"

enum { SMALLEST_WAVE = 4 };

// Compiles what was entered since the last wave, and gives it what the log knows.
static Blob start_wave(Job *job, Sweep *sweep, const Log *log) {
  Blob bundle = compile_entries(job, sweep);
  FOR_EACH (contest, sweep->contests)
    FOR_EACH (entry, (*contest)->entries) {
      if (entry->entered && !entry->resumed) resume_entry(job->arena, log, sweep, *contest, entry);
      entry->resumed = entry->entered;
    }
  return bundle;
}

static void log_compile_errors(Job *job, const Sweep *sweep, Log *log) {
  FOR_EACH (contest, sweep->contests)
    FOR_EACH (entry, (*contest)->entries) {
      if (!entry->candidate.error || failed_at(*contest, entry) >= 0) continue;
      entry->results[0] = (Result){STATUS_NO_CODE, entry->candidate.error};
      log_result(job, log, sweep, *contest, entry, 0);
    }
}

static bool has_work(const Contest *contest) {
  FOR_EACH (station, contest->stations)
    if (station->ours) return true;
  return false;
}

Sweep *run_sweep(Job *job, const Spec *spec, Machine machine, const TuneOptions *options, Log *log) {
  double deadline = seconds_now() + options->budget;
  Sweep *sweep = plan_sweep(job, spec, machine, options);
  FOR_EACH (contest, sweep->contests)
    FOR_EACH (entry, (*contest)->entries)
      entry->entered =
          entry->is_default ||
          (has_work(*contest) && (!options->budget || log_mentions(job->arena, log, sweep, *contest, entry)));
  size_t wave = core_count() > SMALLEST_WAVE ? core_count() : SMALLEST_WAVE;
  for (size_t entered = 1; entered;) {
    double start = seconds_now();
    Blob bundle = start_wave(job, sweep, log);
    log_compile_errors(job, sweep, log);
    measure_sweep(job, sweep, log, bundle);
    // A wave is never cut short, so the next starts only if one as long as the last would end in time.
    if (!options->budget || 2 * seconds_now() - start > deadline) break;
    entered = 0;
    FOR_EACH (contest, sweep->contests) entered += enter_promising(job->arena, *contest, wave);
  }
  return sweep;
}

Sweep *recall_sweep(Job *job, const Spec *spec, Machine machine, const TuneOptions *options, const Log *log) {
  Sweep *sweep = plan_sweep(job, spec, machine, options);
  FOR_EACH (contest, sweep->contests)
    FOR_EACH (entry, (*contest)->entries)
      entry->entered = entry->is_default || log_mentions(job->arena, log, sweep, *contest, entry);
  start_wave(job, sweep, log);
  return sweep;
}

void finish_sweep(Job *job, const Sweep *sweep, json_t *runs) {
  Tuning tuning = conclude_sweep(job, sweep, runs);
  if (tuning.kernels.count) update_tuning_file(job, sweep->plan, &tuning);
}
