// Changes a tile's layout: by choosing among registers if it can, by shuffles if each warp has what it needs, and
// through shared memory otherwise.
#include "compiler/nvptx/lowering.h"

Tiles new_tiles(Lowering *self, Tiles like, Layout layout) {
  Tiles tiles = {layout, like.count, like.elements, NEW_ARRAY(self->arena, Register *, like.count)};
  for (int column = 0; column < tiles.count; column++)
    tiles.columns[column] = NEW_ARRAY(self->arena, Register, held_by(layout));
  return tiles;
}

Tiles tiles_of(Lowering *self, Values values) {
  Element *elements = NEW_ARRAY(self->arena, Element, values.count);
  Tiles tiles = {values.items[0]->layout, (int)values.count, elements,
                 NEW_ARRAY(self->arena, Register *, values.count)};
  for (int column = 0; column < tiles.count; column++) {
    elements[column] = values.items[column]->type.element;
    tiles.columns[column] = registers_of(self, values.items[column]);
  }
  return tiles;
}

static Conversion conversion_of(Tiles tiles, Layout layout) {
  Conversion conversion = {tiles.layout, layout, 1, tiles.count};
  for (int column = 0; column < tiles.count; column++)
    if (element_bytes(tiles.elements[column]) > conversion.bytes)
      conversion.bytes = element_bytes(tiles.elements[column]);
  return conversion;
}

Tiles exchange_tiles(Lowering *self, Tiles tiles, Layout layout) {
  Conversion conversion = conversion_of(tiles, layout);
  Placement placement = place_exchange(self->kernel->request->target, conversion);
  Tiles result = new_tiles(self, tiles, layout);
  Layout rounds = {placement.rounds};
  int64_t column_bytes = (int64_t)conversion.bytes << placement.size_bits;
  for (int round = 0; round < held_by(rounds); round++) {
    Register memory = scratch_memory(self, column_bytes * tiles.count, WIDEST_ACCESS);
    for (int stores = 1; stores >= 0; stores--) {
      for (int column = 0; column < tiles.count; column++)
        move_column(self, &placement, index_of_register(rounds, round), stores ? tiles : result, column,
                    move_bytes(self, memory, int32(self, column * column_bytes)), stores);
      if (stores) barrier(self);
    }
  }
  return result;
}

typedef struct {
  Layout from, to;
  const Register *registers;
  Element element;
  Register lane; // The one to read from, or null for this one.
} Fetch;

// The element with this index, where each of the `open` bits is what the thread supplies in the new layout.
static Register fetch(Lowering *self, const Fetch *source, uint32_t index, uint32_t open) {
  if (!open) {
    Register value = source->registers[register_of_index(source->from, (int)index)];
    return source->lane ? shuffle(self, "idx", value, source->element, source->lane) : value;
  }
  uint32_t bit = open & -open;
  Register clear = fetch(self, source, index, open - bit);
  Register set = fetch(self, source, index | bit, open - bit);
  return LLVMBuildSelect(self->builder, any_thread_bit(self, 1U << thread_bit_of(source->to, __builtin_ctz(bit))), set,
                         clear, "");
}

static Register source_lane(Lowering *self, Layout from, Layout to, uint32_t index) {
  uint32_t images[THREAD_BITS] = {0}, fixed = 0;
  for (int lane = 0; lane < LANE_BITS; lane++) {
    int bit = from.threads[lane];
    if (bit == NO_BIT) continue;
    if (to.registers >> bit & 1)
      fixed |= (index >> bit & 1) << lane;
    else
      images[thread_bit_of(to, bit)] = 1U << lane;
  }
  return LLVMBuildOr(self->builder, map_thread(self, images), int32(self, fixed), "");
}

Tiles convert_tiles(Lowering *self, Tiles tiles, Layout layout) {
  Layout from = tiles.layout;
  Conversion conversion = conversion_of(tiles, layout);
  if (needs_exchange(self->kernel->request->target, conversion)) return exchange_tiles(self, tiles, layout);
  uint32_t moved = moved_bits(conversion);
  uint32_t open = from.registers & ~layout.registers;
  Tiles result = new_tiles(self, tiles, layout);
  for (int number = 0; number < held_by(layout); number++) {
    uint32_t index = index_of_register(layout, number);
    Register lane = moved ? source_lane(self, from, layout, index) : NULL;
    for (int column = 0; column < tiles.count; column++)
      result.columns[column][number] =
          fetch(self, &(Fetch){from, layout, tiles.columns[column], tiles.elements[column], lane}, index, open);
  }
  return result;
}
