// Writes the spec: each kernel of models.yaml that the model needs and whose operator exists.
#include "init/init.h"

#include "build/build.h"
#include "init/config.h"
#include "support/file.h"
#include "support/text.h"

enum { RULES_VERSION = 1 };

typedef struct {
  Job *job;
  const char *templates;
  const ModelConfig *config;
  YamlEntries kernels;
  Strings written, notes;
  bool assumes;
  Text body;
} Drafter;

static bool contains(Strings texts, const char *text) {
  FOR_EACH (each, texts) {
    if (same_text(*each, text)) return true;
  }
  return false;
}

static void note_doubts(Drafter *drafter, const Expr *expression) {
  const ModelValue *value = named_value(drafter->config, expression);
  if (value && value->doubt && !contains(drafter->notes, value->doubt)) {
    PUSH(drafter->job->arena, drafter->notes, value->doubt);
    drafter->assumes = true;
  }
  for (int i = 0; i < expression->operand_count; i++) note_doubts(drafter, expression->operands[i]);
}

static bool holds(const Drafter *drafter, const Expr *condition) {
  return !condition || constant_is_true(evaluate_expression(drafter->job, condition, &drafter->config->scope));
}

// A value that is named alone is needed. Any other expression may be None, which leaves its key out.
static Constant evaluate_entry(Drafter *drafter, const char *kernel, const Expr *expression) {
  const ModelValue *value = named_value(drafter->config, expression);
  if (value && value->value.kind == CONSTANT_NONE)
    fail(drafter->job, value->where, "kernel '%s' needs %s, but the config has %s %s", kernel, value->name,
         strchr(value->keys, ',') ? "none of" : "no", value->keys);
  note_doubts(drafter, expression);
  return evaluate_expression(drafter->job, expression, &drafter->config->scope);
}

// The operator's declaration of a constant or a scalar, as a rule; one without a name if it has neither.
static ConstantRule find_rule(Job *job, const Operator *op, const char *name) {
  FOR_EACH (rule, op->constants) {
    if (same_text(rule->name, name)) return *rule;
  }
  FOR_EACH (argument, op->arguments) {
    if (!same_text(argument->name, name) || (argument->kind != TILECAST_REAL && argument->kind != TILECAST_INTEGER))
      continue;
    ConstantRule rule = {name, argument->where, argument->kind == TILECAST_REAL ? CONSTANT_FLOAT : CONSTANT_INTEGER};
    const Expr *given = argument->default_value;
    if (given && given->kind == EXPR_CONSTANT)
      PUSH(job->arena, rule.defaults,
           read_constant(job, &rule, &(Yaml){YAML_TEXT, given->where, constant_text(job->arena, given->constant)}));
    return rule;
  }
  return (ConstantRule){0};
}

// YAML 1.1 readers take 1e-20 for a string, and 1.0e-20 for a number.
static const char *value_text(Arena *arena, Constant value) {
  const char *text = constant_text(arena, value), *exponent = strchr(text, 'e');
  if (value.kind != CONSTANT_FLOAT || !exponent || strchr(text, '.')) return yaml_quote(arena, text);
  return arena_format(arena, "%.*s.0%s", (int)(exponent - text), text, exponent);
}

// The operator's own default goes without saying, unless it is in doubt or replaces an inherited value.
static void write_constant(Drafter *drafter, Text *lines, const char *kernel, const ConstantRule *rule,
                           const Yaml *node, bool inherits) {
  Job *job = drafter->job;
  if (node->kind == YAML_LIST) {
    text_format(lines, "      %s: %s\n", rule->name, yaml_format(job->arena, node));
    return;
  }
  const Expr *expression = yaml_expression(job, node);
  const ModelValue *source = named_value(drafter->config, expression);
  Constant value = evaluate_entry(drafter, kernel, expression);
  if (value.kind == CONSTANT_NONE) return;
  Location where = source ? source->where : (Location){drafter->config->source};
  value = read_constant(job, rule, &(Yaml){YAML_TEXT, where, constant_text(job->arena, value)});
  bool is_default = rule->defaults.count == 1 && same_constant(rule->defaults.items[0], value);
  if (is_default && !inherits && !(source && source->doubt)) return;
  const char *line = arena_format(job->arena, "%s: %s", rule->name, value_text(job->arena, value));
  if (source && source->origin)
    text_format(lines, "      %-24s # %s\n", line, source->origin);
  else
    text_format(lines, "      %s\n", line);
}

static bool is_inherited(const Drafter *drafter, const char *kernel) {
  FOR_EACH (entry, drafter->kernels) {
    const Yaml *like = yaml_find(entry->value, "like");
    if (like && same_text(yaml_text(drafter->job, like), kernel)) return true;
  }
  return false;
}

static void write_with(Drafter *drafter, const char *kernel, const Operator *op, const Yaml *rules) {
  Job *job = drafter->job;
  const Yaml *like = yaml_find(rules, "like");
  YamlEntries entries = yaml_entries(job, yaml_find(rules, "with"));
  Text lines = {job->arena};
  FOR_EACH (entry, entries) {
    ConstantRule rule = find_rule(job, op, entry->key->text);
    if (rule.name) write_constant(drafter, &lines, kernel, &rule, entry->value, like != NULL);
  }
  if (like && !lines.size)
    text_format(&drafter->body, "    with: *%s\n", like->text);
  else if (like)
    text_format(&drafter->body, "    with:\n      <<: *%s\n", like->text);
  else if (is_inherited(drafter, kernel))
    text_format(&drafter->body, "    with: &%s\n", kernel);
  else if (lines.size)
    text_append(&drafter->body, "    with:\n");
  text_append(&drafter->body, text_string(&lines));
}

