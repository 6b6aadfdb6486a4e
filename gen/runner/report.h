// What check, bench and tune print alike: tables, and the examples that were too large to run.
#ifndef TILECAST_RUNNER_REPORT_H
#define TILECAST_RUNNER_REPORT_H

#include "runner/trial.h"
#include "support/parallel.h"

#include <stdio.h>

// Start one as `Table table = {arena}`.
typedef struct {
  Arena *arena;
  const char *indent;
  VECTOR(Strings) rows;
} Table;

// Starts a row with these cells, up to a null. `add_cell` adds to the last row.
__attribute__((sentinel)) void add_row(Table *table, ...);
__attribute__((format(printf, 2, 3))) void add_cell(Table *table, const char *format, ...);
// To standard output. The first `text_columns` are aligned left, and the others right.
void print_table(const Table *table, size_t text_columns);

// The head, and the pieces on as many lines as they need.
void print_wrapped(const char *head, Strings pieces, const char *separator);

typedef struct {
  const Case *example_case;
  const char *origin, *shape;
  size_t bytes;
  bool too_slow;
} Skip;

// Start one as `Skips skips = {arena}`.
typedef struct {
  Arena *arena;
  VECTOR(Skip) list;
  size_t largest_finished; // In bytes, of the examples that were not too slow.
} Skips;

// Starts the trial and runs the reference, unless the example is too large for the device. On the simulator that is
// so once the reference reaches the instruction limit, here or on an example of the same case that is no larger.
// With a null `reference`, a reference that fails is an error, and so is a Python preparation that raises.
Trial *start_unless_too_large(Job *job, Session *session, const Example *example, Skips *skips, Outcome *reference);
void add_skip(Skips *skips, const Example *example, bool too_slow);
void print_skips(const Skips *skips);
void print_failure(FILE *stream, const Trial *trial, const char *variant, Outcome outcome);

#endif
