// What is remembered about global memory in order to find races between blocks.
#ifndef TILECAST_SIM_GLOBAL_H
#define TILECAST_SIM_GLOBAL_H

#include "sim/check/shadow.h"

// Null for a launch of one block, in which the rest of these do nothing.
GlobalShadow *sim_create_global_shadow(Machine *machine);
// Comes once the machine has the start time of its next cluster.
void sim_begin_global_accesses(Machine *machine, uint64_t cluster);

// `data` is what is about to be written at `host`, or null for a read.
void sim_note_global(Warp *warp, int lane, const uint8_t *host, const uint8_t *data, uint32_t size);
// The same for each lane's aligned access, all to one region. Lane i's data is at `data + i * size`.
void sim_note_global_lanes(Warp *warp, const uint64_t *hosts, const uint8_t *data, uint32_t size, Lanes mask);
// Comes after an atomic operation or a reduction.
void sim_note_global_update(Warp *warp, int lane, const uint8_t *host, uint32_t size, bool changed);

const SimRegion *sim_region_at(const SimLaunch *launch, const uint8_t *host);
// trace.c: for a launch that has scratch memory.
void sim_trace_access(Warp *warp, const uint8_t *host, uint32_t size, bool reads, bool writes);

// For an access or a fence with these flags, of which only the scope counts.
void sim_order_globally(Warp *warp, uint32_t flags, bool acquires, bool releases);

#endif
