// Finds targets and features by the names that users give them.
#ifndef TILECAST_SUPPORT_TARGET_H
#define TILECAST_SUPPORT_TARGET_H

#include "common/targets.h"
#include "support/job.h"

typedef VECTOR(const Target *) Targets;

bool has_target(Targets targets, const Target *target);

// These fail at `where`, and list the names that exist.
const Target *find_target(Job *job, const char *name, Location where);
// Unless `targets` has it already.
void add_target(Job *job, Targets *targets, const char *name, Location where);
TargetFeature find_feature(Job *job, const char *name, Location where);

#endif
