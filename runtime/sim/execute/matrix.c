// Tensor-core instructions, and the loads and stores that move their fragments.
//
// In a fragment, lane 4g + t holds row g (and g + 8) of A and D, or column g of B, and the t-th word of each 16 bytes.
// Products are summed in float, which matches the hardware within rounding only.
#include "sim/check/address.h"
#include "sim/execute/narrow.h"

enum { ROWS = 16, MAX_K = 32, MAX_N = 256, CHUNK = 16, WARPGROUP = 4 };

typedef struct {
  int n, k;
  float a[ROWS][MAX_K], b[MAX_K][MAX_N], product[ROWS][MAX_N];
} Tiles;

static void require_whole_warp(Warp *warp, Lanes mask) {
  if (mask != ALL_LANES)
    sim_fault(warp, first_lane(mask), SIM_ILLEGAL, "a matrix instruction needs all 32 lanes, but some have exited");
}

// `rows` is an 8 x 8 matrix of 16-bit elements, two to a lane.
static void transpose(uint32_t *rows) {
  uint16_t from[8][8], to[8][8];
  memcpy(from, rows, sizeof from);
  for (int i = 0; i < 8; i++)
    for (int j = 0; j < 8; j++)
      to[i][j] = from[j][i];
  memcpy(rows, to, sizeof to);
}

static Place locate_row(Warp *warp, const Op *op, int slot, int lane, bool writes) {
  Place place = sim_locate(warp, lane, (Access){op->space, address_at(warp, op, slot, lane), CHUNK, CHUNK, writes});
  if (!place.block) sim_fault(warp, lane, SIM_ILLEGAL, "a matrix must be in shared memory");
  return place;
}

// Each row is charged to the lane that gives its address.
HANDLER(load_matrix) {
  require_whole_warp(warp, mask);
  uint32_t words[4][LANES], offsets[LANES];
  Lanes addressed = ALL_LANES >> (LANES - 8 * op->vector);
  bool own = sim_all_shared(warp, op, op->vector, CHUNK, addressed, offsets);
  if (own) sim_note_reads(warp, offsets, CHUNK, addressed);
  FOR_LANES(addressed) {
    uint32_t *line = &words[lane / 8][lane % 8 * 4];
    if (own)
      memcpy(line, warp->block->shared + offsets[lane], CHUNK);
    else
      sim_read(warp, lane, locate_row(warp, op, op->vector, lane, false), line, CHUNK);
  }
  for (int i = 0; i < op->vector; i++) {
    if (op->flags & TRANSPOSE) transpose(words[i]);
    put(warp, op, i, words[i], mask);
  }
}

HANDLER(store_matrix) {
  require_whole_warp(warp, mask);
  for (int i = 0; i < op->vector; i++) {
    uint32_t words[LANES];
    memcpy(words, row(warp, op, 2 + i), sizeof words);
    if (op->flags & TRANSPOSE) transpose(words);
    for (int lane = 8 * i; lane < 8 * i + 8; lane++)
      sim_write(warp, lane, locate_row(warp, op, 0, lane, true), &words[lane % 8 * 4], CHUNK);
  }
}

HANDLER(move_matrix) {
  require_whole_warp(warp, mask);
  uint32_t words[LANES];
  memcpy(words, row(warp, op, 1), sizeof words);
  transpose(words);
  put(warp, op, 0, words, mask);
}

static bool prepare_fragments(Op *op) {
  return op->lists[0] == op->vector;
}

static int per_word(Type type) {
  return 32 / bits_of(type);
}

// Spreads words of fragments over a tile, whose two indices are `outer_stride` and `k_stride` floats apart.
static void spread(const uint32_t *words, Type type, float *tile, int outer_stride, int k_stride) {
  int count = per_word(type);
  for (int part = 0; part < count; part++) {
    float values[LANES];
    sim_decode(words, type, part, values);
    EACH_LANE tile[lane / 4 * outer_stride + (lane % 4 * count + part) * k_stride] = values[lane];
  }
}

