// Lets a pipelined loop's wgmma run on into the next iteration, so that tensor cores do not idle at the loop's barrier.
//
// A sum that nothing else reads is carried while it is still being computed, and awaited only after the loop. The next
// copies overwrite the last iteration's buffers, so each iteration first starts its own product and then waits for the
// last one. Where the copy engine fills them, it gives the last iteration's stages back at that point.
//
// In attention every iteration rescales the sum, but only after its first product. So the last product runs on until
// that one has ended, and the tensor cores go from one to the other without a pause:
//
//   loop (%sum)                          loop (%running)
//     %s = await (dot %q, %k)              %s = await (dot %q, %k); %sum = await %running
//     repeat await (dot %p, %v, ...)  =>   repeat dot %p, %v, ...
#include "compiler/ir/matrix.h"
#include "compiler/passes/passes.h"

static int uses_of(Ops ops, const Value *value) {
  int uses = 0;
  FOR_EACH (op, ops)
    FOR_EACH (operand, (*op)->operands)
      uses += *operand == value;
  return uses;
}

static int position_of(Values values, const Value *value) {
  for (size_t i = 0; i < values.count; i++)
    if (values.items[i] == value) return (int)i;
  return -1;
}

// Whether the product reads only buffers, and its sum goes from a fresh start around the loop and out of it.
static bool can_run_on(const Op *loop, Ops inside, const Op *await) {
  const Region *body = loop->regions[0];
  const Op *dot = operand_of(await, 0)->op;
  if (!dot || dot->code != OP_DOT) return false;
  const Op *repeat = body->ops.items[body->ops.count - 1];
  const Value *sum = operand_of(dot, DOT_SUM);
  int index = position_of(body->arguments, sum);
  int exits = 0;
  if (dot->product->imprecise_depth) return false;
  if (index < 0 || !dot->product->staged[DOT_LEFT] || operand_of(repeat, index) != result_of(await)) return false;
  FOR_EACH (op, inside)
    exits += (*op)->code == OP_EXIT && (*op)->target == loop ? uses_of((Ops){op, 1}, sum) : 0;
  OpCode start = operand_of(loop, index)->op->code;
  return (start == OP_CONSTANT || start == OP_AWAIT) && exits == 1 && uses_of(inside, sum) == 2 &&
         uses_of(inside, result_of(await)) == 1;
}

// The product that the copies follow, if it is the first of a loop whose products can all run on.
static const Op *leading_product(Arena *arena, const Op *loop) {
  Ops inside = all_ops(arena, loop->regions[0]);
  const Op *first = NULL;
  FOR_EACH (op, inside) {
    if ((*op)->code == OP_HOLD || ((*op)->code == OP_AWAIT && !can_run_on(loop, inside, *op))) return NULL;
    if ((*op)->code == OP_DOT && !first) first = *op;
  }
  bool is_fed = first && (first->product->overlapped || loop->loop.has_rings);
  FOR_EACH (op, loop->regions[0]->ops)
    if (is_fed && *op == first && first->product->engine == ENGINE_WGMMA) return first;
  return NULL;
}

static int carried_position(const Op *loop, const Op *await) {
  Ops body = loop->regions[0]->ops;
  return position_of(body.items[body.count - 1]->operands, result_of(await));
}

// The loop carries a running product in place of its sum, and awaits it when it has ended.
static void await_afterwards(Builder *builder, Op *loop, Op *await, Region *outside) {
  Ops inside = all_ops(builder->job->arena, loop->regions[0]);
  Op *repeat = inside.items[inside.count - 1];
  int carried = carried_position(loop, await);
  const Value *sum = loop->regions[0]->arguments.items[carried];
  repeat->operands.items[carried] = operand_of(await, 0);
  FOR_EACH (op, inside) {
    int index = (*op)->code == OP_EXIT && (*op)->target == loop ? position_of((*op)->operands, sum) : -1;
    if (index < 0) continue;
    Value **result = &loop->results.items[index];
    (await->results.items[0] = *result)->op = await;
    await->operands.items[0] = *result = new_value(builder, sum->type, loop);
  }
  PUSH(builder->job->arena, outside->ops, await);
}

