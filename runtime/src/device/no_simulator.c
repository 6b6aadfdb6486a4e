// Takes the place of simulator.c in a library built without the simulator, which keeps the same symbols.
#include "device/driver.h"

Driver *simulator_driver(tilecast_simulator *simulator) {
  (void)simulator;
  return NULL;
}

tilecast_status tilecast_simulator_create(const tilecast_simulator_options *options, tilecast_simulator **simulator) {
  (void)options;
  if (simulator) *simulator = NULL;
  return REFUSE(TILECAST_ERROR_UNSUPPORTED, "this libtilecast has no simulator; build it with -DTILECAST_SIMULATOR=ON");
}

void tilecast_simulator_destroy(tilecast_simulator *simulator) {
  (void)simulator;
}

void tilecast_simulator_set_seed(tilecast_simulator *simulator, uint64_t seed) {
  (void)simulator;
  (void)seed;
}

void tilecast_simulator_set_limit(tilecast_simulator *simulator, uint64_t instruction_limit) {
  (void)simulator;
  (void)instruction_limit;
}

uint64_t tilecast_simulator_instructions(const tilecast_simulator *simulator) {
  (void)simulator;
  return 0;
}
