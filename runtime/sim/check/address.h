// From device addresses to host memory, with every check on the way.
#ifndef TILECAST_SIM_ADDRESS_H
#define TILECAST_SIM_ADDRESS_H

#include "sim/check/global.h"

typedef struct {
  Space space;
  uint64_t address;
  uint32_t size, alignment;
  bool writes;
  bool tracked; // By an mbarrier, so the simulator need not ask whether another block lives long enough.
} Access;

typedef struct {
  uint8_t *host;
  Block *block; // Null unless it is shared memory.
  uint32_t offset;
  bool is_global;
} Place;

// The address operand that starts at `slot`.
INLINE uint64_t address_at(const Warp *warp, const Op *op, int slot, int lane) {
  const uint32_t *base = row(warp, op, slot);
  int32_t offset = (int32_t)op->operands[slot + 1];
  return op->operands[slot] & OPERAND_MARKED ? (uint32_t)(base[lane] + offset) : wide(base, lane) + offset;
}

// Faults unless the access is allowed.
Place sim_locate(Warp *warp, int lane, Access access);

// Whether every lane's access is aligned and inside one region of global memory. If so, fills `addresses`.
bool sim_all_global(Warp *warp, const Op *op, int slot, uint32_t size, bool writes, Lanes mask, uint64_t *addresses);

// Whether every lane's access is aligned and inside its own block's shared memory. If so, fills `offsets`.
bool sim_all_shared(Warp *warp, const Op *op, int slot, uint32_t size, Lanes mask, uint32_t *offsets);

// Reads or writes a located place, with the checks for races.
void sim_note_place_read(Warp *warp, int lane, Place place, uint32_t size); // The checks alone.
void sim_read(Warp *warp, int lane, Place place, void *data, uint32_t size);
void sim_write(Warp *warp, int lane, Place place, const void *data, uint32_t size);

// mbarrier.c
Mbarrier *sim_find_mbarrier(Warp *warp, int lane, Space space, uint64_t address);
void sim_complete_bytes(Warp *warp, int lane, Mbarrier *barrier, int64_t bytes);

// execute/atomic.c: what `op` leaves in memory that held `old`, for one element of its type.
uint64_t sim_combine(const Op *op, uint64_t old, uint64_t value, bool in_global);

#endif
