"""Merging the softmaxes of parts of a row: those of a block's warps, of a cluster's blocks, and of a split row's slots.

A record is one head's state in float32: the weighted sums of the values, the peak, and the total weight.
"""

from collections import namedtuple

import tilecast.language as tc
import triton.language as tl

from lib import cluster
from lib.floats import LARGEST, LOG2_E

from .keys import own_columns
from .new_token import HEADS

VECTOR = 4
EXTRA = 4  # After the sums come the peak, the total, and two unused places that keep records aligned.

# A thread's part of a record: some columns of the sums.
Part = namedtuple("Part", "sums peak total")


@tc.thread
def load_part(record, column, DIM: tl.constexpr, mask=None):
    sums = tl.load(record + column + tl.arange(0, VECTOR), mask)
    header = tl.load(record + DIM + tl.arange(0, 2), mask)
    return Part(sums, header[0] if mask is None else tl.where(mask, header[0], -LARGEST), header[1])


@tc.thread
def store_part(record, column, DIM: tl.constexpr, part):
    tl.store(record + column + tl.arange(0, VECTOR), part.sums)
    tl.store(record + DIM + tl.arange(0, 2), tc.tile([part.peak, part.total]), column == 0)


@tc.thread
def merge(parts):
    peaks = tc.tile([part.peak for part in parts])
    peak = tl.max(peaks)
    shrinks = tc.ex2(peaks - peak)
    sums = parts[0].sums * shrinks[0]
    total = parts[0].total * shrinks[0]
    for i in tl.static_range(1, len(parts)):
        sums = tl.fma(parts[i].sums, shrinks[i], sums)
        total = tl.fma(parts[i].total, shrinks[i], total)
    return Part(sums, peak, total)


@tc.thread
def merge_records(first, step, COUNT: tl.constexpr, column, DIM: tl.constexpr):
    return merge([load_part(first + i * step, column, DIM) for i in range(COUNT)])


@tc.thread
def leave_records(state, records, FP8: tl.constexpr):
    DIM: tl.constexpr = 16 * len(state.sums)
    total = state.total
    for distance in (4, 8, 16):
        total += tc.shuffle_xor(total, distance)
    for side in tl.static_range(2):
        record = records + (tc.lane_id() % 4 * 2 + side) * (DIM + EXTRA)
        for tile, sums in enumerate(state.sums):
            for half, column in enumerate(own_columns(FP8)):
                tl.store(record + 16 * tile + column, sums[2 * half + side])
        tl.store(record + DIM + tl.arange(0, 2), tc.tile([state.peak[side], total[side]]), tc.lane_id() < 4)


@tc.thread
def merge_cluster(link, records, PITCH: tl.constexpr, DIM: tl.constexpr):
    """Each warp has left its records, PITCH apart. Block r gets the heads r, r + blocks and so on. Gives the thread's
    heads, its column, and its part of each head. A head of HEADS or more is none."""
    BLOCKS: tl.constexpr = tc.cluster_size()
    RECORD: tl.constexpr = DIM + EXTRA
    ACROSS: tl.constexpr = DIM // VECTOR
    column = tc.thread_id() % ACROSS * VECTOR
    cluster.await_peers()
    exchange = cluster.begin_exchange(link, HEADS * (DIM + 2) * 4)
    heads = [first + tc.thread_id() // ACROSS for first in range(0, HEADS, tc.num_threads() // ACROSS)]
    parts = [merge_records(records + head % HEADS * RECORD, PITCH, tc.num_warps(), column, DIM) for head in heads]
    if BLOCKS > 1:
        inbox = tc.shared(tl.float32, HEADS * RECORD)
        for head, part in zip(heads, parts):
            record = inbox + (head // BLOCKS * BLOCKS + tc.cluster_rank()) * RECORD
            header = tc.tile([part.peak, part.total])
            if head < HEADS:
                cluster.send(exchange, head % BLOCKS, record + column, tc.bitcast(part.sums, tl.uint32))
                if column == 0:
                    cluster.send(exchange, head % BLOCKS, record + DIM, tc.bitcast(header, tl.uint32))
        cluster.finish_exchange(exchange)
        firsts = [head * BLOCKS for head in heads[: max(len(heads) // BLOCKS, 1)]]
        parts = [merge_records(inbox + first % HEADS * RECORD, RECORD, BLOCKS, column, DIM) for first in firsts]
        heads = [first + tc.cluster_rank() for first in firsts]
    return heads, column, parts


@tc.thread
def store_output(to, part, sinks, head, v_scale):
    """A sink adds to the total, and has no value."""
    total = part.total
    if sinks is not None:
        total += tc.ex2(tl.load(sinks + head) * LOG2_E - part.peak)
    factor = tl.where(part.total == 0, 0, (1 if v_scale is None else v_scale) / total)
    tl.store(to + tl.arange(0, VECTOR), part.sums * factor)
