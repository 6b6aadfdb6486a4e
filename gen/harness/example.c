// Works out an example's tensors and scalars from a case or a file, and lays the tensors out in their slabs.
#include "harness/example.h"

#include "bundle/bundle.h"
#include "harness/value.h"
#include "spec/operator.h"
#include "support/file.h"
#include "support/hash.h"
#include "support/text.h"

enum { MOST_LIST_ITEMS = 1 << 16, WIDE_ROW_PADDING = 64 };
// Far more than any GPU holds, and small enough that no sum of sizes overflows.
#define LARGEST_TENSOR ((int64_t)1 << 44)

static const char *const PLACEMENT_NAMES[PLACEMENT_COUNT] = {
    [PLACEMENT_MISALIGNED] = "misaligned",
    [PLACEMENT_BARELY_ALIGNED] = "aligned to only 16 bytes",
    [PLACEMENT_ODD_ROWS] = "with rows padded by one element",
    [PLACEMENT_WIDE_ROWS] = "with rows padded by 64 bytes",
    [PLACEMENT_TRANSPOSED] = "transposed",
};

static const BundleArgument *argument_at(const Example *example, size_t index) {
  return &example->subject->signature->arguments.items[index];
}

const char *example_title(Arena *arena, const Example *example) {
  Text text = {arena};
  text_format(&text, "%s%s%s", example->origin, example->shape.count ? " " : "", shape_text(arena, example->shape));
  Placement placement = example->placement;
  if (placement.kind != PLACEMENT_PLAIN)
    text_format(&text, ", %s %s",
                placement.argument == EVERY_ARGUMENT ? "tensors" : argument_at(example, placement.argument)->name,
                PLACEMENT_NAMES[placement.kind]);
  return text.data;
}

ptrdiff_t element_offset(const Operand *operand, int64_t index) {
  int64_t offset = 0;
  for (int axis = operand->rank - 1; axis >= 0; index /= operand->shape[axis--])
    offset += index % operand->shape[axis] * operand->strides[axis];
  return offset * (ptrdiff_t)operand_width(operand);
}

bool is_contiguous(const Operand *operand) {
  int64_t expected = 1;
  for (int axis = operand->rank - 1; axis >= 0; expected *= operand->shape[axis--])
    if (operand->shape[axis] > 1 && operand->strides[axis] != expected) return false;
  return true;
}

DType operand_lanes(const Operand *operand, int *lanes) {
  DType dtype = DTYPE_U8;
  if (operand->dtype.code == TILECAST_COMPLEX)
    dtype = operand->dtype.bits == 128 ? DTYPE_F64 : DTYPE_F32;
  else
    generator_dtype(operand->dtype, &dtype);
  *lanes = (int)operand_width(operand) / dtype_bytes(dtype);
  return dtype;
}

// Layout

static Location place_of(const Example *example, const Yaml *value) {
  return value ? value->where : example->example_case ? example->example_case->where : NOWHERE;
}

static int64_t bounded(Job *job, const Example *example, const Operand *operand, __int128 size) {
  if (size > LARGEST_TENSOR || size < -LARGEST_TENSOR)
    fail(job, place_of(example, operand->value), "'%s' is too large for any device", operand->name);
  return (int64_t)size;
}

static PlacementKind placement_of(const Example *example, const Operand *operand) {
  Placement placement = example->placement;
  bool applies = placement.argument == EVERY_ARGUMENT || placement.argument == (int)operand->argument;
  return applies ? placement.kind : PLACEMENT_PLAIN;
}

