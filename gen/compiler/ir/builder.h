// Makes operations, folding those whose result is already known.
//
// An integer constant's `bits` are extended by its type's sign.
#ifndef TILECAST_COMPILER_IR_BUILDER_H
#define TILECAST_COMPILER_IR_BUILDER_H

#include "compiler/ir/ir.h"

typedef struct {
  Job *job;
  Kernel *kernel;
  Region *region; // New operations go to its end.
  Location at;
  bool per_thread;
} Builder;

// The type of a tile of this shape at the builder's level.
Type tile_type(const Builder *builder, Element element, Shape shape);

Value *new_value(Builder *builder, Type type, Op *op);
Op *new_op(Builder *builder, OpCode code);
void append_op(Builder *builder, Op *op);
Op *add_op(Builder *builder, OpCode code, Value *const *operands, size_t count);
Value *add_result(Builder *builder, Op *op, Type type);
// An operation with one result.
Value *build(Builder *builder, OpCode code, Type type, Value *const *operands, size_t count);
#define OPERANDS(...) (Value *const[]){__VA_ARGS__}, sizeof((Value *const[]){__VA_ARGS__}) / sizeof(Value *)

Value *build_constant(Builder *builder, Type type, int64_t number);
Value *build_float(Builder *builder, Type type, double number);
Value *build_binary(Builder *builder, OpCode code, Value *left, Value *right);
Value *build_select(Builder *builder, Value *condition, Value *chosen, Value *otherwise);
Value *build_cast(Builder *builder, Value *value, Element element);
Value *build_bitcast(Builder *builder, Value *value, Element element);
Value *build_reshape(Builder *builder, Value *value, Shape shape);
// Adds leading axes as needed.
Value *build_broadcast(Builder *builder, Value *value, Shape shape);
Value *build_pick(Builder *builder, Values sources, Shape shape, const int *table);

// Adds a branch without results, and goes on in its first arm. `end_arm` then goes on in `next`.
Op *begin_if(Builder *builder, Value *condition);
void end_arm(Builder *builder, Op *branch, Region *next);
// Makes a loop carry one more value, and gives its argument. The caller adds the operand of the loop's OP_REPEAT.
Value *carry(Builder *builder, Op *loop, Value *initial);

// Empties a region, for a pass that builds it again from what it held.
Ops take_ops(Region *region);
// Builds what stands in an operation's place: nothing, the operation itself through `append_op`, or others too.
typedef void Replace(Builder *builder, Op *op, void *context);
// Calls `replace` for every operation under `region`, each after those in its own regions.
void rebuild_region(Builder builder, Region *region, Replace *replace, void *context);

double constant_as_float(const Value *value);

#endif
