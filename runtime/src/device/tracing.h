// Lets `tilecast check` see what the launches on a simulator run and read.
#ifndef TILECAST_TRACING_H
#define TILECAST_TRACING_H

#include "sim/sim.h"
#include "tilecast.h"

typedef struct {
  // Gives the marks for a launch of a bundle's module, whose entry lives as long as the bundle.
  uint8_t *(*marks_for)(void *user, uint32_t module, const SimEntry *entry);
  void *user;
  SimScratch *scratch; // May be null.
  SimChain *chain;
} Tracer;

// For the later launches, which must come from one thread. Null ends the tracing.
void simulator_set_tracer(tilecast_simulator *simulator, const Tracer *tracer);

#endif
