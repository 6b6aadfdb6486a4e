"""Selects each row's best positions, and finds their slots."""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from indexer.addressing import Addressing, candidate_position, find_slot, read_block, read_length, read_request
from indexer.choose import choose
from indexer.plain_choose import choose_plainly
from indexer.prefilter import Row

# One row's scores, with what gives their columns a meaning.
Scores = namedtuple("Scores", ["values", "count", "length", "blocks", "addressing", "request", "BLOCK_SIZE"])


@tc.thread
def translate(scores, column):
    """The position and the slot of a column. The slot is -1 if it is invisible."""
    position = column
    if scores.blocks is not None:
        block = read_block(scores.blocks, column, scores.count, scores.BLOCK_SIZE)
        position = candidate_position(block, column, scores.length, scores.BLOCK_SIZE)
    return position, find_slot(scores.addressing, scores.request, position)


@tc.thread
def visible_score(scores, column):
    return tl.load(scores.values + column, mask=translate(scores, column)[1] >= 0, other=-float("inf"))


@tc.thread
def write(scores, chosen, taken, positions, slots, TOPK: tl.constexpr):
    """Returns whether this thread met an invisible column."""
    places = tc.thread_id() + tc.num_threads() * tl.arange(0, tl.cdiv(TOPK, tc.num_threads()))
    wanted = places < taken
    found = tl.full(places.shape, -1, tl.int32)
    found_slots = found
    if scores.blocks is None and scores.addressing.page_table is None and scores.addressing.slot_table is None:
        found = found_slots = tl.load(chosen + places, wanted)
    elif tc.thread_id() < taken:
        found, found_slots = translate(scores, tl.load(chosen + places, wanted))
    tl.store(positions + places, tl.where(wanted, found, -1), mask=places < TOPK)
    if slots is not None:
        tl.store(slots + places, tl.where(wanted, found_slots, -1), mask=places < TOPK)
    return tl.min(tl.where(wanted, found_slots, 0)) < 0


@tc.thread
def select(
    scores, scores_stride0, width, lengths, most, blocks, blocks_stride0, requests, page_table, slot_table,
    table_stride, table_rows, ratio, positions, positions_stride0, slots, slots_stride0, TOPK: tl.constexpr,
    BLOCK_SIZE: tl.constexpr, PAGE_SIZE: tl.constexpr, ITEMS: tl.constexpr,
):
    """A row has a block or a cluster. ITEMS is as for `choose`, or None for the plain way."""
    index = (tl.program_id(0) // tc.cluster_size()).to(tl.int64)
    length = read_length(lengths, index, most)
    addressing = Addressing(page_table, slot_table, table_stride, table_rows, ratio, 2**31 - 1, PAGE_SIZE)
    count = length if blocks is None else width.to(tl.int32)
    own = Scores(
        scores + index * scores_stride0, count, length, offset(blocks, index * blocks_stride0), addressing,
        read_request(requests, index), BLOCK_SIZE,
    )
    positions += index * positions_stride0
    slots = offset(slots, index * slots_stride0)
    chosen = tc.shared(tl.int32, TOPK)
    if ITEMS is not None:
        taken = choose(Row(own.values, count), TOPK, chosen, ITEMS, False)
        if tc.cluster_rank() > 0:
            return
        # The scorers give invisible columns -inf, so it is enough to look at the winners, and start over if need be.
        met_invisible = write(own, chosen, taken, positions, slots, TOPK)
        if not tc.barrier_any(met_invisible):
            return
    taken = choose_plainly(visible_score, own, count, TOPK, chosen, False)
    write(own, chosen, taken, positions, slots, TOPK)


@tc.thread
def offset(optional, elements):
    """Moves a pointer that may be absent, and stays so."""
    if optional is not None:
        optional += elements
    return optional
