// Checks a decoded model once, so that dispatch can follow its indices and run its bytecode without looking.
#include "bundle/evaluate.h"
#include "bundle/format.h"
#include "common/dtypes.h"
#include "common/targets.h"
#include "common/tensor_map.h"

enum { MOST_THREADS = 1024, MOST_SHARED_BYTES = 1 << 24 };

#define REQUIRE(condition, ...)                                          \
  do {                                                                   \
    if (!(condition)) return REFUSE(TILECAST_ERROR_BUNDLE, __VA_ARGS__); \
  } while (0)

typedef BundleSpecialisation *Signature;

static tilecast_kind kind_of(Signature signature, size_t index) {
  return index < signature->arguments.count ? signature->arguments.items[index].kind : TILECAST_ABSENT;
}

static bool is_loop_slot(int64_t slot) {
  return slot >= SLOT_LOOPS && slot < SLOT_TEMPORARIES;
}
static bool is_temporary(int64_t slot) {
  return slot >= SLOT_TEMPORARIES && slot < SLOT_DIMENSIONS;
}

static bool is_slot(Signature signature, int64_t slot) {
  if (slot >= SLOT_ARGUMENTS) return (size_t)(slot - SLOT_ARGUMENTS) < signature->arguments.count;
  if (slot >= SLOT_DIMENSIONS) return (size_t)(slot - SLOT_DIMENSIONS) < signature->dimensions.count;
  return slot >= SLOT_LOOPS || (slot >= 0 && slot <= SLOT_CAPABILITY);
}

static bool is_valid_code(Signature signature, const Bytecode *code, size_t count, int depth);

// `rest` instructions follow it in its program or its loop.
static bool is_valid_instruction(Signature signature, const Bytecode *code, size_t rest, int depth) {
  if (code->from_slot && !is_slot(signature, code->operand)) return false;
  if (code->opcode < CODE_STORE) return true;
  if (code->opcode == CODE_STORE) return !code->from_slot && is_temporary(code->operand);
  if (code->opcode <= CODE_LOOP) {
    if (code->from_slot || (uint64_t)code->operand > rest) return false;
    return code->opcode != CODE_LOOP ||
           (depth < MOST_LOOP_DEPTH && is_loop_slot(code->item) && is_temporary(code->argument) &&
            is_valid_code(signature, code + 1, (size_t)code->operand, depth + 1));
  }
  tilecast_kind kind = kind_of(signature, code->argument);
  if (code->opcode >= CODE_CHUNK_BEGIN) return code->opcode < CODE_COUNT && kind == TILECAST_LIST;
  return kind == TILECAST_LIST ? is_loop_slot(code->item) || is_temporary(code->item)
                               : kind == TILECAST_TENSOR && !code->item;
}

static bool is_valid_code(Signature signature, const Bytecode *code, size_t count, int depth) {
  for (size_t i = 0; i < count; i++) {
    if (!is_valid_instruction(signature, &code[i], count - i - 1, depth)) return false;
    if (code[i].opcode == CODE_LOOP) i += (size_t)code[i].operand;
  }
  return true;
}

static tilecast_status verify_optional(Signature signature, Program *program) {
  REQUIRE(!program_given(program) ||
              (program->text && is_valid_code(signature, program->code.items, program->code.count, 0)),
          "an expression's code is invalid");
  return TILECAST_OK;
}

static tilecast_status verify_program(Signature signature, Program *program) {
  REQUIRE(program_given(program), "an expression is missing");
  return verify_optional(signature, program);
}

// Kernels compute in it.
static bool is_plain_dtype(tilecast_dtype dtype) {
  const DTypeInfo *info = find_dtype_info(dtype);
  return info && info->triton;
}

static tilecast_status verify_dtype_rule(Signature signature, const BundleArgument *argument) {
  if (argument->dtype_rule == DTYPE_RULE_FIXED) {
    REQUIRE(tilecast_dtype_name(argument->dtype), "'%s' has an unknown dtype", argument->name);
  } else if (argument->dtype_rule == DTYPE_RULE_ANY) {
    REQUIRE(argument->role != TILECAST_OUT, "the output '%s' must say its dtype", argument->name);
  } else {
    tilecast_kind kind = kind_of(signature, argument->dtype_of);
    REQUIRE(argument->dtype_rule == DTYPE_RULE_SAME && (kind == TILECAST_TENSOR || kind == TILECAST_LIST),
            "'%s' takes its dtype from no tensor", argument->name);
    const BundleArgument *source = &signature->arguments.items[argument->dtype_of];
    REQUIRE(source->presence == TILECAST_REQUIRED && source->role != TILECAST_OUT &&
                source->dtype_rule != DTYPE_RULE_SAME,
            "'%s' must take its dtype from a required input that has its own", argument->name);
  }
  return TILECAST_OK;
}

