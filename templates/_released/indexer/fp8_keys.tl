"""The stream of keys in FP8, where they need no decoding and the sums over heads bound the time.

A warp holds all four tiles of a step in registers while it scores one row after another. So a row's weights are read
once for 64 keys, and each lane ends up with the scores of the two keys that it looked up. Meanwhile the next step's
keys are copied, a whole line each, into the warp's own part of shared memory.
"""

import triton.language as tl
import tilecast.language as tc

from .fragments import (
    HEAD_GROUP, LINE_BYTES, TILE_KEYS, apply_scale, load_weights, reduce_scatter, start_dot_products, sum_own_terms,
    swizzled,
)
from .lookup import TILES, WARP_KEYS, advance, own_columns

KEY_CHUNKS = LINE_BYTES // 16


@tc.thread
def load_scales(cache, places):
    return tl.load(cache.bytes.to(tl.pointer_type(tl.float32)) + places.scales.to(tl.int64), cache_modifier=".cg")


@tc.thread
def fetch_keys(cache, places, buffer):
    """Starts the copies, four keys to an instruction. They have no policy for L2, which ptxas can miscompile."""
    key = tc.lane_id() // KEY_CHUNKS
    chunk = tc.lane_id() % KEY_CHUNKS
    targets = [buffer + swizzled(first + key, chunk) for first in (0, 4)]
    for first in tl.static_range(0, WARP_KEYS, 4):
        offset = tc.shuffle(places.payloads[first // 8 % 2], 4 * (first % 8 + key) + first // TILE_KEYS)
        target = targets[first // 4 % 2] + first // 8 * 8 * LINE_BYTES
        tc.copy_async(target, cache.bytes + 16 * chunk + offset.to(tl.int64) * 4, 16)
    tc.copy_commit()


@tc.thread
def take_fragments(buffer):
    """Waits for the copies, and leaves the buffer free for the next."""
    tc.copy_wait()
    tc.sync_warp()
    key = tc.lane_id() % TILE_KEYS
    half = tc.lane_id() // TILE_KEYS
    lines = [buffer + swizzled(key, chunk + half) for chunk in range(0, KEY_CHUNKS, 2)]
    fragments = [tc.tile([tc.ldmatrix(line + i * TILE_KEYS * LINE_BYTES) for line in lines]) for i in range(TILES)]
    tc.sync_warp()
    return fragments


@tc.thread
def begin_steps(cache, places):
    SIZE: tl.constexpr = WARP_KEYS * LINE_BYTES
    buffer = tc.shared(tl.uint8, tc.num_warps() * SIZE, align=128) + tc.warp_id() * SIZE
    scales = load_scales(cache, places)
    fetch_keys(cache, places, buffer)
    return buffer, scales


@tc.thread
def score_row(queries, row, fragments, RUNNING: tl.constexpr):
    """The products of RUNNING tiles are under way at once."""
    weights = load_weights(queries, row)
    running = [start_dot_products(queries, row, a, 1) for a in fragments[:RUNNING]]
    sums = []
    for tile in tl.static_range(TILES):
        dots = tl.reshape(tc.wgmma_wait(running[0], len(running) - 1), queries.HEADS // HEAD_GROUP, 2, 2)
        # Without this tie to what follows, the sums are put off and every tile needs its own accumulators.
        sums = sums + [tc.asm("", sum_own_terms(dots, weights, "fp8"))]
        running = running[1:] + [start_dot_products(queries, row, a, 1) for a in fragments[tile + RUNNING :][:1]]
    halves = [
        [reduce_scatter(tc.tile([sums[tile][key], sums[tile + 1][key]]), 1) for tile in (0, 2)] for key in range(2)
    ]
    return tc.tile([reduce_scatter(tc.tile(half), 2) for half in halves])


@tc.thread
def score_steps(cache, addressing, queries, span, stream, stop, team):
    ahead, (buffer, later_scales) = stream
    for start in tl.range(span.first, stop, span.step, loop_unroll_factor=1):
        visible = ahead.places.visible
        columns = own_columns(start)
        scales = later_scales
        ahead = advance(cache, addressing, span, start, ahead)
        more = start + span.step < stop
        if more:
            later_scales = load_scales(cache, ahead.places)
        fragments = take_fragments(buffer)
        if more:
            fetch_keys(cache, ahead.places, buffer)
        for row in tl.range(team.size, loop_unroll_factor=1):
            end = span.end if team.ends is None else tl.load(team.ends + row)
            values = apply_scale(score_row(queries, row, fragments, 2 if team.PAIRS else 1), scales)
            tl.store(team.scores + row * team.stride + columns, tl.where(visible, values, -float("inf")), columns < end)
    tc.copy_wait()  # Where there was no step to score.
