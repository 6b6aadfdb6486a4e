// A sweep's report for people: on the terminal, and as one self-contained HTML page. Both read the JSON report.
#ifndef TILECAST_TUNE_SUMMARY_H
#define TILECAST_TUNE_SUMMARY_H

#include "support/json.h"

void print_summary(Arena *arena, const json_t *report);
const char *render_page(Arena *arena, const json_t *report);

// The wording that both share.
const char *run_heading(Arena *arena, const json_t *run);
const char *kernel_heading(Arena *arena, const json_t *kernel);
const char *point_shape(Arena *arena, const json_t *point);
// Its case and its shape.
const char *point_title(Arena *arena, const json_t *point);
// The time of a point's "default", "tuned" or "best"; 0 if that candidate failed.
double point_time(const json_t *point, const char *which);

// The cells of a point's row, or with null the headings.
Strings point_cells(Arena *arena, const json_t *point);
const char *rule_text(Arena *arena, const json_t *rule);
const char *failure_text(Arena *arena, const json_t *failure);

#endif
