// Finds what a call passes to each argument of its callee, and refuses what can never fit.
#include "build/calls.h"

#include "build/bundle/bundle.h"
#include "bundle/evaluate.h"
#include "support/text.h"

#include <inttypes.h>

// What one argument of the callee gets.
typedef struct {
  PassKind kind;
  Location where;
  const char *text;     // As the caller names it.
  uint32_t index;       // Of the caller's argument or workspace piece.
  const Expr *value;    // A folded number.
  Exprs shape, strides; // Of a piece.
} Passed;

typedef struct {
  Job *job;
  const CallSite *site;
  const Facts *facts;
  const BundleArgument *wanted; // The callee's.
  Passed passed;
} Pairing;

const Expr *same_name(Job *job, const CallSite *site, const char *name, const char *key) {
  const ExprSymbol *symbol = find_expr_symbol(site->scope, name);
  if (!FIND_NAMED(site->variant->workspace, name) && !(symbol && same_text(symbol->name, name))) return NULL;
  const Operator *callee = site->step->call->op;
  const IncludedName *included = find_unlisted_name(site->instance->kernel->op, name);
  if (included && !has_text(callee->files, included->file))
    fail(job, site->step->where,
         "'%s' comes from the included %s, and %s may mean something else by it; give its value under the call's '%s', "
         "as in {%s: %s} or {%s: none}",
         name, included->file, callee->name, key, name, name, name);
  return new_expr(job, (Expr){EXPR_NAME, site->step->where, .name = name});
}

// The caller's tensor, list or float that an expression names, or null.
static const ExprSymbol *named_argument(const CallSite *site, const Expr *value) {
  const ExprSymbol *symbol = value->kind == EXPR_NAME ? find_expr_symbol(site->scope, value->name) : NULL;
  if (!symbol) return NULL;
  return symbol->kind == SYMBOL_TENSOR || symbol->kind == SYMBOL_LIST || symbol->kind == SYMBOL_REAL ? symbol : NULL;
}

static Passed resolve_value(Job *job, const CallSite *site, const Expr *value) {
  value = taken_arm(job, value, site->scope);
  Passed passed = {PASS_NOTHING, value->where, expression_text(job->arena, value)};
  const WorkspacePiece *piece = value->kind == EXPR_NAME ? FIND_NAMED(site->variant->workspace, value->name) : NULL;
  if (piece) {
    passed.kind = PASS_PIECE;
    passed.index = (uint32_t)(piece - site->variant->workspace.items);
    passed.shape = piece->shape;
    return passed;
  }
  passed.value = named_argument(site, value) ? value : fold_expression(job, value, site->scope);
  const ExprSymbol *argument = named_argument(site, passed.value);
  bool is_constant = passed.value->kind == EXPR_CONSTANT;
  if (argument) {
    passed.kind = argument->presence == TILECAST_UNUSED ? PASS_NOTHING : PASS_ARGUMENT;
    passed.index = argument->index;
  } else if (is_constant && passed.value->constant.kind == CONSTANT_FLOAT) {
    passed.kind = PASS_REAL;
  } else if (!is_constant || passed.value->constant.kind != CONSTANT_NONE) {
    passed.kind = PASS_INTEGER;
  }
  return passed;
}

// An argument that the callee's constants exclude gets nothing, so that one call serves all their values.
static Passed find_passed(Job *job, const CallSite *site, const BundleArgument *wanted) {
  Passed nothing = {PASS_NOTHING, site->step->where};
  if (wanted->presence == TILECAST_UNUSED) return nothing;
  const CallValue *given = FIND_NAMED(site->step->call->values, wanted->name);
  const Expr *value = given ? given->value : same_name(job, site, wanted->name, "args");
  if (!value) return nothing;
  Passed passed = resolve_value(job, site, value);
  if (!given || !given->is_view) return passed;
  if (passed.kind != PASS_PIECE)
    fail(job, passed.where, "only a workspace piece can be given a shape, and '%s' is none", passed.text);
  passed.shape = given->shape;
  passed.strides = given->strides;
  return passed;
}

static const BundleArgument *own_argument(const Pairing *pairing) {
  return &pairing->site->instance->signature.arguments.items[pairing->passed.index];
}

static tilecast_kind passed_kind(const Pairing *pairing) {
  switch (pairing->passed.kind) {
  case PASS_ARGUMENT: return own_argument(pairing)->kind;
  case PASS_PIECE: return TILECAST_TENSOR;
  case PASS_INTEGER: return TILECAST_INTEGER;
  case PASS_REAL: return TILECAST_REAL;
  default: return TILECAST_ABSENT;
  }
}

