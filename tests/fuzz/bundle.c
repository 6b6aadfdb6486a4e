// The bundle loader, and dispatch over whatever it accepts. The size and the checksum are repaired first, so that
// changes reach the decoder. The driver only reads the parameters that it is given.
#include "bundle/embed.h"
#include "format.h"
#include "fuzz.h"
#include "simulator.h"

#include <stdlib.h>

static tilecast_status load(Driver *driver, const BundleModule *module, const BundleTarget *target, bool use_cubin,
                            Function *function) {
  (void)driver, (void)module, (void)target, (void)use_cubin, (void)function;
  return TILECAST_OK;
}

static tilecast_status launch(Driver *driver, const LaunchRequest *request) {
  char packed[MOST_PARAMETER_BYTES + 1] = "";
  for (const BundleLaunch *plan = request->plans; plan < request->plans + request->count; plan++) {
    memcpy(packed, request->parameters + plan->queue_offset, plan->parameter_bytes);
    ((tilecast_simulator *)driver)->instructions += (uint8_t)packed[plan->parameter_bytes / 2];
  }
  return TILECAST_OK;
}

static void read_verdict(void *user, const tilecast_verdict *verdict) {
  (void)user;
  if (verdict->chosen != !verdict->reason || (verdict->reason && !*verdict->reason)) abort();
}

static tilecast_value tensors_of(Arena *arena, size_t index, tilecast_kind kind, const tilecast_shape *shape) {
  enum { ITEMS = 5 };
  tilecast_tensor *tensors = NEW_ARRAY(arena, tilecast_tensor, ITEMS);
  for (size_t i = 0; i < ITEMS; i++)
    tensors[i] = (tilecast_tensor){
        (void *)((index + 1) << 40 | i << 32), {TILECAST_CPU}, shape->ndim, shape->dtype, shape->shape};
  return kind == TILECAST_LIST ? tilecast_list_value(tensors, ITEMS) : tilecast_tensor_value(tensors);
}

static tilecast_value input_for(Arena *arena, size_t index, const tilecast_argument_info *info, int64_t size) {
  if (info->presence == TILECAST_UNUSED || info->role == TILECAST_OUT) return tilecast_tensor_value(NULL);
  if (info->kind > TILECAST_LIST) return tilecast_integer_value(size);
  tilecast_shape *shape = NEW(arena, tilecast_shape);
  *shape = (tilecast_shape){info->dtype.bits ? info->dtype : runtime_dtype(DTYPE_F16), info->ndim < 0 ? 2 : info->ndim};
  for (int i = 0; i < shape->ndim; i++) {
    int64_t literal = info->ndim < 0 ? 0 : strtoll(info->shape[i], NULL, 10);
    shape->shape[i] = literal ? literal : size;
  }
  return tensors_of(arena, index, info->kind, shape);
}

static void call_kernel(Arena *arena, const tilecast_kernel *kernel, int64_t size) {
  size_t count = tilecast_describe_kernel(kernel)->argument_count, bytes;
  tilecast_value values[MOST_ARGUMENTS];
  tilecast_shape shapes[MOST_ARGUMENTS];
  for (size_t i = 0; i < count; i++) values[i] = input_for(arena, i, tilecast_describe_argument(kernel, 0, i), size);
  tilecast_call call = {sizeof call, values, count, .workspace = (void *)4096, SIZE_MAX};
  if (tilecast_output_shapes(kernel, &call, shapes) == TILECAST_OK)
    for (size_t i = 0; i < count; i++)
      if (shapes[i].ndim >= 0) values[i] = tensors_of(arena, i, TILECAST_TENSOR, &shapes[i]);
  tilecast_explain(kernel, &call, read_verdict, NULL);
  tilecast_launch(kernel, &call);
  const tilecast_dimension_info *first = tilecast_describe_dimension(kernel, 0, 0);
  if (first) tilecast_workspace_bound(kernel, &(tilecast_bound){first->name, size % 100}, 1, &bytes);
}

static void write_header(Job *job, void *bundle) {
  embedding_header(job, bundle, 1, "fuzz");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  BundleHeader *header = size < sizeof *header ? NULL : malloc(size);
  if (!header) return 0;
  memcpy(header, data, size);
  header->size = size;
  header->checksum = bundle_checksum(header + 1, size - sizeof *header);
  tilecast_options options = {sizeof options, .flags = TILECAST_OPEN_BORROW};
  if (tilecast_simulator_create(NULL, &options.simulator) != TILECAST_OK) abort();
  options.simulator->driver.load = load;
  options.simulator->driver.launch = launch;
  tilecast_bundle *bundle;
  if (tilecast_open_memory(header, size, &options, &bundle) == TILECAST_OK) {
    static const int64_t SIZES[] = {0, 8, INT32_MAX};
    Job job = {arena_create()};
    for (size_t i = 0; i < tilecast_kernel_count(bundle); i++)
      for (size_t j = 0; j < COUNT_OF(SIZES); j++) call_kernel(job.arena, tilecast_kernel_at(bundle, i), SIZES[j]);
    job_try(&job, write_header, bundle);
    arena_destroy(job.arena);
    tilecast_close(bundle);
  }
  tilecast_simulator_destroy(options.simulator);
  free(header);
  return 0;
}
