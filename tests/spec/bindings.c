// What each kernel parameter is bound to, and how compilations are shared and may fail.
#include "fixture.h"

#include "build/fingerprint.h"
#include "build/stages.h"

#include <inttypes.h>

#define IMPORTS "import triton\nimport triton.language as tl\n"

static const char SIGNATURE[] =
    "constants: {width: 6, dtype: bf16, fused: false, mode: {values: [fast], default: fast}}\n"
    "define: {total: rows * width, half: width // 2, bytes: numel(item) * 4}\n"
    "arguments:\n"
    "  x: {dtype: dtype, shape: [rows, width]}\n"
    "  maybe: {dtype: f32, shape: [rows], optional: true}\n"
    "  extra: {dtype: f32, shape: [rows], when: fused}\n"
    "  raw: {dtype: any, shape: [rows, _]}\n"
    "  items: {list: true, dtype: f32, shape: [_]}\n"
    "  scale: {scalar: f32}\n"
    "  block: {scalar: i32}\n"
    "require: {that: block > 0, else: block must be positive}\n";

static const char *binding_text(Arena *arena, const Binding *binding) {
  if (binding->kind == BINDING_CONSTANT) return constant_text(arena, binding->constant);
  if (binding->kind == BINDING_TENSOR) return "tensor";
  Text text = {arena};
  for (int axis = 0; binding->kind == BINDING_TENSOR_MAP && axis < binding->rank; axis++)
    text_format(&text, "%dx", binding->box[axis]);
  text_format(&text, "%s%s%s", binding->kind == BINDING_POINTER ? "*" : "", dtype_name(binding->dtype),
              binding->nullable ? "?" : "");
  if (binding->kind == BINDING_ARRAY) text_format(&text, "[%" PRId64 "]", binding->length);
  if (binding->divisor) text_format(&text, ":%" PRId64, binding->divisor);
  if (binding->bounded) text_format(&text, " from %" PRId64, binding->lowest);
  if (binding->bounded && binding->highest < INT32_MAX) text_format(&text, " to %" PRId64, binding->highest);
  return text.data;
}

// `variant` and `launch` are more keys, each followed by a comma.
static Plan *plan_launch(Job *job, const char *parameters, const char *variant, const char *launch) {
  put(job, "op/k.tl", arena_format(job->arena, IMPORTS "@triton.jit\ndef run(%s):\n    pass\n", parameters));
  const char *op = arena_format(job->arena, "%sreference: {%s launch: {%s kernel: k.tl:run, grid: 1}}\n", SIGNATURE,
                                variant, launch);
  return plan_texts(job, op, "targets: sm_90a\nkernels: {op: {op: ./op}}");
}

static Instance *first_instance(const Plan *plan) {
  return plan->kernels.items[0]->instances.items[0];
}

static const Lowered *lower_first(Job *job, Plan *plan) {
  return lower_candidate(job, plan, first_instance(plan), first_instance(plan)->candidates.items);
}

static const char *bindings_of(Job *job, const LoweredLaunch *launch) {
  Strings texts = {0};
  for (size_t i = 0; i < launch->available.count; i++)
    PUSH(job->arena, texts, binding_text(job->arena, &launch->compilation->request.bindings.items[i]));
  return join_text(job->arena, texts, ", ");
}

static const char *bound(Job *job, const char *parameters, const char *variant, const char *launch) {
  return bindings_of(job, lower_first(job, plan_launch(job, parameters, variant, launch))->launches.items);
}

static void try_compiling(Job *job, void *plan) {
  compile_plan(job, plan);
}
static const char *compile_error(Job *job, Plan *plan) {
  return job_try(job, try_compiling, plan) ? "no error" : job->error;
}

TEST(without_a_guard_only_the_signature_is_assumed) {
  assert_string_equal(bound(job, "x, maybe, extra, raw, scale, block", "", ""),
                      "*bf16:2, *f32?:4, null, *u8:1, f32, i32 from 1");
  assert_string_equal(bound(job, "rows, x_stride0, x_stride1, total", "", ""), "i64 from 0, i64, 1, i64:6 from 0");
  assert_string_equal(bound(job, "WIDTH, DTYPE, mode, half, capability, NUM_WARPS", "", ""), "6, bf16, fast, 3, 90, 4");
}

