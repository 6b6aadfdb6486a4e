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
  FOR_EACH (setting, rule->settings) {
    if (same_text(setting->name, DEPENDENT_AXIS))
      settings.items[0] = *setting;
    else
      PUSH(job->arena, settings, *setting);
  }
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
  uint64_t code = hash_rule(job, plan, task->instance, target, &(TuningRule){.variant = REFERENCE_VARIANT});
  return hash_node(job->arena, code, task->subject->compare);
}

static bool same_values(Settings first, Settings second) {
  if (first.count != second.count) return false;
  for (size_t i = 0; i < first.count; i++)
    if (!same_constant(first.items[i].value, second.items[i].value)) return false;
  return true;
}

static void follow_rename(Job *job, Plan *plan, Instance *instance, const Target *target, TuningRule *rule) {
  Candidate named;
  if (!rule->source || !make_candidate(job, instance, target, rule->variant, rule->settings, &named)) return;
  Candidates candidates = sweep_candidates(job, instance, target);
  FOR_EACH (candidate, candidates) {
    if (!same_values(candidate->settings, rule->settings)) continue;
    uint64_t hash = compile_and_hash(job, plan, instance, *candidate);
    if (!same_text(rule->source, hash_name(job->arena, hash))) continue;
    rule->variant = candidate->variant->name;
    rule->settings = candidate->settings;
    return;
  }
}

void follow_renames(Job *job, Plan *plan, Tunings tunings) {
  FOR_EACH (tuning, tunings) {
    const Target *target = find_target(job, tuning->machine.target, NOWHERE);
    FOR_EACH (kernel, tuning->kernels) {
      Instance *instance = find_tuned_instance(plan, kernel);
      if (!instance) continue;
      FOR_EACH (rule, kernel->rules)
        follow_rename(job, plan, instance, target, rule);
      FOR_EACH (rule, kernel->rejections)
        follow_rename(job, plan, instance, target, rule);
    }
  }
}
