// Writes and reads tuning files.
#include "tune/tuning_file.h"

#include "support/file.h"
#include "support/text.h"

#include <ctype.h>

const char *tuning_folder(Arena *arena, const char *spec_path) {
  const char *dot = strrchr(spec_path, '.');
  size_t length = dot && !strchr(dot, '/') ? (size_t)(dot - spec_path) : strlen(spec_path);
  return arena_format(arena, "%.*s.tuning", (int)length, spec_path);
}

const char *tuning_path(Arena *arena, const char *spec_path, Machine machine) {
  char *name = arena_string(arena, machine.gpu);
  for (char *each = name; *each; each++) *each = isalnum((unsigned char)*each) ? (char)tolower(*each) : '-';
  return arena_format(arena, "%s/%s.%s" TUNING_EXTENSION, tuning_folder(arena, spec_path), name, machine.target);
}

// Reading

static TuningRule parse_rule(Job *job, const Yaml *node) {
  yaml_check_keys(job, node, "a rule", "when variant sweep source");
  const Yaml *source = yaml_find(node, "source");
  TuningRule rule = {node->where, yaml_expression(job, yaml_find(node, "when")),
                     yaml_name(job, yaml_need(job, node, "variant", "a rule")),
                     .source = source ? yaml_text(job, source) : NULL};
  YamlEntries settings = yaml_entries(job, yaml_find(node, "sweep"));
  FOR_EACH (setting, settings)
    PUSH(job->arena, rule.settings,
         (Setting){yaml_name(job, setting->key),
                   evaluate_expression(job, yaml_expression(job, setting->value), &(ExprScope){0})});
  return rule;
}

static TunedKernel parse_kernel(Job *job, const Yaml *node) {
  yaml_check_keys(job, node, "a tuned kernel", "kernel specialisation rules");
  const Yaml *specialisation = yaml_find(node, "specialisation");
  TunedKernel kernel = {node->where, yaml_text(job, yaml_need(job, node, "kernel", "a tuned kernel")),
                        specialisation ? yaml_text(job, specialisation) : ""};
  YamlList rules = yaml_items(job, yaml_find(node, "rules"));
  FOR_EACH (rule, rules) PUSH(job->arena, kernel.rules, parse_rule(job, *rule));
  return kernel;
}

Tuning parse_tuning(Job *job, const Yaml *root) {
  check_version(job, root, TUNING_VERSION);
  yaml_check_keys(job, root, "a tuning file", "version gpu capability driver target kernels");
  const Yaml *target = yaml_need(job, root, "target", "a tuning file"), *driver = yaml_find(root, "driver");
  Tuning tuning = {{
      .gpu = yaml_text(job, yaml_need(job, root, "gpu", "a tuning file")),
      .target = find_target(job, yaml_text(job, target), target->where)->name,
      .capability = (int)yaml_integer(job, yaml_need(job, root, "capability", "a tuning file"), 0, INT32_MAX),
      .driver = driver ? (int)yaml_integer(job, driver, 0, INT32_MAX) : 0,
  }};
  YamlList kernels = yaml_items(job, yaml_find(root, "kernels"));
  FOR_EACH (kernel, kernels) PUSH(job->arena, tuning.kernels, parse_kernel(job, *kernel));
  return tuning;
}

// Writing

static const char *quoted_expression(Job *job, const Expr *expression) {
  return yaml_quote(job->arena, expression_text(job->arena, expression));
}

static void write_rule(Job *job, Text *text, const TuningRule *rule) {
  text_append(text, "      - {");
  if (rule->when) text_format(text, "when: %s, ", quoted_expression(job, rule->when));
  text_format(text, "variant: %s", rule->variant);
  FOR_EACH (setting, rule->settings) {
    const char *value = setting->value.kind == CONSTANT_STRING
                            ? quoted_expression(job, constant_expression(job, setting->value, NOWHERE))
                            : constant_text(job->arena, setting->value);
    text_format(text, "%s%s: %s", setting == rule->settings.items ? ", sweep: {" : ", ", setting->name, value);
  }
  if (rule->settings.count) text_append(text, "}");
  if (rule->source) text_format(text, ", source: %s", yaml_quote(job->arena, rule->source));
  text_append(text, "}\n");
}

static void write_kernel(Job *job, Text *text, const TunedKernel *kernel) {
  text_format(text, "  - kernel: %s\n", yaml_quote(job->arena, kernel->kernel));
  if (*kernel->specialisation)
    text_format(text, "    specialisation: %s\n", yaml_quote(job->arena, kernel->specialisation));
  text_append(text, "    rules:\n");
  FOR_EACH (rule, kernel->rules) write_rule(job, text, rule);
}

static bool has_kernel(const Tuning *tuning, const char *name) {
  FOR_EACH (kernel, tuning->kernels)
    if (same_text(kernel->kernel, name)) return true;
  return false;
}

void update_tuning_file(Job *job, const Spec *spec, const Tuning *tuning) {
  Machine machine = tuning->machine;
  const char *path = tuning_path(job->arena, spec->path, machine);
  Tuning old = is_file(path) ? parse_tuning(job, yaml_read(job, path, NOWHERE)) : (Tuning){0};
  Text text = {job->arena};
  text_append(
      &text, "# Written by `tilecast tune`. A call takes the first rule whose range and whose variant's guard hold.\n");
  if (is_simulator(machine))
    text_append(&text,
                "# Ranked by the simulator's instruction counts. These are no GPU timings, and no GPU uses them.\n");
  text_format(&text, "version: %d\ngpu: %s\ncapability: %d\ndriver: %d\ntarget: %s\nkernels:\n", TUNING_VERSION,
              yaml_quote(job->arena, machine.gpu), machine.capability, machine.driver, machine.target);
  FOR_EACH (named, spec->kernels)
    FOR_EACH (kernel, (has_kernel(tuning, named->name) ? tuning : &old)->kernels)
      if (same_text(kernel->kernel, named->name)) write_kernel(job, &text, kernel);
  write_file(job, path, text.data, text.size);
}
