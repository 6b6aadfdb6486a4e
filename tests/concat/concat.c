// Concat through the C API: random layouts against a plain loop, graphs, refusals and the choice of variant.
#include "rig.h"

#include <string.h>

enum { RANDOM_CALLS = 250, MOST_RANDOM_INPUTS = 9, MOST_RANDOM_ELEMENTS = 12000 };

typedef struct {
  Rig *rig;
  const tilecast_kernel *kernel;
  Random random;
} Suite;

typedef struct {
  Tensor **inputs;
  uint32_t count;
  int axis;
  Tensor *output;
} Problem;

#define ARGUMENTS_OF(problem)                                                                      \
  ARGS(ARG_LIST("inputs", (problem).inputs, (problem).count), ARG_INTEGER("axis", (problem).axis), \
       ARG("output", (problem).output))

static int setup(void **state) {
  if (rig_setup(state) != 0) return -1;
  Rig *rig = *state;
  Suite *suite = NEW(rig->arena, Suite);
  *suite = (Suite){rig, NULL, {1}};
  *state = suite; // The teardown runs even if the build fails.
  tilecast_bundle *bundle = rig_build_file(rig, rig_source_path(rig, "specs/concat.yaml"));
  ASSERT_OK(tilecast_prepare(bundle));
  suite->kernel = rig_kernel(bundle, "concat");
  return 0;
}

static int teardown(void **state) {
  *state = ((Suite *)*state)->rig;
  return rig_teardown(state);
}

static void fill_inputs(Suite *suite, Problem problem) {
  for (uint32_t item = 0; item < problem.count; item++)
    for (int64_t i = 0; i < problem.inputs[item]->count; i++)
      tensor_set_bits(problem.inputs[item], i, (int64_t)random_bits(&suite->random));
}

// The oracle: for each index of the axes before the joined one, the output holds every input's part in turn.
static void check_output(Problem problem, const char *label) {
  int axis = problem.axis < 0 ? problem.axis + problem.output->view.ndim : problem.axis;
  int64_t rows = 1, next = 0;
  for (int i = 0; i < axis; i++)
    rows *= problem.output->shape[i];
  for (int64_t row = 0; row < rows; row++)
    for (uint32_t item = 0; item < problem.count; item++) {
      int64_t width = problem.inputs[item]->count / rows;
      for (int64_t i = row * width; i < (row + 1) * width; i++)
        if (tensor_get_bits(problem.output, next++) != tensor_get_bits(problem.inputs[item], i))
          FAIL("%s: element %lld of input %u is not in its place", label, (long long)i, item);
    }
  assert_int_equal(next, problem.output->count);
}

static bool one_in(Suite *suite, int64_t count) {
  return random_between(&suite->random, 1, count) == 1;
}

// With `odd`, axes may be padded, reversed and laid out from the first instead of the last.
static Tensor *place_randomly(Suite *suite, TensorLayout layout, bool odd, bool shifted) {
  bool transposed = odd && one_in(suite, 6);
  int64_t step = 1;
  for (int i = 0; i < layout.rank; i++) {
    int axis = transposed ? i : layout.rank - 1 - i;
    if (odd && one_in(suite, i ? 4 : 12)) step += random_between(&suite->random, 1, 2) * (one_in(suite, 2) ? 1 : step);
    layout.strides[axis] = odd && one_in(suite, 10) ? -step : step;
    step *= layout.shape[axis] ? layout.shape[axis] : 1;
  }
  layout.offset = shifted ? random_between(&suite->random, 0, 15) : 0;
  return rig_tensor(suite->rig, layout);
}

