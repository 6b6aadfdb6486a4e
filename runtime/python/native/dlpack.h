// The part of DLPack 1.3's binary interface that the module reads. Distributions still ship headers that predate it.
#ifndef TILECAST_PYTHON_DLPACK_H
#define TILECAST_PYTHON_DLPACK_H

#include "tilecast.h"

enum { DLPACK_MAJOR = 1, DLPACK_READ_ONLY = 1, DLPACK_COPIED = 2 };

// In a capsule named "dltensor_versioned". One named "dltensor" holds a structure that starts with the tensor.
typedef struct {
  uint32_t major, minor;
  void *manager;
  void (*deleter)(void *self);
  uint64_t flags;
  tilecast_tensor tensor;
} DLPackVersioned;

// A tensor type's `__dlpack_c_exchange_api__`. Its functions return 0, or set a Python exception.
typedef struct {
  uint32_t major, minor;
  void *previous;
  void *allocate, *export_owned, *import_owned;
  int (*view)(void *object, tilecast_tensor *tensor); // May be null.
  int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
} DLPackExchange;

#endif
