// Which tensors an address may point into.
#ifndef TILECAST_COMPILER_ANALYSIS_ORIGINS_H
#define TILECAST_COMPILER_ANALYSIS_ORIGINS_H

#include "compiler/ir/ir.h"

// By value, a bit for each tensor that an address may point into. One that is made from a number has UNKNOWN_ORIGIN.
typedef uint64_t Origins;
#define UNKNOWN_ORIGIN (1ULL << 63)
static inline bool may_meet(Origins first, Origins second) {
  return first && second && ((first | second) & UNKNOWN_ORIGIN || first & second);
}
Origins parameter_origin(size_t index);
const Origins *trace_origins(Arena *arena, const Kernel *kernel);
// All that the kernel stores to, or updates by atomics.
Origins written_origins(Arena *arena, const Kernel *kernel, const Origins *origins);

#endif
