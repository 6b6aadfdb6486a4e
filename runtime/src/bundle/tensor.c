// Names of dtypes, and the geometry of tensors.
#include "bundle/tensor.h"

#include "common/dtypes.h"

#include <inttypes.h>

const char *tilecast_dtype_name(tilecast_dtype dtype) {
  const DTypeInfo *info = find_dtype_info(dtype);
  return info ? info->name : NULL;
}

int64_t narrow_real_bits(tilecast_dtype dtype, double value) {
  const DTypeInfo *info = find_dtype_info(dtype);
  return minifloat_encode(info->format, value, dtype.bits == 8);
}

void message_add_dtype(Message *message, tilecast_dtype dtype) {
  if (tilecast_dtype_name(dtype))
    message_add(message, "%s", tilecast_dtype_name(dtype));
  else
    message_add(message, "the dtype (code %d, bits %d, lanes %d)", dtype.code, dtype.bits, dtype.lanes);
}

void message_add_numbers(Message *message, const int64_t *numbers, int count) {
  message_add(message, "[");
  for (int i = 0; i < count; i++)
    message_add(message, "%s%" PRId64, i ? ", " : "", numbers[i]);
  message_add(message, "]");
}

int64_t contiguous_stride(const tilecast_tensor *tensor, int axis) {
  uint64_t stride = 1;
  for (int i = axis + 1; i < tensor->ndim; i++)
    stride *= (uint64_t)tensor->shape[i];
  return (int64_t)stride;
}

bool tensor_is_empty(const tilecast_tensor *tensor) {
  for (int i = 0; i < tensor->ndim; i++)
    if (tensor->shape[i] == 0) return true;
  return false;
}

bool tensor_is_contiguous(const tilecast_tensor *tensor) {
  uint64_t expected = 1;
  for (int i = tensor->strides ? tensor->ndim : 0; i-- > 0; expected *= (uint64_t)tensor->shape[i])
    if (tensor->shape[i] != 1 && (uint64_t)tensor->strides[i] != expected) return tensor_is_empty(tensor);
  return true;
}

static uint64_t magnitude(int64_t value) {
  return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

// With the shape [3, 4] and the strides [3, 1], a row reaches 3 elements past its start, where the next row begins.
bool tensor_may_overlap_itself(const tilecast_tensor *tensor) {
  for (int axis = 0; tensor->strides && axis < tensor->ndim; axis++) {
    uint64_t stride = magnitude(tensor->strides[axis]);
    uint64_t reach = 0;
    bool overflow = false;
    for (int inner = 0; inner < tensor->ndim; inner++) {
      uint64_t step = magnitude(tensor->strides[inner]), extent;
      if (inner == axis || step > stride) continue;
      overflow |= __builtin_mul_overflow(step, (uint64_t)tensor->shape[inner] - 1, &extent);
      overflow |= __builtin_add_overflow(reach, extent, &reach);
    }
    if (tensor->shape[axis] > 1 && (overflow || reach >= stride)) return !tensor_is_empty(tensor);
  }
  return false;
}

bool tensor_span(const tilecast_tensor *tensor, int64_t *first, int64_t *end) {
  *first = *end = 0;
  if (!tensor->data || tensor_is_empty(tensor)) return true;
  int64_t bytes = element_bytes(tensor->dtype);
  int64_t low = (int64_t)tensor_address(tensor);
  int64_t high;
  bool overflow = __builtin_add_overflow(low, bytes, &high);
  for (int i = 0; i < tensor->ndim; i++) {
    int64_t reach;
    overflow |= __builtin_mul_overflow(tensor->shape[i] - 1, tensor_stride(tensor, i), &reach);
    overflow |= __builtin_mul_overflow(reach, bytes, &reach);
    if (reach < 0)
      overflow |= __builtin_add_overflow(low, reach, &low);
    else
      overflow |= __builtin_add_overflow(high, reach, &high);
  }
  *first = low;
  *end = high;
  return !overflow;
}
