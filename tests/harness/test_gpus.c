// On every GPU that the simulator can stand for, a default bundle has a fast variant for each call that an engine
// makes.
//
// Alone, it checks a sample of the shipped specs' kernels as PTX. `test_gpus SPEC...` checks those specs whole, and
// `test_gpus --assemble SPEC...` also has ptxas assemble them for every target.
#include "build/ptxas.h"
#include "check/embed.h"
#include "check/points.h"
#include "common/gpus.h"
#include "dispatch/dispatch.h"
#include "rig.h"
#include "support/file.h"
#include "tune/tuning_file.h"

#include <stdio.h>

// The sizes of graphs that engines capture, their neighbours, and chunks of a prefill.
static const int64_t BATCHES[] = {1,  2,  3,   4,   5,   8,   9,   16,  17,   24,   32,   33,   40,   48,
                                  64, 65, 100, 128, 129, 256, 257, 512, 1000, 2048, 4096, 8192, 16384};
static const char *const BATCH_VARIABLES[] = {"tokens", "rows", "chains", "count"};

// Parts of an H100: the smallest instance under MIG, and the smallest green context.
static const int PART_MULTIPROCESSORS[] = {16, 8};

typedef struct {
  const char *spec, *kernel; // A null kernel stands for all.
  bool assembles;
} Sample;

// Those with the largest clusters and the most shared memory.
static const Sample SAMPLES[] = {{SOURCE_FOLDER "/specs/minimax-m2.yaml", "mask"},
                                 {SOURCE_FOLDER "/specs/deepseek-v3.2.yaml", "index_score"}};

typedef struct {
  const char *name;
  Session *session;
  int cluster_limit;
} SimulatedGpu;
typedef VECTOR(SimulatedGpu) SimulatedGpus;

static Blob build_bundle(Job *job, const Sample *sample) {
  BuildOptions options = {.ptx_only = !sample->assembles};
  if (sample->kernel) PUSH(job->arena, options.kernels, sample->kernel);
  for (int row = 0; sample->assembles && row < TARGET_ROWS; row++)
    PUSH(job->arena, options.targets, TARGET_TABLE[row].name);
  Plan *plan = plan_build(job, read_spec(job, sample->spec, SOURCE_FOLDER "/templates"), &options);
  embed_examples(job, plan);
  apply_tuning(job, plan);
  add_stand_ins(job, plan);
  compile_plan(job, plan);
  Instances instances = all_instances(job->arena, plan);
  Strings complaints = plan->warnings;
  FOR_EACH (instance, instances)
    FOR_EACH (candidate, (*instance)->candidates)
      if (candidate->error && !candidate->gpu) PUSH(job->arena, complaints, candidate->error);
  if (complaints.count) fail_verbatim(job, join_text(job->arena, complaints, "\n"));
  return pack_plan(job, plan);
}

static void add_gpu(Job *job, SimulatedGpus *gpus, Blob bundle, const char *name, tilecast_simulator_options options) {
  Session *session = NEW(job->arena, Session);
  options.struct_size = sizeof options;
  require(job, device_open_simulator(&options, &session->device));
  session->info = device_info(session->device);
  load_bundle(job, session, bundle);
  PUSH(job->arena, *gpus, (SimulatedGpu){name, session, (int)options.cluster_limit});
}

// The H100 comes first.
static SimulatedGpus open_gpus(Job *job, Blob bundle) {
  SimulatedGpus gpus = {0};
  add_gpu(job, &gpus, bundle, "the default GPU", (tilecast_simulator_options){.cluster_limit = TARGET_MAX_CLUSTER});
  for (const GpuModel *model = GPU_TABLE; model < GPU_TABLE + GPU_ROWS; model++)
    add_gpu(job, &gpus, bundle, model->name,
            (tilecast_simulator_options){.gpu = model->name, .cluster_limit = model->cluster_limit});
  for (size_t i = 0; i < COUNT_OF(PART_MULTIPROCESSORS); i++) {
    tilecast_simulator_options part = {.multiprocessors = PART_MULTIPROCESSORS[i], .cluster_limit = PORTABLE_CLUSTER};
    add_gpu(job, &gpus, bundle, arena_format(job->arena, "%d multiprocessors of an H100", part.multiprocessors), part);
  }
  return gpus;
}

static bool has_other_variants(const Dispatch *dispatch) {
  FOR_EACH (variant, dispatch->bound.specialisation->variants)
    if (!variant->reference) return true;
  return false;
}

