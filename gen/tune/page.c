// Fills page.html with a sweep's report. The page has no scripts and loads nothing.
//
// In page.html, {{name}} stands for a value, and {{#name}}...{{/name}} repeats for each item of a list, which is {{.}}.
#include "tune/summary.h"

#include "support/text.h"
#include "tune/chart.h"

static const char PAGE[] = {
#include "page.html.inc"
    0};

static void append_escaped(Text *page, const char *text) {
  for (; *text; text++) {
    if (strchr("<>&\"'", *text))
      text_format(page, "&#%d;", *text);
    else
      text_write(page, text, 1);
  }
}

static void fill(Text *page, const char *pattern, const json_t *values) {
  Arena *arena = page->arena;
  for (const char *open = strstr(pattern, "{{"); open; open = strstr(pattern, "{{")) {
    text_write(page, pattern, open - pattern);
    const char *name = arena_substring(arena, open + 2, strcspn(open + 2, "}"));
    pattern = strstr(open, "}}") + 2;
    if (name[0] == '#') {
      const char *closing_tag = arena_format(arena, "{{/%s}}", name + 1);
      const char *body = arena_substring(arena, pattern, strstr(pattern, closing_tag) - pattern);
      FOR_JSON_ITEMS (item, json_object_get(values, name + 1))
        fill(page, body, item);
      pattern += strlen(body) + strlen(closing_tag);
      continue;
    }
    const json_t *value = same_text(name, ".") ? values : json_object_get(values, name);
    if (json_is_string(value))
      append_escaped(page, json_string_value(value));
    else
      text_format(page, "%.1f", json_number_value(value));
  }
  text_append(page, pattern);
}

static json_t *list_of(Strings texts) {
  json_t *list = json_array();
  FOR_EACH (text, texts)
    json_array_append_new(list, json_any_text(*text));
  return list;
}

static json_t *kernel_values(Arena *arena, const json_t *kernel, const char *unit) {
  const json_t *points = json_object_get(kernel, "points");
  json_t *rows = json_array();
  FOR_JSON_ITEMS (point, points)
    json_array_append_new(rows, json_pack("{so}", "cells", list_of(point_cells(arena, point))));

  Strings rules = {0};
  FOR_JSON_ITEMS (rule, json_object_get(kernel, "rules"))
    PUSH(arena, rules, arena_format(arena, "%s %s", rule_index ? "Else" : "Take", rule_text(arena, rule)));

  Strings notes = {0};
  FOR_JSON_ITEMS (failure, json_object_get(kernel, "failures"))
    PUSH(arena, notes, failure_text(arena, failure));
  FOR_JSON_ITEMS (point, json_object_get(kernel, "skipped"))
    PUSH(arena, notes, arena_format(arena, "Skipped as too large: %s", point_title(arena, point)));

  json_t *values = json_object();
  json_object_set_new(values, "heading", json_any_text(kernel_heading(arena, kernel)));
  json_object_set_new(values, "rules", list_of(rules));
  json_object_set_new(values, "charts", lay_out_charts(arena, points, unit));
  json_object_set_new(values, "headings", list_of(point_cells(arena, NULL)));
  json_object_set_new(values, "rows", rows);
  json_object_set_new(values, "notes", list_of(notes));
  return values;
}

const char *render_page(Arena *arena, const json_t *report) {
  json_t *runs = json_array();
  FOR_JSON_ITEMS (run, json_object_get(report, "runs")) {
    json_t *kernels = json_array();
    FOR_JSON_ITEMS (kernel, json_object_get(run, "kernels"))
      json_array_append_new(kernels, kernel_values(arena, kernel, json_text_at(run, "unit")));
    json_array_append_new(runs, json_pack("{ss so}", "heading", run_heading(arena, run), "kernels", kernels));
  }
  Text page = {arena};
  fill(&page, PAGE, json_keep(arena, json_pack("{ss so}", "model", json_text_at(report, "model"), "runs", runs)));
  return page.data;
}
