// From a call to the driver's launch, on the mock driver: signatures, guards, parameters, workspaces and lists.
#include "draft.h"
#include "mock_cuda.h"

#define REFUSES(call, part) ASSERT_REFUSED(tilecast_launch(kernel, &(call)), TILECAST_ERROR_ARGUMENT, part)

static const tilecast_kernel *open_kernel(Draft *draft) {
  return rig_kernel(draft_open(draft, NULL), "k");
}

static void record(MockCuda *mock, const size_t *bytes) {
  for (size_t i = 0; bytes[i]; i++)
    mock->parameter_bytes[i] = bytes[i];
}

// Like a router, for two dtypes.
static const tilecast_kernel *open_router(Draft *draft) {
  for (int i = 0; i < 2; i++) {
    if (i) draft_specialisation(draft);
    draft_tensor(draft, "logits", TILECAST_IN, i ? DTYPE_BF16 : DTYPE_F32, "tokens; 256");
    draft_tensor(draft, "padding", TILECAST_IN, DTYPE_BOOL, "tokens")->presence =
        i ? TILECAST_UNUSED : TILECAST_OPTIONAL;
    BundleArgument *scale = draft_scalar(draft, "scale", DTYPE_F32);
    scale->presence = TILECAST_OPTIONAL;
    scale->default_real = 2.5;
    draft_tensor(draft, "ids", TILECAST_OUT, DTYPE_I32, "tokens; 8");
    for (int fast = 1; fast >= 0; fast--) {
      const char *fast_name = i ? "fast16" : "fast";
      draft_variant(draft, fast ? fast_name : "reference", fast ? "tokens <= 32 and aligned(logits, 16)" : "true");
      draft_launch(draft, fast ? "cdiv(tokens, 4)" : "tokens");
      static const char *const PARAMETERS[] = {"logits", "padding", "scale", "logits_stride0", "tokens", "ids_stride0"};
      for (size_t j = 0; j < COUNT_OF(PARAMETERS); j++)
        draft_parameter(draft, PARAMETERS[j], j == 3 ? DTYPE_I32 : DTYPE_I64);
    }
  }
  return open_kernel(draft);
}

static void a_call_reaches_the_driver(void **state) {
  MockCuda *mock = mock_cuda_reset();
  record(mock, (size_t[]){8, 8, 4, 4, 8, 8, 0});
  const tilecast_kernel *kernel = open_router(*state);
  tilecast_tensor logits = MADE_UP(*state, 0x10000, DTYPE_F32, 9, 256);
  tilecast_tensor ids = MADE_UP(*state, 0x90000, DTYPE_I32, 9, 8);
  tilecast_tensor padding = MADE_UP(*state, 0x333, DTYPE_BOOL, 9);
  logits.strides = (int64_t[]){260, 1};
  logits.byte_offset = 32;
  tilecast_call call = CALL(T(logits), NO_VALUE, NO_VALUE, T(ids));
  call.stream = mock;
  ASSERT_OK(tilecast_launch(kernel, &call));
  const MockLaunch *launch = mock->launches;
  assert_string_equal(launch->entry, "fast");
  assert_true(launch->grid[0] == 3 && launch->grid[1] == 1 && launch->grid[2] == 1 && launch->threads == 128);
  assert_true(launch->stream == mock && !launch->cluster && !launch->dependent);
  assert_true(launch->parameters[0].i64[0] == 0x10020 && launch->parameters[1].i64[0] == 0 &&
              launch->parameters[2].f32 == 2.5F);
  assert_true(launch->parameters[3].i32[0] == 260 && launch->parameters[4].i64[0] == 9);

  assert_int_equal(launch->parameters[5].i64[0], 8);

  logits.strides = (int64_t[]){257, 1};
  ids.strides = (int64_t[]){11, 1};
  ASSERT_OK(tilecast_launch(kernel, &CALL(T(logits), T(padding), tilecast_integer_value(3), T(ids))));
  assert_string_equal((++launch)->entry, "reference");
  assert_true(launch->grid[0] == 9 && launch->parameters[1].i64[0] == 0x333 && launch->parameters[2].f32 == 3);
  assert_int_equal(launch->parameters[5].i64[0], 11);

  logits = MADE_UP(*state, 0x10000, DTYPE_BF16, 9, 256);
  ASSERT_OK(tilecast_launch(kernel, &call));
  assert_string_equal((++launch)->entry, "fast16");

  logits = MADE_UP(*state, 0, DTYPE_F32, 0, 256);
  ids = MADE_UP(*state, 0, DTYPE_I32, 0, 8);
  ASSERT_OK(tilecast_launch(kernel, &call));
  assert_int_equal(mock->launch_count, 3);
}

