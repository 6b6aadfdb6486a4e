// An open bundle: its model, and what it has loaded into each context that has used it.
#ifndef TILECAST_OPEN_BUNDLE_H
#define TILECAST_OPEN_BUNDLE_H

#include "bundle/format.h"
#include "device/driver.h"

#include <pthread.h>
#include <stdatomic.h>

typedef enum {
  VARIANT_UNLOADED,
  VARIANT_READY,
  // The rest cannot run in the context.
  VARIANT_OTHER_TARGET,
  VARIANT_TOO_MUCH_SHARED,
  VARIANT_UNSCHEDULABLE,
} VariantReadiness;

typedef struct {
  _Atomic uint32_t readiness;
  bool offered;            // Dispatch may take it without being forced.
  _Atomic bool is_watched; // Taking it is a fallback, which has yet to be reported or must be refused.
} VariantState;

// Launches read a context without a lock: it is complete before it is linked in, and stays until the bundle is closed.
typedef struct Context Context;
struct Context {
  Context *next;
  Gpu gpu;
  const BundleTarget *target;
  bool may_depend; // The target has dependent launch.
  _Atomic bool prepared;
  VariantState *variants; // All the bundle's.
  Function *functions;    // One for each module.
};

typedef struct {
  tilecast_argument_info *arguments;
  tilecast_dimension_info *dimensions;
} SignatureInfo;

struct tilecast_kernel {
  tilecast_bundle *bundle;
  const BundleKernel *model;
  bool shapes_need_gpu; // Its signature reads the GPU's properties.
  tilecast_kernel_info info;
  SignatureInfo *signatures;
};

struct tilecast_bundle {
  Context *_Atomic contexts;
  Driver *_Atomic driver; // CUDA's is made by the first use.
  bool simulated, lazy, ptx_only, strict;
  void (*warn)(void *user, const char *text);
  void *user;
  const BundleTarget *forced_target;
  BundleModel model;
  uint64_t checksum;
  tilecast_kernel *kernels;       // In the order of the model's.
  const tilecast_kernel **listed; // Those that are not hidden.
  size_t listed_count;
  void *bytes; // Null if they are borrowed.
  Pool pool;
  pthread_mutex_t lock; // For all that changes after opening.
};

// Fills the kernel's descriptions from its model.
tilecast_status describe_signatures(tilecast_kernel *kernel, Pool *pool);

tilecast_status start_driver(tilecast_bundle *bundle);
tilecast_status add_context(tilecast_bundle *bundle, uint64_t id, void *of_stream, Context **context);
tilecast_status prepare_context(tilecast_bundle *bundle, Context *context);
// Leaves the state READY or UNSCHEDULABLE, unless it fails.
tilecast_status load_variant(const tilecast_kernel *kernel, Context *context, const BundleVariant *variant,
                             VariantState *state);
void release_contexts(tilecast_bundle *bundle);
uint32_t variant_shared_bytes(const BundleVariant *variant);
uint32_t variant_cluster(const BundleVariant *variant);

// `call` may be null. It only gives a stream, and tells which GPU to use on a thread that has no context.
static inline tilecast_status current_context(tilecast_bundle *bundle, const tilecast_call *call, Context **context) {
  if (!bundle->driver) TRY(start_driver(bundle));
  Driver *driver = bundle->driver;
  uint64_t id;
  void *of_stream = NULL;
  TRY(driver->current(driver, call, &id, &of_stream));
  for (*context = bundle->contexts; *context; *context = (*context)->next)
    if ((*context)->gpu.context_id == id) return TILECAST_OK;
  return add_context(bundle, id, of_stream, context);
}

#endif
