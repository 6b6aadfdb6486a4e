// The tutorial's operators, copied out of the source tree as a user's own would be, against plain loops.
#include "rig.h"
#include "support/file.h"

#include <math.h>

static void copy_examples(Rig *rig) {
  static const char *const FILES[] = {"rms_norm/op.yaml", "rms_norm/norm.tl",   "rms_norm/reference.py",
                                      "softmax/op.yaml",  "softmax/softmax.tl", "softmax/reference.py"};
  Job job = {rig->arena};
  for (size_t i = 0; i < COUNT_OF(FILES); i++) {
    const char *path = rig_source_path(rig, arena_format(rig->arena, "examples/%s", FILES[i]));
    rig_write(rig, FILES[i], read_source(&job, path, 1 << 20, NOWHERE)->text);
  }
}

static void expect_close(const Tensor *tensor, int64_t index, double expected) {
  double tolerance = tensor->dtype == DTYPE_F32 ? 1e-5 : 0x1.1p-8;
  double actual = tensor_get(tensor, index);
  if (!(fabs(actual - expected) <= tolerance * fabs(expected)))
    FAIL("element %lld is %g, not %g", (long long)index, actual, expected);
}

static void check_rows(Rig *rig, const tilecast_bundle *bundle, DType dtype, int width, int offset) {
  enum { ROWS = 5 };
  Random random = {width};
  Tensor *x = rig_tensor(rig, (TensorLayout){dtype, 2, {ROWS, width}, .offset = offset});
  Tensor *weight = TENSOR(rig, dtype, width);
  Tensor *normed = TENSOR(rig, dtype, ROWS, width);
  Tensor *shares = TENSOR(rig, dtype, ROWS, width);
  for (int i = 0; i < ROWS * width; i++)
    tensor_set(x, i, 3 * random_normal(&random));
  for (int i = 0; i < width; i++)
    tensor_set(weight, i, random_normal(&random));
  ASSERT_OK(
      rig_launch(rig, rig_kernel(bundle, "norm"), NULL, ARGS(ARG("x", x), ARG("weight", weight), ARG("y", normed))));
  ASSERT_OK(rig_launch(rig, rig_kernel(bundle, "softmax"), NULL, ARGS(ARG("x", x), ARG("y", shares))));
  for (int first = 0; first < ROWS * width; first += width) {
    double squares = 0, powers = 0;
    for (int i = first; i < first + width; i++) {
      squares += pow(tensor_get(x, i), 2);
      powers += exp(tensor_get(x, i));
    }
    for (int i = first; i < first + width; i++) {
      expect_close(normed, i, tensor_get(x, i) / sqrt(squares / width + 1e-6) * tensor_get(weight, i - first));
      expect_close(shares, i, exp(tensor_get(x, i)) / powers);
    }
  }
}

static void norm_and_softmax_are_right(void **state) {
  static const struct {
    DType dtype;
    int width;
  } CASES[] = {{DTYPE_BF16, 4096}, {DTYPE_F32, 1000}, {DTYPE_BF16, 7}};
  Rig *rig = *state;
  copy_examples(rig);
  for (size_t i = 0; i < COUNT_OF(CASES); i++) {
    const char *with =
        arena_format(rig->arena, "with: {width: %d, dtype: %s}", CASES[i].width, dtype_name(CASES[i].dtype));
    const tilecast_bundle *bundle = rig_build(
        rig, "model: rows\nkernels:\n  norm: {op: ./rms_norm, %s}\n  softmax: {op: ./softmax, %s}\n", with, with);
    for (int offset = 0; offset < 2; offset++)
      check_rows(rig, bundle, CASES[i].dtype, CASES[i].width, offset);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(norm_and_softmax_are_right)};
  return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
