// The top level of op.yaml: its version, what it includes, and the names that it declares.
#include "spec/reader.h"
#include "support/file.h"
#include "support/text.h"

static const char OPERATOR_KEYS[] =
    "version description include constants define require arguments dimensions variants reference examples compare "
    "tuning_ignores former_axes";

// The declarations of an operator and of the files that it includes.
typedef struct {
  YamlEntries constants, definitions, arguments, dimensions;
  YamlList requirements;
  // What the `names` of op.yaml's own includes list: single names, and the files all of whose names count.
  YamlList listed_names;
  Strings listed_files;
} Sections;

bool is_declared(const Operator *op, const char *name) {
  return FIND_NAMED(op->names, name);
}

const char *suggest_declared(Job *job, const Operator *op, const char *name) {
  return did_you_mean(job->arena, name, NAMES_OF(job->arena, op->names));
}

void check_undeclared(Job *job, const Operator *op, const char *name, Location where) {
  const DeclaredName *earlier = FIND_NAMED(op->names, name);
  if (earlier) fail(job, where, "'%s' is already %s of this operator", name, earlier->kind);
}

void declare(Job *job, Operator *op, const char *name, Location where, const char *kind) {
  check_undeclared(job, op, name, where);
  bool is_included = where.source != op->root->where.source;
  PUSH(job->arena, op->names,
       (DeclaredName){name, kind, is_included ? real_path(job->arena, where.source->path) : NULL});
}

// An entry replaces an included one of its name, and an empty one removes it.
static void merge_section(Job *job, YamlEntries *merged, const Yaml *section) {
  YamlEntries entries = yaml_entries(job, section);
  FOR_EACH (entry, entries) {
    YamlEntry *earlier = yaml_entry(*merged, entry->key->text);
    if (entry->value->kind == YAML_NULL) {
      if (!earlier) fail(job, entry->key->where, "'%s' is empty, and no included file declares it", entry->key->text);
      merged->count--;
      memmove(earlier, earlier + 1, (merged->items + merged->count - earlier) * sizeof *earlier);
    } else if (earlier) {
      *earlier = *entry;
    } else {
      PUSH(job->arena, *merged, *entry);
    }
    check_count(job, merged->count, MOST_DECLARATIONS, "entries", entry->key->where);
  }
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
  PUSH_ALL(job->arena, sections->requirements, yaml_items(job, yaml_find(root, "require")));
  check_count(job, sections->requirements.count, MOST_DECLARATIONS, "requirements", root->where);
}

static Requirement read_requirement(Job *job, const Operator *op, const Yaml *node) {
  yaml_check_keys(job, node, "a requirement", "that else");
  const Expr *condition = read_expression(job, op, yaml_need(job, node, "that", "a requirement"));
  const Yaml *message = yaml_need(job, node, "else", "a requirement");
  return (Requirement){condition, yaml_text(job, message), yaml_text_location(message)};
}

static void share_listed_names(Job *job, Operator *op, const Sections *sections) {
  FOR_EACH (listed, sections->listed_names) {
    const char *name = yaml_name(job, *listed);
    DeclaredName *declared = FIND_NAMED(op->names, name);
    if (!declared)
      fail(job, (*listed)->where, "no included file declares '%s'%s", name, suggest_declared(job, op, name));
    declared->private_to = NULL;
  }
  FOR_EACH (declared, op->names)
    if (declared->private_to && has_text(sections->listed_files, declared->private_to)) declared->private_to = NULL;
}

const char *private_file(const Operator *op, const char *name) {
  const DeclaredName *declared = FIND_NAMED(op->names, name);
  return declared ? declared->private_to : NULL;
}

static ConstantRule *named_constant(Job *job, const Operator *op, const Yaml *node) {
  Strings names = NAMES_OF(job->arena, op->constants);
  return FIND_NAMED(op->constants, match_name(job, yaml_name(job, node), node->where, names, op->name, "constant"));
}

static void read_tuning_ignores(Job *job, Operator *op) {
  YamlList items = yaml_items(job, yaml_find(op->root, "tuning_ignores"));
  FOR_EACH (item, items)
    named_constant(job, op, *item)->tuning_ignores = true;
}

static void read_former_axes(Job *job, Operator *op) {
  YamlList items = yaml_items(job, yaml_find(op->root, "former_axes"));
  FOR_EACH (item, items)
    PUSH(job->arena, op->former_axes, yaml_name(job, *item));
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
    Definition definition = read_definition(job, op, *entry);
    declare(job, op, definition.name, definition.where, "a definition");
    PUSH(job->arena, op->definitions, definition);
  }
  if (!sections.arguments.count) fail(job, root->where, "an operator needs 'arguments'");
  read_arguments(job, op, sections.arguments, sections.dimensions);
  FOR_EACH (node, sections.requirements)
    PUSH(job->arena, op->requirements, read_requirement(job, op, *node));
  const Yaml *version = yaml_find(root, "version");
  op->version = version ? (int)yaml_integer(job, version, 1, OPERATOR_VERSION) : 1;
  share_listed_names(job, op, &sections);
  read_tuning_ignores(job, op);
  read_former_axes(job, op);
  read_shrink(job, op);
  read_variants(job, &(OperatorReader){templates, op, caller});
  return op;
}

const Operator *read_operator(Job *job, const char *folder, const char *templates, Location wanted_at) {
  return read_operator_for(job, &(OperatorReader){templates}, folder, wanted_at);
}
