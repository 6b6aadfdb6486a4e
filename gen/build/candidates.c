// The points of a variant's sweep, and which of them can match on a target.
#include "build/stages.h"
#include "support/text.h"

static ExprScope *variant_scope(Job *job, const Instance *instance, const Variant *variant, const Target *target) {
  ExprScope *scope = NEW_WITH(job->arena, ExprScope, &instance->scope, .target = target);
  if (!find_exact_symbol(scope, "capability"))
    define_constant(job->arena, scope, "capability", integer_constant(target->capability));
  if (!find_exact_symbol(scope, "target"))
    define_constant(job->arena, scope, "target", (Constant){CONSTANT_STRING, .string = target->name});
  define_names(job->arena, scope, variant->definitions);
  return scope;
}

// The target as the candidate's expressions see it.
static const Target *limited_target(Arena *arena, const Candidate *candidate) {
  const Setting *portable = FIND_NAMED(candidate->settings, PORTABLE_AXIS);
  if (!portable || !constant_is_true(portable->value)) return candidate->target;
  Target *target = arena_copy(arena, candidate->target, sizeof *target);
  if (target->cluster_limit > PORTABLE_CLUSTER) target->cluster_limit = PORTABLE_CLUSTER;
  return target;
}

const ExprScope *candidate_scope(Job *job, const Instance *instance, const Candidate *candidate) {
  ExprScope *scope = variant_scope(job, instance, candidate->variant, limited_target(job->arena, candidate));
  if (!find_expr_symbol(scope, DEPENDENT_AXIS))
    define_constant(job->arena, scope, DEPENDENT_AXIS, (Constant){CONSTANT_BOOL});
  FOR_EACH (setting, candidate->settings)
    define_constant(job->arena, scope, setting->name, setting->value);
  return scope;
}

// `kind` is that of the operator's default, which a spec's values should share.
static ValueList evaluate_axis(Job *job, const SweepAxis *declared, const ExprScope *scope, ConstantKind kind) {
  ValueList axis = {declared->name};
  FOR_EACH (each, declared->values) {
    Constant value = evaluate_as(job, *each, scope, kind);
    if (!has_constant(axis.values, value)) PUSH(job->arena, axis.values, value);
  }
  return axis;
}

// The variant's axes, with the spec's values where it gives some.
static ValueLists variant_axes(Job *job, const Instance *instance, const Variant *variant, const Target *target) {
  const ExprScope *scope = variant_scope(job, instance, variant, target);
  ValueLists axes = {0};
  FOR_EACH (declared, variant->sweep) {
    ValueList axis = evaluate_axis(job, declared, scope, CONSTANT_NONE);
    const SweepAxis *replaced = FIND_NAMED(instance->kernel->sweep, declared->name);
    if (replaced && axis.values.count) axis = evaluate_axis(job, replaced, scope, axis.values.items[0].kind);
    PUSH(job->arena, axes, axis);
  }
  const SweepAxis *dependent = FIND_NAMED(instance->kernel->sweep, DEPENDENT_AXIS);
  if (dependent && !FIND_NAMED(variant->sweep, DEPENDENT_AXIS))
    PUSH(job->arena, axes, evaluate_axis(job, dependent, scope, CONSTANT_BOOL));
  return axes;
}

static Candidate new_candidate(Job *job, const Variant *variant, const Target *target, Settings settings) {
  return (Candidate){variant, target, settings, settings_text(job->arena, settings), variant->name};
}

static int64_t cluster_in_scope(Job *job, const Variant *variant, const ExprScope *scope) {
  int64_t largest = 1;
  FOR_EACH (launch, variant->launches) {
    if (!launch->cluster || is_never_taken(job, launch, scope)) continue;
    int64_t cluster = evaluate_integer(job, launch->cluster, scope);
    if (cluster > largest) largest = cluster;
  }
  return largest;
}

int64_t largest_cluster(Job *job, const Instance *instance, const Candidate *candidate) {
  return cluster_in_scope(job, candidate->variant, candidate_scope(job, instance, candidate));
}

// Why the candidate can never match, or null. If it can, its calls are planned.
static const char *find_obstacle(Job *job, const Instance *instance, Candidate *candidate) {
  const Variant *variant = candidate->variant;
  const ExprScope *scope = candidate_scope(job, instance, candidate);
  if (variant->guard && is_always(fold_expression(job, variant->guard, scope), false)) return "its guard cannot hold";
  FOR_EACH (constraint, variant->constraints) {
    if (evaluate_condition(job, *constraint, scope, true)) continue;
    return arena_format(job->arena, "it breaks the constraint %s", expression_text(job->arena, *constraint));
  }
  // A cluster that no target allows is the author's mistake, which lowering reports.
  int limit = candidate->target->cluster_limit;
  int64_t cluster = limit < TARGET_MAX_CLUSTER ? cluster_in_scope(job, variant, scope) : 1;
  if (cluster > limit) return limit == 1 ? "the target has no clusters" : "the target's clusters are smaller";
  return plan_calls(job, instance, candidate, scope);
}

