// Feeds the simulator arbitrary PTX, and runs what it accepts for a short while. Neither may touch memory that the
// launch was not given, and every failure must come with a message.
#include "fuzz.h"

#include "sim/sim.h"

#include <stdlib.h>

enum { BUFFER_BYTES = 4096 };

static void require_message(const SimResult *result) {
  if ((result->status == SIM_OK) != !result->message[0]) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  SimResult result;
  SimModule *module = sim_load((const char *)data, size, &result);
  require_message(&result);
  if (!module) return 0;
  const SimEntry *entry = sim_find_entry(module, "k");
  if (entry) {
    void *buffers[] = {calloc(1, BUFFER_BYTES), calloc(1, BUFFER_BYTES)};
    if (!buffers[0] || !buffers[1]) abort();
    SimRegion regions[] = {{buffers[0], BUFFER_BYTES, false, "in"}, {buffers[1], BUFFER_BYTES, true, "out"}};
    SimLaunch launch = {{4, 1, 1}, 64, 2, 2048, buffers, sizeof buffers, regions, 2, size, 4000};
    sim_launch(entry, &launch, &result);
    require_message(&result);
    free(buffers[0]);
    free(buffers[1]);
  }
  sim_unload(module);
  return 0;
}
