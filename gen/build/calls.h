// The steps that call another operator. callees.c finds the kernel that serves one, and calls.c passes its arguments.
#ifndef TILECAST_BUILD_CALLS_H
#define TILECAST_BUILD_CALLS_H

#include "build/facts.h"
#include "build/stages.h"

// The caller's name `name` as an expression, or null if it has none. Fails for an included name that the callee may
// mean something else by. `key` is where the call could give the value: "with" or "args".
const Expr *same_name(Job *job, const StepSite *site, const char *name, const char *key);
// Whether the tensors that the call passes have the dtypes that this instance of the callee takes.
bool passes_right_dtypes(Job *job, const StepSite *site, const Instance *callee);
// Sets `packed->passes`, and refuses whatever can never fit. A pinned callee learns the facts about its arguments.
void pass_arguments(Job *job, const StepSite *site, const PlannedKernel *callee, BundleLaunch *packed);

#endif
