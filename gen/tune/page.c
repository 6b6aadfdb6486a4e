// The report as an HTML page with inline SVG charts. It has no scripts and loads nothing.
#include "tune/summary.h"

#include "support/text.h"
#include "timing/timing.h"

#include <math.h>

enum {
  PLOT_LEFT = 70,
  PLOT_TOP = 12,
  PLOT_WIDTH = 560,
  PLOT_HEIGHT = 260,
  PLOT_INSET = 36,
  LEGEND_WIDTH = 230,
  LINE_HEIGHT = 18,
  MOST_TICKS = 9
};

static const char *const COLOURS[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                      "#e69f00", "#56b4e9", "#8c6d31", "#7b4fbf"};

static const char STYLE[] =
    "body{font:15px/1.45 system-ui,sans-serif;color:#1c1c1c;background:#fff;max-width:920px;margin:2em auto;padding:0 "
    "1em}"
    "h2{font-size:1.15em;border-bottom:1px solid #bbb}h3{margin-top:2em}"
    "table{border-collapse:collapse;margin:1em 0;font-size:14px}"
    "td,th{padding:3px 12px 3px 0;text-align:left;border-bottom:1px solid #e4e4e4}"
    ".number{text-align:right;font-variant-numeric:tabular-nums}"
    "figure{margin:1em 0}svg{width:100%;font-size:12px}polyline{fill:none}li{overflow-wrap:anywhere}";

// Every name on the page goes through this.
static const char *escaped(Arena *arena, const char *text) {
  Text result = {arena};
  for (; *text; text++)
    if (strchr("<>&\"'", *text))
      text_format(&result, "&#%d;", *text);
    else
      text_write(&result, text, 1);
  return text_string(&result);
}

// Shapes are evenly spaced along x, and time is logarithmic.
typedef struct {
  Text *page;
  VECTOR(const json_t *) points;
  bool names_cases;
  double lowest, highest;
  int legend_lines;
} Chart;

static double x_of(const Chart *chart, size_t index) {
  double share = chart->points.count > 1 ? (double)index / (double)(chart->points.count - 1) : 0.5;
  return PLOT_LEFT + PLOT_INSET + share * (PLOT_WIDTH - 2 * PLOT_INSET);
}

static double y_of(const Chart *chart, double time) {
  return PLOT_TOP + PLOT_HEIGHT * log(chart->highest / time) / log(chart->highest / chart->lowest);
}

// The time of a variant's best candidate, or of "default" or "tuned"; 0 where there is none.
static double series_time(const json_t *point, const char *name, bool is_variant) {
  return is_variant ? json_number_value(json_object_get(json_object_get(point, "variants"), name))
                    : point_time(point, name);
}

static void draw_series(Chart *chart, const char *name, bool is_variant, const char *colour, const char *stroke) {
  Text *page = chart->page, line = {page->arena}, dots = {page->arena};
  for (size_t i = 0; i < chart->points.count; i++) {
    double time = series_time(chart->points.items[i], name, is_variant);
    if (time <= 0) continue;
    text_format(&line, "%.1f,%.1f ", x_of(chart, i), y_of(chart, time));
    text_format(&dots, "<circle cx='%.1f' cy='%.1f' r='3' fill='%s'><title>%s: %s</title></circle>", x_of(chart, i),
                y_of(chart, time), colour, escaped(page->arena, name), time_text(page->arena, time));
  }
  int x = PLOT_LEFT + PLOT_WIDTH + 16, y = PLOT_TOP + 8 + LINE_HEIGHT * chart->legend_lines++;
  text_format(page,
              "<g stroke='%s' %s><polyline points='%s'/><path d='M%d %dh24'/></g>%s<text x='%d' y='%d'>%s</text>\n",
              colour, stroke, text_string(&line), x, y, text_string(&dots), x + 32, y + 4, escaped(page->arena, name));
}

static void draw_time_axis(const Chart *chart, const char *unit) {
  static const double STEPS[] = {1, 1.5, 2, 3, 5, 7};
  const size_t count = COUNT_OF(STEPS);
  double decades = log10(chart->highest / chart->lowest);
  size_t stride = decades * (double)count < MOST_TICKS ? 1 : decades < 3 ? 2 : count;
  for (int power = (int)floor(log10(chart->lowest)); pow(10, power) <= chart->highest; power++)
    for (size_t i = 0; i < count; i += stride) {
      double time = STEPS[i] * pow(10, power);
      if (time < chart->lowest || time > chart->highest) continue;
      text_format(chart->page,
                  "<path d='M%d %.1fh%d' stroke='#e4e4e4'/><text x='%d' y='%.1f' text-anchor='end'>%.9g</text>\n",
                  PLOT_LEFT, y_of(chart, time), PLOT_WIDTH, PLOT_LEFT - 6, y_of(chart, time) + 4, time);
    }
  text_format(chart->page, "<text transform='translate(10 %d) rotate(-90)' text-anchor='middle'>%s</text>",
              PLOT_TOP + PLOT_HEIGHT / 2, escaped(chart->page->arena, unit));
  text_format(chart->page, "<path d='M%d %dv%dh%d' stroke='#777' fill='none'/>\n", PLOT_LEFT, PLOT_TOP, PLOT_HEIGHT,
              PLOT_WIDTH);
}

static void draw_shape_axis(const Chart *chart) {
  Arena *arena = chart->page->arena;
  for (size_t i = 0; i < chart->points.count; i++) {
    const json_t *point = chart->points.items[i];
    text_format(chart->page, "<text transform='translate(%.1f %d) rotate(-25)' text-anchor='end'>%s %s</text>\n",
                x_of(chart, i) + 8, PLOT_TOP + PLOT_HEIGHT + 16,
                escaped(arena, chart->names_cases ? json_text_at(point, "case") : ""),
                escaped(arena, point_shape(arena, point)));
  }
}

