// Integer arithmetic. Common forms have handlers of their own, and the rest are computed in 64 bits.
#include "sim/rows.h"

__extension__ typedef __int128 Huge;
__extension__ typedef unsigned __int128 UnsignedHuge;

// The operands a, b and c are extended from the type by its sign.
#define EXTENDED_HANDLER(name, expression)                                                            \
  HANDLER(name) {                                                                                     \
    uint64_t inputs[3][LANES], result[LANES];                                                         \
    Type type = op->types[0];                                                                         \
    __attribute__((unused)) bool sign = is_signed(type);                                              \
    __attribute__((unused)) int bits = bits_of(type);                                                 \
    for (int i = 0; i < 3; i++)                                                                       \
      sim_fetch(warp, op, 1 + i, type, inputs[i]);                                                    \
    EACH_LANE {                                                                                       \
      __attribute__((unused)) uint64_t a = inputs[0][lane], b = inputs[1][lane], c = inputs[2][lane]; \
      result[lane] = (expression);                                                                    \
    }                                                                                                 \
    sim_put(warp, op, 0, type, result, mask);                                                         \
  }

INLINE uint32_t high_unsigned(uint32_t a, uint32_t b) {
  return (uint64_t)a * b >> 32;
}

INLINE uint32_t high_signed(uint32_t a, uint32_t b) {
  return (uint64_t)((int64_t)(int32_t)a * (int32_t)b) >> 32;
}

static uint64_t high_product(uint64_t a, uint64_t b, bool sign, int bits) {
  return (uint64_t)((sign ? (UnsignedHuge)((Huge)(int64_t)a * (int64_t)b) : (UnsignedHuge)a * b) >> bits);
}

static bool is_less(uint64_t a, uint64_t b, bool sign) {
  return sign ? (int64_t)a < (int64_t)b : a < b;
}

// PTX leaves division by zero to the machine; an H100 gives all ones.
static uint64_t quotient(uint64_t a, uint64_t b, bool sign) {
  if (!b) return UINT64_MAX;
  if (!sign) return a / b;
  if (b == UINT64_MAX) return -a; // The host would trap on the least integer divided by -1.
  return (uint64_t)((int64_t)a / (int64_t)b);
}

static uint64_t clamp_word(uint64_t value) {
  if ((int64_t)value < INT32_MIN) return (uint64_t)INT32_MIN;
  return (int64_t)value > INT32_MAX ? INT32_MAX : value;
}

static uint64_t product_24(uint64_t a, uint64_t b, bool sign, bool high) {
  uint64_t product =
      sign ? (uint64_t)(((int64_t)(a << 40) >> 40) * ((int64_t)(b << 40) >> 40)) : (a & 0xffffff) * (b & 0xffffff);
  return high ? product >> 16 : product;
}

WORD_HANDLER(add, a + b)
WORD_HANDLER(subtract, a - b)
WORD_HANDLER(negate, -a)
WORD_HANDLER(multiply_add, (a * b) + c)
WORD_HANDLER(multiply_high_unsigned, high_unsigned(a, b) + c)
WORD_HANDLER(multiply_high_signed, high_signed(a, b) + c)
WORD_HANDLER(multiply_wide_u16, (a & 0xffff) * (b & 0xffff) + c)
WORD_HANDLER(multiply_wide_s16, (uint32_t)((int16_t)a *(int16_t)b) + c)
WORD_HANDLER(minimum_unsigned, a < b ? a : b)
WORD_HANDLER(maximum_unsigned, a > b ? a : b)
WORD_HANDLER(minimum_signed, (int32_t)a < (int32_t)b ? a : b)
WORD_HANDLER(maximum_signed, (int32_t)a > (int32_t)b ? a : b)
WORD_HANDLER(add_halves, ((a + b) & 0xffff) | ((a >> 16) + (b >> 16)) << 16)

