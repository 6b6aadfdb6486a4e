// Reads a config by the rules of models.yaml.
//
// JSON goes through the YAML reader, which gives every value a place for messages and takes what people and Python
// write beyond the standard: comments, trailing commas, NaN and Infinity.
#include "init/config.h"

#include "support/text.h"

typedef struct {
  Job *job;
  ModelConfig *config;
  YamlList sections; // Outermost first.
  const Yaml *family;
  const char *family_type;
} ConfigReader;

static void blank(char *start, const char *end) {
  for (; start < end; start++)
    if (*start != '\n') *start = ' ';
}

// YAML knows only comments that begin with #. Spaces take the place of the others, so that positions stay.
static const Source *without_comments(Job *job, const Source *source) {
  char *text = arena_substring(job->arena, source->text, source->size);
  bool in_string = false;
  for (char *each = text; *each; each++) {
    const char *closing = in_string || strncmp(each, "/*", 2) != 0 ? NULL : strstr(each + 2, "*/");
    if (in_string && *each == '\\' && each[1])
      each++;
    else if (*each == '"')
      in_string = !in_string;
    else if (!in_string && (*each == '#' || strncmp(each, "//", 2) == 0))
      blank(each, each + strcspn(each, "\r\n"));
    else if (closing)
      blank(each, closing + 2);
    else if (!in_string && strncmp(each, "/*", 2) == 0)
      break;
  }
  const char *start = text + strspn(text, " \t\r\n");
  if (*start != '{') return source;
  blank(text, start); // A tab may not begin a YAML document.
  return arena_copy(job->arena, &(Source){source->path, text, source->size}, sizeof(Source));
}

static void find_sections(ConfigReader *reader, const Yaml *map, YamlList names) {
  PUSH(reader->job->arena, reader->sections, map);
  FOR_EACH (name, names) {
    const Yaml *inner = yaml_find(map, yaml_text(reader->job, *name));
    if (!inner || inner->kind != YAML_MAP) continue;
    find_sections(reader, inner, names);
    return;
  }
}

static void find_family(ConfigReader *reader, YamlList families) {
  Job *job = reader->job;
  FOR_EACH (section, reader->sections) {
    const Yaml *type = yaml_find(*section, "model_type");
    if (!type || !*yaml_text(job, type)) continue;
    if (!reader->config->model_type) reader->config->model_type = type->text;
    FOR_EACH (family, families) {
      yaml_check_keys(job, *family, "a family", "model_types implies assume");
      YamlList members = yaml_items(job, yaml_find(*family, "model_types"));
      FOR_EACH (member, members) {
        if (strcasecmp(yaml_text(job, *member), type->text) == 0)
          reader->family = *family, reader->family_type = (*member)->text;
      }
    }
  }
  reader->config->known = reader->family != NULL;
}

// A key may be a path, as in quantization_config.scale_fmt.
static const Yaml *find_key(Arena *arena, const Yaml *section, const char *key) {
  Strings steps = split_text(arena, key, ".");
  FOR_EACH (step, steps) section = yaml_find(section, *step);
  return section;
}

// Some configs give a value for each layer.
static Constant read_value(Job *job, const Yaml *rule, ConstantKind kind, const Yaml *node, const char *key) {
  YamlList layers = yaml_items(job, node);
  const Yaml *counted = yaml_find(rule, "count");
  Constant value = {counted ? CONSTANT_INTEGER : CONSTANT_NONE};
  FOR_EACH (layer, layers) {
    if (counted) {
      value.integer += (*layer)->text && strcasecmp((*layer)->text, yaml_text(job, counted)) == 0;
      continue;
    }
    const Yaml *word = (*layer)->text ? yaml_find(yaml_find(rule, "words"), (*layer)->text) : NULL;
    Constant each = yaml_constant(job, word ? word : *layer, kind);
    if (layer != layers.items && !same_constant(each, value))
      fail(job, (*layer)->where,
           "%s differs between layers; make a spec from a config with one value, then add a kernel for each other",
           key);
    value = each;
  }
  return value;
}

// The first of the keys in the section. A later one that disagrees is a doubt.
static void read_keys(const ConfigReader *reader, const Yaml *rule, ConstantKind kind, const Yaml *section,
                      ModelValue *value) {
  Job *job = reader->job;
  YamlList keys = yaml_items(job, yaml_find(rule, "keys"));
  FOR_EACH (each, keys) {
    const char *key = yaml_text(job, *each);
    const Yaml *node = find_key(job->arena, section, key);
    if (!node) continue;
    Constant found = read_value(job, rule, kind, node, key);
    if (value->value.kind == CONSTANT_NONE)
      value->value = found, value->where = node->where, value->origin = key;
    else if (!same_constant(found, value->value))
      value->doubt = arena_format(job->arena, "%s is taken from %s, though %s says %s", value->name, value->origin, key,
                                  yaml_quote(job->arena, constant_text(job->arena, found)));
  }
}

