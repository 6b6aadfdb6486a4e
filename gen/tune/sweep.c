// Expands a spec into tasks, and compiles their configs.
#include "tune/sweep.h"

#include "build/fingerprint.h"
#include "check/embed.h"
#include "runner/replay.h"
#include "support/hash.h"
#include "support/text.h"
#include "tune/hashes.h"

#include <math.h>

// Awkward cases are there for their values, which a small shape shows as well as a large one.
enum { LARGEST_UNTIMED_INPUT = 16 << 20 };

const char *const STATUS_NAMES[STATUS_COUNT] = {"unknown", "ok",    "excluded", "skipped",
                                                "wrong",   "fault", "hang",     "compile error"};

static double later_median(const Result *result) {
  const double *times = result->times;
  return fmax(fmin(times[1], times[2]), fmin(fmax(times[1], times[2]), times[3]));
}

double config_time(const Task *task, const Config *config, size_t workload) {
  const Result *own = &config->results[workload];
  if (own->status != STATUS_OK) return NAN;
  if (own->rounds < TIMING_ROUNDS) return own->times[0];
  double first = 0, later = 0;
  FOR_EACH (other, task->configs) {
    const Result *result = &other->results[workload];
    if (result->rounds == TIMING_ROUNDS) {
      first += result->times[0];
      later += later_median(result);
    }
  }
  return later > 0 ? round(later_median(own) * first / later * 1000) / 1000 : 0;
}

uint64_t reference_code(const Task *task) {
  const PythonFunction *function = task->subject->python_reference;
  return function ? hash_python_function(HASH_START, function) : task->configs.items[task->last_default].code;
}

int failed_at(const Task *task, const Config *config) {
  for (size_t i = 0; i < task->workloads.count; i++)
    if (config->results[i].status >= STATUS_WRONG) return (int)i;
  return -1;
}

bool is_skipped(const Task *task, size_t workload) {
  return task->configs.items[task->last_default].results[workload].status == STATUS_SKIPPED;
}

bool passed_everywhere(const Task *task, const Config *config) {
  for (size_t i = 0; i < task->workloads.count; i++) {
    Status status = config->results[i].status;
    if (status != STATUS_OK && status != STATUS_EXCLUDED && !is_skipped(task, i)) return false;
  }
  return true;
}

double best_time(const Task *task, size_t workload) {
  double best = INFINITY;
  FOR_EACH (config, task->configs) {
    double time = config_time(task, config, workload);
    if (time < best && failed_at(task, config) < 0) best = time;
  }
  return best;
}

// Workloads

static void add_feature(Arena *arena, Features *features, Feature feature) {
  if (!FIND_NAMED(*features, feature.name)) PUSH(arena, *features, feature);
}

// The size that the call's inputs give a dimension. One that none gives is of no use in a guard.
static int64_t dimension_size(const Example *example, size_t dimension) {
  FOR_EACH (operand, example->operands) {
    int axis = axis_of_dimension(argument_at(example, operand->argument), dimension);
    if (axis >= 0) return operand->shape[axis];
  }
  return 0;
}

static bool is_input_dimension(const BundleSpecialisation *signature, size_t dimension) {
  bool has_default = program_given(&signature->dimensions.items[dimension].default_value);
  FOR_EACH (argument, signature->arguments) {
    if (argument->role == TILECAST_OUT || (has_default && argument->presence != TILECAST_REQUIRED)) continue;
    if (axis_of_dimension(argument, dimension) >= 0) return true;
  }
  return false;
}

static void add_argument_features(Arena *arena, const Example *example, size_t index, Features *features) {
  const BundleArgument *argument = argument_at(example, index);
  int64_t tensors = 0, elements = 0;
  FOR_EACH (operand, example->operands)
    if (operand->argument == index) {
      tensors++;
      elements += operand->count;
    }
  if (argument->presence == TILECAST_UNUSED || argument->role == TILECAST_OUT) return;
  if (argument->kind == TILECAST_TENSOR && argument->presence == TILECAST_OPTIONAL)
    add_feature(arena, features, (Feature){arena_format(arena, "present(%s)", argument->name), tensors, true});
  if (argument->kind == TILECAST_TENSOR && argument->presence == TILECAST_REQUIRED && argument->any_rank)
    add_feature(arena, features, (Feature){arena_format(arena, "numel(%s)", argument->name), elements});
  if (argument->kind == TILECAST_LIST && argument->presence == TILECAST_REQUIRED) {
    add_feature(arena, features,
                (Feature){arena_format(arena, "sum(numel(item) for item in %s)", argument->name), elements});
    add_feature(arena, features, (Feature){arena_format(arena, "len(%s)", argument->name), tensors});
  }
  if (argument->kind == TILECAST_INTEGER) {
    tilecast_value given = example->scalars[index];
    add_feature(arena, features, (Feature){argument->name, given.kind ? given.integer : argument->default_integer});
  }
}

