"""Each expert's few rows times its weights, as in decoding. Triton runs this file as it is."""

import triton
import triton.language as tl


@triton.jit
def expert_matmul(x, w, y, n, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    """One block for some columns of one expert. Nearly all its time goes into reading the weights."""
    expert = tl.program_id(1).to(tl.int64)
    rows = expert * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    depths = tl.arange(0, DEPTH)

    left = x + rows * k + depths[None, :]
    right = w + (expert * n + columns) * k + depths[:, None]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for _ in range(k // DEPTH):
        total += tl.dot(tl.load(left), tl.load(right))
        left += DEPTH
        right += DEPTH
    tl.store(y + rows * n + columns, total.to(y.dtype.element_ty))