static void spread_a(Tiles *tiles, const uint32_t *words, Type type, int index) {
  spread(words, type, &tiles->a[index % 2 * 8][index / 2 * 4 * per_word(type)], MAX_K, 1);
}

static void spread_b(Tiles *tiles, const uint32_t *words, Type type, int column, int index) {
  spread(words, type, &tiles->b[index * 4 * per_word(type)][column], 1, MAX_N);
}

static void multiply(Tiles *tiles) {
  for (int column = 0; column < tiles->n; column += 8) {
    for (int top = 0; top < ROWS; top += 8) {
      typedef float Eight __attribute__((vector_size(32), aligned(4)));
      Eight sums[8] = {0};
      for (int k = 0; k < tiles->k; k++) {
        Eight b = *(const Eight *)&tiles->b[k][column];
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
          sums[i] += tiles->a[top + i][k] * b;
      }
      for (int i = 0; i < 8; i++)
        *(Eight *)&tiles->product[top + i][column] = sums[i];
    }
  }
}

// Element `index` of every lane's part of the product. Lane 6, with g = 1 and t = 2, holds these rows and columns:
//
//   index   0       1       2       3       4
//           1, 4    1, 5    9, 4    9, 5    1, 12
static void collect(const Tiles *tiles, int index, float *values) {
  const float *corner = &tiles->product[index / 2 % 2 * 8][index / 4 * 8 + index % 2];
  EACH_LANE values[lane] = corner[lane / 4 * MAX_N + lane % 4 * 2];
}

static uint32_t add_integer(const Op *op, uint32_t addend, float product) {
  int64_t sum = (int64_t)(int32_t)addend + (int32_t)product;
  if (!(op->flags & SATFINITE)) return sum;
  if (sum < INT32_MIN) return INT32_MIN;
  return sum > INT32_MAX ? INT32_MAX : sum;
}

// Word `index` of D, from the product times `scale` and that word of C.
static void accumulate(const Op *op, const Tiles *tiles, int index, float scale, const uint32_t *c,
                       uint32_t *restrict d) {
  float low[LANES], high[LANES];
  collect(tiles, index * per_word(op->types[0]), low);
  if (op->types[0] == TYPE_F32) {
    EACH_LANE d[lane] = canonical_bits(as_float(c[lane]) + scale * low[lane]);
  } else if (op->types[0] == TYPE_S32) {
    EACH_LANE d[lane] = add_integer(op, c[lane], low[lane]);
  } else {
    collect(tiles, 2 * index + 1, high);
    EACH_LANE d[lane] =
        to_f16(from_f16(c[lane]) + scale * low[lane]) | to_f16(from_f16(c[lane] >> 16) + scale * high[lane]) << 16;
  }
}

HANDLER(warp_multiply) {
  require_whole_warp(warp, mask);
  Tiles tiles;
  tiles.n = 8;
  tiles.k = op->k;
  int a = op->lists[0], b = a + op->lists[1], c = b + op->lists[2];
  for (int i = 0; i < op->lists[1]; i++)
    spread_a(&tiles, row(warp, op, a + i), op->types[1], i);
  for (int i = 0; i < op->lists[2]; i++)
    spread_b(&tiles, row(warp, op, b + i), op->types[2], 0, i);
  multiply(&tiles);
  uint32_t d[4][LANES];
  for (int i = 0; i < op->lists[0]; i++)
    accumulate(op, &tiles, i, 1, row(warp, op, c + i), d[i]);
  for (int i = 0; i < op->lists[0]; i++)
    put(warp, op, i, d[i], mask);
}

static bool prepare_warp_multiply(Op *op) {
  int b = op->k / per_word(op->types[1]) / 4;
  int d = 4 / per_word(op->types[0]);
  return op->lists[0] == d && op->lists[1] == 2 * b && op->lists[2] == b && op->lists[3] == d &&
         op->types[0] == op->types[3];
}

