// Evaluates expressions, and keeps a frame's variables.
#include "compiler/frontend/flow.h"

void set_location(Interpreter *self, Location at) {
  if (!self->frame->module->part_of_language) self->builder.at = at;
}

Variable *variable_named(Interpreter *self, Variables variables, const char *name) {
  size_t index = 0;
  while (index < variables.count &&
         (variables.items[index].name[0] != name[0] || !same_text(variables.items[index].name, name)))
    index++;
  take_glances(self, index * (1 + strlen(name) / BYTES_A_GLANCE));
  return index < variables.count ? &variables.items[index] : NULL;
}

void set_variable(Interpreter *self, const char *name, Object object) {
  if (object.kind == OBJECT_VALUE && !object.value->name && !self->frame->module->part_of_language)
    object.value->name = name;
  Variable *variable = variable_named(self, self->frame->variables, name);
  if (variable)
    variable->object = object;
  else
    PUSH(self->arena, self->frame->variables, (Variable){name, object});
}

void forget_variable(Interpreter *self, const char *name) {
  Variables *variables = &self->frame->variables;
  Variable *variable = variable_named(self, *variables, name);
  if (variable) *variable = variables->items[--variables->count];
}

Variables copy_variables(Interpreter *self, Variables variables) {
  return (Variables){arena_copy(self->arena, variables.items, variables.count * sizeof(Variable)), variables.count,
                     variables.count};
}

Object items_of(Interpreter *self, Object iterable) {
  if (iterable.kind == OBJECT_TUPLE) return iterable;
  if (iterable.kind != OBJECT_RANGE)
    FAIL(self, "expected a tuple, a list or a range, but this is %s", DESCRIBE(self, iterable));
  const Range *range = iterable.range;
  Integer next = expect_integer(self, range->start, "the start of this range", INT64_MIN, INT64_MAX);
  int64_t stop = expect_integer(self, range->stop, "the end of this range", INT64_MIN, INT64_MAX);
  int64_t step = expect_integer(self, range->step, "the step of this range", INT64_MIN, INT64_MAX);
  Objects items = {0};
  for (; step > 0 ? next < stop : next > stop; next += step) {
    if (items.count == LONGEST_TUPLE) FAIL(self, "a range that is unrolled has at most %d items", LONGEST_TUPLE);
    PUSH(self->arena, items, integer_object(next));
  }
  return tuple_object(items);
}

static Object look_up(Interpreter *self, const char *name) {
  const Variable *variable = variable_named(self, self->frame->variables, name);
  if (variable && variable->object.kind == OBJECT_UNUSABLE) FAIL(self, "'%s' %s", name, variable->object.string);
  if (variable) return variable->object;
  if (same_text(name, "None")) return NONE;
  if (same_text(name, "True") || same_text(name, "False")) return bool_object(*name == 'T');
  Object member;
  if (find_member(self, self->frame->module, name, &member) || find_member(self, self->python, name, &member))
    return member;
  if (self->builder.job->quiet) FAIL(self, "'%s' is not defined", name);
  Strings names = NAMES_OF(self->arena, self->frame->variables);
  list_members(self, self->frame->module, &names);
  list_members(self, self->python, &names);
  FAIL(self, "'%s' is not defined%s", name, did_you_mean(self->arena, name, names));
}

static Variables eval_items(Interpreter *self, Nodes nodes) {
  Variables items = {0};
  FOR_EACH (item, nodes) {
    const Node *node = *item;
    if (node->kind == NODE_STAR) {
      Object unpacked = items_of(self, eval(self, node->first));
      FOR_EACH (each, unpacked)
        PUSH(self->arena, items, (Variable){NULL, *each});
    } else if (node->kind == NODE_KEYWORD) {
      PUSH(self->arena, items, (Variable){node->text, eval(self, node->first)});
    } else {
      PUSH(self->arena, items, (Variable){NULL, eval(self, node)});
    }
    if (items.count > LONGEST_TUPLE) FAIL(self, "a tuple or a call holds at most %d items", LONGEST_TUPLE);
  }
  return items;
}

static Object eval_tuple(Interpreter *self, const Node *node) {
  Variables evaluated = eval_items(self, node->items);
  Objects items = {0};
  FOR_EACH (item, evaluated)
    PUSH(self->arena, items, item->object);
  return checked_tuple(self, items);
}

static void run_comprehension(Interpreter *self, const Node *node, size_t clause, Objects *items) {
  if (clause == node->items.count) {
    PUSH(self->arena, *items, eval(self, node->first));
    if (items->count > LONGEST_TUPLE) checked_tuple(self, *items);
    return;
  }
  const Node *part = node->items.items[clause];
  if (part->kind != NODE_FOR) {
    if (expect_truth(self, eval(self, part), "a comprehension's condition"))
      run_comprehension(self, node, clause + 1, items);
    return;
  }
  Object source = items_of(self, eval(self, part->second));
  FOR_EACH (item, source) {
    assign(self, part->first, *item, true);
    run_comprehension(self, node, clause + 1, items);
  }
}

static Object eval_comprehension(Interpreter *self, const Node *node) {
  Variables outside = copy_variables(self, self->frame->variables);
  Objects items = {0};
  run_comprehension(self, node, 0, &items);
  self->frame->variables = outside;
  return checked_tuple(self, items);
}

