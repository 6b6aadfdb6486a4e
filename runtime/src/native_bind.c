// Compiles `bind_call` for a kernel: each specialisation in turn, as straight code with its constants.
//
// Only a certain misfit passes a call on to the next specialisation. Whatever is merely unusual gives up.
#include "native.h"

#define VALUES R12
#define DEVICE R13
#define VALUE_COUNT in_memory(RSP, 0) // Loops use this place too, but only once a specialisation is settled.
#define OF_BOUND(member) AROUND_FRAME(BoundCall, frame, member)
#define OF_TENSOR(member) MEMBER(RDI, tilecast_tensor, member)
#define OF_VALUE(index, member) \
  in_memory(VALUES, (int64_t)((index) * sizeof(tilecast_value) + offsetof(tilecast_value, member)))

// A dimension that only optional tensors may give holds this until one does.
enum { NOT_GIVEN = -1 };

typedef struct {
  Native *native;
  const BundleSpecialisation *signature;
  bool shapes_only;
  Label misfit;
  size_t sure_values;                         // The call is known to have this many.
  uint64_t sure_dimensions, maybe_dimensions; // A bit for each that a required tensor gives, or else an optional one.
} Binder;

static bool is_required(const Binder *binder, const BundleArgument *argument) {
  return argument->presence == TILECAST_REQUIRED && !(binder->shapes_only && argument->role == TILECAST_OUT);
}

static void emit_dimension(Binder *binder, uint32_t dimension, bool required) {
  Assembler *assembler = binder->native->assembler;
  Operand size = in_register(RAX), slot = frame_slot(SLOT_DIMENSIONS + (int64_t)dimension);
  if (binder->sure_dimensions >> dimension & 1) {
    x86_branch(assembler, size, IF_UNEQUAL, slot, &binder->misfit);
    return;
  }
  x86_branch_on_bits(assembler, size, IF_NEGATIVE, size, &binder->misfit);
  if (required) {
    binder->sure_dimensions |= UINT64_C(1) << dimension;
  } else {
    Label first = {0};
    x86_branch(assembler, slot, IF_EQUAL, immediate(NOT_GIVEN), &first);
    x86_branch(assembler, size, IF_UNEQUAL, slot, &binder->misfit);
    x86_place(assembler, &first);
  }
  x86_move(assembler, slot, size);
}

static bool is_constant_size(const BundleAxis *axis) {
  return axis->kind == AXIS_EXPRESSION && is_literal(&axis->size) && literal_of(&axis->size) >= 0;
}

// Leaves the sizes' address in RSI.
static void emit_axes(Binder *binder, const BundleArgument *argument) {
  Assembler *assembler = binder->native->assembler;
  x86_move(assembler, in_register(RSI), OF_TENSOR(shape));
  x86_branch_on_bits(assembler, in_register(RSI), IF_EQUAL, in_register(RSI), &binder->misfit);
  for (int i = 0; i < argument->plain_rank; i++) {
    const BundleAxis *axis = &argument->axes.items[i];
    if (axis->kind == AXIS_DIMENSION) {
      x86_move(assembler, in_register(RAX), axis_in(RSI, i));
      emit_dimension(binder, axis->dimension, is_required(binder, argument));
    } else if (is_constant_size(axis)) {
      x86_branch(assembler, axis_in(RSI, i), IF_UNEQUAL, immediate(literal_of(&axis->size)), &binder->misfit);
    } else {
      x86_branch(assembler, axis_in(RSI, i), IF_LESS, immediate(0), &binder->misfit);
    }
  }
}

static void emit_strides(Native *native, const BundleArgument *argument) {
  Assembler *assembler = native->assembler;
  int rank = argument->plain_rank, free_axes = rank - (argument->strides == STRIDES_ROWS);
  Label done = {0};
  x86_move(assembler, in_register(RDX), OF_TENSOR(strides));
  x86_branch_on_bits(assembler, in_register(RDX), IF_EQUAL, in_register(RDX), &done);
  if (argument->strides == STRIDES_CONTIGUOUS) emit_dense_check(native, rank, &native->give_up);
  if (argument->strides == STRIDES_ROWS)
    x86_branch(assembler, axis_in(RDX, rank - 1), IF_UNEQUAL, immediate(1), &native->give_up);
  for (int i = 0; argument->role != TILECAST_IN && i < free_axes; i++)
    x86_branch(assembler, axis_in(RDX, i), IF_EQUAL, immediate(0), &native->give_up);
  x86_place(assembler, &done);
}

