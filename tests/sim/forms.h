// Families of instructions that the simulator is held to the GPU on.
//
// In `text`, each `<a|b|c>` multiplies the family by its choices, and `<=x|y|z>` follows the `<...>` before it.
// Every form reads per-thread inputs, three of a kind, named by the suffixes a, b and c:
//   %s %i %l     integers of 16, 32 and 64 bits     %n  small counts     %q  predicates
//   %f %g        f32 and f64                        %x %y  f16x2 and bf16x2     %u %v  their low halves
// and leaves its result in %P, %H, %R or %L (1, 16, 32 and 64 bits), which start as zero.
#ifndef TILECAST_TESTS_SIM_FORMS_H
#define TILECAST_TESTS_SIM_FORMS_H

#include <stddef.h>

typedef struct {
  const char *name, *text;
} Family;

extern const Family families[];
extern const size_t family_count;

#endif