static Object eval_named(Interpreter *self, const Node *node) {
  Object object = eval(self, node->first);
  if (!node->second) {
    set_variable(self, node->text, object);
    return object;
  }
  assign(self, node->second, object, self->frame->level == LEVEL_HOST);
  return eval(self, node->second);
}

// What is known cuts short as in Python; run-time values combine elementwise.
static Object eval_logic(Interpreter *self, const Node *node) {
  bool deciding = node->operation == OPERATOR_OR;
  Object left = eval(self, node->first);
  if (known(left).kind != OBJECT_VALUE)
    return expect_truth(self, left, "this") == deciding ? left : eval(self, node->second);
  Object right = eval(self, node->second);
  set_location(self, node->at);
  if (known(right).kind != OBJECT_VALUE) return expect_truth(self, right, "this") == deciding ? right : left;
  left = value_object(to_condition(self, left));
  return binary_operation(self, deciding ? OPERATOR_BIT_OR : OPERATOR_BIT_AND, left,
                          value_object(to_condition(self, right)));
}

static Object is_same(Interpreter *self, Object left, Object right) {
  if (left.kind == OBJECT_NONE && right.kind == OBJECT_VALUE) return is_same(self, right, left);
  if (right.kind == OBJECT_NONE && left.kind == OBJECT_VALUE && left.value->nullable)
    return binary_operation(self, OPERATOR_EQUAL, left, integer_object(0));
  return bool_object(known(left).kind == known(right).kind && equal_objects(known(left), known(right)));
}

static Object contains(Interpreter *self, Object item, Object collection) {
  if (item.kind == OBJECT_STRING && collection.kind == OBJECT_STRING)
    return bool_object(strstr(collection.string, item.string));
  Object items = items_of(self, collection);
  Object found = bool_object(false);
  for (size_t i = 0; i < items.count; i++, take_step(self))
    found =
        binary_operation(self, OPERATOR_BIT_OR, found, binary_operation(self, OPERATOR_EQUAL, item, items.items[i]));
  return found;
}

static Object eval_binary(Interpreter *self, const Node *node) {
  if (node->operation <= OPERATOR_AND) return eval_logic(self, node);
  Object left = eval(self, node->first);
  Object right = eval(self, node->second);
  set_location(self, node->at);
  paid_for(self, left);
  paid_for(self, right);
  bool with_none = left.kind == OBJECT_NONE || right.kind == OBJECT_NONE;
  if (node->operation == OPERATOR_IS || (with_none && node->operation == OPERATOR_EQUAL))
    return is_same(self, left, right);
  if (with_none && node->operation == OPERATOR_NOT_EQUAL)
    return unary_operation(self, OPERATOR_NOT, is_same(self, left, right));
  return node->operation == OPERATOR_IN ? contains(self, left, right)
                                        : binary_operation(self, node->operation, left, right);
}

static Object eval_conditional(Interpreter *self, const Node *node) {
  static const char RESULT[] = "this expression";
  Object test = eval(self, node->first);
  if (known(test).kind != OBJECT_VALUE)
    return eval(self, expect_truth(self, test, "this") ? node->second : node->third);
  set_location(self, node->at);
  Branch branch = begin_branch(self, test);
  set_variable(self, RESULT, eval(self, node->second));
  begin_otherwise(self, &branch);
  set_variable(self, RESULT, eval(self, node->third));
  set_location(self, node->at);
  end_branch(self, &branch);
  Object result = variable_named(self, self->frame->variables, RESULT)->object;
  if (result.kind == OBJECT_UNUSABLE) FAIL(self, "%s %s", RESULT, result.string);
  forget_variable(self, RESULT);
  return result;
}

static Object eval_suffix(Interpreter *self, const Node *node) {
  Object subject = eval(self, node->first);
  Variables arguments = node->kind == NODE_CALL ? eval_items(self, node->items) : (Variables){0};
  set_location(self, node->at);
  switch (node->kind) {
  case NODE_UNARY: return unary_operation(self, node->operation, subject);
  case NODE_ATTRIBUTE: return get_attribute(self, subject, node->text);
  case NODE_SUBSCRIPT: return get_item(self, subject, node);
  default: return call_object(self, subject, arguments);
  }
}

static Object eval_node(Interpreter *self, const Node *node) {
  switch (node->kind) {
  case NODE_NAME: return look_up(self, node->text);
  case NODE_INTEGER: return integer_object(node->integer);
  case NODE_FLOAT: return float_object(node->real);
  case NODE_STRING: return string_object(node->text);
  case NODE_FORMAT: return eval_format(self, node);
  case NODE_NAMED: return eval_named(self, node);
  case NODE_TUPLE: return eval_tuple(self, node);
  case NODE_COMPREHENSION: return eval_comprehension(self, node);
  case NODE_LAMBDA:
    return function_object(self->arena, (Function){node->text, LEVEL_HOST, self->frame->module, NULL, node,
                                                   copy_variables(self, self->frame->variables)});
  case NODE_BINARY: return eval_binary(self, node);
  case NODE_CONDITIONAL: return eval_conditional(self, node);
  case NODE_UNARY:
  case NODE_ATTRIBUTE:
  case NODE_SUBSCRIPT:
  case NODE_CALL: return eval_suffix(self, node);
  default: FAIL(self, "this cannot stand here");
  }
}

Object eval(Interpreter *self, const Node *node) {
  set_location(self, node->at);
  self->depth++;
  take_step(self);
  Object result = eval_node(self, node);
  self->depth--;
  return result;
}