static Problem random_problem(Suite *suite) {
  static const DType dtypes[] = {DTYPE_U8, DTYPE_BF16, DTYPE_F32, DTYPE_I64};
  Random *random = &suite->random;
  TensorLayout layout = {dtypes[random_between(random, 0, 3)], (int)random_between(random, 1, 4)};
  int axis = (int)random_between(random, 0, layout.rank - 1);
  Problem problem = {.count = (uint32_t)random_between(random, 1, MOST_RANDOM_INPUTS)};
  problem.axis = one_in(suite, 2) ? axis : axis - layout.rank;
  problem.inputs = NEW_ARRAY(suite->rig->arena, Tensor *, problem.count);

  int64_t room = MOST_RANDOM_ELEMENTS / problem.count, joined = 0;
  for (int i = 0; i < layout.rank; i++) {
    layout.shape[i] = 1;
    if (i == axis) continue;
    int64_t longest = one_in(suite, 2) && room > 4 ? 4 : room / 3 + 1;
    layout.shape[i] = random_between(random, 1, longest);
    room /= layout.shape[i];
  }
  bool odd = one_in(suite, 2);
  bool shifted = one_in(suite, 2);
  int64_t multiple = room >= 16 && one_in(suite, 2) ? 16 : 1;
  for (uint32_t item = 0; item < problem.count; item++) {
    joined += layout.shape[axis] = one_in(suite, 8) ? 0 : random_between(random, 1, room / multiple) * multiple;
    problem.inputs[item] = place_randomly(suite, layout, odd && one_in(suite, 2), shifted);
  }
  layout.shape[axis] = joined;
  problem.output = place_randomly(suite, layout, odd && one_in(suite, 2), shifted && one_in(suite, 2));
  fill_inputs(suite, problem);
  return problem;
}

static void random_layouts_in_every_variant(void **state) {
  static const char *const names[] = {"equal_sizes_2", "equal_sizes_8", "interleave", "interleave_groups",
                                      "short_rows",    "long_rows",     "unequal",    "strided"};
  Suite *suite = *state;
  int runs[COUNT_OF(names)] = {0};
  for (int call = 0; call < RANDOM_CALLS; call++) {
    Problem problem = random_problem(suite);
    Strings variants = rig_variants(suite->rig, suite->kernel, ARGUMENTS_OF(problem));
    FOR_EACH (variant, variants) {
      ASSERT_OK(rig_launch(suite->rig, suite->kernel, *variant, ARGUMENTS_OF(problem)));
      check_output(problem, *variant);
      for (size_t i = 0; i < COUNT_OF(names); i++)
        runs[i] += strcmp(names[i], *variant) == 0;
    }
    rig_free_tensors(suite->rig);
  }
  for (size_t i = 0; i < COUNT_OF(names); i++)
    if (runs[i] < 5) FAIL("only %d calls reached %s", runs[i], names[i]);
}

static Problem ragged_problem(Suite *suite, uint32_t count, int64_t rows) {
  Problem problem = {NEW_ARRAY(suite->rig->arena, Tensor *, count), count, 1};
  int64_t joined = 0;
  for (uint32_t item = 0; item < count; item++) {
    problem.inputs[item] = TENSOR(suite->rig, DTYPE_BF16, rows, (item + 3) % 7);
    joined += problem.inputs[item]->shape[1];
  }
  problem.output = TENSOR(suite->rig, DTYPE_BF16, rows, joined);
  fill_inputs(suite, problem);
  return problem;
}

static DeviceGraph *capture(Suite *suite, Problem problem, void *stream) {
  tilecast_call call = rig_call(suite->rig, suite->kernel, NULL, ARGUMENTS_OF(problem));
  call.stream = stream;
  DeviceGraph *graph;
  ASSERT_OK(device_capture_begin(suite->rig->device, stream));
  ASSERT_OK(tilecast_launch(suite->kernel, &call));
  ASSERT_OK(device_capture_end(suite->rig->device, stream, &graph));
  // The graph must not depend on the caller's descriptions any longer.
  memset((void *)call.arguments[0].tensor, 0, problem.count * sizeof(tilecast_tensor));
  return graph;
}

static void check_graph(Suite *suite, uint32_t count, size_t launches) {
  Rig *rig = suite->rig;
  Problem problem = ragged_problem(suite, count, 3);
  Problem other = ragged_problem(suite, count + 1, 2);
  void *stream;
  ASSERT_OK(device_stream_create(rig->device, &stream));
  DeviceGraph *graph = capture(suite, problem, stream);
  size_t kernels, others;
  device_graph_nodes(graph, &kernels, &others);
  assert_int_equal(kernels, launches);
  assert_int_equal(others, 0);

  tensor_upload(rig, problem.output);
  for (int replay = 0; replay < 2; replay++) {
    ASSERT_OK(rig_launch(rig, suite->kernel, NULL, ARGUMENTS_OF(other)));
    check_output(other, "the call between replays");
    fill_inputs(suite, problem);
    for (uint32_t item = 0; item < count; item++)
      tensor_upload(rig, problem.inputs[item]);
    ASSERT_OK(device_graph_launch(rig->device, graph, stream));
    tensor_download(rig, problem.output, true, "output");
    check_output(problem, "the replay");
  }
  device_graph_destroy(rig->device, graph);
  device_stream_destroy(rig->device, stream);
  rig_free_tensors(rig);
}

