// Python's operators, which templates and the expressions of specs share.
#ifndef TILECAST_COMPILER_SYNTAX_OPERATORS_H
#define TILECAST_COMPILER_SYNTAX_OPERATORS_H

#include <stdbool.h>

// The loosest first.
typedef enum {
  OPERATOR_OR,
  OPERATOR_AND,
  OPERATOR_NOT,
  OPERATOR_LESS,
  OPERATOR_LESS_EQUAL,
  OPERATOR_GREATER,
  OPERATOR_GREATER_EQUAL,
  OPERATOR_EQUAL,
  OPERATOR_NOT_EQUAL,
  OPERATOR_IS,
  OPERATOR_IN,
  OPERATOR_BIT_OR,
  OPERATOR_BIT_XOR,
  OPERATOR_BIT_AND,
  OPERATOR_SHIFT_LEFT,
  OPERATOR_SHIFT_RIGHT,
  OPERATOR_ADD,
  OPERATOR_SUBTRACT,
  OPERATOR_MULTIPLY,
  OPERATOR_DIVIDE,
  OPERATOR_FLOOR_DIVIDE,
  OPERATOR_MODULO,
  OPERATOR_NEGATE,
  OPERATOR_INVERT,
  OPERATOR_POWER,
  OPERATOR_COUNT
} Operation;

const char *operator_spelling(Operation operation);
// From 1 for `or`. An operator with a higher one binds more tightly.
int operator_precedence(Operation operation);
static inline bool is_comparison(Operation operation) {
  return operation >= OPERATOR_LESS && operation <= OPERATOR_NOT_EQUAL;
}

#endif
