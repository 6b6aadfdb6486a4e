// The state of one subject's check, which its files share.
#ifndef TILECAST_CHECK_CHECKER_H
#define TILECAST_CHECK_CHECKER_H

#include "check/check.h"
#include "check/coverage.h"
#include "runner/report.h"

// What is known of one variant.
typedef struct {
  const char *name;
  size_t runs, failures;
  Deviation *worst; // For each argument, of the runs that passed.
  ModuleIndices launched;
  const char *unwritten_read; // One that changed no result.
  size_t deepest;             // 1 + the index of the visit at which to try extreme values, or 0.
} Tally;

// A point at which the variants ran.
typedef struct {
  Point point;
  Strings variants; // Those whose guards hold.
  size_t bytes;
  uint64_t cost;    // In warp instructions. The example's bytes count too, and on a GPU they alone do.
  uint64_t dearest; // The warp instructions of the slowest variant.
} Visit;

typedef struct {
  Job *job;
  Session *session;
  const Subject *subject;
  const Selection *selection;
  CheckOptions options;

  VECTOR(Tally) tallies;
  VECTOR(Visit) visits;
  Coverage coverage;
  Skips skips;
  Refusals refusals;
  size_t examples, failures;
  bool is_compared; // Some result has been compared with more than itself.
} Checker;

// check.c

// Checks every variant whose guard holds. Returns null if the point did not run. The visit is good until the next.
const Visit *visit_point(Checker *checker, Point point);

// search.c

// Visits further sizes until about `budget` is spent.
void search_sizes(Checker *checker, uint64_t budget);

// extremes.c

void visit_extremes(Checker *checker);

// verdict.c

// What the simulator has not seen the variant do. Nothing on a GPU.
Strings gaps_of(Arena *arena, const Checker *checker, const Tally *tally);
Verdict print_verdict(const Checker *checker);

#endif
