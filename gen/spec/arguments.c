// An operator's signature: its arguments, and the dimensions that their shapes name.
#include "spec/reader.h"
#include "support/text.h"

static tilecast_role read_role(Job *job, const Yaml *node) {
  if (!node) return TILECAST_IN;
  if (is_word(node, "in place") || is_word(node, "in-place")) return TILECAST_IN_PLACE;
  return (tilecast_role)yaml_choice(job, node, "in out in_place");
}

// A list of dtypes is a constant of its own, each value of which is built.
static const Expr *declare_dtype_constant(Job *job, Operator *op, const Argument *argument, const Yaml *list) {
  Yaml key = {YAML_TEXT, list->where, arena_format(job->arena, "%s_dtype", argument->name)};
  ConstantRule rule = {yaml_name(job, &key), list->where, CONSTANT_DTYPE};
  declare(job, op, rule.name, rule.where, "a constant");
  rule.values = rule.defaults = read_constant_list(job, &rule, list);
  PUSH(job->arena, op->constants, rule);
  return parse_expression(job, rule.name, list->where);
}

static void read_shape(Job *job, const Operator *op, Argument *argument, const Yaml *node) {
  bool is_output = argument->role == TILECAST_OUT;
  argument->any_rank = node->kind != YAML_LIST;
  if (is_word(node, "any")) {
    if (is_output)
      fail(job, node->where, "an output's shape must be known: a list, or \"[SIZE for d in range(RANK)]\"");
    return;
  }
  if (argument->any_rank) {
    argument->whole_shape = read_expression(job, op, node);
    if (argument->whole_shape->kind != EXPR_FOR)
      fail(job, node->where, "a shape is a list of sizes, 'any', or \"[SIZE for d in range(RANK)]\"");
    if (!is_output) fail(job, node->where, "only an output's shape can be computed; use 'any' and a requirement");
    return;
  }
  check_count(job, node->items.count, TILECAST_MAX_RANK, "dimensions", node->where);
  FOR_EACH (size, node->items) {
    bool is_free = is_word(*size, "_");
    if (is_free && is_output) fail(job, (*size)->where, "an output's sizes must be known");
    PUSH(job->arena, argument->shape, is_free ? NULL : read_expression(job, op, *size));
  }
}

static void read_tensor(Job *job, Operator *op, Argument *argument, const Yaml *node) {
  yaml_check_keys(job, node, "a tensor argument", "role dtype shape strides optional when list scalar description");
  const Yaml *list = yaml_find(node, "list");
  const Yaml *strides = yaml_find(node, "strides");
  argument->kind = list && yaml_bool(job, list) ? TILECAST_LIST : TILECAST_TENSOR;
  argument->role = read_role(job, yaml_find(node, "role"));
  if (list && argument->kind == TILECAST_LIST && argument->role == TILECAST_OUT)
    fail(job, list->where, "a list cannot be an output; its role may be in_place");
  const Yaml *dtype = yaml_need(job, node, "dtype", "a tensor argument");
  if (dtype->kind == YAML_LIST)
    argument->dtype = declare_dtype_constant(job, op, argument, dtype);
  else if (!is_word(dtype, "any"))
    argument->dtype = read_dtype_expression(job, op, dtype);
  else if (argument->role == TILECAST_OUT)
    fail(job, dtype->where, "an output's dtype must be known; name the input whose dtype it shares");
  if (strides) argument->strides = (StrideRule)yaml_choice(job, strides, "rows any contiguous split_rows");
  argument->optional = read_key(job, op, node, "optional");
  const Yaml *shape = yaml_need(job, node, "shape", "a tensor argument");
  read_shape(job, op, argument, shape);
  bool plain_input = argument->kind == TILECAST_TENSOR && argument->role != TILECAST_OUT;
  if (argument->strides == STRIDES_SPLIT_ROWS && !(plain_input && argument->shape.count))
    fail(job, shape->where, "split_rows is for one input or in-place tensor whose shape is a list of sizes");
}

static void read_scalar(Job *job, const Operator *op, Argument *argument, const Yaml *node) {
  yaml_check_keys(job, node, "a scalar argument", "scalar default when description");
  DType dtype = yaml_dtype(job, yaml_find(node, "scalar"));
  *argument = scalar_argument(job, argument->name, dtype, argument->where);
  argument->default_value = read_key(job, op, node, "default");
}

Argument scalar_argument(Job *job, const char *name, DType dtype, Location where) {
  return (Argument){name, where, dtype_is_float(dtype) ? TILECAST_REAL : TILECAST_INTEGER,
                    .dtype = dtype_expression(job, dtype, where)};
}

