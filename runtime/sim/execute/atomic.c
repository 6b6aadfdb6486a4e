// Atomic operations and fences. One warp runs at a time, so plain host accesses are atomic already.
#include "sim/check/address.h"
#include "sim/execute/narrow.h"

enum { MAX_ATOMIC_BYTES = 16 };

static float combine_numbers(const Op *op, float a, float b) {
  if (op->combine == COMBINE_ADD) return a + b;
  return op->combine == COMBINE_MIN ? least(a, b) : greatest(a, b);
}

static uint64_t combine_halves(const Op *op, uint32_t old, uint32_t value) {
  Type element = sim_types[op->types[0]].element;
  uint32_t result = 0;
  for (int shift = 0; shift < (element == op->types[0] ? 16 : 32); shift += 16) {
    float a = from_half(element, old >> shift);
    float b = from_half(element, value >> shift);
    result |= to_half(element, combine_numbers(op, a, b)) << shift;
  }
  return result;
}

// Global memory's adder flushes subnormals; shared memory's does not.
static uint64_t combine_floats(const Op *op, uint64_t old, uint64_t value, bool in_global) {
  if (op->types[0] == TYPE_F64) return double_bits(as_double(old) + as_double(value));
  if (op->types[0] != TYPE_F32) return combine_halves(op, old, value);
  if (!in_global) return canonical_bits(as_float(old) + as_float(value));
  return canonical_bits(flush(flush(as_float(old)) + flush(as_float(value))));
}

static bool is_less(Type type, uint64_t a, uint64_t b) {
  int spare = 64 - bits_of(type);
  return is_signed(type) ? (int64_t)(a << spare) < (int64_t)(b << spare) : a << spare < b << spare;
}

INLINE uint64_t combine(const Op *op, uint64_t old, uint64_t value, bool in_global) {
  Type type = op->types[0];
  if (sim_types[type].kind == 'f') return combine_floats(op, old, value, in_global);
  switch (op->combine) {
  case COMBINE_AND: return old & value;
  case COMBINE_OR: return old | value;
  case COMBINE_XOR: return old ^ value;
  case COMBINE_ADD: return old + value;
  case COMBINE_MIN: return is_less(type, value, old) ? value : old;
  case COMBINE_MAX: return is_less(type, old, value) ? value : old;
  case COMBINE_INC: return is_less(type, old, value) ? old + 1 : 0;
  case COMBINE_DEC: return !(uint32_t)old || is_less(type, value, old) ? value : old - 1;
  default: return value;
  }
}

uint64_t sim_combine(const Op *op, uint64_t old, uint64_t value, bool in_global) {
  return combine(op, old, value, in_global);
}

INLINE uint64_t element_at(const Warp *warp, const Op *op, int slot, int lane, size_t size) {
  const uint32_t *words = row(warp, op, slot);
  if (size == 8) return wide(words, lane);
  return words[lane] & (size == 4 ? UINT32_MAX : UINT16_MAX);
}

// `atom` has `vector` destinations before its address, and `red` has none.
INLINE void update(Warp *warp, const Op *op, int lane, uint8_t *host, size_t size, int address_slot, bool in_global) {
  for (int i = 0; i < op->vector; i++, host += size) {
    uint64_t old = 0;
    uint64_t value = element_at(warp, op, address_slot + 2 + i, lane, size);
    memcpy(&old, host, size);
    uint64_t updated = old;
    if (op->combine != COMBINE_SWAP_IF)
      updated = combine(op, old, value, in_global);
    else if (old == value)
      updated = element_at(warp, op, address_slot + 3, lane, size);
    memcpy(host, &updated, size);
    if (!address_slot) continue;
    row(warp, op, i)[lane] = old;
    if (size == 8) row(warp, op, i)[LANES + lane] = old >> 32;
  }
}

// Rewriting the bytes that are there records the write. Its read has found any race that it has.
static Place locate_update(Warp *warp, const Op *op, int slot, int lane, uint32_t size) {
  uint8_t old[MAX_ATOMIC_BYTES];
  Place place = sim_locate(warp, lane, (Access){op->space, address_at(warp, op, slot, lane), size, size, true});
  if (!place.block) return place;
  sim_read(warp, lane, place, old, size);
  sim_write(warp, lane, place, old, size);
  return place;
}

// Which lane goes first is not defined, so it changes with the seed.
static void run_atomic(Warp *warp, const Op *op, Lanes mask, int slot) {
  uint32_t element = bits_of(op->types[0]) / 8;
  uint32_t size = op->vector * element;
  uint32_t offsets[LANES];
  uint32_t start = sim_random(warp->machine) % LANES;
  bool own = size >= 4 && sim_all_shared(warp, op, slot, size, mask, offsets);
  if (own) sim_note_updates(warp, offsets, size, mask);
  FOR_LANES(mask >> start | mask << (-start % LANES)) {
    int next_lane = (lane + start) % LANES;
    Place place = own ? (Place){warp->block->shared + offsets[next_lane], warp->block}
                      : locate_update(warp, op, slot, next_lane, size);
    uint8_t old[MAX_ATOMIC_BYTES];
    if (place.is_global) memcpy(old, place.host, size);
    if (element == 4)
      update(warp, op, next_lane, place.host, 4, slot, !place.block);
    else
      update(warp, op, next_lane, place.host, element, slot, !place.block);
    if (place.is_global) sim_note_global_update(warp, next_lane, place.host, size, memcmp(old, place.host, size) != 0);
  }
  sim_order_access(warp, op->flags, slot != 0, true);
}

