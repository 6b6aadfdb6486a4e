// The passes that decide where a kernel's tiles live.
#ifndef TILECAST_COMPILER_PASSES_PASSES_H
#define TILECAST_COMPILER_PASSES_PASSES_H

#include "compiler/analysis/origins.h"
#include "compiler/ir/builder.h"
#include "compiler/layout/cost.h"

// Runs all the passes.
void plan_kernel(Job *job, Kernel *kernel);

void remove_dead_code(Job *job, Kernel *kernel);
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

// Adds barriers where tile code reads or overwrites global memory that other threads of its block have just touched.
void order_accesses(Job *job, Kernel *kernel);

// Fails if a thread would have too many instructions. Needs the layouts.
void limit_size(Job *job, const Kernel *kernel);

#endif
