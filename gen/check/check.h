// `tilecast check`: every variant against the reference, or against recorded results. Reports go to standard output.
#ifndef TILECAST_CHECK_CHECK_H
#define TILECAST_CHECK_CHECK_H

#include "check/points.h"

typedef struct {
  bool verbose;
  bool large; // Run derived examples of any size that fits the device.
} CheckOptions;

// From the best to the worst.
typedef enum {
  VERDICT_PASSED,
  VERDICT_INCOMPLETE, // Nothing was wrong, but some variant, line or loop was not tried.
  VERDICT_FAILED,
} Verdict;

static inline Verdict worse_verdict(Verdict first, Verdict second) {
  return first > second ? first : second;
}

Verdict check_subjects(Job *job, Session *session, Subjects subjects, const Selection *selection, CheckOptions options);
Verdict check_recording(Job *job, Session *session, const TensorFile *file, const Selection *selection);

#endif
