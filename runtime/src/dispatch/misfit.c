// Says why a call does not fit a kernel: the argument, what was expected and what came.
#include "bundle/tensor.h"
#include "dispatch/bind.h"

#include <inttypes.h>

static const char *kind_text(uint32_t kind) {
  switch (kind) {
  case TILECAST_TENSOR: return "a tensor";
  case TILECAST_LIST: return "a list of tensors";
  case TILECAST_INTEGER: return "an integer";
  case TILECAST_REAL: return "a float";
  default: return "a value of an unknown kind";
  }
}

static void begin(Message *message, const BoundCall *bound, const BundleArgument *argument, const size_t *item) {
  message->size = 0;
  message_add(message, "%s: '%s", bound->kernel->name, argument->name);
  if (item && argument->kind == TILECAST_LIST) message_add(message, "[%zu]", *item);
  message_add(message, "' ");
}

static void add_device(Message *message, tilecast_device device) {
  if (device.type == TILECAST_CPU)
    message_add(message, "the cpu");
  else if (device.type == TILECAST_CUDA)
    message_add(message, "cuda:%d", device.id);
  else
    message_add(message, "a device of DLPack type %d", device.type);
}

// "[tokens=3, 256]". Without `wanted`, a value is shown only where an earlier tensor gave it.
static void add_wanted_shape(Message *message, const BoundCall *bound, const BundleArgument *argument,
                             const tilecast_shape *wanted) {
  message_add(message, "[");
  for (size_t i = 0; i < argument->axes.count; i++) {
    const BundleAxis *axis = &argument->axes.items[i];
    message_add(message, "%s", i ? ", " : "");
    if (axis->kind == AXIS_DIMENSION) {
      message_add(message, "%s", bound->specialisation->dimensions.items[axis->dimension].name);
      if (bound->given_dimensions >> axis->dimension & 1)
        message_add(message, "=%" PRId64, bound->frame.slots[SLOT_DIMENSIONS + axis->dimension]);
    } else {
      message_add(message, "%s", axis->kind == AXIS_FREE ? "_" : axis->size.text);
      if (wanted && axis->kind == AXIS_EXPRESSION && !is_literal(&axis->size))
        message_add(message, "=%" PRId64, wanted->shape[i]);
    }
  }
  message_add(message, "]");
}

static void add_shape(Message *message, const BoundCall *bound, const BundleArgument *argument,
                      const tilecast_tensor *tensor, const tilecast_shape *wanted) {
  message_add(message, "must have shape ");
  if (argument->any_rank && wanted)
    message_add_numbers(message, wanted->shape, wanted->ndim);
  else
    add_wanted_shape(message, bound, argument, wanted);
  message_add(message, ", not ");
  message_add_numbers(message, tensor->shape, tensor->ndim);
}

void report_shape(const BoundCall *bound, size_t index, size_t item, const tilecast_tensor *tensor,
                  const tilecast_shape *wanted) {
  Message message;
  begin(&message, bound, &bound->specialisation->arguments.items[index], &item);
  add_shape(&message, bound, &bound->specialisation->arguments.items[index], tensor, wanted);
  set_last_error("%s", message.text);
}

// Lists the dtypes of every specialisation that the call fitted up to this argument.
static void add_fixed_dtypes(Message *message, BoundCall *bound, const tilecast_call *call, Misfit misfit) {
  tilecast_dtype seen[MOST_ARGUMENTS];
  size_t count = 0;
  FOR_ITEMS (specialisation, bound->kernel->specialisations) {
    Misfit other = fit_arguments(bound, specialisation, call);
    if (other.kind != MISFIT_DTYPE || other.argument != misfit.argument || other.item != misfit.item) continue;
    tilecast_dtype dtype = specialisation->arguments.items[misfit.argument].dtype;
    size_t i = 0;
    while (i < count && !same_dtype(seen[i], dtype))
      i++;
    if (i < count || count == MOST_ARGUMENTS) continue;
    message_add(message, "%s", count ? " or " : "");
    message_add_dtype(message, seen[count++] = dtype);
  }
}

