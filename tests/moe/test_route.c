// moe_route against the fp64 oracle: every variant, for every kind of router, row and bias.
#include <math.h>
#include <string.h>

#include "calls.h"

enum { TOKENS = 2 * ROW_KINDS + 3 };

static const RouteConfig CONFIGS[] = {
    {"minimax", {256, 8, SIGMOID, .has_bias = true}},
    {"deepseek_v3",
     {256, 8, SIGMOID, .has_bias = true, .groups = 8, .topk_groups = 4, .shared_experts = 1, .epsilon = 1e-20},
     .narrow_logits = true,
     .narrow_bias = true},
    {"deepseek_v41", {384, 6, SQRT_SOFTPLUS, .has_bias = true, .epsilon = 1e-20}},
    {"vision", {128, 6, SQRT_SOFTPLUS, .has_bias = true, .shared_experts = 1}, .engine_options = true},
    {"glm", {160, 8, SIGMOID, .has_bias = true}, .wide_ids = true},
    {"step", {288, 8, SIGMOID, .has_bias = true}},
    {"qwen35", {512, 10, SOFTMAX}},
    {"qwen3", {128, 8, SOFTMAX}, .narrow_logits = true},
    {"mixtral", {8, 2, SOFTMAX, .keep_raw = true}},
    {"llama4", {16, 1, SIGMOID, .keep_raw = true, .shared_experts = 3}, .half_logits = true},
    {"deepseek_v2", {160, 6, SOFTMAX, .keep_raw = true, .groups = 8, .topk_groups = 3}, .narrow_logits = true},
    {"odd_groups", {60, 12, SOFTMAX, .has_bias = true, .groups = 5, .topk_groups = 1}},
    {"pairs", {64, 5, SQRT_SOFTPLUS, .has_bias = true, .keep_raw = true, .groups = 32, .topk_groups = 3}},
    {"many_groups", {80, 4, SIGMOID, .groups = 40, .topk_groups = 2}},
    {"groups_of_one", {8, 3, SIGMOID, .has_bias = true, .groups = 8, .topk_groups = 2}},
    {"every_group_kept", {24, 4, SOFTMAX, .has_bias = true, .groups = 3, .topk_groups = 3}},
    {"largest", {1024, 32, SOFTMAX, .shared_experts = 2, .epsilon = 0.5}, .half_logits = true},
    {"all_chosen", {31, 31, SIGMOID}},
    {"few_biased", {8, 3, SOFTMAX, .has_bias = true, .shared_experts = 1}, .wide_ids = true, .engine_options = true},
    {"smallest", {1, 1, SOFTMAX}},
    {"hash", {256, 6, SQRT_SOFTPLUS, .hash = true, .shared_experts = 1}},
    {"hash_softmax", {37, 3, SOFTMAX, .hash = true, .has_bias = true}, .narrow_logits = true},
};
static const RouteConfig *const MINIMAX = &CONFIGS[0];

static const tilecast_kernel *build_router(Rig *rig, const RouteConfig *config, const char *sweep) {
  // A sweep of its own keeps the shipped tunings out.
  if (!*sweep) sweep = "dependent: false";
  const char *spec = "kernels: {route: {op: moe_route, with: {%s}, sweep: {%s}}}";
  return rig_kernel(rig_build(rig, spec, route_constants(rig, config), sweep), "route");
}

// Every variant that can take the call must satisfy the oracle, and all must give the same bits.
static void check_variants(Rig *rig, const tilecast_kernel *kernel, RouteCall call) {
  Strings variants = rig_variants(rig, kernel, ARGS(ROUTE_ARGUMENTS(call)));
  assert_true(variants.count >= (call.config->router.groups > 32 ? 1 : 2));
  uint64_t first = 0;
  for (int index = 0; index < (int)variants.count; index++) {
    ASSERT_OK(rig_launch(rig, kernel, variants.items[index], ARGS(ROUTE_ARGUMENTS(call))));
    uint64_t bits = fingerprint(call.ids) + fingerprint(call.weights);
    if (index == 0) first = bits;
    if (index == 0 || bits != first) check_routes(&call, variants.items[index]);
    if (bits != first) FAIL("%s: %s and %s differ", call.config->name, variants.items[0], variants.items[index]);
  }
  rig_free_tensors(rig);
}

