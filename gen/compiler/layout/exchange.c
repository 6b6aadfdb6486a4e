// An instruction moves at most 16 bytes that lie side by side: a piece. The index bits inside a piece are tried in the
// orders that would suit the writers or the readers, and the rest are swizzled so that neither meets a bank conflict.
#include "compiler/layout/exchange.h"

#include <limits.h>
#include <string.h>

enum { MOST_EXCHANGE_BYTES = 32 * 1024, WORD_BYTES = 4, MATRIX_ROW_BITS = 3 };

typedef struct {
  int count, bits[PACKING_BITS];
} Piece;

static int piece_bits(int bytes) {
  return log2_floor(WIDEST_ACCESS / bytes);
}
static int word_bits(int bytes) {
  return bytes < WORD_BYTES ? log2_floor(WORD_BYTES / bytes) : 0;
}

Placement matrix_placement(const Matrix *matrix) {
  Placement placement = {0};
  for (int bit = 0; 1 << bit < element_count(matrix->shape); bit++)
    placement.offsets[bit] = matrix_offset(matrix, 1U << bit, true) / dtype_bytes(matrix->dtype);
  return placement;
}

// The bits that alone supply the lowest offsets.
static Piece piece_of(const Placement *placement, int bytes) {
  Piece piece = {0};
  for (; piece.count < piece_bits(bytes); piece.count++) {
    int suppliers = 0;
    for (int bit = 0; bit < MAX_TILE_BITS; bit++)
      if (placement->offsets[bit] >> piece.count & 1) {
        suppliers++;
        piece.bits[piece.count] = bit;
      }
    if (suppliers != 1 || placement->offsets[piece.bits[piece.count]] != 1U << piece.count) break;
  }
  return piece;
}

// Takes the piece's first bits, up to `count` of them, for as long as they are among the `spare` registers.
static void take_from_piece(Move *move, Piece piece, int count, uint32_t *spare) {
  for (; move->bit_count < count && *spare >> piece.bits[move->bit_count] & 1; move->bit_count++)
    *spare -= 1U << (move->bits[move->bit_count] = piece.bits[move->bit_count]);
}

static bool lanes_are(Layout layout, int first_lane, const int *bits, int count) {
  return memcmp(layout.threads + first_lane, bits, count * sizeof *bits) == 0;
}

// ldmatrix transposes 16 bits at a time. So a thread that loads bytes that way gets both of each pair.
static bool can_transpose(Piece piece, Layout layout, uint32_t spare, int bytes, bool stores) {
  if (bytes == 2) return spare && lanes_are(layout, 2, piece.bits, MATRIX_ROW_BITS);
  uint32_t pair = 1U << piece.bits[0];
  return bytes == 1 && !stores && spare & pair && spare != pair &&
         lanes_are(layout, 2, piece.bits + 1, MATRIX_ROW_BITS);
}

// Lanes 0 to 7 supply the rows of the first matrix, and the others those of the next three.
static bool plan_matrices(Piece piece, Layout layout, uint32_t spare, int bytes, bool stores, Move *move) {
  if (bytes > WORD_BYTES || piece.count < piece_bits(bytes)) return false;
  *move = (Move){MOVE_MATRICES, .addressing = layout};
  int *rows = move->addressing.threads;
  if (can_transpose(piece, layout, spare, bytes, stores)) {
    move->kind = MOVE_TRANSPOSED;
    if (bytes == 1) spare -= 1U << piece.bits[0];
    rows[0] = move->bits[move->bit_count++] = first_packed(layout, spare);
    if (bytes == 1) move->bits[move->bit_count++] = piece.bits[0];
    rows[1] = layout.threads[0];
    rows[2] = layout.threads[1];
    spare -= 1U << rows[0];
  } else {
    take_from_piece(move, piece, word_bits(bytes), &spare);
    if (move->bit_count < word_bits(bytes) || !lanes_are(layout, 0, piece.bits + move->bit_count, 2)) return false;
    memcpy(rows, layout.threads + 2, MATRIX_ROW_BITS * sizeof *rows);
  }
  for (int lane = MATRIX_ROW_BITS; lane < LANE_BITS; lane++) {
    rows[lane] = first_packed(layout, spare);
    if (spare) spare -= 1U << (move->bits[move->bit_count++] = rows[lane]);
  }
  return true;
}

