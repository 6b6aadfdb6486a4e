"""A block's stream of keys through the tensor cores, for one row's candidates or for several rows of one request.

A step of the block gives each warp 64 columns, as four tiles. Three dependent loads lead to a key: its block's id, its
table entry and its bytes. Each runs a step ahead of the next, so that none is waited for. An invisible key is loaded
from slot 0 like any other. Rows of a product never mix, so whatever that holds ends at the store.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from .addressing import candidate_position, divide, entry_to_slot, read_block, read_entry, remainder
from .cache import key_bytes, scale_bytes
from .fragments import TILE_KEYS, decode_tile, load_tile, score_tile

TILES = 4
WARP_KEYS = TILES * TILE_KEYS

# The columns that a block scores: `step` apart from `first`, up to `end`. `blocks` is None where they are positions.
Span = namedtuple("Span", ["first", "step", "end", "request", "length", "blocks", "BLOCK_SIZE"])
# Lane 4g + t finds keys g and g + 8 of tile t for the warp: their offsets in words, and whether they are visible.
Places = namedtuple("Places", ["payloads", "scales", "visible"])
# The rows that share the keys. Row r is written up to `ends[r]`, which is in shared memory, or if `ends` is None up to
# the span's end. With PAIRS, two rows go through the tensor cores at once.
Team = namedtuple("Team", ["scores", "stride", "size", "ends", "PAIRS"])
# What is known of the next three steps.
Ahead = namedtuple("Ahead", ["places", "positions", "entries", "blocks"])


def step_keys():
    return WARP_KEYS * tc.num_warps()


@tc.thread
def own_columns(start):
    return start + tc.warp_id() * WARP_KEYS + (tc.lane_id() & 3) * TILE_KEYS + (tc.lane_id() >> 2) + 8 * tl.arange(0, 2)


@tc.thread
def read_blocks(span, start):
    if span.blocks is None:
        return tl.zeros([2], tl.int32)
    else:
        return read_block(span.blocks, own_columns(start), span.end, span.BLOCK_SIZE)


@tc.thread
def find_positions(span, start, blocks):
    columns = own_columns(start)
    if span.blocks is None:
        return tl.where(columns < span.end, columns, -1)
    else:
        return candidate_position(blocks, columns, span.length, span.BLOCK_SIZE)


@tc.thread
def find_places(cache, addressing, positions, entries):
    KEY: tl.constexpr = key_bytes(cache.FORMAT, cache.HEAD_DIM) // 4
    slots = entry_to_slot(addressing, entries, positions)
    safe = tl.maximum(slots, 0)
    page = divide(safe, cache.PAGE_SIZE).to(tl.uint32) * (cache.stride // 4).to(tl.uint32)
    place = remainder(safe, cache.PAGE_SIZE).to(tl.uint32)
    votes = tc.ballot(slots >= 0)
    visible = tl.where(tc.lane_id() & 1, votes[1], votes[0]) >> (tc.lane_id() & 28).to(tl.uint32)
    scales = page + cache.PAGE_SIZE * KEY + place * (scale_bytes(cache.FORMAT, cache.HEAD_DIM) // 4)
    return Places(page + place * KEY, scales, visible)


@tc.thread
def fetch(cache, places, tile: tl.constexpr):
    scales = None if cache.FORMAT == "bf16" else tc.shuffle(places.scales, tile, width=4)
    return load_tile(cache, tc.shuffle(places.payloads, tile, width=4), scales)


@tc.thread
def first_blocks(span):
    """Starts the stream. `look_up` and `begin` go on from here, and the caller has time for other work between them."""
    return [read_blocks(span, span.first + i * span.step) for i in range(3)]


@tc.thread
def look_up(addressing, span, blocks):
    positions = [find_positions(span, span.first + i * span.step, blocks[i]) for i in range(2)]
    return positions, [read_entry(addressing, span.request, p) for p in positions], blocks[2]


@tc.thread
def begin(cache, addressing, looked_up, DEPTH: tl.constexpr):
    """Starts the loads of the first DEPTH tiles."""
    positions, entries, blocks = looked_up
    places = find_places(cache, addressing, positions[0], entries[0])
    return Ahead(places, positions[1], entries[1], blocks), [fetch(cache, places, tile) for tile in range(DEPTH)]


@tc.thread
def score_rows(queries, span, team, row, a, scales, column, visible, ROWS: tl.constexpr):
    second = tc.lane_id() >> 1 & 1
    own = row + second if ROWS == 2 else row
    end = span.end if team.ends is None else tl.load(team.ends + own)
    value = score_tile(queries, row, a, ROWS)
    if queries.FORMAT == "fp8":
        value *= scales
    target = team.scores + column + (second * team.stride if ROWS == 2 else 0) + row * team.stride
    tl.store(target, tl.where(visible, value, -float("inf")), mask=column < end and second < ROWS)


@tc.thread
def score_span(cache, addressing, queries, span, stream, stop, team):
    """Scores the span's steps that start below `stop`."""
    ahead, ring = stream
    DEPTH: tl.constexpr = len(ring)
    stored = tc.warp_id() * WARP_KEYS + (tc.lane_id() >> 2) + 8 * (tc.lane_id() & 1)
    for start in tl.range(span.first, stop, span.step, loop_unroll_factor=1):
        places = ahead.places
        later = find_places(cache, addressing, ahead.positions, ahead.entries)
        positions = find_positions(span, start + 2 * span.step, ahead.blocks)
        entries = read_entry(addressing, span.request, positions)
        ahead = Ahead(later, positions, entries, read_blocks(span, start + 3 * span.step))
        for tile in tl.static_range(TILES):
            keys = (decode_tile(ring[0], cache.FORMAT), ring[0].scales, start + stored + tile * TILE_KEYS)
            ring = ring[1:] + [fetch(cache, places if tile + DEPTH < TILES else later, (tile + DEPTH) % TILES)]
            visible = (places.visible >> tile & 1) != 0
            if team.PAIRS:
                for row in tl.range(0, team.size - 1, 2, loop_unroll_factor=1):
                    score_rows(queries, span, team, row, *keys, visible, 2)
                if team.size & 1:
                    score_rows(queries, span, team, team.size - 1, *keys, visible, 1)
            else:
                for row in tl.range(team.size, loop_unroll_factor=1):
                    score_rows(queries, span, team, row, *keys, visible, 1)
