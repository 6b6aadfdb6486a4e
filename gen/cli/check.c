// tilecast check: every variant against the reference, or against recorded results.
#include "check/check.h"
#include "cli/commands.h"
#include "cli/running.h"

static const Option OPTIONS[] = {
    {"expect", 0, "FILE", "compare with the results recorded in this safetensors file; may be repeated"},
    SELECTION_OPTIONS,
    SWEEP_OPTION,
    DEVICE_OPTIONS,
    JOBS_OPTION,
    {"large", 0, NULL, "go to the edges of guards even where that takes over 256 MiB, and shrink no constant"},
    {"strict", 0, NULL, "exit with status 1 if the check is incomplete"},
    {"verbose", 'v', NULL, "name every example and every failure"},
    {0},
};

static void print_conclusion(const Session *session, Verdict verdict) {
  const char *device = is_simulated(session) ? "the simulator" : session->info->name;
  if (verdict == VERDICT_FAILED) {
    printf("The check FAILED on %s.\n", device);
    return;
  }
  if (verdict == VERDICT_PASSED)
    printf("The check passed on %s.\n", device);
  else
    printf("The check found no fault on %s, but is INCOMPLETE. Add examples for what it did not try%s.\n", device,
           is_simulated(session) ? ", or raise --limit and --size-limit" : "");
  if (!is_simulated(session)) printf("A GPU does not tell which lines and loops ran; --device sim does.\n");
}

static int run_check(Job *job, CommandLine *line) {
  Selection selection = selection_options(job, line);
  CheckOptions options = {option_given(line, "verbose"), option_given(line, "large")};
  Session *session = open_device(job, line);
  Strings recordings = option_values(job, line, "expect");
  bool shrinks = is_simulated(session) && !options.large && !recordings.count;
  load_spec_or_bundle(job, line, session, line->operands.items[0], shrinks);
  Subjects subjects = session_subjects(job, session, selection.kernels);
  check_selection(job, &selection, subjects);
  Verdict verdict = recordings.count ? VERDICT_PASSED : check_subjects(job, session, subjects, &selection, options);
  FOR_EACH (path, recordings) {
    TensorFile file = read_safetensors(job, *path);
    if (!session->broken) verdict = worse_verdict(verdict, check_recording(job, session, &file, &selection));
  }
  print_conclusion(session, verdict);
  return finish_session(session, verdict > (option_given(line, "strict") ? VERDICT_PASSED : VERDICT_INCOMPLETE));
}

const Command CHECK_COMMAND = {
    "check", "SPEC-or-BUNDLE", 1, 1, "Run every variant against the reference, on both sides of each guard",
    OPTIONS, run_check};
