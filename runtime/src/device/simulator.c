// The driver table on the simulator, and its public functions.
#include "bundle/tensor.h"
#include "common/gpus.h"
#include "device/driver.h"
#include "device/tracing.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { DEFAULT_CAPABILITY = 90 };

struct tilecast_simulator {
  Driver driver;
  tilecast_simulator_options options;
  _Atomic uint64_t seed, instruction_limit, instructions;
  const Tracer *tracer;
  const char *stands_for;
};

static tilecast_status current(Driver *driver, const tilecast_call *call, uint64_t *context_id, void **context) {
  (void)driver;
  (void)call;
  *context_id = 0;
  *context = NULL;
  return TILECAST_OK;
}

static void *switch_context(Driver *driver, void *context) {
  (void)driver;
  return context;
}

static tilecast_status describe(Driver *driver, Gpu *gpu) {
  const tilecast_simulator_options *options = &((tilecast_simulator *)driver)->options;
  *gpu = (Gpu){SIMULATOR_NAME,           options->capability,
               options->multiprocessors, (int)limits_of(options->capability)->shared_limit,
               {TILECAST_CPU},           .stands_for = ((tilecast_simulator *)driver)->stands_for};
  return TILECAST_OK;
}

static tilecast_status failure(const SimResult *result) {
  tilecast_status status = TILECAST_ERROR_FAULT;
  if (result->status == SIM_BAD_PTX) status = TILECAST_ERROR_UNSUPPORTED;
  if (result->status == SIM_BAD_LAUNCH) status = TILECAST_ERROR_DRIVER;
  if (result->status == SIM_OUT_OF_MEMORY) status = TILECAST_ERROR_MEMORY;
  if (result->status == SIM_LIMIT) status = TILECAST_ERROR_LIMIT;
  return REFUSE(status, "%s", result->message);
}

static tilecast_status load(Driver *driver, const BundleModule *module, const BundleTarget *target, bool use_cubin,
                            Function *function) {
  (void)driver;
  (void)target;
  (void)use_cubin;
  SimResult result;
  SimModule *loaded = sim_load(module->ptx.data, strnlen(module->ptx.data, module->ptx.size), &result);
  if (!loaded) return failure(&result);
  const SimEntry *entry = sim_find_entry(loaded, module->entry);
  if (!entry) {
    sim_unload(loaded);
    return REFUSE(TILECAST_ERROR_BUNDLE, "the PTX has no entry '%s'", module->entry);
  }
  *function = (Function){loaded, entry};
  return TILECAST_OK;
}

static tilecast_status configure(Driver *driver, Function *function, const BundleLaunch *launch, bool *schedulable) {
  (void)function;
  *schedulable = launch->cluster <= ((tilecast_simulator *)driver)->options.cluster_limit;
  return TILECAST_OK;
}

static void unload(Driver *driver, const Gpu *gpu, const Function *functions, size_t count) {
  (void)driver;
  (void)gpu;
  for (size_t i = 0; i < count; i++)
    if (functions[i].module) sim_unload(functions[i].module);
}

static tilecast_status encode_tensor_map(Driver *driver, const TensorMap *map, void *encoded) {
  (void)driver;
  if (sim_encode_tensor_map(map, encoded)) return TILECAST_OK;
  return REFUSE(TILECAST_ERROR_DRIVER,
                "cannot encode a tensor map: its address, sizes, strides or box are not allowed");
}

static int64_t tensor_count(const LaunchRequest *request, size_t index) {
  tilecast_kind kind = request->signature->arguments.items[index].kind;
  if (kind > TILECAST_LIST || !request->frame->tensors[index]) return 0;
  return kind == TILECAST_LIST ? request->frame->slots[SLOT_ARGUMENTS + index] : 1;
}

// Each tensor, of a list only the launch's chunk, and each workspace piece.
static size_t list_regions(const LaunchRequest *request, SimRegion *regions) {
  const Frame *frame = request->frame;
  size_t count = 0;
  for (size_t i = 0; i < request->signature->arguments.count; i++) {
    const BundleArgument *argument = &request->signature->arguments.items[i];
    bool chunked = frame->chunk_list == (int64_t)i;
    int64_t last = chunked ? frame->chunk_end : tensor_count(request, i), first, end;
    for (int64_t item = chunked ? frame->chunk_begin : 0; item < last; item++)
      if (tensor_span(&frame->tensors[i][item], &first, &end) && first < end)
        regions[count++] = (SimRegion){(const void *)first, (size_t)end - (size_t)first, argument->role != TILECAST_IN,
                                       argument->name};
  }
  const Workspace *workspace = request->workspace;
  for (size_t i = 0; i < request->variant->workspace.count; i++)
    if (workspace->sizes[i])
      regions[count++] = (SimRegion){workspace->base + workspace->offsets[i], workspace->sizes[i], true,
                                     request->variant->workspace.items[i].name};
  return count;
}

