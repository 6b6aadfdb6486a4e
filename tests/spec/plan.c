// Planning: specialisations, signatures, and which variants and sweep points are built.
#include "fixture.h"

#define LAUNCH "launch: {kernel: k.tl:run, grid: 1}"
#define REFERENCE "reference: {" LAUNCH "}\n"
#define VECTOR_ARGUMENT "arguments: {x: {dtype: f32, shape: [n]}}\n"
#define PLAIN_SPEC "kernels: {op: {op: ./op}}\n"

static Instance *first_instance(const Plan *plan) {
  return plan->kernels.items[0]->instances.items[0];
}

static const char *labels(Job *job, const Plan *plan) {
  Strings texts = {0};
  FOR_EACH (instance, plan->kernels.items[0]->instances)
    PUSH(job->arena, texts, (*instance)->signature.label);
  return join_text(job->arena, texts, "; ");
}

// "fast(warps=4) reference()"
static const char *candidates_for(Job *job, Candidates candidates, const char *target) {
  Strings texts = {0};
  FOR_EACH (each, candidates) {
    if (same_text(each->target->name, target))
      PUSH(job->arena, texts, arena_format(job->arena, "%s(%s)", each->name, each->settings_text));
  }
  return join_text(job->arena, texts, " ");
}

static const char *constants_of(Job *job, const Instance *instance) {
  Strings texts = {0};
  FOR_EACH (each, instance->signature.constants)
    PUSH(job->arena, texts, arena_format(job->arena, "%s=%s", each->name, each->value));
  return join_text(job->arena, texts, " ");
}

TEST(lists_build_every_combination) {
  const char *op = "constants: {width: 1, dtype: f32}\narguments: {x: {dtype: dtype, shape: [width]}}\n" REFERENCE;
  Plan *plan = plan_texts(job, op, "kernels: {k: {op: ./op, with: {dtype: [f32, bf16], width: [8, 16]}}}");
  assert_string_equal(labels(job, plan),
                      "width=8, dtype=f32; width=8, dtype=bf16; width=16, dtype=f32; width=16, dtype=bf16");
  assert_int_equal(plan->targets.count, TARGET_ROWS);
  assert_string_equal(plan->spec->model, "spec");
}

TEST(dtypes_of_missing_arguments_do_not_multiply) {
  const char *op = "constants: {hash: false}\narguments: {x: {dtype: f32, shape: [n]}, ids: {when: hash, dtype: [i32, "
                   "i64], shape: [n]}}\n" REFERENCE;
  assert_string_equal(labels(job, plan_texts(job, op, "kernels: {op: {op: ./op, with: {hash: [false, true]}}}")),
                      "hash=false; hash=true, ids_dtype=i32; hash=true, ids_dtype=i64");
  assert_string_equal(labels(job, plan_texts(job, op, "kernels: {op: {op: ./op, with: {hash: true, ids_dtype: i64}}}")),
                      "");
}

TEST(spellings_give_the_same_constants) {
  const char *op = "constants: {width: 1, on: false, dtype: f32, epsilon: 0.0, format: {values: [fp4, bf16], default: "
                   "fp4}}\n" VECTOR_ARGUMENT REFERENCE;
  const char *spec =
      "KERNELS:\r\n  k:\r\n    Op: ./op\r\n"
      "    With: {WIDTH: '256.0', 'on': Yes, dtype: torch.bfloat16, epsilon: \"1e-20\", format: BFloat16}\r\n";
  assert_string_equal(constants_of(job, first_instance(plan_texts(job, op, spec))),
                      "width=256 on=true dtype=bf16 epsilon=1e-20 format=bf16");
}

TEST(derived_defaults_follow_earlier_constants) {
  const char *op = "constants: {width: 4, tile: {type: int, derive: width * 2}}\n" VECTOR_ARGUMENT REFERENCE;
  assert_string_equal(
      constants_of(job, first_instance(plan_texts(job, op, "kernels: {op: {op: ./op, with: {width: 5}}}"))),
      "width=5 tile=10");
  assert_string_equal(
      constants_of(job, first_instance(plan_texts(job, op, "kernels: {op: {op: ./op, with: {tile: 3}}}"))),
      "width=4 tile=3");
}

