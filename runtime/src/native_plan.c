// Compiles the rest of a bound call: the choice of a variant, its workspace, and its launches' grids and parameters.
//
// The code fills a `Dispatch`, whose queue `tilecast_launch` then issues.
#include "native.h"

#include <stdlib.h>

#define STATES R12
#define CALL R13
#define VALUE in_register(RAX)
#define OF_DISPATCH(member) AROUND_FRAME(Dispatch, bound.frame, member)
#define OF_STATE(index, member) \
  in_memory(STATES, (int64_t)((index) * sizeof(VariantState) + offsetof(VariantState, member)))

enum { LONGEST_SKIP = 64 }; // In variants. It keeps the time to compile linear in their number.

static Operand past(Operand memory, size_t bytes) {
  memory.number += (int64_t)bytes;
  return memory;
}

static void emit_piece(Native *native, const BundlePiece *piece, size_t index) {
  Assembler *assembler = native->assembler;
  Operand offset = past(OF_DISPATCH(workspace.offsets), index * sizeof(size_t)), start = in_register(RCX);
  Label empty = {0};
  emit_value(native, &piece->bytes);
  x86_move(assembler, past(OF_DISPATCH(workspace.sizes), index * sizeof(size_t)), VALUE);
  x86_move(assembler, offset, immediate(0));
  x86_branch_on_bits(assembler, VALUE, IF_NEGATIVE, VALUE, &native->give_up);
  x86_jump(assembler, IF_EQUAL, &empty);
  if (index) {
    x86_move(assembler, start, OF_DISPATCH(workspace.bytes));
    x86_combine(assembler, X86_ADD, start, immediate(WORKSPACE_SPACING - 1));
    x86_jump(assembler, IF_OVERFLOW, &native->give_up);
    x86_combine(assembler, X86_AND, start, immediate(-WORKSPACE_SPACING));
    x86_move(assembler, offset, start);
    x86_combine(assembler, X86_ADD, VALUE, start);
    x86_jump(assembler, IF_OVERFLOW, &native->give_up);
  }
  x86_move(assembler, OF_DISPATCH(workspace.bytes), VALUE);
  x86_place(assembler, &empty);
}

static void emit_workspace(Native *native, const BundleVariant *variant) {
  Assembler *assembler = native->assembler;
  if (!variant->workspace.count) return;
  Operand base = in_register(RCX);
  Label unneeded = {0};
  x86_move(assembler, OF_DISPATCH(workspace.bytes), immediate(0));
  for (size_t i = 0; i < variant->workspace.count; i++) emit_piece(native, &variant->workspace.items[i], i);
  x86_move(assembler, base, MEMBER(CALL, tilecast_call, workspace));
  x86_move(assembler, OF_DISPATCH(workspace.base), base);
  x86_move(assembler, VALUE, OF_DISPATCH(workspace.bytes));
  x86_branch_on_bits(assembler, VALUE, IF_EQUAL, VALUE, &unneeded);
  x86_branch(assembler, VALUE, IF_ABOVE, MEMBER(CALL, tilecast_call, workspace_bytes), &native->give_up);
  x86_branch_on_bits(assembler, base, IF_EQUAL, base, &native->give_up);
  x86_branch_on_bits(assembler, narrow(base), IF_UNEQUAL, immediate(WORKSPACE_ALIGNMENT - 1), &native->give_up);
  x86_place(assembler, &unneeded);
}

static void emit_cluster_check(Native *native, uint32_t cluster) {
  Assembler *assembler = native->assembler;
  if (is_power_of_2(cluster)) {
    x86_branch_on_bits(assembler, narrow(VALUE), IF_UNEQUAL, immediate(cluster - 1), &native->give_up);
    return;
  }
  x86_move(assembler, in_register(RCX), immediate(cluster));
  x86_divide(assembler, RCX);
  x86_branch_on_bits(assembler, in_register(RDX), IF_UNEQUAL, in_register(RDX), &native->give_up);
}

static void emit_grid(Native *native, const BundleLaunch *launch, Operand grid) {
  Assembler *assembler = native->assembler;
  for (size_t i = 0; i < 3; i++) {
    Operand blocks = narrow(past(grid, i * sizeof(uint32_t)));
    if (!program_given(&launch->grid[i])) {
      x86_move(assembler, blocks, immediate(1));
      if (!i && launch->cluster > 1) x86_jump(assembler, ALWAYS, &native->give_up);
      continue;
    }
    emit_value(native, &launch->grid[i]);
    x86_branch(assembler, VALUE, IF_ABOVE, immediate(i ? MOST_GRID_HEIGHT : INT32_MAX), &native->give_up);
    x86_move(assembler, blocks, VALUE);
    if (!i && launch->cluster > 1) emit_cluster_check(native, launch->cluster);
  }
}

