// Settles each value of models.yaml: by a setting, the family's code, the config's keys or its class's defaults.
#include "init/config.h"

#include "init/family.h"

#include <fnmatch.h>

typedef struct {
  Job *job;
  ConfigKeys *keys;
  Family family;
  ModelConfig *config; // With the earlier values.
  const Yaml *rule;
  ConstantKind kind;
  ModelValue value;
  bool unused; // A key is null, or false in place of a number, and so overrides its class's default.
} ValueReader;

static bool is_none(Constant value) {
  return value.kind == CONSTANT_NONE;
}

static const char *quoted(Arena *arena, Constant value) {
  return yaml_quote(arena, constant_text(arena, value));
}

static void add_conflict(Arena *arena, ModelValue *value, const char *cause) {
  if (value->conflict) return;
  value->conflict = arena_format(arena, "%s; settle it with --set %s=VALUE", cause, value->name);
}

static Constant read_scalar(const ValueReader *reader, const Yaml *node) {
  Job *job = reader->job;
  const Yaml *word = node->text ? yaml_find(yaml_find(reader->rule, "words"), node->text) : NULL;
  if (word) return yaml_constant(job, word, reader->kind);
  Constant value = yaml_constant(job, node, reader->kind);
  // The rules may add two counts.
  if (value.kind == CONSTANT_INTEGER) yaml_integer(job, node, INT32_MIN, INT32_MAX);
  return value;
}

static Constant count_matches(YamlList layers, YamlEntries entries, const char *pattern) {
  Constant count = {CONSTANT_INTEGER};
  FOR_EACH (entry, entries)
    count.integer += fnmatch(pattern, entry->key->text, 0) == 0;
  FOR_EACH (layer, layers)
    count.integer += (*layer)->text && fnmatch(pattern, (*layer)->text, 0) == 0;
  return count;
}

// Some configs give a value for each layer.
static Constant read_layers(ValueReader *reader, const Yaml *node, const char *key) {
  Job *job = reader->job;
  YamlList layers = yaml_items(job, node);
  const Yaml *counted = yaml_find(reader->rule, "count");
  if (counted) return count_matches(layers, node->entries, yaml_text(job, counted));
  Constant first = {CONSTANT_NONE};
  FOR_EACH (layer, layers) {
    Constant each = (*layer)->kind == YAML_NULL ? (Constant){CONSTANT_NONE} : read_scalar(reader, *layer);
    if (layer == layers.items)
      first = each;
    else if (!same_constant(each, first))
      add_conflict(job->arena, &reader->value,
                   arena_format(job->arena, "%s differs between layers, and a spec has one value", key));
  }
  return first;
}

// A spelling is a key, or {key: table} with the value that each of the key's words stands for.
static YamlEntry split_spelling(const Yaml *spelling) {
  bool has_table = spelling->kind == YAML_MAP && spelling->entries.count == 1;
  return has_table ? spelling->entries.items[0] : (YamlEntry){spelling};
}

static Constant read_key(ValueReader *reader, const Yaml *node, const char *key, const Yaml *table) {
  const Yaml *meaning = node->text ? yaml_find(table, node->text) : NULL;
  if (table && !meaning) return (Constant){CONSTANT_NONE};
  mark_understood(reader->keys, node);
  if (meaning) return yaml_constant(reader->job, meaning, reader->kind);
  if (node->kind == YAML_NULL || (reader->kind != CONSTANT_BOOL && is_word(node, "false"))) {
    reader->unused = true;
    return (Constant){CONSTANT_NONE};
  }
  return read_layers(reader, node, key);
}

// The keys of one section must agree.
static void read_section(ValueReader *reader, const Yaml *section) {
  Job *job = reader->job;
  ModelValue *value = &reader->value;
  YamlList spellings = yaml_items(job, yaml_find(reader->rule, "keys"));
  FOR_EACH (each, spellings) {
    YamlEntry spelling = split_spelling(*each);
    const char *key = yaml_text(job, spelling.key);
    const Yaml *node = find_config_key(reader->keys, section, key);
    if (!node || matches_any(job, key, yaml_find(reader->family.rules, "ignores"))) continue;
    Constant found = read_key(reader, node, key, spelling.value);
    if (is_none(found)) continue;
    if (is_none(value->value)) {
      value->value = found;
      value->where = node->where;
      value->origin = key;
    } else if (!same_constant(found, value->value)) {
      add_conflict(job->arena, value,
                   arena_format(job->arena, "%s is %s by %s, but %s by %s", value->name,
                                quoted(job->arena, value->value), value->origin, quoted(job->arena, found), key));
    }
  }
}

