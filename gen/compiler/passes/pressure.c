// Finds where a kernel may run out of registers, and whether ptxas should be free to use them all.
//
// Left to itself, ptxas weighs registers against resident blocks, and gives a kernel that cannot avoid spilling
// only 32. Told that one block is enough, it uses all that there are, but then also where few would do. So it is told
// that only if the tiles that must be live at once take three quarters of them, which leaves no further block room
// anyway. It is told the same of a kernel with small tiles that streams: for the sake of staying within 32 registers,
// it would wait for some loads before it starts the next.
#include "compiler/passes/passes.h"

enum { REGISTER_FILE = 65536, MOST_IN_A_THREAD = 255, MANY_OFFSETS = 32, FEW_WORDS = 32 };

// Positions count the operations in the order of a dump, and the end of each region.
typedef struct {
  int words, made, last_use;
  int loops;   // Around the place where it is made.
  int offsets; // How many of a thread's elements lie a run-time stride apart, if it is an index or an address.
} Life;

// A place that ptxas cannot work through a few elements at a time: an operation, or else the start of a region.
typedef struct {
  int position;
  Op *op;
} Gathering;
typedef VECTOR(Gathering) Gatherings;

typedef struct {
  Arena *arena;
  const Kernel *kernel;
  bool has_layouts;
  Life *lives; // By value.
  int position, loop_start;
  Gatherings gatherings;
  Gatherings steps;        // Every operation, if there are to be remarks.
  VECTOR(Values) borrowed; // For each open loop, what it uses from just outside.
} Walk;

// Until it has a layout, a tile is taken to be spread evenly.
static int held_of(const Walk *walk, const Value *tile) {
  if (walk->has_layouts) return held_by(tile->layout);
  return (element_count(tile->type.shape) - 1) / walk->kernel->threads + 1;
}

static int offsets_of(const Walk *walk, const Value *value) {
  const Op *op = value->op;
  if (!is_spread(value->type) || is_float(value->type) || !has_trait(op, TRAIT_PURE)) return 1;
  int64_t held = held_of(walk, value);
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
      life.words = (held_of(walk, value) * element_bytes(value->type.element) + 3) / 4;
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

static void walk_region(Walk *walk, const Region *region) {
  note_values(walk, region->arguments);
  if (region->arguments.count) PUSH(walk->arena, walk->gatherings, (Gathering){walk->position});
  FOR_EACH (item, region->ops) {
    Op *op = *item;
    walk->position++;
    int outer_start = walk->loop_start;
    if (op->code == OP_LOOP) walk->loop_start = walk->position;
    if (has_trait(op, TRAIT_ACCESS)) note_addresses(walk, operand_of(op, ACCESS_POINTER));
    FOR_EACH (operand, op->operands)
      note_use(walk, *operand);
    if (op->code == OP_LOOP) PUSH(walk->arena, walk->borrowed, (Values){0});
    FOR_REGIONS (child, op)
      walk_region(walk, *child);
    if (op->code == OP_LOOP) {
      Values borrowed = walk->borrowed.items[--walk->borrowed.count];
      FOR_EACH (value, borrowed)
        note_use(walk, *value);
    }
    walk->loop_start = outer_start;
    note_values(walk, op->results);
    if (walk->kernel->remarks) PUSH(walk->arena, walk->steps, (Gathering){walk->position, op});
    if (gathers(walk->kernel, op)) PUSH(walk->arena, walk->gatherings, (Gathering){walk->position, op});
  }
  walk->position++;
}

static int most_registers(const Kernel *kernel) {
  int share = REGISTER_FILE / kernel->threads;
  return share < MOST_IN_A_THREAD ? share : MOST_IN_A_THREAD;
}

static void note_busiest(const Walk *walk, const int64_t *live) {
  KernelRemarks *remarks = walk->kernel->remarks;
  FOR_EACH (step, walk->steps) {
    if (live[step->position] <= remarks->words) continue;
    remarks->words = live[step->position];
    remarks->busiest = (Remark){step->op->at.source->path, step->op->at.line, step->op->at.column};
  }
}

// Those where the live tiles take more than `words` registers.
static Gatherings crowded_places(Job *job, const Kernel *kernel, bool has_layouts, int words) {
  Walk walk = {job->arena, kernel, has_layouts, NEW_ARRAY(job->arena, Life, kernel->value_count)};
  walk_region(&walk, &kernel->body);
  int64_t *live = NEW_ARRAY(job->arena, int64_t, walk.position + 1);
  for (int id = 0; id < kernel->value_count; id++) {
    live[walk.lives[id].made] += walk.lives[id].words;
    live[walk.lives[id].last_use] -= walk.lives[id].words;
  }
  for (int position = 1; position <= walk.position; position++)
    live[position] += live[position - 1];
  if (has_layouts) note_busiest(&walk, live);
  Gatherings crowded = {0};
  FOR_EACH (place, walk.gatherings)
    if (live[place->position] > words) PUSH(job->arena, crowded, *place);
  return crowded;
}

void mark_crowded_reductions(Job *job, Kernel *kernel) {
  Gatherings places = crowded_places(job, kernel, false, most_registers(kernel));
  FOR_EACH (place, places)
    if (place->op && place->op->code == OP_REDUCE && !place->op->per_thread) place->op->along.crowded = true;
}

static bool streams_small_tiles(Job *job, const Kernel *kernel) {
  Ops ops = all_ops(job->arena, &kernel->body);
  bool streams = false;
  FOR_EACH (op, ops)
    streams |= (*op)->code == OP_LOOP && (*op)->loop.streams;
  return streams && !crowded_places(job, kernel, true, FEW_WORDS).count;
}

void measure_pressure(Job *job, Kernel *kernel) {
  bool may_spill = crowded_places(job, kernel, true, most_registers(kernel) * 3 / 4).count > 0;
  kernel->wants_registers |= may_spill || streams_small_tiles(job, kernel);
}
