// The runtime on a real device, a GPU or the simulator: graphs, clusters, threads, contexts and leaks.
//
// Its one kernel is written in PTX, so that a failure here is never the compiler's.
#include "draft.h"

#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

// y[i] = x[i] + step + the size of the cluster
static const char PTX[] = ".version 8.1\n.target %s\n.address_size 64\n"
                          ".visible .entry add(.param .u64 x, .param .u32 step, .param .u64 y, .param .u32 n) {\n"
                          "  .reg .pred %%p<1>;\n  .reg .b32 %%r<6>;\n  .reg .b64 %%rd<3>;\n"
                          "  mov.u32 %%r0, %%ctaid.x;\n  mov.u32 %%r1, %%tid.x;\n  mad.lo.s32 %%r0, %%r0, 128, %%r1;\n"
                          "  ld.param.u32 %%r2, [n];\n  setp.ge.u32 %%p0, %%r0, %%r2;\n  @%%p0 bra done;\n"
                          "  mul.wide.u32 %%rd0, %%r0, 4;\n  ld.param.u64 %%rd1, [x];\n  ld.param.u64 %%rd2, [y];\n"
                          "  add.s64 %%rd1, %%rd1, %%rd0;\n  add.s64 %%rd2, %%rd2, %%rd0;\n"
                          "  ld.global.u32 %%r3, [%%rd1];\n  ld.param.u32 %%r4, [step];\n  mov.u32 %%r5, %s;\n"
                          "  add.s32 %%r3, %%r3, %%r4;\n  add.s32 %%r3, %%r3, %%r5;\n  st.global.u32 [%%rd2], %%r3;\n"
                          "done:\n  ret;\n}\n";

enum { THREADS = 8, LARGEST = 1000 };

static BundleLaunch *add_step(Draft *draft, const char *grid, const char *from, const char *to, const char *count) {
  BundleLaunch *launch = draft_launch(draft, grid);
  const char *ptx = arena_format(draft->job.arena, PTX, draft->target ? "sm_80" : "sm_90a",
                                 draft->target ? "1" : "%cluster_nctaid.x");
  draft->model.modules.items[launch->module] = (BundleModule){draft->target, "add", {ptx, strlen(ptx)}};
  const char *const parameters[] = {from, "step", to, count};
  for (size_t i = 0; i < COUNT_OF(parameters); i++)
    draft_parameter(draft, parameters[i], DTYPE_I32);
  return launch;
}

// Up to 128 elements take one launch, which adds step + 1. More take two, through the workspace, which add that twice.
static Blob adder_bytes(Rig *rig) {
  void *state;
  draft_setup(&state);
  Draft *draft = state;
  draft_tensor(draft, "x", TILECAST_IN, DTYPE_I32, "n");
  draft_scalar(draft, "step", DTYPE_I32);
  draft_tensor(draft, "y", TILECAST_OUT, DTYPE_I32, "n");
  for (draft->target = 0; draft->target < 2; draft->target++) {
    draft_variant(draft, "once", "n <= 128");
    add_step(draft, "1", "x", "y", "n");
    draft_variant(draft, "twice", "true");
    draft_piece(draft, "n * 4");
    add_step(draft, "cdiv(n, 128)", "x", "#0", "n");
    add_step(draft, "cdiv(n, 128)", "#0", "y", "n")->shared_bytes = 90000;
    draft_variant(draft, "overrun", "true")->forced_only = true;
    add_step(draft, "1", "x", "y", "n + 1");
  }
  draft->target = 0;
  draft_variant(draft, "cluster", "true");
  BundleLaunch *launch = add_step(draft, "16", "x", "y", "n");
  launch->cluster = 16;
  launch->dependent = true;
  Blob bytes = serialise_bundle(&draft->job, &draft->model);
  bytes.data = arena_copy(rig->arena, bytes.data, bytes.size);
  draft_teardown(&state);
  return bytes;
}

static tilecast_bundle *open_adder(Rig *rig, Blob bytes) {
  tilecast_options options = {sizeof options, device_info(rig->device)->simulator, rig->target};
  tilecast_bundle *bundle;
  ASSERT_OK(tilecast_open_memory(bytes.data, bytes.size, &options, &bundle));
  return bundle;
}

static Tensor *counting(Rig *rig, int64_t count, int64_t first) {
  Tensor *tensor = TENSOR(rig, DTYPE_I32, count);
  for (int64_t i = 0; i < count; i++)
    tensor_set_bits(tensor, i, first + i);
  return tensor;
}

static void assert_counts_from(const Tensor *tensor, int64_t first) {
  for (int64_t i = 0; i < tensor->count; i++)
    assert_int_equal(tensor_get_bits(tensor, i), first + i);
}

