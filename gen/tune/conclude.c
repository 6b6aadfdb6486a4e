// Turns each task's results into a table of times, its picks into rules, and both into the report.
#include "tune/conclude.h"

#include "support/text.h"
#include "timing/timing.h"
#include "tune/choose.h"
#include "tune/hashes.h"
#include "tune/rejections.h"

#include <math.h>

typedef struct {
  Job *job;
  const Task *task;
  VECTOR(size_t) workloads; // The timed ones that ran: the table's points.
  TimeTable table;
  Picks picks;
} Decision;

// No candidate wins unless it has passed on every workload where its guard holds.
static bool is_eligible(const Task *task, const Config *config) {
  return passed_everywhere(task, config) && !config->rejected;
}

static void collect_workloads(Decision *decision) {
  const Task *task = decision->task;
  Arena *arena = decision->job->arena;
  const Config *reference = &task->configs.items[task->reference];
  for (size_t i = 0; i < task->workloads.count; i++) {
    const Workload *workload = &task->workloads.items[i];
    const Result *result = &reference->results[i];
    if (result->status == STATUS_SKIPPED) continue;
    if (result->status != STATUS_OK) {
      const char *cause = "there is no current result; is a shard missing, or stale?";
      if (result->reason) cause = arena_format(arena, "the reference fails: %s", result->reason);
      fail(decision->job, NOWHERE, "%s on %s %s: %s", subject_title(arena, task->subject), workload->origin,
           shape_text(arena, workload->shape), cause);
    }
    if (workload->timed) PUSH(arena, decision->workloads, i);
  }
}

static const Config *default_at(const Task *task, size_t workload) {
  const Config *config = task->configs.items;
  while (config->rejected || config->results[workload].status == STATUS_EXCLUDED)
    config++;
  return config;
}

// The config of a candidate of the table, or null for the operator's own dispatch.
static const Config *config_of(const Task *task, size_t candidate) {
  return candidate < task->configs.count ? &task->configs.items[candidate] : NULL;
}

// As TimeTable spells it.
static double table_time(const Task *task, const Config *config, size_t workload) {
  if (!is_eligible(task, config)) return INFINITY;
  return config->results[workload].status == STATUS_OK ? config_time(task, config, workload) : NAN;
}

static void fill_table(Decision *decision) {
  const Task *task = decision->task;
  Arena *arena = decision->job->arena;
  size_t points = decision->workloads.count, feature_count = task->workloads.items[0].features.count;
  double *times = NEW_ARRAY(arena, double, (task->configs.count + 1) * points);
  int64_t *features = NEW_ARRAY(arena, int64_t, points *feature_count);
  decision->table = (TimeTable){task->configs.count + 1, points, feature_count, times, features, true};
  FOR_EACH (config, task->configs)
    FOR_EACH (workload, decision->workloads)
      *times++ = table_time(task, config, *workload);
  FOR_EACH (workload, decision->workloads) {
    *times++ = table_time(task, default_at(task, *workload), *workload);
    FOR_EACH (feature, task->workloads.items[*workload].features)
      *features++ = feature->value;
  }
}

// "" for a pick without bounds.
static const char *range_text(const Decision *decision, const Pick *pick) {
  Arena *arena = decision->job->arena;
  Strings parts = {0};
  const Range *range = pick->ranges;
  FOR_EACH (feature, decision->task->workloads.items[0].features) {
    const char *at_least = arena_format(arena, "%s >= %lld", feature->name, (long long)range->lowest);
    const char *at_most = arena_format(arena, "%s <= %lld", feature->name, (long long)range->highest);
    if (feature->is_flag) {
      at_least = feature->name;
      at_most = arena_format(arena, "not %s", feature->name);
    }
    if (range->lowest > INT64_MIN) PUSH(arena, parts, at_least);
    if (range->highest < INT64_MAX) PUSH(arena, parts, at_most);
    range++;
  }
  return join_text(arena, parts, " and ");
}

static TunedKernel rules_of(const Decision *decision) {
  Job *job = decision->job;
  TunedKernel kernel = {.kernel = decision->task->subject->kernel_name,
                        .specialisation = label_of(decision->task->instance)};
  FOR_EACH (pick, decision->picks) {
    bool untuned = pick->candidate == decision->task->configs.count;
    if (untuned && kernel.rules.count) break;
    // The first default as a rule changes nothing, but keeps this GPU from taking another model's rules.
    const Config *config = &decision->task->configs.items[untuned ? 0 : pick->candidate];
    while (config->rejected)
      config++;
    const char *range = range_text(decision, pick);
    TuningRule rule = rule_of_config(job->arena, config);
    if (*range) rule.when = parse_expression(job, range, NOWHERE);
    PUSH(job->arena, kernel.rules, rule);
  }
  return kernel;
}

// The report

static json_t *timing_json(const Task *task, const Config *config, size_t workload) {
  const Result *result = &config->results[workload];
  return json_pack("{so so*}", "candidate", json_any_text(config->candidate.name), "time",
                   result->status == STATUS_OK ? json_real(config_time(task, config, workload)) : NULL);
}

