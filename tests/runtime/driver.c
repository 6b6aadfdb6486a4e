// Contexts, targets, tuned variants, limits and the driver's failures, on the mock driver.
#include "draft.h"
#include "mock_cuda.h"

#include "bundle/format.h"

#include <pthread.h>

static const tilecast_call NO_ARGUMENTS = {sizeof NO_ARGUMENTS};

static BundleLaunch *add_plain(Draft *draft, const char *name, const char *gpu) {
  draft_variant(draft, name, "true")->gpu = gpu;
  return draft_launch(draft, "16");
}

static tilecast_status launch_afresh(Draft *draft, tilecast_options options) {
  options.struct_size = sizeof options;
  return tilecast_launch(rig_kernel(draft_open(draft, &options), "k"), &NO_ARGUMENTS);
}

static const MockLaunch *launched(Draft *draft, MockCuda *mock, tilecast_options options) {
  mock->launch_count = 0;
  ASSERT_OK(launch_afresh(draft, options));
  return mock->launches;
}

static const tilecast_options PLAIN;

static void a_gpu_takes_the_nearest_target(void **state) {
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  for (draft->target = 0; draft->target < 2; draft->target++) {
    add_plain(draft, draft->target ? "ampere" : "hopper", NULL)->dependent = true;
    draft->model.modules.items[draft->target].cubin = (Blob){"\177ELF", 4};
  }
  const MockLaunch *launch = launched(draft, mock, PLAIN);
  assert_true(same_text(launch->entry, "hopper") && launch->from_cubin && launch->dependent);
  assert_false(launched(draft, mock, (tilecast_options){.flags = TILECAST_OPEN_PTX_ONLY})->from_cubin);
  launch = launched(draft, mock, (tilecast_options){.target = "sm_80"});
  assert_true(same_text(launch->entry, "ampere") && !launch->from_cubin && !launch->dependent);
  mock->capability = 100;
  assert_string_equal(launched(draft, mock, PLAIN)->entry, "ampere");
  ASSERT_REFUSED(launch_afresh(draft, (tilecast_options){.target = "sm_90a"}), TILECAST_ERROR_UNSUPPORTED,
                 "cannot run code for sm_90a; force another");
  mock->capability = 86;
  assert_true(launched(draft, mock, PLAIN)->from_cubin);
  mock->cubin_result = 200;
  assert_false(launched(draft, mock, PLAIN)->from_cubin);
  mock->capability = 75;
  ASSERT_REFUSED(launch_afresh(draft, PLAIN), TILECAST_ERROR_UNSUPPORTED,
                 "sm_75) cannot run code for sm_90a, sm_80; add a target");
}

static void tuned_variants_follow_the_model_then_the_architecture(void **state) {
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  draft_variant(draft, "candidate", "true")->forced_only = true;
  add_plain(draft, "simulated", SIMULATOR_NAME);
  add_plain(draft, "h200", "NVIDIA H200");
  add_plain(draft, "h100", "NVIDIA H100");
  draft->target = 1;
  add_plain(draft, "a100", "NVIDIA A100");
  add_plain(draft, "default", NULL);
  assert_string_equal(launched(draft, mock, PLAIN)->entry, "h100");
  mock->name = "NVIDIA H20";
  assert_string_equal(launched(draft, mock, PLAIN)->entry, "h200");
  mock->name = "NVIDIA H100 PCIe";
  assert_string_equal(launched(draft, mock, PLAIN)->entry, "h100");
  mock->name = "NVIDIA L4";
  mock->capability = 89;
  assert_string_equal(launched(draft, mock, PLAIN)->entry, "default");
}

