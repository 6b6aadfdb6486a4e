// Changes a tile's layout: by choosing among registers if it can, by shuffles if each warp has what it needs, and
// through shared memory otherwise.
#include "lower/lowering.h"

enum { BANK_ROW_BITS = 7, MOST_EXCHANGE_BYTES = 32 * 1024, FEW_SHUFFLES = 8 };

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

static void place_bit(Placement *placement, int bit) {
  if (bit != NO_BIT && !placement->offsets[bit] && !(placement->rounds >> bit & 1))
    placement->offsets[bit] = 1U << placement->size_bits++;
}

// The writers' lanes get neighbouring banks. A reading lane that would land in the same banks as another also flips a
// bank bit that no reading lane uses.
static void avoid_bank_conflicts(Placement *placement, Layout to, int bytes) {
  int first = __builtin_popcount(placement->vector), end = BANK_ROW_BITS - log2_floor(bytes);
  int lanes = end - first < LANE_BITS ? end - first : LANE_BITS;
  uint32_t unused = (1U << end) - (1U << first);
  for (int lane = 0; lane < lanes; lane++)
    if (to.threads[lane] != NO_BIT) unused &= ~placement->offsets[to.threads[lane]];
  for (int lane = 0; lane < lanes && unused; lane++) {
    if (to.threads[lane] == NO_BIT || !(placement->offsets[to.threads[lane]] >> end)) continue;
    uint32_t bank = 1U << log2_floor(unused);
    placement->offsets[to.threads[lane]] |= bank;
    unused &= ~bank;
  }
}

static Placement place(Layout from, Layout to, int bytes, int total_bytes) {
  Placement placement = {0};
  uint32_t common = from.registers & to.registers, all = from.registers;
  for (int i = 0; i < THREAD_BITS; i++) all |= from.threads[i] == NO_BIT ? 0 : 1U << from.threads[i];
  for (; common && bytes << placement.size_bits < WIDEST_ACCESS; common &= common - 1) {
    placement.vector |= common & -common;
    place_bit(&placement, __builtin_ctz(common));
  }
  for (; common && (size_t)total_bytes << __builtin_popcount(all & ~placement.rounds) > MOST_EXCHANGE_BYTES;
       common &= ~placement.rounds)
    placement.rounds |= 1U << log2_floor(common);
  for (int lane = 0; lane < LANE_BITS; lane++) place_bit(&placement, from.threads[lane]);
  for (; all; all &= all - 1) place_bit(&placement, __builtin_ctz(all));
  avoid_bank_conflicts(&placement, to, bytes);
  return placement;
}

Addresses addresses_in(Lowering *self, const Placement *placement, Layout layout, Register memory, int bytes) {
  uint32_t images[THREAD_BITS], varying = 0;
  for (int i = 0; i < THREAD_BITS; i++)
    varying |= images[i] = layout.threads[i] == NO_BIT ? 0 : placement->offsets[layout.threads[i]] * bytes;
  return (Addresses){placement, memory, map_thread(self, images), bytes, varying};
}

// Bits that the thread leaves alone are added, so that they become the instruction's own offset.
Register address_of(Lowering *self, Addresses addresses, uint32_t index) {
  uint32_t offset = 0;
  for (; index; index &= index - 1) offset ^= addresses.placement->offsets[__builtin_ctz(index)] * addresses.bytes;
  Register mixed = LLVMBuildXor(self->builder, addresses.own, int32(self, offset & addresses.varying), "");
  return move_bytes(self, move_bytes(self, addresses.memory, mixed), int32(self, offset & ~addresses.varying));
}

void move_column(Lowering *self, const Placement *placement, uint32_t round, Tiles tiles, int column, Register memory,
                 bool stores) {
  Layout layout = tiles.layout, inside = {placement->vector};
  Access access = {SPACE_SHARED, tiles.elements[column], held_by(inside),
                   .mask = stores ? is_first_copy(self, layout) : always(self)};
  Addresses addresses = addresses_in(self, placement, layout, memory, element_bytes(access.element));
  Register values[WIDEST_ACCESS], *registers = tiles.columns[column];
  for (int number = 0; number < held_by(layout); number++) {
    uint32_t index = index_of_register(layout, number);
    if (index & placement->vector || (index & placement->rounds) != round) continue;
    access.pointer = address_of(self, addresses, index);
    if (!stores) load_vector(self, access, values);
    for (int i = 0; i < access.count; i++) {
      Register *held = &registers[register_of_index(layout, (int)index | index_of_register(inside, i))];
      *(stores ? &values[i] : held) = stores ? *held : values[i];
    }
    if (stores) store_vector(self, access, values);
  }
}

Tiles exchange_tiles(Lowering *self, Tiles tiles, Layout layout) {
  int widest = 1;
  for (int column = 0; column < tiles.count; column++)
    if (element_bytes(tiles.elements[column]) > widest) widest = element_bytes(tiles.elements[column]);
  Placement placement = place(tiles.layout, layout, widest, widest * tiles.count);
  Tiles result = new_tiles(self, tiles, layout);
  Layout rounds = {placement.rounds};
  int64_t column_bytes = (int64_t)widest << placement.size_bits;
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
  Register clear = fetch(self, source, index, open - bit), set = fetch(self, source, index | bit, open - bit);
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
  uint32_t moved = 0, open = from.registers & ~layout.registers;
  for (int i = 0; i < THREAD_BITS; i++)
    moved |= (uint32_t)(from.threads[i] != NO_BIT && from.threads[i] != layout.threads[i]) << i;
  int choices = 1 << __builtin_popcount(open);
  if (moved >= WARP_SIZE || (moved && choices > 2 && choices * held_by(layout) > FEW_SHUFFLES))
    return exchange_tiles(self, tiles, layout);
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
