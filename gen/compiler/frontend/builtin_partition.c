// Code for some of a block's warps: partitions, which run side by side, and tile code that thread code calls. Each
// becomes a kernel of its own, which captures the values that it uses from the code around it.
#include "compiler/analysis/facts.h"
#include "compiler/frontend/interpreter.h"

enum { GROUP_WARPS = 4, GROUP_THREADS = GROUP_WARPS * WARP_SIZE };
enum { MOST_PARTITIONS = 8 }; // Each takes a named barrier.
enum { REGISTER_STEP = 8, FEWEST_REGISTERS = 24, MOST_THREAD_REGISTERS = 256 };

static int position_among(Interpreter *self, Values *values, Value *value) {
  take_glances(self, values->count);
  for (size_t i = 0; i < values->count; i++)
    if (values->items[i] == value) return (int)i;
  PUSH(self->arena, *values, value);
  return (int)values->count - 1;
}

// What stands for an outer value inside a partition. A constant is made again.
static Value *capture(Interpreter *self, Builder *inside, Op *holder, Value *outer) {
  if (is_constant(outer)) return build_constant(inside, outer->type, outer->op->bits);
  Value *inner = build(inside, OP_CAPTURE, outer->type, NULL, 0);
  inner->op->captured.holder = holder;
  inner->op->captured.operand = position_among(self, &holder->operands, outer);
  inner->name = outer->name;
  return inner;
}

// Gives the partition the code in `body`, in which the values below `first_id` come from outside.
static void outline(Interpreter *self, Op *holder, Kernel *partition, const Region *body, int first_id) {
  Builder inside = {self->builder.job, partition, &partition->body, holder->at};
  Value **captured = NEW_ARRAY(self->arena, Value *, first_id);
  Ops ops = all_ops(self->arena, body);
  FOR_EACH (op, ops) {
    FOR_EACH (operand, (*op)->operands) {
      Value *outer = *operand;
      if (outer->id >= first_id) continue;
      if (is_spread(outer->type) && !is_constant(outer))
        fail(self->builder.job, (*op)->at,
             "this uses a tile that was made outside its partition; make it inside, or pass it in a shared tile");
      if (!captured[outer->id]) captured[outer->id] = capture(self, &inside, holder, outer);
      *operand = captured[outer->id];
    }
  }
  PUSH_ALL(self->arena, partition->body.ops, body->ops);
}

// What a partition's code interrupts. That code is made in the same Kernel, so that all values have distinct ids.
typedef struct {
  Region *region;
  int threads, barrier;
  int first_id;
} Outside;

static Outside begin_partition(Interpreter *self, int warps, int barrier) {
  Kernel *kernel = self->builder.kernel;
  Outside outside = {self->builder.region, kernel->threads, kernel->barrier, kernel->value_count};
  self->builder.region = NEW(self->arena, Region);
  kernel->threads = warps * WARP_SIZE;
  kernel->barrier = barrier;
  return outside;
}

static Kernel *end_partition(Interpreter *self, Op *holder, Outside outside) {
  Kernel *kernel = self->builder.kernel;
  Kernel *partition = arena_copy(self->arena, kernel, sizeof *kernel);
  partition->body = (Region){0};
  outline(self, holder, partition, self->builder.region, outside.first_id);
  self->builder.region = outside.region;
  kernel->threads = outside.threads;
  kernel->barrier = outside.barrier;
  return partition;
}

static Kernel *translate_partition(Interpreter *self, Op *specialize, Object description, int warps) {
  Outside outside = begin_partition(self, warps, FIRST_PARTITION_BARRIER + (int)specialize->partitions.count);
  Object arguments = items_of(self, get_attribute(self, description, "arguments"));
  Object result = call_with(self, get_attribute(self, description, "function"), arguments.items, arguments.count);
  if (result.kind != OBJECT_NONE)
    FAIL(self, "a partition returns nothing, but this one gives %s", DESCRIBE(self, result));
  return end_partition(self, specialize, outside);
}

static int expect_warps(Interpreter *self, Object description, int first_warp) {
  int warps = (int)expect_integer(self, get_attribute(self, description, "warps"), "a partition's warps", 1, WARP_SIZE);
  if (!is_power_of_two(warps)) FAIL(self, "a partition's warps must be a power of two, not %d", warps);
  if (first_warp % least(warps, GROUP_WARPS))
    FAIL(self, "a partition of %d warps cannot start at warp %d; list the larger partitions first", warps, first_warp);
  return warps;
}

static int expect_registers(Interpreter *self, Object description) {
  Object given = get_attribute(self, description, "registers");
  if (given.kind == OBJECT_NONE) return 0;
  int registers = (int)expect_integer(self, given, "a partition's registers", FEWEST_REGISTERS, MOST_THREAD_REGISTERS);
  if (registers % REGISTER_STEP) FAIL(self, "a partition's registers must be a multiple of 8, not %d", registers);
  return registers;
}

