// The part of the CUDA Driver API that tilecast uses, declared here so that building needs no toolkit.
//
// Handles are `void *`, device addresses `uint64_t`, and results and enumerations `int`.
#ifndef TILECAST_CUDA_API_H
#define TILECAST_CUDA_API_H

#include "device/driver.h"

// Each is the value of the name in cuda.h that follows, which a test confirms where the toolkit is installed.
#define CUDA_CONSTANTS(X)                                                                  \
  X(CUDA_OK, 0, CUDA_SUCCESS)                                                              \
  X(CUDA_OUT_OF_MEMORY, 2, CUDA_ERROR_OUT_OF_MEMORY)                                       \
  X(CUDA_NOT_INITIALIZED, 3, CUDA_ERROR_NOT_INITIALIZED)                                   \
  X(CUDA_STUB_LIBRARY, 34, CUDA_ERROR_STUB_LIBRARY)                                        \
  X(CUDA_DEVICE_UNAVAILABLE, 46, CUDA_ERROR_DEVICE_UNAVAILABLE)                            \
  X(CUDA_NO_DEVICE, 100, CUDA_ERROR_NO_DEVICE)                                             \
  X(CUDA_INVALID_CONTEXT, 201, CUDA_ERROR_INVALID_CONTEXT)                                 \
  X(CUDA_JIT_NOT_FOUND, 221, CUDA_ERROR_JIT_COMPILER_NOT_FOUND)                            \
  X(CUDA_UNSUPPORTED_PTX, 222, CUDA_ERROR_UNSUPPORTED_PTX_VERSION)                         \
  X(CUDA_JIT_DISABLED, 223, CUDA_ERROR_JIT_COMPILATION_DISABLED)                           \
  X(CUDA_NOT_READY, 600, CUDA_ERROR_NOT_READY)                                             \
  X(CUDA_ILLEGAL_ADDRESS, 700, CUDA_ERROR_ILLEGAL_ADDRESS)                                 \
  X(CUDA_LAUNCH_TIMEOUT, 702, CUDA_ERROR_LAUNCH_TIMEOUT)                                   \
  X(CUDA_CONTEXT_DESTROYED, 709, CUDA_ERROR_CONTEXT_IS_DESTROYED)                          \
  X(CUDA_ASSERT, 710, CUDA_ERROR_ASSERT)                                                   \
  X(CUDA_STACK_ERROR, 714, CUDA_ERROR_HARDWARE_STACK_ERROR)                                \
  X(CUDA_LAUNCH_FAILED, 719, CUDA_ERROR_LAUNCH_FAILED)                                     \
  X(CUDA_SYSTEM_NOT_READY, 802, CUDA_ERROR_SYSTEM_NOT_READY)                               \
  X(CUDA_DRIVER_MISMATCH, 803, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH)                          \
  X(CUDA_COMPATIBILITY_UNSUPPORTED, 804, CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE)        \
  X(CUDA_INVALID_CLUSTER_SIZE, 912, CUDA_ERROR_INVALID_CLUSTER_SIZE)                       \
  X(CUDA_DEVICE_MULTIPROCESSORS, 16, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)             \
  X(CUDA_DEVICE_MAJOR, 75, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)                   \
  X(CUDA_DEVICE_MINOR, 76, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)                   \
  X(CUDA_DEVICE_SHARED_LIMIT, 97, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)   \
  X(CUDA_FUNCTION_SHARED_BYTES, 8, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)        \
  X(CUDA_FUNCTION_LARGE_CLUSTERS, 14, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) \
  X(CUDA_LAUNCH_CLUSTER, 4, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)                         \
  X(CUDA_LAUNCH_DEPENDENT, 6, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)       \
  X(CUDA_PACKED_PARAMETERS, 1, CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT)                      \
  X(CUDA_PACKED_BYTES, 2, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT)                              \
  X(CUDA_JIT_LOG, 5, CU_JIT_ERROR_LOG_BUFFER)                                              \
  X(CUDA_JIT_LOG_BYTES, 6, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)                             \
  X(CUDA_CAPTURE_THREAD_LOCAL, 1, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)                     \
  X(CUDA_MAP_U8, 0, CU_TENSOR_MAP_DATA_TYPE_UINT8)                                         \
  X(CUDA_MAP_U16, 1, CU_TENSOR_MAP_DATA_TYPE_UINT16)                                       \
  X(CUDA_MAP_U32, 2, CU_TENSOR_MAP_DATA_TYPE_UINT32)                                       \
  X(CUDA_MAP_I32, 3, CU_TENSOR_MAP_DATA_TYPE_INT32)                                        \
  X(CUDA_MAP_U64, 4, CU_TENSOR_MAP_DATA_TYPE_UINT64)                                       \
  X(CUDA_MAP_I64, 5, CU_TENSOR_MAP_DATA_TYPE_INT64)                                        \
  X(CUDA_MAP_F16, 6, CU_TENSOR_MAP_DATA_TYPE_FLOAT16)                                      \
  X(CUDA_MAP_F32, 7, CU_TENSOR_MAP_DATA_TYPE_FLOAT32)                                      \
  X(CUDA_MAP_F64, 8, CU_TENSOR_MAP_DATA_TYPE_FLOAT64)                                      \
  X(CUDA_MAP_BF16, 9, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16)                                    \
  X(CUDA_MAP_NO_INTERLEAVE, 0, CU_TENSOR_MAP_INTERLEAVE_NONE)                              \
  X(CUDA_MAP_NO_SWIZZLE, 0, CU_TENSOR_MAP_SWIZZLE_NONE)                                    \
  X(CUDA_MAP_SWIZZLE_32, 1, CU_TENSOR_MAP_SWIZZLE_32B)                                     \
  X(CUDA_MAP_SWIZZLE_64, 2, CU_TENSOR_MAP_SWIZZLE_64B)                                     \
  X(CUDA_MAP_SWIZZLE_128, 3, CU_TENSOR_MAP_SWIZZLE_128B)                                   \
  X(CUDA_MAP_PROMOTE_128, 2, CU_TENSOR_MAP_L2_PROMOTION_L2_128B)                           \
  X(CUDA_MAP_FILL_ZERO, 0, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)                              \
  X(CUDA_KERNEL_NODE, 0, CU_GRAPH_NODE_TYPE_KERNEL)

