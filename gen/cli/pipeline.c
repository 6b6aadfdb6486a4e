// The steps from a spec file to a bundle that every command shares.
#include "cli/pipeline.h"

#include "check/embed.h"
#include "support/text.h"
#include "tune/tuning_file.h"

BuildOptions build_options(Job *job, CommandLine *line) {
  enum { MOST_JOBS = 1024 };
  return (BuildOptions){.targets = option_list(job, line, "target"),
                        .kernels = option_list(job, line, "kernel"),
                        .jobs = (int)option_integer(job, line, "jobs", 1, MOST_JOBS, 0),
                        .ptx_only = option_given(line, "ptx-only"),
                        .progress = true};
}

Plan *plan_spec(Job *job, const Spec *spec, const BuildOptions *options) {
  Plan *plan = plan_build(job, spec, options);
  if (!options->no_examples) embed_examples(job, plan);
  apply_tuning(job, plan);
  return plan;
}

Blob finish_plan(Job *job, Plan *plan) {
  add_stand_ins(job, plan);
  compile_plan(job, plan);
  FOR_EACH (warning, plan->warnings)
    fprintf(stderr, "%s\n", *warning);
  return pack_plan(job, plan);
}

void choose_dumps(Job *job, CommandLine *line, BuildOptions *options) {
  Strings kinds = option_list(job, line, "emit");
  FOR_EACH (kind, kinds) {
    if (strcasecmp(*kind, "ir") == 0)
      options->emit_ir = true;
    else if (strcasecmp(*kind, "passes") == 0)
      options->emit_ir = options->emit_passes = true;
    else if (strcasecmp(*kind, "llvm") == 0)
      options->emit_llvm = true;
    else if (strcasecmp(*kind, "ptx") == 0)
      options->emit_ptx = true;
    else
      fail_usage(job, line, "--emit takes ir, passes, llvm and ptx, not '%s'", *kind);
  }
}
