// The readers of specs and operators, and the planning that follows them. An input is a spec, a line of five equals
// signs, and the op.yaml of the folder `op` beside it.
#include "build/facts.h"
#include "build/stages.h"
#include "fuzz.h"
#include "support/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char DIVIDER[] = "\n=====\n";

// Printing a tree and parsing that must give the same tree.
static void check_round_trip(Job *job, const Source *source) {
  const char *text = yaml_format(job->arena, yaml_parse(job, source));
  const char *again = yaml_format(job->arena, yaml_parse(job, &(Source){"printed", text, strlen(text)}));
  if (!same_text(text, again)) abort();
}

static void analyse_guards(Job *job, const Instance *instance) {
  FOR_EACH (candidate, instance->candidates) {
    const ExprScope *scope = candidate_scope(job, instance, candidate);
    Facts facts = copy_facts(job, instance->facts);
    if (candidate->variant->guard) assume(&facts, fold_expression(job, candidate->variant->guard, scope));
    FOR_EACH (launch, candidate->variant->launches)
      range_of(&facts, fold_expression(job, launch->grid[0], scope));
  }
}

static void read_and_plan(Job *job, void *data) {
  const Source *source = decode_text(job, data);
  check_round_trip(job, source);
  Plan *plan = plan_build(job, parse_spec(job, source, TEMPLATES), &(BuildOptions){0});
  FOR_EACH (kernel, plan->kernels) {
    FOR_EACH (instance, (*kernel)->instances)
      analyse_guards(job, *instance);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Job job = {arena_create()};
  char *folder = arena_string(job.arena, "/tmp/tilecast-fuzz-XXXXXX");
  if (!mkdtemp(folder)) abort();
  const char *op_folder = arena_format(job.arena, "%s/op", folder);
  const char *op = arena_format(job.arena, "%s/op.yaml", op_folder);
  const uint8_t *divider = size ? memmem(data, size, DIVIDER, strlen(DIVIDER)) : NULL;
  size_t spec_size = divider ? (size_t)(divider - data) : size;
  FILE *file = mkdir(op_folder, 0700) ? NULL : fopen(op, "wb");
  if (!file) abort();
  if (divider) fwrite(divider + strlen(DIVIDER), 1, size - spec_size - strlen(DIVIDER), file);
  fclose(file);

  Source spec = {arena_format(job.arena, "%s/spec.yaml", folder),
                 arena_substring(job.arena, (const char *)data, spec_size), spec_size};
  if (!job_try(&job, read_and_plan, &spec) && strncmp(job.error, "printed:", strlen("printed:")) == 0) abort();
  unlink(op);
  rmdir(op_folder);
  rmdir(folder);
  arena_destroy(job.arena);
  return 0;
}
