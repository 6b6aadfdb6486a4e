// How the simulator runs kernels: control flow, schedules, memory spaces, printing, and what it refuses to load or
// launch.
#include "kernel.h"

#include <math.h>

enum { THREADS = 64 };

#define RESULT " st.global.u32 [%mine], %r1;"

static SimCounts run_for_words(Kernel kernel, uint32_t *words) {
  kernel = kernel_with_defaults(kernel);
  kernel.out = words;
  kernel.out_bytes = sizeof *words * kernel.blocks * kernel.threads;
  return simulate_cleanly(kernel);
}

#define EXPECT_WORDS(count, expected, ...)                     \
  for (uint64_t seed = 0; seed < 4; seed++) {                  \
    _Alignas(16) uint32_t words[count];                        \
    run_for_words((Kernel){__VA_ARGS__, .seed = seed}, words); \
    for (uint32_t t = 0; t < (count); t++)                     \
      assert_int_equal(words[t], (uint32_t)(expected));        \
  }

// The exit of the loop stands before it in the text, and the join of the branch before its arm.
static void lanes_meet_again_wherever_blocks_stand(void **state) {
  (void)state;
  EXPECT_WORDS(THREADS, UINT32_MAX,
               "mov.u32 %r2, 0; bra loop; after: activemask.b32 %r1;" RESULT " ret;"
               "join: add.u32 %r2, %r2, 1; setp.gt.u32 %p1, %r2, %lane; @%p1 bra after;"
               "loop: and.b32 %r3, %lane, 1; setp.eq.u32 %p2, %r3, 0; @%p2 bra join; add.u32 %r3, %r3, 1; bra join;");
}

static void a_value_survives_from_one_iteration_to_the_next(void **state) {
  (void)state;
  EXPECT_WORDS(THREADS, 2 * (t + 7) + 3,
               "mov.u32 %r2, 0; loop: setp.eq.u32 %p1, %r2, 0; @%p1 add.u32 %r3, %t, 7; shl.b32 %r4, %r3, 1;"
               "add.u32 %r5, %r2, 0; add.u32 %r1, %r4, %r5; add.u32 %r2, %r2, 1; setp.lt.u32 %p1, %r2, 4; @%p1 bra "
               "loop;" RESULT);
}

static void collectives_meet_across_the_arms_of_a_branch(void **state) {
  (void)state;
  EXPECT_WORDS(THREADS, t & 1 ? t ^ 1 : (t ^ 1) + 100,
               "add.u32 %r2, %t, 100; and.b32 %r3, %t, 1; setp.eq.u32 %p1, %r3, 1; @%p1 bra odd;"
               "shfl.sync.bfly.b32 %r1, %t, 1, 31, -1; barrier.sync 0; bra done;"
               "odd: shfl.sync.bfly.b32 %r4, %r2, 1, 31, -1; barrier.sync 0; mov.u32 %r1, %r4; done:" RESULT);
}

static void exited_threads_are_not_waited_for(void **state) {
  (void)state;
  EXPECT_WORDS(70, t < 20 ? 190 : 0,
               "mov.u32 %r1, 0;" RESULT
               "setp.ge.u32 %p1, %t, 20; @%p1 ret; redux.sync.add.u32 %r1, %t, -1; bar.sync 0;" RESULT,
               .threads = 70);
}

static void a_lane_may_spin_on_another_of_its_warp(void **state) {
  (void)state;
  EXPECT_WORDS(THREADS, 9,
               "st.shared.u32 [%slot], 0; bar.sync 0; setp.eq.u32 %p1, %t, 5; @%p1 bra set;"
               "spin: ld.volatile.shared.u32 %r1, [%smem]; setp.eq.u32 %p1, %r1, 0; @%p1 bra spin; bra done;"
               "set: mov.u32 %r1, 9; st.volatile.shared.u32 [%smem], %r1; done:" RESULT);
  EXPECT_WORDS(
      THREADS, 9,
      "st.shared.u32 [%slot], 0; bar.sync 0; spin: ld.volatile.shared.u32 %r1, [%smem]; setp.ne.u32 %p1, %t, 5;"
      "setp.eq.and.u32 %p1, %r1, 0, %p1; @%p1 bra spin; mov.u32 %r1, 9; st.volatile.shared.u32 [%smem], %r1;" RESULT);
}

