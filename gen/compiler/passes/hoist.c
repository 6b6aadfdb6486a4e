// Starts loads before the barriers that precede them, so that their time passes while the block does other work.
//
// ptxas moves no load across a barrier, and reductions, changes of layout and buffers all have one. A load passes no
// store, no other load, no branch and none of the author's own barriers or PTX, and stops where registers are scarce.
//
//   %sum = reduce %x           %y = load %q
//   %y = load %q         =>    %sum = reduce %x
#include "compiler/passes/passes.h"

enum { FARTHEST = 256, ALWAYS_WORDS = 2, WORDS_BESIDE_PRODUCTS = 96, REGISTER_FILE = 65536 };

typedef struct {
  Op *op;
  bool waits; // It has a barrier.
  int words;  // Of data, in a thread's registers.
} Step;
typedef VECTOR(Step) Steps;

typedef struct {
  Arena *arena;
  const Kernel *kernel;
  int *words, *last_use; // By value. A use in a nested region counts at the operation that holds the region.
  const Op **needed_by;
  int most_words;
} Hoister;

bool has_barrier(const Kernel *kernel, const Op *op) {
  if (op->code == OP_HOLD || op->code == OP_BARRIER || op->code == OP_PUBLISH || op->code == OP_SHARE) return true;
  if (!op->operands.count || !is_spread(operand_of(op, 0)->type)) return false;
  const Value *source = operand_of(op, 0);
  if (op->code == OP_CONVERT)
    return needs_exchange(kernel->request->target,
                          (Conversion){source->layout, result_of(op)->layout, element_bytes(source->type.element), 1});
  return (op->code == OP_REDUCE || op->code == OP_SCAN) &&
         axis_bits(source->type.shape, op->along.axis) & ~source->layout.registers & ~lane_bits(source->layout);
}

// What is computed from ranges and scalars alone, such as an address, takes next to no registers.
static int words_of(const Hoister *hoister, const Value *value) {
  const Op *op = value->op;
  bool holds_data = !has_trait(op, TRAIT_PURE);
  FOR_EACH (operand, op->operands)
    holds_data |= op->code != OP_BROADCAST && hoister->words[(*operand)->id];
  if (!holds_data || !is_spread(value->type) || is_pointer(value->type) || is_bool(value->type)) return 0;
  return (held_by(value->layout) * element_bytes(value->type.element) + 3) / 4;
}

static void note_uses(Hoister *hoister, const Op *op, int position) {
  FOR_EACH (operand, op->operands)
    hoister->last_use[(*operand)->id] = position;
  FOR_REGIONS (child, op)
    FOR_EACH (inner, (*child)->ops)
      note_uses(hoister, *inner, position);
}

static void note_life(Hoister *hoister, Values values, int position, int *changes) {
  FOR_EACH (value, values) {
    int last = hoister->last_use[(*value)->id];
    int words = hoister->words[(*value)->id] = words_of(hoister, *value);
    if (last >= position) {
      changes[position] += words;
      changes[last + 1] -= words;
    }
  }
}

// Each operation with the registers that are live as it starts, given the `outer` ones that live throughout.
static Step *measure(Hoister *hoister, const Region *region, int outer) {
  int count = (int)region->ops.count;
  int *changes = NEW_ARRAY(hoister->arena, int, count + 1);
  Step *steps = NEW_ARRAY(hoister->arena, Step, count);
  for (int i = 0; i < count; i++)
    note_uses(hoister, region->ops.items[i], i);
  note_life(hoister, region->arguments, 0, changes);
  for (int i = 0; i < count; i++) {
    Op *op = region->ops.items[i];
    steps[i] = (Step){op, has_barrier(hoister->kernel, op), outer += changes[i]};
    note_life(hoister, op->results, i + 1, changes);
  }
  return steps;
}

static bool can_pass(const Op *op) {
  if (op->per_thread || op->code == OP_LOAD) return false;
  return has_trait(op, TRAIT_REMOVABLE) || has_trait(op, TRAIT_BUFFER);
}

static bool is_needed(const Hoister *hoister, const Op *op, const Op *load) {
  FOR_EACH (result, op->results)
    if (hoister->needed_by[(*result)->id] == load) return true;
  return false;
}

static void need_operands(Hoister *hoister, const Op *op, const Op *load) {
  FOR_EACH (operand, op->operands)
    hoister->needed_by[(*operand)->id] = load;
}

// The earliest barrier that the load at `position` can go before, with the arithmetic that it needs.
static int earliest_place(Hoister *hoister, const Step *steps, int position, int most_words) {
  const Op *load = steps[position].op;
  int place = position;
  int words = hoister->words[result_of(load)->id];
  need_operands(hoister, load, load);
  for (int i = position - 1; i >= 0 && position - i < FARTHEST && can_pass(steps[i].op); i--) {
    bool needed = is_needed(hoister, steps[i].op, load);
    if (needed && !has_trait(steps[i].op, TRAIT_PURE)) break;
    if (needed) need_operands(hoister, steps[i].op, load);
    if (steps[i].waits && words > ALWAYS_WORDS && steps[i].words + words > most_words) break;
    if (steps[i].waits) place = i;
  }
  return place;
}

static void hoist(Hoister *hoister, Step *steps, int position, int most_words) {
  const Op *load = steps[position].op;
  int place = earliest_place(hoister, steps, position, most_words);
  int passed_count = 0;
  Step passed[FARTHEST];
  for (int i = place; i <= position; i++) {
    if (i == position || is_needed(hoister, steps[i].op, load)) {
      steps[place++] = steps[i];
    } else {
      passed[passed_count] = steps[i];
      passed[passed_count++].words += hoister->words[result_of(load)->id];
    }
  }
  for (int i = 0; i < passed_count; i++)
    steps[place + i] = passed[i];
}

static bool may_start_early(const Op *op) {
  return op->code == OP_LOAD && !op->per_thread && !is_volatile(op) &&
         operand_of(op, ACCESS_POINTER)->type.element.space == SPACE_GLOBAL;
}

static void hoist_in(Hoister *hoister, Region *region, int outer) {
  Step *steps = measure(hoister, region, outer);
  int count = (int)region->ops.count;
  int most_words = hoister->most_words;
  for (int i = 0; i < count; i++)
    if (steps[i].waits && steps[i].words > most_words) most_words = steps[i].words;
  for (int i = 0; i < count; i++)
    if (may_start_early(steps[i].op)) hoist(hoister, steps, i, most_words);
  for (int i = 0; i < count; i++) {
    Op *op = region->ops.items[i] = steps[i].op;
    bool branches = !has_trait(op, TRAIT_REMOVABLE) && !op->per_thread;
    for (int side = 0; branches && side < 2 && op->regions[side]; side++)
      hoist_in(hoister, op->regions[side], steps[i].words);
  }
}

void hoist_loads(Job *job, Kernel *kernel) {
  Hoister hoister = {job->arena, kernel, NEW_ARRAY(job->arena, int, kernel->value_count),
                     NEW_ARRAY(job->arena, int, kernel->value_count),
                     NEW_ARRAY(job->arena, const Op *, kernel->value_count)};
  Ops ops = all_ops(job->arena, &kernel->body);
  int share = REGISTER_FILE / kernel->threads / 4;
  FOR_EACH (op, ops)
    if ((*op)->code == OP_DOT) hoister.most_words = share < WORDS_BESIDE_PRODUCTS ? share : WORDS_BESIDE_PRODUCTS;
  hoist_in(&hoister, &kernel->body, 0);
}