// The logarithm of the bytes at each address, where less than a word counts as one.
static int width_bits(Move move, int bytes) {
  int width = move.kind == MOVE_VECTOR ? bytes << move.bit_count : WIDEST_ACCESS;
  return log2_floor(width < WORD_BYTES ? WORD_BYTES : width);
}

static int rank_of(uint32_t *vectors, int count) {
  int rank = 0;
  for (int i = 0; i < count; i++) {
    rank += vectors[i] != 0;
    for (int later = i + 1; later < count; later++)
      if (vectors[later] & vectors[i] & -vectors[i]) vectors[later] ^= vectors[i];
  }
  return rank;
}

// The lanes of one pass take several if they ask for more addresses than banks.
static int passes_of(const Placement *placement, Move move, int bytes) {
  int width = width_bits(move, bytes);
  int lanes = PASS_BITS - width;
  uint32_t addresses[LANE_BITS], banks[LANE_BITS];
  for (int lane = 0; lane < lanes; lane++) {
    int bit = move.addressing.threads[lane];
    addresses[lane] = bit == NO_BIT ? 0 : placement->offsets[bit] * bytes >> width;
    banks[lane] = addresses[lane] & ((1U << lanes) - 1);
  }
  int words = (bytes << move.bit_count) / WORD_BYTES;
  return (words ? words : 1) << (rank_of(addresses, lanes) - rank_of(banks, lanes));
}

static Move with_cost(Move move, const Placement *placement, Layout layout, int bytes) {
  move.cost = (held_by(layout) >> move.bit_count) * (1 + PASS_COST * passes_of(placement, move, bytes));
  bool repacks = bytes < WORD_BYTES && (!move.bit_count || move.bits[0] != first_packed(layout, layout.registers));
  if (repacks) move.cost += held_by(layout) / 2;
  return move;
}

Move plan_move(const Target *target, const Placement *placement, Layout layout, int bytes, bool stores) {
  Piece piece = piece_of(placement, bytes);
  uint32_t spare = layout.registers & ~placement->rounds;
  bool may_store = target_supports(target, FEATURE_STMATRIX) && !copy_bits(layout, WARP_SIZE);
  Move matrices, vector = {MOVE_VECTOR, .addressing = layout};
  bool has_matrices = (may_store || !stores) && plan_matrices(piece, layout, spare, bytes, stores, &matrices);
  take_from_piece(&vector, piece, piece.count, &spare);
  return with_cost(has_matrices && matrices.bit_count > vector.bit_count ? matrices : vector, placement, layout, bytes);
}

static void place_bit(Placement *placement, int bit) {
  if (bit != NO_BIT && !placement->offsets[bit] && !(placement->rounds >> bit & 1))
    placement->offsets[bit] = 1U << placement->size_bits++;
}

// A reading lane that would land in the same banks as another also flips a bank bit that no reading lane uses.
static void avoid_bank_conflicts(Placement *placement, Move reading, int first, int bytes) {
  int end = PASS_BITS - log2_floor(bytes);
  int lanes = PASS_BITS - width_bits(reading, bytes);
  const int *bits = reading.addressing.threads;
  uint32_t unused = (1U << end) - (1U << first);
  for (int lane = 0; lane < lanes; lane++)
    if (bits[lane] != NO_BIT) unused &= ~placement->offsets[bits[lane]];
  for (int lane = 0; lane < lanes && unused; lane++) {
    if (bits[lane] == NO_BIT || !(placement->offsets[bits[lane]] >> end)) continue;
    uint32_t bank = 1U << log2_floor(unused);
    placement->offsets[bits[lane]] |= bank;
    unused &= ~bank;
  }
}

