import triton
import triton.language as tl


@triton.jit
def reference(a, b, c, a_stride0, b_stride0, c_stride0, n, k):
    row = tl.program_id(0)
    columns = tl.program_id(1) * 32 + tl.arange(0, 32)
    total = tl.zeros([32], tl.float32)
    for depth in range(k):
        left = tl.load(a + row * a_stride0 + depth).to(tl.float32)
        total += left * tl.load(b + depth * b_stride0 + columns, mask=columns < n)
    tl.store(c + row * c_stride0 + columns, total, mask=columns < n)