static void choose_strides(Job *job, const Example *example, Operand *operand) {
  const Yaml *given = yaml_find(operand->value, "strides");
  if (given) {
    YamlList strides = yaml_items(job, given);
    if ((int)strides.count != operand->rank)
      fail(job, given->where, "'%s' needs %d strides", operand->name, operand->rank);
    for (int axis = 0; axis < operand->rank; axis++)
      operand->strides[axis] = read_integer(job, strides.items[axis], operand->scope);
    return;
  }
  StrideRule rule = argument_at(example, operand->argument)->strides;
  PlacementKind kind = rule == STRIDES_CONTIGUOUS ? PLACEMENT_PLAIN : placement_of(example, operand);
  int64_t stride = 1, padding = kind == PLACEMENT_ODD_ROWS;
  if (kind == PLACEMENT_WIDE_ROWS && operand_width(operand))
    padding = WIDE_ROW_PADDING / (int64_t)operand_width(operand);
  for (int step = 0; step < operand->rank; step++) {
    int axis = kind == PLACEMENT_TRANSPOSED && rule == STRIDES_ANY ? step : operand->rank - 1 - step;
    operand->strides[axis] = stride;
    stride = bounded(job, example, operand,
                     (__int128)stride * (operand->shape[axis] ? operand->shape[axis] : 1) + (step ? 0 : padding));
  }
}

static size_t misalignment(Job *job, const Example *example, const Operand *operand) {
  const Yaml *given = yaml_find(operand->value, "offset");
  if (given) {
    int64_t offset = bounded(job, example, operand, read_integer(job, given, operand->scope));
    if (offset < 0) fail(job, given->where, "an offset cannot be negative");
    return offset * operand_width(operand);
  }
  PlacementKind kind = placement_of(example, operand);
  return kind == PLACEMENT_MISALIGNED ? operand_width(operand) : kind == PLACEMENT_BARELY_ALIGNED ? VECTOR_BYTES : 0;
}

static size_t whole_sentinels(size_t bytes) {
  return (bytes + SENTINEL_BYTES - 1) / SENTINEL_BYTES * SENTINEL_BYTES;
}

// Gives an operand whose dtype and shape are set its strides and its place, and adds it.
static void add_operand(Job *job, Example *example, Operand operand) {
  operand.count = 1;
  for (int axis = 0; axis < operand.rank; axis++) {
    if (operand.shape[axis] < 0)
      fail(job, place_of(example, operand.value), "axis %d of '%s' has the size %lld", axis, operand.name,
           (long long)operand.shape[axis]);
    operand.count = bounded(job, example, &operand, (__int128)operand.count * operand.shape[axis]);
  }
  choose_strides(job, example, &operand);
  size_t below = 0, above = 0;
  for (int axis = 0; axis < operand.rank && operand.count; axis++) {
    int64_t reach = bounded(job, example, &operand, (__int128)(operand.shape[axis] - 1) * operand.strides[axis]);
    *(reach < 0 ? &below : &above) += (size_t)(reach < 0 ? -reach : reach) * operand_width(&operand);
  }
  size_t *slab_bytes = operand.role == TILECAST_IN ? &example->input_bytes : &example->result_bytes;
  operand.region = *slab_bytes;
  operand.start = operand.region + SENTINEL_BYTES + whole_sentinels(below) + misalignment(job, example, &operand);
  operand.span = operand.start - below;
  operand.span_bytes = operand.count ? below + above + operand_width(&operand) : 0;
  *slab_bytes = whole_sentinels(operand.span + operand.span_bytes) + SENTINEL_BYTES;
  operand.region_bytes = *slab_bytes - operand.region;
  bounded(job, example, &operand, *slab_bytes);
  PUSH(job->arena, example->operands, operand);
}

char **slab_addresses(Arena *arena, const Example *example, char *inputs, char *results) {
  char **addresses = NEW_ARRAY(arena, char *, example->operands.count);
  for (size_t i = 0; i < example->operands.count; i++) {
    const Operand *operand = &example->operands.items[i];
    addresses[i] = (operand->role == TILECAST_IN ? inputs : results) + operand->start;
  }
  return addresses;
}

