// The tables of operators and functions, the making of nodes, and scopes.
#include "expr/tree.h"

#include "support/text.h"

#include <strings.h>

const Opcode OPERATOR_CODES[OPERATOR_COUNT] = {
    [OPERATOR_EQUAL] = CODE_EQUAL,
    [OPERATOR_NOT_EQUAL] = CODE_NOT_EQUAL,
    [OPERATOR_LESS] = CODE_LESS,
    [OPERATOR_LESS_EQUAL] = CODE_LESS_EQUAL,
    [OPERATOR_GREATER] = CODE_GREATER,
    [OPERATOR_GREATER_EQUAL] = CODE_GREATER_EQUAL,
    [OPERATOR_BIT_OR] = CODE_OR,
    [OPERATOR_BIT_XOR] = CODE_XOR,
    [OPERATOR_BIT_AND] = CODE_AND,
    [OPERATOR_SHIFT_LEFT] = CODE_SHIFT_LEFT,
    [OPERATOR_SHIFT_RIGHT] = CODE_SHIFT_RIGHT,
    [OPERATOR_ADD] = CODE_ADD,
    [OPERATOR_SUBTRACT] = CODE_SUBTRACT,
    [OPERATOR_MULTIPLY] = CODE_MULTIPLY,
    [OPERATOR_FLOOR_DIVIDE] = CODE_DIVIDE,
    [OPERATOR_MODULO] = CODE_MODULO,
    [OPERATOR_POWER] = CODE_POWER,
};

static const ExprFunction FUNCTIONS[] = {
    {"cdiv", "nn", CODE_CDIV},
    {"min", "nn", CODE_MIN},
    {"max", "nn", CODE_MAX},
    {"gcd", "nn", CODE_GCD},
    {"next_power_of_2", "n", CODE_NEXT_POWER_OF_2},
    {"log2", "n", CODE_LOG2},
    {"clamp", "nnn"},
    {"abs", "n"},
    {"round_up", "nn"},
    {"round_down", "nn"},
    {"int", "n"},
    {"float", "n"},
    {"present", "a", CODE_PRESENT, true},
    {"aligned", "tn", CODE_ALIGNED, true},
    {"contiguous", "t", CODE_CONTIGUOUS, true},
    {"overlaps", "tt", CODE_LOAD, true},
    {"sizeof", "?", CODE_ELEMENT_BYTES},
    {"rank", "t", CODE_RANK},
    {"size", "tn", CODE_SIZE},
    {"stride", "tn", CODE_STRIDE},
    {"numel", "t", CODE_NUMEL},
    {"address", "t", CODE_ADDRESS},
    {"index", "t"},
    {"len", "l"},
    {"chunk", "l"},
    {"supports", "n"},
    {"cluster_limit", ""},
    {"target_shared_limit", ""},
};

static const ExprReduction REDUCTIONS[] = {
    {"sum", CODE_ADD, 0},         {"prod", CODE_MULTIPLY, 1},   {"min", CODE_MIN, INT64_MAX},
    {"max", CODE_MAX, INT64_MIN}, {"all", CODE_EQUAL, 0, true}, {"any", CODE_NOT_EQUAL, 0, true},
};

static const char *const DEVICE_NAMES[] = {
    [SLOT_MULTIPROCESSORS] = "multiprocessors", [SLOT_SHARED_LIMIT] = "shared_limit", [SLOT_CAPABILITY] = "capability"};

const ExprFunction *find_expr_function(const char *name) {
  return FIND_ROW(FUNCTIONS, name);
}

const ExprReduction *find_expr_reduction(const char *name) {
  return FIND_ROW(REDUCTIONS, name);
}

const ExprReduction *reduction_of(const Expr *call) {
  bool over_loop = call->kind == EXPR_CALL && call->operand_count == 1 && call->operands[0]->kind == EXPR_FOR;
  return over_loop ? find_expr_reduction(call->name) : NULL;
}

Strings expr_function_names(Arena *arena) {
  Strings names = list_names(arena, NAMED_ROWS(FUNCTIONS, COUNT_OF(FUNCTIONS)));
  PUSH_ALL(arena, names, list_names(arena, NAMED_ROWS(REDUCTIONS, COUNT_OF(REDUCTIONS))));
  return names;
}

int device_slot(const char *name) {
  for (size_t i = 0; i < COUNT_OF(DEVICE_NAMES); i++)
    if (same_text(name, DEVICE_NAMES[i])) return (int)i;
  return -1;
}

const ExprSymbol *find_exact_symbol(const ExprScope *scope, const char *name) {
  for (; scope; scope = scope->parent)
    for (size_t i = scope->symbols.count; i-- > 0;)
      if (same_text(name, scope->symbols.items[i].name)) return &scope->symbols.items[i];
  return NULL;
}

// Another spelling counts only if the scope has just one.
const ExprSymbol *find_expr_symbol(const ExprScope *scope, const char *name) {
  const ExprSymbol *exact = find_exact_symbol(scope, name);
  if (exact) return exact;
  const char *spelling = NULL;
  for (const ExprScope *each = scope; each; each = each->parent)
    FOR_EACH (symbol, each->symbols) {
      if (strcasecmp(name, symbol->name) != 0) continue;
      if (spelling && !same_text(spelling, symbol->name)) return NULL;
      spelling = symbol->name;
    }
  return spelling ? find_exact_symbol(scope, spelling) : NULL;
}

