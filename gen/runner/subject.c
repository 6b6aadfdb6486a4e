// Reads an operator's `examples`, and carries them and `compare` through a bundle as one YAML document.
#include "runner/subject_parts.h"
#include "spec/reader.h"
#include "support/text.h"

// Only a subject with Python functions has version 2, so that the first release can check the others.
enum { METADATA_VERSION = 2, MOST_CASES = 256 };
#define CASE_KEYS "shapes let inputs prepare timed when vary rotate floor recorded extremes"

bool is_signature_name(const BundleSpecialisation *signature, const char *name) {
  return FIND_NAMED(signature->arguments, name) || FIND_NAMED(signature->dimensions, name);
}

const char *subject_title(Arena *arena, const Subject *subject) {
  const char *label = subject->signature->label;
  return label && *label ? arena_format(arena, "%s (%s)", subject->kernel_name, label) : subject->kernel_name;
}

const char *prepare_kernel_name(Arena *arena, const Subject *subject, const Case *example_case) {
  return arena_format(arena, "%s.%zu.prepare.%s", subject->kernel_name, subject->specialisation, example_case->name);
}

const char *compare_kernel_name(Arena *arena, const Subject *subject, size_t argument) {
  size_t first = 0;
  while (subject->rules[first].launch != subject->rules[argument].launch)
    first++;
  return arena_format(arena, "%s.%zu.compare.%s", subject->kernel_name, subject->specialisation,
                      subject->signature->arguments.items[first].name);
}

// Null if the node names none.
static const PythonFunction *find_python_function(Job *job, Subject *subject, const Yaml *node) {
  PythonFunction *function = read_python_function(job, node);
  if (!function) return NULL;
  if (!FIND_NAMED(subject->python_files, function->file)) {
    if (!subject->declaration) fail(job, function->where, "the bundle lacks %s", function->file);
    const char *path = resolve_path(job, subject->declaration, function->file, function->where);
    const Source *source = read_text_file(job, path, function->where);
    PUSH(job->arena, subject->python_files, (PythonFile){function->file, source->text});
  }
  function->source = FIND_NAMED(subject->python_files, function->file)->text;
  return function;
}

// Cases

static const Yaml *inherited(const Subject *subject, const Yaml *node, const char *key) {
  const Yaml *own = yaml_find(node, key);
  return own ? own : yaml_find(subject->examples, key);
}

// The inherited entries under `key`, replaced name by name by the case's own, and then its others.
static YamlEntries merge_entries(Job *job, const Subject *subject, const Yaml *node, const char *key) {
  YamlEntries merged = {0};
  YamlEntries base = yaml_entries(job, yaml_find(subject->examples, key));
  YamlEntries own = yaml_entries(job, yaml_find(node, key));
  PUSH_ALL(job->arena, merged, base);
  FOR_EACH (entry, own) {
    check_count(job, merged.count, MOST_VARIABLES, "entries", entry->key->where);
    YamlEntry *earlier = yaml_entry(merged, entry->key->text);
    if (earlier)
      *earlier = *entry;
    else
      PUSH(job->arena, merged, *entry);
  }
  return merged;
}

static void add_variable(Job *job, Subject *subject, const char *name) {
  int index = find_name(subject->variables, name);
  bool is_distinct =
      index >= 0 && !same_text(subject->variables.items[index], name) && is_signature_name(subject->signature, name);
  if (index < 0 || is_distinct) PUSH(job->arena, subject->variables, name);
  if (subject->examples)
    check_count(job, subject->variables.count, MOST_VARIABLES, "variables", subject->examples->where);
}

// Returns the number of the node's own shapes.
static size_t collect_variables(Job *job, Subject *subject, const Yaml *node) {
  Shapes shapes = read_shapes(job, yaml_find(node, "shapes"), &subject->constants, NULL);
  FOR_EACH (shape, shapes)
    FOR_EACH (variable, *shape)
      add_variable(job, subject, variable->name);
  YamlEntries let = yaml_entries(job, yaml_find(node, "let"));
  FOR_EACH (entry, let)
    add_variable(job, subject, yaml_name(job, entry->key));
  return shapes.count;
}