size_t count_points(ValueLists lists) {
  size_t total = 1;
  FOR_EACH (list, lists)
    if (list->values.count && total <= MOST_COMBINATIONS) total *= list->values.count;
  return total;
}

// Points are numbered with the last axis varying fastest: of [4, 8] and [1, 2, 3], point 4 is 8 and 2.
Settings point_of(Arena *arena, ValueLists lists, size_t number) {
  Settings settings = {NEW_ARRAY(arena, Setting, lists.count), lists.count, lists.count};
  for (size_t i = lists.count; i--;) {
    Constants values = lists.items[i].values;
    settings.items[i].name = lists.items[i].name;
    if (!values.count) continue;
    settings.items[i].value = values.items[number % values.count];
    number /= values.count;
  }
  return settings;
}

// For the runtime's warning, where a bundle has only the reference.
static const char *describe_left_out(Job *job, const Variant *variant, const char *obstacle) {
  const char *guard = variant->guard_text ? arena_format(job->arena, " (when: %s)", variant->guard_text) : "";
  return arena_format(job->arena, "%s was not built for these constants and this target: %s%s", variant->name, obstacle,
                      guard);
}

Candidates list_candidates(Job *job, const Instance *instance, const Target *target, bool defaults_only,
                           size_t ceiling) {
  Candidates candidates = {0};
  Strings left_out = {0};
  FOR_EACH (variant, instance->kernel->op->variants) {
    ValueLists axes = variant_axes(job, instance, variant, target);
    size_t total = count_points(axes);
    if (total > MOST_COMBINATIONS)
      fail(job, variant->where, "the sweep of variant '%s' has more points than the limit of %d", variant->name,
           MOST_COMBINATIONS);
    for (size_t number = 0; number < total; number++) {
      check_ceiling(job, ceiling, instance->kernel->where);
      Candidate candidate = new_candidate(job, variant, target, point_of(job->arena, axes, number));
      const char *obstacle = find_obstacle(job, instance, &candidate);
      if (obstacle && !number && !candidates.count)
        PUSH(job->arena, left_out, describe_left_out(job, variant, obstacle));
      if (obstacle) continue;
      if (variant->reference && !candidates.count && left_out.count)
        candidate.note = join_text(job->arena, left_out, "\n  ");
      PUSH(job->arena, candidates, candidate);
      if (defaults_only) break;
      Candidate portable;
      if (make_portable(job, instance, &candidate, &portable)) PUSH(job->arena, candidates, portable);
    }
  }
  return candidates;
}

Candidates sweep_candidates(Job *job, const Instance *instance, const Target *target) {
  return list_candidates(job, instance, target, false, planning_ceiling(job));
}

// Replaces the setting of that name, or else adds it.
static void apply_setting(Arena *arena, Settings *settings, Setting wanted) {
  Setting *setting = FIND_NAMED(*settings, wanted.name);
  if (setting)
    setting->value = wanted.value;
  else
    PUSH(arena, *settings, wanted);
}

const char *pin_candidate(Job *job, const Instance *instance, const Target *target, const Variant *variant,
                          Settings settings, Candidate *candidate) {
  Settings complete = point_of(job->arena, variant_axes(job, instance, variant, target), 0);
  FOR_EACH (setting, settings)
    apply_setting(job->arena, &complete, *setting);
  *candidate = new_candidate(job, variant, target, complete);
  return find_obstacle(job, instance, candidate);
}

const char *make_candidate(Job *job, const Instance *instance, const Target *target, const char *variant,
                           Settings settings, Candidate *candidate) {
  const Operator *op = instance->kernel->op;
  Strings variants = NAMES_OF(job->arena, op->variants);
  int index = find_name(variants, variant);
  if (index < 0)
    return arena_format(job->arena, "%s has no variant '%s'%s", op->name, variant,
                        did_you_mean(job->arena, variant, variants));
  const Variant *chosen = &op->variants.items[index];
  Strings axes = NAMES_OF(job->arena, chosen->sweep);
  PUSH(job->arena, axes, DEPENDENT_AXIS);
  PUSH(job->arena, axes, PORTABLE_AXIS);
  Settings respelled = {0};
  FOR_EACH (setting, settings) {
    int axis = find_name(axes, setting->name);
    if (axis < 0) return arena_format(job->arena, "variant '%s' has no sweep axis '%s'", variant, setting->name);
    PUSH(job->arena, respelled, (Setting){axes.items[axis], setting->value});
  }
  return pin_candidate(job, instance, target, chosen, respelled, candidate);
}

const char *candidate_name(Arena *arena, const Candidate *candidate) {
  const char *settings = candidate->settings_text;
  if (candidate->variant->reference || !*settings) return candidate->variant->name;
  return arena_format(arena, "%s[%s]", candidate->variant->name, settings);
}

void add_sweep(Job *job, Instance *instance, const Target *target) {
  Candidates sweep = sweep_candidates(job, instance, target);
  FOR_EACH (candidate, sweep) {
    candidate->name = candidate_name(job->arena, candidate);
    candidate->forced_only = candidate->may_fail = true;
    if (!same_text(candidate->name, candidate->variant->name)) PUSH(job->arena, instance->candidates, *candidate);
  }
}
