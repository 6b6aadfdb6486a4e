// A remembered call must launch, or be refused, exactly as it would be when dispatched in full.
#include "draft.h"
#include "mock_cuda.h"
#include "open_bundle.h"

#include <pthread.h>
#include <stdio.h>

enum { CALLS = 40000, THREADS = 8, MESSAGE_BYTES = 256 };

static void draft_operator(Draft *draft, const char *last_guard) {
  draft_tensor(draft, "x", TILECAST_IN, DTYPE_F32, "rows; columns");
  draft_tensor(draft, "bias", TILECAST_IN, DTYPE_F32, "columns")->presence = TILECAST_OPTIONAL;
  draft_scalar(draft, "block", DTYPE_I64);
  BundleArgument *seed = draft_scalar(draft, "seed", DTYPE_I32);
  seed->presence = TILECAST_OPTIONAL, seed->default_integer = 77;
  draft_scalar(draft, "scale", DTYPE_F32)->presence = TILECAST_OPTIONAL;
  draft_require(draft, "block >= 1", "block is {block}");
  const char *guards[] = {"aligned(x, 64) and contiguous(x)", "present(bias) and block > 1", last_guard};
  const char *names[] = {"first", "second", "last"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    draft_variant(draft, names[i], guards[i]);
    draft_piece(draft, "rows");
    draft_piece(draft, "columns * block");
    for (size_t launch = 0; launch <= i; launch++) {
      draft_launch(draft, launch ? "rows - 1" : "cdiv(rows, block)");
      const char *parameters[] = {"x", "bias", "#1", "x_stride0", "block", "columns * 3", "seed", "scale"};
      for (size_t j = 0; j < COUNT_OF(parameters); j++) draft_parameter(draft, parameters[j], DTYPE_I64);
    }
  }
}

typedef struct {
  int64_t shape[2], strides[2];
  tilecast_tensor x, bias;
  tilecast_value values[5];
  tilecast_call call;
} Problem;

static uint64_t below(uint64_t *state, uint64_t limit) {
  *state = *state * UINT64_C(6364136223846793005) + 1;
  return (*state >> 33) % limit;
}

static void spoil(Problem *problem, uint64_t *random) {
  switch (below(random, 100)) {
  case 0: problem->x.device.id = 1; break;
  case 1: problem->x.dtype = runtime_dtype(DTYPE_I32); break;
  case 2: problem->x.byte_offset = 2; break;
  case 3: problem->x.data = NULL; break;
  case 4: problem->x.ndim = 1; break;
  case 5: problem->values[2].integer = 0; break;
  case 6: problem->values[3].integer = INT64_MAX; break;
  case 7: problem->values[3].kind = TILECAST_REAL; break;
  case 8: problem->values[4] = tilecast_integer_value(3); break;
  case 9: problem->call.workspace_bytes = 256; break;
  case 10: problem->call.workspace = NULL; break;
  case 11: problem->call.workspace = (void *)4100; break;
  case 12: problem->call.argument_count = 3; break;
  case 13: problem->call.variant = "last"; break;
  case 14: problem->strides[1] = 2; break;
  default: break;
  }
}

// Now and then one trait changes, so that near misses abound. Some are wrong.
static void make_problem(Problem *problem, uint64_t *random, uint64_t *traits) {
  if (!below(random, 16)) *traits ^= UINT64_C(1) << below(random, 9);
  int64_t rows = 1 + (int64_t)(*traits & 3), columns = *traits & 4 ? 16 : 32;
  *problem = (Problem){{rows, columns}, {columns + !(*traits & 8), 1}};
  uintptr_t address = 4096 * (1 + below(random, 1000)) + (*traits & 16 ? 32 : 0);
  tilecast_dtype f32 = runtime_dtype(DTYPE_F32);
  int64_t *strides = *traits & 32 ? problem->strides : NULL;
  problem->x = (tilecast_tensor){(void *)address, {TILECAST_CUDA}, 2, f32, problem->shape, strides};
  problem->bias = (tilecast_tensor){(void *)(address * 2), {TILECAST_CUDA}, 1, f32, &problem->shape[1]};
  problem->values[0] = T(problem->x);
  problem->values[1] = *traits & 64 ? T(problem->bias) : NO_VALUE;
  problem->values[2] = tilecast_integer_value(*traits & 128 ? 1 : 2);
  problem->values[3] = *traits & 256 ? tilecast_integer_value((int64_t)below(random, 1000)) : NO_VALUE;
  problem->values[4] = tilecast_real_value((double)below(random, 1000));
  problem->call = (tilecast_call){sizeof problem->call, problem->values, COUNT_OF(problem->values),
                                  .workspace = (void *)(address * 8), .workspace_bytes = 4096};
  problem->call.stream = (void *)below(random, 1000);
  spoil(problem, random);
}

typedef struct {
  tilecast_status status;
  int count;
  char message[MESSAGE_BYTES];
  MockLaunch launches[3];
} Outcome;

static void observe(MockCuda *mock, const tilecast_kernel *kernel, const tilecast_call *call, Outcome *outcome) {
  memset(outcome, 0, sizeof *outcome);
  mock->launch_count = 0;
  outcome->status = tilecast_launch(kernel, call);
  outcome->count = mock->launch_count;
  if (outcome->status) snprintf(outcome->message, sizeof outcome->message, "%s", tilecast_last_error());
  memcpy(outcome->launches, mock->launches, (size_t)outcome->count * sizeof(MockLaunch));
}

