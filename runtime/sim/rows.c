// Reading and writing operands of any width, for handlers that serve many types.
#include "sim/rows.h"

void sim_fetch(const Warp *warp, const Op *op, int slot, Type type, uint64_t *restrict values) {
  const uint32_t *words = row(warp, op, slot);
  int spare = 32 - bits_of(type);
  if (spare < 0)
    EACH_LANE values[lane] = wide(words, lane);
  else if (is_signed(type))
    EACH_LANE values[lane] = (int32_t)(words[lane] << spare) >> spare;
  else
    EACH_LANE values[lane] = words[lane] << spare >> spare;
}

void sim_put(Warp *warp, const Op *op, int slot, Type type, const uint64_t *values, Lanes mask) {
  uint32_t words[2 * LANES];
  EACH_LANE words[lane] = values[lane];
  put(warp, op, slot, words, mask);
  if (bits_of(type) < 64 && !(op->widened >> slot & 1)) return;
  EACH_LANE words[LANES + lane] = values[lane] >> 32;
  put_row(row(warp, op, slot) + LANES, words + LANES, mask);
}

void sim_put_extended(Warp *warp, const Op *op, int slot, Type type, const uint32_t *values, Lanes mask) {
  put(warp, op, slot, values, mask);
  if (!(op->widened >> slot & 1)) return;
  uint32_t high[LANES], sign = is_signed(type) ? UINT32_MAX : 0;
  EACH_LANE high[lane] = ((int32_t)values[lane] >> 31) & sign;
  put_row(row(warp, op, slot) + LANES, high, mask);
}