static void tables_scopes_and_frames_work(void **state) {
  (void)state;
  EXPECT_WORDS(THREADS, 10 + t % 2 * 10,
               "cases: .branchtargets even, odd; and.b32 %r2, %t, 1; brx.idx %r2, cases;"
               "even: { .reg .b32 x; mov.u32 x, 10; bra next; trap; next: mov.u32 %r1, x; } bra done;"
               "odd: { .reg .b32 x; bra next; trap; next: mov.u32 x, 20; mov.u32 %r1, x; } done:" RESULT);
  EXPECT_WORDS(THREADS, t + 5 - t % 2 * 11,
               ".local .align 8 .b8 frame[8]; mov.u64 %d1, frame; cvta.local.u64 %d2, %d1; st.u32 [%d2+4], %t;"
               "and.b32 %r2, %t, 1; mov.u64 %d3, table; mad.wide.u32 %d3, %r2, 2, %d3; ld.global.nc.s16 %r3, [%d3];"
               "ld.local.u32 %r1, [%d1+4]; add.u32 %r1, %r1, %r3;" RESULT,
               ".global .align 2 .s16 table[] = {5, -6};");
}

static void an_op_does_not_take_the_next_ones_offset_for_an_operand(void **state) {
  (void)state;
  EXPECT_WORDS(THREADS, t, "add.u64 %d1, %mine, 0x7ffffff0; abs.s32 %r1, %t; st.global.u32 [%d1+-0x7ffffff0], %r1;");
}

static void clusters_of_any_size_share_memory(void **state) {
  (void)state;
  EXPECT_WORDS(
      6 * THREADS, t / THREADS / 3 * 3 + (t / THREADS + 1) % 3,
      "st.shared.u32 [%slot], %block; barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;"
      "mov.u32 %r2, %cluster_ctarank; mov.u32 %r3, %cluster_nctarank; add.u32 %r2, %r2, 1; rem.u32 %r2, %r2, %r3;"
      "cvt.u64.u32 %d1, %slot; cvta.shared.u64 %d1, %d1; mapa.u64 %d1, %d1, %r2; ld.u32 %r1, [%d1];"
      "barrier.cluster.arrive; barrier.cluster.wait;" RESULT,
      .blocks = 6, .cluster = 3);
}

static void asynchronous_copies_move_their_bytes(void **state) {
  (void)state;
  _Alignas(16) uint32_t in[THREADS];
  for (uint32_t t = 0; t < THREADS; t++)
    in[t] = 0x01010101 * (t + 1);
  EXPECT_WORDS(
      THREADS, in[t] & (uint32_t)((1ULL << t % 5 * 8) - 1),
      "mad.wide.u32 %d1, %t, 4, %in; rem.u32 %r2, %t, 5; st.shared.u32 [%slot], -1;"
      "cp.async.ca.shared.global [%slot], [%d1], 4, %r2; cp.async.wait_all; ld.shared.u32 %r1, [%slot];" RESULT,
      .in = in, .in_bytes = sizeof in);
  EXPECT_WORDS(
      THREADS, in[t] + 1,
      "setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [%smem+512], 1; bar.sync 0;"
      "@%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%smem], [%in], 256, [%smem+512];"
      "@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%smem+512], 256;"
      "wait: mbarrier.try_wait.parity.shared.b64 %p1, [%smem+512], 0; @!%p1 bra wait;"
      "red.shared.add.u32 [%slot], 1; fence.proxy.async; bar.sync 0;"
      "@%p0 cp.async.bulk.global.shared::cta.bulk_group [%out], [%smem], 256;"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
      .in = in, .in_bytes = sizeof in);
}

static void the_seed_alone_decides_the_schedule(void **state) {
  (void)state;
  enum { COUNT = 4 * THREADS };
  uint32_t tickets[3][COUNT];
  for (int run = 0; run < 3; run++) {
    Kernel kernel = {"atom.global.add.u32 %r1, [counter], 1;" RESULT, ".global .u32 counter;", .blocks = 4,
                     .seed = run / 2};
    SimCounts counts = run_for_words(kernel, tickets[run]);
    assert_true(counts.warp_instructions > 0 && counts.warp_instructions % (COUNT / 32) == 0);
  }
  assert_memory_equal(tickets[0], tickets[1], sizeof tickets[0]);
  assert_memory_not_equal(tickets[0], tickets[2], sizeof tickets[0]);
}

static void shared_memory_is_unwritten_again_in_each_block(void **state) {
  (void)state;
  for (uint64_t seed = 0; seed < 8; seed++) {
    Kernel kernel = {"setp.ne.u32 %p1, %block, 2; @%p1 st.shared.u32 [%slot], 1; ld.shared.u32 %r1, [%slot];",
                     .blocks = 4, .seed = seed};
    SimResult result = simulate(kernel);
    assert_int_equal(result.status, SIM_UNWRITTEN);
    ASSERT_CONTAINS(result.message, "block 2,0,0");
  }
}

