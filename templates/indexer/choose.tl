"""The k largest of a row, in the order of their columns.

One block finds the exact threshold, by radix selection in a pool of items that it holds in registers. A short row is
its own pool, and prefilter.tl leaves little more than k items of a longer one. A pool that is still too large, because
thousands tie, is read again in chunks for each round.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from lib.cluster import own_rank
from lib.histogram import clear, counting_histogram
from lib.order import NEGATIVE_INFINITY_KEY
from lib.radix import Threshold, count_keys, narrow
from lib.scan import LANES, block_exclusive_count, block_min

from .prefilter import BF16_STEP, LIST_ITEMS, Scratch, filter_in_cluster, filter_part, first_threshold, key_of

NO_KEY = 0xFFFFFFFF
LOWEST_KEY = NO_KEY ^ NEGATIVE_INFINITY_KEY  # The falling key of -inf.
# Two counts share a word, so that one scan adds up both: 3 items above the threshold and 2 at it are 0x00020003.
TIED_SHIFT = 16
ABOVE_MASK = (1 << TIED_SHIFT) - 1

# `count` of the `values`: those that `items` names if they are `listed`, and otherwise the first.
Pool = namedtuple("Pool", ["values", "count", "listed", "items"])
# A thread's run of a pool. It is `fine` if some value has more bits than a bf16, and `used` if the warp has any item.
Chunk = namedtuple("Chunk", ["items", "keys", "fine", "used"])


def per_thread(items, least=4):
    """A power of two, for the block to have `items` or more."""
    return least if least * tc.num_threads() >= items else per_thread(items, 2 * least)


@tc.thread
def load_chunk(pool, start, OWN: tl.constexpr):
    """Each thread takes OWN neighbouring items of the pool."""
    first = tl.multiple_of(start, OWN) + OWN * tc.thread_id()
    items = first + tl.arange(0, OWN)
    present = tl.arange(0, OWN) < pool.count - first
    values = tl.zeros([OWN], tl.float32)
    keys = tl.full([OWN], NO_KEY, tl.uint32)
    if OWN > 4 and not pool.listed and first + OWN <= pool.count:
        values = tl.load(pool.values + first + tl.arange(0, OWN))
        keys = key_of(values)
    elif OWN <= 4 or first < pool.count:
        if pool.items is not None:
            items = tl.load(pool.items + first + tl.arange(0, OWN), first < pool.count and pool.listed, items)
        values = tl.load(pool.values + items, present)
        keys = tl.where(present, key_of(values), NO_KEY)
    fine = tl.reduce_or(values.to(tl.uint32, bitcast=True), 0) % BF16_STEP != 0
    used = OWN <= 4 or start + OWN * LANES * tc.warp_id() < pool.count
    return Chunk(items, keys, fine, used)


@tc.thread
def find_threshold(pool, chunk, threshold, histogram, CHUNKED: tl.constexpr):
    """Narrows the threshold until the keys in question are all wanted, or all equal. `chunk` is the pool's first."""
    OWN: tl.constexpr = chunk.items.shape[0]
    while True:
        if chunk.used:
            count_keys(histogram, threshold, chunk.keys)
        fine = chunk.fine
        if CHUNKED:
            for start in tl.range(OWN * tc.num_threads(), pool.count, 4 * tc.num_threads(), loop_unroll_factor=1):
                later = load_chunk(Pool(pool.values, pool.count, False, None), start, 4)
                count_keys(histogram, threshold, later.keys)
                fine |= later.fine
        key_step = tl.where(tc.barrier_any(fine), 1, BF16_STEP)
        threshold, surplus = narrow(None, histogram, threshold)
        if surplus == 0 or threshold.span < key_step.to(tl.uint32):
            break
        tc.barrier()
        clear(histogram)
    return threshold


@tc.thread
def list_chunk(chunk, threshold, chosen):
    """Lists the items above the threshold, and the first `quota` at it. Returns how many it took of each."""
    OWN: tl.constexpr = chunk.items.shape[0]
    above = tl.zeros([], tl.uint32)  # A bit for each of this thread's items.
    tied = tl.zeros([], tl.uint32)
    if chunk.used:
        bits = 1 << tl.arange(0, OWN).to(tl.uint32)
        above = tl.sum(tl.where(chunk.keys < threshold.first, bits, 0))
        tied = tl.sum(tl.where(chunk.keys <= threshold.first + threshold.span, bits, 0)) - above

    before, total = block_exclusive_count(tc.popcount(above) + (tc.popcount(tied) << TIED_SHIFT))
    target = chosen + (before & ABOVE_MASK) + tl.minimum(before >> TIED_SHIFT, threshold.quota)
    ties_wanted = threshold.quota - (before >> TIED_SHIFT)
    tied = tl.where(ties_wanted > 0, tied, 0)
    while tc.popcount(tied) > ties_wanted and tied != 0:  # The thread in which the quota runs out drops its last ties.
        tied ^= 0x80000000 >> tc.leading_zeros(tied).to(tl.uint32)

    if chunk.used:
        for i in tl.static_range(OWN):
            wanted = ((above | tied) >> i & 1) != 0
            tl.store(target, chunk.items[i], mask=wanted)
            target += wanted.to(tl.int32)
    tc.barrier()
    return total & ABOVE_MASK, tl.minimum(total >> TIED_SHIFT, threshold.quota)