const ExprSymbol *find_stride_symbol(Arena *arena, const ExprScope *scope, const char *name, int *axis) {
  size_t length = strlen(name);
  size_t suffix = strlen("_stride0");
  if (length <= suffix || strncasecmp(name + length - suffix, "_stride", suffix - 1) != 0) return NULL;
  *axis = name[length - 1] - '0';
  if (*axis < 0 || *axis >= TILECAST_MAX_RANK) return NULL;
  const ExprSymbol *symbol = find_expr_symbol(scope, arena_substring(arena, name, length - suffix));
  return symbol && symbol->kind == SYMBOL_TENSOR ? symbol : NULL;
}

Strings expr_visible_names(Arena *arena, const ExprScope *scope) {
  Strings names = {0};
  for (; scope; scope = scope->parent)
    FOR_EACH (symbol, scope->symbols)
      PUSH(arena, names, symbol->name);
  for (size_t i = 0; i < COUNT_OF(DEVICE_NAMES); i++)
    PUSH(arena, names, DEVICE_NAMES[i]);
  return names;
}

const ExprSymbol *named_symbol(const ExprScope *scope, const Expr *expression) {
  return expression->kind == EXPR_NAME ? find_expr_symbol(scope, expression->name) : NULL;
}

const ExprSymbol *argument_of(const Expr *expression, const ExprScope *scope) {
  while (expression->kind == EXPR_ITEM || is_call_of(expression, "chunk"))
    expression = expression->operands[0];
  const ExprSymbol *symbol = named_symbol(scope, expression);
  return symbol && (symbol->kind == SYMBOL_TENSOR || symbol->kind == SYMBOL_LIST) ? symbol : NULL;
}

// A loop's scope holds its variable alone, and is always innermost.
int loop_depth(const ExprScope *scope) {
  return scope && scope->symbols.count ? scope->symbols.items->loop_depth : 0;
}

const ExprScope *loop_scope(Job *job, const ExprScope *scope, const char *variable, const Expr *source) {
  // Definitions are folded where they are used, so a variable that hid a name would change their meaning.
  const ExprSymbol *hidden = find_exact_symbol(scope, variable);
  if (hidden && !hidden->loop_depth)
    fail(job, source->where, "the loop's variable '%s' hides another name; rename it", variable);
  ExprSymbol symbol = {variable, SYMBOL_DIMENSION, .loop_depth = loop_depth(scope) + 1};
  if (symbol.loop_depth > MOST_LOOP_DEPTH) fail(job, source->where, "loops nest more than %d deep", MOST_LOOP_DEPTH);
  const ExprSymbol *list = argument_of(source, scope);
  if (list) {
    symbol.kind = SYMBOL_TENSOR;
    symbol.index = list->index;
    symbol.element_bytes = list->element_bytes;
  }
  ExprScope *inner = NEW_WITH(job->arena, ExprScope, scope);
  PUSH(job->arena, inner->symbols, symbol);
  return inner;
}

const Expr *new_expr(Job *job, Expr node) {
  node.depth = node.weight = 1;
  for (int i = 0; i < node.operand_count; i++) {
    if (node.operands[i]->depth >= node.depth) node.depth = node.operands[i]->depth + 1;
    node.weight += node.operands[i]->weight;
  }
  if (node.depth > MOST_EXPR_DEPTH)
    fail(job, node.where, "the expression is nested more than %d deep", MOST_EXPR_DEPTH);
  if (node.weight > MOST_EXPR_WEIGHT) fail(job, node.where, "the expression has more than %d parts", MOST_EXPR_WEIGHT);
  return arena_copy(job->arena, &node, sizeof node);
}

const Expr *constant_expression(Job *job, Constant constant, Location where) {
  return new_expr(job, (Expr){EXPR_CONSTANT, where, constant});
}

const Expr *integer_expr(Job *job, int64_t value, Location where) {
  return constant_expression(job, integer_constant(value), where);
}

const Expr *name_expr(Job *job, const char *name, Location where) {
  return new_expr(job, (Expr){EXPR_NAME, where, .name = name});
}

const Expr *unary_expr(Job *job, Operation operation, const Expr *operand, Location where) {
  return new_expr(job, (Expr){EXPR_UNARY, where, .operation = operation, .operands = {operand}, .operand_count = 1});
}

const Expr *binary_expr(Job *job, Operation operation, const Expr *left, const Expr *right, Location where) {
  return new_expr(job,
                  (Expr){EXPR_BINARY, where, .operation = operation, .operands = {left, right}, .operand_count = 2});
}

const Expr *call_expr(Job *job, const char *name, const Expr *first, const Expr *second, Location where) {
  return new_expr(job,
                  (Expr){EXPR_CALL, where, .name = name, .operands = {first, second}, .operand_count = second ? 2 : 1});
}

bool is_call_of(const Expr *expression, const char *name) {
  return expression->kind == EXPR_CALL && same_text(expression->name, name);
}

bool is_integer_constant(const Expr *expression) {
  return expression->kind == EXPR_CONSTANT && constant_is_integer(expression->constant);
}

bool is_always(const Expr *folded, bool truth) {
  return folded->kind == EXPR_CONSTANT && constant_is_true(folded->constant) == truth;
}

Exprs split_conjunction(Arena *arena, const Expr *expression) {
  Exprs conjuncts = {0};
  if (expression->kind == EXPR_BINARY && expression->operation == OPERATOR_AND) {
    conjuncts = split_conjunction(arena, expression->operands[0]);
    PUSH_ALL(arena, conjuncts, split_conjunction(arena, expression->operands[1]));
  } else if (!is_always(expression, true)) {
    PUSH(arena, conjuncts, expression);
  }
  return conjuncts;
}
