// The small table of operations behind which CUDA and the simulator look the same to dispatch.
#ifndef TILECAST_DRIVER_H
#define TILECAST_DRIVER_H

#include "bundle/evaluate.h"
#include "common/tensor_map.h"

enum { GPU_NAME_BYTES = 128 };

typedef struct {
  char name[GPU_NAME_BYTES];
  int capability, multiprocessors, shared_limit;
  tilecast_device location;
  void *context;
  uint64_t context_id;    // Never reused, unlike the context's address.
  const char *stands_for; // The driver's name of the model that a simulator was asked to be, or null.
} Gpu;

// All zero until its module is loaded.
typedef struct {
  void *module;
  const void *entry;
  uint32_t shared_allowed;
} Function;

typedef struct {
  char *base;
  size_t offsets[MOST_WORKSPACE_PIECES], sizes[MOST_WORKSPACE_PIECES];
  size_t bytes;
} Workspace;

typedef struct {
  const BundleLaunch *plan;
  uint32_t grid[3];       // It has blocks.
  const char *parameters; // Laid out as the entry takes them.
  const void *entry;
  bool may_depend; // The target has dependent launch.
  void *stream;
  // For the simulator, which wants to know what memory a kernel may touch.
  const BundleSpecialisation *signature;
  const Frame *frame;
  const BundleVariant *variant;
  const Workspace *workspace;
} LaunchRequest;

// An implementation embeds this as its first member.
typedef struct Driver Driver;
struct Driver {
  // Of the call's stream, or else of this thread. If the thread has none, the primary context of the call's tensors
  // becomes current. `context` is set only for a stream.
  tilecast_status (*current)(Driver *driver, const tilecast_call *call, uint64_t *context_id, void **context);
  // Makes a context current, and gives the one that was. Null changes nothing. The next three use the current one.
  void *(*switch_context)(Driver *driver, void *context);
  tilecast_status (*describe)(Driver *driver, Gpu *gpu);
  tilecast_status (*load)(Driver *driver, const BundleModule *module, const BundleTarget *target, bool use_cubin,
                          Function *function);
  // Readies a function for one of its launches, and tells whether the GPU can schedule that launch's cluster.
  tilecast_status (*configure)(Driver *driver, Function *function, const BundleLaunch *launch, bool *schedulable);
  tilecast_status (*launch)(Driver *driver, const LaunchRequest *request);
  // The context need not be current, and may be gone.
  void (*unload)(Driver *driver, const Gpu *gpu, const Function *functions, size_t count);
  // Writes TENSOR_MAP_BYTES at any alignment. It touches no GPU.
  tilecast_status (*encode_tensor_map)(Driver *driver, const TensorMap *map, void *encoded);
};

// Free it with `free`.
tilecast_status cuda_driver_create(Driver **driver);
Driver *simulator_driver(tilecast_simulator *simulator);

#endif
