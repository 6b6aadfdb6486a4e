// Times a call as the median over replays of a CUDA graph of identical calls, divided by their number.
//
// Times are in microseconds. The simulator gives the warp instructions of that run instead.
#ifndef TILECAST_TIMING_TIMING_H
#define TILECAST_TIMING_TIMING_H

#include "runner/trial.h"

// Significant digits of a time in JSON, enough for any count of instructions.
enum { TIME_DIGITS = 12 };

// For the variant that ran last on this trial. One whose first call takes longer than `cutoff`, unless that is
// 0, is timed with few calls and replays.
double time_variant(Trial *trial, const char *variant, double cutoff);

typedef struct {
  const char *operator_name, *variant, *entry; // They last as long as the bundle.
  double time;                                 // What the launch adds to those before it.
} LaunchTime;
typedef VECTOR(LaunchTime) LaunchTimes;

// Each launch of a variant whose call took `whole`, to which their times add up.
LaunchTimes time_launches(Arena *arena, Trial *trial, const char *variant, double whole);

typedef struct {
  double time;  // 0 on the simulator.
  double bytes; // Read plus written; 0 for an empty kernel.
} Floor;

Floor time_floor(Trial *trial);

static inline const char *time_unit(bool simulated) {
  return simulated ? "instructions" : "us";
}
// With three or more significant digits.
const char *time_text(Arena *arena, double time);

#endif
