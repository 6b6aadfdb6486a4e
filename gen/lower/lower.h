// From IR with layouts to PTX, through LLVM.
#ifndef TILECAST_LOWER_LOWER_H
#define TILECAST_LOWER_LOWER_H

#include "ir/ir.h"

// Sets the PTX, the shared memory and, if the request keeps it, the LLVM text of `compiled`.
void generate_ptx(Job *job, const Kernel *kernel, CompiledKernel *compiled);

#endif
