// The top level of op.yaml: its version, what it includes, and the names that it declares.
#include "spec/reader.h"
#include "support/file.h"
#include "support/text.h"

static const char OPERATOR_KEYS[] =
    "version description include constants define require arguments dimensions variants reference examples compare "
    "tuning_ignores";

// The declarations of an operator and of the files that it includes.
typedef struct {
  YamlEntries constants, definitions, arguments, dimensions;
  YamlList requirements;
  // What the `names` of op.yaml's own includes list: single names, and the files all of whose names count.
  YamlList listed_names;
  Strings listed_files;
} Sections;

// What the name is, or null.
static const char *declared_as(const Operator *op, const char *name) {
  if (FIND_NAMED(op->constants, name)) return "a constant";
  if (FIND_NAMED(op->definitions, name)) return "a definition";
  if (FIND_NAMED(op->arguments, name)) return "an argument";
  return FIND_NAMED(op->dimensions, name) ? "a dimension" : NULL;
}

bool is_declared(const Operator *op, const char *name) {
  return declared_as(op, name) != NULL;
}

Strings declared_names(Arena *arena, const Operator *op) {
  Strings names = NAMES_OF(arena, op->constants);
  FOR_EACH (each, op->definitions)
    PUSH(arena, names, each->name);
  FOR_EACH (each, op->arguments)
    PUSH(arena, names, each->name);
  FOR_EACH (each, op->dimensions)
    PUSH(arena, names, each->name);
  return names;
}

const char *new_name(Job *job, const Operator *op, const Yaml *key) {
  const char *name = yaml_name(job, key);
  const char *kind = declared_as(op, name);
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
  FOR_EACH (entry, entries)
    merge_entry(job, merged, *entry);
}

static void gather_sections(Job *job, Operator *op, Sections *sections, const Yaml *root);

// An entry of `include` is FILE or {file: FILE, names: NAMES}. A file counts once, however often it is included.
static void gather_include(Job *job, Operator *op, Sections *sections, const Yaml *node) {
  enum { MOST_FILES = 16 };
  const Yaml *file = node;
  if (node->kind == YAML_MAP) {
    yaml_check_keys(job, node, "an include", "file names");
    file = yaml_need(job, node, "file", "an include");
  }
  const char *path = resolve_path(job, op, yaml_text(job, file), file->where);
  size_t first_new = op->files.count;
  if (!has_text(op->files, path)) {
    if (!is_file(path)) fail(job, file->where, "there is no file %s to include", path);
    check_count(job, op->files.count, MOST_FILES, "included files", file->where);
    gather_sections(job, op, sections, yaml_read(job, path, file->where));
  }

  // What an included file lists is for its own kernels.
  if (node->where.source != op->root->where.source) return;
  const Yaml *names = yaml_find(node, "names");
  if (is_word(names, "all")) {
    PUSH(job->arena, sections->listed_files, path);
    for (size_t i = first_new; i < op->files.count; i++)
      PUSH(job->arena, sections->listed_files, op->files.items[i]);
    return;
  }
  PUSH_ALL(job->arena, sections->listed_names, yaml_items(job, names));
  check_count(job, sections->listed_names.count, MOST_DECLARATIONS, "names", node->where);
}

static void gather_sections(Job *job, Operator *op, Sections *sections, const Yaml *root) {
  check_version(job, root, OPERATOR_VERSION);
  yaml_check_keys(job, root, "an operator", OPERATOR_KEYS);
  PUSH(job->arena, op->files, real_path(job->arena, root->where.source->path));
  YamlList includes = yaml_items(job, yaml_find(root, "include"));
  FOR_EACH (node, includes)
    gather_include(job, op, sections, *node);
  merge_section(job, &sections->constants, yaml_find(root, "constants"));
  merge_section(job, &sections->definitions, yaml_find(root, "define"));
  merge_section(job, &sections->arguments, yaml_find(root, "arguments"));
  merge_section(job, &sections->dimensions, yaml_find(root, "dimensions"));
  YamlList requirements = yaml_items(job, yaml_find(root, "require"));
  PUSH_ALL(job->arena, sections->requirements, requirements);
  check_count(job, sections->requirements.count, MOST_DECLARATIONS, "requirements", root->where);
}

