// Tensors that op.yaml passes whole or as tensor maps: what the kernel sees, and which calls a map's variant takes.
#include "rig.h"

static const char KERNELS[] =
    "import triton\n"
    "import triton.language as tl\n"
    "@triton.jit\n"
    "def row_of(tensor, row):\n"
    "    columns = tl.arange(0, 64)\n"
    "    return tensor.pointer + row * tensor.strides[0] + columns * tensor.strides[1], columns < tensor.shape[1]\n"
    "@triton.jit\n"
    "def rows(source, target):\n"
    "    pointers, inside = row_of(source, tl.program_id(0))\n"
    "    tl.store(row_of(target, tl.program_id(0))[0], tl.load(pointers, inside), inside)\n";

static const char OPERATOR[] =
    "version: 2\n"
    "arguments:\n"
    "  x: {dtype: f32, shape: [height, width], strides: any}\n"
    "  y: {role: out, dtype: f32, shape: [height, width]}\n"
    "variants:\n"
    "  - name: mapped\n"
    "    launch:\n"
    "      kernel: k.tl:rows\n"
    "      grid: height\n"
    "      args: {source: {tensor_map: x, box: [8, 64]}, target: {tensor_map: y, box: [8, 64]}}\n"
    "reference:\n"
    "  workspace: {flat: {dtype: f32, shape: [height * width]}}\n"
    "  launch:\n"
    "    - {kernel: k.tl:rows, grid: height, args: {source: {tensor: x}, target: {tensor: flat, shape: [height, "
    "width]}}}\n"
    "    - {kernel: k.tl:rows, grid: height, args: {source: {tensor: flat, shape: [height, width]}, target: {tensor: "
    "y}}}\n";

static void a_call_that_no_map_can_describe_takes_the_next_variant(void **state) {
  static const struct {
    TensorLayout layout;
    const char *variant;
  } CALLS[] = {
      {{DTYPE_F32, 2, {19, 44}}, "mapped"},
      {{DTYPE_F32, 2, {19, 44}, {48, 1}, 4}, "mapped"},
      {{DTYPE_F32, 2, {19, 44}, {48, 1}, 1}, "reference"},
      {{DTYPE_F32, 2, {19, 44}, {45, 1}}, "reference"},
      {{DTYPE_F32, 2, {19, 44}, {88, 2}}, "reference"},
      {{DTYPE_F32, 2, {20, 44}, {1, 20}}, "reference"},
      {{DTYPE_F32, 2, {19, 43}, {44, 1}}, "reference"}, // A store would go past the end of a row of y.
      {{DTYPE_F32, 2, {19, 0}}, "reference"},
  };
  Rig *rig = *state;
  rig_write(rig, "copy/k.tl", KERNELS);
  rig_write(rig, "copy/op.yaml", OPERATOR);
  const tilecast_kernel *kernel = rig_kernel(rig_build(rig, "kernels: {copy: {op: ./copy}}"), "copy");
  for (size_t i = 0; i < COUNT_OF(CALLS); i++) {
    Tensor *x = rig_tensor(rig, CALLS[i].layout);
    Tensor *y = rig_tensor(rig, (TensorLayout){DTYPE_F32, 2, {x->shape[0], x->shape[1]}, {64, 1}});
    for (int64_t at = 0; at < x->count; at++)
      tensor_set(x, at, (double)at);
    const Named *arguments = ARGS(ARG("x", x), ARG("y", y));
    assert_string_equal(rig_variants(rig, kernel, arguments).items[0], CALLS[i].variant);
    ASSERT_OK(rig_launch(rig, kernel, NULL, arguments));
    for (int64_t at = 0; at < y->count; at++)
      assert_true(tensor_get(y, at) == (double)at);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_call_that_no_map_can_describe_takes_the_next_variant)};
  return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
