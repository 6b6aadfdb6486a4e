// Properties of dtypes and of tensors whose rank and sizes have been checked.
#ifndef TILECAST_TENSOR_H
#define TILECAST_TENSOR_H

#include "bundle/status.h"

#include <stdbool.h>
#include <string.h>

static inline bool same_dtype(tilecast_dtype first, tilecast_dtype second) {
  return memcmp(&first, &second, sizeof first) == 0;
}

static inline int64_t element_bytes(tilecast_dtype dtype) {
  return (int64_t)((unsigned)dtype.bits * dtype.lanes / 8);
}

static inline bool is_integer_dtype(tilecast_dtype dtype) {
  return dtype.code == TILECAST_INT || dtype.code == TILECAST_UINT || dtype.code == TILECAST_BOOL;
}

// u64 takes any bits. A signed value fits if all from its sign bit up are alike: for i8, -128 >> 7 is -1, and 128 >> 7
// is 1.
static inline bool integer_fits(tilecast_dtype dtype, int64_t value) {
  if (dtype.bits == 64) return true;
  if (dtype.code == TILECAST_INT) return value >> (dtype.bits - 1) == value >> 63;
  return value >> (dtype.code == TILECAST_BOOL ? 1 : dtype.bits) == 0;
}

int64_t narrow_real_bits(tilecast_dtype dtype, double value);

// The bits of the nearest value of a floating-point dtype.
static inline int64_t real_bits(tilecast_dtype dtype, double value) {
  typedef union {
    double wide;
    float single;
    int64_t wide_bits;
    uint32_t single_bits;
  } Cast;
  if (dtype.bits == 32) return (Cast){.single = (float)value}.single_bits;
  return dtype.bits == 64 ? (Cast){.wide = value}.wide_bits : narrow_real_bits(dtype, value);
}

static inline uintptr_t tensor_address(const tilecast_tensor *tensor) {
  return (uintptr_t)tensor->data + tensor->byte_offset;
}

__attribute__((pure)) int64_t contiguous_stride(const tilecast_tensor *tensor, int axis);

static inline int64_t tensor_stride(const tilecast_tensor *tensor, int axis) {
  return tensor->strides ? tensor->strides[axis] : contiguous_stride(tensor, axis);
}

// The address and the outer strides in bytes, ORed together: all are multiples of a power of 2 if this is.
static inline uint64_t tensor_alignment_bits(const tilecast_tensor *tensor) {
  if (tensor->ndim < 2) return tensor_address(tensor);
  uint64_t strides = (uint64_t)tensor_stride(tensor, 0);
  for (int i = 1; i < tensor->ndim - 1; i++)
    strides |= (uint64_t)tensor_stride(tensor, i);
  return tensor_address(tensor) | strides * (uint64_t)element_bytes(tensor->dtype);
}

bool tensor_is_empty(const tilecast_tensor *tensor);
bool tensor_is_contiguous(const tilecast_tensor *tensor);
// False if the axes nest: each stride passes all that the axes with smaller strides reach.
bool tensor_may_overlap_itself(const tilecast_tensor *tensor);

// These two return false on overflow.
static inline bool tensor_elements(const tilecast_tensor *tensor, int64_t *count) {
  bool overflow = false;
  int64_t product = 1;
  for (int i = 0; i < tensor->ndim; i++)
    overflow |= __builtin_mul_overflow(product, tensor->shape[i], &product);
  *count = product;
  return !overflow || tensor_is_empty(tensor);
}

// The addresses from its lowest byte to past its highest; both 0 if it is empty or has no data.
bool tensor_span(const tilecast_tensor *tensor, int64_t *first, int64_t *end);

void message_add_dtype(Message *message, tilecast_dtype dtype);
void message_add_numbers(Message *message, const int64_t *numbers, int count);

#endif
