// The passes that decide where a kernel's tiles live.
#ifndef TILECAST_LAYOUT_PASSES_H
#define TILECAST_LAYOUT_PASSES_H

#include "ir/builder.h"
#include "ir/exchange.h"
#include "layout/facts.h"

// Runs all the passes.
void plan_kernel(Job *job, Kernel *kernel);

void carry_distances(Job *job, Kernel *kernel);

// Adds an OP_CHECK_SIGN before some divisions, so that their results keep their runs. Needs the facts, and renews them.
void check_dividends(Job *job, Kernel *kernel);

// Makes loops copy the operands of their matrix products ahead of time. Needs the facts.
void pipeline_loads(Job *job, Kernel *kernel);
void plan_products(Job *job, Kernel *kernel);

// Adds a loop whose products are planned, and lets them run on from turn to turn if they can.
void add_overlapping_loop(Builder builder, Op *loop);

// For those passes: which values become operands of a product, and the steps that a buffer goes through.
bool *values_feeding_products(Arena *arena, const Kernel *kernel, bool left_only);
Value *hold_buffer(Builder *builder, int bytes);
void publish_buffers(Builder *builder, bool stored_for_wgmma);
Op *add_ptx(Builder *builder, const char *text);

// Gives every spread tile a layout, with an OP_CONVERT wherever two meet. Needs the facts.
void assign_layouts(Job *job, Kernel *kernel);

// Whether the operation's code surely has a barrier of the whole block. Needs the layouts.
bool has_barrier(const Kernel *kernel, const Op *op);

// Moves loads ahead of barriers. Needs the layouts.
void hoist_loads(Job *job, Kernel *kernel);

// By value, a bit for each tensor that an address may point into. One that is made from a number has UNKNOWN_ORIGIN.
typedef uint64_t Origins;
#define UNKNOWN_ORIGIN (1ULL << 63)
Origins parameter_origin(size_t index);
const Origins *trace_origins(Arena *arena, const Kernel *kernel);

// Adds barriers where tile code reads or overwrites global memory that other threads of its block have just touched.
void order_accesses(Job *job, Kernel *kernel);

// Fails if a thread would have too many instructions. Needs the layouts.
void limit_size(Job *job, const Kernel *kernel);

// How an access would best be laid out.
typedef struct {
  int axis;        // The one along which addresses run, or -1 if there is none.
  int vector_bits; // The logarithm of the neighbours that one thread should hold.
} Coalescing;

Coalescing best_coalescing(const Op *access, int threads);
// The neighbours that each instruction of an access moves in a layout.
Coalescing coalescing_in(const Op *access, Layout layout);

int64_t access_cost(const Op *access, Layout layout);
int64_t operation_cost(const Kernel *kernel, const Op *op, Layout layout);
// Of converting `value` between two layouts.
int64_t change_cost(const Kernel *kernel, const Value *value, Layout from, Layout to);

#endif
