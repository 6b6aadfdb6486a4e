"""Lists the few items of a row that can be among its k largest, for about three instructions an item.

Items fall into 2k or more groups by their index modulo that number, so that neighbours, whose scores are often alike,
are in different groups. The k-th largest of the groups' maxima is a bound that at least k items reach, and unless many
tie, about 1.4 k do. A segment of the row stays in registers between finding the bound and applying it.

A key is a value's `falling_key`, so the best value has the least key.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from lib.cluster import await_peers, begin_uneven_exchange, finish_exchange, gather_blocks, open_link, own_rank, send
from lib.histogram import BINS, clear
from lib.order import falling_key, key_to_float, nan_as_lowest
from lib.radix import Threshold, count_keys, narrow
from lib.scan import LANES, block_exclusive_count, share_among_warps

LIST_ITEMS = 4096
ABSENT = float("nan")  # It is no maximum, and reaches no bound.
BF16_STEP = 1 << 16  # The least distance between the keys of two values that were rounded to bf16.

Row = namedtuple("Row", ["values", "count"])
# In shared memory: a clear counting histogram, a byte of flags for every four items of a segment, and the list.
Scratch = namedtuple("Scratch", ["histogram", "flags", "items"])


@tc.thread
def key_of(values):
    return falling_key(nan_as_lowest(values))


@tc.thread
def first_threshold(best, last, quota):
    """Keys are dense near zero, so the search starts with just the eight binades from the best value down."""
    first = tl.minimum(best, last)
    span = tl.minimum(last - first, BINS * BF16_STEP - 1)
    return Threshold(first, span, tl.to_tensor(quota), last)


@tc.thread
def load_segment(row, start, end, ITEMS: tl.constexpr):
    """Neighbouring threads load neighbouring vectors of four items. Both ends are multiples of four."""
    own = tl.multiple_of(start, 4) + 4 * tc.thread_id()
    steps = 4 * tc.num_threads() * tl.arange(0, ITEMS // 4)
    vectors = row.values + own + steps[:, None] + tl.arange(0, 4)
    if start + ITEMS * tc.num_threads() <= end:
        values = tl.load(vectors)
    else:
        values = tl.load(vectors, steps[:, None] < end - own, ABSENT)
    return values


@tc.thread
def share_range(keys, link):
    """The best of all keys, and one that half of some block's keys reach. They travel as the halves of a uint64."""
    worst = tl.max(tl.minimum(keys[0::2], keys[1::2]))
    ends = share_among_warps(tc.redux_max(worst).to(tl.uint64) << 32 | tc.redux_min(tl.min(keys)))
    best = tc.redux_min(ends.to(tl.uint32))
    worst = tc.redux_max((ends >> 32).to(tl.uint32))
    if link is not None:
        await_peers()
        # Lanes beyond the cluster gather 0. Inverted, that is no minimum.
        ends = ~gather_blocks(link, ~(worst.to(tl.uint64) << 32 | best))
        best = tc.redux_min(ends.to(tl.uint32))
        worst = tc.redux_min((ends >> 32).to(tl.uint32))
    return best, worst


@tc.thread
def find_bound(maxima, histogram, link, K: tl.constexpr):
    """The best key, and one that K maxima reach, or a few more."""
    keys = key_of(maxima)
    best, worst = share_range(keys, link)
    threshold = first_threshold(best, worst, K)
    while True:
        count_keys(histogram, threshold, keys)
        if link is None:
            tc.barrier()
        threshold, surplus = narrow(link, histogram, threshold)
        if surplus <= K // 8 or threshold.span == 0:
            break
        tc.barrier()
        clear(histogram)
    return best, threshold.first + threshold.span


@tc.thread
def write_flags(values, bound, flags):
    """Writes a byte for each vector, with a bit for each value that reaches the bound.

    For the bound 5, (7, 1, 5, 2) gives 0b0101. Floats add up the bits, since they run at twice the rate of integers."""
    VECTORS: tl.constexpr = values.shape[0]
    reached = tl.inline_asm_elementwise("set.ge.f32.f32 $0, $1, $2;", "=f,f,f", [values, bound], tl.float32, True, 1)
    bits = tl.full([VECTORS], 2.0**23, tl.float32)  # The low bits of this float count in ones.
    for i in tl.static_range(4):
        bits = tl.fma(reached[:, i], 2.0**i, bits)
    vectors = tc.thread_id() + tc.num_threads() * tl.arange(0, VECTORS)
    tl.store(flags + vectors, bits.to(tl.uint32, bitcast=True).to(tl.uint8))