PAIR_HANDLER(add_pair, a + b, a_high + b_high + (a + b < a))
PAIR_HANDLER(subtract_pair, a - b, a_high - b_high - (a < b))
PAIR_HANDLER(negate_pair, -a, -a_high - (a != 0))
PAIR_HANDLER(multiply_add_pair, (a * b) + c,
             high_unsigned(a, b) + (a * b_high) + (a_high * b) + c_high + ((a * b) + c < c))
PAIR_HANDLER(multiply_wide_u32, (a * b) + c, high_unsigned(a, b) + c_high + ((a * b) + c < c))
PAIR_HANDLER(multiply_wide_s32, (a * b) + c, high_signed(a, b) + c_high + ((a * b) + c < c))

EXTENDED_HANDLER(multiply_high, high_product(a, b, sign, bits) + c)
EXTENDED_HANDLER(multiply_high_saturating, clamp_word(high_product(a, b, sign, bits) + c))
EXTENDED_HANDLER(multiply_24, product_24(a, b, sign, op->flags &HIGH) + c)
EXTENDED_HANDLER(add_saturating, clamp_word(a + b))
EXTENDED_HANDLER(subtract_saturating, clamp_word(a - b))
EXTENDED_HANDLER(divide, quotient(a, b, sign))
EXTENDED_HANDLER(remainder_of, b ? a - quotient(a, b, sign) * b : UINT64_MAX)
EXTENDED_HANDLER(absolute, (int64_t)a < 0 ? -a : a)
EXTENDED_HANDLER(minimum, is_less(a, b, sign) ? a : b)
EXTENDED_HANDLER(maximum, is_less(a, b, sign) ? b : a)
EXTENDED_HANDLER(add_difference, c + (is_less(a, b, sign) ? b - a : a - b))

// Packed pairs, and the forms with `.relu`.
HANDLER(extreme_elements) {
  const uint32_t *a = row(warp, op, 1);
  const uint32_t *b = row(warp, op, 2);
  int bits = op->types[0] == TYPE_S32 ? 32 : 16;
  uint32_t result[LANES] = {0};
  uint32_t top = UINT32_MAX << (32 - bits);
  uint32_t flip = is_signed(op->types[0]) ? 1U << 31 : 0;
  for (int shift = 0; shift < 32; shift += bits) {
    EACH_LANE {
      uint32_t x = a[lane] << shift & top;
      uint32_t y = b[lane] << shift & top;
      uint32_t chosen = ((x ^ flip) < (y ^ flip)) == op->variant ? y : x;
      result[lane] |= op->flags & RELU && chosen & flip ? 0 : chosen >> shift;
    }
  }
  put(warp, op, 0, result, mask);
}

static int32_t element_of(uint32_t word, int index, int bits, Type type) {
  uint32_t top = word << (32 - bits * (index + 1));
  return is_signed(type) ? (int32_t)top >> (32 - bits) : (int32_t)(top >> (32 - bits));
}

static uint32_t dot(const Op *op, uint32_t a, uint32_t b) {
  int count = op->variant == 2 ? 2 : 4;
  int first = count == 2 && op->flags & HIGH ? 2 : 0;
  uint32_t sum = 0;
  for (int i = 0; i < count; i++)
    sum += element_of(a, i, 32 / count, op->types[0]) * element_of(b, first + i, 8, op->types[1]);
  return sum;
}

WORD_HANDLER(dot_product, c + dot(op, a, b))

enum { CARRY_IN = 1, SUBTRACTS = 2, MULTIPLIES = 4 };

