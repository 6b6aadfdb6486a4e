"""Radix selection: a histogram of 1024 bins for each block of a cluster, and the search for the bin where their running
sum reaches a quota.

The search takes 32 groups of 32 bins and then the bins of one group, a lane for each, so the blocks exchange 64 sums
rather than their histograms. One round of a selection is `clear`, any number of `tally`, and `find_bin`.
"""

from collections import namedtuple

import tilecast.language as tc
import triton.language as tl

from lib.cluster import begin_sums, finish_sums
from lib.scan import LANES, doublings, warp_inclusive_sum

DIGIT_BITS = 10
BINS = 1 << DIGIT_BITS
# Each lane has a spare bin after the others, for what is not to be counted: a branch around an atomic costs more.
HISTOGRAM_WORDS = BINS + LANES
CROWDED_LANES = 6

# `bins` points to HISTOGRAM_WORDS uint32 of shared memory, and `groups` to a uint64 for each lane. Shared atomics are
# native only for 32 bits, so where a block's total can overflow, `carries` holds the high words, or else is None.
Histogram = namedtuple("Histogram", ["bins", "carries", "groups"])
# Where a running sum reaches a quota: the index, the weight there, and what is left of the quota before it.
Found = namedtuple("Found", ["index", "weight", "quota"])


@tc.thread
def clear(histogram):
    """Ends with a barrier."""
    for first in tl.static_range(0, BINS, 4 * tc.num_threads()):
        bins = first + 4 * tc.thread_id() + tl.arange(0, 4)
        tl.store(histogram.bins + bins, 0, mask=bins < BINS)
        if histogram.carries is not None:
            tl.store(histogram.carries + bins, 0, mask=bins < BINS)
    if tc.warp_id() == 0:
        tl.store(histogram.bins + spare_bin(), 0)
        if histogram.carries is not None:
            tl.store(histogram.carries + spare_bin(), 0)
    tc.barrier()


@tc.thread
def spare_bin():
    return BINS + tc.lane_id()


@tc.thread
def count(histogram, bins):
    """Adds one to each bin. The hardware merges such increments across a warp, so equal bins cost nothing."""
    tl.atomic_add(histogram.bins + bins, 1)


@tc.thread
def tally(histogram, bins, weights):
    """Adds a register tile of uint32 weights, whose sum fits 32 bits, to their bins."""
    before = tl.atomic_add(histogram.bins + bins, weights)
    if histogram.carries is not None:
        overflows = before + weights < before
        if tl.max(overflows.to(tl.int32)) != 0:
            tl.atomic_add(histogram.carries + bins, overflows.to(tl.uint32))


@tc.thread
def tally_crowded(histogram, bins, weights):
    """As `tally`, for a whole warp and tiles that may be full of ties. Atomics on one address take turns, so where they
    would be many, the elements that share the first one's bin are added up in a register."""
    if tc.popcount(tc.ballot(bins[0] == bins[bins.shape[0] - 1])) >= CROWDED_LANES:
        like_first = bins == bins[0]
        weights[0] = tl.sum(tl.where(like_first, weights, 0))
        bins = tl.where(like_first & (tl.arange(0, bins.shape[0]) > 0), spare_bin(), bins)
    tally(histogram, bins, weights)


def block_sum_type(histogram, SUM):
    return tl.uint32 if histogram.carries is None else SUM


@tc.thread
def read_bin(histogram, bin, SUM: tl.constexpr):
    weight = tl.load(histogram.bins + bin).to(SUM)
    if histogram.carries is not None and SUM == tl.uint64:
        weight += tl.load(histogram.carries + bin).to(SUM) << 32
    return weight


@tc.thread
def sum_groups(link, histogram, SUM: tl.constexpr):
    """Lane g gets the cluster's sum of bins 32 * g to 32 * g + 31, as uint32 or uint64. Starts with a barrier."""
    TEAM: tl.constexpr = LANES // 4  # Lanes that add up one group.
    OWN: tl.constexpr = block_sum_type(histogram, SUM)
    groups = histogram.groups.to(tl.pointer_type(OWN))
    tc.barrier()
    for first in tl.static_range(0, BINS // 4, tc.num_threads()):
        thread = first + tc.thread_id()
        if thread < BINS // 4:
            weight = tl.sum(read_bin(histogram, 4 * thread + tl.arange(0, 4), OWN))
            for distance in doublings(TEAM):
                weight += tc.shuffle_xor(weight, distance)
            if thread % TEAM == 0:
                tl.store(groups + thread // TEAM, weight)
    SENT: tl.constexpr = SUM if link.racks is None else OWN
    exchange = begin_sums(link, SENT)
    return finish_sums(exchange, tl.load(groups + tc.lane_id()).to(SENT), SUM)


@tc.thread
def sum_bins(link, histogram, group, SUM: tl.constexpr):
    """Lane b gets the cluster's sum of bin 32 * group + b."""
    SENT: tl.constexpr = SUM if link.racks is None else block_sum_type(histogram, SUM)
    weight = read_bin(histogram, group * LANES + tc.lane_id(), SENT)
    if tc.cluster_size() > 1:
        weight = finish_sums(begin_sums(link, SENT), weight, SUM)
    return weight


@tc.thread
def find_lane(weight, quota):
    """The first lane whose running sum reaches `quota`. Its index is 32 if there is none."""
    running = warp_inclusive_sum(weight)
    lane = tc.popcount(tc.ballot(running < quota)).to(tl.int32)
    return Found(lane, tc.shuffle(weight, lane % LANES), quota - tc.shuffle(running - weight, lane % LANES))


@tc.thread
def find_bin(link, histogram, quota):
    """The first bin whose running sum reaches `quota`, a positive uint32 or uint64. Its index is BINS or more if the
    whole histogram holds less."""
    group = find_lane(sum_groups(link, histogram, quota.dtype), quota)
    bin = find_lane(sum_bins(link, histogram, group.index % LANES, quota.dtype), group.quota)
    return bin._replace(index=group.index * LANES + bin.index)


@tc.thread
def digit_shift(span):
    """The least shift that makes a digit of every uint32 from 0 to `span`."""
    return tl.maximum(32 - DIGIT_BITS - tc.leading_zeros(span).to(tl.int32), 0).to(tl.uint32)
