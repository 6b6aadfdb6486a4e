// What the copy engine asks of a tensor map, and how a box of a tensor is cut into its copies.
#ifndef TILECAST_COMMON_TENSOR_MAP_H
#define TILECAST_COMMON_TENSOR_MAP_H

#include "tilecast.h"

#include <stdbool.h>
#include <stdint.h>

enum {
  TENSOR_MAP_BYTES = 128,
  TENSOR_MAP_ALIGNMENT = 64,
  TENSOR_MAP_MAX_RANK = 5,
  TENSOR_MAP_MAX_BOX = 256,      // Elements along each axis of one copy.
  TENSOR_MAP_GRAIN = 16,         // The address, the outer strides and a box's row are multiples of this many bytes.
  TENSOR_MAP_WIDEST_PANEL = 128, // In bytes.
  TENSOR_MAP_STRIDE_BITS = 40,   // Of a stride in bytes.
};

// One copy moves a panel: the whole box along the outer axes, and this many bytes along the last. A panel of 32, 64 or
// 128 bytes has the swizzle of that width, and one of 16 has none. So a box of 64 x 128 bf16 is two copies of 64 x 64
// with the 128-byte swizzle, and a box of 64 x 32 fp8 is one copy with the 32-byte swizzle.
static inline int64_t tensor_map_panel_bytes(int64_t row_bytes) {
  return row_bytes < TENSOR_MAP_WIDEST_PANEL ? row_bytes : TENSOR_MAP_WIDEST_PANEL;
}

// Whether a box's row is a whole number of panels.
static inline bool tensor_map_takes_row(int64_t row_bytes) {
  return row_bytes == 16 || row_bytes == 32 || row_bytes == 64 ||
         (row_bytes > 0 && row_bytes % TENSOR_MAP_WIDEST_PANEL == 0);
}

// What a map is encoded from. As in the driver and in PTX, the innermost axis comes first.
typedef struct {
  uint64_t address;
  uint64_t sizes[TENSOR_MAP_MAX_RANK];
  uint64_t strides[TENSOR_MAP_MAX_RANK - 1]; // Of the outer axes, in bytes.
  uint32_t panel[TENSOR_MAP_MAX_RANK];       // The elements of one copy. Its row's bytes decide the swizzle.
  uint32_t rank;
  tilecast_dtype dtype;
} TensorMap;

static inline uint32_t tensor_map_row_bytes(const TensorMap *map) {
  return map->panel[0] * map->dtype.bits / 8;
}

#endif
