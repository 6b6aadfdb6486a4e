// Acts on `tl.range(warp_specialize=True)`: a warp of its own drives the copy engine, and the kernel becomes two
// partitions. The producer gets a copy of the control flow and the scalars that lead to the descriptor loads. So it
// runs ahead across the ends of loops, and into a persistent kernel's next tile.
//
//   loop (%k)                          consumer: loop (%k)               producer: loop (%k)
//     %a = load, the box [%i, %k]  =>    wait until full                   wait until empty
//     dot %a, ...                        dot (read stage), ...; release    load_box [%i, %k]
//
// A kernel is left alone if those scalars depend on a tile, or if running ahead could miss a write.
#include "compiler/passes/remarks.h"
#include "compiler/passes/rings.h"

// The block grows by a whole warp group, whose registers go to the consumers.
enum { ADDED_THREADS = 128, PRODUCER_REGISTERS = 40, REGISTER_STEP = 8, MOST_THREADS = 1024 };

typedef struct {
  Op *loop;
  Copies copies;
} FedLoop;

typedef struct {
  Builder builder;
  Ops ops; // All of the kernel's.
  const Origins *origins;
  const bool *feeds_product;
  VECTOR(FedLoop) loops;
  Rings rings;
  Origins read;     // By the copies.
  const Op *last;   // The last operation that may run before a copy.
  Ops needed;       // The operations that the producer repeats,
  bool *marks;      // and by value, what it computes.
  Value **stand_in; // By value, in the partition that is being made.
} Specializer;

// Says whether the region has a loop that is to be fed.
static bool find_loops(Specializer *self, const Region *region, bool asked) {
  Arena *arena = self->builder.job->arena;
  size_t known = self->loops.count;
  FOR_EACH (item, region->ops) {
    Op *op = *item;
    bool is_loop = op->code == OP_LOOP;
    bool asks = asked || (is_loop && op->loop.specializes);
    Ahead ahead = {&self->builder, self->origins, op};
    Copies copies = {0};
    if (is_loop && asks && has_simple_form(&ahead, NULL)) copies = find_copies(&ahead, self->feeds_product, true);
    if (copies.count) PUSH(arena, self->loops, (FedLoop){op, copies});
    FOR_EACH (copy, copies)
      self->read |= self->origins[operand_of(copy->load, ACCESS_POINTER)->id];
    bool is_fed = copies.count;
    FOR_REGIONS (child, op)
      is_fed |= find_loops(self, *child, asks);
    if (is_loop && is_fed) self->last = op->regions[0]->ops.items[op->regions[0]->ops.count - 1];
  }
  return self->loops.count > known;
}

static const Copy *copy_for(const Specializer *self, const Op *op) {
  FOR_EACH (fed, self->loops)
    FOR_EACH (copy, fed->copies)
      if (copy->load == op) return copy;
  return NULL;
}

static bool is_control(const Op *op) {
  return op->code == OP_IF || op->code == OP_LOOP || op->code == OP_SCOPE;
}

// The start of a dependent launch stays before the partitions.
static bool stays_outside(const Specializer *self, const Op *op) {
  return op->code == OP_PARAMETER || (op->code == OP_WAIT_PREDECESSOR && op == self->ops.items[0]);
}

// What is written before some copy, or UNKNOWN_ORIGIN if the kernel may wait for another block or has its own groups.
static Origins written_early(const Specializer *self) {
  Origins written = 0;
  bool early = true;
  FOR_EACH (item, self->ops) {
    const Op *op = *item;
    bool only_computes = has_trait(op, TRAIT_REMOVABLE) || is_control(op) || is_jump(op) || op->code == OP_BOX;
    bool waits = op->code == OP_ATOMIC || op->code == OP_BARRIER || (op->code == OP_LOAD && is_volatile(op));
    bool is_known = only_computes || waits || op->code == OP_STORE || op->code == OP_PRINT || op->code == OP_ASSERT;
    if (stays_outside(self, op)) continue;
    if (!is_known || op->code == OP_SHARED || (early && waits)) return UNKNOWN_ORIGIN;
    if (early && op->code == OP_STORE) written |= self->origins[operand_of(op, ACCESS_POINTER)->id];
    early &= op != self->last;
  }
  return written;
}

