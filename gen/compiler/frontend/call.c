// Calls: binding arguments, inlining the callee, and the step between tile code and thread code.
#include "compiler/frontend/flow.h"

enum { DEEPEST_CALL = 100 };
static const char RESULT[] = "the result of this call";

Frame *enter_frame(Interpreter *self, Module *module, Level level) {
  int depth = self->frame ? self->frame->depth + 1 : 0;
  if (depth > DEEPEST_CALL) FAIL(self, "calls are nested more than %d deep", DEEPEST_CALL);
  Frame *frame = NEW_WITH(self->arena, Frame, self->frame, self->builder.at, module, level, depth);
  return self->frame = frame;
}

void leave_frame(Interpreter *self) {
  self->builder.at = self->frame->called_at;
  self->frame = self->frame->caller;
}

static const Node *builtin_signature(Arena *arena, const Builtin *builtin) {
  Node *signature = NEW(arena, Node);
  Strings words = split_text(arena, builtin->parameters, " ");
  FOR_EACH (word, words) {
    Node *parameter = NEW_WITH(arena, Node, **word == '*' ? NODE_REST : NODE_PARAMETER);
    parameter->text = split_text(arena, *word, "*?").items[0];
    // Any node marks a default, since a built-in's is always None.
    if (strchr(*word, '?')) parameter->first = parameter;
    PUSH(arena, signature->items, parameter);
  }
  return signature;
}

Nodes parameters_of(Interpreter *self, Function *function) {
  if (!function->node)
    function->node = function->builtin ? builtin_signature(self->arena, function->builtin)
                                       : parse_function(self->builder.job, function->definition);
  return function->node->items;
}

static size_t find_parameter(Interpreter *self, const Function *function, const char *name) {
  Strings names = {0};
  FOR_EACH (parameter, function->node->items) {
    take_glances(self, 1);
    if (same_text((*parameter)->text, name)) return parameter - function->node->items.items;
    PUSH(self->arena, names, (*parameter)->text);
  }
  FAIL(self, "%s has no parameter '%s'%s", function->name, name, did_you_mean(self->arena, name, names));
}

static Object default_argument(Interpreter *self, const Function *function, const Node *parameter) {
  if (!parameter->first) FAIL(self, "%s needs the argument '%s'", function->name, parameter->text);
  if (function->builtin) return NONE;
  enter_frame(self, function->module, LEVEL_HOST)->variables = function->captured;
  Object object = eval(self, parameter->first);
  leave_frame(self);
  return object;
}

static Object *bind_arguments(Interpreter *self, Function *function, Variables arguments) {
  Nodes parameters = parameters_of(self, function);
  Object *bound = NEW_ARRAY(self->arena, Object, parameters.count);
  bool *given = NEW_ARRAY(self->arena, bool, parameters.count);
  Objects rest = {0};
  size_t position = 0;
  FOR_EACH (argument, arguments) {
    if (!argument->name && position == parameters.count)
      FAIL(self, "%s takes at most %zu arguments, but got %zu", function->name, parameters.count, arguments.count);
    if (!argument->name && parameters.items[position]->kind == NODE_REST) {
      PUSH(self->arena, rest, argument->object);
      continue;
    }
    size_t index = argument->name ? find_parameter(self, function, argument->name) : position++;
    if (given[index]) FAIL(self, "%s got the argument '%s' twice", function->name, parameters.items[index]->text);
    if (parameters.items[index]->kind == NODE_REST)
      PUSH(self->arena, rest, argument->object);
    else {
      given[index] = true;
      bound[index] = argument->object;
    }
  }
  for (size_t i = 0; i < parameters.count; i++)
    if (!given[i])
      bound[i] = parameters.items[i]->kind == NODE_REST ? checked_tuple(self, rest)
                                                        : default_argument(self, function, parameters.items[i]);
  return bound;
}

static Value *take_row(Interpreter *self, Value *tile) {
  int threads = self->builder.kernel->threads;
  if (!is_spread(tile->type)) return tile;
  if (tile->type.shape.sizes[0] != threads)
    FAIL(self, "a tile that goes to thread code needs one row for each of the %d threads, but its shape is %s", threads,
         describe_shape(self->arena, tile->type.shape));
  return build(&self->builder, OP_ENTER,
               tile_type(&self->builder, tile->type.element, without_axis(tile->type.shape, 0)), OPERANDS(tile));
}