static bool axis_has_size(Signature signature, const BundleArgument *argument, const BundleAxis *axis) {
  switch (axis->kind) {
  case AXIS_EXPRESSION: return program_given(&axis->size);
  case AXIS_DIMENSION: return axis->dimension < signature->dimensions.count;
  case AXIS_FREE: return argument->role != TILECAST_OUT;
  default: return false;
  }
}

// Also of a scalar or an unused argument: whatever walks a signature then need not know which shapes mean something.
static tilecast_status verify_shape(Signature signature, BundleArgument *argument) {
  TRY(verify_optional(signature, &argument->rank));
  TRY(verify_optional(signature, &argument->size));
  FOR_ITEMS (axis, argument->axes) {
    TRY(verify_optional(signature, &axis->size));
    REQUIRE(axis_has_size(signature, argument, axis), "an axis of '%s' has no size", argument->name);
  }
  return TILECAST_OK;
}

static tilecast_status verify_tensor(Signature signature, BundleArgument *argument) {
  bool output = argument->role == TILECAST_OUT;
  REQUIRE(!output || argument->kind == TILECAST_TENSOR, "the list '%s' cannot be an output", argument->name);
  REQUIRE(argument->strides <= STRIDES_SPLIT_ROWS, "'%s' has an unknown rule for strides", argument->name);
  REQUIRE(argument->strides != STRIDES_SPLIT_ROWS ||
              (argument->kind == TILECAST_TENSOR && !output && !argument->any_rank && argument->axes.count),
          "the rows of '%s' cannot be split", argument->name);
  REQUIRE(program_given(&argument->rank) == program_given(&argument->size) &&
              (argument->any_rank ? !output || program_given(&argument->rank) : !program_given(&argument->rank)),
          "'%s' must have a shape", argument->name);
  return verify_dtype_rule(signature, argument);
}

static tilecast_status verify_argument(Signature signature, BundleArgument *argument, const BundleArgument *first) {
  REQUIRE(argument->name && argument->kind >= TILECAST_TENSOR && argument->kind <= TILECAST_REAL &&
              argument->role <= TILECAST_IN_PLACE && argument->presence <= TILECAST_UNUSED,
          "an argument is invalid");
  REQUIRE(strcmp(argument->name, first->name) == 0 && argument->kind == first->kind && argument->role == first->role,
          "its specialisations disagree about the argument '%s'", argument->name);
  REQUIRE(argument->axes.count <= (argument->any_rank ? 0 : TILECAST_MAX_RANK), "'%s' has too many axes",
          argument->name);
  TRY(verify_shape(signature, argument));
  if (argument->presence == TILECAST_UNUSED) return TILECAST_OK;
  if (argument->kind <= TILECAST_LIST) return verify_tensor(signature, argument);
  REQUIRE(argument->role == TILECAST_IN && is_plain_dtype(argument->dtype) &&
              is_integer_dtype(argument->dtype) == (argument->kind == TILECAST_INTEGER),
          "the scalar '%s' has the wrong dtype or role", argument->name);
  argument->absent_value =
      argument->kind == TILECAST_REAL ? real_bits(argument->dtype, argument->default_real) : argument->default_integer;
  return TILECAST_OK;
}

static tilecast_status verify_map(Signature signature, const BundleVariant *variant, const BundleParameter *map) {
  bool has_address = map->kind == PARAMETER_PIECE_MAP ? map->index < variant->workspace.count
                                                      : kind_of(signature, map->index) == TILECAST_TENSOR;
  REQUIRE(has_address && is_plain_dtype(map->dtype), "a tensor map names no tensor, or has no dtype");
  size_t rank = map->axes.count;
  REQUIRE(rank >= 1 && rank <= TENSOR_MAP_MAX_RANK, "a tensor map has an impossible rank");
  for (size_t i = 0; i < rank; i++) {
    BundleMapAxis *axis = &map->axes.items[i];
    TRY(verify_program(signature, &axis->size));
    TRY(verify_program(signature, &axis->stride));
    bool fits = i + 1 < rank ? axis->box >= 1 && axis->box <= TENSOR_MAP_MAX_BOX
                             : tensor_map_takes_row(axis->box * element_bytes(map->dtype));
    REQUIRE(fits, "a tensor map has an impossible box");
  }
  return TILECAST_OK;
}

