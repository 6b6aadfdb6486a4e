// The driver table on CUDA, through a libcuda.so.1 that is opened at run time.
#include "common/targets.h"
#include "device/cuda_api.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_DRIVER_VERSION = 12010, JIT_LOG_BYTES = 1024 };

static int major_of(int version) {
  return version / 1000;
}
static int minor_of(int version) {
  return version % 1000 / 10;
}

#define AFTER_FAULT \
  "a kernel in this context faulted, perhaps an earlier one, and the process must restart to use it again"
#define WITHOUT_COMPILER "build the bundle where ptxas is found so that it holds cubins, or "

// The results from `first` to `last`, which is 0 for just one.
static const struct {
  int first, last;
  tilecast_status status;
  const char *advice;
} FAILURES[] = {
    {CUDA_OUT_OF_MEMORY, 0, TILECAST_ERROR_MEMORY,
     "free some GPU memory, or prepare the bundle before the engine reserves the rest"},
    {CUDA_NOT_INITIALIZED, 0, TILECAST_ERROR_NO_DEVICE,
     "CUDA does not survive a fork, so start child processes with spawn"},
    {CUDA_STUB_LIBRARY, 0, TILECAST_ERROR_NO_DEVICE, "take the toolkit's stubs folder off LD_LIBRARY_PATH"},
    {CUDA_DEVICE_UNAVAILABLE, 0, TILECAST_ERROR_NO_DEVICE,
     "check whether another process holds the GPU in exclusive mode"},
    {CUDA_NO_DEVICE, 0, TILECAST_ERROR_NO_DEVICE, "check nvidia-smi and CUDA_VISIBLE_DEVICES, or use the simulator"},
    {CUDA_CONTEXT_DESTROYED, 0, TILECAST_ERROR_NO_DEVICE, "make a live context current on this thread"},
    {CUDA_SYSTEM_NOT_READY, 0, TILECAST_ERROR_NO_DEVICE,
     "check that the driver's services, such as nvidia-fabricmanager, run"},
    {CUDA_DRIVER_MISMATCH, 0, TILECAST_ERROR_NO_DEVICE,
     "libcuda and the kernel module must be of one version; reboot after an update"},
    {CUDA_COMPATIBILITY_UNSUPPORTED, 0, TILECAST_ERROR_NO_DEVICE,
     "take the forward-compatible libcuda off the library path"},
    {CUDA_JIT_NOT_FOUND, 0, TILECAST_ERROR_UNSUPPORTED, WITHOUT_COMPILER "install the driver's PTX compiler"},
    {CUDA_JIT_DISABLED, 0, TILECAST_ERROR_UNSUPPORTED, WITHOUT_COMPILER "unset CUDA_DISABLE_PTX_JIT"},
    {CUDA_CONTAINED, 0, TILECAST_ERROR_FAULT, AFTER_FAULT},
    {CUDA_ILLEGAL_ADDRESS, 0, TILECAST_ERROR_FAULT, AFTER_FAULT},
    {CUDA_LAUNCH_TIMEOUT, 0, TILECAST_ERROR_FAULT, AFTER_FAULT},
    {CUDA_ASSERT, 0, TILECAST_ERROR_FAULT, AFTER_FAULT},
    {CUDA_STACK_ERROR, CUDA_LAUNCH_FAILED, TILECAST_ERROR_FAULT, AFTER_FAULT},
};

tilecast_status cuda_failure(const CudaDriver *cuda, int result, const char *action) {
  const char *name = NULL, *text = NULL, *advice = "";
  cuda->call.cuGetErrorName(result, &name);
  cuda->call.cuGetErrorString(result, &text);
  tilecast_status status = TILECAST_ERROR_DRIVER;
  for (size_t i = 0; i < sizeof FAILURES / sizeof *FAILURES; i++)
    if (result == FAILURES[i].first || (result > FAILURES[i].first && result <= FAILURES[i].last)) {
      status = FAILURES[i].status;
      advice = FAILURES[i].advice;
    }
  return REFUSE(status, "%s: %s (%s, %d)%s%s", action, text ? text : "unknown error", name ? name : "CUDA error",
                result, *advice ? "; " : "", advice);
}

static int device_of_call(const tilecast_call *call) {
  for (size_t i = 0; call && call->arguments && i < call->argument_count; i++) {
    const tilecast_value *value = &call->arguments[i];
    bool has_tensor = value->kind == TILECAST_TENSOR || (value->kind == TILECAST_LIST && value->count);
    if (has_tensor && value->tensor && value->tensor->device.type == TILECAST_CUDA) return value->tensor->device.id;
  }
  return -1;
}