// The same names in the same order for every example of a subject.
static Features features_of(Arena *arena, const Example *example) {
  const BundleSpecialisation *signature = example->subject->signature;
  Features features = {0};
  for (size_t i = 0; i < signature->dimensions.count; i++)
    if (is_input_dimension(signature, i))
      add_feature(arena, &features, (Feature){signature->dimensions.items[i].name, dimension_size(example, i)});
  for (size_t i = 0; i < signature->arguments.count; i++)
    add_argument_features(arena, example, i, &features);
  return features;
}

// Of two features that tell the same points apart, rules test the earlier. That should be one that the shapes name, not
// one that only follows from them in the examples, as a cache's size does from the number of requests.
static Features named_first(Arena *arena, Features features, Shape shape) {
  Features ordered = {0};
  FOR_EACH (feature, features)
    if (FIND_NAMED(shape, feature->name)) add_feature(arena, &ordered, *feature);
  FOR_EACH (feature, features)
    add_feature(arena, &ordered, *feature);
  return ordered;
}

static void add_workload(Job *job, Task *task, Workload workload, const Example *example) {
  workload.origin = example->origin;
  const Workload *first = task->workloads.count ? task->workloads.items : &workload;
  workload.features = named_first(job->arena, features_of(job->arena, example), first->point.shape);
  workload.hash = hash_example(job->arena, example) + workload.timed;
  workload.shape = workload.point.shape;
  if (workload.file)
    FOR_EACH (feature, workload.features)
      if (FIND_NAMED(task->subject->signature->dimensions, feature->name))
        PUSH(job->arena, workload.shape, (Variable){feature->name, feature->value});
  workload.title = arena_format(job->arena, "%s %s", workload.origin, shape_text(job->arena, workload.shape));
  PUSH(job->arena, task->workloads, workload);
}

static bool file_is_for(const Sweep *sweep, const TensorFile *file, const char *kernel) {
  const StoredNote *note = FIND_NAMED(file->notes, KERNEL_NOTE);
  if (note) return same_text(note->value, kernel);
  size_t visible = 0;
  FOR_EACH (planned, sweep->plan->kernels)
    visible += !(*planned)->hidden;
  return visible == 1;
}

static void add_points(Job *job, const TuneOptions *options, Task *task, Points points, bool timed) {
  FOR_EACH (point, points) {
    const Example *example =
        example_of_case(job, task->subject, point->example_case, point->shape, point->placement, options->device.seed);
    if (example && (timed || example_bytes(example) <= LARGEST_UNTIMED_INPUT))
      add_workload(job, task, (Workload){*point, .timed = timed}, example);
  }
}

static void add_workloads(Job *job, const Sweep *sweep, const Session *dispatch, Task *task) {
  const TuneOptions *options = sweep->options;
  FOR_EACH (file, options->inputs)
    if (file_is_for(sweep, file, task->subject->kernel_name))
      add_workload(job, task, (Workload){.file = file, .timed = true},
                   example_of_file(job, task->subject, file, (Strings){0}));
  // Naming cases picks those to time. The others still check the candidates.
  Selection every_case = options->selection;
  every_case.cases = (Strings){0};
  Strings named = options->selection.cases;
  Points points = declared_points(job, task->subject, &every_case);
  Points timed = {0};
  Points untimed = {0};
  FOR_EACH (point, points) {
    const Case *own = point->example_case;
    bool is_timed = named.count ? find_name(named, own->name) >= 0 : own->timed;
    if (is_timed && !options->inputs.count)
      PUSH(job->arena, timed, *point);
    else
      PUSH(job->arena, untimed, *point);
  }
  // A variant that serves only sizes between two shapes would otherwise be hidden by their winners, untried.
  add_points(job, options, task, with_dispatch_boundaries(job, dispatch, task->subject, timed), true);
  if (task->workloads.count) add_points(job, options, task, untimed, false);
}

// Configs

