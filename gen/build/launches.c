// Lowers a candidate: its guard, workspace and grids become programs, and its launches requests to the compiler.
#include "build/bindings.h"
#include "build/bundle/bundle.h"
#include "build/calls.h"
#include "build/views.h"
#include "support/text.h"

#include <ctype.h>
#include <inttypes.h>

enum { WARP_THREADS = 32, DEFAULT_WARPS = 4 };

typedef struct {
  Job *job;
  Plan *plan;
  const Instance *instance;
  const Candidate *candidate;
  const ExprScope *scope;
  Facts facts;
  Lowered *lowered;
} Lowering;

static int bounded_setting(const Lowering *lowering, const Expr *expression, const char *key, int lowest, int highest,
                           int otherwise) {
  if (!expression) return otherwise;
  int64_t value = evaluate_integer(lowering->job, expression, lowering->scope);
  if (value < lowest || value > highest)
    fail(lowering->job, expression->where, "%s must be from %d to %d, not %" PRId64, key, lowest, highest, value);
  return (int)value;
}

static CompileRequest start_request(const Lowering *lowering, const Launch *launch) {
  const BuildOptions *options = &lowering->plan->options;
  CompileRequest request = {launch->path, launch->function, launch->where, .target = lowering->candidate->target};
  PUSH(lowering->job->arena, request.import_folders, lowering->plan->spec->templates);
  request.import_aliases = lowering->instance->kernel->op->aliases;
  request.num_warps = bounded_setting(lowering, launch->num_warps, "num_warps", 1, 32, DEFAULT_WARPS);
  request.num_stages = bounded_setting(lowering, launch->num_stages, "num_stages", 0, 32, 0);
  request.cluster = bounded_setting(lowering, launch->cluster, "cluster", 1, TARGET_MAX_CLUSTER, 1);
  request.min_blocks = bounded_setting(lowering, launch->min_blocks, "min_blocks", 0, 32, 0);
  request.max_registers = bounded_setting(lowering, launch->max_registers, "max_registers", 0, 255, 0);
  request.dependent = asks_dependent(lowering->job, launch, lowering->scope) &&
                      target_supports(request.target, FEATURE_DEPENDENT_LAUNCH);
  request.fuse = evaluate_condition(lowering->job, launch->fuse, lowering->scope, false);
  request.keep_ir = options->emit_ir;
  request.keep_passes = options->emit_passes;
  request.keep_llvm = options->emit_llvm;
  request.keep_remarks = options->remarks;
  return request;
}

// Adds the launch's own settings, under those names that the operator has not taken.
static const ExprScope *launch_scope(const Lowering *lowering, const CompileRequest *request, int64_t chunk) {
  const Setting settings[] = {{"num_warps", integer_constant(request->num_warps)},
                              {"num_stages", integer_constant(request->num_stages)},
                              {"cluster", integer_constant(request->cluster)},
                              {"chunk", integer_constant(chunk)}};
  ExprScope *scope = NEW_WITH(lowering->job->arena, ExprScope, lowering->scope);
  for (size_t i = 0; i < COUNT_OF(settings); i++)
    if (settings[i].value.integer && !find_expr_symbol(lowering->scope, settings[i].name))
      define_constant(lowering->job->arena, scope, settings[i].name, settings[i].value);
  return scope;
}

// "route.dtype-bf16.fast.warps-4.select.sm_90a", which is safe as a file's name.
static const char *compilation_title(const Lowering *lowering, const Launch *launch) {
  enum { LONGEST_TITLE = 200 };
  const Candidate *candidate = lowering->candidate;
  const char *parts[] = {lowering->instance->kernel->name, lowering->instance->signature.label,
                         candidate->variant->name, candidate->settings_text, launch->function};
  Text title = {lowering->job->arena};
  for (size_t i = 0; i < COUNT_OF(parts); i++) {
    for (const char *each = parts[i]; *each && title.size < LONGEST_TITLE; each++) {
      if (isalnum((unsigned char)*each) || *each == '_')
        text_write(&title, each, 1);
      else if (*each != ' ')
        text_append(&title, *each == ',' ? "." : "-");
    }
    if (*parts[i]) text_append(&title, ".");
  }
  text_append(&title, candidate->target->name);
  return title.data;
}

static uint32_t list_argument(const Lowering *lowering, const Expr *list) {
  const ExprSymbol *symbol = named_symbol(lowering->scope, list);
  if (!symbol || symbol->kind != SYMBOL_LIST) fail(lowering->job, list->where, "expected the name of a list argument");
  return symbol->index;
}