static void a_variant_past_the_limits_of_the_gpu_is_passed_over(void **state) {
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  add_plain(draft, "cluster", NULL)->cluster = 16;
  add_plain(draft, "shared", NULL)->shared_bytes = 200000;
  assert_int_equal(launched(draft, mock, PLAIN)->cluster, 16);
  mock->largest_cluster = 8;
  assert_int_equal(launched(draft, mock, PLAIN)->shared_bytes, 200000);
  mock->shared_limit = 101376;
  ASSERT_REFUSED(launch_afresh(draft, PLAIN), TILECAST_ERROR_NO_VARIANT, "cannot schedule its clusters of 16 blocks");
  ASSERT_CONTAINS(tilecast_last_error(),
                  "needs 200000 bytes of shared memory a block, but the GPU (NVIDIA H100) has 101376; build for");
}

static void a_stand_in_runs_only_where_its_original_cannot(void **state) {
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  draft_variant(draft, "wide", "multiprocessors < 0");
  draft_launch(draft, "16")->cluster = 16;
  draft_variant(draft, "portable", "true")->stands_in = true;
  draft_launch(draft, "8")->cluster = 8;
  add_plain(draft, "plain", NULL);
  tilecast_options lazy = {.flags = TILECAST_OPEN_LAZY};
  assert_string_equal(launched(draft, mock, PLAIN)->entry, "plain");
  assert_string_equal(launched(draft, mock, lazy)->entry, "plain");
  mock->largest_cluster = 8;
  assert_int_equal(launched(draft, mock, PLAIN)->cluster, 8);
  assert_int_equal(launched(draft, mock, lazy)->cluster, 8);
}

static void the_stream_of_a_green_context_has_its_limits(void **state) {
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  mock->contexts[1].green_multiprocessors = 24;
  add_plain(draft, "wide", NULL)->cluster = 16;
  draft_variant(draft, "portable", "true")->stands_in = true;
  draft_launch(draft, "multiprocessors")->cluster = 8;
  tilecast_bundle *bundle = draft_open(draft, NULL);
  const tilecast_kernel *kernel = tilecast_kernel_at(bundle, 0);
  ASSERT_OK(tilecast_launch(kernel, &(tilecast_call){sizeof(tilecast_call), .stream = &mock->contexts[1]}));
  ASSERT_OK(tilecast_launch(kernel, &(tilecast_call){sizeof(tilecast_call)}));
  assert_int_equal(mock->launches[0].cluster, 8);
  assert_int_equal(mock->launches[0].grid[0], 24);
  assert_int_equal(mock->launches[1].cluster, 16);
}

static void failures_of_the_driver_say_what_to_do(void **state) {
  Draft *draft = *state;
  add_plain(draft, "only", NULL);
  mock_cuda_reset()->init_result = CUDA_NO_DEVICE;
  ASSERT_REFUSED(launch_afresh(draft, PLAIN), TILECAST_ERROR_NO_DEVICE, "check nvidia-smi and CUDA_VISIBLE_DEVICES");
  mock_cuda_reset()->init_result = CUDA_DRIVER_MISMATCH;
  ASSERT_REFUSED(launch_afresh(draft, PLAIN), TILECAST_ERROR_NO_DEVICE, "reboot after an update");
  mock_cuda_reset()->init_result = CUDA_NOT_INITIALIZED;
  ASSERT_REFUSED(launch_afresh(draft, PLAIN), TILECAST_ERROR_NO_DEVICE, "does not survive a fork");
  mock_cuda_reset()->launch_result = CUDA_STACK_ERROR + 1;
  ASSERT_REFUSED(launch_afresh(draft, PLAIN), TILECAST_ERROR_FAULT, "the process must restart");
  mock_cuda_reset()->version = 12000;
  ASSERT_REFUSED(launch_afresh(draft, PLAIN), TILECAST_ERROR_UNSUPPORTED,
                 "supports CUDA 12.0, which is too old; update it");
  MockCuda *mock = mock_cuda_reset();
  mock->version = 12010;
  mock->ptx_result = CUDA_UNSUPPORTED_PTX;
  ASSERT_REFUSED(launch_afresh(draft, PLAIN), TILECAST_ERROR_UNSUPPORTED,
                 "CUDA 12.1, which is too old for this bundle's PTX 8.1; update the driver");
  mock->ptx_result = 218;
  ASSERT_REFUSED(launch_afresh(draft, PLAIN), TILECAST_ERROR_DRIVER, "k, variant only: cannot load the code");
  ASSERT_CONTAINS(tilecast_last_error(), "the compiler's log");

  // A failure to load is not remembered.
  mock->ptx_result = CUDA_OUT_OF_MEMORY;
  tilecast_bundle *bundle = draft_open(draft, NULL);
  ASSERT_REFUSED(tilecast_prepare(bundle), TILECAST_ERROR_MEMORY, "free some GPU memory");
  mock->ptx_result = CUDA_OK;
  ASSERT_OK(tilecast_prepare(bundle));
  mock->launch_result = CUDA_ILLEGAL_ADDRESS;
  ASSERT_REFUSED(launch_afresh(draft, PLAIN), TILECAST_ERROR_FAULT, "the process must restart");
  cuCtxSetCurrent(NULL);
  ASSERT_REFUSED(tilecast_prepare(bundle), TILECAST_ERROR_NO_DEVICE, "no CUDA context is current");
}

