// Times a call through libtilecast with the driver's own launch taken out.
//
//   bench_dispatch BUNDLE KERNEL [NAME=VALUE...]
//
// Names are dimensions and integer scalars; a dimension is 1 unless given. An optional input needs NAME=1. Everything
// up to cuLaunchKernelEx runs, the query of the current context too. Without a GPU, put the tests' mock driver on
// LD_LIBRARY_PATH.
//
// There are two figures: for one call repeated, and for 16 calls in turn whose first NAME counts down from its VALUE.
// The runtime keeps nothing from one call to the next, so they differ only by the processor's caches and predictions.
#include "device/cuda_api.h"
#include "dispatch/open_bundle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { CALLS = 100, ROUNDS = 1001, SHAPES = 16 };

typedef struct {
  char **settings;
  int64_t less; // Than the first setting says.
  tilecast_value values[MOST_ARGUMENTS];
  tilecast_tensor tensors[MOST_ARGUMENTS];
  tilecast_shape shapes[MOST_ARGUMENTS], outputs[MOST_ARGUMENTS];
  int64_t strides[MOST_ARGUMENTS][TILECAST_MAX_RANK];
  tilecast_call call;
} Problem;

static bool find_setting(const Problem *problem, const char *name, int64_t *value) {
  for (char **each = problem->settings; *each; each++) {
    if (strncmp(*each, name, strlen(name)) != 0 || (*each)[strlen(name)] != '=') continue;
    *value = strtoll(*each + strlen(name) + 1, NULL, 0);
    if (each == problem->settings && *value > problem->less) *value -= problem->less;
    return true;
  }
  return false;
}

// No kernel runs, so the addresses are made up. Strides are given, as PyTorch gives them.
static void place(Problem *problem, size_t index, const tilecast_shape *shape) {
  int64_t *strides = problem->strides[index], stride = 1;
  for (int i = shape->ndim; i-- > 0; stride *= shape->shape[i])
    strides[i] = stride;
  problem->tensors[index] =
      (tilecast_tensor){(void *)((index + 1) << 36), {TILECAST_CUDA}, shape->ndim, shape->dtype, shape->shape, strides};
  problem->values[index] = tilecast_tensor_value(&problem->tensors[index]);
}

static void add_input(Problem *problem, size_t index, const tilecast_argument_info *info) {
  int64_t value;
  if (info->kind == TILECAST_INTEGER && find_setting(problem, info->name, &value))
    problem->values[index] = tilecast_integer_value(value);
  bool wanted = info->presence == TILECAST_REQUIRED || find_setting(problem, info->name, &value);
  if (info->kind != TILECAST_TENSOR || !wanted || info->role == TILECAST_OUT) return;
  tilecast_shape *shape = &problem->shapes[index];
  *shape = (tilecast_shape){info->dtype, info->ndim};
  for (int i = 0; i < info->ndim; i++) {
    char *end;
    shape->shape[i] = strtoll(info->shape[i], &end, 0);
    if (*end && !find_setting(problem, info->shape[i], &shape->shape[i])) shape->shape[i] = 1;
  }
  place(problem, index, shape);
}

static tilecast_status make_call(Problem *problem, const tilecast_kernel *kernel) {
  size_t count = tilecast_describe_kernel(kernel)->argument_count;
  problem->call = (tilecast_call){sizeof problem->call, problem->values, count, .workspace = (void *)4096, SIZE_MAX};
  for (size_t i = 0; i < count; i++)
    add_input(problem, i, tilecast_describe_argument(kernel, 0, i));
  TRY(tilecast_output_shapes(kernel, &problem->call, problem->outputs));
  for (size_t i = 0; i < count; i++)
    if (problem->outputs[i].ndim >= 0 && tilecast_describe_argument(kernel, 0, i)->presence == TILECAST_REQUIRED)
      place(problem, i, &problem->outputs[i]);
  return TILECAST_OK;
}

static int launch_nothing(const CudaLaunchConfig *config, const void *function, void **parameters, void **extra) {
  (void)config;
  (void)function;
  (void)parameters;
  (void)extra;
  return CUDA_OK;
}

static double nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static int by_value(const void *first, const void *second) {
  return (*(const double *)first > *(const double *)second) - (*(const double *)first < *(const double *)second);
}

// Gives the 5th percentile of short rounds, which other work on the host does not move. The count is a power of 2.
static tilecast_status time_calls(const tilecast_kernel *kernel, const Problem *problems, size_t problem_count,
                                  double *cost) {
  double times[ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    double start = nanoseconds();
    for (size_t i = 0; i < CALLS; i++)
      TRY(tilecast_launch(kernel, &problems[i & (problem_count - 1)].call));
    times[round] = (nanoseconds() - start) / CALLS;
  }
  qsort(times, ROUNDS, sizeof *times, by_value);
  *cost = times[ROUNDS / 20];
  return TILECAST_OK;
}

static tilecast_status measure(tilecast_bundle *bundle, const char *name, char **settings) {
  static Problem problems[SHAPES];
  const tilecast_kernel *kernel;
  TRY(tilecast_find_kernel(bundle, name, &kernel));
  for (int i = 0; i < SHAPES; i++) {
    problems[i] = (Problem){settings, i};
    TRY(make_call(&problems[i], kernel));
  }
  tilecast_choice choice = {sizeof choice};
  TRY(tilecast_choose(kernel, &problems->call, &choice));
  ((CudaDriver *)bundle->driver)->call.cuLaunchKernelEx = launch_nothing;
  double same, several;
  TRY(time_calls(kernel, problems, 1, &same));
  TRY(time_calls(kernel, problems, SHAPES, &several));
  printf("%s, variant %s, launches %zu: %.0f ns a call; %.0f ns over %d shapes\n", name, choice.variant,
         choice.launch_count, same, several, SHAPES);
  return TILECAST_OK;
}

int main(int argc, char **argv) {
  if (argc < 3) {
    fputs("usage: bench_dispatch BUNDLE KERNEL [NAME=VALUE...]\n", stderr);
    return 2;
  }
  tilecast_bundle *bundle;
  tilecast_status status = tilecast_open(argv[1], NULL, &bundle);
  if (status == TILECAST_OK) status = measure(bundle, argv[2], argv + 3);
  if (status != TILECAST_OK) fprintf(stderr, "%s\n", tilecast_last_error());
  tilecast_close(bundle);
  return status != TILECAST_OK;
}
