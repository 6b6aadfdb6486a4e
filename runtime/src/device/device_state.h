// What a Device holds, and the driver's functions that only the device layer calls.
#ifndef TILECAST_DEVICE_STATE_H
#define TILECAST_DEVICE_STATE_H

#include "device/cuda_api.h"
#include "device/device.h"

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

struct Device {
  DeviceInfo info;
  CudaDriver *cuda; // Null on the simulator, whose memory is the host's and whose work is done at once.
  CudaDeviceFunctions call;
  void *context;
};

#endif
