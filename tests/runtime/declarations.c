// Holds tilecast's own declarations of CUDA's and DLPack's types to the official headers, where those are installed.
#include "device/cuda_api.h"

#define SAME_VALUE(name, value, official) _Static_assert((long)(name) == (long)(official), #official);
#define SAME_FIELD(ours, field, theirs, their_field) \
  _Static_assert(offsetof(ours, field) == offsetof(theirs, their_field) && sizeof(ours) == sizeof(theirs), #field)

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
SAME_FIELD(tilecast_tensor, device, DLTensor, device);
SAME_FIELD(tilecast_tensor, ndim, DLTensor, ndim);
SAME_FIELD(tilecast_tensor, dtype, DLTensor, dtype);
SAME_FIELD(tilecast_tensor, shape, DLTensor, shape);
SAME_FIELD(tilecast_tensor, strides, DLTensor, strides);
SAME_FIELD(tilecast_tensor, byte_offset, DLTensor, byte_offset);

SAME_VALUE(TILECAST_BFLOAT, , kDLBfloat)
SAME_VALUE(TILECAST_COMPLEX, , kDLComplex)
SAME_VALUE(TILECAST_CUDA_MANAGED, , kDLCUDAManaged)
#endif

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

#if defined(CUDA_VERSION) && CUDA_VERSION >= 12000
CUDA_CONSTANTS(SAME_VALUE)
SAME_FIELD(CudaLaunchAttribute, value, CUlaunchAttribute, value);
SAME_FIELD(CudaLaunchConfig, block, CUlaunchConfig, blockDimX);
SAME_FIELD(CudaLaunchConfig, shared_bytes, CUlaunchConfig, sharedMemBytes);
SAME_FIELD(CudaLaunchConfig, stream, CUlaunchConfig, hStream);
SAME_FIELD(CudaLaunchConfig, attributes, CUlaunchConfig, attrs);
SAME_FIELD(CudaLaunchConfig, attribute_count, CUlaunchConfig, numAttrs);
#endif

#if defined(CUDA_VERSION) && CUDA_VERSION >= 12040
SAME_VALUE(CUDA_RESOURCE_MULTIPROCESSORS, , CU_DEV_RESOURCE_TYPE_SM)
_Static_assert(offsetof(CudaResource, multiprocessors) == offsetof(CUdevResource, sm.smCount), "smCount");
_Static_assert(sizeof(CudaResource) >= sizeof(CUdevResource), "CUdevResource");
#endif
