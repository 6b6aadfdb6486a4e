// The steps of a sweep, in batches of candidates. An exhaustive sweep is one batch.
#include "tune/tune.h"

#include "support/parallel.h"
#include "tune/search.h"
#include "tune/worker.h"

enum { SMALLEST_BATCH = 4 };

// Compiles what was scheduled since the last batch, and gives it what the log knows.
static Blob start_batch(Job *job, Sweep *sweep, const Log *log) {
  Blob bundle = compile_configs(job, sweep);
  FOR_EACH (task, sweep->tasks)
    FOR_EACH (config, (*task)->configs) {
      if (config->scheduled && !config->resumed) resume_config(job->arena, log, sweep, *task, config);
      config->resumed = config->scheduled;
    }
  return bundle;
}

static void log_compile_errors(Job *job, const Sweep *sweep, Log *log) {
  FOR_EACH (task, sweep->tasks)
    FOR_EACH (config, (*task)->configs) {
      if (!config->candidate.error || failed_at(*task, config) >= 0) continue;
      config->results[0] = (Result){STATUS_NO_CODE, config->candidate.error};
      log_result(job, log, sweep, *task, config, 0);
    }
}

static bool has_work(const Task *task) {
  FOR_EACH (workload, task->workloads)
    if (workload->in_shard) return true;
  return false;
}

Sweep *run_sweep(Job *job, const Spec *spec, Machine machine, const TuneOptions *options, Log *log) {
  double deadline = seconds_now() + options->budget;
  Sweep *sweep = plan_sweep(job, spec, machine, options);
  FOR_EACH (task, sweep->tasks)
    FOR_EACH (config, (*task)->configs)
      config->scheduled =
          config->is_default ||
          (has_work(*task) && (!options->budget || log_mentions(job->arena, log, sweep, *task, config)));
  size_t batch = core_count() > SMALLEST_BATCH ? core_count() : SMALLEST_BATCH;
  for (size_t scheduled = 1; scheduled;) {
    double start = seconds_now();
    Blob bundle = start_batch(job, sweep, log);
    log_compile_errors(job, sweep, log);
    measure_sweep(job, sweep, log, bundle);
    // A batch is never cut short, so the next starts only if one as long as the last would end in time.
    if (!options->budget || 2 * seconds_now() - start > deadline) break;
    scheduled = 0;
    FOR_EACH (task, sweep->tasks)
      scheduled += schedule_promising(job->arena, *task, batch);
  }
  return sweep;
}

Sweep *recall_sweep(Job *job, const Spec *spec, Machine machine, const TuneOptions *options, const Log *log) {
  Sweep *sweep = plan_sweep(job, spec, machine, options);
  FOR_EACH (task, sweep->tasks)
    FOR_EACH (config, (*task)->configs)
      config->scheduled = config->is_default || log_mentions(job->arena, log, sweep, *task, config);
  start_batch(job, sweep, log);
  FOR_EACH (task, sweep->tasks)
    take_stale_results(job->arena, log, sweep, *task);
  return sweep;
}