@tc.thread
def choose_in_pool(pool, threshold, histogram, chosen, K: tl.constexpr, OWN: tl.constexpr, CHUNKED: tl.constexpr):
    """Finds the threshold, and lists what it takes. Unless CHUNKED, the pool has at most OWN items for each thread."""
    SIZE: tl.constexpr = OWN * tc.num_threads()
    start, taken = 0, 0
    while True:
        chunk = load_chunk(pool, start, OWN)
        if histogram is not None:
            if start == 0 and pool.count > K:
                if not pool.listed and 3 * K <= pool.count and pool.count <= SIZE:  # The threshold is near the top.
                    threshold = first_threshold(block_min(tl.min(chunk.keys)), threshold.last, K)
                threshold = find_threshold(pool, chunk, threshold, histogram, CHUNKED)
        above, tied = list_chunk(chunk, threshold, chosen + taken)
        start += SIZE
        taken = taken + above + tied
        threshold = threshold._replace(quota=threshold.quota - tied)
        if not CHUNKED or start >= pool.count or taken == K:
            break
    return taken


@tc.thread
def prefilter(row, threshold, K: tl.constexpr, ITEMS: tl.constexpr):
    """The pool, and the threshold that holds for it. Only the first block of a cluster gets them."""
    SEGMENT: tl.constexpr = ITEMS * tc.num_threads()
    GROUPS: tl.constexpr = per_thread(2 * K)
    CLUSTERED: tl.constexpr = tc.cluster_size() > 1
    scratch = Scratch(counting_histogram(), tc.shared(tl.uint8, SEGMENT // 4), tc.shared(tl.int32, LIST_ITEMS + LANES))
    last = threshold.last
    count = LIST_ITEMS + 1
    best = threshold.first
    bound = last
    if CLUSTERED and row.count > SEGMENT:
        count, best, bound = filter_in_cluster(row, scratch, last, K, ITEMS, GROUPS)
    elif row.count > LIST_ITEMS and own_rank() == 0:
        if ITEMS > 16 and row.count <= SEGMENT // 2:
            count, best, bound = filter_part(row, 0, row.count, scratch, None, last, K, ITEMS // 2, GROUPS, True)
        else:
            count, best, bound = filter_part(row, 0, row.count, scratch, None, last, K, ITEMS, GROUPS, CLUSTERED)
    listed = count <= LIST_ITEMS
    first = tl.minimum(best, bound)
    # Threads read the list in whole runs, so it is padded.
    tl.store(scratch.items + count + tc.thread_id(), 0, listed and tc.thread_id() < LANES and own_rank() == 0)
    pool = Pool(row.values, tl.where(listed, count, row.count), listed, scratch.items)
    return pool, Threshold(first, bound - first, threshold.quota, bound)


@tc.thread
def choose(row, K: tl.constexpr, chosen, ITEMS: tl.constexpr, TAKE_LOWEST: tl.constexpr):
    """Lists in `chosen`, rising, the items with the K largest values, and returns how many they are. Ties go to the
    lowest item. With TAKE_LOWEST no value may be NaN; without it, neither NaN nor -inf is taken.

    The block has 256 threads or more, and each filters ITEMS values at a time: 16, 32 or 64, or 0 for a row of at most
    K items. The list is complete on return, for the whole block, or for the first block of a cluster."""
    FEW: tl.constexpr = per_thread(min(2 * K, LIST_ITEMS))
    MANY: tl.constexpr = per_thread(LIST_ITEMS) if ITEMS else FEW
    last = tl.to_tensor(LOWEST_KEY if TAKE_LOWEST else LOWEST_KEY - 1)
    pool = Pool(row.values, row.count, False, None)
    threshold = Threshold(tl.zeros([], tl.uint32), last, tl.to_tensor(K), last)
    histogram = counting_histogram() if ITEMS else None
    if ITEMS and 2 * K <= LIST_ITEMS:
        pool, threshold = prefilter(row, threshold, K, ITEMS)
    taken = 0
    if own_rank() == 0:
        tc.barrier()
        if FEW < MANY and pool.count <= FEW * tc.num_threads():
            taken = choose_in_pool(pool, threshold, histogram, chosen, K, FEW, False)
        else:
            taken = choose_in_pool(pool, threshold, histogram, chosen, K, MANY, True)
    return taken