static void a_wrong_call_names_the_argument(void **state) {
  MockCuda *mock = mock_cuda_reset();
  const tilecast_kernel *kernel = open_router(*state);
  const tilecast_tensor good = MADE_UP(*state, 0x10000, DTYPE_F32, 9, 256);
  tilecast_tensor logits = good;
  tilecast_tensor ids = MADE_UP(*state, 0x90000, DTYPE_I32, 9, 8);
  tilecast_tensor padding = MADE_UP(*state, 1, DTYPE_BOOL, 9);
  tilecast_call call = CALL(T(logits), NO_VALUE, NO_VALUE, T(ids));
  REFUSES(CALL(T(logits)), "k: 'ids' is required");
  REFUSES(CALL(T(logits), NO_VALUE, NO_VALUE, T(ids), T(ids)), "at most 4 arguments, not 5");
  REFUSES(CALL(T(logits), NO_VALUE, T(ids), T(ids)), "'scale' must be a float, not a tensor");
  logits.dtype = runtime_dtype(DTYPE_F16);
  REFUSES(call, "'logits' must have dtype f32 or bf16, not f16");
  logits.dtype = runtime_dtype(DTYPE_BF16);
  REFUSES(CALL(T(logits), T(padding), NO_VALUE, T(ids)), "'padding' is not taken together with these arguments");
  logits = MADE_UP(*state, 0x10000, DTYPE_F32, 9, 255);
  REFUSES(call, "256], not [9, 255]");
  logits = MADE_UP(*state, 0x10000, DTYPE_F32, 256);
  REFUSES(call, "'logits' must have shape [tokens, 256], not [256]");
  logits = MADE_UP(*state, 0x10000, DTYPE_BF16, 7, 256);
  REFUSES(call, "'ids' must have shape [tokens=7, 8], not [9, 8]");
  logits = MADE_UP(*state, 0x10000, DTYPE_F32, -1, 256);
  REFUSES(call, "no negative size");
  logits = good;
  logits.strides = (int64_t[]){1, 9};
  REFUSES(call, "contiguous in its last axis, but has shape [9, 256] and strides [1, 9]");
  logits.strides = (int64_t[]){INT64_C(1) << 32, 1};
  REFUSES(call, "'logits_stride0' would be 4294967296, which does not fit i32");
  logits = good;
  logits.device = (tilecast_device){TILECAST_CPU};
  REFUSES(call, "'logits' must be on cuda:0, the device of the current context, not on the cpu");
  logits.device = (tilecast_device){TILECAST_CUDA, 1};
  REFUSES(call, "not on cuda:1");
  logits = good;
  logits.data = NULL;
  REFUSES(call, "null pointer");
  logits = good;
  logits.byte_offset = 2;
  REFUSES(call, "aligned to its 4-byte elements");
  logits = good;
  ids.strides = (int64_t[]){0, 1};
  REFUSES(call, "'ids' is written, so its elements must not share memory");
  ids.strides = (int64_t[]){ids.shape[1] - 1, 1};
  REFUSES(call, "'ids' is written, so its elements must not share memory");
  ids.strides = (int64_t[]){1 - ids.shape[1], 1};
  REFUSES(call, "'ids' is written, so its elements must not share memory");
  call.struct_size = 0;
  REFUSES(call, "set struct_size");
  assert_int_equal(mock->launch_count, 0);
}

static void keep_verdict(void *text, const tilecast_verdict *verdict) {
  text_format(text, "%s %d%d %s|", verdict->variant, verdict->holds, verdict->chosen,
              verdict->reason ? verdict->reason : "");
}

static const char *explain(Draft *draft, const tilecast_kernel *kernel, const tilecast_call *call) {
  Text text = {draft->job.arena};
  ASSERT_OK(tilecast_explain(kernel, call, keep_verdict, &text));
  return text_string(&text);
}

