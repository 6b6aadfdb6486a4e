// Tiles of every element size change layout, by transposition and by reduction along either axis. The elements are
// small integers, so every result is exact.
#include "rig.h"

static const char TEMPLATE[] =
    "import triton\nimport triton.language as tl\n\n"
    "@triton.jit\n"
    "def kernel(x, flipped, sums, centred, turns, M: tl.constexpr, N: tl.constexpr):\n"
    "    rows, columns = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]\n"
    "    for _ in range(turns):\n"
    "        tile = tl.load(x + rows * N + columns)\n"
    "        tl.store(flipped + columns.T * M + rows.T, tile.T)\n"
    "        wide = tile.to(tl.float32)\n"
    "        tl.store(sums + rows, tl.sum(wide * wide, 1, keep_dims=True))\n"
    "        tl.store(sums + M + columns, tl.sum(wide, 0, keep_dims=True))\n"
    "        tl.store(centred + rows * N + columns, wide - tl.max(wide, 1, keep_dims=True))\n";

static const char OPERATOR[] =
    "constants: {dtype: {type: dtype}, m: {type: int}, n: {type: int}, warps: {type: int}}\n"
    "arguments: {x: {dtype: dtype, shape: [m * n]}, turns: {scalar: i32}, flipped: {role: out, dtype: dtype, shape: [m "
    "* n]},\n"
    "            sums: {role: out, dtype: f32, shape: [m + n]}, centred: {role: out, dtype: f32, shape: [m * n]}}\n"
    "require: [{that: 'aligned(x, 16) and aligned(flipped, 16) and aligned(centred, 16)', else: unaligned}]\n"
    "reference: {launch: {kernel: 'exchange.tl:kernel', grid: 1, num_warps: warps, fuse: warps == 2}}\n";

typedef struct {
  DType dtype;
  int m, n, warps;
} Case;

static const Case CASES[] = {
    {DTYPE_I8, 64, 64, 2},   {DTYPE_I8, 16, 256, 4},    {DTYPE_I8, 8, 4, 1},    {DTYPE_BF16, 64, 64, 4},
    {DTYPE_BF16, 32, 32, 1}, {DTYPE_F16, 16, 128, 2},   {DTYPE_F16, 256, 8, 8}, {DTYPE_BF16, 4, 16, 4},
    {DTYPE_F32, 16, 16, 1},  {DTYPE_F32, 128, 128, 16}, {DTYPE_F32, 8, 512, 2}, {DTYPE_F32, 64, 2, 4},
    {DTYPE_F64, 32, 64, 4},  {DTYPE_I64, 8, 8, 2},
};

static void expect(Case test, const char *name, const Tensor *tensor, int index, double expected) {
  if (tensor_get(tensor, index) != expected)
    FAIL("%s %d x %d, %d warps: %s[%d] is %g, not %g", dtype_name(test.dtype), test.m, test.n, test.warps, name, index,
         tensor_get(tensor, index), expected);
}

static void check_case(Rig *rig, const tilecast_kernel *kernel, Case test) {
  int count = test.m * test.n;
  Tensor *x = TENSOR(rig, test.dtype, count);
  Tensor *flipped = TENSOR(rig, test.dtype, count);
  Tensor *sums = TENSOR(rig, DTYPE_F32, test.m + test.n);
  Tensor *centred = TENSOR(rig, DTYPE_F32, count);
  Random random = {count};
  for (int i = 0; i < count; i++)
    tensor_set(x, i, (double)random_between(&random, -120, 120));
  ASSERT_OK(rig_launch(
      rig, kernel, NULL,
      ARGS(ARG("x", x), ARG("flipped", flipped), ARG("sums", sums), ARG("centred", centred), ARG_INTEGER("turns", 2))));
  double *column_sums = NEW_ARRAY(rig->arena, double, test.n);
  for (int row = 0; row < test.m; row++) {
    double squares = 0;
    double largest = tensor_get(x, (int64_t)row * test.n);
    for (int column = 0, i = row * test.n; column < test.n; column++, i++) {
      double value = tensor_get(x, i);
      squares += value * value;
      column_sums[column] += value;
      if (value > largest) largest = value;
      expect(test, "flipped", flipped, column * test.m + row, value);
    }
    expect(test, "sums", sums, row, squares);
    for (int i = row * test.n; i < (row + 1) * test.n; i++)
      expect(test, "centred", centred, i, tensor_get(x, i) - largest);
  }
  for (int column = 0; column < test.n; column++)
    expect(test, "sums", sums, test.m + column, column_sums[column]);
  rig_free_tensors(rig);
}

static void every_element_arrives(void **state) {
  Rig *rig = *state;
  rig_write(rig, "exchange/exchange.tl", TEMPLATE);
  rig_write(rig, "exchange/op.yaml", OPERATOR);
  Text spec = {rig->arena};
  for (size_t i = 0; i < COUNT_OF(CASES); i++)
    text_format(&spec, "  case%zu: {op: ./exchange, with: {dtype: %s, m: %d, n: %d, warps: %d}}\n", i,
                dtype_name(CASES[i].dtype), CASES[i].m, CASES[i].n, CASES[i].warps);
  const tilecast_bundle *bundle = rig_build(rig, "model: exchanges\nkernels:\n%s", spec.data);
  for (size_t i = 0; i < COUNT_OF(CASES); i++)
    check_case(rig, rig_kernel(bundle, arena_format(rig->arena, "case%zu", i)), CASES[i]);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_element_arrives)};
  return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
