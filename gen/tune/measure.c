// A worker's walk over stations and candidates.
#include "tune/measure.h"

#include "check/judge.h"
#include "runner/replay.h"
#include "runner/report.h"
#include "support/text.h"
#include "timing/timing.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_FINALISTS = 8 };
static const double CLOSE_TO_BEST = 1.06;
// A candidate whose first call is slower than the best by this factor and the latency of a launch is a clear loser.
static const double HOPELESS_FACTOR = 2, HOPELESS_FACTOR_ON_BUDGET = 1.25, LAUNCH_MICROSECONDS = 10;

static const Status STATUS_OF_OUTCOME[] = {[OUTCOME_OK] = STATUS_OK,
                                           [OUTCOME_WRONG] = STATUS_WRONG,
                                           [OUTCOME_FAULT] = STATUS_FAULT,
                                           [OUTCOME_HANG] = STATUS_HANG,
                                           [OUTCOME_REFUSED] = STATUS_EXCLUDED};

void send_message(int pipe, Message message, const char *text) {
  snprintf(message.text, sizeof message.text, "%s", text ? text : "");
  if (write(pipe, &message, sizeof message) != sizeof message) _Exit(1);
}

void apply_result(Arena *arena, Sweep *sweep, const Message *message) {
  Result *result = &sweep->contests.items[message->contest]->entries.items[message->entry].results[message->station];
  result->status = message->status;
  result->reason = message->text[0] ? arena_string(arena, message->text) : NULL;
  if (message->timed && result->rounds < TIMING_ROUNDS) result->times[result->rounds++] = message->time;
}

static bool is_pending(const Contest *contest, const Entry *entry, size_t station) {
  return entry->entered && entry->results[station].status == STATUS_UNKNOWN && failed_at(contest, entry) < 0;
}

static bool is_contender(const Contest *contest, const Entry *entry, size_t station) {
  return entry->results[station].status == STATUS_OK && failed_at(contest, entry) < 0;
}

// One of the few that were fastest in the first round, if there are several. Twins count once.
static bool is_finalist(const Sweep *sweep, const Contest *contest, const Entry *entry, size_t station) {
  if (is_simulator(sweep->machine) || !contest->stations.items[station].timed || !is_contender(contest, entry, station))
    return false;
  double time = entry->results[station].times[0];
  size_t faster = 0, close = 0;
  FOR_EACH (other, contest->entries) {
    double other_time = other->results[station].times[0];
    if (other->code == entry->code || other_time > CLOSE_TO_BEST * time || !is_contender(contest, other, station))
      continue;
    close++;
    faster += other_time < time;
    if (CLOSE_TO_BEST * other_time < time || faster >= MOST_FINALISTS) return false;
  }
  return close;
}

static size_t pending_at(const Sweep *sweep, const Contest *contest, size_t station) {
  if (!contest->stations.items[station].ours || is_skipped(contest, station)) return 0;
  size_t count = 0;
  FOR_EACH (entry, contest->entries) count += is_pending(contest, entry, station);
  FOR_EACH (entry, contest->entries)
    if (!count) count = entry->results[station].rounds < TIMING_ROUNDS && is_finalist(sweep, contest, entry, station);
  return count;
}

size_t pending_results(const Sweep *sweep) {
  size_t count = 0;
  FOR_EACH (contest, sweep->contests)
    for (size_t i = 0; i < (*contest)->stations.count; i++) count += pending_at(sweep, *contest, i);
  return count;
}

typedef struct {
  Job *job;
  Sweep *sweep;
  Session *session;
  int pipe;
  Skips skips;

  Message at; // The contest and the station in hand.
  Contest *contest;
} Worker;

static void announce(const Worker *worker, MessageKind kind, const Entry *entry) {
  Message message = worker->at;
  message.kind = kind;
  message.entry = entry ? (size_t)(entry - worker->contest->entries.items) : 0;
  send_message(worker->pipe, message, NULL);
}

// A time of NaN is none.
static void report(const Worker *worker, const Entry *entry, Status status, double time, const char *reason) {
  Message message = {MESSAGE_RESULT,
                     worker->at.contest,
                     worker->at.station,
                     entry - worker->contest->entries.items,
                     status,
                     !isnan(time),
                     time};
  snprintf(message.text, sizeof message.text, "%s", reason ? reason : "");
  apply_result(worker->job->arena, worker->sweep, &message);
  send_message(worker->pipe, message, reason);
}

