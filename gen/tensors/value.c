// Turns the YAML of an input's value into a distribution.
#include "tensors/value.h"

#include "spec/operator.h"
#include "support/text.h"

enum { ANY_COUNT = -1, DEFAULT_INTEGER_END = 100, MOST_FORMULA_ELEMENTS = 1 << 26, ELEMENTS_PER_SCRATCH = 4096 };

static const struct {
  const char *key;
  int parameter_count;
  const char *usage;
} KINDS[DISTRIBUTION_COUNT] = {
    [DISTRIBUTION_CONSTANT] = {"constant", 1, "VALUE"},
    [DISTRIBUTION_NORMAL] = {"normal", 2, "[MEAN, DEVIATION]"},
    [DISTRIBUTION_UNIFORM] = {"uniform", 2, "[LOW, HIGH]"},
    [DISTRIBUTION_INTEGERS] = {"integers", 2, "[LOW, END]"},
    [DISTRIBUTION_CHOICE] = {"choice", ANY_COUNT, "a list of values"},
    [DISTRIBUTION_DISTINCT] = {"distinct", 2, "[LOW, END]"},
    [DISTRIBUTION_PERMUTATION] = {"permutation", 2, "[LOW, END]"},
    [DISTRIBUTION_ZIPF] = {"zipf", 1, "EXPONENT"},
    [DISTRIBUTION_FORMULA] = {"formula"},
    [DISTRIBUTION_BITS] = {"bits"},
};
#define MODIFIER_KEYS "round_to sprinkle sprinkle_rows shape shapes count dtype strides offset"

static Number evaluate_number(Job *job, const Expr *expression, const ExprScope *scope) {
  Constant value = evaluate_expression(job, expression, scope);
  if (!constant_is_number(value))
    fail(job, expression->where, "expected a number, not %s", constant_text(job->arena, value));
  return value.kind == CONSTANT_FLOAT ? number_from_real(value.real) : number_from_integer(value.integer);
}

Number read_number(Job *job, const Yaml *node, const ExprScope *scope) {
  return evaluate_number(job, yaml_expression(job, node), scope);
}

int64_t read_integer(Job *job, const Yaml *node, const ExprScope *scope) {
  return evaluate_integer(job, yaml_expression(job, node), scope);
}

bool read_condition(Job *job, const Yaml *node, const ExprScope *scope) {
  return constant_is_true(evaluate_expression(job, yaml_expression(job, node), scope));
}

static Numbers read_numbers(Job *job, const Yaml *node, const ExprScope *scope) {
  YamlList items = yaml_items(job, node);
  Number *numbers = NEW_ARRAY(job->arena, Number, items.count);
  for (size_t i = 0; i < items.count; i++)
    numbers[i] = read_number(job, items.items[i], scope);
  return (Numbers){numbers, items.count};
}

static Sprinkle read_sprinkle(Job *job, const Yaml *node, const ExprScope *scope) {
  if (!node) return (Sprinkle){0};
  yaml_check_keys(job, node, "a sprinkle", "values share");
  const Yaml *share = yaml_need(job, node, "share", "a sprinkle");
  Sprinkle sprinkle = {read_numbers(job, yaml_need(job, node, "values", "a sprinkle"), scope),
                       read_number(job, share, scope).real};
  if (!(sprinkle.share >= 0 && sprinkle.share <= 1)) fail(job, share->where, "a share lies from 0 to 1");
  return sprinkle;
}

static Distribution default_distribution(DType dtype) {
  static const Number STANDARD[] = {{0, 0}, {1, 1}}, SMALL[] = {{0, 0}, {DEFAULT_INTEGER_END, DEFAULT_INTEGER_END}};
  if (dtype == DTYPE_BOOL) return (Distribution){DISTRIBUTION_BITS};
  if (dtype_is_float(dtype)) return (Distribution){DISTRIBUTION_NORMAL, {STANDARD, 2}};
  return (Distribution){DISTRIBUTION_INTEGERS, {SMALL, 2}};
}