static Requirement read_requirement(Job *job, const Operator *op, const Yaml *node) {
  yaml_check_keys(job, node, "a requirement", "that else");
  const Expr *condition = read_expression(job, op, yaml_need(job, node, "that", "a requirement"));
  const Yaml *message = yaml_need(job, node, "else", "a requirement");
  return (Requirement){condition, yaml_text(job, message), yaml_text_location(message)};
}

static void note_if_included(Job *job, Operator *op, const Sections *sections, const char *name, Location where) {
  if (where.source == op->root->where.source) return;
  IncludedName included = {name, real_path(job->arena, where.source->path)};
  included.is_listed = has_text(sections->listed_files, included.file);
  FOR_EACH (listed, sections->listed_names)
    included.is_listed |= same_text((*listed)->text, name);
  PUSH(job->arena, op->included_names, included);
}

static void note_included_names(Job *job, Operator *op, const Sections *sections) {
  FOR_EACH (listed, sections->listed_names) {
    const char *name = yaml_name(job, *listed);
    if (!is_declared(op, name))
      fail(job, (*listed)->where, "no included file declares '%s'%s", name,
           did_you_mean(job->arena, name, declared_names(job->arena, op)));
  }
  FOR_EACH (each, op->constants)
    note_if_included(job, op, sections, each->name, each->where);
  FOR_EACH (each, op->definitions)
    note_if_included(job, op, sections, each->name, each->where);
  FOR_EACH (each, op->arguments)
    note_if_included(job, op, sections, each->name, each->where);
  FOR_EACH (each, op->dimensions)
    note_if_included(job, op, sections, each->name, each->where);
}

const IncludedName *find_unlisted_name(const Operator *op, const char *name) {
  const IncludedName *included = FIND_NAMED(op->included_names, name);
  return included && !included->is_listed ? included : NULL;
}

static ConstantRule *named_constant(Job *job, const Operator *op, const Yaml *node) {
  Strings names = NAMES_OF(job->arena, op->constants);
  const char *name = yaml_name(job, node);
  int index = find_name(names, name);
  if (index < 0 || !op->constants.count)
    fail(job, node->where, "there is no constant '%s'%s", name, did_you_mean(job->arena, name, names));
  return &op->constants.items[index];
}

static void read_tuning_ignores(Job *job, Operator *op) {
  YamlList items = yaml_items(job, yaml_find(op->root, "tuning_ignores"));
  FOR_EACH (item, items)
    named_constant(job, op, *item)->tuning_ignores = true;
}

static void read_shrink(Job *job, Operator *op) {
  YamlEntries entries = yaml_entries(job, yaml_find(op->examples, "shrink"));
  FOR_EACH (entry, entries)
    named_constant(job, op, entry->key)->shrunk = read_expression(job, op, entry->value);
}

const Operator *read_operator_for(Job *job, const OperatorReader *caller, const char *folder, Location wanted_at) {
  const char *templates = caller->templates;
  const Yaml *root = yaml_read(job, path_join(job->arena, folder, "op.yaml"), wanted_at);
  const char *name = path_name(real_path(job->arena, folder));
  Operator *op =
      NEW_WITH(job->arena, Operator, name, templates, root, yaml_find(root, "examples"), yaml_find(root, "compare"));
  op->aliases = template_aliases(job, templates);
  Sections sections = {0};
  gather_sections(job, op, &sections, root);
  FOR_EACH (entry, sections.constants)
    read_constant_rule(job, op, *entry);
  FOR_EACH (entry, sections.definitions) {
    Definition definition = {new_name(job, op, entry->key), entry->key->where, read_expression(job, op, entry->value)};
    PUSH(job->arena, op->definitions, definition);
  }
  if (!sections.arguments.count) fail(job, root->where, "an operator needs 'arguments'");
  read_arguments(job, op, sections.arguments, sections.dimensions);
  FOR_EACH (node, sections.requirements)
    PUSH(job->arena, op->requirements, read_requirement(job, op, *node));
  const Yaml *version = yaml_find(root, "version");
  op->version = version ? (int)yaml_integer(job, version, 1, OPERATOR_VERSION) : 1;
  note_included_names(job, op, &sections);
  read_tuning_ignores(job, op);
  read_shrink(job, op);
  read_variants(job, &(OperatorReader){templates, op, caller});
  return op;
}

const Operator *read_operator(Job *job, const char *folder, const char *templates, Location wanted_at) {
  return read_operator_for(job, &(OperatorReader){templates}, folder, wanted_at);
}
