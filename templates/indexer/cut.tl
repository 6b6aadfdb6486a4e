"""Closes in on the k-th largest of the few values that each thread holds.

A value's rank is a uint32 that rises as the value falls. A round spreads the ranks still in question over 1024 bins, so
its resolution suits the data. Sums of 32 bins are counted too: after one barrier, each warp finds the bin for itself.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from lib.cluster import begin_sums, finish_sums
from lib.order import order_key
from lib.scan import LANES, doublings

BIN_BITS = 10
BINS = 1 << BIN_BITS
COUNTERS = BINS + 2 * LANES  # The bins and their sums, each with room for what is not in question.
SUMS = BINS + 4
LOWEST = 0xFF800000  # The rank of -inf.
NO_RANK = 0xFFFFFFFF
BF16_STEP = 1 << 16  # The least distance between the ranks of two values that were rounded to bf16.

# Ranks below `first` are chosen, and `quota` more are wanted. Those from `first` to `first + span` are in question. If
# they are too few, the search goes on up to `last`.
Cut = namedtuple("Cut", ["first", "span", "quota", "last"])


@tc.thread
def open_cut(best, last, quota):
    """Ranks are dense near zero, so the search starts with just the eight binades from the best value down."""
    first = tl.minimum(best, last)
    return Cut(first, tl.minimum(last - first, BINS * BF16_STEP - 1), tl.to_tensor(quota), last)


@tc.thread
def rank_of(values):
    """NaN counts as -inf."""
    return ~order_key(tl.maximum(values, -float("inf")))


@tc.thread
def in_question(cut, ranks):
    return ranks - cut.first <= cut.span


@tc.thread
def clear(histogram):
    for first in tl.static_range(0, COUNTERS, 4 * tc.num_threads()):
        counters = first + 4 * tc.thread_id() + tl.arange(0, 4)
        tl.store(histogram + counters, 0, mask=counters < COUNTERS)


@tc.thread
def new_histogram():
    """It may be used after a barrier."""
    histogram = tc.shared(tl.uint32, COUNTERS)
    clear(histogram)
    return histogram


@tc.thread
def reuse(histogram):
    tc.barrier()
    clear(histogram)
    tc.barrier()


@tc.thread
def bin_shift(cut):
    return tl.maximum(32 - BIN_BITS - tc.leading_zeros(cut.span), 0).to(tl.uint32)


@tc.thread
def count_ranks(histogram, cut, ranks):
    bins = tl.where(in_question(cut, ranks), (ranks - cut.first) >> bin_shift(cut), BINS)
    tl.atomic_add(histogram + bins.to(tl.int32), 1)
    tl.atomic_add(histogram + SUMS + (bins // LANES).to(tl.int32), 1)


@tc.thread
def running_count(count):
    """The sum over this lane and those below it. The shuffle says whether there is such a lane, which saves a step."""
    STEP: tl.constexpr = "{ .reg .pred p; .reg .b32 x; shfl.sync.up.b32 x|p, $0, $1, 0, -1; @p add.s32 $0, $0, x; }"
    for distance in doublings(LANES):
        count = tc.asm(STEP, count, distance)
    return count


@tc.thread
def count_before(count):
    """The sum over the threads below this one, and over the block. It holds a barrier, which the shuffles overlap."""
    totals = tc.shared(tl.int32, tc.num_warps())
    tl.store(totals + tc.warp_id(), tc.redux_add(count), tc.lane_id() == 0)
    tc.barrier()
    total = tl.load(totals + tc.lane_id(), tc.lane_id() < tc.num_warps())
    earlier, total = tc.redux_add(tl.where(tc.lane_id() < tc.warp_id(), total, 0)), tc.redux_add(total)
    return earlier + running_count(count) - count, total


@tc.thread
def search_lanes(counters, quota, link):
    """Where the running sum of 32 counters reaches `quota`, or else 32; the sum before that counter, and after it."""
    if link is None:
        counts = tl.load(counters + tc.lane_id())
    else:
        exchange = begin_sums(link, tl.uint32)
        counts = finish_sums(exchange, tl.load(counters + tc.lane_id()))
    running = running_count(counts.to(tl.int32))
    short = running < quota
    before, after = tc.redux_max(tl.where(short, running, 0)), tc.redux_min(tl.where(short, 2**31 - 1, running))
    return tc.popcount(tc.ballot(short)), before, after


@tc.thread
def narrow(histogram, cut, link=None):
    """The cut within one bin, and how many of that bin's values are not wanted. Or else the cut after those that
    were too few. With a `link` the histograms of a cluster count together; without, a barrier must follow the counting.
    """
    coarse, passed, _ = search_lanes(histogram + SUMS, cut.quota, link)
    spare = 0
    if coarse < LANES:
        fine, before, after = search_lanes(histogram + coarse * LANES, cut.quota - passed, link)
        skipped = (coarse * LANES + fine).to(tl.uint32) << bin_shift(cut)
        spare = passed + after - cut.quota
        span = tl.minimum(cut.span - skipped, (1 << bin_shift(cut)) - 1)
        cut = Cut(cut.first + skipped, span, cut.quota - passed - before, cut.last)
    elif cut.first + cut.span < cut.last:
        first = cut.first + cut.span + 1
        cut, spare = Cut(first, cut.last - first, cut.quota - passed, cut.last), 2**31 - 1
    return cut, spare