// Where a matrix lies in shared memory. Its rows are `width` bytes apart, and come in groups of eight.
typedef struct {
  uint32_t start, leading, stride, phase, width;
} Descriptor;

// The three offsets count chunks of 16 bytes.
//
//   bits   63..62    51..49   45..32   29..16    13..0
//          swizzle   phase    stride   leading   start
static Descriptor read_descriptor(const Warp *warp, const Op *op, int slot) {
  static const uint32_t widths[] = {16, 128, 64, 32};
  uint64_t bits = wide(row(warp, op, slot), 0);
  return (Descriptor){(bits & 0x3fff) * CHUNK, (bits >> 16 & 0x3fff) * CHUNK, (bits >> 32 & 0x3fff) * CHUNK,
                      bits >> 49 & 7, widths[bits >> 62]};
}

// The address of a 16-byte chunk of the core matrix that is `outer` along M or N and `inner` along K.
// The swizzle XORs the number of a chunk in its row with that of its 128 bytes. With rows of 128 bytes and phase 0,
// chunk 2 of row 3 lies where chunk 2 ^ 3 = 1 would.
static uint32_t chunk_address(Descriptor matrix, bool transposed, uint32_t outer, uint32_t inner, uint32_t line) {
  uint32_t chunks = matrix.width / CHUNK, address = matrix.start + line * matrix.width;
  if (chunks == 1)
    address += outer * matrix.stride + inner * matrix.leading;
  else if (!transposed)
    address += outer * matrix.stride + inner * CHUNK;
  else
    address += outer % chunks * CHUNK + outer / chunks * matrix.leading + inner * matrix.stride;
  return address ^ ((address >> 7) - matrix.phase) % chunks * CHUNK;
}

// Reads a core matrix as one word of a fragment, and holds its memory until the group is waited for.
static void read_core(Warp *warp, Descriptor matrix, bool transposed, uint32_t outer, uint32_t inner, uint32_t *words) {
  Stamp stamp = stamp_in_flight(warp, 0);
  for (uint32_t line = 0; line < 8; line++) {
    uint32_t address = chunk_address(matrix, transposed, outer, inner, line);
    Place place = sim_locate(warp, 0, (Access){SPACE_SHARED, address, CHUNK, CHUNK});
    sim_require_proxy_fence(warp, 0, place.block, place.offset, CHUNK, false);
    sim_note_read(warp, place.block, place.offset, CHUNK, stamp);
    sim_hold(warp, QUEUE_MATRIX, 0, place.offset, CHUNK);
    memcpy(words + 4 * line, place.host, CHUNK);
  }
  if (transposed) transpose(words);
}

enum { A_IN_SHARED, A_IN_REGISTERS };

// Each warp computes its own 16 rows. The slots from B's on are: B, scale-d, scale-a, scale-b and the transposes.
HANDLER(warpgroup_multiply) {
  static const uint32_t zeros[LANES];
  require_whole_warp(warp, mask);
  Tiles tiles;
  tiles.n = op->n;
  tiles.k = op->k;
  uint32_t words[LANES];
  int a = op->lists[0];
  int b = a + (op->variant == A_IN_REGISTERS ? 4 : 1);
  for (int i = 0; i < 4; i++) {
    if (op->variant == A_IN_REGISTERS)
      memcpy(words, row(warp, op, a + i), sizeof words);
    else
      read_core(warp, read_descriptor(warp, op, a), op->operands[b + 4], warp->index % WARPGROUP * 2 + i % 2, i / 2,
                words);
    spread_a(&tiles, words, op->types[1], i);
  }
  for (int i = 0; i < tiles.n / 4; i++) {
    read_core(warp, read_descriptor(warp, op, b), op->operands[op->slots - 1], i / 2, i % 2, words);
    spread_b(&tiles, words, op->types[2], i / 2 * 8, i % 2);
  }
  multiply(&tiles);
  float scale = ((int32_t)op->operands[b + 2] < 0) != ((int32_t)op->operands[b + 3] < 0) ? -1 : 1;
  bool adds = predicate(warp, op, b + 1) & 1;
  for (int i = 0; i < op->lists[0]; i++) {
    accumulate(op, &tiles, i, scale, adds ? row(warp, op, i) : zeros, words);
    put(warp, op, i, words, mask);
  }
}

