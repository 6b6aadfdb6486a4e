// Specs from configs: what keys and model types give, and what is left out.
#include "fixture.h"

#include "init/init.h"

// Settings may follow the config, as in "{...} @topk=2 @scale=1".
static DraftSpec draft(Job *job, const char *config) {
  Strings pieces = split_text(job->arena, config, "@");
  Strings settings = {pieces.items + 1, pieces.count - 1};
  return draft_spec(job, decode_text(job, text_source(job->arena, "config.json", pieces.items[0])), TEMPLATES,
                    settings);
}

static const char *notes_of(Job *job, const char *config) {
  return join_text(job->arena, draft(job, config).notes, "\n");
}

static void try_drafting(Job *job, void *config) {
  draft(job, config);
}
static const char *drafting_error(Job *job, const char *config) {
  return job_try(job, try_drafting, (void *)config) ? "no error" : job->error;
}

// What the spec gives the kernel, as " name=value ", or null if it has no such kernel.
static const char *values_of(Job *job, const char *config, const char *kernel) {
  const Spec *spec = parse_spec(job, text_source(job->arena, "spec.yaml", draft(job, config).text), TEMPLATES);
  FOR_EACH (each, spec->kernels) {
    if (!same_text(each->name, kernel)) continue;
    Text text = {job->arena};
    for (size_t i = 0; i < each->op->constants.count; i++)
      if (each->constants.items[i].values.count)
        text_format(&text, " %s=%s ", each->op->constants.items[i].name,
                    constant_text(job->arena, each->constants.items[i].values.items[0]));
    FOR_EACH (scalar, each->scalars)
      text_format(&text, " %s=%s ", scalar->name, constant_text(job->arena, scalar->value->constant));
    return text_string(&text);
  }
  return NULL;
}

static void expect_values(Job *job, const char *config, const char *kernel, const char *expected) {
  const char *found = values_of(job, config, kernel);
  Strings pairs = split_text(job->arena, expected, " ");
  FOR_EACH (pair, pairs)
    ASSERT_CONTAINS(found ? found : "no such kernel", arena_format(job->arena, " %s ", *pair));
}

// Single quotes are YAML's, and spare the escapes.
#define GLM                                                                                                          \
  "{'model_type': 'glm4_moe', 'n_routed_experts': 160, 'num_experts_per_tok': 8, 'n_shared_experts': 1, 'n_group': " \
  "1, "                                                                                                              \
  "'topk_group': 1, 'norm_topk_prob': true, 'routed_scaling_factor': 2.5, 'top_k': 50, 'vocab_size': 151552}"

TEST(a_model_type_implies_what_the_keys_leave_out) {
  expect_values(job, GLM, "route",
                "experts=160 topk=8 scoring=sigmoid has_bias=true epsilon=1e-20 scale=2.5 shared_experts=0");
  ASSERT_CONTAINS(values_of(job, GLM, "route_align"), " has_bias=true ");
  expect_values(job, GLM, "align", "experts=160");
  expect_values(job, GLM, "mask", "vocab=151552");
  expect_values(job, GLM, "sample", "vocab=151552");
  assert_null(values_of(job, GLM, "route_hash"));
  assert_int_equal(draft(job, GLM).notes.count, 0);
  const char *nested =
      "{'model_type': 'llama4', 'text_config': {'num_local_experts': 16, 'num_experts_per_tok': 1, 'vocab_size': 9}}";
  expect_values(job, nested, "route", "experts=16 topk=1 scoring=sigmoid has_bias=false renormalize=false");
}

#define V4                                                                                                            \
  "{'model_type': 'deepseek_v4', 'n_routed_experts': 256, 'num_experts_per_tok': 6, 'scoring_func': 'sqrtsoftplus', " \
  "'o_groups': 8, "

