// Times a call as the median over replays of a CUDA graph of identical calls, divided by their number.
//
// Times are in microseconds. The simulator gives the warp instructions of that run instead.
#ifndef TILECAST_HARNESS_TIMING_H
#define TILECAST_HARNESS_TIMING_H

#include "harness/trial.h"

// Significant digits of a time in JSON, enough for any count of instructions.
enum { TIME_DIGITS = 12 };

// For the variant that ran last on this trial. One whose first call takes longer than `hopeless`, unless that is
// 0, is timed with few calls and replays.
double time_variant(Trial *trial, const char *variant, double hopeless);

typedef struct {
  double time;  // 0 on the simulator.
  double bytes; // Read plus written; 0 for an empty kernel.
} Floor;

Floor time_floor(Trial *trial);
// What the case declares as its floor, unmeasured.
double floor_bytes(Job *job, const Example *example);
// Whether timed calls take turns over copies of this operand.
bool is_rotated(Job *job, const Example *example, const Operand *operand);

static inline const char *time_unit(bool simulated) {
  return simulated ? "instructions" : "us";
}
// With three or more significant digits.
const char *time_text(Arena *arena, double time);

#endif
