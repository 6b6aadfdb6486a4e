// What the parser, the folder, the printer and the compiler of expressions share.
#ifndef TILECAST_EXPR_TREE_H
#define TILECAST_EXPR_TREE_H

#include "expr/expr.h"

enum { MOST_EXPR_DEPTH = 200, MOST_EXPR_WEIGHT = 20000 };

// CODE_LOAD where no one instruction does it.
extern const Opcode OPERATOR_CODES[OPERATOR_COUNT];

typedef struct {
  const char *name;
  const char *operands; // A letter for each: n a number, t a tensor, l a list, a a tensor or a list, ? anything.
  Opcode opcode;        // CODE_LOAD where no one instruction does it.
  bool boolean;
} ExprFunction;

typedef struct {
  const char *name;
  Opcode opcode; // Combines the elements. `all` and `any` compare each with 0 instead, and stop when that holds.
  int64_t start;
  bool boolean;
} ExprReduction;

// These return null for an unknown name.
const ExprFunction *find_expr_function(const char *name);
const ExprReduction *reduction_of(const Expr *call);
const ExprReduction *find_expr_reduction(const char *name);
Strings expr_function_names(Arena *arena);

// The slot of a property of the GPU, or -1.
int device_slot(const char *name);
// Splits "x_stride1" into the tensor and the axis.
const ExprSymbol *find_stride_symbol(Arena *arena, const ExprScope *scope, const char *name, int *axis);
Strings expr_visible_names(Arena *arena, const ExprScope *scope);

// Copies `node` into the arena, and enforces the limits on depth and weight.
const Expr *new_expr(Job *job, Expr node);
const Expr *integer_expr(Job *job, int64_t value, Location where);
const Expr *name_expr(Job *job, const char *name, Location where);
const Expr *unary_expr(Job *job, Operation operation, const Expr *operand, Location where);
const Expr *binary_expr(Job *job, Operation operation, const Expr *left, const Expr *right, Location where);
const Expr *call_expr(Job *job, const char *name, const Expr *first, const Expr *second, Location where);

bool is_call_of(const Expr *expression, const char *name);
bool is_always(const Expr *folded, bool truth);
bool is_integer_constant(const Expr *expression);

// The symbol that an expression is the bare name of, or null.
const ExprSymbol *named_symbol(const ExprScope *scope, const Expr *expression);
// Unlike `find_expr_symbol`, it takes no other letter case.
const ExprSymbol *find_exact_symbol(const ExprScope *scope, const char *name);
// The tensor or the list that a folded expression stands for, or is an item or a chunk of; null for a number.
const ExprSymbol *argument_of(const Expr *expression, const ExprScope *scope);
// `scope` with the variable of a loop over the folded `source`, at the next depth.
const ExprScope *loop_scope(Job *job, const ExprScope *scope, const char *variable, const Expr *source);
int loop_depth(const ExprScope *scope);

// Folds, and fails unless the result is an integer or a boolean, constant or not.
const Expr *fold_integer(Job *job, const Expr *expression, const ExprScope *scope);
// Folds an EXPR_FOR, which `fold_expression` takes only inside a reduction.
const Expr *fold_loop(Job *job, const Expr *loop, const ExprScope *scope);

// Operations on constants, which fail at `where` on a wrong type or an arithmetic fault.
Constant apply_unary(Job *job, Operation operation, Constant operand, Location where);
Constant apply_binary(Job *job, Operation operation, Constant left, Constant right, Location where);
Constant apply_function(Job *job, const ExprFunction *function, Constant first, Constant second, Location where);
const char *expr_constant_text(Arena *arena, Constant constant);

#endif
