// From IR with layouts to PTX, through LLVM.
#ifndef TILECAST_COMPILER_NVPTX_LOWER_H
#define TILECAST_COMPILER_NVPTX_LOWER_H

#include "compiler/ir/ir.h"

// Sets the PTX, the shared memory and, if the request keeps it, the LLVM text of `compiled`.
// False if the kernel needs more shared memory than the target has; `compiled` then says how much.
bool generate_ptx(Job *job, const Kernel *kernel, CompiledKernel *compiled);

#endif
