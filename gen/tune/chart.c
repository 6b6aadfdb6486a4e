// Shapes are evenly spaced along x, and time is logarithmic along y.
#include "tune/chart.h"

#include "support/text.h"
#include "timing/timing.h"
#include "tune/summary.h"

#include <math.h>

// The size of the axes and the number of colours are those of page.html.
enum { PLOT_WIDTH = 560, PLOT_HEIGHT = 260, COLOURS = 8 };
enum { PLOT_INSET = 36, LINE_HEIGHT = 18, LABELS_HEIGHT = 102, MOST_TICKS = 9 };
static const double MARGIN = 1.25;

// One line: the operator's defaults, the tuned choice, or a variant at its best.
typedef struct {
  const char *name, *style;
  bool is_variant;
} Series;
typedef VECTOR(Series) SeriesList;

typedef struct {
  Arena *arena;
  SeriesList series;
  const char *unit;
  VECTOR(const json_t *) points;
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

// 0 where there is none.
static double time_of(const Series *series, const json_t *point) {
  if (!series->is_variant) return point_time(point, series->name);
  return json_number_value(json_object_get(json_object_get(point, "variants"), series->name));
}

static json_t *lay_out_series(const Chart *chart) {
  json_t *list = json_array();
  FOR_EACH (series, chart->series) {
    json_t *dots = json_array();
    for (size_t i = 0; i < chart->points.count; i++) {
      double time = time_of(series, chart->points.items[i]);
      if (time <= 0) continue;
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
    const json_t *point = chart->points.items[i];
    const char *label = chart->names_cases ? point_title(chart->arena, point) : point_shape(chart->arena, point);
    json_array_append_new(ticks, json_pack("{sf ss}", "x", x_of(chart, i), "label", label));
  }
  return ticks;
}

static void add_chart(json_t *charts, Chart *chart) {
  if (!chart->points.count) return;
  chart->lowest = INFINITY;
  FOR_EACH (point, chart->points) {
    FOR_EACH (series, chart->series) {
      double time = time_of(series, *point);
      if (time <= 0) continue;
      chart->lowest = fmin(chart->lowest, time / MARGIN);
      chart->highest = fmax(chart->highest, time * MARGIN);
    }
  }
  if (chart->lowest > chart->highest) return;

  const char *caption = arena_format(chart->arena, "Case %s", json_text_at(chart->points.items[0], "case"));
  double height = fmax(LINE_HEIGHT * ((double)chart->series.count + 1), PLOT_HEIGHT + LABELS_HEIGHT);
  json_t *values = json_pack("{ss ss sf}", "caption", chart->names_cases ? "Single cases" : caption, "unit",
                             chart->unit, "height", height);
  json_object_set_new(values, "times", lay_out_time_axis(chart));
  json_object_set_new(values, "shapes", lay_out_shape_axis(chart));
  json_object_set_new(values, "series", lay_out_series(chart));
  json_array_append_new(charts, values);
}

static SeriesList list_series(Arena *arena, const json_t *points) {
  SeriesList list = {0};
  PUSH(arena, list, (Series){"tuned", "tuned"});
  PUSH(arena, list, (Series){"default", "default"});
  Strings variants = {0};
  FOR_JSON_ITEMS (point, points) {
    FOR_JSON_MEMBERS (member, json_object_get(point, "variants")) {
      const char *name = json_object_iter_key(member);
      if (has_text(variants, name)) continue;
      PUSH(arena, list, (Series){name, arena_format(arena, "variant%zu", variants.count % COLOURS), true});
      PUSH(arena, variants, name);
    }
  }
  return list;
}

json_t *lay_out_charts(Arena *arena, const json_t *points, const char *unit) {
  json_t *charts = json_array();
  Chart singles = {arena, list_series(arena, points), unit, .names_cases = true};
  for (size_t next = 0; next < json_array_size(points);) {
    Chart chart = {arena, singles.series, unit};
    const char *name = json_text_at(json_array_get(points, next), "case");
    do {
      PUSH(arena, chart.points, json_array_get(points, next));
      next++;
    } while (next < json_array_size(points) && same_text(json_text_at(json_array_get(points, next), "case"), name));
    if (chart.points.count > 1)
      add_chart(charts, &chart);
    else
      PUSH(arena, singles.points, chart.points.items[0]);
  }
  add_chart(charts, &singles);
  return charts;
}
