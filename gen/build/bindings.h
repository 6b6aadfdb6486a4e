// Finds the value of each of a kernel's parameters: what the compiler may assume of it, and how the runtime computes
// it.
#ifndef TILECAST_BUILD_BINDINGS_H
#define TILECAST_BUILD_BINDINGS_H

#include "build/facts.h"
#include "build/stages.h"

// Sets the request's bindings. The first `lowered->available.count` are those that parameters take.
void bind_parameters(Job *job, Plan *plan, const StepSite *site, CompileRequest *request, LoweredLaunch *lowered);

#endif
