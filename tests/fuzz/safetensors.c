// The safetensors reader. Whatever it accepts must lie inside the file and have the size of its shape.
#include "tensors/safetensors.h"
#include "fuzz.h"

#include <stdlib.h>

static void read_tensors(Job *job, void *data) {
  const Source *source = data;
  TensorFile file = parse_safetensors(job, source);
  FOR_EACH (tensor, file.tensors) {
    size_t bytes = tensor->dtype.bits / 8;
    size_t start = (const char *)tensor->data - source->text;
    for (int axis = 0; axis < tensor->rank; axis++)
      bytes *= tensor->shape[axis];
    if (bytes != tensor->size || start > source->size || bytes > source->size - start) abort();
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Job job = {arena_create()};
  job_try(&job, read_tensors, &(Source){"file", (const char *)data, size});
  arena_destroy(job.arena);
  return 0;
}
