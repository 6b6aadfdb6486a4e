// tl.dot for every type, engine and order in memory, with and without a pipeline, against plain loops. The operands are
// small integers, so every sum is exact.
#include "rig.h"

static const char TEMPLATE[] =
    "import triton\nimport triton.language as tl\n\n"
    "@triton.jit\n"
    "def tile(base, first, second, stride, ROWS: tl.constexpr, COLUMNS: tl.constexpr, FLIPPED: tl.constexpr, limit):\n"
    "    if FLIPPED:\n"
    "        return tile(base, second, first, stride, COLUMNS, ROWS, False, limit).T\n"
    "    offsets = (first + tl.arange(0, ROWS)[:, None]) * stride + second + tl.arange(0, COLUMNS)\n"
    "    return tl.load(base + offsets, mask=limit > 0)\n\n"
    "@triton.jit\n"
    "def kernel(a, b, c, turns, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, FORM: tl.constexpr):\n"
    "    total = tl.zeros((M, N), c.dtype.element_ty)\n"
    "    for again in (tl.static_range if 'unrolled' in FORM else range)(2):\n"
    "        for turn in range(turns):\n"
    "            x = tile(a, 0, turn * K, M if 'A' in FORM else 4 * K, M, K, 'A' in FORM, turn - again + 1)\n"
    "            y = tile(b, turn * K, 0, 4 * K if 'B' in FORM else N, K, N, 'B' in FORM, 1)\n"
    "            if 'chained' in FORM:\n"
    "                unit = (tl.arange(0, K)[:, None] == tl.arange(0, K)).to(x.dtype)\n"
    "                x = tl.dot(x, unit).to(x.dtype)\n"
    "            if 'storing' in FORM:\n"
    "                tl.store(c + tl.arange(0, M)[:, None] * N + tl.arange(0, N), total)\n"
    "            if 'twice' in FORM:\n"
    "                total += 2 * tl.dot(x, y) - tl.dot(y.T, x.T).T\n"
    "            elif 'turned' in FORM:\n"
    "                total += tl.dot(y.T, x.T).T\n"
    "            elif 'stacked' in FORM:\n"
    "                both = tl.dot(x.reshape(2, M // 2, K), y.broadcast_to(2, K, N))\n"
    "                total += both.reshape(M, N)\n"
    "            else:\n"
    "                total += tl.dot(x, y, input_precision='ieee' if 'ieee' in FORM else None)\n"
    "    tl.store(c + tl.arange(0, M)[:, None] * N + tl.arange(0, N), total)\n";

static const char OPERATOR[] =
    "constants: {dtype: {type: dtype}, sum: {type: dtype}, m: {type: int}, n: {type: int}, k: {type: int},\n"
    "            warps: {type: int}, stages: {type: int}, form: {type: string}}\n"
    "arguments: {a: {dtype: dtype, shape: [_]}, b: {dtype: dtype, shape: [_]}, turns: {scalar: i32},\n"
    "            c: {role: out, dtype: sum, shape: [m * n]}}\n"
    "require: [{that: 'aligned(a, 16) and aligned(b, 16) and aligned(c, 16)', else: unaligned}]\n"
    "reference: {launch: {kernel: 'dot.tl:kernel', grid: 1, num_warps: warps, num_stages: stages}}\n";

enum { MOST_TURNS = 4 };

// In `form`, "A" and "B" say that the operand lies transposed in memory.
typedef struct {
  DType dtype;
  int m, n, k, warps, stages;
  const char *form;
} Case;

