"""The first window of a search, from one histogram. For real logits it has some hundred members at most.

The histogram must be clear at the start.
"""

import tilecast.language as tc
import triton.language as tl

from lib.cluster import cluster_max
from lib.histogram import BINS, add_ones, add_tied_weights, clear, spare_bin, sum_bins, sum_groups
from lib.order import INFINITY_KEY, NEGATIVE_INFINITY_KEY, falling_key, key_to_float, order_key
from lib.radix import find_bin, find_lane
from .mass import BINS_PER_OCTAVE, bin_of, bin_width, octave_shift, share_of, weight_of
from .order import INFINITY, Cut, Window, choose_cut, keep_from, keep_nothing
from .row import may_keep, read_kept, read_peak
from .window import choose_digits, add_ties
from lib.scan import warp_sum

# Peaks are binned by the leading bits of their distance from the top: 64 bins for each doubling from 2^-6 to 2^10, so
# that the scale of the logits hardly matters. NEAREST is added to the distance first, so a distance of 0 is bin 0,
# one of 2^-6 is bin 64, and one of 3 * 2^-6 is bin 128.
NEAREST = 2.0**-6
NEAREST_BITS = (127 - 6) << 23
DISTANCE_SHIFT = 17
MANY_TIES = 64  # Peaks in one bin.
NEARBY_KEYS = 1024


@tc.thread
def bound_among_ties(search, k, bound):
    """Many peaks near the bound are most likely ties, of which only the first can matter. So this cuts at the lowest
    peak that reaches the bound, and at a column by which k elements have reached that peak."""
    lowest = INFINITY
    for index in range(search.row.layout.peaks):
        peak = read_peak(search.row, index)
        lowest = tl.where(peak >= bound, tl.minimum(lowest, peak), lowest)
    key = ~cluster_max(search.link, falling_key(lowest))
    window = Window(keep_nothing(), keep_from(key_to_float(key)))
    digits = choose_digits(window, key, key, search.row.layout)
    clear(search.histogram)
    add_ties(search, window, digits, tl.full([], 1, tl.uint32), k.to(tl.uint64))
    digit = find_bin(search.link, search.histogram, k.to(tl.uint32)).index
    return Cut(window.end.value, ((digit + 1) << digits.shift.to(tl.int32)) - 1)


@tc.thread
def top_k_window(search, k, allowed):
    """k peaks are k elements, so the k-th highest peak bounds the cut from below, and closely while k is small."""
    top = search.scale.top
    for index in range(search.row.layout.peaks):
        distance = tl.maximum(top - read_peak(search.row, index), 0.0) + NEAREST
        bin = (distance.to(tl.int32, bitcast=True) - NEAREST_BITS) >> DISTANCE_SHIFT
        add_ones(search.histogram, tl.where(bin < BINS, bin, spare_bin()))
    found = find_bin(search.link, search.histogram, k.to(tl.uint32))
    beyond = (((found.index + 1) << DISTANCE_SHIFT) + NEAREST_BITS).to(tl.float32, bitcast=True)
    bound = top - (beyond - NEAREST)  # Rounding is monotonic, so no peak of these bins is below it.
    bounded = (found.index < BINS) & (bound >= allowed)
    end = keep_from(tl.where(bounded, bound, allowed))
    if bounded & (found.weight > tl.maximum(k, MANY_TIES)):
        end = bound_among_ties(search, k, bound)
    return Window(keep_nothing(), end)


@tc.thread
def last_too_deep(scale, bins, below, SHIFTS: tl.constexpr):
    """From the key `below` up, the last whose float falls after a bin: a 32-way search in steps of 2^shift."""
    for shift in SHIFTS:
        step = tl.minimum(((tc.lane_id().to(tl.uint32) + 1) << shift) - 1, INFINITY_KEY - 1 - below)
        too_deep = bin_of(key_to_float(below + step + 1), scale) > bins
        below += tc.popcount(tc.ballot(too_deep)).to(tl.uint32) << shift
    return below


@tc.thread
def least_in_bins(scale, bins):
    """For each of a tile of bins, the least float32 that falls in it or in an earlier one."""
    guess = order_key(scale.top - (bins + 1).to(tl.float32) * bin_width(scale))
    start = tl.minimum(tl.maximum(guess, NEGATIVE_INFINITY_KEY + NEARBY_KEYS), INFINITY_KEY) - NEARBY_KEYS // 2
    below = last_too_deep(scale, bins, start, (5, 0))
    if tl.max(below - start - 1) >= NEARBY_KEYS - 1:  # The search ended at its border.
        lowest = tl.full(bins.shape, NEGATIVE_INFINITY_KEY, tl.uint32)
        below = last_too_deep(scale, bins, lowest, (27, 22, 17, 12, 7, 2, 0))
    return key_to_float(below + 1)


@tc.thread
def top_p_window(search, p, cut):
    """The bin of depth in which the mass that `cut` keeps reaches its share p. Returns it and the mass still due."""
    row = search.row
    link = search.link
    scale = search.scale
    histogram = search.histogram
    for batch in range(row.layout.batches):
        if tc.any(may_keep(row, batch, cut)):
            x = read_kept(row, batch, cut)
            add_tied_weights(histogram, bin_of(x, scale), weight_of(x, scale))

    # A group of bins is an octave, whose weights all take the same shift to become masses.
    masses = sum_groups(link, histogram, tl.uint64) << octave_shift(tc.lane_id())
    octave, _, quota = find_lane(masses, share_of(warp_sum(masses), p))
    masses = sum_bins(link, histogram, octave, tl.uint64) << octave_shift(octave)
    step, _, quota = find_lane(masses, quota)
    bin = octave * BINS_PER_OCTAVE + step

    edges = least_in_bins(scale, tc.tile([tl.maximum(bin - 1, 0), bin]))
    start = choose_cut(bin > 0, keep_from(edges[0]), keep_nothing())
    end = choose_cut(edges[1] > cut.value, keep_from(edges[1]), cut)
    return Window(start, end), quota, octave_shift(octave)
