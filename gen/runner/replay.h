// Calls whose tensors come from a safetensors file: `run`, `check --expect` and `tune --inputs`.
#ifndef TILECAST_RUNNER_REPLAY_H
#define TILECAST_RUNNER_REPLAY_H

#include "runner/trial.h"

// The note that names a file's kernel. Its other notes may give scalars.
#define KERNEL_NOTE "kernel"

// The kernel that the file names, or else the only one of `kernels` or of the bundle.
const char *recorded_kernel(Job *job, const Session *session, const TensorFile *file, Strings kernels);
// The placed example, for the specialisation that the tensors fit.
Example *recorded_example(Job *job, const Session *session, const char *kernel, const TensorFile *file,
                          Strings assignments, Eligibilities *variants);

// The results of the latest run under their arguments' names.
TensorFile collect_results(Trial *trial);
// The file's inputs, the scalars and those results, in the form that `check --expect` reads.
TensorFile collect_recording(Trial *trial);

#endif
