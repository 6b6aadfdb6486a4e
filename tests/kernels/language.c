// Runs the kernels under language/. Each is followed by a line `# gives: 1 2 3`, the numbers that it must store.
//
// A kernel gets `out`, and `ramp`, which holds 0, 1, 2, ...; loading from it keeps a number from being folded. Options
// of the launch may follow its name, as in `def kernel(out):  # num_warps: 2`.
#include "rig.h"
#include "support/file.h"

#include <dirent.h>
#include <math.h>
#include <stdlib.h>

enum { RAMP_SIZE = 4096 };

typedef struct {
  const char *name;
  VECTOR(double) expected;
} Case;
typedef VECTOR(Case) Cases;

static const char OPERATOR[] =
    "arguments:\n  out: {role: in_place, dtype: f64, shape: [_]}\n  ramp: {dtype: i32, shape: [_]}\n"
    "  work: {role: in_place, dtype: i32, shape: [_]}\n  missing: {dtype: i32, shape: [_], optional: true}\n"
    "require: [{that: 'aligned(ramp, 16) and aligned(work, 16)', else: unaligned}]\n"
    "reference: {launch: {kernel: '%s:%s', %s}}\n";

static void read_cases(Rig *rig, const char *path, Cases *cases, Text *spec) {
  Job job = {rig->arena};
  char *rest = arena_string(rig->arena, read_source(&job, path, 1 << 20, NOWHERE)->text);
  const char *definition = "";
  for (char *line; (line = strtok_r(rest, "\n", &rest));) {
    if (strncmp(line, "def ", 4) == 0) definition = line + 4;
    if (strncmp(line, "# gives:", 8) != 0) continue;
    Case next = {arena_substring(rig->arena, definition, strcspn(definition, "("))};
    for (char *number = line + 8, *end; *number; number = end) {
      PUSH(rig->arena, next.expected, strtod(number, &end));
      if (end == number) FAIL("%s: '%s' is no list of numbers", path, line);
    }
    const char *options = strstr(definition, "# ") ? strstr(definition, "# ") + 2 : "num_warps: 4";
    if (strstr(options, "cluster") && !strstr(rig->target, "90")) continue;
    options = arena_format(rig->arena, "%s%s", strstr(options, "grid") ? "" : "grid: 1, ", options);
    rig_write(rig, arena_format(rig->arena, "%s/op.yaml", next.name),
              arena_format(rig->arena, OPERATOR, path, next.name, options));
    text_format(spec, "  %s: {op: ./%s}\n", next.name, next.name);
    PUSH(rig->arena, *cases, next);
  }
}

static bool passes(Rig *rig, const tilecast_bundle *bundle, const Case *test, Tensor *ramp) {
  Tensor *out = TENSOR(rig, DTYPE_F64, (int64_t)test->expected.count);
  Tensor *work = TENSOR(rig, DTYPE_I32, RAMP_SIZE);
  for (int i = 0; i < RAMP_SIZE; i++)
    tensor_set_bits(work, i, 0);
  if (rig_launch(rig, rig_kernel(bundle, test->name), NULL,
                 ARGS(ARG("out", out), ARG("ramp", ramp), ARG("work", work)))) {
    print_error("%s: %s\n", test->name, tilecast_last_error());
    return false;
  }
  bool right = true;
  for (int i = 0; i < out->count; i++) {
    double actual = tensor_get(out, i);
    double expected = test->expected.items[i];
    if (actual == expected || (isnan(actual) && isnan(expected) && !tensor_is_poison(out, i))) continue;
    print_error("%s: out[%d] is %.17g, not %.17g\n", test->name, i, actual, expected);
    right = false;
  }
  return right;
}

static void kernels_give_their_numbers(void **state) {
  Rig *rig = *state;
  const char *folder = rig_source_path(rig, "tests/kernels/language");
  struct dirent **files;
  Cases cases = {0};
  Text spec = {rig->arena};
  int count = scandir(folder, &files, NULL, alphasort);
  int failures = 0;
  assert_true(count > 0);
  for (int i = 0; i < count; free(files[i++]))
    if (strstr(files[i]->d_name, ".tl"))
      read_cases(rig, path_join(rig->arena, folder, files[i]->d_name), &cases, &spec);
  free(files);
  const tilecast_bundle *bundle = rig_build(rig, "model: language\nkernels:\n%s", text_string(&spec));
  Tensor *ramp = TENSOR(rig, DTYPE_I32, RAMP_SIZE);
  for (int i = 0; i < RAMP_SIZE; i++)
    tensor_set_bits(ramp, i, i);
  FOR_EACH (test, cases)
    failures += !passes(rig, bundle, test, ramp);
  assert_int_equal(failures, 0);
}

static const tilecast_kernel *build_body(Rig *rig, const char *body) {
  const char *path = rig_write(
      rig, "printing/kernel.tl",
      arena_format(rig->arena, "import triton\nimport triton.language as tl\n@triton.jit\ndef kernel():\n%s", body));
  rig_write(
      rig, "printing/op.yaml",
      arena_format(rig->arena,
                   "arguments: {work: {dtype: i32, shape: [_]}}\nreference: {launch: {kernel: '%s:kernel', grid: 1}}\n",
                   path));
  return rig_kernel(rig_build(rig, "model: printing\nkernels: {kernel: {op: ./printing}}\n"), "kernel");
}

static void each_element_is_printed_once(void **state) {
  Rig *rig = *state;
  const tilecast_kernel *kernel =
      build_body(rig, "    tl.device_print('100%', tl.arange(0, 2) - 1)\n    print('half', 0.5)\n");
  ASSERT_OK(rig_launch(rig, kernel, NULL, ARGS(ARG("work", TENSOR(rig, DTYPE_I32, 1)))));
  assert_string_equal(text_string(&rig->printed),
                      "pid (0, 0, 0) idx (0) 100% -1\npid (0, 0, 0) idx (1) 100% 0\npid (0, 0, 0) half 0.500000\n");
}

static void a_failed_assertion_stops_the_kernel(void **state) {
  Rig *rig = *state;
  const tilecast_kernel *kernel = build_body(rig, "    tl.device_assert(tl.arange(0, 256) != 200, 'not that one')\n");
  assert_int_not_equal(rig_launch(rig, kernel, NULL, ARGS(ARG("work", TENSOR(rig, DTYPE_I32, 1)))), TILECAST_OK);
  ASSERT_CONTAINS(text_string(&rig->printed), "line 5: not that one");
}

int main(void) {
  const struct CMUnitTest anywhere[] = {cmocka_unit_test(kernels_give_their_numbers)};
  const struct CMUnitTest printing[] = {cmocka_unit_test(each_element_is_printed_once),
                                        cmocka_unit_test(a_failed_assertion_stops_the_kernel)};
  return cmocka_run_group_tests(anywhere, rig_setup, rig_teardown) +
         cmocka_run_group_tests(printing, rig_setup_simulator, rig_teardown);
}
