// The report for programs.
#include "timing/timing.h"
#include "tune/conclude.h"
#include "tune/summary.h"

#include <math.h>

enum { REPORT_VERSION = 1 };

// A workload's part of a point or a failure.
static json_t *workload_json(const Workload *workload) {
  return json_pack("{so so}", "case", json_any_text(workload->origin), "shape", shape_json(workload->shape));
}

static void set_time(json_t *object, const char *key, double time) {
  if (isfinite(time)) json_object_set_new(object, key, json_real(time));
}

static json_t *timing_json(const Task *task, const Config *config, size_t workload) {
  json_t *timing = json_pack("{ss}", "candidate", config->candidate.name);
  set_time(timing, "time", config_time(task, config, workload));
  return timing;
}

static json_t *point_json(const Task *task, const Standing *standing) {
  size_t index = standing->index;
  json_t *variants = json_object();
  json_t *times = json_object();
  FOR_EACH (variant, task->instance->kernel->op->variants)
    set_time(variants, variant->name, variant_time(task, variant, index));
  FOR_EACH (config, task->configs)
    set_time(times, config->candidate.name, eligible_time(task, config, index));
  json_t *point = workload_json(standing->workload);
  json_object_set_new(point, "default", timing_json(task, standing->untuned, index));
  json_object_set_new(point, "tuned", timing_json(task, standing->tuned, index));
  json_object_set_new(point, "best", timing_json(task, standing->best, index));
  json_object_set_new(point, "variants", variants);
  json_object_set_new(point, "times", times);
  return point;
}

static json_t *failure_json(const Task *task, const Config *config) {
  int index = failed_at(task, config);
  const Result *result = &config->results[index];
  json_t *failure =
      json_pack("{ss sb ss so}", "candidate", config->candidate.name, "default", config->is_default, "status",
                STATUS_NAMES[result->status], "reason", json_any_text(result->reason ? result->reason : ""));
  json_object_update_new(failure, workload_json(&task->workloads.items[index]));
  return failure;
}

static json_t *task_json(const Task *task) {
  json_t *rules = json_array();
  FOR_EACH (choice, task->choices) {
    const char *candidate = choice->config ? choice->config->candidate.name : NULL;
    json_array_append_new(rules, json_pack("{ss ss?}", "when", choice->range, "candidate", candidate));
  }
  json_t *points = json_array();
  FOR_EACH (standing, task->standings)
    json_array_append_new(points, point_json(task, standing));
  json_t *failures = json_array();
  FOR_EACH (config, task->failed)
    json_array_append_new(failures, failure_json(task, *config));
  json_t *skipped = json_array();
  FOR_EACH (workload, task->too_large)
    json_array_append_new(skipped, workload_json(*workload));
  json_t *rejected = json_array();
  FOR_EACH (config, task->rejected)
    json_array_append_new(rejected, json_string((*config)->candidate.name));
  return json_pack("{ss ss si si so so so so so}", "kernel", task->subject->kernel_name, "specialisation",
                   task->instance->signature.label, "candidates", (int)task->configs.count, "passed", (int)task->passed,
                   "rules", rules, "points", points, "failures", failures, "skipped", skipped, "rejected", rejected);
}

static json_t *sweep_json(Arena *arena, const Sweep *sweep) {
  Machine machine = sweep->machine;
  json_t *kernels = json_array();
  FOR_EACH (task, sweep->tasks)
    json_array_append_new(kernels, task_json(*task));
  json_t *path = json_any_text(tuning_path(arena, sweep->plan->spec->path, machine));
  return json_pack("{ss si ss sb ss so si si si so}", "gpu", machine.gpu, "driver", machine.driver, "target",
                   machine.target, "gpu_timings", !is_simulator(machine), "unit", time_unit(is_simulator(machine)),
                   "tuning_file", path, "measured", (int)sweep->measured, "resumed", (int)sweep->resumed, "stale",
                   (int)sweep->stale, "kernels", kernels);
}

void print_report_json(Arena *arena, const char *model, Sweeps sweeps) {
  json_t *runs = json_array();
  FOR_EACH (sweep, sweeps)
    json_array_append_new(runs, sweep_json(arena, *sweep));
  json_t *report = json_pack("{si so so}", "version", REPORT_VERSION, "model", json_any_text(model), "runs", runs);
  puts(json_to_text(arena, json_keep(arena, report), JSON_INDENT(1) | JSON_REAL_PRECISION(TIME_DIGITS)));
}