TEST(signatures) {
  const char *op =
      "constants: {packed: false}\n"
      "arguments:\n"
      "  x: [{when: packed, dtype: u8, shape: [pages, _]}, {dtype: bf16, shape: [rows, 128], optional: true}]\n"
      "  items: {list: true, dtype: any, shape: any, strides: any}\n"
      "  scale: {scalar: f32, default: 1}\n"
      "  block: {scalar: i32}\n"
      "  extra: {when: packed, dtype: f32, shape: [rows]}\n"
      "  y: {role: out, dtype: items, shape: [capacity, rows * 2]}\n"
      "dimensions: {capacity: {default: rows + block, min: rows}}\n" REFERENCE;
  const BundleSpecialisation *signature =
      &first_instance(plan_texts(job, op, "kernels: {op: {op: ./op, with: {Scale: 2.5}}}"))->signature;
  const BundleArgument *x = signature->arguments.items;
  const BundleArgument *items = x + 1;
  const BundleArgument *scale = x + 2;
  const BundleArgument *block = x + 3;
  const BundleArgument *extra = x + 4;
  const BundleArgument *y = x + 5;
  assert_true(x->presence == TILECAST_OPTIONAL && x->dtype.code == TILECAST_BFLOAT && x->strides == STRIDES_ROWS);
  assert_string_equal(signature->dimensions.items[x->axes.items[0].dimension].name, "rows");
  assert_true(items->kind == TILECAST_LIST && items->any_rank && items->dtype_rule == DTYPE_RULE_ANY);
  assert_true(scale->presence == TILECAST_OPTIONAL && scale->default_real == 2.5);
  assert_true(block->presence == TILECAST_REQUIRED && extra->presence == TILECAST_UNUSED);
  assert_true(y->role == TILECAST_OUT && y->dtype_rule == DTYPE_RULE_SAME && y->dtype_of == 1);
  assert_string_equal(signature->dimensions.items[y->axes.items[0].dimension].default_value.text, "rows + block");
  assert_string_equal(y->axes.items[1].size.text, "rows * 2");

  x = first_instance(plan_texts(job, op, "kernels: {op: {op: ./op, with: {packed: true}}}"))->signature.arguments.items;
  assert_true(x->presence == TILECAST_REQUIRED && x->dtype.code == TILECAST_UINT && x->axes.items[1].kind == AXIS_FREE);
}

TEST(variants_that_cannot_match_are_dropped) {
  const char *op = "constants: {width: 24}\n" VECTOR_ARGUMENT REFERENCE "variants:\n"
                   "- {name: even, when: n > 1 and width % 32 == 0, " LAUNCH "}\n"
                   "- {name: hopper, when: n > 1 and capability >= 90, " LAUNCH "}\n"
                   "- {name: ampere, when: target == 'sm_80', " LAUNCH "}\n"
                   "- {name: clustered, launch: {kernel: k.tl:run, grid: 2, cluster: 2}}\n"
                   "- {name: by, each: {bytes: [2, 16]}, when: width % bytes == 0, " LAUNCH "}\n";
  Candidates candidates = first_instance(plan_texts(job, op, PLAIN_SPEC))->candidates;
  assert_string_equal(candidates_for(job, candidates, "sm_90a"), "hopper() clustered() by_2() reference()");
  assert_string_equal(candidates_for(job, candidates, "sm_80"), "ampere() by_2() reference()");
}

TEST(a_variant_asks_about_its_target_without_hiding_a_name) {
  const char *op = "constants: {supports: 3, cluster_limit: 2}\n" VECTOR_ARGUMENT REFERENCE "variants:\n"
                   "- {name: products, when: n > supports and supports('wgmma'), " LAUNCH "}\n"
                   "- {name: alone, when: n > 1 and cluster_limit() < cluster_limit, " LAUNCH "}\n";
  Candidates candidates = first_instance(plan_texts(job, op, PLAIN_SPEC))->candidates;
  assert_string_equal(candidates_for(job, candidates, "sm_90a"), "products() reference()");
  assert_string_equal(candidates_for(job, candidates, "sm_80"), "alone() reference()");
}

static const char SWEPT[] = VECTOR_ARGUMENT REFERENCE
    "variants: [{name: v, sweep: {warps: [8, 2], rows: [4, 1]}, constraints: warps * rows <= 8, " LAUNCH "}]\n";

TEST(sweeps_obey_constraints) {
  Plan *plan = plan_texts(job, SWEPT, PLAIN_SPEC);
  const Instance *instance = first_instance(plan);
  assert_string_equal(candidates_for(job, instance->candidates, "sm_80"), "v(warps=8, rows=1) reference()");
  assert_string_equal(candidates_for(job, sweep_candidates(job, instance, plan->targets.items[1]), "sm_80"),
                      "v(warps=8, rows=1) v(warps=2, rows=4) v(warps=2, rows=1) reference()");
}