static void emit_memory(const Binder *binder, const BundleArgument *argument, size_t index) {
  Native *native = binder->native;
  Assembler *assembler = native->assembler;
  Operand address = in_register(RAX);
  if (!binder->shapes_only) x86_branch(assembler, OF_TENSOR(device), IF_UNEQUAL, in_register(DEVICE), &native->give_up);
  x86_move(assembler, address, OF_TENSOR(data));
  x86_branch_on_bits(assembler, address, IF_EQUAL, address, &native->give_up);
  x86_combine(assembler, X86_ADD, address, OF_TENSOR(byte_offset));
  x86_branch_on_bits(assembler, narrow(address), IF_UNEQUAL, immediate(argument->misalignment), &native->give_up);
  x86_move(assembler, frame_slot(SLOT_ARGUMENTS + (int64_t)index), address);
  x86_move(assembler, frame_tensor(index), in_register(RDI));
}

static void emit_tensor(Binder *binder, const BundleArgument *argument, size_t index) {
  Assembler *assembler = binder->native->assembler;
  // The rank and the dtype are neighbours, so one comparison checks both.
  tilecast_tensor wanted = {.ndim = argument->plain_rank, .dtype = argument->dtype};
  int64_t both;
  memcpy(&both, (const char *)&wanted + offsetof(tilecast_tensor, ndim), sizeof both);
  x86_move(assembler, in_register(RDI), OF_VALUE(index, tensor));
  x86_branch_on_bits(assembler, in_register(RDI), IF_EQUAL, in_register(RDI), &binder->misfit);
  x86_branch(assembler, OF_TENSOR(ndim), IF_UNEQUAL, immediate(both), &binder->misfit);
  emit_axes(binder, argument);
  emit_strides(binder->native, argument);
  emit_memory(binder, argument, index);
}

static int fit_real(const BundleArgument *argument, const tilecast_value *value, int64_t *slot) {
  return (int)fit_scalar(argument, value, slot);
}

// The value is not absent.
static void emit_given(Binder *binder, const BundleArgument *argument, size_t index) {
  Assembler *assembler = binder->native->assembler;
  Operand slot = frame_slot(SLOT_ARGUMENTS + (int64_t)index), value = in_register(RAX);
  if (argument->kind == TILECAST_REAL) {
    x86_move(assembler, in_register(RDI), immediate((int64_t)(uintptr_t)argument));
    x86_address(assembler, RSI, OF_VALUE(index, kind));
    x86_address(assembler, RDX, slot);
    x86_call(assembler, (uintptr_t)fit_real);
    x86_branch_on_bits(assembler, narrow(value), IF_UNEQUAL, value, &binder->misfit);
    return;
  }
  // A query may leave an output out, so the lack of one is no certain misfit.
  Label *lacking = argument->role == TILECAST_OUT ? &binder->native->give_up : &binder->misfit;
  x86_branch(assembler, narrow(OF_VALUE(index, kind)), IF_UNEQUAL, immediate(argument->kind), lacking);
  if (argument->kind == TILECAST_INTEGER) {
    x86_move(assembler, value, OF_VALUE(index, integer));
    emit_range_check(binder->native, argument->dtype, &binder->misfit);
    x86_move(assembler, slot, value);
  } else if (argument->plain_rank) {
    emit_tensor(binder, argument, index);
  } else {
    x86_jump(assembler, ALWAYS, &binder->native->give_up);
  }
}

static void emit_unless_required(Binder *binder, const BundleArgument *argument, size_t index) {
  Assembler *assembler = binder->native->assembler;
  Label absent = {0};
  x86_move(assembler, frame_slot(SLOT_ARGUMENTS + (int64_t)index), immediate(argument->absent_value));
  if (argument->kind <= TILECAST_LIST) x86_move(assembler, frame_tensor(index), immediate(0));
  if (index >= binder->sure_values)
    x86_branch(assembler, VALUE_COUNT, IF_NOT_ABOVE, immediate((int64_t)index), &absent);
  x86_branch(assembler, narrow(OF_VALUE(index, kind)), IF_EQUAL, immediate(TILECAST_ABSENT), &absent);
  if (argument->presence == TILECAST_UNUSED)
    x86_jump(assembler, ALWAYS, &binder->misfit);
  else
    emit_given(binder, argument, index);
  x86_place(assembler, &absent);
}

static uint64_t dimensions_named(const BundleArgument *argument) {
  uint64_t named = 0;
  FOR_ITEMS (axis, argument->axes)
    if (axis->kind == AXIS_DIMENSION) named |= UINT64_C(1) << axis->dimension;
  return named;
}

