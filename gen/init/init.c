// Writes the spec: each kernel of models.yaml that the model needs, if the config settles all of its values.
#include "init/init.h"

#include "build/build.h"
#include "init/config.h"
#include "support/file.h"
#include "support/text.h"

enum { RULES_VERSION = 1 };

// A reason to leave kernels out.
typedef struct {
  const char *cause;
  Strings kernels;
} Omission;

typedef struct {
  Job *job;
  const char *templates;
  const ModelConfig *config;
  YamlEntries kernels;
  Strings written, notes;
  VECTOR(Omission) omissions;
  bool lacks_values;
  Text body;
} Drafter;

static Omission *omission_for(Drafter *drafter, const char *cause) {
  FOR_EACH (omission, drafter->omissions) {
    if (same_text(omission->cause, cause)) return omission;
  }
  PUSH(drafter->job->arena, drafter->omissions, (Omission){cause});
  return &drafter->omissions.items[drafter->omissions.count - 1];
}

static void leave_out(Drafter *drafter, const char *kernel, const char *cause) {
  push_unique(drafter->job->arena, &omission_for(drafter, cause)->kernels, kernel);
}

static bool is_left_out(const Drafter *drafter, const char *kernel) {
  FOR_EACH (omission, drafter->omissions) {
    if (has_text(omission->kernels, kernel)) return true;
  }
  return false;
}

static bool holds(const Drafter *drafter, const Expr *condition) {
  return !condition || constant_is_true(evaluate_expression(drafter->job, condition, &drafter->config->scope));
}

static const char *missing_cause(Arena *arena, const ModelValue *value) {
  const char *where =
      value->key ? arena_format(arena, "the config has no %s or its like", value->key) : "configs have no key for it";
  return arena_format(arena, "%s is missing, as %s; give it with --set %s=VALUE", value->name, where, value->name);
}

// A value that is named alone is needed. Any other expression may be None, which leaves its key out.
static void check_entries(Drafter *drafter, const char *kernel, const Yaml *map) {
  Job *job = drafter->job;
  YamlEntries entries = yaml_entries(job, map);
  FOR_EACH (entry, entries) {
    if (entry->value->kind == YAML_LIST) continue;
    const Expr *expression = yaml_expression(job, entry->value);
    const ModelValue *value = named_value(drafter->config, expression);
    const char *conflict = find_conflict(drafter->config, expression);
    if (conflict) {
      leave_out(drafter, kernel, conflict);
    } else if (value && value->value.kind == CONSTANT_NONE) {
      leave_out(drafter, kernel, missing_cause(job->arena, value));
      drafter->lacks_values = true;
    }
  }
}

static const char *strange_cause(Arena *arena, const StrangeKey *strange) {
  const char *key = yaml_quote(arena, strange->entry.key->text);
  return arena_format(arena, "init does not understand the key %s; if it does not change the %s, pass --set %s=ignore",
                      key, strange->part, key);
}

// A value may come from the config, and a message becomes a comment.
static const char *in_one_line(Arena *arena, const char *value) {
  for (const char *each = value; *each; each++) {
    if (*each < ' ' || *each > '~') return yaml_quote(arena, value);
  }
  return value;
}

// What a rule of `when` and `say` says, or null if it does not hold. A value's name in braces stands for the value.
static const char *message_of(const Drafter *drafter, const Yaml *rule) {
  Job *job = drafter->job;
  yaml_check_keys(job, rule, "a message", "when say");
  if (!holds(drafter, yaml_expression(job, yaml_find(rule, "when")))) return NULL;
  const char *rest = yaml_text(job, yaml_need(job, rule, "say", "a message"));
  Text message = {job->arena};
  for (const char *open, *close; (open = strchr(rest, '{')) && (close = strchr(open, '}')); rest = close + 1) {
    const Expr *name =
        parse_expression(job, arena_substring(job->arena, open + 1, (size_t)(close - open - 1)), rule->where);
    const char *value = constant_text(job->arena, evaluate_expression(job, name, &drafter->config->scope));
    text_format(&message, "%.*s%s", (int)(open - rest), rest, in_one_line(job->arena, value));
  }
  text_append(&message, rest);
  return message.data;
}

// Returns whether one holds. The kernel's values then mean nothing, so none of them is missed.
static bool check_refusals(Drafter *drafter, const char *kernel, const Yaml *refusals) {
  Job *job = drafter->job;
  YamlList rules = yaml_items(job, refusals);
  bool is_refused = false;
  FOR_EACH (rule, rules) {
    const char *cause =
        find_conflict(drafter->config, yaml_expression(job, yaml_need(job, *rule, "when", "a refusal")));
    if (!cause) cause = message_of(drafter, *rule);
    if (cause) leave_out(drafter, kernel, cause);
    is_refused |= cause != NULL;
  }
  return is_refused;
}

