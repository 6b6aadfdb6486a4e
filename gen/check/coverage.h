// Which lines and loops of a subject's kernels have run on the simulator, in runs whose results were right.
#ifndef TILECAST_CHECK_COVERAGE_H
#define TILECAST_CHECK_COVERAGE_H

#include "runner/trial.h"

// Start one as `Coverage coverage = {arena}`. Variants that share a module share its marks.
typedef struct {
  Arena *arena;
  TracedModules modules;
  size_t additions; // How many runs have brought something new.
} Coverage;

typedef VECTOR(uint32_t) ModuleIndices;

// Takes in the trial's latest run, and adds its modules to `launched`. Returns whether anything in it was new.
bool add_coverage(Coverage *coverage, const Trial *trial, ModuleIndices *launched);

// What a variant's runs have left untried, as phrases such as "the loop at norm.tl:9 never ran twice".
Strings describe_gaps(Arena *arena, const Coverage *coverage, const Session *session, const Subject *subject,
                      const char *variant, ModuleIndices launched);

#endif
