// Prints the compiler's remarks, for `build` and `compile`.
#ifndef TILECAST_CLI_REMARKS_H
#define TILECAST_CLI_REMARKS_H

#include "build/build.h"

// To standard output, in the order of the source.
void print_remarks(Arena *arena, const KernelRemarks *remarks);
// Those of each distinct compilation of a compiled plan, with its registers and spills.
void print_plan_remarks(Arena *arena, const Plan *plan);

#endif
