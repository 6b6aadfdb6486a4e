// Reads an operator's `compare`: how closely each result must agree with the reference.
#include "runner/subject_parts.h"
#include "support/text.h"
#include "tensors/value.h"

#include <math.h>

#define TOLERANCE_KEYS "absolute relative rms steps"

static double read_tolerance(Job *job, const Subject *subject, const Yaml *node) {
  if (!node) return 0;
  double real = read_number(job, node, &subject->constants).real;
  if (!isfinite(real) || real < 0) fail(job, node->where, "a tolerance is a finite number, 0 or more");
  return real;
}

static int64_t read_steps(Job *job, const Subject *subject, const Yaml *node) {
  if (!node) return 0;
  int64_t steps = read_integer(job, node, &subject->constants);
  if (steps < 0) fail(job, node->where, "'steps' is a whole number, 0 or more");
  return steps;
}

// Whether the node has one of the keys, other than one that names an argument of `signature`, which may be null.
static bool has_any_key(Arena *arena, const Yaml *node, const char *keys, const BundleSpecialisation *signature) {
  Strings names = split_text(arena, keys, " ");
  FOR_EACH (name, names)
    if (yaml_find(node, *name) && !(signature && FIND_NAMED(signature->arguments, *name))) return true;
  return false;
}

static Rule read_rule(Job *job, const Subject *subject, const Yaml *node) {
  Rule rule = {RULE_BITS};
  if (node->kind != YAML_MAP) {
    yaml_choice(job, node, "bits");
    return rule;
  }
  const Yaml *partial = yaml_find(node, "partial");
  const Yaml *unwritten = yaml_find(node, "unwritten");
  rule.partial = partial && read_condition(job, partial, &subject->constants);
  rule.unwritten_free = unwritten && yaml_choice(job, unwritten, "same free") == 1 && rule.partial;
  if (yaml_find(node, "kernel")) {
    rule.kind = RULE_KERNEL;
    rule.launch = node;
    return rule;
  }
  yaml_check_keys(job, node, "a comparison rule", TOLERANCE_KEYS " kernel " RULE_KEYS);
  rule.absolute = read_tolerance(job, subject, yaml_find(node, "absolute"));
  rule.relative = read_tolerance(job, subject, yaml_find(node, "relative"));
  rule.rms = read_tolerance(job, subject, yaml_find(node, "rms"));
  rule.steps = read_steps(job, subject, yaml_find(node, "steps"));
  if (has_any_key(job->arena, node, TOLERANCE_KEYS, NULL)) rule.kind = RULE_TOLERANCE;
  return rule;
}

void read_rules(Job *job, Subject *subject) {
  size_t count = subject->signature->arguments.count;
  const Yaml *compare = subject->compare;
  subject->rules = NEW_ARRAY(job->arena, Rule, count);
  if (!compare) return;
  bool is_single = compare->kind != YAML_MAP ||
                   has_any_key(job->arena, compare, TOLERANCE_KEYS " kernel " RULE_KEYS, subject->signature);
  if (!is_single)
    FOR_EACH (entry, compare->entries)
      check_argument_name(job, subject, entry->key, true);
  for (size_t i = 0; i < count; i++) {
    const BundleArgument *argument = &subject->signature->arguments.items[i];
    const Yaml *node = is_single ? compare : yaml_find(compare, argument->name);
    if (node && is_result(argument)) subject->rules[i] = read_rule(job, subject, node);
  }
}
