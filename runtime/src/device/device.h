// A GPU or the simulator as the command and the tests use it: memory, streams, events and graphs.
//
// Engines have their own, so the shared library leaves this out. Messages come from `tilecast_last_error`.
#ifndef TILECAST_DEVICE_H
#define TILECAST_DEVICE_H

#include "tilecast.h"

#include <stdbool.h>

typedef struct Device Device;
typedef struct DeviceEvent DeviceEvent;
typedef struct DeviceGraph DeviceGraph;

typedef struct {
  char name[128];     // "NVIDIA H100 80GB HBM3" or "simulator"
  int driver_version; // 13000 for CUDA 13.0; 0 on the simulator.
  int capability, multiprocessors;
  size_t shared_limit;
  tilecast_device location;      // What its tensors carry.
  tilecast_simulator *simulator; // For `tilecast_options`; null on a GPU.
} DeviceInfo;

// 0 without a driver. CUDA does not survive a fork after this or `device_open_cuda`.
int device_count_cuda(void);
// Creates a context of its own, current on this thread.
tilecast_status device_open_cuda(int ordinal, Device **device);
tilecast_status device_open_simulator(const tilecast_simulator_options *options, Device **device);
// Close its bundles first. Null is ignored.
void device_close(Device *device);
const DeviceInfo *device_info(const Device *device);
// Every other function needs the device to be current on the calling thread.
tilecast_status device_make_current(Device *device);

// Aligned to 256 bytes, and never null. The simulator's memory is the host's.
tilecast_status device_allocate(Device *device, size_t bytes, void **memory);
void device_free(Device *device, void *memory);
tilecast_status device_free_bytes(Device *device, size_t *bytes);

// These two wait for all earlier work on every stream, and finish before they return.
tilecast_status device_upload(Device *device, void *to, const void *from, size_t bytes);
tilecast_status device_download(Device *device, void *to, const void *from, size_t bytes);
// These two are queued, and a graph can capture them. A null stream is the default one, which the others wait for.
tilecast_status device_copy(Device *device, void *to, const void *from, size_t bytes, void *stream);
tilecast_status device_fill(Device *device, void *to, uint8_t byte, size_t bytes, void *stream);
// Waits for every stream, and reports a kernel's fault.
tilecast_status device_synchronize(Device *device);

// The simulator has only the default stream.
tilecast_status device_stream_create(Device *device, void **stream);
void device_stream_destroy(Device *device, void *stream);
// Without waiting, so that a caller can give up on a kernel that hangs.
tilecast_status device_stream_idle(Device *device, void *stream, bool *idle);

// The rest needs a GPU.

tilecast_status device_event_create(Device *device, DeviceEvent **event);
void device_event_destroy(Device *device, DeviceEvent *event);
tilecast_status device_event_record(Device *device, DeviceEvent *event, void *stream);
// Waits for `end`. The time is in microseconds.
tilecast_status device_event_elapsed(Device *device, DeviceEvent *start, DeviceEvent *end, double *time);

// Between these two, work queued on `stream` (not the default one) is recorded instead of run.
tilecast_status device_capture_begin(Device *device, void *stream);
tilecast_status device_capture_end(Device *device, void *stream, DeviceGraph **graph);
tilecast_status device_graph_launch(Device *device, DeviceGraph *graph, void *stream);
void device_graph_nodes(const DeviceGraph *graph, size_t *kernels, size_t *others);
void device_graph_destroy(Device *device, DeviceGraph *graph);

#endif
