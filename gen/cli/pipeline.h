// The build as the commands run it: options from the command line, and every step that a shipped bundle goes through.
#ifndef TILECAST_CLI_PIPELINE_H
#define TILECAST_CLI_PIPELINE_H

#include "build/build.h"
#include "cli/options.h"

// Rows for the option table of a command that builds.
#define TARGET_OPTION \
  {"target", 0, "TARGET", "build for this GPU target, such as sm_90a, not the spec's; may be repeated"}
#define KERNEL_OPTION {"kernel", 'k', "NAME", "only this kernel of the spec; may be repeated"}
#define JOBS_OPTION {"jobs", 'j', "N", "compile on N threads (default: one a core)"}
#define PTX_ONLY_OPTION {"ptx-only", 0, NULL, "make no cubins, even where ptxas is found"}

// Reads whichever of the options above the command has.
BuildOptions build_options(Job *job, CommandLine *line);

// The plan of a spec with its examples and its tuning, for `finish_plan`.
Plan *plan_spec(Job *job, const Spec *spec, const BuildOptions *options);
// Compiles and packs it, and prints its warnings.
Blob finish_plan(Job *job, Plan *plan);

// Reads --emit.
void choose_dumps(Job *job, CommandLine *line, BuildOptions *options);

#endif
