// Expands a spec into contests, and compiles their entries.
#include "tune/contest.h"

#include "check/embed.h"
#include "runner/replay.h"
#include "support/text.h"
#include "tune/hashes.h"

#include <math.h>

// Awkward cases are there for their values, which a small shape shows as well as a large one.
enum { LARGEST_UNTIMED_INPUT = 16 << 20 };

const char *const STATUS_NAMES[STATUS_COUNT] = {"unknown", "ok",    "excluded", "skipped",
                                                "wrong",   "fault", "hang",     "compile error"};

const char *label_of(const Instance *instance) {
  return instance->signature.label ? instance->signature.label : "";
}

static double later_median(const Result *result) {
  const double *times = result->times;
  return fmax(fmin(times[1], times[2]), fmin(fmax(times[1], times[2]), times[3]));
}

double entry_time(const Contest *contest, const Entry *entry, size_t station) {
  const Result *own = &entry->results[station];
  if (own->rounds < TIMING_ROUNDS) return own->times[0];
  double first = 0, later = 0;
  FOR_EACH (other, contest->entries) {
    const Result *result = &other->results[station];
    if (result->rounds == TIMING_ROUNDS) first += result->times[0], later += later_median(result);
  }
  return later > 0 ? round(later_median(own) * first / later * 1000) / 1000 : 0;
}

int failed_at(const Contest *contest, const Entry *entry) {
  for (size_t i = 0; i < contest->stations.count; i++)
    if (entry->results[i].status >= STATUS_WRONG) return (int)i;
  return -1;
}

bool is_skipped(const Contest *contest, size_t station) {
  return contest->entries.items[contest->reference].results[station].status == STATUS_SKIPPED;
}

double best_time(const Contest *contest, size_t station) {
  double best = INFINITY;
  FOR_EACH (entry, contest->entries) {
    double time = entry->results[station].status == STATUS_OK ? entry_time(contest, entry, station) : INFINITY;
    if (time < best && failed_at(contest, entry) < 0) best = time;
  }
  return best;
}

// Stations

static void add_feature(Arena *arena, Features *features, Feature feature) {
  FOR_EACH (other, *features)
    if (same_text(other->name, feature.name)) return;
  PUSH(arena, *features, feature);
}

// The size that the call's inputs give a dimension. One that none gives is of no use in a guard.
static int64_t dimension_size(const Example *example, size_t dimension) {
  FOR_EACH (operand, example->operands) {
    const BundleArgument *argument = &example->subject->signature->arguments.items[operand->argument];
    for (size_t axis = 0; axis < argument->axes.count; axis++)
      if (argument->axes.items[axis].kind == AXIS_DIMENSION && argument->axes.items[axis].dimension == dimension)
        return operand->shape[axis];
  }
  return 0;
}

static bool is_input_dimension(const BundleSpecialisation *signature, size_t dimension) {
  bool given = false;
  FOR_EACH (argument, signature->arguments)
    FOR_EACH (axis, argument->axes)
      given |= argument->role != TILECAST_OUT && axis->kind == AXIS_DIMENSION && axis->dimension == dimension &&
               (argument->presence == TILECAST_REQUIRED ||
                !program_given(&signature->dimensions.items[dimension].default_value));
  return given;
}

static void add_argument_features(Arena *arena, const Example *example, size_t index, Features *features) {
  const BundleArgument *argument = &example->subject->signature->arguments.items[index];
  int64_t tensors = 0, elements = 0;
  FOR_EACH (operand, example->operands)
    if (operand->argument == index) tensors++, elements += operand->count;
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
  if (argument->kind == TILECAST_INTEGER)
    add_feature(arena, features,
                (Feature){argument->name,
                          example->scalars[index].kind ? example->scalars[index].integer : argument->default_integer});
}

// The same names in the same order for every example of a subject.
static Features features_of(Arena *arena, const Example *example) {
  const BundleSpecialisation *signature = example->subject->signature;
  Features features = {0};
  for (size_t i = 0; i < signature->dimensions.count; i++)
    if (is_input_dimension(signature, i))
      add_feature(arena, &features, (Feature){signature->dimensions.items[i].name, dimension_size(example, i)});
  for (size_t i = 0; i < signature->arguments.count; i++) add_argument_features(arena, example, i, &features);
  return features;
}

// Of two features that tell the same points apart, rules test the earlier. That should be one that the shapes name, not
// one that only follows from them in the examples, as a cache's size does from the number of requests.
static Features named_first(Arena *arena, Features features, Shape shape) {
  Features ordered = {0};
  FOR_EACH (feature, features)
    FOR_EACH (variable, shape)
      if (same_text(variable->name, feature->name)) add_feature(arena, &ordered, *feature);
  FOR_EACH (feature, features) add_feature(arena, &ordered, *feature);
  return ordered;
}

static void add_station(Job *job, Contest *contest, Station station, const Example *example) {
  station.origin = example->origin;
  const Station *first = contest->stations.count ? contest->stations.items : &station;
  station.features = named_first(job->arena, features_of(job->arena, example), first->point.shape);
  station.hash = hash_example(job->arena, example) + station.timed;
  station.shape = station.point.shape;
  if (station.file)
    FOR_EACH (feature, station.features)
      if (find_dimension(contest->subject->signature, feature->name) >= 0)
        PUSH(job->arena, station.shape, (Variable){feature->name, feature->value});
  PUSH(job->arena, contest->stations, station);
}

static bool file_is_for(const Sweep *sweep, const TensorFile *file, const char *kernel) {
  FOR_EACH (note, file->notes)
    if (same_text(note->key, KERNEL_NOTE)) return same_text(note->value, kernel);
  size_t visible = 0;
  FOR_EACH (planned, sweep->plan->kernels) visible += !(*planned)->hidden;
  return visible == 1;
}