static tilecast_status launch(Driver *driver, const LaunchRequest *request) {
  tilecast_simulator *simulator = (tilecast_simulator *)driver;
  size_t most = MOST_WORKSPACE_PIECES;
  for (size_t i = 0; i < request->signature->arguments.count; i++)
    most += (size_t)tensor_count(request, i);
  SimRegion *regions = malloc(most * sizeof *regions);
  if (!regions) return REFUSE_NO_MEMORY();
  const BundleLaunch *plan = request->plan;
  SimLaunch run = {.grid = {request->grid[0], request->grid[1], request->grid[2]},
                   .threads = plan->threads,
                   .cluster = plan->cluster,
                   .shared_bytes = plan->shared_bytes,
                   .parameters = request->parameters,
                   .parameter_bytes = plan->parameter_bytes,
                   .regions = regions,
                   .region_count = list_regions(request, regions),
                   .seed = simulator->seed,
                   .instruction_limit = simulator->instruction_limit,
                   .print = simulator->options.print,
                   .print_context = simulator->options.user};
  const Tracer *tracer = simulator->tracer;
  if (tracer) {
    run.marks = tracer->marks_for(tracer->user, plan->module, request->entry);
    run.scratch = tracer->scratch;
    run.chain = tracer->chain;
    run.dependent = plan->dependent && request->may_depend;
  }
  SimResult result = {0};
  sim_launch(request->entry, &run, &result);
  free(regions);
  simulator->instructions += result.counts.warp_instructions;
  return result.status == SIM_OK ? TILECAST_OK : failure(&result);
}

Driver *simulator_driver(tilecast_simulator *simulator) {
  return &simulator->driver;
}

void simulator_set_tracer(tilecast_simulator *simulator, const Tracer *tracer) {
  simulator->tracer = tracer;
}

static tilecast_status refuse_model(const char *name) {
  Message known = {0};
  for (int row = 0; row < GPU_ROWS; row++)
    message_add(&known, "%s%s", row ? ", " : "", GPU_TABLE[row].name);
  return REFUSE(TILECAST_ERROR_NOT_FOUND, "the simulator knows no GPU '%s'; it can stand for %s", name, known.text);
}

tilecast_status tilecast_simulator_create(const tilecast_simulator_options *given, tilecast_simulator **simulator) {
  tilecast_simulator_options options;
  if (!simulator) return REFUSE(TILECAST_ERROR_ARGUMENT, "the place for the simulator is null");
  *simulator = NULL;
  TRY(read_sized(&options, sizeof options, given, "tilecast_simulator_options"));
  if (options.capability < 0 || options.multiprocessors < 0)
    return REFUSE(TILECAST_ERROR_ARGUMENT, "a simulated GPU's capability and multiprocessors cannot be negative");
  const GpuModel *model = options.gpu ? find_gpu_model(options.gpu) : NULL;
  if (options.gpu && !model) return refuse_model(options.gpu);
  if (!options.capability) options.capability = model ? model->capability : DEFAULT_CAPABILITY;
  if (!options.multiprocessors) options.multiprocessors = model ? model->multiprocessors : SIM_MULTIPROCESSORS;
  if (!options.cluster_limit) options.cluster_limit = model ? model->cluster_limit : TARGET_MAX_CLUSTER;
  *simulator = malloc(sizeof **simulator);
  if (!*simulator) return REFUSE_NO_MEMORY();
  **simulator =
      (tilecast_simulator){{current, switch_context, describe, load, configure, launch, unload, encode_tensor_map},
                           options,
                           options.seed,
                           options.instruction_limit,
                           .stands_for = model ? model->driver_name : NULL};
  return TILECAST_OK;
}

void tilecast_simulator_destroy(tilecast_simulator *simulator) {
  free(simulator);
}

void tilecast_simulator_set_seed(tilecast_simulator *simulator, uint64_t seed) {
  simulator->seed = seed;
}

void tilecast_simulator_set_limit(tilecast_simulator *simulator, uint64_t instruction_limit) {
  simulator->instruction_limit = instruction_limit;
}

uint64_t tilecast_simulator_instructions(const tilecast_simulator *simulator) {
  return simulator->instructions;
}
