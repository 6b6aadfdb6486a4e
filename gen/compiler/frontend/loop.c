// Loops: unrolled when they are static, and an OP_LOOP otherwise.
//
// What a loop carries is found by trial. The body runs with a guess, and again with a wider one whenever an iteration
// ends with a variable that the guess did not cover, such as a sum that starts as 0 and becomes a tile.
#include "compiler/frontend/counter.h"
#include "compiler/frontend/flow.h"

enum { MOST_GUESSES = 8 };

// The variables in an assignment's target. An item's assignment changes its variable, but does not create it.
static void list_target(Arena *arena, const Node *target, bool with_items, Strings *names) {
  if (target->kind == NODE_NAME) PUSH(arena, *names, target->text);
  if (target->kind == NODE_SUBSCRIPT && with_items) list_target(arena, target->first, with_items, names);
  if (target->kind == NODE_TUPLE)
    FOR_EACH (item, target->items)
      list_target(arena, *item, with_items, names);
}

static void list_assigned(Interpreter *self, const Node *statement, bool with_items, Strings *names) {
  take_glances(self, 1);
  if (statement->kind == NODE_FOR) list_target(self->arena, statement->first, with_items, names);
  if (statement->kind == NODE_ASSIGN)
    FOR_EACH (target, statement->items)
      list_target(self->arena, *target, with_items, names);
  FOR_EACH (inner, statement->body)
    list_assigned(self, *inner, with_items, names);
  FOR_EACH (inner, statement->otherwise)
    list_assigned(self, *inner, with_items, names);
}

// A name that a loop sets is local even where no iteration has set it, so it never falls back on the module's.
static void declare_locals(Interpreter *self, const Node *loop) {
  Strings names = {0};
  list_assigned(self, loop, false, &names);
  FOR_EACH (name, names)
    if (!variable_named(self, self->frame->variables, *name))
      set_variable(self, *name, unusable("is not set on every path to here"));
}

static void run_static_iteration(Interpreter *self, const Node *loop) {
  Junction next = open_junction(self);
  take_step(self);
  self->frame->continues = &next;
  execute_all(self, loop->body);
  close_scope(self, &next);
  self->frame->continues = NULL;
}

static void unroll_for(Interpreter *self, const Node *loop, Object items) {
  if (!items.count) declare_locals(self, loop);
  for (size_t i = 0; i < items.count && self->reachable; i++) {
    assign(self, loop->first, items.items[i], true);
    run_static_iteration(self, loop);
  }
}

static void unroll_while(Interpreter *self, const Node *loop) {
  while (self->reachable &&
         expect_truth(self, eval(self, loop->first), "the test of a loop in a compile-time function"))
    run_static_iteration(self, loop);
}

typedef struct {
  const Node *node;
  const Counter *counter;        // Of a `for`.
  const char *position, *helper; // The hidden variables that hold its Count.
  Count count;                   // At the start of an iteration.
  Op *op;
  Variables before, patterns;
  Junction repeats;
} Loop;

static void leave_unless(Interpreter *self, Object condition) {
  if (known(condition).kind != OBJECT_VALUE) {
    if (!expect_truth(self, condition, "this test")) jump_to(self, self->frame->breaks, self->frame->variables);
    return;
  }
  Branch branch = begin_branch(self, condition);
  begin_otherwise(self, &branch);
  jump_to(self, self->frame->breaks, self->frame->variables);
  end_branch(self, &branch);
}

static void set_count(Interpreter *self, const Loop *loop, Count count) {
  set_variable(self, loop->position, value_object(count.position));
  if (loop->helper) set_variable(self, loop->helper, value_object(count.helper));
}

static void count_iteration(Interpreter *self, Loop *loop) {
  Builder *builder = &self->builder;
  Count count = {variable_named(self, self->frame->variables, loop->position)->object.value};
  if (loop->helper) count.helper = variable_named(self, self->frame->variables, loop->helper)->object.value;
  loop->count = count;
  leave_unless(self, value_object(test_count(builder, loop->counter, count)));
  set_count(self, loop, next_count(builder, loop->counter, count));
  assign(self, loop->node->first, value_object(loop_variable(builder, loop->counter, count)), true);
}

// The next iteration's test from the start of this one would take one of the few predicate registers throughout. Only a
// `continue` uses that one.
static void end_iteration(Interpreter *self, Loop *loop) {
  if (loop->counter && loop->counter->method == COUNT_AHEAD_UNSIGNED)
    set_count(self, loop, next_count(&self->builder, loop->counter, loop->count));
  jump_to(self, &loop->repeats, self->frame->variables);
}