#define DEFINE_CONSTANT(name, value, official) name = (value),
enum { CUDA_CONSTANTS(DEFINE_CONSTANT) };
#undef DEFINE_CONSTANT
enum { CUDA_CONTAINED = 226 }; // CUDA_ERROR_CONTAINED, which older toolkits lack.

typedef struct {
  int id;
  union {
    char padding[64];
    uint64_t alignment;
    unsigned numbers[3];
  } value;
} CudaLaunchAttribute;

typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  void *stream;
  CudaLaunchAttribute *attributes;
  unsigned attribute_count;
} CudaLaunchConfig;

// CUdevResource, with room to spare, and CU_DEV_RESOURCE_TYPE_SM.
typedef struct {
  _Alignas(8) char header[96];
  unsigned multiprocessors;
  char rest[412];
} CudaResource;
enum { CUDA_RESOURCE_MULTIPROCESSORS = 1 };

// What dispatch needs. A name is the library's symbol, which fixes the function's signature for good.
#define CUDA_DISPATCH_FUNCTIONS(X)                                                                                   \
  X(cuInit, unsigned flags)                                                                                          \
  X(cuDriverGetVersion, int *version)                                                                                \
  X(cuGetErrorName, int result, const char **name)                                                                   \
  X(cuGetErrorString, int result, const char **text)                                                                 \
  X(cuDeviceGet, int *device, int ordinal)                                                                           \
  X(cuDeviceGetName, char *name, int size, int device)                                                               \
  X(cuDeviceGetAttribute, int *value, int attribute, int device)                                                     \
  X(cuDevicePrimaryCtxRetain, void **context, int device)                                                            \
  X(cuCtxGetCurrent, void **context)                                                                                 \
  X(cuCtxSetCurrent, void *context)                                                                                  \
  X(cuCtxGetDevice, int *device)                                                                                     \
  X(cuCtxGetId, void *context, unsigned long long *id)                                                               \
  X(cuStreamGetCtx, void *stream, void **context)                                                                    \
  X(cuModuleLoadDataEx, void **module, const void *image, unsigned count, int *options, void **values)               \
  X(cuModuleUnload, void *module)                                                                                    \
  X(cuModuleGetFunction, void **function, void *module, const char *name)                                            \
  X(cuFuncSetAttribute, const void *function, int attribute, int value)                                              \
  X(cuOccupancyMaxActiveClusters, int *count, const void *function, const CudaLaunchConfig *config)                  \
  X(cuTensorMapEncodeTiled, void *map, int dtype, uint32_t rank, void *address, const uint64_t *sizes,               \
    const uint64_t *strides, const uint32_t *box, const uint32_t *steps, int interleave, int swizzle, int promotion, \
    int fill)                                                                                                        \
  X(cuLaunchKernelEx, const CudaLaunchConfig *config, const void *function, void **parameters, void **extra)

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is a declarator
#define CUDA_FUNCTION_POINTER(name, ...) int (*name)(__VA_ARGS__);
#define CUDA_FUNCTION_NAME(name, ...) #name "\0"

typedef struct {
  CUDA_DISPATCH_FUNCTIONS(CUDA_FUNCTION_POINTER)
} CudaFunctions;

typedef struct {
  Driver driver;
  void *library; // Never closed: the driver has threads of its own.
  int version;
  CudaFunctions call;
  int (*get_resource)(void *context, CudaResource *resource, int type); // cuCtxGetDevResource, or null.
} CudaDriver;

// Fills a structure of function pointers from their names, each followed by a zero byte.
tilecast_status cuda_resolve(const CudaDriver *cuda, const char *names, void *functions);

// Sets a message that begins with `action` and says what to do, and gives the status that matches.
__attribute__((cold)) tilecast_status cuda_failure(const CudaDriver *cuda, int result, const char *action);

static inline tilecast_status cuda_check(const CudaDriver *cuda, int result, const char *action) {
  return result == CUDA_OK ? TILECAST_OK : cuda_failure(cuda, result, action);
}

#endif
