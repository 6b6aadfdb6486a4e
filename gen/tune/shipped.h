// Lends the tunings of the shipped specs to kernels of other specs that have the same operator and constants.
#ifndef TILECAST_TUNE_SHIPPED_H
#define TILECAST_TUNE_SHIPPED_H

#include "tune/tuning_file.h"

typedef struct {
  Instance *instance;   // Of the plan.
  const Instance *twin; // Of the shipped spec.
  Tunings tunings;      // Of that spec.
} Loan;
typedef VECTOR(Loan) Loans;

// At most one for each instance.
Loans find_loans(Job *job, const Plan *plan);

#endif
