// Asynchronous copies. The bytes move at once, but nothing may touch them until the copy has been waited for.
#include "sim/execute/copy.h"

enum { MAX_TRANSFERS = 1 << 20, BULK_ALIGNMENT = 16 };

void sim_hold(Warp *warp, QueueKind kind, int lane, uint32_t offset, uint32_t size) {
  Queue *queue = &warp->queues[kind];
  if (queue->transfers.count == MAX_TRANSFERS)
    sim_fault(warp, lane, SIM_LIMIT, "too many asynchronous operations were never waited for");
  PUSH(&warp->machine->pool, queue->transfers, (Transfer){warp->op, offset, size, queue->committed[lane], lane});
}

void sim_commit_group(Warp *warp, QueueKind kind, Lanes mask) {
  FOR_LANES(mask) warp->queues[kind].committed[lane]++;
}

void sim_wait_groups(Warp *warp, QueueKind kind, Lanes mask, int64_t left) {
  Queue *queue = &warp->queues[kind];
  size_t kept = 0;
  for (size_t i = 0; i < queue->transfers.count; i++) {
    Transfer transfer = queue->transfers.items[i];
    uint32_t age = queue->committed[transfer.lane] - transfer.group;
    if (mask & lane_bit[transfer.lane] && age > left)
      sim_land(warp, &transfer);
    else
      queue->transfers.items[kept++] = transfer;
  }
  queue->transfers.count = kept;
}

HANDLER(commit_group) {
  sim_commit_group(warp, op->variant, mask);
}

HANDLER(wait_group) {
  sim_wait_groups(warp, op->variant, mask, op->slots ? (int64_t)op->operands[0] : -1);
}

Place sim_locate_own(Warp *warp, int lane, Access access) {
  Place place = sim_locate(warp, lane, access);
  if (place.block != warp->block)
    sim_fault(warp, lane, SIM_ILLEGAL, "this copy needs an address in the block's own shared memory");
  return place;
}

enum { WHOLE_SOURCE, SIZED_SOURCE, OPTIONAL_SOURCE };

HANDLER(copy) {
  uint32_t size = op->operands[4];
  Lanes ignored = op->variant == OPTIONAL_SOURCE ? predicate(warp, op, 5) : 0;
  FOR_LANES(mask) {
    uint8_t data[16] = {0};
    uint32_t given = op->variant == SIZED_SOURCE ? row(warp, op, 5)[lane] : size;
    if (ignored & lane_bit[lane]) given = 0;
    if (given > size) sim_fault(warp, lane, SIM_ILLEGAL, "a copy of %u bytes has a source of %u", size, given);
    Access source = {SPACE_GLOBAL, address_at(warp, op, 2, lane), given, size};
    if (given) sim_read(warp, lane, sim_locate(warp, lane, source), data, given);
    Place to = sim_locate_own(warp, lane, (Access){SPACE_SHARED, address_at(warp, op, 0, lane), size, size, true});
    sim_write_shared(warp, to.block, to.offset, data, size, stamp_in_flight(warp, lane));
    sim_hold(warp, QUEUE_COPY, lane, to.offset, size);
  }
}

static bool prepare_copy(Op *op) {
  uint32_t size = op->operands[4];
  return size == 4 || size == 8 || size == 16;
}

static Access bulk_access(Warp *warp, const Op *op, int lane, Space space, int slot) {
  uint32_t size = row(warp, op, 4)[lane];
  if (size % BULK_ALIGNMENT)
    sim_fault(warp, lane, SIM_MISALIGNED, "a bulk copy of %u bytes is no multiple of 16", size);
  return (Access){space, address_at(warp, op, slot, lane), size, BULK_ALIGNMENT, slot == 0, true};
}

static Stamp stamp_on(const Warp *warp, int lane, const Mbarrier *barrier) {
  return make_stamp(warp, barrier->agent, barrier->now, lane) & ~(Stamp)STAMP_STRONG;
}

