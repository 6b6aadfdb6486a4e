// Options and start-up of check, run, bench and tune.
#include "cli/running.h"

#include "build/stages.h"
#include "support/file.h"
#include "support/paths.h"
#include "support/text.h"

#include <stdlib.h>

enum { DEFAULT_SIZE_MIB = 24, MOST_SIZE_MIB = 1 << 24 };
enum { DEFAULT_INSTRUCTION_LIMIT = 4000000, DEFAULT_TIMEOUT = 20, LONGEST_TIMEOUT = 86400, MOST_DEVICES = 1024 };

DeviceOptions device_options(Job *job, CommandLine *line) {
  DeviceOptions options = {
      .target = option_text(line, "target", NULL),
      .seed = option_integer(job, line, "seed", 0, INT64_MAX, 0),
      .instruction_limit = option_integer(job, line, "limit", 1, INT64_MAX >> 8, DEFAULT_INSTRUCTION_LIMIT),
      .size_limit = (size_t)option_integer(job, line, "size-limit", 1, MOST_SIZE_MIB, DEFAULT_SIZE_MIB) << 20,
      .time_limit = (double)option_integer(job, line, "timeout", 1, LONGEST_TIMEOUT, DEFAULT_TIMEOUT),
  };
  if (options.target) options.target = find_target(job, options.target, NOWHERE)->name;
  const char *device = option_text(line, "device", NULL);
  if (!device) return options;
  int64_t ordinal = 0;
  const char *number = after_prefix(device, "cuda:");
  bool is_numbered = number && parse_integer(number, &ordinal);
  options.gpu = after_prefix(device, "sim:");
  if (same_text(device, "sim") || options.gpu)
    options.kind = DEVICE_SIMULATOR;
  else if (same_text(device, "cuda") || (is_numbered && ordinal >= 0 && ordinal < MOST_DEVICES))
    options.kind = DEVICE_CUDA;
  else
    fail_usage(job, line, "--device takes cuda, cuda:N, sim or sim:GPU, not '%s'", device);
  options.ordinal = (int)ordinal;
  return options;
}

static ShapeChoice read_shape_choice(Job *job, CommandLine *line, const char *text) {
  size_t length = strcspn(text, "=");
  ShapeChoice choice = {arena_substring(job->arena, text, length)};
  Strings values = split_text(job->arena, text + length + (text[length] != 0), ",");
  FOR_EACH (value, values) {
    int64_t integer = 0;
    if (!parse_integer(*value, &integer)) fail_usage(job, line, "'%s' in --shape %s is no integer", *value, text);
    PUSH(job->arena, choice.values, integer);
  }
  if (!length || !values.count) fail_usage(job, line, "--shape takes NAME=A,B,..., not '%s'", text);
  return choice;
}

Selection selection_options(Job *job, CommandLine *line) {
  Selection selection = {option_list(job, line, "kernel"), option_list(job, line, "case"),
                         option_values(job, line, "variant")};
  Strings shapes = option_values(job, line, "shape");
  FOR_EACH (text, shapes)
    PUSH(job->arena, selection.shapes, read_shape_choice(job, line, *text));
  return selection;
}

const char *target_for(Job *job, const Spec *spec, int capability, const char *wanted) {
  if (wanted) return wanted;
  const Target *best = NULL;
  int64_t best_fit = 0;
  FOR_EACH (listed, spec->targets) {
    const Target *target = *listed;
    int64_t fit = target_fit(target->capability, target->exact, capability);
    if (fit <= best_fit) continue;
    best_fit = fit;
    best = target;
  }
  if (!best)
    fail(job, NOWHERE, "%s has no target that a GPU of capability %d.%d can run; give one with --target", spec->path,
         capability / 10, capability % 10);
  return best->name;
}

void announce_simulator(const DeviceOptions *options) {
  fputs(options->kind == DEVICE_ANY ? "No GPU was found, so kernels run on the simulator.\n"
                                    : "Kernels run on the simulator.\n",
        stderr);
}

Session *open_device(Job *job, CommandLine *line) {
  DeviceOptions options = device_options(job, line);
  Session *session = open_session(job, &options);
  if (is_simulated(session)) announce_simulator(&options);
  return session;
}

static Blob build_for_session(Job *job, CommandLine *line, const Session *session, const char *path, bool shrinks) {
  BuildOptions options = build_options(job, line);
  options.shrinks = shrinks;
  options.ptx_only |= is_simulated(session);
  options.keeps_rejected = true;
  options.targets = (Strings){0};
  const Spec *spec = read_spec(job, path, templates_folder(job));
  PUSH(job->arena, options.targets, target_for(job, spec, session->info->capability, session->options.target));
  Plan *plan = plan_spec(job, spec, &options);
  Instances instances = all_instances(job->arena, plan);
  FOR_EACH (instance, instances)
    if ((*instance)->shrunk.count)
      printf("For the simulator, %s is shrunk to %s.\n", describe_instance(job->arena, *instance),
             settings_text(job->arena, (*instance)->shrunk));
  FOR_EACH (kernel, plan->kernels)
    FOR_EACH (instance, (*kernel)->instances)
      if (option_given(line, "sweep") && !(*kernel)->hidden) add_sweep(job, *instance, plan->targets.items[0]);
  Blob bundle = finish_plan(job, plan);
  instances = all_instances(job->arena, plan);
  FOR_EACH (instance, instances)
    FOR_EACH (candidate, (*instance)->candidates)
      if (candidate->error && candidate->forced_only)
        fprintf(stderr, "%s is left out: %s\n", candidate->name, candidate->error);
  return bundle;
}

void load_spec_or_bundle(Job *job, CommandLine *line, Session *session, const char *path, bool shrinks) {
  session->folder = path_folder(job->arena, path);
  note_path(job, PATH_READ, path);
  tilecast_status status = load_bundle_file(session, path);
  if (status == TILECAST_ERROR_BUNDLE && !same_text(path_ending(path), ".tcb")) {
    load_bundle(job, session, build_for_session(job, line, session, path, shrinks));
    return;
  }
  require(job, status);
  if (option_given(line, "sweep")) fail_usage(job, line, "--sweep needs a spec, and %s is a bundle", path);
}

int finish_session(const Session *session, size_t failures) {
  if (!session->broken) return failures ? EXIT_BAD_INPUT : 0;
  fflush(stdout);
  _Exit(EXIT_BAD_INPUT);
}
