// An operator's variants: guards, sweeps, workspace and launches. calls.c reads the steps that are calls.
#include "common/tensor_map.h"
#include "spec/reader.h"
#include "support/text.h"

#include <ctype.h>

static const char VARIANT_KEYS[] = "name when launch workspace sweep constraints define each description";
static const char REFERENCE_KEYS[] = "torch numpy when launch workspace sweep constraints define each description";

void read_view_layout(Job *job, const Operator *op, const Yaml *node, LaunchValue *view) {
  view->shape = read_expressions(job, op, yaml_find(node, "shape"));
  view->strides = read_expressions(job, op, yaml_find(node, "strides"));
  check_count(job, view->shape.count, TILECAST_MAX_RANK, "dimensions", view->where);
  if (view->strides.count && view->strides.count != view->shape.count)
    fail(job, view->where, "'%s' has %zu sizes but %zu strides; they need a 'shape' with as many sizes", view->name,
         view->shape.count, view->strides.count);
}

static LaunchValue read_view(Job *job, const Operator *op, YamlEntry entry) {
  const Yaml *node = entry.value;
  const Yaml *map = yaml_find(node, "tensor_map");
  const char *what = map ? "a tensor map" : "a tensor under 'args'";
  yaml_check_keys(job, node, what, map ? "tensor_map box dtype shape strides" : "tensor dtype shape strides");
  LaunchValue view = {yaml_name(job, entry.key), entry.key->where, PARAMETER_VALUE, .is_view = true};
  view.value = read_expression(job, op, map ? map : yaml_find(node, "tensor"));
  view.dtype = read_dtype_expression(job, op, yaml_find(node, "dtype"));
  read_view_layout(job, op, node, &view);
  if (!map) return view;
  view.box = read_expressions(job, op, yaml_need(job, node, "box", what));
  if (!view.box.count || view.box.count > TENSOR_MAP_MAX_RANK)
    fail(job, view.where, "a tensor map's box has 1 to %d sizes", TENSOR_MAP_MAX_RANK);
  return view;
}

static LaunchValue read_launch_value(Job *job, const Operator *op, YamlEntry entry) {
  static const char *const KEYS[] = {[PARAMETER_VALUE] = "value",
                                     [PARAMETER_COLUMN] = "column",
                                     [PARAMETER_PREFIX] = "prefix",
                                     [PARAMETER_CHUNK_PREFIX] = "chunk_prefix"};
  LaunchValue result = {yaml_name(job, entry.key), entry.key->where, PARAMETER_VALUE};
  const Yaml *node = entry.value;
  if (node->kind != YAML_MAP) {
    result.value = read_expression(job, op, node);
    return result;
  }
  if (yaml_find(node, "tensor") || yaml_find(node, "tensor_map")) return read_view(job, op, entry);
  yaml_check_keys(job, node, "an entry of 'args'", "value column prefix chunk_prefix tensor tensor_map dtype");
  int given = 0;
  for (ParameterKind kind = 0; kind < COUNT_OF(KEYS); kind++) {
    if (!KEYS[kind] || !yaml_find(node, KEYS[kind])) continue;
    given++;
    result.kind = kind;
    result.value = read_key(job, op, node, KEYS[kind]);
  }
  if (given != 1)
    fail(job, node->where, "'%s' needs exactly one of value, column, prefix and chunk_prefix", result.name);
  result.dtype = read_dtype_expression(job, op, yaml_find(node, "dtype"));
  return result;
}

// The file of FILE:FUNCTION.
static const char *split_function(Job *job, const Yaml *node, const char **function) {
  const char *text = yaml_text(job, node);
  const char *colon = strrchr(text, ':');
  if (!colon || colon == text || !colon[1]) fail(job, node->where, "expected FILE:FUNCTION, not '%s'", text);
  *function = colon + 1;
  return arena_substring(job->arena, text, (size_t)(colon - text));
}

static void read_kernel_reference(Job *job, const Operator *op, Launch *launch, const Yaml *node) {
  launch->where = node->where;
  launch->path = resolve_path(job, op, split_function(job, node, &launch->function), node->where);
}

PythonFunction *read_python_function(Job *job, const Yaml *node) {
  const Yaml *python = yaml_find(node, "python");
  if (python) fail(job, python->where, "name the function's library in place of 'python': 'torch' or 'numpy'");
  const char *library = yaml_find(node, "torch") ? "torch" : "numpy";
  const Yaml *named = yaml_find(node, library);
  if (!named) return NULL;
  yaml_check_keys(job, node, "a Python function", arena_format(job->arena, "%s description", library));
  PythonFunction *function = NEW_WITH(job->arena, PythonFunction, library, .where = named->where);
  function->file = split_function(job, named, &function->name);
  return function;
}

