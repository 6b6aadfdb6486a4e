// Reductions, scans and maps, which each run a region on elements.
//
// The first two work through the index bits of their axis one at a time: a register bit pairs two
// registers, a lane bit takes a shuffle, and warp bits are first brought into each warp through shared memory.
#include "compiler/nvptx/lowering.h"

enum { FEW_REGISTERS = 8 };

typedef struct {
  Lowering *self;
  const Op *op;
} Combiner;

// Sets register `to` of `result` to the combination of the others. `result` may be one of them.
static void combine(Combiner combiner, Tiles lower, int from_lower, Tiles upper, int from_upper, Tiles result, int to) {
  Lowering *self = combiner.self;
  const Region *region = combiner.op->regions[0];
  for (int column = 0; column < result.count; column++) {
    *define_registers(self, region->arguments.items[column]) = lower.columns[column][from_lower];
    *define_registers(self, region->arguments.items[result.count + column]) = upper.columns[column][from_upper];
  }
  lower_ops(self, (Ops){region->ops.items, region->ops.count - 1});
  const Op *exit = region->ops.items[region->ops.count - 1];
  for (int column = 0; column < result.count; column++)
    result.columns[column][to] = *operand_registers(self, exit, column);
  set_line(self, combiner.op->at);
}

static Tiles combine_all(Combiner combiner, Tiles lower, Tiles upper) {
  Tiles result = new_tiles(combiner.self, lower, lower.layout);
  for (int number = 0; number < held_by(lower.layout); number++)
    combine(combiner, lower, number, upper, number, result, number);
  return result;
}

static Layout without_bit(Layout layout, int bit) {
  int holder = thread_bit_of(layout, bit);
  if (holder != NO_BIT) layout.threads[holder] = NO_BIT;
  layout.registers &= ~(1U << bit);
  return layout;
}

// halves[0] gets the elements in which an index bit is clear and halves[1] their partners. Unless `ordered`, a lane may
// get them the other way round, which saves two selects.
static void split(Lowering *self, Tiles tiles, int bit, bool ordered, Tiles halves[2]) {
  int lane = thread_bit_of(tiles.layout, bit);
  for (int side = 0; side < 2; side++)
    halves[side] = new_tiles(self, tiles, without_bit(tiles.layout, bit));
  Register upper = lane != NO_BIT && ordered ? any_thread_bit(self, 1U << lane) : NULL;
  for (int column = 0; column < tiles.count; column++) {
    for (int number = 0; number < held_by(halves[0].layout); number++) {
      int index = index_of_register(halves[0].layout, number);
      Register pair[2] = {tiles.columns[column][register_of_index(tiles.layout, index)]};
      pair[1] = lane == NO_BIT ? tiles.columns[column][register_of_index(tiles.layout, index | 1 << bit)]
                               : shuffle(self, "bfly", pair[0], tiles.elements[column], int32(self, 1 << lane));
      for (int side = 0; side < 2; side++)
        halves[side].columns[column][number] =
            upper ? LLVMBuildSelect(self->builder, upper, pair[!side], pair[side], "") : pair[side];
    }
  }
}

// The layout with those of `bits` that warps hold moved into registers, or into spare lanes if registers grow many.
static Layout within_warps(Layout layout, uint32_t bits) {
  uint32_t moving = 0;
  for (int warp = LANE_BITS; warp < THREAD_BITS; warp++) {
    if (layout.threads[warp] == NO_BIT || !(bits >> layout.threads[warp] & 1)) continue;
    moving |= 1U << layout.threads[warp];
    layout.threads[warp] = NO_BIT;
  }
  bool crowded = held_by(layout) << __builtin_popcount(moving) > FEW_REGISTERS;
  for (int lane = 0; crowded && moving && lane < LANE_BITS; lane++)
    if (layout.threads[lane] == NO_BIT) {
      layout.threads[lane] = __builtin_ctz(moving);
      moving &= moving - 1;
    }
  layout.registers |= moving;
  return layout;
}

