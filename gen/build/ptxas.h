// NVIDIA's assembler, where it is installed. Its cubins spare the driver from compiling PTX when a bundle is loaded.
#ifndef TILECAST_BUILD_PTXAS_H
#define TILECAST_BUILD_PTXAS_H

#include "bundle/model.h"
#include "support/job.h"

typedef struct {
  Blob cubin; // Empty if this ptxas is too old for the PTX or the target.
  uint32_t registers, spill_bytes;
} Assembly;

// $TILECAST_PTXAS, or else the first on PATH or in the CUDA toolkit's folder; null if there is none.
const char *find_ptxas(Job *job);
// Fails at `where` if ptxas refuses the PTX.
Assembly assemble(Job *job, const char *ptxas, const char *target, const char *ptx, Location where);

#endif
