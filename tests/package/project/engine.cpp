// Calls an embedded kernel through its typed header, on the simulator. It is C as well as C++.
#include "model.h"

#include <stdio.h>

static tilecast_tensor vector_of(float *data, const int64_t *length) {
  tilecast_tensor tensor = {data, {TILECAST_CPU, 0}, 1, {TILECAST_FLOAT, 32, 1}, length, NULL, 0};
  return tensor;
}

static tilecast_status run(const model_kernels *kernels) {
  float numbers[] = {1, 2, 3}, results[3];
  const int64_t one = 1, three = 3;
  tilecast_tensor inputs[3], output = vector_of(results, &three);
  for (int i = 0; i < 3; i++) inputs[i] = vector_of(&numbers[i], &one);

  model_scale_arguments arguments = model_scale_defaults();
  arguments.inputs = inputs;
  arguments.inputs_count = 3;
  arguments.output = &output;
  tilecast_status status = model_scale(kernels, &arguments, NULL);
  if (status == TILECAST_OK) printf("%g %g %g\n", results[0], results[1], results[2]);
  return status;
}

int main(void) {
  static tilecast_options options;
  options.struct_size = sizeof options;
  model_kernels kernels = {NULL, NULL};
  tilecast_status status = tilecast_simulator_create(NULL, &options.simulator);
  if (status == TILECAST_OK) status = model_open(&options, &kernels);
  if (status == TILECAST_OK) status = run(&kernels);
  if (status != TILECAST_OK) fprintf(stderr, "%s\n", tilecast_last_error());
  model_close(&kernels);
  tilecast_simulator_destroy(options.simulator);
  return status != TILECAST_OK;
}
