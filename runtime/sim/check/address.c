// From device addresses to host memory, with every check on the way.
#include "sim/check/address.h"

#include <inttypes.h>

static const char *verb(Access access) {
  return access.writes ? "write" : "read";
}

static bool inside(uint64_t address, uint64_t size, uint64_t base, uint64_t extent) {
  return size <= extent && address - base <= extent - size;
}

static const SimRegion *find_region(Machine *machine, uint64_t address, uint32_t size, bool writes) {
  const SimRegion *recent = machine->recent_regions[writes], *regions = machine->launch->regions;
  if (recent && inside(address, size, (uintptr_t)recent->base, recent->size)) return recent;
  for (size_t i = 0; i < machine->launch->region_count; i++)
    if (inside(address, size, (uintptr_t)regions[i].base, regions[i].size) && (regions[i].writable || !writes))
      return machine->recent_regions[writes] = &regions[i];
  return NULL;
}

static const char *name_of(const SimRegion *region) {
  return region->name ? region->name : "a buffer";
}

static const SimRegion *nearest_region(const SimLaunch *launch, uint64_t address) {
  const SimRegion *nearest = NULL;
  uint64_t least = 1ULL << 36;
  for (size_t i = 0; i < launch->region_count; i++) {
    uint64_t base = (uintptr_t)launch->regions[i].base;
    uint64_t end = base + launch->regions[i].size;
    uint64_t distance = 0;
    if (address < base) distance = base - address;
    if (address > end) distance = address - end;
    if (distance >= least) continue;
    least = distance;
    nearest = &launch->regions[i];
  }
  return nearest;
}

static Place locate_global(Warp *warp, int lane, Access access) {
  if (find_region(warp->machine, access.address, access.size, access.writes))
    return (Place){(uint8_t *)(uintptr_t)access.address, .is_global = true};
  const SimRegion *region = find_region(warp->machine, access.address, access.size, false);
  if (region)
    sim_fault(warp, lane, SIM_READ_ONLY, "write to %s, which is read-only, at byte %" PRIu64, name_of(region),
              access.address - (uintptr_t)region->base);
  region = nearest_region(warp->machine->launch, access.address);
  if (!region)
    sim_fault(warp, lane, SIM_OUT_OF_BOUNDS,
              "out-of-bounds %s of %u bytes at address 0x%" PRIx64 ", far from every buffer", verb(access), access.size,
              access.address);
  sim_fault(warp, lane, SIM_OUT_OF_BOUNDS,
            "out-of-bounds %s of %u bytes at byte %" PRId64 " of %s, which has %zu bytes", verb(access), access.size,
            (int64_t)(access.address - (uintptr_t)region->base), name_of(region), region->size);
}

static void check_bounds(Warp *warp, int lane, Access access, const char *what, int64_t offset, uint32_t extent) {
  if (!inside(offset, access.size, 0, extent))
    sim_fault(warp, lane, SIM_OUT_OF_BOUNDS,
              "out-of-bounds %s of %u bytes at offset %" PRId64 " of %s, which has %u bytes", verb(access), access.size,
              offset, what, extent);
}

static Block *access_remote_block(Warp *warp, int lane, Access access, uint32_t rank) {
  Machine *machine = warp->machine;
  if (rank >= machine->block_count)
    sim_fault(warp, lane, SIM_OUT_OF_BOUNDS,
              "out-of-bounds %s of shared memory: the address names rank %u in a cluster of %u", verb(access), rank,
              machine->block_count);
  Block *block = &machine->blocks[rank];
  if (block == warp->block) return block;
  if (warp->op->space == SPACE_SHARED && !(warp->op->flags & CLUSTER_WIDE))
    sim_fault(warp, lane, SIM_OUT_OF_BOUNDS, "an address in another block's shared memory needs .shared::cluster");
  if (!block->live_warps)
    sim_fault(warp, lane, SIM_EXITED_BLOCK, "%s of the shared memory of block %u, which has exited", verb(access),
              block->id[0]);
  if (!machine->cluster_phase)
    sim_fault(warp, lane, SIM_EXITED_BLOCK,
              "%s of the shared memory of block %u before a cluster barrier shows that it has started", verb(access),
              block->id[0]);
  if (!access.tracked && warp->cluster_arrivals >= block->remote_access.cluster_arrivals)
    block->remote_access = (RemoteAccess){warp, warp->op, warp->now, warp->cluster_arrivals};
  return block;
}

static Place locate_shared(Warp *warp, int lane, Access access) {
  uint32_t address = access.address;
  uint32_t rank = address >> RANK_SHIFT;
  uint32_t offset = address % (1U << RANK_SHIFT);
  bool remote = rank && rank <= TARGET_MAX_CLUSTER;
  check_bounds(warp, lane, access, "shared memory", (int64_t)(int32_t)(remote ? offset : address) - SHARED_START,
               warp->machine->shared_end - SHARED_START);
  Block *block = remote ? access_remote_block(warp, lane, access, rank - 1) : warp->block;
  return (Place){block->shared + offset, block, offset};
}

