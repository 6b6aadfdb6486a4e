import triton
import triton.language as tl


@triton.jit
def multiply(a, b, parts, a_stride0, b_stride0, m, n, k, SPLITS: tl.constexpr, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    split = tl.program_id(2)
    share = tl.cdiv(k, SPLITS * TILE) * TILE
    end = tl.minimum(split * share + share, k)
    sums = tl.zeros([TILE, TILE], tl.float32)
    for start in range(split * share, end, TILE):
        depths = start + tl.arange(0, TILE)
        left = tl.load(a + rows[:, None] * a_stride0 + depths, mask=(rows[:, None] < m) & (depths < end), other=0)
        right = tl.load(b + depths[:, None] * b_stride0 + columns, mask=(depths[:, None] < end) & (columns < n), other=0)
        sums += tl.dot(left, right)
    inside = (rows[:, None] < m) & (columns < n)
    tl.store(parts + (split * m + rows[:, None]) * n + columns, sums, mask=inside)


@triton.jit
def add(parts, c, c_stride0, m, n, SPLITS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    for first in range(0, n, BLOCK):
        columns = first + tl.arange(0, BLOCK)
        total = tl.zeros([BLOCK], tl.float32)
        for split in range(SPLITS):
            total += tl.load(parts + (split * m + row) * n + columns, mask=columns < n)
        tl.store(c + row * c_stride0 + columns, total, mask=columns < n)