// Of a tensor or a list. It has no bits if only a call can tell.
static tilecast_dtype passed_dtype(const Pairing *pairing) {
  const CallSite *site = pairing->site;
  if (pairing->passed.kind == PASS_PIECE) {
    const WorkspacePiece *piece = &site->variant->workspace.items[pairing->passed.index];
    return runtime_dtype(evaluate_dtype(pairing->job, piece->dtype, site->scope));
  }
  const BundleArgument *own = own_argument(pairing);
  return own->dtype_rule == DTYPE_RULE_FIXED ? own->dtype : (tilecast_dtype){0};
}

static bool passes_tensors(const Pairing *pairing) {
  return passed_kind(pairing) == TILECAST_TENSOR || passed_kind(pairing) == TILECAST_LIST;
}

static bool has_wrong_dtype(const Pairing *pairing) {
  return passes_tensors(pairing) && pairing->wanted->dtype_rule == DTYPE_RULE_FIXED &&
         !same_dtype(passed_dtype(pairing), pairing->wanted->dtype);
}

bool passes_right_dtypes(Job *job, const CallSite *site, const Instance *callee) {
  FOR_EACH (wanted, callee->signature.arguments) {
    if (has_wrong_dtype(&(Pairing){job, site, NULL, wanted, find_passed(job, site, wanted)})) return false;
  }
  return true;
}

// The rank of the passed tensor, or -1 if only a call can tell.
static int passed_rank(const Pairing *pairing) {
  if (pairing->passed.kind == PASS_PIECE) return (int)pairing->passed.shape.count;
  return own_argument(pairing)->any_rank ? -1 : (int)own_argument(pairing)->axes.count;
}

static Range passed_size(const Pairing *pairing, size_t axis) {
  const Passed *passed = &pairing->passed;
  if (passed->kind == PASS_PIECE)
    return range_of(pairing->facts, fold_expression(pairing->job, passed->shape.items[axis], pairing->site->scope));
  if (own_argument(pairing)->axes.items[axis].kind == AXIS_FREE) return ANY_SIZE;
  return range_of(pairing->facts, size_expression(pairing->facts, passed->index, axis));
}

static tilecast_presence passed_presence(const Pairing *pairing) {
  if (pairing->passed.kind == PASS_NOTHING) return TILECAST_UNUSED;
  if (pairing->passed.kind != PASS_ARGUMENT || !passes_tensors(pairing)) return TILECAST_REQUIRED;
  return pairing->facts->tensors[pairing->passed.index].presence;
}

static _Noreturn void refuse_misfit(const Pairing *pairing, const char *wanted, const char *found) {
  fail(pairing->job, pairing->passed.where, "'%s' of %s %s, but '%s' %s", pairing->wanted->name,
       pairing->site->step->call->op->name, wanted, pairing->passed.text, found);
}

static void check_shape(const Pairing *pairing) {
  Arena *arena = pairing->job->arena;
  const BundleArgument *wanted = pairing->wanted;
  int rank = passed_rank(pairing);
  int wanted_rank = (int)wanted->axes.count;
  bool has_split_rows = wanted->strides == STRIDES_SPLIT_ROWS && rank > wanted_rank;
  if (rank < 0 || wanted->any_rank || has_split_rows) return;
  if (rank != wanted_rank)
    refuse_misfit(pairing, arena_format(arena, "has rank %d", wanted_rank), arena_format(arena, "has rank %d", rank));
  for (size_t axis = 0; axis < wanted->axes.count; axis++) {
    const Program *size = &wanted->axes.items[axis].size;
    Range found = passed_size(pairing, axis);
    if (is_literal(size) && is_exact(found) && found.lowest != literal_of(size))
      refuse_misfit(pairing, arena_format(arena, "has size %s along axis %zu", size->text, axis),
                    arena_format(arena, "has size %" PRId64, found.lowest));
  }
}