static void variants_are_explained_and_forced(void **state) {
  MockCuda *mock = mock_cuda_reset();
  const tilecast_kernel *kernel = open_router(*state);
  tilecast_tensor logits = MADE_UP(*state, 0, DTYPE_F32, 33, 256);
  tilecast_tensor ids = MADE_UP(*state, 0x90000, DTYPE_I32, 2, 8);
  tilecast_call call = CALL(T(logits));
  assert_string_equal(explain(*state, kernel, &call), "fast 00 `tokens <= 32` is false (tokens = 33)|reference 11 |");
  tilecast_choice choice = {sizeof choice};
  call.variant = "fast";
  ASSERT_REFUSED(tilecast_choose(kernel, &call, &choice), TILECAST_ERROR_NO_VARIANT, "fast: `tokens <= 32` is false");
  call.variant = "slow";
  ASSERT_REFUSED(tilecast_choose(kernel, &call, &choice), TILECAST_ERROR_NOT_FOUND, "there are: fast, reference");

  logits = MADE_UP(*state, 0x10000, DTYPE_BF16, 2, 256);
  call = CALL(T(logits), NO_VALUE, NO_VALUE, T(ids));
  assert_string_equal(explain(*state, kernel, &call), "fast16 11 |reference 10 an earlier variant takes the call|");
  ASSERT_OK(tilecast_choose(kernel, &call, &choice));
  assert_true(choice.specialisation == 1 && choice.launch_count == 1 && same_text(choice.target, "sm_90a"));
  assert_int_equal(mock->loads, 0);
  call.variant = "reference";
  ASSERT_OK(tilecast_launch(kernel, &call));
  assert_string_equal(mock->launches->entry, "reference");
}

// More conditions than a specialisation shares between its guards, and more launches than are kept at once.
static void many_guards_and_launches_behave_as_few_do(void **state) {
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  draft_scalar(draft, "n", DTYPE_I64);
  for (int i = 0; i < 80; i++) {
    draft_variant(draft, arena_format(draft->job.arena, "v%d", i),
                  arena_format(draft->job.arena, "n != 7 and 100 // n >= 0 and n <= %d", i));
    draft_launch(draft, "1");
  }
  draft_variant(draft, "last", "true");
  for (int i = 0; i < 10; i++)
    draft_launch(draft, i < 9 ? "1" : "1 // n + 1");
  const tilecast_kernel *kernel = open_kernel(draft);
  for (int64_t n = 0; n <= 80; n++) {
    mock->launch_count = 0;
    tilecast_status status = tilecast_launch(kernel, &CALL(tilecast_integer_value(n)));
    bool last = n == 7 || n == 80;
    assert_int_equal(status, n ? TILECAST_OK : TILECAST_ERROR_ARGUMENT);
    assert_int_equal(mock->launch_count, last ? 10 : n != 0);
    if (n) assert_string_equal(mock->launches->entry, last ? "last" : arena_format(draft->job.arena, "v%d", (int)n));
  }
}

static void dimensions_have_defaults_minimums_and_requirements(void **state) {
  Draft *draft = *state;
  mock_cuda_reset()->init_result = CUDA_NO_DEVICE; // Shapes need no GPU.
  draft_tensor(draft, "ids", TILECAST_IN, DTYPE_I32, "n");
  draft_scalar(draft, "block", DTYPE_I16);
  draft_dimension(draft, "capacity", "round_up(n, block) + block", "round_up(n, block)");
  draft_tensor(draft, "sorted", TILECAST_OUT, DTYPE_I32, "capacity");
  draft_tensor(draft, "blocks", TILECAST_OUT, DTYPE_U8, "cdiv(capacity, block)");
  draft_require(draft, "block > 0", "block is {block}, but must be {'positive'}");
  draft_require(draft, "n < 1000", NULL);
  const tilecast_kernel *kernel = open_kernel(draft);
  tilecast_tensor ids = MADE_UP(draft, 64, DTYPE_I32, 20);
  tilecast_tensor sorted = MADE_UP(draft, 64, DTYPE_I32, 100);
  tilecast_tensor blocks = MADE_UP(draft, 64, DTYPE_U8, 6);
  tilecast_shape shapes[4];
  tilecast_value block = tilecast_integer_value(16);
  ASSERT_OK(tilecast_output_shapes(kernel, &CALL(T(ids), block), shapes));
  assert_true(shapes[0].ndim == -1 && shapes[2].ndim == 1 && shapes[2].shape[0] == 48 && shapes[3].shape[0] == 3 &&
              shapes[3].dtype.bits == 8);
  ASSERT_OK(tilecast_output_shapes(kernel, &CALL(T(ids), block, T(sorted)), shapes));
  assert_int_equal(shapes[3].shape[0], 7);
#define NO_SHAPES(call, part) \
  ASSERT_REFUSED(tilecast_output_shapes(kernel, &(call), shapes), TILECAST_ERROR_ARGUMENT, part)
  NO_SHAPES(CALL(T(ids), block, T(sorted), T(blocks)), "'blocks' must have shape [cdiv(capacity, block)=7], not [6]");
  NO_SHAPES(CALL(T(ids), block, T(ids)), "capacity is 20, but must be at least 32");
  NO_SHAPES(CALL(T(ids), tilecast_integer_value(0)), "k: block is 0, but must be positive");
  NO_SHAPES(CALL(T(ids), tilecast_integer_value(40000)), "'block' is 40000, which does not fit i16");
  NO_SHAPES(CALL(T(ids), tilecast_real_value(16)), "'block' must be an integer, not a float");
  ids = MADE_UP(draft, 64, DTYPE_I32, 1000);
  NO_SHAPES(CALL(T(ids), block), "`n < 1000` must hold (n = 1000)");
}

