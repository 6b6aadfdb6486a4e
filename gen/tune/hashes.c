// Hashes examples, and compares the hashes in tuning files with those of the candidates that they name.
#include "tune/hashes.h"

#include "build/fingerprint.h"
#include "support/hash.h"
#include "support/text.h"

#include <inttypes.h>

const char *hash_name(Arena *arena, uint64_t hash) {
  return arena_format(arena, "%016" PRIx64, hash);
}

static uint64_t hash_node(Arena *arena, uint64_t hash, const Yaml *node) {
  return hash_text(hash, node ? yaml_format(arena, node) : "");
}

uint64_t hash_python_function(uint64_t hash, const PythonFunction *function) {
  return hash_text(hash_text(hash_text(hash, function->library), function->name), function->source);
}

uint64_t hash_example(Arena *arena, const Example *example) {
  uint64_t hash = hash_number(HASH_START, example->seed);
  hash = hash_node(arena, hash, example->subject->compare);
  FOR_EACH (operand, example->operands) {
    hash = hash_bytes(hash, operand->shape, sizeof operand->shape);
    hash = hash_node(arena, hash, operand->value);
    if (operand->stored) hash = hash_bytes(hash, operand->stored->data, operand->stored->size);
  }
  for (size_t i = 0; i < example->subject->signature->arguments.count; i++)
    hash = hash_number(hash, example->scalars[i].integer);
  FOR_EACH (symbol, example->scope->symbols)
    hash = hash_number(hash, symbol->constant.integer);
  if (!example->example_case) return hash;
  hash = hash_node(arena, hash, example->example_case->prepare);
  if (example->example_case->python_preparer) hash = hash_python_function(hash, example->example_case->python_preparer);
  return hash_node(arena, hash, example->example_case->rotate);
}

// 0 if it does not compile.
static uint64_t compile_and_hash(Job *job, Plan *plan, Instance *instance, Candidate candidate) {
  candidate.may_fail = true;
  PUSH(job->arena, instance->candidates, candidate);
  compile_plan(job, plan);
  const Candidate *compiled = &instance->candidates.items[--instance->candidates.count];
  return compiled->error ? 0 : fingerprint_code(job, instance, compiled);
}

// 0 if the instance has no such candidate.
static uint64_t hash_rule(Job *job, Plan *plan, Instance *instance, const char *target, const TuningRule *rule) {
  // A rule that does not name this axis was measured without it, whatever the spec says today.
  Settings settings = {0};
  PUSH(job->arena, settings, (Setting){DEPENDENT_AXIS, {CONSTANT_BOOL}});
  PUSH_ALL(job->arena, settings, rule->settings); // A later setting replaces an earlier one.
  Candidate candidate;
  const char *refusal =
      make_candidate(job, instance, find_target(job, target, NOWHERE), rule->variant, settings, &candidate);
  return refusal ? 0 : compile_and_hash(job, plan, instance, candidate);
}

bool has_recorded_code(Job *job, Plan *plan, Instance *instance, const char *target, const TuningRule *rule) {
  uint64_t hash = hash_rule(job, plan, instance, target, rule);
  return hash && same_text(rule->source, hash_name(job->arena, hash));
}

uint64_t hash_reference(Job *job, Plan *plan, const Task *task, const char *target) {
  uint64_t code = task->subject->python_reference
                      ? reference_code(task)
                      : hash_rule(job, plan, task->instance, target, &(TuningRule){.variant = REFERENCE_VARIANT});
  return hash_node(job->arena, code, task->subject->compare);
}

// Gives the rule the candidate's names, if it has its values. A call may add the axis `dependent`, which comes last.
static bool rename_as(Arena *arena, TuningRule *rule, const Candidate *candidate) {
  Settings renamed = {0};
  PUSH_ALL(arena, renamed, rule->settings);
  size_t axis_count = candidate->variant->sweep.count;
  if (renamed.count < axis_count) return false;
  for (size_t i = 0; i < axis_count; i++) {
    if (!same_constant(renamed.items[i].value, candidate->settings.items[i].value)) return false;
    renamed.items[i].name = candidate->settings.items[i].name;
  }
  rule->variant = candidate->variant->name;
  rule->settings = renamed;
  return true;
}

static void follow_rename(Job *job, Plan *plan, const TuningMatch *match, const Target *target, TuningRule *rule) {
  Candidate named;
  if (!rule->source || !make_candidate(job, match->instance, target, rule->variant, rule->settings, &named)) return;
  Candidates candidates = sweep_candidates(job, match->equal, target);
  FOR_EACH (candidate, candidates) {
    TuningRule renamed = *rule;
    if (!rename_as(job->arena, &renamed, candidate)) continue;
    if (!has_recorded_code(job, plan, match->instance, target->name, &renamed)) continue;
    *rule = renamed;
    return;
  }
}

void follow_renames(Job *job, Plan *plan, const TuningMatch *match) {
  FOR_EACH (tuning, match->tunings) {
    const Target *target = find_target(job, tuning->machine.target, NOWHERE);
    FOR_EACH (kernel, tuning->kernels) {
      if (!is_tuning_of(kernel, match->equal)) continue;
      FOR_EACH (rule, kernel->rules)
        follow_rename(job, plan, match, target, rule);
      FOR_EACH (rule, kernel->rejections)
        follow_rename(job, plan, match, target, rule);
    }
  }
}
