// The end of a sweep: who won where, and the rules for the tuning file.
#ifndef TILECAST_TUNE_CONCLUDE_H
#define TILECAST_TUNE_CONCLUDE_H

#include "tune/tuning_file.h"

// Completes each task, and writes the tuning file. Fails if a workload has no results yet.
void conclude_sweep(Job *job, const Sweep *sweep);

// The time with which a config competes: NaN where its guard fails, and infinity if it must not be taken at all.
double eligible_time(const Task *task, const Config *config, size_t workload);
// The least of those among a variant's configs.
double variant_time(const Task *task, const Variant *variant, size_t workload);

#endif
