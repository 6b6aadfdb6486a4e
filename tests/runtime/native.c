// Machine code must launch, or refuse, exactly as the interpreter does.
#include "draft.h"
#include "mock_cuda.h"
#include "open_bundle.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CALLS = 20000, THREADS = 8, MESSAGE_BYTES = 256 };

static void draft_signature(Draft *draft, bool second) {
  draft_tensor(draft, "x", TILECAST_IN, second ? DTYPE_BF16 : DTYPE_F32, "rows; columns")->strides =
      second ? STRIDES_ANY : STRIDES_ROWS;
  draft_tensor(draft, "bias", TILECAST_IN, DTYPE_F32, "columns")->presence =
      second ? TILECAST_UNUSED : TILECAST_OPTIONAL;
  draft_scalar(draft, "block", DTYPE_I64);
  BundleArgument *seed = draft_scalar(draft, "seed", second ? DTYPE_U8 : DTYPE_I32);
  seed->presence = TILECAST_OPTIONAL, seed->default_integer = 77;
  draft_scalar(draft, "scale", DTYPE_F32)->presence = TILECAST_OPTIONAL;
  draft_dimension(draft, "depth", "rows + 1", "rows");
  draft_dimension(draft, "derived", "depth * 5 % block", NULL);
  BundleArgument *y = draft_tensor(draft, "y", TILECAST_OUT, DTYPE_I32, "depth; cdiv(columns, block); 2");
  y->presence = second ? TILECAST_REQUIRED : TILECAST_OPTIONAL, y->strides = second ? STRIDES_ROWS : STRIDES_CONTIGUOUS;
  draft_tensor(draft, "z", TILECAST_IN_PLACE, DTYPE_I32, "depth")->presence = TILECAST_OPTIONAL;
  draft_require(draft, "block >= 1", "block is {block}");
}

static void draft_launches(Draft *draft, size_t count, const char *value) {
  static const char *const GRIDS[] = {"cdiv(rows, block)", "(rows - 1) * 3 + (seed == 5)", "depth * 2 + (seed == 6)"};
  for (size_t i = 0; i < count; i++) {
    BundleLaunch *launch = draft_launch(draft, GRIDS[i]);
    launch->cluster = (uint32_t[]){0, 3, 2}[i];
    if (i == 1) launch->condition = draft_program(draft, "columns > 16 or not present(z)");
    if (i == 2) launch->grid[2] = draft_program(draft, "65535 + (seed == 7)");
    const char *parameters[] = {"x",
                                "bias",
                                "#1",
                                "x_stride0",
                                i ? "derived + depth * 7 // (rows + 2) + cdiv(columns, block)" : "columns // block",
                                "columns * 3"};
    for (size_t j = 0; j < COUNT_OF(parameters); j++) draft_parameter(draft, parameters[j], DTYPE_I64);
    draft_parameter(draft, value, (DType[]){DTYPE_I32, DTYPE_U32, DTYPE_BOOL}[i]);
    draft_parameter(draft, i == 1 ? "seed" : "scale", DTYPE_I64);
  }
}

static void draft_operator(Draft *draft, const char *last_guard, const char *value) {
  const char *guards[] = {"aligned(x, 64) and contiguous(x) and rows < 4", "rows < 4 and present(y) and block > 1",
                          last_guard};
  const char *names[] = {"first", "second", "last"};
  for (int second = 0; second < 2; second++) {
    if (second) draft_specialisation(draft);
    draft_signature(draft, second);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
      draft_variant(draft, names[i], guards[i]);
      draft_piece(draft, "rows - 1");
      draft_piece(draft, "columns * (block - 1)");
      draft_launches(draft, i + 1, value);
    }
  }
}

typedef struct {
  int64_t shape[2], strides[2], bias_size, y_shape[3], y_strides[3], z_size, z_stride;
  tilecast_tensor x, bias, y, z;
  tilecast_value values[8];
  tilecast_call call;
} Problem;

static uint64_t below(uint64_t *state, uint64_t limit) {
  *state = *state * UINT64_C(6364136223846793005) + 1;
  return (*state >> 33) % limit;
}

