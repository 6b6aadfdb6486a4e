"""The consumer of both scorers: it takes a step's keys into registers once, and then scores them for every row.

A step has one or more tiles, of 16 keys for each warp. The sums over heads are thread code, which fixes their order, so
that a key gets the same bits from every launch. Lane 4g + t stores scores of its warp's key g + 8 * (t % 2).
"""

from collections import namedtuple

import triton
import triton.language as tl
import tilecast.language as tc

from lib import pipeline

from .cache import word_to_scale
from .operands import multiply_pairs, read_keys, to_lanes

BF16_ONES = 0x3F803F80

# The rows that share the keys. `ends` is the column where they all end, or points to each row's in shared memory.
Team = namedtuple("Team", ["scores", "stride", "size", "ends"])
# For each tile, of the key whose scores the lane stores. `factor` is what the product lacks of the key's scale.
Own = namedtuple("Own", ["column", "visible", "factor"])


@tc.thread
def read_own(ring, stage, start, tiles):
    g = (tc.lane_id() >> 3) + (tc.lane_id() & 4) if ring.FORMAT == "bf16" else tc.lane_id() >> 2
    keys = tc.tile(tiles) + tc.warp_id() * 16 + g + 8 * (tc.lane_id() & 1)
    visible = keys % ring.RUN < tl.load(ring.counts + stage * ring.RUNS + keys // ring.RUN)
    scales = tl.load(ring.scales.index(stage).address + keys) if ring.FORMAT == "fp8" else None
    return Own(start + keys, visible, None if scales is None else 0.5 * word_to_scale(scales, ring.PACKED_SCALES))


@tc.thread
def keep(pair, LANE_BIT: tl.constexpr):
    return tl.where(tc.lane_id() & LANE_BIT, pair[-1], pair[0])


@tc.thread
def reduce_scatter(pair, LANE_BIT: tl.constexpr):
    """The sum, over two lanes, of the element that this one keeps."""
    return keep(pair, LANE_BIT) + tc.shuffle_xor(keep(pair[::-1], LANE_BIT), LANE_BIT)


@tc.thread
def sum_rounded_terms(dots, weights):
    """The whole sum. Rounded pairs of a product's result lie as its left operand does, so a product with ones adds
    them up across the lanes."""
    pack: tl.constexpr = "cvt.rn.relu.bf16x2.f32 $0, $2, $1;"
    pairs = tl.inline_asm_elementwise(pack, "=r,f,f", [dots[:, 0::2], dots[:, 1::2]], tl.uint32, True, 1)
    terms = tc.tile([tl.ravel(multiply_pairs(pairs, tc.bitcast(weights, tl.uint32)).T), tl.zeros([2], tl.uint32)])
    sums = tl.zeros([4], tl.float32)
    for first in tl.static_range(0, pairs.numel, 4):
        sums = tc.mma(terms[first : first + 4], tl.full([2], BF16_ONES, tl.uint32), sums, tl.bfloat16)
    return keep(sums[0::2], 1)


@tc.thread
def sum_terms(dots, weights, DOUBLED: tl.constexpr):
    """Two lanes' part of the sum. In FP8 it is doubled: its products cannot overflow, and an addition has twice the
    rate of a maximum."""
    positive = dots + tl.abs(dots) if DOUBLED else tl.maximum(dots, 0.0, propagate_nan=tl.PropagateNan.ALL)
    sums = positive[:, 0] * weights[0]
    for i in tl.static_range(1, weights.shape[0]):
        sums = tl.fma(positive[:, i], weights[i], sums)
    return reduce_scatter(sums, 1)


@tc.thread
def read_weights(queries, weights, ROWS: tl.constexpr):
    own = weights.address + (tc.lane_id() & 3) * (queries.WIDTH // 4) + tl.arange(0, queries.WIDTH // 4)
    return [tl.load(own + row * queries.WIDTH) for row in range(ROWS)]


@tc.thread
def sum_heads(queries, dots, weights, FORMAT: tl.constexpr):
    """For each row of one tile's product."""
    OWN: tl.constexpr = queries.HEADS // 4
    rows = [(dots[:, i * queries.WIDTH // 4 :][:, :OWN], weights[i][:OWN]) for i in range(len(weights))]
    return [sum_rounded_terms(*row) if queries.ROUNDING == "bf16" else sum_terms(*row, FORMAT == "fp8") for row in rows]


@tc.thread
def store_scores(team, row, own, sums, ROUNDING: tl.constexpr):
    """`sums` has ROWS items for each tile. Lanes 4g and 4g + 1 store the even items, and the other two the odd ones.
    `team.scores` has moved on to `row`."""
    ROWS: tl.constexpr = len(sums) // own.column.shape[0]
    second = tc.lane_id() >> 1 & 1
    end = tl.load(team.ends + second * (ROWS - 1) + row) if team.ends.dtype.is_ptr() else team.ends
    for i in tl.static_range(0, len(sums), 2):
        if ROUNDING == "bf16":
            rounded = tc.asm("cvt.rn.bf16x2.f32 $0, $1, $2;", tl.uint32, keep(sums[i : i + 2], 2), 0.0, pure=True)
            value = rounded.to(tl.float32, bitcast=True)
        else:
            value = reduce_scatter(sums[i : i + 2], 2)
        column, visible, factor = [x if x is None else keep(x[i // ROWS : (i + 2) // ROWS], 2) for x in own]
        value = tl.where(visible, value if factor is None else value * factor, -float("inf"))
        target = team.scores + column + second * (ROWS - 1) * team.stride
        tl.store(target, value, column < end and second < len(sums))


@triton.jit
def score_rows(ring, queries, team, product, own, keys, ROWS: tl.constexpr):
    """Eight warps have registers for two products, and one runs while the other is summed."""
    RUNNING: tl.constexpr = 2 if tc.num_warps() == 8 else 1
    heads = queries.heads.index(product).slice(0, ROWS * queries.WIDTH).T
    weights = read_weights(queries, queries.weights.index(product), ROWS)
    running = [tc.async_dot(tile, heads) for tile in keys[:RUNNING]]
    sums = []
    for i in tl.static_range(len(keys)):
        sums = sums + sum_heads(queries, to_lanes(tc.wait_dot(running[0], len(running) - 1), 2), weights, ring.FORMAT)
        running = running[1:] + [tc.async_dot(tile, heads) for tile in keys[i + RUNNING :][:1]]
    store_scores(team, product * queries.ROWS, own, sums, queries.ROUNDING)


@triton.jit
def consume(ring, queries, span, team, step):
    """`step` counts the ring's steps over all spans. Gives the next. FP8 keys need few registers, so with one row to
    a product all of a step's tiles are HELD at once, and share each read of the weights."""
    TILE: tl.constexpr = 16 * tc.num_warps()
    HELD: tl.constexpr = ring.KEYS if ring.FORMAT == "fp8" and queries.ROWS == 1 else TILE
    for start in tl.range(span.first, span.end, span.step, loop_unroll_factor=1):
        stage = pipeline.wait(ring.barriers, step)
        for first in tl.static_range(0, ring.KEYS, HELD):
            own = read_own(ring, stage, start, tuple(range(first, first + HELD, TILE)))
            keys = [read_keys(ring, stage, tile) for tile in range(first, first + HELD, TILE)]
            if first + HELD == ring.KEYS:
                pipeline.release(ring.barriers, step)
            scores = team.scores
            for product in tl.range(team.size // queries.ROWS, loop_unroll_factor=1):
                score_rows(ring, queries, team._replace(scores=scores), product, own, keys, queries.ROWS)
                scores += queries.ROWS * team.stride
            if queries.ROWS == 2 and team.size & 1:
                score_rows(ring, queries, team._replace(scores=scores), team.size >> 1, own, keys, 1)
        step += 1
    return step
