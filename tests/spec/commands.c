// The commands new, build, inspect, compile and init, run as a user runs them.
#include "fixture.h"

#include "build/ptxas.h"

#include <jansson.h>

#define BUILD "tilecast build scale/spec.yaml --target sm_90a --ptx-only"

static Outcome succeed(Job *job, const char *command) {
  Outcome outcome = shell(job, command);
  if (outcome.status) FAIL("%s\n%s%s", command, outcome.out, outcome.errors);
  return outcome;
}

static void expect_failure(Job *job, const char *command, int status, const char *message) {
  Outcome outcome = shell(job, command);
  ASSERT_CONTAINS(outcome.errors, message);
  assert_int_equal(outcome.status, status);
}

static void release_json(void *value) {
  json_decref(value);
}

// `path` is keys and indices separated by slashes.
static json_t *inspect(Job *job, const char *bundle, const char *path) {
  json_t *value = json_loads(succeed(job, arena_format(job->arena, "tilecast inspect --json %s", bundle)).out, 0, NULL);
  arena_defer(job->arena, release_json, value);
  Strings steps = split_text(job->arena, path, "/");
  FOR_EACH (step, steps)
    value = json_is_array(value) ? json_array_get(value, (size_t)(**step - '0')) : json_object_get(value, *step);
  assert_non_null(value);
  return value;
}

TEST(wrong_usage_has_status_2) {
  expect_failure(job, "tilecast", 2, "usage: tilecast COMMAND");
  expect_failure(job, "tilecast biuld", 2, "unknown command 'biuld'; did you mean 'build'?");
  expect_failure(job, "tilecast build", 2, "build needs SPEC");
  expect_failure(job, "tilecast build a.yaml", 2, "build needs --output BUNDLE");
  expect_failure(job, "tilecast build a.yaml b.yaml -o b", 2, "unexpected 'b.yaml'");
  expect_failure(job, "tilecast build a.yaml -o", 2, "-o needs a value");
  expect_failure(job, "tilecast build a.yaml -ob --taget=sm_80", 2,
                 "unknown option '--taget'; did you mean '--target'?");
  expect_failure(job, "tilecast build a.yaml -o b -j0", 2, "--jobs takes a whole number from 1");
  expect_failure(job, "tilecast build a.yaml -o b --emit sass", 2, "--emit takes ir, passes, llvm and ptx");
  expect_failure(job, "tilecast build a.yaml -o b", 1, "cannot read a.yaml");
  ASSERT_CONTAINS(succeed(job, "tilecast build --help").out, "--depfile FILE");
  ASSERT_CONTAINS(succeed(job, "tilecast --version").out, TILECAST_VERSION);
}

TEST(a_new_operator_builds) {
  succeed(job, "tilecast new 'my ops/caf\xC3\xA9' && cd 'my ops' && tilecast build caf*/spec.yaml -o b.tcb --ptx-only");
  succeed(job, "tilecast bench 'my ops/b.tcb' --device sim --no-check");
  expect_failure(job, "tilecast new 'my ops'", 1, "already exists");
  expect_failure(job, "tilecast new other --from moe_rout", 1, "did you mean 'moe_route'?");
}

TEST(a_copy_of_every_shipped_operator_plans) {
  Aliases operators = shipped_operators(job, TEMPLATES);
  assert_true(operators.count > 1);
  FOR_EACH (shipped, operators) {
    const char *name = shipped->name;
    succeed(job, arena_format(job->arena, "tilecast new my_%s --from %s", name, name));
    const Spec *spec = read_spec(job, arena_format(job->arena, "my_%s/spec.yaml", name), TEMPLATES);
    plan_build(job, spec, &(BuildOptions){0});
    FOR_EACH (variant, spec->kernels.items[0].op->variants) {
      FOR_EACH (launch, variant->launches)
        assert_true(launch->call || is_file(launch->path));
    }
  }
}

TEST(the_same_inputs_give_the_same_bytes) {
  succeed(job, "tilecast new scale && mkdir far && cp -r scale far/ && cp -r \"$TILECAST_TEMPLATES\" far/templates");
  succeed(job, "tilecast build scale/spec.yaml -o first.tcb -j1");
  succeed(job, "cd far/scale && TILECAST_TEMPLATES=../templates tilecast build spec.yaml -o ../../second.tcb -j4");
  succeed(job, "cmp first.tcb second.tcb");
}

