// The device operations on CUDA, in a context of their own.
#include "device/cuda_api.h"
#include "device/device_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CUDA_DEVICE_FUNCTIONS(X)                                                           \
  X(cuDeviceGetCount, int *count)                                                          \
  X(cuCtxCreate_v2, void **context, unsigned flags, int device)                            \
  X(cuCtxDestroy_v2, void *context)                                                        \
  X(cuCtxSynchronize, void)                                                                \
  X(cuMemAlloc_v2, uint64_t *address, size_t bytes)                                        \
  X(cuMemFree_v2, uint64_t address)                                                        \
  X(cuMemGetInfo_v2, size_t *unused, size_t *total)                                        \
  X(cuMemcpyAsync, uint64_t to, uint64_t from, size_t bytes, void *stream)                 \
  X(cuMemsetD8Async, uint64_t to, unsigned char byte, size_t bytes, void *stream)          \
  X(cuStreamCreate, void **stream, unsigned flags)                                         \
  X(cuStreamDestroy_v2, void *stream)                                                      \
  X(cuStreamQuery, void *stream)                                                           \
  X(cuEventCreate, DeviceEvent **event, unsigned flags)                                    \
  X(cuEventDestroy_v2, DeviceEvent *event)                                                 \
  X(cuEventRecord, DeviceEvent *event, void *stream)                                       \
  X(cuEventSynchronize, DeviceEvent *event)                                                \
  X(cuEventElapsedTime, float *milliseconds, DeviceEvent *start, DeviceEvent *end)         \
  X(cuStreamBeginCapture_v2, void *stream, int mode)                                       \
  X(cuStreamEndCapture, void *stream, void **graph)                                        \
  X(cuGraphGetNodes, void *graph, void **nodes, size_t *count)                             \
  X(cuGraphNodeGetType, void *node, int *type)                                             \
  X(cuGraphInstantiateWithFlags, void **executable, void *graph, unsigned long long flags) \
  X(cuGraphLaunch, void *executable, void *stream)                                         \
  X(cuGraphDestroy, void *graph)                                                           \
  X(cuGraphExecDestroy, void *executable)

typedef struct {
  CUDA_DEVICE_FUNCTIONS(CUDA_FUNCTION_POINTER)
} CudaDeviceFunctions;

typedef struct {
  Device device;
  CudaDriver *cuda;
  CudaDeviceFunctions call;
  void *context;
} CudaDevice;

static const CudaDeviceFunctions *calls(const Device *device) {
  return &((const CudaDevice *)device)->call;
}

static tilecast_status check(const Device *device, int result, const char *action) {
  return cuda_check(((const CudaDevice *)device)->cuda, result, action);
}

static void close_device(Device *device) {
  CudaDevice *self = (CudaDevice *)device;
  if (self->context) self->call.cuCtxDestroy_v2(self->context);
  free(self->cuda);
  free(self);
}

static tilecast_status make_current(Device *device) {
  const CudaDevice *self = (CudaDevice *)device;
  return check(device, self->cuda->call.cuCtxSetCurrent(self->context), "cannot use the context");
}

static tilecast_status allocate(Device *device, size_t bytes, void **memory) {
  uint64_t address = 0;
  int result = calls(device)->cuMemAlloc_v2(&address, bytes);
  *memory = (void *)address;
  if (result == CUDA_OUT_OF_MEMORY)
    return REFUSE(TILECAST_ERROR_MEMORY,
                  "the GPU has no room for %zu more bytes; use smaller shapes, or free its memory", bytes);
  return check(device, result, "cannot allocate GPU memory");
}

static void release(Device *device, void *memory) {
  calls(device)->cuMemFree_v2((uintptr_t)memory);
}

static tilecast_status free_bytes(Device *device, size_t *bytes) {
  size_t total;
  return check(device, calls(device)->cuMemGetInfo_v2(bytes, &total), "cannot query GPU memory");
}

static tilecast_status copy(Device *device, void *to, const void *from, size_t bytes, void *stream) {
  return check(device, calls(device)->cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, bytes, stream), "cannot copy");
}

static tilecast_status fill(Device *device, void *to, uint8_t byte, size_t bytes, void *stream) {
  return check(device, calls(device)->cuMemsetD8Async((uintptr_t)to, byte, bytes, stream), "cannot fill memory");
}

static tilecast_status synchronize(Device *device) {
  return check(device, calls(device)->cuCtxSynchronize(), "the GPU's work failed");
}

static tilecast_status stream_create(Device *device, void **stream) {
  return check(device, calls(device)->cuStreamCreate(stream, 0), "cannot create a stream");
}

static void stream_destroy(Device *device, void *stream) {
  calls(device)->cuStreamDestroy_v2(stream);
}

static tilecast_status stream_idle(Device *device, void *stream, bool *idle) {
  int result = calls(device)->cuStreamQuery(stream);
  *idle = result != CUDA_NOT_READY;
  return *idle ? check(device, result, "the GPU's work failed") : TILECAST_OK;
}

