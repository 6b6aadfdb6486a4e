// Operators and functions applied to constants.
#include "bundle/arithmetic.h"
#include "expr/tree.h"
#include "support/text.h"

#include <math.h>

static Constant real(Job *job, double value, Location where) {
  if (!isfinite(value)) fail(job, where, "this has no finite value");
  return real_constant(value);
}

bool constant_is_true(Constant constant) {
  if (constant_is_number(constant)) return constant_as_real(constant) != 0;
  return constant.kind == CONSTANT_STRING ? *constant.string != 0 : constant.kind != CONSTANT_NONE;
}

static void require_kind(Job *job, bool (*fits)(Constant), Constant value, const char *user, Location where) {
  if (!fits(value))
    fail(job, where, "'%s' takes %s, not %s", user, fits == constant_is_integer ? "integers" : "numbers",
         expr_constant_text(job->arena, value));
}

static Constant integer_operation(Job *job, Opcode opcode, Constant left, Constant right, const char *user,
                                  Location where) {
  require_kind(job, constant_is_integer, left, user, where);
  require_kind(job, constant_is_integer, right, user, where);
  int64_t result = 0;
  ArithmeticFault fault = checked_arithmetic(opcode, left.integer, right.integer, &result);
  if (fault) fail(job, where, "this %s", arithmetic_fault_text(fault));
  return opcode >= CODE_EQUAL && opcode <= CODE_GREATER_EQUAL ? bool_constant(result) : integer_constant(result);
}

// A dtype equals any of its spellings. Other kinds that differ are a mistake, unless one is None.
static bool are_equal(Job *job, Constant left, Constant right, Location where) {
  if (left.kind == right.kind || left.kind == CONSTANT_NONE || right.kind == CONSTANT_NONE)
    return same_constant(left, right);
  if (left.kind == CONSTANT_STRING && right.kind == CONSTANT_DTYPE) return are_equal(job, right, left, where);
  DType named;
  if (left.kind == CONSTANT_DTYPE && right.kind == CONSTANT_STRING)
    return dtype_parse(right.string, &named) && named == left.dtype;
  fail(job, where, "%s and %s cannot be compared", expr_constant_text(job->arena, left),
       expr_constant_text(job->arena, right));
}

static Constant real_operation(Job *job, Operation operation, double left, double right, Location where) {
  bool divides = operation == OPERATOR_DIVIDE || operation == OPERATOR_FLOOR_DIVIDE || operation == OPERATOR_MODULO;
  if (divides && right == 0) fail(job, where, "this %s", arithmetic_fault_text(FAULT_ZERO_DIVISOR));
  switch (operation) {
  case OPERATOR_EQUAL: return bool_constant(left == right);
  case OPERATOR_NOT_EQUAL: return bool_constant(left != right);
  case OPERATOR_LESS: return bool_constant(left < right);
  case OPERATOR_LESS_EQUAL: return bool_constant(left <= right);
  case OPERATOR_GREATER: return bool_constant(left > right);
  case OPERATOR_GREATER_EQUAL: return bool_constant(left >= right);
  case OPERATOR_ADD: return real(job, left + right, where);
  case OPERATOR_SUBTRACT: return real(job, left - right, where);
  case OPERATOR_MULTIPLY: return real(job, left * right, where);
  case OPERATOR_DIVIDE: return real(job, left / right, where);
  case OPERATOR_FLOOR_DIVIDE: return real(job, floor(left / right), where);
  case OPERATOR_MODULO: return real(job, left - floor(left / right) * right, where);
  case OPERATOR_POWER: return real(job, pow(left, right), where);
  default: fail(job, where, "'%s' takes integers", operator_spelling(operation));
  }
}

Constant apply_binary(Job *job, Operation operation, Constant left, Constant right, Location where) {
  const char *spelling = operator_spelling(operation);
  if ((operation == OPERATOR_EQUAL || operation == OPERATOR_NOT_EQUAL) &&
      !(constant_is_number(left) && constant_is_number(right)))
    return bool_constant(are_equal(job, left, right, where) == (operation == OPERATOR_EQUAL));
  require_kind(job, constant_is_number, left, spelling, where);
  require_kind(job, constant_is_number, right, spelling, where);
  bool fraction = operation == OPERATOR_DIVIDE || (operation == OPERATOR_POWER && constant_as_real(right) < 0);
  if (constant_is_integer(left) && constant_is_integer(right) && !fraction)
    return integer_operation(job, OPERATOR_CODES[operation], left, right, spelling, where);
  return real_operation(job, operation, constant_as_real(left), constant_as_real(right), where);
}

Constant apply_unary(Job *job, Operation operation, Constant operand, Location where) {
  if (operation == OPERATOR_NOT) return bool_constant(!constant_is_true(operand));
  if (operation == OPERATOR_INVERT) return integer_operation(job, CODE_XOR, operand, integer_constant(-1), "~", where);
  return apply_binary(job, OPERATOR_SUBTRACT, integer_constant(0), operand, where);
}

Constant apply_function(Job *job, const ExprFunction *function, Constant first, Constant second, Location where) {
  require_kind(job, constant_is_number, first, function->name, where);
  require_kind(job, constant_is_number, second, function->name, where);
  if (same_text(function->name, "float")) return real(job, constant_as_real(first), where);
  if (same_text(function->name, "int")) {
    if (constant_is_integer(first)) return integer_constant(first.integer);
    if (!(fabs(first.real) < 0x1p63)) fail(job, where, "this %s", arithmetic_fault_text(FAULT_OVERFLOW));
    return integer_constant((int64_t)first.real);
  }
  if ((function->opcode == CODE_MIN || function->opcode == CODE_MAX) &&
      !(constant_is_integer(first) && constant_is_integer(second)))
    return (constant_as_real(first) < constant_as_real(second)) == (function->opcode == CODE_MIN) ? first : second;
  return integer_operation(job, function->opcode, first, second, function->name, where);
}
