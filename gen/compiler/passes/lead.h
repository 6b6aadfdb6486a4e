// Running part of a counted loop ahead of the rest: whatever its test and its loads' addresses are computed from is
// copied, with carried values of its own.
#ifndef TILECAST_COMPILER_PASSES_LEAD_H
#define TILECAST_COMPILER_PASSES_LEAD_H

#include "compiler/passes/passes.h"

typedef struct Ahead Ahead;
struct Ahead {
  Builder *builder;
  const Origins *origins;
  Op *loop, *test, *repeat;
  Ops body;       // As the author wrote it,
  size_t carried; // and how many values it carried then.
  Origins written;
  bool *inside, *early; // By value: defined in the loop's body; needed ahead of time.
  Value **clones;
  Ahead *outer; // A loop around this one that runs ahead with it, or null.
};

// What runs ahead, between two iterations.
typedef struct {
  Values carried; // For each of the loop's arguments, or null.
  Value *running;
} Lead;

// Fills in the rest, given the first three members, if the loop has one way out and no effect but stores. It may hold
// no loop but `inner`.
bool has_simple_form(Ahead *ahead, const Op *inner);
bool may_load_early(const Ahead *ahead, const Op *op);
// The iterations of a loop that counts up over a known distance, or else INT_MAX.
int64_t known_iterations(const Ahead *ahead);
// Marks what `value` depends on in the loop, and says whether all of it can run early.
bool mark_early(Ahead *ahead, Value *value);
// Tells whoever launches the kernel that these must not overlap.
void assume_disjoint(Builder *builder, Origins read, Origins written);

Lead first_lead(const Ahead *ahead, Value *running);
// Builds one early iteration. Its values are then those of `clone_of`, and the result's `running` says if it exists.
Lead run_ahead(Ahead *ahead, Lead lead);
Value *clone_of(const Ahead *ahead, Value *value);
// Past the loop's last iteration nothing is read.
Value *running_mask(const Ahead *ahead, const Op *load, Value *running);

#endif
