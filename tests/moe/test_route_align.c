// moe_route_align against the oracles of its three parts.
#include <math.h>

#include "calls.h"

enum { WIDTH = 3 * FP8_GROUP };

typedef struct {
  RouteConfig routing;
  bool vllm, quantize, power_of_two;
  const tilecast_kernel *kernel;
} Fusion;

typedef struct {
  RouteCall route;
  AlignCall align;
  Tensor *hidden, *hidden_fp8, *hidden_scales;
} FusedCall;

#define FUSED_ARGUMENTS(call)                                                                      \
  ARGS(ROUTE_ARGUMENTS((call).route), ALIGN_ARGUMENTS((call).align), ARG("hidden", (call).hidden), \
       ARG("hidden_fp8", (call).hidden_fp8), ARG("hidden_scales", (call).hidden_scales))

static const Fusion MINIMAX = {{"minimax", {256, 8, SIGMOID, .has_bias = true}}, .quantize = true};

static Fusion build_fusion(Rig *rig, Fusion fusion) {
  const char *spec =
      "kernels: {both: {op: moe_route_align, with: {%s, convention: %s, quantize: %s, scale_format: %s}}}";
  tilecast_bundle *bundle = rig_build(rig, spec, route_constants(rig, &fusion.routing), fusion.vllm ? "vllm" : "sglang",
                                      fusion.quantize ? "true" : "false", fusion.power_of_two ? "ue8m0" : "f32");
  fusion.kernel = rig_kernel(bundle, "both");
  return fusion;
}

// The groups range from zeros, through sizes below the least amax, to large ones. The scales are column-major.
static void make_hidden(Rig *rig, FusedCall *call, int64_t tokens, bool awkward) {
  static const double sizes[] = {1, 0, 1e-12, 3e4, 0.01};
  Random random = {(uint64_t)tokens};
  call->hidden = rig_tensor(rig, (TensorLayout){DTYPE_BF16, 2, {tokens, WIDTH}, {WIDTH + 8, 1}, awkward});
  call->hidden_fp8 = rig_tensor(rig, (TensorLayout){DTYPE_E4M3, 2, {tokens, WIDTH}, .offset = awkward});
  call->hidden_scales = rig_tensor(rig, (TensorLayout){DTYPE_F32, 2, {tokens, WIDTH / FP8_GROUP}, {1, tokens + 2}});
  for (int64_t index = 0; index < call->hidden->count; index++) {
    double value = pow(random_normal(&random), 5) * sizes[index / FP8_GROUP % (int64_t)COUNT_OF(sizes)];
    tensor_set(call->hidden, index, index % 1000 == 999 ? NAN : value);
  }
}

static FusedCall make_call(Rig *rig, const Fusion *fusion, int64_t tokens, bool awkward) {
  const Router *router = &fusion->routing.router;
  FusedCall call = {make_route_call(rig, &fusion->routing, tokens, BIAS_SMALL, awkward)};
  if (tokens % 2) pad_some_rows(rig, &call.route);
  AlignProblem problem = {fusion->vllm, tokens % 3 == 0, router->experts + router->shared_experts, tokens % 2 ? 3 : 16};
  call.align = make_align_call(rig, call.route.ids, problem, fusion->vllm);
  if (fusion->quantize) make_hidden(rig, &call, tokens, awkward);
  return call;
}

static void check_quantisation(const Fusion *fusion, const FusedCall *call, const char *variant) {
  for (int64_t group = 0; group < call->hidden_scales->count; group++) {
    double values[FP8_GROUP], expected[FP8_GROUP];
    for (int column = 0; column < FP8_GROUP; column++)
      values[column] = tensor_get(call->hidden, group * FP8_GROUP + column);
    if (expected_fp8(values, fusion->power_of_two, expected) != tensor_get(call->hidden_scales, group))
      FAIL("variant %s: the scale of group %ld is wrong", variant, (long)group);
    for (int column = 0; column < FP8_GROUP; column++) {
      double found = tensor_get(call->hidden_fp8, group * FP8_GROUP + column);
      if (isnan(expected[column]) ? !isnan(found) : found != expected[column])
        FAIL("variant %s: column %d of group %ld is not %g", variant, column, (long)group, expected[column]);
    }
  }
}

// Runs the first `most` variants that can take the call, and gives the name of the first.
static const char *check_variants(Rig *rig, const Fusion *fusion, int64_t tokens, bool awkward, int most) {
  FusedCall call = make_call(rig, fusion, tokens, awkward);
  Strings variants = rig_variants(rig, fusion->kernel, FUSED_ARGUMENTS(call));
  assert_true(variants.count >= 2);
  uint64_t first = 0;
  for (int index = 0; index < (int)variants.count && index < most; index++) {
    ASSERT_OK(rig_launch(rig, fusion->kernel, variants.items[index], FUSED_ARGUMENTS(call)));
    check_routes(&call.route, variants.items[index]);
    check_alignment(&call.align, variants.items[index]);
    if (fusion->quantize) check_quantisation(fusion, &call, variants.items[index]);
    if (index == 0) first = fingerprint(call.route.weights);
    assert_int_equal(fingerprint(call.route.weights), first);
  }
  rig_free_tensors(rig);
  return variants.items[0];
}

