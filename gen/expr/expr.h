// The expression language of guards, grids and shapes: parse, fold what is constant, compile the rest to bytecode.
//
// The syntax and the meaning are Python's. What is left for run time is integers in checked 64-bit arithmetic; floats,
// strings, dtypes, None and `/` must fold away.
//
//   operators   + - * / // % ** << >> & | ^ ~   == != < <= > >= (chained)   in, not in (a tuple)   and or not
//               a if c else b
//   numbers     cdiv min max clamp abs gcd round_up round_down next_power_of_2 log2 (rounded down) int float
//   tensors     present(x) aligned(x, bytes) contiguous(x) sizeof(x or dtype) rank(x) size(x, axis) stride(x, axis)
//               numel(x) address(x) overlaps(x, y), and the names x_stride0, x_stride1...
//   lists       len(xs) xs[i] chunk(xs) index(item); sum prod min max all any over
//               `E for item in xs if C`, `E for item in chunk(xs)` and `E for d in range(a, b)`
//   the GPU     multiprocessors shared_limit capability
//   the target  supports('feature') cluster_limit() target_shared_limit(), inside a variant
//   literals    true false none (True, False, None), 'text', and dtypes by name (bf16), unless the scope has the name
#ifndef TILECAST_EXPR_EXPR_H
#define TILECAST_EXPR_EXPR_H

#include "bundle/model.h"
#include "compiler/syntax/operators.h"
#include "support/constant.h"
#include "support/job.h"
#include "support/target.h"

typedef enum {
  EXPR_CONSTANT, // `constant`
  EXPR_NAME,     // `name`
  EXPR_UNARY,    // `operation` of one operand
  EXPR_BINARY,   // `operation` of two. The parser rewrites `a < b < c`, `is` and `in`, so there are none of those.
  EXPR_IF,       // condition, then, else
  EXPR_CALL,     // `name` of the operands. A reduction's one operand is an EXPR_FOR.
  EXPR_ITEM,     // list, index
  EXPR_FOR,      // `name` is the variable; element, source, and perhaps a filter. In brackets it is a whole expression.
} ExprKind;

// Trees are never changed, and may share nodes.
typedef struct Expr Expr;
struct Expr {
  ExprKind kind;
  Location where;
  Constant constant;
  const char *name;
  Operation operation;
  const Expr *operands[3];
  int operand_count; // `min` and `max` of more than two are nested.
  int depth, weight; // Of the tree below, written out in full. Both are limited.
};

typedef VECTOR(const Expr *) Exprs;

typedef enum {
  SYMBOL_CONSTANT,   // `constant`
  SYMBOL_DEFINITION, // Stands for `definition`, which is folded in the same scope.
  SYMBOL_DIMENSION,  // `index` among the specialisation's dimensions
  SYMBOL_INTEGER,    // `index` among its arguments, for this and the next three. An integer or boolean scalar.
  SYMBOL_REAL,       // A float scalar, which no expression may read.
  SYMBOL_TENSOR,
  SYMBOL_LIST,
} SymbolKind;

typedef struct {
  const char *name;
  SymbolKind kind;
  Constant constant;
  const Expr *definition;
  uint32_t index;
  // For a tensor or a list, what folds `present` and `sizeof`.
  tilecast_presence presence;
  int element_bytes; // 0 if only the call tells.
  int loop_depth;    // From 1 for a loop's variable, which passes for a dimension or a tensor; else 0.
} ExprSymbol;

// Names match exactly first, then regardless of letter case. Later symbols hide earlier ones and the parent's.
typedef struct ExprScope ExprScope;
struct ExprScope {
  const ExprScope *parent;
  VECTOR(ExprSymbol) symbols;
  const Target *target; // Set in a variant's scope, for it and those inside it.
};

const ExprSymbol *find_expr_symbol(const ExprScope *scope, const char *name);

// `where` is the place of the text's first character.
const Expr *parse_expression(Job *job, const char *text, Location where);
const Expr *constant_expression(Job *job, Constant constant, Location where);
// Text that parses back to the same meaning, and that Python reads too.
const char *expression_text(Arena *arena, const Expr *expression);

// Replaces constants and definitions, computes what it can, and gives the other names the scope's spelling. Fails on an
// unknown name or a wrong type, except in a branch that folding drops. A comparison's constant ends up on the right.
const Expr *fold_expression(Job *job, const Expr *expression, const ExprScope *scope);
// Fails, naming the cause, if the value is known only at run time.
Constant evaluate_expression(Job *job, const Expr *expression, const ExprScope *scope);
int64_t evaluate_integer(Job *job, const Expr *expression, const ExprScope *scope);
bool constant_is_true(Constant constant);
// The operands of the top-level `and`s, in order; none for a constant that is true.
Exprs split_conjunction(Arena *arena, const Expr *expression);

// Each of these folds first.
Program compile_expression(Job *job, const Expr *expression, const ExprScope *scope);

// `message` may hold expressions in braces. If the condition is `all(... for item in xs)`, they can read the variables
// at which it failed: "input {index(item)} has rank {rank(item)}".
BundleRequirement compile_requirement(Job *job, const Expr *condition, const char *message, Location message_at,
                                      const ExprScope *scope);

// Sets `any_rank`, `rank` and `size` from `[E for d in range(RANK)]`.
void compile_shape(Job *job, const Expr *comprehension, const ExprScope *scope, BundleArgument *argument);

// Sets `value` and `width` from an expression of `item`, a tensor of the list argument `list`. The expression may be
// `[E for d in range(WIDTH)]` with a constant width, for several values an item.
void compile_column(Job *job, const Expr *expression, const char *item, const char *list, const ExprScope *scope,
                    BundleParameter *parameter);

#endif
