// The expression language: its meaning against Python's, its errors, and folding against the bytecode.
#include "bundle/evaluate.h"
#include "dispatch/intervals.h"
#include "draft.h"

typedef struct {
  Draft *draft;
  const char *text, *folded;
  Program program;
  Constant value;
} Attempt;

static void fold_body(Job *job, void *data) {
  Attempt *attempt = data;
  attempt->folded = expression_text(
      job->arena, fold_expression(job, draft_parse(attempt->draft, attempt->text), &attempt->draft->scope));
}

static void compile_body(Job *job, void *data) {
  (void)job;
  Attempt *attempt = data;
  attempt->program = draft_program(attempt->draft, attempt->text);
}

static void evaluate_body(Job *job, void *data) {
  Attempt *attempt = data;
  attempt->value = evaluate_expression(job, draft_parse(attempt->draft, attempt->text), &attempt->draft->scope);
}

static void define(Draft *draft, ExprSymbol symbol) {
  PUSH(draft->job.arena, draft->scope.symbols, symbol);
}

static void define_integer(Draft *draft, const char *name, int64_t value) {
  define(draft, (ExprSymbol){name, SYMBOL_CONSTANT, {CONSTANT_INTEGER, {.integer = value}}});
}

static void define_usual(Draft *draft) {
  draft_tensor(draft, "x", TILECAST_IN, DTYPE_F32, "rows; columns");
  draft_list(draft, "inputs", NULL);
  draft_scalar(draft, "scale", DTYPE_F32);
  define_integer(draft, "experts", 256);
  define(draft, (ExprSymbol){"scoring", SYMBOL_CONSTANT, {CONSTANT_STRING, {.string = "sigmoid"}}});
  define(draft, (ExprSymbol){"dtype", SYMBOL_CONSTANT, {CONSTANT_DTYPE, {.dtype = DTYPE_BF16}}});
  define(draft, (ExprSymbol){"total", SYMBOL_DEFINITION, .definition = draft_parse(draft, "rows * experts")});
  define(draft, (ExprSymbol){"circle", SYMBOL_DEFINITION, .definition = draft_parse(draft, "circle + 1")});
  define(draft, (ExprSymbol){"bias", SYMBOL_TENSOR, .presence = TILECAST_UNUSED, .element_bytes = 2});
}

static void folds_as_python_does(void **state) {
  static const char *const CASES[][2] = {
      {"-7 // 2", "-4"},
      {"7 // -2", "-4"},
      {"-7 % 3", "2"},
      {"7 % -3", "-2"},
      {"-9 % 8", "7"},
      {"-9 // 8", "-2"},
      {"cdiv(-7, 2)", "-3"},
      {"cdiv(9, 4)", "3"},
      {"-2 ** 2", "-4"},
      {"2 ** 3 ** 2", "512"},
      {"2 ** -1", "0.5"},
      {"1 + 2 * 3 << 1 | 1", "15"},
      {"~5 ^ 3 & 6", "-8"},
      {"-1 >> 70", "-1"},
      {"0x1F + 1_000", "1031"},
      {"7 / 2", "3.5"},
      {"1e-20 > 0", "True"},
      {"int(2.9) + int(-2.9)", "0"},
      {"float(3)", "3.0"},
      {"max(1, 2.5)", "2.5"},
      {"0 or 5", "5"},
      {"3 and 4", "4"},
      {"not 1 == 2", "True"},
      {"1 < 2 < 2", "False"},
      {"3 not in (1, 2)", "True"},
      {"min(4, 2, 3, 5)", "2"},
      {"clamp(9, 1, 4)", "4"},
      {"abs(-3)", "3"},
      {"gcd(-12, 18)", "6"},
      {"log2(1023)", "9"},
      {"round_up(33, 32)", "64"},
      {"round_down(33, 32)", "32"},
      {"next_power_of_2(0)", "1"},
      {"next_power_of_2(384)", "512"},
      {"scoring in ['softmax', \"sigmoid\"]", "True"},
      {"dtype == 'torch.bfloat16'", "True"},
      {"dtype != f32", "True"},
      {"scoring is not None", "True"},
      {"sizeof(dtype) + sizeof(bias)", "4"},
      {"f16 if EXPERTS > 8 else i8", "f16"},
      {"present(bias)", "False"},
      {"aligned(bias, 16)", "True"},
      {"experts < 8 and nonsense", "False"},
      {"total + 0", "rows * 256"},
      {"32 >= ROWS", "rows <= 32"},
      {"rows > 1 and experts == 256", "rows > 1"},
      {"rows in (1, 2)", "rows == 1 or rows == 2"},
      {"rows in (1)", "rows == 1"},
      {"rows not in [1, 2]", "rows != 1 and rows != 2"},
      {"0 < rows + 1 <= 8", "rows + 1 > 0 and rows + 1 <= 8"},
      {"sum(lambda * global for lambda in range(2) for global in range(2)) > 0 and 0", "0"},
      {"'a\\n\\'", "'a\\n\\'"},
      {"x_stride0 % 4", "stride(x, 0) % 4"},
      {"rows - (columns - 1)", "rows - (columns - 1)"},
      {"(-1) ** rows", "(-1) ** rows"},
      {"(rows < 2) == (columns < 2)", "(rows < 2) == (columns < 2)"},
      {"sum(size(t, d) for t in inputs for d in range(2))",
       "sum(sum(size(t, d) for d in range(0, 2)) for t in inputs)"},
  };
  Draft *draft = *state;
  define_usual(draft);
  for (size_t i = 0; i < COUNT_OF(CASES); i++) {
    Attempt attempt = {draft, CASES[i][0]};
    if (!job_try(&draft->job, fold_body, &attempt)) FAIL("%s", draft->job.error);
    if (!same_text(attempt.folded, CASES[i][1])) FAIL("%s gave %s, not %s", CASES[i][0], attempt.folded, CASES[i][1]);
  }
}

