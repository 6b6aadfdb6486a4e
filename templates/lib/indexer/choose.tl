"""The k largest of a row, in the order of their columns, by one block.

The block holds a segment of the row in registers. Up to three histograms, each of the next digit of the values that
are still in question, find the value at the cut. A row of several segments is read again for each pass.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from lib.order import order_key
from lib.scan import LANES, block_exclusive_sum, share_among_warps, warp_inclusive_sum

DIGITS = ((20, 4096), (10, 1024), (0, 1024))  # The shift and the number of bins.
LAST_DIGIT = 0x3FF
LOWEST = 0xFF800000  # The rank of -inf.
NIBBLES = 0x0F0F0F0F

# Item i of a row is values[i], or where `gathered` element i % GROUP of group groups[i // GROUP].
Row = namedtuple("Row", ["values", "count", "gathered", "groups", "GROUP"], defaults=[False, None, 1])
# Everything of a rank below `rank` is chosen, and the first `ties` of that rank.
Cut = namedtuple("Cut", ["rank", "ties"])


@tc.thread
def column_of(row, item):
    """For an item below the row's count."""
    if row.groups is not None:
        if row.gathered:
            item = tl.load(row.groups + (item.to(tl.uint32) // row.GROUP).to(tl.int32)) * row.GROUP + (
                item & (row.GROUP - 1)
            )
    return item


@tc.thread
def warp_start(start, ITEMS: tl.constexpr):
    return start + tc.warp_id() * (LANES * ITEMS)


@tc.thread
def load_ranks(row, start, ITEMS: tl.constexpr):
    """This thread's part of the segment from `start`, as numbers that rise where the values fall; and whether any of
    them uses its last digit. A warp has a run of items, which its lanes take four at a time in turn."""
    firsts = warp_start(start, ITEMS) + 4 * (tc.lane_id() + LANES * tl.arange(0, ITEMS // 4))
    values = tl.full([ITEMS // 4, 4], -float("inf"), tl.float32)
    if warp_start(start, ITEMS) + LANES * ITEMS <= row.count:
        values = tl.load(row.values + tl.multiple_of(column_of(row, firsts), 4)[:, None] + tl.arange(0, 4))
    elif warp_start(start, ITEMS) < row.count:
        columns = column_of(row, tl.where(firsts < row.count, firsts, 0))[:, None] + tl.arange(0, 4)
        values = tl.load(row.values + columns, mask=firsts[:, None] + tl.arange(0, 4) < row.count, other=-float("inf"))
    values = tl.maximum(tl.ravel(values), -float("inf"))
    return ~order_key(values), (tl.reduce_or(values.to(tl.uint32, bitcast=True), 0) & LAST_DIGIT) != 0


@tc.thread
def cleared_histogram(BINS: tl.constexpr):
    """One more bin takes what is not to be counted."""
    histogram = tc.shared(tl.int32, BINS + 4)
    for first in tl.static_range(0, BINS, 4 * tc.num_threads()):
        bins = first + 4 * tc.thread_id() + tl.arange(0, 4)
        tl.store(histogram + bins, 0, mask=bins < BINS)
    tl.store(histogram + BINS, 0, mask=tc.thread_id() == 0)
    return histogram


@tc.thread
def find_bin(histogram, BINS: tl.constexpr, quota):
    """The bin where the running sum reaches `quota`, how many of its items that takes, and how many it leaves."""
    OWN: tl.constexpr = BINS // tc.num_threads()
    result = tc.shared(tl.int32, 4)
    counts = tl.load(histogram + tc.thread_id() * OWN + tl.arange(0, OWN))
    total = tl.sum(counts)
    warp_total = tc.redux_add(total)
    quota -= tc.redux_add(tl.where(tc.lane_id() < tc.warp_id(), share_among_warps(warp_total), 0))
    if 0 < quota and quota <= warp_total:
        quota -= warp_inclusive_sum(total) - total
        if 0 < quota and quota <= total:
            running = tl.cumsum(counts, 0)
            short = running < quota
            bin = tc.thread_id() * OWN + tl.sum(short.to(tl.int32))
            left = tl.min(tl.where(short, total, running)) - quota
            tl.store(result + tl.arange(0, 4), tc.tile([bin, quota - tl.max(tl.where(short, running, 0)), left, 0]))
    tc.barrier()
    found = tl.load(result + tl.arange(0, 4))
    return found[0], found[1], found[2]


@tc.thread
def find_cut(row, ranks, fine, histograms, k, ITEMS: tl.constexpr):
    """For 0 < k < count. Also returns `ranks`, which are the first segment's if that is the only one."""
    SEGMENT: tl.constexpr = ITEMS * tc.num_threads()
    rank, ties, settled = tl.to_tensor(0).to(tl.uint32), tl.to_tensor(k), tl.to_tensor(False)
    tc.barrier()
    for digit in tl.static_range(len(DIGITS)):
        SHIFT: tl.constexpr = DIGITS[digit][0]
        BINS: tl.constexpr = DIGITS[digit][1]
        if not settled:
            for start in tl.range(0, row.count, SEGMENT, loop_unroll_factor=1):
                if row.count > SEGMENT:
                    ranks, fine_here = load_ranks(row, start, ITEMS)
                    fine |= fine_here
                if warp_start(start, ITEMS) < row.count:
                    tl.atomic_add(histograms[digit] + tl.minimum((ranks - rank) >> SHIFT, BINS).to(tl.int32), 1)
            any_fine = tc.barrier_any(fine)
            bin, ties, left = find_bin(histograms[digit], BINS, ties)
            rank += bin.to(tl.uint32) << SHIFT
            if left == 0:
                rank, ties, settled = rank + (1 << SHIFT), 0, True
            elif digit == 1 and not any_fine:  # As with scores rounded to bf16, the bin holds a single value.
                rank, settled = tl.where(rank < 2**31, rank | LAST_DIGIT, rank), True
    return Cut(rank, ties), ranks


@tc.thread
def mark(ranks, cut, marks):
    """Bits for the items above the cut and for those at it. The warp trades them, so that thread t ends up with items
    t * ITEMS onwards: four in the low half of each byte."""
    VECTORS: tl.constexpr = ranks.shape[0] // 4
    ranks = tl.reshape(ranks, VECTORS, 4)
    bits = 1 << tl.arange(0, 4)
    both = tl.sum(tl.where(ranks < cut.rank, bits, tl.where(ranks == cut.rank, bits << 4, 0)), 1)
    tl.store(marks + (tc.warp_id() * VECTORS + tl.arange(0, VECTORS)) * LANES + tc.lane_id(), both.to(tl.uint8))
    tc.sync_warp()
    words = tl.load(marks.to(tl.pointer_type(tl.uint32)) + tc.thread_id() * (VECTORS // 4) + tl.arange(0, VECTORS // 4))
    return words & NIBBLES, words >> 4 & NIBBLES


@tc.thread
def list_chosen(row, ranks, cut, chosen, ITEMS: tl.constexpr):
    SEGMENT: tl.constexpr = ITEMS * tc.num_threads()
    marks = tc.shared(tl.uint8, SEGMENT // 4)
    taken, ties = 0, cut.ties
    for start in tl.range(0, row.count, SEGMENT, loop_unroll_factor=1):
        if row.count > SEGMENT:
            ranks, _ = load_ranks(row, start, ITEMS)
        above, tied = mark(ranks, cut, marks)
        before, total = block_exclusive_sum(tl.sum(tc.popcount(above) + (tc.popcount(tied) << 16)).to(tl.uint32))
        ties_before = (before >> 16).to(tl.int32)
        place = taken + (before & 0xFFFF).to(tl.int32) + tl.minimum(ties_before, ties)
        room = ties - ties_before
        for word in tl.static_range(ITEMS // 16):
            wanted = above[word] | tl.where(room > 0, tied[word], 0)
            while wanted != 0:
                bit = tc.trailing_zeros(wanted)
                is_tie = (tied[word] >> bit.to(tl.uint32) & 1).to(tl.int32)
                tl.store(chosen + place, start + tc.thread_id() * ITEMS + 16 * word + (bit >> 3) * 4 + (bit & 3))
                place += 1
                room -= is_tie
                wanted &= (wanted - 1) & tl.where(room > 0, NIBBLES, above[word])
        ties_taken = tl.minimum((total >> 16).to(tl.int32), ties)
        taken += (total & 0xFFFF).to(tl.int32) + ties_taken
        ties -= ties_taken
        tc.barrier()
    return taken


@tc.thread
def choose(row, k, chosen, ITEMS: tl.constexpr, TAKE_LOWEST: tl.constexpr):
    """Lists in `chosen`, rising, the items with the k largest values, and returns how many they are. Ties go to the
    lowest item. NaN counts as -inf, which is only taken with TAKE_LOWEST. With `k` None, all above -inf are taken.
    A thread holds ITEMS values, 16 or 32. The list is complete for the whole block on return."""
    ranks, fine = load_ranks(row, 0, ITEMS)
    cut = Cut(tl.to_tensor(LOWEST), row.count if TAKE_LOWEST else tl.to_tensor(0))
    if k is not None:
        histograms = [cleared_histogram(bins) for _, bins in DIGITS]
        if row.count > k:
            cut, ranks = find_cut(row, ranks, fine, histograms, k, ITEMS)
            if not TAKE_LOWEST and cut.rank >= LOWEST:
                cut = Cut(tl.to_tensor(LOWEST), tl.to_tensor(0))
    return list_chosen(row, ranks, cut, chosen, ITEMS)
