// Copies the part of a loop that must run ahead of the rest.
#include "compiler/passes/lead.h"

#include <limits.h>

// The branch that a counted loop starts with.
static bool is_test(const Op *op, const Op *loop) {
  return op->code == OP_IF && op->regions[0]->ops.count == 1 && op->regions[0]->ops.items[0]->target == op &&
         op->regions[1]->ops.items[op->regions[1]->ops.count - 1]->target == loop;
}

static bool is_harmless(const Op *op) {
  return has_trait(op, TRAIT_REMOVABLE) || is_jump(op) || op->code == OP_IF || op->code == OP_SCOPE ||
         op->code == OP_BOX;
}

static void start_marks(Ahead *ahead) {
  Arena *arena = ahead->builder->job->arena;
  int count = ahead->builder->kernel->value_count;
  ahead->inside = NEW_ARRAY(arena, bool, count);
  ahead->early = NEW_ARRAY(arena, bool, count);
  ahead->clones = NEW_ARRAY(arena, Value *, count);
  FOR_EACH (argument, ahead->loop->regions[0]->arguments)
    ahead->inside[(*argument)->id] = true;
  FOR_EACH (op, ahead->body)
    FOR_EACH (result, (*op)->results)
      ahead->inside[(*result)->id] = true;
}

bool has_simple_form(Ahead *ahead, const Op *inner) {
  Ops body = ahead->body = ahead->loop->regions[0]->ops;
  Ops all = all_ops(ahead->builder->job->arena, ahead->loop->regions[0]);
  Op **first = body.items, **end = body.items + body.count;
  while (first < end && has_trait(*first, TRAIT_PURE))
    first++;
  if (first == end || !is_test(*first, ahead->loop) || end[-1]->code != OP_REPEAT) return false;
  ahead->test = *first;
  ahead->repeat = end[-1];
  ahead->carried = ahead->loop->operands.count;
  int ways_out = 0;
  FOR_EACH (op, all) {
    bool target_inside = false;
    if ((*op)->target)
      FOR_EACH (other, all)
        target_inside |= *other == (*op)->target;
    ways_out += (*op)->target && !target_inside;
    if ((*op)->code == OP_DOT && (*op)->product->asynchronous) return false;
    if ((*op)->code == OP_STORE)
      ahead->written |= ahead->origins[operand_of(*op, ACCESS_POINTER)->id];
    else if (!is_harmless(*op) && *op != inner)
      return false;
  }
  start_marks(ahead);
  return ways_out == 2;
}

bool may_load_early(const Ahead *ahead, const Op *op) {
  if (op->code != OP_LOAD || is_volatile(op)) return false;
  return !may_meet(ahead->origins[operand_of(op, ACCESS_POINTER)->id], ahead->written);
}

int64_t known_iterations(const Ahead *ahead) {
  const Op *test = operand_of(ahead->test, 0)->op;
  Values arguments = ahead->loop->regions[0]->arguments;
  for (size_t i = 0; test->code == OP_LESS && i < arguments.count; i++) {
    const Value *start = operand_of(ahead->loop, i);
    const Value *stop = operand_of(test, 1);
    const Op *next = operand_of(ahead->repeat, i)->op;
    if (arguments.items[i] != operand_of(test, 0) || next->code != OP_ADD || !is_constant(operand_of(next, 1)))
      continue;
    bool relative = stop->op->code == OP_ADD && operand_of(stop->op, 0) == start;
    const Value *end = relative ? operand_of(stop->op, 1) : stop;
    if (!is_constant(end) || !(relative || is_constant(start))) break;
    int64_t step = operand_of(next, 1)->op->bits, distance;
    if (step <= 0 || __builtin_sub_overflow(end->op->bits, relative ? 0 : start->op->bits, &distance)) break;
    return distance / step + (distance % step > 0);
  }
  return INT_MAX;
}