// Where the loop may not run at all, LLVM could make a sum's first value on the way around it, just before the wait.
// ptxas would then have every wgmma wait for the last. Awaiting the value keeps it before the loop.
static void settle_start(Builder *builder, Op *loop, const Op *await) {
  const Op *dot = operand_of(await, 0)->op;
  Value **start = &loop->operands.items[carried_position(loop, await)];
  if ((*start)->op->code == OP_AWAIT) return;
  *start = build(builder, OP_AWAIT, (*start)->type, start, 1);
  (*start)->op->layout = dot->layout;
}

// What `value` was in the last iteration, within the loop and then after it.
typedef struct {
  Value *within, *after;
} Previous;

static Previous carry_previous(Builder *outside, Op *loop, Ops inside, Value *value) {
  Arena *arena = outside->job->arena;
  Previous previous = {carry(outside, loop, build_constant(outside, value->type, 0))};
  previous.after = add_result(outside, loop, value->type);
  FOR_EACH (op, inside)
    if ((*op)->target == loop) PUSH(arena, (*op)->operands, (*op)->code == OP_EXIT ? previous.within : value);
  return previous;
}

// The arrivals that follow the first product move one iteration on, and go to `within` and `after`.
static void delay_arrivals(Builder *outside, Op *loop, const Op *first, Region *within, Region *after) {
  Ops inside = all_ops(outside->job->arena, loop->regions[0]);
  Previous started = carry_previous(outside, loop, inside, build_constant(outside, scalar_type(DTYPE_BOOL), true));
  Ops *body = &loop->regions[0]->ops;
  Builder builder = *outside;
  bool follows = false;
  size_t kept = 0;
  FOR_EACH (op, *body) {
    follows |= *op == first;
    if (!follows || (*op)->code != OP_ARRIVE) {
      body->items[kept++] = *op;
      continue;
    }
    Previous barrier = carry_previous(outside, loop, inside, operand_of(*op, 0));
    builder.region = within;
    add_op(&builder, OP_ARRIVE, OPERANDS(barrier.within, started.within));
    builder.region = after;
    add_op(&builder, OP_ARRIVE, OPERANDS(barrier.after, started.after));
  }
  body->count = kept;
}

static void run_all_on(Builder builder, Op *loop, const Op *first) {
  Arena *arena = builder.job->arena;
  Region *outside = builder.region, *body = loop->regions[0];
  Ops awaits = {0};
  FOR_EACH (op, body->ops)
    if ((*op)->code == OP_AWAIT) PUSH(arena, awaits, *op);
  FOR_EACH (await, awaits)
    settle_start(&builder, loop, *await);
  Region arrivals = {0}, last_arrivals = {0};
  if (loop->loop.has_rings) delay_arrivals(&builder, loop, first, &arrivals, &last_arrivals);
  PUSH(arena, outside->ops, loop);
  FOR_EACH (await, awaits)
    await_afterwards(&builder, loop, *await, outside);
  PUSH_ALL(arena, outside->ops, last_arrivals.ops);

  Ops ops = body->ops;
  builder.region = body;
  body->ops = (Ops){0};
  FOR_EACH (op, ops) {
    if ((*op)->code != OP_AWAIT) PUSH(arena, body->ops, *op);
    if (*op != first) continue;
    add_op(&builder, OP_WAIT_PRODUCTS, NULL, 0)->pending = 1;
    if (!loop->loop.has_rings) add_op(&builder, OP_PUBLISH, NULL, 0);
    PUSH_ALL(arena, body->ops, arrivals.ops);
  }
}

// The waits for a loop's first and last products.
typedef struct {
  Op *first, *last;
} Ends;