static Value *give_row(Interpreter *self, Value *row) {
  if (row->type.shape.rank == MAX_RANK) FAIL(self, "a tile has at most %d dimensions", MAX_RANK);
  Shape shape = {row->type.shape.rank + 1, {self->builder.kernel->threads}};
  memcpy(shape.sizes + 1, row->type.shape.sizes, row->type.shape.rank * sizeof(int));
  return build(&self->builder, OP_LEAVE, (Type){row->type.element, checked_shape(self, shape)}, OPERANDS(row));
}

static Object map_values(Interpreter *self, Object object, Value *(*map)(Interpreter *, Value *)) {
  if (object.kind == OBJECT_VALUE) return value_object(map(self, object.value));
  if (object.kind != OBJECT_TUPLE) return object;
  Objects items = own_items(self->arena, &object);
  FOR_EACH (item, items)
    *item = map_values(self, *item, map);
  return object;
}

void return_object(Interpreter *self, Object result) {
  if (self->frame->initialises) result = self->frame->variables.items[0].object;
  jump_to(self, self->frame->returns, (Variables){&(Variable){RESULT, result}, 1});
}

static Object run_body(Interpreter *self, const Function *function, const Object *arguments) {
  Frame *frame = enter_frame(self, function->module, function->level);
  Junction returns = open_junction(self);
  frame->returns = &returns;
  frame->variables = copy_variables(self, function->captured);
  FOR_EACH (parameter, function->node->items) {
    Object argument = arguments[parameter - function->node->items.items];
    set_variable(self, (*parameter)->text,
                 is_constexpr_annotation((*parameter)->second) || function->level == LEVEL_HOST ? known(argument)
                                                                                                : argument);
  }
  // Objects never change, so `__init__` gives the `self` that its assignments have made.
  frame->initialises = same_text(function->name, "__init__") && function->node->items.count;
  execute_all(self, function->node->body);
  if (self->reachable) return_object(self, NONE);
  close_scope(self, &returns);
  frame->returns = NULL;
  leave_frame(self);
  if (!self->reachable) FAIL(self, "%s never returns", function->name);
  Object result = frame->variables.items[0].object;
  if (result.kind == OBJECT_UNUSABLE) FAIL(self, "%s %s", RESULT, result.string);
  bool between_kernel_functions = function->level == LEVEL_TILE && self->frame && self->frame->level != LEVEL_HOST;
  return between_kernel_functions ? with_own_types(self, result) : result;
}

static Object run_as_threads(Interpreter *self, const Function *function, Object *arguments) {
  self->builder.per_thread = true;
  for (size_t i = 0; i < function->node->items.count; i++)
    arguments[i] = map_values(self, arguments[i], take_row);
  Object result = run_body(self, function, arguments);
  self->builder.per_thread = false;
  return map_values(self, result, give_row);
}

static Value *give_registers(Interpreter *self, Value *value) {
  return value->type.local ? give_row(self, value) : value;
}

Object run_as_tiles(Interpreter *self, Object function, Object arguments) {
  self->builder.per_thread = false;
  arguments = map_values(self, arguments, give_registers);
  Object result = call_with(self, function, arguments.items, arguments.count);
  self->builder.per_thread = true;
  return map_values(self, result, take_row);
}

Object call_object(Interpreter *self, Object callee, Variables arguments) {
  if (callee.kind != OBJECT_FUNCTION) FAIL(self, "%s cannot be called", DESCRIBE(self, callee));
  Function *function = callee.function;
  if (callee.self) {
    Variables all = {0};
    PUSH(self->arena, all, (Variable){NULL, *callee.self});
    PUSH_ALL(self->arena, all, arguments);
    arguments = all;
  }
  const Builtin *builtin = function->builtin;
  Object *bound = builtin && same_text(builtin->parameters, "...") ? NULL : bind_arguments(self, function, arguments);
  if (builtin) {
    FOR_EACH (argument, arguments)
      paid_for(self, argument->object);
    return builtin->run(self, &(Call){bound, arguments, builtin->name, builtin->variant});
  }
  return function->level == LEVEL_THREAD && !self->builder.per_thread ? run_as_threads(self, function, bound)
                                                                      : run_body(self, function, bound);
}

Object call_with(Interpreter *self, Object callee, const Object *arguments, size_t count) {
  Variables given = {0};
  for (size_t i = 0; i < count; i++)
    PUSH(self->arena, given, (Variable){NULL, arguments[i]});
  return call_object(self, callee, given);
}
