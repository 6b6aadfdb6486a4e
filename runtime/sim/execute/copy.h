// The steps that bulk copies share with those through a tensor map.
#ifndef TILECAST_SIM_EXECUTE_COPY_H
#define TILECAST_SIM_EXECUTE_COPY_H

#include "sim/check/address.h"

#define COMPLETES ".mbarrier::complete_tx::bytes"

typedef enum {
  DELIVER_STORE,
  DELIVER_BULK,
  DELIVER_TENSOR, // Even from another block it needs no wait of cluster scope, which CUTLASS's multicasts lack too.
} Delivery;

// Faults unless the address is in the block's own shared memory.
Place sim_locate_own(Warp *warp, int lane, Access access);

// Writes shared memory on behalf of an mbarrier, and counts the bytes there.
void sim_deliver(Warp *warp, int lane, Access to, const void *data, uint64_t barrier_address, Delivery kind);
// The same at the same addresses in each block that has a bit in `ranks`.
void sim_multicast(Warp *warp, int lane, Access to, const void *data, uint64_t barrier, Delivery kind, uint32_t ranks);

// Notes that the copy engine reads shared memory.
void sim_read_source(Warp *warp, int lane, Place from, uint32_t size, Stamp stamp);
// Writes global memory, or reduces into it if `op` says how.
void sim_bulk_write(Warp *warp, const Op *op, int lane, Place to, const uint8_t *data, uint32_t size);

#endif