static double reciprocal(double x) {
  return 1 / x;
}

static double inverse_root(double x) {
  return 1 / sqrt(x);
}

static void approximations_are_close(void **state) {
  static const struct {
    const char *opcode;
    double (*exact)(double), lowest, highest;
  } rows[] = {{"ex2", exp2, -125, 127},
              {"lg2", log2, 0.01, 100},
              {"rcp", reciprocal, -50, 70},
              {"sqrt", sqrt, 0, 1000},
              {"rsqrt", inverse_root, 0.01, 1000},
              {"sin", sin, -3, 3},
              {"cos", cos, -3, 3},
              {"tanh", tanh, -9, 9}};
  enum { COUNT = 1024 };
  for (size_t i = 0; i < COUNT_OF(rows); i++) {
    float in[COUNT], out[COUNT];
    for (int t = 0; t < COUNT; t++)
      in[t] = (float)(rows[i].lowest + (rows[i].highest - rows[i].lowest) * t / COUNT);
    const char *body = arena_format(*state, "%s %s%s", "mad.wide.u32 %d1, %t, 4, %in; ld.global.f32 %r1, [%d1];",
                                    rows[i].opcode, ".approx.f32 %r1, %r1;" RESULT);
    simulate_cleanly(
        (Kernel){body, .threads = COUNT, .in = in, .out = out, .in_bytes = sizeof in, .out_bytes = sizeof out});
    for (int t = 0; t < COUNT; t++)
      if (!(fabs(out[t] - rows[i].exact(in[t])) <= 0x1p-22 * fabs(rows[i].exact(in[t]))))
        FAIL("%s of %g gave %.9g", rows[i].opcode, in[t], out[t]);
  }
  EXPECT_WORDS(THREADS, 0, "ex2.approx.f32 %r1, 0fFF800000;" RESULT);
  EXPECT_WORDS(THREADS, 0x7f800000, "ex2.approx.f32 %r1, 128.0;" RESULT);
  EXPECT_WORDS(THREADS, 0x7fffffff, "ex2.approx.f32 %r1, 0fFFC00001;" RESULT);
  EXPECT_WORDS(THREADS, 0x200, "ex2.approx.f32 %r1, -140.0;" RESULT);
  EXPECT_WORDS(THREADS, 0, "ex2.approx.ftz.f32 %r1, -1.4e2;" RESULT);
}

static void vprintf_goes_to_the_callback(void **state) {
  Text printed = {*state}, globals = {*state};
  text_append(
      &globals,
      ".extern .func (.param .b32 result) vprintf(.param .b64 format, .param .b64 values);\n.global .b8 text[] = {");
  for (const char *c = "%d %06.2f %llx%n 100%% %.2s\n"; *c; c++)
    text_format(&globals, "%d, ", *c);
  text_append(&globals, "0};");
  simulate_cleanly(
      (Kernel){".local .align 8 .b8 frame[32]; mov.u64 %d1, text; cvta.global.u64 %d1, %d1; mov.u64 %d2, frame; "
               "cvta.local.u64 %d2, %d2;"
               "st.u32 [%d2], -3; st.f64 [%d2+8], 1.5; st.u64 [%d2+16], 0x123456789; st.u64 [%d2+24], %d1;"
               "{ .param .b64 a; .param .b64 b; .param .b32 c; st.param.b64 [a], %d1; st.param.b64 [b+0], %d2;"
               "call.uni (c), vprintf, (a, b); ld.param.b32 %r1, [c]; }",
               text_string(&globals), .threads = 1, .printed = &printed});
  assert_string_equal(text_string(&printed), "-3 001.50 123456789%n 100% %d\n");
}

static void a_fault_names_the_outermost_caller(void **state) {
  (void)state;
  SimResult result = simulate((Kernel){
      ".loc 2 20 1, function_name $L__a, inlined_at 1 7 3\n.loc 2 30 5, function_name $L__b, inlined_at 2 20 1\ntrap;",
      ".file 2 \"lib.tl\"\n"});
  ASSERT_CONTAINS(result.message, "lib.tl:30:5, called from planted.tl:7:3: the kernel trapped");
}

