// Small kernels written in PTX, for the simulator's own suites.
//
// A body starts with registers declared (%p, %h, %r and %d, for 1, 16, 32 and 64 bits) and these filled:
//   %t, %lane, %warp, %block   the thread's position
//   %in, %out                  the two buffers; %mine is %out + 4 * (the thread's index in the grid)
//   %smem                      dynamic shared memory, aligned to 1024 bytes; %slot is %smem + 4 * %t
// Its line information says that it is line 7 of planted.tl.
#ifndef TILECAST_TESTS_SIM_KERNEL_H
#define TILECAST_TESTS_SIM_KERNEL_H

#include "rig.h"
#include "sim/sim.h"

typedef struct {
  const char *body;
  const char *globals;               // Declarations before the entry.
  uint32_t blocks, threads, cluster; // By default one block of two warps.
  uint32_t shared_bytes;             // By default 1024.
  const void *in;
  void *out;
  size_t in_bytes, out_bytes;
  uint64_t seed, instruction_limit;
  Text *printed;
  const char *bounds; // Directives such as .maxnreg.
} Kernel;

Kernel kernel_with_defaults(Kernel kernel);
const char *kernel_text(Arena *arena, Kernel kernel);
SimResult simulate(Kernel kernel);
// Fails the test unless the kernel loads and runs.
SimCounts simulate_cleanly(Kernel kernel);

bool on_hopper(const Rig *rig);
// Its buffers are the GPU's. A cluster must be among its `bounds`.
void launch_on_gpu(Rig *rig, Kernel kernel);

#endif
