// tilecast inspect --json: what a bundle holds, for programs. Keys may be added within a version, but none is removed.
#include "cli/inspect.h"
#include "spec/operator.h"
#include "support/json.h"
#include "support/text.h"

#include <inttypes.h>
#include <math.h>

enum { REPORT_VERSION = 1 };

static json_t *text_json(const char *text) {
  return text && *text ? json_any_text(text) : json_null();
}

static json_t *program_json(const Program *program) {
  return text_json(program_given(program) ? program->text : NULL);
}

static json_t *default_json(Arena *arena, const BundleArgument *argument) {
  if (argument->presence != TILECAST_OPTIONAL) return json_null();
  if (argument->kind == TILECAST_INTEGER) return json_integer(argument->default_integer);
  double real = argument->default_real;
  return isfinite(real) ? json_real(real) : json_string(real_text(arena, real));
}

static json_t *shape_json(const BundleSpecialisation *owner, const BundleArgument *argument) {
  if (argument->any_rank) return program_given(&argument->size) ? program_json(&argument->size) : json_string("any");
  json_t *shape = json_array();
  FOR_EACH (axis, argument->axes)
    json_array_append_new(shape, text_json(axis_text(owner, axis)));
  return shape;
}

static json_t *argument_json(Arena *arena, const BundleSpecialisation *owner, const BundleArgument *argument) {
  static const char *const KINDS[] = {[TILECAST_TENSOR] = "tensor",
                                      [TILECAST_LIST] = "list",
                                      [TILECAST_INTEGER] = "scalar",
                                      [TILECAST_REAL] = "scalar"};
  json_t *result =
      json_pack("{so ss ss so sb}", "name", text_json(argument->name), "kind", KINDS[argument->kind], "role",
                ROLE_NAMES[argument->role], "dtype", text_json(argument_dtype_text(arena, owner, argument)), "optional",
                argument->presence == TILECAST_OPTIONAL);
  if (is_scalar_kind(argument->kind)) {
    json_object_set_new(result, "default", default_json(arena, argument));
  } else {
    json_object_set_new(result, "shape", shape_json(owner, argument));
    json_object_set_new(result, "strides", json_string(STRIDE_RULE_NAMES[argument->strides]));
  }
  return result;
}

static json_t *launch_json(const BundleModel *model, const BundleLaunch *launch, json_t *bindings) {
  const BundleModule *module = &model->modules.items[launch->module];
  json_t *grid = json_array();
  json_t *parameters = json_array();
  for (size_t i = 0; i < COUNT_OF(launch->grid); i++)
    json_array_append_new(grid, program_given(&launch->grid[i]) ? program_json(&launch->grid[i]) : json_string("1"));
  FOR_EACH (parameter, launch->parameters)
    json_array_append_new(parameters, text_json(parameter->name));
  bool assembled = module->cubin.size > 0;
  return json_pack("{so si so so si si si so so sb so so so}", "entry", text_json(module->entry), "module",
                   launch->module, "when", program_json(&launch->condition), "grid", grid, "threads", launch->threads,
                   "cluster", launch->cluster ? launch->cluster : 1, "shared_bytes", launch->shared_bytes, "registers",
                   assembled ? json_integer(module->registers) : json_null(), "spill_bytes",
                   assembled ? json_integer(module->spill_bytes) : json_null(), "dependent", launch->dependent, "chunk",
                   launch->list_capacity ? json_integer(launch->list_capacity) : json_null(), "parameters", parameters,
                   "bindings", bindings);
}

static json_t *add_members(json_t *object, const BundleConstant *members, size_t count) {
  for (size_t i = 0; i < count; i++)
    json_object_set_new(object, members[i].name, text_json(members[i].value));
  return object;
}

