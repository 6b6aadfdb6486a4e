// Reads a model spec, and checks each kernel's values against its operator.
#include "spec/spec.h"

#include "spec/reader.h"
#include "support/file.h"
#include "support/text.h"

#include <strings.h>

static Definition read_scalar_default(Job *job, const Argument *argument, const Yaml *node) {
  if (node->kind == YAML_LIST)
    fail(job, node->where, "%s is a scalar argument: it has one default here, and each call may pass another value",
         argument->name);
  ConstantKind kind = argument->dtype->constant.dtype == DTYPE_BOOL ? CONSTANT_BOOL : CONSTANT_INTEGER;
  if (argument->kind == TILECAST_REAL) kind = CONSTANT_FLOAT;
  return (Definition){argument->name, node->where,
                      constant_expression(job, yaml_constant(job, node, kind), node->where)};
}

static void read_with(Job *job, SpecKernel *kernel, const Yaml *with) {
  const Operator *op = kernel->op;
  Strings names = NAMES_OF(job->arena, op->constants);
  FOR_EACH (argument, op->arguments)
    if (is_scalar_kind(argument->kind)) PUSH(job->arena, names, argument->name);
  Strings seen = {0};
  YamlEntries entries = yaml_entries(job, with);
  FOR_EACH (entry, entries) {
    const Yaml *key = entry->key, *value = entry->value;
    const char *name = match_name(job, key->text, key->where, names, op->name, "constant or scalar");
    if (!push_unique(job->arena, &seen, name)) fail(job, key->where, "duplicate key '%s'", key->text);
    if (value->kind == YAML_NULL) continue;
    const ConstantRule *rule = FIND_NAMED(op->constants, name);
    if (rule)
      *FIND_NAMED(kernel->constants, name) = (ValueList){name, read_constant_list(job, rule, value), value->where};
    else
      PUSH(job->arena, kernel->scalars, read_scalar_default(job, FIND_NAMED(op->arguments, name), value));
  }
}

static void require_constants(Job *job, const SpecKernel *kernel) {
  Strings missing = {0};
  FOR_EACH (rule, kernel->op->constants)
    if (!rule->derived && !FIND_NAMED(kernel->constants, rule->name)->values.count)
      PUSH(job->arena, missing, rule->name);
  if (missing.count)
    fail(job, kernel->where, "kernel '%s' needs %s under 'with'", kernel->name, join_text(job->arena, missing, ", "));
}

// Gives each axis the operator's spelling.
// A sweep that names a former axis was chosen for other code. Only `dependent` still means the same.
static void drop_outdated_sweep(Job *job, SpecKernel *kernel) {
  SweepAxes kept = {0};
  FOR_EACH (axis, kernel->sweep) {
    if (find_name(kernel->op->former_axes, axis->name) >= 0) kernel->former_axis = axis;
    if (strcasecmp(axis->name, DEPENDENT_AXIS) == 0) PUSH(job->arena, kept, *axis);
  }
  if (kernel->former_axis) kernel->sweep = kept;
}

static void match_sweep(Job *job, SpecKernel *kernel) {
  if (!kernel->sweep.count) return;
  Strings names = {0};
  FOR_EACH (variant, kernel->op->variants) {
    FOR_EACH (axis, variant->sweep) {
      push_unique(job->arena, &names, axis->name);
      check_count(job, names.count, MOST_DECLARATIONS, "sweep axes", axis->where);
    }
  }
  PUSH(job->arena, names, DEPENDENT_AXIS);
  Strings seen = {0};
  FOR_EACH (axis, kernel->sweep) {
    const char *name = match_name(job, axis->name, axis->where, names, kernel->op->name, "sweep axis");
    if (!push_unique(job->arena, &seen, name)) fail(job, axis->where, "duplicate key '%s'", axis->name);
    axis->name = name;
  }
}

static SpecKernel read_kernel(Job *job, OperatorReader *reader, YamlEntry entry) {
  SpecKernel kernel = {yaml_name(job, entry.key), entry.key->where};
  const Yaml *node = entry.value;
  if (node->kind != YAML_NULL) yaml_check_keys(job, node, "a kernel", "op with shapes sweep");
  const Yaml *op = yaml_find(node, "op");
  kernel.op = load_operator(job, reader, op ? op : entry.key);
  kernel.op_name = yaml_text(job, op ? op : entry.key);
  FOR_EACH (rule, kernel.op->constants)
    PUSH(job->arena, kernel.constants, (ValueList){rule->name, rule->defaults});
  read_with(job, &kernel, yaml_find(node, "with"));
  require_constants(job, &kernel);
  kernel.shapes = yaml_find(node, "shapes");
  kernel.sweep = read_sweep(job, yaml_find(node, "sweep"));
  drop_outdated_sweep(job, &kernel);
  match_sweep(job, &kernel);
  return kernel;
}

static void read_targets(Job *job, Spec *spec, const Yaml *node) {
  YamlList items = yaml_items(job, node);
  if (node && !items.count) fail(job, node->where, "a spec needs at least one target");
  FOR_EACH (item, items)
    add_target(job, &spec->targets, yaml_text(job, *item), (*item)->where);
  if (node) return;
  add_target(job, &spec->targets, "sm_90a", NOWHERE);
  add_target(job, &spec->targets, "sm_80", NOWHERE);
  for (const Target *row = TARGET_TABLE; row < TARGET_TABLE + TARGET_ROWS; row++) {
    const Target *target = find_target(job, row->name, NOWHERE);
    if (has_target(spec->targets, target)) continue;
    PUSH(job->arena, spec->targets, target);
    PUSH(job->arena, spec->implied_targets, target);
  }
}

const Spec *parse_spec(Job *job, const Source *source, const char *templates) {
  const Yaml *root = yaml_parse(job, source);
  check_version(job, root, SPEC_VERSION);
  if (yaml_find(root, "arguments") && !yaml_find(root, "kernels"))
    fail(job, (Location){source},
         "this is an operator, not a model spec; a spec names it as 'kernels: {NAME: {op: FOLDER}}'");
  yaml_check_keys(job, root, "a model spec", "version model targets kernels");
  const Yaml *model = yaml_find(root, "model");
  const char *name = model ? yaml_text(job, model) : path_stem(job->arena, source->path);
  Spec *spec = NEW_WITH(job->arena, Spec, source->path, name, templates);
  read_targets(job, spec, yaml_find(root, "targets"));
  const Yaml *kernels = yaml_need(job, root, "kernels", "a model spec");
  YamlEntries entries = yaml_entries(job, kernels);
  if (!entries.count) fail(job, kernels->where, "a spec needs at least one kernel");
  check_count(job, entries.count, MOST_KERNELS, "kernels", kernels->where);
  OperatorReader reader = {templates};
  FOR_EACH (entry, entries)
    PUSH(job->arena, spec->kernels, read_kernel(job, &reader, *entry));
  return spec;
}

const Spec *read_spec(Job *job, const char *path, const char *templates) {
  return parse_spec(job, read_text_file(job, path, NOWHERE), templates);
}