TEST(a_spec_replaces_sweep_values) {
  Plan *plan = plan_texts(job, SWEPT, "kernels: {op: {op: ./op, sweep: {Warps: ['1.0', 4], dependent: yes}}}");
  assert_string_equal(candidates_for(job, first_instance(plan)->candidates, "sm_90a"),
                      "v(warps=1, rows=4, dependent=true) reference(dependent=true)");
}

TEST(candidates_by_name) {
  Plan *plan = plan_texts(job, SWEPT, PLAIN_SPEC);
  const Instance *instance = first_instance(plan);
  const Target *target = plan->targets.items[0];
  Candidate candidate;
  Setting setting = {"warps", {CONSTANT_INTEGER, .integer = 1}};
  Settings settings = {&setting, 1};
  assert_null(make_candidate(job, instance, target, "v", settings, &candidate));
  assert_string_equal(candidate.settings_text, "warps=1, rows=4");
  setting.value.integer = 4;
  ASSERT_CONTAINS(make_candidate(job, instance, target, "v", settings, &candidate),
                  "breaks the constraint warps * rows <= 8");
  ASSERT_CONTAINS(make_candidate(job, instance, target, "w", settings, &candidate), "has no variant 'w'");
  ASSERT_CONTAINS(make_candidate(job, instance, target, "reference", settings, &candidate),
                  "has no sweep axis 'warps'");
}

TEST(includes_come_first_and_can_be_replaced) {
  put(job, "base/shared.yaml",
      "include: ../op/op.yaml\nconstants: {a: 1, b: 2, c: 3}\n" VECTOR_ARGUMENT
      "require: {that: a < 9, else: too large}\n");
  const char *op = "include: [../base/shared.yaml, ../base/shared.yaml]\nconstants: {d: 4, a: 5, b: null}\n" REFERENCE;
  Plan *plan = plan_texts(job, op, PLAIN_SPEC);
  assert_string_equal(constants_of(job, first_instance(plan)), "a=5 c=3 d=4");
  ASSERT_CONTAINS(join_text(job->arena, first_instance(plan)->kernel->op->files, " "), "/base/shared.yaml");
  ASSERT_CONTAINS(planning_error(job, op, "kernels: {op: {op: ./op, with: {a: 9}}}"), "too large");
}

TEST(paths_are_relative_to_the_file_that_names_them) {
  put(job, "mod\xC3\xA8les/my op/op.yaml",
      VECTOR_ARGUMENT "reference: {launch: {kernel: ../starter/kernel.tl:in_steps, grid: 1}}\n");
  put(job, "mod\xC3\xA8les/specs/s.yaml", "kernels: {k: {op: ../my op}}\n");
  const Operator *op = read_spec(job, "mod\xC3\xA8les/specs/s.yaml", TEMPLATES)->kernels.items[0].op;
  assert_string_equal(op->name, "my op");
  assert_string_equal(op->variants.items[0].launches.items[0].path,
                      real_path(job->arena, TEMPLATES "/starter/kernel.tl"));
}

TEST(every_shipped_spec_plans) {
  Strings names = list_folder(job->arena, TEMPLATES "/../specs");
  size_t planned = 0;
  FOR_EACH (name, names) {
    const char *path = path_join(job->arena, TEMPLATES "/../specs", *name);
    if (!is_file(path)) continue;
    assert_int_equal(plan_build(job, read_spec(job, path, TEMPLATES), &(BuildOptions){0})->warnings.count, 0);
    planned++;
  }
  assert_true(planned > 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CASE(lists_build_every_combination),
      CASE(dtypes_of_missing_arguments_do_not_multiply),
      CASE(spellings_give_the_same_constants),
      CASE(derived_defaults_follow_earlier_constants),
      CASE(signatures),
      CASE(variants_that_cannot_match_are_dropped),
      CASE(a_variant_asks_about_its_target_without_hiding_a_name),
      CASE(sweeps_obey_constraints),
      CASE(a_spec_replaces_sweep_values),
      CASE(candidates_by_name),
      CASE(includes_come_first_and_can_be_replaced),
      CASE(paths_are_relative_to_the_file_that_names_them),
      CASE(every_shipped_spec_plans),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