// All the sums are then in registers at once, beside the left operands that are not in shared memory.
static bool has_registers(const Kernel *kernel, const Op *loop) {
  enum { REGISTER_FILE = 65536, MOST = 232, SPARE = 64 };
  int needed = SPARE;
  FOR_EACH (op, loop->regions[0]->ops) {
    if ((*op)->code != OP_DOT) continue;
    needed += held_by((*op)->layout);
    if (!(*op)->product->staged[DOT_LEFT])
      needed += held_by(fragment_layout(*op, DOT_LEFT)) * dtype_bytes((*op)->product->dtype) / 4;
  }
  int limit = kernel->request->max_registers ? kernel->request->max_registers : MOST;
  return needed <= least(limit, REGISTER_FILE / kernel->threads / most(kernel->request->min_blocks, 1));
}

// Whether the last product reads no buffer but the rings', and nothing needs its sum until the next first has ended.
static bool last_can_run_on(Arena *arena, const Kernel *kernel, const Op *loop, Ends *ends) {
  const Region *body = loop->regions[0];
  Ops inside = all_ops(arena, body);
  FOR_EACH (op, body->ops) {
    if ((*op)->code != OP_AWAIT) continue;
    if (ends->first)
      ends->last = *op;
    else
      ends->first = *op;
  }
  if (!loop->loop.has_rings || !ends->last) return false;
  const Op *dot = operand_of(ends->last, 0)->op;
  int carried = carried_position(loop, ends->last);
  if (carried < 0 || uses_of(inside, result_of(ends->last)) != 1 || dot->product->imprecise_depth) return false;
  const Value *sum = body->arguments.items[carried];
  bool is_early = true, is_late = false;
  FOR_EACH (item, inside) {
    const Op *op = *item;
    int uses = uses_of((Ops){item, 1}, sum);
    bool leaves = op->code == OP_EXIT && op->target == loop;
    if (op->code == OP_HOLD || (is_early && (op == dot || uses > leaves))) return false;
    if (is_late && !has_trait(op, TRAIT_PURE) && op->code != OP_ARRIVE && op->code != OP_REPEAT) return false;
    is_early &= op != ends->first;
    is_late |= op == ends->last;
  }
  return has_registers(kernel, loop);
}

static void run_last_on(Builder builder, Op *loop, Ends ends) {
  Arena *arena = builder.job->arena;
  Region *outside = builder.region, *body = loop->regions[0];
  Value *running = body->arguments.items[carried_position(loop, ends.last)];
  settle_start(&builder, loop, ends.last);
  Region arrivals = {0}, last_arrivals = {0};
  delay_arrivals(&builder, loop, ends.last, &arrivals, &last_arrivals);
  PUSH(arena, outside->ops, loop);
  await_afterwards(&builder, loop, ends.last, outside);
  PUSH_ALL(arena, outside->ops, last_arrivals.ops);

  Ops inside = all_ops(arena, body), ops = body->ops;
  builder.region = body;
  body->ops = (Ops){0};
  Value *sum = NULL;
  FOR_EACH (op, ops) {
    if (*op != ends.last) PUSH(arena, body->ops, *op);
    if (*op != ends.first) continue;
    sum = build(&builder, OP_AWAIT, running->type, OPERANDS(running));
    sum->op->layout = ends.last->layout;
    PUSH_ALL(arena, body->ops, arrivals.ops);
  }
  FOR_EACH (op, inside)
    FOR_EACH (operand, (*op)->operands)
      if (*operand == running && !((*op)->code == OP_EXIT && (*op)->target == loop)) *operand = sum;
}

void add_overlapping_loop(Builder builder, Op *loop) {
  Arena *arena = builder.job->arena;
  const Op *first = leading_product(arena, loop);
  Ends ends = {0};
  if (first)
    run_all_on(builder, loop, first);
  else if (last_can_run_on(arena, builder.kernel, loop, &ends))
    run_last_on(builder, loop, ends);
  else
    PUSH(arena, builder.region->ops, loop);
}
