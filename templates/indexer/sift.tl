"""Lists the few items of a row that can be among its k largest, for about three instructions an item.

Items fall into 2k or more groups by their index modulo that number, so that neighbours, whose scores are often alike,
are in different groups. The k-th largest of the groups' maxima is a bound that at least k items reach, and unless many
tie, about 1.4 k do. A segment of the row stays in registers between finding the bound and applying it.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from lib.cluster import (
    await_peers,
    begin_uneven_exchange,
    finish_exchange,
    gather_blocks,
    open_link,
    own_rank,
    send,
)
from lib.order import key_to_float
from lib.scan import LANES, share_among_warps

from .cut import count_before, count_ranks, narrow, open_cut, rank_of, reuse

LIST_ITEMS = 4096
ABSENT = float("nan")  # It is no maximum, and reaches no bound.

Row = namedtuple("Row", ["values", "count"])
# In shared memory: a clear histogram, a byte for every four items of a segment, and the list.
Sieve = namedtuple("Sieve", ["histogram", "marks", "items"])


@tc.thread
def load_segment(row, start, end, ITEMS: tl.constexpr):
    """Threads take four items at a time in turn. Both ends are multiples of four."""
    own, steps = tl.multiple_of(start, 4) + 4 * tc.thread_id(), 4 * tc.num_threads() * tl.arange(0, ITEMS // 4)
    vectors = row.values + own + steps[:, None] + tl.arange(0, 4)
    if start + ITEMS * tc.num_threads() <= end:
        values = tl.load(vectors)
    else:
        values = tl.load(vectors, steps[:, None] < end - own, ABSENT)
    return values


@tc.thread
def share_range(ranks, link):
    """The best of all ranks, and one that half of some block's reach."""
    worst = tl.max(tl.minimum(ranks[0::2], ranks[1::2]))
    ends = share_among_warps(tc.redux_max(worst).to(tl.uint64) << 32 | tc.redux_min(tl.min(ranks)))
    best, worst = tc.redux_min(ends.to(tl.uint32)), tc.redux_max((ends >> 32).to(tl.uint32))
    if link is not None:
        await_peers()
        ends = ~gather_blocks(link, ~(worst.to(tl.uint64) << 32 | best))
        best, worst = tc.redux_min(ends.to(tl.uint32)), tc.redux_min((ends >> 32).to(tl.uint32))
    return best, worst


@tc.thread
def find_bound(maxima, histogram, link, K: tl.constexpr):
    """The best rank, and one that K maxima reach, or a few more."""
    ranks = rank_of(maxima)
    best, worst = share_range(ranks, link)
    cut = open_cut(best, worst, K)
    while True:
        count_ranks(histogram, cut, ranks)
        if link is None:
            tc.barrier()
        cut, spare = narrow(histogram, cut, link)
        if spare <= K // 8 or cut.span == 0:
            break
        reuse(histogram)
    return best, cut.first + cut.span


@tc.thread
def mark(values, bound, marks):
    """Writes a bit for each value that reaches the bound. Float instructions run at twice the rate of integer ones."""
    VECTORS: tl.constexpr = values.shape[0]
    reached = tl.inline_asm_elementwise("set.ge.f32.f32 $0, $1, $2;", "=f,f,f", [values, bound], tl.float32, True, 1)
    bits = tl.full([VECTORS], 2.0**23, tl.float32)  # The low bits of this float count in ones.
    for i in tl.static_range(4):
        bits = tl.fma(reached[:, i], 2.0**i, bits)
    places = tc.thread_id() + tc.num_threads() * tl.arange(0, VECTORS)
    tl.store(marks + places, bits.to(tl.uint32, bitcast=True).to(tl.uint8))


