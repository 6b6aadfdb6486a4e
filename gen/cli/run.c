// tilecast run: one call on tensors from a file.
#include "cli/commands.h"
#include "cli/running.h"
#include "runner/replay.h"
#include "support/paths.h"
#include "support/text.h"

enum { FIXED_OPERANDS = 3 };

static const Option OPTIONS[] = {
    {"output", 'o', "FILE", "the safetensors file for outputs and in-place arguments", true},
    {"variant", 0, "NAME", "force this variant"},
    {"record", 0, NULL, "write the inputs and scalars too, as check --expect reads them"},
    DEVICE_OPTIONS,
    {0},
};

static int run_once(Job *job, CommandLine *line) {
  const char *const *operands = line->operands.items;
  Strings assignments = {line->operands.items + FIXED_OPERANDS, line->operands.count - FIXED_OPERANDS};
  FOR_EACH (assignment, assignments)
    if (!strchr(*assignment, '=')) fail_usage(job, line, "expected NAME=VALUE, not '%s'", *assignment);
  Session *session = open_device(job, line);
  // Nothing can be skipped here, so the simulator takes as long as it needs.
  if (!option_given(line, "limit")) session->options.instruction_limit = 0;
  load_spec_or_bundle(job, line, session, operands[0], false);
  TensorFile input = read_safetensors(job, operands[2]);
  claim_output(job, option_text(line, "output", NULL));
  Eligibilities variants = {0};
  Trial *trial = start_trial(job, session, recorded_example(job, session, operands[1], &input, assignments, &variants),
                             option_given(line, "record") ? POISON : 0);
  Outcome outcome = run_variant(trial, option_text(line, "variant", NULL));
  if (outcome.status != STATUS_OK) {
    fprintf(stderr, "error: %s\n", outcome.reason);
    return finish_session(session, 1);
  }
  TensorFile output = option_given(line, "record") ? collect_recording(trial) : collect_results(trial);
  write_safetensors(job, option_text(line, "output", NULL), &output);
  return 0;
}

const Command RUN_COMMAND = {"run",   "BUNDLE KERNEL IN.safetensors [NAME=VALUE...]", FIXED_OPERANDS,
                             -1,      "Make one call on tensors from a file",         OPTIONS,
                             run_once};
