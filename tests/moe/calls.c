// Makes inputs for the MoE operators, and holds their results against the oracles.
#include "calls.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { VOCAB = 50, LANE_RUN = 8 };

static const char *yes_or_no(bool value) {
  return value ? "true" : "false";
}

const char *route_constants(Rig *rig, const RouteConfig *config) {
  static const char *const scorings[] = {"softmax", "sigmoid", "sqrt_softplus"};
  const Router *router = &config->router;
  const char *dtype = config->half_logits ? "f16" : "f32";
  return arena_format(rig->arena,
                      "experts: %d, topk: %d, scoring: %s, has_bias: %s, groups: %d, topk_groups: %d, renormalize: %s, "
                      "epsilon: %g, shared_experts: %d, hash: %s, dtype: %s, bias_dtype: %s, id_dtype: %s%s",
                      router->experts, router->topk, scorings[router->scoring], yes_or_no(router->has_bias),
                      router->groups ? router->groups : 1, router->groups ? router->topk_groups : 1,
                      yes_or_no(!router->keep_raw), router->epsilon, router->shared_experts, yes_or_no(router->hash),
                      config->narrow_logits ? "bf16" : dtype, config->narrow_bias ? "bf16" : "f32",
                      config->wide_ids ? "i64" : "i32", router->hash ? ", token_ids_dtype: i64, table_dtype: i64" : "");
}

static double special_value(Random *random) {
  static const double values[] = {NAN, -NAN, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX, 0.0, -0.0, 1e-40, -20, 100};
  return values[random_between(random, 0, COUNT_OF(values) - 1)];
}

static double logit_of_kind(Random *random, RowKind kind, int expert, double blank) {
  double normal = random_normal(random);
  switch (kind) {
  case ROW_TIES: return trunc(normal); // Zeros of both signs too.
  case ROW_ROUNDED: return round(normal * 16) / 16;
  case ROW_LOW: return normal - 40;
  case ROW_WIDE: return normal * 30;
  case ROW_ONE_LANE: return normal + (expert / LANE_RUN == 1 ? 6 : -3);
  case ROW_BROKEN: return random_uniform(random) < 0.2 ? special_value(random) : normal;
  case ROW_BLANK: return random_uniform(random) < 0.01 ? special_value(random) : blank;
  default: return normal;
  }
}

static double bias_of_kind(Random *random, BiasKind kind) {
  double small = random_normal(random) / 10;
  if (kind == BIAS_ZERO) return 0;
  if (kind == BIAS_LARGE) return 12 + small;
  if (kind == BIAS_SMALL) return small;
  // Every key is negative, so that a dropped group must not count as zero.
  double draw = random_uniform(random);
  return draw < 0.1 ? (draw < 0.05 ? NAN : -INFINITY) : small - 1.5;
}

static Tensor *matrix(Rig *rig, DType dtype, int64_t rows, int64_t columns, bool awkward) {
  return rig_tensor(rig, (TensorLayout){dtype, 2, {rows, columns}, {columns + 3 * (int64_t)awkward, 1}, awkward});
}

static void make_hash_inputs(Rig *rig, RouteCall *call, Random *random, bool awkward) {
  const Router *router = &call->config->router;
  const int64_t beyond_32_bits = (int64_t)1 << 32;
  call->token_ids = TENSOR(rig, DTYPE_I64, call->tokens);
  call->table = matrix(rig, DTYPE_I64, VOCAB, router->topk, awkward);
  for (int64_t token = 0; token < call->tokens; token++)
    tensor_set_bits(call->token_ids, token,
                    random_between(random, -2, VOCAB + 1) + (token % 13 == 12) * beyond_32_bits);
  for (int64_t entry = 0; entry < call->table->count; entry++)
    tensor_set_bits(call->table, entry,
                    random_between(random, -2, router->experts) + (entry % 17 == 16) * beyond_32_bits);
}

RouteCall make_route_call(Rig *rig, const RouteConfig *config, int64_t tokens, BiasKind bias, bool awkward) {
  const Router *router = &config->router;
  Random random = {(uint64_t)(tokens * BIAS_KINDS + bias)};
  DType dtype = config->half_logits ? DTYPE_F16 : DTYPE_F32;
  RouteCall call = {config, tokens};
  call.logits = matrix(rig, config->narrow_logits ? DTYPE_BF16 : dtype, tokens, router->experts, awkward);
  call.weights = matrix(rig, DTYPE_F32, tokens, router->topk + router->shared_experts, awkward);
  call.ids = matrix(rig, config->wide_ids ? DTYPE_I64 : DTYPE_I32, tokens, call.weights->shape[1], awkward);
  for (int64_t token = 0; token < tokens; token++) {
    double blank = token / ROW_KINDS % 2 ? special_value(&random) : NAN;
    for (int expert = 0; expert < router->experts; expert++)
      tensor_set(call.logits, token * router->experts + expert,
                 logit_of_kind(&random, token % ROW_KINDS, expert, blank));
  }
  if (router->has_bias) {
    call.bias = rig_tensor(
        rig, (TensorLayout){config->narrow_bias ? DTYPE_BF16 : DTYPE_F32, 1, {router->experts}, .offset = awkward});
    for (int expert = 0; expert < router->experts; expert++) tensor_set(call.bias, expert, bias_of_kind(&random, bias));
  }
  if (router->hash) make_hash_inputs(rig, &call, &random, awkward);
  return call;
}

