// A worker's walk over workloads and candidates.
#include "tune/measure.h"

#include "check/compare.h"
#include "runner/replay.h"
#include "runner/report.h"
#include "support/text.h"
#include "timing/timing.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_RETIMED = 8 };
static const double CLOSE_TO_BEST = 1.06;
// A candidate whose first call is slower than the best by this factor and the latency of a launch is a clear loser.
static const double CUTOFF_FACTOR = 2, CUTOFF_FACTOR_ON_BUDGET = 1.25, LAUNCH_MICROSECONDS = 10;

Message with_text(Message message, const char *text) {
  snprintf(message.text, sizeof message.text, "%s", text ? text : "");
  return message;
}

void send_message(int pipe, Message message) {
  if (write(pipe, &message, sizeof message) != sizeof message) _Exit(1);
}

void apply_result(Arena *arena, Sweep *sweep, const Message *message) {
  Result *result = &sweep->tasks.items[message->task]->configs.items[message->config].results[message->workload];
  result->status = message->status;
  result->reason = message->text[0] ? arena_string(arena, message->text) : NULL;
  if (message->status == STATUS_OK && !isnan(message->time) && result->rounds < TIMING_ROUNDS)
    result->times[result->rounds++] = message->time;
}

static bool is_pending(const Task *task, const Config *config, size_t workload) {
  return config->scheduled && config->results[workload].status == STATUS_UNKNOWN && failed_at(task, config) < 0;
}

static bool has_passed(const Task *task, const Config *config, size_t workload) {
  return config->results[workload].status == STATUS_OK && failed_at(task, config) < 0;
}

// One of the few that were fastest in the first round, if there are several. Duplicates count once.
static bool needs_retiming(const Sweep *sweep, const Task *task, const Config *config, size_t workload) {
  if (is_simulator(sweep->machine) || !task->workloads.items[workload].timed || !has_passed(task, config, workload))
    return false;
  double time = config->results[workload].times[0];
  size_t faster = 0, close = 0;
  FOR_EACH (other, task->configs) {
    double other_time = other->results[workload].times[0];
    if (other->ptx == config->ptx || other_time > CLOSE_TO_BEST * time || !has_passed(task, other, workload)) continue;
    close++;
    faster += other_time < time;
    if (CLOSE_TO_BEST * other_time < time || faster >= MOST_RETIMED) return false;
  }
  return close;
}

static size_t pending_at(const Sweep *sweep, const Task *task, size_t workload) {
  if (!task->workloads.items[workload].in_shard || is_skipped(task, workload)) return 0;
  size_t count = 0;
  FOR_EACH (config, task->configs)
    count += is_pending(task, config, workload);
  FOR_EACH (config, task->configs)
    if (!count)
      count = config->results[workload].rounds < TIMING_ROUNDS && needs_retiming(sweep, task, config, workload);
  return count;
}

size_t pending_results(const Sweep *sweep) {
  size_t count = 0;
  FOR_EACH (task, sweep->tasks)
    for (size_t i = 0; i < (*task)->workloads.count; i++)
      count += pending_at(sweep, *task, i);
  return count;
}

typedef struct {
  Job *job;
  Sweep *sweep;
  Session *session;
  int pipe;
  Skips skips;

  // Where it is.
  Task *task;
  size_t task_index, workload;
} Worker;

static Message message_about(const Worker *worker, MessageKind kind, const Config *config) {
  return (Message){kind, worker->task_index, worker->workload, config - worker->task->configs.items};
}

// A time of NaN is none.
static void report(const Worker *worker, const Config *config, Status status, double time, const char *reason) {
  Message message = with_text(message_about(worker, MESSAGE_RESULT, config), reason);
  message.status = status;
  message.time = time;
  apply_result(worker->job->arena, worker->sweep, &message);
  send_message(worker->pipe, message);
}

// Identical code is timed once: this copies the next round from a duplicate that has it.
static bool copy_from_duplicate(const Worker *worker, const Config *config) {
  const Result *own = &config->results[worker->workload];
  bool timed = worker->task->workloads.items[worker->workload].timed;
  FOR_EACH (duplicate, worker->task->configs) {
    const Result *result = &duplicate->results[worker->workload];
    if (duplicate == config || duplicate->ptx != config->ptx || result->status != STATUS_OK ||
        (timed && result->rounds <= own->rounds))
      continue;
    report(worker, config, STATUS_OK, timed ? result->times[own->rounds] : NAN,
           arena_format(worker->job->arena, "the same code as %s", duplicate->candidate.name));
    return true;
  }
  return false;
}