static void the_first_launch_loads_all_but_hidden_kernels(void **state) {
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  add_plain(draft, "first", NULL);
  add_plain(draft, "second", NULL);
  draft_kernel(draft, "other", false);
  add_plain(draft, "third", NULL);
  draft_kernel(draft, "helper", true);
  add_plain(draft, "fourth", NULL);
  tilecast_bundle *bundle = draft_open(draft, NULL);
  static const char *const ORDER[] = {"k", "other", "k", "helper"};
  for (int i = 0; i < 4; i++) {
    ASSERT_OK(tilecast_launch(rig_kernel(bundle, ORDER[i]), &NO_ARGUMENTS));
    assert_int_equal(mock->loads, i < 3 ? 3 : 4);
  }
  ASSERT_OK(launch_afresh(draft, (tilecast_options){.flags = TILECAST_OPEN_LAZY}));
  assert_int_equal(mock->loads, 5);
}

enum { THREADS = 8, LAUNCHES = 2000 };

typedef struct {
  const tilecast_kernel *kernel;
  MockContext *context;
  tilecast_tensor tensor;
  int failures;
} Worker;

static void *work(void *data) {
  Worker *worker = data;
  cuCtxSetCurrent(worker->context);
  for (int i = 0; i < LAUNCHES; i++)
    worker->failures += tilecast_launch(worker->kernel, &CALL(T(worker->tensor))) != TILECAST_OK;
  return NULL;
}

static void threads_and_contexts_share_a_bundle(void **state) {
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  draft_tensor(draft, "x", TILECAST_IN, DTYPE_F32, "1");
  add_plain(draft, "only", NULL);
  Blob bytes = serialise_bundle(&draft->job, &draft->model);
  tilecast_bundle *bundle;
  ASSERT_OK(tilecast_open_memory(bytes.data, bytes.size, NULL, &bundle));
  Worker workers[THREADS];
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) {
    // A third of the threads have no context, and so take the primary one of their tensor's GPU.
    workers[i] =
        (Worker){rig_kernel(bundle, "k"), i % 3 == 2 ? NULL : &mock->contexts[i % 3], MADE_UP(draft, 64, DTYPE_F32, 1)};
    workers[i].tensor.device.id = i % 3 == 2;
    assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
  }
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  for (int i = 0; i < THREADS; i++)
    assert_int_equal(workers[i].failures, 0);
  assert_true(mock->launch_count == THREADS * LAUNCHES && mock->loads == 3 && mock->contexts[2].modules == 1);
  cuCtxSetCurrent(&mock->contexts[3]);
  tilecast_close(bundle);
  void *current;
  cuCtxGetCurrent(&current);
  assert_ptr_equal(current, &mock->contexts[3]);
  for (int i = 0; i < MOCK_CONTEXTS; i++)
    assert_int_equal(mock->contexts[i].modules, 0);
}

