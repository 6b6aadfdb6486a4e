// Moves, logic, shifts and operations on bit fields.
#include "sim/rows.h"

WORD_HANDLER(move, a)
WORD_HANDLER(bit_and, (a & b))
WORD_HANDLER(bit_or, a | b)
WORD_HANDLER(bit_xor, a ^ b)
WORD_HANDLER(bit_not, ~a)
PAIR_HANDLER(move_pair, a, a_high)
PAIR_HANDLER(and_pair, (a & b), (a_high & b_high))
PAIR_HANDLER(or_pair, a | b, a_high | b_high)
PAIR_HANDLER(xor_pair, a ^ b, a_high ^ b_high)
PAIR_HANDLER(not_pair, ~a, ~a_high)

HANDLER(combine_predicates) {
  put_predicate(warp, op, 0, combine_lanes(op->variant, predicate(warp, op, 1), predicate(warp, op, 2)), mask);
}

HANDLER(copy_predicate) {
  put_predicate(warp, op, 0, predicate(warp, op, 1) ^ (op->variant ? ALL_LANES : 0), mask);
}

// Shifts by 32 or more leave nothing, as do those by a count that went below zero.
INLINE uint32_t left(uint32_t value, uint32_t count) {
  return value << (count & 31) & (count < 32 ? UINT32_MAX : 0);
}

INLINE uint32_t right(uint32_t value, uint32_t count) {
  return value >> (count & 31) & (count < 32 ? UINT32_MAX : 0);
}

INLINE uint32_t right_signed(int32_t value, uint32_t count) {
  return value >> (count < 31 ? count : 31);
}

INLINE uint32_t funnel_count(const Op *op, uint32_t count) {
  uint32_t kept = count & (op->flags & CLAMP ? UINT32_MAX : 31);
  return kept < 32 ? kept : 32;
}

WORD_HANDLER(shift_left, left(a, b))
WORD_HANDLER(shift_right, right(a, b))
WORD_HANDLER(shift_right_signed, right_signed((int32_t)a, b))
WORD_HANDLER(shift_right_u16, right(a & 0xffff, b))
WORD_HANDLER(shift_right_s16, right_signed((int16_t)a, b))
WORD_HANDLER(funnel_left, left(b, funnel_count(op, c)) | right(a, 32 - funnel_count(op, c)))
WORD_HANDLER(funnel_right, right(a, funnel_count(op, c)) | left(b, 32 - funnel_count(op, c)))
PAIR_HANDLER(shift_left_pair, left(a, b), left(a_high, b) | right(a, 32 - b) | left(a, b - 32))
PAIR_HANDLER(shift_right_pair, right(a, b) | left(a_high, 32 - b) | right(a_high, b - 32), right(a_high, b))
PAIR_HANDLER(shift_right_signed_pair,
             right(a, b) | left(a_high, 32 - b) | (right_signed((int32_t)a_high, b - 32) & (b > 32 ? UINT32_MAX : 0)),
             right_signed((int32_t)a_high, b))

// A selector's low 3 bits pick one of the 8 bytes of b:a, and its fourth asks for that byte's sign in all 8 bits.
// With a = 0x44332211 and b = 0x88776655, the selector 1 gives 0x22, 7 gives 0x88 and 15 gives 0xff.
INLINE uint32_t permuted_byte(uint32_t a, uint32_t b, uint32_t selector) {
  uint32_t byte = (selector & 4 ? b : a) >> 8 * (selector & 3) & 0xff;
  return selector & 8 ? (byte >> 7) * 0xff : byte;
}

INLINE uint32_t permute_bytes(uint32_t a, uint32_t b, uint32_t selectors) {
  return permuted_byte(a, b, selectors) | permuted_byte(a, b, selectors >> 4) << 8 |
         permuted_byte(a, b, selectors >> 8) << 16 | permuted_byte(a, b, selectors >> 12) << 24;
}

// The selectors that each named mode of prmt stands for.
enum { FORWARD, BACKWARD, REPLICATE_8, CLAMP_LEFT, CLAMP_RIGHT, REPLICATE_16 };
static const uint16_t permute_modes[][4] = {
    {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123}, {0x0000, 0x1111, 0x2222, 0x3333},
    {0x3210, 0x3211, 0x3222, 0x3333}, {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232},
};

WORD_HANDLER(permute, permute_bytes(a, b, c))
WORD_HANDLER(permute_by_mode, permute_bytes(a, b, permute_modes[op->variant][c & 3]))