// Fails unless its launches fit the GPU. An operator that is only a part of another may have nothing but a reference.
static bool is_fast(Job *job, const SimulatedGpu *gpu, const Dispatch *dispatch) {
  const BundleVariant *variant = dispatch->variant;
  bool fits = variant_shared_bytes(variant) <= gpu->session->info->shared_limit &&
              variant_cluster(variant) <= (uint32_t)gpu->cluster_limit;
  if (!fits) fail(job, NOWHERE, "%s does not fit %s", variant->name, gpu->name);
  return !variant->reference || !has_other_variants(dispatch);
}

// Whether neither the call nor any that it makes takes a reference.
static bool takes_fast_variants(Job *job, const SimulatedGpu *gpu, const Example *example) {
  const tilecast_kernel *kernel = session_kernel(job, gpu->session, example->subject->kernel_name);
  tilecast_call call = example_call(job->arena, example, gpu->session->info->location, NULL);
  Callees callees = {NEW_ARRAY(job->arena, Callee, callee_room(kernel))};
  Dispatch *dispatch = NEW_WITH(job->arena, Dispatch, .callees = &callees);
  size_t launches = 0;
  require(job, begin_dispatch(dispatch, kernel, &call, NEW(job->arena, StandIns), WANT_VARIANT));
  require(job, choose_variant(dispatch));
  require(job, rehearse_launches(dispatch, &launches));
  bool fast = is_fast(job, gpu, dispatch);
  for (size_t i = 0; i < callees.count; i++)
    fast &= is_fast(job, gpu, &callees.items[i].dispatch);
  return fast;
}

typedef struct {
  SimulatedGpus gpus;
  const Subject *subject;
  Point point;
  size_t calls;
} Walk;

// An untimed case may be one that only the reference serves, on the H100 too.
static void check_point(Job *job, void *data) {
  Walk *walk = data;
  const SimulatedGpu *h100 = walk->gpus.items;
  const Example *example = example_at(job, h100->session, walk->subject, walk->point, &(Eligibilities){0});
  if (!example || (!walk->point.example_case->timed && !takes_fast_variants(job, h100, example))) return;
  FOR_EACH (gpu, walk->gpus) {
    if (!takes_fast_variants(job, gpu, example))
      fail(job, NOWHERE, "%s takes the reference on %s for %s", subject_title(job->arena, walk->subject), gpu->name,
           example_title(job->arena, example));
    walk->calls++;
  }
}

static void check_points(Job *job, Walk *walk, const Selection *selection) {
  Points points = declared_points(job, walk->subject, selection);
  FOR_EACH (point, points) {
    walk->point = *point;
    walk->point.derived = selection->shapes.count > 0;
    run_scratch(job, check_point, walk);
  }
}

static Selection every_batch(Arena *arena, const Subject *subject) {
  Selection selection = {0};
  for (size_t i = 0; i < COUNT_OF(BATCH_VARIABLES) && !selection.shapes.count; i++) {
    if (!has_text(subject->variables, BATCH_VARIABLES[i])) continue;
    ShapeChoice choice = {BATCH_VARIABLES[i]};
    for (size_t batch = 0; batch < COUNT_OF(BATCHES); batch++)
      PUSH(arena, choice.values, BATCHES[batch]);
    PUSH(arena, selection.shapes, choice);
  }
  return selection;
}

static void check_sample(Job *job, void *data) {
  const Sample *sample = data;
  if (sample->assembles && !find_ptxas(job)) fail(job, NOWHERE, "there is no ptxas");
  Walk walk = {open_gpus(job, build_bundle(job, sample))};
  Subjects subjects = session_subjects(job, walk.gpus.items->session, (Strings){0});
  FOR_EACH (subject, subjects) {
    size_t earlier = walk.calls;
    walk.subject = *subject;
    Selection batches = every_batch(job->arena, *subject);
    check_points(job, &walk, &(Selection){0});
    check_points(job, &walk, &batches);
    if (walk.calls == earlier) fail(job, NOWHERE, "no call of %s was checked", subject_title(job->arena, *subject));
  }
  printf("%s: %zu calls take fast variants\n", path_stem(job->arena, sample->spec), walk.calls);
  FOR_EACH (gpu, walk.gpus) {
    tilecast_close(gpu->session->bundle);
    device_close(gpu->session->device);
  }
}

static bool passes(Sample sample) {
  Job job = {arena_create()};
  bool passed = job_try(&job, check_sample, &sample);
  if (!passed) printf("%s: %s\n", sample.spec, job.error);
  fflush(stdout);
  arena_destroy(job.arena);
  return passed;
}

int main(int count, char **words) {
  bool assembles = count > 1 && same_text(words[1], "--assemble");
  bool passed = true;
  for (int i = 1 + assembles; i < count; i++)
    passed &= passes((Sample){words[i], NULL, assembles});
  for (size_t i = 0; count == 1 && i < COUNT_OF(SAMPLES); i++)
    passed &= passes(SAMPLES[i]);
  return !passed;
}