static Place locate_module(Warp *warp, int lane, Access access) {
  const SimModule *module = warp->machine->entry->module;
  uint32_t offset = access.address;
  for (size_t i = 0; i < module->variables.count; i++) {
    ModuleVariable variable = module->variables.items[i];
    if (!inside(offset, access.size, variable.offset, variable.size)) continue;
    if (access.writes && !variable.writable) sim_fault(warp, lane, SIM_READ_ONLY, "write to constant memory");
    return (Place){warp->machine->module_data + offset};
  }
  sim_fault(warp, lane, SIM_OUT_OF_BOUNDS, "out-of-bounds %s of %u bytes at offset %d of the module's variables",
            verb(access), access.size, (int32_t)offset);
}

static Place locate_in(Warp *warp, int lane, Access access) {
  const Machine *machine = warp->machine;
  uint32_t frame = machine->entry->local_bytes;
  switch (access.space) {
  case SPACE_SHARED: return locate_shared(warp, lane, access);
  case SPACE_MODULE: return locate_module(warp, lane, access);
  case SPACE_LOCAL:
    check_bounds(warp, lane, access, "local memory", (int64_t)access.address, frame);
    return (Place){warp->frames + (size_t)lane * frame + access.address};
  case SPACE_PARAM:
    check_bounds(warp, lane, access, "the parameters", (int64_t)access.address, machine->entry->parameter_bytes);
    if (access.writes) sim_fault(warp, lane, SIM_READ_ONLY, "write to the kernel's parameters");
    return (Place){(uint8_t *)machine->launch->parameters + access.address};
  default: return locate_global(warp, lane, access);
  }
}

Place sim_locate(Warp *warp, int lane, Access access) {
  uint32_t window = (uint32_t)(access.address >> 32) - WINDOWS;
  bool generic = access.space == SPACE_GENERIC && window >= SPACE_SHARED && window <= SPACE_MODULE;
  if (generic || (access.space == SPACE_GLOBAL && window == SPACE_MODULE)) {
    access.space = window;
    access.address = (uint32_t)access.address;
  }
  Place place = locate_in(warp, lane, access);
  if (access.address & (access.alignment - 1))
    sim_fault(warp, lane, SIM_MISALIGNED, "misaligned %s: the address is %" PRIu64 " past a multiple of %u",
              verb(access), access.address % access.alignment, access.alignment);
  return place;
}

bool sim_all_global(Warp *warp, const Op *op, int slot, uint32_t size, bool writes, Lanes mask,
                    uint64_t *restrict addresses) {
  const uint32_t *words = row(warp, op, slot);
  int64_t offset = (int32_t)op->operands[slot + 1];
  if (op->space > SPACE_GLOBAL || op->operands[slot] & OPERAND_MARKED) return false;
  EACH_LANE addresses[lane] = wide(words, lane) + offset;
  uint64_t first = addresses[first_lane(mask)];
  const SimRegion *region = find_region(warp->machine, first, size, writes);
  if (!region) return false;
  if (mask != ALL_LANES) EACH_LANE addresses[lane] = mask & lane_bit[lane] ? addresses[lane] : first;
  // A sign bit shows an address below the region or past it.
  uint64_t lowest = (uintptr_t)region->base;
  uint64_t highest = lowest + region->size - size;
  uint64_t outside = 0;
  uint64_t low_bits = 0;
  EACH_LANE {
    outside |= (addresses[lane] - lowest) | (highest - addresses[lane]);
    low_bits |= addresses[lane];
  }
  return !(outside >> 63) && !(low_bits & (size - 1));
}

bool sim_all_shared(Warp *warp, const Op *op, int slot, uint32_t size, Lanes mask, uint32_t *restrict offsets) {
  const uint32_t *words = row(warp, op, slot);
  uint32_t offset = op->operands[slot + 1], extent = warp->machine->shared_end - SHARED_START;
  bool generic = op->space == SPACE_GENERIC && !(op->operands[slot] & OPERAND_MARKED);
  if ((op->space != SPACE_SHARED && !generic) || extent < size) return false;
  Lanes bad = 0;
  if (generic) EACH_LANE bad |= words[LANES + lane] != WINDOWS + SPACE_SHARED ? lane_bit[lane] : 0;
  EACH_LANE {
    uint32_t address = words[lane] + offset;
    bad |= address - SHARED_START > extent - size ? lane_bit[lane] : 0;
    bad |= address & (size - 1) ? lane_bit[lane] : 0;
    offsets[lane] = mask & lane_bit[lane] ? address : SHARED_START;
  }
  return !(bad & mask);
}

void sim_note_place_read(Warp *warp, int lane, Place place, uint32_t size) {
  if (place.block) sim_note_read(warp, place.block, place.offset, size, stamp_now(warp, lane));
  if (place.is_global) sim_note_global(warp, lane, place.host, NULL, size);
}

void sim_read(Warp *warp, int lane, Place place, void *data, uint32_t size) {
  sim_note_place_read(warp, lane, place, size);
  memcpy(data, place.host, size);
}

void sim_write(Warp *warp, int lane, Place place, const void *data, uint32_t size) {
  if (place.is_global) sim_note_global(warp, lane, place.host, data, size);
  if (place.block)
    sim_write_shared(warp, place.block, place.offset, data, size, stamp_now(warp, lane));
  else
    memcpy(place.host, data, size);
}