@tc.thread
def list_marked(sieve, start, listed, ITEMS: tl.constexpr):
    """Appends a segment's marked items if they fit, and returns the new count. A thread lists ITEMS neighbours."""
    WORDS: tl.constexpr = ITEMS // 16
    words = tl.load(sieve.marks.to(tl.pointer_type(tl.uint32)) + tc.thread_id() * WORDS + tl.arange(0, WORDS))
    words += words >> 4  # Bytes 0 and 2 now hold eight marks each.
    words = tc.permute_bytes(words[0::2], words[1::2] if WORDS > 1 else tl.zeros_like(words), 0x6420)
    before, total = count_before(tl.sum(tc.popcount(words)))
    if listed + total <= LIST_ITEMS:
        place = sieve.items + listed + before
        for word in tl.static_range(words.shape[0]):
            bits = tc.reverse_bits(words[word])
            while bits != 0:
                bit = tc.leading_zeros(bits)
                tl.store(place, start + tc.thread_id() * ITEMS + 32 * word + bit)
                place += 1
                bits ^= 0x80000000 >> bit.to(tl.uint32)
    return listed + total


@tc.thread
def sift_part(
    row, first, end, sieve, link, floor, K: tl.constexpr, ITEMS: tl.constexpr, OWN: tl.constexpr,
    ONE_SEGMENT: tl.constexpr = False,
):
    """Lists items from `first`, a multiple of four, to `end`. Returns their count, the best rank and the bound's.
    No rank past `floor` is wanted. A thread has OWN groups."""
    SEGMENT: tl.constexpr = ITEMS * tc.num_threads()
    whole = end & -4
    # Up to three items fill no vector. They are always listed.
    ragged = whole + tc.thread_id() < end
    maxima = tl.full([OWN], ABSENT, tl.float32)
    last = tl.load(row.values + whole + tc.thread_id(), ragged, ABSENT)
    start = first if ONE_SEGMENT else first + (tl.maximum(whole - first - 1, 0) & -SEGMENT)
    values = load_segment(row, start, whole, ITEMS)
    while True:
        maxima = tl.maximum(maxima, tl.max(tl.reshape(values, ITEMS // OWN, OWN), 0))
        if ONE_SEGMENT or start == first:
            break
        start -= SEGMENT
        values = load_segment(row, start, whole, ITEMS)
    maxima[0] = tl.maximum(maxima[0], last)
    best, bound = find_bound(maxima, sieve.histogram, link, K)
    bound = tl.minimum(bound, floor)

    listed = 0
    while True:
        mark(values, key_to_float(~bound), sieve.marks)
        tc.barrier()
        listed = list_marked(sieve, start, listed, ITEMS)
        start += SEGMENT
        if ONE_SEGMENT or start >= whole:
            break
        values = load_segment(row, start, whole, ITEMS)
    tl.store(sieve.items + listed + tc.thread_id(), whole + tc.thread_id(), ragged and listed + 3 <= LIST_ITEMS)
    return tl.where(listed + 3 <= LIST_ITEMS, listed + end - whole, LIST_ITEMS + 1), best, bound


@tc.thread
def join_lists(items, listed, link):
    """Appends the lists of a cluster's other blocks to the first block's, if they fit. Returns the count of all."""
    counts = gather_blocks(link, listed)
    total, before = tc.redux_add(counts), tc.redux_add(tl.where(tc.lane_id() < own_rank(), counts, 0))
    if total <= LIST_ITEMS:
        exchange = begin_uneven_exchange(link, tl.where(own_rank() == 0, 4 * (total - listed), 0))
        if own_rank() > 0:
            for i in tl.range(tc.thread_id(), listed, tc.num_threads(), loop_unroll_factor=1):
                send(exchange, 0, items + before + i, tc.tile([tl.load(items + i).to(tl.uint32)]))
        finish_exchange(exchange)
    return total


@tc.thread
def sift_together(row, sieve, floor, K: tl.constexpr, ITEMS: tl.constexpr, OWN: tl.constexpr):
    """As `sift_part` for a whole row, of which each block of a cluster takes a share. The first block gets the list."""
    share = tl.cdiv(row.count, tc.cluster_size() * LANES) * LANES
    first = own_rank() * share
    link = open_link(ROOMY=True)
    listed, best, bound = sift_part(row, first, tl.minimum(first + share, row.count), sieve, link, floor, K, ITEMS, OWN)
    return join_lists(sieve.items, listed, link), best, bound
