// Rings of buffers through which the copy engine feeds a loop, as in lib/pipeline.tl. Each of the loop's descriptor
// loads has one. Both sides count their own steps for as long as the block lives, so loops can share a ring in turn.
#ifndef TILECAST_COMPILER_PASSES_RINGS_H
#define TILECAST_COMPILER_PASSES_RINGS_H

#include "compiler/ir/matrix.h"
#include "compiler/passes/lead.h"

// What stays free beside buffers that outlast their loop: the largest exchange, and the small allocations.
enum { SMALL_BYTES = 3 * 1024, EPILOGUE_BYTES = 32 * 1024 + SMALL_BYTES };

typedef struct {
  int number, stages, bytes;
  const Op *loop;  // The latest that took it.
  Value *barriers; // One for each stage that says it is full, and then one for each that says it is empty.
  Value *buffers;
} Ring;
typedef VECTOR(Ring *) Rings;

typedef struct {
  Op *load;
  const Matrix *matrix;
  int offset;    // In a stage's buffer.
  Ring *ring;    // If the copy engine makes it.
  Region refill; // What starts a later iteration's copy, unless another partition does.
} Copy;
typedef VECTOR(Copy) Copies;

// Whether the copy engine can make this load or store.
bool engine_can_serve(const Kernel *kernel, const Op *access);
// The loop's loads that can run ahead, as `cp.async` or else by the copy engine. The engine takes all of them or none.
Copies find_copies(const Ahead *ahead, const bool *feeds_product, bool by_engine);
// What the buffers that the compiler holds may take.
int64_t free_shared_bytes(Arena *arena, const Kernel *kernel);
int wanted_stages(const Kernel *kernel, const Op *loop);

// Gives each copy a ring of its own, and adds those that `rings` lacks.
void assign_rings(Builder *builder, Rings *rings, const Op *loop, Copies copies, int stages);
void build_barriers(Builder *builder, Ring *ring);
// One warp's part: it waits for an empty stage, and copies into it the `box`, which is a map and its coordinates.
void build_refill(Builder *builder, const Copy *copy, Values box);
// The same where `wanted` holds, which it may in one warp only.
void build_refill_if(Builder *builder, const Copy *copy, Values box, Value *wanted);
// The writer waits until all that it has copied has been read.
void build_drain(Builder *builder, const Ring *ring);
// Waits for the next stage and reads the load's result from it. Gives the barrier at which to release the stage.
Value *wait_and_read(Builder *builder, const Copy *copy);
// Whether the operation has a product that may read the loaded tile's buffer in place.
bool multiplies(const Op *op, const Value *loaded);
// Holds memory that the engine is to fill. `after_writes` says that the kernel may have written what it will read.
Value *hold_for_engine(Builder *builder, int bytes, bool after_writes);
// Whether the operation, or one within it, writes global memory.
bool has_writes(const Op *op);
// Turns the loads into waits and reads, and releases each stage after its last use.
void consume_rings(Builder builder, Op *loop, Copies copies);
// The load's result now comes from this buffer.
void read_from_buffer(Builder *builder, const Copy *copy, Value *buffer);

#endif
