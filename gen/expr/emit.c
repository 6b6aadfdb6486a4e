// Compiles folded expressions to the runtime's bytecode. The code of each node leaves its value in the accumulator.
//
// A right operand that is not a leaf is computed first, into a temporary. `a * (b + 1) <= 64` becomes
//
//   load b;  add 1;  store t0;  load a;  multiply t0;  less_equal 64
#include "expr/tree.h"
#include "support/text.h"

typedef struct {
  Job *job;
  const ExprScope *scope;
  Program program;
  int temporaries; // In use, as a stack.
} Emitter;

static void emit(Emitter *emitter, const Expr *node);

static size_t put(Emitter *emitter, Bytecode instruction) {
  PUSH(emitter->job->arena, emitter->program.code, instruction);
  return emitter->program.code.count - 1;
}

static size_t put_number(Emitter *emitter, Opcode opcode, int64_t number) {
  return put(emitter, (Bytecode){opcode, .operand = number});
}
static void put_slot(Emitter *emitter, Opcode opcode, int slot) {
  put(emitter, (Bytecode){opcode, true, .operand = slot});
}

// Makes the jump or the loop at `position` reach up to the next instruction.
static void land(Emitter *emitter, size_t position) {
  emitter->program.code.items[position].operand = (int64_t)(emitter->program.code.count - position - 1);
}

static int save(Emitter *emitter, Location where) {
  if (emitter->temporaries == MOST_TEMPORARIES)
    fail(emitter->job, where, "the expression holds more than %d values at once; simplify it", MOST_TEMPORARIES);
  int slot = SLOT_TEMPORARIES + emitter->temporaries++;
  put_number(emitter, CODE_STORE, slot);
  return slot;
}

static int slot_of(const Emitter *emitter, const Expr *name) {
  const ExprSymbol *symbol = find_expr_symbol(emitter->scope, name->name);
  if (!symbol) return device_slot(name->name);
  if (symbol->loop_depth) return SLOT_LOOPS + symbol->loop_depth - 1;
  return (symbol->kind == SYMBOL_DIMENSION ? SLOT_DIMENSIONS : SLOT_ARGUMENTS) + (int)symbol->index;
}

// An instruction whose operand is `node`, which is computed into a temporary first unless it is a leaf.
static Bytecode with_operand(Emitter *emitter, Opcode opcode, const Expr *node) {
  if (node->kind == EXPR_CONSTANT) return (Bytecode){opcode, .operand = node->constant.integer};
  if (node->kind == EXPR_NAME) return (Bytecode){opcode, true, .operand = slot_of(emitter, node)};
  emit(emitter, node);
  return (Bytecode){opcode, true, .operand = save(emitter, node->where)};
}

static void emit_arithmetic(Emitter *emitter, Opcode opcode, const Expr *node) {
  Bytecode instruction =
      node->operand_count == 2 ? with_operand(emitter, opcode, node->operands[1]) : (Bytecode){opcode};
  emit(emitter, node->operands[0]);
  put(emitter, instruction);
}

// One end of what a loop or an index ranges over.
static void emit_end(Emitter *emitter, const Expr *source, bool upper) {
  const ExprSymbol *list = argument_of(source, emitter->scope);
  if (!list)
    emit(emitter, source->operands[upper]);
  else if (source->kind == EXPR_CALL)
    put(emitter, (Bytecode){upper ? CODE_CHUNK_END : CODE_CHUNK_BEGIN, .argument = list->index});
  else if (upper)
    put_slot(emitter, CODE_LOAD, SLOT_ARGUMENTS + (int)list->index);
  else
    put_number(emitter, CODE_LOAD, 0);
}

// The slot that holds an item's index in its whole list.
static int item_slot(Emitter *emitter, const Expr *item) {
  if (item->kind == EXPR_NAME) return slot_of(emitter, item);
  const Expr *list = item->operands[0], *index = item->operands[1];
  Bytecode add = with_operand(emitter, CODE_ADD, index);
  emit_end(emitter, list, index->kind == EXPR_CONSTANT && index->constant.integer < 0);
  put(emitter, add);
  return save(emitter, item->where);
}

static void emit_property(Emitter *emitter, Bytecode instruction, const Expr *tensor) {
  const ExprSymbol *argument = argument_of(tensor, emitter->scope);
  instruction.argument = (uint8_t)argument->index;
  if (tensor->kind == EXPR_ITEM || argument->loop_depth) {
    instruction.item = (uint8_t)item_slot(emitter, tensor);
  } else if (argument->kind == SYMBOL_LIST) { // What all its items share.
    put_number(emitter, CODE_LOAD, 0);
    instruction.item = (uint8_t)save(emitter, tensor->where);
  }
  put(emitter, instruction);
}

