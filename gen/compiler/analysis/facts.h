// What is known of the integers and addresses in a value. It decides how wide an access can be.
#ifndef TILECAST_COMPILER_ANALYSIS_FACTS_H
#define TILECAST_COMPILER_ANALYSIS_FACTS_H

#include "compiler/analysis/interval.h"

// Each is the logarithm of a power of two. Runs are aligned to their own length, and each fact holds on every line
// along the axis. For example, [8, 9, 10, 11, 24, 25, 26, 27] has runs of 4 that start at multiples of 8: contiguity 2,
// divisibility 3 and constancy 0.
//
// A 32-bit integer may wrap in the middle of a run, and keeps that jump when it is widened. So a run is exact only over
// the lesser of its contiguity and its divisibility, which is also all that a vector access can use.
typedef struct {
  int contiguity;   // Runs this long count up by one element, modulo 2^32.
  int divisibility; // The first value of each such run is a multiple of this, in bytes for a pointer.
  int constancy;    // Runs this long hold one value.
  int reach;        // Runs of up to this length may count up, for all that is known. It is at least the contiguity.
} AxisFacts;

struct Facts {
  AxisFacts axes[MAX_RANK];
  int divisibility; // Of every element.
  Interval interval;
};

enum { ANY_DIVISOR = 40 }; // The divisibility of zero.

static inline int least(int first, int second) {
  return first < second ? first : second;
}
static inline int most(int first, int second) {
  return first > second ? first : second;
}
static inline int trailing_zeros(int64_t number) {
  return number ? least(__builtin_ctzll(number), ANY_DIVISOR) : ANY_DIVISOR;
}

// These set `facts` on every value.
void infer_facts(Job *job, Kernel *kernel);
void infer_facts_presuming(Job *job, Kernel *kernel, Presumption presumption);

// What an OP_HINT adds to the facts of its operand. `hints` are all those of the kernel.
Facts hinted_facts(const Op *hint, Ops hints);

// The logarithm of the runs over which a quotient is constant and a remainder counts up, if no dividend is negative.
int division_run(const Op *division, int axis);

// The logarithm of how many neighbours along `axis` one instruction of a load or store could move, given the registers.
int widest_access(const Op *access, int axis);

// The index bits of a spread tile that make no difference to an element.
uint32_t constant_bits(const Value *value);

#endif