static void check_router(Rig *rig, const RouteConfig *config, const char *sweep) {
  const tilecast_kernel *kernel = build_router(rig, config, sweep);
  // The variant for few experts takes only larger batches.
  int64_t tokens = rig->on_gpu || config->router.experts <= 16 ? 291 : TOKENS;
  for (BiasKind bias = 0; bias < (config->router.has_bias ? BIAS_KINDS : 1); bias++)
    check_variants(rig, kernel, make_route_call(rig, config, tokens, bias, false));
  RouteCall awkward = make_route_call(rig, config, tokens - 1, BIAS_SMALL, true);
  pad_some_rows(rig, &awkward);
  check_variants(rig, kernel, awkward);
  RouteCall padded = make_route_call(rig, config, tokens, BIAS_ZERO, false);
  pad_some_rows(rig, &padded);
  check_variants(rig, kernel, padded);
  check_variants(rig, kernel, make_route_call(rig, config, 0, BIAS_SMALL, false));
}

static void every_router_agrees_with_the_oracle(void **state) {
  for (int index = 0; index < (int)COUNT_OF(CONFIGS); index++)
    check_router(*state, &CONFIGS[index], "");
}

static void the_other_sweep_values_agree_too(void **state) {
  const RouteConfig biased = {"biased", {288, 8, SIGMOID, .has_bias = true}};
  const RouteConfig plain = {"plain", {60, 4, SOFTMAX, .groups = 3, .topk_groups = 2}};
  check_router(*state, &biased, "expect_ties: true, warps: 1");
  check_router(*state, &plain, "expect_ties: false, rows: 8, dependent: true");
}

static const char *chosen_variant(Rig *rig, const tilecast_kernel *kernel, int64_t tokens, int64_t offset) {
  Tensor *logits = rig_tensor(rig, (TensorLayout){DTYPE_F32, 2, {tokens, 256}, .offset = offset});
  Tensor *bias = TENSOR(rig, DTYPE_F32, 256);
  return rig_variants(rig, kernel, ARGS(ARG("logits", logits), ARG("bias", bias))).items[0];
}

static void large_batches_are_right_on_both_sides_of_each_guard(void **state) {
  Rig *rig = *state;
  const tilecast_kernel *kernel = build_router(rig, MINIMAX, "");
  const struct {
    int64_t tokens;
    const char *variant;
  } sides[] = {{1024, "decode"}, {1025, "batch"}, {6144, "batch"}, {6145, "prefill"}};
  assert_string_equal(chosen_variant(rig, kernel, 1, 1), "unaligned");
  for (int side = 0; side < (int)COUNT_OF(sides); side++) {
    assert_string_equal(chosen_variant(rig, kernel, sides[side].tokens, 0), sides[side].variant);
    RouteCall call = make_route_call(rig, MINIMAX, sides[side].tokens, BIAS_LARGE, false);
    ASSERT_OK(rig_launch(rig, kernel, NULL, ARGS(ROUTE_ARGUMENTS(call))));
    check_routes(&call, sides[side].variant);
    rig_free_tensors(rig);
  }
}

static void few_experts_take_a_thread_each_in_larger_batches(void **state) {
  Rig *rig = *state;
  const RouteConfig config = {"mixtral", {8, 2, SOFTMAX}, .narrow_logits = true};
  const tilecast_kernel *kernel = build_router(rig, &config, "");
  for (int64_t tokens = 127; tokens <= 128; tokens++) {
    RouteCall call = make_route_call(rig, &config, tokens, BIAS_ZERO, false);
    const char *chosen = rig_variants(rig, kernel, ARGS(ROUTE_ARGUMENTS(call))).items[0];
    assert_string_equal(chosen, tokens == 128 ? "few_experts" : "decode");
    check_variants(rig, kernel, call);
  }
  RouteCall call = make_route_call(rig, &config, 128, BIAS_ZERO, false);
  call.ids = rig_tensor(rig, (TensorLayout){DTYPE_I32, 2, {128, 2}, .offset = 1});
  assert_string_equal(rig_variants(rig, kernel, ARGS(ROUTE_ARGUMENTS(call))).items[0], "decode");
  check_variants(rig, kernel, call);
}

static void each_target_gives_the_same_bits(void **state) {
  Rig *rig = *state;
  const char *own_target = rig->target, *targets[] = {own_target, "sm_80"};
  const tilecast_kernel *kernels[2];
  for (int side = 0; side < 2; side++) {
    rig->target = targets[side];
    kernels[side] = build_router(rig, MINIMAX, "");
  }
  rig->target = own_target;
  uint64_t bits[2];
  RouteCall call = make_route_call(rig, MINIMAX, rig->on_gpu ? 16384 : TOKENS, BIAS_SMALL, false);
  for (int side = 0; side < 2; side++) {
    ASSERT_OK(rig_launch(rig, kernels[side], NULL, ARGS(ROUTE_ARGUMENTS(call))));
    check_routes(&call, targets[side]);
    bits[side] = fingerprint(call.ids) + fingerprint(call.weights);
  }
  assert_int_equal(bits[0], bits[1]);
}

