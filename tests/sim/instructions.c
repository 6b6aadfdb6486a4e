// Holds the simulator to a GPU, bit for bit: the same PTX runs on both, over awkward and random inputs.
//
// Without a Hopper GPU the simulator's results are compared with digests of an H100's, in h100_digests.txt. With one,
// setting TILECAST_RECORD to a path writes that file anew.
#include "forms.h"
#include "kernel.h"

#include "support/file.h"

#include <inttypes.h>

#include <stdio.h>
#include <stdlib.h>

enum { BLOCK = 128, THREADS = 16 * BLOCK, SHARED_BYTES = 16384, SHOWN = 3 };

typedef struct {
  uint64_t integer, f64;
  uint32_t f32, f16x2, bf16x2, count;
} Input;

typedef struct {
  Rig *rig;
  _Alignas(16) Input inputs[THREADS][3];
  const char *digests;
  Text recorded;
} Suite;

typedef struct {
  Suite *suite;
  const Family *family;
} Case;

static uint64_t draw_integer(Random *random) {
  uint64_t bits = random_bits(random);
  uint64_t edge = 1ULL << ((8 << random_between(random, 0, 3)) - 1);
  switch (random_between(random, 0, 5)) {
  case 0: return random_between(random, -2, 2);
  case 1: return (bits & 1 ? edge : -edge) + random_between(random, -1, 1);
  case 2: return (int64_t)bits >> random_between(random, 0, 63);
  default: return bits;
  }
}

// Zeros, subnormals, infinities and NaNs are common, as are ties and magnitudes near the limits of narrower types.
static uint64_t draw_float(Random *random, int exponent_bits, int mantissa_bits) {
  int64_t top = (1 << exponent_bits) - 1;
  int64_t bias = top / 2;
  int64_t near = bias < 66 ? bias : 66;
  int64_t edges[] = {0, top, top - 1, 1};
  int64_t spreads[] = {0, 2, 10, 15, near, bias};
  int64_t kind = random_between(random, 0, 9);
  int64_t exponent = kind < 4 ? edges[kind] : bias + random_between(random, -spreads[kind - 4], spreads[kind - 4]);
  uint64_t all = (1ULL << mantissa_bits) - 1;
  uint64_t bits = random_bits(random) & all;
  uint64_t mantissas[] = {
      0, all, bits, bits, bits & all << random_between(random, 0, mantissa_bits), bits & all << (mantissa_bits - 4)};
  uint64_t magnitude = (uint64_t)exponent << mantissa_bits;
  magnitude |= mantissas[random_bits(random) % COUNT_OF(mantissas)];
  return (random_bits(random) & 1) << (exponent_bits + mantissa_bits) | magnitude;
}

static Input draw_input(Random *random) {
  Input input = {0};
  input.integer = draw_integer(random);
  input.f64 = draw_float(random, 11, 52);
  input.f32 = draw_float(random, 8, 23);
  for (int half = 0; half < 2; half++) {
    input.f16x2 = input.f16x2 << 16 | draw_float(random, 5, 10);
    input.bf16x2 = input.bf16x2 << 16 | draw_float(random, 8, 7);
  }
  input.count = random_between(random, 0, random_bits(random) & 1 ? 33 : 70);
  return input;
}

static void expand(Arena *arena, const char *done, const char *rest, size_t last_choice, Strings *forms) {
  const char *open = strchr(rest, '<');
  if (!open) {
    PUSH(arena, *forms, arena_format(arena, "%s%s", done, rest));
    return;
  }
  bool follows = open[1] == '=';
  const char *close = open + strcspn(open, ">");
  const char *choice = open + 1 + follows;
  for (size_t i = 0; choice <= close; i++) {
    int length = (int)strcspn(choice, "|>");
    if (!follows || i == last_choice)
      expand(arena, arena_format(arena, "%s%.*s%.*s", done, (int)(open - rest), rest, length, choice), close + 1, i,
             forms);
    choice += length + 1;
  }
}

static void load_inputs(Text *body) {
  static const char one_set[] =
      ".reg .pred %q#; .reg .b16 %s#, %u#, %v#; .reg .b32 %i#, %f#, %x#, %y#, %n#; .reg .b64 %l#, %g#;\n"
      "ld.global.v2.b64 {%l#, %g#}, [%d0]; ld.global.v4.b32 {%f#, %x#, %y#, %n#}, [%d0+16]; add.u64 %d0, %d0, 32;\n"
      "cvt.u32.u64 %i#, %l#; cvt.u16.u32 %s#, %i#; cvt.u16.u32 %u#, %x#; cvt.u16.u32 %v#, %y#; setp.lt.s32 %q#, %i#, "
      "0;\n";
  text_format(body, "%s%zu, %%in; add.u32 %%r9, %%r0, 1;\n",
              ".reg .pred %P; .reg .b16 %H; .reg .b32 %R; .reg .b64 %L; mad.wide.u32 %d0, %r0, ", 3 * sizeof(Input));
  for (const char *suffix = "abc"; *suffix; suffix++)
    for (const char *c = one_set; *c; c++)
      text_write(body, *c == '#' ? suffix : c, 1);
}

// Each form stores 16 bytes a thread: %L, %R, %H and %P.
static const char *write_body(Arena *arena, Strings forms) {
  Text body = {arena};
  load_inputs(&body);
  FOR_EACH (form, forms) {
    text_format(&body, "%s{ %s }\n", "mov.pred %P, 0; mov.b16 %H, 0; mov.b32 %R, 0; mov.b64 %L, 0;\n", *form);
    text_append(&body, "selp.b16 %h1, 1, 0, %P; st.global.b64 [%mine], %L; st.global.b32 [%mine+8], %R; "
                       "st.global.v2.b16 [%mine+12], {%H, %h1};\n");
    text_format(&body, "add.u64 %%mine, %%mine, %d;\n", THREADS * 16);
  }
  return arena_format(arena, "mad.wide.u32 %%mine, %%r0, 16, %%out;\n%s", text_string(&body));
}

