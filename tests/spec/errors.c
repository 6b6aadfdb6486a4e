// Mistakes in specs and operators: each is refused at its place, with its cause.
#include "fixture.h"

typedef struct {
  const char *text, *message;
} Mistake;

#define CONSTANTS \
  "constants: {width: {type: int, min: 1, max: 64}, mode: {values: [fast, exact], default: fast}, dtype: f32}\n"
#define ARGUMENTS                                                                                              \
  "arguments: {x: {dtype: dtype, shape: [rows, width]}, count: {scalar: u8, default: 1}, gain: {scalar: f32, " \
  "default: 1}}\n"
#define LAUNCH "launch: {kernel: k.tl:run, grid: rows}"
#define REFERENCE "reference: {" LAUNCH ", sweep: {warps: [4]}}\n"
#define KERNEL(rest) "kernels: {k: {op: ./op, " rest "}}\n"
#define WITH(values) KERNEL("with: {" values "}")

static const char OPERATOR[] = CONSTANTS ARGUMENTS REFERENCE
    "require: [{that: width != 13 or mode == 'exact', else: '{width} needs exact mode, not {mode}'}]\n";

TEST(a_message_shows_the_line_a_caret_and_the_nearest_name) {
  assert_string_equal(planning_error(job, OPERATOR, "kernels:\n  k:\n    op: ./op\n    with: {widht: 8}\n"),
                      "spec.yaml:4:12: error: op has no constant or scalar 'widht'; did you mean 'width'?\n"
                      "      with: {widht: 8}\n"
                      "             ^");
}

TEST(mistakes_in_specs) {
  static const Mistake MISTAKES[] = {
      {"", "spec.yaml: error: expected a model spec"},
      {"- a\n", "spec.yaml:1:1: error: expected a model spec"},
      {"model: m\n", "a model spec needs 'kernels'"},
      {"kernels: {}\n", "1:10: error: a spec needs at least one kernel"},
      {"version: 2\nnew_key: 1\n", "1:10: error: this file has format version 2"},
      {"version: one\n", "1:10: error: expected a whole number from 1 up, not 'one'"},
      {"kernel: {}\n", "1:1: error: unknown key 'kernel' in a model spec; did you mean 'kernels'?"},
      {"model: a\nModel: b\n", "2:1: error: duplicate key 'Model'"},
      {"arguments: {x: 1}\n", "this is an operator, not a model spec"},
      {"targets: [sm_70]\n" WITH("width: 8"), "1:11: error: unknown target 'sm_70'"},
      {"targets: []\n" WITH("width: 8"), "at least one target"},
      {"kernels: {../k: {op: ./op}}\n", "1:11: error: expected a name of letters"},
      {"kernels: {k: {op: moe_rout}}\n", "1:19: error: unknown operator 'moe_rout'; did you mean 'moe_route'?"},
      {"kernels: {k: {op: ./missing}}\n", "missing is no operator: there is no such folder"},
      {"kernels: {k: {op: op}}\n", "no shipped operator is named 'op'; for the folder of that name, write './op'"},
      {WITH("width:8"), "1:32: error: expected 'name: value', with a colon and a space, not 'width:8'"},
      {WITH("width=8"), "with a colon and a space"},
      {WITH("width: 1,024"), "1:41: error: between braces a comma ends the value; write numbers without one"},
      {WITH("width: [1,024]"), "'024' is ambiguous"},
      {WITH("width: 8, gain: 1e39"), "gain is f32, which cannot hold 1e+39"},
      {KERNEL(""), "1:11: error: kernel 'k' needs width under 'with'"},
      {WITH("width: null"), "kernel 'k' needs width"},
      {WITH("width: 65"), "1:39: error: width must be at most 64, not 65"},
      {WITH("width: [8, 0]"), "1:43: error: width must be at least 1, not 0"},
      {WITH("width: 8.5"), "expected a whole number"},
      {WITH("width: []"), "width needs at least one value"},
      {WITH("width: [8, 8.0]"), "8 is listed twice"},
      {WITH("width: 8, Width: 9"), "duplicate key 'Width'"},
      {WITH("width: 8, mode: exct"), "mode cannot be 'exct'; it is one of fast, exact; did you mean 'exact'?"},
      {WITH("width: 8, dtype: f31"), "unknown dtype 'f31'"},
      {WITH("width: 8, count: [1, 2]"), "count is a scalar argument"},
      {WITH("width: 8, count: 256"), "1:49: error: count is u8, which cannot hold 256"},
      {WITH("width: 8, mode: [fast, exact]"), "1:48: error: a call's tensors cannot tell mode=fast from mode=exact"},
      {WITH("width: [8, 13]"), "spec.yaml:1:11: error: kernel 'k' (width=13): 13 needs exact mode, not fast"},
      {KERNEL("with: {width: 8}, sweep: {warp: [2]}"), "op has no sweep axis 'warp'; did you mean 'warps'?"},
      {KERNEL("with: {width: 8}, sweep: {warps: []}"), "'warps' needs at least one value"},
  };
  for (size_t i = 0; i < COUNT_OF(MISTAKES); i++)
    ASSERT_CONTAINS(planning_error(job, OPERATOR, MISTAKES[i].text), MISTAKES[i].message);
}