TEST(hash_layers_get_a_kernel) {
  expect_values(job, V4 "'num_hash_layers': 3}", "route_hash",
                "hash=true has_bias=false scoring=sqrt_softplus groups=1");
  expect_values(job, V4 "'num_hash_layers': 3}", "route", "hash=false has_bias=true");
  assert_non_null(values_of(job, V4 "'mlp_layer_types': ['hash_moe', 'moe']}", "route_hash"));
  assert_null(values_of(job, V4 "'mlp_layer_types': ['moe', 'moe']}", "route_hash"));
  assert_null(values_of(job, V4 "'num_hash_layers': 0}", "route_hash"));
}

TEST(a_dense_model_gets_no_moe_kernels) {
  static const char *const CONFIGS[] = {
      "{'model_type': 'qwen3', 'vocab_size': 9, 'top_k': 50}",
      "{'model_type': 'nemotron_h', 'vocab_size': 9, 'hybrid_override_pattern': 'M-M*-'}",
      "{'model_type': 'nemotron_h', 'vocab_size': 9, 'layers_block_type': ['mamba', 'mlp']}",
      "{'model_type': 'deepseek_v2', 'vocab_size': 9, 'n_routed_experts': null}",
      "{'model_type': 'doge', 'vocab_size': 9, 'num_experts': 16384}",
      "{'model_type': 'granitemoehybrid', 'vocab_size': 9, 'num_local_experts': 0, 'num_experts_per_tok': 0}"};
  for (size_t i = 0; i < COUNT_OF(CONFIGS); i++) {
    assert_true(!values_of(job, CONFIGS[i], "route") && !values_of(job, CONFIGS[i], "align") &&
                !values_of(job, CONFIGS[i], "route_align"));
    expect_values(job, CONFIGS[i], "sample", "vocab=9");
    assert_int_equal(draft(job, CONFIGS[i]).notes.count, 0);
  }
}

static void expect_left_out(Job *job, const char *config, const char *kernel, const char *cause) {
  assert_null(values_of(job, config, kernel));
  ASSERT_CONTAINS(notes_of(job, config), cause);
  ASSERT_CONTAINS(draft(job, config).text, cause);
}

#define UNKNOWN "{'model_type': \"new\\nkernels: 1\", 'vocab_size': 9, 'num_experts': 64, 'moe_top_k': [4, 4]"
#define MIXTRAL "{'model_type': 'mixtral', "

TEST(an_unknown_model_needs_every_value) {
  static const char *const CAUSES[] = {"is unknown",
                                       "--set scoring=", "--set has_bias=", "--set renormalize=", "--set scale="};
  for (size_t i = 0; i < COUNT_OF(CAUSES); i++)
    expect_left_out(job, UNKNOWN "}", "route", CAUSES[i]);
  assert_null(values_of(job, UNKNOWN "}", "route_align"));
  expect_values(job, UNKNOWN "}", "align", "experts=64");
  const char *complete =
      UNKNOWN ", 'scoring_func': 'Sigmoid', 'topk_method': 'noaux_tc', 'norm_topk_prob': false, 'route_scale': 2.5}";
  expect_values(job, complete, "route", "experts=64 topk=4 scoring=sigmoid has_bias=true renormalize=false scale=2.5");
  assert_string_equal(notes_of(job, complete), "");
  expect_left_out(job, UNKNOWN ", 'topk_method': 'group_limited_greedy'}", "route", "--set groups=");
  expect_left_out(job, UNKNOWN ", 'n_group': 4}", "route", "--set topk_groups=");
  expect_left_out(job, "{'vocab_size': 9, 'num_experts': 8}", "align", "the config has no num_experts_per_tok");
  expect_left_out(job, "{'vocab_size': 9, 'moe_k': 2}", "align", "--set experts=");
}