HANDLER(atomic) {
  run_atomic(warp, op, mask, op->vector);
}

HANDLER(reduce) {
  run_atomic(warp, op, mask, 0);
}

static bool prepare_atomic(Op *op) {
  op->flags |= RELAXED;
  return op->vector * bits_of(op->types[0]) <= 8 * MAX_ATOMIC_BYTES;
}

static Scope widest_scope(uint32_t flags) {
  return flags & BLOCK_SCOPE ? SCOPE_BLOCK : SCOPE_CLUSTER;
}

static uint32_t *released_in(const Warp *warp, Scope scope) {
  return scope == SCOPE_BLOCK ? warp->block->released : warp->machine->released;
}

void sim_order_access(Warp *warp, uint32_t flags, bool reads, bool writes) {
  Machine *machine = warp->machine;
  bool releases = writes && (flags & RELEASE || warp->fenced[SCOPE_CLUSTER]);
  sim_order_globally(warp, flags, reads && flags & ACQUIRE, releases);
  if (machine->shared_end == SHARED_START && machine->block_count == 1) return;
  for (Scope scope = 0; scope <= widest_scope(flags); scope++) {
    if (reads && flags & ACQUIRE) sim_join_clocks(machine, warp->clocks, released_in(warp, scope));
    warp->polled[scope] |= reads;
  }
  for (Scope scope = 0; writes && scope <= widest_scope(flags); scope++)
    if (flags & RELEASE || warp->fenced[scope]) sim_publish(warp, released_in(warp, scope));
}

// A fence that names neither direction has both.
HANDLER(fence) {
  bool acquires = op->flags & ACQUIRE || !(op->flags & RELEASE);
  bool releases = op->flags & RELEASE || !(op->flags & ACQUIRE);
  sim_order_globally(warp, op->flags, acquires, releases);
  for (Scope scope = 0; scope <= widest_scope(op->flags); scope++) {
    warp->fenced[scope] |= releases;
    if (!acquires) continue;
    if (warp->polled[scope]) sim_join_clocks(warp->machine, warp->clocks, released_in(warp, scope));
    warp->polled[scope] = false;
    sim_join_clocks(warp->machine, warp->clocks, warp->observed[scope]);
  }
}

HANDLER(alias_fence) {}

HANDLER(proxy_fence) {
  if (op->space == SPACE_GLOBAL) return;
  uint32_t warps = warp->machine->warp_count;
  memcpy(warp->clocks + warps, warp->clocks, warps * sizeof *warp->clocks);
  warp->clocks[warps + warp->agent] = warp->now = sim_tick(warp, warp->now);
}

#define WHERE ".$order?.$scope?.global|$shared?.L2::cache_hint?"
#define BITWISE ".$logic|exch.b32|b64"
#define COUNTING ".add|min|max|inc|dec.u32|s32|u64|s64"
#define SUMMING ".add.$vector?.f32|f64"
#define HALVES ".add|min|max.noftz.$vector?.$half"

const Instruction sim_atomic_instructions[] = {
    {"atom" WHERE BITWISE, "Eae?l", atomic, .prepare = prepare_atomic},
    {"atom" WHERE COUNTING, "Eae?l", atomic, .prepare = prepare_atomic},
    {"atom" WHERE SUMMING, "Eae?l", atomic, .prepare = prepare_atomic},
    {"atom" WHERE HALVES, "Eae?l", atomic, .prepare = prepare_atomic},
    {"atom" WHERE ".cas.b16|b32|b64", "Tatt?l", atomic, .prepare = prepare_atomic},
    {"red" WHERE BITWISE, "ae?l", reduce, .prepare = prepare_atomic},
    {"red" WHERE COUNTING, "ae?l", reduce, .prepare = prepare_atomic},
    {"red" WHERE SUMMING, "ae?l", reduce, .prepare = prepare_atomic},
    {"red" WHERE HALVES, "ae?l", reduce, .prepare = prepare_atomic},
    {"fence.sc|$order?.mbarrier_init|sync_restrict::shared::cta|sync_restrict::shared::cluster?.$scope", "", fence},
    {"membar.cta|gl|sys", "", fence},
    {"fence|membar.proxy.alias", "", alias_fence},
    {"fence|membar.proxy.async.global|$shared?", "", proxy_fence},
    {0},
};
