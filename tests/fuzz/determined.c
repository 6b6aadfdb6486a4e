// Follows which slots are surely set along each path through a program.
#include "determined.h"

#include "support/arena.h"

// A set has a bit for each slot below the dimensions.
static bool has(uint64_t set, int64_t slot) {
  return set >> slot & 1;
}

static uint64_t with(uint64_t set, int64_t slot) {
  return set | UINT64_C(1) << slot;
}

// The code may read so many `dimensions`.
static bool reads_only(const Bytecode *code, size_t count, uint64_t set, int64_t dimensions) {
  enum { LONGEST = 256 };
  uint64_t unset_at[LONGEST + 1] = {0}; // On some jump to there.
  for (size_t i = 0; i < count && count <= LONGEST; i++) {
    Bytecode each = code[i];
    set &= ~unset_at[i];
    int64_t slot = each.from_slot ? each.operand : SLOT_CAPABILITY;
    if (slot < SLOT_DIMENSIONS ? !has(set, slot) : slot >= SLOT_DIMENSIONS + dimensions && slot < SLOT_ARGUMENTS)
      return false;
    if (each.opcode >= CODE_PRESENT && each.opcode < CODE_CHUNK_BEGIN && !has(set, each.item)) return false;
    if (each.opcode == CODE_STORE) set = with(set, each.operand);
    if (each.opcode <= CODE_STORE || each.opcode > CODE_LOOP) continue;
    size_t end = i + 1 + each.operand;
    if (each.opcode != CODE_LOOP) {
      unset_at[end] |= ~set;
      continue;
    }
    if (!has(set, each.argument) || !reads_only(&code[i + 1], each.operand, with(set, each.item), dimensions))
      return false;
    while (i + 1 < end)
      if (unset_at[++i]) return false;
  }
  return count <= LONGEST;
}

// The runtime sets the variables of so many `loops` first.
static bool is_determined(const Program *program, int loops, size_t dimensions) {
  uint64_t set = ((2U << SLOT_CAPABILITY) - 1) | ((1U << loops) - 1) << SLOT_LOOPS;
  return reads_only(program->code.items, program->code.count, set, (int64_t)dimensions);
}

static bool variant_is_determined(const BundleVariant *variant, size_t dimensions) {
  bool all = true;
  FOR_EACH (condition, variant->conditions) all &= is_determined(condition, 0, dimensions);
  FOR_EACH (piece, variant->workspace) all &= is_determined(&piece->bytes, 0, dimensions);
  FOR_EACH (launch, variant->launches) {
    all &= is_determined(&launch->condition, 0, dimensions);
    for (size_t i = 0; i < COUNT_OF(launch->grid); i++) all &= is_determined(&launch->grid[i], 0, dimensions);
    FOR_EACH (each, launch->parameters)
      all &=
          is_determined(&each->value, each->kind == PARAMETER_COLUMN ? 2 : each->kind > PARAMETER_COLUMN, dimensions);
  }
  return all;
}

static bool specialisation_is_determined(const BundleSpecialisation *owner) {
  size_t dimensions = owner->dimensions.count;
  bool all = true;
  for (size_t i = 0; i < dimensions; i++) {
    const BundleDimension *each = &owner->dimensions.items[i];
    all &= is_determined(&each->default_value, 0, i) && is_determined(&each->minimum, 0, dimensions);
  }
  FOR_EACH (argument, owner->arguments) {
    all &= is_determined(&argument->rank, 0, dimensions) && is_determined(&argument->size, 1, dimensions);
    FOR_EACH (axis, argument->axes) all &= is_determined(&axis->size, 0, dimensions);
  }
  FOR_EACH (requirement, owner->requirements) all &= is_determined(&requirement->condition, 0, dimensions);
  FOR_EACH (variant, owner->variants) all &= variant_is_determined(variant, dimensions);
  return all;
}

bool model_is_determined(const BundleModel *model) {
  FOR_EACH (kernel, model->kernels)
    FOR_EACH (each, kernel->specialisations)
      if (!specialisation_is_determined(each)) return false;
  return true;
}
