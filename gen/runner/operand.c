// Lays tensors out in their slabs, between sentinels, and makes a call of them.
#include "build/bundle/bundle.h"
#include "runner/example_parts.h"
#include "tensors/value.h"

enum { WIDE_ROW_PADDING = 64 };
// Far more than any GPU holds, and small enough that no sum of sizes overflows.
#define LARGEST_TENSOR ((int64_t)1 << 44)

// With the shape [3, 4] and the strides [10, 1], index 6 is row 1 and column 2, so it lies 12 elements in.
ptrdiff_t element_offset(const Operand *operand, int64_t index) {
  int64_t offset = 0;
  for (int axis = operand->rank - 1; axis >= 0; axis--) {
    offset += index % operand->shape[axis] * operand->strides[axis];
    index /= operand->shape[axis];
  }
  return offset * (ptrdiff_t)operand_width(operand);
}

bool is_contiguous(const Operand *operand) {
  int64_t expected = 1;
  for (int axis = operand->rank - 1; axis >= 0; axis--) {
    if (operand->shape[axis] > 1 && operand->strides[axis] != expected) return false;
    expected *= operand->shape[axis];
  }
  return true;
}

int64_t contiguous_run(const Operand *operand) {
  int last = operand->rank - 1;
  return operand->strides[last] == 1 ? operand->shape[last] : 1;
}

void pack_operand(const Operand *operand, const char *first, char *dense) {
  size_t width = operand_width(operand);
  int64_t run = is_contiguous(operand) ? operand->count : contiguous_run(operand);
  for (int64_t index = 0; index < operand->count; index += run)
    memcpy(dense + index * width, first + element_offset(operand, index), run * width);
}

DType operand_lanes(const Operand *operand, int *lanes) {
  DType dtype = DTYPE_U8;
  if (operand->dtype.code == TILECAST_COMPLEX)
    dtype = operand->dtype.bits == 128 ? DTYPE_F64 : DTYPE_F32;
  else
    generator_dtype(operand->dtype, &dtype);
  *lanes = (int)operand_width(operand) / dtype_bytes(dtype);
  return dtype;
}

Location place_of(const Example *example, const Yaml *value) {
  if (value) return value->where;
  return example->example_case ? example->example_case->where : NOWHERE;
}

static int64_t bounded(Job *job, const Example *example, const Operand *operand, __int128 size) {
  if (size > LARGEST_TENSOR || size < -LARGEST_TENSOR)
    fail(job, place_of(example, operand->value), "'%s' is too large for any device", operand->name);
  return (int64_t)size;
}

static PlacementKind placement_of(const Example *example, const Operand *operand) {
  Placement placement = example->placement;
  bool applies = placement.argument == EVERY_ARGUMENT || placement.argument == (int)operand->argument;
  return applies ? placement.kind : PLACEMENT_PLAIN;
}

// In elements, after the axis that is this many steps from the contiguous one.
static int64_t padding_after(const Operand *operand, PlacementKind kind, int step) {
  int64_t wide = operand_width(operand) ? WIDE_ROW_PADDING / (int64_t)operand_width(operand) : 0;
  if (kind == PLACEMENT_UNEVEN) return wide * (1 + (int64_t)operand->argument);
  if (step) return 0;
  return kind == PLACEMENT_WIDE_ROWS ? wide : kind == PLACEMENT_ODD_ROWS;
}

static void choose_strides(Job *job, const Example *example, Operand *operand) {
  const Yaml *given = yaml_find(operand->value, "strides");
  if (given) {
    YamlList strides = yaml_items(job, given);
    if ((int)strides.count != operand->rank)
      fail(job, given->where, "'%s' needs %d strides", operand->name, operand->rank);
    for (int axis = 0; axis < operand->rank; axis++)
      operand->strides[axis] = read_integer(job, strides.items[axis], operand->scope);
    return;
  }
  StrideRule rule = argument_at(example, operand->argument)->strides;
  PlacementKind kind = rule == STRIDES_CONTIGUOUS ? PLACEMENT_PLAIN : placement_of(example, operand);
  int64_t stride = 1;
  for (int step = 0; step < operand->rank; step++) {
    int axis = kind == PLACEMENT_TRANSPOSED && rule == STRIDES_ANY ? step : operand->rank - 1 - step;
    operand->strides[axis] = stride;
    __int128 extent = (__int128)stride * (operand->shape[axis] ? operand->shape[axis] : 1);
    extent += padding_after(operand, kind, step);
    stride = bounded(job, example, operand, extent);
  }
}

