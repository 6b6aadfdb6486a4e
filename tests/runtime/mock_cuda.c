// The mock driver. It refuses what the real one does: a function of another context, and shared memory or a cluster
// that was not allowed first.
#include "mock_cuda.h"

#include <stdio.h>
#include <string.h>

enum { MOST_MODULES = 4096 };
enum {
  INVALID_VALUE = 1,
  NOT_INITIALISED = 3,
  INVALID_DEVICE = 101,
  INVALID_HANDLE = 400,
  PLAIN_SHARED_BYTES = 49152,
  PLAIN_CLUSTER = 8
};

typedef struct {
  MockContext *context;
  char entry[64];
  bool from_cubin, large_clusters;
  unsigned shared_allowed;
} Module;

static MockCuda mock;
static Module modules[MOST_MODULES]; // Never reused, so that a stale handle stays stale.
static _Atomic int module_count;
static _Atomic bool initialised;
static _Thread_local MockContext *current;

MockCuda *mock_cuda_reset(void) {
  mock = (MockCuda){"NVIDIA H100", 13000, 90, 232448, 16};
  for (int i = 0; i < MOCK_CONTEXTS; i++)
    mock.contexts[i] = (MockContext){100 + i, i / 2};
  current = mock.contexts;
  return &mock;
}

bool mock_cuda_is_used(int device) {
  const MockContext *primary = &mock.contexts[2 * device];
  return primary->retains || primary->modules;
}

int mock_cuda_latest_device(void) {
  return mock.launches[mock.launch_count - 1].device;
}

void *mock_cuda_latest_stream(void) {
  return mock.launches[mock.launch_count - 1].stream;
}

int cuInit(unsigned flags) {
  initialised = true;
  if (!mock.name) mock_cuda_reset(); // In a program that does not know it is mocked.
  return flags ? INVALID_VALUE : mock.init_result;
}

int cuDriverGetVersion(int *version) {
  *version = mock.version;
  return CUDA_OK;
}

int cuGetErrorName(int result, const char **name) {
  *name = result == INVALID_VALUE ? NULL : "CUDA_ERROR_MOCKED";
  return *name ? CUDA_OK : INVALID_VALUE;
}

int cuGetErrorString(int result, const char **text) {
  *text = result == CUDA_OUT_OF_MEMORY ? "out of memory" : NULL;
  return *text ? CUDA_OK : INVALID_VALUE;
}

int cuDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return ordinal < MOCK_CONTEXTS / 2 ? CUDA_OK : INVALID_DEVICE;
}

int cuDeviceGetName(char *name, int size, int device) {
  (void)device;
  snprintf(name, (size_t)size, "%s", mock.name);
  return CUDA_OK;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  (void)device;
  switch (attribute) {
  case CUDA_DEVICE_MAJOR: *value = mock.capability / 10; break;
  case CUDA_DEVICE_MINOR: *value = mock.capability % 10; break;
  case CUDA_DEVICE_MULTIPROCESSORS: *value = 132; break;
  case CUDA_DEVICE_SHARED_LIMIT: *value = mock.shared_limit; break;
  default: return INVALID_VALUE;
  }
  return CUDA_OK;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
  if (!initialised) return NOT_INITIALISED;
  *context = &mock.contexts[2 * device];
  mock.contexts[2 * device].retains++;
  return CUDA_OK;
}

int cuCtxGetCurrent(void **context) {
  *context = current;
  return CUDA_OK;
}

int cuCtxSetCurrent(void *context) {
  current = context;
  return CUDA_OK;
}

int cuCtxGetDevice(int *device) {
  *device = current->device;
  return CUDA_OK;
}

int cuCtxGetId(void *context, unsigned long long *id) {
  const MockContext *asked = context ? context : current;
  if (!asked) return CUDA_INVALID_CONTEXT;
  *id = asked->id;
  return asked->id ? CUDA_OK : CUDA_CONTEXT_DESTROYED;
}

static MockContext *context_of(void *stream) {
  for (MockContext *context = mock.contexts; context < mock.contexts + MOCK_CONTEXTS; context++)
    if (stream == context && context->green_multiprocessors) return context;
  return current;
}

int cuStreamGetCtx(void *stream, void **context) {
  *context = context_of(stream);
  return CUDA_OK;
}

int cuCtxGetDevResource(void *context, CudaResource *resource, int type) {
  unsigned green = ((MockContext *)context)->green_multiprocessors;
  resource->multiprocessors = green ? green : 132;
  return type == CUDA_RESOURCE_MULTIPROCESSORS ? CUDA_OK : INVALID_VALUE;
}

int cuModuleLoadDataEx(void **module, const void *image, unsigned count, int *options, void **values) {
  bool cubin = strncmp(image, "\177ELF", 4) == 0;
  int result = cubin ? mock.cubin_result : mock.ptx_result;
  if (result && count == 2 && options[0] == CUDA_JIT_LOG) snprintf(values[0], (size_t)values[1], "the compiler's log");
  if (result) return result;
  int index = module_count++;
  if (index >= MOST_MODULES) return CUDA_OUT_OF_MEMORY;
  *module = &modules[index];
  modules[index] = (Module){current, .from_cubin = cubin, .shared_allowed = PLAIN_SHARED_BYTES};
  current->modules++;
  mock.loads++;
  return CUDA_OK;
}