TEST(a_failed_build_leaves_the_old_bundle_whole) {
  succeed(job, "tilecast new scale && mkdir out && " BUILD " -o out/b.tcb && cp out/b.tcb old.tcb");
  succeed(job, "sed -i s/1024/512/ scale/spec.yaml");
  expect_failure(job, "trap '' XFSZ; ulimit -f 1; " BUILD " -o out/b.tcb", 1, "cannot write out/b.tcb");
  succeed(job, "sed -i s/tl.load/tl.lod/ scale/kernel.tl");
  expect_failure(job, BUILD " -o out/b.tcb", 1, "kernel.tl:11:");
  succeed(job, "echo oops: 1 >> scale/spec.yaml");
  expect_failure(job, BUILD " -o out/b.tcb", 1, "unknown key 'oops'");
  assert_string_equal(succeed(job, "cmp out/b.tcb old.tcb && ls out").out, "b.tcb\n");
}

TEST(an_output_keeps_its_links_and_permissions) {
  succeed(job, "tilecast new scale && touch real.tcb && chmod 600 real.tcb && ln -s real.tcb link.tcb");
  succeed(job, BUILD " -o link.tcb && test -L link.tcb && tilecast inspect real.tcb");
  assert_string_equal(succeed(job, "stat -c %a real.tcb").out, "600\n");
}

TEST(an_input_is_never_the_output) {
  succeed(job, "tilecast new scale && cp -r scale copy");
  expect_failure(job, BUILD " -o scale/spec.yaml", 1, "is one of the inputs");
  expect_failure(job, BUILD " -o b.tcb --depfile scale/kernel.tl", 1, "is one of the inputs");
  expect_failure(job, BUILD " -o b.tcb --depfile ./b.tcb", 1, "files of their own");
  expect_failure(job, BUILD " -o b.tcb && tilecast embed b.tcb -o b.h --header scale/../b.h", 1, "files of their own");
  expect_failure(job, BUILD " -o missing/b.tcb", 1, "there is no folder missing");
  succeed(job, "diff -r scale copy");
}

TEST(dumps_and_the_depfile) {
  succeed(job,
          "tilecast new 'a b/scale' && cd 'a b' && " BUILD " -o ../b.tcb --emit ir,llvm --emit ptx --depfile ../b.d");
  ASSERT_CONTAINS(get(job, "b.emit/scale.aligned.warps-4.whole_row.sm_90a.ptx"), ".target sm_90a");
  ASSERT_CONTAINS(get(job, "b.emit/scale.general.in_steps.sm_90a.ll"), "define");
  assert_true(is_file("b.emit/scale.general.in_steps.sm_90a.ir"));
  const char *rule = get(job, "b.d");
  ASSERT_CONTAINS(rule, "../b.tcb: \\\n");
  ASSERT_CONTAINS(rule, "/a\\ b/scale/spec.yaml");
  ASSERT_CONTAINS(rule, "/a\\ b/scale/op.yaml");
  ASSERT_CONTAINS(rule, "/a\\ b/scale/kernel.tl");
  ASSERT_CONTAINS(rule, "/templates/_tools/op.yaml");
}

TEST(the_depfile_can_name_the_folders_that_were_searched) {
  succeed(job, "tilecast new scale && mkdir scale/parts && mv scale/kernel.tl scale/parts/real.py");
  put(job, "scale/kernel.tl", "from parts.real import *\n");
  succeed(job, BUILD " -o b.tcb --depfile b.d --depfile-folders");
  succeed(job, "grep -E '/parts( .)?$' b.d");
  succeed(job, BUILD " -o scale/parts/b.tcb --depfile b.d --depfile-folders && ! grep -E '/parts( .)?$' b.d");
}

