// Checked integer arithmetic with Python's meaning. The generator folds with it too, so the two cannot disagree.
#ifndef TILECAST_ARITHMETIC_H
#define TILECAST_ARITHMETIC_H

#include "bundle/bytecode.h"

typedef enum {
  FAULT_NONE,
  FAULT_OVERFLOW,
  FAULT_ZERO_DIVISOR,
  FAULT_DOMAIN,
  FAULT_AXIS,
  FAULT_ITEM,
  FAULT_RANGE
} ArithmeticFault;

static inline const char *arithmetic_fault_text(ArithmeticFault fault) {
  switch (fault) {
  case FAULT_OVERFLOW: return "overflows 64 bits";
  case FAULT_ZERO_DIVISOR: return "divides by zero";
  case FAULT_DOMAIN: return "has a negative shift or exponent, or the logarithm of a number below 1";
  case FAULT_AXIS: return "names an axis that the tensor lacks";
  case FAULT_ITEM: return "names an item that the list lacks";
  default: return "loops over too long a range";
  }
}

static inline ArithmeticFault checked_divide(Opcode opcode, int64_t left, int64_t right, int64_t *result) {
  if (right == 0) return FAULT_ZERO_DIVISOR;
  int64_t quotient, remainder;
  if (right > 0 && (right & (right - 1)) == 0) { // The usual divisor, and many times faster than dividing.
    quotient = left >> __builtin_ctzll((uint64_t)right);
    remainder = left & (right - 1);
  } else if (right == -1) {
    if (left == INT64_MIN && opcode != CODE_MODULO) return FAULT_OVERFLOW;
    quotient = (int64_t)(0 - (uint64_t)left);
    remainder = 0;
  } else {
    quotient = left / right;
    remainder = left % right;
    if (remainder != 0 && (remainder < 0) != (right < 0)) {
      quotient--;
      remainder += right;
    }
  }
  *result = opcode == CODE_MODULO ? remainder : quotient + (opcode == CODE_CDIV && remainder != 0);
  return FAULT_NONE;
}

static inline ArithmeticFault checked_power(int64_t base, int64_t exponent, int64_t *result) {
  if (exponent < 0) return FAULT_DOMAIN;
  int64_t product = 1;
  for (; exponent; exponent >>= 1) {
    if ((exponent & 1) && __builtin_mul_overflow(product, base, &product)) return FAULT_OVERFLOW;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return FAULT_OVERFLOW;
  }
  *result = product;
  return FAULT_NONE;
}

static inline ArithmeticFault checked_shift_left(int64_t left, int64_t right, int64_t *result) {
  if (right < 0) return FAULT_DOMAIN;
  if (right > 63) right = left ? -1 : 0;
  if (right < 0) return FAULT_OVERFLOW;
  *result = (int64_t)((uint64_t)left << right);
  return *result >> right == left ? FAULT_NONE : FAULT_OVERFLOW;
}

static inline ArithmeticFault checked_gcd(int64_t left, int64_t right, int64_t *result) {
  uint64_t larger = left < 0 ? 0 - (uint64_t)left : (uint64_t)left;
  uint64_t smaller = right < 0 ? 0 - (uint64_t)right : (uint64_t)right;
  if (smaller && (smaller & (smaller - 1)) == 0) { // An alignment, found without dividing.
    larger = (larger | smaller) & (0 - (larger | smaller));
    smaller = 0;
  }
  while (smaller) {
    uint64_t rest = larger % smaller;
    larger = smaller;
    smaller = rest;
  }
  *result = (int64_t)larger;
  return larger > INT64_MAX ? FAULT_OVERFLOW : FAULT_NONE;
}

// For the opcodes from CODE_ADD to CODE_LOG2. With a constant opcode it compiles to that one case.
__attribute__((always_inline)) static inline ArithmeticFault checked_arithmetic(Opcode opcode, int64_t left,
                                                                                int64_t right, int64_t *result) {
  switch (opcode) {
  case CODE_ADD: return __builtin_add_overflow(left, right, result) ? FAULT_OVERFLOW : FAULT_NONE;
  case CODE_SUBTRACT: return __builtin_sub_overflow(left, right, result) ? FAULT_OVERFLOW : FAULT_NONE;
  case CODE_MULTIPLY: return __builtin_mul_overflow(left, right, result) ? FAULT_OVERFLOW : FAULT_NONE;
  case CODE_DIVIDE:
  case CODE_MODULO:
  case CODE_CDIV: return checked_divide(opcode, left, right, result);
  case CODE_POWER: return checked_power(left, right, result);
  case CODE_SHIFT_LEFT: return checked_shift_left(left, right, result);
  case CODE_SHIFT_RIGHT:
    if (right < 0) return FAULT_DOMAIN;
    *result = left >> (right > 63 ? 63 : right);
    break;
  case CODE_AND: *result = left & right; break;
  case CODE_OR: *result = left | right; break;
  case CODE_XOR: *result = left ^ right; break;
  case CODE_MIN: *result = left < right ? left : right; break;
  case CODE_MAX: *result = left > right ? left : right; break;
  case CODE_GCD: return checked_gcd(left, right, result);
  case CODE_EQUAL: *result = left == right; break;
  case CODE_NOT_EQUAL: *result = left != right; break;
  case CODE_LESS: *result = left < right; break;
  case CODE_LESS_EQUAL: *result = left <= right; break;
  case CODE_GREATER: *result = left > right; break;
  case CODE_GREATER_EQUAL: *result = left >= right; break;
  case CODE_NEXT_POWER_OF_2:
    if (left > INT64_C(1) << 62) return FAULT_OVERFLOW;
    *result = left <= 1 ? 1 : INT64_C(1) << (64 - __builtin_clzll((uint64_t)left - 1));
    break;
  default:
    if (left < 1) return FAULT_DOMAIN;
    *result = 63 - __builtin_clzll((uint64_t)left);
  }
  return FAULT_NONE;
}

#endif
