// The simulator behind the driver table, as the device layer sees it in order to capture graphs.
#ifndef TILECAST_SIMULATOR_H
#define TILECAST_SIMULATOR_H

#include "device/driver.h"
#include "sim/sim.h"

#include <stdatomic.h>

struct tilecast_simulator {
  Driver driver;
  tilecast_simulator_options options;
  _Atomic uint64_t seed, instruction_limit, instructions;
  // While this stream is set, launches on it go to `record`, which copies what it keeps.
  void *_Atomic capturing;
  tilecast_status (*record)(void *stream, const SimEntry *entry, const SimLaunch *launch);
};

// Runs the launch with the simulator's seed, limit and printing.
tilecast_status simulator_run(tilecast_simulator *simulator, const SimEntry *entry, SimLaunch launch);

#endif
