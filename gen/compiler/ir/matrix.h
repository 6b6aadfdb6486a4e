// Matrix products: which hardware computes one, the layouts of its fragments, and matrices in shared memory.
#ifndef TILECAST_COMPILER_IR_MATRIX_H
#define TILECAST_COMPILER_IR_MATRIX_H

#include "compiler/ir/ir.h"

// An instruction's K is 32 bytes. Buffers are aligned to the period of the widest swizzle.
enum { STEP_BYTES = 32, BUFFER_ALIGNMENT = 1024 };
enum { NARROWEST_COPY = 4 }; // In bytes, of cp.async.

// How much of the depth one iteration of a looped product takes.
enum { LOOPED_DEPTH = 8 };

typedef enum { DOT_LEFT, DOT_RIGHT, DOT_SUM } DotOperand;

// A matrix in shared memory, as wgmma wants it and ldmatrix reads it without bank conflicts: panels at most 128 bytes
// wide along the inner axis, in which a row's 16-byte pieces are swizzled by the row's number.
struct Matrix {
  Shape shape;
  int inner_axis;
  DType dtype;
  // Of the template's own shared tiles only:
  int panel_rows; // More than the matrix has if it is a slice, and 0 in the compiler's buffers.
  bool flat;      // It is one row without a swizzle.

  bool refilled; // It is a buffer of the compiler's that the copy engine fills.
};

static inline bool is_shared_tile(const Matrix *matrix) {
  return matrix->panel_rows != 0;
}
static inline int rows_in_panel(const Matrix *matrix) {
  return is_shared_tile(matrix) ? matrix->panel_rows : matrix->shape.sizes[!matrix->inner_axis];
}

static inline bool sums_imprecisely(const Product *product) {
  return dtype_is_float(product->dtype) && dtype_bytes(product->dtype) == 1;
}

// Whether the kernel's target and warps allow wgmma at all.
bool has_wgmma(const Kernel *kernel);
Engine choose_engine(const Kernel *kernel, Shape result, int depth, DType dtype);
static inline bool has_tensor_cores(const Kernel *kernel, Shape result, int depth, DType dtype) {
  return choose_engine(kernel, result, depth, dtype) != ENGINE_PLAIN;
}
// With `whole_rows`, warps split the rows before the columns, so that the result can be another product's left operand.
Layout accumulator_layout(const Kernel *kernel, Engine engine, Shape result, bool whole_rows);
// For a product by multiply-adds that loops over these matrices.
Layout looped_layout(const Kernel *kernel, const Matrix *const matrices[2]);
Layout fragment_layout(const Op *dot, DotOperand operand);
// From the hardware's number for a row or a column, or for a place along the depth, to the tile's.
int shifted_position(int position, int shift);
int shifted_depth(const Product *product, int depth);
// The layout in which each thread holds whole pieces of the matrix.
Layout staging_layout(const Kernel *kernel, const Matrix *matrix);

int panel_bytes(const Matrix *matrix);
int matrix_bytes(const Matrix *matrix);
// The byte offset of the element with this row-major index. It is linear under exclusive or.
uint32_t matrix_offset(const Matrix *matrix, uint32_t index, bool swizzled);

#endif
