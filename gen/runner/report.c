// Tables, failures and skipped examples.
#include "runner/report.h"

#include "support/text.h"

enum { LINE_WIDTH = 118, SMALLEST_PROBED = 64 << 10 };

void add_row(Table *table, ...) {
  Strings row = {0};
  va_list cells;
  va_start(cells, table);
  for (const char *cell; (cell = va_arg(cells, const char *));)
    PUSH(table->arena, row, cell);
  va_end(cells);
  PUSH(table->arena, table->rows, row);
}

void add_cell(Table *table, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  PUSH(table->arena, table->rows.items[table->rows.count - 1], arena_vformat(table->arena, format, arguments));
  va_end(arguments);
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
    text_append(&line, table->indent);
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

// A Python reference counts no instructions, so a variant stands in for it. One that never ends on a small example, or
// on one no larger than another that it finished, is not slow but hangs.
static Outcome run_reference_in_time(Trial *trial, Skips *skips) {
  size_t bytes = example_bytes(trial->example);
  bool may_be_slow = is_simulated(trial->session) && bytes > skips->largest_finished && bytes >= SMALLEST_PROBED;
  if (trial->example->subject->python_reference && may_be_slow) {
    Outcome outcome = probe_dispatch(trial);
    if (outcome.status == STATUS_HANG) return outcome;
    skips->largest_finished = bytes;
  }
  return run_reference(trial);
}

Trial *start_unless_too_large(Job *job, Session *session, const Example *example, Skips *skips, Outcome *reference) {
  bool fits = example_fits(session, example);
  FOR_EACH (skip, skips->list) {
    bool same_case = skip->example_case == example->example_case;
    if (skip->too_slow && same_case && skip->bytes <= example_bytes(example)) fits = false;
  }
  Outcome outcome = {STATUS_OK};
  Trial *trial = fits ? try_trial(job, session, example, POISON, &outcome) : NULL;
  if (trial && outcome.status != STATUS_OK && !(reference && trial->has_raised)) fail_preparing(trial, outcome);
  if (trial && outcome.status == STATUS_OK) outcome = run_reference_in_time(trial, skips);
  bool too_slow = outcome.status == STATUS_HANG && is_simulated(session);
  if (!fits || too_slow) {
    add_skip(skips, example, too_slow);
    return NULL;
  }
  if (reference)
    *reference = outcome;
  else if (outcome.status != STATUS_OK)
    fail(job, NOWHERE, "the reference of %s fails on %s: %s", subject_title(job->arena, example->subject),
         example_title(job->arena, example), outcome.reason);
  return trial;
}

void print_failure(FILE *stream, const Trial *trial, const char *variant, Outcome outcome) {
  Arena *arena = trial->job->arena;
  clear_progress();
  fprintf(stream, "FAILED %s, variant %s, on %s\n  %s\n", subject_title(arena, trial->example->subject), variant,
          example_title(arena, trial->example), outcome.reason);
}

void print_wrapped(const char *head, Strings pieces, const char *separator) {
  int column = printf("%s", head);
  FOR_EACH (piece, pieces) {
    if (piece > pieces.items) column += printf("%s", separator);
    if (column + strlen(*piece) >= LINE_WIDTH) column = printf("\n   ");
    column += printf(" %s", *piece);
  }
  putchar('\n');
}

static void print_case_skips(const Skips *skips, const char *origin) {
  Strings shapes = {0};
  FOR_EACH (skip, skips->list)
    if (*skip->shape && same_text(skip->origin, origin)) push_unique(skips->arena, &shapes, skip->shape);
  print_wrapped(arena_format(skips->arena, "  skipped as too large: %s%s", origin, shapes.count ? " at" : ""), shapes,
                ",");
}

void print_skips(const Skips *skips) {
  Strings origins = {0};
  FOR_EACH (skip, skips->list)
    push_unique(skips->arena, &origins, skip->origin);
  FOR_EACH (origin, origins)
    print_case_skips(skips, *origin);
}
