// The top level of op.yaml: its version, what it includes, and the names that it declares.
#include "spec/reader.h"
#include "support/file.h"
#include "support/text.h"

static const char OPERATOR_KEYS[] =
    "version description include constants define require arguments dimensions variants reference examples compare";

// The declarations of an operator and of the files that it includes.
typedef struct {
  YamlEntries constants, definitions, arguments, dimensions;
  YamlList requirements;
} Sections;

const ConstantRule *find_constant_rule(const Operator *op, const char *name) {
  FOR_EACH (rule, op->constants) {
    if (same_text(rule->name, name)) return rule;
  }
  return NULL;
}

// What the name is, or null.
static const char *declared_as(const Operator *op, const char *name) {
  if (find_constant_rule(op, name)) return "a constant";
  FOR_EACH (each, op->definitions) {
    if (same_text(each->name, name)) return "a definition";
  }
  FOR_EACH (each, op->arguments) {
    if (same_text(each->name, name)) return "an argument";
  }
  FOR_EACH (each, op->dimensions) {
    if (same_text(each->name, name)) return "a dimension";
  }
  return NULL;
}

bool is_declared(const Operator *op, const char *name) {
  return declared_as(op, name) != NULL;
}

Strings declared_names(Arena *arena, const Operator *op) {
  Strings names = {0};
  FOR_EACH (each, op->constants) PUSH(arena, names, each->name);
  FOR_EACH (each, op->definitions) PUSH(arena, names, each->name);
  FOR_EACH (each, op->arguments) PUSH(arena, names, each->name);
  FOR_EACH (each, op->dimensions) PUSH(arena, names, each->name);
  return names;
}

const char *new_name(Job *job, const Operator *op, const Yaml *key) {
  const char *name = yaml_name(job, key), *kind = declared_as(op, name);
  if (kind) fail(job, key->where, "'%s' is already %s of this operator", name, kind);
  return name;
}

static void merge_entry(Job *job, YamlEntries *merged, YamlEntry entry) {
  for (size_t i = 0; i < merged->count; i++) {
    if (!same_text(merged->items[i].key->text, entry.key->text)) continue;
    if (entry.value->kind != YAML_NULL)
      merged->items[i] = entry;
    else
      memmove(&merged->items[i], &merged->items[i + 1], (--merged->count - i) * sizeof entry);
    return;
  }
  if (entry.value->kind == YAML_NULL)
    fail(job, entry.key->where, "'%s' is empty, and no included file declares it", entry.key->text);
  PUSH(job->arena, *merged, entry);
  check_count(job, merged->count, MOST_DECLARATIONS, "entries", entry.key->where);
}

static void merge_section(Job *job, YamlEntries *merged, const Yaml *section) {
  YamlEntries entries = yaml_entries(job, section);
  FOR_EACH (entry, entries) merge_entry(job, merged, *entry);
}

static bool was_read(const Operator *op, const char *path) {
  FOR_EACH (file, op->files) {
    if (same_text(*file, path)) return true;
  }
  return false;
}

// A file counts once, however often it is included.
static void gather_sections(Job *job, Operator *op, Sections *sections, const Yaml *root) {
  enum { MOST_FILES = 16 };
  check_version(job, root, OPERATOR_VERSION);
  yaml_check_keys(job, root, "an operator", OPERATOR_KEYS);
  PUSH(job->arena, op->files, real_path(job->arena, root->where.source->path));
  YamlList includes = yaml_items(job, yaml_find(root, "include"));
  FOR_EACH (node, includes) {
    const char *path = resolve_path(job, op, yaml_text(job, *node), (*node)->where);
    if (was_read(op, path)) continue;
    if (!is_file(path)) fail(job, (*node)->where, "there is no file %s to include", path);
    check_count(job, op->files.count, MOST_FILES, "included files", (*node)->where);
    gather_sections(job, op, sections, yaml_read(job, path, (*node)->where));
  }
  merge_section(job, &sections->constants, yaml_find(root, "constants"));
  merge_section(job, &sections->definitions, yaml_find(root, "define"));
  merge_section(job, &sections->arguments, yaml_find(root, "arguments"));
  merge_section(job, &sections->dimensions, yaml_find(root, "dimensions"));
  YamlList requirements = yaml_items(job, yaml_find(root, "require"));
  FOR_EACH (node, requirements) PUSH(job->arena, sections->requirements, *node);
  check_count(job, sections->requirements.count, MOST_DECLARATIONS, "requirements", root->where);
}

static Requirement read_requirement(Job *job, const Operator *op, const Yaml *node) {
  yaml_check_keys(job, node, "a requirement", "that else");
  const Expr *condition = read_expression(job, op, yaml_need(job, node, "that", "a requirement"));
  const Yaml *message = yaml_need(job, node, "else", "a requirement");
  return (Requirement){condition, yaml_text(job, message), yaml_text_location(message)};
}

static const Operator *parse_operator(Job *job, const Yaml *root, const char *name, const char *templates) {
  Operator *op = NEW(job->arena, Operator);
  *op = (Operator){name, templates, root, yaml_find(root, "examples"), yaml_find(root, "compare")};
  op->aliases = template_aliases(job, templates);
  Sections sections = {0};
  gather_sections(job, op, &sections, root);
  FOR_EACH (entry, sections.constants) read_constant_rule(job, op, *entry);
  FOR_EACH (entry, sections.definitions) {
    Definition definition = {new_name(job, op, entry->key), entry->key->where, read_expression(job, op, entry->value)};
    PUSH(job->arena, op->definitions, definition);
  }
  if (!sections.arguments.count) fail(job, root->where, "an operator needs 'arguments'");
  read_arguments(job, op, sections.arguments, sections.dimensions);
  FOR_EACH (node, sections.requirements) PUSH(job->arena, op->requirements, read_requirement(job, op, *node));
  read_variants(job, op);
  return op;
}

const Operator *read_operator(Job *job, const char *folder, const char *templates, Location wanted_at) {
  const Yaml *root = yaml_read(job, path_join(job->arena, folder, "op.yaml"), wanted_at);
  return parse_operator(job, root, path_name(real_path(job->arena, folder)), templates);
}
