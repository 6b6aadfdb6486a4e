// Times a subject's points and prints them as tables or as JSON.
#include "timing/bench.h"

#include "check/compare.h"
#include "runner/report.h"
#include "support/json.h"
#include "support/text.h"
#include "timing/timing.h"

enum { REPORT_VERSION = 1 };
// Among many variants, one whose first call is slower than the best by this factor and this margin is timed in haste.
static const double HOPELESS_FACTOR = 2, LAUNCH_MICROSECONDS = 10;

typedef struct {
  const char *variant;
  bool chosen;
  double time;
  const char *error;
  LaunchTimes launches;
} Timing;

typedef struct {
  Point point;
  Floor floor;
  VECTOR(Timing) timings;
  double best;
} Row;

typedef struct {
  Job *job;
  Session *session;
  const Subject *subject;
  const Selection *selection;
  BenchOptions options;

  Point point;
  VECTOR(Row) rows;
  Skips skips;
  size_t failures;
} Bench;

static bool compares_variants(const Bench *bench) {
  return bench->options.every_variant || bench->selection->variants.count;
}

static void add_timing(Bench *bench, Row *row, Trial *trial, const Eligibility *variant, Outcome outcome) {
  Arena *arena = bench->job->arena;
  Timing timing = {arena_string(arena, variant->name), variant->chosen};
  if (outcome.status == STATUS_OK) {
    timing.time = time_variant(trial, variant->name, row->best ? HOPELESS_FACTOR * row->best + LAUNCH_MICROSECONDS : 0);
    if (!row->best || timing.time < row->best) row->best = timing.time;
    if (bench->options.launches) timing.launches = time_launches(arena, trial, variant->name, timing.time);
  } else {
    timing.error = arena_string(arena, outcome.reason);
    bench->failures++;
    print_failure(stderr, trial, variant->name, outcome);
  }
  PUSH(arena, row->timings, timing);
}

static Trial *start_bench_trial(Job *scratch, Bench *bench, const Example *example) {
  if (!bench->options.unchecked) return start_unless_too_large(scratch, bench->session, example, &bench->skips, NULL);
  if (example_fits(bench->session, example)) return start_trial(scratch, bench->session, example, POISON);
  add_skip(&bench->skips, example, false);
  return NULL;
}

static void bench_point(Job *scratch, void *data) {
  Bench *bench = data;
  Eligibilities variants = {0};
  const Example *example = example_at(scratch, bench->session, bench->subject, bench->point, &variants);
  Trial *trial = example ? start_bench_trial(scratch, bench, example) : NULL;
  if (!trial) return;
  Row row = {bench->point, time_floor(trial)};
  FOR_EACH (variant, variants) {
    bool wanted =
        compares_variants(bench) ? variant->holds && selects_variant(bench->selection, variant->name) : variant->chosen;
    if (wanted && !bench->session->broken)
      add_timing(bench, &row, trial, variant,
                 bench->options.unchecked ? run_variant(trial, variant->name) : check_variant(trial, variant->name));
  }
  PUSH(bench->job->arena, bench->rows, row);
}

// Tables

static void print_rows(const Bench *bench) {
  Arena *arena = bench->job->arena;
  bool timed = !is_simulated(bench->session);
  Table table = {arena, "  "};
  add_row(&table, "case", "shape", "variant", time_unit(!timed), timed ? "floor" : NULL, "ratio", "GB/s", NULL);
  FOR_EACH (row, bench->rows)
    FOR_EACH (timing, row->timings) {
      const char *time = timing->error ? "FAILED" : time_text(arena, timing->time);
      add_row(&table, row->point.example_case->name, shape_text(arena, row->point.shape), timing->variant, time, NULL);
      if (timed && !timing->error && timing->time > 0) {
        add_cell(&table, "%s", time_text(arena, row->floor.time));
        add_cell(&table, "%.2f", timing->time / row->floor.time);
        if (row->floor.bytes) add_cell(&table, "%.0f", row->floor.bytes / timing->time / 1000);
      }
    }
  print_table(&table, 3);
}

static const char *grid_cell(Arena *arena, const Row *row, const char *variant) {
  FOR_EACH (timing, row->timings) {
    if (!same_text(timing->variant, variant)) continue;
    if (timing->error) return "FAILED";
    return arena_format(arena, "%s%s", timing->time == row->best ? "*" : "", time_text(arena, timing->time));
  }
  return "-";
}

