// Turns each contest's results into standings, its picks into rules, and both into the report.
#include "tune/verdict.h"

#include "support/text.h"
#include "timing/timing.h"
#include "tune/choose.h"
#include "tune/hashes.h"
#include "tune/rejections.h"

#include <math.h>

typedef struct {
  Job *job;
  const Contest *contest;
  VECTOR(size_t) stations; // The timed ones that ran: the standings' points.
  Standings standings;
  Picks picks;
} Verdict;

// No candidate wins unless it has passed at every station where its guard holds.
static bool is_eligible(const Contest *contest, const Entry *entry) {
  for (size_t i = 0; i < contest->stations.count; i++)
    if (!is_skipped(contest, i) && entry->results[i].status != STATUS_OK && entry->results[i].status != STATUS_EXCLUDED)
      return false;
  return !entry->rejected;
}

static void collect_stations(Verdict *verdict) {
  const Contest *contest = verdict->contest;
  Arena *arena = verdict->job->arena;
  const Entry *reference = &contest->entries.items[contest->reference];
  for (size_t i = 0; i < contest->stations.count; i++) {
    const Station *station = &contest->stations.items[i];
    const Result *result = &reference->results[i];
    if (result->status == STATUS_SKIPPED) continue;
    if (result->status != STATUS_OK)
      fail(verdict->job, NOWHERE, "%s on %s %s: %s", subject_title(arena, contest->subject), station->origin,
           shape_text(arena, station->shape),
           result->reason ? arena_format(arena, "the reference fails: %s", result->reason)
                          : "there is no current result; is a shard missing, or stale?");
    if (station->timed) PUSH(arena, verdict->stations, i);
  }
}

static const Entry *default_at(const Contest *contest, size_t station) {
  const Entry *entry = contest->entries.items;
  while (entry->rejected || entry->results[station].status == STATUS_EXCLUDED) entry++;
  return entry;
}

// The entry of a candidate of the standings, or null for the operator's own dispatch.
static const Entry *entry_of(const Contest *contest, size_t candidate) {
  return candidate < contest->entries.count ? &contest->entries.items[candidate] : NULL;
}

static void fill_standings(Verdict *verdict) {
  const Contest *contest = verdict->contest;
  Arena *arena = verdict->job->arena;
  size_t points = verdict->stations.count, feature_count = contest->stations.items[0].features.count;
  double *times = NEW_ARRAY(arena, double, (contest->entries.count + 1) * points);
  int64_t *features = NEW_ARRAY(arena, int64_t, points *feature_count);
  verdict->standings = (Standings){contest->entries.count + 1, points, feature_count, times, features, true};
  FOR_EACH (entry, contest->entries) {
    bool eligible = is_eligible(contest, entry);
    FOR_EACH (station, verdict->stations) {
      const Result *result = &entry->results[*station];
      *times++ = !eligible ? INFINITY : result->status == STATUS_OK ? entry_time(contest, entry, *station) : NAN;
    }
  }
  FOR_EACH (station, verdict->stations) {
    const Entry *untuned = default_at(contest, *station);
    *times++ = is_eligible(contest, untuned) ? entry_time(contest, untuned, *station) : INFINITY;
    FOR_EACH (feature, contest->stations.items[*station].features) *features++ = feature->value;
  }
}

// "" for a pick without bounds.
static const char *range_text(const Verdict *verdict, const Pick *pick) {
  Arena *arena = verdict->job->arena;
  Strings parts = {0};
  const Range *range = pick->ranges;
  FOR_EACH (feature, verdict->contest->stations.items[0].features) {
    if (range->lowest > INT64_MIN)
      PUSH(arena, parts,
           feature->is_flag ? feature->name
                            : arena_format(arena, "%s >= %lld", feature->name, (long long)range->lowest));
    if (range->highest < INT64_MAX)
      PUSH(arena, parts,
           feature->is_flag ? arena_format(arena, "not %s", feature->name)
                            : arena_format(arena, "%s <= %lld", feature->name, (long long)range->highest));
    range++;
  }
  return join_text(arena, parts, " and ");
}

static TunedKernel rules_of(const Verdict *verdict) {
  Job *job = verdict->job;
  TunedKernel kernel = {.kernel = verdict->contest->subject->kernel_name,
                        .specialisation = label_of(verdict->contest->instance)};
  FOR_EACH (pick, verdict->picks) {
    bool untuned = pick->candidate == verdict->contest->entries.count;
    if (untuned && kernel.rules.count) break;
    // The first default as a rule changes nothing, but keeps this GPU from taking another model's rules.
    const Entry *entry = &verdict->contest->entries.items[untuned ? 0 : pick->candidate];
    while (entry->rejected) entry++;
    const char *range = range_text(verdict, pick);
    PUSH(job->arena, kernel.rules,
         (TuningRule){NOWHERE, *range ? parse_expression(job, range, NOWHERE) : NULL, entry->candidate.variant->name,
                      entry->candidate.settings, hash_name(job->arena, entry->source)});
  }
  return kernel;
}

// The report