static void read_tables(Job *job, const Operator *op, Launch *launch, const Yaml *node) {
  enum { MOST_CHUNK_SIZES = 16 };
  launch->list = read_key(job, op, node, "list");
  launch->chunks = read_expressions(job, op, yaml_find(node, "chunk"));
  if (!launch->list != !launch->chunks.count)
    fail(job, node->where, "a launch has both 'list' and 'chunk', or neither");
  check_count(job, launch->chunks.count, MOST_CHUNK_SIZES, "chunk sizes", node->where);
  FOR_EACH (value, launch->values) {
    if (launch->list && (value->box.count || value->shape.count))
      fail(job, value->where, "'%s' has a box or a shape of its own, which a launch over a list cannot pass",
           value->name);
    if (value->kind != PARAMETER_VALUE && !launch->list)
      fail(job, value->where, "'%s' is a table, so its launch needs 'list' and 'chunk'", value->name);
  }
}

Launch read_launch(Job *job, const Operator *op, const Yaml *node, const char *more_keys) {
  yaml_check_keys(job, node, "a launch",
                  arena_format(job->arena,
                               "kernel grid when args num_warps num_stages cluster min_blocks "
                               "max_registers dependent fuse list chunk %s",
                               more_keys));
  Launch launch = {
      .when = read_key(job, op, node, "when"),
      .num_warps = read_key(job, op, node, "num_warps"),
      .num_stages = read_key(job, op, node, "num_stages"),
      .cluster = read_key(job, op, node, "cluster"),
      .min_blocks = read_key(job, op, node, "min_blocks"),
      .max_registers = read_key(job, op, node, "max_registers"),
      .dependent = read_key(job, op, node, "dependent"),
      .fuse = read_key(job, op, node, "fuse"),
  };
  read_kernel_reference(job, op, &launch, yaml_need(job, node, "kernel", "a launch"));
  const Yaml *grid = yaml_need(job, node, "grid", "a launch");
  Exprs sizes = read_expressions(job, op, grid);
  if (!sizes.count || sizes.count > COUNT_OF(launch.grid)) fail(job, grid->where, "a grid has one to three sizes");
  memcpy(launch.grid, sizes.items, sizes.count * sizeof *sizes.items);
  YamlEntries values = yaml_entries(job, yaml_find(node, "args"));
  check_count(job, values.count, MOST_DECLARATIONS, "args", node->where);
  FOR_EACH (entry, values)
    PUSH(job->arena, launch.values, read_launch_value(job, op, *entry));
  read_tables(job, op, &launch, node);
  return launch;
}

SweepAxes read_sweep(Job *job, const Yaml *node) {
  enum { MOST_AXES = 32 };
  YamlEntries entries = yaml_entries(job, node);
  SweepAxes axes = {0};
  FOR_EACH (entry, entries) {
    if (entry->value->kind == YAML_NULL) continue;
    SweepAxis axis = {yaml_name(job, entry->key), entry->key->where};
    YamlList values = yaml_items(job, entry->value);
    if (!values.count) fail(job, axis.where, "'%s' needs at least one value", axis.name);
    check_count(job, values.count, MOST_COMBINATIONS, "values", axis.where);
    FOR_EACH (value, values)
      PUSH(job->arena, axis.values, yaml_expression(job, *value));
    PUSH(job->arena, axes, axis);
    check_count(job, axes.count, MOST_AXES, "axes", axis.where);
  }
  return axes;
}

// A variant's own names may hide neither the operator's nor each other.
static void check_local_name(Job *job, const Operator *op, Strings *taken, const char *name, Location where) {
  check_undeclared(job, op, name, where);
  if (!push_unique(job->arena, taken, name)) fail(job, where, "this variant already has the name '%s'", name);
  check_count(job, taken->count, MOST_DECLARATIONS, "names in a variant", where);
}

static void check_local_names(Job *job, const Operator *op, const Variant *variant, SweepAxes repeats) {
  Strings taken = {0};
  FOR_EACH (axis, repeats)
    check_local_name(job, op, &taken, axis->name, axis->where);
  FOR_EACH (axis, variant->sweep)
    check_local_name(job, op, &taken, axis->name, axis->where);
  FOR_EACH (each, variant->definitions)
    check_local_name(job, op, &taken, each->name, each->where);
  FOR_EACH (piece, variant->workspace)
    check_local_name(job, op, &taken, piece->name, piece->where);
}

static WorkspacePiece read_piece(Job *job, const Operator *op, YamlEntry entry) {
  static const char WHAT[] = "a workspace piece";
  yaml_check_keys(job, entry.value, WHAT, "dtype shape description");
  WorkspacePiece piece = {yaml_name(job, entry.key), entry.key->where};
  piece.dtype = read_dtype_expression(job, op, yaml_need(job, entry.value, "dtype", WHAT));
  piece.shape = read_expressions(job, op, yaml_need(job, entry.value, "shape", WHAT));
  check_count(job, piece.shape.count, TILECAST_MAX_RANK, "dimensions", piece.where);
  return piece;
}