TEST(letter_case_is_passed_over_only_where_that_has_one_reading) {
  assert_string_equal(bound(job, "width, WIDTH=9", "", ""), "6");
  assert_string_equal(bound(job, "ROWS: tl.constexpr = 9, rows=1", "", ""), "i64 from 0");
  assert_string_equal(bound(job, "width, WIDTH", "", "args: {WIDTH: 2},"), "6, 2");
  assert_string_equal(bound(job, "WARPS: tl.constexpr = 9, HALF: tl.constexpr = 9", "sweep: {warps: [2]},", ""),
                      "2, 3");
  ASSERT_CONTAINS(compile_error(job, plan_launch(job, "width, WIDTH", "", "")), "is named 'WIDTH'");
  ASSERT_CONTAINS(compile_error(job, plan_launch(job, "ROWS=9", "", "")), "may mean 'rows' or its own default");
  ASSERT_CONTAINS(compile_error(job, plan_launch(job, "CLUSTER: tl.constexpr = 9", "", "")), "or its own default");
  ASSERT_CONTAINS(compile_error(job, plan_launch(job, "Width", "", "args: {WIDTH: 2},")), "only in letter case");
  ASSERT_CONTAINS(compile_error(job, plan_launch(job, "n", "define: {WIDTH: 2},", "args: {n: Width + 1},")), "'Width'");
}

TEST(guards_become_facts) {
  assert_string_equal(bound(job, "x, x_stride0, total", "when: 'aligned(x, 16) and rows <= 10',", ""),
                      "*bf16:16, i64:8, i64:6 from 0 to 60");
  assert_string_equal(
      bound(job, "x_stride0, block, maybe", "when: contiguous(x) and block == 64 and present(maybe),", ""),
      "6, 64, *f32:4");
  assert_string_equal(bound(job, "maybe, has", "when: not present(maybe),", "args: {has: present(maybe)},"), "null, 0");
  assert_string_equal(bound(job, "raw, raw_stride0, size", "when: 'sizeof(raw) == 4 and aligned(raw, 16)',",
                            "args: {size: sizeof(raw)},"),
                      "*u8:16, i64:4, 4");
  assert_string_equal(bound(job, "x, x_stride0", "when: address(x) % 16 == 0,", ""), "*bf16:16, i64");
  assert_string_equal(bound(job, "x", "when: address(x) % 16 == 0 or rows == 1,", ""), "*bf16:2");
  assert_string_equal(bound(job, "rows", "", "when: rows < 5,"), "i64 from 0 to 4");
}

TEST(an_extra_guard_gives_no_facts) {
  Plan *plan = plan_launch(job, "rows", "when: rows < 100,", "");
  first_instance(plan)->candidates.items[0].extra_guard = parse_expression(job, "rows <= 8", NOWHERE);
  const Lowered *lowered = lower_first(job, plan);
  assert_string_equal(bindings_of(job, lowered->launches.items), "i64 from 0 to 99");
  assert_int_equal(lowered->packed.conditions.count, 2);
}

TEST(args_rename_and_retype) {
  assert_string_equal(bound(job, "pointer, factor, n, words, width, counts",
                            "when: 'aligned(x, 4)', workspace: {counts: {dtype: i32, shape: rows}},",
                            "args: {pointer: maybe if not fused else x, factor: scale, n: {value: rows, dtype: i32},"
                            " words: {value: x, dtype: u32}, width: width + 1},"),
                      "*f32?:4, f32, i32 from 0, *u32:4, 7, *i32:16");
  ASSERT_CONTAINS(compile_error(job, plan_launch(job, "words", "", "args: {words: {value: x, dtype: u32}},")),
                  "this needs aligned(x, 4)");
}

TEST(each_chunk_size_is_a_launch) {
  const char *tables =
      "list: items, chunk: [4, 64], args: {sizes: {column: bytes, dtype: i32}, starts: {prefix: bytes}, "
      "pairs: {column: '[d for d in range(2)]'}},";
  const Lowered *lowered = lower_first(job, plan_launch(job, "sizes, starts, pairs, CHUNK", "", tables));
  assert_int_equal(lowered->launches.count, 2);
  const LoweredLaunch *small = lowered->launches.items, *large = small + 1;
  assert_string_equal(bindings_of(job, small), "i32[4], i64[5], i64[8], 4");
  assert_string_equal(bindings_of(job, large), "i32[64], i64[65], i64[128], 64");
  assert_string_equal(small->packed.condition.text, "len(items) <= 4");
  assert_string_equal(large->packed.condition.text, "len(items) > 4");
  assert_int_equal(large->packed.list_capacity, 64);
}