static const Case CASES[] = {
    {DTYPE_BF16, 64, 64, 64, 4, 3, "-"},
    {DTYPE_BF16, 128, 128, 32, 8, 2, "B"},
    {DTYPE_F16, 128, 32, 16, 4, 4, "A"},
    {DTYPE_F16, 64, 128, 128, 8, 3, "AB"},
    {DTYPE_BF16, 64, 64, 32, 8, 3, "-"},
    {DTYPE_BF16, 64, 8, 32, 4, 3, "-"},
    {DTYPE_BF16, 64, 32, 32, 4, 1, "-"},
    {DTYPE_F16, 64, 16, 64, 16, 1, "AB"},
    {DTYPE_BF16, 64, 32, 32, 4, 2, "chained"},
    {DTYPE_BF16, 32, 64, 32, 2, 3, "-"},
    {DTYPE_F16, 16, 8, 16, 1, 2, "AB"},
    {DTYPE_F16, 16, 32, 32, 4, 1, "B chained"},
    {DTYPE_F32, 64, 32, 32, 4, 3, "B"},
    {DTYPE_F32, 64, 16, 8, 4, 2, "A"},
    {DTYPE_F32, 32, 16, 16, 2, 3, "-"},
    {DTYPE_E4M3, 64, 32, 128, 4, 3, "B"},
    {DTYPE_E5M2, 64, 16, 32, 4, 2, "-"},
    {DTYPE_E4M3, 16, 16, 32, 1, 3, "B"},
    {DTYPE_I8, 64, 32, 64, 4, 3, "B"},
    {DTYPE_I8, 32, 16, 32, 2, 2, "A"},
    {DTYPE_F32, 32, 32, 16, 4, 3, "ieee"},
    {DTYPE_F64, 16, 16, 8, 2, 2, "-"},
    {DTYPE_F16, 4, 2, 8, 4, 3, "B"},
    {DTYPE_BF16, 32, 16, 16, 4, 1, "stacked"},
    {DTYPE_BF16, 128, 64, 32, 8, 2, "unrolled"},
    {DTYPE_E4M3, 64, 32, 64, 4, 3, "B unrolled"},
    {DTYPE_F16, 64, 32, 32, 4, 3, "storing"},
    {DTYPE_BF16, 32, 64, 32, 2, 2, "turned storing"},
    {DTYPE_F32, 16, 32, 16, 2, 1, "A ieee"},
    {DTYPE_I8, 32, 32, 32, 4, 1, "turned"},
    {DTYPE_BF16, 16, 64, 128, 4, 3, "B"}, // Its ring is a stage shorter than its pipeline.
    {DTYPE_F16, 16, 32, 32, 2, 3, "twice"},
    {DTYPE_F16, 64, 64, 16, 4, 2, "twice"},
};

static DType sum_type(DType dtype) {
  if (dtype == DTYPE_I8) return DTYPE_I32;
  return dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
}

static void check_case(Rig *rig, const tilecast_kernel *kernel, Case test, int turns) {
  int depth = MOST_TURNS * test.k;
  Tensor *a = TENSOR(rig, test.dtype, test.m * depth);
  Tensor *b = TENSOR(rig, test.dtype, depth * test.n);
  Tensor *c = TENSOR(rig, sum_type(test.dtype), test.m * test.n);
  Random random = {turns};
  for (int i = 0; i < a->count; i++)
    tensor_set(a, i, (double)random_between(&random, -3, 3));
  for (int i = 0; i < b->count; i++)
    tensor_set(b, i, (double)random_between(&random, -3, 3));
  ASSERT_OK(rig_launch(rig, kernel, NULL, ARGS(ARG("a", a), ARG("b", b), ARG("c", c), ARG_INTEGER("turns", turns))));
  bool flip_a = strchr(test.form, 'A');
  bool flip_b = strchr(test.form, 'B');
  for (int i = 0; i < c->count; i++) {
    int row = i / test.n, column = i % test.n;
    double sum = 0;
    // The second pass masks off the first turn.
    for (int k = 0; k < turns * test.k; k++)
      sum += (k < test.k ? 1 : 2) * tensor_get(a, flip_a ? k * test.m + row : row * depth + k) *
             tensor_get(b, flip_b ? column * depth + k : k * test.n + column);
    if (tensor_get(c, i) != sum)
      FAIL("%s %d x %d x %d '%s', %d turns: c[%d, %d] is %g, not %g", dtype_name(test.dtype), test.m, test.n, test.k,
           test.form, turns, row, column, tensor_get(c, i), sum);
  }
  rig_free_tensors(rig);
}

static void products_are_exact(void **state) {
  Rig *rig = *state;
  rig_write(rig, "dot/dot.tl", TEMPLATE);
  rig_write(rig, "dot/op.yaml", OPERATOR);
  Text spec = {rig->arena};
  for (size_t i = 0; i < COUNT_OF(CASES); i++) {
    Case test = CASES[i];
    text_format(
        &spec,
        "  case%zu: {op: ./dot, with: {dtype: %s, sum: %s, m: %d, n: %d, k: %d, warps: %d, stages: %d, form: '%s'}}\n",
        i, dtype_name(test.dtype), dtype_name(sum_type(test.dtype)), test.m, test.n, test.k, test.warps, test.stages,
        test.form);
  }
  const tilecast_bundle *bundle = rig_build(rig, "model: dot\nkernels:\n%s", spec.data);
  for (size_t i = 0; i < COUNT_OF(CASES); i++)
    for (int turns = 0; turns <= MOST_TURNS; turns += turns ? 3 : 1)
      check_case(rig, rig_kernel(bundle, arena_format(rig->arena, "case%zu", i)), CASES[i], turns);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(products_are_exact)};
  return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
