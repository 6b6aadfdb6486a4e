"""Radix selection: a histogram of 1024 bins for each block of a cluster, and the search for the bin where their running
sum reaches a quota.

The search takes 32 groups of 32 bins and then the bins of one group, a lane for each, so the blocks exchange 64 sums
rather than their histograms. One round of a selection is `clear`, any number of `tally`, and `find_bin`.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from lib.cluster import as_words, begin_exchange, byte_size, finish_exchange, own_rank, send
from lib.scan import LANES, warp_inclusive_sum, warp_sum

DIGIT_BITS = 10
BINS = 1 << DIGIT_BITS
# Each lane has a spare bin after the others, for what is not to be counted: a branch around an atomic costs more.
HISTOGRAM_WORDS = BINS + LANES

# Both point to HISTOGRAM_WORDS uint32 of shared memory. Shared atomics are native only for 32 bits, so where a bin can
# overflow, `carries` holds the high words. Otherwise it is None.
Histogram = namedtuple("Histogram", ["bins", "carries"])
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
    """Adds a register tile of uint32 weights, whose sum fits 32 bits, to their bins.

    Atomics on one address take turns, so a row of ties would be 32 times slower. Elements that share the first
    element's bin are therefore added up in a register.
    """
    like_first = bins == bins[0]
    first_weight = tl.sum(tl.where(like_first, weights, 0))
    targets = tl.where(like_first, spare_bin(), bins)
    targets[0] = bins[0]
    weights[0] = first_weight
    before = tl.atomic_add(histogram.bins + targets, weights)
    if histogram.carries is not None:
        overflows = before + weights < before
        if tl.max(overflows.to(tl.int32)) != 0:
            tl.atomic_add(histogram.carries + targets, overflows.to(tl.uint32))


@tc.thread
def read_bin(histogram, bin, SUM: tl.constexpr):
    weight = tl.load(histogram.bins + bin).to(SUM)
    if histogram.carries is not None and SUM == tl.uint64:
        weight += tl.load(histogram.carries + bin).to(SUM) << 32
    return weight


@tc.thread
def add_mail(mailbox):
    return tl.sum(tl.load(mailbox + tl.arange(0, tc.cluster_size()) * LANES + tc.lane_id()))


@tc.thread
def sum_groups(link, histogram, SUM: tl.constexpr):
    """Lane g gets the cluster's sum of bins 32 * g to 32 * g + 31, as uint32 or uint64. Starts with a barrier."""
    exchange = begin_exchange(link, tc.cluster_size() * LANES * byte_size(SUM))
    mailbox = exchange.mailbox.to(tl.pointer_type(SUM))
    for first in tl.static_range(0, LANES, tc.num_warps()):
        group = first + tc.warp_id()
        if first + tc.num_warps() <= LANES or group < LANES:
            weight = warp_sum(read_bin(histogram, group * LANES + tc.lane_id(), SUM))
            if tc.lane_id() < tc.cluster_size():
                send(exchange, tc.lane_id(), mailbox + own_rank() * LANES + group, as_words(weight))
    finish_exchange(exchange)
    return add_mail(mailbox)


@tc.thread
def sum_bins(link, histogram, group, SUM: tl.constexpr):
    """Lane b gets the cluster's sum of bin 32 * group + b."""
    weight = read_bin(histogram, group * LANES + tc.lane_id(), SUM)
    if tc.cluster_size() > 1:
        exchange = begin_exchange(link, tc.cluster_size() * LANES * byte_size(SUM))
        mailbox = exchange.mailbox.to(tl.pointer_type(SUM))
        for first in tl.static_range(0, tc.cluster_size(), tc.num_warps()):
            rank = first + tc.warp_id()
            if rank < tc.cluster_size():
                send(exchange, rank, mailbox + own_rank() * LANES + tc.lane_id(), as_words(weight))
        finish_exchange(exchange)
        weight = add_mail(mailbox)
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
