// Writes and reads tuning files, and applies them to a build.
#include "tune/tuning_file.h"

#include "harness/embed.h"
#include "support/file.h"
#include "support/text.h"

#include <ctype.h>

#define TUNING_EXTENSION ".yaml"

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

// Applying

// The rules of one specialisation from one file, which stand or fall together: each range assumes those before it.
typedef struct {
  const TunedKernel *kernel;
  Instance *instance;
  Machine machine;
} Applied;
typedef VECTOR(Applied) AppliedList;

static void warn_stale(Job *job, Plan *plan, const TunedKernel *kernel, const char *cause) {
  const char *label = *kernel->specialisation ? arena_format(job->arena, " (%s)", kernel->specialisation) : "";
  PUSH(job->arena, plan->warnings,
       arena_format(job->arena,
                    "%s:%d: warning: the tuning of %s%s is stale and not used: %s. Run 'tilecast tune' again.",
                    kernel->where.source->path, kernel->where.line, kernel->kernel, label, cause));
}

// Null without a warning for a kernel that this build merely leaves out.
static Instance *find_instance(Job *job, Plan *plan, const TunedKernel *tuned) {
  bool in_spec = false, planned = false;
  FOR_EACH (kernel, plan->spec->kernels) in_spec |= same_text(kernel->name, tuned->kernel);
  FOR_EACH (kernel, plan->kernels) {
    if ((*kernel)->hidden || !same_text((*kernel)->spec->name, tuned->kernel)) continue;
    planned = true;
    FOR_EACH (instance, (*kernel)->instances)
      if (same_text(label_of(*instance), tuned->specialisation)) return *instance;
  }
  if (planned || !in_spec) warn_stale(job, plan, tuned, "the spec no longer has it");
  return NULL;
}

static bool add_rules(Job *job, Plan *plan, const Applied *applied) {
  Candidates candidates = {0};
  FOR_EACH (rule, applied->kernel->rules) {
    Candidate candidate;
    const char *refusal = make_candidate(job, applied->instance, find_target(job, applied->machine.target, NOWHERE),
                                         rule->variant, rule->settings, &candidate);
    if (refusal) {
      warn_stale(job, plan, applied->kernel, refusal);
      return false;
    }
    candidate.name = candidate_name(job->arena, &candidate);
    candidate.extra_guard = rule->when;
    candidate.gpu = applied->machine.gpu;
    candidate.may_fail = true;
    PUSH(job->arena, candidates, candidate);
  }
  FOR_EACH (candidate, applied->instance->candidates) PUSH(job->arena, candidates, *candidate);
  applied->instance->candidates = candidates;
  return true;
}

static bool belongs(const Applied *applied, const Candidate *candidate) {
  return candidate->gpu == applied->machine.gpu;
}

static void drop_if_stale(Job *job, Plan *plan, const Applied *applied) {
  const TuningRule *rule = applied->kernel->rules.items;
  const char *cause = NULL;
  FOR_EACH (candidate, applied->instance->candidates) {
    if (!belongs(applied, candidate)) continue;
    if (!cause && candidate->error)
      cause = arena_format(job->arena, "%s fails to build (%.*s)", candidate->name,
                           (int)strcspn(candidate->error, "\n"), candidate->error);
    if (!cause && rule->source &&
        !same_text(rule->source, hash_name(job->arena, source_of(job->arena, applied->instance, candidate))))
      cause = arena_format(job->arena, "the source of %s has changed", rule->variant);
    rule++;
  }
  if (!cause) return;
  warn_stale(job, plan, applied->kernel, cause);
  FOR_EACH (candidate, applied->instance->candidates)
    if (belongs(applied, candidate)) candidate->error = cause;
}

static Strings tuning_files(Arena *arena, const char *folder) {
  Strings names = list_folder(arena, folder), paths = {0};
  FOR_EACH (name, names) {
    const char *dot = strrchr(*name, '.');
    if (dot && same_text(dot, TUNING_EXTENSION)) PUSH(arena, paths, path_join(arena, folder, *name));
  }
  return paths;
}

static void apply_file(Job *job, Plan *plan, const Tuning *tuning, AppliedList *list) {
  bool built = false;
  FOR_EACH (target, plan->targets) built |= same_text((*target)->name, tuning->machine.target);
  FOR_EACH (kernel, tuning->kernels) {
    Applied applied = {kernel, built ? find_instance(job, plan, kernel) : NULL, tuning->machine};
    // A copy of its own, by which its candidates are found again.
    applied.machine.gpu = arena_string(job->arena, tuning->machine.gpu);
    if (applied.instance && add_rules(job, plan, &applied)) PUSH(job->arena, *list, applied);
  }
}

void apply_tuning(Job *job, Plan *plan) {
  Strings paths = tuning_files(job->arena, tuning_folder(job->arena, plan->spec->path));
  Tuning *tunings = NEW_ARRAY(job->arena, Tuning, paths.count);
  for (size_t i = 0; i < paths.count; i++) {
    note_file(job, plan, paths.items[i]);
    tunings[i] = parse_tuning(job, yaml_read(job, paths.items[i], NOWHERE));
  }
  // An untuned GPU takes the first model's rules. Each file goes to the front, so those of the target's own
  // architecture are applied last, and in reverse.
  AppliedList list = {0};
  for (int native = 0; native <= 1; native++)
    for (size_t i = paths.count; i--;)
      if ((tunings[i].machine.capability == find_target(job, tunings[i].machine.target, NOWHERE)->capability) == native)
        apply_file(job, plan, &tunings[i], &list);
  if (list.count) compile_plan(job, plan);
  FOR_EACH (applied, list) drop_if_stale(job, plan, applied);
}
