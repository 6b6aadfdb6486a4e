// Reads an expression with the templates' parser, and keeps the part of Python that expressions have.
#include "compiler/syntax/parser.h"
#include "expr/tree.h"

#include <math.h>

static const Expr *convert(Job *job, const Node *node);

static _Noreturn void refuse(Job *job, const Node *node) {
  fail(job, node->at, "this is Python, but an expression cannot have it");
}

// The loop at `clause`, and any filter after it. A further loop becomes the same reduction inside this one.
static const Expr *convert_loop(Job *job, const Node *node, size_t clause, const char *reduction) {
  Nodes clauses = node->items;
  const Node *head = clauses.items[clause++];
  if (head->kind != NODE_FOR || head->first->kind != NODE_NAME) refuse(job, head);
  Expr loop = {EXPR_FOR, head->at, .name = head->first->text, .operands[1] = convert(job, head->second),
               .operand_count = 2};
  if (clause < clauses.count && clauses.items[clause]->kind != NODE_FOR)
    loop.operands[loop.operand_count++] = convert(job, clauses.items[clause++]);
  if (clause == clauses.count)
    loop.operands[0] = convert(job, node->first);
  else if (reduction)
    loop.operands[0] = call_expr(job, reduction, convert_loop(job, node, clause, reduction), NULL, head->at);
  else
    refuse(job, clauses.items[clause]);
  return new_expr(job, loop);
}

static const Expr *convert_call(Job *job, const Node *node) {
  if (node->first->kind != NODE_NAME) refuse(job, node);
  Expr call = {EXPR_CALL, node->at, .name = node->first->text};
  FOR_EACH (item, node->items) {
    const Node *argument = *item;
    if (call.operand_count == 2 && has_word("min max", call.name)) {
      call.operands[0] = new_expr(job, call);
      call.operand_count = 1;
    }
    if (call.operand_count == COUNT_OF(call.operands)) fail(job, argument->at, "too many arguments for %s", call.name);
    bool is_loop = argument->kind == NODE_COMPREHENSION;
    call.operands[call.operand_count++] = is_loop ? convert_loop(job, argument, 0, call.name) : convert(job, argument);
  }
  return new_expr(job, call);
}

// `a in (b, c)` becomes `a == b or a == c`, and its negation `a != b and a != c`. `a is b` is the same with one member.
static const Expr *convert_membership(Job *job, const Node *node, bool negated) {
  Node *right = node->second;
  bool is_list = node->operation == OPERATOR_IN && right->kind == NODE_TUPLE;
  Nodes members = is_list ? right->items : (Nodes){&right, 1};
  if (node->operation == OPERATOR_IN && !(right->grouped && members.count))
    fail(job, right->at, "'in' takes values in parentheses");
  const Expr *value = convert(job, node->first);
  const Expr *result = NULL;
  FOR_EACH (member, members) {
    Location where = (*member)->at;
    const Expr *test =
        binary_expr(job, negated ? OPERATOR_NOT_EQUAL : OPERATOR_EQUAL, value, convert(job, *member), where);
    result = result ? binary_expr(job, negated ? OPERATOR_AND : OPERATOR_OR, result, test, where) : test;
  }
  return result;
}

static bool is_membership(const Node *node) {
  return node->operation == OPERATOR_IN || node->operation == OPERATOR_IS;
}

static const Expr *convert(Job *job, const Node *node) {
  Location where = node->at;
  switch (node->kind) {
  case NODE_INTEGER:
    if (node->integer > INT64_MAX) fail(job, where, "this number does not fit 64 bits");
    return integer_expr(job, (int64_t)node->integer, where);
  case NODE_FLOAT:
    if (isinf(node->real)) fail(job, where, "this number does not fit 64 bits");
    return constant_expression(job, real_constant(node->real), where);
  case NODE_STRING: return constant_expression(job, (Constant){CONSTANT_STRING, .string = node->text}, where);
  case NODE_NAME:
  case NODE_NAMED:
    if (node->second) fail(job, where, "an expression cannot assign with ':='");
    return node->first ? convert(job, node->first) : name_expr(job, node->text, where);
  case NODE_UNARY:
    if (node->operation == OPERATOR_NOT && is_membership(node->first))
      return convert_membership(job, node->first, true);
    return unary_expr(job, node->operation, convert(job, node->first), where);
  case NODE_BINARY:
    if (is_membership(node)) return convert_membership(job, node, false);
    return binary_expr(job, node->operation, convert(job, node->first), convert(job, node->second), where);
  case NODE_CONDITIONAL:
    return new_expr(
        job, (Expr){EXPR_IF, where,
                    .operands = {convert(job, node->first), convert(job, node->second), convert(job, node->third)},
                    .operand_count = 3});
  case NODE_SUBSCRIPT:
    if (node->items.count != 1) refuse(job, node);
    return new_expr(job, (Expr){EXPR_ITEM, node->first->at,
                                .operands = {convert(job, node->first), convert(job, node->items.items[0])},
                                .operand_count = 2});
  case NODE_CALL: return convert_call(job, node);
  case NODE_COMPREHENSION: return convert_loop(job, node, 0, NULL);
  default: refuse(job, node);
  }
}

const Expr *parse_expression(Job *job, const char *text, Location where) {
  // The parser counts a bracket as up to three levels, so it gets room to spare. `new_expr` holds the tree to the
  // limit.
  Parser parser = {job, tokenize_expression(job, text, where), -2 * MOST_EXPR_DEPTH, .in_spec = true};
  const Node *node = parse_single(&parser);
  if (parser.token->kind != TOKEN_END) fail_expecting(&parser, "an operator");
  return convert(job, node);
}