// Adds the operations of the region that the producer needs, as far as is known, and says whether there are any.
static bool find_needed(Specializer *self, const Region *region) {
  bool any = false;
  FOR_EACH (item, region->ops) {
    Op *op = *item;
    bool is_copy = copy_for(self, op);
    bool needed = is_copy || (is_jump(op) && contains_op(self->needed, op->target));
    FOR_EACH (result, op->results)
      needed |= self->marks[(*result)->id];
    for (int i = 0; is_control(op) && i < 2 && op->regions[i]; i++)
      needed |= find_needed(self, op->regions[i]);
    any |= needed;
    if (!needed || contains_op(self->needed, op)) continue;
    PUSH(self->builder.job->arena, self->needed, op);
    if (op->code == OP_IF) self->marks[operand_of(op, 0)->id] = true;
    if (is_copy)
      FOR_EACH (operand, op->access.box->operands)
        self->marks[(*operand)->id] = true;
  }
  return any;
}

// A map that a loop makes again could change under a running copy.
static bool makes_maps_in_loop(const Specializer *self, const Op *loop) {
  Ops inside = all_ops(self->builder.job->arena, loop->regions[0]);
  FOR_EACH (op, inside)
    if ((*op)->code == OP_MAKE_MAP && self->marks[result_of(*op)->id]) return true;
  return false;
}

// `loaded` gets the tensors from which the producer loads scalars.
static bool can_produce(Specializer *self, Origins *loaded) {
  Arena *arena = self->builder.job->arena;
  self->marks = NEW_ARRAY(arena, bool, self->builder.kernel->value_count);
  for (size_t known = SIZE_MAX; known != self->needed.count;) {
    known = self->needed.count;
    find_needed(self, &self->builder.kernel->body);
    mark_sources(arena, self->builder.kernel, self->marks);
  }
  FOR_EACH (item, self->needed) {
    const Op *op = *item;
    FOR_EACH (result, op->results)
      if (self->marks[(*result)->id] && (is_spread((*result)->type) || op->code == OP_ATOMIC)) return false;
    if (op->code == OP_LOOP && makes_maps_in_loop(self, op)) return false;
    if (op->code == OP_LOAD && !copy_for(self, op)) *loaded |= self->origins[operand_of(op, ACCESS_POINTER)->id];
  }
  return true;
}

// All rings have the same number of stages, so that loops can share them.
static bool plan_rings(Specializer *self) {
  Kernel *kernel = self->builder.kernel;
  int stages = 0;
  FOR_EACH (fed, self->loops) {
    assign_rings(&self->builder, &self->rings, fed->loop, fed->copies, 0);
    stages = most(stages, wanted_stages(kernel, fed->loop));
  }
  int stage_bytes = 0;
  FOR_EACH (ring, self->rings)
    stage_bytes += (*ring)->bytes;
  stages = least(stages, ((int)target_shared_limit(kernel->request->target) - EPILOGUE_BYTES) / most(stage_bytes, 1));
  if (stages < 2) return false;
  FOR_EACH (ring, self->rings)
    (*ring)->stages = stages;
  kernel->ring_bytes = stages * stage_bytes;
  FOR_EACH (fed, self->loops)
    remark_on_stages(self->builder.job->arena, kernel, fed->loop, stages, stage_bytes, INT64_MAX);
  return true;
}

static Values stand_ins(const Specializer *self, Values values, const Values *receivers) {
  Values kept = {0};
  for (size_t i = 0; i < values.count; i++)
    if (!receivers || self->marks[receivers->items[i]->id])
      PUSH(self->builder.job->arena, kept, self->stand_in[values.items[i]->id]);
  return kept;
}