#define WITH_ARGUMENTS(entries) CONSTANTS REFERENCE "arguments: {x: {dtype: f32, shape: [rows]}, " entries "}\n"
#define WITH_VARIANTS(items) CONSTANTS ARGUMENTS REFERENCE "variants: [" items "]\n"

TEST(mistakes_in_operators) {
  static const Mistake MISTAKES[] = {
      {CONSTANTS ARGUMENTS, "an operator needs 'reference'"},
      {CONSTANTS REFERENCE, "an operator needs 'arguments'"},
      {WITH_ARGUMENTS("y: {role: out, dtype: f32, shape: [rows], strides: split_rows}"), "split_rows is for one input"},
      {WITH_ARGUMENTS("y: {dtype: f32, shape: any, strides: split_rows}"), "split_rows is for one input"},
      {CONSTANTS ARGUMENTS REFERENCE "dimensions: {a: {default: b}, b: {default: rows}}\n",
       "4:27: error: the default of 'a' reads 'b', which must be listed before it"},
      {CONSTANTS ARGUMENTS REFERENCE "dimensions: {a: {default: a + 1}}\n", "the default of 'a' reads 'a'"},
      {CONSTANTS ARGUMENTS REFERENCE "dimensions: {a: {default: rows}, rows: {min: 1}}\n", "no error"},
      {"constants: {n: {min: 1}}\n", "1:13: error: constant 'n' needs 'type', 'values' or 'default'"},
      {"constants: {n: {values: [1, 2], default: 3}}\n", "1:42: error: n cannot be '3'"},
      {"constants: {n: {type: bool, min: 1}}\n", "only a number has bounds"},
      {"include: other.yaml\n", "1:10: error: there is no file ./op/other.yaml"},
      {"define: {n: null}\n", "'n' is empty, and no included file declares it"},
      {CONSTANTS "define: {width: 1}\n", "2:10: error: 'width' is already a constant"},
      {WITH_ARGUMENTS("y: {dtype: f32}"), "a tensor argument needs 'shape'"},
      {WITH_ARGUMENTS("y: {role: output, dtype: f32, shape: []}"), "expected one of in, out, in_place, not 'output'"},
      {WITH_ARGUMENTS("y: {role: out, dtype: f32, shape: [rowz]}"), "no input gives the size 'rowz'"},
      {WITH_ARGUMENTS("y: {role: out, dtype: any, shape: [rows]}"), "an output's dtype must be known"},
      {WITH_ARGUMENTS("y: {role: out, dtype: f32, shape: [_]}"), "an output's sizes must be known"},
      {WITH_ARGUMENTS("y: {dtype: f32, shape: [1, 1, 1, 1, 1, 1, 1, 1, 1]}"), "more dimensions than the limit of 8"},
      {WITH_ARGUMENTS("y: {dtype: f32, shape: [cdiv(rows, 2)]}"), "an expression with a comma needs quotes"},
      {WITH_ARGUMENTS("y: {dtype: f32, shape: [width - 9]}"), "a size cannot be negative"},
      {WITH_ARGUMENTS("y: {dtype: width, shape: []}"), "expected a dtype, but this is 8"},
      {WITH_ARGUMENTS("y: {dtype: f32, shape: [], when: rows > 1}"), "'rows' is known only at each call"},
      {WITH_ARGUMENTS("y: [{scalar: i32}, {scalar: i64}]"), "this form is never used"},
      {WITH_ARGUMENTS("") "dimensions: {row: {min: 1}}\n",
       "no shape has the dimension 'row', so it needs a default; did you mean 'rows'?"},
      {WITH_VARIANTS("{name: v, when: 'rowz > 1', " LAUNCH "}"),
       "op.yaml:4:29: error: unknown name 'rowz'; did you mean 'rows'?"},
      {WITH_VARIANTS("{name: v, when: mode == 'fsat', " LAUNCH "}"), "mode cannot be 'fsat'"},
      {WITH_VARIANTS("{name: v, when: mode == fast, " LAUNCH "}"), "write 'fast' in quotes"},
      {WITH_VARIANTS("{name: v, when: dtype == 'f32', " LAUNCH "}"), "write f32 without quotes"},
      {WITH_VARIANTS("{name: v, " LAUNCH "}, {name: v, " LAUNCH "}"), "there is already a variant named 'v'"},
      {WITH_VARIANTS("{name: v, sweep: {rows: [1]}, " LAUNCH "}"), "'rows' is already a dimension"},
      {WITH_VARIANTS("{name: v, sweep: {a: [1]}, define: {a: 2}, " LAUNCH "}"),
       "this variant already has the name 'a'"},
      {WITH_VARIANTS("{name: v, launch: {kernel: k.tl, grid: 1}}"), "expected FILE:FUNCTION"},
      {WITH_VARIANTS("{name: v, launch: {kernel: k.tl:f, grid: [1, 1, 1, 1]}}"), "a grid has one to three sizes"},
      {WITH_VARIANTS("{name: v, launch: {kernel: k.tl:f, grid: cdiv(rows, 2)}}"), "put text with a comma in quotes"},
      {WITH_VARIANTS("{name: v, launch: {kernel: k.tl:f, grid: 1, args: {t: {column: 1}}}}"),
       "its launch needs 'list' and 'chunk'"},
      {WITH_VARIANTS("{name: v, sweep: {a: &n [1, 2, 3, 4, 5, 6, 7, 8, 9], b: *n, c: *n, d: *n}, " LAUNCH "}"),
       "the sweep of variant 'v' has more points than the limit of 4096"},
      {CONSTANTS ARGUMENTS "reference: {when: width > 8, " LAUNCH "}\n",
       "no variant of op can serve kernel 'k' on sm_90a or sm_80"},
  };
  for (size_t i = 0; i < COUNT_OF(MISTAKES); i++)
    ASSERT_CONTAINS(planning_error(job, MISTAKES[i].text, WITH("width: 8")), MISTAKES[i].message);
}

TEST(specialisations_are_limited) {
  const char *op =
      "constants: {a: 1, b: 1, c: 1, d: 1}\narguments: {x: {dtype: f32, shape: [rows, a, b, c, d]}}\n" REFERENCE;
  ASSERT_CONTAINS(planning_error(job, op, WITH("a: &n [1, 2, 3, 4, 5, 6, 7, 8, 9], b: *n, c: *n, d: *n")),
                  "more specialisations than the limit of 4096");
  const char *twice =
      "kernels:\n  k: &k {op: ./op, with: {a: &n [1, 2, 3, 4, 5, 6, 7, 8], b: *n, c: *n, d: *n}}\n  l: *k\n";
  ASSERT_CONTAINS(planning_error(job, op, twice),
                  "spec.yaml:3:3: error: with this kernel the spec has more specialisations");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CASE(a_message_shows_the_line_a_caret_and_the_nearest_name),
      CASE(mistakes_in_specs),
      CASE(mistakes_in_operators),
      CASE(specialisations_are_limited),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
