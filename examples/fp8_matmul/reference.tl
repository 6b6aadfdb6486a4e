"""The same product in plain tile code, for any alignment."""

import triton
import triton.language as tl


@triton.jit
def reference(a, b, c, a_scale, b_scale, m, n, k, a_stride0, b_stride0, c_stride0):
    rows = tl.program_id(0).to(tl.int64) * 32 + tl.arange(0, 32)[:, None]
    columns = tl.program_id(1).to(tl.int64) * 32 + tl.arange(0, 32)[None, :]
    total = tl.zeros((32, 32), tl.float32)
    for block in range(k // 128):
        depths = block * 128 + tl.arange(0, 128)
        x = tl.load(a + rows * a_stride0 + depths[None, :], rows < m).to(tl.float16)
        y = tl.load(b + columns * b_stride0 + depths[:, None], columns < n).to(tl.float16)
        left = tl.load(a_scale.pointer + rows * a_scale.strides[0] + block * a_scale.strides[1], rows < m)
        right = tl.load(b_scale.pointer + columns // 128 * b_scale.strides[0] + block * b_scale.strides[1], columns < n)
        total += tl.dot(x, y) * (left * right)
    tl.store(c + rows * c_stride0 + columns, total, (rows < m) & (columns < n))
