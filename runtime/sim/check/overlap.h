// Races between launches that overlap.
#ifndef TILECAST_SIM_OVERLAP_H
#define TILECAST_SIM_OVERLAP_H

#include "sim/machine.h"

// Before the first cluster, after each, and after the last.
void sim_join_chain(Machine *machine);
void sim_note_releases(Machine *machine);
void sim_leave_chain(Machine *machine);

// The two forms of griddepcontrol.
void sim_wait_for_predecessor(Warp *warp);
void sim_release_dependents(Warp *warp);

// Null for an address that no launch can write.
const SimShared *sim_chain_memory(const SimChain *chain, uint64_t address);
// For a machine that has a chain.
void sim_note_overlap(Warp *warp, int lane, const uint8_t *host, uint32_t size, bool writes, bool strong);

#endif
