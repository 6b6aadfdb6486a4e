// A device with a bundle open on it: what every command that runs kernels starts from.
#ifndef TILECAST_RUNNER_SESSION_H
#define TILECAST_RUNNER_SESSION_H

#include "device/device.h"
#include "runner/subject.h"

// The hidden kernel that compares and copies memory, from templates/_tools.
#define TOOLS_KERNEL ".tools"

typedef enum { DEVICE_ANY, DEVICE_CUDA, DEVICE_SIMULATOR } DeviceKind;

typedef struct {
  DeviceKind kind; // DEVICE_ANY is a GPU if there is one.
  int ordinal;
  const char *target; // Null for the nearest one.
  uint64_t seed;
  uint64_t instruction_limit; // On the simulator, for one launch of a reference.
  size_t size_limit;          // On the simulator, the bytes of an example's tensors.
  double time_limit;          // On a GPU, the seconds to wait for a kernel; 0 for ever.
  const char *gpu;            // The model that the simulator stands for, or null.
} DeviceOptions;

typedef struct Python Python;

typedef struct {
  Arena *arena; // It lives as long as the session.
  DeviceOptions options;
  Device *device;
  const DeviceInfo *info;
  void *stream;
  tilecast_bundle *bundle;
  const char *folder; // Of the spec or the bundle; null for the current one.
  Python *python;     // Started when a function is first called.
  bool warm;          // The GPU has been kept busy long enough to raise its clocks.
  bool broken;        // A kernel faulted or hangs on the GPU, so nothing more can run, and nothing can be freed.
} Session;

// The session ends with the job's arena.
Session *open_session(Job *job, const DeviceOptions *options);
void load_bundle(Job *job, Session *session, Blob bundle);
tilecast_status load_bundle_file(Session *session, const char *path);
static inline bool is_simulated(const Session *session) {
  return session->info->simulator;
}

// The warp instructions that the simulator has run so far; 0 on a GPU.
static inline uint64_t session_instructions(const Session *session) {
  return is_simulated(session) ? tilecast_simulator_instructions(session->info->simulator) : 0;
}

// Fails with the runtime's message unless the status is TILECAST_OK.
void require(Job *job, tilecast_status status);
// Closes the bundle when the arena goes.
void keep_bundle(Arena *arena, tilecast_bundle *bundle);
const tilecast_kernel *session_kernel(Job *job, const Session *session, const char *name);
// Device memory that lives as long as the job's arena.
char *session_allocate(Job *job, Session *session, size_t bytes);
// Waits for the stream. Gives TILECAST_ERROR_LIMIT once the time limit has passed.
tilecast_status session_wait(Session *session);

// Every specialisation of the named kernels, or with no names of all that are not hidden.
Subjects session_subjects(Job *job, const Session *session, Strings names);

double seconds_now(void);

#endif