// The earlier kernel without which this one is not written, or null.
static const char *leader_of(Job *job, const Yaml *rules) {
  const Yaml *leader = yaml_find(rules, "follows");
  if (!leader) leader = yaml_find(rules, "like");
  return leader ? yaml_text(job, leader) : NULL;
}

// Leaves the kernel out for each reason that there is, so that one run names them all.
static void check_kernel(Drafter *drafter, const char *kernel, const Yaml *rules) {
  Job *job = drafter->job;
  const char *leader = leader_of(job, rules);
  FOR_EACH (omission, drafter->omissions) {
    if (leader && has_text(omission->kernels, leader)) leave_out(drafter, kernel, omission->cause);
  }
  FOR_EACH (strange, drafter->config->strange_keys) {
    if (is_word(yaml_find(rules, "part"), strange->part))
      leave_out(drafter, kernel, strange_cause(job->arena, strange));
  }
  if (yaml_find(rules, "follows") && is_left_out(drafter, kernel)) return;
  if (check_refusals(drafter, kernel, yaml_find(rules, "refusals"))) return;
  check_entries(drafter, kernel, yaml_find(rules, "with"));
  check_entries(drafter, kernel, yaml_find(rules, "shapes"));
}

// The operator's declaration of a constant or a scalar, as a rule; one without a name if it has neither.
static ConstantRule find_rule(Job *job, const Operator *op, const char *name) {
  const ConstantRule *constant = FIND_NAMED(op->constants, name);
  if (constant) return *constant;
  const Argument *argument = FIND_NAMED(op->arguments, name);
  if (!argument || (argument->kind != TILECAST_REAL && argument->kind != TILECAST_INTEGER)) return (ConstantRule){0};
  ConstantRule rule = {name, argument->where, argument->kind == TILECAST_REAL ? CONSTANT_FLOAT : CONSTANT_INTEGER};
  const Expr *given = argument->default_value;
  if (given && given->kind == EXPR_CONSTANT)
    PUSH(job->arena, rule.defaults,
         read_constant(job, &rule, &(Yaml){YAML_TEXT, given->where, constant_text(job->arena, given->constant)}));
  return rule;
}

static Constants read_values(Job *job, const ConstantRule *rule, Constant value, bool is_list, Location where) {
  const char *text = constant_text(job->arena, value);
  Strings pieces = is_list ? split_text(job->arena, text, "[], ") : (Strings){&text, 1, 1};
  if (!pieces.count) fail(job, where, "%s needs at least one value", rule->name);
  Constants values = {0};
  FOR_EACH (piece, pieces)
    PUSH(job->arena, values, read_constant(job, rule, &(Yaml){YAML_TEXT, where, *piece}));
  return values;
}