static size_t misalignment(Job *job, const Example *example, const Operand *operand) {
  const Yaml *given = yaml_find(operand->value, "offset");
  if (given) {
    int64_t offset = bounded(job, example, operand, read_integer(job, given, operand->scope));
    if (offset < 0) fail(job, given->where, "an offset cannot be negative");
    return offset * operand_width(operand);
  }
  PlacementKind kind = placement_of(example, operand);
  if (kind == PLACEMENT_MISALIGNED) return operand_width(operand);
  return kind == PLACEMENT_BARELY_ALIGNED ? VECTOR_BYTES : 0;
}

static size_t whole_sentinels(size_t bytes) {
  return (bytes + SENTINEL_BYTES - 1) / SENTINEL_BYTES * SENTINEL_BYTES;
}

void add_operand(Job *job, Example *example, Operand operand) {
  operand.count = 1;
  for (int axis = 0; axis < operand.rank; axis++) {
    if (operand.shape[axis] < 0)
      fail(job, place_of(example, operand.value), "axis %d of '%s' has the size %lld in the shape {%s}", axis,
           operand.name, (long long)operand.shape[axis], shape_text(job->arena, example->shape));
    operand.count = bounded(job, example, &operand, (__int128)operand.count * operand.shape[axis]);
  }
  choose_strides(job, example, &operand);
  size_t below = 0, above = 0;
  for (int axis = 0; axis < operand.rank && operand.count; axis++) {
    int64_t reach = bounded(job, example, &operand, (__int128)(operand.shape[axis] - 1) * operand.strides[axis]);
    if (reach < 0)
      below += (size_t)-reach * operand_width(&operand);
    else
      above += (size_t)reach * operand_width(&operand);
  }
  size_t *slab_bytes = operand.role == TILECAST_IN ? &example->input_bytes : &example->result_bytes;
  operand.region = *slab_bytes;
  operand.start = operand.region + SENTINEL_BYTES + whole_sentinels(below) + misalignment(job, example, &operand);
  operand.span = operand.start - below;
  operand.span_bytes = operand.count ? below + above + operand_width(&operand) : 0;
  *slab_bytes = whole_sentinels(operand.span + operand.span_bytes) + SENTINEL_BYTES;
  operand.region_bytes = *slab_bytes - operand.region;
  bounded(job, example, &operand, *slab_bytes);
  PUSH(job->arena, example->operands, operand);
}

char **slab_addresses(Arena *arena, const Example *example, char *inputs, char *results) {
  char **addresses = NEW_ARRAY(arena, char *, example->operands.count);
  for (size_t i = 0; i < example->operands.count; i++) {
    const Operand *operand = &example->operands.items[i];
    addresses[i] = (operand->role == TILECAST_IN ? inputs : results) + operand->start;
  }
  return addresses;
}

tilecast_call example_call(Arena *arena, const Example *example, tilecast_device location, char *const *addresses) {
  // Guards look at alignment and overlap, so imagined slabs must be aligned and apart.
  if (!addresses) addresses = slab_addresses(arena, example, (char *)LARGEST_TENSOR, (char *)(4 * LARGEST_TENSOR));
  size_t count = example->subject->signature->arguments.count;
  tilecast_value *values = arena_copy(arena, example->scalars, count * sizeof *values);
  tilecast_tensor *tensors = NEW_ARRAY(arena, tilecast_tensor, example->operands.count);
  for (size_t i = 0; i < example->operands.count; i++) {
    const Operand *operand = &example->operands.items[i];
    tensors[i] =
        (tilecast_tensor){addresses[i], location, operand->rank, operand->dtype, operand->shape, operand->strides};
    tilecast_value *value = &values[operand->argument];
    if (argument_at(example, operand->argument)->kind != TILECAST_LIST)
      *value = tilecast_tensor_value(&tensors[i]);
    else
      *value = tilecast_list_value(value->count ? value->tensor : &tensors[i], value->count + 1);
  }
  return (tilecast_call){sizeof(tilecast_call), values, count};
}