// Gives the bytes of one element and their number.
static tilecast_status measure_parameter(Signature signature, const BundleVariant *variant, const BundleLaunch *launch,
                                         BundleParameter *parameter, uint64_t *size, uint64_t *count) {
  *size = sizeof(uint64_t);
  *count = 1;
  TRY(verify_optional(signature, &parameter->value));
  REQUIRE(is_map(parameter) || !parameter->axes.count, "only a tensor map has axes");
  if (is_map(parameter)) {
    *size = TENSOR_MAP_BYTES;
    TRY(verify_map(signature, variant, parameter));
  } else if (parameter->kind == PARAMETER_WORKSPACE) {
    REQUIRE(parameter->index < variant->workspace.count, "a parameter names no workspace piece");
  } else if (parameter->kind == PARAMETER_ARGUMENT) {
    tilecast_kind kind = kind_of(signature, parameter->index);
    REQUIRE(kind != TILECAST_ABSENT && kind != TILECAST_LIST, "a parameter names no tensor or scalar");
    tilecast_dtype dtype = signature->arguments.items[parameter->index].dtype;
    REQUIRE(kind == TILECAST_TENSOR || is_plain_dtype(dtype), "a parameter names an unused scalar");
    if (kind != TILECAST_TENSOR) *size = (uint64_t)element_bytes(dtype);
  } else {
    REQUIRE(parameter->kind <= PARAMETER_CHUNK_PREFIX && is_plain_dtype(parameter->dtype) &&
                is_integer_dtype(parameter->dtype),
            "a computed parameter must be an integer");
    REQUIRE(parameter->kind == PARAMETER_VALUE || launch->list_capacity, "a column needs a launch over a list");
    REQUIRE(program_given(&parameter->value), "a computed parameter has no value");
    *size = (uint64_t)element_bytes(parameter->dtype);
    if (parameter->kind == PARAMETER_COLUMN)
      *count = (uint64_t)launch->list_capacity * parameter->width;
    else if (parameter->kind != PARAMETER_VALUE)
      *count = (uint64_t)launch->list_capacity + 1;
  }
  return TILECAST_OK;
}

// Each is aligned to its element, a table to 8 bytes and a map to 64: an i32, a pointer and a bool lie at 0, 8 and 16.
static uint64_t parameter_alignment(const BundleParameter *parameter, uint64_t element) {
  if (is_map(parameter)) return TENSOR_MAP_ALIGNMENT;
  return parameter->kind >= PARAMETER_COLUMN ? sizeof(uint64_t) : element;
}

static tilecast_status place_parameters(Signature signature, const BundleVariant *variant, BundleLaunch *launch) {
  REQUIRE(launch->parameters.count <= MOST_PARAMETERS, "a launch has more than %d parameters", MOST_PARAMETERS);
  uint64_t end = 0;
  FOR_ITEMS (parameter, launch->parameters) {
    uint64_t size, count;
    TRY(measure_parameter(signature, variant, launch, parameter, &size, &count));
    end += -end % parameter_alignment(parameter, size);
    launch->has_maps |= is_map(parameter);
    REQUIRE(count >= 1 && count <= MOST_PARAMETER_BYTES && end + size * count <= MOST_PARAMETER_BYTES,
            "a launch's parameters take more than %d bytes", MOST_PARAMETER_BYTES);
    parameter->offset = (uint32_t)end;
    parameter->bytes = (uint32_t)(size * count);
    end += parameter->bytes;
    if (!parameter->name) parameter->name = "a parameter";
  }
  launch->parameter_bytes = (uint32_t)end;
  return TILECAST_OK;
}

