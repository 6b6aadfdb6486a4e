// The coordinates of the charts on a sweep's page: time against shape, with a line for each variant.
#ifndef TILECAST_TUNE_CHART_H
#define TILECAST_TUNE_CHART_H

#include "tune/sweep.h"

// A new list, as page.html reads it: a chart for each case that has several shapes, and one for all the other cases.
json_t *lay_out_charts(Arena *arena, const Task *task, const char *unit);

#endif