// The innermost section that has the value decides. The others are read too, so that their keys count as understood.
static void read_keys(ValueReader *reader) {
  YamlList sections = reader->keys->sections;
  ModelValue blank = reader->value;
  for (size_t i = sections.count; i--;) {
    ValueReader trial = *reader;
    trial.value = blank;
    read_section(&trial, sections.items[i]);
    if (is_none(reader->value.value) && !reader->value.conflict) *reader = trial;
  }
}

// A rule sees the earlier values, and takes on their conflicts.
static Constant apply_rule(ValueReader *reader, const Yaml *node) {
  const Expr *expression = yaml_expression(reader->job, node);
  if (!reader->value.conflict) reader->value.conflict = find_conflict(reader->config, expression);
  Constant value = evaluate_expression(reader->job, expression, &reader->config->scope);
  if (value.kind != CONSTANT_INTEGER) return value;
  if (reader->kind == CONSTANT_FLOAT) return (Constant){CONSTANT_FLOAT, .real = (double)value.integer};
  if (reader->kind == CONSTANT_BOOL) return (Constant){CONSTANT_BOOL, .integer = value.integer != 0};
  return value;
}

static const Yaml *family_rule(const ValueReader *reader, const char *part) {
  return yaml_find(yaml_find(reader->family.rules, part), reader->value.name);
}

static void apply_implication(ValueReader *reader) {
  Arena *arena = reader->job->arena;
  ModelValue *value = &reader->value;
  const Yaml *rule = family_rule(reader, "implies");
  Constant implied = rule ? apply_rule(reader, rule) : (Constant){CONSTANT_NONE};
  if (is_none(implied)) return;
  if (is_none(value->value)) {
    value->value = implied;
    value->origin = arena_format(arena, "implied by %s", reader->family.reason);
  } else if (!same_constant(implied, value->value)) {
    add_conflict(arena, value,
                 arena_format(arena, "%s is %s by %s, but %s in the code of %s", value->name,
                              quoted(arena, value->value), value->origin, quoted(arena, implied),
                              reader->family.reason));
  }
}

static void fill_gap(ValueReader *reader) {
  const Yaml *rule = reader->unused ? yaml_find(reader->rule, "unused") : family_rule(reader, "defaults");
  if (rule && !reader->unused)
    reader->value.origin = arena_format(reader->job->arena, "the default of %s", reader->family.reason);
  if (!rule) rule = yaml_find(reader->rule, "else");
  if (rule) reader->value.value = apply_rule(reader, rule);
}

static void add_extra(ValueReader *reader) {
  const Yaml *rule = yaml_find(reader->rule, "plus");
  ModelValue *value = &reader->value;
  if (!rule || value->value.kind != CONSTANT_INTEGER) return;
  Constant extra = apply_rule(reader, rule);
  if (extra.kind != CONSTANT_INTEGER || !extra.integer) return;
  value->value.integer += extra.integer;
  if (value->origin) value->origin = arena_format(reader->job->arena, "%s, plus %s", value->origin, rule->text);
}

// The keys that a setting replaces may hold anything.
static void apply_setting(ValueReader *reader, const Yaml *setting) {
  ConfigKeys *keys = reader->keys;
  YamlList spellings = yaml_items(reader->job, yaml_find(reader->rule, "keys"));
  FOR_EACH (section, keys->sections) {
    FOR_EACH (each, spellings) {
      YamlEntry spelling = split_spelling(*each);
      const Yaml *node = find_config_key(keys, *section, yaml_text(reader->job, spelling.key));
      if (node && !spelling.value) mark_understood(keys, node);
      if (node && spelling.value) read_key(reader, node, spelling.key->text, spelling.value);
    }
  }
  mark_understood(keys, setting);
  if (setting->kind != YAML_NULL) reader->value.value = read_scalar(reader, setting);
  reader->value.where = setting->where;
  reader->value.origin = "--set";
}