void sim_deliver(Warp *warp, int lane, Access to, const void *data, uint64_t barrier_address, Delivery kind) {
  Place place = sim_locate(warp, lane, to);
  Mbarrier *barrier = sim_find_mbarrier(warp, lane, to.space, barrier_address);
  if (barrier->owner != place.block)
    sim_fault(warp, lane, SIM_ILLEGAL, "the destination and its mbarrier must be in one block's shared memory");
  if (kind != DELIVER_STORE) sim_require_proxy_fence(warp, lane, place.block, place.offset, to.size, true);
  Stamp stamp = stamp_on(warp, lane, barrier) | (warp->op->combine ? STAMP_STRONG : 0);
  if (to.size) sim_write_shared(warp, place.block, place.offset, data, to.size, stamp);
  if (barrier->owner != warp->block && kind != DELIVER_TENSOR) barrier->sender = warp->op;
  sim_complete_bytes(warp, lane, barrier, to.size);
}

static void require_other_block(Warp *warp, int lane, Access to, const char *what) {
  if (sim_locate(warp, lane, to).block == warp->block)
    sim_fault(warp, lane, SIM_ILLEGAL, "%s is undefined for the block's own shared memory", what);
}

void sim_read_source(Warp *warp, int lane, Place from, uint32_t size, Stamp stamp) {
  sim_require_proxy_fence(warp, lane, from.block, from.offset, size, false);
  sim_note_read(warp, from.block, from.offset, size, stamp);
}

static uint64_t in_block(uint64_t address, uint32_t rank) {
  return address % (1U << RANK_SHIFT) | (rank + 1) << RANK_SHIFT;
}

void sim_multicast(Warp *warp, int lane, Access to, const void *data, uint64_t barrier, Delivery kind, uint32_t ranks) {
  uint32_t *own_clocks = warp->clocks;
  if (kind == DELIVER_TENSOR) {
    warp->clocks = warp->observed[FOR_MULTICASTS];
    sim_join_clocks(warp->machine, warp->clocks, own_clocks);
  }
  for (uint32_t rank = 0; rank < TARGET_MAX_CLUSTER; rank++) {
    to.address = in_block(to.address, rank);
    if (ranks >> rank & 1) sim_deliver(warp, lane, to, data, in_block(barrier, rank), kind);
  }
  warp->clocks = own_clocks;
}

enum { FROM_GLOBAL, FROM_SHARED, MULTICAST };

HANDLER(bulk_to_shared) {
  FOR_LANES(mask) {
    Access to = bulk_access(warp, op, lane, SPACE_SHARED, 0);
    if (!to.size) continue;
    Space source = op->variant == FROM_SHARED ? SPACE_SHARED : SPACE_GLOBAL;
    Place from = sim_locate(warp, lane, bulk_access(warp, op, lane, source, 2));
    uint64_t barrier = address_at(warp, op, 5, lane);
    if (op->variant == FROM_SHARED) require_other_block(warp, lane, to, "a bulk copy within shared memory");
    if (from.block) sim_read_source(warp, lane, from, to.size, stamp_now(warp, lane) | STAMP_COPIED);
    if (from.is_global) sim_note_place_read(warp, lane, from, to.size);
    if (op->variant == MULTICAST)
      sim_multicast(warp, lane, to, from.host, barrier, DELIVER_BULK, row(warp, op, 7)[lane]);
    else
      sim_deliver(warp, lane, to, from.host, barrier, DELIVER_BULK);
  }
}

static void combine_into(const Op *op, uint8_t *to, const uint8_t *from, uint32_t size, bool in_global) {
  uint32_t element = bits_of(op->types[0]) / 8;
  for (uint32_t at = 0; at < size; at += element) {
    uint64_t old = 0, value = 0;
    memcpy(&old, to + at, element);
    memcpy(&value, from + at, element);
    value = sim_combine(op, old, value, in_global);
    memcpy(to + at, &value, element);
  }
}

void sim_bulk_write(Warp *warp, const Op *op, int lane, Place to, const uint8_t *data, uint32_t size) {
  if (!op->combine) {
    sim_write(warp, lane, to, data, size);
    return;
  }
  combine_into(op, to.host, data, size, true);
  if (to.is_global) sim_note_global_update(warp, lane, to.host, size, true);
}

