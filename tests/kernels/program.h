// Random tile programs. Each is written as a template and, step by step, evaluated with plain loops.
#ifndef TILECAST_TESTS_PROGRAM_H
#define TILECAST_TESTS_PROGRAM_H

#include "rig.h"

enum { INPUT_SIZE = 1 << 14 };

// The kernel reads `source` (i32) and `bytes` (i8), which hold the same numbers, and writes the start of `result`.
typedef struct {
  Text text;
  int warps;
  VECTOR(int32_t) expected;
} Sample;

Sample random_program(Arena *arena, uint64_t seed, const int8_t input[INPUT_SIZE]);

#endif