static void widen_scale(Chart *chart, double time) {
  static const double MARGIN = 1.25;
  if (time <= 0) return;
  chart->lowest = fmin(chart->lowest, time / MARGIN);
  chart->highest = fmax(chart->highest, time * MARGIN);
}

static void draw_chart(Chart *chart, Strings variants, const char *unit) {
  Text *page = chart->page;
  FOR_EACH (point, chart->points) {
    widen_scale(chart, point_time(*point, "default"));
    widen_scale(chart, point_time(*point, "tuned"));
    FOR_EACH (variant, variants) widen_scale(chart, series_time(*point, *variant, true));
  }
  if (chart->lowest > chart->highest) return;
  int legend_height = LINE_HEIGHT * ((int)variants.count + 3), plot_height = PLOT_TOP + PLOT_HEIGHT + 5 * LINE_HEIGHT;
  text_format(page,
              "<figure><figcaption>%s: each variant at its best</figcaption><svg role='img' viewBox='0 0 %d %d'>\n",
              chart->names_cases ? "Single cases"
                                 : arena_format(page->arena, "Case %s",
                                                escaped(page->arena, json_text_at(chart->points.items[0], "case"))),
              PLOT_LEFT + PLOT_WIDTH + LEGEND_WIDTH, legend_height > plot_height ? legend_height : plot_height);
  draw_time_axis(chart, unit);
  draw_shape_axis(chart);
  draw_series(chart, "tuned", false, "#1c1c1c", "stroke-width='8' stroke-opacity='.18'");
  draw_series(chart, "default", false, "#666", "stroke-width='1.5' stroke-dasharray='5 4'");
  for (size_t i = 0; i < variants.count; i++)
    draw_series(chart, variants.items[i], true, COLOURS[i % COUNT_OF(COLOURS)], "stroke-width='1.8'");
  text_append(page, "</svg></figure>\n");
}

// A chart for each case that has several shapes, and one for all the others.
static void draw_charts(Text *page, const json_t *points, const char *unit) {
  Strings variants = {0};
  FOR_JSON_ITEMS (point, points)
    FOR_JSON_MEMBERS (member, json_object_get(point, "variants"))
      if (find_name(variants, json_object_iter_key(member)) < 0)
        PUSH(page->arena, variants, json_object_iter_key(member));
  Chart singles = {page, .names_cases = true, .lowest = INFINITY};
  for (size_t next = 0; next < json_array_size(points);) {
    Chart chart = {page, .lowest = INFINITY};
    const json_t *first = json_array_get(points, next);
    for (const json_t *point = first; point && same_text(json_text_at(point, "case"), json_text_at(first, "case"));
         point = json_array_get(points, ++next))
      PUSH(page->arena, chart.points, point);
    if (chart.points.count > 1)
      draw_chart(&chart, variants, unit);
    else
      PUSH(page->arena, singles.points, first);
  }
  if (singles.points.count) draw_chart(&singles, variants, unit);
}

static void write_row(Text *page, Strings cells, const char *tag) {
  text_append(page, "<tr>");
  for (size_t i = 0; i < cells.count; i++)
    text_format(page, "<%s%s>%s</%s>", tag, i < POINT_TEXT_COLUMNS ? "" : " class='number'",
                escaped(page->arena, cells.items[i]), tag);
  text_append(page, "</tr>\n");
}

static void write_kernel(Text *page, const json_t *kernel, const char *unit) {
  Arena *arena = page->arena;
  text_format(page, "<h3>%s</h3>\n<ol>", escaped(arena, kernel_heading(arena, kernel)));
  FOR_JSON_ITEMS (rule, json_object_get(kernel, "rules"))
    text_format(page, "<li>%s %s</li>\n", rule_index ? "Else" : "Take", escaped(arena, rule_text(arena, rule)));
  text_append(page, "</ol>\n");
  draw_charts(page, json_object_get(kernel, "points"), unit);
  text_append(page, "<table>");
  write_row(page, point_cells(arena, NULL), "th");
  FOR_JSON_ITEMS (point, json_object_get(kernel, "points")) write_row(page, point_cells(arena, point), "td");
  text_append(page, "</table>\n<ul>");
  FOR_JSON_ITEMS (failure, json_object_get(kernel, "failures"))
    text_format(page, "<li>%s</li>\n", escaped(arena, failure_text(arena, failure)));
  FOR_JSON_ITEMS (point, json_object_get(kernel, "skipped"))
    text_format(page, "<li>Skipped as too large: %s %s</li>\n", escaped(arena, json_text_at(point, "case")),
                escaped(arena, point_shape(arena, point)));
  text_append(page, "</ul>\n");
}

const char *render_page(Arena *arena, const json_t *report) {
  Text page = {arena};
  const char *model = escaped(arena, json_text_at(report, "model"));
  text_format(
      &page,
      "<!doctype html>\n<html lang='en'><head><meta charset='utf-8'><meta name='viewport' content='width=device-width'>"
      "<title>Tuning of %s</title><style>%s</style></head>\n<body><h1>Tuning of %s</h1>\n",
      model, STYLE, model);
  FOR_JSON_ITEMS (run, json_object_get(report, "runs")) {
    text_format(&page, "<h2>%s</h2>\n", escaped(arena, run_heading(arena, run)));
    FOR_JSON_ITEMS (kernel, json_object_get(run, "kernels")) write_kernel(&page, kernel, json_text_at(run, "unit"));
  }
  text_append(&page, "</body></html>\n");
  return page.data;
}