@tc.thread
def read_flags(flags, ITEMS: tl.constexpr):
    """The flags of this thread's ITEMS neighbouring items, 32 to a word: 0x0D0C0B0A and 0x04030201 give 0x4321DCBA."""
    WORDS: tl.constexpr = ITEMS // 16
    words = tl.load(flags.to(tl.pointer_type(tl.uint32)) + tc.thread_id() * WORDS + tl.arange(0, WORDS))
    words += words >> 4  # Bytes 0 and 2 now hold eight flags each.
    return tc.permute_bytes(words[0::2], words[1::2] if WORDS > 1 else tl.zeros_like(words), 0x6420)


@tc.thread
def list_flagged(scratch, start, listed, ITEMS: tl.constexpr):
    """Appends a segment's flagged items to the list if they fit, and returns the new count."""
    words = read_flags(scratch.flags, ITEMS)
    before, total = block_exclusive_count(tl.sum(tc.popcount(words)))
    if listed + total <= LIST_ITEMS:
        target = scratch.items + listed + before
        for word in tl.static_range(words.shape[0]):
            bits = tc.reverse_bits(words[word])
            while bits != 0:
                bit = tc.leading_zeros(bits)
                tl.store(target, start + tc.thread_id() * ITEMS + 32 * word + bit)
                target += 1
                bits ^= 0x80000000 >> bit.to(tl.uint32)
    return listed + total


@tc.thread
def filter_part(
    row, first, end, scratch, link, last_key, K: tl.constexpr, ITEMS: tl.constexpr, GROUPS: tl.constexpr,
    ONE_SEGMENT: tl.constexpr = False,
):
    """Lists items from `first`, a multiple of four, to `end`. Returns their count, the best key and the bound's key.
    No key past `last_key` is wanted. Each thread has GROUPS groups."""
    SEGMENT: tl.constexpr = ITEMS * tc.num_threads()
    # Up to three items at the end fill no vector. They are always listed.
    whole = end & -4
    has_tail = whole + tc.thread_id() < end
    maxima = tl.full([GROUPS], ABSENT, tl.float32)
    tail = tl.load(row.values + whole + tc.thread_id(), has_tail, ABSENT)

    # Find the bound. This goes from the last segment to the first, which is then still in registers.
    start = first if ONE_SEGMENT else first + (tl.maximum(whole - first - 1, 0) & -SEGMENT)
    values = load_segment(row, start, whole, ITEMS)
    while True:
        maxima = tl.maximum(maxima, tl.max(tl.reshape(values, ITEMS // GROUPS, GROUPS), 0))
        if ONE_SEGMENT or start == first:
            break
        start -= SEGMENT
        values = load_segment(row, start, whole, ITEMS)
    maxima[0] = tl.maximum(maxima[0], tail)
    best, bound = find_bound(maxima, scratch.histogram, link, K)
    bound = tl.minimum(bound, last_key)

    # List the items that reach it.
    listed = 0
    while True:
        write_flags(values, key_to_float(~bound), scratch.flags)
        tc.barrier()
        listed = list_flagged(scratch, start, listed, ITEMS)
        start += SEGMENT
        if ONE_SEGMENT or start >= whole:
            break
        values = load_segment(row, start, whole, ITEMS)
    tl.store(scratch.items + listed + tc.thread_id(), whole + tc.thread_id(), has_tail and listed + 3 <= LIST_ITEMS)
    count = tl.where(listed + 3 <= LIST_ITEMS, listed + end - whole, LIST_ITEMS + 1)
    return count, best, bound


@tc.thread
def join_lists(items, listed, link):
    """Appends the lists of a cluster's other blocks to the first block's, if they fit. Returns the count of all."""
    counts = gather_blocks(link, listed)
    total = tc.redux_add(counts)
    before = tc.redux_add(tl.where(tc.lane_id() < own_rank(), counts, 0))
    if total <= LIST_ITEMS:
        incoming_bytes = tl.where(own_rank() == 0, 4 * (total - listed), 0)
        exchange = begin_uneven_exchange(link, incoming_bytes)
        if own_rank() > 0:
            for i in tl.range(tc.thread_id(), listed, tc.num_threads(), loop_unroll_factor=1):
                send(exchange, 0, items + before + i, tc.tile([tl.load(items + i).to(tl.uint32)]))
        finish_exchange(exchange)
    return total


@tc.thread
def filter_in_cluster(row, scratch, last_key, K: tl.constexpr, ITEMS: tl.constexpr, GROUPS: tl.constexpr):
    """As `filter_part` for a whole row, of which each block of a cluster takes a share. The first gets the list."""
    share = tl.cdiv(row.count, tc.cluster_size() * LANES) * LANES
    first = own_rank() * share
    link = open_link(INBOXES=True)
    end = tl.minimum(first + share, row.count)
    listed, best, bound = filter_part(row, first, end, scratch, link, last_key, K, ITEMS, GROUPS)
    return join_lists(scratch.items, listed, link), best, bound
