"""Kernels for test_groups.py. Each reads x, and perhaps w, and writes y."""

import tilecast.language as tc
import triton
import triton.language as tl

from lib import pipeline


@triton.jit
def grid_of(p, shape: tl.constexpr, stride: tl.constexpr):
    return p + tl.arange(0, shape[0])[:, None] * stride + tl.arange(0, shape[1])[None, :]


@triton.jit
def quarters(x, w, y):
    """Stores [32, 128] whole, and reads it back in four slices, of which two are transposed twice."""
    tile = tc.shared_tiles(x.dtype.element_ty, [32, 128], 3).index(tl.program_id(0) + 2)
    tile.store(tl.load(grid_of(x, (32, 128), 128)))
    half: tl.constexpr = 64
    for row in tl.static_range(0, 32, 16):
        left = tile.slice(row, 16).slice(0, half, 1).load()
        right = tile.T.slice(half, half).slice(row, 16, dim=1).load().T
        tl.store(grid_of(y + row * 128, (16, half), 128), right)
        tl.store(grid_of(y + row * 128 + half, (16, half), 128), left)


@triton.jit
def overwritten(x, w, y):
    """Both products must see the tiles as they were before the zeros."""
    left, right = tc.shared_tile(tl.float16, [64, 64]), tc.shared_tile(tl.float16, [64, 64])
    left.store(tl.load(grid_of(x, (64, 64), 64)))
    right.store(tl.load(grid_of(w, (64, 64), 64)))
    early = tl.dot(left, right.T)
    kept = right.load()
    right.store(0)
    tl.store(grid_of(y, (64, 64), 64), tl.dot(left, kept) * 2 + early)


@triton.jit
def copy_operands(x, w, ring, lefts, rights, steps):
    for step in range(steps):
        stage, full = pipeline.acquire(ring, step)
        rows = 127 - tl.arange(0, 128)[:, None]
        tc.async_gather(lefts.index(stage), x + rows * 320 + step * 64 + tl.arange(0, 64)[None, :], None, rows != 5)
        tc.async_gather(rights.index(stage), grid_of(w + step * 64 * 128, (64, 128), 128), full)
        full.arrive()


@triton.jit
def multiply_half(y, ring, lefts, rights, steps, half: tl.constexpr):
    """A product runs on while the next is started, so each stage is released one step late."""
    total = tl.zeros((64, 128), tl.float32)
    for step in range(steps):
        stage = pipeline.wait(ring, step)
        total = tc.async_dot(lefts.index(stage).slice(64 * half, 64), rights.index(stage), total)
        tc.wait_dot(pending=1)
        if step > 0:
            pipeline.release(ring, step - 1)
    total = tc.wait_dot(total)
    tl.store(grid_of(y + half * 64 * 128, (64, 128), 128), total - tl.max(total))


@triton.jit
def gathered_product(x, w, y):
    """x [128, 320] with its rows reversed and one masked, times w [320, 128]; each half less its maximum."""
    shared = (pipeline.make(2, 2), tc.shared_tiles(tl.float16, [128, 64], 2), tc.shared_tiles(tl.float16, [64, 128], 2))
    steps = 5 + tl.program_id(0)
    first = tc.partition(multiply_half, (y, *shared, steps, 0), registers=208)
    second = tc.partition(multiply_half, (y, *shared, steps, 1), registers=208)
    tc.warp_specialize([first, second, tc.partition(copy_operands, (x, w, *shared, steps), warps=2, registers=88)])


@triton.jit
def own_ring(x, w, y):
    """Sums the 7 rows of x [7, 256], which the same warps copy two steps ahead."""
    ring, rows = pipeline.make(3), tc.shared_tiles(tl.float32, [256], 3)
    total = tl.zeros([256], tl.float32)
    for step in range(-2, 7):
        if step + 2 < 7:
            stage, full = pipeline.acquire(ring, step + 2)
            tc.async_bulk(rows.index(stage), x + (step + 2) * 256, full)
            full.arrive()
        if step >= 0:
            total += rows.index(pipeline.wait(ring, step)).load()
            pipeline.release(ring, step)
    tl.store(y + tl.arange(0, 256), total)


@triton.jit
def shared_ring(x, w, y, CLUSTER_RING: tl.constexpr):
    """Each block of a cluster sums the 5 tiles of x [5 * 32, 64], times its rank plus one."""
    ring, tiles = pipeline.make(2, cluster=CLUSTER_RING), tc.shared_tiles(x.dtype, [32, 64], 2)
    tc.mbarrier(cluster=True)  # So that every block's barriers are ready, whatever the ring.
    total = tl.zeros([32, 64], tl.float32)
    for step in range(-1, 5):
        if step + 1 < 5:
            stage, full = pipeline.acquire(ring, step + 1)
            tc.async_multicast(tiles.index(stage), x, [(step + 1) * 32, 0], full)
            full.arrive()
        if step >= 0:
            total += tiles.index(pipeline.wait(ring, step)).load()
            pipeline.release(ring, step)
    tl.store(grid_of(y + tc.cluster_rank() * 32 * 64, (32, 64), 64), total * (tc.cluster_rank() + 1))


