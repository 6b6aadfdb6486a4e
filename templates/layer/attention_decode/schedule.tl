"""Which cluster takes which keys, decided on the device so that one launch serves all lengths.

Each row has a cluster of its own, and there are `slots` more. A row of at least two chunks is split: its own cluster
leaves it, and a slot takes each of its parts. A chunk is the batch's keys divided by the slots, so the slots suffice.

    keys     100  9000  50  3100    With 4 slots, a chunk has 3063 keys.
    parts      1     2   1     1    Row 1 takes the slots 0 and 1, and the others stay whole.
"""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from lib.scan import LANES, warp_inclusive_sum, warp_sum

# `capacity` is the number of places in a row of the page table.
Batch = namedtuple("Batch", "lengths tokens capacity slots WINDOW LEAST_CHUNK")


@triton.jit
def visible(length, capacity, WINDOW: tl.constexpr):
    """The first place that a row sees, and the end. A new token past the page table counts as lying just behind it."""
    length = tl.maximum(length, 0)
    start = tl.maximum(length - WINDOW, 0) if WINDOW else 0
    return tl.minimum(start, capacity), tl.minimum(length, capacity + 1)


@tc.thread
def key_counts(batch, first):
    """Of a row for each lane."""
    row = first + tc.lane_id()
    start, end = visible(tl.load(batch.lengths + row, row < batch.tokens), batch.capacity, batch.WINDOW)
    return end - start


@tc.thread
def chunk_size(batch):
    total = tl.cast(0, tl.uint64)
    for first in tl.range(0, batch.tokens, LANES, loop_unroll_factor=4):
        total += key_counts(batch, first).to(tl.uint64)
    chunk = tl.cdiv(warp_sum(total).to(tl.int64), batch.slots)
    return tl.clamp(chunk, batch.LEAST_CHUNK, 1 << 30).to(tl.int32)


@tc.thread
def is_split(batch, keys):
    """A short row needs no look at the others."""
    split = keys >= 2 * batch.LEAST_CHUNK
    if split:
        split = keys // 2 >= chunk_size(batch)
    return split


@tc.thread
def find_split_row(batch, index, BY_SLOT: tl.constexpr):
    """The row that has slot `index`, or else the index-th split row. Gives it, its first slot and its number of parts,
    which is 0 if there is no such row."""
    chunk = chunk_size(batch)
    slots_before = 0
    rows_before = 0
    for first in tl.range(0, batch.tokens, LANES, loop_unroll_factor=1):
        keys = key_counts(batch, first)
        split = keys // 2 >= chunk
        split_lanes = tc.ballot(split)
        if split_lanes != 0:
            parts = tl.where(split, keys // chunk, 0)
            slot_end = slots_before + warp_inclusive_sum(parts)
            row_end = rows_before + tc.popcount(split_lanes & tc.lanes_below()) + split.to(tl.int32)
            reached = tc.ballot(index < (slot_end if BY_SLOT else row_end))
            if reached != 0:
                lane = tc.trailing_zeros(reached)
                return first + lane, tc.shuffle(slot_end - parts, lane), tc.shuffle(parts, lane)
            slots_before = tc.shuffle(slot_end, LANES - 1)
            rows_before += tc.popcount(split_lanes)
    return 0, 0, 0
