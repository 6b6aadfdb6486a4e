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

const char *role_name(tilecast_role role) {
  static const char *const NAMES[] = {[TILECAST_IN] = "in", [TILECAST_OUT] = "out", [TILECAST_IN_PLACE] = "in_place"};
  return NAMES[role];
}

const char *stride_rule_name(StrideRule rule) {
  static const char *const NAMES[] = {"rows", "any", "contiguous", "split_rows"};
  return NAMES[rule];
}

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
  if (argument->strides != STRIDES_ROWS) printf(", %s strides", stride_rule_name(argument->strides));
  if (argument->presence == TILECAST_OPTIONAL) printf(", optional");
}

static void print_arguments(Arena *arena, const BundleSpecialisation *owner) {
  int width = 0;
  FOR_EACH (argument, owner->arguments) {
    if ((int)strlen(argument->name) > width) width = (int)strlen(argument->name);
  }
  FOR_EACH (argument, owner->arguments) {
    if (argument->presence == TILECAST_UNUSED) continue;
    bool is_tensor = argument->kind == TILECAST_TENSOR || argument->kind == TILECAST_LIST;
    printf("  %-9s %-*s  %s", is_tensor ? role_name(argument->role) : "scalar", width, argument->name,
           argument_dtype_text(arena, owner, argument));
    if (is_tensor)
      print_tensor(arena, owner, argument);
    else if (argument->presence == TILECAST_OPTIONAL && argument->kind == TILECAST_INTEGER)
      printf(", default %" PRId64, argument->default_integer);
    else if (argument->presence == TILECAST_OPTIONAL)
      printf(", default %s", constant_text(arena, (Constant){CONSTANT_FLOAT, .real = argument->default_real}));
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

const char *parameter_source(Arena *arena, const BundleSpecialisation *owner, const BundleVariant *variant,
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

static const char *piece_view_text(Arena *arena, const BundleVariant *variant, const BundlePass *pass) {
  Strings shape = {0}, strides = {0};
  FOR_EACH (size, pass->shape)
    PUSH(arena, shape, size->text);
  FOR_EACH (stride, pass->strides)
    PUSH(arena, strides, stride->text);
  const char *name = or_empty(variant->workspace.items[pass->index].name);
  const char *text = arena_format(arena, "%s[%s]", name, join_text(arena, shape, ", "));
  return strides.count ? arena_format(arena, "%s with strides [%s]", text, join_text(arena, strides, ", ")) : text;
}

const char *pass_source(Arena *arena, const BundleSpecialisation *owner, const BundleVariant *variant,
                        const BundlePass *pass) {
  switch (pass->kind) {
  case PASS_ARGUMENT: return owner->arguments.items[pass->index].name;
  case PASS_PIECE: return piece_view_text(arena, variant, pass);
  case PASS_INTEGER: return pass->value.text;
  case PASS_REAL: return constant_text(arena, (Constant){CONSTANT_FLOAT, .real = pass->real});
  default: return NULL;
  }
}

// "n=rows", or "rows" alone for "rows=rows".
static const char *binding_text(Arena *arena, const char *name, const char *source) {
  return same_text(name, source) ? name : arena_format(arena, "%s=%s", name, source);
}

static void print_bindings(Arena *arena, const char *heading, Strings bindings) {
  if (bindings.count) printf("        %s %s\n", heading, join_text(arena, bindings, ", "));
}

static void print_call(Arena *arena, const BundleModel *model, const BundleSpecialisation *owner,
                       const BundleVariant *variant, const BundleLaunch *call) {
  const BundleKernel *callee = &model->kernels.items[call->callee];
  printf("      call %s", callee->name);
  if (program_given(&call->condition)) printf(", when %s", or_empty(call->condition.text));
  putchar('\n');
  Strings bindings = {0};
  for (size_t i = 0; i < call->passes.count; i++) {
    const char *source = pass_source(arena, owner, variant, &call->passes.items[i]);
    const char *name = callee->specialisations.items->arguments.items[i].name;
    if (source) PUSH(arena, bindings, binding_text(arena, name, source));
  }
  print_bindings(arena, "args", bindings);
}

static void print_launch(Arena *arena, const BundleModel *model, const BundleSpecialisation *owner,
                         const BundleVariant *variant, const BundleLaunch *launch) {
  const BundleModule *module = &model->modules.items[launch->module];
  Strings grid = {0};
  for (size_t i = 0; i < COUNT_OF(launch->grid) && program_given(&launch->grid[i]); i++)
    PUSH(arena, grid, or_empty(launch->grid[i].text));
  printf("      %s: %" PRIu32 " threads, ", module->entry, launch->threads);
  if (module->cubin.size) printf("%" PRIu32 " registers, ", module->registers);
  if (module->spill_bytes) printf("%" PRIu32 " bytes spilled, ", module->spill_bytes);
  printf("%" PRIu32 " bytes shared, ", launch->shared_bytes);
  if (launch->cluster > 1) printf("cluster %" PRIu32 ", ", launch->cluster);
  if (launch->dependent) printf("dependent, ");
  if (launch->list_capacity) printf("chunk %" PRIu32 ", ", launch->list_capacity);
  printf("grid [%s]", join_text(arena, grid, ", "));
  if (program_given(&launch->condition)) printf(", when %s", or_empty(launch->condition.text));
  putchar('\n');

  Strings parameters = {0}, constants = {0};
  FOR_EACH (parameter, launch->parameters)
    PUSH(arena, parameters, binding_text(arena, parameter->name, parameter_source(arena, owner, variant, parameter)));
  FOR_EACH (constant, launch->constants)
    PUSH(arena, constants, arena_format(arena, "%s=%s", or_empty(constant->name), or_empty(constant->value)));
  print_bindings(arena, "args", parameters);
  print_bindings(arena, "constants", constants);
}

static void print_variant(Arena *arena, const BundleModel *model, const BundleSpecialisation *owner,
                          const BundleVariant *variant) {
  printf("    %s", variant->name);
  if (*or_empty(variant->settings)) printf(" (%s)", variant->settings);
  if (*or_empty(variant->gpu)) printf(", tuned on %s", variant->gpu);
  if (variant->forced_only) printf(", only when forced");
  putchar('\n');
  if (variant->conditions.count) printf("      when %s\n", conditions_text(arena, variant));
  FOR_EACH (piece, variant->workspace)
    printf("      workspace %s: %s bytes\n", piece->name, or_empty(piece->bytes.text));
  FOR_EACH (step, variant->launches) {
    if (step->is_call)
      print_call(arena, model, owner, variant, step);
    else
      print_launch(arena, model, owner, variant, step);
  }
}

// Dispatch gives an untuned GPU the rules of the first real model.
static void print_target(const BundleModel *model, const BundleSpecialisation *specialisation, uint32_t index) {
  const BundleTarget *target = &model->targets.items[index];
  const char *first = NULL;
  FOR_EACH (variant, specialisation->variants)
    if (!first && variant->target == index && variant->gpu && !same_text(variant->gpu, SIMULATOR_NAME))
      first = variant->gpu;
  printf("  %s", target->name);
  if (first)
    printf(": a GPU of capability %u.%u with no tuning of its own takes that of %s", target->capability / 10,
           target->capability % 10, first);
  putchar('\n');
}

static bool has_target(const BundleSpecialisation *specialisation, uint32_t target) {
  FOR_EACH (variant, specialisation->variants) {
    if (variant->target == target) return true;
  }
  return false;
}

static void print_kernel(Arena *arena, const BundleModel *model, const BundleKernel *kernel) {
  FOR_EACH (each, kernel->specialisations) {
    printf("\n%s (%s)%s%s\n", kernel->name, yaml_quote(arena, or_empty(kernel->operator_name)),
           *or_empty(each->label) ? ": " : "", or_empty(each->label));
    print_constants(arena, each);
    if (!kernel->is_callee) print_signature(arena, each);
    for (uint32_t target = 0; target < model->targets.count; target++) {
      if (!kernel->is_callee || has_target(each, target)) print_target(model, each, target);
      FOR_EACH (variant, each->variants) {
        if (variant->target == target) print_variant(arena, model, each, variant);
      }
    }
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