// The writers' lanes get neighbouring banks.
static Placement place_around(const Target *target, Conversion conversion, Piece piece) {
  Placement placement = {0};
  uint32_t common = conversion.from.registers & conversion.to.registers, all = conversion.from.registers;
  for (int i = 0; i < THREAD_BITS; i++)
    all |= conversion.from.threads[i] == NO_BIT ? 0 : 1U << conversion.from.threads[i];
  for (int i = 0; i < piece.count; i++) {
    place_bit(&placement, piece.bits[i]);
    common &= ~(1U << piece.bits[i]);
  }
  size_t bytes = (size_t)conversion.bytes * conversion.columns << __builtin_popcount(all);
  for (; common && bytes > MOST_EXCHANGE_BYTES; common &= ~placement.rounds, bytes /= 2)
    placement.rounds |= 1U << log2_floor(common);
  Move writing = plan_move(target, &placement, conversion.from, conversion.bytes, true);
  Move reading = plan_move(target, &placement, conversion.to, conversion.bytes, false);
  for (int lane = 0; lane < LANE_BITS; lane++)
    place_bit(&placement, writing.addressing.threads[lane]);
  for (; all; all &= all - 1)
    place_bit(&placement, __builtin_ctz(all));
  avoid_bank_conflicts(&placement, reading, piece.count, conversion.bytes);
  return placement;
}

// Up to `registers` of the layout's `bits`, and then its lanes from `first_lane`.
static Piece make_piece(Layout layout, uint32_t bits, int registers, int first_lane, int bytes) {
  Piece piece = {0};
  for (; bits && piece.count < registers; piece.count++)
    bits -= 1U << (piece.bits[piece.count] = first_packed(layout, bits));
  for (int lane = first_lane; lane < LANE_BITS && layout.threads[lane] != NO_BIT && piece.count < piece_bits(bytes);)
    piece.bits[piece.count++] = layout.threads[lane++];
  return piece;
}

static Placement cheapest_placement(const Target *target, Conversion conversion, int *least) {
  Layout from = conversion.from, to = conversion.to;
  int bytes = conversion.bytes;
  int whole = piece_bits(bytes);
  const Piece pieces[] = {
      make_piece(from, from.registers & to.registers, whole, LANE_BITS, bytes),
      make_piece(from, from.registers, whole, LANE_BITS, bytes),
      make_piece(to, to.registers, whole, LANE_BITS, bytes),
      make_piece(from, from.registers, word_bits(bytes), 0, bytes),
      make_piece(to, to.registers, word_bits(bytes), 0, bytes),
      make_piece(from, 0, 0, 2, bytes),
      make_piece(to, 0, 0, 2, bytes),
  };
  Placement best = {0};
  *least = INT_MAX;
  for (size_t i = 0; i < COUNT_OF(pieces); i++) {
    Placement placement = place_around(target, conversion, pieces[i]);
    int cost =
        plan_move(target, &placement, from, bytes, true).cost + plan_move(target, &placement, to, bytes, false).cost;
    cost = cost * conversion.columns + (BARRIER_COST << __builtin_popcount(placement.rounds));
    if (cost < *least) {
      best = placement;
      *least = cost;
    }
  }
  return best;
}

Placement place_exchange(const Target *target, Conversion conversion) {
  int cost;
  return cheapest_placement(target, conversion, &cost);
}

uint32_t moved_bits(Conversion conversion) {
  uint32_t moved = 0;
  for (int i = 0; i < THREAD_BITS; i++)
    moved |= (uint32_t)(conversion.from.threads[i] != NO_BIT && conversion.from.threads[i] != conversion.to.threads[i])
             << i;
  return moved;
}

// A thread fetches every register that might hold what it needs, and then chooses.
static int cost_within_warps(Conversion conversion) {
  uint32_t moved = moved_bits(conversion);
  if (moved >= WARP_SIZE) return INT_MAX;
  int64_t choices = 1 << __builtin_popcount(conversion.from.registers & ~conversion.to.registers);
  int64_t words = (int64_t)held_by(conversion.to) * conversion.columns * (conversion.bytes > WORD_BYTES ? 2 : 1);
  int64_t cost = words * (choices - 1 + (moved ? choices * SHUFFLE_COST : 0));
  return cost < INT_MAX ? (int)cost : INT_MAX;
}

int conversion_cost(const Target *target, Conversion conversion) {
  int within = cost_within_warps(conversion);
  int through = INT_MAX;
  if (within > BARRIER_COST) cheapest_placement(target, conversion, &through);
  return within < through ? within : through;
}

bool needs_exchange(const Target *target, Conversion conversion) {
  return conversion_cost(target, conversion) < cost_within_warps(conversion);
}
