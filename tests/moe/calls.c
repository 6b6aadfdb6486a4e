// Makes inputs for the MoE operators, and holds their results against the oracles.
#include "calls.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { VOCAB = 50, LANE_RUN = 8 };
static const int64_t BEYOND_32_BITS = (int64_t)1 << 32;

static const char *yes_or_no(bool value) {
  return value ? "true" : "false";
}

const char *route_constants(Rig *rig, const RouteConfig *config) {
  static const char *const scorings[] = {"softmax", "sigmoid", "sqrt_softplus"};
  const Router *router = &config->router;
  const char *dtype = config->half_logits ? "f16" : "f32";
  const char *options =
      ", has_image_bias: true, data_parallel: true, pack: true, token_ids_dtype: i64, rank_tokens_dtype: i64";
  return arena_format(rig->arena,
                      "experts: %d, topk: %d, scoring: %s, has_bias: %s, groups: %d, topk_groups: %d, renormalize: %s, "
                      "epsilon: %g, shared_experts: %d, hash: %s, dtype: %s, bias_dtype: %s, id_dtype: %s%s%s",
                      router->experts, router->topk, scorings[router->scoring], yes_or_no(router->has_bias),
                      router->groups ? router->groups : 1, router->groups ? router->topk_groups : 1,
                      yes_or_no(!router->keep_raw), router->epsilon, router->shared_experts, yes_or_no(router->hash),
                      config->narrow_logits ? "bf16" : dtype, config->narrow_bias ? "bf16" : "f32",
                      config->wide_ids ? "i64" : "i32", router->hash ? ", token_ids_dtype: i64, table_dtype: i64" : "",
                      config->engine_options ? options : "");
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
  if (draw < 0.05) return NAN;
  return draw < 0.1 ? -INFINITY : small - 1.5;
}

static Tensor *matrix(Rig *rig, DType dtype, int64_t rows, int64_t columns, bool awkward) {
  return rig_tensor(rig, (TensorLayout){dtype, 2, {rows, columns}, {columns + 3 * (int64_t)awkward, 1}, awkward});
}

static Tensor *make_bias(Rig *rig, const RouteConfig *config, Random *random, BiasKind kind, bool awkward) {
  DType dtype = config->narrow_bias ? DTYPE_BF16 : DTYPE_F32;
  Tensor *bias = rig_tensor(rig, (TensorLayout){dtype, 1, {config->router.experts}, .offset = awkward});
  for (int expert = 0; expert < config->router.experts; expert++)
    tensor_set(bias, expert, bias_of_kind(random, kind));
  return bias;
}

static void make_token_ids(Rig *rig, RouteCall *call, Random *random) {
  call->token_ids = TENSOR(rig, DTYPE_I64, call->tokens);
  for (int64_t token = 0; token < call->tokens; token++)
    tensor_set_bits(call->token_ids, token,
                    random_between(random, -2, VOCAB + 1) + (token % 13 == 12) * BEYOND_32_BITS);
}

static void make_hash_inputs(Rig *rig, RouteCall *call, Random *random, bool awkward) {
  const Router *router = &call->config->router;
  make_token_ids(rig, call, random);
  call->table = matrix(rig, DTYPE_I64, VOCAB, router->topk, awkward);
  for (int64_t entry = 0; entry < call->table->count; entry++)
    tensor_set_bits(call->table, entry,
                    random_between(random, -2, router->experts) + (entry % 17 == 16) * BEYOND_32_BITS);
}

// The ranks have most of their rows, more than all of them, and a negative number.
static void make_engine_options(Rig *rig, RouteCall *call, Random *random, bool awkward) {
  int64_t ranks = call->tokens % 3 ? 2 - call->tokens % 2 : 3;
  const int64_t counts[] = {call->tokens / ranks * 3 / 4, BEYOND_32_BITS, -1};
  make_token_ids(rig, call, random);
  call->image_bias = make_bias(rig, call->config, random, BIAS_SMALL, awkward);
  call->packed = matrix(rig, DTYPE_I32, call->tokens, call->ids->shape[1], awkward);
  call->rank_tokens = TENSOR(rig, DTYPE_I64, ranks);
  for (int64_t rank = 0; rank < ranks; rank++)
    tensor_set_bits(call->rank_tokens, rank, counts[rank]);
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
  if (router->has_bias) call.bias = make_bias(rig, config, &random, bias, awkward);
  if (config->engine_options) make_engine_options(rig, &call, &random, awkward);
  if (router->hash) make_hash_inputs(rig, &call, &random, awkward);
  return call;
}

void pad_some_rows(Rig *rig, RouteCall *call) {
  call->valid_tokens = TENSOR(rig, DTYPE_I32, 1);
  call->is_padding = TENSOR(rig, DTYPE_BOOL, call->tokens);
  tensor_set_bits(call->valid_tokens, 0, call->tokens - call->tokens / 4);
  for (int64_t token = 0; token < call->tokens; token++)
    tensor_set_bits(call->is_padding, token, token % 5 == 2);
}

static const double *read_values(const Tensor *tensor, int64_t first, int64_t count, double *values) {
  if (!tensor) return NULL;
  for (int64_t index = 0; index < count; index++)
    values[index] = tensor_get(tensor, first + index);
  return values;
}

static bool is_padded(const RouteCall *call, int64_t token) {
  int64_t rank_rows = call->rank_tokens ? call->tokens / call->rank_tokens->count : 0;
  return (rank_rows && token % rank_rows >= tensor_get_bits(call->rank_tokens, token / rank_rows)) ||
         (call->valid_tokens && token >= tensor_get_bits(call->valid_tokens, 0)) ||
         (call->is_padding && tensor_get_bits(call->is_padding, token)) ||
         (call->table && (uint64_t)tensor_get_bits(call->token_ids, token) >= VOCAB);
}

static const Tensor *bias_of_token(const RouteCall *call, int64_t token) {
  if (!call->image_bias) return call->bias;
  int64_t id = tensor_get_bits(call->token_ids, token);
  return id >= FIRST_IMAGE_ID && id <= LAST_IMAGE_ID ? call->image_bias : call->bias;
}

// The id is the upper half, and the lower is the upper half of the weight's bits, rounded to nearest even.
static void check_packed(const RouteCall *call, const char *variant) {
  for (int64_t index = 0; index < call->packed->count; index++) {
    uint32_t weight = (uint32_t)tensor_get_bits(call->weights, index);
    uint32_t id = (uint32_t)tensor_get_bits(call->ids, index);
    uint32_t expected = id << 16 | (weight + 0x7FFF + (weight >> 16 & 1)) >> 16;
    if ((uint32_t)tensor_get_bits(call->packed, index) != expected)
      FAIL("%s, variant %s: packed[%ld] is not %#x", call->config->name, variant, (long)index, expected);
  }
}

void check_routes(const RouteCall *call, const char *variant) {
  const Router *router = &call->config->router;
  int64_t width = call->ids->shape[1];
  double logits[MOST_EXPERTS], bias[MOST_EXPERTS], entries[MOST_EXPERTS], ids[MOST_EXPERTS], weights[MOST_EXPERTS];
  RoutedRow row = {.scale = ROUTE_SCALE, .shared_weight = SHARED_WEIGHT};
  for (int64_t token = 0; token < call->tokens; token++) {
    row.padding = is_padded(call, token);
    row.bias = read_values(bias_of_token(call, token), 0, router->experts, bias);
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
  if (call->packed) check_packed(call, variant);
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