static tilecast_status verify_pass(Signature signature, const BundleVariant *variant, BundlePass *pass) {
  REQUIRE(pass->kind <= PASS_REAL, "a call passes something of an unknown kind");
  TRY(pass->kind == PASS_INTEGER ? verify_program(signature, &pass->value) : verify_optional(signature, &pass->value));
  FOR_ITEMS (size, pass->shape)
    TRY(verify_program(signature, size));
  FOR_ITEMS (stride, pass->strides)
    TRY(verify_program(signature, stride));
  if (pass->kind == PASS_ARGUMENT) {
    tilecast_kind kind = kind_of(signature, pass->index);
    REQUIRE(kind != TILECAST_ABSENT && kind != TILECAST_INTEGER, "a call passes no tensor, list or float");
  } else if (pass->kind == PASS_PIECE) {
    REQUIRE(pass->index < variant->workspace.count && tilecast_dtype_name(pass->dtype),
            "a call passes no workspace piece");
    REQUIRE(pass->shape.count <= TILECAST_MAX_RANK &&
                (!pass->strides.count || pass->strides.count == pass->shape.count),
            "a call passes a workspace piece with an impossible shape");
  }
  return TILECAST_OK;
}

static tilecast_status verify_call(const BundleModel *model, Signature signature, const BundleVariant *variant,
                                   const BundleLaunch *call) {
  REQUIRE(call->callee < model->kernels.count, "a call names no kernel");
  BundleKernel *callee = &model->kernels.items[call->callee];
  callee->is_callee = true;
  REQUIRE(callee->specialisations.count == 1 && call->passes.count == callee->specialisations.items->arguments.count &&
              call->passes.count <= MOST_ARGUMENTS,
          "a call does not match its callee");
  size_t pieces = 0;
  FOR_ITEMS (pass, call->passes) {
    TRY(verify_pass(signature, variant, pass));
    pieces += pass->kind == PASS_PIECE;
  }
  REQUIRE(pieces <= MOST_WORKSPACE_PIECES, "a call passes more than %d workspace pieces", MOST_WORKSPACE_PIECES);
  return TILECAST_OK;
}

static bool serves_target(const BundleModel *model, const BundleModule *module, uint32_t target) {
  const BundleTarget *own = &model->targets.items[module->target];
  return module->target == target || (!own->exact && own->capability <= model->targets.items[target].capability);
}

static tilecast_status verify_launch(const BundleModel *model, Signature signature, const BundleVariant *variant,
                                     BundleLaunch *launch) {
  TRY(verify_optional(signature, &launch->condition));
  if (launch->is_call) return verify_call(model, signature, variant, launch);
  REQUIRE(launch->module < model->modules.count &&
              serves_target(model, &model->modules.items[launch->module], variant->target),
          "a launch names no module of its target");
  REQUIRE(launch->threads >= 1 && launch->threads <= MOST_THREADS && launch->cluster <= TARGET_MAX_CLUSTER &&
              launch->shared_bytes <= MOST_SHARED_BYTES,
          "a launch's block, cluster or shared memory has an impossible size");
  REQUIRE(!launch->list_capacity || kind_of(signature, launch->list) == TILECAST_LIST, "a launch is over no list");
  for (int i = 0; i < 3; i++)
    TRY(verify_optional(signature, &launch->grid[i]));
  return place_parameters(signature, variant, launch);
}

static tilecast_status verify_variant(const BundleModel *model, Signature signature, BundleVariant *variant) {
  REQUIRE(variant->name && variant->target < model->targets.count, "a variant lacks a name or a target");
  REQUIRE(variant->workspace.count <= MOST_WORKSPACE_PIECES, "'%s' has more than %d workspace pieces", variant->name,
          MOST_WORKSPACE_PIECES);
  FOR_ITEMS (condition, variant->conditions)
    TRY(verify_program(signature, condition));
  FOR_ITEMS (piece, variant->workspace)
    TRY(verify_program(signature, &piece->bytes));
  FOR_ITEMS (launch, variant->launches)
    TRY(verify_launch(model, signature, variant, launch));
  return TILECAST_OK;
}

static bool same_code(const Program *first, const Program *second) {
  if (first->code.count != second->code.count) return false;
  for (size_t i = 0; i < first->code.count; i++) {
    const Bytecode *one = &first->code.items[i], *other = &second->code.items[i];
    if (one->opcode != other->opcode || one->from_slot != other->from_slot || one->argument != other->argument ||
        one->item != other->item || one->operand != other->operand)
      return false;
  }
  return true;
}