static json_t *point_json(const Decision *decision, size_t point) {
  const Task *task = decision->task;
  size_t workload = decision->workloads.items[point];
  const Config *untuned = default_at(task, workload);
  const Config *best = &task->configs.items[task->reference];

  json_t *times = json_object();
  json_t *variants = json_object();
  FOR_EACH (config, task->configs) {
    double time = decision->table.times[(config - task->configs.items) * decision->workloads.count + point];
    if (!isfinite(time)) continue;
    if (time < config_time(task, best, workload)) best = config;
    json_object_set_new(times, config->candidate.name, json_real(time));
    const json_t *known = json_object_get(variants, config->candidate.variant->name);
    if (!known || time < json_number_value(known))
      json_object_set_new(variants, config->candidate.variant->name, json_real(time));
  }
  const Config *tuned = config_of(task, picked_at(&decision->table, decision->picks, point));
  if (!tuned) tuned = untuned;
  json_t *report = json_object();
  json_object_set_new(report, "case", json_any_text(task->workloads.items[workload].origin));
  json_object_set_new(report, "shape", shape_json(task->workloads.items[workload].shape));
  json_object_set_new(report, "default", timing_json(task, untuned, workload));
  json_object_set_new(report, "tuned", timing_json(task, tuned, workload));
  json_object_set_new(report, "best", timing_json(task, best, workload));
  json_object_set_new(report, "variants", variants);
  json_object_set_new(report, "times", times);
  return report;
}

static json_t *failure_json(const Task *task, const Config *config, size_t index) {
  const Workload *workload = &task->workloads.items[index];
  const Result *result = &config->results[index];
  json_t *report = json_object();
  json_object_set_new(report, "candidate", json_any_text(config->candidate.name));
  json_object_set_new(report, "default", json_boolean(config->is_default));
  json_object_set_new(report, "status", json_string(STATUS_NAMES[result->status]));
  json_object_set_new(report, "reason", json_any_text(result->reason ? result->reason : ""));
  json_object_set_new(report, "case", json_any_text(workload->origin));
  json_object_set_new(report, "shape", shape_json(workload->shape));
  return report;
}

static json_t *task_json(const Decision *decision) {
  const Task *task = decision->task;
  json_t *rules = json_array();
  json_t *points = json_array();
  json_t *failures = json_array();
  json_t *skipped = json_array();
  FOR_EACH (pick, decision->picks) {
    const Config *config = config_of(task, pick->candidate);
    json_array_append_new(rules, json_pack("{ss so?}", "when", range_text(decision, pick), "candidate",
                                           config ? json_any_text(config->candidate.name) : NULL));
  }
  for (size_t i = 0; i < decision->workloads.count; i++)
    json_array_append_new(points, point_json(decision, i));
  json_t *rejected = json_array();
  int passed = 0;
  FOR_EACH (config, task->configs) {
    passed += is_eligible(task, config);
    if (config->rejected) json_array_append_new(rejected, json_any_text(config->candidate.name));
    if (failed_at(task, config) >= 0)
      json_array_append_new(failures, failure_json(task, config, failed_at(task, config)));
  }
  for (size_t i = 0; i < task->workloads.count; i++) {
    const Workload *workload = &task->workloads.items[i];
    if (workload->timed && is_skipped(task, i) && task->configs.items[task->reference].results[i].reason)
      json_array_append_new(
          skipped, json_pack("{so so}", "case", json_any_text(workload->origin), "shape", shape_json(workload->shape)));
  }
  json_t *report = json_object();
  json_object_set_new(report, "kernel", json_string(task->subject->kernel_name));
  json_object_set_new(report, "specialisation", json_any_text(label_of(task->instance)));
  json_object_set_new(report, "candidates", json_integer((json_int_t)task->configs.count));
  json_object_set_new(report, "passed", json_integer(passed));
  json_object_set_new(report, "rules", rules);
  json_object_set_new(report, "points", points);
  json_object_set_new(report, "failures", failures);
  json_object_set_new(report, "skipped", skipped);
  json_object_set_new(report, "rejected", rejected);
  return report;
}

Tuning conclude_sweep(Job *job, const Sweep *sweep, json_t *runs) {
  Machine machine = sweep->machine;
  Tuning tuning = {machine};
  json_t *kernels = json_keep(job->arena, json_array());
  Tunings earlier = read_tunings(job, sweep->plan->spec->path);
  FOR_EACH (task, sweep->tasks)
    follow_renames(job, sweep->plan, &(TuningMatch){(*task)->instance, (*task)->instance, earlier});
  FOR_EACH (task, sweep->tasks) {
    Decision decision = {job, *task};
    collect_workloads(&decision);
    TuningRules rejections = update_rejections(job, sweep, *task, earlier);
    fill_table(&decision);
    decision.picks = choose_picks(job->arena, &decision.table);
    TunedKernel tuned = rules_of(&decision);
    tuned.rejections = rejections;
    if (tuned.rules.count || rejections.count) PUSH(job->arena, tuning.kernels, tuned);
    json_array_append_new(kernels, task_json(&decision));
  }
  json_t *run = json_object();
  json_object_set_new(run, "gpu", json_any_text(machine.gpu));
  json_object_set_new(run, "driver", json_integer(machine.driver));
  json_object_set_new(run, "target", json_string(machine.target));
  json_object_set_new(run, "gpu_timings", json_boolean(!is_simulator(machine)));
  json_object_set_new(run, "unit", json_string(time_unit(is_simulator(machine))));
  json_object_set_new(run, "tuning_file", json_any_text(tuning_path(job->arena, sweep->plan->spec->path, machine)));
  json_object_set_new(run, "measured", json_integer((json_int_t)sweep->measured));
  json_object_set_new(run, "resumed", json_integer((json_int_t)sweep->resumed));
  json_object_set_new(run, "stale", json_integer((json_int_t)sweep->stale));
  json_object_set_new(run, "kernels", json_incref(kernels));
  json_array_append_new(runs, run);
  return tuning;
}