TEST(mistakes_in_launches) {
  ASSERT_CONTAINS(compile_error(job, plan_launch(job, "items", "", "")), "cannot take the list 'items' itself");
  ASSERT_CONTAINS(compile_error(job, plan_launch(job, "x", "", "num_warps: 33,")),
                  "num_warps must be from 1 to 32, not 33");
  ASSERT_CONTAINS(compile_error(job, plan_launch(job, "x", "", "list: x, chunk: 4,")),
                  "expected the name of a list argument");
  ASSERT_CONTAINS(
      compile_error(job, plan_launch(job, "t", "", "list: items, chunk: 4096, args: {t: {column: bytes}},")),
      "the parameters take 32768 bytes, over the limit of 32764");
  const char *error = compile_error(job, plan_launch(job, "x, rowz", "sweep: {warps: [2]},", ""));
  ASSERT_CONTAINS(error, "did you mean 'rows'?");
  ASSERT_CONTAINS(error, "note: in variant 'reference' with warps=2 of kernel 'op', for sm_90a");
}

static const char SWEPT_KERNEL[] =
    IMPORTS "@triton.jit\ndef run(x, TILE: tl.constexpr):\n"
            "    tl.static_assert(TILE != 8)\n    tl.store(x + tl.arange(0, TILE), 0.0)\n";

static Plan *plan_sweep(Job *job, const char *sweep, bool may_fail) {
  put(job, "op/k.tl", SWEPT_KERNEL);
  const char *op =
      arena_format(job->arena, "%sreference: {sweep: %s, launch: {kernel: k.tl:run, grid: 1}}\n", SIGNATURE, sweep);
  Plan *plan = plan_texts(job, op, "targets: sm_90a\nkernels: {op: {op: ./op}}");
  Instance *instance = first_instance(plan);
  instance->candidates = sweep_candidates(job, instance, plan->targets.items[0]);
  FOR_EACH (candidate, instance->candidates)
    candidate->may_fail = may_fail;
  return plan;
}

static void close_bundle(void *bundle) {
  tilecast_close(bundle);
}

static const BundleModel *pack(Job *job, Plan *plan) {
  Blob bytes = pack_plan(job, plan);
  tilecast_bundle *bundle = NULL;
  assert_int_equal(tilecast_open_memory(bytes.data, bytes.size, NULL, &bundle), TILECAST_OK);
  arena_defer(job->arena, close_bundle, bundle);
  return model_of_bundle(bundle);
}

TEST(equal_compilations_are_shared) {
  Plan *plan = plan_sweep(job, "{tile: [2, 4], unused: [1, 2, 3]}", false);
  compile_plan(job, plan);
  const Candidate *candidates = first_instance(plan)->candidates.items;
  assert_ptr_equal(candidates[0].lowered->launches.items[0].compilation,
                   candidates[2].lowered->launches.items[0].compilation);
  const BundleModel *model = pack(job, plan);
  assert_int_equal(model->kernels.items[0].specialisations.items[0].variants.count, 6);
  assert_int_equal(model->modules.count, 2);
}

TEST(a_candidate_that_may_fail_is_left_out) {
  ASSERT_CONTAINS(compile_error(job, plan_sweep(job, "{tile: [2, 8, 4]}", false)), "with tile=8");
  Plan *plan = plan_sweep(job, "{tile: [2, 8, 4]}", true);
  compile_plan(job, plan);
  const Candidate *candidates = first_instance(plan)->candidates.items;
  assert_true(!candidates[0].error && !candidates[2].error);
  ASSERT_CONTAINS(candidates[1].error, "k.tl:5:");
  assert_int_equal(pack(job, plan)->kernels.items[0].specialisations.items[0].variants.count, 2);
}

static uint64_t fingerprint_with(Job *job, const char *sweep, const char *kernel) {
  Plan *plan = plan_sweep(job, sweep, false);
  put(job, "op/k.tl", kernel);
  compile_plan(job, plan);
  return fingerprint_code(job, first_instance(plan), first_instance(plan)->candidates.items);
}

TEST(the_fingerprint_follows_the_code_and_not_its_names) {
  static const char REWORDED[] = IMPORTS "# Clears a tile.\n@triton.jit\ndef clear(first, size: tl.constexpr):\n"
                                         "    places = first + tl.arange(0, size)\n    tl.store(places, 0.0)\n"
                                         "@triton.jit\ndef run(x, tile: tl.constexpr):\n    clear(x, tile)\n";
  static const char *const CHANGES[] = {
      "x + tl.arange(0, TILE), 1.0",
      "x + tl.arange(1, TILE + 1), 0.0",
      "x + tl.arange(0, TILE), 0.0, mask=tl.arange(0, TILE) < 3",
      "x + tl.arange(0, TILE), 0.0, cache_modifier='.cs'",
  };
  uint64_t plain = fingerprint_with(job, "{tile: [4]}", SWEPT_KERNEL);
  assert_true(fingerprint_with(job, "{tile: [4]}", REWORDED) == plain);
  assert_true(fingerprint_with(job, "{tile: [2]}", SWEPT_KERNEL) != plain);
  for (size_t i = 0; i < COUNT_OF(CHANGES); i++) {
    const char *kernel = arena_format(
        job->arena, IMPORTS "@triton.jit\ndef run(x, TILE: tl.constexpr):\n    tl.store(%s)\n", CHANGES[i]);
    assert_true(fingerprint_with(job, "{tile: [4]}", kernel) != plain);
  }
}

