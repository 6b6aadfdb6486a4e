// Tensor files in the safetensors format: an 8-byte length, a JSON header, then the tensors' bytes.
#ifndef TILECAST_TENSORS_SAFETENSORS_H
#define TILECAST_TENSORS_SAFETENSORS_H

#include "support/job.h"
#include "tilecast.h"

// Contiguous, and at any alignment. Where F4 has rows of an even length, its elements are pairs, as in PyTorch: the
// dtype has two lanes, and the last size is half the file's.
typedef struct {
  const char *name;
  tilecast_dtype dtype;
  int rank;
  int64_t shape[TILECAST_MAX_RANK];
  const void *data;
  size_t size;
} StoredTensor;

typedef struct {
  const char *name, *value;
} StoredNote;

typedef struct {
  const char *path;
  VECTOR(StoredTensor) tensors;
  VECTOR(StoredNote) notes; // The header's `__metadata__`.
} TensorFile;

// The tensors point into the source. The header may take 16 MiB, and a file 64 GiB.
TensorFile parse_safetensors(Job *job, const Source *source);
TensorFile read_safetensors(Job *job, const char *path);
void write_safetensors(Job *job, const char *path, const TensorFile *file);

#endif
