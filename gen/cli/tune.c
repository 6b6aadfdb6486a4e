// tilecast tune: sweeps a spec, or merges the logs of sweeps, and records the winners for `build`.
#include "tune/tune.h"
#include "cli/commands.h"
#include "cli/running.h"
#include "support/file.h"
#include "support/paths.h"
#include "support/text.h"
#include "tune/conclude.h"
#include "tune/summary.h"
#include "tune/tuning_file.h"
#include "tune/worker.h"

#include <errno.h>

enum { MOST_SHARDS = 1 << 20, LONGEST_BUDGET = 1 << 24 };

static const Option OPTIONS[] = {
    SELECTION_OPTIONS,
    {"inputs", 0, "FILE", "time the tensors of this safetensors file, not the operator's; may be repeated"},
    {"budget", 0, "SECONDS", "search from the defaults for about this long, instead of trying every candidate"},
    {"shard", 0, "I/N", "measure only part I of N, for a later --merge; 0 and N are the same part"},
    {"merge", 0, NULL, "measure nothing: add the given logs to the log, and choose from that"},
    {"log", 0, "FILE", "the log to resume and append to (default: in the folder SPEC.tuning)"},
    {"html", 0, "FILE", "where to write the report's page (default: in that folder too)"},
    {"json", 0, NULL, "print the report as JSON"},
    DEVICE_OPTIONS,
    JOBS_OPTION,
    PTX_ONLY_OPTION,
    {0},
};

static void read_shard(Job *job, CommandLine *line, TuneOptions *options) {
  const char *text = option_text(line, "shard", "0/1");
  Strings parts = split_text(job->arena, text, "/");
  int64_t shard = 0, count = 0;
  bool is_pair = parts.count == 2 && parse_integer(parts.items[0], &shard) && parse_integer(parts.items[1], &count);
  if (!is_pair || count < 1 || count > MOST_SHARDS || shard < 0 || shard > count)
    fail_usage(job, line, "--shard takes I/N with I from 0 to N, not '%s'", text);
  options->shard = shard % count;
  options->shard_count = count;
}

static TuneOptions tune_options(Job *job, CommandLine *line) {
  TuneOptions options = {selection_options(job, line),
                         .budget = (double)option_integer(job, line, "budget", 1, LONGEST_BUDGET, 0),
                         .device = device_options(job, line), .build = build_options(job, line)};
  read_shard(job, line, &options);
  if (option_given(line, "shard") + option_given(line, "budget") + option_given(line, "merge") > 1)
    fail_usage(job, line, "--shard, --budget and --merge exclude each other");
  if (line->operands.count > 1 && !option_given(line, "merge"))
    fail_usage(job, line, "unexpected '%s'; only --merge takes logs", line->operands.items[1]);
  options.build.ptx_only |= option_given(line, "merge");
  Strings inputs = option_values(job, line, "inputs");
  FOR_EACH (path, inputs)
    PUSH(job->arena, options.inputs, read_safetensors(job, *path));
  return options;
}

static const char *make_tuning_folder(Job *job, const Spec *spec) {
  const char *folder = tuning_folder(job->arena, spec->path);
  make_folder(job, folder);
  return folder;
}

static const char *log_path(Job *job, const CommandLine *line, const Spec *spec, const TuneOptions *options) {
  if (option_given(line, "log")) return option_text(line, "log", NULL);
  const char *folder = make_tuning_folder(job, spec);
  if (!option_given(line, "shard")) return arena_format(job->arena, "%s/log.jsonl", folder);
  return arena_format(job->arena, "%s/shard-%lld-of-%lld.jsonl", folder, (long long)options->shard,
                      (long long)options->shard_count);
}

static const char *page_path(Job *job, const CommandLine *line, const Spec *spec) {
  return option_text(line, "html", path_join(job->arena, tuning_folder(job->arena, spec->path), "report.html"));
}

// Whether the file lies in the spec's tuning folder and has this ending, which says what it holds there.
static bool is_reserved(Job *job, const Spec *spec, const char *path, const char *ending) {
  Arena *arena = job->arena;
  const char *location = output_location(arena, path);
  const char *folder = real_path(arena, tuning_folder(arena, spec->path));
  return same_text(path_ending(location), ending) && same_text(path_folder(arena, location), folder);
}

// A page replaces only a page, so that it cannot take the place of a file that this sweep happens not to read.
static bool holds_other_text(Job *job, const char *path) {
  if (!is_file(path)) return false;
  FILE *file = fopen(path, "rb");
  if (!file) fail(job, NOWHERE, "cannot read %s: %s", path, strerror(errno));
  int first = fgetc(file);
  fclose(file);
  return first != EOF && first != '<';
}