// Calls have a list of their own, so that every entry of "launches" has all the keys of a launch.
static json_t *variant_json(Arena *arena, const BundleModel *model, const BundleSpecialisation *owner,
                            const BundleVariant *variant) {
  json_t *conditions = json_array();
  json_t *workspace = json_object();
  json_t *launches = json_array();
  FOR_EACH (condition, variant->conditions)
    json_array_append_new(conditions, program_json(condition));
  FOR_EACH (piece, variant->workspace)
    json_object_set_new(workspace, piece->name, program_json(&piece->bytes));
  json_t *calls = json_array();
  FOR_EACH (step, variant->launches) {
    StepArguments arguments = step_arguments(arena, model, owner, variant, step);
    json_t *bindings = add_members(json_object(), arguments.items, arguments.count);
    add_members(bindings, step->constants.items, step->constants.count);
    if (step->is_call)
      json_array_append_new(calls,
                            json_pack("{so so so si}", "callee", text_json(model->kernels.items[step->callee].name),
                                      "when", program_json(&step->condition), "bindings", bindings, "step",
                                      (int)(step - variant->launches.items)));
    else
      json_array_append_new(launches, launch_json(model, step, bindings));
  }
  return json_pack("{so so so so so sb sb sb so so so so}", "name", text_json(variant->name), "target",
                   text_json(model->targets.items[variant->target].name), "guard", text_json(variant->guard),
                   "conditions", conditions, "settings", text_json(variant->settings), "reference", variant->reference,
                   "forced_only", variant->forced_only, "stands_in", variant->stands_in, "tuned_on",
                   text_json(variant->gpu), "workspace", workspace, "launches", launches, "calls", calls);
}

static json_t *specialisation_json(Arena *arena, const BundleModel *model, const BundleSpecialisation *owner) {
  json_t *constants = add_members(json_object(), owner->constants.items, owner->constants.count);
  json_t *arguments = json_array();
  json_t *dimensions = json_object();
  json_t *requirements = json_array();
  json_t *variants = json_array();
  FOR_EACH (argument, owner->arguments) {
    if (argument->presence != TILECAST_UNUSED) json_array_append_new(arguments, argument_json(arena, owner, argument));
  }
  FOR_EACH (each, owner->dimensions) {
    json_t *rule =
        json_pack("{so so}", "default", program_json(&each->default_value), "min", program_json(&each->minimum));
    json_object_set_new(dimensions, each->name, rule);
  }
  FOR_EACH (requirement, owner->requirements)
    json_array_append_new(requirements, program_json(&requirement->condition));
  FOR_EACH (variant, owner->variants)
    json_array_append_new(variants, variant_json(arena, model, owner, variant));
  return json_pack("{so so so so so so}", "label", text_json(owner->label), "constants", constants, "arguments",
                   arguments, "dimensions", dimensions, "requirements", requirements, "variants", variants);
}

static json_t *kernel_json(Arena *arena, const BundleModel *model, const BundleKernel *kernel) {
  json_t *specialisations = json_array();
  FOR_EACH (each, kernel->specialisations)
    json_array_append_new(specialisations, specialisation_json(arena, model, each));
  return json_pack("{so so so}", "name", text_json(kernel->name), "operator", text_json(kernel->operator_name),
                   "specialisations", specialisations);
}

static json_t *module_json(const BundleModel *model, const BundleModule *module) {
  return json_pack("{so so sI sI}", "entry", text_json(module->entry), "target",
                   text_json(model->targets.items[module->target].name), "ptx_bytes", (json_int_t)module->ptx.size,
                   "cubin_bytes", (json_int_t)module->cubin.size);
}

void print_bundle_json(Job *job, const BundleModel *model, uint64_t checksum) {
  json_t *targets = json_array();
  json_t *kernels = json_array();
  json_t *modules = json_array();
  FOR_EACH (target, model->targets)
    json_array_append_new(targets, text_json(target->name));
  FOR_EACH (module, model->modules)
    json_array_append_new(modules, module_json(model, module));
  json_t *callees = json_array();
  FOR_EACH (kernel, model->kernels) {
    if (!kernel->hidden) json_array_append_new(kernels, kernel_json(job->arena, model, kernel));
    if (kernel->is_callee) json_array_append_new(callees, kernel_json(job->arena, model, kernel));
  }
  json_t *report =
      json_pack("{si so so ss so so so so}", "version", REPORT_VERSION, "model", text_json(model->model), "generator",
                text_json(model->generator), "checksum", arena_format(job->arena, "%016" PRIx64, checksum), "targets",
                targets, "kernels", kernels, "callees", callees, "modules", modules);
  puts(json_to_text(job->arena, json_keep(job->arena, report), JSON_INDENT(2)));
}