tilecast_call example_call(Arena *arena, const Example *example, tilecast_device location, char *const *addresses) {
  // Guards look at alignment and overlap, so imagined slabs must be aligned and apart.
  if (!addresses) addresses = slab_addresses(arena, example, (char *)LARGEST_TENSOR, (char *)(4 * LARGEST_TENSOR));
  size_t count = example->subject->signature->arguments.count;
  tilecast_value *values = arena_copy(arena, example->scalars, count * sizeof *values);
  tilecast_tensor *tensors = NEW_ARRAY(arena, tilecast_tensor, example->operands.count);
  for (size_t i = 0; i < example->operands.count; i++) {
    const Operand *operand = &example->operands.items[i];
    tensors[i] =
        (tilecast_tensor){addresses[i], location, operand->rank, operand->dtype, operand->shape, operand->strides};
    tilecast_value *value = &values[operand->argument];
    if (argument_at(example, operand->argument)->kind != TILECAST_LIST)
      *value = tilecast_tensor_value(&tensors[i]);
    else
      *value = tilecast_list_value(value->count ? value->tensor : &tensors[i], value->count + 1);
  }
  return (tilecast_call){sizeof(tilecast_call), values, count};
}

// Tensors of a case

static const Yaml *value_of(const Example *example, const BundleArgument *argument) {
  if (example->example_case)
    FOR_EACH (entry, example->example_case->inputs)
      if (same_text(entry->key->text, argument->name)) return entry->value->kind == YAML_NULL ? NULL : entry->value;
  return NULL;
}

static bool is_left_out(const BundleArgument *argument, const Yaml *value) {
  return argument->presence == TILECAST_UNUSED || is_word(value, "absent") ||
         (!value && argument->presence == TILECAST_OPTIONAL);
}

static int64_t evaluate_program(Job *job, const Example *example, Program program, Location where) {
  return evaluate_integer(job, parse_expression(job, program.text, where), example->scope);
}

static int64_t axis_size(Job *job, const Example *example, const Operand *operand, const BundleAxis *axis) {
  Location where = place_of(example, operand->value);
  if (axis->kind == AXIS_EXPRESSION) return evaluate_program(job, example, axis->size, where);
  if (axis->kind == AXIS_FREE) fail(job, where, "the example must give '%s' a shape", operand->name);
  const BundleDimension *dimension = &example->subject->signature->dimensions.items[axis->dimension];
  const ExprSymbol *symbol = find_expr_symbol(example->scope, dimension->name);
  if (symbol) return symbol->constant.integer;
  if (!program_given(&dimension->default_value))
    fail(job, where, "'%s' of %s needs a size for '%s': give one under 'shapes'", operand->name,
         example->subject->kernel_name, dimension->name);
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
  if (is_word(node, "complex64") || is_word(node, "c64")) return (tilecast_dtype){TILECAST_COMPLEX, 64, 1};
  if (is_word(node, "complex128") || is_word(node, "c128")) return (tilecast_dtype){TILECAST_COMPLEX, 128, 1};
  return runtime_dtype(yaml_dtype(job, node));
}

static Operand start_operand(const Example *example, size_t index) {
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
    ExprScope *scope = NEW(job->arena, ExprScope);
    scope->parent = example->scope;
    define_integer(job->arena, scope, "item", i);
    Operand item = list;
    item.name = arena_format(job->arena, "%s.%lld", list.name, (long long)i);
    item.scope = scope;
    add_drawn(job, example, item, shapes.count ? shapes.items[i] : yaml_find(list.value, "shape"));
  }
}

static void set_scalar(Job *job, Example *example, size_t index, Number number) {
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
  const ExprSymbol *variable = find_expr_symbol(example->scope, argument->name);
  if (value && !is_word(value, "absent") && !find_variable(example->shape, argument->name))
    set_scalar(job, example, index, read_number(job, value, example->scope));
  else if (variable && variable->constant.kind == CONSTANT_INTEGER)
    set_scalar(job, example, index, number_from_integer(variable->constant.integer));
  else if (argument->kind == TILECAST_INTEGER && argument->presence == TILECAST_OPTIONAL)
    define_integer(job->arena, example->scope, argument->name, argument->default_integer);
}

