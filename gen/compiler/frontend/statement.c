// Executes statements.
#include "compiler/frontend/flow.h"

bool is_constexpr_annotation(const Node *annotation) {
  return annotation && annotation->text && strstr(annotation->text, "constexpr");
}

static void unpack(Interpreter *self, const Node *target, Object object, bool keep_known) {
  Object tuple = items_of(self, object);
  if (tuple.count != target->items.count)
    FAIL(self, "%zu names cannot take %zu items", target->items.count, tuple.count);
  for (size_t i = 0; i < tuple.count; i++)
    assign(self, target->items.items[i], tuple.items[i], keep_known);
}

// As in Triton, a number that is given a plain name becomes a value and so has a type of its own.
void assign(Interpreter *self, const Node *target, Object object, bool keep_known) {
  set_location(self, target->at);
  if (target->kind == NODE_NAME)
    set_variable(self, target->text, is_number(object) && !keep_known ? value_object(to_value(self, object)) : object);
  else if (target->kind == NODE_TUPLE)
    unpack(self, target, object, keep_known);
  else if (target->kind == NODE_SUBSCRIPT)
    assign(self, target->first, with_item(self, eval(self, target->first), target, object), true);
  else if (target->kind == NODE_ATTRIBUTE && self->frame->initialises)
    assign(self, target->first, with_field(self, eval(self, target->first), target->text, object), true);
  else if (target->kind == NODE_ATTRIBUTE)
    FAIL(self, "a field cannot be assigned; use _replace(%s=...)", target->text);
  else
    FAIL(self, "this cannot be assigned to");
}

static void execute_assignment(Interpreter *self, const Node *node) {
  Object object = eval(self, node->first);
  bool annotated = is_constexpr_annotation(node->second);
  bool in_triton_code = self->frame->level == LEVEL_TILE && !self->frame->module->part_of_language;
  if (in_triton_code && !annotated) object = with_own_types(self, object);
  FOR_EACH (target, node->items)
    assign(self, *target, annotated ? known(object) : object, annotated || self->frame->level == LEVEL_HOST);
}

// `items.append(x)` rebinds `items`, since objects never change.
static void execute_expression(Interpreter *self, const Node *node) {
  const Node *method = node->kind == NODE_CALL && node->first->kind == NODE_ATTRIBUTE ? node->first : NULL;
  Object result = eval(self, node);
  if (method && (same_text(method->text, "append") || same_text(method->text, "extend")) && result.kind == OBJECT_TUPLE)
    assign(self, method->first, result, true);
}

static void execute_if(Interpreter *self, const Node *node) {
  Object test = eval(self, node->first);
  if (known(test).kind != OBJECT_VALUE) {
    execute_all(self, expect_truth(self, test, "this test") ? node->body : node->otherwise);
    return;
  }
  set_location(self, node->first->at);
  Branch branch = begin_branch(self, test);
  execute_all(self, node->body);
  begin_otherwise(self, &branch);
  execute_all(self, node->otherwise);
  set_location(self, node->at);
  end_branch(self, &branch);
}

void assert_at_run_time(Interpreter *self, Object condition, const char *message) {
  Value *holds = to_condition(self, condition);
  if (!is_constant_bits(holds, 1)) add_op(&self->builder, OP_ASSERT, OPERANDS(holds))->message.text = message;
}

static void execute_assert(Interpreter *self, const Node *node) {
  Object test = eval(self, node->first);
  bool at_run_time = known(test).kind == OBJECT_VALUE;
  if (!at_run_time && expect_truth(self, test, "this test")) return;
  const char *message = node->second ? object_text(self->arena, eval(self, node->second)) : "this assertion fails";
  set_location(self, node->at);
  if (!at_run_time) FAIL(self, "%s", message);
  assert_at_run_time(self, test, message);
}

static _Noreturn void execute_raise(Interpreter *self, const Node *node) {
  const Node *error = node->first;
  bool has_message = error && error->kind == NODE_CALL && error->items.count;
  const char *message =
      has_message ? object_text(self->arena, eval(self, error->items.items[0])) : "this raises an error";
  set_location(self, node->at);
  FAIL(self, "%s", message);
}

static void execute_jump(Interpreter *self, Junction *junction, const char *keyword) {
  if (!junction) FAIL(self, "'%s' stands outside a loop", keyword);
  jump_to(self, junction, self->frame->variables);
}

static void execute(Interpreter *self, const Node *node) {
  switch (node->kind) {
  case NODE_ASSIGN: execute_assignment(self, node); break;
  case NODE_IF: execute_if(self, node); break;
  case NODE_FOR:
  case NODE_WHILE: execute_loop(self, node); break;
  case NODE_RETURN: return_object(self, node->first ? eval(self, node->first) : NONE); break;
  case NODE_BREAK: execute_jump(self, self->frame->breaks, "break"); break;
  case NODE_CONTINUE: execute_jump(self, self->frame->continues, "continue"); break;
  case NODE_ASSERT: execute_assert(self, node); break;
  case NODE_RAISE: execute_raise(self, node);
  default: execute_expression(self, node->first);
  }
}

void execute_all(Interpreter *self, Nodes statements) {
  self->depth++;
  for (size_t i = 0; i < statements.count && self->reachable; i++) {
    set_location(self, statements.items[i]->at);
    execute(self, statements.items[i]);
  }
  self->depth--;
}