int cuModuleUnload(void *module) {
  if (((Module *)module)->context != current) return CUDA_INVALID_CONTEXT;
  current->modules--;
  ((Module *)module)->context = NULL;
  return CUDA_OK;
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
  snprintf(((Module *)module)->entry, sizeof((Module *)module)->entry, "%s", name);
  *function = module;
  return CUDA_OK;
}

int cuFuncSetAttribute(const void *function, int attribute, int value) {
  Module *module = (Module *)function;
  if (attribute == CUDA_FUNCTION_LARGE_CLUSTERS)
    module->large_clusters = value;
  else if (attribute == CUDA_FUNCTION_SHARED_BYTES && value <= mock.shared_limit)
    module->shared_allowed = (unsigned)value;
  else
    return INVALID_VALUE;
  return CUDA_OK;
}

static const unsigned *attribute_of(const CudaLaunchConfig *config, int id) {
  for (unsigned i = 0; i < config->attribute_count; i++)
    if (config->attributes[i].id == id) return config->attributes[i].value.numbers;
  return NULL;
}

static int check_config(const Module *module, const CudaLaunchConfig *config) {
  const unsigned *cluster = attribute_of(config, CUDA_LAUNCH_CLUSTER);
  if (module->context != context_of(config->stream)) return INVALID_HANDLE;
  if (config->shared_bytes > module->shared_allowed) return INVALID_VALUE;
  if (cluster && (cluster[1] != 1 || cluster[2] != 1 || config->grid[0] % cluster[0] ||
                  (cluster[0] > PLAIN_CLUSTER && !module->large_clusters)))
    return CUDA_INVALID_CLUSTER_SIZE;
  return CUDA_OK;
}

int cuOccupancyMaxActiveClusters(int *count, const void *function, const CudaLaunchConfig *config) {
  *count = (int)config->grid[0] <= (current->green_multiprocessors ? PLAIN_CLUSTER : mock.largest_cluster);
  return check_config(function, config);
}

int cuTensorMapEncodeTiled(void *map, int dtype, uint32_t rank, void *address, const uint64_t *sizes,
                           const uint64_t *strides, const uint32_t *box, const uint32_t *steps, int interleave,
                           int swizzle, int promotion, int fill) {
  (void)promotion;
  if ((uintptr_t)map % TENSOR_MAP_ALIGNMENT || (uintptr_t)address % TENSOR_MAP_GRAIN) return INVALID_VALUE;
  if (!rank || rank > TENSOR_MAP_MAX_RANK || interleave || fill) return INVALID_VALUE;
  MockTensorMap encoded = {address, .rank = rank, .dtype = dtype, .swizzle = swizzle};
  for (uint32_t axis = 0; axis < rank; axis++) {
    if (steps[axis] != 1) return INVALID_VALUE;
    encoded.sizes[axis] = sizes[axis];
    encoded.box[axis] = box[axis];
    if (axis) encoded.strides[axis - 1] = strides[axis - 1];
  }
  memcpy(map, &encoded, sizeof encoded);
  return CUDA_OK;
}

static void unpack(MockLaunch *launch, const char *packed, size_t bytes) {
  for (size_t i = 0, at = 0, size; i < 8 && (size = mock.parameter_bytes[i]); i++, at += size) {
    at += -at % (size > 4 ? 8 : size);
    if (at + size <= bytes) memcpy(&launch->parameters[i], packed + at, size);
  }
}

int cuLaunchKernelEx(const CudaLaunchConfig *config, const void *function, void **parameters, void **extra) {
  const Module *module = function;
  if (parameters && extra) return INVALID_VALUE;
  int result = mock.launch_result ? mock.launch_result : check_config(module, config);
  if (result) return result;
  int index = mock.launch_count++;
  if (index >= MOCK_LAUNCHES) return CUDA_OK;
  const unsigned *cluster = attribute_of(config, CUDA_LAUNCH_CLUSTER);
  const unsigned *dependent = attribute_of(config, CUDA_LAUNCH_DEPENDENT);
  MockLaunch *launch = &mock.launches[index];
  *launch = (MockLaunch){"",
                         module->from_cubin,
                         dependent && *dependent,
                         {config->grid[0], config->grid[1], config->grid[2]},
                         config->block[0],
                         config->shared_bytes,
                         cluster ? *cluster : 0,
                         config->stream,
                         current->device};
  memcpy(launch->entry, module->entry, sizeof launch->entry);
  for (size_t i = 0; parameters && i < 8 && mock.parameter_bytes[i]; i++)
    memcpy(&launch->parameters[i], parameters[i], mock.parameter_bytes[i]);
  if (!extra) return CUDA_OK;
  if (extra[0] != (void *)CUDA_PACKED_PARAMETERS || extra[2] != (void *)CUDA_PACKED_BYTES || extra[4])
    return INVALID_VALUE;
  unpack(launch, extra[1], *(size_t *)extra[3]);
  return CUDA_OK;
}
