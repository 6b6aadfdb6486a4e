// Conversions between integer and floating-point types. The destination's type comes first.
#include "sim/execute/narrow.h"

HANDLER(integer_to_integer) {
  Type to = op->types[0];
  const uint32_t *source = row(warp, op, 1);
  int from_spare = bits_of(op->types[1]) < 32 ? 32 - bits_of(op->types[1]) : 0;
  int spare = bits_of(to) < 32 ? 32 - bits_of(to) : 0;
  uint32_t from_keep = is_signed(op->types[1]) ? UINT32_MAX : UINT32_MAX >> from_spare;
  uint32_t keep = is_signed(to) ? UINT32_MAX : UINT32_MAX >> spare;
  uint32_t result[2 * LANES], sign = is_signed(op->types[1]) ? UINT32_MAX : 0;
  EACH_LANE {
    uint32_t value = ((int32_t)(source[lane] << from_spare) >> from_spare) & from_keep;
    result[lane] = ((int32_t)(value << spare) >> spare) & keep;
  }
  if (bits_of(to) < 64) {
    sim_put_extended(warp, op, 0, to, result, mask);
    return;
  }
  if (bits_of(op->types[1]) == 64)
    EACH_LANE result[LANES + lane] = source[LANES + lane];
  else
    EACH_LANE result[LANES + lane] = ((int32_t)result[lane] >> 31) & sign;
  put_pair(warp, op, 0, result, mask);
}

static uint64_t largest_of(Type type) {
  return UINT64_MAX >> (64 - bits_of(type) + is_signed(type));
}

static int64_t smallest_of(Type type) {
  return is_signed(type) ? -(int64_t)largest_of(type) - 1 : 0;
}

static uint64_t clamp_integer(Type to, Type from, uint64_t value) {
  if (is_signed(from) && (int64_t)value < 0)
    return (int64_t)value < smallest_of(to) ? (uint64_t)smallest_of(to) : value;
  return value > largest_of(to) ? largest_of(to) : value;
}

HANDLER(saturate_integer) {
  uint64_t values[LANES];
  sim_fetch(warp, op, 1, op->types[1], values);
  EACH_LANE values[lane] = clamp_integer(op->types[0], op->types[1], values[lane]);
  sim_put(warp, op, 0, op->types[0], values, mask);
}

HANDLER(pack_integers) {
  const uint32_t *a = row(warp, op, 1);
  const uint32_t *b = row(warp, op, 2);
  const uint32_t *c = row(warp, op, 3);
  int bits = bits_of(op->types[0]);
  uint32_t result[LANES], field = (1U << bits) - 1;
  EACH_LANE {
    uint32_t high = clamp_integer(op->types[0], TYPE_S32, (int32_t)a[lane]) & field;
    uint32_t low = clamp_integer(op->types[0], TYPE_S32, (int32_t)b[lane]) & field;
    result[lane] = (c[lane] << bits | high) << bits | low;
  }
  put(warp, op, 0, result, mask);
}

static void fetch_floats(const Warp *warp, const Op *op, int slot, float *values) {
  sim_decode(row(warp, op, slot), op->types[1], 0, values);
  if (op->flags & FTZ && op->types[1] == TYPE_F32) EACH_LANE values[lane] = flush(values[lane]);
}

// Reads any scalar float, rounded to a whole number if the op says so.
static void fetch_doubles(const Warp *warp, const Op *op, double *restrict values) {
  float floats[LANES];
  if (op->types[1] == TYPE_F64) {
    const uint32_t *words = row(warp, op, 1);
    EACH_LANE values[lane] = as_double(wide(words, lane));
  } else {
    fetch_floats(warp, op, 1, floats);
    EACH_LANE values[lane] = floats[lane];
  }
  if (!(op->flags & INTEGRAL)) return;
  if (op->rounding == ROUND_NEAREST)
    EACH_LANE values[lane] = nearbyint(values[lane]);
  else if (op->rounding == ROUND_ZERO)
    EACH_LANE values[lane] = trunc(values[lane]);
  else if (op->rounding == ROUND_DOWN)
    EACH_LANE values[lane] = floor(values[lane]);
  else
    EACH_LANE values[lane] = ceil(values[lane]);
}

HANDLER(float_to_integer) {
  Type to = op->types[0];
  double values[LANES];
  double low = (double)smallest_of(to);
  double high = (double)largest_of(to);
  fetch_doubles(warp, op, values);
  // A NaN gives zero, unless either type has 64 bits.
  uint64_t result[LANES];
  uint64_t largest = largest_of(to);
  uint64_t smallest = smallest_of(to);
  uint64_t top_bit = is_signed(to) ? smallest : largest / 2 + 1;
  uint64_t for_nan = bits_of(to) < 64 && op->types[1] != TYPE_F64 ? 0 : top_bit;
  EACH_LANE {
    double value = values[lane];
    if (isnan(value))
      result[lane] = for_nan;
    else if (value >= high)
      result[lane] = largest;
    else if (value <= low)
      result[lane] = smallest;
    else
      result[lane] = value < 0x1p63 ? (uint64_t)(int64_t)value : (uint64_t)value;
  }
  sim_put(warp, op, 0, to, result, mask);
}

static void put_floats(Warp *warp, const Op *op, float *values, Lanes mask) {
  uint32_t codes[LANES];
  sim_encode(op, op->types[0], values, codes);
  put(warp, op, 0, codes, mask);
}