static tilecast_status event_create(Device *device, DeviceEvent **event) {
  return check(device, calls(device)->cuEventCreate(event, 0), "cannot create an event");
}

static void event_destroy(Device *device, DeviceEvent *event) {
  calls(device)->cuEventDestroy_v2(event);
}

static tilecast_status event_record(Device *device, DeviceEvent *event, void *stream) {
  return check(device, calls(device)->cuEventRecord(event, stream), "cannot record an event");
}

static tilecast_status event_elapsed(Device *device, DeviceEvent *start, DeviceEvent *end, double *time) {
  float milliseconds;
  TRY(check(device, calls(device)->cuEventSynchronize(end), "the GPU's work failed"));
  TRY(check(device, calls(device)->cuEventElapsedTime(&milliseconds, start, end), "cannot time the events"));
  *time = 1e3 * milliseconds;
  return TILECAST_OK;
}

static tilecast_status capture_begin(Device *device, void *stream) {
  return check(device, calls(device)->cuStreamBeginCapture_v2(stream, CUDA_CAPTURE_THREAD_LOCAL),
               "cannot begin a capture");
}

static int count_nodes(const CudaDeviceFunctions *call, void *captured, DeviceGraph *graph) {
  size_t count = 0;
  int result = call->cuGraphGetNodes(captured, NULL, &count);
  if (result != CUDA_OK || !count) return result;
  void **nodes = calloc(count, sizeof *nodes);
  result = nodes ? call->cuGraphGetNodes(captured, nodes, &count) : CUDA_OUT_OF_MEMORY;
  for (size_t i = 0; result == CUDA_OK && i < count; i++) {
    int type = CUDA_KERNEL_NODE;
    result = call->cuGraphNodeGetType(nodes[i], &type);
    ++*(type == CUDA_KERNEL_NODE ? &graph->kernels : &graph->others);
  }
  free(nodes);
  return result;
}

static tilecast_status capture_end(Device *device, void *stream, DeviceGraph *graph) {
  void *captured;
  TRY(check(device, calls(device)->cuStreamEndCapture(stream, &captured), "the capture failed"));
  int result = count_nodes(calls(device), captured, graph);
  if (result == CUDA_OK) result = calls(device)->cuGraphInstantiateWithFlags(&graph->recording, captured, 0);
  calls(device)->cuGraphDestroy(captured);
  return check(device, result, "cannot instantiate the graph");
}

static tilecast_status graph_launch(Device *device, DeviceGraph *graph, void *stream) {
  return check(device, calls(device)->cuGraphLaunch(graph->recording, stream), "cannot launch the graph");
}

static void graph_destroy(Device *device, void *recording) {
  calls(device)->cuGraphExecDestroy(recording);
}

static const DeviceTable TABLE = {close_device,  make_current, allocate,      release,       free_bytes,
                                  copy,          fill,         synchronize,   stream_create, stream_destroy,
                                  stream_idle,   event_create, event_destroy, event_record,  event_elapsed,
                                  capture_begin, capture_end,  graph_launch,  graph_destroy};

static tilecast_status connect_driver(CudaDevice *self, int *count) {
  Driver *driver;
  TRY(cuda_driver_create(&driver));
  self->cuda = (CudaDriver *)driver;
  TRY(cuda_resolve(self->cuda, CUDA_DEVICE_FUNCTIONS(CUDA_FUNCTION_NAME), &self->call));
  return cuda_check(self->cuda, self->call.cuDeviceGetCount(count), "cannot count the GPUs");
}

int device_count_cuda(void) {
  CudaDevice self = {0};
  int count = 0;
  if (connect_driver(&self, &count) != TILECAST_OK) count = 0;
  free(self.cuda);
  return count;
}

static tilecast_status create_context(CudaDevice *self, int ordinal) {
  int count, handle;
  TRY(connect_driver(self, &count));
  if (ordinal < 0 || ordinal >= count)
    return REFUSE(TILECAST_ERROR_NO_DEVICE, "there is no cuda:%d; the number of GPUs is %d", ordinal, count);
  CudaDriver *cuda = self->cuda;
  TRY(cuda_check(cuda, cuda->call.cuDeviceGet(&handle, ordinal), "cannot find the GPU"));
  TRY(cuda_check(cuda, self->call.cuCtxCreate_v2(&self->context, 0, handle), "cannot create a context"));

  Gpu gpu = {0};
  TRY(cuda->driver.describe(&cuda->driver, &gpu));
  self->device.info =
      (DeviceInfo){"", cuda->version, gpu.capability, gpu.multiprocessors, (size_t)gpu.shared_limit, gpu.location};
  snprintf(self->device.info.name, sizeof self->device.info.name, "%s", gpu.name);
  return TILECAST_OK;
}

tilecast_status device_open_cuda(int ordinal, Device **device) {
  *device = NULL;
  CudaDevice *self = calloc(1, sizeof *self);
  if (!self) return REFUSE_NO_MEMORY();
  self->device.table = &TABLE;
  tilecast_status status = create_context(self, ordinal);
  if (status == TILECAST_OK)
    *device = &self->device;
  else
    close_device(&self->device);
  return status;
}