static void request_launch(Lowering *lowering, const Launch *launch, const CompileRequest *request,
                           LoweredLaunch *lowered) {
  Compilation *compilation = request_compilation(lowering->job, lowering->plan, request, lowered->available.count);
  if (!compilation->title) compilation->title = compilation_title(lowering, launch);
  compilation->required |= !lowering->candidate->may_fail && !is_implied(lowering->plan, request->target);
  lowered->compilation = compilation;
  lowered->provisional = !compilation->done;
}

// The condition that breaks what the compiled code assumes of its tensors, or null. Workspace overlaps nothing.
static const Expr *overlap_condition(const Lowering *lowering, const LoweredLaunch *lowered, Location where) {
  Job *job = lowering->job;
  const Argument *arguments = lowering->instance->arguments.items;
  const Expr *any = NULL;
  FOR_EACH (pair, lowered->compilation->result.disjoint) {
    BundleParameter read = lowered->available.items[pair->read], written = lowered->available.items[pair->written];
    if (read.kind != written.kind) continue;
    if (read.kind == PARAMETER_WORKSPACE && read.index == written.index) return parse_expression(job, "true", where);
    if (read.kind == PARAMETER_WORKSPACE) continue;
    const char *text =
        arena_format(job->arena, "overlaps(%s, %s)", arguments[read.index].name, arguments[written.index].name);
    any = combine(job, OPERATOR_OR, any, parse_expression(job, text, where));
  }
  return any;
}

static void extend_guard(Lowering *lowering, const Expr *condition, const ExprScope *scope) {
  Job *job = lowering->job;
  BundleVariant *packed = &lowering->lowered->packed;
  Program program = compile_expression(job, condition, scope);
  FOR_EACH (earlier, packed->conditions)
    if (same_text(earlier->text, program.text)) return;
  PUSH(job->arena, packed->conditions, program);
  packed->guard = conditions_text(job->arena, packed);
}

// What the launch's views demand joins the variant's guard, for the calls in which the launch is made.
static void guard_views(Lowering *lowering, const StepSite *site, const Expr *condition, Facts *facts) {
  Job *job = lowering->job;
  const Expr *skipped = condition ? unary_expr(job, OPERATOR_NOT, condition, condition->where) : NULL;
  Exprs demands = view_conditions(job, site);
  FOR_EACH (demand, demands) {
    extend_guard(lowering, combine(job, OPERATOR_OR, skipped, *demand), site->scope);
    assume(facts, *demand);
  }
}

static void add_launch(Lowering *lowering, StepSite site, Facts *facts, const Expr *condition, LoweredLaunch lowered) {
  Job *job = lowering->job;
  const Launch *launch = site.step;
  CompileRequest request = start_request(lowering, launch);
  site.scope = launch_scope(lowering, &request, site.chunk);
  lowered.packed.threads = (uint32_t)request.num_warps * WARP_THREADS;
  lowered.packed.cluster = (uint32_t)request.cluster;
  lowered.packed.dependent = request.dependent;
  if (launch->list) lowered.packed.list = list_argument(lowering, launch->list);
  for (size_t i = 0; i < COUNT_OF(launch->grid) && launch->grid[i]; i++)
    lowered.packed.grid[i] = compile_expression(job, launch->grid[i], site.scope);
  guard_views(lowering, &site, condition, facts);
  bind_parameters(job, lowering->plan, &site, &request, &lowered);
  request_launch(lowering, launch, &request, &lowered);

  // Code that assumes tensors apart gets a twin that does not, for the calls in which they overlap.
  const Expr *overlap = overlap_condition(lowering, &lowered, launch->where);
  if (overlap) {
    LoweredLaunch twin = lowered;
    request.may_overlap = true;
    request_launch(lowering, launch, &request, &twin);
    twin.packed.condition = compile_expression(job, combine(job, OPERATOR_AND, condition, overlap), site.scope);
    PUSH(job->arena, lowering->lowered->launches, twin);
    const Expr *apart = combine(job, OPERATOR_EQUAL, overlap, parse_expression(job, "false", launch->where));
    lowered.packed.condition = compile_expression(job, combine(job, OPERATOR_AND, condition, apart), site.scope);
  }
  PUSH(job->arena, lowering->lowered->launches, lowered);
}

static void add_call(Lowering *lowering, const StepSite *site, LoweredLaunch lowered) {
  lowered.packed.is_call = true;
  FOR_EACH (call, lowering->candidate->calls)
    if (call->step == site->step) lowered.callee = call->callee;
  pass_arguments(lowering->job, site, lowered.callee, &lowered.packed);
  PUSH(lowering->job->arena, lowering->lowered->launches, lowered);
}