static void expect_error(Draft *draft, void (*body)(Job *, void *), const char *text, const char *part) {
  if (job_try(&draft->job, body, &(Attempt){draft, text})) FAIL("%.80s was accepted", text);
  ASSERT_CONTAINS(draft->job.error, part);
}

static void mistakes_are_named_and_placed(void **state) {
  static const char *const CASES[][2] = {
      {"", "op.yaml:1:1: error: expected an expression, but found the end of the expression"},
      {"rows + expert", "op.yaml:1:8: error: unknown name 'expert'; did you mean 'experts'?"},
      {"cdv(rows, 2)", "unknown function 'cdv'; did you mean 'cdiv'?"},
      {"rows && 1", "op.yaml:1:6: error: unexpected '&&'; did you mean 'and'?"},
      {"rows 2", "expected an operator, but found '2'"},
      {"supports('clusters')", "known only inside a variant"},
      {"(rows", "expected ')'"},
      {"1 if rows", "expected 'else'"},
      {"rows \xC3\x97 2", "found '\xC3\x97'"},
      {"12abc", "'12abc' is not a float or an integer"},
      {"'open", "never closed"},
      {"rows # and columns", "op.yaml:1:6: error: unexpected character"},
      {"rows = 1", "did you mean '=='?"},
      {"scoring in ('softmax' 'sigmoid')", "need a comma"},
      {"rows in columns", "'in' takes values in parentheses"},
      {"rows in ()", "'in' takes values in parentheses"},
      {"x.shape", "an expression cannot have it"},
      {"cdiv(rows, b=2)", "unexpected '='"},
      {"inputs[1:]", "an expression cannot have it"},
      {"9223372036854775808", "does not fit 64 bits"},
      {"2 ** 63", "op.yaml:1:3: error: this overflows 64 bits"},
      {"experts // 0", "divides by zero"},
      {"1 << -1", "negative shift"},
      {"rows / 2", "did you mean '//' or 'cdiv'?"},
      {"rows * 1.5", "expected an integer, not 1.5"},
      {"scale > 0", "'scale' is a float"},
      {"scoring + 1", "takes numbers, not 'sigmoid'"},
      {"scoring == 1", "cannot be compared"},
      {"x and 1", "did you mean 'present(x)'?"},
      {"rank(rows)", "expected a tensor"},
      {"len(x)", "expected a list"},
      {"cdiv(1)", "cdiv takes 2 arguments, not 1"},
      {"sum(rows)", "sum takes a loop"},
      {"index(x)", "not an item"},
      {"circle", "defined in terms of itself"},
      {"sum(1 for rows in range(2))", "hides another name"},
      {"sum(d for d in range(17))", "at most 16 steps"},
      {"[d for d in range(2)]", "a loop belongs inside"},
      {"sum(1 for a in inputs for b in inputs for c in inputs for d in inputs for e in inputs)", "more than 4 deep"},
  };
  define_usual(*state);
  for (size_t i = 0; i < COUNT_OF(CASES); i++)
    expect_error(*state, compile_body, CASES[i][0], CASES[i][1]);
  expect_error(*state, evaluate_body, "experts + rows",
               "op.yaml:1:11: error: this must be known when the kernel is built, but 'rows'");
}