static void emit_starts_before_end(Emitter *emitter, const Expr *first, const Expr *second) {
  emit_property(emitter, (Bytecode){CODE_END_BYTE}, second);
  int end = save(emitter, second->where);
  emit_property(emitter, (Bytecode){CODE_FIRST_BYTE}, first);
  put_slot(emitter, CODE_LESS, end);
}

static void emit_overlaps(Emitter *emitter, const Expr *first, const Expr *second) {
  emit_starts_before_end(emitter, first, second);
  size_t jump = put_number(emitter, CODE_JUMP_IF_ZERO, 0);
  emit_starts_before_end(emitter, second, first);
  land(emitter, jump);
}

static void emit_loop_body(Emitter *emitter, const ExprReduction *reduction, const Expr *loop, int result) {
  size_t skip = 0;
  if (loop->operand_count == 3) {
    emit(emitter, loop->operands[2]);
    skip = put_number(emitter, CODE_JUMP_IF_ZERO, 0);
  }
  emit(emitter, loop->operands[0]);
  if (reduction->boolean) {
    put_number(emitter, reduction->opcode, 0);
  } else {
    put_slot(emitter, reduction->opcode, result);
    put_number(emitter, CODE_STORE, result);
    put_number(emitter, CODE_LOAD, 0);
  }
  if (skip) land(emitter, skip);
}

static void emit_reduction(Emitter *emitter, const ExprReduction *reduction, const Expr *loop) {
  const ExprScope *outer = emitter->scope;
  put_number(emitter, CODE_LOAD, reduction->start);
  int result = save(emitter, loop->where);
  emit_end(emitter, loop->operands[1], true);
  int end = save(emitter, loop->where);
  emit_end(emitter, loop->operands[1], false);
  size_t head = put(emitter, (Bytecode){CODE_LOOP, .argument = end, .item = SLOT_LOOPS + loop_depth(outer)});
  emitter->scope = loop_scope(emitter->job, outer, loop->name, loop->operands[1]);
  emit_loop_body(emitter, reduction, loop, result);
  emitter->scope = outer;
  land(emitter, head);
  // The loop leaves 0 unless it was ended early, which makes `all` false and `any` true.
  if (reduction->boolean)
    put_number(emitter, reduction->opcode, 0);
  else
    put_slot(emitter, CODE_LOAD, result);
}

static void emit_length(Emitter *emitter, const Expr *list) {
  if (list->kind == EXPR_NAME) {
    emit_end(emitter, list, true);
    return;
  }
  emit_end(emitter, list, false);
  int begin = save(emitter, list->where);
  emit_end(emitter, list, true);
  put_slot(emitter, CODE_SUBTRACT, begin);
}

static void emit_function(Emitter *emitter, const ExprFunction *function, const Expr *call) {
  const Expr *first = call->operands[0];
  if (function->operands[0] == 'n')
    emit_arithmetic(emitter, function->opcode, call);
  else if (is_call_of(call, "len"))
    emit_length(emitter, first);
  else if (is_call_of(call, "index"))
    put_slot(emitter, CODE_LOAD, item_slot(emitter, first));
  else if (is_call_of(call, "overlaps"))
    emit_overlaps(emitter, first, call->operands[1]);
  else if (call->operand_count == 2)
    emit_property(emitter, with_operand(emitter, function->opcode, call->operands[1]), first);
  else
    emit_property(emitter, (Bytecode){function->opcode}, first);
}

static void emit_binary(Emitter *emitter, const Expr *node) {
  if (node->operation != OPERATOR_AND && node->operation != OPERATOR_OR) {
    emit_arithmetic(emitter, OPERATOR_CODES[node->operation], node);
    return;
  }
  emit(emitter, node->operands[0]);
  size_t jump = put_number(emitter, node->operation == OPERATOR_AND ? CODE_JUMP_IF_ZERO : CODE_JUMP_UNLESS_ZERO, 0);
  emit(emitter, node->operands[1]);
  land(emitter, jump);
}

static void emit_unary(Emitter *emitter, const Expr *node) {
  emit(emitter, node->operands[0]);
  if (node->operation == OPERATOR_NOT)
    put_number(emitter, CODE_EQUAL, 0);
  else
    put_number(emitter, node->operation == OPERATOR_NEGATE ? CODE_MULTIPLY : CODE_XOR, -1);
}

static void emit_if(Emitter *emitter, const Expr *node) {
  emit(emitter, node->operands[0]);
  size_t to_else = put_number(emitter, CODE_JUMP_IF_ZERO, 0);
  emit(emitter, node->operands[1]);
  size_t to_end = put_number(emitter, CODE_JUMP, 0);
  land(emitter, to_else);
  emit(emitter, node->operands[2]);
  land(emitter, to_end);
}

