// Passes the operations of device.h to CUDA or the simulator.
#include "bundle/status.h"
#include "device/device_table.h"

#include <stdlib.h>

void device_close(Device *device) {
  if (device) device->table->close(device);
}

const DeviceInfo *device_info(const Device *device) {
  return &device->info;
}

tilecast_status device_make_current(Device *device) {
  return device->table->make_current(device);
}

tilecast_status device_allocate(Device *device, size_t bytes, void **memory) {
  return device->table->allocate(device, bytes ? bytes : 1, memory);
}

void device_free(Device *device, void *memory) {
  if (memory) device->table->release(device, memory);
}

tilecast_status device_free_bytes(Device *device, size_t *bytes) {
  return device->table->free_bytes(device, bytes);
}

tilecast_status device_copy(Device *device, void *to, const void *from, size_t bytes, void *stream) {
  return bytes ? device->table->copy(device, to, from, bytes, stream) : TILECAST_OK;
}

tilecast_status device_fill(Device *device, void *to, uint8_t byte, size_t bytes, void *stream) {
  return bytes ? device->table->fill(device, to, byte, bytes, stream) : TILECAST_OK;
}

tilecast_status device_synchronize(Device *device) {
  return device->table->synchronize(device);
}

tilecast_status device_upload(Device *device, void *to, const void *from, size_t bytes) {
  TRY(device_copy(device, to, from, bytes, NULL));
  return device_synchronize(device);
}

tilecast_status device_download(Device *device, void *to, const void *from, size_t bytes) {
  return device_upload(device, to, from, bytes);
}

tilecast_status device_stream_create(Device *device, void **stream) {
  return device->table->stream_create(device, stream);
}

void device_stream_destroy(Device *device, void *stream) {
  if (stream) device->table->stream_destroy(device, stream);
}

tilecast_status device_stream_idle(Device *device, void *stream, bool *idle) {
  return device->table->stream_idle(device, stream, idle);
}

tilecast_status device_event_create(Device *device, DeviceEvent **event) {
  return device->table->event_create(device, event);
}

void device_event_destroy(Device *device, DeviceEvent *event) {
  if (event) device->table->event_destroy(device, event);
}

tilecast_status device_event_record(Device *device, DeviceEvent *event, void *stream) {
  return device->table->event_record(device, event, stream);
}

tilecast_status device_event_elapsed(Device *device, DeviceEvent *start, DeviceEvent *end, double *time) {
  return device->table->event_elapsed(device, start, end, time);
}

tilecast_status device_capture_begin(Device *device, void *stream) {
  if (!stream) return REFUSE(TILECAST_ERROR_ARGUMENT, "the default stream cannot be captured");
  return device->table->capture_begin(device, stream);
}

tilecast_status device_capture_end(Device *device, void *stream, DeviceGraph **graph) {
  DeviceGraph captured = {0};
  *graph = NULL;
  TRY(device->table->capture_end(device, stream, &captured));
  *graph = malloc(sizeof captured);
  if (!*graph) {
    device->table->graph_destroy(device, captured.recording);
    return REFUSE_NO_MEMORY();
  }
  **graph = captured;
  return TILECAST_OK;
}

tilecast_status device_graph_launch(Device *device, DeviceGraph *graph, void *stream) {
  return device->table->graph_launch(device, graph, stream);
}

void device_graph_nodes(const DeviceGraph *graph, size_t *kernels, size_t *others) {
  *kernels = graph->kernels;
  *others = graph->others;
}

void device_graph_destroy(Device *device, DeviceGraph *graph) {
  if (graph) device->table->graph_destroy(device, graph->recording);
  free(graph);
}
