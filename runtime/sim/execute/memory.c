// Loads, stores and conversions between state spaces.
#include "sim/check/address.h"

enum { MAX_ACCESS = 32 };

static uint32_t access_size(const Op *op) {
  return op->vector * bits_of(op->types[0]) / 8;
}

#define GATHER(type, values, offset)                                                      \
  EACH_LANE {                                                                             \
    type element;                                                                         \
    memcpy(&element, (const uint8_t *)(uintptr_t)hosts[lane] + (offset), sizeof element); \
    (values)[lane] = (uint32_t)element;                                                   \
  }

// Every lane's host address is readable, whether it is active or not.
static void gather(Warp *warp, const Op *op, const uint64_t *hosts, Lanes mask) {
  Type type = op->types[0];
  int size = bits_of(type) / 8;
  for (int slot = 0, offset = 0; slot < op->vector; slot++, offset += size) {
    uint32_t values[2 * LANES];
    if (size >= 4)
      GATHER(uint32_t, values, offset)
    else if (type == TYPE_S16)
      GATHER(int16_t, values, offset)
    else if (size == 2)
      GATHER(uint16_t, values, offset)
    else if (type == TYPE_S8)
      GATHER(int8_t, values, offset) // NOLINT(bugprone-signed-char-misuse): a sign extension
    else
      GATHER(uint8_t, values, offset)
    if (size == 8) {
      GATHER(uint32_t, values + LANES, offset + 4)
      put_pair(warp, op, slot, values, mask);
    } else {
      sim_put_extended(warp, op, slot, type, values, mask);
    }
  }
}

static void locate_reads(Warp *warp, const Op *op, uint32_t size, Lanes mask, uint64_t *hosts) {
  static const uint8_t nothing[MAX_ACCESS];
  EACH_LANE hosts[lane] = (uintptr_t)nothing;
  FOR_LANES(mask) {
    Place place = sim_locate(warp, lane, (Access){op->space, address_at(warp, op, op->vector, lane), size, size});
    sim_note_place_read(warp, lane, place, size);
    hosts[lane] = (uintptr_t)place.host;
  }
}

HANDLER(load) {
  uint32_t size = access_size(op), offsets[LANES];
  uint64_t hosts[LANES];
  if (sim_all_shared(warp, op, op->vector, size, mask, offsets)) {
    sim_note_reads(warp, offsets, size, mask);
    uint64_t base = (uintptr_t)warp->block->shared;
    EACH_LANE hosts[lane] = base + offsets[lane];
  } else if (sim_all_global(warp, op, op->vector, size, false, mask, hosts)) {
    sim_note_global_lanes(warp, hosts, NULL, size, mask);
  } else {
    locate_reads(warp, op, size, mask, hosts);
  }
  gather(warp, op, hosts, mask);
  if (op->flags & STRONG) sim_order_access(warp, op->flags, true, false);
}

HANDLER(load_fixed_parameter) {
  uint32_t size = access_size(op);
  int first = first_lane(mask);
  Place place = sim_locate(warp, first, (Access){op->space, address_at(warp, op, op->vector, first), size, size});
  int bytes = bits_of(op->types[0]) / 8;
  int spare = 64 - 8 * bytes;
  for (int slot = 0; slot < op->vector; slot++, place.host += bytes) {
    uint64_t value = 0, values[LANES];
    memcpy(&value, place.host, bytes);
    if (is_signed(op->types[0])) value = (int64_t)(value << spare) >> spare;
    EACH_LANE values[lane] = value;
    sim_put(warp, op, slot, op->types[0], values, mask);
  }
}

// Lays the stored values out as in memory, `size` bytes a lane.
static void pack(const Warp *warp, const Op *op, uint8_t *restrict data, uint32_t size) {
  int element = bits_of(op->types[0]) / 8;
  for (int i = 0; i < op->vector; i++, data += element) {
    const uint32_t *words = row(warp, op, 2 + i);
    if (element == 1)
      EACH_LANE data[lane * size] = words[lane];
    else if (element == 2)
      EACH_LANE memcpy(data + lane * size, &words[lane], 2);
    else
      EACH_LANE memcpy(data + lane * size, &words[lane], 4);
    if (element == 8) EACH_LANE memcpy(data + lane * size + 4, &words[LANES + lane], 4);
  }
}

