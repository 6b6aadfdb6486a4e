// A best-first search from the defaults: a candidate is expected to do about as well as its measured neighbours.
#include "tune/search.h"

#include <math.h>

// What each differing axis multiplies the estimated loss by. A neighbour of a candidate that lost by more comes after
// the neighbours of a winner's neighbours.
static const double COST_OF_A_STEP = 1.3;
// A failed or excluded candidate says little about its neighbours, so they are tried late but not never.
static const double UNKNOWN_LOSS = 4;

// Its time over the best, on the workload where that is lowest.
static double least_loss(const Task *task, const Config *config, const double *best) {
  double loss = UNKNOWN_LOSS;
  for (size_t i = 0; i < task->workloads.count && failed_at(task, config) < 0; i++)
    if (config->results[i].rounds && best[i] > 0) loss = fmin(loss, config_time(task, config, i) / best[i]);
  return loss;
}

static int differing_axes(const Candidate *first, const Candidate *second) {
  int count = 0;
  FOR_EACH (setting, first->settings) {
    const Setting *other = FIND_NAMED(second->settings, setting->name);
    count += !other || !same_constant(setting->value, other->value);
  }
  return count;
}

// Lower is better. Only configs that are not yet scheduled have a finite one.
static double *estimate_losses(Arena *arena, const Task *task) {
  size_t count = task->configs.count;
  const Config *configs = task->configs.items;
  double *best = NEW_ARRAY(arena, double, task->workloads.count);
  double *estimate = NEW_ARRAY(arena, double, count);
  for (size_t i = 0; i < task->workloads.count; i++)
    best[i] = best_time(task, i);
  for (size_t i = 0; i < count; i++)
    estimate[i] = configs[i].scheduled ? INFINITY : 2 * UNKNOWN_LOSS;
  FOR_EACH (known, task->configs) {
    if (!known->scheduled) continue;
    double loss = least_loss(task, known, best);
    for (size_t i = 0; i < count; i++) {
      if (configs[i].scheduled || configs[i].candidate.variant != known->candidate.variant) continue;
      int steps = differing_axes(&configs[i].candidate, &known->candidate);
      estimate[i] = fmin(estimate[i], loss * pow(COST_OF_A_STEP, steps));
    }
  }
  return estimate;
}

size_t schedule_promising(Arena *arena, Task *task, size_t count) {
  double *estimate = estimate_losses(arena, task);
  for (size_t scheduled = 0; scheduled < count; scheduled++) {
    size_t next = 0;
    for (size_t i = 1; i < task->configs.count; i++)
      if (estimate[i] < estimate[next]) next = i;
    if (isinf(estimate[next])) return scheduled;
    task->configs.items[next].scheduled = true;
    estimate[next] = INFINITY;
  }
  return count;
}