// The operator's own default goes without saying, unless it replaces an inherited value.
static void write_constant(Drafter *drafter, Text *lines, const ConstantRule *rule, const Yaml *node, bool inherits) {
  Job *job = drafter->job;
  if (node->kind == YAML_LIST) {
    text_format(lines, "      %s: %s\n", rule->name, yaml_format(job->arena, node));
    return;
  }
  const Expr *expression = yaml_expression(job, node);
  const ModelValue *source = named_value(drafter->config, expression);
  Constant value = evaluate_expression(job, expression, &drafter->config->scope);
  if (value.kind == CONSTANT_NONE) return;
  Location where = source ? source->where : (Location){drafter->config->source};
  Constants values = read_values(job, rule, value, source && source->is_list, where);
  bool is_default =
      values.count == 1 && rule->defaults.count == 1 && same_constant(rule->defaults.items[0], values.items[0]);
  if (is_default && !inherits) return;
  const char *line = arena_format(job->arena, "%s: %s", rule->name, values_text(job->arena, values));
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
    if (rule.name) write_constant(drafter, &lines, &rule, entry->value, like != NULL);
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

static void write_shapes(Drafter *drafter, const Yaml *shapes) {
  Job *job = drafter->job;
  YamlEntries entries = yaml_entries(job, shapes);
  if (entries.count) text_append(&drafter->body, "    shapes:\n");
  FOR_EACH (entry, entries) {
    Constant value = evaluate_expression(job, yaml_expression(job, entry->value), &drafter->config->scope);
    text_format(&drafter->body, "      %s: [%s]\n", entry->key->text, constant_text(job->arena, value));
  }
}

static void write_kernel(Drafter *drafter, YamlEntry entry) {
  Job *job = drafter->job;
  const Yaml *rules = entry.value;
  yaml_check_keys(job, rules, "a kernel", "op part when comment like follows refusals with shapes");
  const Yaml *op = yaml_find(rules, "op");
  const char *leader = leader_of(job, rules);
  const Yaml *comment = yaml_find(rules, "comment");
  const char *name = yaml_name(job, entry.key);
  const char *op_name = op ? yaml_text(job, op) : name;
  const Expr *when = yaml_expression(job, yaml_find(rules, "when"));
  if (leader && !has_text(drafter->written, leader) && !is_left_out(drafter, leader)) return;
  const char *conflict = when ? find_conflict(drafter->config, when) : NULL;
  if (conflict) leave_out(drafter, name, conflict);
  if (!holds(drafter, when)) return;
  check_kernel(drafter, name, rules);
  if (is_left_out(drafter, name)) return;

  if (comment) text_format(&drafter->body, "  # %s\n", yaml_text(job, comment));
  text_format(&drafter->body, "  %s:\n    op: %s\n", name, op_name);
  const char *folder = find_operator(job, op_name, ".", drafter->templates, entry.key->where);
  write_with(drafter, name, read_operator(job, folder, drafter->templates, entry.key->where), rules);
  write_shapes(drafter, yaml_find(rules, "shapes"));
  PUSH(job->arena, drafter->written, name);
}

static Strings all_notes(Drafter *drafter) {
  Arena *arena = drafter->job->arena;
  const ModelConfig *config = drafter->config;
  Strings notes = {0};
  if (drafter->lacks_values && !config->known) {
    const char *type = config->model_type;
    const char *cause = type ? arena_format(arena, "model_type %s is unknown", yaml_quote(arena, type))
                             : "the config has no model_type";
    PUSH(arena, notes, arena_format(arena, "%s, so look up what is missing in the model's code", cause));
  }
  FOR_EACH (omission, drafter->omissions) {
    const char *kernels = join_text(arena, omission->kernels, ", ");
    PUSH(arena, notes, arena_format(arena, "left out %s: %s", kernels, omission->cause));
  }
  // A strange key that stopped no kernel may be the only sign of a router or an indexer.
  FOR_EACH (strange, config->strange_keys) {
    if (omission_for(drafter, strange_cause(arena, strange))->kernels.count) continue;
    const char *note = arena_format(arena, "init does not understand the key %s, and writes no %s for it",
                                    yaml_quote(arena, strange->entry.key->text), strange->part);
    push_unique(arena, &notes, note);
  }
  PUSH_ALL(arena, notes, drafter->notes);
  return notes;
}

static const char *assemble_text(const Drafter *drafter, Strings notes) {
  Arena *arena = drafter->job->arena;
  const ModelConfig *config = drafter->config;
  Text text = {arena};
  text_append(&text, "# Written by tilecast init. A comment beside a value says where in the config it came from.\n");
  FOR_EACH (note, notes)
    text_format(&text, "# Note: %s.\n", *note);
  text_format(&text, "version: %d\nmodel: %s\nkernels:\n%s", SPEC_VERSION,
              yaml_quote(arena, config->model_type ? config->model_type : "model"), text_string(&drafter->body));
  return text.data;
}

static const Yaml *read_rules(Job *job, const char *templates, const char *name, const char *keys) {
  const Yaml *rules = yaml_read(job, path_join(job->arena, templates, name), NOWHERE);
  check_version(job, rules, RULES_VERSION);
  yaml_check_keys(job, rules, name, keys);
  return rules;
}

DraftSpec draft_spec(Job *job, const Source *config, const char *templates, Strings settings) {
  const Yaml *rules =
      read_rules(job, templates, "models.yaml", "version sections values watched harmless notes kernels");
  const Yaml *families = read_rules(job, templates, "families.yaml", "version common families");
  ModelConfig model = read_config(job, config, rules, yaml_items(job, yaml_find(families, "families")), settings);
  Drafter drafter = {job, templates, &model, yaml_entries(job, yaml_find(rules, "kernels")), .body = {job->arena}};
  FOR_EACH (entry, drafter.kernels)
    write_kernel(&drafter, *entry);
  YamlList notes = yaml_items(job, yaml_find(rules, "notes"));
  FOR_EACH (note, notes) {
    const char *message = message_of(&drafter, *note);
    if (message) PUSH(job->arena, drafter.notes, message);
  }
  DraftSpec draft = {.notes = all_notes(&drafter)};
  if (!drafter.written.count)
    fail(job, (Location){config}, "%s%s%s",
         drafter.omissions.count ? "no kernel can be written" : "nothing in this config calls for a kernel",
         draft.notes.count ? "\nnote: " : "", join_text(job->arena, draft.notes, "\nnote: "));
  draft.text = assemble_text(&drafter, draft.notes);
  const Source *written =
      text_source(job->arena, arena_format(job->arena, "the spec for %s", config->path), draft.text);
  plan_build(job, parse_spec(job, written, templates), &(BuildOptions){0});
  return draft;
}
