// The distributions of example tensors.
#include "tensors/distribution.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

enum { ROWS = 200, COLUMNS = 1000, COUNT = ROWS * COLUMNS };

static float reals[COUNT];
static int32_t integers[COUNT];

static void normal_has_its_moments(void **state) {
  (void)state;
  draw_elements(&(Distribution){DISTRIBUTION_NORMAL, {(const Number[]){{5}, {2}}, 2}}, DTYPE_F32, ROWS, COLUMNS, reals);
  double sum = 0, squares = 0, beyond = 0;
  for (int i = 0; i < COUNT; i++) {
    sum += reals[i];
    squares += (reals[i] - 5) * (reals[i] - 5);
    beyond += reals[i] > 9;
  }
  assert_float_equal(sum / COUNT, 5, 0.02);
  assert_float_equal(squares / COUNT, 4, 0.05);
  assert_float_equal(beyond / COUNT, 0.02275, 0.002);
}

static void zipf_rows_hold_every_rank_in_their_own_order(void **state) {
  (void)state;
  draw_elements(&(Distribution){DISTRIBUTION_ZIPF, {(const Number[]){{1.1}}, 1}}, DTYPE_F32, ROWS, COLUMNS, reals);
  double place_of_largest = 0;
  for (int row = 0; row < ROWS; row++) {
    bool seen[COLUMNS] = {0};
    for (int column = 0; column < COLUMNS; column++) {
      long rank = lround(exp(reals[row * COLUMNS + column] / -1.1));
      assert_in_range(rank, 1, COLUMNS);
      assert_false(seen[rank - 1]);
      seen[rank - 1] = true;
      if (rank == 1) place_of_largest += column;
    }
  }
  assert_float_equal(place_of_largest / ROWS, COLUMNS / 2.0, 70);
  assert_memory_not_equal(reals, reals + COLUMNS, COLUMNS * sizeof *reals);
}

static void permutation_is_distinct_and_ends_in_minus_one(void **state) {
  (void)state;
  enum { LOW = 7, SIZE = COUNT - 5 };
  static bool seen[SIZE];
  Number range[] = {number_from_integer(LOW), number_from_integer(LOW + SIZE)};
  draw_elements(&(Distribution){DISTRIBUTION_PERMUTATION, {range, 2}}, DTYPE_I32, ROWS, COLUMNS, integers);
  int rises = 0;
  for (int i = 0; i < SIZE; i++) {
    assert_in_range(integers[i], LOW, LOW + SIZE - 1);
    assert_false(seen[integers[i] - LOW]);
    seen[integers[i] - LOW] = true;
    rises += integers[i + 1] > integers[i];
  }
  assert_float_equal((double)rises / SIZE, 0.5, 0.02);
  for (int i = SIZE; i < COUNT; i++)
    assert_int_equal(integers[i], -1);
}

static void modifiers_round_and_sprinkle(void **state) {
  (void)state;
  Distribution distribution = {DISTRIBUTION_UNIFORM,
                               {(const Number[]){{1}, {2}}, 2},
                               true,
                               DTYPE_BF16,
                               .elements = {{(const Number[]){{NAN}}, 1}, 0.1},
                               .rows = {{(const Number[]){{-INFINITY}}, 1}, 0.5}};
  draw_elements(&distribution, DTYPE_F32, ROWS, COLUMNS, reals);
  double infinite = 0, not_numbers = 0;
  for (int i = 0; i < COUNT; i++) {
    assert_int_equal(isinf(reals[i]), isinf(reals[i - i % COLUMNS]));
    infinite += isinf(reals[i]) != 0;
    not_numbers += isnan(reals[i]) != 0;
    if (isfinite(reals[i])) assert_true(reals[i] >= 1 && reals[i] <= 2 && reals[i] * 128 == floorf(reals[i] * 128));
  }
  assert_float_equal(infinite / COUNT, 0.5, 0.1);
  assert_float_equal(not_numbers / (COUNT - infinite), 0.1, 0.01);
}

static void huge_tensors_repeat_with_an_odd_period(void **state) {
  (void)state;
  int64_t period = distribution_period(&(Distribution){DISTRIBUTION_ZIPF}, 16448, 131072);
  assert_true(period > 1 && period < 100 && period % 2 == 1);
  assert_int_equal(distribution_period(&(Distribution){DISTRIBUTION_PERMUTATION}, 16448, 131072), 16448);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(normal_has_its_moments),
      cmocka_unit_test(zipf_rows_hold_every_rank_in_their_own_order),
      cmocka_unit_test(permutation_is_distinct_and_ends_in_minus_one),
      cmocka_unit_test(modifiers_round_and_sprinkle),
      cmocka_unit_test(huge_tensors_repeat_with_an_odd_period),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