static void scatter(const uint64_t *hosts, const uint8_t *data, uint32_t size, Lanes mask) {
#define SCATTER(bytes) FOR_LANES(mask) memcpy((void *)(uintptr_t)hosts[lane], data + (size_t)lane * (bytes), bytes)
  if (size == 2)
    SCATTER(2);
  else if (size == 4)
    SCATTER(4);
  else if (size == 8)
    SCATTER(8);
  else if (size == 16)
    SCATTER(16);
  else
    SCATTER(size);
}

HANDLER(store) {
  uint32_t size = access_size(op), offsets[LANES];
  uint64_t hosts[LANES];
  uint8_t data[LANES * MAX_ACCESS];
  pack(warp, op, data, size);
  if (sim_all_shared(warp, op, 0, size, mask, offsets)) {
    sim_write_lanes(warp, offsets, data, size, mask);
  } else if (sim_all_global(warp, op, 0, size, true, mask, hosts)) {
    sim_note_global_lanes(warp, hosts, data, size, mask);
    scatter(hosts, data, size, mask);
  } else {
    FOR_LANES(mask) {
      Place place = sim_locate(warp, lane, (Access){op->space, address_at(warp, op, 0, lane), size, size, true});
      sim_write(warp, lane, place, data + lane * size, size);
    }
  }
  if (op->flags & STRONG) sim_order_access(warp, op->flags, false, true);
}

static bool prepare_store(Op *op) {
  return access_size(op) <= MAX_ACCESS;
}

static bool prepare_load(Op *op) {
  if (op->space == SPACE_PARAM && op->operands[op->vector] & OPERAND_CONSTANT) op->run = load_fixed_parameter;
  return access_size(op) <= MAX_ACCESS;
}

static bool has_window(const Op *op) {
  return op->space != SPACE_GLOBAL;
}

PAIR_HANDLER(to_generic, a, has_window(op) ? WINDOWS + op->space : a_high)
PAIR_HANDLER(from_generic, a, has_window(op) ? 0 : a_high)

HANDLER(is_in_space) {
  const uint32_t *words = row(warp, op, 1);
  Lanes result = 0;
  EACH_LANE {
    uint32_t window = words[LANES + lane] - WINDOWS, rank = words[lane] >> RANK_SHIFT;
    Space space = window >= SPACE_SHARED && window < SPACE_MODULE ? window : SPACE_GLOBAL;
    bool foreign = space == SPACE_SHARED && rank && rank != warp->block->rank + 1 && !(op->flags & CLUSTER_WIDE);
    result |= space == op->space && !foreign ? lane_bit[lane] : 0;
  }
  put_predicate(warp, op, 0, result, mask);
}

// A rank that no cluster has gives an address that no access passes with.
static uint32_t map_address(uint32_t address, uint32_t rank) {
  return address % (1U << RANK_SHIFT) | (rank < TARGET_MAX_CLUSTER ? rank + 1 : 127) << RANK_SHIFT;
}

WORD_HANDLER(map_narrow, map_address(a, b))
PAIR_HANDLER(map_wide, map_address(a, b), a_high)
WORD_HANDLER(rank_of_address, a >> RANK_SHIFT ? (a >> RANK_SHIFT) - 1 : warp->block->rank)
PAIR_HANDLER(create_policy, 0, 0)

HANDLER(hint) {}

#define HINTS ".$policy?.$evict?.$evict2?.L2::cache_hint?"
#define ORDER ".weak|volatile|$order?.mmio?.$scope?"

const Instruction sim_memory_instructions[] = {
    {"ld|ldu.$space?.nc?.$vector?.$data" ORDER HINTS ".$prefetch?", "Ea?l", load, .prepare = prepare_load},
    {"st.$space?.$vector?.$data" ORDER HINTS, "ae?l", store, .prepare = prepare_store},
    {"cvta.$space.u64", "Tt", to_generic},
    {"cvta.to.$space.u64", "Tt", from_generic},
    {"isspacep.$space", "Pl", is_in_space},
    {"mapa.shared::cluster.u32", "Tti", map_narrow},
    {"mapa.shared::cluster?.u64", "Tti", map_wide},
    {"getctarank.shared::cluster?.u32|u64", "It", rank_of_address},
    {"createpolicy.fractional.$evict2.$evict2?.b64", "T?i", create_policy},
    {"createpolicy.range.global?.$evict2.$evict2?.b64", "Taii", create_policy},
    {"createpolicy.cvt.L2.b64", "Tt", create_policy},
    {"prefetch|prefetchu.global|local?.L1|L2|$evict2", "a", hint},
    {"applypriority.global?.L2::evict_normal", "an", hint},
    {"cp.async.bulk.prefetch.L2.global.L2::cache_hint?", "ai?l", hint},
    {0},
};