TEST(inspect_reports_the_bundle) {
  put(job, "s.yaml",
      "model: \"a \\\"b\\\"\\n*/\"\nkernels: {k: {op: starter, with: {width: 8, scale: 2, dtype: [f32, f16]}}}\n");
  succeed(job, "tilecast build s.yaml -o b.tcb --ptx-only --target sm_80");
  assert_string_equal(json_string_value(inspect(job, "b.tcb", "model")), "a \"b\"\n*/");
  assert_int_equal(json_array_size(inspect(job, "b.tcb", "kernels")), 1);
  assert_string_equal(json_string_value(inspect(job, "b.tcb", "kernels/0/specialisations/1/arguments/0/dtype")), "f16");
  assert_true(json_number_value(inspect(job, "b.tcb", "kernels/0/specialisations/1/arguments/2/default")) == 2);
  assert_int_equal(
      json_integer_value(inspect(job, "b.tcb", "kernels/0/specialisations/0/variants/0/launches/0/threads")), 128);
  const char *text = succeed(job, "tilecast inspect b.tcb").out;
  ASSERT_CONTAINS(text, "k (starter): dtype=f16\n");
  ASSERT_CONTAINS(text, "f16 [rows, 8]\n");
  ASSERT_CONTAINS(text, "aligned (warps=4)\n      when aligned(x, 16) and aligned(bias, 16) and aligned(y, 16)\n");
  expect_failure(job, "tilecast inspect s.yaml", 1, "s.yaml");
}

TEST(cubins_come_with_register_counts) {
  if (!find_ptxas(job)) skip();
  succeed(job, "tilecast new scale && mkdir tmp && TMPDIR=tmp tilecast build scale/spec.yaml -o b.tcb --target sm_80 "
               "&& rmdir tmp");
  assert_in_range(
      json_integer_value(inspect(job, "b.tcb", "kernels/0/specialisations/0/variants/0/launches/0/registers")), 8, 255);
  assert_true(json_integer_value(inspect(job, "b.tcb", "modules/0/cubin_bytes")) > 0);
}

TEST(a_killed_build_leaves_nothing) {
  put(job, "killer", "#!/bin/sh\nkill -9 $PPID\n");
  succeed(job, "chmod +x killer && tilecast new scale && mkdir tmp");
  succeed(job, "! TMPDIR=tmp TILECAST_PTXAS=killer tilecast build scale/spec.yaml -o tmp/b.tcb -j 1 && rmdir tmp");
}

TEST(an_old_assembler_is_passed_over_and_a_refusal_is_reported) {
  put(job, "old", "#!/bin/sh\necho 'ptxas fatal : Unsupported .version 8.1; current version is 7.8' >&2\nexit 255\n");
  put(job, "strict", "#!/bin/sh\necho 'ptxas error : no such instruction' >&2\nexit 255\n");
  succeed(job, "chmod +x old strict && tilecast new scale");
  ASSERT_CONTAINS(succeed(job, "TILECAST_PTXAS=old tilecast build scale/spec.yaml -o b.tcb --target sm_80").errors,
                  "is too old");
  assert_int_equal(json_integer_value(inspect(job, "b.tcb", "modules/0/cubin_bytes")), 0);
  expect_failure(job, "TILECAST_PTXAS=strict tilecast build scale/spec.yaml -o b.tcb --target sm_80", 1,
                 "no such instruction");
}

#define COMPILE "tilecast compile add.py add -o add.ptx -I helpers "

TEST(compile_takes_tritons_signatures) {
  put(job, "helpers/maths.py", "import triton\n@triton.jit\ndef twice(x):\n    return x + x\n");
  put(job, "add.py",
      "import triton\nimport triton.language as tl\nfrom maths import twice\n"
      "@triton.jit\ndef add(x, y, n, step, BLOCK: tl.constexpr, SHIFT: tl.constexpr = 1.5):\n"
      "    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK) * step\n"
      "    tl.store(y + i, twice(tl.load(x + i, mask=i < n)) + SHIFT, mask=i < n)\n");
  const char *report = succeed(job, COMPILE "--signature '*fp32:16, *fp32:16, i32:16, i32:1, 1024' --num-warps 8").out;
  assert_string_equal(report, "entry: add\ntarget: sm_90a\nthreads: 256\nshared_bytes: 0\n"
                              "parameters:\n  x: f32 pointer\n  y: f32 pointer\n  n: i32\n");
  ASSERT_CONTAINS(get(job, "add.ptx"), ".v4.");
  succeed(job, COMPILE "-s '*fp32,*fp32,i32,i32,1024,2.5' -t cuda:80:32");
  ASSERT_CONTAINS(get(job, "add.ptx"), ".target sm_80");
  assert_null(strstr(get(job, "add.ptx"), ".v4."));
  expect_failure(job, COMPILE "-s '*fp32, *fp33, i32, 1, 64'", 1, "--signature:1:8: error: expected a type");
  expect_failure(job, COMPILE "-s '*fp32, *fp32, i32, 1, 64, 1, 1'", 1, "the signature has 7 entries, but add takes 6");
  expect_failure(job, COMPILE "-s '*fp32, *fp32, i32, 1'", 1, "BLOCK");
}