static Shapes case_shapes(Job *job, const Subject *subject, const Yaml *node) {
  const Yaml *own = yaml_find(node, "shapes");
  Shapes shapes = read_shapes(job, inherited(subject, node, "shapes"), &subject->constants, &subject->variables);
  if (own) return shapes;
  shapes =
      override_shapes(job, shapes, read_shapes(job, subject->spec_shapes, &subject->constants, &subject->variables));
  // A shape's variable hides a `let` or a scalar's value of the same name, but a case that sets one itself means it.
  YamlEntries let = yaml_entries(job, yaml_find(node, "let"));
  YamlEntries inputs = yaml_entries(job, yaml_find(node, "inputs"));
  FOR_EACH (entry, inputs)
    shapes = shapes_without(job->arena, shapes, entry->key->text);
  FOR_EACH (entry, let)
    shapes = shapes_without(job->arena, shapes, entry->key->text);
  return shapes;
}

void check_argument_name(Job *job, const Subject *subject, const Yaml *key, bool results_only) {
  Strings names = {0};
  FOR_EACH (argument, subject->signature->arguments)
    if (!results_only || argument->role != TILECAST_IN) PUSH(job->arena, names, argument->name);
  if (has_text(names, yaml_text(job, key))) return;
  fail(job, key->where, "the operator has no %s '%s'%s", results_only ? "output" : "argument", key->text,
       did_you_mean(job->arena, key->text, names));
}

static void check_rotated_names(Job *job, const Subject *subject, const Yaml *rotate) {
  if (!rotate || is_word(rotate, "all")) return;
  FOR_EACH (entry, rotate->entries)
    check_argument_name(job, subject, entry->key, false);
  YamlList items = rotate->kind == YAML_MAP ? (YamlList){0} : yaml_items(job, rotate);
  FOR_EACH (item, items)
    check_argument_name(job, subject, *item, false);
}

static Case read_case(Job *job, Subject *subject, const char *name, Location where, const Yaml *node) {
  const Yaml *timed = inherited(subject, node, "timed");
  const Yaml *extremes = inherited(subject, node, "extremes");
  Case result = {
      .name = name,
      .where = where,
      .timed = timed && yaml_bool(job, timed),
      .extremes = !extremes || yaml_bool(job, extremes),
      .shapes = case_shapes(job, subject, node),
      .let = merge_entries(job, subject, node, "let"),
      .inputs = merge_entries(job, subject, node, "inputs"),
      .when = inherited(subject, node, "when"),
      .prepare = inherited(subject, node, "prepare"),
      .vary = inherited(subject, node, "vary"),
      .rotate = inherited(subject, node, "rotate"),
      .floor = inherited(subject, node, "floor"),
      .recorded = inherited(subject, node, "recorded"),
  };
  if (result.recorded) {
    yaml_text(job, result.recorded);
    if (result.inputs.count || result.let.count || result.prepare || yaml_find(node, "shapes"))
      fail(job, result.recorded->where, "a recorded case takes no 'shapes', 'let', 'inputs' or 'prepare'");
    result.shapes = read_shapes(job, NULL, &subject->constants, NULL);
  }
  YamlList steps = yaml_items(job, result.prepare);
  FOR_EACH (step, steps) {
    result.python_preparer = find_python_function(job, subject, *step);
    if (result.python_preparer && steps.count > 1)
      fail(job, (*step)->where, "'prepare' has either one Python function or launches");
  }
  FOR_EACH (entry, result.inputs)
    check_argument_name(job, subject, entry->key, false);
  check_rotated_names(job, subject, result.rotate);
  YamlList varied = yaml_items(job, result.vary);
  FOR_EACH (item, varied) {
    const char *variable = yaml_name(job, *item);
    PUSH(job->arena, result.varied,
         match_name(job, variable, (*item)->where, subject->variables, "this kernel", "variable"));
  }
  return result;
}

static void read_cases(Job *job, Subject *subject) {
  if (subject->examples) yaml_check_keys(job, subject->examples, "examples", CASE_KEYS " cases shrink");
  YamlEntries cases = yaml_entries(job, yaml_find(subject->examples, "cases"));
  FOR_EACH (dimension, subject->signature->dimensions)
    add_variable(job, subject, dimension->name);
  FOR_EACH (argument, subject->signature->arguments)
    if (argument->kind == TILECAST_INTEGER) add_variable(job, subject, argument->name);
  collect_variables(job, subject, subject->examples);
  size_t own_shapes = 0, shapes = 0;
  FOR_EACH (entry, cases) {
    check_count(job, cases.count, MOST_CASES, "cases", entry->key->where);
    if (entry->value->kind != YAML_NULL) yaml_check_keys(job, entry->value, "a case", CASE_KEYS);
    own_shapes += collect_variables(job, subject, entry->value);
    check_count(job, own_shapes, MOST_SHAPES, "shapes", entry->key->where);
  }
  FOR_EACH (entry, cases) {
    Case read = read_case(job, subject, yaml_name(job, entry->key), entry->key->where, entry->value);
    shapes += read.shapes.count;
    check_count(job, shapes, MOST_SHAPES, "shapes", entry->key->where);
    PUSH(job->arena, subject->cases, read);
  }
  if (cases.count) return;
  Case only = read_case(job, subject, "default", subject->examples ? subject->examples->where : NOWHERE, NULL);
  only.timed = true;
  PUSH(job->arena, subject->cases, only);
}

