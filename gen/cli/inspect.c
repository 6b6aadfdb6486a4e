// tilecast inspect: what a bundle holds, for people.
#include "cli/inspect.h"

#include "build/bundle/bundle.h"
#include "cli/commands.h"
#include "runner/session.h"
#include "spec/operator.h"
#include "support/text.h"

#include <inttypes.h>

static const Option OPTIONS[] = {
    {"json", 0, NULL, "print JSON"},
    {0},
};

const char *const ROLE_NAMES[] = {[TILECAST_IN] = "in", [TILECAST_OUT] = "out", [TILECAST_IN_PLACE] = "in_place"};
const char *const STRIDE_RULE_NAMES[] = {"rows", "any", "contiguous", "split_rows"};

const char *argument_dtype_text(Arena *arena, const BundleSpecialisation *owner, const BundleArgument *argument) {
  if (argument->dtype_rule == DTYPE_RULE_SAME)
    return arena_format(arena, "like %s", owner->arguments.items[argument->dtype_of].name);
  const char *name = argument->dtype_rule == DTYPE_RULE_FIXED ? tilecast_dtype_name(argument->dtype) : NULL;
  return name ? name : "any";
}

static const char *or_empty(const char *text) {
  return text ? text : "";
}

const char *axis_text(const BundleSpecialisation *owner, const BundleAxis *axis) {
  if (axis->kind == AXIS_DIMENSION) return owner->dimensions.items[axis->dimension].name;
  return axis->kind == AXIS_FREE ? "_" : or_empty(axis->size.text);
}

static void print_tensor(Arena *arena, const BundleSpecialisation *owner, const BundleArgument *argument) {
  Strings axes = {0};
  FOR_EACH (axis, argument->axes)
    PUSH(arena, axes, axis_text(owner, axis));
  if (argument->any_rank)
    printf(" %s", program_given(&argument->size) ? or_empty(argument->size.text) : "of any shape");
  else
    printf(" [%s]", join_text(arena, axes, ", "));
  if (argument->kind == TILECAST_LIST) printf(", a list");
  if (argument->strides != STRIDES_ROWS) printf(", %s strides", STRIDE_RULE_NAMES[argument->strides]);
  if (argument->presence == TILECAST_OPTIONAL) printf(", optional");
}

static void print_arguments(Arena *arena, const BundleSpecialisation *owner) {
  int width = 0;
  FOR_EACH (argument, owner->arguments) {
    if ((int)strlen(argument->name) > width) width = (int)strlen(argument->name);
  }
  FOR_EACH (argument, owner->arguments) {
    if (argument->presence == TILECAST_UNUSED) continue;
    bool is_tensor = !is_scalar_kind(argument->kind);
    printf("  %-9s %-*s  %s", is_tensor ? ROLE_NAMES[argument->role] : "scalar", width, argument->name,
           argument_dtype_text(arena, owner, argument));
    if (is_tensor)
      print_tensor(arena, owner, argument);
    else if (argument->presence == TILECAST_OPTIONAL && argument->kind == TILECAST_INTEGER)
      printf(", default %" PRId64, argument->default_integer);
    else if (argument->presence == TILECAST_OPTIONAL)
      printf(", default %s", real_text(arena, argument->default_real));
    putchar('\n');
  }
}

static void print_constants(Arena *arena, const BundleSpecialisation *owner) {
  Strings constants = {0};
  FOR_EACH (each, owner->constants)
    PUSH(arena, constants, arena_format(arena, "%s=%s", each->name, yaml_quote(arena, or_empty(each->value))));
  if (constants.count) printf("  %-9s %s\n", "with", join_text(arena, constants, ", "));
}

static void print_signature(Arena *arena, const BundleSpecialisation *owner) {
  print_arguments(arena, owner);
  FOR_EACH (dimension, owner->dimensions) {
    if (program_given(&dimension->default_value))
      printf("  %-9s %s = %s\n", "default", dimension->name, or_empty(dimension->default_value.text));
    if (program_given(&dimension->minimum))
      printf("  %-9s %s >= %s\n", "require", dimension->name, or_empty(dimension->minimum.text));
  }
  FOR_EACH (requirement, owner->requirements)
    printf("  %-9s %s\n", "require", or_empty(requirement->condition.text));
}