// As the CUDA runtime does on a thread's first call. The context is then kept for as long as the process.
static tilecast_status adopt_primary_context(const CudaDriver *cuda, int ordinal) {
  if (ordinal < 0)
    return REFUSE(TILECAST_ERROR_NO_DEVICE,
                  "no CUDA context is current on this thread, and no tensor on a GPU tells which to "
                  "use; call cudaSetDevice or cuCtxSetCurrent first");
  int device;
  void *context;
  TRY(cuda_check(cuda, cuda->call.cuDeviceGet(&device, ordinal), "cannot find the tensors' GPU"));
  TRY(cuda_check(cuda, cuda->call.cuDevicePrimaryCtxRetain(&context, device), "cannot get the GPU's primary context"));
  return cuda_check(cuda, cuda->call.cuCtxSetCurrent(context), "cannot use the GPU's primary context");
}

// A stream of a green context runs on that context's multiprocessors, whichever context is current.
static tilecast_status current(Driver *driver, const tilecast_call *call, uint64_t *context_id, void **of_stream) {
  const CudaDriver *cuda = (CudaDriver *)driver;
  unsigned long long id = 0;
  int result = cuda->call.cuCtxGetId(NULL, &id);
  void *context;
  if (result != CUDA_OK && cuda->call.cuCtxGetCurrent(&context) == CUDA_OK && !context) {
    TRY(adopt_primary_context(cuda, device_of_call(call)));
    result = cuda->call.cuCtxGetId(NULL, &id);
  }
  TRY(cuda_check(cuda, result, "cannot use the current CUDA context"));
  if (call && call->stream) {
    result = cuda->call.cuStreamGetCtx(call->stream, of_stream);
    if (result == CUDA_OK) result = cuda->call.cuCtxGetId(*of_stream, &id);
  }
  *context_id = id;
  return cuda_check(cuda, result, "cannot use the stream's CUDA context");
}

static void *switch_context(Driver *driver, void *context) {
  const CudaFunctions *call = &((CudaDriver *)driver)->call;
  void *previous = NULL;
  if (!context || call->cuCtxGetCurrent(&previous) != CUDA_OK || previous == context) return NULL;
  call->cuCtxSetCurrent(context);
  return previous;
}

// A green context has only some of its device's multiprocessors. A driver before CUDA 12.4 has no such contexts.
static void narrow_to_context(const CudaDriver *cuda, Gpu *gpu) {
  CudaResource resource = {0};
  if (cuda->get_resource && cuda->get_resource(gpu->context, &resource, CUDA_RESOURCE_MULTIPROCESSORS) == CUDA_OK)
    gpu->multiprocessors = (int)resource.multiprocessors;
}

static tilecast_status describe(Driver *driver, Gpu *gpu) {
  const CudaDriver *cuda = (CudaDriver *)driver;
  const CudaFunctions *call = &cuda->call;
  int device = 0, major = 0, minor = 0;
  int result = call->cuCtxGetCurrent(&gpu->context);
  if (!result) result = call->cuCtxGetDevice(&device);
  if (!result) result = call->cuDeviceGetName(gpu->name, sizeof gpu->name - 1, device);
  if (!result) result = call->cuDeviceGetAttribute(&major, CUDA_DEVICE_MAJOR, device);
  if (!result) result = call->cuDeviceGetAttribute(&minor, CUDA_DEVICE_MINOR, device);
  if (!result) result = call->cuDeviceGetAttribute(&gpu->multiprocessors, CUDA_DEVICE_MULTIPROCESSORS, device);
  if (!result) result = call->cuDeviceGetAttribute(&gpu->shared_limit, CUDA_DEVICE_SHARED_LIMIT, device);
  if (!result) narrow_to_context(cuda, gpu);
  gpu->capability = 10 * major + minor;
  gpu->location = (tilecast_device){TILECAST_CUDA, device};
  return cuda_check(cuda, result, "cannot query the GPU");
}

static tilecast_status load_ptx(const CudaDriver *cuda, const BundleModule *module, const BundleTarget *target,
                                void **loaded) {
  char log[JIT_LOG_BYTES] = "";
  int options[] = {CUDA_JIT_LOG, CUDA_JIT_LOG_BYTES};
  void *values[] = {log, (void *)(sizeof log - 1)};
  int result = cuda->call.cuModuleLoadDataEx(loaded, module->ptx.data, 2, options, values);
  if (result == CUDA_OK) return TILECAST_OK;
  if (result == CUDA_UNSUPPORTED_PTX)
    return REFUSE(
        TILECAST_ERROR_UNSUPPORTED,
        "the NVIDIA driver supports CUDA %d.%d, which is too old for this bundle's PTX %u.%u; update the driver",
        major_of(cuda->version), minor_of(cuda->version), target->ptx_version / 10, target->ptx_version % 10);
  tilecast_status status = cuda_failure(cuda, result, "cannot load the code");
  return REFUSE(status, "%s%s%s", tilecast_last_error(), *log ? "\n" : "", log);
}

