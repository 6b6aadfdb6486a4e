// Checks a call against a kernel's signature. misfit.c words the failures.
#include "dispatch/bind.h"

#include "bundle/tensor.h"

#include <inttypes.h>

// An empty tensor may have no memory, but a kernel must still see that it is present.
enum { EMPTY_TENSOR_ADDRESS = 4096 };

tilecast_dtype wanted_dtype(const BundleArgument *argument, const tilecast_call *call, tilecast_dtype fallback) {
  if (argument->dtype_rule == DTYPE_RULE_FIXED) return argument->dtype;
  if (argument->dtype_rule == DTYPE_RULE_ANY || argument->dtype_of >= call->argument_count) return fallback;
  const tilecast_value *source = &call->arguments[argument->dtype_of];
  bool usable = source->kind == TILECAST_TENSOR || (source->kind == TILECAST_LIST && source->count);
  return usable && source->tensor ? source->tensor->dtype : fallback;
}

static inline bool has_whole_elements(tilecast_dtype dtype) {
  unsigned bits = (unsigned)dtype.bits * dtype.lanes;
  return bits >= 8 && bits <= 128 && (bits & (bits - 1)) == 0;
}

static inline bool fit_axis(BoundCall *bound, const BundleAxis *axis, size_t index, int64_t size) {
  if (axis->kind == AXIS_DIMENSION) {
    int64_t *slot = &bound->frame.slots[SLOT_DIMENSIONS + axis->dimension];
    if (bound->given_dimensions >> axis->dimension & 1) return *slot == size;
    bound->given_dimensions |= UINT64_C(1) << axis->dimension;
    *slot = size;
    return true;
  }
  if (axis->kind == AXIS_FREE) return true;
  if (is_literal(&axis->size)) return literal_of(&axis->size) == size;
  bound->computed_shapes |= UINT64_C(1) << index;
  return true;
}

static bool fit_axes(BoundCall *bound, const BundleArgument *argument, size_t index, const int64_t *shape) {
  for (size_t i = 0; i < argument->axes.count; i++)
    if (!fit_axis(bound, &argument->axes.items[i], index, shape[i])) return false;
  return true;
}

static inline MisfitKind fit_strides(const BundleArgument *argument, const tilecast_tensor *tensor) {
  int last = tensor->ndim - 1;
  if (!tensor->strides || last < 0) return MISFIT_NONE;
  bool in_rows = argument->strides == STRIDES_ROWS || argument->strides == STRIDES_SPLIT_ROWS;
  if (in_rows && tensor->strides[last] != 1 && tensor->shape[last] > 1 && !tensor_is_empty(tensor))
    return MISFIT_STRIDES;
  if (argument->strides == STRIDES_CONTIGUOUS && !tensor_is_contiguous(tensor)) return MISFIT_STRIDES;
  return MISFIT_NONE;
}

// [pages, 64, 132] becomes [pages, 8448]. Where the last axes are not contiguous together, the row gets a stride of 0.
static bool join_rows(const tilecast_tensor *tensor, int rank, TensorView *joined) {
  int last = rank - 1;
  tilecast_tensor row = {.ndim = tensor->ndim - last,
                         .shape = tensor->shape + last,
                         .strides = tensor->strides ? tensor->strides + last : NULL};
  for (int i = 0; i < last; i++) {
    joined->shape[i] = tensor->shape[i];
    joined->strides[i] = tensor_stride(tensor, i);
  }
  joined->strides[last] = tensor_is_contiguous(&row);
  joined->tensor = *tensor;
  joined->tensor.ndim = rank;
  joined->tensor.shape = joined->shape;
  joined->tensor.strides = joined->strides;
  return tensor_elements(&row, &joined->shape[last]);
}

static inline bool has_split_rows(const BundleArgument *argument, const tilecast_tensor *tensor) {
  return argument->strides == STRIDES_SPLIT_ROWS && (size_t)tensor->ndim > argument->axes.count;
}

