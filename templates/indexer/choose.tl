"""The k largest of a row, in the order of their columns.

One block finds the exact cut in a pool of items that it holds in registers. A short row is its own pool, and sifting a
longer one leaves little more than k items. A pool that is still too large, because thousands tie, is read again in
chunks for each round.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from lib.cluster import own_rank
from lib.scan import LANES, block_min

from .cut import (
    BF16_STEP, LOWEST, NO_RANK, Cut, count_before, count_ranks, narrow, new_histogram, open_cut, rank_of, reuse,
)
from .sift import LIST_ITEMS, Sieve, sift_part, sift_together

TIED = 16  # Two counts share a word: of items above the cut, and from this bit up of those at it.

# `count` of the `values`: those that `items` names if they are `listed`, and otherwise the first.
Pool = namedtuple("Pool", ["values", "count", "listed", "items"])
# A thread's run of a pool. It is `fine` if some value has more bits than a bf16, and `used` if the warp has any item.
Chunk = namedtuple("Chunk", ["items", "ranks", "fine", "used"])


def per_thread(items, least=4):
    """A power of two, for the block to have `items` or more."""
    return least if least * tc.num_threads() >= items else per_thread(items, 2 * least)


@tc.thread
def load_chunk(pool, start, OWN: tl.constexpr):
    first = tl.multiple_of(start, OWN) + OWN * tc.thread_id()
    items = first + tl.arange(0, OWN)
    present = tl.arange(0, OWN) < pool.count - first
    values, ranks = tl.zeros([OWN], tl.float32), tl.full([OWN], NO_RANK, tl.uint32)
    if OWN > 4 and not pool.listed and first + OWN <= pool.count:
        values = tl.load(pool.values + first + tl.arange(0, OWN))
        ranks = rank_of(values)
    elif OWN <= 4 or first < pool.count:
        if pool.items is not None:
            items = tl.load(pool.items + first + tl.arange(0, OWN), first < pool.count and pool.listed, items)
        values = tl.load(pool.values + items, present)
        ranks = tl.where(present, rank_of(values), NO_RANK)
    fine = tl.reduce_or(values.to(tl.uint32, bitcast=True), 0) % BF16_STEP != 0
    return Chunk(items, ranks, fine, OWN <= 4 or start + OWN * LANES * tc.warp_id() < pool.count)


@tc.thread
def find_cut(pool, chunk, cut, histogram, CHUNKED: tl.constexpr):
    """Narrows the cut until all in question are wanted, or are equal. `chunk` is the pool's first."""
    OWN: tl.constexpr = chunk.items.shape[0]
    while True:
        if chunk.used:
            count_ranks(histogram, cut, chunk.ranks)
        fine = chunk.fine
        if CHUNKED:
            for start in tl.range(OWN * tc.num_threads(), pool.count, 4 * tc.num_threads(), loop_unroll_factor=1):
                later = load_chunk(Pool(pool.values, pool.count, False, None), start, 4)
                count_ranks(histogram, cut, later.ranks)
                fine |= later.fine
        step = tl.where(tc.barrier_any(fine), 1, BF16_STEP)
        cut, spare = narrow(histogram, cut)
        if spare == 0 or cut.span < step.to(tl.uint32):
            break
        reuse(histogram)
    return cut


@tc.thread
def list_chunk(chunk, cut, chosen):
    """Returns how many items it took above the cut, and how many at it."""
    OWN: tl.constexpr = chunk.items.shape[0]
    above, tied = tl.zeros([], tl.uint32), tl.zeros([], tl.uint32)
    if chunk.used:
        bits = 1 << tl.arange(0, OWN).to(tl.uint32)
        above = tl.sum(tl.where(chunk.ranks < cut.first, bits, 0))
        tied = tl.sum(tl.where(chunk.ranks <= cut.first + cut.span, bits, 0)) - above
    before, total = count_before(tc.popcount(above) + (tc.popcount(tied) << TIED))
    place = chosen + (before & (1 << TIED) - 1) + tl.minimum(before >> TIED, cut.quota)
    room = cut.quota - (before >> TIED)
    tied = tl.where(room > 0, tied, 0)
    while tc.popcount(tied) > room and tied != 0:  # Only the thread in which the quota runs out.
        tied ^= 0x80000000 >> tc.leading_zeros(tied).to(tl.uint32)
    if chunk.used:
        for i in tl.static_range(OWN):
            wanted = (above | tied) >> i & 1 != 0
            tl.store(place, chunk.items[i], mask=wanted)
            place += wanted.to(tl.int32)
    tc.barrier()
    return total & (1 << TIED) - 1, tl.minimum(total >> TIED, cut.quota)