TEST(settings_settle_values_and_replace_keys) {
  const char *settled = UNKNOWN "} @scoring=sigmoid @has_bias=no @ Norm_Topk_Prob = true @scale=3 @scale=2.5";
  expect_values(job, settled, "route", "scoring=sigmoid has_bias=false renormalize=true scale=2.5");
  assert_string_equal(notes_of(job, settled), "");
  expect_values(job, UNKNOWN "} @model_type=sarvam_mla", "route", "scoring=sigmoid has_bias=true scale=2.5");
  expect_values(job, MIXTRAL "'num_experts': 'many'} @experts=4 @scoring=sigmoid", "route",
                "experts=4 scoring=sigmoid");
  expect_values(job, "{'model_type': 'deepseek_v2', 'moe_k': 2, 'topk_method': 'new'} @topk_method=noaux_tc", "route",
                "has_bias=true");
  expect_values(job, "{'model_type': 'axk2'} @cache_format=fp8 @scale_format=f32", "index_store", "cache_format=fp8");
}

TEST(a_conflict_leaves_the_kernel_out_until_it_is_settled) {
  static const char *const CASES[][3] = {
      {MIXTRAL "'scoring_func': 'sigmoid'}", "sigmoid by scoring_func, but softmax in the code of", "scoring=softmax"},
      {MIXTRAL "'num_local_experts': 8, 'num_experts': 16}", "but 16 by num_experts", "experts=8"},
      {MIXTRAL "'moe_k': [2, 1]}", "moe_k differs between layers", "topk=1"},
      {MIXTRAL "'architectures': ['JambaForCausalLM'], 'num_experts': 8, 'vocab_size': 9}",
       "false for architecture Jamba", "renormalize=1"},
      {"{'model_type': 'deepseek_v3', 'topk_method': 'greedy', 'n_group': 1, 'topk_group': 1}", "by topk_method",
       "has_bias=false"},
      {"{'model_type': 'deepseek_v2', 'moe_k': 2, 'norm_topk_prob': true}", "by norm_topk_prob", "renormalize=true"},
      {"{'model_type': 'qwen3_moe', 'norm_topk_prob': null}", "renormalize is missing", "renormalize=false"},
  };
  for (size_t i = 0; i < COUNT_OF(CASES); i++) {
    expect_left_out(job, CASES[i][0], "route", CASES[i][1]);
    assert_null(values_of(job, CASES[i][0], "route_align"));
    assert_string_equal(notes_of(job, arena_format(job->arena, "%s @%s", CASES[i][0], CASES[i][2])), "");
  }
}

TEST(a_strange_key_is_never_passed_over) {
  static const char *const CASES[][3] = {
      {MIXTRAL "'router_temperature': 2}", "route", "router_temperature"},
      {MIXTRAL "'Use_Expert_Choice': false}", "align", "Use_Expert_Choice"},
      {MIXTRAL "'topk_method': 'sinkhorn'}", "route", "topk_method"},
      {MIXTRAL "'blocks': [{'ffn': {'num_experts': 4}}]}", "route", "num_experts"},
      {"{'dim': 8, 'vocab_size': 9, 'moe': {'num_experts': 8, 'moe_k': 2, 'noise': 1}}", "route", "noise"},
      {"{'model_type': 'dbrx', 'ffn_config': {'moe_normalize_expert_weights': 2}}", "route",
       "moe_normalize_expert_weights"},
      {"{'model_type': 'deepseek_v32', 'index_kpool': 4}", "index_score_live", "index_kpool"},
      {"{'vocab_size': 9, 'moe_args': {'num_experts': 8}}", "route", "moe_args"},
      {"{'vocab_size': 9, 'text_config': {'indexer_budget': 2048}}", "index_score", "indexer_budget"},
  };
  for (size_t i = 0; i < COUNT_OF(CASES); i++) {
    expect_left_out(job, CASES[i][0], CASES[i][1], CASES[i][2]);
    assert_string_equal(notes_of(job, arena_format(job->arena, "%s @%s=ignore", CASES[i][0], CASES[i][2])), "");
  }
  assert_non_null(values_of(job, "{'model_type': 'deepseek_v32', 'index_kpool': 4}", "route"));
  assert_string_equal(notes_of(job, MIXTRAL "'router_aux_loss_coef': 1, 'router_new': null, 'top_k': 50, "
                                            "'rescale_prenorm_residual': true, 'vision_config': {'moe_k': 1}}"),
                      "");
}