static void a_new_context_at_an_old_address_is_not_mistaken_for_it(void **state) {
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  add_plain(draft, "only", NULL);
  Blob bytes = serialise_bundle(&draft->job, &draft->model);
  tilecast_bundle *bundle;
  ASSERT_OK(tilecast_open_memory(bytes.data, bytes.size, NULL, &bundle));
  ASSERT_OK(tilecast_prepare(bundle));
  mock->contexts->id = 999;
  ASSERT_OK(tilecast_prepare(bundle));
  assert_int_equal(mock->loads, 2);
  tilecast_close(bundle);
  assert_int_equal(mock->contexts->modules, 1); // The old context's module was not unloaded from the new one.
}

static BundleParameter *add_mapped(Draft *draft) {
  draft_tensor(draft, "x", TILECAST_IN, DTYPE_F32, "rows; columns");
  draft_variant(draft, "mapped", "true");
  BundleLaunch *launch = draft_launch(draft, "1");
  draft_parameter(draft, "rows", DTYPE_I32);
  draft_map(draft, "x", "rows", "columns", "x_stride0", (uint32_t[]){8, 64});
  draft_parameter(draft, "columns", DTYPE_I32);
  return &launch->parameters.items[1];
}

static void the_driver_encodes_a_tensor_map_and_places_it(void **state) {
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  memcpy(mock->parameter_bytes, (size_t[]){4, sizeof(MockTensorMap), 4}, 3 * sizeof(size_t));
  add_mapped(draft);
  const tilecast_kernel *kernel = rig_kernel(draft_open(draft, NULL), "k");
  tilecast_tensor x = MADE_UP(draft, 0x7000, DTYPE_F32, 5, 100);
  ASSERT_OK(tilecast_launch(kernel, &CALL(T(x))));
  MockTensorMap wanted = {(void *)0x7000, {100, 5}, {400}, {32, 8}, 2, CUDA_MAP_F32, CUDA_MAP_SWIZZLE_128};
  assert_memory_equal(&mock->launches->parameters[1].map, &wanted, sizeof wanted);
  assert_int_equal(mock->launches->parameters[0].i32[0], 5);
  assert_int_equal(mock->launches->parameters[2].i32[0], 100);

  x.byte_offset = 4;
  ASSERT_OK(tilecast_choose(kernel, &CALL(T(x)), &(tilecast_choice){sizeof(tilecast_choice)}));
  ASSERT_REFUSED(tilecast_launch(kernel, &CALL(T(x))), TILECAST_ERROR_DRIVER, "'x': cannot encode a tensor map");
  assert_int_equal(mock->launch_count, 1);
}

static void expect_malformed(Draft *draft, const char *message) {
  ASSERT_REFUSED(verify_model(&draft->model), TILECAST_ERROR_BUNDLE, message);
}

static void a_malformed_tensor_map_is_refused(void **state) {
  Draft *draft = *state;
  BundleParameter *map = add_mapped(draft);
  map->axes.items[1].box = 24;
  expect_malformed(draft, "impossible box");
  map->axes.count = 0;
  expect_malformed(draft, "impossible rank");
  map->kind = PARAMETER_PIECE_MAP;
  expect_malformed(draft, "names no tensor");
}

int main(void) {
  const struct CMUnitTest tests[] = {DRAFT_TEST(a_gpu_takes_the_nearest_target),
                                     DRAFT_TEST(the_driver_encodes_a_tensor_map_and_places_it),
                                     DRAFT_TEST(a_malformed_tensor_map_is_refused),

                                     DRAFT_TEST(tuned_variants_follow_the_model_then_the_architecture),
                                     DRAFT_TEST(a_variant_past_the_limits_of_the_gpu_is_passed_over),
                                     DRAFT_TEST(a_stand_in_runs_only_where_its_original_cannot),
                                     DRAFT_TEST(the_stream_of_a_green_context_has_its_limits),
                                     DRAFT_TEST(failures_of_the_driver_say_what_to_do),
                                     DRAFT_TEST(the_first_launch_loads_all_but_hidden_kernels),
                                     DRAFT_TEST(threads_and_contexts_share_a_bundle),
                                     DRAFT_TEST(a_new_context_at_an_old_address_is_not_mistaken_for_it)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
