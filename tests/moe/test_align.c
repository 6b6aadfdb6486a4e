// moe_align against a comparison sort: every variant, both conventions, and both sides of each guard.
#include <string.h>

#include "calls.h"

typedef enum { IDS_SPREAD, IDS_SAME, IDS_INVALID, IDS_KINDS } IdKind;

typedef struct {
  int experts;
  bool vllm, wide_ids;
  const tilecast_kernel *kernel;
} Aligner;

static Aligner build_aligner(Rig *rig, Aligner aligner) {
  // A sweep of its own keeps the shipped tunings out.
  const char *spec =
      "kernels: {align: {op: moe_align, with: {experts: %d, convention: %s, id_dtype: %s}, sweep: {dependent: false}}}";
  const char *convention = aligner.vllm ? "vllm" : "sglang";
  aligner.kernel =
      rig_kernel(rig_build(rig, spec, aligner.experts, convention, aligner.wide_ids ? "i64" : "i32"), "align");
  return aligner;
}

static int64_t id_of_kind(Random *random, IdKind kind, const Aligner *aligner) {
  // The wide ones have a valid id in their low half.
  const int64_t far = aligner->wide_ids ? (int64_t)1 << 32 : INT32_MAX;
  const int64_t invalid[] = {-1, -1, -1, -2, aligner->experts, far, -far - 1};
  if (kind == IDS_SAME) return aligner->experts - 1;
  if (kind == IDS_INVALID && random_uniform(random) < 0.3)
    return invalid[random_between(random, 0, COUNT_OF(invalid) - 1)];
  return random_between(random, 0, aligner->experts - 1);
}

static Tensor *make_ids(Rig *rig, const Aligner *aligner, int64_t tokens, int64_t topk, IdKind kind, int64_t gap) {
  Random random = {(uint64_t)(tokens * topk)};
  DType dtype = aligner->wide_ids ? DTYPE_I64 : DTYPE_I32;
  Tensor *ids = rig_tensor(rig, (TensorLayout){dtype, 2, {tokens, topk}, {topk + gap, 1}, tokens % 2});
  for (int64_t index = 0; index < ids->count; index++)
    tensor_set_bits(ids, index, id_of_kind(&random, kind, aligner));
  return ids;
}

// Runs the first `most` variants that can take the call, and gives the name of the first.
static const char *check_variants(Rig *rig, const Aligner *aligner, Tensor *ids, AlignProblem problem, bool with_map,
                                  int most) {
  problem.vllm = aligner->vllm;
  problem.experts = problem.experts ? problem.experts : aligner->experts;
  AlignCall call = make_align_call(rig, ids, problem, with_map);
  Strings variants = rig_variants(rig, aligner->kernel, ARGS(ARG("ids", ids), ALIGN_ARGUMENTS(call)));
  assert_true(variants.count >= 2);
  for (int index = 0; index < (int)variants.count && index < most; index++) {
    ASSERT_OK(rig_launch(rig, aligner->kernel, variants.items[index], ARGS(ARG("ids", ids), ALIGN_ARGUMENTS(call))));
    check_alignment(&call, variants.items[index]);
  }
  rig_free_tensors(rig);
  return variants.items[0];
}

static void check_every_variant(Rig *rig, const Aligner *aligner, Tensor *ids, AlignProblem problem, bool with_map) {
  check_variants(rig, aligner, ids, problem, with_map, INT32_MAX);
}

// Every way for four ids to repeat, be out of order or be dropped; then both sides of the bounds on the sizes.
static void check_a_handful(Rig *rig, const Aligner *aligner) {
  const int64_t values[] = {-1, 0, aligner->experts - 1, aligner->experts};
  for (int pattern = 0; pattern < 256; pattern++) {
    Tensor *ids = make_ids(rig, aligner, 2, 2, IDS_SAME, 0);
    for (int index = 0; index < 4; index++)
      tensor_set_bits(ids, index, values[pattern >> 2 * index & 3]);
    AlignProblem problem = {.block = 4 + pattern % 3, .ignore_invalid = pattern % 5 == 0};
    assert_string_equal(check_variants(rig, aligner, ids, problem, aligner->vllm && pattern % 7 < 4, 1), "tiny");
  }
  // A block, the places beyond the worst case, and whether that is still tiny.
  const int64_t sides[][3] = {{3, 0, 0}, {1024, 0, 1}, {1025, 0, 0}, {5, 145, 1}, {5, 146, 0}};
  for (int side = 0; side < (int)COUNT_OF(sides); side++) {
    AlignProblem problem = {.block = sides[side][0], .capacity = sides[side][1]};
    const char *chosen = check_variants(rig, aligner, make_ids(rig, aligner, 1, 3, IDS_SPREAD, 0), problem, false, 1);
    assert_string_equal(chosen, sides[side][2] ? "tiny" : "few_32");
  }
}

