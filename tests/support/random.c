// SplitMix64, and distributions on top of it.
#include "rig.h"

#include <math.h>

uint64_t random_bits(Random *random) {
  uint64_t bits = random->state += UINT64_C(0x9E3779B97F4A7C15);
  bits = (bits ^ (bits >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
  bits = (bits ^ (bits >> 27)) * UINT64_C(0x94D049BB133111EB);
  return bits ^ (bits >> 31);
}

int64_t random_between(Random *random, int64_t lowest, int64_t highest) {
  uint64_t span = (uint64_t)highest - (uint64_t)lowest + 1;
  uint64_t bits = random_bits(random);
  return (int64_t)((uint64_t)lowest + (span ? bits % span : bits));
}

double random_uniform(Random *random) {
  return (double)(random_bits(random) >> 11) * 0x1p-53;
}

double random_normal(Random *random) {
  double radius = sqrt(-2 * log1p(-random_uniform(random)));
  return radius * cos(2 * M_PI * random_uniform(random));
}
