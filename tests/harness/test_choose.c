// Choosing few ranges from a table of times.
#include "tensors/distribution.h"
#include "tune/choose.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static const int64_t SIZES[] = {1, 16, 256, 4096};

static int make_arena(void **state) {
  *state = arena_create();
  return 0;
}

static int free_arena(void **state) {
  arena_destroy(*state);
  return 0;
}

static void one_good_candidate_beats_several_best_ones(void **state) {
  static const double TIMES[] = {1.00, 9, 9, 9, /**/ 1.01, 2.02, 3.03, 4.04, /**/ 9, 2, 3, 4};
  Picks picks = choose_picks(*state, &(TimeTable){3, 4, 1, TIMES, SIZES});
  assert_int_equal(picks.count, 1);
  assert_int_equal(picks.items[0].candidate, 1);
  assert_true(picks.items[0].ranges[0].lowest == INT64_MIN && picks.items[0].ranges[0].highest == INT64_MAX);
}

static void bound_lies_where_the_winners_cross(void **state) {
  static const double TIMES[] = {1, 1, 8, 64, /**/ 2, 2, 1, 2};
  Picks picks = choose_picks(*state, &(TimeTable){2, 4, 1, TIMES, SIZES});
  assert_int_equal(picks.count, 2);
  assert_int_equal(picks.items[0].ranges[0].highest, 32);
  assert_true(picks.items[1].ranges[0].lowest == INT64_MIN && picks.items[1].ranges[0].highest == INT64_MAX);
}

static void own_guard_needs_no_bound_and_failure_is_never_taken(void **state) {
  static const double TIMES[] = {INFINITY, INFINITY, INFINITY, INFINITY, /**/ 1, 1, NAN, NAN, /**/ 5, 5, 5, 5};
  Picks picks = choose_picks(*state, &(TimeTable){3, 4, 1, TIMES, SIZES});
  assert_int_equal(picks.count, 2);
  assert_int_equal(picks.items[0].candidate, 1);
  assert_true(picks.items[0].ranges[0].highest == INT64_MAX);
  assert_int_equal(picks.items[1].candidate, 2);
}

static void operators_own_dispatch_ends_the_list_where_it_is_good(void **state) {
  static const double TIMES[] = {1, 1, 8, 64, /**/ 2, 2, 1, 2, /**/ 1, 5, 1.01, 2};
  Picks picks = choose_picks(*state, &(TimeTable){3, 4, 1, TIMES, SIZES, true});
  assert_int_equal(picks.count, 2);
  assert_int_equal(picks.items[0].candidate, 0);
  assert_int_equal(picks.items[1].candidate, 2);
}

static void points_that_look_alike_share_the_least_loss(void **state) {
  static const double TIMES[] = {1, 3, /**/ 3, 1, /**/ 1.2, 1.2};
  Picks picks = choose_picks(*state, &(TimeTable){3, 2, 1, TIMES, (const int64_t[]){8, 8}});
  assert_int_equal(picks.count, 1);
  assert_int_equal(picks.items[0].candidate, 2);
}

static void every_point_of_a_random_table_gets_a_good_candidate(void **state) {
  enum { TABLES = 300, CANDIDATES = 7, POINTS = 18, FEATURES = 3 };
  for (uint64_t seed = 0; seed < TABLES; seed++) {
    double times[CANDIDATES][POINTS];
    int64_t features[POINTS][FEATURES];
    for (int point = 0; point < POINTS; point++) {
      features[point][0] = SIZES[point % 3];
      features[point][1] = SIZES[1 + point / 3 % 3];
      features[point][2] = point / 9;
      for (int candidate = 0; candidate < CANDIDATES; candidate++) {
        uint64_t bits = mix_bits((seed * POINTS + point) * CANDIDATES + candidate);
        times[candidate][point] = candidate && bits % 5 == 0 ? NAN : 1 + (double)(bits >> 32 & 15) / 100;
      }
    }
    TimeTable table = {CANDIDATES, POINTS, FEATURES, &times[0][0], &features[0][0]};
    Picks picks = choose_picks(*state, &table);
    for (int point = 0; point < POINTS; point++) {
      size_t picked = picked_at(&table, picks, point);
      assert_true(picked < CANDIDATES);
      for (int candidate = 0; candidate < CANDIDATES; candidate++)
        assert_false(times[picked][point] > 1.03 * times[candidate][point]);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(one_good_candidate_beats_several_best_ones),
      cmocka_unit_test(bound_lies_where_the_winners_cross),
      cmocka_unit_test(own_guard_needs_no_bound_and_failure_is_never_taken),
      cmocka_unit_test(operators_own_dispatch_ends_the_list_where_it_is_good),
      cmocka_unit_test(points_that_look_alike_share_the_least_loss),
      cmocka_unit_test(every_point_of_a_random_table_gets_a_good_candidate),
  };
  return cmocka_run_group_tests(tests, make_arena, free_arena);
}