static void add_dtype(Message *message, BoundCall *bound, const tilecast_call *call, Misfit misfit) {
  const BundleArgument *arguments = bound->specialisation->arguments.items, *argument = &arguments[misfit.argument];
  const tilecast_tensor *tensors = call->arguments[misfit.argument].tensor;
  tilecast_dtype wanted = wanted_dtype(argument, call, tensors->dtype);
  tilecast_dtype given = tensors[misfit.item].dtype;
  message_add(message, "must have ");
  if (same_dtype(wanted, given)) {
    message_add(message, "elements of 1, 2, 4, 8 or 16 bytes");
  } else if (argument->dtype_rule == DTYPE_RULE_FIXED) {
    message_add(message, "dtype ");
    add_fixed_dtypes(message, bound, call, misfit);
  } else {
    message_add(message, "dtype ");
    message_add_dtype(message, wanted);
    if (argument->dtype_rule == DTYPE_RULE_SAME)
      message_add(message, " like '%s'", arguments[argument->dtype_of].name);
    else
      message_add(message, " like '%s[0]'", argument->name);
  }
  message_add(message, ", not ");
  message_add_dtype(message, given);
}

static void add_strides(Message *message, const char *demand, const tilecast_tensor *tensor) {
  message_add(message, "%s, but has shape ", demand);
  message_add_numbers(message, tensor->shape, tensor->ndim);
  message_add(message, " and strides ");
  message_add_numbers(message, tensor->strides, tensor->ndim);
}

static void add_tensor_misfit(Message *message, BoundCall *bound, const tilecast_call *call, Misfit misfit) {
  const BundleArgument *argument = &bound->specialisation->arguments.items[misfit.argument];
  const tilecast_tensor *tensor = &call->arguments[misfit.argument].tensor[misfit.item];
  switch ((MisfitKind)misfit.kind) {
  case MISFIT_DTYPE: add_dtype(message, bound, call, misfit); break;
  case MISFIT_SHAPE: add_shape(message, bound, argument, tensor, NULL); break;
  case MISFIT_MALFORMED:
    message_add(message, "must have a rank from 0 to %d, a shape and no negative size (its rank is %d)",
                TILECAST_MAX_RANK, tensor->ndim);
    break;
  case MISFIT_STRIDES:
    message_add(message, "must be contiguous");
    if (argument->strides == STRIDES_SPLIT_ROWS) message_add(message, " from axis %zu on", argument->axes.count - 1);
    add_strides(message, argument->strides == STRIDES_ROWS ? " in its last axis" : "", tensor);
    break;
  case MISFIT_ALIASED: add_strides(message, "is written, so its elements must not share memory", tensor); break;
  case MISFIT_DEVICE:
    message_add(message, "must be on ");
    add_device(message, bound->device);
    message_add(message, bound->device.type == TILECAST_CPU ? " for the simulator, not on "
                                                            : ", the device of the current context, not on ");
    add_device(message, tensor->device);
    break;
  case MISFIT_NULL: message_add(message, "has elements but a null pointer"); break;
  default:
    message_add(message, "must be aligned to its %" PRId64 "-byte elements, but lies at 0x%" PRIxPTR,
                element_bytes(tensor->dtype), tensor_address(tensor));
  }
}

static void add_misfit(Message *message, BoundCall *bound, const tilecast_call *call, Misfit misfit) {
  const BundleArgument *argument = &bound->specialisation->arguments.items[misfit.argument];
  size_t item = misfit.item;
  begin(message, bound, argument, misfit.kind >= MISFIT_DTYPE ? &item : NULL);
  switch ((MisfitKind)misfit.kind) {
  case MISFIT_MISSING: message_add(message, "is required"); break;
  case MISFIT_UNUSED: message_add(message, "is not taken together with these arguments"); break;
  case MISFIT_KIND:
    message_add(message, "must be %s, not %s", kind_text(argument->kind),
                kind_text(call->arguments[misfit.argument].kind));
    break;
  case MISFIT_EMPTY_LIST: message_add(message, "is an empty list, but needs at least one tensor"); break;
  case MISFIT_RANGE:
    message_add(message, "is %" PRId64 ", which does not fit %s", call->arguments[misfit.argument].integer,
                tilecast_dtype_name(argument->dtype));
    break;
  default: add_tensor_misfit(message, bound, call, misfit);
  }
}

