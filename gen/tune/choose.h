// From a table of times to a short list of rules, each a candidate and the ranges in which dispatch takes it.
#ifndef TILECAST_TUNE_CHOOSE_H
#define TILECAST_TUNE_CHOOSE_H

#include "support/arena.h"

#include <stdbool.h>
#include <stdint.h>

// A candidate this close to the best counts as good. It leaves room for noise below the 3 % that tuning promises.
#define GOOD_ENOUGH 1.02

typedef struct {
  size_t candidate_count, point_count, feature_count;
  // [candidate][point]: NaN where its guard fails, infinity where it must not be taken. Each point has a finite one.
  const double *times;
  // [point][feature]: what a guard can read of the call. Earlier features are preferred in bounds.
  const int64_t *features;
  // The last candidate stands for the operator's own dispatch. It can only end the list, and does so as soon as it is
  // good at every point that is left: its author's guards know more about other calls than these points tell.
  bool ends_with_default;
} TimeTable;

typedef struct {
  int64_t lowest, highest; // INT64_MIN and INT64_MAX where there is no bound.
} Range;

typedef struct {
  size_t candidate;
  Range *ranges; // One for each feature.
} Pick;
typedef VECTOR(Pick) Picks;

// In dispatch order: a call takes the first pick whose ranges contain it and whose candidate's own guard holds.
Picks choose_picks(Arena *arena, const TimeTable *table);
// The candidate that a point takes, or `candidate_count` for none.
size_t picked_at(const TimeTable *table, Picks picks, size_t point);

#endif
