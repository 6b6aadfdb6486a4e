// The time from starting a process to having its first routed token on the host, without creating the context.
//
//   bench_startup minimax-m2.tcb
//
// The program starts itself several times, and tells each child when it did so. Half of them load every variant at the
// first launch, as is the default, and half only the one that they take.
#include "device/device.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { RUNS = 3, EXPERTS = 256, TOPK = 8, FAVOURITE = 77 };

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void must(tilecast_status status) {
  if (status == TILECAST_OK) return;
  fprintf(stderr, "error: %s\n", tilecast_last_error());
  exit(1);
}

// Everything that the call touches, in one allocation.
typedef struct {
  float logits[EXPERTS], bias[EXPERTS], weights[TOPK];
  int32_t ids[TOPK];
} Memory;

static void route(const tilecast_kernel *kernel, tilecast_device location, Memory *memory) {
  static const int64_t WIDE[] = {1, EXPERTS}, NARROW[] = {1, TOPK};
  const tilecast_dtype f32 = {TILECAST_FLOAT, 32, 1}, i32 = {TILECAST_INT, 32, 1};
  const struct {
    const char *name;
    tilecast_tensor tensor;
  } given[] = {{"logits", {memory->logits, location, 2, f32, WIDE}},
               {"bias", {memory->bias, location, 1, f32, WIDE + 1}},
               {"weights", {memory->weights, location, 2, f32, NARROW}},
               {"ids", {memory->ids, location, 2, i32, NARROW}}};
  size_t count = tilecast_describe_kernel(kernel)->argument_count;
  tilecast_value *arguments = calloc(count, sizeof *arguments);
  for (size_t i = 0; arguments && i < sizeof given / sizeof *given; i++) {
    int index = tilecast_argument_index(kernel, given[i].name);
    if (index >= 0) arguments[index] = tilecast_tensor_value(&given[i].tensor);
  }
  must(tilecast_launch(kernel, &(tilecast_call){sizeof(tilecast_call), arguments, arguments ? count : 0}));
  free(arguments);
}

static int run_child(const char *path, double started, bool lazy) {
  Device *device;
  double before_context = milliseconds();
  must(device_count_cuda() ? device_open_cuda(0, &device) : device_open_simulator(NULL, &device));
  double context = milliseconds() - before_context;
  const DeviceInfo *info = device_info(device);

  tilecast_bundle *bundle;
  const tilecast_kernel *kernel;
  tilecast_options options = {sizeof options, info->simulator, .flags = lazy ? TILECAST_OPEN_LAZY : 0};
  must(tilecast_open(path, &options, &bundle));
  must(tilecast_find_kernel(bundle, "route", &kernel));
  double opened = milliseconds();

  Memory host = {.logits[FAVOURITE] = 1};
  void *memory;
  must(device_allocate(device, sizeof host, &memory));
  must(device_upload(device, memory, &host, sizeof host));
  route(kernel, info->location, memory);
  must(device_download(device, &host, memory, sizeof host));
  double finished = milliseconds();

  printf("%s, %s: %.1f ms (%.1f until the bundle is open), and %.0f ms for the context\n", info->name,
         lazy ? "lazy" : "default", finished - started - context, opened - started - context, context);
  if (host.ids[0] != FAVOURITE) fprintf(stderr, "error: the token went to expert %d\n", host.ids[0]);
  return host.ids[0] != FAVOURITE;
}

int main(int count, char **words) {
  if (count == 4) return run_child(words[1], strtod(words[2], NULL), *words[3]);
  if (count != 2) {
    fputs("usage: bench_startup BUNDLE\n", stderr);
    return 2;
  }
  for (int run = 0; run < 2 * RUNS; run++) {
    char started[32];
    snprintf(started, sizeof started, "%.3f", milliseconds());
    pid_t child;
    int status = 1;
    if (posix_spawn(&child, "/proc/self/exe", NULL, NULL,
                    (char *[]){words[0], words[1], started, run % 2 ? "lazy" : "", NULL}, environ) == 0)
      waitpid(child, &status, 0);
    if (status != 0) return 1;
  }
  return 0;
}