static const uint64_t *run_on_gpu(Rig *rig, Kernel kernel) {
  void *in = NULL, *out = NULL;
  uint64_t *results = arena_allocate(rig->arena, kernel.out_bytes, 1);
  ASSERT_OK(device_allocate(rig->device, kernel.in_bytes, &in));
  ASSERT_OK(device_allocate(rig->device, kernel.out_bytes, &out));
  ASSERT_OK(device_upload(rig->device, in, kernel.in, kernel.in_bytes));
  kernel.in = in;
  kernel.out = out;
  launch_on_gpu(rig, kernel);
  ASSERT_OK(device_download(rig->device, results, out, kernel.out_bytes));
  device_free(rig->device, in);
  device_free(rig->device, out);
  return results;
}

static const char *digest_line(Arena *arena, const Family *family, const uint64_t *results, size_t bytes) {
  uint64_t digest = 0;
  for (size_t i = 0; i < bytes / sizeof *results; i++)
    digest = random_bits(&(Random){digest ^ results[i]});
  return arena_format(arena, "\n%s %016" PRIx64, family->name, digest);
}

static int count_differences(const Suite *suite, const char *form, const uint64_t *simulated, const uint64_t *real) {
  int count = 0;
  for (int thread = 0; thread < THREADS; thread++, simulated += 2, real += 2) {
    if (!memcmp(simulated, real, 2 * sizeof *real) || count++ >= SHOWN) continue;
    print_message("%.120s\n  thread %d: simulator %" PRIx64 " %" PRIx64 ", GPU %" PRIx64 " %" PRIx64 "\n", form, thread,
                  simulated[0], simulated[1], real[0], real[1]);
    for (const Input *in = suite->inputs[thread]; in < suite->inputs[thread] + 3; in++)
      print_message("  l %" PRIx64 " g %" PRIx64 " f %08x x %08x y %08x n %u\n", in->integer, in->f64, in->f32,
                    in->f16x2, in->bf16x2, in->count);
  }
  return count;
}

static void family_matches_the_gpu(void **state) {
  const Case *test = *state;
  Suite *suite = test->suite;
  Arena *arena = suite->rig->arena;
  Strings forms = {0};
  expand(arena, "", test->family->text, 0, &forms);
  size_t words = 2 * (size_t)THREADS;
  size_t bytes = forms.count * words * sizeof(uint64_t);
  uint64_t *simulated = arena_allocate(arena, bytes, 1);
  Kernel kernel = {write_body(arena, forms), NULL, THREADS / BLOCK, BLOCK, 1, SHARED_BYTES, suite->inputs, simulated,
                   sizeof suite->inputs,     bytes};
  simulate_cleanly(kernel);
  if (on_hopper(suite->rig)) {
    const uint64_t *real = run_on_gpu(suite->rig, kernel);
    text_append(&suite->recorded, digest_line(arena, test->family, real, bytes));
    int differences = 0;
    for (size_t i = 0; i < forms.count; i++)
      differences += count_differences(suite, forms.items[i], simulated + i * words, real + i * words);
    assert_int_equal(differences, 0);
  }
  const char *line = digest_line(arena, test->family, simulated, bytes);
  if (!strstr(suite->digests, line))
    FAIL("the results differ from those recorded on an H100; run this suite on one to see where");
}

// Shows in the output whether the families above met a GPU or only its record.
static void ran_on_a_gpu(void **state) {
  Suite *suite = *state;
  if (!on_hopper(suite->rig)) skip();
  const char *path = getenv("TILECAST_RECORD"); // NOLINT(concurrency-mt-unsafe)
  if (!path) return;
  FILE *file = fopen(path, "w");
  if (!file) FAIL("cannot write %s", path);
  const DeviceInfo *info = device_info(suite->rig->device);
  (void)fprintf(file, "# Version 1. Written by test_sim_instructions on %s, driver %d.%s\n", info->name,
                info->driver_version, text_string(&suite->recorded));
  assert_int_equal(fclose(file), 0);
}

int main(void) {
  void *rig = NULL;
  if (rig_setup(&rig)) return 1;
  Arena *arena = ((Rig *)rig)->arena;
  Suite *suite = NEW(arena, Suite);
  suite->rig = rig;
  suite->recorded.arena = arena;
  Job job = {arena};
  suite->digests = read_source(&job, rig_source_path(rig, "tests/sim/h100_digests.txt"), 1 << 20, NOWHERE)->text;
  Random random = {1};
  for (int thread = 0; thread < THREADS; thread++)
    for (int i = 0; i < 3; i++)
      suite->inputs[thread][i] = draw_input(&random);

  struct CMUnitTest *tests = NEW_ARRAY(arena, struct CMUnitTest, family_count + 1);
  for (size_t i = 0; i < family_count; i++)
    tests[i] = (struct CMUnitTest){families[i].name, family_matches_the_gpu,
                                   .initial_state = arena_copy(arena, &(Case){suite, &families[i]}, sizeof(Case))};
  tests[family_count] = (struct CMUnitTest)cmocka_unit_test_prestate(ran_on_a_gpu, suite);
  int failures = _cmocka_run_group_tests("instructions", tests, family_count + 1, NULL, NULL);
  return rig_teardown(&rig) || failures;
}
