// The counter of a `for` over a range with run-time bounds.
#ifndef TILECAST_COMPILER_FRONTEND_COUNTER_H
#define TILECAST_COMPILER_FRONTEND_COUNTER_H

#include "compiler/frontend/interpreter.h"

typedef enum { COUNT_PLAINLY, COUNT_BESIDE, COUNT_AHEAD, COUNT_AHEAD_UNSIGNED } Counting;

// What a counter carries from one iteration to the next.
typedef struct {
  Value *position;
  Value *helper; // A second count that rises to the limit, or after looking ahead whether this iteration is due.
} Count;

typedef struct {
  Counting method;
  Element variable; // The type of the loop's variable. The position may be wider.
  Count first;
  Value *step, *limit;
  bool falling;       // The step is known to be negative.
  Value *helper_step; // For COUNT_BESIDE.
  Value *flip;        // For COUNT_AHEAD: all ones if the step is negative, and else zero.
} Counter;

Counter plan_counter(Interpreter *self, const Range *range);
// Whether the loop has an iteration at this count.
Value *test_count(Builder *builder, const Counter *counter, Count count);
Value *loop_variable(Builder *builder, const Counter *counter, Count count);
Count next_count(Builder *builder, const Counter *counter, Count count);

#endif