// "map of x[rows, 256] in boxes of [64, 128]"
static const char *map_text(Arena *arena, const char *tensor, const BundleParameter *map) {
  Strings shape = {0}, box = {0};
  FOR_EACH (axis, map->axes) {
    PUSH(arena, shape, axis->size.text);
    PUSH(arena, box, arena_format(arena, "%u", axis->box));
  }
  return arena_format(arena, "map of %s[%s] in boxes of [%s]", or_empty(tensor), join_text(arena, shape, ", "),
                      join_text(arena, box, ", "));
}

static const char *parameter_source(Arena *arena, const BundleSpecialisation *owner, const BundleVariant *variant,
                                    const BundleParameter *parameter) {
  const char *value = or_empty(parameter->value.text);
  switch (parameter->kind) {
  case PARAMETER_ARGUMENT: return owner->arguments.items[parameter->index].name;
  case PARAMETER_WORKSPACE: return or_empty(variant->workspace.items[parameter->index].name);
  case PARAMETER_TENSOR_MAP: return map_text(arena, owner->arguments.items[parameter->index].name, parameter);
  case PARAMETER_PIECE_MAP: return map_text(arena, variant->workspace.items[parameter->index].name, parameter);
  case PARAMETER_COLUMN: return arena_format(arena, "column of %s", value);
  case PARAMETER_PREFIX: return arena_format(arena, "prefix of %s", value);
  case PARAMETER_CHUNK_PREFIX: return arena_format(arena, "chunk_prefix of %s", value);
  default: return value;
  }
}

// Those up to the first that is not given, between commas.
static const char *programs_text(Arena *arena, const Program *programs, size_t count) {
  Strings texts = {0};
  for (size_t i = 0; i < count && program_given(&programs[i]); i++)
    PUSH(arena, texts, or_empty(programs[i].text));
  return join_text(arena, texts, ", ");
}

static const char *piece_view_text(Arena *arena, const BundlePiece *piece, const BundlePass *pass) {
  Text text = {arena};
  text_format(&text, "%s[%s]", or_empty(piece->name), programs_text(arena, pass->shape.items, pass->shape.count));
  if (pass->strides.count)
    text_format(&text, " with strides [%s]", programs_text(arena, pass->strides.items, pass->strides.count));
  return text.data;
}

static const char *pass_source(Arena *arena, const BundleSpecialisation *owner, const BundleVariant *variant,
                               const BundlePass *pass) {
  switch (pass->kind) {
  case PASS_ARGUMENT: return owner->arguments.items[pass->index].name;
  case PASS_PIECE: return piece_view_text(arena, &variant->workspace.items[pass->index], pass);
  case PASS_INTEGER: return pass->value.text;
  case PASS_REAL: return real_text(arena, pass->real);
  default: return NULL;
  }
}

StepArguments step_arguments(Arena *arena, const BundleModel *model, const BundleSpecialisation *owner,
                             const BundleVariant *variant, const BundleLaunch *step) {
  StepArguments arguments = {0};
  FOR_EACH (parameter, step->parameters)
    PUSH(arena, arguments, (BundleConstant){parameter->name, parameter_source(arena, owner, variant, parameter)});
  for (size_t i = 0; step->is_call && i < step->passes.count; i++) {
    const char *name = model->kernels.items[step->callee].specialisations.items->arguments.items[i].name;
    const char *source = pass_source(arena, owner, variant, &step->passes.items[i]);
    if (source) PUSH(arena, arguments, (BundleConstant){name, source});
  }
  return arguments;
}

// "n=rows", or "rows" alone for "rows=rows".
static void print_bindings(const char *heading, const BundleConstant *bindings, size_t count) {
  if (!count) return;
  printf("        %s", heading);
  for (size_t i = 0; i < count; i++) {
    const char *name = or_empty(bindings[i].name);
    const char *value = or_empty(bindings[i].value);
    printf("%s %s", i ? "," : "", name);
    if (!same_text(name, value)) printf("=%s", value);
  }
  putchar('\n');
}

static void print_launch(Arena *arena, const BundleModule *module, const BundleLaunch *launch) {
  printf("      %s: %u threads, ", module->entry, launch->threads);
  if (module->cubin.size) printf("%u registers, ", module->registers);
  if (module->spill_bytes) printf("%u bytes spilled, ", module->spill_bytes);
  printf("%u bytes shared, ", launch->shared_bytes);
  if (launch->cluster > 1) printf("cluster %u, ", launch->cluster);
  if (launch->dependent) printf("dependent, ");
  if (launch->list_capacity) printf("chunk %u, ", launch->list_capacity);
  printf("grid [%s]", programs_text(arena, launch->grid, COUNT_OF(launch->grid)));
}

