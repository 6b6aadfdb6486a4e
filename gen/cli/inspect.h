// The two forms of `tilecast inspect`'s report.
#ifndef TILECAST_CLI_INSPECT_H
#define TILECAST_CLI_INSPECT_H

#include "bundle/model.h"
#include "support/job.h"

const char *role_name(tilecast_role role);
// "f32", "any" or "like x".
const char *argument_dtype_text(Arena *arena, const BundleSpecialisation *owner, const BundleArgument *argument);
// What each of a launch's parameters takes on a call, or what a call passes to each argument that it gives.
typedef VECTOR(BundleConstant) StepArguments;
StepArguments step_arguments(Arena *arena, const BundleModel *model, const BundleSpecialisation *owner,
                             const BundleVariant *variant, const BundleLaunch *step);
const char *axis_text(const BundleSpecialisation *owner, const BundleAxis *axis);
const char *stride_rule_name(StrideRule rule);

void print_bundle_json(Job *job, const BundleModel *model, uint64_t checksum);

#endif
