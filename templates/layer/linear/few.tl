"""The whole operator in one launch, for up to 8 tokens.

A block takes some outputs, in tiles of 16, and each warp takes slices of 256 columns of them. A warp works alone: it
copies its weights through a ring of its own, prepares its columns of the tokens, and multiplies. The norm's factor is
the same for a whole token, so it is applied last, where the block adds up its warps' sums. That takes the only barrier.

Activations are not quantised. With FP8 weights, both operands go to the tensor cores as float16.
"""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from lib.front import GROUP, PER_LANE, Front, add_terms, inverse_rms, load_terms, store_sum, sum_of_squares
from lib.scan import LANES, sum_across_lanes

from ..halves import fit_float16, widen

ROWS = 16  # Of a tile.
SLICE = LANES * PER_LANE
GROUPS = SLICE // GROUP
CHUNK_BYTES = 16

# `buffers` and `scales` are the warp's ring. A stage has a tile's slice, and a scale for each of its rows and groups.
Weights = namedtuple("Weights", "w w_scales buffers scales SCALE_ROWS OUTPUTS STAGES")


def per_chunk(weights):
    return CHUNK_BYTES // weights.buffers.dtype.element_ty.itemsize


@tc.thread
def slice_start(number):
    return (number * tc.num_warps() + tc.warp_id()) * SLICE


@tc.thread
def own_columns(number):
    return slice_start(number) + tc.lane_id() * PER_LANE + tl.arange(0, PER_LANE)


@tc.thread
def chunk_address(weights, stage, row, chunk):
    """Odd rows swap each 64 bytes with their neighbours, so that reading 64 bytes of two rows meets no bank twice."""
    return weights.buffers + (stage * ROWS + row) * SLICE + (chunk ^ (row % 2 * 4)) * per_chunk(weights)