static void try_body(Interpreter *self, Loop *loop) {
  Frame *frame = self->frame;
  Region *body = self->builder.region = loop->op->regions[0] = NEW(self->arena, Region);
  frame->variables = copy_variables(self, loop->patterns);
  FOR_EACH (variable, frame->variables) {
    variable->object = fill_blanks(self, variable->object, loop->op, &body->arguments);
    if (variable->object.kind == OBJECT_VALUE && variable->object.value->op == loop->op)
      variable->object.value->name = variable->name;
  }
  frame->continues = &loop->repeats;
  self->reachable = true;
  set_location(self, loop->node->at);
  if (loop->counter)
    count_iteration(self, loop);
  else
    leave_unless(self, eval(self, loop->node->first));
  execute_all(self, loop->node->body);
  set_location(self, loop->node->at);
  if (self->reachable) end_iteration(self, loop);
  self->builder.region = loop->repeats.home;
}

static bool widen_guess(Interpreter *self, Loop *loop) {
  bool widened = false;
  FOR_EACH (edge, loop->repeats.edges) {
    FOR_EACH (pattern, loop->patterns) {
      Object wider =
          unify(self, pattern->object,
                variable_near(self, (*edge)->variables, pattern - loop->patterns.items, pattern->name)->object,
                loop->repeats.first_id);
      widened |= !same_pattern(pattern->object, wider);
      pattern->object = wider;
    }
  }
  return widened;
}

static void make_first_guess(Interpreter *self, Loop *loop) {
  Strings counters = {0}, assigned = {0};
  if (loop->counter) list_target(self->arena, loop->node->first, true, &counters);
  list_assigned(self, loop->node, true, &assigned);
  take_glances(self, assigned.count * loop->before.count);
  loop->patterns = copy_variables(self, loop->before);
  FOR_EACH (pattern, loop->patterns) {
    Object *object = &pattern->object;
    bool hidden = pattern->name == loop->position || pattern->name == loop->helper;
    if (has_text(counters, pattern->name))
      *object = unusable("counted the iterations of a loop that has ended");
    else if (object->kind == OBJECT_VALUE && (hidden || has_text(assigned, pattern->name)))
      *object = blank_of(self, object->value->type, object->value->nullable);
  }
}

static void run_loop(Interpreter *self, Loop *loop) {
  Frame *frame = self->frame;
  declare_locals(self, loop->node);
  loop->before = frame->variables;
  loop->repeats = open_junction(self);
  make_first_guess(self, loop);
  size_t returns = frame->returns->edges.count;
  frame->breaks->first_id = loop->repeats.first_id;
  for (int guess = 0;; guess++) {
    try_body(self, loop);
    if (!widen_guess(self, loop)) break;
    if (guess == MOST_GUESSES)
      FAIL(self, "the types of this loop's variables keep changing from one iteration to the next");
    loop->repeats.edges.count = frame->breaks->edges.count = 0;
    frame->returns->edges.count = returns;
  }
  FOR_EACH (edge, loop->repeats.edges)
    connect_edge(self, *edge, OP_REPEAT, loop->op, loop->patterns);
  for (size_t i = 0; i < loop->patterns.count; i++)
    match_blanks(self, loop->patterns.items[i].object, loop->before.items[i].object, &loop->op->operands);
  PUSH(self->arena, self->builder.region->ops, loop->op);
  merge_edges(self, frame->breaks, loop->op);
  frame->continues = NULL;
}

static void run_for(Interpreter *self, const Node *node, const Range *range) {
  Counter counter = plan_counter(self, range);
  Loop loop = {node, &counter, .op = new_op(&self->builder, OP_LOOP)};
  loop.op->loop.stages = range->stages;
  loop.op->loop.unroll_factor = range->unroll_factor;
  loop.op->loop.flattens = range->flattens;
  self->builder.kernel->can_save |= range->flattens;
  loop.op->loop.specializes = range->specializes;
  loop.position = arena_format(self->arena, "counter@%d", node->at.line);
  if (counter.first.helper) loop.helper = arena_format(self->arena, "test@%d", node->at.line);
  set_count(self, &loop, counter.first);
  run_loop(self, &loop);
  if (loop.helper) forget_variable(self, loop.helper);
  forget_variable(self, loop.position);
}

static bool is_static(const Interpreter *self, const Range *range) {
  bool all_known = is_number(known(range->start)) && is_number(known(range->stop)) && is_number(known(range->step));
  return range->unrolled || (self->frame->level == LEVEL_HOST && all_known);
}

void execute_loop(Interpreter *self, const Node *loop) {
  Frame *frame = self->frame, outer = *frame;
  Object source = loop->kind == NODE_FOR ? eval(self, loop->second) : NONE;
  set_location(self, loop->at);
  Junction end = open_junction(self);
  frame->breaks = &end;
  if (source.kind == OBJECT_RANGE && !is_static(self, source.range)) {
    run_for(self, loop, source.range);
  } else if (loop->kind == NODE_WHILE && frame->level != LEVEL_HOST) {
    run_loop(self, &(Loop){loop, .op = new_op(&self->builder, OP_LOOP)});
  } else {
    if (loop->kind == NODE_FOR)
      unroll_for(self, loop, items_of(self, source));
    else
      unroll_while(self, loop);
    close_scope(self, &end);
  }
  frame->breaks = outer.breaks;
  frame->continues = outer.continues;
}
