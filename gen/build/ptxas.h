// NVIDIA's assembler, where it is installed. Its cubins spare the driver from compiling PTX when a bundle is loaded.
#ifndef TILECAST_BUILD_PTXAS_H
#define TILECAST_BUILD_PTXAS_H

#include "bundle/model.h"
#include "support/job.h"

// $TILECAST_PTXAS, or else the first on PATH or in the CUDA toolkit's folder; null if there is none.
const char *find_ptxas(Job *job);
// Gives a module's cubin and counts. The cubin is empty if this ptxas is too old for the PTX or the target. Fails at
// `where` if it refuses the PTX.
BundleModule assemble(Job *job, const char *ptxas, const char *target, const char *ptx, Location where);

#endif
