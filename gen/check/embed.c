// Adds the examples' metadata and hidden kernels to a plan.
#include "check/embed.h"

#include "build/stages.h"
#include "runner/example.h"
#include "runner/session.h"
#include "support/file.h"
#include "support/text.h"

typedef struct {
  const Expr *expression;
  const ExprScope *scope;
} Folding;

static void fold_definition(Job *job, void *data) {
  Folding *folding = data;
  folding->expression = fold_expression(job, folding->expression, folding->scope);
}

// The constants, and the definitions that fold to one. Some fold only inside a variant or a loop over a list.
static ExprScope known_constants(Job *job, const Instance *instance) {
  ExprScope constants = {0};
  FOR_EACH (symbol, instance->scope.symbols) {
    Folding folding = {name_expr(job, symbol->name, NOWHERE), &instance->scope};
    bool may_fold = symbol->kind == SYMBOL_CONSTANT || symbol->kind == SYMBOL_DEFINITION;
    if (may_fold && job_try(job, fold_definition, &folding) && folding.expression->kind == EXPR_CONSTANT)
      define_constant(job->arena, &constants, symbol->name, folding.expression->constant);
  }
  return constants;
}

Subject *subject_of_instance(Job *job, const PlannedKernel *kernel, size_t specialisation) {
  const Instance *instance = kernel->instances.items[specialisation];
  const Operator *op = kernel->spec->op;
  Subject *subject = NEW_WITH(job->arena, Subject, kernel->spec->name, specialisation, &instance->signature,
                              known_constants(job, instance), op->examples, op->compare, kernel->spec->shapes);
  subject->op = kernel->spec->op_name;
  subject->folder = path_folder(job->arena, kernel->spec->where.source->path);
  subject->reference = op->python_reference;
  subject->declaration = op;
  read_examples(job, subject);
  return subject;
}

// Works out each case at its first shape. An operator without examples, or without its recordings, still builds.
static void validate_cases(Job *scratch, void *data) {
  const Subject *subject = data;
  FOR_EACH (example_case, subject->cases) {
    if (example_case->recorded) continue;
    Example *example =
        example_of_case(scratch, subject, example_case, example_case->shapes.items[0], (Placement){0}, 0);
    if (!example) continue;
    floor_bytes(scratch, example);
    FOR_EACH (operand, example->operands)
      is_rotated(scratch, example, operand);
  }
}

static void add_preparer(Job *job, Plan *plan, const Instance *instance, const Subject *subject,
                         const Case *example_case) {
  Launches launches = {0};
  YamlList nodes = yaml_items(job, example_case->prepare);
  FOR_EACH (node, nodes)
    PUSH(job->arena, launches, read_launch(job, instance->kernel->op, *node, ""));
  Arguments extra = {0};
  PUSH(job->arena, extra, scalar_argument(job, SEED_ARGUMENT, DTYPE_I64, example_case->where));
  FOR_EACH (name, subject->variables)
    if (!find_expr_symbol(&instance->scope, *name))
      PUSH(job->arena, extra, scalar_argument(job, *name, DTYPE_I64, example_case->where));
  Instance *helper =
      add_helper(job, plan, instance, prepare_kernel_name(job->arena, subject, example_case), extra, launches);
  FOR_EACH (argument, helper->signature.arguments)
    if (argument->kind == TILECAST_TENSOR && argument->role == TILECAST_IN) argument->role = TILECAST_IN_PLACE;
}

static Argument prefixed_copy(Job *job, const Argument *argument, const char *prefix) {
  Argument copy = *argument;
  copy.name = arena_format(job->arena, "%s%s", prefix, argument->name);
  copy.otherwise = NULL;
  return copy;
}

static Argument mismatches_argument(Job *job, Location where) {
  Argument argument = {MISMATCHES_ARGUMENT, where, TILECAST_TENSOR, TILECAST_IN_PLACE,
                       .dtype = dtype_expression(job, DTYPE_I32, where)};
  PUSH(job->arena, argument.shape, integer_expr(job, 1, where));
  return argument;
}

static void add_comparer(Job *job, Plan *plan, const Instance *instance, const char *name, const Yaml *node) {
  Launches launches = {0};
  PUSH(job->arena, launches, read_launch(job, instance->kernel->op, node, RULE_KEYS));
  Arguments extra = {0};
  FOR_EACH (argument, instance->arguments) {
    if (argument->role != TILECAST_IN) PUSH(job->arena, extra, prefixed_copy(job, argument, EXPECTED_ARGUMENT));
    if (argument->role == TILECAST_IN_PLACE) PUSH(job->arena, extra, prefixed_copy(job, argument, ORIGINAL_ARGUMENT));
  }
  PUSH(job->arena, extra, mismatches_argument(job, node->where));
  add_helper(job, plan, instance, name, extra, launches);
}

// A case that the constants rule out gets no helper, whose kernel might not even compile for them.
static bool can_apply(Job *job, const Subject *subject, const Case *example_case) {
  if (!example_case->when) return true;
  ExprScope scope = {&subject->constants};
  FOR_EACH (name, subject->variables)
    PUSH(job->arena, scope.symbols, (ExprSymbol){*name, SYMBOL_DIMENSION});
  return !is_always(fold_expression(job, yaml_expression(job, example_case->when), &scope), false);
}

static void embed_instance(Job *job, Plan *plan, const PlannedKernel *kernel, size_t specialisation) {
  Instance *instance = kernel->instances.items[specialisation];
  Subject *subject = subject_of_instance(job, kernel, specialisation);
  if (subject->examples) run_scratch(job, validate_cases, subject);
  instance->signature.metadata = encode_subject(job->arena, subject);
  FOR_EACH (example_case, subject->cases)
    if (example_case->prepare && !example_case->python_preparer && can_apply(job, subject, example_case))
      add_preparer(job, plan, instance, subject, example_case);
  Strings comparers = {0};
  for (size_t i = 0; i < subject->signature->arguments.count; i++) {
    const char *name = compare_kernel_name(job->arena, subject, i);
    if (subject->rules[i].launch && push_unique(job->arena, &comparers, name))
      add_comparer(job, plan, instance, name, subject->rules[i].launch);
  }
}

static void add_tools(Job *job, Plan *plan) {
  const char *templates = plan->spec->templates;
  const Operator *op = read_operator(job, path_join(job->arena, templates, "_tools"), templates, NOWHERE);
  const SpecKernel *tools = NEW_WITH(job->arena, SpecKernel, TOOLS_KERNEL, .op = op);
  plan_kernel(job, plan, tools, planning_ceiling(job))->hidden = true;
}

void embed_examples(Job *job, Plan *plan) {
  for (size_t i = 0, count = plan->kernels.count; i < count; i++)
    for (size_t j = 0; j < plan->kernels.items[i]->instances.count; j++)
      embed_instance(job, plan, plan->kernels.items[i], j);
  add_tools(job, plan);
}
