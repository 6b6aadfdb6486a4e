// Facts from guards: they are as strong as documented, and never claim what a call could contradict.
#include "fixture.h"

#include "build/facts.h"

#include <inttypes.h>

static const char OPERATOR[] = "arguments:\n"
                               "  x: {dtype: bf16, shape: [a, b]}\n"
                               "  maybe: {dtype: f32, shape: [a, 6], optional: true, strides: any}\n"
                               "  c: {scalar: i64}\n"
                               "  flag: {scalar: bool}\n"
                               "  spare: {dtype: f32, shape: [left], optional: true}\n"
                               "dimensions: {twice: {default: a * 2}, left: {default: a - b}}\n"
                               "reference: {launch: {kernel: k.tl:run, grid: 1}}\n";

static const Instance *make_subject(Job *job) {
  return plan_texts(job, OPERATOR, "kernels: {op: {op: ./op}}")->kernels.items[0]->instances.items[0];
}

static const Expr *parse(Job *job, const char *text) {
  return parse_expression(job, text, NOWHERE);
}

static Range range_given(Job *job, const Instance *instance, const Expr *guard, const Expr *expression) {
  Facts facts = copy_facts(job, instance->facts);
  assume(&facts, fold_expression(job, guard, &instance->scope));
  return range_of(&facts, fold_expression(job, expression, &instance->scope));
}

// "0..64 by 8", with an end left out if it is near the limit of 64 bits.
static const char *range_text(Arena *arena, Range range) {
  const int64_t huge = INT64_MAX / 4;
  return arena_format(arena, "%s..%s by %" PRId64,
                      range.lowest < -huge ? "" : arena_format(arena, "%" PRId64, range.lowest),
                      range.highest > huge ? "" : arena_format(arena, "%" PRId64, range.highest), range.divisor);
}

TEST(documented_facts) {
  static const char *const CASES[][3] = {
      {"true", "a", "0.. by 1"},
      {"true", "c", ".. by 1"},
      {"true", "left", ".. by 1"},
      {"true", "x_stride0", ".. by 1"},
      {"a % 8 == 0", "a", "0.. by 8"},
      {"not a % 8 and a % 6 == 0 and a > 0", "a", "24.. by 24"},
      {"a <= 64", "a * 8", "0..512 by 8"},
      {"a <= 64", "cdiv(a, 5)", "0..13 by 1"},
      {"a * 8 < 2**31", "a", "0..268435455 by 1"},
      {"a * b <= 100", "a * b", "0..100 by 1"},
      {"a * b <= 100", "a", "0.. by 1"},
      {"a <= b and b <= 8", "a", "0..8 by 1"},
      {"c in (2, 4, 8)", "c", "2..8 by 2"},
      {"abs(c) < 5", "c", "-4..4 by 1"},
      {"not (a > 9 or a < 3)", "a", "3..9 by 1"},
      {"a < 4 or b < 4", "a", "0.. by 1"},
      {"a == 1", "a + 1", "2..2 by 2"},
      {"flag", "flag", "1..1 by 1"},
      {"not flag", "5 if flag else 7", "7..7 by 7"},
      {"twice <= 10", "a", "0..5 by 1"},
      {"a <= 10", "twice", "0..20 by 2"},
      {"size(x, -1) % 4 == 0", "b", "0.. by 4"},
      {"aligned(x, 16)", "x_stride0", ".. by 8"},
      {"aligned(x, 16) or a == 1", "x_stride0", ".. by 1"},
      {"aligned(maybe, 16)", "maybe_stride1", ".. by 1"},
      {"not present(maybe) or aligned(maybe, 16)", "maybe_stride0", ".. by 4"},
      {"x_stride0 == b and b % 4 == 0", "stride(x, -2)", "0.. by 4"},
      {"aligned(maybe, 16)", "present(maybe)", "0..1 by 1"},
      {"present(maybe)", "present(maybe)", "1..1 by 1"},
  };
  const Instance *instance = make_subject(job);
  for (size_t i = 0; i < COUNT_OF(CASES); i++) {
    const char *guard = CASES[i][0], *subject = CASES[i][1];
    const char *found = range_text(job->arena, range_given(job, instance, parse(job, guard), parse(job, subject)));
    assert_string_equal(arena_format(job->arena, "%s => %s: %s", guard, subject, found),
                        arena_format(job->arena, "%s => %s: %s", guard, subject, CASES[i][2]));
  }
}

typedef struct {
  Arena *arena;
  uint64_t state;
  Strings made; // Reused, so that guards and expressions have parts in common.
} Inventor;

static size_t pick(Inventor *inventor, size_t count) {
  inventor->state = inventor->state * 6364136223846793005U + 1442695040888963407U;
  return (inventor->state >> 33) % count;
}