static void variants_run(void **state) {
  Rig *rig = *state;
  tilecast_bundle *bundle = open_adder(rig, adder_bytes(rig));
  const tilecast_kernel *kernel = rig_kernel(bundle, "k");
  static const int64_t COUNTS[] = {0, 1, 128, 129, LARGEST};
  for (size_t i = 0; i < COUNT_OF(COUNTS); i++) {
    Tensor *x = counting(rig, COUNTS[i], 5);
    Tensor *y = TENSOR(rig, DTYPE_I32, COUNTS[i]);
    const Named *arguments = ARGS(ARG("x", x), ARG_INTEGER("step", 9), ARG("y", y));
    ASSERT_OK(rig_launch(rig, kernel, NULL, arguments));
    assert_counts_from(y, COUNTS[i] <= 128 ? 15 : 25);
    if (!same_text(rig->target, "sm_90a")) continue;
    ASSERT_OK(rig_launch(rig, kernel, "cluster", arguments));
    assert_counts_from(y, 5 + 9 + 16);
  }
  tilecast_close(bundle);
}

static void the_simulator_counts_limits_and_catches(void **state) {
  Rig *rig = *state;
  tilecast_simulator *simulator = device_info(rig->device)->simulator;
  if (!simulator) skip();
  tilecast_bundle *bundle = open_adder(rig, adder_bytes(rig));
  const tilecast_kernel *kernel = rig_kernel(bundle, "k");
  const Named *arguments =
      ARGS(ARG("x", counting(rig, 100, 0)), ARG_INTEGER("step", 1), ARG("y", TENSOR(rig, DTYPE_I32, 100)));
  uint64_t before = tilecast_simulator_instructions(simulator);
  ASSERT_OK(rig_launch(rig, kernel, NULL, arguments));
  assert_in_range(tilecast_simulator_instructions(simulator) - before, 4 * 10, 4 * 20);
  ASSERT_REFUSED(rig_launch(rig, kernel, "overrun", arguments), TILECAST_ERROR_FAULT, "k, variant overrun: ");
  tilecast_simulator_set_limit(simulator, 10);
  assert_int_equal(rig_launch(rig, kernel, NULL, arguments), TILECAST_ERROR_LIMIT);
  tilecast_simulator_set_limit(simulator, 0);
  tilecast_close(bundle);
}

// Nobody prepares the bundle, so its first launch does that during the capture.
static void a_graph_replays_with_new_inputs(void **state) {
  Rig *rig = *state;
  rig_need_gpu(rig);
  Device *device = rig->device;
  tilecast_bundle *bundle = open_adder(rig, adder_bytes(rig));
  const tilecast_kernel *kernel = rig_kernel(bundle, "k");
  Tensor *x = counting(rig, LARGEST, 0);
  Tensor *y = TENSOR(rig, DTYPE_I32, LARGEST);
  Tensor *workspace = TENSOR(rig, DTYPE_I32, LARGEST);
  tilecast_call call = rig_call(rig, kernel, NULL, ARGS(ARG("x", x), ARG_INTEGER("step", 2), ARG("y", y)));
  call.workspace = workspace->view.data;
  call.workspace_bytes = LARGEST * sizeof(int32_t);
  tensor_upload(rig, y);
  DeviceGraph *graph;
  DeviceEvent *events[2];
  ASSERT_OK(device_stream_create(device, &call.stream));
  ASSERT_OK(device_capture_begin(device, call.stream));
  ASSERT_OK(device_fill(device, call.workspace, 0xFF, call.workspace_bytes, call.stream));
  ASSERT_OK(tilecast_launch(kernel, &call));
  ASSERT_OK(device_capture_end(device, call.stream, &graph));
  tensor_download(rig, y, false, "y");
  size_t kernels, others;
  device_graph_nodes(graph, &kernels, &others);
  assert_true(kernels == 2 && others == 1);
  for (int i = 0; i < 2; i++) {
    for (int64_t j = 0; j < LARGEST; j++)
      tensor_set_bits(x, j, 100 * i + j);
    tensor_upload(rig, x);
    ASSERT_OK(device_event_create(device, &events[i]));
    ASSERT_OK(device_graph_launch(device, graph, call.stream));
    ASSERT_OK(device_event_record(device, events[i], call.stream));
    tensor_download(rig, y, true, "y");
    assert_counts_from(y, 100 * i + 6);
  }
  double time;
  bool idle;
  ASSERT_OK(device_event_elapsed(device, events[0], events[1], &time));
  ASSERT_OK(device_stream_idle(device, call.stream, &idle));
  assert_true(time > 0 && idle);
  for (int i = 0; i < 2; i++)
    device_event_destroy(device, events[i]);
  device_graph_destroy(device, graph);
  device_stream_destroy(device, call.stream);
  tilecast_close(bundle);
}

// Adds to its own array in place, on its own stream, with small and large calls in turn.
typedef struct {
  Device *device;
  const tilecast_kernel *kernel;
  int calls;
  void *memory, *stream;
  char error[256];
} Worker;

