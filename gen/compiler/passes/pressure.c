// Finds the kernels that may run out of registers.
//
// Left to itself, ptxas weighs registers against resident blocks, and gives a kernel that cannot avoid spilling
// only 32. Told that one block is enough, it uses all that there are, but then also where few would do. So it is told
// that only if the tiles that must be live at once take three quarters of them, which leaves no further block room
// anyway.
#include "compiler/passes/passes.h"

enum { REGISTER_FILE = 65536, MOST_IN_A_THREAD = 255, MANY_OFFSETS = 32 };

// Positions count the operations in the order of a dump, and the end of each region.
typedef struct {
  int words, made, last_use;
  int loops;   // Around the place where it is made.
  int offsets; // How many of a thread's elements lie a run-time stride apart, if it is an index or an address.
} Life;

typedef struct {
  Arena *arena;
  Life *lives; // By value.
  int position, loop_start;
  VECTOR(int) gathering;   // The positions that ptxas cannot work through a few elements at a time.
  VECTOR(Values) borrowed; // For each open loop, what it uses from just outside.
} Walk;

static int offsets_of(const Walk *walk, const Value *value) {
  const Op *op = value->op;
  if (!is_spread(value->type) || is_float(value->type) || !has_trait(op, TRAIT_PURE)) return 1;
  int64_t held = held_by(value->layout);
  if (op->code == OP_MULTIPLY && !is_constant(operand_of(op, 0)) && !is_constant(operand_of(op, 1))) {
    bool varies = false;
    FOR_EACH (operand, op->operands)
      varies |= (*operand)->op->code != OP_BROADCAST;
    if (varies) return (int)held;
  }
  int64_t offsets = 1;
  FOR_EACH (operand, op->operands)
    if (offsets < held) offsets *= walk->lives[(*operand)->id].offsets;
  return (int)(offsets < held ? offsets : held);
}

// What is computed from ranges, scalars and broadcasts alone, such as an address, takes next to no registers.
static void note_values(Walk *walk, Values values) {
  FOR_EACH (each, values) {
    const Value *value = *each;
    const Op *op = value->op;
    bool holds_data = !has_trait(op, TRAIT_PURE);
    FOR_EACH (operand, op->operands)
      holds_data |= op->code != OP_BROADCAST && walk->lives[(*operand)->id].words;
    Life life = {0, walk->position, walk->position, (int)walk->borrowed.count, offsets_of(walk, value)};
    if (holds_data && is_spread(value->type) && !is_bool(value->type))
      life.words = (held_by(value->layout) * element_bytes(value->type.element) + 3) / 4;
    walk->lives[value->id] = life;
  }
}

static void note_use(Walk *walk, Value *value) {
  Life *life = &walk->lives[value->id];
  life->last_use = walk->position;
  if (life->words && life->loops < (int)walk->borrowed.count)
    PUSH(walk->arena, walk->borrowed.items[life->loops], value);
}

// LLVM computes addresses that differ by run-time strides before their loop, and so they live throughout it.
static void note_addresses(Walk *walk, const Value *pointer) {
  Life *life = &walk->lives[pointer->id];
  if (!walk->borrowed.count || life->words || life->offsets < MANY_OFFSETS) return;
  life->words = life->offsets * element_bytes(pointer->type.element) / 4;
  if (life->loops < (int)walk->borrowed.count) return;
  life->made = walk->loop_start;
  life->loops--;
}

static bool gathers(const Kernel *kernel, const Op *op) {
  return has_barrier(kernel, op) || op->code == OP_REDUCE || op->code == OP_SCAN || op->code == OP_DOT ||
         op->code == OP_STORE;
}

static void walk_region(Walk *walk, const Kernel *kernel, const Region *region) {
  note_values(walk, region->arguments);
  if (region->arguments.count) PUSH(walk->arena, walk->gathering, walk->position);
  FOR_EACH (item, region->ops) {
    const Op *op = *item;
    walk->position++;
    int outer_start = walk->loop_start;
    if (op->code == OP_LOOP) walk->loop_start = walk->position;
    if (has_trait(op, TRAIT_ACCESS)) note_addresses(walk, operand_of(op, ACCESS_POINTER));
    FOR_EACH (operand, op->operands)
      note_use(walk, *operand);
    if (op->code == OP_LOOP) PUSH(walk->arena, walk->borrowed, (Values){0});
    for (int i = 0; i < 2 && op->regions[i]; i++)
      walk_region(walk, kernel, op->regions[i]);
    if (op->code == OP_LOOP) {
      Values borrowed = walk->borrowed.items[--walk->borrowed.count];
      FOR_EACH (value, borrowed)
        note_use(walk, *value);
    }
    walk->loop_start = outer_start;
    note_values(walk, op->results);
    if (gathers(kernel, op)) PUSH(walk->arena, walk->gathering, walk->position);
  }
  walk->position++;
}

void measure_pressure(Job *job, Kernel *kernel) {
  Walk walk = {job->arena, NEW_ARRAY(job->arena, Life, kernel->value_count)};
  walk_region(&walk, kernel, &kernel->body);
  int64_t *live = NEW_ARRAY(job->arena, int64_t, walk.position + 1);
  for (int id = 0; id < kernel->value_count; id++) {
    live[walk.lives[id].made] += walk.lives[id].words;
    live[walk.lives[id].last_use] -= walk.lives[id].words;
  }
  for (int position = 1; position <= walk.position; position++)
    live[position] += live[position - 1];
  int available = REGISTER_FILE / kernel->threads;
  if (available > MOST_IN_A_THREAD) available = MOST_IN_A_THREAD;
  FOR_EACH (position, walk.gathering)
    kernel->may_spill |= live[*position] > available * 3 / 4;
}