static void print_variant(Arena *arena, const BundleModel *model, const BundleSpecialisation *owner,
                          const BundleVariant *variant) {
  printf("    %s", variant->name);
  if (*or_empty(variant->settings)) printf(" (%s)", variant->settings);
  if (*or_empty(variant->gpu)) printf(", tuned on %s", variant->gpu);
  if (variant->forced_only) printf(", only when forced");
  if (variant->stands_in) printf(", only where the one above cannot be scheduled");
  putchar('\n');
  if (variant->conditions.count) printf("      when %s\n", conditions_text(arena, variant));
  FOR_EACH (piece, variant->workspace)
    printf("      workspace %s: %s bytes\n", piece->name, or_empty(piece->bytes.text));
  FOR_EACH (step, variant->launches) {
    if (step->is_call)
      printf("      call %s", model->kernels.items[step->callee].name);
    else
      print_launch(arena, &model->modules.items[step->module], step);
    if (program_given(&step->condition)) printf(", when %s", or_empty(step->condition.text));
    putchar('\n');
    StepArguments arguments = step_arguments(arena, model, owner, variant, step);
    print_bindings("args", arguments.items, arguments.count);
    print_bindings("constants", step->constants.items, step->constants.count);
  }
}

// Dispatch gives an untuned GPU the rules of the nearest real model.
static void print_target(Arena *arena, const BundleModel *model, const BundleSpecialisation *owner, uint32_t index,
                         bool even_if_empty) {
  const BundleTarget *target = &model->targets.items[index];
  VECTOR(const BundleVariant *) variants = {0};
  Strings models = {0};
  FOR_EACH (variant, owner->variants) {
    if (variant->target != index) continue;
    PUSH(arena, variants, variant);
    if (variant->gpu && !same_text(variant->gpu, SIMULATOR_NAME)) push_unique(arena, &models, variant->gpu);
  }
  if (!variants.count && !even_if_empty) return;
  printf("  %s", target->name);
  if (models.count)
    printf(": a GPU of capability %u.%u with no tuning of its own takes that of %s", target->capability / 10,
           target->capability % 10, join_text(arena, models, " or "));
  putchar('\n');
  FOR_EACH (variant, variants)
    print_variant(arena, model, owner, *variant);
}

static void print_kernel(Arena *arena, const BundleModel *model, const BundleKernel *kernel) {
  FOR_EACH (each, kernel->specialisations) {
    printf("\n%s (%s)%s%s\n", kernel->name, yaml_quote(arena, or_empty(kernel->operator_name)),
           *or_empty(each->label) ? ": " : "", or_empty(each->label));
    print_constants(arena, each);
    if (!kernel->is_callee) print_signature(arena, each);
    for (uint32_t target = 0; target < model->targets.count; target++)
      print_target(arena, model, each, target, !kernel->is_callee);
  }
}

static void print_bundle(Arena *arena, const BundleModel *model, uint64_t checksum) {
  Strings targets = NAMES_OF(arena, model->targets);
  size_t cubins = 0;
  FOR_EACH (module, model->modules)
    cubins += module->cubin.size > 0;
  printf("model      %s\ngenerator  tilecast %s\nchecksum   %016" PRIx64 "\ntargets    %s\n",
         yaml_quote(arena, or_empty(model->model)), or_empty(model->generator), checksum,
         join_text(arena, targets, ", "));
  printf("modules    %zu of PTX, %zu with a cubin%s\n", model->modules.count, cubins,
         cubins < model->modules.count ? " (register counts come from ptxas)" : "");
  FOR_EACH (kernel, model->kernels) {
    if (!kernel->hidden || kernel->is_callee) print_kernel(arena, model, kernel);
  }
}

static int run_inspect(Job *job, CommandLine *line) {
  tilecast_bundle *bundle = NULL;
  require(job, tilecast_open(line->operands.items[0], NULL, &bundle));
  keep_bundle(job->arena, bundle);
  if (option_given(line, "json"))
    print_bundle_json(job, model_of_bundle(bundle), tilecast_bundle_checksum(bundle));
  else
    print_bundle(job->arena, model_of_bundle(bundle), tilecast_bundle_checksum(bundle));
  return 0;
}

const Command INSPECT_COMMAND = {
    "inspect", "BUNDLE",   1, 1, "Show a bundle's kernels, variants, guards, registers and shared memory",
    OPTIONS,   run_inspect};
