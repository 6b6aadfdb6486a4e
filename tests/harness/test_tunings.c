// No tuning under specs/ is stale: every rule names a variant that still builds from the source it was measured with.
#include "rig.h"
#include "support/file.h"
#include "tune/tuning_file.h"

// The default variants and ptxas are left out, since they would take most of the time.
static void check_tuning(Job *job, void *path) {
  Plan *plan = plan_build(job, read_spec(job, path, SOURCE_FOLDER "/templates"), &(BuildOptions){.ptx_only = true});
  FOR_EACH (kernel, plan->kernels)
    FOR_EACH (instance, (*kernel)->instances) (*instance)->candidates.count = 0;
  apply_tuning(job, plan);
  FOR_EACH (warning, plan->warnings) FAIL("%s", *warning);
  size_t rules = 0;
  FOR_EACH (kernel, plan->kernels)
    FOR_EACH (instance, (*kernel)->instances) rules += (*instance)->candidates.count;
  if (!rules) FAIL("the tuning of %s has no rule", (char *)path);
}

static void shipped_tunings_are_current(void **state) {
  Rig *rig = *state;
  Strings names = list_folder(rig->arena, SOURCE_FOLDER "/specs");
  size_t tuned = 0;
  FOR_EACH (name, names) {
    const char *path = path_join(rig->arena, SOURCE_FOLDER "/specs", *name);
    if (!is_file(path) || !is_folder(tuning_folder(rig->arena, path))) continue;
    Job job = {rig->arena};
    if (!job_try(&job, check_tuning, (void *)path)) FAIL("%s", job.error);
    tuned++;
  }
  assert_true(tuned > 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(shipped_tunings_are_current)};
  return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