// Bit 4a + 2b + c of the table is the result for those input bits. The table 0x80 is a & b & c, and 0xfe is a | b | c.
HANDLER(lookup_logic) {
  const uint32_t *a = row(warp, op, 1);
  const uint32_t *b = row(warp, op, 2);
  const uint32_t *c = row(warp, op, 3);
  uint32_t result[LANES] = {0};
  uint32_t table = row(warp, op, 4)[0];
  for (uint32_t term = 0; term < 8; term++) {
    uint32_t not_a = (term >> 2 & 1) - 1;
    uint32_t not_b = (term >> 1 & 1) - 1;
    uint32_t not_c = (term & 1) - 1;
    if (table >> term & 1) EACH_LANE result[lane] |= (a[lane] ^ not_a) & (b[lane] ^ not_b) & (c[lane] ^ not_c);
  }
  put(warp, op, 0, result, mask);
}

static uint64_t low_bits(uint32_t count) {
  return count < 64 ? (1ULL << count) - 1 : UINT64_MAX;
}

// `value` is extended by its sign, so a field that runs off the top takes the right bits.
// The 4 bits from bit 4 of 0x1a3 are 0xa, or -6 with a sign.
static uint64_t extract(uint64_t value, uint32_t start, uint32_t length, bool sign) {
  if (!length) return 0;
  uint64_t moved = start < 64 ? value >> start : 0;
  if (sign) moved = (uint64_t)((int64_t)value >> (start < 63 ? start : 63));
  if (length >= 64) return moved;
  bool negative = sign && moved >> (length - 1) & 1;
  return negative ? moved | ~low_bits(length) : moved & low_bits(length);
}

static uint32_t find_top(const Op *op, uint64_t value) {
  if (is_signed(op->types[0]) && (int64_t)value < 0) value = ~value;
  if (!value) return UINT32_MAX;
  uint32_t top = 63 - __builtin_clzll(value);
  return op->flags & SHIFT_AMOUNT ? bits_of(op->types[0]) - 1 - top : top;
}

static uint64_t reverse(uint64_t value) {
  value = (value & 0x5555555555555555U) << 1 | (value >> 1 & 0x5555555555555555U);
  value = (value & 0x3333333333333333U) << 2 | (value >> 2 & 0x3333333333333333U);
  return __builtin_bswap64((value & 0x0f0f0f0f0f0f0f0fU) << 4 | (value >> 4 & 0x0f0f0f0f0f0f0f0fU));
}

// `a` is the first operand in the op's type, and b and c are the next two as words.
#define FIELD_HANDLER(name, result_type, expression)                      \
  HANDLER(name) {                                                         \
    const uint32_t *second = row(warp, op, 2), *third = row(warp, op, 3); \
    Type type = op->types[0];                                             \
    uint64_t values[LANES];                                               \
    sim_fetch(warp, op, 1, type, values);                                 \
    EACH_LANE {                                                           \
      uint64_t a = values[lane];                                          \
      __attribute__((unused)) uint32_t b = second[lane], c = third[lane]; \
      values[lane] = (expression);                                        \
    }                                                                     \
    sim_put(warp, op, 0, result_type, values, mask);                      \
  }

FIELD_HANDLER(count_ones, TYPE_B32, __builtin_popcountll(a))
FIELD_HANDLER(count_leading_zeros, TYPE_B32, bits_of(type) - (a ? 64 - __builtin_clzll(a) : 0))
FIELD_HANDLER(find_top_bit, TYPE_B32, find_top(op, a))
FIELD_HANDLER(reverse_bits, type, reverse(a) >> (64 - bits_of(type)))
FIELD_HANDLER(extract_field, type, extract(a, b & 0xff, c & 0xff, is_signed(type)))
FIELD_HANDLER(extend_field, type, extract(a, 0, funnel_count(op, b), is_signed(type)))
FIELD_HANDLER(logical_not, type, !a)
WORD_HANDLER(extract_unsigned, right(a, b & 0xff) & (left(1, c & 0xff) - 1))
WORD_HANDLER(make_mask, left(left(1, funnel_count(op, b)) - 1, funnel_count(op, a)))

HANDLER(insert_field) {
  const uint32_t *starts = row(warp, op, 3);
  const uint32_t *lengths = row(warp, op, 4);
  uint64_t fields[LANES], values[LANES];
  sim_fetch(warp, op, 1, op->types[0], fields);
  sim_fetch(warp, op, 2, op->types[0], values);
  EACH_LANE {
    uint32_t start = starts[lane] & 0xff;
    if (start < 64) values[lane] ^= (values[lane] ^ fields[lane] << start) & low_bits(lengths[lane] & 0xff) << start;
  }
  sim_put(warp, op, 0, op->types[0], values, mask);
}

static uint32_t find_nth(uint32_t bits, uint32_t base, int32_t offset) {
  if (!offset) return base < 32 && bits >> base & 1 ? base : UINT32_MAX;
  int32_t step = offset > 0 ? 1 : -1;
  for (uint32_t position = base; position < 32; position += step)
    if (bits >> position & 1 && !(offset -= step)) return position;
  return UINT32_MAX;
}