static void emit(Emitter *emitter, const Expr *node) {
  int temporaries = emitter->temporaries;
  switch (node->kind) {
  case EXPR_CONSTANT:
  case EXPR_NAME: put(emitter, with_operand(emitter, CODE_LOAD, node)); break;
  case EXPR_UNARY: emit_unary(emitter, node); break;
  case EXPR_BINARY: emit_binary(emitter, node); break;
  case EXPR_IF: emit_if(emitter, node); break;
  case EXPR_CALL:
    if (reduction_of(node))
      emit_reduction(emitter, reduction_of(node), node->operands[0]);
    else
      emit_function(emitter, find_expr_function(node->name), node);
    break;
  default: fail_internal(emitter->job, node->where, "folding left something that is not a number");
  }
  emitter->temporaries = temporaries;
}

Program compile_expression(Job *job, const Expr *expression, const ExprScope *scope) {
  const Expr *folded = fold_integer(job, expression, scope);
  Emitter emitter = {job, scope, {.text = expression_text(job->arena, folded)}};
  emit(&emitter, folded);
  return emitter.program;
}

// A failed `all` leaves its variable at the culprit, so a message can read it.
static const ExprScope *scope_of_failure(Job *job, const Expr *condition, const ExprScope *scope) {
  for (; is_call_of(condition, "all"); condition = condition->operands[0]->operands[0])
    scope = loop_scope(job, scope, condition->operands[0]->name, condition->operands[0]->operands[1]);
  return scope;
}

static void interpolate(Job *job, const Expr *value, const ExprScope *scope, Text *message,
                        BundleRequirement *requirement) {
  value = fold_expression(job, value, scope);
  if (value->kind != EXPR_CONSTANT) {
    PUSH(job->arena, requirement->values, compile_expression(job, value, scope));
    text_append(message, "{}");
  } else {
    text_append(message,
                value->constant.kind == CONSTANT_STRING ? value->constant.string : expression_text(job->arena, value));
  }
}

BundleRequirement compile_requirement(Job *job, const Expr *condition, const char *message, Location message_at,
                                      const ExprScope *scope) {
  condition = fold_integer(job, condition, scope);
  BundleRequirement requirement = {compile_expression(job, condition, scope)};
  if (!message) return requirement;
  scope = scope_of_failure(job, condition, scope);
  Text text = {job->arena};
  const char *rest = message;
  for (const char *open; (open = strchr(rest, '{'));) {
    Location where = message_at;
    where.column += (int)(open - message) + 1;
    const char *close = strchr(open, '}');
    if (!close) fail(job, where, "this '{' has no '}'");
    text_write(&text, rest, (size_t)(open - rest));
    const char *source = arena_substring(job->arena, open + 1, (size_t)(close - open) - 1);
    interpolate(job, parse_expression(job, source, where), scope, &text, &requirement);
    rest = close + 1;
  }
  text_append(&text, rest);
  requirement.message = text_string(&text);
  return requirement;
}

// Compiles E of `[E for d in range(N)]`, and gives the folded N.
static Program compile_comprehension(Job *job, const Expr *node, const ExprScope *scope, const Expr **count) {
  if (node->kind != EXPR_FOR || node->operand_count != 2 || !is_call_of(node->operands[1], "range") ||
      node->operands[1]->operand_count != 1)
    fail(job, node->where, "expected the form [VALUE for d in range(COUNT)]");
  const Expr *loop = fold_loop(job, node, scope);
  *count = loop->operands[1]->operands[1];
  Program program = compile_expression(job, loop->operands[0], loop_scope(job, scope, loop->name, loop->operands[1]));
  program.text = expression_text(job->arena, loop);
  return program;
}

void compile_shape(Job *job, const Expr *comprehension, const ExprScope *scope, BundleArgument *argument) {
  const Expr *rank;
  argument->any_rank = true;
  argument->size = compile_comprehension(job, comprehension, scope, &rank);
  argument->rank = compile_expression(job, rank, scope);
}

void compile_column(Job *job, const Expr *expression, const char *item, const char *list, const ExprScope *scope,
                    BundleParameter *parameter) {
  scope = loop_scope(job, scope, item, name_expr(job, list, expression->where));
  parameter->width = 1;
  if (expression->kind != EXPR_FOR) {
    parameter->value = compile_expression(job, expression, scope);
    return;
  }
  const Expr *count;
  parameter->value = compile_comprehension(job, expression, scope, &count);
  int64_t width = evaluate_integer(job, count, scope);
  if (width < 1) fail(job, count->where, "a column needs at least one value for each item");
  parameter->width = (uint32_t)width;
}