// One instruction reduces 32-bit integers over a whole warp. Copies among the lanes matter only to a sum or a parity.
static bool reduce_with_redux(Combiner combiner, Tiles *tiles, uint32_t bits) {
  static const char *const NAMES[OP_COUNT + 1] = {
      [OP_ADD] = "add", [OP_AND] = "and", [OP_OR] = "or", [OP_XOR] = "xor", [OP_MINIMUM] = "min", [OP_MAXIMUM] = "max"};
  Lowering *self = combiner.self;
  OpCode code = simple_combiner(combiner.op);
  Type type = {tiles->elements[0]};
  uint32_t lanes = lane_bits(tiles->layout);
  int needed = code == OP_ADD || code == OP_XOR ? LANE_BITS : 2;
  if (!NAMES[code] || !is_integer(type) || element_bytes(type.element) != 4 || lanes & ~bits ||
      __builtin_popcount(lanes) < needed)
    return false;
  const char *kind = is_signed(type) ? "s" : "u";
  if (code >= OP_AND && code <= OP_XOR) kind = "b";
  const char *text = arena_format(self->arena, "redux.sync.%s.%s32 $0, $1, -1;", NAMES[code], kind);
  Tiles result = new_tiles(self, *tiles, tiles->layout);
  for (int number = 0; number < held_by(result.layout); number++)
    call_ptx(self, text, "=r,r", false, &tiles->columns[0][number], &result.columns[0][number]);
  for (int lane = 0; lane < LANE_BITS; lane++)
    result.layout.threads[lane] = NO_BIT;
  *tiles = result;
  return true;
}

// Of two lanes, each keeps the half of the results that `kept` names and sends the other half.
static Tiles combine_halves(Combiner combiner, Tiles tiles, int lane, int kept) {
  Lowering *self = combiner.self;
  Tiles halves[2];
  split(self, tiles, kept, false, halves);
  Register upper = any_thread_bit(self, 1U << lane);
  Register *own = halves[0].columns[0];
  Register *other = halves[1].columns[0];
  for (int number = 0; number < held_by(halves[0].layout); number++) {
    Register sent = LLVMBuildSelect(self->builder, upper, own[number], other[number], "");
    own[number] = LLVMBuildSelect(self->builder, upper, other[number], own[number], "");
    other[number] = shuffle(self, "bfly", sent, tiles.elements[0], int32(self, 1 << lane));
  }
  halves[0].layout.threads[lane] = kept;
  return combine_all(combiner, halves[0], halves[1]);
}

static Tiles reduce_bit(Combiner combiner, Tiles tiles, int bit) {
  Tiles halves[2];
  split(combiner.self, tiles, bit, simple_combiner(combiner.op) == OP_COUNT, halves);
  return combine_all(combiner, halves[0], halves[1]);
}

// A combiner that may not commute pairs neighbours. Others start from the farthest lanes and warps, as in Triton.
static Tiles reduce_across_threads(Combiner combiner, Tiles tiles, uint32_t bits) {
  Layout reduced = reduced_layout(combiner.op, tiles.layout);
  for (bool crossed = false; bits;) {
    uint32_t in_lanes = bits & lane_bits(tiles.layout);
    uint32_t near = in_lanes | (bits & tiles.layout.registers);
    if (!near) {
      tiles = convert_tiles(combiner.self, tiles, within_warps(tiles.layout, bits));
      crossed = true;
    } else if (near == in_lanes && reduce_with_redux(combiner, &tiles, bits)) {
      bits -= in_lanes;
    } else {
      bool any_order = simple_combiner(combiner.op) != OP_COUNT;
      int bit = any_order ? log2_floor(near) : __builtin_ctz(near);
      int lane = thread_bit_of(tiles.layout, bit);
      int kept = crossed ? NO_BIT : reduced.threads[lane];
      tiles = kept == NO_BIT ? reduce_bit(combiner, tiles, bit) : combine_halves(combiner, tiles, lane, kept);
      bits -= 1U << bit;
    }
  }
  return tiles;
}

