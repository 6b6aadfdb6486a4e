// Remembers the launches of recent calls, so that a call like one of them needs no checks, guards or arithmetic.
//
// Two calls are alike if they agree in all that dispatch can see: kinds, devices, dtypes, sizes, strides, the low bits
// of addresses, and the scalars that an expression reads. A replay fills in the rest.
#ifndef TILECAST_REPLAY_H
#define TILECAST_REPLAY_H

#include "dispatch.h"

// Sets the kernel's `likeness` from what its expressions read.
void find_likeness(tilecast_kernel *kernel);
// Null without memory.
Recordings *create_recordings(Pool *pool);

// Launches the call and sets `status` if one like it is remembered. The call may be wrong in any way.
bool replay_call(Recordings *recordings, const tilecast_kernel *kernel, const tilecast_call *call,
                 tilecast_status *status);
// Offers the checked launches of a call that was dispatched in full.
void record_launches(const Dispatch *dispatch, const LaunchRequest *requests, size_t count);

static inline tilecast_status issue(const tilecast_kernel *kernel, const LaunchRequest *request) {
  Driver *driver = kernel->bundle->driver;
  tilecast_status status = driver->launch(driver, request);
  if (status == TILECAST_OK) return status;
  return REFUSE(status, "%s, variant %s: %s", kernel->model->name, request->variant->name, tilecast_last_error());
}

#endif
