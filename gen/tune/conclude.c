// Turns each task's results into a table of times, and its picks into rules.
#include "tune/conclude.h"

#include "support/text.h"
#include "tune/choose.h"
#include "tune/hashes.h"
#include "tune/rejections.h"

#include <math.h>

// No candidate wins unless it has passed on every workload where its guard holds.
static bool is_eligible(const Task *task, const Config *config) {
  return passed_everywhere(task, config) && !config->rejected;
}

double eligible_time(const Task *task, const Config *config, size_t workload) {
  return is_eligible(task, config) ? config_time(task, config, workload) : INFINITY;
}

double variant_time(const Task *task, const Variant *variant, size_t workload) {
  double time = INFINITY;
  FOR_EACH (config, task->configs)
    if (config->candidate.variant == variant) time = fmin(time, eligible_time(task, config, workload));
  return time;
}

static void count_configs(Arena *arena, Task *task) {
  FOR_EACH (config, task->configs) {
    task->passed += is_eligible(task, config);
    if (config->rejected) PUSH(arena, task->rejected, config);
    if (failed_at(task, config) >= 0) PUSH(arena, task->failed, config);
  }
}

// The default that dispatch takes, or if every one that could is rejected, the last of those.
static const Config *untuned_at(const Task *task, size_t index) {
  const Config *untuned = task->configs.items;
  FOR_EACH (config, task->configs) {
    if (!config->is_default || config->results[index].status == STATUS_EXCLUDED) continue;
    untuned = config;
    if (!config->rejected) break;
  }
  return untuned;
}

// Null if no candidate that can serve the workload is right. A reference kernel always is.
static const Config *best_at(const Task *task, size_t index) {
  const Config *best = &task->configs.items[task->last_default];
  double least = task->subject->python_reference ? INFINITY : config_time(task, best, index);
  FOR_EACH (config, task->configs) {
    double time = eligible_time(task, config, index);
    if (!(time < least)) continue;
    best = config;
    least = time;
  }
  return isinf(least) ? NULL : best;
}

// A default that has failed is measured no further, so its results may be missing.
static bool is_measured(const Task *task, size_t index) {
  const Config *last = &task->configs.items[task->last_default];
  if (!task->subject->python_reference) return last->results[index].status == STATUS_OK;
  return last->results[index].status != STATUS_UNKNOWN || failed_at(task, last) >= 0;
}

static void collect_standings(Job *job, Task *task) {
  Arena *arena = job->arena;
  for (size_t i = 0; i < task->workloads.count; i++) {
    const Workload *workload = &task->workloads.items[i];
    const Result *result = &task->configs.items[task->last_default].results[i];
    if (result->status == STATUS_SKIPPED) {
      if (workload->timed && result->reason) PUSH(arena, task->too_large, workload);
    } else if (!is_measured(task, i)) {
      const char *cause = "there is no current result; is a shard missing, or stale?";
      if (result->reason) cause = arena_format(arena, "the reference fails: %s", result->reason);
      fail(job, NOWHERE, "%s on %s: %s", subject_title(arena, task->subject), workload->title, cause);
    } else if (workload->timed && best_at(task, i)) {
      const Config *untuned = untuned_at(task, i);
      PUSH(arena, task->standings, (Standing){workload, i, untuned, untuned, best_at(task, i)});
    }
  }
}

// Its points are the standings. Its candidates are the configs, and then the operator's own dispatch.
static TimeTable make_table(Arena *arena, const Task *task) {
  VECTOR(double) times = {0};
  VECTOR(int64_t) features = {0};
  FOR_EACH (config, task->configs)
    FOR_EACH (standing, task->standings)
      PUSH(arena, times, eligible_time(task, config, standing->index));
  FOR_EACH (standing, task->standings) {
    PUSH(arena, times, eligible_time(task, standing->untuned, standing->index));
    FOR_EACH (feature, standing->workload->features)
      PUSH(arena, features, feature->value);
  }
  size_t feature_count = task->workloads.items[0].features.count;
  return (TimeTable){task->configs.count + 1, task->standings.count, feature_count, times.items, features.items, true};
}

static const char *range_text(Arena *arena, const Task *task, const Range *range) {
  Strings parts = {0};
  FOR_EACH (feature, task->workloads.items[0].features) {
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

static void choose_dispatch(Arena *arena, Task *task) {
  TimeTable table = make_table(arena, task);
  Picks picks = choose_picks(arena, &table);
  FOR_EACH (pick, picks) {
    const Config *config = pick->candidate < task->configs.count ? &task->configs.items[pick->candidate] : NULL;
    PUSH(arena, task->choices, (Choice){range_text(arena, task, pick->ranges), config});
  }
  for (size_t point = 0; point < table.point_count; point++) {
    size_t picked = picked_at(&table, picks, point);
    if (picked < task->configs.count) task->standings.items[point].tuned = &task->configs.items[picked];
  }
}

static TuningRules rules_of(Job *job, const Task *task) {
  TuningRules rules = {0};
  FOR_EACH (choice, task->choices) {
    if (!choice->config && rules.count) break;
    // The first default as a rule changes nothing, but keeps this GPU from taking another model's rules.
    const Config *config = choice->config ? choice->config : task->configs.items;
    while (config->rejected && config < &task->configs.items[task->last_default])
      config++;
    if (config->rejected) break;
    TuningRule rule = rule_of_config(job->arena, config);
    if (*choice->range) rule.when = parse_expression(job, choice->range, NOWHERE);
    PUSH(job->arena, rules, rule);
  }
  return rules;
}

void conclude_sweep(Job *job, const Sweep *sweep) {
  Tuning tuning = {sweep->machine};
  Tunings earlier = read_tunings(job, sweep->plan->spec->path);
  FOR_EACH (task, sweep->tasks)
    follow_renames(job, sweep->plan, &(TuningMatch){(*task)->instance, (*task)->instance, earlier});
  FOR_EACH (each, sweep->tasks) {
    Task *task = *each;
    TunedKernel tuned = {.kernel = task->subject->kernel_name, .specialisation = task->instance->signature.label};
    tuned.rejections = update_rejections(job, sweep, task, earlier);
    count_configs(job->arena, task);
    collect_standings(job, task);
    choose_dispatch(job->arena, task);
    tuned.rules = rules_of(job, task);
    if (tuned.rules.count || tuned.rejections.count) PUSH(job->arena, tuning.kernels, tuned);
  }
  if (tuning.kernels.count) update_tuning_file(job, sweep->plan, &tuning);
}
