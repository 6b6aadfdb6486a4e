// Decides whether a run's results are right, as strictly as the operator's `compare` says.
#ifndef TILECAST_CHECK_COMPARE_H
#define TILECAST_CHECK_COMPARE_H

#include "runner/trial.h"

// Runs a variant and compares `actual` with `expected`.
Outcome check_variant(Trial *trial, const char *variant);

// After a run that was right: fails if a thread read workspace that nothing wrote. If it may have been read otherwise,
// runs the variant again on other contents.
Outcome check_other_workspaces(Trial *trial, const char *variant);

// After `run_reference`: runs the reference again, and compares the two runs. Without `always_repeats` the simulator is
// spared that where the first run has plainly written all its results and nothing else.
Outcome check_reference(Trial *trial, bool always_repeats);

static inline void keep_worse(Deviation *worst, Deviation other) {
  if (other.share > worst->share || (other.share == worst->share && other.error > worst->error)) *worst = other;
}
// "0.0156, 39 % of the tolerance"
const char *deviation_text(Arena *arena, Deviation deviation);

// Takes `expected` from a file's recorded results instead of the reference. Results that the file lacks are not
// compared. Returns how many it has.
size_t expect_recorded(Trial *trial, const TensorFile *file);

#endif