static inline MisfitKind fit_memory(const BoundCall *bound, const tilecast_tensor *tensor) {
  tilecast_device device = tensor->device;
  if (memcmp(&device, &bound->device, sizeof device) != 0) {
    bool visible =
        bound->device.type == TILECAST_CPU ? device.type == TILECAST_CPU : device.type == TILECAST_CUDA_MANAGED;
    if (!visible && device.type != TILECAST_CUDA_HOST) return MISFIT_DEVICE;
  }
  if (!tensor->data && !tensor_is_empty(tensor)) return MISFIT_NULL;
  if ((tensor_address(tensor) & (uintptr_t)(element_bytes(tensor->dtype) - 1)) && !tensor_is_empty(tensor))
    return MISFIT_MISALIGNED;
  return MISFIT_NONE;
}

static MisfitKind fit_tensor(BoundCall *bound, const BundleArgument *argument, size_t index,
                             const tilecast_tensor *tensor, tilecast_dtype dtype) {
  if (!same_dtype(tensor->dtype, dtype)) return MISFIT_DTYPE;
  if ((uint32_t)tensor->ndim > TILECAST_MAX_RANK || (!tensor->shape && tensor->ndim)) return MISFIT_MALFORMED;
  for (int i = 0; i < tensor->ndim; i++)
    if (tensor->shape[i] < 0) return MISFIT_MALFORMED;
  if (has_split_rows(argument, tensor)) {
    if (!join_rows(tensor, (int)argument->axes.count, &bound->joined[index])) return MISFIT_SHAPE;
    tensor = &bound->joined[index].tensor;
  }
  if (argument->any_rank)
    bound->computed_shapes |= (uint64_t)program_given(&argument->rank) << index;
  else if ((size_t)tensor->ndim != argument->axes.count || !fit_axes(bound, argument, index, tensor->shape))
    return MISFIT_SHAPE;
  MisfitKind misfit = fit_strides(argument, tensor);
  if (misfit || bound->prechecked >> index & 1) return misfit;
  if (argument->role != TILECAST_IN && tensor->strides && tensor_may_overlap_itself(tensor)) return MISFIT_ALIASED;
  return bound->stand_ins ? MISFIT_NONE : fit_memory(bound, tensor);
}

static MisfitKind fit_tensors(BoundCall *bound, const BundleArgument *argument, size_t index,
                              const tilecast_call *call) {
  bound->item = 0;
  const tilecast_value *value = &call->arguments[index];
  const tilecast_tensor *tensors = value->tensor;
  if (value->kind != argument->kind) return MISFIT_KIND;
  uint32_t count = argument->kind == TILECAST_LIST ? value->count : 1;
  if (!count) return MISFIT_EMPTY_LIST;
  if (!tensors) return MISFIT_MISSING;
  tilecast_dtype dtype = argument->dtype;
  if (argument->dtype_rule != DTYPE_RULE_FIXED) {
    dtype = wanted_dtype(argument, call, tensors->dtype);
    if (!has_whole_elements(dtype)) return MISFIT_DTYPE;
  }
  for (uint32_t i = 0; i < count; i++) {
    MisfitKind misfit = fit_tensor(bound, argument, index, &tensors[i], dtype);
    bound->item = i;
    if (misfit) return misfit;
  }
  Frame *frame = &bound->frame;
  frame->tensors[index] = has_split_rows(argument, tensors) ? &bound->joined[index].tensor : tensors;
  if (argument->kind == TILECAST_TENSOR) {
    frame->slots[SLOT_ARGUMENTS + index] = tensors->data ? (int64_t)tensor_address(tensors) : EMPTY_TENSOR_ADDRESS;
  } else {
    frame->slots[SLOT_ARGUMENTS + index] = count;
    if (count > frame->longest_loop) frame->longest_loop = count;
  }
  return MISFIT_NONE;
}

static inline MisfitKind fit_argument(BoundCall *bound, const BundleArgument *argument, size_t index,
                                      const tilecast_call *call, uint32_t kind) {
  int64_t *slot = &bound->frame.slots[SLOT_ARGUMENTS + index];
  bound->frame.tensors[index] = NULL;
  if (kind == TILECAST_ABSENT) {
    *slot = argument->absent_value;
    bool gets_stand_in = bound->stand_ins && argument->role == TILECAST_OUT;
    return argument->presence == TILECAST_REQUIRED && !gets_stand_in ? MISFIT_MISSING : MISFIT_NONE;
  }
  if (argument->presence == TILECAST_UNUSED) return MISFIT_UNUSED;
  return argument->kind <= TILECAST_LIST ? fit_tensors(bound, argument, index, call)
                                         : fit_scalar(argument, &call->arguments[index], slot);
}

