"""Selects each row's best positions, and finds their slots.

The k best columns of a long row lie in the k groups of columns with the largest maxima. So only those are read again.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from lib.indexer.addressing import Addressing, candidate_position, find_slot, read_block, read_length, read_request
from lib.indexer.choose import Row, choose, column_of
from lib.indexer.plain_choose import choose_plainly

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
def write(scores, row, chosen, taken, positions, slots, TOPK: tl.constexpr):
    """Returns whether this thread met an invisible column."""
    places = tc.thread_id() + tc.num_threads() * tl.arange(0, tl.cdiv(TOPK, tc.num_threads()))
    wanted = places < taken
    found = tl.full(places.shape, -1, tl.int32)
    found_slots = found
    if tc.thread_id() < taken:
        found, found_slots = translate(scores, column_of(row, tl.load(chosen + tl.where(wanted, places, 0))))
    tl.store(positions + places, tl.where(wanted, found, -1), mask=places < TOPK)
    if slots is not None:
        tl.store(slots + places, tl.where(wanted, found_slots, -1), mask=places < TOPK)
    return tl.min(tl.where(wanted, found_slots, 0)) < 0


@tc.thread
def narrow(row, maxima, groups, TOPK: tl.constexpr, GROUP: tl.constexpr, ITEMS: tl.constexpr):
    """The row of just the best groups. Only the last of them can be short."""
    count, gathered = row.count, row.count > ITEMS * tc.num_threads()
    if gathered:
        taken = choose(Row(maxima, tl.cdiv(count, GROUP)), TOPK, groups, ITEMS, False)
        last = tl.load(groups + taken - 1, mask=taken > 0, other=0)
        count = (taken - 1) * GROUP + tl.minimum(count - last * GROUP, GROUP)
    return Row(row.values, count, gathered, groups, GROUP)


@tc.thread
def select(
    scores,
    scores_stride0,
    width,
    lengths,
    most,
    blocks,
    blocks_stride0,
    requests,
    page_table,
    slot_table,
    table_stride,
    table_rows,
    ratio,
    positions,
    positions_stride0,
    slots,
    slots_stride0,
    maxima,
    maxima_stride,
    TOPK: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
    PAGE_SIZE: tl.constexpr,
    METHOD: tl.constexpr,
    GROUP: tl.constexpr,
    ITEMS: tl.constexpr,
):
    """METHOD is "plain", "all" for at most TOPK columns, "direct", or "groups" for one that has `maxima`."""
    index = tl.program_id(0).to(tl.int64)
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
    whole = Row(own.values, count)
    if METHOD != "plain":
        row = whole
        if METHOD == "groups":
            row = narrow(whole, maxima + index * maxima_stride, tc.shared(tl.int32, TOPK), TOPK, GROUP, ITEMS)
        taken = choose(row, None if METHOD == "all" else TOPK, chosen, ITEMS, False)
        # The scorers give invisible columns -inf, so it is enough to look at the winners, and start over if need be.
        if not tc.barrier_any(write(own, row, chosen, taken, positions, slots, TOPK)):
            return
    write(own, whole, chosen, choose_plainly(visible_score, own, count, TOPK, chosen, False), positions, slots, TOPK)


@tc.thread
def offset(optional, elements):
    """Moves a pointer that may be absent, and stays so."""
    if optional is not None:
        optional += elements
    return optional