bool mark_early(Ahead *ahead, Value *value) {
  Arena *arena = ahead->builder->job->arena;
  Values pending = {0};
  PUSH(arena, pending, value);
  while (pending.count) {
    value = pending.items[--pending.count];
    if (!ahead->inside[value->id] && ahead->outer && !mark_early(ahead->outer, value)) return false;
    if (!ahead->inside[value->id] || ahead->early[value->id]) continue;
    ahead->early[value->id] = true;
    const Op *op = value->op;
    if (op != ahead->loop && !has_trait(op, TRAIT_PURE) && !may_load_early(ahead, op)) return false;
    for (size_t i = 0; i < op->operands.count; i++) {
      if (op == ahead->loop && op->regions[0]->arguments.items[i] != value) continue;
      PUSH(arena, pending, operand_of(op, i));
      if (op == ahead->loop) PUSH(arena, pending, operand_of(ahead->repeat, i));
    }
  }
  return true;
}

void assume_disjoint(Builder *builder, Origins read, Origins written) {
  Kernel *kernel = builder->kernel;
  const Binding **parameters = kernel->parameters.items, *first = kernel->request->bindings.items;
  for (size_t source = 0; source < kernel->parameters.count; source++) {
    for (size_t target = 0; read & parameter_origin(source) && target < kernel->parameters.count; target++) {
      bool are_tensors = parameters[source]->kind == BINDING_POINTER && parameters[target]->kind == BINDING_POINTER;
      PointerPair pair = {parameters[source] - first, parameters[target] - first};
      bool known = false;
      FOR_EACH (other, kernel->disjoint)
        known |= other->read == pair.read && other->written == pair.written;
      if (are_tensors && !known && written & parameter_origin(target))
        PUSH(builder->job->arena, kernel->disjoint, pair);
    }
  }
}

Value *clone_of(const Ahead *ahead, Value *value) {
  if (ahead->inside[value->id]) return ahead->clones[value->id];
  return ahead->outer ? clone_of(ahead->outer, value) : value;
}

Value *running_mask(const Ahead *ahead, const Op *load, Value *running) {
  Value *mask = clone_of(ahead, operand_of(load, ACCESS_MASK));
  return build_binary(ahead->builder, OP_AND, mask, build_broadcast(ahead->builder, running, mask->type.shape));
}

static void clone_op(Ahead *ahead, const Op *op, Value *running) {
  Builder *builder = ahead->builder;
  Op *clone = new_op(builder, op->code);
  *clone = *op;
  clone->operands = clone->results = (Values){0};
  clone->speculative = true;
  for (size_t i = 0; i < op->operands.count; i++) {
    bool is_mask = op->code == OP_LOAD && i == ACCESS_MASK;
    PUSH(builder->job->arena, clone->operands,
         is_mask ? running_mask(ahead, op, running) : clone_of(ahead, operand_of(op, i)));
  }
  if (op->code == OP_LOAD) {
    clone->access.box = NULL;
    assume_disjoint(builder, ahead->origins[operand_of(op, ACCESS_POINTER)->id], ahead->written);
  }
  FOR_EACH (result, op->results)
    ahead->clones[(*result)->id] = add_result(builder, clone, (*result)->type);
  append_op(builder, clone);
}

Lead first_lead(const Ahead *ahead, Value *running) {
  Lead lead = {.running = running};
  for (size_t i = 0; i < ahead->carried; i++) {
    bool early = ahead->early[ahead->loop->regions[0]->arguments.items[i]->id];
    PUSH(ahead->builder->job->arena, lead.carried, early ? clone_of(ahead, operand_of(ahead->loop, i)) : NULL);
  }
  return lead;
}

Lead run_ahead(Ahead *ahead, Lead lead) {
  Builder *builder = ahead->builder;
  for (size_t i = 0; i < lead.carried.count; i++)
    ahead->clones[ahead->loop->regions[0]->arguments.items[i]->id] = lead.carried.items[i];
  Lead next = {.running = lead.running};
  FOR_EACH (op, ahead->body) {
    bool early = false;
    FOR_EACH (result, (*op)->results)
      early |= ahead->early[(*result)->id];
    if (early) clone_op(ahead, *op, next.running);
    if (*op == ahead->test)
      next.running = build_binary(builder, OP_AND, next.running, clone_of(ahead, operand_of(*op, 0)));
  }
  for (size_t i = 0; i < lead.carried.count; i++)
    PUSH(builder->job->arena, next.carried,
         lead.carried.items[i] ? clone_of(ahead, operand_of(ahead->repeat, i)) : NULL);
  return next;
}