// As on the hardware, a subtraction adds the complement, and its carry is set when nothing was borrowed.
HANDLER(add_with_carry) {
  Type type = op->types[0];
  uint64_t a[LANES];
  uint64_t b[LANES];
  uint64_t c[LANES];
  uint64_t result[LANES] = {0};
  uint64_t all = UINT64_MAX >> (64 - bits_of(type));
  sim_fetch(warp, op, 1, type, a);
  sim_fetch(warp, op, 2, type, b);
  sim_fetch(warp, op, 3, type, c);
  FOR_LANES(mask) {
    uint64_t x = a[lane];
    uint64_t y = op->variant & SUBTRACTS ? ~b[lane] : b[lane];
    if (op->variant & MULTIPLIES) {
      x = op->flags & HIGH ? high_product(x, y, is_signed(type), bits_of(type)) : x * y;
      y = c[lane];
    }
    bool carry = op->variant & CARRY_IN ? warp->carry >> lane & 1 : (op->variant & SUBTRACTS) != 0;
    UnsignedHuge sum = (UnsignedHuge)(x & all) + (y & all) + carry;
    result[lane] = (uint64_t)sum;
    if (op->flags & CARRY_OUT) warp->carry = (warp->carry & ~lane_bit[lane]) | (sum > all ? lane_bit[lane] : 0);
  }
  sim_put(warp, op, 0, type, result, mask);
}

#define WIDE "u64|s64"
#define CARRYING "u32|s32|u64|s64"

// A product is a multiply-add whose last operand is left out.
const Instruction sim_integer_instructions[] = {
    {"add.$narrow", "Ttt", add},
    {"sub.$narrow", "Ttt", subtract},
    {"neg.s16|s32", "Tt", negate},
    {"mul|mad.lo.$narrow", "Ttt?t", multiply_add},
    {"mul|mad.hi.u32", "Ttt?t", multiply_high_unsigned},
    {"mul|mad.hi.s32", "Ttt?t", multiply_high_signed},
    {"mul|mad.wide.u16", "Wtt?w", multiply_wide_u16},
    {"mul|mad.wide.s16", "Wtt?w", multiply_wide_s16},
    {"mul|mad.wide.u32", "Wtt?w", multiply_wide_u32},
    {"mul|mad.wide.s32", "Wtt?w", multiply_wide_s32},
    {"min.u32", "Ttt", minimum_unsigned},
    {"max.u32", "Ttt", maximum_unsigned},
    {"min.s32", "Ttt", minimum_signed},
    {"max.s32", "Ttt", maximum_signed},
    {"add." WIDE, "Ttt", add_pair},
    {"sub." WIDE, "Ttt", subtract_pair},
    {"neg.s64", "Tt", negate_pair},
    {"mul|mad.lo." WIDE, "Ttt?t", multiply_add_pair},
    {"mul|mad.hi.$integer", "Ttt?t", multiply_high},
    {"mad.hi.sat.s32", "Tttt", multiply_high_saturating},
    {"mul24|mad24.lo|hi.u32|s32", "Ttt?t", multiply_24},
    {"add.sat.s32", "Ttt", add_saturating},
    {"sub.sat.s32", "Ttt", subtract_saturating},
    {"div.$integer", "Ttt", divide},
    {"rem.$integer", "Ttt", remainder_of},
    {"abs.s16|s32|s64", "Tt", absolute},
    {"min.$integer", "Ttt", minimum},
    {"max.$integer", "Ttt", maximum},
    {"sad.$integer", "Tttt", add_difference},
    {"add.u16x2|s16x2", "Ttt", add_halves},
    {"min.relu?.u16x2|s16x2|s32", "Ttt", extreme_elements, .variant = false},
    {"max.relu?.u16x2|s16x2|s32", "Ttt", extreme_elements, .variant = true},
    {"dp4a.u32|s32.u32|s32", "Tttt", dot_product, .variant = 4},
    {"dp2a.lo|hi.u32|s32.u32|s32", "Tttt", dot_product, .variant = 2},
    {"add.cc." CARRYING, "Ttt", add_with_carry},
    {"addc.cc?." CARRYING, "Ttt", add_with_carry, .variant = CARRY_IN},
    {"sub.cc." CARRYING, "Ttt", add_with_carry, .variant = SUBTRACTS},
    {"subc.cc?." CARRYING, "Ttt", add_with_carry, .variant = SUBTRACTS | CARRY_IN},
    {"mad.lo|hi.cc." CARRYING, "Tttt", add_with_carry, .variant = MULTIPLIES},
    {"madc.lo|hi.cc?." CARRYING, "Tttt", add_with_carry, .variant = MULTIPLIES | CARRY_IN},
    {0},
};