static void write_shapes(Drafter *drafter, const char *kernel, const Yaml *shapes) {
  Job *job = drafter->job;
  YamlEntries entries = yaml_entries(job, shapes);
  if (entries.count) text_append(&drafter->body, "    shapes:\n");
  FOR_EACH (entry, entries) {
    Constant value = evaluate_entry(drafter, kernel, yaml_expression(job, entry->value));
    text_format(&drafter->body, "      %s: [%s]\n", entry->key->text, constant_text(job->arena, value));
  }
}

static void write_kernel(Drafter *drafter, YamlEntry entry) {
  Job *job = drafter->job;
  const Yaml *rules = entry.value;
  yaml_check_keys(job, rules, "a kernel", "op when comment like with shapes");
  const Yaml *op = yaml_find(rules, "op"), *like = yaml_find(rules, "like"), *comment = yaml_find(rules, "comment");
  const char *name = yaml_name(job, entry.key), *op_name = op ? yaml_text(job, op) : name;
  const char *folder = path_join(job->arena, drafter->templates, op_name);
  const Expr *when = yaml_expression(job, yaml_find(rules, "when"));
  if (!is_file(path_join(job->arena, folder, "op.yaml")) || !holds(drafter, when)) return;
  if (like && !contains(drafter->written, yaml_text(job, like))) return;
  if (when) note_doubts(drafter, when);
  if (comment) text_format(&drafter->body, "  # %s\n", yaml_text(job, comment));
  text_format(&drafter->body, "  %s:\n    op: %s\n", name, op_name);
  write_with(drafter, name, read_operator(job, folder, drafter->templates, entry.key->where), rules);
  write_shapes(drafter, name, yaml_find(rules, "shapes"));
  PUSH(job->arena, drafter->written, name);
}

// A value's name in braces stands for the value.
static void add_note(Drafter *drafter, const Yaml *rule) {
  Job *job = drafter->job;
  yaml_check_keys(job, rule, "a note", "when say");
  if (!holds(drafter, yaml_expression(job, yaml_find(rule, "when")))) return;
  const char *rest = yaml_text(job, yaml_need(job, rule, "say", "a note"));
  Text note = {job->arena};
  for (const char *open, *close; (open = strchr(rest, '{')) && (close = strchr(open, '}')); rest = close + 1) {
    const Expr *name =
        parse_expression(job, arena_substring(job->arena, open + 1, (size_t)(close - open - 1)), rule->where);
    text_format(&note, "%.*s%s", (int)(open - rest), rest,
                constant_text(job->arena, evaluate_expression(job, name, &drafter->config->scope)));
  }
  text_append(&note, rest);
  PUSH(job->arena, drafter->notes, note.data);
}

static Strings all_notes(const Drafter *drafter) {
  Arena *arena = drafter->job->arena;
  const char *type = drafter->config->model_type;
  Strings notes = {0};
  if (drafter->assumes && !drafter->config->known) {
    const char *cause = type ? arena_format(arena, "model_type %s is unknown", yaml_quote(arena, type))
                             : "the config has no model_type";
    PUSH(arena, notes,
         arena_format(arena, "%s, so the spec follows the keys alone; compare it with the model's code", cause));
  }
  FOR_EACH (note, drafter->notes) PUSH(arena, notes, *note);
  return notes;
}

static const char *assemble_text(const Drafter *drafter, Strings notes) {
  Arena *arena = drafter->job->arena;
  const ModelConfig *config = drafter->config;
  Text text = {arena};
  text_append(&text, "# Written by tilecast init. A comment beside a value says where in the config it came from.\n");
  FOR_EACH (note, notes) text_format(&text, "# Note: %s.\n", *note);
  text_format(&text, "version: %d\nmodel: %s\ntargets: [sm_90a, sm_80]\nkernels:\n%s", SPEC_VERSION,
              yaml_quote(arena, config->model_type ? config->model_type : "model"), text_string(&drafter->body));
  return text.data;
}

DraftSpec draft_spec(Job *job, const Source *config, const char *templates) {
  const Yaml *rules = yaml_read(job, path_join(job->arena, templates, "models.yaml"), NOWHERE);
  check_version(job, rules, RULES_VERSION);
  yaml_check_keys(job, rules, "models.yaml", "version sections values families notes kernels");
  ModelConfig model = read_config(job, config, rules);
  Drafter drafter = {job, templates, &model, yaml_entries(job, yaml_find(rules, "kernels")), .body = {job->arena}};
  FOR_EACH (entry, drafter.kernels) write_kernel(&drafter, *entry);
  YamlList notes = yaml_items(job, yaml_find(rules, "notes"));
  FOR_EACH (note, notes) add_note(&drafter, *note);
  DraftSpec draft = {.notes = all_notes(&drafter)};
  if (!drafter.written.count)
    fail(job, (Location){config}, "nothing in this config calls for a kernel%s%s", draft.notes.count ? ": " : "",
         join_text(job->arena, draft.notes, "; "));
  draft.text = assemble_text(&drafter, draft.notes);
  Source *written = NEW(job->arena, Source);
  *written = (Source){arena_format(job->arena, "the spec for %s", config->path), draft.text, strlen(draft.text)};
  plan_build(job, parse_spec(job, written, templates), &(BuildOptions){0});
  return draft;
}