static void sizes_are_limited(void **state) {
  Draft *draft = *state;
  Arena *arena = draft->job.arena;
  static const char *const OPENINGS[] = {"(", "-", "not ", "1 + ", "2 ** ", "1 if 1 else ", "abs("};
  for (size_t i = 0; i < COUNT_OF(OPENINGS); i++) {
    Text text = {arena};
    for (int j = 0; j < 100000; j++)
      text_append(&text, OPENINGS[i]);
    expect_error(draft, compile_body, text.data, "nested more than 200 deep");
  }
  define_integer(draft, "level0", 0);
  for (int i = 1; i <= 60; i++)
    define(draft,
           (ExprSymbol){arena_format(arena, "level%d", i), SYMBOL_DEFINITION,
                        .definition = draft_parse(draft, arena_format(arena, "level%d + level%d", i - 1, i - 1))});
  expect_error(draft, compile_body, "level60", "too large once its definitions are written out");
}

static const char *random_expression(Arena *arena, Random *random, int depth) {
  static const char *const FORMS[] = {"(@ + @)",
                                      "(@ - @)",
                                      "(@ * @)",
                                      "(@ // @)",
                                      "(@ % @)",
                                      "(@ & @)",
                                      "(@ | @)",
                                      "(@ ^ @)",
                                      "(@ << 3)",
                                      "(@ >> @)",
                                      "(@ < @)",
                                      "(@ <= @ != @)",
                                      "(@ == @)",
                                      "(@ > @ >= @)",
                                      "(@ and @)",
                                      "(@ or @)",
                                      "(not @)",
                                      "(-@)",
                                      "(~@)",
                                      "(@ if @ else @)",
                                      "(@ in (@, @))",
                                      "cdiv(@, @)",
                                      "min(@, @)",
                                      "max(@, @)",
                                      "clamp(@, @, @)",
                                      "abs(@)",
                                      "gcd(@, @)",
                                      "round_up(@, @)",
                                      "next_power_of_2(@)",
                                      "log2(@)",
                                      "(@ ** 2)"};
  static const char *const LEAVES[] = {"a", "b", "c", "a", "b", "0", "1", "2", "7", "True", "4611686018427387904"};
  if (!depth) return LEAVES[random_between(random, 0, COUNT_OF(LEAVES) - 1)];
  Text text = {arena};
  for (const char *form = FORMS[random_between(random, 0, COUNT_OF(FORMS) - 1)]; *form; form++)
    if (*form == '@')
      text_append(&text, random_expression(arena, random, (int)random_between(random, 0, depth - 1)));
    else
      text_write(&text, form, 1);
  return text.data;
}

// The same text is folded with its names as constants, and run as bytecode with them as dimensions; so is its printed
// form.
static void bytecode_agrees_with_folding(void **state) {
  static const char *const NAMES[] = {"a", "b", "c"};
  Draft *draft = *state;
  Random random = {1};
  int compared = 0;
  for (int round = 0; round < 5000; round++) {
    Attempt attempt = {draft, random_expression(draft->job.arena, &random, 4)};
    Frame frame = {0};
    draft->scope = (ExprScope){0};
    for (uint32_t i = 0; i < 3; i++)
      define(draft, (ExprSymbol){NAMES[i], SYMBOL_DIMENSION, .index = i});
    if (!job_try(&draft->job, compile_body, &attempt)) continue;
    assert_string_equal(draft_program(draft, attempt.program.text).text, attempt.program.text);
    for (int i = 0; i < 3; i++)
      define_integer(draft, NAMES[i], frame.slots[SLOT_DIMENSIONS + i] = random_between(&random, -20, 40));
    int64_t value = evaluate(&frame, &attempt.program);
    if (!job_try(&draft->job, evaluate_body, &attempt)) continue;
    if (frame.fault || value != attempt.value.integer)
      FAIL("%s is %lld, but its bytecode gave %lld", attempt.text, (long long)attempt.value.integer, (long long)value);
    assert_int_equal(evaluate_integer(&draft->job, draft_parse(draft, attempt.program.text), &draft->scope), value);
    compared++;
  }
  assert_true(compared > 3000);
}

