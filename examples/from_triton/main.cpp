// Calls the captured softmax on the given number of rows, without Python or Triton.
#include "captured.h"

#include <cstdio>
#include <cstdlib>
#include <vector>

#ifndef SIMULATE
#include <cuda_runtime.h>
#endif

static void require(tilecast_status status) {
  if (status == TILECAST_OK) return;
  std::fprintf(stderr, "%s\n", tilecast_last_error());
  std::exit(1);
}

static void softmax(const tilecast_options &options, tilecast_device device, float *x, float *y, int64_t rows,
                    int64_t columns) {
  captured_kernels kernels;
  require(captured_open(&options, &kernels));

  const int64_t shape[] = {rows, columns};
  const tilecast_dtype f32 = {TILECAST_FLOAT, 32, 1};
  const tilecast_tensor input = {x, device, 2, f32, shape}, output = {y, device, 2, f32, shape};
  captured_softmax_arguments arguments = captured_softmax_defaults();
  arguments.x = &input;
  arguments.y = &output;
  arguments.columns = columns;
  require(captured_softmax(&kernels, &arguments, nullptr));

#ifndef SIMULATE
  cudaDeviceSynchronize();
#endif
  captured_close(&kernels);
}

int main(int count, char **words) {
  const int64_t rows = count > 1 ? std::atoi(words[1]) : 4, columns = 1000;
  if (rows < 1) return 2;
  std::vector<float> x(rows * columns), y(x.size());
  x.back() = 5;
  tilecast_options options = {sizeof options};

#ifdef SIMULATE
  require(tilecast_simulator_create(nullptr, &options.simulator));
  softmax(options, {TILECAST_CPU, 0}, x.data(), y.data(), rows, columns);
  tilecast_simulator_destroy(options.simulator);
#else
  const size_t bytes = x.size() * sizeof(float);
  float *on_gpu = nullptr;
  if (cudaError_t error = cudaMalloc(&on_gpu, 2 * bytes))
    return std::fprintf(stderr, "%s\n", cudaGetErrorString(error)), 1;
  cudaMemcpy(on_gpu, x.data(), bytes, cudaMemcpyHostToDevice);
  softmax(options, {TILECAST_CUDA, 0}, on_gpu, on_gpu + x.size(), rows, columns);
  cudaMemcpy(y.data(), on_gpu + x.size(), bytes, cudaMemcpyDeviceToHost);
  cudaFree(on_gpu);
#endif

  std::printf("%.4f ... %.4f\n", y.front(), y.back());
}
