// Finds and reads tuning files.
#include "tune/tuning_file.h"

#include "support/file.h"
#include "support/paths.h"
#include "support/text.h"
#include "tune/hashes.h"

#include <ctype.h>

const char *tuning_folder(Arena *arena, const char *spec_path) {
  size_t length = strlen(spec_path) - strlen(path_ending(spec_path));
  return arena_format(arena, "%.*s.tuning", (int)length, spec_path);
}

const char *tuning_path(Arena *arena, const char *spec_path, Machine machine) {
  char *name = keep_alphanumeric(arena, machine.gpu, '-');
  for (char *each = name; *each; each++)
    *each = (char)tolower(*each);
  return arena_format(arena, "%s/%s.%s" TUNING_EXTENSION, tuning_folder(arena, spec_path), name, machine.target);
}

static const char *optional_text(Job *job, const Yaml *map, const char *key) {
  const Yaml *node = yaml_find(map, key);
  return node ? yaml_text(job, node) : NULL;
}

static TuningRule parse_rule(Job *job, const Yaml *node, const char *what, const char *keys) {
  yaml_check_keys(job, node, what, keys);
  TuningRule rule = {node->where,
                     yaml_expression(job, yaml_find(node, "when")),
                     yaml_name(job, yaml_need(job, node, "variant", what)),
                     .source = optional_text(job, node, "source"),
                     .reason = optional_text(job, node, "reason"),
                     .reference = optional_text(job, node, "reference")};
  YamlEntries settings = yaml_entries(job, yaml_find(node, "sweep"));
  FOR_EACH (setting, settings)
    PUSH(job->arena, rule.settings,
         (Setting){yaml_name(job, setting->key),
                   evaluate_expression(job, yaml_expression(job, setting->value), &(ExprScope){0})});
  return rule;
}

static TunedKernel parse_kernel(Job *job, const Yaml *node) {
  yaml_check_keys(job, node, "a tuned kernel", "kernel specialisation rules rejected");
  const char *specialisation = optional_text(job, node, "specialisation");
  TunedKernel kernel = {node->where, yaml_text(job, yaml_need(job, node, "kernel", "a tuned kernel")),
                        specialisation ? specialisation : ""};
  YamlList rules = yaml_items(job, yaml_find(node, "rules"));
  FOR_EACH (rule, rules)
    PUSH(job->arena, kernel.rules, parse_rule(job, *rule, "a rule", "when variant sweep source"));
  YamlList rejections = yaml_items(job, yaml_find(node, "rejected"));
  FOR_EACH (rejection, rejections)
    PUSH(job->arena, kernel.rejections,
         parse_rule(job, *rejection, "a rejection", "variant sweep source reference reason"));
  return kernel;
}

Tuning parse_tuning(Job *job, const Yaml *root) {
  check_version(job, root, TUNING_VERSION);
  yaml_check_keys(job, root, "a tuning file", "version gpu capability driver target kernels");
  const Yaml *target = yaml_need(job, root, "target", "a tuning file");
  const Yaml *driver = yaml_find(root, "driver");
  Tuning tuning = {{
      .gpu = yaml_text(job, yaml_need(job, root, "gpu", "a tuning file")),
      .target = find_target(job, yaml_text(job, target), target->where)->name,
      .capability = (int)yaml_integer(job, yaml_need(job, root, "capability", "a tuning file"), 0, INT32_MAX),
      .driver = driver ? (int)yaml_integer(job, driver, 0, INT32_MAX) : 0,
  }};
  tuning.source = root->where.source;
  YamlList kernels = yaml_items(job, yaml_find(root, "kernels"));
  FOR_EACH (kernel, kernels)
    PUSH(job->arena, tuning.kernels, parse_kernel(job, *kernel));
  return tuning;
}

Tunings read_tunings(Job *job, const char *spec_path) {
  const char *folder = tuning_folder(job->arena, spec_path);
  Strings names = probe_names(job, folder);
  Tunings tunings = {0};
  FOR_EACH (name, names) {
    if (!same_text(path_ending(*name), TUNING_EXTENSION)) continue;
    PUSH(job->arena, tunings, parse_tuning(job, yaml_read(job, path_join(job->arena, folder, *name), NOWHERE)));
  }
  return tunings;
}

const TunedKernel *find_tuned(const Tuning *tuning, const Instance *instance) {
  FOR_EACH (kernel, tuning->kernels)
    if (is_tuning_of(kernel, instance)) return kernel;
  return NULL;
}

bool is_tuning_of(const TunedKernel *kernel, const Instance *instance) {
  return instance && same_text(kernel->kernel, instance->kernel->name) &&
         same_text(kernel->specialisation, instance->signature.label);
}

bool is_obsolete(const Plan *plan, const TunedKernel *tuned) {
  const SpecKernel *listed = FIND_NAMED(plan->spec->kernels, tuned->kernel);
  FOR_EACH (kernel, plan->kernels) {
    if ((*kernel)->spec != listed) continue;
    FOR_EACH (instance, (*kernel)->instances)
      if (is_tuning_of(tuned, *instance)) return false;
    return true;
  }
  return !listed;
}

TuningRule rule_of_config(Arena *arena, const Config *config) {
  return (TuningRule){
      .variant = config->candidate.variant->name,
      .settings = config->candidate.settings,
      .source = config->stale_code ? config->stale_code : hash_name(arena, config->code),
  };
}
