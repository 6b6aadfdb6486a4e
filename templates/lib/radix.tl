"""Radix selection: finds the uint32 key at which the count, or the weight, of the keys up to it reaches a quota.

A round spreads the range of keys that is still in question over the 1024 bins of a histogram, finds the bin in which
the running sum reaches the quota, and makes that bin the next range. To find the 5th least of the keys 4096 to 8191:

    digit_shift(4095) is 2, so the key 4107 has the digit (4107 - 4096) >> 2 = 2
    counts        3  0  4  1 ...
    running sums  3  3  7  8 ...    Bin 2 reaches 5, and 2 of its 4 keys are wanted.
    The next round looks for the 2nd least of the keys 4104 to 4107.

To select the largest floats, take their `falling_key` from order.tl.
"""

from collections import namedtuple

import tilecast.language as tc
import triton.language as tl

from .histogram import BINS, DIGIT_BITS, add_ones, sum_bins, sum_groups
from .scan import LANES, warp_inclusive_count, warp_inclusive_sum

INT32_MAX = 2**31 - 1

# Where a running sum reaches a quota: the index, the weight there, and how much of the quota that weight has to supply.
Found = namedtuple("Found", ["index", "weight", "quota"])
# Keys below `first` are selected, and `quota` more are wanted. Those from `first` to `first + span` are in question. If
# they are too few, the search goes on up to `last`.
Threshold = namedtuple("Threshold", ["first", "span", "quota", "last"])


@tc.thread
def digit_shift(span):
    """The least shift that makes a digit of every uint32 from 0 to `span`."""
    return tl.maximum(32 - DIGIT_BITS - tc.leading_zeros(span).to(tl.int32), 0).to(tl.uint32)


@tc.thread
def digit_of(key, first, shift):
    return (key - first) >> shift


@tc.thread
def digit_offset(digit, shift):
    """From the first key of a range to the first key with this digit."""
    return digit.to(tl.uint32) << shift


@tc.thread
def find_lane(weight, quota):
    """The first lane whose running sum reaches `quota`. Its index is 32 if there is none."""
    running = warp_inclusive_sum(weight)
    lane = tc.popcount(tc.ballot(running < quota)).to(tl.int32)
    found_weight = tc.shuffle(weight, lane % LANES)
    before = tc.shuffle(running - weight, lane % LANES)
    return Found(lane, found_weight, quota - before)


@tc.thread
def find_lane_by_count(count, quota):
    """As `find_lane` for int32, where two reductions can run beside the ballot. Returns the lane, and the running sums
    before it and through it."""
    running = warp_inclusive_count(count)
    short = running < quota
    before = tc.redux_max(tl.where(short, running, 0))
    through = tc.redux_min(tl.where(short, INT32_MAX, running))
    return tc.popcount(tc.ballot(short)), before, through


@tc.thread
def find_bin(link, histogram, quota):
    """The first bin of a weighted histogram whose running sum reaches `quota`, a positive uint32 or uint64. Its index
    is BINS or more if the whole histogram holds less."""
    group = find_lane(sum_groups(link, histogram, quota.dtype), quota)
    bin = find_lane(sum_bins(link, histogram, group.index % LANES, quota.dtype), group.quota)
    return bin._replace(index=group.index * LANES + bin.index)


@tc.thread
def count_keys(histogram, threshold, keys):
    """Adds the keys in question to a counting histogram."""
    in_question = keys - threshold.first <= threshold.span
    digits = digit_of(keys, threshold.first, digit_shift(threshold.span))
    add_ones(histogram, tl.where(in_question, digits, BINS))


@tc.thread
def narrow(link, histogram, threshold):
    """Ends a round of `count_keys`. Returns the next threshold, and how many of its keys in question are not wanted.

    With a `link` the histograms of a cluster count together. Without one, a barrier must follow the counting."""
    first, span, quota, last = threshold
    group, before_group, _ = find_lane_by_count(sum_groups(link, histogram, tl.int32), quota)
    surplus = 0
    if group < LANES:
        group_quota = quota - before_group
        bin, before_bin, through_bin = find_lane_by_count(sum_bins(link, histogram, group, tl.int32), group_quota)
        digit = group * LANES + bin
        shift = digit_shift(span)
        skipped = digit_offset(digit, shift)
        surplus = before_group + through_bin - quota
        bin_span = tl.minimum(span - skipped, (1 << shift) - 1)
        threshold = Threshold(first + skipped, bin_span, group_quota - before_bin, last)
    elif first + span < last:  # The keys in question were too few, so all of them are selected.
        following = first + span + 1
        threshold = Threshold(following, last - following, quota - before_group, last)
        surplus = INT32_MAX
    return threshold, surplus