static void check_fit(const Pairing *pairing) {
  static const char *const KINDS[] = {[TILECAST_TENSOR] = "is a tensor",
                                      [TILECAST_LIST] = "is a list",
                                      [TILECAST_INTEGER] = "is an integer",
                                      [TILECAST_REAL] = "is a float"};
  Arena *arena = pairing->job->arena;
  const BundleArgument *wanted = pairing->wanted;
  tilecast_kind kind = passed_kind(pairing);
  if (kind == TILECAST_ABSENT && wanted->presence == TILECAST_REQUIRED)
    fail(pairing->job, pairing->passed.where, "this call of %s needs a value for '%s' under 'args'",
         pairing->site->step->call->op->name, wanted->name);
  if (kind == TILECAST_ABSENT) return;
  bool is_widened = kind == TILECAST_INTEGER && wanted->kind == TILECAST_REAL;
  if (kind != wanted->kind && !is_widened) refuse_misfit(pairing, KINDS[wanted->kind], KINDS[kind]);
  if (!passes_tensors(pairing)) return;

  if (wanted->presence == TILECAST_REQUIRED && passed_presence(pairing) != TILECAST_REQUIRED)
    refuse_misfit(pairing, "is required", "may be absent; test present() in the call's 'when' or in the guard");
  if (wanted->role != TILECAST_IN && pairing->passed.kind == PASS_ARGUMENT &&
      own_argument(pairing)->role == TILECAST_IN)
    refuse_misfit(pairing, "is written", "is an input");
  if (has_wrong_dtype(pairing)) {
    const char *found = tilecast_dtype_name(passed_dtype(pairing));
    refuse_misfit(pairing, arena_format(arena, "is %s", tilecast_dtype_name(wanted->dtype)),
                  found ? arena_format(arena, "is %s", found) : "may have any dtype");
  }
  check_shape(pairing);
}

static BundlePass compile_pass(const Pairing *pairing) {
  Job *job = pairing->job;
  const Passed *passed = &pairing->passed;
  const ExprScope *scope = pairing->site->scope;
  BundlePass pass = {passed->kind, passed->index};
  if (passed->kind == PASS_INTEGER) pass.value = compile_expression(job, passed->value, scope);
  if (passed->kind == PASS_REAL) pass.real = passed->value->constant.real;
  if (passed->kind == PASS_PIECE) pass.dtype = passed_dtype(pairing);
  FOR_EACH (size, passed->shape)
    PUSH(job->arena, pass.shape, compile_expression(job, *size, scope));
  FOR_EACH (stride, passed->strides)
    PUSH(job->arena, pass.strides, compile_expression(job, *stride, scope));
  return pass;
}

static void inherit_layout(const Pairing *pairing, TensorFacts *known) {
  const Passed *passed = &pairing->passed;
  if (passed->kind == PASS_PIECE) {
    known->contiguous |= !passed->strides.count;
    return;
  }
  TensorFacts own = pairing->facts->tensors[passed->index];
  known->contiguous |= own.contiguous;
  if (own.alignment) known->alignment = common_multiple(known->alignment, own.alignment);
}

// With `tokens <= 64` in the caller's guard and its [tokens, 8] passed as [rows, width], rows <= 64 and width == 8.
static void inherit_facts(const Pairing *pairing, Facts *callee, uint32_t index) {
  Job *job = pairing->job;
  const BundleArgument *wanted = pairing->wanted;
  if (wanted->presence == TILECAST_UNUSED) return;
  if (wanted->kind == TILECAST_INTEGER && pairing->passed.kind == PASS_INTEGER)
    assume_range(callee, parse_expression(job, wanted->name, pairing->passed.where),
                 range_of(pairing->facts, pairing->passed.value));
  if (wanted->kind != TILECAST_TENSOR) return;

  tilecast_presence presence = passed_presence(pairing);
  if (presence != TILECAST_OPTIONAL) {
    const char *test =
        arena_format(job->arena, "%spresent(%s)", presence == TILECAST_UNUSED ? "not " : "", wanted->name);
    const Expr *condition = parse_expression(job, test, pairing->passed.where);
    assume(callee, fold_expression(job, condition, &callee->instance->scope));
  }
  if (presence == TILECAST_UNUSED || wanted->any_rank || passed_rank(pairing) != (int)wanted->axes.count) return;
  inherit_layout(pairing, &callee->tensors[index]);
  for (size_t axis = 0; presence == TILECAST_REQUIRED && axis < wanted->axes.count; axis++)
    assume_range(callee, size_expression(callee, index, axis), passed_size(pairing, axis));
}

void pass_arguments(Job *job, const CallSite *site, const Facts *facts, const PlannedKernel *callee,
                    BundleLaunch *packed) {
  Instance *instance = callee->instances.items[0];
  Facts inherited = copy_facts(job, instance->facts);
  for (uint32_t i = 0; i < instance->signature.arguments.count; i++) {
    const BundleArgument *wanted = &instance->signature.arguments.items[i];
    Pairing pairing = {job, site, facts, wanted, find_passed(job, site, wanted)};
    check_fit(&pairing);
    PUSH(job->arena, packed->passes, compile_pass(&pairing));
    inherit_facts(&pairing, &inherited, i);
  }
  // A callee that dispatches serves other calls too, and must stay the code that was tuned.
  if (callee->callee_kind == CALLEE_PINNED) instance->facts = arena_copy(job->arena, &inherited, sizeof inherited);
}