@triton.jit
def transposing(x, y, tile, done):
    """Its tile goes through the scratch memory while the other partition's does."""
    values = tl.load(grid_of(x, (64, 64), 64))
    tl.store(grid_of(y, (64, 64), 64), values.T)
    tile.store(tl.sum(values, 0))
    done.arrive()


@tc.thread
def counting(y, first, second, done):
    done.wait(0)
    both = tl.load(first.address + tc.thread_id()) + tl.load(second.address + tc.thread_id())
    tc.barrier()
    tl.store(y + tc.thread_id(), both + tc.barrier_count(both > 0))


@triton.jit
def mixed_levels(x, w, y):
    """y has x^T, w^T, and their column sums plus the number of those that are positive."""
    first, second, done = tc.shared_tile(tl.float32, [64]), tc.shared_tile(tl.float32, [64]), tc.mbarrier(2)
    tc.warp_specialize(
        [
            tc.partition(transposing, (x, y, first, done), warps=4),
            tc.partition(counting, (y + 2 * 64 * 64, first, second, done), warps=2),
            tc.partition(transposing, (w, y + 64 * 64, second, done), warps=1),
        ]
    )


@triton.jit
def mix_rows(rows, w):
    """Each of these needs the group's own scratch memory and barrier."""
    product = tl.dot(rows.to(tl.float16), tl.load(grid_of(w, (32, 32), 32)).to(tl.float16))
    return product - tl.sum(rows, 0)[None, :], tl.max(rows)


@tc.thread
def calling_tiles(x, w, y, CALLERS: tl.constexpr):
    """A thread has a row of x [256, 32]. Later groups of warps make more calls, so they meet at different ones."""
    own = tc.thread_id() * 32 + tl.arange(0, 32)
    total = tl.zeros([32], tl.float32)
    for _ in range(tc.warp_id() // CALLERS + 1):
        row, peak = tc.call_tile(mix_rows, tl.load(x + own), w, warps=CALLERS)
        total += row + peak
    tl.store(y + own, total)


@triton.jit
def calling_from_partitions(x, w, y, CALLERS: tl.constexpr):
    halves = [(x + start, w, y + start, CALLERS) for start in (0, 128 * 32)]
    tc.warp_specialize([tc.partition(calling_tiles, half) for half in halves])


@triton.jit
def boxes(x, w, y):
    """x and y are tensor maps. Each box of y is 1 more than the box of x that starts 3 rows above it, 8 columns on."""
    rows: tl.constexpr = x.block_shape[0]
    columns: tl.constexpr = x.block_shape[1]
    tile, full = tc.shared_tile(x.dtype, [2 * rows, columns]), tc.mbarrier()
    arriving, leaving = tile.slice(rows, rows), tile.slice(0, rows)
    phase = 0
    for row in range(0, x.shape[0], rows):
        for column in range(0, x.shape[1], columns):
            tc.async_load(arriving, x, [row - 3, column + 8], full)
            full.arrive()
            full.wait(phase)
            phase += 1
            tc.wait_stores()
            leaving.store(arriving.load() + 1)
            tc.async_store(y, [row, column], leaving)


@triton.jit
def uneven_boxes(x, w, y):
    """The maps' boxes have 24 rows. The first three of x pass through shared memory, and reach y in reverse order."""
    tiles, full = tc.shared_tiles(x.dtype, x.block_shape, 3), tc.mbarrier()
    for i in tl.static_range(3):
        tc.async_load(tiles.index(i), x, [24 * i, 0], full)
    full.arrive()
    full.wait(0)
    for i in tl.static_range(3):
        tc.async_store(y, [24 * i, 0], tiles.index(2 - i))


@triton.jit
def exact_products(x, w, y):
    """The sum of t t^T over the two halves t of the map x, by multiply-adds from the one tile that both pass through."""
    ring, tile = pipeline.make(1), tc.shared_tile(tl.float32, [64, 64])
    total = tl.zeros((64, 64), tl.float32)
    for step in range(2):
        _, full = pipeline.acquire(ring, step)
        tc.async_load(tile, x, [step * 64, 0], full)
        full.arrive()
        pipeline.wait(ring, step)
        total = tl.dot(tile, tile.T, total, input_precision="ieee")
        pipeline.release(ring, step)
    tl.store(grid_of(y, (64, 64), 64), total)
