// Finds what a call passes to each argument of its callee, and refuses what can never fit.
#include "build/calls.h"

#include "build/bundle/bundle.h"
#include "bundle/evaluate.h"
#include "support/text.h"

#include <inttypes.h>

// What one argument of the callee gets.
typedef struct {
  Job *job;
  const StepSite *site;
  const BundleArgument *wanted; // The callee's.
  Location where;
  const char *text; // As the caller names it.

  PassKind pass;
  uint32_t index;       // Of the caller's argument or workspace piece.
  const Expr *value;    // A folded number.
  Exprs shape, strides; // Of a piece.

  // As the callee will see it. The dtype has no bits, and the rank is -1, if only a call can tell.
  tilecast_kind kind;
  TensorFacts facts;
  tilecast_dtype dtype;
  int rank;
  bool is_input;
} Passed;

const Expr *same_name(Job *job, const StepSite *site, const char *name, const char *key) {
  if (!FIND_NAMED(site->variant->workspace, name) && !find_exact_symbol(site->scope, name)) return NULL;
  const Operator *callee = site->step->call->op;
  const char *file = private_file(site->facts->instance->kernel->op, name);
  if (file && !has_text(callee->files, file))
    fail(job, site->step->where,
         "'%s' comes from the included %s, and %s may mean something else by it; give its value under the call's '%s', "
         "as in {%s: %s} or {%s: none}",
         name, file, callee->name, key, name, name, name);
  return name_expr(job, name, site->step->where);
}

// The caller's tensor, list or float that an expression names, or null.
static const ExprSymbol *named_argument(const StepSite *site, const Expr *value) {
  const ExprSymbol *symbol = named_symbol(site->scope, value);
  if (!symbol) return NULL;
  return symbol->kind == SYMBOL_TENSOR || symbol->kind == SYMBOL_LIST || symbol->kind == SYMBOL_REAL ? symbol : NULL;
}

// `view` may be null.
static void pass_piece(Passed *passed, const WorkspacePiece *piece, const LaunchValue *view) {
  const StepSite *site = passed->site;
  passed->pass = PASS_PIECE;
  passed->index = (uint32_t)(piece - site->variant->workspace.items);
  passed->shape = view ? view->shape : piece->shape;
  if (view) passed->strides = view->strides;
  passed->kind = TILECAST_TENSOR;
  passed->facts = (TensorFacts){TILECAST_REQUIRED, .contiguous = !passed->strides.count};
  passed->dtype = runtime_dtype(evaluate_dtype(passed->job, piece->dtype, site->scope));
  passed->rank = (int)passed->shape.count;
}

static void pass_own_argument(Passed *passed, uint32_t index) {
  const Facts *facts = passed->site->facts;
  const BundleArgument *own = &facts->instance->signature.arguments.items[index];
  if (own->presence == TILECAST_UNUSED) return;
  passed->pass = PASS_ARGUMENT;
  passed->index = index;
  passed->kind = own->kind;
  passed->facts = facts->tensors[index];
  if (own->dtype_rule == DTYPE_RULE_FIXED) passed->dtype = own->dtype;
  passed->rank = own->any_rank ? -1 : (int)own->axes.count;
  passed->is_input = own->role == TILECAST_IN;
}

static void pass_number(Passed *passed, const Expr *folded) {
  ConstantKind kind = folded->kind == EXPR_CONSTANT ? folded->constant.kind : CONSTANT_INTEGER;
  if (kind == CONSTANT_NONE) return;
  passed->pass = kind == CONSTANT_FLOAT ? PASS_REAL : PASS_INTEGER;
  passed->kind = kind == CONSTANT_FLOAT ? TILECAST_REAL : TILECAST_INTEGER;
  passed->value = folded;
}

