// What the choice of layouts leaves for the rewriting that applies it.
#ifndef TILECAST_COMPILER_PASSES_ASSIGN_H
#define TILECAST_COMPILER_PASSES_ASSIGN_H

#include "compiler/passes/passes.h"

typedef struct Tile Tile;

// A tile of a group that is made in this layout, or wanted in it.
typedef struct {
  const Tile *tile;
  Layout layout;
  bool made;
} Wish;

typedef struct {
  Op *op;
  int weight; // How often it runs, by guess.
} Work;

typedef struct {
  Layout layout;
  Value *value; // The tile in that layout, once it is made.
} Request;

struct Tile {
  Value *value;
  bool flexible;
  int weight;
  VECTOR(Request) requests;
  Ops transpositions;
  Tile *parent;      // Toward the tile that stands for its group. The rest belongs to that tile.
  VECTOR(Work) work; // The operations that work in the group's layout if they can.
  int last_use;
  Layout layout;
  VECTOR(Wish) wishes;
  bool chosen, has_fixed_source;
};

typedef struct {
  Tile *tile;
  Layout layout;
} Pending;

typedef struct {
  Builder builder;
  Tile *tiles;
  VECTOR(Pending) pending;
  int position;
} Assigner;

static inline Tile *tile_of(const Assigner *assigner, const Value *value) {
  return &assigner->tiles[value->id];
}

Tile *group_of(Tile *tile);
// The layout in which an operation that works in `layout` takes an operand.
Layout operand_layout(const Assigner *assigner, const Op *op, size_t index, Layout layout);
Layout result_layout(const Assigner *assigner, const Op *op, const Value *result);
Request *find_request(const Tile *tile, Layout layout);

void apply_layouts(Assigner *assigner, Region *region);

#endif