__attribute__((flatten, noinline)) Misfit fit_arguments(BoundCall *bound, const BundleSpecialisation *specialisation,
                                                        const tilecast_call *call) {
  bound->specialisation = specialisation;
  bound->given_dimensions = bound->computed_shapes = 0;
  const BundleArgument *argument = specialisation->arguments.items;
  const tilecast_value *values = call->arguments;
  for (size_t i = 0, count = specialisation->arguments.count, given = call->argument_count; i < count;
       i++, argument++) {
    uint32_t kind = i < given ? values[i].kind : TILECAST_ABSENT;
    MisfitKind misfit = fit_argument(bound, argument, i, call, kind);
    if (!misfit) continue;
    bool is_of_item = misfit >= MISFIT_DTYPE && kind == TILECAST_LIST;
    return (Misfit){misfit, (uint8_t)i, is_of_item ? bound->item : 0};
  }
  return (Misfit){MISFIT_NONE};
}

// `wanted` has a bit for each dimension: 0b101 asks for the first and the third, unless a tensor gave them.
static void give_defaults(BoundCall *bound, uint64_t wanted) {
  for (wanted &= ~bound->given_dimensions; wanted; wanted &= wanted - 1) {
    int i = __builtin_ctzll(wanted);
    const Program *program = &bound->specialisation->dimensions.items[i].default_value;
    bound->frame.slots[SLOT_DIMENSIONS + i] = program_given(program) ? evaluate(&bound->frame, program) : 0;
  }
}

// A free axis comes out as -1.
static int64_t axis_size(Frame *frame, const BundleAxis *axis) {
  if (axis->kind == AXIS_EXPRESSION) return evaluate(frame, &axis->size);
  return axis->kind == AXIS_FREE ? -1 : frame->slots[SLOT_DIMENSIONS + axis->dimension];
}

// False if the rank is impossible.
static bool compute_shape(Frame *frame, const BundleArgument *argument, tilecast_shape *shape) {
  int64_t rank = argument->any_rank ? evaluate(frame, &argument->rank) : (int64_t)argument->axes.count;
  bool possible = rank >= 0 && rank <= TILECAST_MAX_RANK;
  shape->ndim = possible ? (int32_t)rank : 0;
  for (int i = 0; i < shape->ndim; i++) {
    frame->slots[SLOT_LOOPS] = i;
    shape->shape[i] =
        argument->any_rank ? evaluate(frame, &argument->size) : axis_size(frame, &argument->axes.items[i]);
  }
  return possible;
}

tilecast_status output_shape(BoundCall *bound, size_t index, tilecast_shape *shape) {
  const BundleArgument *argument = &bound->specialisation->arguments.items[index];
  shape->dtype =
      argument->dtype_rule == DTYPE_RULE_SAME ? bound->frame.tensors[argument->dtype_of]->dtype : argument->dtype;
  if (!compute_shape(&bound->frame, argument, shape))
    return REFUSE(TILECAST_ERROR_ARGUMENT, "%s: '%s' would have a rank outside 0 to %d", bound->kernel->name,
                  argument->name, TILECAST_MAX_RANK);
  for (int i = 0; i < shape->ndim; i++)
    if (shape->shape[i] < 0)
      return REFUSE(TILECAST_ERROR_ARGUMENT, "%s: axis %d of '%s' would have size %" PRId64, bound->kernel->name, i,
                    argument->name, shape->shape[i]);
  return TILECAST_OK;
}

// Defaults may read an output's stand-in, whose shape may read defaults, so they are computed before and after.
static tilecast_status make_stand_ins(BoundCall *bound) {
  Frame *frame = &bound->frame;
  tilecast_status status = TILECAST_OK;
  bool again = bound->specialisation->defaults_read_outputs;
  if (again) frame->fault = FAULT_NONE;
  for (size_t i = 0; i < bound->specialisation->arguments.count; i++) {
    const BundleArgument *argument = &bound->specialisation->arguments.items[i];
    if (frame->tensors[i] || argument->role != TILECAST_OUT || argument->presence != TILECAST_REQUIRED) continue;
    tilecast_shape *shape = &bound->stand_ins->shapes[i];
    tilecast_status made = output_shape(bound, i, shape);
    if (made != TILECAST_OK) status = made;
    bound->stand_ins->tensors[i] =
        (tilecast_tensor){.ndim = made ? 0 : shape->ndim, .dtype = shape->dtype, .shape = shape->shape};
    frame->tensors[i] = &bound->stand_ins->tensors[i];
  }
  if (again) give_defaults(bound, bound->specialisation->checked_dimensions);
  return status;
}

