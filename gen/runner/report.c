// Tables, progress and skipped examples.
#include "runner/report.h"

#include "support/text.h"

enum { LINE_WIDTH = 118 };

void add_cell(Table *table, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  PUSH(table->arena, table->open_row, arena_vformat(table->arena, format, arguments));
  va_end(arguments);
}

void end_row(Table *table) {
  PUSH(table->arena, table->rows, table->open_row);
  table->open_row = (Strings){0};
}

static int column_width(const Table *table, size_t column) {
  size_t width = 0;
  FOR_EACH (row, table->rows)
    if (column < row->count && strlen(row->items[column]) > width) width = strlen(row->items[column]);
  return (int)width;
}

void print_table(const Table *table, size_t text_columns) {
  FOR_EACH (row, table->rows) {
    Text line = {table->arena};
    text_append(&line, table->indent ? table->indent : "");
    for (size_t i = 0; i < row->count; i++) {
      if (i) text_append(&line, "  ");
      text_format(&line, i < text_columns ? "%-*s" : "%*s", column_width(table, i), row->items[i]);
    }
    while (line.size && line.data[line.size - 1] == ' ')
      line.size--;
    printf("%.*s\n", (int)line.size, text_string(&line));
  }
}

void add_skip(Skips *skips, const Example *example, bool too_slow) {
  PUSH(skips->arena, skips->list,
       (Skip){example->example_case, example->origin, shape_text(skips->arena, example->shape), example_bytes(example),
              too_slow});
}

Trial *start_unless_too_large(Job *job, Session *session, const Example *example, Skips *skips, Outcome *reference) {
  bool fits = example_fits(session, example);
  bool too_slow = false;
  FOR_EACH (skip, skips->list) {
    bool same_case = skip->example_case == example->example_case;
    if (skip->too_slow && same_case && skip->bytes <= example_bytes(example)) fits = false;
  }
  if (fits) {
    Trial *trial = start_trial(job, session, example, POISON);
    *reference = run_reference(trial);
    too_slow = reference->kind == OUTCOME_HANG && is_simulated(session);
    if (!too_slow) return trial;
  }
  add_skip(skips, example, too_slow);
  return NULL;
}

static void print_case_skips(const Skips *skips, const char *origin, FILE *stream) {
  Strings shapes = {0};
  int column = fprintf(stream, "  skipped as too large: %s", origin);
  FOR_EACH (skip, skips->list) {
    if (!*skip->shape || !same_text(skip->origin, origin) || find_name(shapes, skip->shape) >= 0) continue;
    column += fprintf(stream, "%s", shapes.count ? "," : " at");
    if (column + strlen(skip->shape) >= LINE_WIDTH) column = fprintf(stream, "\n   ");
    column += fprintf(stream, " %s", skip->shape);
    PUSH(skips->arena, shapes, skip->shape);
  }
  fputc('\n', stream);
}

void print_skips(const Skips *skips, FILE *stream) {
  Strings origins = {0};
  FOR_EACH (skip, skips->list)
    push_unique(skips->arena, &origins, skip->origin);
  FOR_EACH (origin, origins)
    print_case_skips(skips, *origin, stream);
}