// An argument that the callee's constants exclude gets nothing, so that one call serves all their values.
static Passed find_passed(Job *job, const StepSite *site, const BundleArgument *wanted) {
  Passed passed = {job, site, wanted, site->step->where, .facts = {TILECAST_UNUSED}};
  if (wanted->presence == TILECAST_UNUSED) return passed;
  const LaunchValue *given = FIND_NAMED(site->step->values, wanted->name);
  const Expr *value = given ? given->value : same_name(job, site, wanted->name, "args");
  if (!value) return passed;
  value = taken_arm(job, value, site->scope);
  passed.where = value->where;
  passed.text = expression_text(job->arena, value);

  const LaunchValue *view = given && given->is_view ? given : NULL;
  const WorkspacePiece *piece = value->kind == EXPR_NAME ? FIND_NAMED(site->variant->workspace, value->name) : NULL;
  const ExprSymbol *argument = named_argument(site, value);
  if (piece)
    pass_piece(&passed, piece, view);
  else if (view)
    fail(job, passed.where, "only a workspace piece can be given a shape, and '%s' is none", passed.text);
  else if (argument)
    pass_own_argument(&passed, argument->index);
  else
    pass_number(&passed, fold_expression(job, value, site->scope));
  return passed;
}

static bool has_wrong_dtype(const Passed *passed) {
  bool is_tensor = passed->kind == TILECAST_TENSOR || passed->kind == TILECAST_LIST;
  return is_tensor && passed->wanted->dtype_rule == DTYPE_RULE_FIXED &&
         !same_dtype(passed->dtype, passed->wanted->dtype);
}

bool passes_right_dtypes(Job *job, const StepSite *site, const Instance *callee) {
  FOR_EACH (wanted, callee->signature.arguments) {
    Passed passed = find_passed(job, site, wanted);
    if (has_wrong_dtype(&passed)) return false;
  }
  return true;
}

static Range passed_size(const Passed *passed, size_t axis) {
  const Facts *facts = passed->site->facts;
  if (passed->pass == PASS_PIECE)
    return range_of(facts, fold_expression(passed->job, passed->shape.items[axis], passed->site->scope));
  bool is_free = !facts->instance->arguments.items[passed->index].shape.items[axis];
  return is_free ? ANY_SIZE : range_of(facts, size_expression(facts, passed->index, axis));
}

static _Noreturn void refuse_misfit(const Passed *passed, const char *wanted, const char *found) {
  fail(passed->job, passed->where, "'%s' of %s %s, but '%s' %s", passed->wanted->name,
       passed->site->step->call->op->name, wanted, passed->text, found);
}

static void check_shape(const Passed *passed) {
  Arena *arena = passed->job->arena;
  const BundleArgument *wanted = passed->wanted;
  int rank = passed->rank;
  int wanted_rank = (int)wanted->axes.count;
  bool has_split_rows = wanted->strides == STRIDES_SPLIT_ROWS && rank > wanted_rank;
  if (rank < 0 || wanted->any_rank || has_split_rows) return;
  if (rank != wanted_rank)
    refuse_misfit(passed, arena_format(arena, "has rank %d", wanted_rank), arena_format(arena, "has rank %d", rank));
  for (size_t axis = 0; axis < wanted->axes.count; axis++) {
    const Program *size = &wanted->axes.items[axis].size;
    Range found = passed_size(passed, axis);
    if (is_literal(size) && is_exact(found) && found.lowest != literal_of(size))
      refuse_misfit(passed, arena_format(arena, "has size %s along axis %zu", size->text, axis),
                    arena_format(arena, "has size %" PRId64, found.lowest));
  }
}

