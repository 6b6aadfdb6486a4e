// `tilecast check`: every variant against the reference, or against recorded results. Reports go to standard output.
#ifndef TILECAST_CHECK_CHECK_H
#define TILECAST_CHECK_CHECK_H

#include "check/points.h"

typedef struct {
  bool verbose;
  bool large; // Run derived examples of any size that fits the device.
} CheckOptions;

// Each returns the number of failures.
size_t check_subjects(Job *job, Session *session, Subjects subjects, const Selection *selection, CheckOptions options);
size_t check_recording(Job *job, Session *session, const TensorFile *file, const Selection *selection);

#endif
