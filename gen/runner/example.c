// Works out an example's tensors and scalars from a case, and adds the outputs that a kernel asks for.
#include "runner/example_parts.h"

#include "build/bundle/bundle.h"
#include "spec/operator.h"
#include "support/file.h"
#include "support/hash.h"
#include "support/text.h"
#include "tensors/value.h"

#include <math.h>

enum { MOST_LIST_ITEMS = 1 << 16 };

static const char *const PLACEMENT_NAMES[PLACEMENT_COUNT] = {
    [PLACEMENT_MISALIGNED] = "misaligned",
    [PLACEMENT_BARELY_ALIGNED] = "aligned to only 16 bytes",
    [PLACEMENT_ODD_ROWS] = "with rows padded by one element",
    [PLACEMENT_WIDE_ROWS] = "with rows padded by 64 bytes",
    [PLACEMENT_UNEVEN] = "padded unevenly",
    [PLACEMENT_TRANSPOSED] = "transposed",
};

int find_argument(const Example *example, const char *name) {
  const BundleArgument *argument = FIND_NAMED(example->subject->signature->arguments, name);
  return argument ? (int)(argument - argument_at(example, 0)) : -1;
}

const char *example_title(Arena *arena, const Example *example) {
  Text text = {arena};
  text_format(&text, "%s%s%s", example->origin, example->shape.count ? " " : "", shape_text(arena, example->shape));
  Placement placement = example->placement;
  if (placement.kind != PLACEMENT_PLAIN)
    text_format(&text, ", %s %s",
                placement.argument == EVERY_ARGUMENT ? "tensors" : argument_at(example, placement.argument)->name,
                PLACEMENT_NAMES[placement.kind]);
  if (example->extreme.kind) text_format(&text, ", %s", extreme_text(arena, example));
  return text.data;
}

// Tensors of a case

static const Yaml *value_of(const Example *example, const BundleArgument *argument) {
  const YamlEntry *entry = example->example_case ? yaml_entry(example->example_case->inputs, argument->name) : NULL;
  return entry && entry->value->kind != YAML_NULL ? entry->value : NULL;
}

static bool is_left_out(const BundleArgument *argument, const Yaml *value) {
  return argument->presence == TILECAST_UNUSED || is_word(value, "absent") ||
         (!value && argument->presence == TILECAST_OPTIONAL);
}

static int64_t evaluate_program(Job *job, const Example *example, Program program, Location where) {
  return evaluate_integer(job, parse_expression(job, program.text, where), example->scope);
}

// The variable that gives a dimension or a scalar its value. That of the kernel's `n` does not serve its `N`.
static const ExprSymbol *variable_for(const Example *example, const char *name) {
  const ExprSymbol *symbol = find_expr_symbol(example->scope, name);
  if (!symbol || same_text(symbol->name, name)) return symbol;
  bool is_constant = find_expr_symbol(&example->subject->constants, symbol->name) == symbol;
  return is_constant || is_signature_name(example->subject->signature, symbol->name) ? NULL : symbol;
}

static int64_t axis_size(Job *job, const Example *example, const Operand *operand, const BundleAxis *axis) {
  Location where = place_of(example, operand->value);
  if (axis->kind == AXIS_EXPRESSION) return evaluate_program(job, example, axis->size, where);
  if (axis->kind == AXIS_FREE) fail(job, where, "the example must give '%s' a shape", operand->name);
  const BundleDimension *dimension = &example->subject->signature->dimensions.items[axis->dimension];
  const ExprSymbol *symbol = variable_for(example, dimension->name);
  if (symbol) return symbol->constant.integer;
  if (!program_given(&dimension->default_value))
    fail(job, where,
         "'%s' of %s needs a size for '%s': give one under 'shapes', in the spec's kernel or in the operator's "
         "'examples'",
         operand->name, example->subject->kernel_name, dimension->name);
  return evaluate_program(job, example, dimension->default_value, where);
}

static void choose_shape(Job *job, const Example *example, Operand *operand, const Yaml *given) {
  const BundleArgument *argument = argument_at(example, operand->argument);
  YamlList sizes = yaml_items(job, given);
  if (given && sizes.count > TILECAST_MAX_RANK) fail(job, given->where, "a rank is at most %d", TILECAST_MAX_RANK);
  if (!given && argument->any_rank)
    fail(job, place_of(example, operand->value), "the example must give '%s' a shape", operand->name);
  operand->rank = (int)(given ? sizes.count : argument->axes.count);
  for (int axis = 0; axis < operand->rank; axis++)
    operand->shape[axis] = given ? read_integer(job, sizes.items[axis], operand->scope)
                                 : axis_size(job, example, operand, &argument->axes.items[axis]);
}

