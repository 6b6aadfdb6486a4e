// Run-time control flow: jumps, and the merging of variables where they meet.
#ifndef TILECAST_COMPILER_FRONTEND_FLOW_H
#define TILECAST_COMPILER_FRONTEND_FLOW_H

#include "compiler/frontend/interpreter.h"

// Paths mostly keep their variables in one order, so it looks at `index` first.
Variable *variable_near(Interpreter *self, Variables variables, size_t index, const char *name);

Junction open_junction(const Interpreter *self);
// Ends the current path.
void jump_to(Interpreter *self, Junction *junction, Variables variables);
// Goes on after the junction with its edges' variables merged. `op` is what the edges leave.
void merge_edges(Interpreter *self, Junction *junction, Op *op);
// The same for code that stands in no operation of its own: an OP_SCOPE is put around it if any edge needs one.
void close_scope(Interpreter *self, Junction *junction);

typedef struct {
  Op *op;
  Junction end;
  Variables before;
} Branch;

Branch begin_branch(Interpreter *self, Object condition);
void begin_otherwise(Interpreter *self, Branch *branch);
void end_branch(Interpreter *self, Branch *branch);

// A pattern is an object in which blanks, values without an operation, stand for what differs between paths.
Object blank_of(Interpreter *self, Type type, bool nullable);
// The pattern that covers both. It is OBJECT_UNUSABLE if there is none.
Object unify(Interpreter *self, Object first, Object second, int first_id);
bool same_pattern(Object first, Object second);
// The pattern with a new value of `op` in each blank; those are added to `values`.
Object fill_blanks(Interpreter *self, Object pattern, Op *op, Values *values);
// Adds to `values` the parts of `object` that stand at the pattern's blanks, converted to their types.
void match_blanks(Interpreter *self, Object pattern, Object object, Values *values);
// Makes the edge's jump go to `target` with its variables' parts for `patterns`.
void connect_edge(Interpreter *self, Edge *edge, OpCode code, Op *target, Variables patterns);

#endif