static bool guard_holds(Eligibilities variants, const Config *config) {
  const Eligibility *variant = FIND_NAMED(variants, config->candidate.name);
  return variant && variant->holds;
}

static void measure_config(const Worker *worker, Trial *trial, const Config *config) {
  send_message(worker->pipe, message_about(worker, MESSAGE_STARTING, config));
  Outcome outcome = check_variant(trial, config->candidate.name);
  double time = NAN;
  double best = best_time(worker->task, worker->workload);
  double factor = worker->sweep->options->budget ? CUTOFF_FACTOR_ON_BUDGET : CUTOFF_FACTOR;
  if (outcome.status == STATUS_OK && worker->task->workloads.items[worker->workload].timed)
    time = time_variant(trial, config->candidate.name, isfinite(best) ? factor * best + LAUNCH_MICROSECONDS : 0);
  report(worker, config, outcome.status, time, outcome.reason);
}

// The rounds are interleaved, so that a drift of the GPU's clocks touches all alike.
static void retime_fastest(const Worker *worker, Trial *trial) {
  size_t workload = worker->workload;
  for (int round = 1; round < TIMING_ROUNDS; round++)
    FOR_EACH (config, worker->task->configs) {
      if (config->results[workload].rounds != round || !needs_retiming(worker->sweep, worker->task, config, workload) ||
          copy_from_duplicate(worker, config))
        continue;
      send_message(worker->pipe, message_about(worker, MESSAGE_STARTING, config));
      report(worker, config, STATUS_OK, time_variant(trial, config->candidate.name, 0), NULL);
    }
}

// Null if another specialisation takes the workload.
static const Example *workload_example(Job *job, const Worker *worker, Eligibilities *variants) {
  const Workload *workload = &worker->task->workloads.items[worker->workload];
  const Subject *subject = worker->task->subject;
  if (!workload->file) return example_at(job, worker->session, subject, workload->point, variants);
  const Example *example =
      recorded_example(job, worker->session, subject->kernel_name, workload->file, (Strings){0}, variants);
  return example->subject->specialisation == subject->specialisation ? example : NULL;
}

static void measure_workload(Job *scratch, void *data) {
  Worker *worker = data;
  const Task *task = worker->task;
  send_message(worker->pipe, (Message){MESSAGE_SETTING_UP});
  Eligibilities variants = {0};
  const Example *example = workload_example(scratch, worker, &variants);
  Trial *trial = example ? start_unless_too_large(scratch, worker->session, example, &worker->skips, NULL) : NULL;
  if (!trial) {
    report(worker, &task->configs.items[task->last_default], STATUS_SKIPPED, NAN, example ? "too large" : NULL);
    return;
  }
  FOR_EACH (config, task->configs) {
    if (!is_pending(task, config, worker->workload)) continue;
    if (!guard_holds(variants, config))
      report(worker, config, STATUS_EXCLUDED, NAN, NULL);
    else if (!copy_from_duplicate(worker, config))
      measure_config(worker, trial, config);
    if (worker->session->broken) return;
  }
  retime_fastest(worker, trial);
}

void measure_pending(Job *job, Sweep *sweep, Blob bundle, int pipe) {
  DeviceOptions options = sweep->options->device;
  options.time_limit = 0; // The parent keeps the time.
  options.target = sweep->machine.target;
  Worker worker = {job, sweep, open_session(job, &options), pipe, {job->arena}};
  load_bundle(job, worker.session, bundle);
  for (; worker.task_index < sweep->tasks.count; worker.task_index++) {
    worker.task = sweep->tasks.items[worker.task_index];
    for (worker.workload = 0; worker.workload < worker.task->workloads.count; worker.workload++) {
      if (pending_at(sweep, worker.task, worker.workload)) run_scratch(job, measure_workload, &worker);
      if (worker.session->broken) return;
    }
  }
}
