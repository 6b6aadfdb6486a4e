// A call's launches one by one, so that `tilecast bench` can time each. The shared library does not export these.
#ifndef TILECAST_PARTIAL_H
#define TILECAST_PARTIAL_H

#include "tilecast.h"

// Launches nothing. `report` gets each launch that the call would make, callees' included: its entry, and the operator
// and the variant that it belongs to.
typedef void LaunchReport(void *user, const char *operator_name, const char *variant, const char *entry);
tilecast_status list_launches(const tilecast_kernel *kernel, const tilecast_call *call, LaunchReport *report,
                              void *user);

// `tilecast_launch`, stopping after `limit` launches.
tilecast_status launch_first(const tilecast_kernel *kernel, const tilecast_call *call, size_t limit);

// `tilecast_launch` for tensors that only say what memory their pointers may reach. Their devices, addresses and
// strides are not checked.
tilecast_status launch_bare(const tilecast_kernel *kernel, const tilecast_call *call);

#endif
