// A sweep up to its conclusion: expand, compile, take what the log has, and measure the rest.
#ifndef TILECAST_TUNE_TUNE_H
#define TILECAST_TUNE_TUNE_H

#include "tune/log.h"

// Compiles and measures until the log has every result, or the budget is spent.
Sweep *run_sweep(Job *job, const Spec *spec, Machine machine, const TuneOptions *options, Log *log);
// Takes the results from the log alone. It needs no device.
Sweep *recall_sweep(Job *job, const Spec *spec, Machine machine, const TuneOptions *options, const Log *log);

#endif
