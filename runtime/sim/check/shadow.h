// What is remembered about shared memory in order to find races and reads of unwritten bytes.
#ifndef TILECAST_SIM_SHADOW_H
#define TILECAST_SIM_SHADOW_H

#include "sim/rows.h"

// One access, packed into a word. The constants give each field's lowest bit.
//
//   bits   63..38   37..19   18..8   7..3   2..0
//          time     op       agent   lane   the flags below
typedef uint64_t Stamp;
enum { STAMP_LANE = 3, STAMP_AGENT = 8, STAMP_OP = 19, STAMP_TIME = 38 };
enum {
  STAMP_STRONG = 1,  // Atomic, relaxed or volatile. Two such accesses never race.
  STAMP_SEVERAL = 2, // Other lanes of the warp did the same.
  STAMP_COPIED = 4,  // By an asynchronous instruction, after whose wait no proxy fence is demanded.
};

// The time of an asynchronous access that has not been waited for, which is ordered before nothing.
enum { TIME_IN_FLIGHT = (1 << (64 - STAMP_TIME)) - 1 };

// A word has one cell until a part of it is accessed, and then one for each byte.
struct Cell {
  Stamp write;
  Stamp reads[2];   // The latest, and one by another warp that is not ordered before it.
  uint32_t writers; // If several threads wrote this same value unordered: a bit for each one's warp.
  bool split;
};

INLINE uint32_t time_of(Stamp stamp) {
  return stamp >> STAMP_TIME;
}

INLINE uint32_t agent_of(Stamp stamp) {
  return (stamp & ((1U << STAMP_OP) - 1)) >> STAMP_AGENT;
}

INLINE int lane_of(Stamp stamp) {
  return (int)((stamp >> STAMP_LANE) % LANES);
}

INLINE const Op *op_of(const Machine *machine, Stamp stamp) {
  return machine->entry->ops + (stamp >> STAMP_OP) % MAX_OPS;
}

INLINE Stamp make_stamp(const Warp *warp, uint32_t agent, uint32_t time, int lane) {
  return (Stamp)time << STAMP_TIME | (Stamp)(warp->op - warp->machine->entry->ops) << STAMP_OP | agent << STAMP_AGENT |
         lane << STAMP_LANE | (warp->op->flags & STRONG ? STAMP_STRONG : 0);
}

INLINE Stamp stamp_now(const Warp *warp, int lane) {
  return make_stamp(warp, warp->agent, warp->now, lane);
}

INLINE Stamp stamp_in_flight(const Warp *warp, int lane) {
  return make_stamp(warp, warp->agent, TIME_IN_FLIGHT, lane);
}

// `offset` is a shared address in `block`, already checked against its bounds.
void sim_note_read(Warp *warp, Block *block, uint32_t offset, uint32_t size, Stamp stamp);
void sim_write_shared(Warp *warp, Block *block, uint32_t offset, const void *data, uint32_t size, Stamp stamp);

// The same for each lane's aligned access to the warp's own block. Lane i's data is at `data + i * size`.
void sim_note_reads(Warp *warp, const uint32_t *offsets, uint32_t size, Lanes mask);
void sim_write_lanes(Warp *warp, const uint32_t *offsets, const uint8_t *data, uint32_t size, Lanes mask);

// For atomic updates of whole words. The caller changes the memory.
void sim_note_updates(Warp *warp, const uint32_t *offsets, uint32_t size, Lanes mask);

// Comes before an access by a bulk copy or wgmma, which ordinary accesses only precede by way of a proxy fence.
void sim_require_proxy_fence(Warp *warp, int lane, Block *block, uint32_t offset, uint32_t size, bool writes);

// Turns the warp's accesses in flight into ordinary ones, made now.
void sim_land(Warp *warp, const Transfer *transfer);

// Makes all shared memory unwritten for a new cluster, by moving the machine's start time past every time so far.
void sim_forget_accesses(Machine *machine);

// The next value of a clock.
uint32_t sim_tick(Warp *warp, uint32_t time);

#endif
