// Hashes of what a compiled candidate launches. Both functions take a candidate that compiled without an error.
#ifndef TILECAST_BUILD_FINGERPRINT_H
#define TILECAST_BUILD_FINGERPRINT_H

#include "build/build.h"

// Of its kernels' IR, its launches and its variant's guard. Names, comments, line numbers and the version of LLVM do
// not count, so tuning files and logs store this one.
uint64_t fingerprint_code(Job *job, const Instance *instance, const Candidate *candidate);

// Equal for two candidates of one build that launch the same PTX in the same way, whatever their guards.
uint64_t fingerprint_ptx(const Candidate *candidate);

#endif