static Launches read_steps(Job *job, OperatorReader *reader, const Yaml *variant, const char *what) {
  enum { MOST_LAUNCHES = 64 };
  YamlList nodes = yaml_items(job, yaml_need(job, variant, "launch", what));
  if (!nodes.count) fail(job, variant->where, "%s needs at least one launch", what);
  check_count(job, nodes.count, MOST_LAUNCHES, "launches", variant->where);
  Launches steps = {0};
  size_t calls = 0;
  FOR_EACH (node, nodes) {
    Launch step = yaml_find(*node, "call") ? read_call(job, reader, *node) : read_launch(job, reader->op, *node, "");
    PUSH(job->arena, steps, step);
    if (step.call) calls += 1 + step.call->op->most_calls;
    check_count(job, calls, MOST_CALLEES, "calls, with those of its callees,", step.where);
  }
  if (calls > reader->op->most_calls) reader->op->most_calls = calls;
  return steps;
}

// An expression's letters and digits, for a variant's name.
static const char *name_suffix(Arena *arena, const Expr *value) {
  Text suffix = {arena};
  for (const char *each = expression_text(arena, value); *each; each++)
    if (isalnum((unsigned char)*each) || *each == '_') text_format(&suffix, "%c", tolower((unsigned char)*each));
  return text_string(&suffix);
}

// Adds a copy of the variant for each combination of the axes from `first` on.
static void add_repeats(Job *job, Operator *op, Variant variant, SweepAxes repeats, size_t first) {
  if (first == repeats.count) {
    const Variant *earlier = FIND_NAMED(op->variants, variant.name);
    if (earlier)
      fail(job, variant.where, "there is already a variant named '%s', on line %d", variant.name, earlier->where.line);
    PUSH(job->arena, op->variants, variant);
    check_count(job, op->variants.count, MOST_DECLARATIONS, "variants", variant.where);
    return;
  }
  const SweepAxis *axis = &repeats.items[first];
  FOR_EACH (value, axis->values) {
    Variant copy = variant;
    copy.name = arena_format(job->arena, "%s_%s", variant.name, name_suffix(job->arena, *value));
    copy.definitions.capacity = copy.definitions.count; // So that it grows into storage of its own.
    PUSH(job->arena, copy.definitions, (Definition){axis->name, axis->where, *value});
    add_repeats(job, op, copy, repeats, first + 1);
  }
}

static void add_variant(Job *job, OperatorReader *reader, const Yaml *node, bool reference) {
  const Operator *op = reader->op;
  Arena *arena = job->arena;
  const char *what = reference ? "the reference" : "a variant";
  yaml_check_keys(job, node, what, reference ? REFERENCE_KEYS : VARIANT_KEYS);
  const Yaml *name = reference ? NULL : yaml_need(job, node, "name", what);
  const Yaml *guard = yaml_find(node, "when");
  Variant variant = {name ? yaml_name(job, name) : "reference", name ? name->where : node->where, reference};
  variant.guard = read_expression(job, op, guard);
  variant.guard_text = guard ? join_text(arena, split_text(arena, guard->text, " \n"), " ") : NULL;
  variant.sweep = read_sweep(job, yaml_find(node, "sweep"));
  variant.constraints = read_expressions(job, op, yaml_find(node, "constraints"));
  YamlEntries definitions = yaml_entries(job, yaml_find(node, "define"));
  FOR_EACH (entry, definitions)
    PUSH(arena, variant.definitions, read_definition(job, op, *entry));
  YamlEntries pieces = yaml_entries(job, yaml_find(node, "workspace"));
  check_count(job, pieces.count, MOST_WORKSPACE_PIECES, "workspace pieces", node->where);
  FOR_EACH (entry, pieces)
    PUSH(arena, variant.workspace, read_piece(job, op, *entry));
  variant.launches = read_steps(job, reader, node, what);
  SweepAxes repeats = read_sweep(job, yaml_find(node, "each"));
  check_local_names(job, op, &variant, repeats);
  add_repeats(job, reader->op, variant, repeats, 0);
}

void read_variants(Job *job, OperatorReader *reader) {
  Operator *op = reader->op;
  YamlList variants = yaml_items(job, yaml_find(op->root, "variants"));
  FOR_EACH (node, variants)
    add_variant(job, reader, *node, false);
  const Yaml *reference = yaml_need(job, op->root, "reference", "an operator");
  if (!read_python_function(job, reference)) {
    add_variant(job, reader, reference, true);
    return;
  }
  op->python_reference = reference;
  if (!variants.count)
    fail(job, reference->where, "a Python reference serves no call, so the operator needs 'variants'");
  const Variant *namesake = FIND_NAMED(op->variants, "reference");
  if (namesake) fail(job, namesake->where, "the name 'reference' belongs to the operator's reference");
}
