// Compiles random tile programs and compares their results with a plain evaluation.
//
// TILECAST_TEST_PROGRAMS sets how many, and TILECAST_TEST_SEED the first seed.
#include "program.h"

#include <stdlib.h>

enum { USUAL_PROGRAMS = 48, BATCH = 48 };

static const char OPERATOR[] =
    "arguments:\n  source: {dtype: i32, shape: [size]}\n  bytes: {dtype: i8, shape: [size]}\n"
    "  result: {role: in_place, dtype: i32, shape: [_]}\n"
    "require: [{that: 'aligned(source, 16) and aligned(bytes, 16) and aligned(result, 16)', else: unaligned}]\n"
    "reference: {launch: {kernel: 'program.tl:kernel', grid: 1, num_warps: %d}}\n";

static long setting(const char *name, long usual) {
  const char *text = getenv(name);
  return text ? strtol(text, NULL, 10) : usual;
}

static void check_batch(Rig *rig, long first_seed, int count, const int8_t *input) {
  Sample programs[BATCH];
  Text spec = {rig->arena};
  for (int i = 0; i < count; i++) {
    programs[i] = random_program(rig->arena, first_seed + i, input);
    rig_write(rig, arena_format(rig->arena, "seed%ld/program.tl", first_seed + i), programs[i].text.data);
    rig_write(rig, arena_format(rig->arena, "seed%ld/op.yaml", first_seed + i),
              arena_format(rig->arena, OPERATOR, programs[i].warps));
    text_format(&spec, "  program%d: {op: ./seed%ld}\n", i, first_seed + i);
  }
  const tilecast_bundle *bundle = rig_build(rig, "model: random\nkernels:\n%s", text_string(&spec));
  Tensor *source = TENSOR(rig, DTYPE_I32, INPUT_SIZE);
  Tensor *bytes = TENSOR(rig, DTYPE_I8, INPUT_SIZE);
  for (int i = 0; i < INPUT_SIZE; i++) {
    tensor_set_bits(source, i, input[i]);
    tensor_set_bits(bytes, i, input[i]);
  }
  for (int i = 0; i < count; i++) {
    const Sample *program = &programs[i];
    Tensor *result = TENSOR(rig, DTYPE_I32, (int64_t)program->expected.count);
    const tilecast_kernel *kernel = rig_kernel(bundle, arena_format(rig->arena, "program%d", i));
    if (rig_launch(rig, kernel, NULL, ARGS(ARG("source", source), ARG("bytes", bytes), ARG("result", result))))
      FAIL("seed %ld, %d warps: %s\n%s", first_seed + i, program->warps, tilecast_last_error(), program->text.data);
    for (int64_t at = 0; at < result->count; at++)
      if (tensor_get_bits(result, at) != program->expected.items[at])
        FAIL("seed %ld, %d warps: result[%d] is %d, not %d\n%s", first_seed + i, program->warps, (int)at,
             (int)tensor_get_bits(result, at), program->expected.items[at], program->text.data);
  }
  rig_free_tensors(rig);
}

static void programs_agree_with_plain_loops(void **state) {
  Rig *rig = *state;
  int8_t *input = NEW_ARRAY(rig->arena, int8_t, INPUT_SIZE);
  Random random = {1};
  for (int i = 0; i < INPUT_SIZE; i++)
    input[i] = (int8_t)random_between(&random, INT8_MIN, INT8_MAX);
  long seed = setting("TILECAST_TEST_SEED", 1);
  long end = seed + setting("TILECAST_TEST_PROGRAMS", USUAL_PROGRAMS);
  for (; seed < end; seed += BATCH)
    check_batch(rig, seed, end - seed < BATCH ? (int)(end - seed) : BATCH, input);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(programs_agree_with_plain_loops)};
  return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