// The required ones come first, so that it is known which dimensions they have given.
static void emit_arguments(Binder *binder) {
  Assembler *assembler = binder->native->assembler;
  const BundleArgument *arguments = binder->signature->arguments.items;
  size_t count = binder->signature->arguments.count;
  for (size_t i = 0; i < count; i++) {
    if (is_required(binder, &arguments[i])) binder->sure_values = i + 1;
    if (arguments[i].plain_rank) binder->maybe_dimensions |= dimensions_named(&arguments[i]);
  }
  x86_branch(assembler, VALUE_COUNT, IF_BELOW, immediate((int64_t)binder->sure_values), &binder->native->give_up);
  for (size_t i = 0; i < count; i++)
    if (is_required(binder, &arguments[i])) emit_given(binder, &arguments[i], i);
  binder->maybe_dimensions &= ~binder->sure_dimensions;
  for (uint64_t rest = binder->maybe_dimensions; rest; rest &= rest - 1)
    x86_move(assembler, frame_slot(SLOT_DIMENSIONS + __builtin_ctzll(rest)), immediate(NOT_GIVEN));
  for (size_t i = 0; i < count; i++)
    if (!is_required(binder, &arguments[i])) emit_unless_required(binder, &arguments[i], i);
}

static void emit_defaults(Binder *binder, uint64_t wanted) {
  Assembler *assembler = binder->native->assembler;
  for (wanted &= ~binder->sure_dimensions; wanted; wanted &= wanted - 1) {
    int i = __builtin_ctzll(wanted);
    Operand slot = frame_slot(SLOT_DIMENSIONS + i);
    Label given = {0};
    if (binder->maybe_dimensions >> i & 1) x86_branch(assembler, slot, IF_UNEQUAL, immediate(NOT_GIVEN), &given);
    emit_value(binder->native, &binder->signature->dimensions.items[i].default_value);
    x86_move(assembler, slot, in_register(RAX));
    x86_place(assembler, &given);
  }
}

static void emit_computed_shape(const Binder *binder, const BundleArgument *argument, size_t index) {
  Native *native = binder->native;
  Assembler *assembler = native->assembler;
  for (int i = 0; i < argument->plain_rank; i++) {
    const BundleAxis *axis = &argument->axes.items[i];
    if (axis->kind != AXIS_EXPRESSION || is_constant_size(axis)) continue;
    Label absent = {0};
    if (!is_required(binder, argument)) x86_branch(assembler, frame_tensor(index), IF_EQUAL, immediate(0), &absent);
    emit_value(native, &axis->size);
    x86_move(assembler, in_register(RDI), frame_tensor(index));
    x86_move(assembler, in_register(RSI), OF_TENSOR(shape));
    x86_branch(assembler, in_register(RAX), IF_UNEQUAL, axis_in(RSI, i), &native->give_up);
    x86_place(assembler, &absent);
  }
}

static void emit_checks(const Binder *binder) {
  Native *native = binder->native;
  const BundleSpecialisation *signature = binder->signature;
  FOR_ITEMS (requirement, signature->requirements) emit_condition(native, &requirement->condition, &native->give_up);
  for (size_t i = 0; i < signature->dimensions.count; i++) {
    const Program *minimum = &signature->dimensions.items[i].minimum;
    if (!program_given(minimum)) continue;
    emit_value(native, minimum);
    x86_branch(native->assembler, in_register(RAX), IF_GREATER, frame_slot(SLOT_DIMENSIONS + (int64_t)i),
               &native->give_up);
  }
  for (size_t i = 0; i < signature->arguments.count; i++)
    emit_computed_shape(binder, &signature->arguments.items[i], i);
}

static void emit_specialisation(Native *native, const BundleSpecialisation *signature, bool shapes_only) {
  if (shapes_only && signature->defaults_read_outputs) { // Only the C path makes stand-ins for them.
    x86_jump(native->assembler, ALWAYS, &native->give_up);
    return;
  }
  Binder binder = {native, signature, shapes_only};
  native->bound = signature;
  native->may_lack_outputs = shapes_only;
  emit_arguments(&binder);
  emit_defaults(&binder, signature->checked_dimensions);
  emit_checks(&binder);
  if (!shapes_only) emit_defaults(&binder, signature->derived_dimensions);
  x86_move(native->assembler, OF_BOUND(specialisation), immediate((int64_t)(uintptr_t)signature));
  emit_success(native);
  x86_place(native->assembler, &binder.misfit);
}

NativeBind native_bind(Assembler *assembler, const BundleKernel *kernel, bool shapes_only) {
  size_t start;
  Native native = begin_native(assembler, &start);
  int64_t most = (int64_t)kernel->specialisations.items->arguments.count;
  x86_move(assembler, in_register(VALUES), MEMBER(RSI, tilecast_call, arguments));
  x86_move(assembler, in_register(DEVICE), OF_BOUND(device));
  x86_move(assembler, in_register(RAX), MEMBER(RSI, tilecast_call, argument_count));
  x86_move(assembler, VALUE_COUNT, in_register(RAX));
  x86_branch_on_bits(assembler, in_register(VALUES), IF_EQUAL, in_register(VALUES), &native.give_up);
  x86_branch(assembler, VALUE_COUNT, IF_ABOVE, immediate(most), &native.give_up);
  FOR_ITEMS (specialisation, kernel->specialisations) emit_specialisation(&native, specialisation, shapes_only);
  return (NativeBind)end_native(&native, start);
}
