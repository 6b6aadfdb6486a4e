// What the compiler tells an author about the speed of a kernel. All of these do nothing unless the request asks.
#ifndef TILECAST_COMPILER_PASSES_REMARKS_H
#define TILECAST_COMPILER_PASSES_REMARKS_H

#include "compiler/passes/passes.h"

// Unless the kernel has that remark already.
__attribute__((format(printf, 4, 5))) void add_remark(Arena *arena, const Kernel *kernel, Location at,
                                                      const char *format, ...);
// For a pass that has pipelined a loop. `most` is the loop's iterations, where they are known.
void remark_on_stages(Arena *arena, const Kernel *kernel, Op *loop, int stages, int stage_bytes, int64_t most);

#endif