static void bad_ptx_is_refused_with_its_line(void **state) {
  (void)state;
  static const char *const rows[][2] = {
      {"frobnicate.u32 %r1;", "PTX line 14: the simulator does not know the instruction 'frobnicate.u32'"},
      {"add.quickly.u32 %r1, %r1, %r1;", "does not know the instruction"},
      {"add.u32 %r1, %r1;", "does not know these operands of 'add.u32'"},
      {"call.uni helper, (in);", "these operands of 'call.uni'"},
      {"add.u32 %r1, %r160, 1;", "undeclared name '%r160'"},
      {"add.u64 %r1, %d1, 1;", "wrong type or use of register '%r1'"},
      {"mov.u32 %tid.x, 1;", "wrong type or use of register '%tid.x'"},
      {"mov.u32 5, 1;", "expected a declared register"},
      {"@%r1 ret;", "a guard must be a predicate"},
      {"{ inner: } bra inner;", "no label 'inner'"},
      {".reg .b32 %t;", "declared twice"},
      {"ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r1}, [%smem];", "wrong operands"},
      {"mov.u64 %d1, 0x10000000000000000;", "more than 64 bits"},
      {".reg .b32 %many<9999999>;", "over the limit"},
      {"/* open", "a comment does not end"},
      {"{ [", "expected a statement, not '['"},
  };
  for (size_t i = 0; i < COUNT_OF(rows); i++) {
    SimResult result = simulate((Kernel){rows[i][0]});
    assert_int_equal(result.status, SIM_BAD_PTX);
    ASSERT_CONTAINS(result.message, rows[i][1]);
  }
}

static void launches_that_a_gpu_refuses_are_refused(void **state) {
  (void)state;
  static const char ptx[] =
      ".version 8.1 .target sm_90a .address_size 64 .entry k(.param .align 8 .b8 all[32760]) .maxntid 128, 1, 1 {"
      ".reg .b64 %d<2>; .reg .pred %p; mov.b64 %d0, all; ld.param.u64 %d1, [%d0+32752]; setp.ne.u64 %p, %d1, 7; @%p "
      "trap; }";
  static const uint64_t parameters[4095] = {[4094] = 7};
  const struct {
    SimLaunch launch;
    const char *message;
  } rows[] = {
      {{{2, 2, 2}, 128, 2, TARGET_MAX_SHARED_BYTES, parameters, sizeof parameters}, ""},
      {{{0, 1, 1}, 128}, "grid"},
      {{{1, 65536, 1}, 128}, "grid"},
      {{{1, 1, 1}, 160}, "not 1 to 128"},
      {{{3, 1, 1}, 128, 2}, "divide"},
      {{{17, 1, 1}, 128, 17}, "at most 16"},
      {{{1, 1, 1}, 128, 1, TARGET_MAX_SHARED_BYTES + 1}, "shared memory"},
      {{{1, 1, 1}, 128, 1, 0, parameters, 8}, "it takes 32760"},
  };
  SimResult result;
  SimModule *module = sim_load(ptx, sizeof ptx, &result);
  if (!module) FAIL("%s", result.message);
  assert_null(sim_find_entry(module, "other"));
  for (size_t i = 0; i < COUNT_OF(rows); i++) {
    assert_int_equal(sim_launch(sim_find_entry(module, "k"), &rows[i].launch, &result), i ? SIM_BAD_LAUNCH : SIM_OK);
    ASSERT_CONTAINS(result.message, rows[i].message);
  }
  sim_unload(module);
}

static int make_arena(void **state) {
  *state = arena_create();
  return 0;
}

static int free_arena(void **state) {
  arena_destroy(*state);
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(lanes_meet_again_wherever_blocks_stand),
      cmocka_unit_test(a_value_survives_from_one_iteration_to_the_next),
      cmocka_unit_test(collectives_meet_across_the_arms_of_a_branch),
      cmocka_unit_test(exited_threads_are_not_waited_for),
      cmocka_unit_test(a_lane_may_spin_on_another_of_its_warp),
      cmocka_unit_test(tables_scopes_and_frames_work),
      cmocka_unit_test(an_op_does_not_take_the_next_ones_offset_for_an_operand),
      cmocka_unit_test(clusters_of_any_size_share_memory),
      cmocka_unit_test(asynchronous_copies_move_their_bytes),
      cmocka_unit_test(the_seed_alone_decides_the_schedule),
      cmocka_unit_test(shared_memory_is_unwritten_again_in_each_block),
      cmocka_unit_test(approximations_are_close),
      cmocka_unit_test(vprintf_goes_to_the_callback),
      cmocka_unit_test(a_fault_names_the_outermost_caller),
      cmocka_unit_test(bad_ptx_is_refused_with_its_line),
      cmocka_unit_test(launches_that_a_gpu_refuses_are_refused),
  };
  return cmocka_run_group_tests(tests, make_arena, free_arena);
}
