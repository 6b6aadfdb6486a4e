// Runs a call on its tensors' GPU. The runtime uses the current context, but a framework's tensor may lie on another
// GPU, and a new thread has no context at all.
#include "native.h"

#include <dlfcn.h>

static void find_driver(Contexts *contexts) {
  contexts->searched = true;
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!driver) return;
  *(void **)&contexts->current_device = dlsym(driver, "cuCtxGetDevice");
  *(void **)&contexts->retain_primary = dlsym(driver, "cuDevicePrimaryCtxRetain");
  *(void **)&contexts->push = dlsym(driver, "cuCtxPushCurrent_v2");
  *(void **)&contexts->pop = dlsym(driver, "cuCtxPopCurrent_v2");
}

// When this cannot help it does nothing, and the runtime then reports what is wrong.
bool enter_device(Contexts *contexts, int device) {
  if (!contexts->searched) find_driver(contexts);
  if (!contexts->current_device || device >= MOST_DEVICES) return false;
  int current = -1;
  if (contexts->current_device(&current) == 0 && current == device) return false;
  // The reference is kept for good: frameworks never let go of a primary context either.
  void **primary = &contexts->primaries[device];
  if (!*primary && contexts->retain_primary(primary, device) != 0) return false;
  return contexts->push(*primary) == 0;
}

void leave_device(Contexts *contexts) {
  void *context;
  contexts->pop(&context);
}