static void graphs_hold_only_kernels_and_replay(void **state) {
  rig_need_gpu(((Suite *)*state)->rig);
  check_graph(*state, 2, 1);
  check_graph(*state, 33, 1);
  check_graph(*state, 5000, 5);
}

// `rig_launch` fails if a refused call wrote anything.
static void check_refused(Suite *suite, Problem problem, const char *message) {
  ASSERT_REFUSED(rig_launch(suite->rig, suite->kernel, NULL, ARGUMENTS_OF(problem)), TILECAST_ERROR_ARGUMENT, message);
}

static void bad_calls_write_nothing(void **state) {
  Suite *suite = *state;
  Rig *rig = suite->rig;
  Problem good = ragged_problem(suite, 1100, 2);
  Tensor **last = &good.inputs[good.count - 1];
  int64_t width = (*last)->shape[1];
  check_refused(suite, (Problem){good.inputs, 0, 1, good.output}, "empty");
  check_refused(suite, (Problem){good.inputs, good.count, 2, good.output}, "axis 2 is out of range");
  check_refused(suite, (Problem){good.inputs, good.count, -3, good.output}, "axis -3 is out of range");
  check_refused(suite, (Problem){good.inputs, 5, 1, TENSOR(rig, DTYPE_BF16, 1)}, "'output' must have shape [2, 18]");
  *last = TENSOR(rig, DTYPE_F16, 2, width);
  check_refused(suite, good, "inputs[1099]");
  *last = TENSOR(rig, DTYPE_BF16, 3, width);
  check_refused(suite, good, "input 1099 has size 3 on axis 0, but input 0 has size 2");
  *last = TENSOR(rig, DTYPE_BF16, 2, width);
  (*last)->view.data = (uint16_t *)good.output->view.data + good.output->count - 1;
  check_refused(suite, good, "the output overlaps input 1099");
  rig_free_tensors(rig);
}

// Inputs of bf16 [rows, width], joined along their last axis. Queries need no memory.
static const char *choice_for(Suite *suite, int64_t rows, const int64_t *widths, uint32_t count) {
  tilecast_tensor *tensors = NEW_ARRAY(suite->rig->arena, tilecast_tensor, count);
  for (uint32_t item = 0; item < count; item++) {
    int64_t *shape = arena_copy(suite->rig->arena, (int64_t[]){rows, widths[item]}, 2 * sizeof *shape);
    tensors[item] =
        (tilecast_tensor){NULL, device_info(suite->rig->device)->location, 2, {TILECAST_BFLOAT, 16, 1}, shape};
  }
  tilecast_value values[] = {tilecast_list_value(tensors, count), tilecast_integer_value(1)};
  tilecast_choice choice = {sizeof choice};
  ASSERT_OK(tilecast_choose(suite->kernel, &(tilecast_call){sizeof(tilecast_call), values, COUNT_OF(values)}, &choice));
  return choice.variant;
}

#define CHOICE(suite, rows, ...) choice_for(suite, rows, (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))

static void each_kind_of_call_takes_its_variant(void **state) {
  assert_string_equal(CHOICE(*state, 64, 8, 16, 24), "equal_sizes_2");
  assert_string_equal(CHOICE(*state, 128, 1001, 1002, 1003), "equal_sizes_8");
  int64_t features[100];
  for (size_t i = 0; i < COUNT_OF(features); i++)
    features[i] = 1 + (int64_t)i % 7;
  assert_string_equal(choice_for(*state, 1 << 16, features, COUNT_OF(features)), "interleave_groups");
  assert_string_equal(CHOICE(*state, 1 << 23, 1, 2, 3, 5), "interleave");
  assert_string_equal(CHOICE(*state, 1 << 20, 128, 64), "short_rows");
  assert_string_equal(CHOICE(*state, 1 << 8, 40097, 40099), "long_rows");
  assert_string_equal(CHOICE(*state, 1, 1LL << 32, 1024, 1024), "unequal");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_layouts_in_every_variant),
      cmocka_unit_test(graphs_hold_only_kernels_and_replay),
      cmocka_unit_test(bad_calls_write_nothing),
      cmocka_unit_test(each_kind_of_call_takes_its_variant),
  };
  return cmocka_run_group_tests(tests, setup, teardown);
}