static void launches_share_a_workspace_and_fail_before_the_first(void **state) {
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  record(mock, (size_t[]){8, 8, 0});
  draft_scalar(draft, "n", DTYPE_I64);
  draft_variant(draft, "steps", "true");
  draft_piece(draft, "10");
  draft_piece(draft, "n % 1000 * 4");
  for (int i = 0; i < 3; i++) {
    BundleLaunch *launch = draft_launch(draft, i == 2 ? "n * (100 // (n - 7) + 101)" : "1");
    if (i == 1) launch->condition = draft_program(draft, "n > 5");
    draft_parameter(draft, "#0", DTYPE_U64);
    draft_parameter(draft, "#1", DTYPE_U64);
  }
  const tilecast_kernel *kernel = open_kernel(draft);
  tilecast_value n = tilecast_integer_value(3);
  tilecast_call call = {sizeof call, &n, 1, .workspace = (void *)0x7008};
  ASSERT_REFUSED(tilecast_launch(kernel, &call), TILECAST_ERROR_WORKSPACE, "needs a workspace of 268 bytes, but has 0");
  ASSERT_OK(tilecast_workspace_size(kernel, &call, &call.workspace_bytes));
  ASSERT_REFUSED(tilecast_launch(kernel, &call), TILECAST_ERROR_WORKSPACE, "aligned to 16 bytes");
  call.workspace = (void *)0x7010;
  ASSERT_OK(tilecast_launch(kernel, &call));
  assert_true(mock->launch_count == 2 && mock->launches[1].parameters[0].i64[0] == 0x7010 &&
              mock->launches[1].parameters[1].i64[0] == 0x7110);
  call.workspace_bytes = 1 << 20;
  n.integer = 7;
  REFUSES(call, "divides by zero (n = 7)");
  n.integer = INT64_C(1) << 31;
  REFUSES(call, "a GPU cannot run a grid of");
  assert_int_equal(mock->launch_count, 2);
  n.integer = 6;
  ASSERT_OK(tilecast_launch(kernel, &call));
  assert_int_equal(mock->launch_count, 5);
}

// After `tilecast_prepare` a call loads nothing, so a graph can capture it whichever variant its callee takes.
static void a_callee_is_prepared_and_launches_on_its_callers_stream(void **state) {
  Draft *draft = *state;
  MockCuda *mock = mock_cuda_reset();
  record(mock, (size_t[]){8, 0});
  draft_caller(draft);
  tilecast_bundle *bundle = draft_open(draft, NULL);
  const tilecast_kernel *kernel = rig_kernel(bundle, "k"), *callee;
  ASSERT_REFUSED(tilecast_find_kernel(bundle, "callee", &callee), TILECAST_ERROR_NOT_FOUND, "it has k");
  ASSERT_OK(tilecast_prepare(bundle));
  assert_int_equal(mock->loads, 3);

  tilecast_tensor x = MADE_UP(draft, 0x10000, DTYPE_F32, 9);
  tilecast_call call = CALL(T(x));
  call.stream = mock;
  ASSERT_REFUSED(tilecast_launch(kernel, &call), TILECAST_ERROR_WORKSPACE, "needs a workspace of 505 bytes, but has 0");
  call.workspace = (void *)0x7010;
  call.workspace_bytes = 505;
  ASSERT_OK(tilecast_launch(kernel, &call));
  assert_true(mock->launch_count == 2 && mock->loads == 3);
  assert_string_equal(mock->launches[0].entry, "large");
  assert_string_equal(mock->launches[1].entry, "outer");
  for (int i = 0; i < 2; i++)
    assert_true(mock->launches[i].stream == mock && mock->launches[i].parameters[0].i64[0] == 0x7100);
}

