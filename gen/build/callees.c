// Makes a hidden kernel for each call: the callee with the call's constants, and all its variants or the pinned one.
#include "build/calls.h"
#include "support/text.h"

static const Expr *constant_source(Job *job, const StepSite *site, const char *name) {
  const Definition *given = FIND_NAMED(site->step->call->constants, name);
  return given ? given->value : same_name(job, site, name, "with");
}

// As in a spec, null asks for the callee's default.
static ValueList choose_constant(Job *job, const StepSite *site, const ConstantRule *rule) {
  const Expr *source = constant_source(job, site, rule->name);
  Constant value = source ? evaluate_as(job, source, site->scope, rule->kind) : (Constant){CONSTANT_NONE};
  if (value.kind == CONSTANT_NONE) {
    if (!rule->defaults.count && !rule->derived)
      fail(job, site->step->where, "this call of %s needs %s under 'with'", site->step->call->op->name, rule->name);
    return (ValueList){rule->name, rule->defaults};
  }
  Yaml as_in_spec = {YAML_TEXT, source->where, constant_text(job->arena, value)};
  ValueList choice = {rule->name, .where = source->where};
  PUSH(job->arena, choice.values, read_constant(job, rule, &as_in_spec));
  return choice;
}

// The spec entry that the call stands for.
static SpecKernel *callee_spec(Job *job, const StepSite *site) {
  const Operator *op = site->step->call->op;
  SpecKernel *spec =
      NEW_WITH(job->arena, SpecKernel, op->name, site->step->where, op, .op_name = op->name, .is_call = true);
  FOR_EACH (rule, op->constants)
    PUSH(job->arena, spec->constants, choose_constant(job, site, rule));

  if (asks_dependent(job, site->step, site->scope)) {
    SweepAxis axis = {DEPENDENT_AXIS, site->step->where};
    PUSH(job->arena, axis.values, parse_expression(job, "true", site->step->where));
    PUSH(job->arena, spec->sweep, axis);
  }
  return spec;
}

// A constant that the call leaves open may have several defaults, such as i32 and i64. The tensors pick among them.
static PlannedKernel *make_callee(Job *job, const StepSite *site) {
  PlannedKernel *callee = NEW_WITH(job->arena, PlannedKernel, callee_spec(job, site), .hidden = true);
  callee->callee_kind = site->step->call->variant ? CALLEE_PINNED : CALLEE_DISPATCHED;
  plan_instances(job, callee, planning_ceiling(job));
  for (size_t i = 0; callee->instances.count > 1 && i < callee->instances.count; i++) {
    if (!passes_right_dtypes(job, site, callee->instances.items[i])) continue;
    callee->instances.items[0] = callee->instances.items[i];
    break;
  }
  callee->instances.count = 1;
  return callee;
}

static const Variant *pinned_variant(Job *job, const StepSite *site) {
  const Call *call = site->step->call;
  const char *name = constant_text(job->arena, evaluate_as(job, call->variant, site->scope, CONSTANT_STRING));
  Strings names = NAMES_OF(job->arena, call->op->variants);
  return FIND_NAMED(call->op->variants, match_name(job, name, call->variant->where, names, call->op->name, "variant"));
}

static Settings pinned_settings(Job *job, const StepSite *site, const Variant *variant) {
  Strings names = NAMES_OF(job->arena, variant->sweep);
  FOR_EACH (definition, variant->definitions)
    PUSH(job->arena, names, definition->name);
  const char *owner = arena_format(job->arena, "variant '%s' of %s", variant->name, site->step->call->op->name);
  Settings settings = {0};
  FOR_EACH (given, site->step->call->settings) {
    const char *name = match_name(job, given->name, given->where, names, owner, "axis or definition");
    if (FIND_NAMED(settings, name)) fail(job, given->where, "duplicate key '%s'", given->name);
    PUSH(job->arena, settings, (Setting){name, evaluate_expression(job, given->value, site->scope)});
  }
  return settings;
}

// Returns why the pinned variant can never match, or null.
static const char *pin_callee(Job *job, const StepSite *site, const Target *target, Instance *callee) {
  const Variant *variant = pinned_variant(job, site);
  Candidate pinned;
  const char *obstacle = pin_candidate(job, callee, target, variant, pinned_settings(job, site, variant), &pinned);
  if (obstacle)
    return arena_format(job->arena, "it calls variant '%s' of %s, and %s", variant->name, callee->kernel->op->name,
                        obstacle);
  pinned.may_fail = true; // Its caller reports the failure, and knows whether that stops the build.
  PUSH(job->arena, callee->candidates, pinned);
  return NULL;
}

const char *plan_calls(Job *job, const Instance *instance, Candidate *candidate, const ExprScope *scope) {
  FOR_EACH (step, candidate->variant->launches) {
    if (!step->call || is_never_taken(job, step, scope)) continue;
    StepSite site = {candidate->variant, step, scope, instance->facts};
    PlannedKernel *callee = make_callee(job, &site);
    PUSH(job->arena, candidate->calls, (PlannedCall){step, callee});
    if (callee->callee_kind != CALLEE_PINNED) continue;
    const char *obstacle = pin_callee(job, &site, candidate->target, callee->instances.items[0]);
    if (obstacle) return obstacle;
  }
  return NULL;
}

static bool can_share(const PlannedKernel *first, const PlannedKernel *second) {
  if (first->callee_kind != CALLEE_DISPATCHED || second->callee_kind != CALLEE_DISPATCHED) return false;
  bool same_operator = same_text(first->spec->op->files.items[0], second->spec->op->files.items[0]);
  bool same_dependence = first->spec->sweep.count == second->spec->sweep.count;
  return same_operator && same_dependence &&
         same_constants(first->instances.items[0], second->instances.items[0], false);
}

static PlannedKernel *add_callee(Job *job, Plan *plan, PlannedKernel *callee) {
  if (callee->in_plan) return callee;
  FOR_EACH (other, plan->kernels) {
    if (can_share(*other, callee)) return *other;
  }
  callee->in_plan = true;
  PUSH(job->arena, plan->kernels, callee);
  if (callee->callee_kind == CALLEE_DISPATCHED)
    add_default_candidates(job, plan, callee->instances.items[0], planning_ceiling(job));
  return callee;
}

bool is_wanted_on(const PlannedKernel *kernel, const Target *target) {
  return kernel->callee_kind != CALLEE_DISPATCHED || has_target(kernel->called_on, target);
}

// Returns whether any callee has gained a target.
static bool add_callees(Job *job, Plan *plan, const PlannedKernel *caller, Candidate *candidate) {
  bool gained = false;
  FOR_EACH (call, candidate->calls) {
    call->callee = add_callee(job, plan, call->callee);
    if (!is_wanted_on(caller, candidate->target) || is_wanted_on(call->callee, candidate->target)) continue;
    PUSH(job->arena, call->callee->called_on, candidate->target);
    gained = true;
  }
  return gained;
}

// A callee joins the end of the list, so its own calls are reached in turn. One that is shared may lie before its
// caller, and passes a new target on in the next round.
void plan_callees(Job *job, Plan *plan) {
  for (bool gained = true; gained;) {
    gained = false;
    for (size_t i = 0; i < plan->kernels.count; i++)
      FOR_EACH (instance, plan->kernels.items[i]->instances)
        FOR_EACH (candidate, (*instance)->candidates)
          gained |= add_callees(job, plan, plan->kernels.items[i], candidate);
  }
}
