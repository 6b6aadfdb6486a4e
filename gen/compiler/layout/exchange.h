// Plans how a tile moves between threads: where it lies in shared memory, which instructions move it, and at what cost.
#ifndef TILECAST_COMPILER_LAYOUT_EXCHANGE_H
#define TILECAST_COMPILER_LAYOUT_EXCHANGE_H

#include "compiler/ir/matrix.h"

// A cost is roughly a warp's time, in arithmetic instructions. Shared memory and the L1 cache serve 128 bytes a pass.
enum { PASS_COST = 3, SHUFFLE_COST = 1 + PASS_COST, BARRIER_COST = 60, PASS_BITS = 7, WIDEST_ACCESS = 16 };

// Each index bit contributes its offset, in elements, by exclusive or.
typedef struct {
  uint32_t offsets[MAX_TILE_BITS];
  uint32_t rounds; // Register bits that take turns with the memory.
  int size_bits;
} Placement;

// The last two are ldmatrix and stmatrix: each of up to four 8 x 16-byte matrices is one word in every lane.
typedef enum { MOVE_VECTOR, MOVE_MATRICES, MOVE_TRANSPOSED } MoveKind;

// What one instruction moves between a thread's registers and shared memory.
typedef struct {
  MoveKind kind;
  int bit_count, bits[PACKING_BITS]; // The index bits that number its elements.
  Layout addressing;                 // The element whose address a thread supplies.
  int cost;                          // Of all the instructions that the tile takes.
} Move;

Placement matrix_placement(const Matrix *matrix);
Move plan_move(const Target *target, const Placement *placement, Layout layout, int bytes, bool stores);

typedef struct {
  Layout from, to;
  int bytes, columns; // Of the widest element; how many tiles travel together.
} Conversion;

// The cheapest place for a tile that is written in one layout and read in another.
Placement place_exchange(const Target *target, Conversion conversion);
// The thread bits that supply another index bit afterwards.
uint32_t moved_bits(Conversion conversion);
// Whether shuffles, or a mere choice among registers, do worse than shared memory.
bool needs_exchange(const Target *target, Conversion conversion);
int conversion_cost(const Target *target, Conversion conversion);

#endif