// A launch that fuses sums a thread's floats one after the other, as Triton does, so that each can take its product.
static Tiles sum_sequentially(Combiner combiner, Tiles tiles, uint32_t bits) {
  Lowering *self = combiner.self;
  const Op *product = operand_of(combiner.op, 0)->op;
  Layout layout = tiles.layout, terms = {bits};
  layout.registers -= bits;
  Tiles sums = new_tiles(self, tiles, layout);
  for (int number = 0; number < held_by(layout); number++) {
    for (int iteration = 0; iteration < held_by(terms); iteration++) {
      // Of two products, Triton rounds the second.
      int index = index_of_register(layout, number) | index_of_register(terms, iteration < 2 ? !iteration : iteration);
      int term = register_of_index(tiles.layout, index);
      Register *sum = &sums.columns[0][number];
      if (!iteration)
        *sum = tiles.columns[0][term];
      else if (product->code == OP_MULTIPLY && product->fuses_in)
        *sum = call_intrinsic(
            self, "llvm.fma", LLVMTypeOf(*sum),
            (Register[]){operand_registers(self, product, 0)[term], operand_registers(self, product, 1)[term], *sum},
            3);
      else
        combine(combiner, sums, number, tiles, term, sums, number);
    }
  }
  return sums;
}

static Tiles reduce_bits(Combiner combiner, Tiles tiles, uint32_t bits) {
  uint32_t own = bits & tiles.layout.registers, others = bits - own;
  bool sequential = combiner.self->kernel->request->fuse && simple_combiner(combiner.op) == OP_ADD &&
                    is_float(result_of(combiner.op)->type);
  if (own && sequential) tiles = sum_sequentially(combiner, tiles, own);
  for (; own && !sequential; own &= own - 1)
    tiles = reduce_bit(combiner, tiles, __builtin_ctz(own));
  return reduce_across_threads(combiner, tiles, others);
}

// A register tile may have any size, so it is walked by strides and not by bits.
static Tiles copy_register_tiles(Lowering *self, const Op *op) {
  Tiles tiles = tiles_of(self, op->operands);
  for (int column = 0; column < tiles.count; column++)
    tiles.columns[column] =
        arena_copy(self->arena, tiles.columns[column], count_of(operand_of(op, 0)) * sizeof(Register));
  return tiles;
}

static Tiles reduce_registers(Combiner combiner) {
  const Op *op = combiner.op;
  Shape shape = operand_of(op, 0)->type.shape;
  int stride = axis_stride(shape, op->along.axis);
  int size = shape.sizes[op->along.axis];
  Tiles tiles = copy_register_tiles(combiner.self, op);
  for (int number = 0; number < element_count(shape) / size; number++) {
    int first = number / stride * size * stride + number % stride;
    for (int gap = 1; gap < size; gap *= 2)
      for (int i = 0; i + gap < size; i += 2 * gap)
        combine(combiner, tiles, first + i * stride, tiles, first + (i + gap) * stride, tiles, first + i * stride);
    for (int column = 0; column < tiles.count; column++)
      tiles.columns[column][number] = tiles.columns[column][first];
  }
  return tiles;
}

static void define_results(Lowering *self, const Op *op, Tiles tiles) {
  for (int column = 0; column < tiles.count; column++)
    self->registers[op->results.items[column]->id] = tiles.columns[column];
}

void lower_reduce(Lowering *self, const Op *op) {
  Type type = operand_of(op, 0)->type;
  Combiner combiner = {self, op};
  define_results(self, op,
                 type.local
                     ? reduce_registers(combiner)
                     : reduce_bits(combiner, tiles_of(self, op->operands), axis_bits(type.shape, op->along.axis)));
}

// `tiles` combined after `carry`, except where no element along `bits` comes earlier.
static Tiles apply_carry(Combiner combiner, Tiles carry, Tiles tiles, uint32_t bits) {
  Lowering *self = combiner.self;
  uint32_t threads = 0;
  uint32_t first = combiner.op->along.reverse ? UINT32_MAX : 0;
  for (int i = 0; i < THREAD_BITS; i++)
    threads |= (uint32_t)(tiles.layout.threads[i] != NO_BIT && bits >> tiles.layout.threads[i] & 1) << i;
  Register own = threads ? LLVMBuildAnd(self->builder, self->thread, int32(self, threads), "") : int32(self, 0);
  Register later_thread = LLVMBuildICmp(self->builder, LLVMIntNE, own, int32(self, threads & first), "");
  Tiles result = combine_all(combiner, carry, tiles);
  for (int number = 0; number < held_by(tiles.layout); number++) {
    if ((index_of_register(tiles.layout, number) ^ first) & bits & tiles.layout.registers) continue;
    for (int column = 0; column < tiles.count; column++)
      result.columns[column][number] = LLVMBuildSelect(self->builder, later_thread, result.columns[column][number],
                                                       tiles.columns[column][number], "");
  }
  return result;
}

