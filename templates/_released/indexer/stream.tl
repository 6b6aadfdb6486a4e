"""A block's stream of keys through the tensor cores. Each tile is decoded once, and then scored for every row."""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from .fp8_keys import begin_steps, score_steps
from .fragments import TILE_KEYS, apply_scale, decode_tile, finish_staging, load_tile, score_tile
from .lookup import TILES, WARP_KEYS, advance, first_ahead
from .staged import copy_tile, next_step, open_stage, take_tile

# The rows that share the keys. Row r is written up to `ends[r]`, which is in shared memory, or if `ends` is None up to
# the span's end. With PAIRS, two products go through the tensor cores at once: of two rows, or in FP8 of two tiles.
Team = namedtuple("Team", ["scores", "stride", "size", "ends", "PAIRS"])
# A warp's A fragments, and of the key whose scores the lane stores: its column, whether it is visible, and its scale
# if the fragments lack that.
Tile = namedtuple("Tile", ["fragments", "column", "visible", "scale"])


@tc.thread
def fetch(cache, places, tile: tl.constexpr):
    scales = None if cache.FORMAT == "bf16" else tc.shuffle(places.scales, tile, width=4)
    return load_tile(cache, tc.shuffle(places.payloads, tile, width=4), scales)


@tc.thread
def begin(cache, addressing, queries, looked_up, DEPTH: tl.constexpr):
    """Finishes staging the queries, and starts to bring DEPTH tiles into registers or a step into shared memory."""
    if cache.FORMAT == "fp8":
        ahead = first_ahead(cache, addressing, looked_up)
        stream = ahead, begin_steps(cache, ahead.places)
        finish_staging(queries)
        return stream
    else:
        finish_staging(queries)  # Its fence would wait for the keys too.
        ahead = first_ahead(cache, addressing, looked_up)
        if cache.STAGED:
            return ahead, open_stage(cache, ahead.places)
        else:
            return ahead, [fetch(cache, ahead.places, tile) for tile in range(DEPTH)]


@tc.thread
def score_rows(queries, span, team, row, tile, ROWS: tl.constexpr):
    second = tc.lane_id() >> 1 & 1
    own = row + second if ROWS == 2 else row
    end = span.end if team.ends is None else tl.load(team.ends + own)
    value = score_tile(queries, row, tile.fragments, ROWS)
    value = value if tile.scale is None else apply_scale(value, tile.scale)
    target = team.scores + tile.column + (second * team.stride if ROWS == 2 else 0) + row * team.stride
    tl.store(target, tl.where(tile.visible, value, -float("inf")), mask=tile.column < end and second < ROWS)


@tc.thread
def score_team(queries, span, team, tile):
    if team.PAIRS:
        for row in tl.range(0, team.size - 1, 2, loop_unroll_factor=1):
            score_rows(queries, span, team, row, tile, 2)
        if team.size & 1:
            score_rows(queries, span, team, team.size - 1, tile, 1)
    else:
        for row in tl.range(team.size, loop_unroll_factor=1):
            score_rows(queries, span, team, row, tile, 1)


@tc.thread
def stored_column():
    """Of a step's first tile."""
    return tc.warp_id() * WARP_KEYS + (tc.lane_id() >> 2) + 8 * (tc.lane_id() & 1)


@tc.thread
def score_tiles(cache, addressing, queries, span, stream, stop, team):
    ahead, ring = stream
    DEPTH: tl.constexpr = len(ring)
    stored = stored_column()
    for start in tl.range(span.first, stop, span.step, loop_unroll_factor=1):
        places = ahead.places
        ahead = advance(cache, addressing, span, start, ahead)
        for tile in tl.static_range(TILES):
            keys = (decode_tile(ring[0], cache.FORMAT), start + stored + tile * TILE_KEYS)
            ring = ring[1:] + [fetch(cache, places if tile + DEPTH < TILES else ahead.places, (tile + DEPTH) % TILES)]
            if DEPTH < TILES:
                tc.sync_warp()  # Or ptxas moves these loads down to their use.
            score_team(queries, span, team, Tile(*keys, (places.visible >> tile & 1) != 0, None))


@tc.thread
def score_staged(cache, addressing, queries, span, stream, stop, team):
    ahead, stage = stream
    stored = stored_column()
    for start in tl.range(span.first, stop, span.step, loop_unroll_factor=1):
        visible = ahead.places.visible
        ahead = advance(cache, addressing, span, start, ahead)
        for tile in tl.static_range(TILES):
            raw = take_tile(stage, tile)
            copy_tile(stage, cache, ahead.places, tile)
            keys = (decode_tile(raw, cache.FORMAT), start + stored + tile * TILE_KEYS)
            score_team(queries, span, team, Tile(*keys, (visible >> tile & 1) != 0, None))
        stage = next_step(stage)
    tc.copy_wait()


@tc.thread
def score_span(cache, addressing, queries, span, stream, stop, team):
    """Scores the span's steps that start below `stop`."""
    if cache.FORMAT == "fp8":
        score_steps(cache, addressing, queries, span, stream, stop, team)
    elif cache.STAGED:
        score_staged(cache, addressing, queries, span, stream, stop, team)
    else:
        score_tiles(cache, addressing, queries, span, stream, stop, team)
