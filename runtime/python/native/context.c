// Runs a call on its tensors' GPU. The runtime uses the current context, but a framework's tensor may lie on another
// GPU, and a new thread has no context at all.
#include "native.h"

// The reference is kept for good: frameworks never let go of a primary context either.
static tilecast_status retain_primary(Contexts *contexts, int gpu) {
  const CudaDriver *cuda = (CudaDriver *)contexts->driver;
  int device;
  if (gpu >= MOST_DEVICES || cuda->call.cuDeviceGet(&device, gpu) != CUDA_OK)
    return REFUSE(TILECAST_ERROR_NO_DEVICE, "there is no GPU %d; check nvidia-smi and CUDA_VISIBLE_DEVICES", gpu);
  int result = cuda->call.cuDevicePrimaryCtxRetain(&contexts->primaries[gpu], device);
  return cuda_check(cuda, result, "cannot get the GPU's primary context");
}

tilecast_status enter_device(Contexts *contexts, int gpu, ContextSwitch *switched) {
  if (!contexts->driver) TRY(cuda_driver_create(&contexts->driver));
  const CudaDriver *cuda = (CudaDriver *)contexts->driver;
  TRY(cuda_check(cuda, cuda->call.cuCtxGetCurrent(&switched->previous), "cannot find the current CUDA context"));
  int current;
  if (switched->previous && cuda->call.cuCtxGetDevice(&current) == CUDA_OK && current == gpu) return TILECAST_OK;
  if (gpu >= MOST_DEVICES || !contexts->primaries[gpu]) TRY(retain_primary(contexts, gpu));
  TRY(cuda_check(cuda, cuda->call.cuCtxSetCurrent(contexts->primaries[gpu]), "cannot use the GPU's primary context"));
  switched->entered = true;
  return TILECAST_OK;
}

void leave_device(const Contexts *contexts, const ContextSwitch *switched) {
  if (switched->entered) ((CudaDriver *)contexts->driver)->call.cuCtxSetCurrent(switched->previous);
}