static Distribution read_kind(Job *job, DistributionKind kind, const Yaml *node, const ExprScope *scope) {
  if (kind == DISTRIBUTION_BITS) yaml_choice(job, node, "random");
  if (!KINDS[kind].parameter_count) return (Distribution){kind};
  Numbers numbers = read_numbers(job, node, scope);
  if (KINDS[kind].parameter_count == ANY_COUNT ? !numbers.count : (int)numbers.count != KINDS[kind].parameter_count)
    fail(job, node->where, "'%s' takes %s", KINDS[kind].key, KINDS[kind].usage);
  return (Distribution){kind, numbers};
}

static void check_value_keys(Job *job, const Yaml *value) {
  Text keys = {job->arena};
  for (DistributionKind kind = 0; kind < DISTRIBUTION_COUNT; kind++)
    text_format(&keys, "%s ", KINDS[kind].key);
  text_append(&keys, MODIFIER_KEYS);
  yaml_check_keys(job, value, "a tensor's value", keys.data);
}

Distribution read_distribution(Job *job, const Yaml *value, const ExprScope *scope, DType dtype) {
  Distribution distribution = default_distribution(dtype);
  if (!value || is_word(value, "present")) return distribution;
  if (value->kind != YAML_MAP) return read_kind(job, DISTRIBUTION_CONSTANT, value, scope);

  check_value_keys(job, value);
  bool found = false;
  for (DistributionKind kind = 0; kind < DISTRIBUTION_COUNT; kind++) {
    const Yaml *node = yaml_find(value, KINDS[kind].key);
    if (!node) continue;
    if (found) fail(job, node->where, "a tensor has one distribution, and this is a second");
    distribution = read_kind(job, kind, node, scope);
    found = true;
  }
  const Yaml *round_to = yaml_find(value, "round_to");
  distribution.rounded = round_to;
  if (round_to) distribution.round_to = yaml_dtype(job, round_to);
  if (round_to && !dtype_is_float(distribution.round_to)) fail(job, round_to->where, "round_to takes a float type");
  distribution.elements = read_sprinkle(job, yaml_find(value, "sprinkle"), scope);
  distribution.rows = read_sprinkle(job, yaml_find(value, "sprinkle_rows"), scope);
  return distribution;
}

typedef struct {
  const Expr *expression;
  const ExprScope *scope;
  int64_t first, end, columns;
  Number *numbers;
} FormulaPart;

static void evaluate_part(Job *job, void *data) {
  const FormulaPart *part = data;
  for (int64_t index = part->first; index < part->end; index++) {
    ExprScope scope = {part->scope};
    define_integer(job->arena, &scope, "index", index);
    define_integer(job->arena, &scope, "row", index / part->columns);
    define_integer(job->arena, &scope, "column", index % part->columns);
    part->numbers[index] = evaluate_number(job, part->expression, &scope);
  }
}

Numbers evaluate_formula(Job *job, const Yaml *value, const ExprScope *scope, int64_t rows, int64_t columns) {
  const Yaml *node = yaml_find(value, KINDS[DISTRIBUTION_FORMULA].key);
  int64_t count = rows * columns;
  if (count > MOST_FORMULA_ELEMENTS)
    fail(job, node->where, "a formula fills at most %d elements; use a kernel under 'prepare'", MOST_FORMULA_ELEMENTS);
  FormulaPart part = {yaml_expression(job, node), scope, .columns = columns,
                      .numbers = NEW_ARRAY(job->arena, Number, count)};
  // Folding allocates, so each part has an arena of its own.
  for (; part.first < count; part.first = part.end) {
    part.end = part.first + ELEMENTS_PER_SCRATCH < count ? part.first + ELEMENTS_PER_SCRATCH : count;
    run_scratch(job, evaluate_part, &part);
  }
  return (Numbers){part.numbers, count};
}