static void check_fit(const Passed *passed) {
  static const char *const KINDS[] = {[TILECAST_TENSOR] = "is a tensor",
                                      [TILECAST_LIST] = "is a list",
                                      [TILECAST_INTEGER] = "is an integer",
                                      [TILECAST_REAL] = "is a float"};
  Arena *arena = passed->job->arena;
  const BundleArgument *wanted = passed->wanted;
  tilecast_kind kind = passed->kind;
  if (kind == TILECAST_ABSENT && wanted->presence == TILECAST_REQUIRED)
    fail(passed->job, passed->where, "this call of %s needs a value for '%s' under 'args'",
         passed->site->step->call->op->name, wanted->name);
  if (kind == TILECAST_ABSENT) return;
  bool is_widened = kind == TILECAST_INTEGER && wanted->kind == TILECAST_REAL;
  if (kind != wanted->kind && !is_widened) refuse_misfit(passed, KINDS[wanted->kind], KINDS[kind]);
  if (is_scalar_kind(kind)) return;

  if (wanted->presence == TILECAST_REQUIRED && passed->facts.presence != TILECAST_REQUIRED)
    refuse_misfit(passed, "is required", "may be absent; test present() in the call's 'when' or in the guard");
  if (wanted->role != TILECAST_IN && passed->is_input) refuse_misfit(passed, "is written", "is an input");
  if (has_wrong_dtype(passed)) {
    const char *found = tilecast_dtype_name(passed->dtype);
    refuse_misfit(passed, arena_format(arena, "is %s", tilecast_dtype_name(wanted->dtype)),
                  found ? arena_format(arena, "is %s", found) : "may have any dtype");
  }
  check_shape(passed);
}

static BundlePass compile_pass(const Passed *passed) {
  Job *job = passed->job;
  const ExprScope *scope = passed->site->scope;
  BundlePass pass = {passed->pass, passed->index};
  if (pass.kind == PASS_INTEGER) pass.value = compile_expression(job, passed->value, scope);
  if (pass.kind == PASS_REAL) pass.real = passed->value->constant.real;
  if (pass.kind == PASS_PIECE) pass.dtype = passed->dtype;
  FOR_EACH (size, passed->shape)
    PUSH(job->arena, pass.shape, compile_expression(job, *size, scope));
  FOR_EACH (stride, passed->strides)
    PUSH(job->arena, pass.strides, compile_expression(job, *stride, scope));
  return pass;
}

// With `tokens <= 64` in the caller's guard and its [tokens, 8] passed as [rows, width], rows <= 64 and width == 8.
static void inherit_facts(const Passed *passed, Facts *callee, uint32_t index) {
  Job *job = passed->job;
  const BundleArgument *wanted = passed->wanted;
  if (wanted->presence == TILECAST_UNUSED) return;
  if (wanted->kind == TILECAST_INTEGER && passed->pass == PASS_INTEGER)
    assume_range(callee, name_expr(job, wanted->name, passed->where), range_of(passed->site->facts, passed->value));
  if (wanted->kind != TILECAST_TENSOR) return;

  tilecast_presence presence = passed->facts.presence;
  if (presence != TILECAST_OPTIONAL) {
    const Expr *present = tensor_call(callee, "present", index, -1);
    assume(callee, presence == TILECAST_UNUSED ? unary_expr(job, OPERATOR_NOT, present, passed->where) : present);
  }
  if (presence == TILECAST_UNUSED || wanted->any_rank || passed->rank != (int)wanted->axes.count) return;
  TensorFacts *known = &callee->tensors[index];
  known->contiguous |= passed->facts.contiguous;
  if (passed->facts.alignment) known->alignment = common_multiple(known->alignment, passed->facts.alignment);
  for (size_t axis = 0; presence == TILECAST_REQUIRED && axis < wanted->axes.count; axis++)
    assume_range(callee, size_expression(callee, index, axis), passed_size(passed, axis));
}

void pass_arguments(Job *job, const StepSite *site, const PlannedKernel *callee, BundleLaunch *packed) {
  Instance *instance = callee->instances.items[0];
  Facts inherited = copy_facts(job, instance->facts);
  for (uint32_t i = 0; i < instance->signature.arguments.count; i++) {
    Passed passed = find_passed(job, site, &instance->signature.arguments.items[i]);
    check_fit(&passed);
    PUSH(job->arena, packed->passes, compile_pass(&passed));
    inherit_facts(&passed, &inherited, i);
  }
  // A callee that dispatches serves other calls too, and must stay the code that was tuned.
  if (callee->callee_kind == CALLEE_PINNED) instance->facts = arena_copy(job->arena, &inherited, sizeof inherited);
}
