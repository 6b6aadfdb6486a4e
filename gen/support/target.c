// Finds targets and features by the names that users give them.
#include "support/target.h"

#include "support/text.h"

#include <strings.h>

bool has_target(Targets targets, const Target *target) {
  FOR_EACH (each, targets)
    if (*each == target) return true;
  return false;
}

const Target *find_target(Job *job, const char *name, Location where) {
  Text known = {job->arena};
  for (int row = 0; row < TARGET_ROWS; row++) {
    if (strcasecmp(name, TARGET_TABLE[row].name) == 0) return &TARGET_TABLE[row];
    text_format(&known, "%s%s", row ? ", " : "", TARGET_TABLE[row].name);
  }
  fail(job, where, "unknown target '%s'; the targets are %s", name, known.data);
}

void add_target(Job *job, Targets *targets, const char *name, Location where) {
  const Target *target = find_target(job, name, where);
  if (!has_target(*targets, target)) PUSH(job->arena, *targets, target);
}

TargetFeature find_feature(Job *job, const char *name, Location where) {
  Text known = {job->arena};
  for (TargetFeature feature = 0; feature < FEATURE_COUNT; feature++) {
    if (same_text(name, FEATURE_NAMES[feature])) return feature;
    text_format(&known, "%s%s", feature ? ", " : "", FEATURE_NAMES[feature]);
  }
  fail(job, where, "unknown feature '%s'; the features are %s", name, known.data);
}