static void add_points(Job *job, const TuneOptions *options, Contest *contest, Points points, bool timed) {
  FOR_EACH (point, points) {
    const Example *example = example_of_case(job, contest->subject, point->example_case, point->shape, point->placement,
                                             options->device.seed);
    if (example && (timed || example_bytes(example) <= LARGEST_UNTIMED_INPUT))
      add_station(job, contest, (Station){*point, .timed = timed}, example);
  }
}

static void add_stations(Job *job, const Sweep *sweep, const Session *dispatch, Contest *contest) {
  const TuneOptions *options = sweep->options;
  FOR_EACH (file, options->inputs)
    if (file_is_for(sweep, file, contest->subject->kernel_name))
      add_station(job, contest, (Station){.file = file, .timed = true},
                  example_of_file(job, contest->subject, file, (Strings){0}));
  // Naming cases picks those to time. The others still check the candidates.
  Selection every_case = options->selection;
  every_case.cases = (Strings){0};
  Strings named = options->selection.cases;
  Points points = declared_points(job, contest->subject, &every_case), timed = {0}, untimed = {0};
  FOR_EACH (point, points) {
    const Case *own = point->example_case;
    if (!options->inputs.count && (named.count ? find_name(named, own->name) >= 0 : own->timed))
      PUSH(job->arena, timed, *point);
    else
      PUSH(job->arena, untimed, *point);
  }
  // A variant that serves only sizes between two shapes would otherwise be hidden by their winners, untried.
  add_points(job, options, contest, with_turning_points(job, dispatch, contest->subject, timed), true);
  if (contest->stations.count) add_points(job, options, contest, untimed, false);
}

// Entries

static void add_entry(Job *job, Contest *contest, Candidate candidate, bool is_default) {
  candidate.name = candidate_name(job->arena, &candidate);
  candidate.forced_only = !is_default;
  candidate.may_fail = !candidate.variant->reference;
  FOR_EACH (other, contest->entries)
    if (same_text(other->candidate.name, candidate.name)) return;
  if (candidate.variant->reference && is_default) contest->reference = contest->entries.count;
  PUSH(job->arena, contest->entries,
       (Entry){candidate, is_default, .results = NEW_ARRAY(job->arena, Result, contest->stations.count)});
}

static void add_entries(Job *job, const Sweep *sweep, Contest *contest) {
  FOR_EACH (candidate, contest->instance->candidates) add_entry(job, contest, *candidate, true);
  Candidates others = sweep_candidates(job, contest->instance, sweep->plan->targets.items[0]);
  FOR_EACH (candidate, others)
    if (selects_variant(&sweep->options->selection, candidate_name(job->arena, candidate)))
      add_entry(job, contest, *candidate, false);
  contest->instance->candidates = (Candidates){0};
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
  Sweep *sweep = NEW(job->arena, Sweep);
  *sweep = (Sweep){options, machine, plan_build(job, spec, &build)};
  embed_examples(job, sweep->plan);
  const Session *dispatch = open_dispatch(job, sweep);
  Subjects subjects = {0};
  int64_t stations = 0;
  FOR_EACH (kernel, sweep->plan->kernels)
    for (size_t i = 0; i < (*kernel)->instances.count && !(*kernel)->hidden; i++) {
      Contest *contest = NEW(job->arena, Contest);
      Subject *subject = subject_of_instance(job, *kernel, i);
      *contest = (Contest){(*kernel)->instances.items[i], subject};
      PUSH(job->arena, subjects, subject);
      add_stations(job, sweep, dispatch, contest);
      if (!contest->stations.count) continue;
      add_entries(job, sweep, contest);
      FOR_EACH (station, contest->stations) station->ours = stations++ % options->shard_count == options->shard;
      PUSH(job->arena, sweep->contests, contest);
    }
  check_selection(job, &options->selection, subjects);
  if (!sweep->contests.count)
    fail(job, NOWHERE,
         options->inputs.count ? "the inputs name no kernel of %s; give theirs with --kernel"
                               : "no kernel of %s has a timed example",
         spec->path);
  return sweep;
}

static void note_compiled(Job *job, const BundleModel *model, Contest *contest, Entry *entry) {
  FOR_EACH (candidate, contest->instance->candidates)
    if (same_text(candidate->name, entry->candidate.name)) entry->candidate = *candidate;
  entry->source = source_of(job->arena, contest->instance, &entry->candidate);
  FOR_EACH (kernel, model->kernels)
    if (same_text(kernel->name, contest->subject->kernel_name))
      FOR_EACH (variant, kernel->specialisations.items[contest->subject->specialisation].variants)
        if (same_text(variant->name, entry->candidate.name)) entry->code = code_of(model, variant);
}

Blob compile_entries(Job *job, Sweep *sweep) {
  FOR_EACH (contest, sweep->contests)
    FOR_EACH (entry, (*contest)->entries)
      if (entry->entered && !entry->source) PUSH(job->arena, (*contest)->instance->candidates, entry->candidate);
  compile_plan(job, sweep->plan);
  Blob bytes = pack_plan(job, sweep->plan);
  tilecast_bundle *bundle = NULL;
  require(job, tilecast_open_memory(bytes.data, bytes.size, NULL, &bundle));
  keep_bundle(job->arena, bundle);
  FOR_EACH (contest, sweep->contests)
    FOR_EACH (entry, (*contest)->entries)
      if (entry->entered && !entry->source) note_compiled(job, model_of_bundle(bundle), *contest, entry);
  return bytes;
}