// Warp groups trade the registers that the block started with. One that asked for more would wait for ever.
static void share_registers(Interpreter *self, Partitions partitions) {
  Kernel *kernel = self->builder.kernel;
  int entry = most_entry_registers(kernel->request, kernel->threads);
  int total = 0;
  bool trades = false;
  FOR_EACH (partition, partitions) {
    trades |= partition->registers != 0;
    if (partition->first_warp % GROUP_WARPS == 0)
      total += (partition->registers ? partition->registers : entry) * most(partition->kernel->threads, GROUP_THREADS);
    else if (partition->registers != partition[-1].registers)
      FAIL(self, "partitions within one group of 4 warps must ask for the same registers");
  }
  if (!trades || !target_supports(kernel->request->target, FEATURE_WGMMA)) return;
  if (kernel->threads % GROUP_THREADS)
    FAIL(self, "partitions with their own registers need num_warps to be a multiple of 4");
  if (total > entry * kernel->threads)
    FAIL(self, "the partitions ask for %d registers in all, but the block has %d", total, entry * kernel->threads);
  kernel->entry_registers = entry;
}

static Object warp_specialize(Interpreter *self, const Call *call) {
  require_tile_level(self, call->name);
  if (is_partition(self->builder.kernel)) FAIL(self, "a partition cannot have partitions of its own");
  Object descriptions = items_of(self, call->arguments[0]);
  if (!descriptions.count || descriptions.count > MOST_PARTITIONS)
    FAIL(self, "%s takes 1 to %d partitions, not %zu", call->name, MOST_PARTITIONS, descriptions.count);
  Op *op = add_op(&self->builder, OP_SPECIALIZE, NULL, 0);
  int used = 0;
  for (size_t i = 0; i < descriptions.count; i++) {
    Object description = descriptions.items[i];
    int warps = expect_warps(self, description, used);
    int registers = expect_registers(self, description);
    Partition partition = {translate_partition(self, op, description, warps), used, registers};
    PUSH(self->arena, op->partitions, partition);
    used += warps;
  }
  int block_warps = self->builder.kernel->threads / WARP_SIZE;
  int padded = (used + GROUP_WARPS - 1) / GROUP_WARPS * GROUP_WARPS;
  if (block_warps < used || block_warps > padded)
    FAIL(self, "the partitions have %d warps, but num_warps is %d", used, block_warps);
  share_registers(self, op->partitions);
  return NONE;
}

void require_partitions_last(Interpreter *self) {
  Ops ops = all_ops(self->arena, &self->builder.kernel->body);
  const Op *specialize = NULL;
  FOR_EACH (item, ops) {
    const Op *op = *item;
    bool leaves = op->code == OP_EXIT || has_trait(op, TRAIT_PURE);
    if (specialize && !leaves)
      fail(self->builder.job, op->at, "a kernel ends with its partitions, so this cannot follow tc.warp_specialize");
    if (op->code == OP_SPECIALIZE) specialize = op;
  }
}

// Passes each value in a result out of the called code.
static Object yield_values(Interpreter *self, Object result, Op *call, Op *yield) {
  if (result.kind == OBJECT_VALUE) {
    PUSH(self->arena, yield->operands, result.value);
    return value_object(add_result(&self->builder, call, result.value->type));
  }
  if (result.kind != OBJECT_TUPLE) return result;
  Objects items = own_items(self->arena, &result);
  FOR_EACH (item, items)
    *item = yield_values(self, *item, call, yield);
  return result;
}

static int expect_callers(Interpreter *self, Object given) {
  const Kernel *kernel = self->builder.kernel;
  int warps = given.kind ? (int)expect_integer(self, given, "warps", 1, GROUP_WARPS) : 1;
  if (kernel->barrier == BARRIER_BY_POSITION) FAIL(self, "tc.call_tile cannot be used within what it calls");
  if (warps != 1 && warps != GROUP_WARPS) FAIL(self, "tile code is called by 1 warp or by 4, not by %d", warps);
  bool fits = is_partition(kernel) ? kernel->threads == GROUP_THREADS : kernel->threads % GROUP_THREADS == 0;
  if (warps == GROUP_WARPS && !fits)
    FAIL(self, "4 warps can call tile code in a partition of 4, or in a block of a multiple of 4");
  return warps;
}

static Object call_tile(Interpreter *self, const Call *call) {
  require_thread_level(self, call->name);
  int warps = expect_callers(self, call->arguments[2]);
  Op *op = add_op(&self->builder, OP_CALL_TILE, NULL, 0);
  Outside outside = begin_partition(self, warps, BARRIER_BY_POSITION);
  Object result = run_as_tiles(self, call->arguments[0], call->arguments[1]);
  result = yield_values(self, result, op, add_op(&self->builder, OP_YIELD, NULL, 0));
  Ops inside = all_ops(self->arena, self->builder.region);
  FOR_EACH (each, inside)
    if ((*each)->code == OP_SHARED)
      fail(self->builder.job, (*each)->at, "all warps that call this would share this memory; pass each its own");
  PUSH(self->arena, op->partitions, (Partition){end_partition(self, op, outside)});
  return result;
}

static Object own_barrier(Interpreter *self, const Call *call) {
  (void)call;
  return integer_object(self->builder.kernel->barrier);
}

const Builtin PARTITION_BUILTINS[] = {
    {"tc.warp_specialize", "partitions", warp_specialize},
    {"tc.call_tile", "function *arguments warps?", call_tile},
    {"tc._own_barrier", "", own_barrier},
    {0},
};