void read_examples(Job *job, Subject *subject) {
  subject->python_reference = find_python_function(job, subject, subject->reference);
  read_cases(job, subject);
  read_rules(job, subject);
}

// Metadata

// In the order of ConstantKind.
#define CONSTANT_KINDS "none bool integer float string dtype"

// As [KIND, VALUE], since the text alone does not tell a string from a dtype or 1.0 from 1.
static void encode_constant(Text *text, const char *name, Constant constant) {
  Arena *arena = text->arena;
  const char *kind = split_text(arena, CONSTANT_KINDS, " ").items[constant.kind];
  const char *value = constant_text(arena, constant);
  if (constant.kind == CONSTANT_STRING) value = yaml_quote(arena, value);
  text_format(text, "  %s: [%s, %s]\n", yaml_quote(arena, name), kind, value);
}

static Constant decode_constant(Job *job, const Yaml *node) {
  if (node->items.count != 2) fail(job, node->where, "a constant is [KIND, VALUE]");
  ConstantKind kind = yaml_choice(job, node->items.items[0], CONSTANT_KINDS);
  return yaml_constant(job, node->items.items[1], kind);
}

Blob encode_subject(Arena *arena, const Subject *subject) {
  Text text = {arena};
  text_format(&text, "version: %d\nconstants:\n", subject->python_files.count ? METADATA_VERSION : 1);
  FOR_EACH (symbol, subject->constants.symbols)
    encode_constant(&text, symbol->name, symbol->constant);
  if (subject->examples) text_format(&text, "examples: %s\n", yaml_format(arena, subject->examples));
  if (subject->compare) text_format(&text, "compare: %s\n", yaml_format(arena, subject->compare));
  if (subject->spec_shapes) text_format(&text, "shapes: %s\n", yaml_format(arena, subject->spec_shapes));
  if (subject->reference) text_format(&text, "reference: %s\n", yaml_format(arena, subject->reference));
  if (subject->python_files.count) text_append(&text, "python:\n");
  FOR_EACH (file, subject->python_files)
    text_format(&text, "  - [%s, %s]\n", yaml_quote(arena, file->name), yaml_quote(arena, file->text));
  bool has_files = subject->python_files.count;
  FOR_EACH (example_case, subject->cases)
    has_files |= example_case->recorded != NULL;
  if (has_files) text_format(&text, "op: %s\n", yaml_quote(arena, subject->op));
  return (Blob){text.data, text.size};
}

Subject *decode_subject(Job *job, const BundleKernel *kernel, size_t specialisation) {
  Subject *subject =
      NEW_WITH(job->arena, Subject, kernel->name, specialisation, &kernel->specialisations.items[specialisation]);
  Blob blob = subject->signature->metadata;
  Source *source = NEW_WITH(job->arena, Source, arena_format(job->arena, "<the examples of %s>", kernel->name),
                            blob.size ? blob.data : "", blob.size);
  const Yaml *root = yaml_parse(job, source);
  check_version(job, root, METADATA_VERSION);
  YamlEntries constants = yaml_entries(job, yaml_find(root, "constants"));
  FOR_EACH (entry, constants)
    define_constant(job->arena, &subject->constants, entry->key->text, decode_constant(job, entry->value));
  subject->examples = yaml_find(root, "examples");
  subject->compare = yaml_find(root, "compare");
  subject->spec_shapes = yaml_find(root, "shapes");
  subject->op = yaml_find(root, "op") ? yaml_text(job, yaml_find(root, "op")) : ".";
  subject->folder = ".";
  subject->reference = yaml_find(root, "reference");
  YamlList files = yaml_items(job, yaml_find(root, "python"));
  FOR_EACH (file, files) {
    YamlList parts = (*file)->items;
    if (parts.count != 2) fail(job, (*file)->where, "a Python file is [NAME, TEXT]");
    PUSH(job->arena, subject->python_files,
         (PythonFile){yaml_text(job, parts.items[0]), yaml_text(job, parts.items[1])});
  }
  read_examples(job, subject);
  return subject;
}