@tc.thread
def fetch(weights, step):
    """Starts the copies for a step. Steps go through the block's tiles, and then on to the warp's next slice."""
    w = weights.w
    TILES: tl.constexpr = triton.cdiv(weights.OUTPUTS, ROWS)
    CHUNKS: tl.constexpr = SLICE // per_chunk(weights)
    stage = step % weights.STAGES
    top = tl.program_id(0) * weights.OUTPUTS + step % TILES * ROWS
    rows = tl.minimum(weights.OUTPUTS - step % TILES * ROWS, w.shape[0] - top)
    left = slice_start(step // TILES)
    down = tc.lane_id() // CHUNKS
    chunk = tc.lane_id() % CHUNKS
    column = left + chunk * per_chunk(weights)
    source = w.pointer + (top + down).to(tl.int64) * w.strides[0] + column
    targets = [chunk_address(weights, stage, down + row, chunk) for row in (0, 1)]
    for row in tl.static_range(0, ROWS, LANES // CHUNKS):
        inside = (down + row < rows) & (column < w.shape[1])
        tc.copy_async(targets[row % 2] + row // 2 * 2 * SLICE, source + row * w.strides[0], CHUNK_BYTES, inside)
    if weights.w_scales is not None:
        row = tc.lane_id() // GROUPS
        group = left // GROUP + tc.lane_id() % GROUPS
        source = weights.w_scales.pointer + (top + row) // weights.SCALE_ROWS * weights.w_scales.strides[0]
        if weights.SCALE_ROWS > 1:
            source += group
        inside = (row < rows) & (group * GROUP < w.shape[1])
        tc.copy_async(weights.scales + stage * LANES + tc.lane_id(), source, 4, inside)


@tc.thread
def fetch_steps(weights, FIRST: tl.constexpr, END: tl.constexpr):
    for step in tl.static_range(FIRST, END):
        fetch(weights, step)
        tc.copy_commit()


@tc.thread
def load_slice(front, number, TOKENS: tl.constexpr):
    columns = own_columns(number)
    inside = columns < front.x.shape[1]
    return [load_terms(front, token, columns, inside & (token < front.x.shape[0])) for token in range(TOKENS)]


@tc.thread
def load_norm_weight(front, number):
    if front.norm_weight is not None:
        columns = own_columns(number)
        return tl.load(front.norm_weight.pointer + columns, columns < front.x.shape[1], cache_modifier=".nc")


@tc.thread
def store_sums(front, number, sums, BLOCKS: tl.constexpr):
    """Every block has them, so the first few store a token each."""
    columns = own_columns(number)
    if tl.program_id(0) < len(sums):
        for token, values in enumerate(sums):
            is_own = (token % BLOCKS == tl.program_id(0)) & (token < front.x.shape[0])
            store_sum(front, token, columns, values, is_own & (columns < front.x.shape[1]))


@tc.thread
def as_fragment(tokens, staging, FP8: tl.constexpr):
    """Turns the lane's columns of every token into its fragment. Also gives the scales of its two columns of sums.

    A product may sum in any order. So lane 4g + t takes the columns of every fourth chunk of weights, from chunk t on,
    for token g.
    """
    RUN: tl.constexpr = 16 if FP8 else 8  # The columns of a chunk.
    PITCH: tl.constexpr = SLICE + (8 if FP8 else 32)  # No two lanes of a quarter warp then read the same bank.
    scales = tl.full([2], 1, tl.float32)
    for token, values in enumerate(tokens):
        stored = values
        if staging.dtype.element_ty == tl.float16:
            stored, scale = fit_float16(values, LANES)
            scales[token % 2] = tl.where(tc.lane_id() % 4 == token // 2, scale, scales[token % 2])
        tl.store(staging + token * PITCH + tc.lane_id() * PER_LANE + tl.arange(0, PER_LANE), stored)
    tc.sync_warp()
    start = staging + tc.lane_id() // 4 % len(tokens) * PITCH + tc.lane_id() % 4 * RUN
    fragment = tc.tile([tl.load(start + first + tl.arange(0, RUN)) for first in range(0, SLICE, 4 * RUN)])
    return tc.bitcast(fragment, tl.uint32), scales


@tc.thread
def load_row(weights, stage, row, chunks):
    starts = [chunk_address(weights, stage, row, chunk).to(tl.pointer_type(tl.uint32)) for chunk in chunks]
    words = tc.tile([tl.load(start + tl.arange(0, 4)) for start in starts])
    return words if weights.w_scales is None else widen(words)


@tc.thread
def multiply(weights, stage, fragment, DTYPE: tl.constexpr):
    """The sums of one tile and slice, in the layout of `tc.mma`."""
    CHUNKS: tl.constexpr = GROUP // per_chunk(weights)
    rows = [tc.lane_id() // 4, tc.lane_id() // 4 + 8]
    total = tl.zeros([4], tl.float32)
    for group in tl.static_range(GROUPS):
        chunks = [group * CHUNKS + first + tc.lane_id() % 4 for first in range(0, CHUNKS, 4)]
        upper, lower = [load_row(weights, stage, row, chunks) for row in rows]
        tokens = tl.reshape(fragment, GROUPS, len(upper))[group]
        sums = tl.zeros([4], tl.float32)
        for i in tl.static_range(0, len(upper), 2):
            sums = tc.mma(tc.tile([upper[i], lower[i], upper[i + 1], lower[i + 1]]), tokens[i : i + 2], sums, DTYPE)
        if weights.w_scales is not None:
            high, low = [tl.load(weights.scales + stage * LANES + row * GROUPS + group) for row in rows]
            sums *= tc.tile([high, high, low, low])
        total += sums
    return total


@tc.thread
def finish(front, weights, totals, squares, bias, y, TOKENS: tl.constexpr, EPSILON: tl.constexpr):
    """Adds up the warps' sums, which each leaves in its ring as [token, output]."""
    OUTPUTS: tl.constexpr = weights.OUTPUTS
    RING: tl.constexpr = weights.STAGES * ROWS * SLICE // per_chunk(weights) * CHUNK_BYTES // 4  # In sums.
    own = weights.buffers.to(tl.pointer_type(tl.float32))
    all_squares = tc.shared(tl.float32, tc.num_warps() * TOKENS)
    for tile, sums in enumerate(totals):
        for i in tl.static_range(4):
            token = tc.lane_id() % 4 * 2 + i % 2
            output = tile * ROWS + tc.lane_id() // 4 + i // 2 * 8
            tl.store(own + token * OUTPUTS + output, sums[i], (token < TOKENS) & (output < OUTPUTS))
    if front.norm_weight is not None:
        tl.store(all_squares + tc.warp_id() * TOKENS + tc.lane_id(), squares, tc.lane_id() < TOKENS)
    tc.barrier()

    # Without a branch, so that a thread's results do not wait for one another.
    warps = tl.arange(0, tc.num_warps())[None, :]
    index = tc.thread_id() + tl.arange(0, triton.cdiv(TOKENS * OUTPUTS, tc.num_threads())) * tc.num_threads()
    token = index // OUTPUTS
    output = tl.program_id(0) * OUTPUTS + index % OUTPUTS
    inside = (token < y.shape[0]) & (output < y.shape[1])
    total = tl.sum(tl.load(own - tc.warp_id() * RING + index[:, None] + warps * RING, inside[:, None]), 1)
    if front.norm_weight is not None:
        squares = tl.sum(tl.load(all_squares + warps * TOKENS + token[:, None], inside[:, None]), 1)
        total *= inverse_rms(squares, front.x.shape[1], EPSILON)
    if bias is not None:
        total += tl.load(bias + output, inside).to(tl.float32)
    tl.store(y.pointer + token * y.strides[0] + output, total, inside)


@tc.thread
def few(
    x, residual, norm_weight, residual_out, w, w_scales, bias, y, EPSILON: tl.constexpr, SCALE_ROWS: tl.constexpr,
    MOST_TOKENS: tl.constexpr, BLOCK_OUTPUTS: tl.constexpr, SLICES: tl.constexpr, STAGES: tl.constexpr,
    DEPENDENT: tl.constexpr,
):
    """Each warp has SLICES slices. A scale of the weights serves SCALE_ROWS rows."""
    WARPS: tl.constexpr = tc.num_warps()
    TILES: tl.constexpr = triton.cdiv(BLOCK_OUTPUTS, ROWS)
    RING: tl.constexpr = STAGES * ROWS * SLICE
    STAGING: tl.constexpr = MOST_TOKENS * (SLICE + 32)
    FP8: tl.constexpr = w_scales is not None
    DTYPE: tl.constexpr = tl.float16 if FP8 else x.pointer.dtype.element_ty
    warp = tc.warp_id()
    buffers = tc.shared(w.pointer.dtype.element_ty, WARPS * RING, 128) + warp * RING
    scales = tc.shared(tl.float32, WARPS * STAGES * LANES) + warp * STAGES * LANES if FP8 else None
    staging = tc.shared(DTYPE, WARPS * STAGING) + warp * STAGING
    weights = Weights(w, w_scales, buffers, scales, SCALE_ROWS, BLOCK_OUTPUTS, STAGES)
    front = Front(x, residual, norm_weight, residual_out)

    # Tokens that exist already are asked for first, and prepared while the weights arrive. A warp stalls while it
    # starts many copies, so a norm comes before all but the first stage's.
    EARLY_STAGES: tl.constexpr = STAGES if DEPENDENT or norm_weight is None else 1
    slice_weight = load_norm_weight(front, 0)
    if not DEPENDENT:
        terms = load_slice(front, 0, MOST_TOKENS)
        tc.sync_warp()  # Otherwise ptxas puts these loads behind the copies.
    fetch_steps(weights, 0, EARLY_STAGES)
    tc.wait_for_predecessor()
    if DEPENDENT:
        terms = load_slice(front, 0, MOST_TOKENS)
    tc.launch_dependents()

    totals = [tl.zeros([4], tl.float32) for _ in range(TILES)]
    squares = 0.0
    for number in tl.range(SLICES, loop_unroll_factor=1):
        tokens = [add_terms(each) for each in terms]
        if norm_weight is not None:
            store_sums(front, number, tokens, triton.cdiv(w.shape[0], BLOCK_OUTPUTS))
            squares += sum_across_lanes(tc.tile([sum_of_squares(values) for values in tokens]))
            tokens = [values * slice_weight.to(tl.float32) for values in tokens]
        fragment, token_scales = as_fragment(tokens, staging, FP8)
        if number == 0:
            fetch_steps(weights, EARLY_STAGES, STAGES)
        if number + 1 < SLICES:
            slice_weight = load_norm_weight(front, number + 1)
            terms = load_slice(front, number + 1, MOST_TOKENS)
        for tile in tl.static_range(TILES):
            step = number * TILES + tile
            tc.copy_wait(STAGES - 1)
            tc.sync_warp()
            sums = multiply(weights, step % STAGES, fragment, DTYPE)
            totals[tile] = tl.fma(sums, tc.tile([token_scales, token_scales]), totals[tile])
            tc.sync_warp()
            if step + STAGES < SLICES * TILES:
                fetch(weights, step + STAGES)
            tc.copy_commit()
    finish(front, weights, totals, squares, bias, y, MOST_TOKENS, EPSILON)
