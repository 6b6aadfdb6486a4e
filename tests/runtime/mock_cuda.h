// A stand-in for libcuda.so.1. A suite that links it is what the runtime's dlopen then finds, since the soname matches.
#ifndef TILECAST_TESTS_MOCK_CUDA_H
#define TILECAST_TESTS_MOCK_CUDA_H

#include "device/cuda_api.h"

#include <stdatomic.h>

enum { MOCK_CONTEXTS = 4, MOCK_LAUNCHES = 16 };

typedef struct {
  unsigned long long id; // 0 once destroyed.
  int device;
  _Atomic int modules, retains;
  // A green one has this many multiprocessors and clusters of at most 8. Its address is also its stream.
  unsigned green_multiprocessors;
} MockContext;

// What the mock encodes a tensor map as: the arguments that it was given.
typedef struct {
  void *address;
  uint64_t sizes[TENSOR_MAP_MAX_RANK], strides[TENSOR_MAP_MAX_RANK - 1];
  uint32_t box[TENSOR_MAP_MAX_RANK], rank;
  int dtype, swizzle;
} MockTensorMap;

typedef struct {
  char entry[64];
  bool from_cubin, dependent;
  unsigned grid[3], threads, shared_bytes, cluster;
  void *stream;
  int device;
  // Each parameter's first bytes.
  union {
    int64_t i64[8];
    int32_t i32[16];
    uint8_t u8[64];
    float f32;
    double f64;
    MockTensorMap map;
  } parameters[8];
} MockLaunch;

typedef struct {
  // What the driver pretends. A result of 0 is success.
  const char *name;
  int version, capability, shared_limit, largest_cluster;
  int init_result, ptx_result, cubin_result, launch_result;
  size_t parameter_bytes[8]; // The size of each parameter to record.
  MockContext contexts[MOCK_CONTEXTS];
  // What it has seen.
  _Atomic int loads, launch_count;
  MockLaunch launches[MOCK_LAUNCHES];
} MockCuda;

// Makes it an H100, with its first context current on this thread.
MockCuda *mock_cuda_reset(void);

// For tests in Python. A GPU is used once its primary context is retained or holds a module.
bool mock_cuda_is_used(int device);
int mock_cuda_latest_device(void);
void *mock_cuda_latest_stream(void);

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is a declarator
#define DECLARE_FUNCTION(name, ...) int name(__VA_ARGS__);
CUDA_DISPATCH_FUNCTIONS(DECLARE_FUNCTION)
int cuCtxGetDevResource(void *context, CudaResource *resource, int type);

#endif