TEST(odd_routers_and_indexers_are_named) {
  static const char *const CASES[][3] = {
      {"{'model_type': 'phimoe'}", "route_align", "sparse mixer"},
      {"{'model_type': 'axk2', 'n_group': 2, 'topk_group': 1}", "route", "dropped groups"},
      {"{'model_type': 'qwen3_moe', 'router_n_groups': 8}", "route", "from every group"},
      {"{'model_type': 'laguna', 'moe_router_logit_softcapping': 30}", "route", "tanh"},
      {"{'model_type': 'minimax_m3', 'sparse_attention_config': {}}", "index_score", "indexer picks blocks"},
      {"{'model_type': 'glm5_next', 'index_topk': 8}", "index_score", "pools its keys"},
  };
  for (size_t i = 0; i < COUNT_OF(CASES); i++)
    expect_left_out(job, CASES[i][0], CASES[i][1], CASES[i][2]);
  expect_values(job, CASES[0][0], "align", "experts=16");
}

TEST(wrong_values_and_settings_are_errors) {
  static const char *const CASES[][2] = {
      {"{'num_experts': 'many', 'moe_k': 2}", "config.json:1:17: error: expected a whole number"},
      {"{'num_experts': 4096, 'model_type': 'mixtral'}", "config.json:1:17: error: experts must be at most 1024"},
      {"{'scoring_func': 'relu', 'model_type': 'deepseek_v4'}", "config.json:1:18: error: scoring cannot be 'relu'"},
      {"{'model_type': 'deepseek_v3', 'n_group': 3, 'topk_group': 1}", "do not form 3 equal groups"},
      {"{'num_experts': 8}", "no kernel can be written"},
      {GLM "@scoring", "expected NAME=VALUE"},
      {GLM "@=1", "expected NAME=VALUE"},
      {GLM "@scorng=sigmoid", "did you mean 'scoring'?"},
      {GLM "@scoring=relu", "--set:1:9: error: scoring cannot be 'relu'"},
      {GLM "@topk_method=sinkhorn", "does not understand topk_method=sinkhorn"},
      {GLM "@router_absent=ignore", "does not understand router_absent=ignore"},
      {GLM "@model_type=heron", "no family named 'heron'"},
      {"{'vocab_size': 1, 'vocab_size': 2}", "duplicate key"},
      {"{}", "nothing in this config calls for a kernel"},
      {"[1]", "a JSON object"},
      {"{'vocab_size': 1", "config.json:"},
  };
  for (size_t i = 0; i < COUNT_OF(CASES); i++)
    ASSERT_CONTAINS(drafting_error(job, CASES[i][0]), CASES[i][1]);
}

TEST(configs_as_people_write_them) {
  const char *clean =
      "{\"model_type\": \"qwen3_moe\", \"num_experts\": 128, \"num_experts_per_tok\": 8, \"norm_topk_prob\": true}";
  const char *messy =
      "\xEF\xBB\xBF// header\r\n\t{\r\n\t\"model_type\":\"qwen3_moe\", /* \" */ \"url\": \"a//b#\\\"\",\r\n"
      "\t\"Num_Experts\": \"128\", // note\r\n\t\"num_experts_per_tok\": 8.0, \"limit\": [0, Infinity, NaN],\r\n"
      "\t\"norm_topk_prob\": True, \"text_config\": null, \"n_routed_experts\": null,\r\n}\r\n";
  assert_string_equal(draft(job, messy).text, draft(job, clean).text);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CASE(a_model_type_implies_what_the_keys_leave_out),
      CASE(hash_layers_get_a_kernel),
      CASE(a_dense_model_gets_no_moe_kernels),
      CASE(an_unknown_model_needs_every_value),
      CASE(settings_settle_values_and_replace_keys),
      CASE(a_conflict_leaves_the_kernel_out_until_it_is_settled),
      CASE(a_strange_key_is_never_passed_over),
      CASE(odd_routers_and_indexers_are_named),
      CASE(wrong_values_and_settings_are_errors),
      CASE(configs_as_people_write_them),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
