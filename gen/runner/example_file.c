// Works out an example's tensors and scalars from a safetensors file and the command line's assignments.
#include "runner/example_parts.h"
#include "tensors/value.h"

static const Yaml *stored_layout(Job *job, const TensorFile *file, const char *name) {
  const StoredNote *note = FIND_NAMED(file->notes, arena_format(job->arena, LAYOUT_PREFIX "%s", name));
  if (!note) return NULL;
  const char *title = arena_format(job->arena, "<%s in %s>", note->name, file->path);
  const Yaml *layout = yaml_parse(job, text_source(job->arena, title, note->value));
  yaml_check_keys(job, layout, "a layout", "strides offset");
  return layout;
}

static void add_stored(Job *job, Example *example, size_t index, const char *name, const StoredTensor *stored) {
  if (stored->dtype.bits * stored->dtype.lanes % 8)
    fail(job, NOWHERE,
         "%s: no kernel can take '%s', whose elements of %d bits do not pair up into bytes along its rows",
         example->file->path, stored->name, stored->dtype.bits);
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
  const StoredTensor *stored = FIND_NAMED(file->tensors, argument->name);
  if (!stored && argument->role == TILECAST_OUT)
    stored = FIND_NAMED(file->tensors, arena_format(job->arena, EXPECTED_PREFIX "%s", argument->name));
  if (stored && argument->kind == TILECAST_TENSOR) add_stored(job, example, index, argument->name, stored);
  for (size_t item = 0; argument->kind == TILECAST_LIST; item++) {
    stored = FIND_NAMED(file->tensors, arena_format(job->arena, "%s.%zu", argument->name, item));
    if (!stored) break;
    add_stored(job, example, index, stored->name, stored);
  }
}

// A misspelt one would be left out of the comparison, and the check would pass.
static void check_expected_name(Job *job, const Example *example, const char *name) {
  Strings results = {0};
  FOR_EACH (operand, example->operands) {
    if (!is_result(argument_at(example, operand->argument))) continue;
    if (same_text(operand->name, name)) return;
    PUSH(job->arena, results, operand->name);
  }
  fail(job, NOWHERE, "%s: '" EXPECTED_PREFIX "%s' names no result of this call of %s%s", example->file->path, name,
       example->subject->kernel_name, did_you_mean(job->arena, name, results));
}

// A tensor that no argument takes is most likely a misspelt optional one, or a list's item after a gap.
static void check_all_taken(Job *job, const Example *example, const TensorFile *file) {
  FOR_EACH (stored, file->tensors) {
    const char *expected = after_prefix(stored->name, EXPECTED_PREFIX);
    if (expected) check_expected_name(job, example, expected);
    bool taken = expected;
    FOR_EACH (operand, example->operands)
      taken |= operand->stored == stored;
    if (taken) continue;
    Strings names = {0};
    FOR_EACH (argument, example->subject->signature->arguments) {
      if (argument->kind == TILECAST_TENSOR) PUSH(job->arena, names, argument->name);
      if (is_scalar_kind(argument->kind) && same_text(argument->name, stored->name))
        fail(job, NOWHERE, "%s: '%s' is a scalar; pass it as %s=VALUE", file->path, stored->name, stored->name);
      if (argument->kind == TILECAST_LIST && after_prefix(stored->name, argument->name))
        fail(job, NOWHERE, "%s: '%s' is not in the list, whose items are %s.0, %s.1 and so on without gaps", file->path,
             stored->name, argument->name, argument->name);
    }
    fail(job, NOWHERE, "%s: %s takes no tensor '%s'%s", file->path, example->subject->kernel_name, stored->name,
         did_you_mean(job->arena, stored->name, names));
  }
}

// Returns false if the name means nothing to the kernel.
static bool assign(Job *job, Example *example, const char *name, const char *text) {
  if (!is_signature_name(example->subject->signature, name)) return false;
  int index = find_argument(example, name);
  const Source *source = text_source(job->arena, arena_format(job->arena, "<the value of %s>", name), text);
  Yaml node = {YAML_TEXT, {source, 1, 1}, text};
  if (index < 0)
    define_integer(job->arena, example->scope, name, read_integer(job, &node, example->scope));
  else if (is_scalar_kind(argument_at(example, index)->kind))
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
  FOR_EACH (note, file->notes)
    assign(job, example, note->name, note->value);
  FOR_EACH (assignment, assignments) {
    const char *equals = strchr(*assignment, '=');
    const char *name = arena_substring(job->arena, *assignment, equals - *assignment);
    if (assign(job, example, name, equals + 1)) continue;
    Strings names = NAMES_OF(job->arena, subject->signature->arguments);
    FOR_EACH (dimension, subject->signature->dimensions)
      PUSH(job->arena, names, dimension->name);
    fail(job, NOWHERE, "%s has no scalar or dimension '%s'%s", subject->kernel_name, name,
         did_you_mean(job->arena, name, names));
  }
  for (size_t i = 0; i < subject->signature->arguments.count; i++)
    add_stored_argument(job, example, i, file);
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
