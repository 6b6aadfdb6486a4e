// tilecast bench: the time of each kernel at its shapes, beside its floor.
#include "timing/bench.h"
#include "cli/commands.h"
#include "cli/running.h"

static const Option OPTIONS[] = {
    SELECTION_OPTIONS,
    {"all", 'a', NULL, "time every variant whose guard holds, not just the one that dispatch picks"},
    SWEEP_OPTION,
    {"launches", 0, NULL, "also time each launch of a call"},
    {"no-check", 0, NULL, "do not compare results with the reference first"},
    {"json", 0, NULL, "print JSON instead of tables"},
    DEVICE_OPTIONS,
    JOBS_OPTION,
    {0},
};

static int run_bench(Job *job, CommandLine *line) {
  Selection selection = selection_options(job, line);
  selection.timed_only = true;
  BenchOptions options = {option_given(line, "all") || option_given(line, "sweep"), option_given(line, "no-check"),
                          option_given(line, "json"), option_given(line, "launches")};
  Session *session = open_device(job, line);
  load_spec_or_bundle(job, line, session, line->operands.items[0], false);
  Subjects subjects = session_subjects(job, session, selection.kernels);
  check_selection(job, &selection, subjects);
  if (!options.json)
    printf(is_simulated(session) ? "The %s counts warp instructions. These are no GPU timings.\n"
                                 : "%s, microseconds a call in a CUDA graph\n",
           session->info->name);
  return finish_session(session, bench_subjects(job, session, subjects, &selection, options));
}

const Command BENCH_COMMAND = {"bench", "SPEC-or-BUNDLE", 1, 1, "Time each kernel at its shapes, beside its floor",
                               OPTIONS, run_bench};
