"""Kernels for test_descriptors.py. Each takes the tensors x, w and y, and the integer n."""

import triton
import triton.language as tl


@triton.jit
def shifted_product(x, w, y, n, SPECIALIZE: tl.constexpr, FLATTEN: tl.constexpr, COLUMNS: tl.constexpr):
    """y[:200, :COLUMNS] = x[:, :n] w[:, :n]^T, in tiles that start 8 rows above the tensors."""
    a = tl.make_tensor_descriptor(x, [200, n], [176, 1], [64, 32])
    b = tl.make_tensor_descriptor(w, [72, n], [176, 1], [32, 32])
    c = tl.make_tensor_descriptor(y, [200, COLUMNS], [72, 1], [64, 32])
    for tile in tl.range(tl.program_id(0), 12, 2, flatten=FLATTEN, warp_specialize=SPECIALIZE):
        row, column = tile // 3 * 64 - 8, tile % 3 * 32
        total = tl.zeros([64, 32], tl.float32)
        for depth in range(0, max(n, tile % 2), 32):
            total = tl.dot(a.load([row, depth]), b.load([column, depth]).T, total)
        c.store([row, column], total)


@triton.jit
def ragged_product(x, w, y, n):
    """Each tile of 64 rows has its own depth, which is 0 for the second. Its loads are ordinary."""
    for tile in tl.range(0, n, flatten=True):
        rows = tile * 64 + tl.arange(0, 64)[:, None]
        along = tl.arange(0, 32)[None, :]
        left = x + rows * 160 + along
        total = tl.zeros([64, 32], tl.float32)
        for step in range((tile * 2 + 4) % 6):
            total = tl.dot(tl.load(left), tl.load(w + along.T * 160 + step * 32 + along).T, total)
            left += 32
        tl.store(y + rows * 32 + along, total)


@triton.jit
def picked_sums(x, w, y, n, SPECIALIZE: tl.constexpr):
    """x is a tensor map. Adds up the boxes that w picks, and starts afresh after one that starts with 4."""
    if tl.program_id(0) > 0:
        return
    total = tl.zeros(x.block_shape[1:], x.dtype)
    for i in tl.range(n, warp_specialize=SPECIALIZE):
        tile = x.load([tl.load(w + i), 0, 0]).reshape(x.block_shape[1:])
        total += tile
        if tl.sum(tl.where(tl.arange(0, tile.numel).reshape(tile.shape) == 0, tile, 0)) == 4:
            total = tl.zeros_like(total)
    tl.store(y + tl.arange(0, total.numel).reshape(total.shape), total)


@triton.jit
def grouped_product(x, w, y, n, SPECIALIZE: tl.constexpr):
    """Each of n groups has its own descriptors, and 8 rows fewer than the last. Its first operand stays resident."""
    for group in tl.range(n, warp_specialize=SPECIALIZE):
        a = tl.make_tensor_descriptor(x + group * 64 * 32, [64 - 8 * group, 32], [32, 1], [64, 32])
        b = tl.make_tensor_descriptor(w + group * 96 * 32, [96, 32], [32, 1], [32, 32])
        c = tl.make_tensor_descriptor(y + group * 64 * 32, [64 - 4 * group, 32], [32, 1], [64, 32])
        left = a.load([0, 0])
        total = tl.zeros([64, 32], tl.float32)
        for row in range(0, 96, 32):
            total = tl.dot(left, b.load([row, 0]), total)
        c.store([0, 0], total)


@triton.jit
def own_writes(x, w, y, n, SPECIALIZE: tl.constexpr):
    """Each round multiplies what the last one wrote: y = (y w) % 5, n times, starting from x."""
    own = tl.make_tensor_descriptor(y, [64, 64], [64, 1], [64, 32])
    b = tl.make_tensor_descriptor(w, [64, 64], [64, 1], [32, 64])
    whole = tl.make_tensor_descriptor(y, [64, 64], [64, 1], [64, 64])
    whole.store([0, 0], tl.make_tensor_descriptor(x, [64, 64], [64, 1], [64, 64]).load([0, 0]))
    for _ in tl.range(n, flatten=True, warp_specialize=SPECIALIZE):
        total = tl.zeros([64, 64], tl.float32)
        for depth in range(0, 64, 32):
            total = tl.dot(own.load([0, depth]), b.load([depth, 0]), total)
        whole.store([0, 0], total % 5)
