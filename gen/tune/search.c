// A best-first search from the defaults: a candidate promises what its measured neighbours achieved.
#include "tune/search.h"

#include <math.h>

// What each differing axis adds to the promise. A neighbour of a candidate that lost by more comes after the
// neighbours of a winner's neighbours.
static const double COST_OF_A_STEP = 1.3;
// A failed or excluded candidate says little about its neighbours, so they are tried late but not never.
static const double UNKNOWN_LOSS = 4;

// Its time over the best, at the station where that is lowest.
static double least_loss(const Contest *contest, const Entry *entry, const double *best) {
  double loss = UNKNOWN_LOSS;
  for (size_t i = 0; i < contest->stations.count && failed_at(contest, entry) < 0; i++)
    if (entry->results[i].rounds && best[i] > 0) loss = fmin(loss, entry_time(contest, entry, i) / best[i]);
  return loss;
}

static int differing_axes(const Candidate *first, const Candidate *second) {
  int count = 0;
  FOR_EACH (setting, first->settings) {
    bool shared = false;
    FOR_EACH (other, second->settings)
      shared |= strcmp(setting->name, other->name) == 0 && same_constant(setting->value, other->value);
    count += !shared;
  }
  return count;
}

// Lower is better. Only entries that are still out have a finite one.
static double *promises(Arena *arena, const Contest *contest) {
  size_t count = contest->entries.count;
  const Entry *entries = contest->entries.items;
  double *best = NEW_ARRAY(arena, double, contest->stations.count), *promise = NEW_ARRAY(arena, double, count);
  for (size_t i = 0; i < contest->stations.count; i++) best[i] = best_time(contest, i);
  for (size_t i = 0; i < count; i++) promise[i] = entries[i].entered ? INFINITY : 2 * UNKNOWN_LOSS;
  FOR_EACH (known, contest->entries) {
    double loss = least_loss(contest, known, best);
    for (size_t i = 0; i < count && known->entered; i++)
      if (!entries[i].entered && entries[i].candidate.variant == known->candidate.variant)
        promise[i] =
            fmin(promise[i], loss * pow(COST_OF_A_STEP, differing_axes(&entries[i].candidate, &known->candidate)));
  }
  return promise;
}

size_t enter_promising(Arena *arena, Contest *contest, size_t count) {
  double *promise = promises(arena, contest);
  for (size_t entered = 0; entered < count; entered++) {
    size_t next = 0;
    for (size_t i = 1; i < contest->entries.count; i++)
      if (promise[i] < promise[next]) next = i;
    if (isinf(promise[next])) return entered;
    contest->entries.items[next].entered = true;
    promise[next] = INFINITY;
  }
  return count;
}