// Only the kernels see the distant rows: a tensor of the rig's would copy all the gaps to and from the host.
static void check_distant_rows(Rig *rig, RouteConfig config, int64_t tokens, int64_t stride) {
  const int64_t strides[] = {stride, 1};
  const int64_t row_bytes = config.router.experts * (int64_t)sizeof(float);
  RouteCall call = make_route_call(rig, &config, tokens, BIAS_SMALL, false);
  void *memory = NULL;
  ASSERT_OK(device_allocate(rig->device, (tokens - 1) * stride * sizeof(float) + row_bytes, &memory));
  for (int64_t token = 0; token < tokens; token++)
    ASSERT_OK(device_upload(rig->device, (float *)memory + token * stride,
                            tensor_at(call.logits, token * config.router.experts), row_bytes));
  call.logits->view.data = memory;
  call.logits->view.strides = strides;
  check_variants(rig, build_router(rig, &config, ""), call);
  device_free(rig->device, memory);
}

static void rows_may_lie_past_four_gigabytes(void **state) {
  rig_need_gpu(*state);
  check_distant_rows(*state, *MINIMAX, 10, 1 << 27);
  check_distant_rows(*state, (RouteConfig){"mixtral", {8, 2, SOFTMAX}}, 130, 1 << 23);
}

static void impossible_routers_are_refused(void **state) {
  Rig *rig = *state;
  const char *cases[][2] = {
      {"experts: 10, topk: 2, groups: 4", "do not form 4 equal groups"},
      {"experts: 16, topk: 5, groups: 4, topk_groups: 1", "only 4 experts can be chosen"},
      {"experts: 16, topk: 2, groups: 4, topk_groups: 5", "only 4 groups"},
      {"experts: 16, topk: 2, has_image_bias: true", "needs has_bias"},
      {"experts: 1025, topk: 2", "1024"},
  };
  for (int index = 0; index < (int)COUNT_OF(cases); index++) {
    const char *spec =
        arena_format(rig->arena, "kernels: {moe_route: {with: {scoring: sigmoid, %s}}}", cases[index][0]);
    const char *bundle = arena_format(rig->arena, "%s/refused.tcb", rig->folder);
    CommandResult result = RUN_TILECAST(rig, "build", rig_write(rig, "refused.yaml", spec), "-o", bundle);
    assert_int_equal(result.status, 1);
    ASSERT_CONTAINS(result.output, cases[index][1]);
  }
}

static void the_oracle_finds_planted_faults(void **state) {
  (void)state;
  const Router router = {4, 2, SIGMOID, .keep_raw = true};
  const double logits[] = {NAN, 0, -INFINITY, 0}, halves[] = {0.5, 0.5}, rough[] = {0.5, 0.50002};
  const double right[] = {1, 3}, swapped[] = {3, 1}, repeated[] = {1, 1}, with_nan[] = {1, 0};
  assert_null(judge_route(&router, &(RoutedRow){logits, .scale = 1, .ids = right, .weights = halves}));
  assert_non_null(judge_route(&router, &(RoutedRow){logits, .scale = 1, .ids = right, .weights = rough}));
  assert_non_null(judge_route(&router, &(RoutedRow){logits, .scale = 1, .ids = swapped, .weights = halves}));
  assert_non_null(judge_route(&router, &(RoutedRow){logits, .scale = 1, .ids = repeated, .weights = halves}));
  assert_non_null(judge_route(&router, &(RoutedRow){logits, .scale = 1, .ids = with_nan, .weights = halves}));
}

int main(int count, char **arguments) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_oracle_finds_planted_faults),
      cmocka_unit_test(every_router_agrees_with_the_oracle),
      cmocka_unit_test(the_other_sweep_values_agree_too),
      cmocka_unit_test(large_batches_are_right_on_both_sides_of_each_guard),
      cmocka_unit_test(few_experts_take_a_thread_each_in_larger_batches),
      cmocka_unit_test(each_target_gives_the_same_bits),
      cmocka_unit_test(rows_may_lie_past_four_gigabytes),
      cmocka_unit_test(impossible_routers_are_refused),
  };
  if (count > 1) cmocka_set_test_filter(arguments[1]);
  return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
