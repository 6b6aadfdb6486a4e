// How wide an access is in a layout, and what operations cost in it.
#ifndef TILECAST_COMPILER_LAYOUT_COST_H
#define TILECAST_COMPILER_LAYOUT_COST_H

#include "compiler/analysis/facts.h"
#include "compiler/layout/exchange.h"

// How an access would best be laid out.
typedef struct {
  int axis;        // The one along which addresses run, or -1 if there is none.
  int vector_bits; // The logarithm of the neighbours that one thread should hold.
} Coalescing;

Coalescing best_coalescing(const Op *access, int threads);
// The neighbours that each instruction of an access moves in a layout.
Coalescing coalescing_in(const Op *access, Layout layout);

int64_t access_cost(const Op *access, Layout layout);
// What a load adds to that where the kernel has little else to do, as in a reduction.
int64_t waiting_cost(const Op *load, Layout layout);
int64_t operation_cost(const Kernel *kernel, const Op *op, Layout layout);
// Of converting `value` between two layouts.
int64_t change_cost(const Kernel *kernel, const Value *value, Layout from, Layout to);

#endif