// Identical code is timed once: this copies the next round from a twin that has it.
static bool copy_from_twin(const Worker *worker, const Entry *entry) {
  const Result *own = &entry->results[worker->at.station];
  bool timed = worker->contest->stations.items[worker->at.station].timed;
  FOR_EACH (twin, worker->contest->entries) {
    const Result *result = &twin->results[worker->at.station];
    if (twin == entry || twin->code != entry->code || result->status != STATUS_OK ||
        (timed && result->rounds <= own->rounds))
      continue;
    report(worker, entry, STATUS_OK, timed ? result->times[own->rounds] : NAN,
           arena_format(worker->job->arena, "the same code as %s", twin->candidate.name));
    return true;
  }
  return false;
}

static bool guard_holds(Eligibilities variants, const Entry *entry) {
  FOR_EACH (variant, variants)
    if (same_text(variant->name, entry->candidate.name)) return variant->holds;
  return false;
}

static void measure_entry(const Worker *worker, Trial *trial, const Entry *entry) {
  announce(worker, MESSAGE_STARTING, entry);
  Outcome outcome = check_variant(trial, entry->candidate.name);
  double time = NAN, best = best_time(worker->contest, worker->at.station);
  double factor = worker->sweep->options->budget ? HOPELESS_FACTOR_ON_BUDGET : HOPELESS_FACTOR;
  if (outcome.kind == OUTCOME_OK && worker->contest->stations.items[worker->at.station].timed)
    time = time_variant(trial, entry->candidate.name, isfinite(best) ? factor * best + LAUNCH_MICROSECONDS : 0);
  report(worker, entry, STATUS_OF_OUTCOME[outcome.kind], time, outcome.reason);
}

// Finalists take turns, so that a drift of the GPU's clocks touches all alike.
static void time_finalists(const Worker *worker, Trial *trial) {
  size_t station = worker->at.station;
  for (int round = 1; round < TIMING_ROUNDS; round++)
    FOR_EACH (entry, worker->contest->entries) {
      if (entry->results[station].rounds != round || !is_finalist(worker->sweep, worker->contest, entry, station) ||
          copy_from_twin(worker, entry))
        continue;
      announce(worker, MESSAGE_STARTING, entry);
      report(worker, entry, STATUS_OK, time_variant(trial, entry->candidate.name, 0), NULL);
    }
}

// Null if another specialisation takes the station.
static const Example *station_example(Job *job, const Worker *worker, Eligibilities *variants) {
  const Station *station = &worker->contest->stations.items[worker->at.station];
  const Subject *subject = worker->contest->subject;
  if (!station->file) return example_at(job, worker->session, subject, station->point, variants);
  const Example *example =
      recorded_example(job, worker->session, subject->kernel_name, station->file, (Strings){0}, variants);
  return example->subject->specialisation == subject->specialisation ? example : NULL;
}

static void measure_station(Job *scratch, void *data) {
  Worker *worker = data;
  const Contest *contest = worker->contest;
  announce(worker, MESSAGE_SETTING_UP, NULL);
  Eligibilities variants = {0};
  Outcome reference;
  const Example *example = station_example(scratch, worker, &variants);
  Trial *trial = example ? start_unless_too_large(scratch, worker->session, example, &worker->skips, &reference) : NULL;
  if (!trial) {
    report(worker, &contest->entries.items[contest->reference], STATUS_SKIPPED, NAN, example ? "too large" : NULL);
    return;
  }
  if (reference.kind != OUTCOME_OK)
    fail(scratch, NOWHERE, "the reference of %s fails on %s: %s", subject_title(scratch->arena, contest->subject),
         example_title(scratch->arena, example), reference.reason);
  FOR_EACH (entry, contest->entries) {
    if (!is_pending(contest, entry, worker->at.station)) continue;
    if (!guard_holds(variants, entry))
      report(worker, entry, STATUS_EXCLUDED, NAN, NULL);
    else if (!copy_from_twin(worker, entry))
      measure_entry(worker, trial, entry);
    if (worker->session->broken) return;
  }
  time_finalists(worker, trial);
}

void measure_pending(Job *job, Sweep *sweep, Blob bundle, int pipe) {
  DeviceOptions options = sweep->options->device;
  options.time_limit = 0; // The parent keeps the time.
  options.target = sweep->machine.target;
  Worker worker = {job, sweep, open_session(job, &options), pipe, {job->arena}};
  load_bundle(job, worker.session, bundle);
  for (; worker.at.contest < sweep->contests.count; worker.at.contest++) {
    worker.contest = sweep->contests.items[worker.at.contest];
    for (worker.at.station = 0; worker.at.station < worker.contest->stations.count; worker.at.station++) {
      if (pending_at(sweep, worker.contest, worker.at.station)) run_scratch(job, measure_station, &worker);
      if (worker.session->broken) return;
    }
  }
}
