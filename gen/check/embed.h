// Puts into a bundle what check and bench need: each operator's examples and rules, and the hidden helper kernels.
#ifndef TILECAST_CHECK_EMBED_H
#define TILECAST_CHECK_EMBED_H

#include "build/build.h"
#include "runner/subject.h"

// For a plan that is not compiled yet. A mistake in the examples fails here, where its place in op.yaml is known.
void embed_examples(Job *job, Plan *plan);

// The subject that `decode_subject` will find in the bundle.
Subject *subject_of_instance(Job *job, const PlannedKernel *kernel, size_t specialisation);

#endif
