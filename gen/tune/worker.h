// Measures in worker processes, so that a candidate that faults or hangs takes only its worker with it.
//
// The calling process must never have touched CUDA, which does not survive a fork.
#ifndef TILECAST_TUNE_WORKER_H
#define TILECAST_TUNE_WORKER_H

#include "tune/log.h"

// Which device the options mean. The target is left to the caller.
Machine probe_machine(Job *job, const DeviceOptions *options);

// Fills in and logs every result that this shard's scheduled candidates lack.
void measure_sweep(Job *job, Sweep *sweep, Log *log, Blob bundle);

#endif