// To f32 the host rounds, in the op's mode. Halves are rounded by sim_encode.
static void put_doubles(Warp *warp, const Op *op, const double *values, Lanes mask) {
  float floats[LANES];
  uint64_t bits[LANES];
  if (op->types[0] == TYPE_F64) {
    EACH_LANE {
      double saturated = values[lane] > 0 ? fmin(values[lane], 1) : 0;
      bits[lane] = double_bits(op->flags & SAT ? saturated : values[lane]);
    }
    sim_put(warp, op, 0, TYPE_F64, bits, mask);
    return;
  }
  if (op->types[0] == TYPE_F32)
    EACH_LANE floats[lane] = (float)values[lane];
  else
    EACH_LANE floats[lane] = round_to_odd(values[lane], 0);
  put_floats(warp, op, floats, mask);
}

HANDLER(float_to_float) {
  double values[LANES];
  fetch_doubles(warp, op, values);
  put_doubles(warp, op, values, mask);
}

// Keeps 53 bits of a larger integer, and whether any below them were set.
static double sticky_double(uint64_t magnitude) {
  return (double)(magnitude >> 53 && magnitude & 0x7ff ? (magnitude & ~0x7ffULL) | 0x800 : magnitude);
}

HANDLER(integer_to_float) {
  uint64_t integers[LANES];
  double values[LANES];
  bool sign = is_signed(op->types[1]);
  bool exact = op->types[0] == TYPE_F64 || bits_of(op->types[1]) < 64;
  // Some hosts convert an unsigned zero to -0 when rounding down, and clang would fold a plain 0 into that conversion.
  volatile double zero = 0;
  sim_fetch(warp, op, 1, op->types[1], integers);
  EACH_LANE {
    uint64_t value = integers[lane];
    if (!value)
      values[lane] = zero;
    else if (exact)
      values[lane] = sign ? (double)(int64_t)value : (double)value;
    else
      values[lane] = sign && (int64_t)value < 0 ? -sticky_double(-value) : sticky_double(value);
  }
  put_doubles(warp, op, values, mask);
}

WORD_HANDLER(signed_to_f32, float_bits((float)(int32_t)a))
WORD_HANDLER(unsigned_to_f32, float_bits((float)a))
WORD_HANDLER(bf16_to_f32, a << 16)
WORD_HANDLER(f16_to_f32, canonical_bits(from_f16(a)))

// One float, or two of which the first goes to the high end.
HANDLER(narrow_floats) {
  uint32_t result[LANES] = {0}, codes[LANES];
  int bits = bits_of(sim_types[op->types[0]].element) % 32;
  for (int slot = 1; slot < op->slots; slot++) {
    float values[LANES];
    fetch_floats(warp, op, slot, values);
    sim_encode(op, op->types[0], values, codes);
    EACH_LANE result[lane] = result[lane] << bits | codes[lane];
  }
  put(warp, op, 0, result, mask);
}

HANDLER(convert_pair) {
  uint32_t result[LANES] = {0}, codes[LANES];
  int bits = bits_of(op->types[0]) / 2;
  for (int part = 0; part < 2; part++) {
    float values[LANES];
    sim_decode(row(warp, op, 1), op->types[1], part, values);
    sim_encode(op, op->types[0], values, codes);
    EACH_LANE result[lane] |= codes[lane] << part * bits;
  }
  put(warp, op, 0, result, mask);
}

static bool rounds(Op *op) {
  op->inner = op->run;
  if (op->rounding != ROUND_NEAREST && !(op->flags & INTEGRAL) && bits_of(op->types[0]) >= 32)
    op->run = sim_run_rounded;
  return true;
}

const Instruction sim_convert_instructions[] = {
    {"cvt.$whole.$whole", "Tu", integer_to_integer},
    {"cvt.sat.$whole.$whole", "Tu", saturate_integer},
    {"cvt.pack.sat.u16|s16.s32", "Iuu?i", pack_integers},
    {"cvt.pack.sat.u8|s8.s32.b32", "Iuui", pack_integers},
    {"cvt.rni|rzi|rmi|rpi.ftz?.sat?.$whole.$real", "Tu", float_to_integer},
    {"cvt.rn.f32.s32", "Tu", signed_to_f32},
    {"cvt.rn.f32.u32", "Tu", unsigned_to_f32},
    {"cvt.$round.ftz?.sat?.$real.$whole", "Tu", integer_to_float, .prepare = rounds},
    {"cvt.f32.bf16", "Tu", bf16_to_f32},
    {"cvt.f32.f16", "Tu", f16_to_f32},
    {"cvt.$round.ftz?.sat|relu?.satfinite?.f16|bf16.f32", "Tu", narrow_floats},
    {"cvt.rn|rz|rna.relu?.satfinite?.tf32.f32", "Tu", narrow_floats},
    {"cvt.rn|rz.relu?.satfinite?.f16x2|bf16x2.f32", "Tuu", narrow_floats},
    {"cvt.rn.satfinite.relu?.e4m3x2|e5m2x2.f32", "Tuu", narrow_floats},
    {"cvt.rn.satfinite.relu?.e4m3x2|e5m2x2.f16x2", "Tu", convert_pair},
    {"cvt.rn.relu?.f16x2.e4m3x2|e5m2x2", "Tu", convert_pair},
    {"cvt.$round|rni|rzi|rmi|rpi?.ftz?.sat?.$real.$real", "Tu", float_to_float, .prepare = rounds},
    {0},
};