static json_t *timing_json(const Contest *contest, const Entry *entry, size_t station) {
  const Result *result = &entry->results[station];
  return json_pack("{so so*}", "candidate", json_any_text(entry->candidate.name), "time",
                   result->status == STATUS_OK ? json_real(entry_time(contest, entry, station)) : NULL);
}

static json_t *point_json(const Verdict *verdict, size_t point) {
  const Contest *contest = verdict->contest;
  size_t station = verdict->stations.items[point];
  const Entry *untuned = default_at(contest, station), *best = &contest->entries.items[contest->reference];

  json_t *times = json_object(), *variants = json_object();
  FOR_EACH (entry, contest->entries) {
    double time = verdict->standings.times[(entry - contest->entries.items) * verdict->stations.count + point];
    if (!isfinite(time)) continue;
    if (time < entry_time(contest, best, station)) best = entry;
    json_object_set_new(times, entry->candidate.name, json_real(time));
    const json_t *known = json_object_get(variants, entry->candidate.variant->name);
    if (!known || time < json_number_value(known))
      json_object_set_new(variants, entry->candidate.variant->name, json_real(time));
  }
  const Entry *tuned = entry_of(contest, picked_at(&verdict->standings, verdict->picks, point));
  if (!tuned) tuned = untuned;
  return json_pack("{so so so so so so so}", "case", json_any_text(contest->stations.items[station].origin), "shape",
                   shape_json(contest->stations.items[station].shape), "default",
                   timing_json(contest, untuned, station), "tuned", timing_json(contest, tuned, station), "best",
                   timing_json(contest, best, station), "variants", variants, "times", times);
}

static json_t *failure_json(const Contest *contest, const Entry *entry, size_t index) {
  const Station *station = &contest->stations.items[index];
  const Result *result = &entry->results[index];
  return json_pack("{so sb ss so so so}", "candidate", json_any_text(entry->candidate.name), "default",
                   entry->is_default, "status", STATUS_NAMES[result->status], "reason",
                   json_any_text(result->reason ? result->reason : ""), "case", json_any_text(station->origin), "shape",
                   shape_json(station->shape));
}

static json_t *contest_json(const Verdict *verdict) {
  const Contest *contest = verdict->contest;
  json_t *rules = json_array(), *points = json_array(), *failures = json_array(), *skipped = json_array();
  FOR_EACH (pick, verdict->picks) {
    const Entry *entry = entry_of(contest, pick->candidate);
    json_array_append_new(rules, json_pack("{ss so?}", "when", range_text(verdict, pick), "candidate",
                                           entry ? json_any_text(entry->candidate.name) : NULL));
  }
  for (size_t i = 0; i < verdict->stations.count; i++) json_array_append_new(points, point_json(verdict, i));
  json_t *rejected = json_array();
  int passed = 0;
  FOR_EACH (entry, contest->entries) {
    passed += is_eligible(contest, entry);
    if (entry->rejected) json_array_append_new(rejected, json_any_text(entry->candidate.name));
    if (failed_at(contest, entry) >= 0)
      json_array_append_new(failures, failure_json(contest, entry, failed_at(contest, entry)));
  }
  for (size_t i = 0; i < contest->stations.count; i++) {
    const Station *station = &contest->stations.items[i];
    if (station->timed && is_skipped(contest, i) && contest->entries.items[contest->reference].results[i].reason)
      json_array_append_new(
          skipped, json_pack("{so so}", "case", json_any_text(station->origin), "shape", shape_json(station->shape)));
  }
  return json_pack("{ss so si si so so so so so}", "kernel", contest->subject->kernel_name, "specialisation",
                   json_any_text(label_of(contest->instance)), "candidates", (int)contest->entries.count, "passed",
                   passed, "rules", rules, "points", points, "failures", failures, "skipped", skipped, "rejected",
                   rejected);
}

Tuning conclude_sweep(Job *job, const Sweep *sweep, json_t *runs) {
  Machine machine = sweep->machine;
  Tuning tuning = {machine};
  json_t *kernels = json_keep(job->arena, json_array());
  Tunings earlier = read_tunings(job, sweep->plan->spec->path);
  FOR_EACH (contest, sweep->contests) {
    Verdict verdict = {job, *contest};
    collect_stations(&verdict);
    TuningRules rejections = settle_rejections(job, sweep, *contest, earlier);
    fill_standings(&verdict);
    verdict.picks = choose_picks(job->arena, &verdict.standings);
    TunedKernel tuned = rules_of(&verdict);
    tuned.rejections = rejections;
    if (tuned.rules.count || rejections.count) PUSH(job->arena, tuning.kernels, tuned);
    json_array_append_new(kernels, contest_json(&verdict));
  }
  json_array_append_new(runs, json_pack("{so si ss sb ss so sI sI sI sO}", "gpu", json_any_text(machine.gpu), "driver",
                                        machine.driver, "target", machine.target, "gpu_timings", !is_simulator(machine),
                                        "unit", time_unit(is_simulator(machine)), "tuning_file",
                                        json_any_text(tuning_path(job->arena, sweep->plan->spec->path, machine)),
                                        "measured", (json_int_t)sweep->measured, "resumed", (json_int_t)sweep->resumed,
                                        "stale", (json_int_t)sweep->stale, "kernels", kernels));
  return tuning;
}
