// Specs from configs: what keys and model types give, and what is assumed or missing.
#include "fixture.h"

#include "init/init.h"

static DraftSpec draft(Job *job, const char *config) {
  return draft_spec(job, decode_text(job, text_source(job, "config.json", config)), TEMPLATES);
}

static void try_drafting(Job *job, void *config) {
  draft(job, config);
}
static const char *drafting_error(Job *job, const char *config) {
  return job_try(job, try_drafting, (void *)config) ? "no error" : job->error;
}

// What the spec gives the kernel, as " name=value ", or null if it has no such kernel.
static const char *values_of(Job *job, const char *config, const char *kernel) {
  const Spec *spec = parse_spec(job, text_source(job, "spec.yaml", draft(job, config).text), TEMPLATES);
  FOR_EACH (each, spec->kernels) {
    if (!same_text(each->name, kernel)) continue;
    Text text = {job->arena};
    for (size_t i = 0; i < each->op->constants.count; i++)
      if (each->constants[i].values.count)
        text_format(&text, " %s=%s ", each->op->constants.items[i].name,
                    constant_text(job->arena, each->constants[i].values.items[0]));
    FOR_EACH (scalar, each->scalars)
      text_format(&text, " %s=%s ", scalar->name, constant_text(job->arena, scalar->value->constant));
    return text_string(&text);
  }
  return NULL;
}

static void expect_values(Job *job, const char *config, const char *kernel, const char *expected) {
  const char *found = values_of(job, config, kernel);
  Strings pairs = split_text(job->arena, expected, " ");
  FOR_EACH (pair, pairs) ASSERT_CONTAINS(found ? found : "no such kernel", arena_format(job->arena, " %s ", *pair));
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
      "{'model_type': 'granitemoehybrid', 'vocab_size': 9, 'num_local_experts': 0, 'num_experts_per_tok': 0}"};
  for (size_t i = 0; i < COUNT_OF(CONFIGS); i++) {
    assert_true(!values_of(job, CONFIGS[i], "route") && !values_of(job, CONFIGS[i], "align") &&
                !values_of(job, CONFIGS[i], "route_align"));
    expect_values(job, CONFIGS[i], "sample", "vocab=9");
    assert_int_equal(draft(job, CONFIGS[i]).notes.count, 0);
  }
}

TEST(an_unknown_model_names_each_assumption) {
  const char *config = "{'model_type': \"new\\nkernels: 1\", 'num_experts': 64, 'moe_top_k': [4, 4], 'scoring_func': "
                       "'Sigmoid', 'topk_method': 'noaux_tc'}";
  expect_values(job, config, "route", "experts=64 topk=4 scoring=sigmoid has_bias=true renormalize=true");
  DraftSpec result = draft(job, config);
  const char *notes = join_text(job->arena, result.notes, "\n");
  ASSERT_CONTAINS(notes, "is unknown");
  ASSERT_CONTAINS(notes, "assumed renormalize: true");
  ASSERT_CONTAINS(notes, "assumed has_bias: true");
  ASSERT_CONTAINS(notes, "no vocab_size");
  assert_null(strstr(notes, "scoring"));
  FOR_EACH (note, result.notes) ASSERT_CONTAINS(result.text, *note);
}

TEST(disagreements_and_odd_routers_are_noted) {
  ASSERT_CONTAINS(
      draft(job,
            "{'model_type': 'mixtral', 'num_local_experts': 8, 'num_experts_per_tok': 2, 'scoring_func': 'sigmoid'}")
          .text,
      "scoring is softmax, as in every mixtral model, though scoring_func says sigmoid");
  ASSERT_CONTAINS(draft(job, "{'num_local_experts': 8, 'num_experts': 16, 'moe_k': 2}").text,
                  "though num_experts says 16");
  const char *odd = "{'model_type': 'phimoe', 'num_local_experts': 16, 'num_experts_per_tok': 2}";
  assert_true(!values_of(job, odd, "route") && !values_of(job, odd, "route_align") && values_of(job, odd, "align"));
  ASSERT_CONTAINS(draft(job, odd).text, "which moe_route cannot do");
}

TEST(missing_and_wrong_values_are_errors) {
  static const char *const CASES[][2] = {
      {"{'num_experts': 8}", "kernel 'route' needs topk, but the config has none of num_experts_per_tok"},
      {"{'num_experts_per_tok': 2}", "needs experts"},
      {"{'model_type': 'mixtral', 'vocab_size': 9}", "needs experts"},
      {"{'num_experts': 8, 'moe_k': 2, 'n_group': 4}", "needs topk_groups, but the config has no topk_group"},
      {"{'num_experts': 'many', 'moe_k': 2}", "config.json:1:17: error: expected a whole number"},
      {"{'num_experts': 4096, 'moe_k': 2}", "config.json:1:17: error: experts must be at most 1024"},
      {"{'num_experts': 8, 'moe_k': 2, 'scoring_func': 'relu'}", "config.json:1:48: error: scoring cannot be 'relu'"},
      {"{'num_experts': 8, 'moe_k': [2, 1]}", "moe_k differs between layers"},
      {"{'num_experts': 8, 'moe_k': 2, 'n_group': 3, 'topk_group': 1}", "do not form 3 equal groups"},
      {"{'vocab_size': 1, 'vocab_size': 2}", "duplicate key"},
      {"{}", "nothing in this config calls for a kernel"},
      {"[1]", "a JSON object"},
      {"{'vocab_size': 1", "config.json:"},
  };
  for (size_t i = 0; i < COUNT_OF(CASES); i++) ASSERT_CONTAINS(drafting_error(job, CASES[i][0]), CASES[i][1]);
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
      CASE(an_unknown_model_names_each_assumption),
      CASE(disagreements_and_odd_routers_are_noted),
      CASE(missing_and_wrong_values_are_errors),
      CASE(configs_as_people_write_them),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