static tilecast_status load(Driver *driver, const BundleModule *module, const BundleTarget *target, bool use_cubin,
                            Function *function) {
  const CudaDriver *cuda = (CudaDriver *)driver;
  void *loaded, *entry;
  // A driver older than the toolkit that made the cubin refuses it, but may still compile the PTX.
  if (!use_cubin || cuda->call.cuModuleLoadDataEx(&loaded, module->cubin.data, 0, NULL, NULL) != CUDA_OK)
    TRY(load_ptx(cuda, module, target, &loaded));
  // Where the driver loads lazily, this is what puts the code on the GPU.
  int result = cuda->call.cuModuleGetFunction(&entry, loaded, module->entry);
  if (result == CUDA_OK)
    *function = (Function){loaded, entry};
  else
    cuda->call.cuModuleUnload(loaded);
  return cuda_check(cuda, result, "cannot load the code");
}

static inline void add_attribute(CudaLaunchConfig *config, int id, unsigned value) {
  config->attributes[config->attribute_count++] =
      (CudaLaunchAttribute){id, {.numbers = {value, id == CUDA_LAUNCH_CLUSTER, id == CUDA_LAUNCH_CLUSTER}}};
}

static tilecast_status configure(Driver *driver, Function *function, const BundleLaunch *launch, bool *schedulable) {
  const CudaDriver *cuda = (CudaDriver *)driver;
  if (launch->shared_bytes > function->shared_allowed) {
    TRY(cuda_check(
        cuda, cuda->call.cuFuncSetAttribute(function->entry, CUDA_FUNCTION_SHARED_BYTES, (int)launch->shared_bytes),
        "cannot reserve shared memory"));
    function->shared_allowed = launch->shared_bytes;
  }
  *schedulable = true;
  if (launch->cluster <= 1) return TILECAST_OK;
  if (launch->cluster > PORTABLE_CLUSTER)
    TRY(cuda_check(cuda, cuda->call.cuFuncSetAttribute(function->entry, CUDA_FUNCTION_LARGE_CLUSTERS, 1),
                   "cannot allow large clusters"));
  CudaLaunchAttribute attribute;
  CudaLaunchConfig config = {{launch->cluster, 1, 1}, {launch->threads, 1, 1}, launch->shared_bytes, NULL, &attribute};
  add_attribute(&config, CUDA_LAUNCH_CLUSTER, launch->cluster);
  int clusters = 0;
  int result = cuda->call.cuOccupancyMaxActiveClusters(&clusters, function->entry, &config);
  *schedulable = result == CUDA_OK && clusters > 0;
  return result == CUDA_INVALID_CLUSTER_SIZE ? TILECAST_OK
                                             : cuda_check(cuda, result, "cannot tell whether a cluster fits");
}

// A cubin aligns a map within its bank of constants, where the parameters start at no multiple of 64 bytes. So the
// driver must place each of them.
static int launch_with_maps(const CudaDriver *cuda, const CudaLaunchConfig *config, const LaunchRequest *request) {
  void *places[MOST_PARAMETERS];
  for (size_t i = 0; i < request->plan->parameters.count; i++)
    places[i] = (char *)request->parameters + request->plan->parameters.items[i].offset;
  return cuda->call.cuLaunchKernelEx(config, request->entry, places, NULL);
}

static tilecast_status launch(Driver *driver, const LaunchRequest *request) {
  const CudaDriver *cuda = (CudaDriver *)driver;
  const BundleLaunch *plan = request->plan;
  CudaLaunchAttribute attributes[2];
  CudaLaunchConfig config = {.grid = {request->grid[0], request->grid[1], request->grid[2]},
                             .block = {plan->threads, 1, 1},
                             .shared_bytes = plan->shared_bytes,
                             .stream = request->stream,
                             .attributes = attributes};
  if (plan->cluster > 1) add_attribute(&config, CUDA_LAUNCH_CLUSTER, plan->cluster);
  if (plan->dependent && request->may_depend) add_attribute(&config, CUDA_LAUNCH_DEPENDENT, 1);
  if (plan->has_maps) return cuda_check(cuda, launch_with_maps(cuda, &config, request), "cannot launch");

  size_t bytes = plan->parameter_bytes;
  const void *packed[] = {(void *)CUDA_PACKED_PARAMETERS, request->parameters, (void *)CUDA_PACKED_BYTES, &bytes, NULL};
  int result = cuda->call.cuLaunchKernelEx(&config, request->entry, NULL, bytes ? (void **)packed : NULL);
  return cuda_check(cuda, result, "cannot launch");
}

