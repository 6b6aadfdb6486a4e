// Opens a GPU, in a context of its own, or the simulator; and gives either one memory and streams.
#include "device/device_state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ALLOCATION_ALIGNMENT = 256 };

static tilecast_status connect_driver(Device *device, int *count) {
  Driver *driver;
  TRY(cuda_driver_create(&driver));
  device->cuda = (CudaDriver *)driver;
  TRY(cuda_resolve(device->cuda, CUDA_DEVICE_FUNCTIONS(CUDA_FUNCTION_NAME), &device->call));
  return cuda_check(device->cuda, device->call.cuDeviceGetCount(count), "cannot count the GPUs");
}

int device_count_cuda(void) {
  Device device = {0};
  int count = 0;
  if (connect_driver(&device, &count) != TILECAST_OK) count = 0;
  free(device.cuda);
  return count;
}

static tilecast_status describe(Device *device, Driver *driver) {
  Gpu gpu = {0};
  TRY(driver->describe(driver, &gpu));
  DeviceInfo *info = &device->info;
  snprintf(info->name, sizeof info->name, "%s", gpu.name);
  info->capability = gpu.capability;
  info->multiprocessors = gpu.multiprocessors;
  info->shared_limit = (size_t)gpu.shared_limit;
  info->location = gpu.location;
  return TILECAST_OK;
}

static tilecast_status start_cuda(Device *device, int ordinal) {
  int count, handle;
  TRY(connect_driver(device, &count));
  if (ordinal < 0 || ordinal >= count)
    return REFUSE(TILECAST_ERROR_NO_DEVICE, "there is no cuda:%d; the number of GPUs is %d", ordinal, count);
  CudaDriver *cuda = device->cuda;
  TRY(cuda_check(cuda, cuda->call.cuDeviceGet(&handle, ordinal), "cannot find the GPU"));
  TRY(cuda_check(cuda, device->call.cuCtxCreate_v2(&device->context, 0, handle), "cannot create a context"));
  device->info.driver_version = cuda->version;
  return describe(device, &cuda->driver);
}

static tilecast_status start_simulator(Device *device, const tilecast_simulator_options *options) {
  TRY(tilecast_simulator_create(options, &device->info.simulator));
  return describe(device, simulator_driver(device->info.simulator));
}

static tilecast_status keep_if_started(tilecast_status status, Device **device) {
  if (status != TILECAST_OK) {
    device_close(*device);
    *device = NULL;
  }
  return status;
}

tilecast_status device_open_cuda(int ordinal, Device **device) {
  *device = calloc(1, sizeof **device);
  return *device ? keep_if_started(start_cuda(*device, ordinal), device) : REFUSE_NO_MEMORY();
}

tilecast_status device_open_simulator(const tilecast_simulator_options *options, Device **device) {
  *device = calloc(1, sizeof **device);
  return *device ? keep_if_started(start_simulator(*device, options), device) : REFUSE_NO_MEMORY();
}

void device_close(Device *device) {
  if (!device) return;
  if (device->context) device->call.cuCtxDestroy_v2(device->context);
  tilecast_simulator_destroy(device->info.simulator);
  free(device->cuda);
  free(device);
}

const DeviceInfo *device_info(const Device *device) {
  return &device->info;
}

tilecast_status device_make_current(Device *device) {
  if (!device->cuda) return TILECAST_OK;
  return cuda_check(device->cuda, device->cuda->call.cuCtxSetCurrent(device->context), "cannot use the context");
}

tilecast_status device_allocate(Device *device, size_t bytes, void **memory) {
  *memory = NULL;
  if (!bytes) bytes = 1;
  if (!device->cuda) {
    if (posix_memalign(memory, ALLOCATION_ALIGNMENT, bytes) == 0) return TILECAST_OK;
    return REFUSE(TILECAST_ERROR_MEMORY, "the host has no room for %zu more bytes; use smaller shapes", bytes);
  }
  uint64_t address = 0;
  int result = device->call.cuMemAlloc_v2(&address, bytes);
  *memory = (void *)address;
  if (result == CUDA_OUT_OF_MEMORY)
    return REFUSE(TILECAST_ERROR_MEMORY,
                  "the GPU has no room for %zu more bytes; use smaller shapes, or free its memory", bytes);
  return cuda_check(device->cuda, result, "cannot allocate GPU memory");
}

void device_free(Device *device, void *memory) {
  if (!device->cuda)
    free(memory);
  else if (memory)
    device->call.cuMemFree_v2((uintptr_t)memory);
}

tilecast_status device_free_bytes(Device *device, size_t *bytes) {
  size_t total;
  if (device->cuda)
    return cuda_check(device->cuda, device->call.cuMemGetInfo_v2(bytes, &total), "cannot query GPU memory");
  *bytes = (size_t)sysconf(_SC_AVPHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  return TILECAST_OK;
}

tilecast_status device_copy(Device *device, void *to, const void *from, size_t bytes, void *stream) {
  if (!bytes) return TILECAST_OK;
  if (device->cuda)
    return cuda_check(device->cuda, device->call.cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, bytes, stream),
                      "cannot copy");
  memmove(to, from, bytes);
  return TILECAST_OK;
}

tilecast_status device_fill(Device *device, void *to, uint8_t byte, size_t bytes, void *stream) {
  if (!bytes) return TILECAST_OK;
  if (device->cuda)
    return cuda_check(device->cuda, device->call.cuMemsetD8Async((uintptr_t)to, byte, bytes, stream),
                      "cannot fill memory");
  memset(to, byte, bytes);
  return TILECAST_OK;
}

tilecast_status device_synchronize(Device *device) {
  if (!device->cuda) return TILECAST_OK;
  return cuda_check(device->cuda, device->call.cuCtxSynchronize(), "the GPU's work failed");
}

tilecast_status device_upload(Device *device, void *to, const void *from, size_t bytes) {
  TRY(device_copy(device, to, from, bytes, NULL));
  return device_synchronize(device);
}

tilecast_status device_download(Device *device, void *to, const void *from, size_t bytes) {
  return device_upload(device, to, from, bytes);
}

tilecast_status device_stream_create(Device *device, void **stream) {
  *stream = NULL;
  if (!device->cuda) return TILECAST_OK;
  return cuda_check(device->cuda, device->call.cuStreamCreate(stream, 0), "cannot create a stream");
}

void device_stream_destroy(Device *device, void *stream) {
  if (stream) device->call.cuStreamDestroy_v2(stream);
}

tilecast_status device_stream_idle(Device *device, void *stream, bool *idle) {
  int result = device->cuda ? device->call.cuStreamQuery(stream) : CUDA_OK;
  *idle = result != CUDA_NOT_READY;
  return *idle ? cuda_check(device->cuda, result, "the GPU's work failed") : TILECAST_OK;
}