static void tensors_and_lists_are_read_at_run_time(void **state) {
  static const struct {
    const char *text;
    int64_t value;
    ArithmeticFault fault;
  } CASES[] = {
      {"rank(x) * 100 + size(x, -1)", 206},
      {"stride(x, 0) + numel(x) + sizeof(x)", 8 + 18 + 4},
      {"address(x)", 0x1010},
      {"aligned(x, 16)", 1},
      {"aligned(x, 32)", 0},
      {"aligned(inputs[0], 16)", 0},
      {"aligned(inputs[0], 12)", 1},
      {"contiguous(x)", 0},
      {"contiguous(inputs[0])", 1},
      {"len(inputs) + sizeof(inputs)", 7},
      {"size(inputs[-1], 0)", 5},
      {"size(inputs[rows - 2], 0)", 0},
      {"sum(numel(t) for t in inputs)", 21},
      {"prod(size(x, d) for d in range(rank(x)))", 18},
      {"min(size(t, 0) for t in inputs if numel(t))", 2},
      {"max(index(t) for t in inputs if rank(t) == 2)", 2},
      {"all(numel(t) for t in inputs)", 0},
      {"any(numel(t) == 15 for t in inputs)", 1},
      {"all(0 for d in range(0))", 1},
      {"overlaps(x, inputs[2])", 1},
      {"overlaps(inputs[0], x)", 0},
      {"overlaps(x, inputs[1])", 0},
      {"x_stride0", 8},
      {"cdiv(rows, 2)", 2},
      {"rows < 3", 0},
      {"rows <= 3", 1},
      {"x_stride2", 0, FAULT_AXIS},
      {"size(x, 2)", 0, FAULT_AXIS},
      {"rank(inputs[3])", 0, FAULT_ITEM},
      {"1 // (rows - 3)", 0, FAULT_ZERO_DIVISOR},
      {"rows * 2 ** 62", 0, FAULT_OVERFLOW},
      {"sum(d for d in range(rows * 100))", 0, FAULT_RANGE},
  };
  Draft *draft = *state;
  define_usual(draft);
  tilecast_tensor x = MADE_UP(draft, 0x1010, DTYPE_F32, 3, 6);
  x.strides = (int64_t[]){8, 1};
  // The first lies before x at a multiple of 12 and of 16, the second is empty, and the third holds x's last element.
  tilecast_tensor inputs[] = {MADE_UP(draft, 4080, DTYPE_F32, 2, 3), MADE_UP(draft, 0x1020, DTYPE_F32, 0, 3),
                              MADE_UP(draft, 0x1010 + 84, DTYPE_F32, 5, 3)};
  for (size_t i = 0; i < COUNT_OF(CASES); i++) {
    Frame frame = {.longest_loop = MOST_RANGE,
                   .chunk_list = -1,
                   .tensors = {&x, inputs},
                   .slots = {[SLOT_DIMENSIONS] = 3, [SLOT_ARGUMENTS + 1] = 3}};
    Program program = draft_program(draft, CASES[i].text);
    int64_t value = evaluate(&frame, &program);
    if (value != CASES[i].value || frame.fault != CASES[i].fault)
      FAIL("%s gave %lld with fault %d", CASES[i].text, (long long)value, frame.fault);
  }
}

static void expect_bounded(Opcode opcode, Interval left, Interval right) {
  Interval bounds = interval_arithmetic(opcode, left, right);
  for (int64_t first = left.low; first <= left.high; first++) {
    for (int64_t second = right.low; second <= right.high; second++) {
      int64_t value = 0;
      if (checked_arithmetic(opcode, first, second, &value) != FAULT_NONE) continue;
      if (value < bounds.low || value > bounds.high)
        FAIL("opcode %d of %lld and %lld is outside its interval", opcode, (long long)first, (long long)second);
    }
  }
}

static void intervals_hold_every_result(void **state) {
  (void)state;
  static const Interval SAMPLES[] = {{-9, -2}, {-5, 0}, {-3, 7}, {0, 0}, {0, 6}, {1, 1}, {2, 9}, {8, 8}, {60, 66}};
  for (Opcode opcode = CODE_ADD; opcode <= CODE_LOG2; opcode++)
    for (size_t left = 0; left < COUNT_OF(SAMPLES); left++)
      for (size_t right = 0; right < COUNT_OF(SAMPLES); right++)
        expect_bounded(opcode, SAMPLES[left], SAMPLES[right]);
}

int main(void) {
  const struct CMUnitTest tests[] = {DRAFT_TEST(folds_as_python_does),
                                     DRAFT_TEST(mistakes_are_named_and_placed),
                                     DRAFT_TEST(sizes_are_limited),
                                     DRAFT_TEST(intervals_hold_every_result),
                                     DRAFT_TEST(bytecode_agrees_with_folding),
                                     DRAFT_TEST(tensors_and_lists_are_read_at_run_time)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