// The worst call is neither the largest nor in the last variant.
static void the_workspace_bound_covers_every_call(void **state) {
  Draft *draft = *state;
  mock_cuda_reset();
  draft_tensor(draft, "x", TILECAST_IN, DTYPE_F32, "rows; 4");
  draft_scalar(draft, "block", DTYPE_I32);
  draft_dimension(draft, "splits", "cdiv(multiprocessors, max(rows, 1))", NULL);
  draft_variant(draft, "split", "rows <= 100");
  draft_piece(draft, "rows * splits * 1000 if splits > 1 else 0");
  draft_piece(draft, "block * 8");
  draft_variant(draft, "plain", "true");
  draft_piece(draft, "cdiv(rows, 4) * 8");
  const tilecast_kernel *kernel = open_kernel(draft);
  for (int64_t highest = 50; highest <= 200000; highest *= 4) {
    size_t most = 0, bytes, bound;
    for (int64_t rows = 0; rows <= highest; rows += rows < 200 ? 1 : 50) {
      tilecast_tensor x = MADE_UP(draft, 0, DTYPE_F32, rows, 4);
      ASSERT_OK(tilecast_workspace_size(kernel, &CALL(T(x), tilecast_integer_value(64)), &bytes));
      most = bytes > most ? bytes : most;
    }
    ASSERT_OK(tilecast_workspace_bound(kernel, (tilecast_bound[]){{"rows", highest}, {"block", 64}}, 2, &bound));
    assert_int_equal(bound, most);
  }
  size_t bytes;
  ASSERT_REFUSED(tilecast_workspace_bound(kernel, &(tilecast_bound){"rows", 9}, 1, &bytes), TILECAST_ERROR_ARGUMENT,
                 "do not limit a workspace of `block * 8`");
  ASSERT_REFUSED(tilecast_workspace_bound(kernel, &(tilecast_bound){"row", 9}, 1, &bytes), TILECAST_ERROR_NOT_FOUND,
                 "is named 'row'");
}

static const tilecast_kernel *open_joiner(Draft *draft) {
  draft_list(draft, "inputs", NULL);
  draft_scalar(draft, "axis", DTYPE_I32);
  draft_tensor(draft, "output", TILECAST_OUT, DTYPE_U8,
               "[sum(size(t, d) for t in inputs) if d == axis else size(inputs[0], d) for d in range(rank(inputs[0]))]")
      ->dtype_rule = DTYPE_RULE_SAME;
  draft_require(draft, "0 <= axis < rank(inputs[0])", "axis {axis} is out of range");
  draft_require(draft, "all(d == axis or size(t, d) == size(inputs[0], d) for t in inputs for d in range(rank(t)))",
                "input {index(t)} has size {size(t, d)} on axis {d}");
  draft_require(draft, "all(not overlaps(output, t) for t in inputs)", "the output overlaps input {index(t)}");
  draft_variant(draft, "join", "true");
  draft_launch(draft, "sum(size(t, 0) for t in chunk(inputs))")->list_capacity = 3;
  draft_parameter(draft, "index(chunk(inputs)[0]) * 10 + len(chunk(inputs))", DTYPE_U8);
  draft_column(draft, PARAMETER_COLUMN, "address(item)", DTYPE_U64);
  draft_column(draft, PARAMETER_PREFIX, "numel(item)", DTYPE_I32);
  draft_column(draft, PARAMETER_CHUNK_PREFIX, "size(item, 0)", DTYPE_I64);
  draft_column(draft, PARAMETER_COLUMN, "[size(item, d) for d in range(2)]", DTYPE_U8);
  return open_kernel(draft);
}

