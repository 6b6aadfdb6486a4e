// Lets a pipelined loop's wgmma run on into the next iteration, so that tensor cores do not idle at the loop's barrier.
//
// A sum that nothing else reads is carried while it is still being computed, and awaited only after the loop. The next
// copies overwrite the last iteration's buffers, so each iteration first starts its own product and then waits for the
// last one. Where the copy engine fills them, it gives the last iteration's stages back at that point.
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

// Moves an OP_AWAIT from the loop's body to behind the loop.
static void await_afterwards(Builder *builder, Op *loop, Ops inside, Op *await, Region *outside) {
  Op *repeat = inside.items[inside.count - 1];
  const Value *sum = operand_of(operand_of(await, 0)->op, DOT_SUM);
  repeat->operands.items[position_of(repeat->operands, result_of(await))] = operand_of(await, 0);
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
  Value **start = &loop->operands.items[position_of(loop->regions[0]->arguments, operand_of(dot, DOT_SUM))];
  if (!is_constant(*start)) return;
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

void add_overlapping_loop(Builder builder, Op *loop) {
  Arena *arena = builder.job->arena;
  const Op *first = leading_product(arena, loop);
  FOR_EACH (op, loop->regions[0]->ops)
    if (first && (*op)->code == OP_AWAIT) settle_start(&builder, loop, *op);
  Region arrivals = {0}, last_arrivals = {0};
  if (first && loop->loop.has_rings) delay_arrivals(&builder, loop, first, &arrivals, &last_arrivals);
  PUSH(arena, builder.region->ops, loop);
  if (!first) return;
  Region *outside = builder.region, *body = builder.region = loop->regions[0];
  Ops ops = body->ops;
  Ops inside = all_ops(arena, body);
  body->ops = (Ops){0};
  FOR_EACH (op, ops) {
    if ((*op)->code == OP_AWAIT)
      await_afterwards(&builder, loop, inside, *op, outside);
    else
      PUSH(arena, body->ops, *op);
    if (*op != first) continue;
    add_op(&builder, OP_WAIT_PRODUCTS, NULL, 0)->pending = 1;
    if (!loop->loop.has_rings) add_op(&builder, OP_PUBLISH, NULL, 0);
    PUSH_ALL(arena, body->ops, arrivals.ops);
  }
  PUSH_ALL(arena, outside->ops, last_arrivals.ops);
}