@tc.thread
def settle(pool, cut, histogram, chosen, K: tl.constexpr, OWN: tl.constexpr, CHUNKED: tl.constexpr):
    """Finds the cut, and lists what it takes. Unless CHUNKED, the pool has at most OWN items for each thread."""
    SIZE: tl.constexpr = OWN * tc.num_threads()
    start, taken = 0, 0
    while True:
        chunk = load_chunk(pool, start, OWN)
        if histogram is not None:
            if start == 0 and pool.count > K:
                if not pool.listed and 3 * K <= pool.count and pool.count <= SIZE:  # The cut is near the top.
                    cut = open_cut(block_min(tl.min(chunk.ranks)), cut.last, K)
                cut = find_cut(pool, chunk, cut, histogram, CHUNKED)
        above, tied = list_chunk(chunk, cut, chosen + taken)
        start, taken, cut = start + SIZE, taken + above + tied, cut._replace(quota=cut.quota - tied)
        if not CHUNKED or start >= pool.count or taken == K:
            break
    return taken


@tc.thread
def sift(row, cut, K: tl.constexpr, ITEMS: tl.constexpr):
    """The pool, and the cut that holds for it. Only the first block of a cluster gets them."""
    SEGMENT: tl.constexpr = ITEMS * tc.num_threads()
    GROUPS: tl.constexpr = per_thread(2 * K)
    sieve = Sieve(new_histogram(), tc.shared(tl.uint8, SEGMENT // 4), tc.shared(tl.int32, LIST_ITEMS + LANES))
    count, best, bound = LIST_ITEMS + 1, cut.first, cut.last
    if row.count > SEGMENT if tc.cluster_size() > 1 else False:
        count, best, bound = sift_together(row, sieve, cut.last, K, ITEMS, GROUPS)
    elif row.count > LIST_ITEMS and own_rank() == 0:
        if row.count <= SEGMENT // 2 if ITEMS > 16 else False:
            count, best, bound = sift_part(row, 0, row.count, sieve, None, cut.last, K, ITEMS // 2, GROUPS, True)
        else:
            ONE: tl.constexpr = tc.cluster_size() > 1
            count, best, bound = sift_part(row, 0, row.count, sieve, None, cut.last, K, ITEMS, GROUPS, ONE)
    listed, first = count <= LIST_ITEMS, tl.minimum(best, bound)
    # Threads read the list in whole runs.
    tl.store(sieve.items + count + tc.thread_id(), 0, listed and tc.thread_id() < LANES and own_rank() == 0)
    pool = Pool(row.values, tl.where(listed, count, row.count), listed, sieve.items)
    return pool, Cut(first, bound - first, cut.quota, bound)


@tc.thread
def choose(row, K: tl.constexpr, chosen, ITEMS: tl.constexpr, TAKE_LOWEST: tl.constexpr):
    """Lists in `chosen`, rising, the items with the K largest values, and returns how many they are. Ties go to the
    lowest item. With TAKE_LOWEST no value may be NaN; without it, neither NaN nor -inf is taken.

    The block has 256 threads or more, and each sifts ITEMS values at a time: 16, 32 or 64, or 0 for a row of at most K
    items. The list is complete on return, for the whole block, or for the first block of a cluster."""
    FEW: tl.constexpr = per_thread(min(2 * K, LIST_ITEMS))
    MANY: tl.constexpr = per_thread(LIST_ITEMS) if ITEMS else FEW
    last = tl.to_tensor(LOWEST if TAKE_LOWEST else LOWEST - 1)
    pool, cut = Pool(row.values, row.count, False, None), Cut(tl.zeros([], tl.uint32), last, tl.to_tensor(K), last)
    histogram = new_histogram() if ITEMS else None
    if ITEMS and 2 * K <= LIST_ITEMS:
        pool, cut = sift(row, cut, K, ITEMS)
    taken = 0
    if own_rank() == 0:
        tc.barrier()
        if pool.count <= FEW * tc.num_threads() if FEW < MANY else False:
            taken = settle(pool, cut, histogram, chosen, K, FEW, False)
        else:
            taken = settle(pool, cut, histogram, chosen, K, MANY, True)
    return taken