static void check_edge_cases(Rig *rig, Aligner aligner) {
  aligner = build_aligner(rig, aligner);
  const Aligner *own = &aligner;
  check_a_handful(rig, own);
  for (int64_t tokens = 10; tokens < 1000; tokens *= 43) {
    int64_t fewer = (aligner.experts + 1) / 2;
    check_every_variant(rig, own, make_ids(rig, own, tokens, 3, IDS_INVALID, 0), (AlignProblem){.block = 5}, own->vllm);
    check_every_variant(rig, own, make_ids(rig, own, tokens, 3, IDS_SAME, 0),
                        (AlignProblem){.block = 16, .capacity = 99}, false);
    AlignProblem ignoring = {.block = 1, .ignore_invalid = true, .experts = fewer};
    check_every_variant(rig, own, make_ids(rig, own, tokens, 2, IDS_INVALID, 0), ignoring, own->vllm);
  }
  check_every_variant(rig, own, make_ids(rig, own, 21, 3, IDS_INVALID, 0), (AlignProblem){.block = 100}, false);
  check_every_variant(rig, own, make_ids(rig, own, 50, 6, IDS_INVALID, 1), (AlignProblem){.block = 8}, false);
  check_every_variant(rig, own, make_ids(rig, own, 0, 8, IDS_SAME, 0), (AlignProblem){.block = 64}, false);
  check_every_variant(rig, own, make_ids(rig, own, 3, 0, IDS_SAME, 0),
                      (AlignProblem){.block = (int64_t)1 << 40, .capacity = 7}, false);
}

static void sglang_convention(void **state) {
  check_edge_cases(*state, (Aligner){31});
}
static void vllm_convention_with_wide_ids(void **state) {
  check_edge_cases(*state, (Aligner){40, true, true});
}

static void one_expert_and_the_most_experts(void **state) {
  Rig *rig = *state;
  const Aligner aligners[] = {{1, .vllm = true}, {1025, .wide_ids = true}, {8191}};
  for (int index = 0; index < (int)COUNT_OF(aligners); index++) {
    Aligner aligner = build_aligner(rig, aligners[index]);
    for (int64_t tokens = 7; tokens < (rig->on_gpu ? 200000 : 100); tokens *= 7) {
      Tensor *ids = make_ids(rig, &aligner, tokens, 8, IDS_INVALID, 0);
      // Each variant has a hundred blocks of a thousand threads here, which is slow to simulate.
      check_variants(rig, &aligner, ids, (AlignProblem){.block = 4}, false, rig->on_gpu ? INT32_MAX : 1);
    }
  }
}

static void both_sides_of_each_guard(void **state) {
  Rig *rig = *state;
  Aligner aligner = build_aligner(rig, (Aligner){256});
  const int64_t limits[] = {4, 32, 64, 1024, 4096, 16384, 32768};
  for (int index = 0; index < (int)COUNT_OF(limits); index++) {
    const char *sides[2];
    for (int side = 0; side < 2; side++) {
      Tensor *ids = make_ids(rig, &aligner, limits[index] + side, 1, (index + side) % IDS_KINDS, 0);
      sides[side] = check_variants(rig, &aligner, ids, (AlignProblem){.block = 64}, false, rig->on_gpu ? INT32_MAX : 1);
    }
    // The last bound is that of the variant with clusters.
    if (limits[index] < 32768 || strcmp(rig->target, "sm_80") != 0) assert_string_not_equal(sides[0], sides[1]);
  }
}

// A block then places its span in several passes.
static void more_ids_than_threads(void **state) {
  Rig *rig = *state;
  Aligner aligner = build_aligner(rig, (Aligner){100, .vllm = true});
  check_variants(rig, &aligner, make_ids(rig, &aligner, 5003, 8, IDS_INVALID, 1), (AlignProblem){.block = 48}, true, 1);
  for (IdKind kind = 0; kind < IDS_KINDS && rig->on_gpu; kind++)
    check_every_variant(rig, &aligner, make_ids(rig, &aligner, 131075, 8, kind, 0), (AlignProblem){.block = 128},
                        false);
}

static void wrong_calls_are_refused(void **state) {
  Rig *rig = *state;
  Aligner aligner = build_aligner(rig, (Aligner){8, .vllm = true});
  Tensor *ids = make_ids(rig, &aligner, 5, 2, IDS_SPREAD, 0);
  const AlignProblem problem = {.vllm = true, .experts = 8, .block = 4};
  AlignProblem too_small = problem;
  too_small.capacity = -1;
  struct {
    AlignCall call;
    const char *message;
  } cases[] = {
      {make_align_call(rig, ids, too_small, false), "capacity"},
      {make_align_call(rig, ids, problem, false), "block must be positive"},
      {make_align_call(rig, ids, problem, false), "2^31"},
      {make_align_call(rig, ids, problem, false), "num_experts must be 1 to 8"},
      {make_align_call(rig, ids, problem, false), "an entry for each of the 8 experts"},
  };
  cases[1].call.problem.block = 0;
  cases[2].call.problem.block = 1 << 28;
  cases[3].call.problem.experts = 9;
  cases[4].call.expert_map = TENSOR(rig, DTYPE_I32, 7);
  for (int index = 0; index < (int)COUNT_OF(cases); index++)
    ASSERT_REFUSED(rig_launch(rig, aligner.kernel, NULL, ARGS(ARG("ids", ids), ALIGN_ARGUMENTS(cases[index].call))),
                   TILECAST_ERROR_ARGUMENT, cases[index].message);
}

int main(int count, char **arguments) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(sglang_convention),
      cmocka_unit_test(vllm_convention_with_wide_ids),
      cmocka_unit_test(one_expert_and_the_most_experts),
      cmocka_unit_test(both_sides_of_each_guard),
      cmocka_unit_test(more_ids_than_threads),
      cmocka_unit_test(wrong_calls_are_refused),
  };
  if (count > 1) cmocka_set_test_filter(arguments[1]);
  return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