static bool is_scalar(const BundleArgument *argument) {
  return argument->kind == TILECAST_INTEGER || argument->kind == TILECAST_REAL;
}

static Example *start_example(Job *job, const Subject *subject, const char *origin) {
  Example *example = NEW(job->arena, Example);
  *example = (Example){subject, .origin = origin, .scope = NEW(job->arena, ExprScope),
                       .scalars = NEW_ARRAY(job->arena, tilecast_value, subject->signature->arguments.count)};
  example->scope->parent = &subject->constants;
  return example;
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
  FOR_EACH (variable, shape) define_integer(job->arena, example->scope, variable->name, variable->value);
  FOR_EACH (entry, example_case->let)
    if (!find_variable(shape, entry->key->text))
      define_integer(job->arena, example->scope, entry->key->text, read_integer(job, entry->value, example->scope));
  if (example_case->when && !read_condition(job, example_case->when, example->scope)) return NULL;

  size_t count = subject->signature->arguments.count;
  for (size_t i = 0; i < count; i++)
    if (is_scalar(argument_at(example, i)) && argument_at(example, i)->presence != TILECAST_UNUSED)
      choose_scalar(job, example, i);
  for (size_t i = 0; i < count; i++) {
    const BundleArgument *argument = argument_at(example, i);
    Operand operand = start_operand(example, i);
    if (is_scalar(argument) || argument->role == TILECAST_OUT || is_left_out(argument, operand.value)) continue;
    if (argument->kind == TILECAST_LIST)
      add_drawn_list(job, example, operand);
    else
      add_drawn(job, example, operand, yaml_find(operand.value, "shape"));
  }
  return example;
}

// Tensors of a file

static const Yaml *stored_layout(Job *job, const TensorFile *file, const char *name) {
  const char *key = arena_format(job->arena, LAYOUT_PREFIX "%s", name);
  FOR_EACH (note, file->notes) {
    if (!same_text(note->key, key)) continue;
    Source source = {arena_format(job->arena, "<%s in %s>", key, file->path), note->value, strlen(note->value)};
    const Yaml *layout = yaml_parse(job, arena_copy(job->arena, &source, sizeof source));
    yaml_check_keys(job, layout, "a layout", "strides offset");
    return layout;
  }
  return NULL;
}

static void add_stored(Job *job, Example *example, size_t index, const char *name, const StoredTensor *stored) {
  Operand operand = start_operand(example, index);
  operand.value = stored_layout(job, example->file, name);
  operand.name = name;
  operand.dtype = stored->dtype;
  operand.rank = stored->rank;
  memcpy(operand.shape, stored->shape, sizeof operand.shape);
  operand.stored = stored;
  add_operand(job, example, operand);
}

static void add_stored_argument(Job *job, Example *example, size_t index, const TensorFile *file) {
  const BundleArgument *argument = argument_at(example, index);
  const StoredTensor *stored = find_stored_tensor(file, argument->name);
  if (!stored && argument->role == TILECAST_OUT)
    stored = find_stored_tensor(file, arena_format(job->arena, EXPECTED_PREFIX "%s", argument->name));
  if (stored && argument->kind == TILECAST_TENSOR) add_stored(job, example, index, argument->name, stored);
  for (size_t item = 0; argument->kind == TILECAST_LIST; item++) {
    if (!(stored = find_stored_tensor(file, arena_format(job->arena, "%s.%zu", argument->name, item)))) break;
    add_stored(job, example, index, stored->name, stored);
  }
}

