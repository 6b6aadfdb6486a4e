// The values under an example's `inputs`, evaluated for one shape.
#ifndef TILECAST_TENSORS_VALUE_H
#define TILECAST_TENSORS_VALUE_H

#include "tensors/distribution.h"
#include "tensors/shape.h"

// A number, `nan`, `inf`, `-inf`, a bool or an expression.
Number read_number(Job *job, const Yaml *node, const ExprScope *scope);
int64_t read_integer(Job *job, const Yaml *node, const ExprScope *scope);
bool read_condition(Job *job, const Yaml *node, const ExprScope *scope);

// Checks a tensor's value, which may be null, and gives its distribution. A formula's elements are left to
// `evaluate_formula`.
Distribution read_distribution(Job *job, const Yaml *value, const ExprScope *scope, DType dtype);
Numbers evaluate_formula(Job *job, const Yaml *value, const ExprScope *scope, int64_t rows, int64_t columns);

#endif