static void share_conditions(BundleSpecialisation *specialisation, BundleVariant *variant) {
  FOR_ITEMS (condition, variant->conditions) {
    size_t index = 0;
    while (index < specialisation->condition_count && !same_code(condition, specialisation->conditions[index]))
      index++;
    if (index == MOST_SHARED_CONDITIONS) {
      variant->own_conditions = true;
      return;
    }
    if (index == specialisation->condition_count)
      specialisation->conditions[specialisation->condition_count++] = condition;
    variant->shared_conditions |= UINT64_C(1) << index;
  }
}

static tilecast_status verify_signature(Signature signature, Signature first) {
  REQUIRE(signature->arguments.count <= MOST_ARGUMENTS, "it has more than %d arguments", MOST_ARGUMENTS);
  REQUIRE(signature->dimensions.count <= MOST_DIMENSIONS, "it has more than %d dimensions", MOST_DIMENSIONS);
  REQUIRE(signature->arguments.count == first->arguments.count, "its specialisations disagree about its arguments");
  for (size_t i = 0; i < signature->arguments.count; i++)
    TRY(verify_argument(signature, &signature->arguments.items[i], &first->arguments.items[i]));
  FOR_ITEMS (each, signature->dimensions) {
    REQUIRE(each->name, "a dimension has no name");
    TRY(verify_optional(signature, &each->default_value));
    TRY(verify_optional(signature, &each->minimum));
  }
  FOR_ITEMS (each, signature->requirements) {
    TRY(verify_program(signature, &each->condition));
    for (size_t i = 0; i < each->values.count; i++)
      TRY(verify_program(signature, &each->values.items[i]));
  }
  return TILECAST_OK;
}

static tilecast_status verify_kernel(BundleModel *model, const BundleKernel *kernel) {
  REQUIRE(kernel->specialisations.count, "it has no specialisation");
  FOR_ITEMS (each, kernel->specialisations) {
    TRY(verify_signature(each, kernel->specialisations.items));
    classify_defaults(each);
    FOR_ITEMS (variant, each->variants) {
      TRY(verify_variant(model, each, variant));
      REQUIRE(!variant->stands_in || (variant > each->variants.items && variant[-1].target == variant->target),
              "a variant stands in for none of its target");
      share_conditions(each, variant);
    }
    each->first_variant = model->variant_count;
    model->variant_count += each->variants.count;
  }
  return TILECAST_OK;
}

// A cycle never stops going deeper, so the limit on the depth refuses it.
static tilecast_status count_calls(const BundleModel *model, BundleKernel *kernel, int depth) {
  if (kernel->calls_counted) return TILECAST_OK;
  REQUIRE(depth <= MOST_CALLEES, "the bundle is malformed: its kernels call one another without end");
  FOR_ITEMS (specialisation, kernel->specialisations) {
    FOR_ITEMS (variant, specialisation->variants) {
      uint32_t calls = 0;
      FOR_ITEMS (step, variant->launches) {
        if (!step->is_call) continue;
        BundleKernel *callee = &model->kernels.items[step->callee];
        TRY(count_calls(model, callee, depth + 1));
        calls += 1 + callee->most_calls;
        REQUIRE(calls <= MOST_CALLEES, "the bundle's kernel '%s' makes more than %d calls", kernel->name, MOST_CALLEES);
      }
      variant->has_calls = calls > 0;
      if (calls > kernel->most_calls) kernel->most_calls = calls;
    }
  }
  kernel->calls_counted = true;
  return TILECAST_OK;
}

tilecast_status verify_model(BundleModel *model) {
  for (size_t i = 0; i < model->targets.count; i++)
    REQUIRE(model->targets.items[i].name, "the bundle is malformed: a target has no name");
  FOR_ITEMS (module, model->modules)
    REQUIRE(module->entry && module->ptx.size && module->target < model->targets.count,
            "the bundle is malformed: a module lacks its entry, its PTX or its target");
  FOR_ITEMS (kernel, model->kernels) {
    REQUIRE(kernel->name, "the bundle is malformed: a kernel has no name");
    REQUIRE(verify_kernel(model, kernel) == TILECAST_OK, "the bundle's kernel '%s' is malformed: %s", kernel->name,
            tilecast_last_error());
  }
  FOR_ITEMS (kernel, model->kernels)
    TRY(count_calls(model, kernel, 0));
  return TILECAST_OK;
}