static void assert_same(const Outcome *one, const Outcome *other) {
  assert_true(one->status == other->status && one->count == other->count);
  assert_string_equal(one->message, other->message);
  for (int i = 0; i < one->count; i++) {
    assert_string_equal(one->launches[i].entry, other->launches[i].entry);
    assert_ptr_equal(one->launches[i].stream, other->launches[i].stream);
    assert_memory_equal(one->launches[i].grid, other->launches[i].grid, sizeof one->launches->grid);
    assert_memory_equal(one->launches[i].parameters, other->launches[i].parameters, sizeof one->launches->parameters);
  }
}

static void compare_with_full_dispatch(Draft *draft, const char *last_guard) {
  MockCuda *mock = mock_cuda_reset();
  memcpy(mock->parameter_bytes, (size_t[]){8, 8, 8, 8, 8, 8, 4, 4}, sizeof mock->parameter_bytes);
  draft_operator(draft, last_guard);
  const tilecast_kernel *kernel = rig_kernel(draft_open(draft, NULL), "k");
  tilecast_kernel forgetful = *kernel;
  forgetful.likeness.possible = false;
  uint64_t random = 1, traits = 0;
  int refused = 0;
  for (int i = 0; i < CALLS; i++) {
    Problem problem;
    Outcome replayed, full;
    make_problem(&problem, &random, &traits);
    observe(mock, kernel, &problem.call, &replayed);
    observe(mock, &forgetful, &problem.call, &full);
    assert_same(&replayed, &full);
    refused += full.status != TILECAST_OK;
  }
  assert_in_range(refused, CALLS / 20, CALLS / 2);
}

static void replays_match_full_dispatch(void **state) {
  compare_with_full_dispatch(*state, "true");
}

static void a_guard_may_read_a_whole_address(void **state) {
  compare_with_full_dispatch(*state, "address(x) > 400000");
}

static void a_guard_may_ask_for_any_alignment(void **state) {
  compare_with_full_dispatch(*state, "not aligned(x, 12)");
}

static void a_like_call_runs_no_expression(void **state) {
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  draft_tensor(draft, "x", TILECAST_IN, DTYPE_F32, "rows");
  draft_variant(draft, "only", "true");
  draft_launch(draft, "multiprocessors");
  tilecast_bundle *bundle = draft_open(draft, NULL);
  tilecast_tensor tensors[] = {MADE_UP(draft, 64, DTYPE_F32, 5), MADE_UP(draft, 128, DTYPE_F32, 5),
                               MADE_UP(draft, 64, DTYPE_F32, 6)};
  for (size_t i = 0; i < COUNT_OF(tensors); i++) {
    ASSERT_OK(tilecast_launch(rig_kernel(bundle, "k"), &CALL(T(tensors[i]))));
    assert_int_equal(mock->launches[i].grid[0], i < 2 ? 132 : 1);
    bundle->contexts->gpu.multiprocessors = 1;
  }
  mock->launch_result = CUDA_ILLEGAL_ADDRESS;
  ASSERT_REFUSED(tilecast_launch(rig_kernel(bundle, "k"), &CALL(T(tensors[0]))), TILECAST_ERROR_FAULT,
                 "k, variant only: ");
}

// Each thread's call is its stream, so the launch can be held against it.
static int check_launch(const CudaLaunchConfig *config, const void *function, void **parameters, void **extra) {
  (void)function, (void)extra;
  const Problem *problem = config->stream;
  int64_t address, columns;
  memcpy(&address, parameters[0], sizeof address);
  memcpy(&columns, parameters[5], sizeof columns);
  return address == (int64_t)problem->x.data && columns == 3 * problem->shape[1] ? CUDA_OK : CUDA_ILLEGAL_ADDRESS;
}

typedef struct {
  const tilecast_kernel *kernel;
  MockContext *context;
  uint64_t random;
  int launched, mixed_up;
} Worker;

static void *work(void *data) {
  Worker *worker = data;
  uint64_t traits = 0;
  cuCtxSetCurrent(worker->context);
  for (int i = 0; i < CALLS; i++) {
    Problem problem;
    make_problem(&problem, &worker->random, &traits);
    problem.call.stream = &problem;
    tilecast_status status = tilecast_launch(worker->kernel, &problem.call);
    worker->launched += status == TILECAST_OK;
    worker->mixed_up += status == TILECAST_ERROR_FAULT;
  }
  return NULL;
}

static void threads_never_see_one_anothers_arguments(void **state) {
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  draft_operator(draft, "true");
  tilecast_bundle *bundle = draft_open(draft, NULL);
  ASSERT_OK(tilecast_prepare(bundle));
  ((CudaDriver *)bundle->driver)->call.cuLaunchKernelEx = check_launch;
  Worker workers[THREADS];
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) {
    workers[i] = (Worker){rig_kernel(bundle, "k"), mock->contexts, (uint64_t)i};
    assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
  }
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < THREADS; i++) assert_true(workers[i].launched > CALLS / 2 && !workers[i].mixed_up);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      DRAFT_TEST(replays_match_full_dispatch), DRAFT_TEST(a_guard_may_read_a_whole_address),
      DRAFT_TEST(a_guard_may_ask_for_any_alignment), DRAFT_TEST(a_like_call_runs_no_expression),
      DRAFT_TEST(threads_never_see_one_anothers_arguments)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
