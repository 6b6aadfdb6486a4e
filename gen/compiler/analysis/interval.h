// The least and the greatest value that an integer can have.
#ifndef TILECAST_COMPILER_ANALYSIS_INTERVAL_H
#define TILECAST_COMPILER_ANALYSIS_INTERVAL_H

#include "compiler/ir/ir.h"

typedef struct {
  __int128 lowest, highest;
} Interval;

// What may be taken for granted. Intervals under a presumption prove nothing: they say where a check would pass.
enum {
  PRESUME_NOTHING = 0,
  PRESUME_SMALL = 1,    // Program ids, loop counters and parameters are small.
  PRESUME_FITTING = 2,  // No result is too large for its type.
  PRESUME_POSITIVE = 4, // No parameter or divisor is negative.
};
typedef int Presumption;

// All values of a type. Floats and pointers get those of an int64, which nothing reads.
Interval whole_interval(Type type);
Interval join_intervals(Interval first, Interval second);
// For a loop's variable that has been in `known` and now gets `next`. Each end moves at most twice.
Interval widen_interval(Interval known, Interval next, Type type, Presumption presumption);
// Of a result of `op`, from the facts of its operands.
Interval result_interval(const Kernel *kernel, const Op *op, Type type, Presumption presumption);
// Of a value that has no facts yet, judged by the last few operations that lead to it.
Interval estimate_interval(const Kernel *kernel, const Value *value);

#endif
