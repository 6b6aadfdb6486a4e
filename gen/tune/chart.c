// Shapes are evenly spaced along x, and time is logarithmic along y.
#include "tune/chart.h"

#include "support/text.h"
#include "timing/timing.h"
#include "tune/conclude.h"

#include <math.h>

// The size of the axes and the number of colours are those of page.html.
enum { PLOT_WIDTH = 560, PLOT_HEIGHT = 260, COLOURS = 8 };
enum { PLOT_INSET = 36, LINE_HEIGHT = 18, LABELS_HEIGHT = 102, MOST_TICKS = 9 };
static const double MARGIN = 1.25;

// One line: the operator's defaults, the tuned choice, or a variant at its best.
typedef struct {
  const char *name, *style;
  double *times; // By workload. One that is not above 0 or not finite has no dot.
} Series;
typedef VECTOR(Series) SeriesList;

typedef struct {
  Arena *arena;
  SeriesList series;
  const char *unit;
  VECTOR(Standing) points;
  bool names_cases;
  double lowest, highest;
} Chart;

static double x_of(const Chart *chart, size_t index) {
  double share = chart->points.count > 1 ? (double)index / (double)(chart->points.count - 1) : 0.5;
  return PLOT_INSET + share * (PLOT_WIDTH - 2 * PLOT_INSET);
}

static double y_of(const Chart *chart, double time) {
  return PLOT_HEIGHT * log(chart->highest / time) / log(chart->highest / chart->lowest);
}

static bool has_dot(double time) {
  return isfinite(time) && time > 0;
}

static json_t *lay_out_series(const Chart *chart) {
  json_t *list = json_array();
  FOR_EACH (series, chart->series) {
    json_t *dots = json_array();
    for (size_t i = 0; i < chart->points.count; i++) {
      double time = series->times[chart->points.items[i].index];
      if (!has_dot(time)) continue;
      const char *label = arena_format(chart->arena, "%s: %s", series->name, time_text(chart->arena, time));
      json_array_append_new(dots, json_pack("{sf sf ss}", "x", x_of(chart, i), "y", y_of(chart, time), "label", label));
    }
    int legend_y = LINE_HEIGHT / 2 + LINE_HEIGHT * (int)json_array_size(list);
    json_array_append_new(list, json_pack("{ss ss si so}", "name", series->name, "style", series->style, "legend_y",
                                          legend_y, "dots", dots));
  }
  return list;
}

// A narrow range gets ticks at 1, 1.5, 2, 3, 5 and 7, a wider one at 1, 2 and 5, and the widest at powers of ten.
static json_t *lay_out_time_axis(const Chart *chart) {
  static const double STEPS[] = {1, 1.5, 2, 3, 5, 7};
  const size_t count = COUNT_OF(STEPS);
  double decades = log10(chart->highest / chart->lowest);
  size_t stride = decades < 3 ? 2 : count;
  if (decades * (double)count < MOST_TICKS) stride = 1;
  json_t *ticks = json_array();
  for (int power = (int)floor(log10(chart->lowest)); pow(10, power) <= chart->highest; power++) {
    for (size_t i = 0; i < count; i += stride) {
      double time = STEPS[i] * pow(10, power);
      if (time < chart->lowest || time > chart->highest) continue;
      const char *label = arena_format(chart->arena, "%.9g", time);
      json_array_append_new(ticks, json_pack("{sf ss}", "y", y_of(chart, time), "label", label));
    }
  }
  return ticks;
}

static json_t *lay_out_shape_axis(const Chart *chart) {
  json_t *ticks = json_array();
  for (size_t i = 0; i < chart->points.count; i++) {
    const Workload *workload = chart->points.items[i].workload;
    const char *label = chart->names_cases ? workload->title : shape_text(chart->arena, workload->shape);
    json_array_append_new(ticks, json_pack("{sf so}", "x", x_of(chart, i), "label", json_any_text(label)));
  }
  return ticks;
}

static void add_chart(json_t *charts, Chart *chart) {
  if (!chart->points.count) return;
  chart->lowest = INFINITY;
  FOR_EACH (point, chart->points) {
    FOR_EACH (series, chart->series) {
      double time = series->times[point->index];
      if (!has_dot(time)) continue;
      chart->lowest = fmin(chart->lowest, time / MARGIN);
      chart->highest = fmax(chart->highest, time * MARGIN);
    }
  }
  if (chart->lowest > chart->highest) return;

  const char *caption = arena_format(chart->arena, "Case %s", chart->points.items->workload->origin);
  double height = fmax(LINE_HEIGHT * ((double)chart->series.count + 1), PLOT_HEIGHT + LABELS_HEIGHT);
  if (chart->names_cases) caption = "Single cases";
  json_array_append_new(charts, json_pack("{so ss sf so so so}", "caption", json_any_text(caption), "unit", chart->unit,
                                          "height", height, "times", lay_out_time_axis(chart), "shapes",
                                          lay_out_shape_axis(chart), "series", lay_out_series(chart)));
}

static SeriesList list_series(Arena *arena, const Task *task) {
  double *tuned = NEW_ARRAY(arena, double, task->workloads.count);
  double *untuned = NEW_ARRAY(arena, double, task->workloads.count);
  FOR_EACH (point, task->standings) {
    tuned[point->index] = config_time(task, point->tuned, point->index);
    untuned[point->index] = config_time(task, point->untuned, point->index);
  }
  SeriesList list = {0};
  PUSH(arena, list, (Series){"tuned", "tuned", tuned});
  PUSH(arena, list, (Series){"default", "default", untuned});
  size_t colour = 0;
  FOR_EACH (variant, task->instance->kernel->op->variants) {
    double *times = NEW_ARRAY(arena, double, task->workloads.count);
    bool ran = false;
    FOR_EACH (point, task->standings) {
      times[point->index] = variant_time(task, variant, point->index);
      ran |= isfinite(times[point->index]);
    }
    if (ran) PUSH(arena, list, (Series){variant->name, arena_format(arena, "variant%zu", colour++ % COLOURS), times});
  }
  return list;
}

json_t *lay_out_charts(Arena *arena, const Task *task, const char *unit) {
  json_t *charts = json_array();
  Chart singles = {arena, list_series(arena, task), unit, .names_cases = true};
  const Standing *points = task->standings.items;
  for (size_t next = 0; next < task->standings.count;) {
    Chart chart = {arena, singles.series, unit};
    const Standing *first = &points[next];
    while (next < task->standings.count && same_text(points[next].workload->origin, first->workload->origin))
      PUSH(arena, chart.points, points[next++]);
    if (chart.points.count > 1)
      add_chart(charts, &chart);
    else
      PUSH(arena, singles.points, *first);
  }
  add_chart(charts, &singles);
  return charts;
}
