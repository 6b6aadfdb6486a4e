// What the commands that run kernels share: their options, and opening a spec or a bundle on a device.
#ifndef TILECAST_CLI_RUNNING_H
#define TILECAST_CLI_RUNNING_H

#include "check/points.h"
#include "cli/pipeline.h"

// Rows for option tables.
#define DEVICE_OPTIONS                                                                                          \
  {"device", 'd', "DEVICE", "cuda, cuda:N, sim or sim:GPU (default: a GPU if there is one, else sim)"},         \
      {"target", 0, "TARGET", "use this target's code, such as sm_80 (default: the nearest to the GPU)"},       \
      {"seed", 0, "N", "seed of the examples' values and of the simulator's schedule (default: 0)"},            \
      {"limit", 0, "N", "on the simulator, skip examples whose reference takes more than N warp instructions"}, \
      {"size-limit", 0, "MIB", "on the simulator, skip examples whose tensors take more (default: 24)"},        \
      {"timeout", 0, "SECONDS", "on a GPU, give up on a kernel after this long (default: 20)"}
#define SELECTION_OPTIONS                                                               \
  {"kernel", 'k', "NAME", "only this kernel; may be repeated"},                         \
      {"case", 'c', "NAME", "only this example case; may be repeated"},                 \
      {"shape", 's', "NAME=A,B", "these values for a shape variable; may be repeated"}, \
      {"variant", 0, "NAME", "only this variant; may be repeated"}
#define SWEEP_OPTION {"sweep", 0, NULL, "for a spec: every point of each variant's sweep, not just the default"}

DeviceOptions device_options(Job *job, CommandLine *line);
Selection selection_options(Job *job, CommandLine *line);

// The one of the spec's targets that a GPU of this capability would take, unless `wanted` names another.
const char *target_for(Job *job, const Spec *spec, int capability, const char *wanted);

// On standard error.
void announce_simulator(const DeviceOptions *options);
// Announces the simulator, if that is the device.
Session *open_device(Job *job, CommandLine *line);
// Opens a bundle, or builds a spec for this device alone, with its constants shrunk if `shrinks`.
void load_spec_or_bundle(Job *job, CommandLine *line, Session *session, const char *path, bool shrinks);
// The exit status. After a hang on a GPU it ends the process itself, since the driver would wait for the kernel.
int finish_session(const Session *session, size_t failures);

#endif
