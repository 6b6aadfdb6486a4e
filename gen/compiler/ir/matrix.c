// The shapes and layouts of tensor-core instructions, from the PTX manual's tables of fragments.
#include "compiler/ir/matrix.h"

enum { GROUP_THREADS = 128, GROUP_ROWS = 64, WARP_ROWS = 16, WARP_COLUMNS = 8, WIDEST_PANEL = 128, PIECE_BYTES = 16 };

bool has_wgmma(const Kernel *kernel) {
  return target_supports(kernel->request->target, FEATURE_WGMMA) && kernel->threads >= GROUP_THREADS;
}

// Beside wgmma, ptxas makes mma.sync of FP8 out of that of float16, so the compiler may as well.
static bool prefers_fp8_mma(const Target *target) {
  return target_supports(target, FEATURE_FP8_MMA) && !target_supports(target, FEATURE_WGMMA);
}

Engine choose_engine(const Kernel *kernel, Shape result, int depth, DType dtype) {
  bool is_fp8 = dtype == DTYPE_E4M3 || dtype == DTYPE_E5M2;
  bool has_type = is_fp8 || dtype == DTYPE_F16 || dtype == DTYPE_BF16 || dtype == DTYPE_F32 || dtype == DTYPE_I8 ||
                  dtype == DTYPE_U8;
  if (!has_type || result.rank != 2 || result.sizes[0] < WARP_ROWS || result.sizes[1] < WARP_COLUMNS ||
      depth * dtype_bytes(dtype) < STEP_BYTES)
    return ENGINE_PLAIN;
  if (has_wgmma(kernel) && result.sizes[0] >= GROUP_ROWS) return ENGINE_WGMMA;
  return is_fp8 && !prefers_fp8_mma(kernel->request->target) ? ENGINE_PLAIN : ENGINE_MMA;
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

// Each thread takes a rectangle that is as square as can be. Along a matrix's inner axis it takes pieces of 16 bytes,
// and neighbouring lanes take neighbouring pieces or rows, so that no read meets a bank conflict.
Layout looped_layout(const Kernel *kernel, const Matrix *const matrices[2]) {
  enum { COLUMN_LANES = 3 };
  Shape shape = {2, {matrices[DOT_LEFT]->shape.sizes[0], matrices[DOT_RIGHT]->shape.sizes[1]}};
  Layout layout = private_layout((Type){.shape = shape});
  int holders[2] = {0}; // How many bits of the thread's number each axis takes.
  int count = 0;
  for (; 1 << count < kernel->threads && 1 << count < element_count(shape); count++) {
    int rows = shape.sizes[0] >> holders[0];
    int columns = shape.sizes[1] >> holders[1];
    holders[columns >= rows]++;
  }
  int next[2];
  for (int axis = 0; axis < 2; axis++) {
    int piece = matrices[axis]->inner_axis == axis ? log2_floor(PIECE_BYTES / dtype_bytes(matrices[axis]->dtype)) : 0;
    int kept = log2_floor(shape.sizes[axis]) - holders[axis];
    next[axis] = log2_floor(axis_stride(shape, axis)) + (piece < kept ? piece : kept);
  }
  for (int bit = 0; bit < count; bit++) {
    int axis = holders[1] && (bit < COLUMN_LANES || !holders[0]);
    give_to_thread(&layout, bit, next[axis]++);
    holders[axis]--;
  }
  return layout;
}

// Moves the `count` bits from `first` up by `shift`, and the bits that were there down. With first = 1, count = 2 and
// shift = 1, the bits dcba become cbda.
static int move_bits_up(int number, int first, int count, int shift) {
  int rising = number >> first & ((1 << count) - 1);
  int falling = number >> (first + count) & ((1 << shift) - 1);
  int field = ((1 << (count + shift)) - 1) << first;
  return (number & ~field) | (rising << shift | falling) << first;
}

int shifted_position(int position, int shift) {
  return move_bits_up(position, 0, 3, shift);
}

int shifted_depth(const Product *product, int depth) {
  return move_bits_up(depth, log2_floor(4 / dtype_bytes(product->dtype)), 2, product->shifts.depth);
}

Layout staging_layout(const Kernel *kernel, const Matrix *matrix) {
  int share = element_count(matrix->shape) / kernel->threads;
  int widest = PIECE_BYTES / dtype_bytes(matrix->dtype);
  return blocked_layout(matrix->shape, matrix->inner_axis, log2_floor((share < widest ? share : widest) | 1),
                        kernel->threads);
}

// A thread holds the whole depth of its result's rows or columns, unless lanes share it as tensor cores have them do.
Layout fragment_layout(const Op *dot, DotOperand operand) {
  Shape result = result_of(dot)->type.shape;
  const Matrix *staged = dot->product->staged[operand];
  Shape shape = staged ? staged->shape : operand_of(dot, operand)->type.shape;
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
    FragmentShifts shifts = dot->product->shifts;
    int across_shift = operand == DOT_LEFT ? shifts.rows : shifts.columns;
    int lower_rows = across + log2_floor(shifted_position(8, across_shift));
    int second_half = depth_start + log2_floor(shifted_depth(dot->product, 4 << packed));
    give_to_lanes(&layout, depth_start + packed + shifts.depth, across + across_shift);
    for (int i = 0; i < packed; i++)
      layout.packing[i] = depth_start + i;
    layout.packing[packed] = operand == DOT_LEFT ? lower_rows : second_half;
    layout.packing[packed + 1] = second_half;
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
