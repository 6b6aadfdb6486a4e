// The two forms of `tilecast inspect`'s report.
#ifndef TILECAST_CLI_INSPECT_H
#define TILECAST_CLI_INSPECT_H

#include "bundle/model.h"
#include "support/job.h"

// By tilecast_role, and by StrideRule.
extern const char *const ROLE_NAMES[];
extern const char *const STRIDE_RULE_NAMES[];
// "f32", "any" or "like x".
const char *argument_dtype_text(Arena *arena, const BundleSpecialisation *owner, const BundleArgument *argument);
// What each of a launch's parameters takes on a call, or what a call passes to each argument that it gives.
typedef VECTOR(BundleConstant) StepArguments;
StepArguments step_arguments(Arena *arena, const BundleModel *model, const BundleSpecialisation *owner,
                             const BundleVariant *variant, const BundleLaunch *step);
const char *axis_text(const BundleSpecialisation *owner, const BundleAxis *axis);

void print_bundle_json(Job *job, const BundleModel *model, uint64_t checksum);

#endif
