"""Finds the keys of a block's steps, for one row's candidates or for several rows of one request.

A step of the block gives each warp 64 columns, as four tiles. Three dependent loads lead to a key: its block's id, its
table entry and its bytes. Each runs a step ahead of the next, so that none is waited for. An invisible key is loaded
from slot 0 like any other. Rows of a product never mix, so whatever that holds ends at the store.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from indexer.addressing import candidate_position, divide, entry_to_slot, read_block, read_entry, remainder
from .cache import key_bytes, scale_bytes
from .fragments import TILE_KEYS

TILES = 4
WARP_KEYS = TILES * TILE_KEYS

# The columns that a block scores: `step` apart from `first`, up to `end`. `blocks` is None where they are positions.
Span = namedtuple("Span", ["first", "step", "end", "request", "length", "blocks", "BLOCK_SIZE"])
# Lane 4g + t finds keys g and g + 8 of tile t for the warp: their offsets in words, and whether they are visible.
KeyOffsets = namedtuple("KeyOffsets", ["payloads", "scales", "visible"])
# What is known of the next three steps.
Ahead = namedtuple("Ahead", ["places", "positions", "entries", "blocks"])


def step_keys():
    return WARP_KEYS * tc.num_warps()


@tc.thread
def own_columns(start):
    """Lane 6 of warp 0 has g = 1 and t = 2, and so the columns start + 33 and start + 41."""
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
    visible = slots >= 0
    if cache.FORMAT != "fp8":  # Scored tile by tile, the lane gets key g + 8 * (t % 2) of each: a bit for every tile.
        votes = tc.ballot(visible)
        visible = tl.where(tc.lane_id() & 1, votes[1], votes[0]) >> (tc.lane_id() & 28).to(tl.uint32)
    scales = page + cache.PAGE_SIZE * KEY + place * (scale_bytes(cache.FORMAT, cache.HEAD_DIM) // 4)
    return KeyOffsets(page + place * KEY, scales, visible)


@tc.thread
def first_blocks(span):
    """Starts the stream. `look_up` and `first_ahead` go on from here, with time for other work between them."""
    return [read_blocks(span, span.first + i * span.step) for i in range(3)]


@tc.thread
def look_up(addressing, span, blocks):
    positions = [find_positions(span, span.first + i * span.step, blocks[i]) for i in range(2)]
    return positions, [read_entry(addressing, span.request, p) for p in positions], blocks[2]


@tc.thread
def first_ahead(cache, addressing, looked_up):
    positions, entries, blocks = looked_up
    return Ahead(find_places(cache, addressing, positions[0], entries[0]), positions[1], entries[1], blocks)


@tc.thread
def advance(cache, addressing, span, start, ahead):
    """From what is known at the step from `start` to the same for the next step."""
    places = find_places(cache, addressing, ahead.positions, ahead.entries)
    positions = find_positions(span, start + 2 * span.step, ahead.blocks)
    entries = read_entry(addressing, span.request, positions)
    return Ahead(places, positions, entries, read_blocks(span, start + 3 * span.step))
