// The shapes and layouts of tensor-core instructions, from the PTX manual's tables of fragments.
#include "compiler/ir/matrix.h"

enum { GROUP_THREADS = 128, GROUP_ROWS = 64, WARP_ROWS = 16, WARP_COLUMNS = 8, WIDEST_PANEL = 128 };

bool has_wgmma(const Kernel *kernel) {
  return target_supports(kernel->request->target, FEATURE_WGMMA) && kernel->threads >= GROUP_THREADS;
}

Engine choose_engine(const Kernel *kernel, Shape result, int depth, DType dtype) {
  bool is_fp8 = dtype == DTYPE_E4M3 || dtype == DTYPE_E5M2;
  bool has_type = is_fp8 || dtype == DTYPE_F16 || dtype == DTYPE_BF16 || dtype == DTYPE_F32 || dtype == DTYPE_I8 ||
                  dtype == DTYPE_U8;
  if (!has_type || result.rank != 2 || result.sizes[0] < WARP_ROWS || result.sizes[1] < WARP_COLUMNS ||
      depth * dtype_bytes(dtype) < STEP_BYTES)
    return ENGINE_PLAIN;
  if (has_wgmma(kernel) && result.sizes[0] >= GROUP_ROWS) return ENGINE_WGMMA;
  return is_fp8 ? ENGINE_PLAIN : ENGINE_MMA;
}

// Four lanes lie along one axis from bit `along`, and eight along the other from bit `across`.
static void give_to_lanes(Layout *layout, int along, int across) {
  for (int lane = 0; lane < LANE_BITS; lane++)
    give_to_thread(layout, lane, lane < 2 ? along + lane : across + lane - 2);
}

// Without tensor cores a thread takes a small square, so that it uses each operand several times.
static Layout plain_layout(const Kernel *kernel, Shape result) {
  int share = element_count(result) / kernel->threads;
  int half = share > 1 ? (log2_floor(share) + 1) / 2 : 0;
  int columns = log2_floor(result.sizes[result.rank - 1]);
  return blocked_layout(result, result.rank - 1, half < columns ? half : columns, kernel->threads);
}

// In a 16 x 8 result, lane l holds the columns 2 * (l % 4) and the next, of the rows l / 4 and l / 4 + 8.
Layout accumulator_layout(const Kernel *kernel, Engine engine, Shape result, bool whole_rows) {
  if (engine == ENGINE_PLAIN) return plain_layout(kernel, result);
  Layout layout = private_layout((Type){.shape = result});
  int row_start = log2_floor(result.sizes[1]);
  int next_row = row_start + log2_floor(WARP_ROWS);
  int rows = result.sizes[0], columns = result.sizes[1];
  give_to_lanes(&layout, 1, row_start);
  layout.packing[0] = 0;
  layout.packing[1] = row_start + 3;
  for (int warp = LANE_BITS; 1 << warp < kernel->threads; warp++) {
    bool by_rows = engine == ENGINE_WGMMA || whole_rows || rows >= columns || columns == WARP_COLUMNS;
    if (by_rows && rows > WARP_ROWS) {
      give_to_thread(&layout, warp, next_row++);
      rows /= 2;
    } else if (columns > WARP_COLUMNS)
      give_to_thread(&layout, warp, log2_floor(columns /= 2));
  }
  return layout;
}

// A thread holds the whole depth of its result's rows or columns, unless lanes share it as tensor cores have them do.
Layout fragment_layout(const Op *dot, DotOperand operand) {
  Shape result = result_of(dot)->type.shape;
  Shape shape = operand_of(dot, operand)->type.shape;
  int depth_axis = shape.rank - 1 - (int)operand;
  int depth_start = log2_floor(axis_stride(shape, depth_axis));
  Shape without_depth = result;
  without_depth.sizes[depth_axis] = 1;
  BitMap map = narrowing_map(result, without_depth);
  for (int bit = 0; bit < MAX_TILE_BITS; bit++)
    if (map.to[bit] >= log2_floor(axis_stride(without_depth, depth_axis)))
      map.to[bit] += log2_floor(dot->product->depth);
  Layout layout = map_layout(dot->layout, map);
  if (dot->product->engine != ENGINE_PLAIN) {
    int packed = log2_floor(4 / dtype_bytes(dot->product->dtype));
    int across = log2_floor(axis_stride(shape, 1 - depth_axis));
    give_to_lanes(&layout, depth_start + packed, across);
    for (int i = 0; i < packed; i++)
      layout.packing[i] = depth_start + i;
    layout.packing[packed] = operand == DOT_LEFT ? across + 3 : depth_start + packed + 2;
    layout.packing[packed + 1] = depth_start + packed + 2;
  }
  layout.registers = element_count(shape) - 1;
  for (int i = 0; i < THREAD_BITS; i++)
    if (layout.threads[i] != NO_BIT) layout.registers &= ~(1U << layout.threads[i]);
  return layout;
}

int panel_bytes(const Matrix *matrix) {
  int bytes = matrix->shape.sizes[matrix->inner_axis] * dtype_bytes(matrix->dtype);
  return bytes < WIDEST_PANEL ? bytes : WIDEST_PANEL;
}

int matrix_bytes(const Matrix *matrix) {
  int bytes = element_count(matrix->shape) * dtype_bytes(matrix->dtype);
  return bytes < BUFFER_ALIGNMENT ? BUFFER_ALIGNMENT : bytes;
}

// In a panel 128 bytes wide, the 16-byte piece p of row r lies at piece p ^ (r % 8): byte 32 of row 3 is at 3 * 128
// + 16.
uint32_t matrix_offset(const Matrix *matrix, uint32_t index, bool swizzled) {
  uint32_t position[2] = {index / matrix->shape.sizes[1], index % matrix->shape.sizes[1]};
  uint32_t width = panel_bytes(matrix);
  uint32_t along = position[matrix->inner_axis] * dtype_bytes(matrix->dtype);
  uint32_t row = position[!matrix->inner_axis];
  uint32_t offset = (along / width * rows_in_panel(matrix) + row) * width + along % width;
  return swizzled && !matrix->flat ? offset ^ (offset / WIDEST_PANEL * 16 & (width - 1)) : offset;
}
