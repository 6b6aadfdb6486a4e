// The passes, which take a kernel from the front end's operations to those that lowering knows. Each has its own file.
#ifndef TILECAST_COMPILER_PASSES_PASSES_H
#define TILECAST_COMPILER_PASSES_PASSES_H

#include "compiler/analysis/origins.h"
#include "compiler/ir/builder.h"
#include "compiler/layout/cost.h"

// Runs them all, and gives the dump that the request asks for or null.
const char *run_passes(Job *job, Kernel *kernel);

void await_predecessor(Job *job, Kernel *kernel);
void carry_distances(Job *job, Kernel *kernel);
void remove_dead_code(Job *job, Kernel *kernel);
void check_waits(Job *job, Kernel *kernel);

// These need the facts. After the last of them, every value has its facts again.
void check_dividends(Job *job, Kernel *kernel);
void note_obstacles(Job *job, Kernel *kernel);
void specialize_loops(Job *job, Kernel *kernel);
void pipeline_loads(Job *job, Kernel *kernel);
void keep_operands_resident(Job *job, Kernel *kernel);
void store_boxes(Job *job, Kernel *kernel);
void plan_products(Job *job, Kernel *kernel);

void mark_crowded_reductions(Job *job, Kernel *kernel);
// Gives every spread tile a layout, with an OP_CONVERT wherever two meet.
void assign_layouts(Job *job, Kernel *kernel);

// These need the layouts.
void release_early(Job *job, Kernel *kernel);
void hoist_loads(Job *job, Kernel *kernel);
void share_changing_values(Job *job, Kernel *kernel);
void order_accesses(Job *job, Kernel *kernel);
void unroll_streams(Job *job, Kernel *kernel);
void measure_pressure(Job *job, Kernel *kernel);
void limit_size(Job *job, Kernel *kernel);
void write_remarks(Job *job, Kernel *kernel);

// What several passes share.

// By value, whether it becomes an operand of a product.
bool *values_feeding_products(Arena *arena, const Kernel *kernel, bool left_only);
// Follows an operand back through transpositions, and says whether they add up to one.
const Op *source_of(const Value *value, bool *transposed);
Engine engine_of(const Kernel *kernel, const Op *dot);
Value *hold_buffer(Builder *builder, int bytes);
// Renumbers an mma's depth, and unless `keep_result` its rows and columns, to suit operands that are widened.
void shift_fragments(const Kernel *kernel, Op *dot, bool keep_result);
// Turns the matrix for a tile that is widened, so that it runs along the same axis as the tile's source.
void follow_narrow_source(const Kernel *kernel, const Value *tile, Matrix *matrix);
// Adds a loop whose products are planned, and lets them run on into the next iteration if they can.
void add_overlapping_loop(Builder builder, Op *loop);
// Whether the operation's code surely has a barrier of the whole block. Needs the layouts.
bool has_barrier(const Kernel *kernel, const Op *op);

#endif
