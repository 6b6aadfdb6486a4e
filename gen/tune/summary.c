// The report on the terminal.
#include "tune/summary.h"

#include "runner/report.h"
#include "support/text.h"
#include "timing/timing.h"
#include "tune/contest.h"

enum { MOST_FAILURES_SHOWN = 10 };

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
  long long all = count_at(kernel, "candidates"), passed = count_at(kernel, "passed");
  long long failed = (long long)json_array_size(json_object_get(kernel, "failures"));
  return arena_format(arena, "%s%s: %lld candidates, %lld passed%s%s", json_text_at(kernel, "kernel"),
                      *label ? arena_format(arena, " (%s)", label) : "", all, passed,
                      failed ? arena_format(arena, ", %lld failed", failed) : "",
                      all > passed + failed ? arena_format(arena, ", %lld not measured", all - passed - failed) : "");
}

const char *point_shape(Arena *arena, const json_t *point) {
  json_t *object = json_object_get(point, "shape");
  Shape shape = {0};
  FOR_JSON_MEMBERS (member, object)
    PUSH(arena, shape, (Variable){json_object_iter_key(member), json_integer_value(json_object_iter_value(member))});
  return shape_text(arena, shape);
}

double point_time(const json_t *point, const char *which) {
  return json_number_value(json_object_get(json_object_get(point, which), "time"));
}

Strings point_cells(Arena *arena, const json_t *point) {
  static const char *const headings[POINT_COLUMNS] = {"case",  "shape", "tuned candidate", "default",
                                                      "tuned", "best",  "speed-up"};
  if (!point) return (Strings){arena_copy(arena, (const void *)headings, sizeof headings), POINT_COLUMNS};
  double untuned = point_time(point, "default"), tuned = point_time(point, "tuned");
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
  const char *range = json_text_at(rule, "when"), *candidate = json_text_at(rule, "candidate");
  if (!*candidate) return "the operator's defaults";
  return arena_format(arena, "%s where %s", candidate, *range ? range : "its guard holds");
}

const char *failure_text(Arena *arena, const json_t *failure) {
  const char *status = json_text_at(failure, "status"), *reason = json_text_at(failure, "reason");
  const char *place =
      same_text(status, STATUS_NAMES[STATUS_NO_CODE])
          ? ""
          : arena_format(arena, " on %s %s", json_text_at(failure, "case"), point_shape(arena, failure));
  return arena_format(arena, "%s%s: %s%s: %.*s", json_text_at(failure, "candidate"),
                      json_is_true(json_object_get(failure, "default")) ? ", A DEFAULT" : "", status, place,
                      (int)strcspn(reason, "\n"), reason);
}

static void print_kernel(Arena *arena, const json_t *kernel) {
  printf("\n%s\n", kernel_heading(arena, kernel));
  Table points = {arena, "  "};
  PUSH(arena, points.rows, point_cells(arena, NULL));
  FOR_JSON_ITEMS (point, json_object_get(kernel, "points")) PUSH(arena, points.rows, point_cells(arena, point));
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
    printf("  skipped as too large: %s %s\n", json_text_at(point, "case"), point_shape(arena, point));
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