static tilecast_status run_calls(Worker *worker) {
  tilecast_status status = device_make_current(worker->device);
  for (int i = 0; i < worker->calls && status == TILECAST_OK; i++) {
    tilecast_tensor x = {
        worker->memory, device_info(worker->device)->location, 1, {TILECAST_INT, 32, 1}, &(int64_t){i % 2 ? 200 : 100}};
    tilecast_call call = CALL(T(x), tilecast_integer_value(0), T(x));
    call.stream = worker->stream;
    call.workspace = (int32_t *)worker->memory + LARGEST;
    call.workspace_bytes = LARGEST * sizeof(int32_t);
    status = tilecast_launch(worker->kernel, &call);
  }
  return status == TILECAST_OK ? device_synchronize(worker->device) : status;
}

static void *work(void *data) {
  Worker *worker = data;
  if (run_calls(worker) != TILECAST_OK) strncat(worker->error, tilecast_last_error(), sizeof worker->error - 1);
  return NULL;
}

static void run_threads(Device *const *devices, const tilecast_kernel *kernel, int calls) {
  Worker workers[THREADS];
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) {
    Worker *worker = &workers[i];
    *worker = (Worker){devices[i % 2], kernel, calls};
    ASSERT_OK(device_make_current(worker->device));
    ASSERT_OK(device_stream_create(worker->device, &worker->stream));
    ASSERT_OK(device_allocate(worker->device, 2 * sizeof(int32_t[LARGEST]), &worker->memory));
    ASSERT_OK(device_fill(worker->device, worker->memory, 0, sizeof(int32_t[LARGEST]), worker->stream));
  }
  for (int i = 0; i < THREADS; i++)
    assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  for (const Worker *worker = workers + THREADS; worker-- > workers;) {
    int32_t values[LARGEST];
    assert_string_equal(worker->error, "");
    ASSERT_OK(device_make_current(worker->device));
    ASSERT_OK(device_download(worker->device, values, worker->memory, sizeof values));
    for (int i = 0; i < 100; i++)
      assert_int_equal(values[i], calls / 2 * 3);
    for (int i = 100; i < LARGEST; i++)
      assert_int_equal(values[i], i < 200 ? calls : 0);
    device_free(worker->device, worker->memory);
    device_stream_destroy(worker->device, worker->stream);
  }
}

static void eight_threads_and_two_contexts_share_a_bundle(void **state) {
  Rig *rig = *state;
  Device *devices[] = {rig->device, rig->device};
  if (rig->on_gpu) ASSERT_OK(device_open_cuda(0, &devices[1]));
  tilecast_bundle *bundle = open_adder(rig, adder_bytes(rig));
  run_threads(devices, rig_kernel(bundle, "k"), rig->on_gpu ? 1000 : 20);
  if (rig->on_gpu) device_close(devices[1]); // Before the bundle, which must cope.
  tilecast_close(bundle);
  ASSERT_OK(device_make_current(rig->device));
}

typedef struct {
  int64_t host, device;
} Usage;

static Usage usage(Rig *rig) {
  struct mallinfo2 heap = mallinfo2();
  size_t unused = 0;
  if (rig->on_gpu) ASSERT_OK(device_free_bytes(rig->device, &unused));
  return (Usage){(int64_t)(heap.uordblks + heap.hblkhd), -(int64_t)unused};
}

static void churn(Rig *rig, Blob bytes, int calls, int cycles) {
  tilecast_bundle *bundle = open_adder(rig, bytes);
  run_threads((Device *[]){rig->device, rig->device}, rig_kernel(bundle, "k"), calls / THREADS);
  tilecast_close(bundle);
  for (int i = 0; i < cycles; i++) {
    bundle = open_adder(rig, bytes);
    ASSERT_OK(tilecast_prepare(bundle));
    tilecast_close(bundle);
  }
}

// A first round lets the driver and the allocator fill their pools. The margin is below the smallest allocation a
// cycle. The driver counts the memory of all processes, so the test needs the GPU to itself.
static void launches_and_reopening_leak_nothing(void **state) {
  enum { CYCLES = 1000, MARGIN = 24 * CYCLES };
  Rig *rig = *state;
  int calls = rig->on_gpu ? 1000000 : 1600;
  Blob bytes = adder_bytes(rig);
  churn(rig, bytes, calls / 10 / 16 * 16, CYCLES / 10);
  Usage before = usage(rig);
  churn(rig, bytes, calls, CYCLES);
  Usage after = usage(rig);
  print_message("%d calls and %d cycles: the heap grew by %lld bytes, and the GPU's memory by %lld.\n", calls, CYCLES,
                (long long)(after.host - before.host), (long long)(after.device - before.device));
  assert_true(after.host - before.host < MARGIN && after.device <= before.device);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(variants_run),
                                     cmocka_unit_test(the_simulator_counts_limits_and_catches),
                                     cmocka_unit_test(a_graph_replays_with_new_inputs),
                                     cmocka_unit_test(eight_threads_and_two_contexts_share_a_bundle),
                                     cmocka_unit_test(launches_and_reopening_leak_nothing)};
  return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