static void a_long_list_is_split_over_launches(void **state) {
  static const int64_t ROWS[] = {1, 2, 3, 0, 0, 0, 4, 5};
  MockCuda *mock = mock_cuda_reset();
  record(mock, (size_t[]){1, 24, 16, 32, 6, 0});
  const tilecast_kernel *kernel = open_joiner(*state);
  tilecast_tensor inputs[8], output = MADE_UP(*state, 0x90000, DTYPE_I16, 15, 10);
  for (int i = 0; i < 8; i++)
    inputs[i] = MADE_UP(*state, 0x1000 * (i + 1), DTYPE_I16, ROWS[i], 10);
  ASSERT_OK(tilecast_launch(kernel, &CALL(tilecast_list_value(inputs, 8), tilecast_integer_value(0), T(output))));
  assert_int_equal(mock->launch_count, 2); // The second chunk has no blocks.
  const MockLaunch *first = mock->launches, *last = first + 1;
  assert_true(first->grid[0] == 6 && first->parameters[0].u8[0] == 3 && last->grid[0] == 9 &&
              last->parameters[0].u8[0] == 62);
  assert_memory_equal(first->parameters[2].i32, ((int32_t[]){0, 10, 30, 60}), 16);
  assert_memory_equal(last->parameters[1].i64, ((int64_t[]){0x7000, 0x8000, 0}), 24);
  assert_memory_equal(last->parameters[2].i32, ((int32_t[]){60, 100, 150, 150}), 16);
  assert_memory_equal(last->parameters[3].i64, ((int64_t[]){0, 4, 9, 9}), 32);
  assert_memory_equal(last->parameters[4].u8, ((uint8_t[]){4, 10, 5, 10, 0, 0}), 6);
}

static void a_wrong_list_names_the_item_before_any_launch(void **state) {
  MockCuda *mock = mock_cuda_reset();
  const tilecast_kernel *kernel = open_joiner(*state);
  tilecast_tensor inputs[5], output = MADE_UP(*state, 0x90000, DTYPE_F32, 10, 4);
  for (int i = 0; i < 5; i++)
    inputs[i] = MADE_UP(*state, 0x1000 * (i + 1), DTYPE_F32, 2, 4);
  tilecast_value list = tilecast_list_value(inputs, 5);
  tilecast_value axis = tilecast_integer_value(0);
  tilecast_call call = CALL(list, axis, T(output));
  REFUSES(CALL(tilecast_list_value(inputs, 0), axis, T(output)), "'inputs' is an empty list");
  REFUSES(CALL(list, tilecast_integer_value(2), T(output)), "axis 2 is out of range");
  REFUSES(CALL(list, tilecast_integer_value(1), T(output)), "'output' must have shape [2, 20], not [10, 4]");
  REFUSES(CALL(tilecast_list_value(inputs, 5), axis, T(inputs[1])), "the output overlaps input 1");
  inputs[4] = MADE_UP(*state, 0x5000, DTYPE_I32, 2, 4);
  REFUSES(call, "'inputs[4]' must have dtype f32 like 'inputs[0]', not i32");
  inputs[4] = MADE_UP(*state, 0x5000, DTYPE_F32, 2, 5);
  REFUSES(call, "input 4 has size 5 on axis 1");
  inputs[4] = MADE_UP(*state, 0x5000, DTYPE_F32, 256, 4);
  output = MADE_UP(*state, 0x90000, DTYPE_F32, 264, 4);
  REFUSES(call, "would be 256, which does not fit u8");
  output.dtype = runtime_dtype(DTYPE_I32);
  REFUSES(call, "'output' must have dtype f32 like 'inputs', not i32");
  inputs->dtype = (tilecast_dtype){TILECAST_INT, 4, 1};
  REFUSES(call, "elements of 1, 2, 4, 8 or 16 bytes");
  assert_int_equal(mock->launch_count, 0);

  inputs->dtype = (tilecast_dtype){TILECAST_COMPLEX, 128, 1};
  tilecast_shape shapes[3];
  ASSERT_OK(tilecast_output_shapes(kernel, &CALL(tilecast_list_value(inputs, 1), axis), shapes));
  assert_true(shapes[2].dtype.bits == 128 && shapes[2].ndim == 2 && shapes[2].shape[0] == 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {DRAFT_TEST(a_call_reaches_the_driver),
                                     DRAFT_TEST(a_wrong_call_names_the_argument),
                                     DRAFT_TEST(variants_are_explained_and_forced),
                                     DRAFT_TEST(many_guards_and_launches_behave_as_few_do),
                                     DRAFT_TEST(dimensions_have_defaults_minimums_and_requirements),
                                     DRAFT_TEST(launches_share_a_workspace_and_fail_before_the_first),
                                     DRAFT_TEST(the_workspace_bound_covers_every_call),
                                     DRAFT_TEST(a_callee_is_prepared_and_launches_on_its_callers_stream),
                                     DRAFT_TEST(a_long_list_is_split_over_launches),
                                     DRAFT_TEST(a_wrong_list_names_the_item_before_any_launch)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