static ModelValue resolve_value(ConfigKeys *keys, Family family, ModelConfig *config, YamlEntry entry) {
  static const ConstantKind KINDS[] = {CONSTANT_BOOL, CONSTANT_INTEGER, CONSTANT_FLOAT, CONSTANT_STRING,
                                       CONSTANT_STRING};
  Job *job = keys->job;
  const Yaml *rule = entry.value;
  yaml_check_keys(job, rule, "a value", "type keys words count plus unused else");
  const Yaml *type = yaml_need(job, rule, "type", "a value");
  ValueReader reader = {job,    keys, family,
                        config, rule, KINDS[yaml_choice(job, type, "bool int float string strings")]};
  reader.value =
      (ModelValue){yaml_name(job, entry.key), .is_list = is_word(type, "strings"), .where = {config->source}};
  YamlList spellings = yaml_items(job, yaml_find(rule, "keys"));
  if (spellings.count) reader.value.key = yaml_text(job, split_spelling(spellings.items[0]).key);

  const Yaml *setting = find_setting(keys, reader.value.name);
  if (setting) {
    apply_setting(&reader, setting);
    return reader.value;
  }
  read_keys(&reader);
  apply_implication(&reader);
  if (is_none(reader.value.value)) fill_gap(&reader);
  add_extra(&reader);
  return reader.value;
}

static void add_value(Job *job, ModelConfig *config, ModelValue value) {
  PUSH(job->arena, config->values, value);
  PUSH(job->arena, config->scope.symbols, (ExprSymbol){value.name, SYMBOL_CONSTANT, value.value});
}

// Where a config names two families, each may fill the other's gaps, but they must not disagree.
static ModelValue reconcile(Arena *arena, Families families, ModelValue first, ModelValue second) {
  if (is_none(first.value)) return second;
  if (!first.conflict) first.conflict = second.conflict;
  if (is_none(second.value) || same_constant(first.value, second.value)) return first;
  add_conflict(arena, &first,
               arena_format(arena, "%s is %s for %s, but %s for %s", first.name, quoted(arena, first.value),
                            families.first.reason, quoted(arena, second.value), families.second.reason));
  return first;
}

static void check_families(Job *job, YamlList families, Strings value_names) {
  static const char *const PARTS[] = {"implies", "defaults"};
  const char *names = join_text(job->arena, value_names, " ");
  FOR_EACH (family, families) {
    yaml_check_keys(job, *family, "a family", "names marks implies defaults ignores");
    for (size_t i = 0; i < COUNT_OF(PARTS); i++) {
      const Yaml *part = yaml_find(*family, PARTS[i]);
      if (part) yaml_check_keys(job, part, "a family's values", names);
    }
  }
}

static const char *outermost_type(const ConfigKeys *keys) {
  FOR_EACH (section, keys->sections) {
    const Yaml *type = yaml_find(*section, "model_type");
    if (type && *yaml_text(keys->job, type)) return type->text;
  }
  return NULL;
}

ModelConfig read_config(Job *job, const Source *source, const Yaml *rules, YamlList families, Strings settings) {
  YamlEntries values = yaml_entries(job, yaml_find(rules, "values"));
  Strings names = {0};
  FOR_EACH (entry, values)
    PUSH(job->arena, names, entry->key->text);
  check_families(job, families, names);

  ConfigKeys keys = read_config_keys(job, source, yaml_items(job, yaml_find(rules, "sections")), settings);
  Families found = find_families(&keys, families);
  ModelConfig config = {source, outermost_type(&keys), found.first.rules != NULL};
  FOR_EACH (entry, values) {
    ModelValue value = resolve_value(&keys, found.first, &config, *entry);
    if (found.second.rules)
      value = reconcile(job->arena, found, value, resolve_value(&keys, found.second, &config, *entry));
    add_value(job, &config, value);
  }
  config.strange_keys = find_strange_keys(&keys, rules, yaml_find(found.first.rules, "ignores"));
  check_settings(&keys, names);
  return config;
}

const ModelValue *named_value(const ModelConfig *config, const Expr *expression) {
  return expression->kind == EXPR_NAME ? FIND_NAMED(config->values, expression->name) : NULL;
}

const char *find_conflict(const ModelConfig *config, const Expr *expression) {
  const ModelValue *value = named_value(config, expression);
  const char *conflict = value ? value->conflict : NULL;
  for (int i = 0; !conflict && i < expression->operand_count; i++)
    conflict = find_conflict(config, expression->operands[i]);
  return conflict;
}