static tilecast_dtype choose_dtype(Job *job, const Example *example, size_t index) {
  const BundleArgument *argument = argument_at(example, index);
  if (argument->dtype_rule == DTYPE_RULE_SAME) argument = argument_at(example, argument->dtype_of);
  if (argument->dtype_rule == DTYPE_RULE_FIXED) return argument->dtype;
  const Yaml *node = yaml_find(value_of(example, argument), "dtype");
  if (!node) return runtime_dtype(DTYPE_F32);
  for (int row = DTYPE_COUNT; row < DTYPE_ROWS; row++) {
    const DTypeInfo *info = &DTYPE_TABLE[row];
    bool can_be_stored = info->dlpack.code == TILECAST_COMPLEX && info->safetensors;
    if (can_be_stored && (is_word(node, info->name) || is_word(node, info->framework))) return info->dlpack;
  }
  return runtime_dtype(yaml_dtype(job, node));
}

Operand start_operand(const Example *example, size_t index) {
  const BundleArgument *argument = argument_at(example, index);
  return (Operand){argument->name, index, argument->role, .value = value_of(example, argument),
                   .scope = example->scope};
}

static void add_drawn(Job *job, Example *example, Operand operand, const Yaml *shape) {
  operand.dtype = choose_dtype(job, example, operand.argument);
  choose_shape(job, example, &operand, shape);
  int lanes = 0;
  operand.distribution = read_distribution(job, operand.value, operand.scope, operand_lanes(&operand, &lanes));
  operand.distribution.seed = hash_text(mix_bits(example->seed), operand.name);
  add_operand(job, example, operand);
}

static void add_drawn_list(Job *job, Example *example, Operand list) {
  YamlList shapes = yaml_items(job, yaml_find(list.value, "shapes"));
  const Yaml *counted = yaml_find(list.value, "count");
  int64_t count = counted && !shapes.count ? read_integer(job, counted, example->scope) : (int64_t)shapes.count;
  if (count < 1 || count > MOST_LIST_ITEMS)
    fail(job, place_of(example, list.value), "the list '%s' needs 'shapes' or a 'count', with 1 to %d items", list.name,
         MOST_LIST_ITEMS);
  for (int64_t i = 0; i < count; i++) {
    ExprScope *scope = NEW_WITH(job->arena, ExprScope, example->scope);
    define_integer(job->arena, scope, "item", i);
    Operand item = list;
    item.name = arena_format(job->arena, "%s.%lld", list.name, (long long)i);
    item.scope = scope;
    add_drawn(job, example, item, shapes.count ? shapes.items[i] : yaml_find(list.value, "shape"));
  }
}

void set_scalar(Job *job, Example *example, size_t index, Number number) {
  const BundleArgument *argument = argument_at(example, index);
  bool real = argument->kind == TILECAST_REAL;
  if (!real && number.real != (double)number.integer)
    fail(job, place_of(example, value_of(example, argument)), "'%s' takes an integer, not %g", argument->name,
         number.real);
  example->scalars[index] = real ? tilecast_real_value(number.real) : tilecast_integer_value(number.integer);
  if (!real) define_integer(job->arena, example->scope, argument->name, number.integer);
}

static void choose_scalar(Job *job, Example *example, size_t index) {
  const BundleArgument *argument = argument_at(example, index);
  const Yaml *value = value_of(example, argument);
  const ExprSymbol *variable = variable_for(example, argument->name);
  if (value && !is_word(value, "absent") && !FIND_NAMED(example->shape, argument->name))
    set_scalar(job, example, index, read_number(job, value, example->scope));
  else if (variable && variable->constant.kind == CONSTANT_INTEGER)
    set_scalar(job, example, index, number_from_integer(variable->constant.integer));
  else if (argument->kind == TILECAST_INTEGER && argument->presence == TILECAST_OPTIONAL)
    define_integer(job->arena, example->scope, argument->name, argument->default_integer);
}

Example *start_example(Job *job, const Subject *subject, const char *origin) {
  return NEW_WITH(job->arena, Example, subject, .origin = origin,
                  .scope = NEW_WITH(job->arena, ExprScope, &subject->constants),
                  .scalars = NEW_ARRAY(job->arena, tilecast_value, subject->signature->arguments.count));
}

static Example *example_of_recording(Job *job, const Subject *subject, const Case *example_case) {
  if (example_case->when && !read_condition(job, example_case->when, &subject->constants)) return NULL;
  const char *folder = path_join(job->arena, subject->folder, subject->op);
  TensorFile file = read_safetensors(job, path_join(job->arena, folder, example_case->recorded->text));
  Example *example = example_of_file(job, subject, arena_copy(job->arena, &file, sizeof file), (Strings){0});
  example->example_case = example_case;
  example->origin = example_case->name;
  return example;
}