static void spoil_tensor(tilecast_tensor *tensor, uint64_t *random) {
  int64_t odd = (int64_t[]){-1, 0, 1, 3, INT64_C(1) << 31, INT64_MAX}[below(random, 6)];
  uint64_t axis = below(random, (uint64_t)tensor->ndim);
  switch (below(random, 100)) {
  case 0: tensor->device.id = 1; break;
  case 1: tensor->device.type = TILECAST_CUDA_MANAGED; break;
  case 2: tensor->dtype = runtime_dtype(DTYPE_F16); break;
  case 3: tensor->byte_offset = below(random, 9); break;
  case 4: tensor->data = NULL; break;
  case 5: tensor->ndim--; break;
  case 6: tensor->shape = NULL; break;
  case 7:
  case 8: ((int64_t *)tensor->shape)[axis] = odd; break;
  case 9:
  case 10:
    if (tensor->strides) ((int64_t *)tensor->strides)[axis] = odd;
    break;
  default: break;
  }
}

static void spoil_call(Problem *problem, uint64_t *random) {
  switch (below(random, 80)) {
  case 0: problem->values[2].integer = (int64_t)below(random, 3) - 2; break;
  case 1: problem->values[2].integer = INT64_MAX; break;
  case 2: problem->values[3].integer = (int64_t[]){-1, 256, INT32_MIN, INT64_C(1) << 31}[below(random, 4)]; break;
  case 3: problem->values[below(random, 7)].kind = TILECAST_REAL; break;
  case 4: problem->values[4] = tilecast_integer_value(3); break;
  case 5: problem->values[below(random, 7)] = NO_VALUE; break;
  case 6: problem->values[below(random, 2)].tensor = NULL; break;
  case 7: problem->call.workspace_bytes = 271 + below(random, 2); break;
  case 8: problem->call.workspace = NULL; break;
  case 9: problem->call.workspace = (void *)4100; break;
  case 10: problem->call.argument_count = below(random, 9); break;
  case 11: problem->call.arguments = NULL; break;
  case 12: problem->call.variant = "last"; break;
  default: break;
  }
}

static tilecast_tensor some_tensor(uint64_t *random, DType dtype, int rank, const int64_t *shape,
                                   const int64_t *strides) {
  uintptr_t address = 4096 * (1 + below(random, 1000)) + 32 * below(random, 2);
  return (tilecast_tensor){(void *)address,      {TILECAST_CUDA}, rank,
                           runtime_dtype(dtype), shape,           below(random, 4) ? strides : NULL};
}

// About a third are wrong or unusual in some way.
static void make_problem(Problem *problem, uint64_t *random) {
  int64_t rows = 1 + (int64_t)below(random, 4), columns = 16 << below(random, 2), block = 1 + (int64_t)below(random, 3);
  int64_t depth = rows + (int64_t)below(random, 3), blocks = (columns + block - 1) / block;
  bool second = !below(random, 3);
  *problem = (Problem){{rows, columns},
                       {columns + (int64_t)below(random, 2), 1},
                       columns,
                       {depth, blocks, 2},
                       {2 * blocks, 2, 1},
                       depth,
                       1};
  problem->x = some_tensor(random, second ? DTYPE_BF16 : DTYPE_F32, 2, problem->shape, problem->strides);
  problem->bias = some_tensor(random, DTYPE_F32, 1, &problem->bias_size, NULL);
  problem->y = some_tensor(random, DTYPE_I32, 3, problem->y_shape, problem->y_strides);
  problem->z = some_tensor(random, DTYPE_I32, 1, &problem->z_size, &problem->z_stride);
  problem->values[0] = T(problem->x);
  problem->values[1] = below(random, second ? 20 : 2) ? NO_VALUE : T(problem->bias);
  problem->values[2] = tilecast_integer_value(block);
  problem->values[3] = below(random, 2) ? tilecast_integer_value((int64_t)below(random, 50)) : NO_VALUE;
  problem->values[4] = tilecast_real_value((double)below(random, 1000));
  problem->values[5] = below(random, 2) ? T(problem->y) : NO_VALUE;
  problem->values[6] = below(random, 2) ? T(problem->z) : NO_VALUE;
  problem->call = (tilecast_call){sizeof problem->call,
                                  problem->values,
                                  7,
                                  (void *)below(random, 1000),
                                  (void *)(16 + 16 * below(random, 1000)),
                                  4096};
  tilecast_tensor *tensors[] = {&problem->x, &problem->bias, &problem->y, &problem->z};
  for (size_t i = 0; i < COUNT_OF(tensors); i++) spoil_tensor(tensors[i], random);
  spoil_call(problem, random);
}

