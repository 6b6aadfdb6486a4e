// A hash of the source that a kernel is made from, by which a tuning result is known to be stale.
#ifndef TILECAST_BUILD_FINGERPRINT_H
#define TILECAST_BUILD_FINGERPRINT_H

#include "compiler/compile.h"

// Comments, docstrings, layout and the functions that `function` cannot reach do not count.
uint64_t fingerprint_kernel(Job *job, const CompiledKernel *kernel, const char *function);

#endif
