// An operator's constants: their declarations, and the values that they allow.
#include "spec/reader.h"
#include "support/text.h"

// YAML 1.1 readers take 1e-20 for a string, and 1.0e-20 for a number.
static const char *value_text(Arena *arena, Constant value) {
  const char *text = constant_text(arena, value);
  const char *exponent = strchr(text, 'e');
  if (value.kind != CONSTANT_FLOAT || !exponent || strchr(text, '.')) return yaml_quote(arena, text);
  return arena_format(arena, "%.*s.0%s", (int)(exponent - text), text, exponent);
}

const char *values_text(Arena *arena, Constants values) {
  Strings texts = {0};
  FOR_EACH (value, values)
    PUSH(arena, texts, value_text(arena, *value));
  return texts.count == 1 ? texts.items[0] : arena_format(arena, "[%s]", join_text(arena, texts, ", "));
}

static Strings allowed_values(Arena *arena, const ConstantRule *rule) {
  Strings texts = {0};
  FOR_EACH (value, rule->values)
    PUSH(arena, texts, constant_text(arena, *value));
  return texts;
}

// False for a NaN.
static bool in_order(Constant low, Constant high) {
  if (low.kind == CONSTANT_NONE || high.kind == CONSTANT_NONE) return true;
  return low.kind == CONSTANT_FLOAT ? low.real <= high.real : low.integer <= high.integer;
}

static const char *const KIND_NAMES[] = {"null", "true or false", "a whole number", "a number", "a string", "a dtype"};

void check_constant(Job *job, const ConstantRule *rule, Constant value, Location where) {
  Arena *arena = job->arena;
  const char *text = constant_text(arena, value);
  if (value.kind != rule->kind) fail(job, where, "%s is %s, and '%s' is not", rule->name, KIND_NAMES[rule->kind], text);
  if (rule->values.count && !has_constant(rule->values, value)) {
    Strings allowed = allowed_values(arena, rule);
    fail(job, where, "%s cannot be '%s'; it is one of %s%s", rule->name, text, join_text(arena, allowed, ", "),
         rule->kind == CONSTANT_STRING ? did_you_mean(arena, text, allowed) : "");
  }
  if (!in_order(rule->lowest, value))
    fail(job, where, "%s must be at least %s, not %s", rule->name, constant_text(arena, rule->lowest), text);
  if (!in_order(value, rule->highest))
    fail(job, where, "%s must be at most %s, not %s", rule->name, constant_text(arena, rule->highest), text);
}

// The operator's own spelling of a string: its letter case, and "bf16" for "bfloat16".
static Constant respell(Arena *arena, const ConstantRule *rule, Constant value) {
  Strings allowed = allowed_values(arena, rule);
  int index = find_name(allowed, value.string);
  DType dtype = 0;
  if (index < 0 && dtype_parse(value.string, &dtype)) index = find_name(allowed, dtype_name(dtype));
  if (index >= 0 && allowed.count) value.string = allowed.items[index];
  return value;
}

Constant read_constant(Job *job, const ConstantRule *rule, const Yaml *node) {
  Constant value = yaml_constant(job, node, rule->kind);
  if (value.kind == CONSTANT_STRING) value = respell(job->arena, rule, value);
  check_constant(job, rule, value, node->where);
  return value;
}

Constants read_constant_list(Job *job, const ConstantRule *rule, const Yaml *node) {
  YamlList items = yaml_items(job, node);
  if (!items.count) fail(job, node->where, "%s needs at least one value", rule->name);
  check_count(job, items.count, MOST_COMBINATIONS, "values", node->where);
  Constants values = {0};
  FOR_EACH (item, items) {
    Constant value = read_constant(job, rule, *item);
    if (has_constant(values, value)) fail(job, (*item)->where, "%s is listed twice", constant_text(job->arena, value));
    PUSH(job->arena, values, value);
  }
  return values;
}

// The narrowest kind that holds all the samples.
static ConstantKind infer_kind(Job *job, YamlList samples) {
  ConstantKind kind = CONSTANT_NONE;
  FOR_EACH (sample, samples) {
    Constant value = yaml_constant(job, *sample, CONSTANT_NONE);
    DType dtype = 0;
    if (value.kind == CONSTANT_STRING && dtype_parse(value.string, &dtype)) value.kind = CONSTANT_DTYPE;
    bool numbers = (kind == CONSTANT_INTEGER || kind == CONSTANT_FLOAT) &&
                   (value.kind == CONSTANT_INTEGER || value.kind == CONSTANT_FLOAT);
    if (kind == CONSTANT_NONE || kind == value.kind)
      kind = value.kind;
    else
      kind = numbers ? CONSTANT_FLOAT : CONSTANT_STRING;
  }
  return kind;
}

static ConstantKind read_kind(Job *job, const ConstantRule *rule, const Yaml *type, const Yaml *samples) {
  if (type) return (ConstantKind)(CONSTANT_BOOL + yaml_choice(job, type, "bool int float string dtype"));
  ConstantKind kind = infer_kind(job, yaml_items(job, samples));
  if (kind == CONSTANT_NONE) fail(job, rule->where, "constant '%s' needs 'type', 'values' or 'default'", rule->name);
  return kind;
}

static Constant read_bound(Job *job, const ConstantRule *rule, const Yaml *node) {
  if (!node) return (Constant){CONSTANT_NONE};
  if (rule->kind != CONSTANT_INTEGER && rule->kind != CONSTANT_FLOAT)
    fail(job, node->where, "only a number has bounds, and %s is %s", rule->name, KIND_NAMES[rule->kind]);
  return yaml_constant(job, node, rule->kind);
}

void read_constant_rule(Job *job, Operator *op, YamlEntry entry) {
  const Yaml *node = entry.value;
  ConstantRule rule = {yaml_name(job, entry.key), entry.key->where};
  if (node->kind == YAML_MAP)
    yaml_check_keys(job, node, "a constant", "type values min max default derive example description");
  const Yaml *defaults = node->kind == YAML_MAP ? yaml_find(node, "default") : node;
  const Yaml *values = yaml_find(node, "values");
  const Yaml *example = yaml_find(node, "example");
  rule.kind = read_kind(job, &rule, yaml_find(node, "type"), values ? values : defaults);
  rule.lowest = read_bound(job, &rule, yaml_find(node, "min"));
  rule.highest = read_bound(job, &rule, yaml_find(node, "max"));
  if (values) {
    check_count(job, values->items.count, MOST_DECLARATIONS, "allowed values", values->where);
    rule.values = read_constant_list(job, &rule, values);
  }
  if (defaults) rule.defaults = read_constant_list(job, &rule, defaults);
  if (example) rule.example = read_constant(job, &rule, example);
  rule.derived = read_key(job, op, node, "derive");
  if (rule.derived && defaults) fail(job, defaults->where, "a constant has 'default' or 'derive', not both");
  declare(job, op, rule.name, rule.where, "a constant");
  PUSH(job->arena, op->constants, rule);
}