#define CHOOSE "tilecast compile chosen.py put -s '*i32' -o put.ptx "

TEST(compile_follows_the_environment_and_definitions) {
  put(job, "chosen.py",
      "import os\nimport triton\nimport triton.language as tl\n"
      "if os.environ.get('CHOSEN_FAST', '0') == '1':\n    BASE = 7000\nelse:\n    BASE = 9000\n"
      "WIDE = probe_the_driver()\n"
      "if WIDE:\n    STEP = 11\nelse:\n    STEP = 22\n"
      "@triton.jit\ndef put(x):\n    tl.store(x, BASE + STEP)\n");
  expect_failure(job, CHOOSE, 1, "depends on host code");
  expect_failure(job, CHOOSE "-D WIDE", 1, "expected NAME=VALUE");
  succeed(job, CHOOSE "-D WIDE=True");
  ASSERT_CONTAINS(get(job, "put.ptx"), "9011");
  succeed(job, "CHOSEN_FAST=1 " CHOOSE "-D WIDE=False");
  ASSERT_CONTAINS(get(job, "put.ptx"), "7022");
  put(job, "chosen/op.yaml",
      "arguments: {x: {role: out, dtype: i32, shape: [1]}}\nreference: {launch: {kernel: '../chosen.py:put', grid: "
      "1}}\n");
  put(job, "chosen.yaml", "model: chosen\nkernels: {put: {op: ./chosen}}\n");
  expect_failure(job, "tilecast build chosen.yaml -o chosen.tcb", 1, "whether 'BASE' is this");
}

TEST(init_writes_to_a_file_or_to_standard_output) {
  put(job, "model/config.json", "{\"model_type\": \"new\", \"num_experts\": 8, \"num_experts_per_tok\": 2}");
  Outcome settled = succeed(job, "tilecast init model --set model_type=mixtral --set topk=3");
  ASSERT_CONTAINS(settled.out, "topk: 3");
  assert_string_equal(settled.errors, "");
  Outcome outcome = succeed(job, "tilecast init model/config.json");
  ASSERT_CONTAINS(outcome.errors, "note: left out route, route_align: scoring is missing");
  succeed(job, "tilecast init model -o s.yaml && tilecast init - -o s.yaml < model/config.json");
  assert_string_equal(get(job, "s.yaml"), outcome.out);
  expect_failure(job, "echo '# mine' >> s.yaml && tilecast init model -o s.yaml", 1, "--force replaces it");
  ASSERT_CONTAINS(get(job, "s.yaml"), "# mine");
  expect_failure(job, "tilecast init model -o model/config.json --force", 1, "is one of the inputs");
  succeed(job, "tilecast init model -o s.yaml --force");
  assert_string_equal(get(job, "s.yaml"), outcome.out);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CASE(wrong_usage_has_status_2),
      CASE(a_new_operator_builds),
      CASE(a_copy_of_every_shipped_operator_plans),
      CASE(the_same_inputs_give_the_same_bytes),
      CASE(a_failed_build_leaves_the_old_bundle_whole),
      CASE(an_output_keeps_its_links_and_permissions),
      CASE(an_input_is_never_the_output),
      CASE(dumps_and_the_depfile),
      CASE(the_depfile_can_name_the_folders_that_were_searched),
      CASE(inspect_reports_the_bundle),
      CASE(cubins_come_with_register_counts),
      CASE(a_killed_build_leaves_nothing),
      CASE(an_old_assembler_is_passed_over_and_a_refusal_is_reported),
      CASE(compile_takes_tritons_signatures),
      CASE(compile_follows_the_environment_and_definitions),
      CASE(init_writes_to_a_file_or_to_standard_output),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
