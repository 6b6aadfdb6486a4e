// Every rule under specs/ applies to the code that it was timed on, and the first release's rules still apply.
//
// Alone, it takes a sample of the specs under specs/. `test_tunings --all` takes every one.
#include "rig.h"
#include "support/file.h"
#include "tune/tuning_file.h"

// Between them they have rules for every tuned operator, and for 8-bit and 4-bit experts.
static const char *const SAMPLES[] = {"deepseek-v4.1.yaml", "minimax-m2-tp4.yaml", "gpt-oss-120b-tp4.yaml"};

typedef struct {
  const char *path;
  bool may_be_old;
} TunedSpec;

static const Instance *instance_of(const Plan *plan, const TunedKernel *tuned) {
  FOR_EACH (kernel, plan->kernels)
    FOR_EACH (instance, (*kernel)->instances)
      if (!(*kernel)->hidden && is_tuning_of(tuned, *instance)) return *instance;
  FAIL("the spec has no kernel %s (%s)", tuned->kernel, tuned->specialisation);
}

// The first release's rules for the indexer's scorers set axes that are gone, so those kernels take their defaults.
static bool is_outdated(const TunedSpec *spec, const char *text) {
  return spec->may_be_old && strstr(text, "index_score");
}

// The default variants and ptxas are left out, since they would take most of the time.
static void check_tuning(Job *job, void *data) {
  const TunedSpec *spec = data;
  BuildOptions options = {.ptx_only = true};
  PUSH(job->arena, options.targets, "sm_90a");
  Plan *plan = plan_build(job, read_spec(job, spec->path, SOURCE_FOLDER "/templates"), &options);
  FOR_EACH (kernel, plan->kernels)
    FOR_EACH (instance, (*kernel)->instances)
      (*instance)->candidates.count = 0;
  apply_tuning(job, plan);
  FOR_EACH (warning, plan->warnings) {
    const char *allowed = is_outdated(spec, *warning) ? "is stale and not used" : "still apply";
    if (!spec->may_be_old || !strstr(*warning, allowed)) FAIL("%s", *warning);
  }

  Tunings tunings = read_tunings(job, spec->path);
  FOR_EACH (tuning, tunings) {
    assert_true(tuning->kernels.count > 0);
    FOR_EACH (kernel, tuning->kernels) {
      size_t applied = 0;
      FOR_EACH (candidate, instance_of(plan, kernel)->candidates)
        applied += !candidate->error && same_text(candidate->gpu, tuning->machine.gpu);
      assert_int_equal(applied, is_outdated(spec, kernel->kernel) ? 0 : kernel->rules.count);
    }
  }
}

static void check_specs(Rig *rig, const char *folder, Strings names, bool may_be_old) {
  size_t tuned = 0;
  FOR_EACH (name, names) {
    TunedSpec spec = {path_join(rig->arena, folder, *name), may_be_old};
    if (!is_file(spec.path) || !is_folder(tuning_folder(rig->arena, spec.path))) continue;
    Job job = {rig->arena};
    if (!job_try(&job, check_tuning, &spec)) FAIL("%s", job.error);
    tuned++;
  }
  assert_true(tuned > 0);
}

static void check_folder(Rig *rig, const char *folder, bool may_be_old) {
  check_specs(rig, folder, list_folder(rig->arena, folder), may_be_old);
}

static void sampled_tunings_are_current(void **state) {
  Rig *rig = *state;
  Strings names = {0};
  for (size_t i = 0; i < COUNT_OF(SAMPLES); i++)
    PUSH(rig->arena, names, SAMPLES[i]);
  check_specs(rig, SOURCE_FOLDER "/specs", names, false);
}

static void shipped_tunings_are_current(void **state) {
  check_folder(*state, SOURCE_FOLDER "/specs", false);
}

// Together these specs name every variant that the first release's tunings of the shipped operators chose.
static void choices_of_the_first_release_still_apply(void **state) {
  check_folder(*state, SOURCE_FOLDER "/tests/python/format1/specs", true);
}

int main(int count, char **words) {
  struct CMUnitTest tests[] = {cmocka_unit_test(sampled_tunings_are_current),
                               cmocka_unit_test(choices_of_the_first_release_still_apply)};
  if (count > 1 && same_text(words[1], "--all"))
    tests[0] = (struct CMUnitTest)cmocka_unit_test(shipped_tunings_are_current);
  return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