static Argument *read_form(Job *job, Operator *op, const Yaml *key, const Yaml *node) {
  Argument *argument = NEW_WITH(job->arena, Argument, key->text, key->where);
  if (yaml_find(node, "scalar"))
    read_scalar(job, op, argument, node);
  else
    read_tensor(job, op, argument, node);
  argument->when = read_key(job, op, node, "when");
  return argument;
}

static void read_argument(Job *job, Operator *op, YamlEntry entry) {
  enum { MOST_FORMS = 64 };
  const char *name = yaml_name(job, entry.key);
  YamlList forms = yaml_items(job, entry.value);
  if (!forms.count) fail(job, entry.key->where, "argument '%s' needs a dtype and a shape, or 'scalar'", name);
  check_count(job, forms.count, MOST_FORMS, "forms", entry.key->where);
  Argument *first = read_form(job, op, entry.key, forms.items[0]);
  Argument *last = first;
  for (size_t i = 1; i < forms.count; i++) {
    Argument *next = read_form(job, op, entry.key, forms.items[i]);
    if (!last->when) fail(job, forms.items[i]->where, "this form is never used, as the one before has no 'when'");
    if (next->kind != first->kind || next->role != first->role)
      fail(job, forms.items[i]->where, "all forms of '%s' must have the same role and be the same kind of argument",
           name);
    last->otherwise = next;
    last = next;
  }
  declare(job, op, name, first->where, "an argument");
  PUSH(job->arena, op->arguments, *first);
}

// The name that an axis would bind. A conditional axis may bind the name in either arm.
static void collect_axis_names(Arena *arena, const Expr *size, Dimensions *names) {
  if (!size) return;
  if (size->kind == EXPR_NAME) PUSH(arena, *names, (Dimension){size->name, size->where});
  if (size->kind != EXPR_IF) return;
  collect_axis_names(arena, size->operands[1], names);
  collect_axis_names(arena, size->operands[2], names);
}

static Dimensions axis_names(Arena *arena, const Operator *op, bool of_outputs) {
  Dimensions names = {0};
  FOR_EACH (argument, op->arguments) {
    for (const Argument *form = argument; form && (form->role == TILECAST_OUT) == of_outputs; form = form->otherwise)
      FOR_EACH (size, form->shape)
        collect_axis_names(arena, *size, &names);
  }
  return names;
}

static void add_dimension(Job *job, Operator *op, Dimension dimension) {
  declare(job, op, dimension.name, dimension.where, "a dimension");
  PUSH(job->arena, op->dimensions, dimension);
  check_count(job, op->dimensions.count, MOST_DIMENSIONS, "dimensions", dimension.where);
}

static void read_dimension(Job *job, Operator *op, YamlEntry entry, bool derived) {
  yaml_check_keys(job, entry.value, "a dimension", "default min description");
  Dimension dimension = {yaml_name(job, entry.key), entry.key->where, .derived = derived};
  dimension.default_value = read_key(job, op, entry.value, "default");
  dimension.minimum = read_key(job, op, entry.value, "min");
  if (derived && !dimension.default_value)
    fail(job, dimension.where, "no shape has the dimension '%s', so it needs a default%s", dimension.name,
         suggest_declared(job, op, dimension.name));
  add_dimension(job, op, dimension);
}

// The listed dimensions come last and in their order, since a default may read the dimensions before it.
static void read_dimensions(Job *job, Operator *op, YamlEntries listed) {
  Dimensions inputs = axis_names(job->arena, op, false);
  Dimensions outputs = axis_names(job->arena, op, true);
  FOR_EACH (size, inputs)
    if (!is_declared(op, size->name) && !yaml_entry(listed, size->name)) add_dimension(job, op, *size);
  FOR_EACH (entry, listed)
    read_dimension(job, op, *entry, !FIND_NAMED(inputs, entry->key->text) && !FIND_NAMED(outputs, entry->key->text));
  FOR_EACH (size, outputs) {
    if (!is_declared(op, size->name))
      fail(job, size->where, "no input gives the size '%s', and 'dimensions' does not list it%s", size->name,
           suggest_declared(job, op, size->name));
  }
}

void read_arguments(Job *job, Operator *op, YamlEntries arguments, YamlEntries dimensions) {
  FOR_EACH (entry, arguments) {
    read_argument(job, op, *entry);
    check_count(job, op->arguments.count, MOST_ARGUMENTS, "arguments", entry->key->where);
  }
  read_dimensions(job, op, dimensions);
}