WORD_HANDLER(find_nth_bit, find_nth(a, b, (int32_t)c))

HANDLER(join_pieces) {
  int total = bits_of(op->types[0]);
  int bits = total / op->lists[0];
  uint32_t result[2 * LANES] = {0};
  uint32_t field = UINT32_MAX >> (32 - bits);
  for (int piece = 0, at = 0; at < total; piece++, at += bits) {
    const uint32_t *words = row(warp, op, 1 + piece);
    uint32_t *target = result + at / 32 * LANES;
    EACH_LANE target[lane] |= (words[lane] & field) << at % 32;
  }
  if (total == 64)
    put_pair(warp, op, 0, result, mask);
  else
    put(warp, op, 0, result, mask);
}

HANDLER(split_pieces) {
  int count = op->lists[0];
  int bits = bits_of(op->types[0]) / count;
  uint32_t whole[2 * LANES], result[LANES];
  memcpy(whole, row(warp, op, count), sizeof whole);
  for (int piece = 0, at = 0; piece < count; piece++, at += bits) {
    const uint32_t *source = whole + at / 32 * LANES;
    EACH_LANE result[lane] = source[lane] >> at % 32;
    put(warp, op, piece, result, mask);
  }
}

const Instruction sim_bit_instructions[] = {
    {"mov.$word", "Tt", move},
    {"mov.$long", "Tt", move_pair},
    {"mov.b16|b32|b64", "Tk", join_pieces},
    {"mov.b16|b32|b64", "Kt", split_pieces},
    {"mov.pred", "Tt", copy_predicate, .variant = false},
    {"not.pred", "Tt", copy_predicate, .variant = true},
    {"and.pred", "Ttt", combine_predicates, .variant = COMBINE_AND},
    {"or.pred", "Ttt", combine_predicates, .variant = COMBINE_OR},
    {"xor.pred", "Ttt", combine_predicates, .variant = COMBINE_XOR},
    {"and.b16|b32", "Ttt", bit_and},
    {"or.b16|b32", "Ttt", bit_or},
    {"xor.b16|b32", "Ttt", bit_xor},
    {"not.b16|b32", "Tt", bit_not},
    {"and.b64", "Ttt", and_pair},
    {"or.b64", "Ttt", or_pair},
    {"xor.b64", "Ttt", xor_pair},
    {"not.b64", "Tt", not_pair},
    {"cnot.b16|b32|b64", "Tt", logical_not},
    {"lop3.b32", "Tttti", lookup_logic},
    {"shl.b16|b32", "Tti", shift_left},
    {"shl.b64", "Tti", shift_left_pair},
    {"shr.b16|u16", "Tti", shift_right_u16},
    {"shr.s16", "Tti", shift_right_s16},
    {"shr.b32|u32", "Tti", shift_right},
    {"shr.s32", "Tti", shift_right_signed},
    {"shr.b64|u64", "Tti", shift_right_pair},
    {"shr.s64", "Tti", shift_right_signed_pair},
    {"shf.l.clamp|wrap.b32", "Ttti", funnel_left},
    {"shf.r.clamp|wrap.b32", "Ttti", funnel_right},
    {"prmt.b32", "Tttt", permute},
    {"prmt.b32.f4e", "Tttt", permute_by_mode, .variant = FORWARD},
    {"prmt.b32.b4e", "Tttt", permute_by_mode, .variant = BACKWARD},
    {"prmt.b32.rc8", "Tttt", permute_by_mode, .variant = REPLICATE_8},
    {"prmt.b32.ecl", "Tttt", permute_by_mode, .variant = CLAMP_LEFT},
    {"prmt.b32.ecr", "Tttt", permute_by_mode, .variant = CLAMP_RIGHT},
    {"prmt.b32.rc16", "Tttt", permute_by_mode, .variant = REPLICATE_16},
    {"popc.b32|b64", "It", count_ones},
    {"clz.b32|b64", "It", count_leading_zeros},
    {"bfind.shiftamt?.u32|s32|u64|s64", "It", find_top_bit},
    {"brev.b32|b64", "Tt", reverse_bits},
    {"bfe.u32", "Ttii", extract_unsigned},
    {"bfe.s32|u64|s64", "Ttii", extract_field},
    {"bfi.b32|b64", "Tttii", insert_field},
    {"szext.clamp|wrap.u32|s32", "Tti", extend_field},
    {"bmsk.clamp|wrap.b32", "Tii", make_mask},
    {"fns.b32", "Ttii", find_nth_bit},
    {0},
};
