// Decides whether two accesses can reach one address from different threads of a block.
#ifndef TILECAST_COMPILER_ANALYSIS_ADDRESSES_H
#define TILECAST_COMPILER_ANALYSIS_ADDRESSES_H

#include "compiler/analysis/facts.h"

typedef enum {
  MEET_NEVER,      // No address is in both.
  MEET_SAME_INDEX, // An address that is in both has the same index in both tiles.
  MEET_ANYWHERE,
} Meeting;

typedef struct Addresses Addresses;

// Needs the facts and the layouts.
Addresses *analyse_addresses(Arena *arena, const Kernel *kernel);

// Of two tiles of pointers. Since `earlier` was used, loops of depth `repeated` and deeper may have begun another
// iteration, so what they define may have changed. The outermost loop has depth 1.
Meeting meeting_of(Addresses *addresses, const Value *earlier, const Value *later, int repeated);

#endif
