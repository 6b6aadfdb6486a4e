"""Histograms of 1024 bins in shared memory, one for each block of a cluster, for the radix selection of radix.tl.

The bins form 32 groups of 32. A search reads the groups' sums and then the bins of one group, a lane for each, so the
blocks of a cluster exchange 64 sums rather than their histograms. The two kinds differ in how they get those sums:

- A weighted histogram adds up its groups when it is searched. It suits a pass over many elements for each thread.
- A counting histogram counts each element in its group too. It suits a few elements for each thread, since the
  search can start right after one barrier.
"""

from collections import namedtuple

import tilecast.language as tc
import triton.language as tl

from .cluster import begin_sums, finish_sums
from .scan import LANES, lanes_sum

DIGIT_BITS = 10
BINS = 1 << DIGIT_BITS
# Both kinds have spare counters for what is not to be counted, since a branch around an atomic costs more.
#   weighted: | 1024 bins | a spare bin for each lane |
#   counting: | 1024 bins | spare bin, padding | 32 groups | spare group, padding |
WEIGHTED_WORDS = BINS + LANES
COUNTING_WORDS = BINS + 2 * LANES
FIRST_GROUP = BINS + 4
CONFLICTING_LANES = 6

# Shared atomics are native only for 32 bits. So where a block's total weight can overflow, `carries` holds the high
# words; otherwise it is None. `groups` has room for a weighted histogram's sums, and is None in a counting one.
Histogram = namedtuple("Histogram", ["bins", "carries", "groups"])


def is_counting(histogram):
    return histogram.groups is None


@tc.thread
def weighted_histogram(WIDE: tl.constexpr, LEAST_WORDS: tl.constexpr = 0):
    """Not yet clear. With WIDE, totals may pass 32 bits. `bins` has at least LEAST_WORDS, for a caller to reuse."""
    bins = tc.shared(tl.uint32, max(WEIGHTED_WORDS, LEAST_WORDS))
    carries = tc.shared(tl.uint32, WEIGHTED_WORDS) if WIDE else None
    return Histogram(bins, carries, tc.shared(tl.uint64, LANES))


@tc.thread
def counting_histogram():
    """It is clear after the next barrier."""
    histogram = Histogram(tc.shared(tl.uint32, COUNTING_WORDS), None, None)
    start_clearing(histogram)
    return histogram


@tc.thread
def spare_bin():
    """Of a weighted histogram."""
    return BINS + tc.lane_id()


@tc.thread
def start_clearing(histogram):
    WORDS: tl.constexpr = COUNTING_WORDS if is_counting(histogram) else BINS
    arrays = [histogram.bins] if histogram.carries is None else [histogram.bins, histogram.carries]
    for first in tl.static_range(0, WORDS, 4 * tc.num_threads()):
        words = first + 4 * tc.thread_id() + tl.arange(0, 4)
        for array in arrays:
            tl.store(array + words, 0, mask=words < WORDS)
    if not is_counting(histogram):
        if tc.warp_id() == 0:
            for array in arrays:
                tl.store(array + spare_bin(), 0)


@tc.thread
def clear(histogram):
    """Ends with a barrier."""
    start_clearing(histogram)
    tc.barrier()


@tc.thread
def add_ones(histogram, bins):
    """The hardware merges such increments across a warp, so equal bins cost nothing."""
    tl.atomic_add(histogram.bins + bins.to(tl.int32), 1)
    if is_counting(histogram):
        tl.atomic_add(histogram.bins + FIRST_GROUP + (bins // LANES).to(tl.int32), 1)


@tc.thread
def add_weights(histogram, bins, weights):
    """Adds a register tile of uint32 weights, whose sum fits 32 bits, to a weighted histogram."""
    before = tl.atomic_add(histogram.bins + bins, weights)
    if histogram.carries is not None:
        overflows = before + weights < before
        if tl.max(overflows.to(tl.int32)) != 0:
            tl.atomic_add(histogram.carries + bins, overflows.to(tl.uint32))


@tc.thread
def add_tied_weights(histogram, bins, weights):
    """As `add_weights`, for a whole warp and tiles that may be full of ties. Atomics on one address are serialised, so
    where they would be many, the elements that share the first one's bin are added up in a register."""
    looks_tied = bins[0] == bins[bins.shape[0] - 1]
    if tc.popcount(tc.ballot(looks_tied)) >= CONFLICTING_LANES:
        like_first = bins == bins[0]
        weights[0] = tl.sum(tl.where(like_first, weights, 0))
        bins = tl.where(like_first & (tl.arange(0, bins.shape[0]) > 0), spare_bin(), bins)
    add_weights(histogram, bins, weights)


def block_sum_type(histogram, SUM):
    return tl.uint32 if histogram.carries is None else SUM


def sent_type(link, histogram, SUM):
    """Only inboxes let the receiver add in a wider type than the blocks send."""
    return SUM if link.inboxes is None else block_sum_type(histogram, SUM)


@tc.thread
def read_bin(histogram, bin, SUM: tl.constexpr):
    weight = tl.load(histogram.bins + bin).to(SUM)
    if histogram.carries is not None and SUM == tl.uint64:
        weight += tl.load(histogram.carries + bin).to(SUM) << 32
    return weight


@tc.thread
def add_up_groups(histogram, SUM: tl.constexpr):
    """Starts with a barrier. The block's sums are at the returned address after another."""
    GROUP_LANES: tl.constexpr = LANES // 4  # Each reads four bins.
    groups = histogram.groups.to(tl.pointer_type(SUM))
    tc.barrier()
    for first in tl.static_range(0, BINS // 4, tc.num_threads()):
        thread = first + tc.thread_id()
        if thread < BINS // 4:
            weights = read_bin(histogram, 4 * thread + tl.arange(0, 4), SUM)
            weight = lanes_sum(tl.sum(weights), GROUP_LANES)
            if thread % GROUP_LANES == 0:
                tl.store(groups + thread // GROUP_LANES, weight)
    return groups


@tc.thread
def sum_counters(link, counters):
    """Lane i gets the cluster's sum of counters[i]. Without a link it is the block's own, and needs a barrier first."""
    if link is None:
        counts = tl.load(counters + tc.lane_id())
    else:
        exchange = begin_sums(link, tl.uint32)
        counts = finish_sums(exchange, tl.load(counters + tc.lane_id()))
    return counts.to(tl.int32)


@tc.thread
def sum_groups(link, histogram, SUM: tl.constexpr):
    """Lane g gets the cluster's sum of bins 32 * g to 32 * g + 31: int32 counts, or uint32 or uint64 weights."""
    if is_counting(histogram):
        return sum_counters(link, histogram.bins + FIRST_GROUP)
    else:
        groups = add_up_groups(histogram, block_sum_type(histogram, SUM))
        SENT: tl.constexpr = sent_type(link, histogram, SUM)
        exchange = begin_sums(link, SENT)
        return finish_sums(exchange, tl.load(groups + tc.lane_id()).to(SENT), SUM)


@tc.thread
def sum_bins(link, histogram, group, SUM: tl.constexpr):
    """Lane b gets the cluster's sum of bin 32 * group + b. It follows `sum_groups`."""
    if is_counting(histogram):
        return sum_counters(link, histogram.bins + group * LANES)
    else:
        SENT: tl.constexpr = sent_type(link, histogram, SUM)
        weight = read_bin(histogram, group * LANES + tc.lane_id(), SENT)
        if tc.cluster_size() > 1:
            weight = finish_sums(begin_sums(link, SENT), weight, SUM)
        return weight