// Rules see the earlier values, and what the config says of this one as `given`.
static Constant apply_rule(const ConfigReader *reader, const Yaml *node, ConstantKind kind, Constant given) {
  ExprSymbol symbol = {"given", SYMBOL_CONSTANT, given};
  ExprScope scope = {&reader->config->scope, {&symbol, 1, 1}};
  Constant value = evaluate_expression(reader->job, yaml_expression(reader->job, node), &scope);
  if (kind == CONSTANT_FLOAT && value.kind == CONSTANT_INTEGER) return (Constant){kind, .real = (double)value.integer};
  if (kind == CONSTANT_BOOL && value.kind == CONSTANT_INTEGER) return (Constant){kind, .integer = value.integer != 0};
  return value;
}

static void apply_implication(const ConfigReader *reader, const Yaml *implied, ConstantKind kind, ModelValue *value) {
  Arena *arena = reader->job->arena;
  Constant given = value->value;
  value->value = apply_rule(reader, implied, kind, given);
  if (given.kind != CONSTANT_NONE && same_constant(given, value->value)) return;
  if (given.kind != CONSTANT_NONE && !strstr(implied->text, "given"))
    value->doubt = arena_format(arena, "%s is %s, as in every %s model, though %s says %s", value->name,
                                constant_text(arena, value->value), reader->family_type, value->origin,
                                yaml_quote(arena, constant_text(arena, given)));
  value->origin = arena_format(arena, "implied by model_type %s", reader->family_type);
}

static void fill_gap(const ConfigReader *reader, const Yaml *rule, ConstantKind kind, ModelValue *value) {
  Arena *arena = reader->job->arena;
  const Yaml *fallback = yaml_find(rule, "else"),
             *assumed = yaml_find(yaml_find(reader->family, "assume"), value->name);
  if (!assumed) assumed = yaml_find(rule, "assume");
  if (fallback) value->value = apply_rule(reader, fallback, kind, value->value);
  if (value->value.kind != CONSTANT_NONE || !assumed) return;
  value->value = apply_rule(reader, assumed, kind, value->value);
  value->origin = "assumed";
  YamlList keys = yaml_items(reader->job, yaml_find(rule, "keys"));
  value->doubt =
      arena_format(arena, "assumed %s: %s, as the config has no %s", value->name, constant_text(arena, value->value),
                   keys.count ? arena_format(arena, "%s or its like", keys.items[0]->text) : "key for it");
}

static ModelValue resolve_value(const ConfigReader *reader, YamlEntry entry) {
  Job *job = reader->job;
  const Yaml *rule = entry.value;
  yaml_check_keys(job, rule, "a value", "type keys words count else assume");
  ConstantKind kind = (ConstantKind)(CONSTANT_BOOL + yaml_choice(job, yaml_need(job, rule, "type", "a value"),
                                                                 "bool int float string"));
  ModelValue value = {yaml_name(job, entry.key), .where = {reader->config->source}};
  YamlList keys = yaml_items(job, yaml_find(rule, "keys"));
  Strings names = {0};
  FOR_EACH (key, keys) PUSH(job->arena, names, yaml_text(job, *key));
  value.keys = join_text(job->arena, names, ", ");
  for (size_t i = reader->sections.count; i-- && value.value.kind == CONSTANT_NONE;)
    read_keys(reader, rule, kind, reader->sections.items[i], &value);
  const Yaml *implied = yaml_find(yaml_find(reader->family, "implies"), value.name);
  if (implied)
    apply_implication(reader, implied, kind, &value);
  else if (value.value.kind == CONSTANT_NONE)
    fill_gap(reader, rule, kind, &value);
  return value;
}

static void check_family(const ConfigReader *reader, YamlEntries values) {
  static const char *const PARTS[] = {"implies", "assume"};
  Strings names = {0};
  FOR_EACH (entry, values) PUSH(reader->job->arena, names, entry->key->text);
  for (size_t i = 0; i < COUNT_OF(PARTS); i++) {
    const Yaml *part = yaml_find(reader->family, PARTS[i]);
    if (part) yaml_check_keys(reader->job, part, "a family's values", join_text(reader->job->arena, names, " "));
  }
}

ModelConfig read_config(Job *job, const Source *source, const Yaml *rules) {
  const Yaml *root = yaml_parse(job, without_comments(job, source));
  if (root->kind != YAML_MAP) fail(job, root->where, "expected a model's config.json, which is a JSON object");
  ModelConfig config = {source};
  ConfigReader reader = {job, &config};
  find_sections(&reader, root, yaml_items(job, yaml_find(rules, "sections")));
  find_family(&reader, yaml_items(job, yaml_find(rules, "families")));
  YamlEntries values = yaml_entries(job, yaml_find(rules, "values"));
  check_family(&reader, values);
  FOR_EACH (entry, values) {
    ModelValue value = resolve_value(&reader, *entry);
    PUSH(job->arena, config.values, value);
    PUSH(job->arena, config.scope.symbols, (ExprSymbol){value.name, SYMBOL_CONSTANT, value.value});
  }
  return config;
}

const ModelValue *named_value(const ModelConfig *config, const Expr *expression) {
  FOR_EACH (value, config->values) {
    if (expression->kind == EXPR_NAME && same_text(value->name, expression->name)) return value;
  }
  return NULL;
}
