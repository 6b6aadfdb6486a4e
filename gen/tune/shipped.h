// Finds the shipped tunings that serve kernels of other specs, which have the same operator and constants.
#ifndef TILECAST_TUNE_SHIPPED_H
#define TILECAST_TUNE_SHIPPED_H

#include "tune/tuning_file.h"

// One for each instance, without files where no shipped spec has its equal.
const TuningMatch *find_shipped_matches(Job *job, const Plan *plan, Instances instances);
// The instance of a spec whose tuning would serve this one, or null.
const Instance *find_equal_instance(Job *job, const Spec *spec, const Instance *instance);

#endif