// Variants down and shapes across, for rows of one case.
static void print_grid(const Bench *bench, const Row *rows, size_t count) {
  Arena *arena = bench->job->arena;
  Table table = {arena, "  "};
  Strings variants = {0};
  for (size_t i = 0; i < count; i++)
    FOR_EACH (timing, rows[i].timings)
      push_unique(arena, &variants, timing->variant);
  printf("  case %s, in %s; * is the best\n", rows->point.example_case->name, time_unit(is_simulated(bench->session)));
  FOR_EACH (variable, rows->point.shape) {
    add_row(&table, variable->name, NULL);
    for (size_t i = 0; i < count; i++) {
      const Variable *own = FIND_NAMED(rows[i].point.shape, variable->name);
      add_cell(&table, "%s", own ? arena_format(arena, "%lld", (long long)own->value) : "");
    }
  }
  FOR_EACH (variant, variants) {
    add_row(&table, *variant, NULL);
    for (size_t i = 0; i < count; i++)
      add_cell(&table, "%s", grid_cell(arena, &rows[i], *variant));
  }
  if (!is_simulated(bench->session)) {
    add_row(&table, "floor", NULL);
    for (size_t i = 0; i < count; i++)
      add_cell(&table, "%s", time_text(arena, rows[i].floor.time));
  }
  print_table(&table, 1);
}

static void print_launches(const Bench *bench, const Row *row, const Timing *timing) {
  Arena *arena = bench->job->arena;
  printf("  launches of %s in case %s at %s\n", timing->variant, row->point.example_case->name,
         shape_text(arena, row->point.shape));
  Table table = {arena, "    "};
  FOR_EACH (launch, timing->launches)
    add_row(&table, launch->operator_name, launch->variant, launch->entry, time_text(arena, launch->time), NULL);
  print_table(&table, 3);
}

static void print_bench(const Bench *bench) {
  printf("%s\n", subject_title(bench->job->arena, bench->subject));
  if (!compares_variants(bench) && bench->rows.count) print_rows(bench);
  for (size_t first = 0, end = 0; compares_variants(bench) && first < bench->rows.count; first = end) {
    const Row *rows = bench->rows.items;
    while (end < bench->rows.count && rows[end].point.example_case == rows[first].point.example_case)
      end++;
    print_grid(bench, rows + first, end - first);
  }
  FOR_EACH (row, bench->rows)
    FOR_EACH (timing, row->timings)
      if (timing->launches.count) print_launches(bench, row, timing);
  print_skips(&bench->skips);
  fflush(stdout);
}

// Null unless the launches were timed.
static json_t *launches_json(const Bench *bench, const Timing *timing) {
  if (!bench->options.launches) return NULL;
  json_t *launches = json_array();
  FOR_EACH (launch, timing->launches)
    json_array_append_new(launches, json_pack("{ss ss ss sf}", "operator", launch->operator_name, "variant",
                                              launch->variant, "entry", launch->entry, "time", launch->time));
  return launches;
}

static void append_json(const Bench *bench, json_t *report) {
  const char *label = bench->subject->signature->label;
  FOR_EACH (row, bench->rows)
    FOR_EACH (timing, row->timings)
      json_array_append_new(json_object_get(report, "results"),
                            json_pack("{ss ss ss so ss sb so* ss* so* sf so*}", "kernel", bench->subject->kernel_name,
                                      "specialisation", label ? label : "", "case", row->point.example_case->name,
                                      "shape", shape_json(row->point.shape), "variant", timing->variant, "dispatched",
                                      timing->chosen, "time", timing->error ? NULL : json_real(timing->time), "error",
                                      timing->error, "floor", row->floor.time ? json_real(row->floor.time) : NULL,
                                      "bytes", row->floor.bytes, "launches", launches_json(bench, timing)));
  FOR_EACH (skip, bench->skips.list)
    json_array_append_new(json_object_get(report, "skipped"),
                          json_pack("{ss ss ss ss}", "kernel", bench->subject->kernel_name, "specialisation",
                                    label ? label : "", "case", skip->origin, "shape", skip->shape));
}

size_t bench_subjects(Job *job, Session *session, Subjects subjects, const Selection *selection, BenchOptions options) {
  json_t *report = json_keep(job->arena, json_pack("{si ss si ss s[] s[]}", "version", REPORT_VERSION, "device",
                                                   session->info->name, "driver", session->info->driver_version, "unit",
                                                   time_unit(is_simulated(session)), "results", "skipped"));
  size_t failures = 0;
  FOR_EACH (subject, subjects) {
    Bench bench = {job, session, *subject, selection, options, .skips = {job->arena}};
    Points points = declared_points(job, *subject, selection);
    for (size_t i = 0; i < points.count && !session->broken; i++) {
      show_progress(subject_title(job->arena, *subject), i, points.count);
      bench.point = points.items[i];
      run_scratch(job, bench_point, &bench);
    }
    clear_progress();
    if (options.json)
      append_json(&bench, report);
    else if (bench.rows.count || bench.skips.list.count)
      print_bench(&bench);
    failures += bench.failures;
  }
  if (options.json) puts(json_to_text(job->arena, report, JSON_INDENT(1) | JSON_REAL_PRECISION(TIME_DIGITS)));
  return failures;
}
