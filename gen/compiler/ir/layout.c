// The algebra of layouts.
#include "compiler/ir/layout.h"

#include "support/text.h"

static Layout in_registers(uint32_t bits) {
  Layout layout = {bits};
  for (int i = 0; i < THREAD_BITS; i++)
    layout.threads[i] = NO_BIT;
  for (int i = 0; i < PACKING_BITS; i++)
    layout.packing[i] = NO_BIT;
  return layout;
}

Layout private_layout(Type type) {
  return in_registers(type.local ? UINT32_MAX : (uint32_t)element_count(type.shape) - 1);
}

// In [4, 8], axis 0 has the bits 0b11000 and axis 1 the bits 0b00111.
uint32_t axis_bits(Shape shape, int axis) {
  return (shape.sizes[axis] - 1) * axis_stride(shape, axis);
}

void give_to_thread(Layout *layout, int thread_bit, int bit) {
  layout->threads[thread_bit] = bit;
  layout->registers &= ~(1U << bit);
}

// Hands `bits`, lowest first, to the thread bits from `*next` up to `end`.
static void spread_bits(Layout *layout, uint32_t bits, int *next, int end) {
  for (; bits && *next < end; bits &= bits - 1)
    give_to_thread(layout, (*next)++, __builtin_ctz(bits));
}

// [512] with 2 vector bits and 128 threads: registers supply bits 0 and 1, lanes 2 to 6, and warps 7 and 8.
Layout blocked_layout(Shape shape, int fastest_axis, int vector_bits, int threads) {
  Layout layout = in_registers(element_count(shape) - 1);
  uint32_t fastest = axis_bits(shape, fastest_axis);
  int next = 0;
  spread_bits(&layout, fastest & fastest << vector_bits, &next, log2_floor(threads));
  spread_bits(&layout, layout.registers & ~fastest, &next, log2_floor(threads));
  for (int i = 0; fastest && i < vector_bits && i < PACKING_BITS; i++)
    layout.packing[i] = __builtin_ctz(fastest) + i;
  return layout;
}

Layout row_per_thread_layout(Shape shape) {
  Layout layout = in_registers(element_count(shape) - 1);
  int next = 0;
  spread_bits(&layout, axis_bits(shape, 0), &next, THREAD_BITS);
  return layout;
}

Layout map_layout(Layout layout, BitMap map) {
  Layout result = in_registers(0);
  for (int bit = 0; bit < MAX_TILE_BITS; bit++)
    if (layout.registers >> bit & 1 && map.to[bit] != NO_BIT) result.registers |= 1U << map.to[bit];
  for (int i = 0; i < THREAD_BITS; i++)
    if (layout.threads[i] != NO_BIT) result.threads[i] = map.to[layout.threads[i]];
  for (int i = 0; i < PACKING_BITS; i++)
    if (layout.packing[i] != NO_BIT && layout.registers >> layout.packing[i] & 1)
      result.packing[i] = map.to[layout.packing[i]];
  return result;
}

bool same_layout(Layout first, Layout second) {
  return first.registers == second.registers && memcmp(first.threads, second.threads, sizeof first.threads) == 0;
}

int first_packed(Layout layout, uint32_t bits) {
  for (int i = 0; i < PACKING_BITS; i++)
    if (layout.packing[i] != NO_BIT && bits >> layout.packing[i] & 1) return layout.packing[i];
  return bits ? __builtin_ctz(bits) : NO_BIT;
}

uint32_t lane_bits(Layout layout) {
  uint32_t bits = 0;
  for (int lane = 0; lane < LANE_BITS; lane++)
    bits |= layout.threads[lane] == NO_BIT ? 0 : 1U << layout.threads[lane];
  return bits;
}

int thread_bit_of(Layout layout, int bit) {
  for (int i = 0; i < THREAD_BITS; i++)
    if (layout.threads[i] == bit) return i;
  return NO_BIT;
}

uint32_t copy_bits(Layout layout, int threads) {
  uint32_t bits = 0;
  for (int i = 0; 1 << i < threads; i++)
    bits |= (uint32_t)(layout.threads[i] == NO_BIT) << i;
  return bits;
}

static void map_axis(BitMap *map, Shape from, int from_axis, Shape to, int to_axis) {
  int first = log2_floor(axis_stride(from, from_axis));
  int target = log2_floor(axis_stride(to, to_axis));
  for (int bit = 0; 1 << bit < from.sizes[from_axis]; bit++)
    map->to[first + bit] = to.sizes[to_axis] == 1 ? NO_BIT : target + bit;
}

// From [4, 8] to [4, 1], the column's bits 0 to 2 go nowhere, and the row's bits 3 and 4 become 0 and 1.
BitMap narrowing_map(Shape large, Shape small) {
  BitMap map = {0};
  for (int axis = 0; axis < large.rank; axis++)
    map_axis(&map, large, axis, small, axis);
  return map;
}

// Transposing [4, 8] gives [8, 4]. Its bits 0 and 1 are the source's 3 and 4, and its bits 2 to 4 the source's 0 to 2.
BitMap untransposing_map(Shape source, const int *order) {
  Shape transposed = source;
  for (int axis = 0; axis < source.rank; axis++)
    transposed.sizes[axis] = source.sizes[order[axis]];
  BitMap map = {0};
  for (int axis = 0; axis < source.rank; axis++)
    map_axis(&map, transposed, axis, source, order[axis]);
  return map;
}

// If registers supply the index bits 0 and 5, the registers 0 to 3 hold the indices 0, 1, 32 and 33.
int index_of_register(Layout layout, int number) {
  uint32_t index = 0;
  for (uint32_t bits = layout.registers; number; bits &= bits - 1, number >>= 1)
    if (number & 1) index |= bits & -bits;
  return (int)index;
}

int register_of_index(Layout layout, int index) {
  int number = 0;
  for (uint32_t bits = index & layout.registers; bits; bits &= bits - 1)
    number |= 1 << __builtin_popcount(layout.registers & ((bits & -bits) - 1));
  return number;
}

int register_count(Type type, Layout layout) {
  return type.local ? element_count(type.shape) : held_by(layout);
}

const char *describe_layout(Arena *arena, Layout layout) {
  Text text = {arena};
  int used = THREAD_BITS;
  while (used > LANE_BITS && layout.threads[used - 1] == NO_BIT)
    used--;
  for (int i = 0; i < used; i++) {
    if (i == 0)
      text_append(&text, "lanes ");
    else
      text_append(&text, i == LANE_BITS ? " warps " : ",");
    if (layout.threads[i] == NO_BIT)
      text_append(&text, "-");
    else
      text_format(&text, "%d", layout.threads[i]);
  }
  return text.data;
}