static const char *invent_number(Inventor *inventor, int depth) {
  static const char *const LEAVES[] = {"a", "b", "c", "a", "c", "0", "1", "2", "3", "4", "6", "8", "(-3)", "2**62"};
  static const char *const FORMS[] = {"(%s + %s)",
                                      "(%s - %s)",
                                      "(%s * %s)",
                                      "(%s // %s)",
                                      "(%s %% %s)",
                                      "cdiv(%s, %s)",
                                      "min(%s, %s)",
                                      "max(%s, %s)",
                                      "(%s << %s)",
                                      "(%s >> %s)",
                                      "(%s or %s)",
                                      "(%s and %s)",
                                      "gcd(%s, %s)",
                                      "(%s < %s)",
                                      "(-%s + (not %s))",
                                      "(%s if a else %s)",
                                      "(next_power_of_2(%s) * %s)"};
  if (!depth || !pick(inventor, 3)) return LEAVES[pick(inventor, COUNT_OF(LEAVES))];
  if (inventor->made.count && !pick(inventor, 4)) return inventor->made.items[pick(inventor, inventor->made.count)];
  const char *first = invent_number(inventor, depth - 1);
  const char *second = invent_number(inventor, depth - 1);
  const char *text = arena_format(inventor->arena, FORMS[pick(inventor, COUNT_OF(FORMS))], first, second);
  PUSH(inventor->arena, inventor->made, text);
  return text;
}

static const char *invent_condition(Inventor *inventor, int depth) {
  static const char *const JOINS[] = {"(%s and %s)", "(%s or %s)", "(not (%s and %s))", "(not (%s or %s))",
                                      "(%s and %s)"};
  static const char *const TESTS[] = {"(%s < %s)",  "(%s <= %s)", "(%s > %s)",       "(%s >= %s)",
                                      "(%s == %s)", "(%s != %s)", "(%s %% %s == 0)", "(%s - %s)"};
  bool joins = depth && pick(inventor, 3);
  const char *first = joins ? invent_condition(inventor, depth - 1) : invent_number(inventor, 2);
  const char *second = joins ? invent_condition(inventor, depth - 1) : invent_number(inventor, 1);
  return arena_format(inventor->arena,
                      joins ? JOINS[pick(inventor, COUNT_OF(JOINS))] : TESTS[pick(inventor, COUNT_OF(TESTS))], first,
                      second);
}

typedef struct {
  const Instance *instance;
  const Expr *guard, *expression;
  Range range;
  int64_t values[3]; // Of a, b and c.
  bool admitted;
  int64_t result;
} Trial;

static void try_analysis(Job *job, void *data) {
  Trial *trial = data;
  trial->range = range_given(job, trial->instance, trial->guard, trial->expression);
}

// Fails where a call would: on overflow or a division by zero.
static void try_call(Job *job, void *data) {
  Trial *trial = data;
  ExprScope scope = {0};
  static const char *const NAMES[] = {"a", "b", "c"};
  for (size_t i = 0; i < COUNT_OF(NAMES); i++)
    define_constant(job->arena, &scope, NAMES[i], (Constant){CONSTANT_INTEGER, .integer = trial->values[i]});
  trial->admitted = constant_is_true(evaluate_expression(job, trial->guard, &scope));
  if (trial->admitted) trial->result = evaluate_integer(job, trial->expression, &scope);
}

// Returns how many calls the guard admitted.
static size_t check_one_guard(Job *job, const Instance *instance, Inventor *inventor) {
  enum { CALLS = 24 };
  const char *guard = invent_condition(inventor, 2);
  const char *expression = invent_number(inventor, 2);
  Trial trial = {instance, parse(job, guard), parse(job, expression)};
  if (!job_try(job, try_analysis, &trial)) return 0;
  size_t admitted = 0;
  for (int call = 0; call < CALLS; call++) {
    for (size_t i = 0; i < COUNT_OF(trial.values); i++)
      trial.values[i] = (int64_t)pick(inventor, i == 2 ? 17 : 9) - (i == 2 ? 8 : 0);
    if (!job_try(job, try_call, &trial) || !trial.admitted) continue;
    admitted++;
    Range range = trial.range;
    if (trial.result >= range.lowest && trial.result <= range.highest &&
        (range.divisor ? trial.result % range.divisor : trial.result) == 0)
      continue;
    FAIL("%s => %s is %s, but a=%" PRId64 " b=%" PRId64 " c=%" PRId64 " gives %" PRId64, guard, expression,
         range_text(job->arena, range), trial.values[0], trial.values[1], trial.values[2], trial.result);
  }
  return admitted;
}

TEST(no_call_contradicts_the_facts_of_a_random_guard) {
  enum { GUARDS = 20000 };
  const Instance *instance = make_subject(job);
  size_t admitted = 0;
  for (uint64_t seed = 0; seed < GUARDS; seed++) {
    Job inner = {arena_create(), .escape = job->escape};
    admitted += check_one_guard(&inner, instance, &(Inventor){inner.arena, seed * 0x9E3779B97F4A7C15U});
    arena_destroy(inner.arena);
  }
  assert_true(admitted > GUARDS);
}

int main(void) {
  const struct CMUnitTest tests[] = {CASE(documented_facts), CASE(no_call_contradicts_the_facts_of_a_random_guard)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
