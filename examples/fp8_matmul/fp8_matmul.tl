"""c = a b^T in FP8, with a scale for each 128 columns of a row of a, and for each 128 x 128 block of b.

A cluster stays on its multiprocessors and takes one tile of c after another. Its blocks share the tile's rows of a, and
each has its own rows of b. One warp copies the operands and their scales into a ring of stages. Each group of four
warps multiplies its share of the rows, 64 at a time, and scales the sums.
"""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from lib import pipeline

DEPTH = 128  # Of one product, and of one scale. A stage has one or more.
ROWS = 64  # Of one product.

Stages = namedtuple("Stages", "ring a b a_scales b_scales")


@triton.jit
def tiles_along(tensor):
    return tl.cdiv(tensor.shape[0], tensor.block_shape[0] * tc.cluster_size()).to(tl.int32)


@triton.jit
def own_tiles(a, b):
    blocks: tl.constexpr = tc.cluster_size()
    return tl.program_id(0) // blocks, tiles_along(a) * tiles_along(b), tl.num_programs(0) // blocks


@triton.jit
def corner_of(tile, a, b, BAND: tl.constexpr):
    """Tiles go down bands of this height, so that those running together share operands in L2."""
    down, across, blocks = tiles_along(a), tiles_along(b), tc.cluster_size()
    row, column = tl.swizzle2d(0, tile, down, across, BAND) if BAND > 1 else (tile // across, tile % across)
    return row * blocks * a.block_shape[0], (column * blocks + tc.cluster_rank()) * b.block_shape[0]


@triton.jit
def gather_scales(tile, scales, rows, columns, full):
    inside = (rows < scales.shape[0]) & (columns < scales.shape[1])
    tc.async_gather(tile, scales.pointer + rows * scales.strides[0] + columns * scales.strides[1], full, inside)


@triton.jit
def produce(a, b, a_scale, b_scale, stages, BAND: tl.constexpr):
    height: tl.constexpr = stages.a.first.shape[0]
    i = tl.arange(0, stages.a_scales.first.shape[0])
    step = 0
    for tile in range(*own_tiles(a, b)):
        row, column = corner_of(tile, a, b, BAND)
        for depth in tl.range(0, a.shape[1].to(tl.int32), a.block_shape[1], loop_unroll_factor=1):
            stage, full = pipeline.acquire(stages.ring, step)
            tc.async_multicast(stages.a.index(stage), a, [row, depth], full)
            tc.async_load(stages.b.index(stage), b, [column, depth], full)
            first = depth // DEPTH
            gather_scales(stages.a_scales.index(stage), a_scale, row + i % height, first + i // height, full)
            gather_scales(stages.b_scales.index(stage), b_scale, column // DEPTH, first + tl.arange(0, 4), full)
            full.arrive()
            step += 1


@triton.jit
def start_products(stages, stage, start: tl.constexpr):
    """Gives the running sums and the scales of each DEPTH of the stage, for the rows from `start`."""
    left, right = stages.a.index(stage), stages.b.index(stage)
    depths: tl.constexpr = tuple(range(0, left.shape[1], DEPTH))
    a_scales = stages.a_scales.index(stage).address + start + tl.arange(0, ROWS)[:, None]
    b_scales = stages.b_scales.index(stage).address
    factors = [tl.load(a_scales + j * left.shape[0]) * tl.load(b_scales + j) for j in range(len(depths))]
    parts = [tc.async_dot(left.slice(start, ROWS).slice(k, DEPTH, 1), right.slice(k, DEPTH, 1).T) for k in depths]
    return parts, factors


@triton.jit
def consume(a, b, c, stages, BAND: tl.constexpr, starts: tl.constexpr):
    """`starts` has the first row in the tile of each of this group's products."""
    staging = [tc.shared_tile(c.dtype, c.block_shape) for _ in starts]
    step = 0
    for tile in range(*own_tiles(a, b)):
        totals = [tl.zeros(c.block_shape, tl.float32) for _ in starts]
        for _ in tl.range(0, a.shape[1].to(tl.int32), a.block_shape[1], loop_unroll_factor=1):
            for i in tl.static_range(len(starts)):
                # A wait for each product also keeps ptxas from starting it early, in registers that it does not have.
                parts, factors = start_products(stages, pipeline.wait(stages.ring, step), starts[i])
                for j in tl.static_range(len(parts)):
                    part = tc.wait_dot(parts[j], pending=len(parts) - 1 - j)
                    if i == len(starts) - 1 and j == len(parts) - 1:
                        pipeline.release(stages.ring, step)
                    totals[i] = tl.fma(part, factors[j], totals[i])
            step += 1
        row, column = corner_of(tile, a, b, BAND)
        tc.wait_stores()
        for i in tl.static_range(len(starts)):
            staging[i].store(totals[i])
            tc.async_store(c, [row + starts[i], column], staging[i])


@triton.jit
def fp8_matmul(a, b, c, a_scale, b_scale, STAGES: tl.constexpr, BAND: tl.constexpr):
    """a, b and c are tensor maps. Four warps are the producer's, and each four others are a consumer."""
    groups: tl.constexpr = tc.num_warps() // 4 - 1
    rows, depth = a.block_shape[0] * tc.cluster_size(), a.block_shape[1]
    tiles = [tc.shared_tiles(a.dtype, shape, STAGES) for shape in ([rows, depth], b.block_shape)]
    scales = [tc.shared_tiles(tl.float32, [count], STAGES) for count in (rows * depth // DEPTH, 4)]
    stages = Stages(pipeline.make(STAGES, groups, cluster=True), *tiles, *scales)
    share: tl.constexpr = rows // groups
    starts: tl.constexpr = [tuple(range(i * share, (i + 1) * share, ROWS)) for i in range(groups)]
    many, few = (224, 56) if groups > 1 else (None, None)
    consumers = [tc.partition(consume, (a, b, c, stages, BAND, own), warps=4, registers=many) for own in starts]
    copiers: tl.constexpr = 1 if tc.supports("bulk_copy") else 4
    tc.warp_specialize([*consumers, tc.partition(produce, (a, b, a_scale, b_scale, stages, BAND), copiers, few)])