HANDLER(bulk_to_global) {
  FOR_LANES(mask) {
    Access access = bulk_access(warp, op, lane, SPACE_GLOBAL, 0);
    if (!access.size) continue;
    Place to = sim_locate(warp, lane, access);
    Place from = sim_locate_own(warp, lane, bulk_access(warp, op, lane, SPACE_SHARED, 2));
    sim_read_source(warp, lane, from, access.size, stamp_in_flight(warp, lane));
    sim_hold(warp, QUEUE_BULK, lane, from.offset, access.size);
    sim_bulk_write(warp, op, lane, to, from.host, access.size);
  }
}

// st.async and red.async.
HANDLER(store_remote) {
  uint32_t element = bits_of(op->types[0]) / 8;
  uint32_t size = element * op->vector;
  if (warp->machine->block_count == 1)
    sim_fault(warp, first_lane(mask), SIM_ILLEGAL, "st.async and red.async are undefined in a cluster of one block");
  FOR_LANES(mask) {
    uint8_t data[32], combined[8];
    uint64_t barrier_address = address_at(warp, op, 2 + op->vector, lane);
    for (int i = 0; i < op->vector; i++) {
      uint64_t value = wide(row(warp, op, 2 + i), lane);
      memcpy(data + i * element, &value, element);
    }
    Access to = {op->space ? SPACE_SHARED : SPACE_GENERIC, address_at(warp, op, 0, lane), size, size, true, true};
    if (op->combine) {
      require_other_block(warp, lane, to, "red.async");
      sim_read(warp, lane, sim_locate(warp, lane, to), combined, size);
      combine_into(op, combined, data, size, false);
    }
    // Unlike a copy's, a store's completion releases what its thread did before.
    Mbarrier *barrier = sim_find_mbarrier(warp, lane, op->space, barrier_address);
    sim_publish(warp, barrier->gathered[scope_between(warp, barrier)]);
    sim_deliver(warp, lane, to, op->combine ? combined : data, barrier_address, DELIVER_STORE);
  }
}

#define COPY "cp.async.ca|cg.shared|shared::cta.global.$prefetch?"

const Instruction sim_copy_instructions[] = {
    {COPY, "aan", copy, .variant = WHOLE_SOURCE, .prepare = prepare_copy},
    {COPY ".L2::cache_hint?", "aanq?l", copy, .variant = OPTIONAL_SOURCE, .prepare = prepare_copy},
    {COPY, "aani", copy, .variant = SIZED_SOURCE, .prepare = prepare_copy},
    {COPY ".L2::cache_hint", "aanl", copy, .variant = WHOLE_SOURCE, .prepare = prepare_copy},
    {COPY ".L2::cache_hint", "aanil", copy, .variant = SIZED_SOURCE, .prepare = prepare_copy},
    {"cp.async.commit_group", "", commit_group, .variant = QUEUE_COPY},
    {"cp.async.wait_group", "n", wait_group, .variant = QUEUE_COPY},
    {"cp.async.wait_all", "", wait_group, .variant = QUEUE_COPY},
    {"cp.async.bulk.$shared.global.L2::cache_hint?" COMPLETES, "aaia?l", bulk_to_shared, .variant = FROM_GLOBAL},
    {"cp.async.bulk.shared::cluster.global.multicast::cluster.L2::cache_hint?" COMPLETES, "aaiah?l", bulk_to_shared,
     .variant = MULTICAST},
    {"cp.async.bulk.shared::cluster.shared::cta" COMPLETES, "aaia", bulk_to_shared, .variant = FROM_SHARED},
    {"cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint?", "aai?l", bulk_to_global},
    {"cp.reduce.async.bulk.global.shared::cta.bulk_group.L2::cache_hint?.$logic|add|min|max|inc|dec.noftz?.b32|u32|s32|"
     "$long|$real",
     "aai?l", bulk_to_global},
    {"cp.async.bulk.commit_group", "", commit_group, .variant = QUEUE_BULK},
    {"cp.async.bulk.wait_group.read?", "n", wait_group, .variant = QUEUE_BULK},
    {"st.async.weak?.cluster?.shared::cluster?" COMPLETES ".v2|v4?.b32|u32|s32|f32|$long", "aea", store_remote},
    {"red.async.relaxed.cluster.shared::cluster?" COMPLETES ".$logic|add|min|max|inc|dec.b32|u32|s32|u64", "aea",
     store_remote},
    {0},
};
