// The report on the terminal.
#include "tune/summary.h"

#include "runner/report.h"
#include "support/text.h"
#include "timing/timing.h"
#include "tune/sweep.h"

enum { MOST_FAILURES_SHOWN = 10, POINT_COLUMNS = 7, POINT_TEXT_COLUMNS = 3 };

static long long count_at(const json_t *object, const char *key) {
  return json_integer_value(json_object_get(object, key));
}

const char *run_heading(Arena *arena, const json_t *run) {
  if (!json_is_true(json_object_get(run, "gpu_timings")))
    return arena_format(arena, "The simulator, %s: counts of warp instructions, which are no GPU timings",
                        json_text_at(run, "target"));
  return arena_format(arena, "%s, %s, CUDA %lld.%lld: microseconds a call", json_text_at(run, "gpu"),
                      json_text_at(run, "target"), count_at(run, "driver") / 1000, count_at(run, "driver") % 1000 / 10);
}

const char *kernel_heading(Arena *arena, const json_t *kernel) {
  const char *label = json_text_at(kernel, "specialisation");
  long long all = count_at(kernel, "candidates");
  long long passed = count_at(kernel, "passed");
  long long failed = (long long)json_array_size(json_object_get(kernel, "failures"));
  Text heading = {arena};
  text_append(&heading, json_text_at(kernel, "kernel"));
  if (*label) text_format(&heading, " (%s)", label);
  text_format(&heading, ": %lld candidates, %lld passed", all, passed);
  if (failed) text_format(&heading, ", %lld failed", failed);
  if (all > passed + failed) text_format(&heading, ", %lld not measured", all - passed - failed);
  return heading.data;
}

const char *point_shape(Arena *arena, const json_t *point) {
  json_t *object = json_object_get(point, "shape");
  Shape shape = {0};
  FOR_JSON_MEMBERS (member, object)
    PUSH(arena, shape, (Variable){json_object_iter_key(member), json_integer_value(json_object_iter_value(member))});
  return shape_text(arena, shape);
}

const char *point_title(Arena *arena, const json_t *point) {
  return arena_format(arena, "%s %s", json_text_at(point, "case"), point_shape(arena, point));
}

double point_time(const json_t *point, const char *which) {
  return json_number_value(json_object_get(json_object_get(point, which), "time"));
}

Strings point_cells(Arena *arena, const json_t *point) {
  static const char *const headings[POINT_COLUMNS] = {"case",  "shape", "tuned candidate", "default",
                                                      "tuned", "best",  "speed-up"};
  if (!point) return (Strings){arena_copy(arena, (const void *)headings, sizeof headings), POINT_COLUMNS};
  double untuned = point_time(point, "default");
  double tuned = point_time(point, "tuned");
  const char *cells[POINT_COLUMNS] = {
      json_text_at(point, "case"),
      point_shape(arena, point),
      json_text_at(json_object_get(point, "tuned"), "candidate"),
      json_object_get(json_object_get(point, "default"), "time") ? time_text(arena, untuned) : "failed",
      time_text(arena, tuned),
      time_text(arena, point_time(point, "best")),
      untuned > 0 && tuned > 0 ? arena_format(arena, "%.2f", untuned / tuned) : "",
  };
  return (Strings){arena_copy(arena, (const void *)cells, sizeof cells), POINT_COLUMNS};
}

const char *rule_text(Arena *arena, const json_t *rule) {
  const char *range = json_text_at(rule, "when");
  const char *candidate = json_text_at(rule, "candidate");
  if (!*candidate) return "the operator's defaults";
  return arena_format(arena, "%s where %s", candidate, *range ? range : "its guard holds");
}

const char *failure_text(Arena *arena, const json_t *failure) {
  const char *status = json_text_at(failure, "status");
  const char *reason = json_text_at(failure, "reason");
  Text text = {arena};
  text_append(&text, json_text_at(failure, "candidate"));
  if (json_is_true(json_object_get(failure, "default"))) text_append(&text, ", A DEFAULT");
  text_format(&text, ": %s", status);
  if (!same_text(status, STATUS_NAMES[STATUS_NO_CODE])) text_format(&text, " on %s", point_title(arena, failure));
  text_format(&text, ": %.*s", (int)strcspn(reason, "\n"), reason);
  return text.data;
}

static void print_kernel(Arena *arena, const json_t *kernel) {
  printf("\n%s\n", kernel_heading(arena, kernel));
  Table points = {arena, "  "};
  PUSH(arena, points.rows, point_cells(arena, NULL));
  FOR_JSON_ITEMS (point, json_object_get(kernel, "points"))
    PUSH(arena, points.rows, point_cells(arena, point));
  if (points.rows.count > 1) print_table(&points, POINT_TEXT_COLUMNS);
  FOR_JSON_ITEMS (rule, json_object_get(kernel, "rules"))
    printf("  %s %s\n", rule_index ? "else" : "take", rule_text(arena, rule));
  FOR_JSON_ITEMS (failure, json_object_get(kernel, "failures")) {
    if (failure_index < MOST_FAILURES_SHOWN) printf("  %s\n", failure_text(arena, failure));
    if (failure_index == MOST_FAILURES_SHOWN)
      printf("  The page lists %zu more failures.\n", failure_count - failure_index);
  }
  size_t rejected = json_array_size(json_object_get(kernel, "rejected"));
  if (rejected) printf("  %zu rejected by this sweep or an earlier one: no bundle will hold them.\n", rejected);
  FOR_JSON_ITEMS (point, json_object_get(kernel, "skipped"))
    printf("  skipped as too large: %s\n", point_title(arena, point));
}

void print_summary(Arena *arena, const json_t *report) {
  FOR_JSON_ITEMS (run, json_object_get(report, "runs")) {
    printf("%s\n", run_heading(arena, run));
    size_t rules = 0;
    FOR_JSON_ITEMS (kernel, json_object_get(run, "kernels")) {
      print_kernel(arena, kernel);
      rules += json_array_size(json_object_get(kernel, "rules")) + json_array_size(json_object_get(kernel, "rejected"));
    }
    printf("\n%lld results were measured and %lld taken from the log.\n", count_at(run, "measured"),
           count_at(run, "resumed"));
    if (rules) printf("Wrote %s\n", json_text_at(run, "tuning_file"));
  }
}