static void every_variant_agrees_with_the_oracles(void **state) {
  Rig *rig = *state;
  const Fusion fusions[] = {
      {{"grouped",
        {64, 6, SIGMOID, .has_bias = true, .groups = 4, .topk_groups = 2, .shared_experts = 1},
        .wide_ids = true,
        .engine_options = true},
       .vllm = true,
       .quantize = true,
       .power_of_two = true},
      {{"hash", {24, 3, SQRT_SOFTPLUS, .hash = true}, .narrow_logits = true}},
  };
  const int64_t batches[] = {0, 1, 6, 29};
  for (int index = 0; index < (int)COUNT_OF(fusions); index++) {
    Fusion fusion = build_fusion(rig, fusions[index]);
    for (int batch = 0; batch < (int)COUNT_OF(batches); batch++)
      check_variants(rig, &fusion, batches[batch], false, INT32_MAX);
    check_variants(rig, &fusion, 11, true, INT32_MAX);
  }
}

static void few_experts_are_routed_either_way(void **state) {
  Rig *rig = *state;
  Fusion fusion = build_fusion(rig, (Fusion){{"mixtral", {8, 2, SOFTMAX}}});
  for (int64_t tokens = 127; tokens <= 129; tokens++)
    check_variants(rig, &fusion, tokens, false, INT32_MAX);
}

static void both_sides_of_each_guard(void **state) {
  Rig *rig = *state;
  Fusion fusion = build_fusion(rig, MINIMAX);
  const int64_t limits[] = {4, 8, 16, 32, 128, 512, 2048, 4096};
  for (int index = 0; index < (int)COUNT_OF(limits) && (rig->on_gpu || limits[index] < 1024); index++)
    for (int side = 0; side < 2; side++)
      check_variants(rig, &fusion, limits[index] + side, false, rig->on_gpu ? INT32_MAX : 1);

  FusedCall call = make_call(rig, &fusion, 16, false);
  tilecast_call decode = rig_call(rig, fusion.kernel, NULL, FUSED_ARGUMENTS(call));
  tilecast_choice choice = {sizeof choice};
  ASSERT_OK(tilecast_choose(fusion.kernel, &decode, &choice));
  assert_int_equal(choice.launch_count, 1);
}

// `counted` calls moe_route and moe_align, and the second of those has a workspace.
static void a_graph_holds_the_launches_of_the_callees(void **state) {
  Rig *rig = *state;
  rig_need_gpu(rig);
  Fusion fusion = build_fusion(rig, (Fusion){{"mixtral", {8, 2, SOFTMAX}}});
  FusedCall fused = make_call(rig, &fusion, 30, false);
  ASSERT_OK(rig_launch(rig, fusion.kernel, "reference", FUSED_ARGUMENTS(fused)));
  tilecast_call call = rig_call(rig, fusion.kernel, "counted", FUSED_ARGUMENTS(fused));
  ASSERT_OK(tilecast_workspace_size(fusion.kernel, &call, &call.workspace_bytes));
  call.workspace = TENSOR(rig, DTYPE_U8, (int64_t)call.workspace_bytes)->view.data;

  DeviceGraph *graph;
  ASSERT_OK(device_stream_create(rig->device, &call.stream));
  ASSERT_OK(device_capture_begin(rig->device, call.stream));
  ASSERT_OK(tilecast_launch(fusion.kernel, &call));
  ASSERT_OK(device_capture_end(rig->device, call.stream, &graph));
  size_t kernels, others;
  device_graph_nodes(graph, &kernels, &others);
  assert_true(kernels == 3 && others == 0);

  Tensor *outputs[] = {fused.route.ids, fused.align.padded_count};
  for (size_t i = 0; i < COUNT_OF(outputs); i++) {
    tensor_set(outputs[i], 0, -7);
    tensor_upload(rig, outputs[i]);
  }
  ASSERT_OK(device_graph_launch(rig->device, graph, call.stream));
  for (size_t i = 0; i < COUNT_OF(outputs); i++)
    tensor_download(rig, outputs[i], true, "an output");
  check_routes(&fused.route, "the replay");
  check_alignment(&fused.align, "the replay");
  device_graph_destroy(rig->device, graph);
  device_stream_destroy(rig->device, call.stream);
  rig_free_tensors(rig);
}

int main(int count, char **arguments) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_variant_agrees_with_the_oracles),
      cmocka_unit_test(few_experts_are_routed_either_way),
      cmocka_unit_test(both_sides_of_each_guard),
      cmocka_unit_test(a_graph_holds_the_launches_of_the_callees),
  };
  if (count > 1) cmocka_set_test_filter(arguments[1]);
  return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