static Tiles join_halves(Lowering *self, const Tiles halves[2], Layout layout, int bit) {
  int lane = thread_bit_of(layout, bit);
  Tiles result = new_tiles(self, halves[0], layout);
  Register upper = lane == NO_BIT ? NULL : any_thread_bit(self, 1U << lane);
  for (int number = 0; number < held_by(layout); number++) {
    int index = index_of_register(layout, number);
    int from = register_of_index(halves[0].layout, index);
    for (int column = 0; column < result.count; column++)
      result.columns[column][number] = upper ? LLVMBuildSelect(self->builder, upper, halves[1].columns[column][from],
                                                               halves[0].columns[column][from], "")
                                             : halves[index >> bit & 1].columns[column][from];
  }
  return result;
}

// For each element, the combination of all earlier ones along `bits`; anything for the first. Neighbours are paired and
// the pairs scanned, so the order of operands is kept and the combiner need not commute.
static Tiles carries(Combiner combiner, Tiles tiles, uint32_t bits) {
  Lowering *self = combiner.self;
  int bit = __builtin_ctz(bits);
  int early = combiner.op->along.reverse;
  if (thread_bit_of(tiles.layout, bit) >= LANE_BITS)
    return convert_tiles(self, carries(combiner, convert_tiles(self, tiles, within_warps(tiles.layout, bits)), bits),
                         tiles.layout);
  uint32_t rest = bits & (bits - 1);
  Tiles halves[2], before[2];
  split(self, tiles, bit, true, halves);
  before[early] = rest ? carries(combiner, combine_all(combiner, halves[early], halves[!early]), rest) : halves[early];
  before[!early] = rest ? apply_carry(combiner, before[early], halves[early], rest) : halves[early];
  return join_halves(self, before, tiles.layout, bit);
}

static Tiles scan_registers(Combiner combiner) {
  const Op *op = combiner.op;
  Shape shape = operand_of(op, 0)->type.shape;
  int stride = axis_stride(shape, op->along.axis);
  int count = element_count(shape);
  Tiles tiles = copy_register_tiles(combiner.self, op);
  for (int step = 0; step < count; step++) {
    int number = op->along.reverse ? count - 1 - step : step;
    if (step / stride % shape.sizes[op->along.axis])
      combine(combiner, tiles, op->along.reverse ? number + stride : number - stride, tiles, number, tiles, number);
  }
  return tiles;
}

void lower_scan(Lowering *self, const Op *op) {
  Type type = operand_of(op, 0)->type;
  Combiner combiner = {self, op};
  Tiles tiles = type.local ? scan_registers(combiner) : tiles_of(self, op->operands);
  uint32_t bits = type.local ? 0 : axis_bits(type.shape, op->along.axis);
  define_results(self, op, bits ? apply_carry(combiner, carries(combiner, tiles, bits), tiles, bits) : tiles);
}

// With two operands and a pack of 2, the region takes (a0, a1, b0, b1). A last pack that is short repeats its first.
void lower_map(Lowering *self, const Op *op) {
  const Region *region = op->regions[0];
  const Op *exit = region->ops.items[region->ops.count - 1];
  int pack = (int)(region->arguments.count / op->operands.count);
  int count = count_of(result_of(op));
  FOR_EACH (result, op->results)
    define_registers(self, *result);
  for (int first = 0; first < count; first += pack) {
    Value *const *argument = region->arguments.items;
    FOR_EACH (operand, op->operands)
      for (int i = first; i < first + pack; i++)
        *define_registers(self, *argument++) = registers_of(self, *operand)[i < count ? i : first];
    lower_ops(self, (Ops){region->ops.items, region->ops.count - 1});
    for (size_t column = 0; column < op->results.count; column++)
      for (int i = 0; i < pack && first + i < count; i++)
        registers_of(self, op->results.items[column])[first + i] = *operand_registers(self, exit, column * pack + i);
  }
  set_line(self, op->at);
}
