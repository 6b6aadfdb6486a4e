// The end of a sweep: rules for the tuning file, and a report from which the table, the JSON and the page are made.
#ifndef TILECAST_TUNE_CONCLUDE_H
#define TILECAST_TUNE_CONCLUDE_H

#include "tune/tuning_file.h"

// Appends the sweep's part to `runs`. Fails if a workload has no results yet.
Tuning conclude_sweep(Job *job, const Sweep *sweep, json_t *runs);

#endif
