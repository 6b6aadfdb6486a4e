// Tensors with sentinels around them, and calls that check those.
#include "rig.h"

#include <stdlib.h>

enum { SENTINEL_BYTES = 256 };

Tensor *rig_tensor(Rig *rig, TensorLayout layout) {
  Tensor *tensor = NEW(rig->arena, Tensor);
  bool strided = false;
  for (int i = 0; i < layout.rank; i++)
    strided |= layout.strides[i] != 0;
  int64_t below = 0, above = 0, count = 1;
  for (int i = layout.rank; i-- > 0; count *= layout.shape[i]) {
    tensor->shape[i] = layout.shape[i];
    tensor->strides[i] = strided ? layout.strides[i] : count;
    int64_t reach = layout.shape[i] ? (layout.shape[i] - 1) * tensor->strides[i] : 0;
    *(reach < 0 ? &below : &above) += llabs(reach);
  }
  size_t size = (size_t)dtype_bytes(layout.dtype);
  tensor->dtype = layout.dtype;
  tensor->count = count;
  tensor->first = (below * size / SENTINEL_BYTES + (below ? 2 : 1)) * SENTINEL_BYTES + layout.offset * size;
  tensor->bytes = tensor->first + (above + 1) * size + SENTINEL_BYTES;
  tensor->host = malloc(tensor->bytes);
  if (!tensor->host) FAIL("the host has no room for a tensor of %zu bytes", tensor->bytes);
  memset(tensor->host, POISON_BYTE, tensor->bytes);
  PUSH(rig->arena, rig->tensors, tensor);
  ASSERT_OK(device_allocate(rig->device, tensor->bytes, &tensor->memory));
  tensor->view = (tilecast_tensor){(char *)tensor->memory + tensor->first,
                                   device_info(rig->device)->location,
                                   layout.rank,
                                   runtime_dtype(layout.dtype),
                                   tensor->shape,
                                   tensor->strides};
  return tensor;
}

static void free_tensors_after(Rig *rig, size_t kept) {
  while (rig->tensors.count > kept) {
    Tensor *tensor = rig->tensors.items[--rig->tensors.count];
    device_free(rig->device, tensor->memory);
    free(tensor->host);
  }
}

void rig_free_tensors(Rig *rig) {
  free_tensors_after(rig, 0);
}

void *tensor_at(const Tensor *tensor, int64_t index) {
  if (index < 0 || index >= tensor->count)
    FAIL("element %lld is outside a tensor of %lld", (long long)index, (long long)tensor->count);
  int64_t offset = 0;
  for (int i = tensor->view.ndim; i-- > 0; index /= tensor->shape[i])
    offset += index % tensor->shape[i] * tensor->strides[i];
  return tensor->host + tensor->first + offset * dtype_bytes(tensor->dtype);
}

int64_t tensor_get_bits(const Tensor *tensor, int64_t index) {
  uint64_t bits = 0;
  int spare = 64 - 8 * dtype_bytes(tensor->dtype);
  memcpy(&bits, tensor_at(tensor, index), (size_t)dtype_bytes(tensor->dtype));
  return dtype_is_signed_integer(tensor->dtype) ? (int64_t)(bits << spare) >> spare : (int64_t)bits;
}

void tensor_set_bits(Tensor *tensor, int64_t index, int64_t bits) {
  memcpy(tensor_at(tensor, index), &bits, (size_t)dtype_bytes(tensor->dtype));
}

double tensor_get(const Tensor *tensor, int64_t index) {
  int64_t bits = tensor_get_bits(tensor, index);
  if (dtype_is_float(tensor->dtype)) return float_from_bits(tensor->dtype, (uint64_t)bits);
  return tensor->dtype == DTYPE_U64 ? (double)(uint64_t)bits : (double)bits;
}

void tensor_set(Tensor *tensor, int64_t index, double value) {
  tensor_set_bits(tensor, index,
                  dtype_is_float(tensor->dtype) ? (int64_t)float_to_bits(tensor->dtype, value) : (int64_t)value);
}

bool tensor_is_poison(const Tensor *tensor, int64_t index) {
  const uint8_t *element = tensor_at(tensor, index);
  for (int i = 0; i < dtype_bytes(tensor->dtype); i++)
    if (element[i] != POISON_BYTE) return false;
  return true;
}

void tensor_upload(Rig *rig, const Tensor *tensor) {
  ASSERT_OK(device_upload(rig->device, tensor->memory, tensor->host, tensor->bytes));
}

static void take_elements(Tensor *tensor, const uint8_t *fresh) {
  size_t size = (size_t)dtype_bytes(tensor->dtype);
  int last = tensor->view.ndim - 1;
  int64_t run = last >= 0 && tensor->strides[last] == 1 ? tensor->shape[last] : 1;
  for (int64_t i = 0; i < tensor->count; i += run) {
    uint8_t *element = tensor_at(tensor, i);
    memcpy(element, fresh + (element - tensor->host), run * size);
  }
}

