// Where a tile's elements live.
//
// A spread tile has a power-of-two size, so an element's row-major index is a string of bits. A layout says which of
// those bits each bit of the thread number supplies; the register number supplies the rest, in rising order. This is
// a linear layout (arXiv 2505.23819) whose matrix is a permutation, which covers coalesced accesses, the results of
// reductions and tensor-core fragments alike. A reshape changes nothing, and a transposition only renames bits.
#ifndef TILECAST_COMPILER_IR_LAYOUT_H
#define TILECAST_COMPILER_IR_LAYOUT_H

#include "compiler/ir/type.h"

enum { WARP_SIZE = 32, LANE_BITS = 5, THREAD_BITS = 10, MOST_REGISTERS = 4096, NO_BIT = -1, PACKING_BITS = 4 };

typedef struct {
  uint32_t registers;       // The index bits that vary inside a thread.
  int threads[THREAD_BITS]; // The lane's bits, then the warp's. Threads that differ only in NO_BIT hold copies.
  // Register bits as instructions group them, starting with those inside a word. It is advice, and no part of equality.
  int packing[PACKING_BITS];
} Layout;

// For each index bit of one tile, the bit that it is in another, or NO_BIT.
typedef struct {
  int to[MAX_TILE_BITS];
} BitMap;

// Every thread holds every element in row-major order: the layout of scalars and register tiles.
Layout private_layout(Type type);
// Threads take the bits of `fastest_axis` above the lowest `vector_bits`, then those of the other axes from the last.
Layout blocked_layout(Shape shape, int fastest_axis, int vector_bits, int threads);
// Row t belongs to thread t.
Layout row_per_thread_layout(Shape shape);
Layout map_layout(Layout layout, BitMap map);
bool same_layout(Layout first, Layout second);
// The first in the order of packing among `bits`, which are registers; NO_BIT if there is none.
int first_packed(Layout layout, uint32_t bits);
uint32_t lane_bits(Layout layout);
void give_to_thread(Layout *layout, int thread_bit, int bit);
// Which bit of the thread number supplies index bit `bit`, or NO_BIT.
int thread_bit_of(Layout layout, int bit);
// The bits of the thread number that only make copies.
uint32_t copy_bits(Layout layout, int threads);

uint32_t axis_bits(Shape shape, int axis);
// From `large` to `small`, which has the same rank and a size of 1 on some axes.
BitMap narrowing_map(Shape large, Shape small);
// From a transposed tile back to its source, where axis i of the former is axis order[i] of the latter.
BitMap untransposing_map(Shape source, const int *order);

// Between register numbers and the part of an element's index that they supply.
int index_of_register(Layout layout, int number);
int register_of_index(Layout layout, int index);
int register_count(Type type, Layout layout);
static inline int held_by(Layout layout) {
  return 1 << __builtin_popcount(layout.registers);
}
const char *describe_layout(Arena *arena, Layout layout);

#endif
