// The bundle loader, and dispatch over whatever it accepts. The size and the checksum are repaired first, so that
// changes reach the decoder.
#include "build/bundle/embed.h"
#include "bundle/format.h"
#include "device/driver.h"
#include "fuzz.h"

#include <stdlib.h>

static tilecast_status load(Driver *driver, const BundleModule *module, const BundleTarget *target, bool use_cubin,
                            Function *function) {
  (void)driver;
  (void)module;
  (void)target;
  (void)use_cubin;
  (void)function;
  return TILECAST_OK;
}

static tilecast_status launch(Driver *driver, const LaunchRequest *request) {
  (void)driver;
  if (!request->grid[0] || !request->grid[1] || !request->grid[2]) abort();
  if (request->plan->parameter_bytes > MOST_PARAMETER_BYTES) abort();
  return TILECAST_OK;
}

static void read_verdict(void *user, const tilecast_verdict *verdict) {
  (void)user;
  if (verdict->chosen != !verdict->reason || (verdict->reason && !*verdict->reason)) abort();
}

// How a call's tensors look. Without padding they have no strides.
typedef struct {
  int64_t size, padding;
  uint64_t offset;
} Look;

static const int64_t *padded_strides(Arena *arena, const tilecast_shape *shape, int64_t padding) {
  int64_t *strides = NEW_ARRAY(arena, int64_t, TILECAST_MAX_RANK);
  uint64_t stride = 1;
  for (int axis = shape->ndim - 1; axis >= 0; axis--) {
    strides[axis] = (int64_t)stride;
    stride = stride * shape->shape[axis] + padding;
  }
  return strides;
}

static tilecast_value tensors_of(Arena *arena, size_t index, tilecast_kind kind, const tilecast_shape *shape,
                                 Look look) {
  enum { ITEMS = 5 };
  tilecast_tensor *tensors = NEW_ARRAY(arena, tilecast_tensor, ITEMS);
  const int64_t *strides = look.padding ? padded_strides(arena, shape, look.padding) : NULL;
  for (size_t i = 0; i < ITEMS; i++)
    tensors[i] = (tilecast_tensor){(void *)((index + 1) << 40 | i << 32),
                                   {TILECAST_CPU},
                                   shape->ndim,
                                   shape->dtype,
                                   shape->shape,
                                   strides,
                                   look.offset};
  return kind == TILECAST_LIST ? tilecast_list_value(tensors, ITEMS) : tilecast_tensor_value(tensors);
}

static tilecast_value input_for(Arena *arena, size_t index, const tilecast_argument_info *info, Look look) {
  bool left_out = info->presence == TILECAST_UNUSED || (info->presence == TILECAST_OPTIONAL && look.size == 1);
  if (left_out || info->role == TILECAST_OUT) return tilecast_tensor_value(NULL);
  if (info->kind > TILECAST_LIST) return tilecast_integer_value(look.size);
  tilecast_shape *shape = NEW(arena, tilecast_shape);
  *shape = (tilecast_shape){info->dtype.bits ? info->dtype : runtime_dtype(DTYPE_F16), info->ndim < 0 ? 2 : info->ndim};
  for (int i = 0; i < shape->ndim; i++) {
    int64_t literal = info->ndim < 0 ? 0 : strtoll(info->shape[i], NULL, 10);
    shape->shape[i] = literal ? literal : look.size;
  }
  return tensors_of(arena, index, info->kind, shape, look);
}

static void call_kernel(Arena *arena, const tilecast_kernel *kernel, Look look) {
  size_t count = tilecast_describe_kernel(kernel)->argument_count, bytes;
  tilecast_value values[MOST_ARGUMENTS];
  tilecast_shape shapes[MOST_ARGUMENTS];
  for (size_t i = 0; i < count; i++)
    values[i] = input_for(arena, i, tilecast_describe_argument(kernel, 0, i), look);
  tilecast_call call = {sizeof call, values, count, .workspace = (void *)4096, SIZE_MAX};
  bool has_shapes = tilecast_output_shapes(kernel, &call, shapes) == TILECAST_OK;
  for (size_t i = 0; has_shapes && i < count; i++)
    if (shapes[i].ndim >= 0) values[i] = tensors_of(arena, i, TILECAST_TENSOR, &shapes[i], look);
  tilecast_explain(kernel, &call, read_verdict, NULL);
  tilecast_launch(kernel, &call);
  const tilecast_dimension_info *first = tilecast_describe_dimension(kernel, 0, 0);
  if (first && !look.padding)
    tilecast_workspace_bound(kernel, &(tilecast_bound){first->name, look.size % 100}, 1, &bytes);
}

static void write_header(Job *job, void *bundle) {
  embedding_header(job, bundle, 1, "fuzz");
}

static void open_and_call(const BundleHeader *header) {
  static const Look LOOKS[] = {{0}, {1}, {8}, {INT32_MAX}, {8, 16}, {33, 1, 8}};
  tilecast_options options = {sizeof options, .flags = TILECAST_OPEN_BORROW};
  if (tilecast_simulator_create(NULL, &options.simulator) != TILECAST_OK) abort();
  simulator_driver(options.simulator)->load = load;
  simulator_driver(options.simulator)->launch = launch;
  tilecast_bundle *bundle;
  if (tilecast_open_memory(header, header->size, &options, &bundle) == TILECAST_OK) {
    Job job = {arena_create()};
    for (size_t i = 0; i < tilecast_kernel_count(bundle); i++)
      for (size_t j = 0; j < COUNT_OF(LOOKS); j++)
        call_kernel(job.arena, tilecast_kernel_at(bundle, i), LOOKS[j]);
    job_try(&job, write_header, bundle);
    arena_destroy(job.arena);
    tilecast_close(bundle);
  }
  tilecast_simulator_destroy(options.simulator);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  BundleHeader *header = size < sizeof *header ? NULL : malloc(size);
  if (!header) return 0;
  memcpy(header, data, size);
  header->size = size;
  header->checksum = bundle_checksum(header + 1, size - sizeof *header);
  open_and_call(header);
  free(header);
  return 0;
}
