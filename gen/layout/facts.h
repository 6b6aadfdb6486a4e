// What is known of the integers and addresses in a value. It decides how wide an access can be.
#ifndef TILECAST_LAYOUT_FACTS_H
#define TILECAST_LAYOUT_FACTS_H

#include "ir/ir.h"

// Each is the logarithm of a power of two. Runs are aligned to their own length.
typedef struct {
  int contiguity;   // Along the axis, runs this long count up by one element.
  int divisibility; // The first value of each such run is a multiple of this, in bytes for a pointer.
  int constancy;    // Runs this long hold one value.
} AxisFacts;

struct Facts {
  AxisFacts axes[MAX_RANK];
  int divisibility;    // Of every element.
  bool maybe_negative; // It comes from a subtraction or a negative number.
};

// Sets `facts` on every value.
void infer_facts(Job *job, Kernel *kernel);

// The logarithm of how many neighbours along `axis` one instruction of a load or store could move, given the registers.
int widest_access(const Op *access, int axis);

// The index bits of a spread tile that make no difference to an element.
uint32_t constant_bits(const Value *value);

#endif