static void emit_parameter(Native *native, const BundleParameter *parameter) {
  Assembler *assembler = native->assembler;
  if (parameter->kind == PARAMETER_ARGUMENT) {
    x86_move(assembler, VALUE, frame_slot(SLOT_ARGUMENTS + (int64_t)parameter->index));
  } else if (parameter->kind == PARAMETER_WORKSPACE) {
    x86_move(assembler, VALUE, OF_DISPATCH(workspace.base));
    x86_combine(assembler, X86_ADD, VALUE, past(OF_DISPATCH(workspace.offsets), parameter->index * sizeof(size_t)));
  } else if (parameter->dtype.code == TILECAST_BOOL) {
    emit_value(native, &parameter->value);
    x86_test(assembler, VALUE, VALUE);
    x86_set_if(assembler, IF_UNEQUAL);
  } else {
    emit_value(native, &parameter->value);
    emit_range_check(native, parameter->dtype, &native->give_up);
  }
}

static void emit_launch(Native *native, const BundleLaunch *launch, size_t index) {
  Assembler *assembler = native->assembler;
  Operand grid = past(OF_DISPATCH(grids), index * sizeof(uint32_t[3]));
  Label skipped = {0};
  if (program_given(&launch->condition)) {
    x86_move(assembler, narrow(grid), immediate(0));
    emit_condition(native, &launch->condition, &skipped);
  }
  size_t sure_terms = native->terms->count;
  emit_grid(native, launch, grid);
  FOR_ITEMS (parameter, launch->parameters) {
    emit_parameter(native, parameter);
    x86_move(assembler, past(OF_DISPATCH(parameters), launch->queue_offset + parameter->offset), VALUE);
  }
  x86_place(assembler, &skipped);
  if (program_given(&launch->condition)) native->terms->count = sure_terms;
}

static void emit_chosen(Native *native, const BundleVariant *variant) {
  if (!variant->queueable) {
    x86_jump(native->assembler, ALWAYS, &native->give_up);
    return;
  }
  x86_move(native->assembler, OF_DISPATCH(variant), immediate((int64_t)(uintptr_t)variant));
  Terms terms = {0};
  native->terms = &terms;
  emit_workspace(native, variant);
  for (size_t i = 0; i < variant->launches.count; i++) emit_launch(native, &variant->launches.items[i], i);
  native->terms = NULL;
  emit_success(native);
}

typedef struct {
  Native *native;
  const BundleSpecialisation *specialisation;
  size_t users[MOST_SHARED_CONDITIONS]; // The number of variants that have each condition.
  Label *starts;                        // Of each variant's code, and of what follows the last.
} Chooser;

static int rarest_condition(const Chooser *chooser, uint64_t among) {
  int rarest = __builtin_ctzll(among);
  for (; among; among &= among - 1)
    if (chooser->users[__builtin_ctzll(among)] < chooser->users[rarest]) rarest = __builtin_ctzll(among);
  return rarest;
}

// A guard's rarest condition is the likeliest to fail, so it comes first, and a failure skips the following variants
// that have the same condition. So those that most guards share are usually computed once.
static void emit_guard(Chooser *chooser, size_t index) {
  const BundleVariant *variants = chooser->specialisation->variants.items;
  size_t count = chooser->specialisation->variants.count,
         end = count - index < LONGEST_SKIP ? count : index + LONGEST_SKIP;
  for (uint64_t open = variants[index].shared_conditions; open;) {
    int condition = rarest_condition(chooser, open);
    size_t next = index + 1;
    while (next < end && variants[next].shared_conditions >> condition & 1) next++;
    emit_condition(chooser->native, chooser->specialisation->conditions[condition], &chooser->starts[next]);
    open &= ~(UINT64_C(1) << condition);
  }
  for (size_t i = 0; variants[index].own_conditions && i < variants[index].conditions.count; i++)
    emit_condition(chooser->native, &variants[index].conditions.items[i], &chooser->starts[index + 1]);
}

static void emit_variant(Chooser *chooser, size_t index) {
  Native *native = chooser->native;
  Assembler *assembler = native->assembler;
  const BundleVariant *variant = &chooser->specialisation->variants.items[index];
  Label *next = &chooser->starts[index + 1];
  x86_place(assembler, &chooser->starts[index]);
  if (variant->forced_only) return;
  x86_branch(assembler, narrow(OF_STATE(index, offered)), IF_EQUAL, immediate(0), next);
  emit_guard(chooser, index);
  x86_branch(assembler, narrow(OF_STATE(index, readiness)), IF_ABOVE, immediate(VARIANT_READY), next);
  x86_jump(assembler, IF_BELOW, &native->give_up);
  emit_chosen(native, variant);
}

NativePlan native_plan(Assembler *assembler, const BundleSpecialisation *specialisation) {
  size_t start, count = specialisation->variants.count;
  Native native = begin_native(assembler, &start);
  Chooser chooser = {&native, specialisation, .starts = calloc(count + 1, sizeof(Label))};
  if (!chooser.starts) return NULL;
  native.bound = specialisation;
  FOR_ITEMS (variant, specialisation->variants)
    for (uint64_t rest = variant->shared_conditions; rest; rest &= rest - 1) chooser.users[__builtin_ctzll(rest)]++;
  x86_move(assembler, in_register(STATES), in_register(RSI));
  x86_move(assembler, in_register(CALL), OF_DISPATCH(call));
  for (size_t i = 0; i < count; i++) emit_variant(&chooser, i);
  x86_place(assembler, &chooser.starts[count]);
  free(chooser.starts);
  return (NativePlan)end_native(&native, start);
}
