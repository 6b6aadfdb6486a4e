// Instructions through which a warp's lanes exchange values. `mask` is the assembled member mask.
#include "sim/rows.h"

enum { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY, SHUFFLE_INDEX };
enum { VOTE_ALL, VOTE_ANY, VOTE_UNIFORM };

static void put_all(Warp *warp, const Op *op, uint32_t value, Lanes mask) {
  uint32_t values[LANES];
  EACH_LANE values[lane] = value;
  put(warp, op, 0, values, mask);
}

INLINE void shuffle_as(Warp *warp, const Op *op, Lanes mask, int mode) {
  const uint32_t *values = row(warp, op, 2);
  const uint32_t *steps = row(warp, op, 3);
  const uint32_t *bounds = row(warp, op, 4);
  int32_t sources[LANES];
  Lanes valid = 0;
  EACH_LANE {
    int32_t step = steps[lane] & 31;
    int32_t segment = bounds[lane] >> 8 & 31;
    int32_t limit = (lane & segment) | (bounds[lane] & 31 & ~segment);
    int32_t source = (lane & segment) | (step & ~segment);
    if (mode == SHUFFLE_UP) source = lane - step;
    if (mode == SHUFFLE_DOWN) source = lane + step;
    if (mode == SHUFFLE_BUTTERFLY) source = lane ^ step;
    bool inside = mode == SHUFFLE_UP ? source >= limit : source <= limit;
    sources[lane] = inside ? source : lane;
    valid |= inside ? lane_bit[lane] : 0;
  }
  uint32_t result[LANES];
  EACH_LANE result[lane] = values[sources[lane]];
  put(warp, op, 0, result, mask);
  put_predicate(warp, op, 1, valid, mask);
}

HANDLER(shuffle_up) {
  shuffle_as(warp, op, mask, SHUFFLE_UP);
}

HANDLER(shuffle_down) {
  shuffle_as(warp, op, mask, SHUFFLE_DOWN);
}

HANDLER(shuffle_butterfly) {
  shuffle_as(warp, op, mask, SHUFFLE_BUTTERFLY);
}

HANDLER(shuffle_index) {
  shuffle_as(warp, op, mask, SHUFFLE_INDEX);
}

HANDLER(vote) {
  Lanes votes = predicate(warp, op, 1) & mask;
  bool holds = op->variant == VOTE_ANY ? votes != 0 : votes == mask || (op->variant == VOTE_UNIFORM && !votes);
  put_predicate(warp, op, 0, holds ? ALL_LANES : 0, mask);
}

HANDLER(ballot) {
  put_all(warp, op, predicate(warp, op, 1) & mask, mask);
}

HANDLER(active_mask) {
  put_all(warp, op, mask, mask);
}

static Lanes lanes_equal_to(const uint32_t *words, int other, Type type) {
  Lanes equal = 0, unequal_high = 0;
  EACH_LANE equal |= words[lane] == words[other] ? lane_bit[lane] : 0;
  if (type == TYPE_B64) EACH_LANE unequal_high |= words[LANES + lane] != words[LANES + other] ? lane_bit[lane] : 0;
  return equal & ~unequal_high;
}

HANDLER(match_any) {
  uint32_t result[LANES];
  EACH_LANE result[lane] = lanes_equal_to(row(warp, op, 1), lane, op->types[0]) & mask;
  put(warp, op, 0, result, mask);
}

HANDLER(match_all) {
  bool same = (lanes_equal_to(row(warp, op, 2), first_lane(mask), op->types[0]) & mask) == mask;
  put_all(warp, op, same ? mask : 0, mask);
  put_predicate(warp, op, 1, same ? ALL_LANES : 0, mask);
}

// Flipping bits turns every minimum and maximum into an unsigned maximum, and AND into OR. Zero is then neutral.
HANDLER(reduce) {
  const uint32_t *words = row(warp, op, 1);
  bool extreme = op->combine == COMBINE_MIN || op->combine == COMBINE_MAX;
  uint32_t flip = op->combine == COMBINE_MIN || op->combine == COMBINE_AND ? UINT32_MAX : 0;
  uint32_t values[LANES];
  uint32_t total = 0;
  if (extreme && is_signed(op->types[0])) flip ^= 1U << 31;
  EACH_LANE values[lane] = (words[lane] ^ flip) & (mask & lane_bit[lane] ? UINT32_MAX : 0);
  if (extreme)
    EACH_LANE total = values[lane] > total ? values[lane] : total;
  else if (op->combine == COMBINE_ADD)
    EACH_LANE total += values[lane];
  else if (op->combine == COMBINE_XOR)
    EACH_LANE total ^= values[lane];
  else
    EACH_LANE total |= values[lane];
  put_all(warp, op, total ^ flip, mask);
}

HANDLER(elect) {
  put_all(warp, op, first_lane(mask), mask);
  put_predicate(warp, op, 1, mask & -mask, mask);
}

const Instruction sim_collective_instructions[] = {
    {"shfl.sync.up.b32", "T|tiii", shuffle_up, FLOW_MEMBERS},
    {"shfl.sync.down.b32", "T|tiii", shuffle_down, FLOW_MEMBERS},
    {"shfl.sync.bfly.b32", "T|tiii", shuffle_butterfly, FLOW_MEMBERS},
    {"shfl.sync.idx.b32", "T|tiii", shuffle_index, FLOW_MEMBERS},
    {"vote.sync.all.pred", "Ppi", vote, FLOW_MEMBERS, VOTE_ALL},
    {"vote.sync.any.pred", "Ppi", vote, FLOW_MEMBERS, VOTE_ANY},
    {"vote.sync.uni.pred", "Ppi", vote, FLOW_MEMBERS, VOTE_UNIFORM},
    {"vote.sync.ballot.b32", "Ipi", ballot, FLOW_MEMBERS},
    {"match.any.sync.b32|b64", "Iti", match_any, FLOW_MEMBERS},
    {"match.all.sync.b32|b64", "I|ti", match_all, FLOW_MEMBERS},
    {"redux.sync.add|min|max.u32|s32", "Tti", reduce, FLOW_MEMBERS},
    {"redux.sync.$logic.b32", "Tti", reduce, FLOW_MEMBERS},
    {"elect.sync", "I|i", elect, FLOW_MEMBERS},
    {"activemask.b32", "T", active_mask},
    {0},
};