static void add_config(Job *job, Task *task, Candidate candidate, bool is_default) {
  candidate.name = candidate_name(job->arena, &candidate);
  candidate.forced_only = !is_default;
  candidate.may_fail = !candidate.variant->reference;
  FOR_EACH (other, task->configs)
    if (same_text(other->candidate.name, candidate.name)) return;
  if (is_default) task->last_default = task->configs.count;
  PUSH(job->arena, task->configs,
       (Config){candidate, is_default, .results = NEW_ARRAY(job->arena, Result, task->workloads.count)});
}

static void add_configs(Job *job, const Sweep *sweep, Task *task) {
  FOR_EACH (candidate, task->instance->candidates)
    add_config(job, task, *candidate, true);
  Candidates others = sweep_candidates(job, task->instance, sweep->plan->targets.items[0]);
  FOR_EACH (candidate, others)
    if (selects_variant(&sweep->options->selection, candidate_name(job->arena, candidate)))
      add_config(job, task, *candidate, false);
  task->instance->candidates = (Candidates){0};
}

// The untuned bundle on the simulator, where nothing runs: it only says what dispatch picks, alike on every host.
static const Session *open_dispatch(Job *job, const Sweep *sweep) {
  FOR_EACH (kernel, sweep->plan->kernels)
    FOR_EACH (instance, (*kernel)->instances)
      FOR_EACH (candidate, (*instance)->candidates)
        candidate->may_fail = !(*kernel)->hidden && !candidate->variant->reference;
  compile_plan(job, sweep->plan);
  Session *session = open_session(job, &(DeviceOptions){DEVICE_SIMULATOR, .target = sweep->machine.target});
  load_bundle(job, session, pack_plan(job, sweep->plan));
  return session;
}

Sweep *plan_sweep(Job *job, const Spec *spec, Machine machine, const TuneOptions *options) {
  BuildOptions build = options->build;
  build.targets = (Strings){0};
  build.ptx_only |= is_simulator(machine);
  PUSH(job->arena, build.targets, machine.target);
  Sweep *sweep = NEW_WITH(job->arena, Sweep, options, machine, plan_build(job, spec, &build));
  // Tuning files serve only the callees here.
  FOR_EACH (kernel, sweep->plan->kernels)
    (*kernel)->is_tuned = true;
  embed_examples(job, sweep->plan);
  const Session *dispatch = open_dispatch(job, sweep);
  Subjects subjects = {0};
  int64_t workloads = 0;
  FOR_EACH (kernel, sweep->plan->kernels)
    for (size_t i = 0; i < (*kernel)->instances.count && !(*kernel)->hidden; i++) {
      Subject *subject = subject_of_instance(job, *kernel, i);
      Task *task = NEW_WITH(job->arena, Task, (*kernel)->instances.items[i], subject);
      PUSH(job->arena, subjects, subject);
      add_workloads(job, sweep, dispatch, task);
      if (!task->workloads.count) continue;
      add_configs(job, sweep, task);
      FOR_EACH (workload, task->workloads)
        workload->in_shard = workloads++ % options->shard_count == options->shard;
      PUSH(job->arena, sweep->tasks, task);
    }
  check_selection(job, &options->selection, subjects);
  if (!sweep->tasks.count)
    fail(job, NOWHERE,
         options->inputs.count ? "the inputs name no kernel of %s; give theirs with --kernel"
                               : "no kernel of %s has a timed example",
         spec->path);
  return sweep;
}

static void note_compiled(Job *job, const Task *task, Config *config) {
  config->candidate = *FIND_NAMED(task->instance->candidates, config->candidate.name);
  if (config->candidate.error) {
    config->code = HASH_START;
    return;
  }
  config->code = fingerprint_code(job, task->instance, &config->candidate);
  config->ptx = fingerprint_ptx(&config->candidate);
}

Blob compile_configs(Job *job, Sweep *sweep) {
  FOR_EACH (task, sweep->tasks)
    FOR_EACH (config, (*task)->configs)
      if (config->scheduled && !config->code) PUSH(job->arena, (*task)->instance->candidates, config->candidate);
  plan_callees(job, sweep->plan);
  apply_tuning(job, sweep->plan);
  compile_plan(job, sweep->plan);
  FOR_EACH (task, sweep->tasks)
    FOR_EACH (config, (*task)->configs)
      if (config->scheduled && !config->code) note_compiled(job, *task, config);
  return pack_plan(job, sweep->plan);
}