Example *example_of_case(Job *job, const Subject *subject, const Case *example_case, Shape shape, Placement placement,
                         uint64_t seed) {
  if (example_case->recorded) return example_of_recording(job, subject, example_case);
  Example *example = start_example(job, subject, example_case->name);
  example->example_case = example_case;
  example->shape = shape;
  example->placement = placement;
  example->seed = seed;
  FOR_EACH (variable, shape)
    define_integer(job->arena, example->scope, variable->name, variable->value);
  FOR_EACH (entry, example_case->let)
    if (!FIND_NAMED(shape, entry->key->text))
      define_integer(job->arena, example->scope, entry->key->text, read_integer(job, entry->value, example->scope));
  if (example_case->when && !read_condition(job, example_case->when, example->scope)) return NULL;

  size_t count = subject->signature->arguments.count;
  for (size_t i = 0; i < count; i++)
    if (is_scalar_kind(argument_at(example, i)->kind) && argument_at(example, i)->presence != TILECAST_UNUSED)
      choose_scalar(job, example, i);
  for (size_t i = 0; i < count; i++) {
    const BundleArgument *argument = argument_at(example, i);
    Operand operand = start_operand(example, i);
    if (is_scalar_kind(argument->kind) || argument->role == TILECAST_OUT || is_left_out(argument, operand.value))
      continue;
    if (argument->kind == TILECAST_LIST)
      add_drawn_list(job, example, operand);
    else
      add_drawn(job, example, operand, yaml_find(operand.value, "shape"));
  }
  return example;
}

// Outputs

static bool is_missing_output(const Example *example, size_t index) {
  const BundleArgument *argument = argument_at(example, index);
  FOR_EACH (operand, example->operands)
    if (operand->argument == index) return false;
  return argument->role == TILECAST_OUT && (!is_left_out(argument, value_of(example, argument)) ||
                                            find_name(example->wanted_outputs, argument->name) >= 0);
}

// Whether the example itself sets a size that the kernel would otherwise take from a default.
static bool has_chosen_size(const Example *example, const Operand *operand) {
  FOR_EACH (axis, argument_at(example, operand->argument)->axes) {
    if (axis->kind != AXIS_DIMENSION) continue;
    const BundleDimension *dimension = &example->subject->signature->dimensions.items[axis->dimension];
    bool from_input = false;
    FOR_EACH (other, example->operands)
      from_input |= axis_of_dimension(argument_at(example, other->argument), axis->dimension) >= 0;
    if (!from_input && variable_for(example, dimension->name)) return true;
  }
  return yaml_find(operand->value, "shape");
}

const char *place_example(Job *job, Example *example, const tilecast_kernel *kernel, tilecast_device location) {
  size_t count = example->subject->signature->arguments.count;
  for (size_t i = 0; i < count; i++) {
    Operand operand = start_operand(example, i);
    if (is_missing_output(example, i) && has_chosen_size(example, &operand))
      add_drawn(job, example, operand, yaml_find(operand.value, "shape"));
  }
  tilecast_call call = example_call(job->arena, example, location, NULL);
  tilecast_shape *shapes = NEW_ARRAY(job->arena, tilecast_shape, count);
  if (tilecast_output_shapes(kernel, &call, shapes)) return arena_string(job->arena, tilecast_last_error());
  for (size_t i = 0; i < count; i++) {
    if (!is_missing_output(example, i) || shapes[i].ndim < 0) continue;
    Operand operand = start_operand(example, i);
    // The kernel answers for the first specialisation that the inputs fit, which may differ in an output's dtype.
    bool fixed = argument_at(example, i)->dtype_rule == DTYPE_RULE_FIXED;
    operand.dtype = fixed ? argument_at(example, i)->dtype : shapes[i].dtype;
    operand.rank = shapes[i].ndim;
    memcpy(operand.shape, shapes[i].shape, sizeof operand.shape);
    add_operand(job, example, operand);
  }
  return NULL;
}

bool is_rotated(Job *job, const Example *example, const Operand *operand) {
  const Yaml *rotate = example->example_case ? example->example_case->rotate : NULL;
  const char *name = argument_at(example, operand->argument)->name;
  if (operand->role == TILECAST_IN_PLACE || is_word(rotate, "all")) return true;
  if (rotate && rotate->kind == YAML_MAP)
    return yaml_find(rotate, name) && read_condition(job, yaml_find(rotate, name), example->scope);
  YamlList names = yaml_items(job, rotate);
  FOR_EACH (item, names)
    if (is_word(*item, name)) return true;
  return false;
}

double floor_bytes(Job *job, const Example *example) {
  const Yaml *floor = example->example_case ? example->example_case->floor : NULL;
  if (floor && floor->kind == YAML_MAP) {
    yaml_check_keys(job, floor, "a floor", "bytes");
    return fmax(0, read_number(job, yaml_need(job, floor, "bytes", "a floor"), example->scope).real);
  }
  if (floor && yaml_choice(job, floor, "copy empty") == 1) return 0;
  double bytes = 0;
  FOR_EACH (operand, example->operands)
    bytes += (double)operand->count * (double)operand_width(operand) * (operand->role == TILECAST_IN_PLACE ? 2 : 1);
  return bytes;
}
