// What the conditions that dispatch checks imply about a call: bounds and divisors of integers, and the presence,
// alignment and contiguity of tensors. Every expression given here has been folded.
#ifndef TILECAST_BUILD_FACTS_H
#define TILECAST_BUILD_FACTS_H

#include "build/build.h"
#include "build/range.h"

typedef struct {
  tilecast_presence presence; // REQUIRED if surely present, UNUSED if surely absent.
  int64_t alignment;          // Of the address and the outer strides, in bytes. 0 if absent, as any will do.
  bool contiguous;
} TensorFacts;

typedef struct {
  const Expr *subject;
  Range range;
} KnownRange;

struct Facts {
  Job *job;
  const Instance *instance;
  VECTOR(KnownRange) ranges;
  TensorFacts *tensors; // By argument.
  Exprs equations;      // Each derived dimension equals its default, so what is known of one holds for the other.
};

// One step of a candidate, with what holds whenever it is taken.
typedef struct {
  const Variant *variant;
  const Launch *step;
  const ExprScope *scope;
  const Facts *facts;
  int64_t chunk; // Items in a launch's tables.
} StepSite;

// What the signature and the requirements say.
const Facts *signature_facts(Job *job, const Instance *instance);
// A copy that can learn more.
Facts copy_facts(Job *job, const Facts *facts);
void assume(Facts *facts, const Expr *condition);
void assume_range(Facts *facts, const Expr *expression, Range allowed);

Range range_of(const Facts *facts, const Expr *expression);
// The folded `function(x)`, or `function(x, axis)` for an axis that is not negative.
const Expr *tensor_call(const Facts *facts, const char *function, uint32_t argument, int64_t axis);
// An expression for a tensor's size along an axis, as its declaration gives it.
const Expr *size_expression(const Facts *facts, uint32_t argument, size_t axis);
// An expression for a tensor's stride: 1 or a product of sizes where that is known.
const Expr *stride_expression(const Facts *facts, uint32_t argument, size_t axis);
int64_t address_divisor(const Facts *facts, uint32_t argument);

#endif