// Found out now, not after the sweep.
static void claim_outputs(Job *job, const CommandLine *line, const Spec *spec, const char *log) {
  const char *page = page_path(job, line, spec);
  if (is_reserved(job, spec, log, TUNING_EXTENSION))
    fail(job, NOWHERE, "%s is the place of a tuning file; name another file for the log", log);
  if (is_reserved(job, spec, page, TUNING_EXTENSION) || is_reserved(job, spec, page, ".jsonl"))
    fail(job, NOWHERE, "%s is the place of a tuning file or a log; name another file for the page", page);
  claim_output(job, log);
  claim_output(job, page);
  if (holds_other_text(job, page)) fail(job, NOWHERE, "%s holds no HTML; name another file for the page", page);
}

static void warn_of_stale(const Sweep *sweep, const Log *log) {
  if (!sweep->stale) return;
  const char *use = sweep->uses_stale ? "count only for kernels that have no others" : "are not used";
  fprintf(stderr, "warning: %zu results in %s are stale and %s: they come from other code, examples or releases\n",
          sweep->stale, log->path, use);
}

static Sweep *measure_here(Job *job, const CommandLine *line, const Spec *spec, TuneOptions *options, Log *log) {
  Machine machine = probe_machine(job, &options->device);
  machine.target = target_for(job, spec, machine.capability, options->device.target);
  if (is_simulator(machine)) {
    announce_simulator(&options->device);
    // It finds hangs by counting instructions, which does not depend on how busy the host is.
    if (!option_given(line, "timeout")) options->device.time_limit = 0;
  }
  options->device.kind = is_simulator(machine) ? DEVICE_SIMULATOR : DEVICE_CUDA;
  Sweep *sweep = run_sweep(job, spec, machine, options, log);
  warn_of_stale(sweep, log);
  return sweep;
}

static Sweeps merge_logs(Job *job, const CommandLine *line, const Spec *spec, const TuneOptions *options, Log *log) {
  Sweeps sweeps = {0};
  for (size_t i = 1; i < line->operands.count; i++)
    merge_log(job, log, line->operands.items[i]);
  FOR_EACH (machine, log->machines) {
    if (options->device.target && !same_text(options->device.target, machine->target)) continue;
    if (options->device.kind != DEVICE_ANY && is_simulator(*machine) != (options->device.kind == DEVICE_SIMULATOR))
      continue;
    const Sweep *sweep = recall_sweep(job, spec, *machine, options, log);
    warn_of_stale(sweep, log);
    conclude_sweep(job, sweep);
    PUSH(job->arena, sweeps, sweep);
  }
  if (!sweeps.count) fail(job, NOWHERE, "%s holds no results to choose from", log->path);
  return sweeps;
}

static void publish(Job *job, const CommandLine *line, const Spec *spec, Sweeps sweeps) {
  const char *path = page_path(job, line, spec);
  const char *page = render_page(job->arena, spec->model, sweeps);
  if (option_given(line, "json"))
    print_report_json(job->arena, spec->model, sweeps);
  else
    FOR_EACH (sweep, sweeps)
      print_summary(job->arena, *sweep);
  check_output(job, path);
  write_file(job, path, page, strlen(page));
  if (!option_given(line, "json")) printf("Wrote %s\n", path);
}

static int run_tune(Job *job, CommandLine *line) {
  TuneOptions options = tune_options(job, line);
  const Spec *spec = read_spec(job, line->operands.items[0], templates_folder(job));
  const char *log_file = log_path(job, line, spec, &options);
  if (!option_given(line, "shard")) make_tuning_folder(job, spec);
  claim_outputs(job, line, spec, log_file);
  Log *log = open_log(job, log_file);
  const Sweep *sweep = option_given(line, "merge") ? NULL : measure_here(job, line, spec, &options, log);
  if (sweep && option_given(line, "shard")) {
    printf("%zu results were measured and %zu resumed. Join %s with the other shards' logs by --merge.\n",
           sweep->measured, sweep->resumed, log->path);
    return 0;
  }
  if (sweep) conclude_sweep(job, sweep);
  Sweeps sweeps = sweep ? (Sweeps){&sweep, 1} : merge_logs(job, line, spec, &options, log);
  if (log->damaged) fprintf(stderr, "warning: %zu damaged lines of the logs were passed over\n", log->damaged);
  publish(job, line, spec, sweeps);
  return 0;
}

const Command TUNE_COMMAND = {"tune",  "SPEC [LOG...]", 1, -1, "Sweep the variants, and record the winners for build",
                              OPTIONS, run_tune};
