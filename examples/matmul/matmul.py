"""A textbook matrix product. Triton runs this file as it is."""

import triton
import triton.language as tl


@triton.jit
def matmul(
    a, b, c, m, n, k, a_stride0, b_stride0, c_stride0, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr
):
    """One block a tile of c. Blocks go down bands of 8 tiles, so that those running together share operands in L2."""
    band_blocks = 8 * tl.cdiv(n, COLUMNS)
    band_start = tl.program_id(0) // band_blocks * 8
    band_height = min(tl.cdiv(m, ROWS) - band_start, 8)
    within = tl.program_id(0) % band_blocks
    rows = (band_start + within % band_height) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = within // band_height * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    depths = tl.arange(0, DEPTH)

    left = a + rows * a_stride0 + depths[None, :]
    right = b + depths[:, None] * b_stride0 + columns
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, k, DEPTH):
        x = tl.load(left, mask=(rows < m) & (depths[None, :] < k - start), other=0)
        y = tl.load(right, mask=(depths[:, None] < k - start) & (columns < n), other=0)
        total = tl.dot(x, y, total)
        left += DEPTH
        right += DEPTH * b_stride0
    tl.store(c + rows * c_stride0 + columns, total.to(c.dtype.element_ty), mask=(rows < m) & (columns < n))