static Values define_again(Specializer *self, Values values, Op *op) {
  Values kept = {0};
  FOR_EACH (value, values) {
    if (is_control(op) && !self->marks[(*value)->id]) continue;
    self->stand_in[(*value)->id] = new_value(&self->builder, (*value)->type, op);
    PUSH(self->builder.job->arena, kept, self->stand_in[(*value)->id]);
  }
  return kept;
}

// The branches and loops around an operation that is being copied.
typedef struct Enclosing Enclosing;
struct Enclosing {
  const Op *original;
  Op *clone;
  const Enclosing *outer;
};

static void copy_needed(Specializer *self, const Region *from, Region *to, const Enclosing *enclosing) {
  Builder *builder = &self->builder;
  FOR_EACH (item, from->ops) {
    const Op *op = *item;
    builder->region = to;
    const Copy *copy = copy_for(self, op);
    if (copy) build_refill(builder, copy, stand_ins(self, op->access.box->operands, NULL));
    if (copy || !contains_op(self->needed, op) || stays_outside(self, op)) continue;
    Op *clone = add_op(builder, op->code, NULL, 0);
    *clone = *op;
    clone->operands = stand_ins(self, op->operands, receivers_of(op));
    clone->results = define_again(self, op->results, clone);
    for (const Enclosing *each = enclosing; each; each = each->outer)
      if (each->original == op->target) clone->target = each->clone;
    if (op->code == OP_LOOP) clone->loop.unroll_factor = 1;
    for (int i = 0; i < 2 && op->regions[i]; i++) {
      clone->regions[i] = NEW(builder->job->arena, Region);
      clone->regions[i]->arguments = define_again(self, op->regions[i]->arguments, clone);
      copy_needed(self, op->regions[i], clone->regions[i], &(Enclosing){op, clone, enclosing});
    }
  }
}

// Another block may overwrite the producer's maps once it has ended.
static void keep_maps_until_read(Specializer *self, Region *producer) {
  bool makes_maps = false;
  FOR_EACH (op, self->needed)
    makes_maps |= (*op)->code == OP_MAKE_MAP;
  self->builder.region = producer;
  FOR_EACH (ring, self->rings)
    if (makes_maps) build_drain(&self->builder, *ring);
}

// Starts a partition's code with all that `holder` offers. The rings' own values come last among that.
static void capture_all(Specializer *self, Op *holder, Region *body) {
  Builder *builder = &self->builder;
  builder->region = body;
  for (size_t i = 0; i < holder->operands.count; i++) {
    const Value *outer = operand_of(holder, i);
    Value *inner = self->stand_in[outer->id] = build(builder, OP_CAPTURE, outer->type, NULL, 0);
    inner->op->captured.holder = holder;
    inner->op->captured.operand = (int)i;
    inner->name = outer->name;
  }
  Value **own = holder->operands.items + holder->operands.count - 2 * self->rings.count;
  FOR_EACH (ring, self->rings) {
    (*ring)->buffers = self->stand_in[own[(*ring)->number]->id];
    (*ring)->barriers = self->stand_in[own[self->rings.count + (*ring)->number]->id];
  }
}

// The kernel's own code, less what stays outside.
static void move_to_consumer(Specializer *self, Ops ops, Region *body) {
  Arena *arena = self->builder.job->arena;
  FOR_EACH (op, self->ops)
    FOR_EACH (operand, (*op)->operands)
      if ((*operand)->op->code == OP_PARAMETER) *operand = self->stand_in[(*operand)->id];
  FOR_EACH (fed, self->loops)
    consume_rings(self->builder, fed->loop, fed->copies);
  FOR_EACH (op, ops)
    if (!stays_outside(self, *op)) PUSH(arena, body->ops, *op);
}