typedef struct {
  tilecast_status status;
  int count;
  char message[MESSAGE_BYTES];
  MockLaunch launches[3];
  tilecast_status query_status[2];
  tilecast_shape shapes[7];
  size_t workspace_bytes;
} Observation;

static void observe(MockCuda *mock, const tilecast_kernel *kernel, const tilecast_call *call, Observation *outcome) {
  memset(outcome, 0, sizeof *outcome);
  outcome->query_status[0] = tilecast_output_shapes(kernel, call, outcome->shapes);
  outcome->query_status[1] = tilecast_workspace_size(kernel, call, &outcome->workspace_bytes);
  mock->launch_count = 0;
  outcome->status = tilecast_launch(kernel, call);
  outcome->count = mock->launch_count;
  if (outcome->status) snprintf(outcome->message, sizeof outcome->message, "%s", tilecast_last_error());
  memcpy(outcome->launches, mock->launches, (size_t)outcome->count * sizeof(MockLaunch));
}

static void assert_same(const Observation *one, const Observation *other) {
  assert_true(one->status == other->status && one->count == other->count);
  assert_memory_equal(one->query_status, other->query_status, sizeof one->query_status);
  assert_int_equal(one->workspace_bytes, other->workspace_bytes);
  if (!one->query_status[0]) assert_memory_equal(one->shapes, other->shapes, sizeof one->shapes);
  assert_string_equal(one->message, other->message);
  for (int i = 0; i < one->count; i++) {
    assert_string_equal(one->launches[i].entry, other->launches[i].entry);
    assert_ptr_equal(one->launches[i].stream, other->launches[i].stream);
    assert_memory_equal(one->launches[i].grid, other->launches[i].grid, sizeof one->launches->grid);
    assert_memory_equal(one->launches[i].parameters, other->launches[i].parameters, sizeof one->launches->parameters);
  }
}

static void compare_with_interpreter(Draft *draft, const char *last_guard, const char *value) {
  MockCuda *mock = mock_cuda_reset();
  memcpy(mock->parameter_bytes, (size_t[]){8, 8, 8, 8, 8, 8, 4, 1}, sizeof mock->parameter_bytes);
  draft_operator(draft, last_guard, value);
  const tilecast_kernel *compiled = rig_kernel(draft_open(draft, NULL), "k");
  const tilecast_kernel *interpreted = rig_kernel(
      draft_open(draft, &(tilecast_options){sizeof(tilecast_options), .flags = TILECAST_OPEN_INTERPRET}), "k");
  assert_true(compiled->model->bind && !interpreted->model->bind);
  uint64_t random = 1;
  int refused = 0;
  for (int i = 0; i < CALLS; i++) {
    Problem problem;
    Observation first, second;
    make_problem(&problem, &random);
    observe(mock, compiled, &problem.call, &first);
    observe(mock, interpreted, &problem.call, &second);
    assert_same(&first, &second);
    refused += second.status != TILECAST_OK;
  }
  assert_in_range(refused, CALLS / 10, CALLS * 3 / 4);
}

static void calls_match_the_interpreter(void **state) {
  compare_with_interpreter(*state, "true", "rows * seed + x_stride1");
}

static void properties_match_the_interpreter(void **state) {
  compare_with_interpreter(
      *state, "address(x) > 400000 and not aligned(x, 12)",
      "aligned(y, 8) + 2 * aligned(y, 32) + 4 * contiguous(y) + 8 * aligned(z, 64) + 16 * (rank(y) + "
      "numel(y) + size(y, -2) + y_stride0 * 3 + stride(y, -2) * 5 + stride(z, 0) + sizeof(y))");
}

static void faults_match_the_interpreter(void **state) {
  compare_with_interpreter(
      *state, "100 // (seed - 9) != 4 and (seed != 8 or x_stride2)",
      "sum((seed - 3) % (d + 2) for d in range(block * 5 + (seed == 2) * 2)) + (seed == 4) * 2**31");
}

static const tilecast_kernel *open_doubler(Draft *draft) {
  draft_tensor(draft, "x", TILECAST_IN, DTYPE_F32, "rows");
  draft_require(draft, "rows < 9", NULL);
  draft_variant(draft, "only", "rows < 8");
  draft_launch(draft, "rows * 2");
  return rig_kernel(draft_open(draft, NULL), "k");
}