static uint64_t progress(Misfit misfit) {
  return (uint64_t)misfit.argument << 40 | (uint64_t)misfit.item << 8 | misfit.kind;
}

// The caller most likely meant the specialisation that fits furthest.
void report_misfit(BoundCall *bound, const tilecast_call *call) {
  const BundleSpecialisation *nearest = bound->kernel->specialisations.items;
  if (call->argument_count > nearest->arguments.count || (call->argument_count && !call->arguments)) {
    set_last_error("%s: expected an array of at most %zu arguments, not %s%zu", bound->kernel->name,
                   nearest->arguments.count, call->arguments ? "" : "a null one of ", call->argument_count);
    return;
  }
  uint64_t furthest = 0;
  FOR_ITEMS (specialisation, bound->kernel->specialisations) {
    uint64_t reached = progress(fit_arguments(bound, specialisation, call));
    if (reached <= furthest) continue;
    furthest = reached;
    nearest = specialisation;
  }
  Message message;
  add_misfit(&message, bound, call, fit_arguments(bound, nearest, call));
  set_last_error("%s", message.text);
}

static const char *slot_name(const BundleSpecialisation *specialisation, int64_t slot) {
  if (slot < SLOT_DIMENSIONS) return NULL;
  if (slot < SLOT_ARGUMENTS) return specialisation->dimensions.items[slot - SLOT_DIMENSIONS].name;
  const BundleArgument *argument = &specialisation->arguments.items[slot - SLOT_ARGUMENTS];
  return argument->kind == TILECAST_INTEGER ? argument->name : NULL;
}

void message_add_inputs(Message *message, const BoundCall *bound, const Program *program) {
  bool shown[SLOT_COUNT] = {0}, any = false;
  FOR_ITEMS (code, program->code) {
    const char *name = code->from_slot ? slot_name(bound->specialisation, code->operand) : NULL;
    if (!name || shown[code->operand]) continue;
    message_add(message, "%s%s = %" PRId64, any ? ", " : " (", name, bound->frame.slots[code->operand]);
    shown[code->operand] = any = true;
  }
  if (any) message_add(message, ")");
}

void report_fault(const BoundCall *bound) {
  Message message = {0};
  message_add(&message, "%s: `%s` %s", bound->kernel->name, bound->frame.faulty->text,
              arithmetic_fault_text(bound->frame.fault));
  message_add_inputs(&message, bound, bound->frame.faulty);
  set_last_error("%s", message.text);
}

void report_requirement(BoundCall *bound, const BundleRequirement *requirement) {
  Message message = {0};
  message_add(&message, "%s: ", bound->kernel->name);
  const char *rest = requirement->message;
  if (!rest) {
    message_add(&message, "`%s` must hold", requirement->condition.text);
  } else {
    FOR_ITEMS (value, requirement->values) {
      const char *gap = strstr(rest, "{}");
      if (!gap) break;
      bound->frame.fault = FAULT_NONE;
      int64_t number = evaluate(&bound->frame, value);
      message_add(&message, "%.*s", (int)(gap - rest), rest);
      if (bound->frame.fault)
        message_add(&message, "?");
      else
        message_add(&message, "%" PRId64, number);
      rest = gap + 2;
    }
    message_add(&message, "%s", rest);
  }
  if (!requirement->values.count) message_add_inputs(&message, bound, &requirement->condition);
  set_last_error("%s", message.text);
}
