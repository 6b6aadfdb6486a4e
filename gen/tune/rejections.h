// Candidates that a sweep found wrong. The tuning file lists them, and no bundle holds them.
//
// A rejection follows the code: it holds for every GPU, target and kernel name, until a sweep clears it.
#ifndef TILECAST_TUNE_REJECTIONS_H
#define TILECAST_TUNE_REJECTIONS_H

#include "tune/tuning_file.h"

// Leaves the rejected candidates out of an instance. It compiles the plan if it needs their hashes.
void drop_rejected(Job *job, Plan *plan, const TuningMatch *match);

// Marks the configs that this sweep or an earlier one found wrong. Returns those for this machine's file.
TuningRules update_rejections(Job *job, const Sweep *sweep, Task *task, Tunings tunings);

#endif
