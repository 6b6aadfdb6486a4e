// The operations of device.h that CUDA and the simulator each implement.
#ifndef TILECAST_DEVICE_TABLE_H
#define TILECAST_DEVICE_TABLE_H

#include "device/device.h"

typedef struct {
  void (*close)(Device *device);
  tilecast_status (*make_current)(Device *device);
  tilecast_status (*allocate)(Device *device, size_t bytes, void **memory);
  void (*release)(Device *device, void *memory);
  tilecast_status (*free_bytes)(Device *device, size_t *bytes);
  tilecast_status (*copy)(Device *device, void *to, const void *from, size_t bytes, void *stream); // In any direction.
  tilecast_status (*fill)(Device *device, void *to, uint8_t byte, size_t bytes, void *stream);
  tilecast_status (*synchronize)(Device *device);
  tilecast_status (*stream_create)(Device *device, void **stream);
  void (*stream_destroy)(Device *device, void *stream);
  tilecast_status (*stream_idle)(Device *device, void *stream, bool *idle);
  tilecast_status (*event_create)(Device *device, DeviceEvent **event);
  void (*event_destroy)(Device *device, DeviceEvent *event);
  tilecast_status (*event_record)(Device *device, DeviceEvent *event, void *stream);
  tilecast_status (*event_elapsed)(Device *device, DeviceEvent *start, DeviceEvent *end, double *time);
  tilecast_status (*capture_begin)(Device *device, void *stream);
  tilecast_status (*capture_end)(Device *device, void *stream, DeviceGraph *graph);
  tilecast_status (*graph_launch)(Device *device, DeviceGraph *graph, void *stream);
  void (*graph_destroy)(Device *device, void *recording);
} DeviceTable;

// An implementation embeds this as its first member.
struct Device {
  const DeviceTable *table;
  DeviceInfo info;
};

struct DeviceGraph {
  void *recording;
  size_t kernels, others;
};

#endif
