"""c = a b^T in FP8, with a scale for each 128 columns of a row of a, and for each 128 x 128 block of b.

A block stays on its multiprocessor and takes one tile of c after another. One warp copies the operands into a ring of
stages. Each group of four warps multiplies its share of the tile's rows, 64 at a time, and scales the sums.
"""

import tilecast.language as tc
import triton
import triton.language as tl

from lib import pipeline

DEPTH = 128  # Of one step, and of one scale.
ROWS = 64  # Of one product.
BAND = 8  # Tiles go down bands of this height, so that those running together share operands in L2.


@triton.jit
def tile_count(a, b):
    return tl.cdiv(a.shape[0], a.block_shape[0]).to(tl.int32) * tl.cdiv(b.shape[0], b.block_shape[0]).to(tl.int32)


@triton.jit
def corner_of(tile, a, b):
    down = tl.cdiv(a.shape[0], a.block_shape[0]).to(tl.int32)
    across = tl.cdiv(b.shape[0], b.block_shape[0]).to(tl.int32)
    row, column = tl.swizzle2d(0, tile, down, across, BAND)
    return row * a.block_shape[0], column * b.block_shape[0]


@triton.jit
def produce(a, b, ring, a_tiles, b_tiles):
    step = 0
    for tile in range(tl.program_id(0), tile_count(a, b), tl.num_programs(0)):
        row, column = corner_of(tile, a, b)
        for depth in tl.range(0, a.shape[1].to(tl.int32), DEPTH, loop_unroll_factor=1):
            stage, full = pipeline.acquire(ring, step)
            tc.async_load(a_tiles.index(stage), a, [row, depth], full)
            tc.async_load(b_tiles.index(stage), b, [column, depth], full)
            full.arrive()
            step += 1


@triton.jit
def consume(a, b, c, a_scale, b_scale, ring, a_tiles, b_tiles, starts: tl.constexpr):
    """`starts` has the first row in the tile of each of this group's products."""
    staging = tc.shared_tile(c.dtype, c.block_shape)
    last_row = (a.shape[0] - 1).to(tl.int32)
    steps = (a.shape[1] // DEPTH).to(tl.int32)
    step = 0
    for tile in range(tl.program_id(0), tile_count(a, b), tl.num_programs(0)):
        row, column = corner_of(tile, a, b)
        rows = [tl.minimum(row + start + tl.arange(0, ROWS)[:, None], last_row) for start in starts]
        left_scales = [a_scale + each.to(tl.int64) * steps for each in rows]
        right_scales = b_scale + (column // DEPTH).to(tl.int64) * steps
        totals = [tl.zeros(c.block_shape, tl.float32) for _ in starts]
        lefts, right = [tl.load(scales) for scales in left_scales], tl.load(right_scales)
        for k in tl.range(steps, loop_unroll_factor=1):
            factors = [left * right for left in lefts]
            ahead = tl.minimum(k + 1, steps - 1)
            lefts, right = [tl.load(scales + ahead) for scales in left_scales], tl.load(right_scales + ahead)
            for i in tl.static_range(len(starts)):
                # A wait for each product also keeps ptxas from starting it early, in registers that it does not have.
                stage = pipeline.wait(ring, step)
                part = tc.wait_dot(tc.async_dot(a_tiles.index(stage).slice(starts[i], ROWS), b_tiles.index(stage).T))
                if i == len(starts) - 1:
                    pipeline.release(ring, step)
                totals[i] = tl.fma(part, factors[i], totals[i])
            step += 1
        for i in tl.static_range(len(starts)):
            tc.wait_stores()
            staging.store(totals[i])
            tc.async_store(c, [row + starts[i], column], staging)


@triton.jit
def fp8_matmul(a, b, c, a_scale, b_scale, STAGES: tl.constexpr):
    """a, b and c are tensor maps. Four warps are the producer's, and each four others are a consumer."""
    groups: tl.constexpr = tc.num_warps() // 4 - 1
    share: tl.constexpr = a.block_shape[0] // groups
    a_tiles = tc.shared_tiles(a.dtype, a.block_shape, STAGES)
    b_tiles = tc.shared_tiles(b.dtype, b.block_shape, STAGES)
    ring = pipeline.make(STAGES, groups)
    common = (a, b, c, a_scale, b_scale, ring, a_tiles, b_tiles)
    starts: tl.constexpr = [tuple(range(i * share, (i + 1) * share, ROWS)) for i in range(groups)]
    consumers = [tc.partition(consume, (*common, own), warps=4, registers=240) for own in starts]
    copiers: tl.constexpr = 1 if tc.supports("bulk_copy") else 4
    tc.warp_specialize([*consumers, tc.partition(produce, (a, b, ring, a_tiles, b_tiles), copiers, registers=24)])