void pad_some_rows(Rig *rig, RouteCall *call) {
  call->valid_tokens = TENSOR(rig, DTYPE_I32, 1);
  call->is_padding = TENSOR(rig, DTYPE_BOOL, call->tokens);
  tensor_set_bits(call->valid_tokens, 0, call->tokens - call->tokens / 4);
  for (int64_t token = 0; token < call->tokens; token++) tensor_set_bits(call->is_padding, token, token % 5 == 2);
}

static const double *read_values(const Tensor *tensor, int64_t first, int64_t count, double *values) {
  if (!tensor) return NULL;
  for (int64_t index = 0; index < count; index++) values[index] = tensor_get(tensor, first + index);
  return values;
}

static bool is_padded(const RouteCall *call, int64_t token) {
  return (call->valid_tokens && token >= tensor_get_bits(call->valid_tokens, 0)) ||
         (call->is_padding && tensor_get_bits(call->is_padding, token)) ||
         (call->token_ids && (uint64_t)tensor_get_bits(call->token_ids, token) >= VOCAB);
}

void check_routes(const RouteCall *call, const char *variant) {
  const Router *router = &call->config->router;
  int64_t width = call->ids->shape[1];
  double logits[MOST_EXPERTS], bias[MOST_EXPERTS], entries[MOST_EXPERTS], ids[MOST_EXPERTS], weights[MOST_EXPERTS];
  RoutedRow row = {
      .bias = read_values(call->bias, 0, router->experts, bias), .scale = ROUTE_SCALE, .shared_weight = SHARED_WEIGHT};
  for (int64_t token = 0; token < call->tokens; token++) {
    row.padding = is_padded(call, token);
    row.logits = read_values(call->logits, token * router->experts, router->experts, logits);
    row.ids = read_values(call->ids, token * width, width, ids);
    row.weights = read_values(call->weights, token * width, width, weights);
    if (router->hash && !row.padding)
      row.entries =
          read_values(call->table, tensor_get_bits(call->token_ids, token) * router->topk, router->topk, entries);
    const char *fault = judge_route(router, &row);
    if (fault)
      FAIL("%s, variant %s, row %ld of %ld: %s", call->config->name, variant, (long)token, (long)call->tokens, fault);
  }
}

AlignCall make_align_call(Rig *rig, Tensor *ids, AlignProblem problem, bool with_map) {
  problem.id_count = ids->count;
  problem.capacity += worst_capacity(&problem);
  AlignCall call = {problem, ids};
  call.sorted_ids = rig_tensor(rig, (TensorLayout){DTYPE_I32, 1, {problem.capacity}, .offset = problem.block % 2});
  call.expert_ids = TENSOR(rig, DTYPE_I32, (problem.capacity + problem.block - 1) / problem.block);
  call.padded_count = TENSOR(rig, DTYPE_I32, 1);
  if (with_map) {
    Random random = {(uint64_t)ids->count};
    call.expert_map = TENSOR(rig, DTYPE_I32, problem.experts);
    for (int64_t expert = 0; expert < problem.experts; expert++)
      tensor_set_bits(call.expert_map, expert, random_between(&random, -2, problem.experts + 1));
  }
  return call;
}

static void check_equal(const AlignCall *call, const char *variant, const char *name, const Tensor *found,
                        const double *expected) {
  for (int64_t index = 0; index < found->count; index++)
    if (tensor_get(found, index) != expected[index])
      FAIL("variant %s, %ld ids, %ld experts, block %ld: %s[%ld] is %.0f, not %.0f", variant, (long)call->ids->count,
           (long)call->problem.experts, (long)call->problem.block, name, (long)index, tensor_get(found, index),
           expected[index]);
}

void check_alignment(const AlignCall *call, const char *variant) {
  AlignProblem problem = call->problem;
  double *ids = test_calloc((size_t)(problem.id_count + problem.experts + 2 * problem.capacity), sizeof *ids);
  double *expert_map = ids + problem.id_count, *sorted_ids = expert_map + problem.experts;
  double *expert_ids = sorted_ids + problem.capacity;
  problem.ids = read_values(call->ids, 0, problem.id_count, ids);
  problem.expert_map = read_values(call->expert_map, 0, problem.experts, expert_map);
  double padded_count = (double)expected_alignment(&problem, sorted_ids, expert_ids);
  check_equal(call, variant, "padded_count", call->padded_count, &padded_count);
  check_equal(call, variant, "sorted_ids", call->sorted_ids, sorted_ids);
  check_equal(call, variant, "expert_ids", call->expert_ids, expert_ids);
  test_free(ids);
}

uint64_t fingerprint(const Tensor *tensor) {
  Random mixer = {0};
  for (int64_t index = 0; index < tensor->count; index++)
    mixer.state = random_bits(&mixer) ^ (uint64_t)tensor_get_bits(tensor, index);
  return mixer.state;
}
