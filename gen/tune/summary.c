// The report on the terminal.
#include "tune/summary.h"

#include "support/text.h"
#include "timing/timing.h"
#include "tune/tuning_file.h"

#include <math.h>

enum { MOST_FAILURES_SHOWN = 10, TEXT_COLUMNS = 3 };

const char *machine_heading(Arena *arena, Machine machine) {
  if (is_simulator(machine))
    return arena_format(arena, "The simulator, %s: counts of warp instructions, which are no GPU timings",
                        machine.target);
  return arena_format(arena, "%s, %s, CUDA %d.%d: microseconds a call", machine.gpu, machine.target,
                      machine.driver / 1000, machine.driver % 1000 / 10);
}

const char *task_heading(Arena *arena, const Task *task) {
  size_t all = task->configs.count;
  size_t measured = task->passed + task->failed.count;
  Text heading = {arena};
  text_format(&heading, "%s: %zu candidates, %zu passed", subject_title(arena, task->subject), all, task->passed);
  if (task->failed.count) text_format(&heading, ", %zu failed", task->failed.count);
  if (all > measured) text_format(&heading, ", %zu not measured", all - measured);
  return heading.data;
}

Table standings_table(Arena *arena, const Task *task) {
  Table table = {arena, "  "};
  add_row(&table, "case", "shape", "tuned candidate", "default", "tuned", "best", "speed-up", NULL);
  FOR_EACH (standing, task->standings) {
    const Workload *workload = standing->workload;
    double untuned = config_time(task, standing->untuned, standing->index);
    double tuned = config_time(task, standing->tuned, standing->index);
    double best = config_time(task, standing->best, standing->index);
    add_row(&table, workload->origin, shape_text(arena, workload->shape), standing->tuned->candidate.name,
            isnan(untuned) ? "failed" : time_text(arena, untuned), time_text(arena, tuned), time_text(arena, best),
            NULL);
    if (untuned > 0 && tuned > 0) add_cell(&table, "%.2f", untuned / tuned);
  }
  return table;
}

const char *choice_text(Arena *arena, const Choice *choice) {
  if (!choice->config) return "the operator's defaults";
  return arena_format(arena, "%s where %s", choice->config->candidate.name,
                      *choice->range ? choice->range : "its guard holds");
}

const char *failure_text(Arena *arena, const Task *task, const Config *config) {
  int index = failed_at(task, config);
  const Result *result = &config->results[index];
  const char *reason = result->reason ? result->reason : "";
  Text text = {arena};
  text_format(&text, "%s%s: %s", config->candidate.name, config->is_default ? ", A DEFAULT" : "",
              STATUS_NAMES[result->status]);
  if (result->status != STATUS_NO_CODE) text_format(&text, " on %s", task->workloads.items[index].title);
  text_format(&text, ": %.*s", (int)strcspn(reason, "\n"), reason);
  return text.data;
}

static void print_task(Arena *arena, const Task *task) {
  printf("\n%s\n", task_heading(arena, task));
  Table table = standings_table(arena, task);
  if (task->standings.count) print_table(&table, TEXT_COLUMNS);
  FOR_EACH (choice, task->choices)
    printf("  %s %s\n", choice == task->choices.items ? "take" : "else", choice_text(arena, choice));
  size_t failures = task->failed.count;
  for (size_t i = 0; i < failures && i < MOST_FAILURES_SHOWN; i++)
    printf("  %s\n", failure_text(arena, task, task->failed.items[i]));
  if (failures > MOST_FAILURES_SHOWN) printf("  The page lists %zu more failures.\n", failures - MOST_FAILURES_SHOWN);
  if (task->rejected.count)
    printf("  %zu rejected by this sweep or an earlier one: no bundle will hold them.\n", task->rejected.count);
  FOR_EACH (workload, task->too_large)
    printf("  skipped as too large: %s\n", (*workload)->title);
}

void print_summary(Arena *arena, const Sweep *sweep) {
  puts(machine_heading(arena, sweep->machine));
  size_t rules = 0;
  FOR_EACH (task, sweep->tasks) {
    print_task(arena, *task);
    rules += (*task)->choices.count + (*task)->rejected.count;
  }
  printf("\n%zu results were measured and %zu taken from the log.\n", sweep->measured, sweep->resumed);
  if (rules) printf("Wrote %s\n", tuning_path(arena, sweep->plan->spec->path, sweep->machine));
}