// A tensor that no argument takes is most likely a misspelt optional one, or a list's item after a gap.
static void check_all_taken(Job *job, const Example *example, const TensorFile *file) {
  FOR_EACH (stored, file->tensors) {
    bool taken = strncmp(stored->name, EXPECTED_PREFIX, strlen(EXPECTED_PREFIX)) == 0;
    FOR_EACH (operand, example->operands) taken |= operand->stored == stored;
    if (taken) continue;
    Strings names = {0};
    FOR_EACH (argument, example->subject->signature->arguments) {
      if (argument->kind == TILECAST_TENSOR) PUSH(job->arena, names, argument->name);
      if (is_scalar(argument) && same_text(argument->name, stored->name))
        fail(job, NOWHERE, "%s: '%s' is a scalar; pass it as %s=VALUE", file->path, stored->name, stored->name);
      if (argument->kind == TILECAST_LIST && strncmp(argument->name, stored->name, strlen(argument->name)) == 0)
        fail(job, NOWHERE, "%s: '%s' is not in the list, whose items are %s.0, %s.1 and so on without gaps", file->path,
             stored->name, argument->name, argument->name);
    }
    fail(job, NOWHERE, "%s: %s takes no tensor '%s'%s", file->path, example->subject->kernel_name, stored->name,
         did_you_mean(job->arena, stored->name, names));
  }
}

// Returns false if the name means nothing to the kernel.
static bool assign(Job *job, Example *example, const char *name, const char *text) {
  const BundleSpecialisation *signature = example->subject->signature;
  int index = find_argument(signature, name);
  if (index < 0 && find_dimension(signature, name) < 0) return false;
  Source *source = NEW(job->arena, Source);
  *source = (Source){arena_format(job->arena, "<the value of %s>", name), text, strlen(text)};
  Yaml node = {YAML_TEXT, {source, 1, 1}, text};
  if (index < 0)
    define_integer(job->arena, example->scope, name, read_integer(job, &node, example->scope));
  else if (is_scalar(argument_at(example, index)))
    set_scalar(job, example, index, read_number(job, &node, example->scope));
  else if (argument_at(example, index)->role == TILECAST_OUT && is_word(&node, "present"))
    PUSH(job->arena, example->wanted_outputs, name);
  else
    fail(job, NOWHERE, "'%s' is a tensor, so it belongs in the file", name);
  return true;
}

Example *example_of_file(Job *job, const Subject *subject, const TensorFile *file, Strings assignments) {
  Example *example = start_example(job, subject, file->path);
  example->file = file;
  FOR_EACH (note, file->notes) assign(job, example, note->key, note->value);
  FOR_EACH (assignment, assignments) {
    const char *equals = strchr(*assignment, '='),
               *name = arena_substring(job->arena, *assignment, equals - *assignment);
    if (assign(job, example, name, equals + 1)) continue;
    Strings names = {0};
    FOR_EACH (argument, subject->signature->arguments) PUSH(job->arena, names, argument->name);
    FOR_EACH (dimension, subject->signature->dimensions) PUSH(job->arena, names, dimension->name);
    fail(job, NOWHERE, "%s has no scalar or dimension '%s'%s", subject->kernel_name, name,
         did_you_mean(job->arena, name, names));
  }
  for (size_t i = 0; i < subject->signature->arguments.count; i++) add_stored_argument(job, example, i, file);
  check_all_taken(job, example, file);
  FOR_EACH (operand, example->operands) {
    const BundleArgument *argument = argument_at(example, operand->argument);
    for (int axis = 0; axis < operand->rank && axis < (int)argument->axes.count; axis++)
      if (argument->axes.items[axis].kind == AXIS_DIMENSION)
        define_integer(job->arena, example->scope,
                       subject->signature->dimensions.items[argument->axes.items[axis].dimension].name,
                       operand->shape[axis]);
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
      FOR_EACH (other_axis, argument_at(example, other->argument)->axes)
        from_input |= other_axis->kind == AXIS_DIMENSION && other_axis->dimension == axis->dimension;
    if (!from_input && find_expr_symbol(example->scope, dimension->name)) return true;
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
