// Finds races between the launches of one call. A dependent launch starts while earlier ones still run, so until it has
// waited it must not touch what they write, nor write what they read.
//
// The launches still run one after another here, and each byte remembers the last that read it and that wrote it. An
// access is *early* unless its warp has waited, is ordered after a warp that has, or has acquired at the GPU's scope.
#include "sim/check/overlap.h"

#include "sim/check/global.h"

enum { ATOMIC = SIM_CHAIN_LAUNCHES + 1 }; // A flag beside the number of a writer.

void sim_join_chain(Machine *machine) {
  SimChain *chain = machine->launch->chain;
  if (!chain || chain->launches == SIM_CHAIN_LAUNCHES) return;
  machine->chain = chain;
  chain->entries[++chain->launches] = machine->entry;
  if (!machine->launch->dependent || chain->launches == 1) chain->oldest_running = chain->launches;
}

// The next launch starts once every block has released it. If one of them waited first, only this launch still runs.
void sim_leave_chain(Machine *machine) {
  if (machine->chain && machine->releases_late) machine->chain->oldest_running = machine->chain->launches;
}

void sim_wait_for_predecessor(Warp *warp) {
  if (!warp->waited) warp->waited_at = warp->now;
  warp->waited = true;
}

static bool is_early(Warp *warp) {
  const Machine *machine = warp->machine;
  for (const Warp *other = machine->warps; !warp->waited && other < machine->warps + machine->warp_count; other++)
    if (other->waited && other->waited_at < warp->clocks[other->agent]) sim_wait_for_predecessor(warp);
  return !warp->waited;
}

void sim_release_dependents(Warp *warp) {
  if (warp->machine->chain && is_early(warp)) warp->block->releases_early = true;
}

// A block's exit releases them too.
void sim_note_releases(Machine *machine) {
  for (const Warp *warp = machine->warps; warp < machine->warps + machine->warp_count; warp++)
    machine->releases_late |= warp->waited && !warp->block->releases_early;
}

static _Noreturn void report(Warp *warp, int lane, const uint8_t *host, bool writes, uint8_t other, bool other_writes) {
  const SimRegion *region = sim_region_at(warp->machine->launch, host);
  sim_fault(
      warp, lane, SIM_RACE,
      "race between launches at byte %zu of %s: this %s comes before wait_for_predecessor, while launch %d of the "
      "call, %s, may still %s it",
      (size_t)(host - (const uint8_t *)region->base), region->name ? region->name : "a buffer",
      writes ? "write" : "read", other, warp->machine->chain->entries[other]->name, other_writes ? "write" : "read");
}

static bool still_runs(const SimChain *chain, uint8_t launch) {
  return launch >= chain->oldest_running && launch < chain->launches;
}

const SimShared *sim_chain_memory(const SimChain *chain, uint64_t address) {
  for (const SimShared *memory = chain->memory; memory < chain->memory + COUNT_OF(chain->memory); memory++)
    if (address - (uintptr_t)memory->base < memory->size) return memory;
  return NULL;
}

// Two atomic, relaxed or volatile accesses do not race, and such a read polls, so it races with nothing.
void sim_note_overlap(Warp *warp, int lane, const uint8_t *host, uint32_t size, bool writes, bool strong) {
  const SimChain *chain = warp->machine->chain;
  const SimShared *memory = sim_chain_memory(chain, (uintptr_t)host);
  if (!memory || (strong && !writes)) return;
  size_t offset = (size_t)(host - (const uint8_t *)memory->base);
  uint8_t *readers = memory->readers + offset, *writers = memory->writers + offset;
  bool may_race = chain->oldest_running < chain->launches && is_early(warp);
  for (uint32_t i = 0; may_race && i < size; i++) {
    bool follows_write = still_runs(chain, writers[i] & ~ATOMIC) && !(strong && writers[i] & ATOMIC);
    if (follows_write) report(warp, lane, host + i, writes, writers[i] & ~ATOMIC, true);
    if (writes && still_runs(chain, readers[i])) report(warp, lane, host + i, writes, readers[i], false);
  }
  memset(writes ? writers : readers, chain->launches | (strong ? ATOMIC : 0), size);
}