static Op *build_outside(Specializer *self, Ops ops) {
  Builder *builder = &self->builder;
  Arena *arena = builder->job->arena;
  Values offered = {0};
  FOR_EACH (op, ops) {
    if (!stays_outside(self, *op)) continue;
    append_op(builder, *op);
    PUSH_ALL(arena, offered, (*op)->results);
  }
  FOR_EACH (ring, self->rings) {
    Value *buffers = build(builder, OP_SHARED, (Type){{DTYPE_U8, SPACE_SHARED}}, NULL, 0);
    buffers->op->allocation.bytes = (int64_t)(*ring)->stages * (*ring)->bytes;
    buffers->op->allocation.alignment = BUFFER_ALIGNMENT;
    PUSH(arena, offered, buffers);
  }
  FOR_EACH (ring, self->rings) {
    build_barriers(builder, *ring);
    PUSH(arena, offered, (*ring)->barriers);
  }
  return add_op(builder, OP_SPECIALIZE, offered.items, offered.count);
}

static void add_partition(Specializer *self, Op *holder, Region body, Partition place, int threads) {
  Arena *arena = self->builder.job->arena;
  place.kernel = arena_copy(arena, self->builder.kernel, sizeof(Kernel));
  place.kernel->body = body;
  place.kernel->threads = threads;
  place.kernel->barrier = FIRST_PARTITION_BARRIER + (int)holder->partitions.count;
  PUSH(arena, holder->partitions, place);
}

// With 256 threads of the author's, 384 start with 168 registers each, and the consumers then take 232.
static void split_kernel(Specializer *self) {
  enum { MOST_ENTRY_REGISTERS = 248 };
  Builder *builder = &self->builder;
  Kernel *kernel = builder->kernel;
  Region original = kernel->body, producer = {0}, consumer = {0};
  kernel->body = (Region){0};
  Op *holder = build_outside(self, original.ops);
  self->stand_in = NEW_ARRAY(builder->job->arena, Value *, kernel->value_count);
  capture_all(self, holder, &producer);
  copy_needed(self, &original, &producer, NULL);
  keep_maps_until_read(self, &producer);
  capture_all(self, holder, &consumer);
  move_to_consumer(self, original.ops, &consumer);

  int threads = kernel->threads;
  int entry = most_entry_registers(kernel->request, threads + ADDED_THREADS);
  int gained = (entry - PRODUCER_REGISTERS) * ADDED_THREADS / threads / REGISTER_STEP * REGISTER_STEP;
  int registers = least(entry + gained, MOST_ENTRY_REGISTERS);
  add_partition(self, holder, consumer, (Partition){.registers = registers}, threads);
  add_partition(self, holder, producer, (Partition){NULL, threads / WARP_SIZE, PRODUCER_REGISTERS}, WARP_SIZE);
  kernel->threads += ADDED_THREADS;
  if (registers > entry) kernel->entry_registers = entry;
  infer_facts(builder->job, kernel);
}

void specialize_loops(Job *job, Kernel *kernel) {
  if (is_partition(kernel) || kernel->threads + ADDED_THREADS > MOST_THREADS) return;
  Specializer self = {{job, kernel, &kernel->body, kernel->at}, all_ops(job->arena, &kernel->body)};
  bool asked = false;
  FOR_EACH (op, self.ops)
    asked |= (*op)->code == OP_LOOP && (*op)->loop.specializes;
  if (!asked || !has_wgmma(kernel)) return;
  self.origins = trace_origins(job->arena, kernel);
  self.feeds_product = values_feeding_products(job->arena, kernel, false);
  Origins loaded = 0;
  if (!find_loops(&self, &kernel->body, false) || !can_produce(&self, &loaded)) return;
  Origins early = written_early(&self);
  Origins written = written_origins(job->arena, kernel, self.origins);
  if (may_meet(self.read, early) || may_meet(loaded, written) || !plan_rings(&self)) return;
  assume_disjoint(&self.builder, self.read, early);
  assume_disjoint(&self.builder, loaded, written);
  split_kernel(&self);
}