static void a_query_may_leave_out_an_output_that_a_requirement_reads(void **state) {
  Draft *draft = *state;
  draft_tensor(draft, "x", TILECAST_IN, DTYPE_F32, "rows");
  draft_tensor(draft, "y", TILECAST_OUT, DTYPE_F32, "rows");
  draft_require(draft, "aligned(y, 16) and numel(y) < 8", "y is odd");
  const tilecast_kernel *kernel = rig_kernel(draft_open(draft, NULL), "k");
  tilecast_tensor small = MADE_UP(draft, 4096, DTYPE_F32, 7), large = MADE_UP(draft, 4096, DTYPE_F32, 8);
  tilecast_shape shapes[2];
  ASSERT_OK(tilecast_output_shapes(kernel, &CALL(T(small)), shapes));
  assert_int_equal(shapes[1].shape[0], 7);
  ASSERT_REFUSED(tilecast_output_shapes(kernel, &CALL(T(large)), shapes), TILECAST_ERROR_ARGUMENT, "y is odd");
}

static void a_usual_call_runs_no_bytecode(void **state) {
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  const tilecast_kernel *kernel = open_doubler(draft);
  for (Program *program = kernel->model->specialisations.items->programs; program; program = program->next) {
    program->native = NULL;
    program->code.items[1].operand = 0;
  }
  tilecast_tensor x = MADE_UP(draft, 64, DTYPE_F32, 5);
  ASSERT_OK(tilecast_launch(kernel, &CALL(T(x))));
  assert_int_equal(mock->launches->grid[0], 10);
  mock->launch_result = CUDA_ILLEGAL_ADDRESS;
  ASSERT_REFUSED(tilecast_launch(kernel, &CALL(T(x))), TILECAST_ERROR_FAULT, "k, variant only: ");
  x.device.type = TILECAST_CUDA_MANAGED;
  ASSERT_REFUSED(tilecast_launch(kernel, &CALL(T(x))), TILECAST_ERROR_ARGUMENT, "`rows < 9` must hold");
}

// The restriction cannot be lifted again, so a child takes it.
static void a_process_may_forbid_executable_memory(void **state) {
  enum { SET_DENY_WRITE_EXECUTE = 65, TOO_OLD_A_KERNEL = 77 };
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  pid_t child = fork();
  if (!child) {
    if (prctl(SET_DENY_WRITE_EXECUTE, 1L, 0L, 0L, 0L) != 0) _exit(TOO_OLD_A_KERNEL);
    const tilecast_kernel *kernel = open_doubler(draft);
    tilecast_tensor x = MADE_UP(draft, 64, DTYPE_F32, 5);
    _exit(kernel->model->bind || tilecast_launch(kernel, &CALL(T(x))) || mock->launches->grid[0] != 10);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (WIFEXITED(status) && WEXITSTATUS(status) == TOO_OLD_A_KERNEL) skip();
  assert_int_equal(status, 0);
}

// Each thread's call is its stream, so the launch can be held against it.
static int check_launch(const CudaLaunchConfig *config, const void *function, void **parameters, void **extra) {
  (void)function, (void)parameters;
  const Problem *problem = config->stream;
  int64_t values[6];
  memcpy(values, extra[1], sizeof values);
  bool own = !problem->x.data || values[0] == (int64_t)tensor_address(&problem->x);
  return own && values[5] == 3 * problem->shape[1] ? CUDA_OK : CUDA_ILLEGAL_ADDRESS;
}

typedef struct {
  const tilecast_kernel *kernel;
  MockContext *context;
  uint64_t random;
  int launched, mixed_up;
} Worker;

static void *work(void *data) {
  Worker *worker = data;
  cuCtxSetCurrent(worker->context);
  for (int i = 0; i < CALLS; i++) {
    Problem problem;
    make_problem(&problem, &worker->random);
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
  draft_operator(draft, "true", "rows");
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
  const struct CMUnitTest tests[] = {DRAFT_TEST(calls_match_the_interpreter),
                                     DRAFT_TEST(properties_match_the_interpreter),
                                     DRAFT_TEST(faults_match_the_interpreter),
                                     DRAFT_TEST(a_query_may_leave_out_an_output_that_a_requirement_reads),
                                     DRAFT_TEST(a_usual_call_runs_no_bytecode),
                                     DRAFT_TEST(a_process_may_forbid_executable_memory),
                                     DRAFT_TEST(threads_never_see_one_anothers_arguments)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
