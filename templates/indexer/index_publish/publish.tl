"""Publishes each row's candidate blocks: the newest, and the best of the others by their largest score."""

import triton.language as tl
import tilecast.language as tc

from indexer.addressing import read_length
from indexer.choose import choose
from indexer.plain_choose import choose_plainly
from indexer.prefilter import Row


@tc.thread
def write_all(blocks, visible, CANDIDATES: tl.constexpr):
    for i in range(tc.thread_id(), CANDIDATES, tc.num_threads()):
        tl.store(blocks + i, tl.where(i < visible, i, -1))


@tc.thread
def write_chosen(blocks, chosen, taken, newest, CANDIDATES: tl.constexpr):
    for i in range(tc.thread_id(), CANDIDATES, tc.num_threads()):
        tl.store(blocks + i, tl.load(chosen + i, mask=i < taken, other=tl.where(i == taken, newest, -1)))


@tc.thread
def publish_all(lengths, most, blocks, blocks_stride0, CANDIDATES: tl.constexpr, BLOCK_SIZE: tl.constexpr):
    """Where the scores have no more blocks than are published, they are not even read."""
    row = tl.program_id(0).to(tl.int64)
    write_all(blocks + row * blocks_stride0, tl.cdiv(read_length(lengths, row, most), BLOCK_SIZE), CANDIDATES)


@tc.thread
def publish_best(
    maxima, maxima_stride, lengths, most, blocks, blocks_stride0, CANDIDATES: tl.constexpr, BLOCK_SIZE: tl.constexpr,
    ITEMS: tl.constexpr,
):
    row = tl.program_id(0).to(tl.int64)
    visible = tl.cdiv(read_length(lengths, row, most), BLOCK_SIZE)
    if visible <= CANDIDATES:
        write_all(blocks + row * blocks_stride0, visible, CANDIDATES)
    else:
        chosen = tc.shared(tl.int32, CANDIDATES)
        taken = choose(Row(maxima + row * maxima_stride, visible - 1), CANDIDATES - 1, chosen, ITEMS, True)
        write_chosen(blocks + row * blocks_stride0, chosen, taken, visible - 1, CANDIDATES)


@tc.thread
def block_maximum(row, block):
    scores, BLOCK_SIZE = row
    return tl.max(tl.load(scores + block * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)))


@tc.thread
def publish_plainly(
    scores, scores_stride0, lengths, most, blocks, blocks_stride0, CANDIDATES: tl.constexpr, BLOCK_SIZE: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    newest = tl.cdiv(read_length(lengths, row, most), BLOCK_SIZE) - 1
    chosen = tc.shared(tl.int32, CANDIDATES)
    taken = 0
    if CANDIDATES > 1:
        own_row = (scores + row * scores_stride0, BLOCK_SIZE)
        taken = choose_plainly(block_maximum, own_row, newest, CANDIDATES - 1, chosen, True)
    write_chosen(blocks + row * blocks_stride0, chosen, taken, newest, CANDIDATES)