// A fault in a default is deferred, since a requirement usually names its cause better.
static tilecast_status check_requirements(BoundCall *bound) {
  Frame *frame = &bound->frame;
  ArithmeticFault deferred = frame->fault;
  const Program *deferred_at = deferred ? frame->faulty : NULL;
  frame->fault = FAULT_NONE;
  FOR_ITEMS (requirement, bound->specialisation->requirements) {
    if (evaluate(frame, &requirement->condition)) continue;
    if (frame->fault) break;
    report_requirement(bound, requirement);
    return TILECAST_ERROR_ARGUMENT;
  }
  if (deferred) {
    frame->fault = deferred;
    frame->faulty = deferred_at;
  }
  return check_fault(bound);
}

static tilecast_status check_minimums(BoundCall *bound) {
  for (size_t i = 0; i < bound->specialisation->dimensions.count; i++) {
    const BundleDimension *dimension = &bound->specialisation->dimensions.items[i];
    if (!program_given(&dimension->minimum)) continue;
    int64_t minimum = evaluate(&bound->frame, &dimension->minimum);
    int64_t value = bound->frame.slots[SLOT_DIMENSIONS + i];
    TRY(check_fault(bound));
    if (value < minimum)
      return REFUSE(TILECAST_ERROR_ARGUMENT, "%s: %s is %" PRId64 ", but must be at least %" PRId64 " (%s)",
                    bound->kernel->name, dimension->name, value, minimum, dimension->minimum.text);
  }
  return TILECAST_OK;
}

static bool has_shape(const BundleArgument *argument, const tilecast_tensor *tensor, const tilecast_shape *wanted) {
  if (tensor->ndim != wanted->ndim) return false;
  for (int i = 0; i < tensor->ndim; i++)
    if (tensor->shape[i] != wanted->shape[i] && (argument->any_rank || argument->axes.items[i].kind != AXIS_FREE))
      return false;
  return true;
}

static tilecast_status check_computed_shape(BoundCall *bound, size_t index) {
  const BundleArgument *argument = &bound->specialisation->arguments.items[index];
  tilecast_shape wanted;
  bool possible = compute_shape(&bound->frame, argument, &wanted);
  TRY(check_fault(bound));
  int64_t count = argument->kind == TILECAST_LIST ? bound->frame.slots[SLOT_ARGUMENTS + index] : 1;
  for (int64_t item = 0; item < count; item++) {
    const tilecast_tensor *tensor = &bound->frame.tensors[index][item];
    if (possible && has_shape(argument, tensor, &wanted)) continue;
    report_shape(bound, index, (size_t)item, tensor, &wanted);
    return TILECAST_ERROR_ARGUMENT;
  }
  return TILECAST_OK;
}

static bool pick_specialisation(BoundCall *bound, const tilecast_call *call) {
  if (call->argument_count > bound->kernel->specialisations.items->arguments.count ||
      (call->argument_count && !call->arguments))
    return false;
  FOR_ITEMS (specialisation, bound->kernel->specialisations)
    if (!fit_arguments(bound, specialisation, call).kind) return true;
  return false;
}

tilecast_status bind_call(BoundCall *bound, const tilecast_call *call) {
  if (!pick_specialisation(bound, call)) {
    report_misfit(bound, call);
    return TILECAST_ERROR_ARGUMENT;
  }
  give_defaults(bound, bound->specialisation->checked_dimensions);
  tilecast_status stand_ins = bound->stand_ins ? make_stand_ins(bound) : TILECAST_OK;
  if (bound->want != WANT_LIKELY_SHAPES) TRY(check_requirements(bound));
  TRY(stand_ins);
  TRY(check_minimums(bound));
  for (uint64_t rest = bound->computed_shapes; rest; rest &= rest - 1)
    TRY(check_computed_shape(bound, (size_t)__builtin_ctzll(rest)));
  // What only variants read comes last, so that it sees a call that has passed every check.
  if (bound->want == WANT_VARIANT) give_defaults(bound, bound->specialisation->derived_dimensions);
  return check_fault(bound);
}
