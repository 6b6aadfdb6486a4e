// The report of concluded sweeps: on the terminal, as JSON, and as one self-contained HTML page.
#ifndef TILECAST_TUNE_SUMMARY_H
#define TILECAST_TUNE_SUMMARY_H

#include "runner/report.h"
#include "tune/sweep.h"

void print_summary(Arena *arena, const Sweep *sweep);
void print_report_json(Arena *arena, const char *model, Sweeps sweeps);
const char *render_page(Arena *arena, const char *model, Sweeps sweeps);

// The wording that the terminal and the page share.
const char *machine_heading(Arena *arena, Machine machine);
const char *task_heading(Arena *arena, const Task *task);
// Its first row holds the headings.
Table standings_table(Arena *arena, const Task *task);
const char *choice_text(Arena *arena, const Choice *choice);
const char *failure_text(Arena *arena, const Task *task, const Config *config);

#endif