static void unload(Driver *driver, const Gpu *gpu, const Function *functions, size_t count) {
  const CudaFunctions *call = &((CudaDriver *)driver)->call;
  unsigned long long id;
  void *previous;
  // A context that was destroyed took its modules with it.
  if (call->cuCtxGetId(gpu->context, &id) != CUDA_OK || id != gpu->context_id) return;
  if (call->cuCtxGetCurrent(&previous) != CUDA_OK || call->cuCtxSetCurrent(gpu->context) != CUDA_OK) return;
  for (size_t i = 0; i < count; i++)
    if (functions[i].module) call->cuModuleUnload(functions[i].module);
  call->cuCtxSetCurrent(previous);
}

// Only reductions care for more than an element's size.
static int map_dtype(tilecast_dtype dtype) {
  bool is_float = dtype.code == TILECAST_FLOAT, is_signed = dtype.code == TILECAST_INT;
  if (dtype.bits == 8) return CUDA_MAP_U8;
  if (dtype.code == TILECAST_BFLOAT) return CUDA_MAP_BF16;
  if (dtype.bits == 16) return is_float ? CUDA_MAP_F16 : CUDA_MAP_U16;
  if (is_float) return dtype.bits == 32 ? CUDA_MAP_F32 : CUDA_MAP_F64;
  if (is_signed) return dtype.bits == 32 ? CUDA_MAP_I32 : CUDA_MAP_I64;
  return dtype.bits == 32 ? CUDA_MAP_U32 : CUDA_MAP_U64;
}

static int map_swizzle(uint32_t row_bytes) {
  switch (row_bytes) {
  case 128: return CUDA_MAP_SWIZZLE_128;
  case 64: return CUDA_MAP_SWIZZLE_64;
  case 32: return CUDA_MAP_SWIZZLE_32;
  default: return CUDA_MAP_NO_SWIZZLE;
  }
}

static tilecast_status encode_tensor_map(Driver *driver, const TensorMap *map, void *encoded) {
  static const uint32_t EVERY_ELEMENT[TENSOR_MAP_MAX_RANK] = {1, 1, 1, 1, 1};
  const CudaDriver *cuda = (CudaDriver *)driver;
  _Alignas(TENSOR_MAP_BYTES) char aligned[TENSOR_MAP_BYTES];
  int result = cuda->call.cuTensorMapEncodeTiled(aligned, map_dtype(map->dtype), map->rank, (void *)map->address,
                                                 map->sizes, map->strides, map->panel, EVERY_ELEMENT,
                                                 CUDA_MAP_NO_INTERLEAVE, map_swizzle(tensor_map_row_bytes(map)),
                                                 CUDA_MAP_PROMOTE_128, CUDA_MAP_FILL_ZERO);
  TRY(cuda_check(cuda, result, "cannot encode a tensor map"));
  memcpy(encoded, aligned, sizeof aligned);
  return TILECAST_OK;
}

tilecast_status cuda_resolve(const CudaDriver *cuda, const char *names, void *functions) {
  for (char *next = functions; *names; names += strlen(names) + 1, next += sizeof(void *)) {
    void *symbol = dlsym(cuda->library, names);
    if (!symbol)
      return REFUSE(TILECAST_ERROR_UNSUPPORTED,
                    "the NVIDIA driver is too old, as it lacks %s; update it to one for CUDA 12.1 or newer", names);
    memcpy(next, (const void *)&symbol, sizeof symbol);
  }
  return TILECAST_OK;
}

static tilecast_status start(CudaDriver *cuda) {
  cuda->library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!cuda->library)
    return REFUSE(
        TILECAST_ERROR_NO_DEVICE,
        "cannot load the NVIDIA driver (%s); install it, give the container access to the GPU, or use the simulator",
        dlerror());
  TRY(cuda_resolve(cuda, CUDA_DISPATCH_FUNCTIONS(CUDA_FUNCTION_NAME), &cuda->call));
  void *symbol = dlsym(cuda->library, "cuCtxGetDevResource");
  memcpy((void *)&cuda->get_resource, (const void *)&symbol, sizeof symbol);
  TRY(cuda_check(cuda, cuda->call.cuInit(0), "cannot start CUDA"));
  TRY(cuda_check(cuda, cuda->call.cuDriverGetVersion(&cuda->version), "cannot start CUDA"));
  if (cuda->version < LEAST_DRIVER_VERSION)
    return REFUSE(TILECAST_ERROR_UNSUPPORTED,
                  "the NVIDIA driver supports CUDA %d.%d, which is too old; update it to one for CUDA 12.1 or newer",
                  major_of(cuda->version), minor_of(cuda->version));
  return TILECAST_OK;
}

tilecast_status cuda_driver_create(Driver **driver) {
  CudaDriver cuda = {{current, switch_context, describe, load, configure, launch, unload, encode_tensor_map}};
  TRY(start(&cuda));
  CudaDriver *kept = malloc(sizeof *kept);
  if (!kept) return REFUSE_NO_MEMORY();
  *kept = cuda;
  *driver = &kept->driver;
  return TILECAST_OK;
}
