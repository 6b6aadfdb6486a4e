// `tilecast bench`: each timed example beside its floor. Every result is compared with the reference before it is
// timed.
#ifndef TILECAST_TIMING_BENCH_H
#define TILECAST_TIMING_BENCH_H

#include "check/points.h"

typedef struct {
  bool every_variant; // Otherwise only the one that dispatch picks, or those that the selection names.
  bool unchecked;
  bool json;
  bool launches; // Time each launch of a call too.
} BenchOptions;

// Prints to standard output, and returns the number of failures.
size_t bench_subjects(Job *job, Session *session, Subjects subjects, const Selection *selection, BenchOptions options);

#endif