TEST(a_tensor_is_passed_with_its_shape_and_strides) {
  assert_string_equal(bound(job, "t, block", "when: 'aligned(x, 16)',", "args: {t: {tensor: x}},"),
                      "tensor, *bf16:16, i64 from 0, 6, i64:8, 1, i32 from 1");
  assert_string_equal(bound(job, "t", "", "args: {t: {tensor: extra}},"), "null");
  assert_string_equal(bound(job, "t", "workspace: {w: {dtype: i32, shape: [4, width]}},", "args: {t: {tensor: w}},"),
                      "tensor, *i32:16, 4, 6, 6, 1");
}

static const char *guard_with(Job *job, const char *variant, const char *launch) {
  const char *guard = lower_first(job, plan_launch(job, "m", variant, launch))->packed.guard;
  return guard ? guard : "";
}

TEST(a_tensor_map_extends_the_guard) {
  static const char MAP[] = "args: {m: {tensor_map: x, box: [64, 8]}},";
  assert_string_equal(guard_with(job, "", MAP),
                      "address(x) % 16 == 0 and rows >= 1 and rows <= 2147483647 and "
                      "stride(x, 0) % 8 == 0 and stride(x, 0) >= 0 and stride(x, 0) < 549755813888");
  assert_string_equal(bound(job, "m", "when: rows <= 9,", MAP),
                      "64x8xbf16, *bf16:16, i64 from 1 to 9, 6, i64:8 from 0, 1");
  ASSERT_CONTAINS(guard_with(job, "", "when: block > 1, args: {m: {tensor_map: maybe, box: [4]}},"),
                  "(not block > 1 or present(maybe)) and");
  ASSERT_CONTAINS(
      guard_with(job, "", "args: {m: {tensor_map: raw, dtype: u8, shape: [rows, 2, 32], box: [1, 2, 32]}},"),
      "contiguous(raw) and");
  assert_string_equal(
      guard_with(job, "workspace: {w: {dtype: i32, shape: [4, 8]}},", "args: {m: {tensor_map: w, box: [4, 8]}},"), "");
}

static void try_guard(Job *job, void *entry) {
  guard_with(job, "", arena_format(job->arena, "args: {m: {%s}},", (const char *)entry));
}

TEST(mistakes_in_tensor_maps) {
  static const char *const MISTAKES[][2] = {
      {"tensor_map: x", "'box'"},
      {"tensor: x, box: [1, 8]", "'box'"},
      {"tensor_map: x, box: [8]", "each of the tensor's 2 axes, but has 1"},
      {"tensor_map: x, box: [1, 1, 1, 1, 1, 8]", "1 to 5 sizes"},
      {"tensor_map: x, box: [512, 8]", "from 1 to 256, not 512"},
      {"tensor_map: x, box: [8, 24]", "this one has 48"},
      {"tensor_map: x, box: [rows, 8]", "rows"},
      {"tensor_map: block, box: [8]", "neither a tensor argument nor a workspace piece"},
      {"tensor: raw", "needs 'dtype' and 'shape'"},
      {"tensor: x, dtype: u8", "needs a 'shape'"},
      {"tensor: x, strides: [8, 1]", "a 'shape' with as many sizes"},
  };
  for (size_t i = 0; i < COUNT_OF(MISTAKES); i++) {
    if (job_try(job, try_guard, (void *)MISTAKES[i][0])) FAIL("{%s} was taken", MISTAKES[i][0]);
    ASSERT_CONTAINS(job->error, MISTAKES[i][1]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CASE(without_a_guard_only_the_signature_is_assumed),
      CASE(letter_case_is_passed_over_only_where_that_has_one_reading),
      CASE(guards_become_facts),
      CASE(an_extra_guard_gives_no_facts),
      CASE(args_rename_and_retype),
      CASE(a_tensor_is_passed_with_its_shape_and_strides),
      CASE(a_tensor_map_extends_the_guard),
      CASE(mistakes_in_tensor_maps),
      CASE(each_chunk_size_is_a_launch),
      CASE(mistakes_in_launches),
      CASE(equal_compilations_are_shared),
      CASE(a_candidate_that_may_fail_is_left_out),
      CASE(the_fingerprint_follows_the_code_and_not_its_names),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