void tensor_download(Rig *rig, Tensor *tensor, bool writable, const char *name) {
  uint8_t *fresh = malloc(tensor->bytes);
  if (!fresh) FAIL("the host has no room for a tensor of %zu bytes", tensor->bytes);
  tilecast_status status = device_download(rig->device, fresh, tensor->memory, tensor->bytes);
  if (status == TILECAST_OK && writable) take_elements(tensor, fresh);
  size_t changed = status == TILECAST_OK && memcmp(fresh, tensor->host, tensor->bytes) != 0 ? 0 : tensor->bytes;
  while (changed < tensor->bytes && fresh[changed] == tensor->host[changed])
    changed++;
  free(fresh);
  ASSERT_OK(status);
  if (changed < tensor->bytes)
    FAIL("the byte at offset %lld from the start of '%s' was written, but %s",
         (long long)changed - (long long)tensor->first, name, writable ? "belongs to no element" : "must not be");
}

static size_t tensor_count(const Named *argument) {
  return argument->list ? argument->value.count : argument->tensor != NULL;
}

static Tensor *tensor_of(const Named *argument, size_t item) {
  return argument->list ? argument->list[item] : argument->tensor;
}

static size_t index_of(const tilecast_kernel *kernel, const Named *argument) {
  int index = tilecast_argument_index(kernel, argument->name);
  if (index < 0) FAIL("the kernel '%s' has no argument '%s'", tilecast_describe_kernel(kernel)->name, argument->name);
  return (size_t)index;
}

static tilecast_role role_of(const tilecast_kernel *kernel, const Named *argument) {
  return tilecast_describe_argument(kernel, 0, index_of(kernel, argument))->role;
}

tilecast_call rig_call(Rig *rig, const tilecast_kernel *kernel, const char *variant, const Named *arguments) {
  size_t count = tilecast_describe_kernel(kernel)->argument_count;
  tilecast_value *values = NEW_ARRAY(rig->arena, tilecast_value, count);
  for (const Named *argument = arguments; argument->name; argument++) {
    if (!argument->tensor && argument->value.kind == TILECAST_ABSENT) continue;
    tilecast_value *value = &values[index_of(kernel, argument)];
    *value = argument->tensor ? tilecast_tensor_value(&argument->tensor->view) : argument->value;
    if (!argument->list) continue;
    tilecast_tensor *views = NEW_ARRAY(rig->arena, tilecast_tensor, value->count);
    for (size_t i = 0; i < value->count; i++)
      views[i] = argument->list[i]->view;
    value->tensor = views;
  }
  return (tilecast_call){sizeof(tilecast_call), values, count, .variant = variant};
}

static void upload_arguments(Rig *rig, const tilecast_kernel *kernel, const Named *arguments) {
  for (const Named *argument = arguments; argument->name; argument++)
    for (size_t i = 0; i < tensor_count(argument); i++) {
      Tensor *tensor = tensor_of(argument, i);
      if (role_of(kernel, argument) == TILECAST_OUT) memset(tensor->host, POISON_BYTE, tensor->bytes);
      tensor_upload(rig, tensor);
    }
}

tilecast_status rig_launch(Rig *rig, const tilecast_kernel *kernel, const char *variant, const Named *arguments) {
  tilecast_call call = rig_call(rig, kernel, variant, arguments);
  if (tilecast_workspace_size(kernel, &call, &call.workspace_bytes) != TILECAST_OK) call.workspace_bytes = 0;
  size_t kept = rig->tensors.count;
  Tensor *workspace = TENSOR(rig, DTYPE_U8, (int64_t)call.workspace_bytes);
  call.workspace = workspace->view.data;
  tensor_upload(rig, workspace);
  upload_arguments(rig, kernel, arguments);
  tilecast_status status = tilecast_launch(kernel, &call);
  if (status == TILECAST_OK) status = device_synchronize(rig->device);
  // A call that is refused must have written nothing.
  if (status < TILECAST_ERROR_NO_DEVICE) {
    tensor_download(rig, workspace, status == TILECAST_OK, "workspace");
    for (const Named *argument = arguments; argument->name; argument++)
      for (size_t i = 0; i < tensor_count(argument); i++)
        tensor_download(rig, tensor_of(argument, i), status == TILECAST_OK && role_of(kernel, argument) != TILECAST_IN,
                        argument->name);
  }
  free_tensors_after(rig, kept);
  return status;
}

typedef struct {
  Arena *arena;
  Strings names;
} Holding;

static void keep_if_holds(void *user, const tilecast_verdict *verdict) {
  Holding *holding = user;
  if (verdict->holds) PUSH(holding->arena, holding->names, arena_string(holding->arena, verdict->variant));
}

Strings rig_variants(Rig *rig, const tilecast_kernel *kernel, const Named *arguments) {
  tilecast_call call = rig_call(rig, kernel, NULL, arguments);
  Holding holding = {rig->arena};
  ASSERT_OK(tilecast_explain(kernel, &call, keep_if_holds, &holding));
  return holding.names;
}
