// Fills page.html with a sweep's report. The page has no scripts and loads nothing.
//
// In page.html, {{name}} stands for a value, and {{#name}}...{{/name}} repeats for each item of a list, whose name is
// ".".
#include "tune/summary.h"

#include "support/text.h"
#include "timing/timing.h"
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
    const char *key = name + (name[0] == '#');
    const json_t *value = same_text(key, ".") ? values : json_object_get(values, key);
    if (json_is_array(value)) {
      const char *closing_tag = arena_format(arena, "{{/%s}}", key);
      const char *body = arena_substring(arena, pattern, strstr(pattern, closing_tag) - pattern);
      for (size_t i = 0; i < json_array_size(value); i++)
        fill(page, body, json_array_get(value, i));
      pattern += strlen(body) + strlen(closing_tag);
    } else if (json_is_string(value)) {
      append_escaped(page, json_string_value(value));
    } else {
      text_format(page, "%.1f", json_number_value(value));
    }
  }
  text_append(page, pattern);
}

static json_t *list_of(Strings texts) {
  json_t *list = json_array();
  FOR_EACH (text, texts)
    json_array_append_new(list, json_any_text(*text));
  return list;
}

static json_t *task_values(Arena *arena, const Task *task, const char *unit) {
  Table table = standings_table(arena, task);
  json_t *rows = json_array();
  for (size_t i = 1; i < table.rows.count; i++)
    json_array_append_new(rows, list_of(table.rows.items[i]));

  Strings rules = {0};
  FOR_EACH (choice, task->choices)
    PUSH(arena, rules, arena_format(arena, "%s %s", rules.count ? "Else" : "Take", choice_text(arena, choice)));

  Strings notes = {0};
  FOR_EACH (config, task->failed)
    PUSH(arena, notes, failure_text(arena, task, *config));
  FOR_EACH (workload, task->too_large)
    PUSH(arena, notes, arena_format(arena, "Skipped as too large: %s", (*workload)->title));
  return json_pack("{ss so so so so so}", "heading", task_heading(arena, task), "rules", list_of(rules), "charts",
                   lay_out_charts(arena, task, unit), "headings", list_of(table.rows.items[0]), "rows", rows, "notes",
                   list_of(notes));
}

const char *render_page(Arena *arena, const char *model, Sweeps sweeps) {
  json_t *runs = json_array();
  FOR_EACH (sweep, sweeps) {
    Machine machine = (*sweep)->machine;
    json_t *kernels = json_array();
    FOR_EACH (task, (*sweep)->tasks)
      json_array_append_new(kernels, task_values(arena, *task, time_unit(is_simulator(machine))));
    json_array_append_new(runs, json_pack("{ss so}", "heading", machine_heading(arena, machine), "kernels", kernels));
  }
  Text page = {arena};
  fill(&page, PAGE, json_keep(arena, json_pack("{so so}", "model", json_any_text(model), "runs", runs)));
  return page.data;
}