static bool prepare_warpgroup_multiply(Op *op) {
  int bits = bits_of(op->types[1]);
  bool transposes = op->operands[op->slots - 1] || (op->variant == A_IN_SHARED && op->operands[op->slots - 2]);
  return op->n && op->n % 8 == 0 && op->n <= MAX_N && op->k * bits == 256 && bits == bits_of(op->types[2]) &&
         op->lists[0] == op->n / 2 / per_word(op->types[0]) && (op->variant == A_IN_SHARED || op->lists[1] == 4) &&
         (bits == 16 || !transposes);
}

HANDLER(warpgroup_fence) {
  warp->product_fences++;
}

HANDLER(warpgroup_commit) {
  sim_commit_group(warp, QUEUE_MATRIX, ALL_LANES);
}

// The reads were the whole warp's, so the wait orders them before what any lane does next.
HANDLER(warpgroup_wait) {
  sim_wait_groups(warp, QUEUE_MATRIX, ALL_LANES, op->operands[0]);
  sim_finish_products(warp, op->operands[0]);
  warp->clocks[warp->agent] = warp->now = sim_tick(warp, warp->now);
}

#define MMA(shapes, types) \
  {"mma.sync.aligned.row.col." shapes "." types, "Rrrr", warp_multiply, FLOW_WARP, .prepare = prepare_warp_multiply}
#define WGMMA(types)                                                                                       \
  {"wgmma.mma_async.sync.aligned.$m64." types,                                                             \
   "Xllp?nnnn",                                                                                            \
   warpgroup_multiply,                                                                                     \
   FLOW_WARP,                                                                                              \
   A_IN_SHARED,                                                                                            \
   prepare_warpgroup_multiply},                                                                            \
  {                                                                                                        \
    "wgmma.mma_async.sync.aligned.$m64." types, "Xrlp?nnn", warpgroup_multiply, FLOW_WARP, A_IN_REGISTERS, \
        prepare_warpgroup_multiply                                                                         \
  }

const Instruction sim_matrix_instructions[] = {
    {"ldmatrix.sync.aligned.m8n8.x1|x2|x4.trans?.shared|shared::cta?.b16", "Ra", load_matrix, FLOW_WARP,
     .prepare = prepare_fragments},
    {"stmatrix.sync.aligned.m8n8.x1|x2|x4.trans?.shared|shared::cta?.b16", "ar", store_matrix, FLOW_WARP,
     .prepare = prepare_fragments},
    {"movmatrix.sync.aligned.m8n8.trans.b16", "Ii", move_matrix, FLOW_WARP},
    MMA("m16n8k8|m16n8k16", "f16|f32.f16.f16.f16|f32"),
    MMA("m16n8k8|m16n8k16", "f32.bf16.bf16.f32"),
    MMA("m16n8k4|m16n8k8", "f32.tf32.tf32.f32"),
    MMA("m16n8k16|m16n8k32", "f16|f32.e4m3|e5m2.e4m3|e5m2.f16|f32"),
    MMA("m16n8k16|m16n8k32", "satfinite?.s32.s8|u8.s8|u8.s32"),
    WGMMA("f16|f32.f16.f16"),
    WGMMA("f32.bf16.bf16"),
    WGMMA("f32.tf32.tf32"),
    WGMMA("f16|f32.e4m3|e5m2.e4m3|e5m2"),
    WGMMA("satfinite?.s32.s8|u8.s8|u8"),
    {"wgmma.fence.sync.aligned", "", warpgroup_fence, FLOW_WARP},
    {"wgmma.commit_group.sync.aligned", "", warpgroup_commit, FLOW_WARP},
    {"wgmma.wait_group.sync.aligned", "n", warpgroup_wait, FLOW_WARP},
    {0},
};