// `condition` may be null.
static void add_step(Lowering *lowering, const Launch *step, const Expr *condition, int chunk) {
  Job *job = lowering->job;
  Facts facts = copy_facts(job, &lowering->facts);
  LoweredLaunch lowered = {{.list_capacity = (uint32_t)chunk}};
  if (condition) condition = fold_expression(job, condition, lowering->scope);
  if (condition && is_always(condition, true)) condition = NULL;
  if (condition) {
    lowered.packed.condition = compile_expression(job, condition, lowering->scope);
    assume(&facts, condition);
  }
  StepSite site = {lowering->candidate->variant, step, lowering->scope, &facts, chunk};
  if (step->call)
    add_call(lowering, &site, lowered);
  else
    add_launch(lowering, site, &facts, condition, lowered);
}

// Each chunk size is a launch of its own, for the lists that it is the first to hold. The last takes all longer ones.
static void add_chunked_launches(Lowering *lowering, const Launch *launch) {
  Job *job = lowering->job;
  list_argument(lowering, launch->list);
  const Expr *length = call_expr(job, "len", launch->list, NULL, launch->list->where);
  int previous = 0;
  for (size_t i = 0; i < launch->chunks.count; i++) {
    const Expr *size = launch->chunks.items[i], *condition = launch->when;
    int chunk =
        bounded_setting(lowering, size, i ? "the next chunk size" : "chunk", previous + 1, MOST_PARAMETER_BYTES, 0);
    if (i)
      condition =
          combine(job, OPERATOR_AND, combine(job, OPERATOR_GREATER, length, launch->chunks.items[i - 1]), condition);
    if (i + 1 < launch->chunks.count)
      condition = combine(job, OPERATOR_AND, combine(job, OPERATOR_LESS_EQUAL, length, size), condition);
    add_step(lowering, launch, condition, chunk);
    previous = chunk;
  }
}

static BundlePiece lower_piece(const Lowering *lowering, const WorkspacePiece *piece) {
  Job *job = lowering->job;
  const Expr *elements = product_of(job, piece->shape, 0, piece->where);
  int element_bytes = dtype_bytes(evaluate_dtype(job, piece->dtype, lowering->scope));
  const Expr *bytes = combine(job, OPERATOR_MULTIPLY, elements, integer_expr(job, element_bytes, piece->where));
  return (BundlePiece){piece->name, compile_expression(job, bytes, lowering->scope)};
}

static const char *guard_text(Arena *arena, const Candidate *candidate) {
  const char *own = candidate->variant->guard_text;
  if (!candidate->extra_guard) return own;
  const char *extra = expression_text(arena, candidate->extra_guard);
  return own ? arena_format(arena, "(%s) and (%s)", extra, own) : extra;
}

static void lower_guard(Lowering *lowering) {
  Job *job = lowering->job;
  const Expr *own = lowering->candidate->variant->guard;
  const Expr *guard = combine(job, OPERATOR_AND, lowering->candidate->extra_guard, own);
  if (!guard) return;
  guard = fold_expression(job, guard, lowering->scope);
  Exprs conditions = split_conjunction(job->arena, guard);
  BundleVariant *packed = &lowering->lowered->packed;
  FOR_EACH (condition, conditions)
    PUSH(job->arena, packed->conditions, compile_expression(job, *condition, lowering->scope));
  packed->guard = guard_text(job->arena, lowering->candidate);
  if (own) assume(&lowering->facts, fold_expression(job, own, lowering->scope));
}

Lowered *lower_candidate(Job *job, Plan *plan, const Instance *instance, const Candidate *candidate) {
  const Variant *variant = candidate->variant;
  Lowering lowering = {job,
                       plan,
                       instance,
                       candidate,
                       candidate_scope(job, instance, candidate),
                       copy_facts(job, instance->facts),
                       NEW(job->arena, Lowered)};
  BundleVariant *packed = &lowering.lowered->packed;
  *packed = (BundleVariant){.settings = candidate->settings_text, .reference = variant->reference};
  lower_guard(&lowering);
  FOR_EACH (piece, variant->workspace)
    PUSH(job->arena, packed->workspace, lower_piece(&lowering, piece));
  FOR_EACH (step, variant->launches) {
    if (is_never_taken(job, step, lowering.scope)) continue;
    if (step->list)
      add_chunked_launches(&lowering, step);
    else
      add_step(&lowering, step, step->when, 0);
  }
  return lowering.lowered;
}
