"""Counts the members of a window of a row's order, and narrows it around a filter's cut.

Top-k and top-p are one problem: keep each element while the weight ahead of it is below a quota. For top-k a weight is
1, and for top-p it is the mass. Radix rounds narrow a window by value, and once all its members tie, by column. Each
round takes 10 bits, so there are at most six.
"""

from collections import namedtuple

import tilecast.language as tc
import triton.language as tl

from lib.cluster import gather_blocks, own_rank
from lib.histogram import BINS, add_tied_weights, add_weights, clear, spare_bin
from lib.order import falling_key, key_to_float, order_key
from lib.radix import digit_of, digit_offset, digit_shift, find_bin
from .mass import weight_of
from .order import INFINITY, Cut, Window, choose_cut, inside_bits, is_inside, keep_from
from .row import batch_columns, batch_size, element_offset, may_keep, read, read_batch, share_work
from lib.scan import LANES, block_max, warp_max, warp_sum

# What the passes over a row share. `members` lists this block's members of a window as offsets in its slice, up to
# `member_room` of them, and `member_count` counts them all.
Search = namedtuple("Search", ["row", "link", "scale", "histogram", "members", "member_room", "member_count"])
# How many members this block has, the blocks before it, all blocks, and the fullest block.
MemberCounts = namedtuple("MemberCounts", ["own", "before", "total", "fullest"])
# A member's digit is (coordinate - origin) >> shift. The coordinate is its column if `tied`, else its falling key.
Digits = namedtuple("Digits", ["tied", "origin", "last", "shift"])


@tc.thread
def members_in_batch(row, batch, window):
    """A bit for each of this thread's elements of the batch."""
    bits = tl.zeros([], tl.uint32)
    if may_keep(row, batch, window.end):
        bits = inside_bits(window, read_batch(row, batch), batch_columns(row, batch))
    return bits


@tc.thread
def clear_member_count(search):
    """Between two barriers, after its last use."""
    if tc.thread_id() == 0:
        tl.store(search.member_count, 0)


@tc.thread
def list_members(search, window):
    share = share_work(search.row, window.end)
    LAYOUT: tl.constexpr = share.row.layout
    # A word has the bits of several batches. With batches of 16, bit 19 is element 3 of the second.
    PER_WORD: tl.constexpr = 32 // batch_size(LAYOUT)
    batch = share.first
    while batch < LAYOUT.batches:
        first_batch = batch
        bits = tl.zeros([], tl.uint32)
        shift = 0
        while (shift < PER_WORD * batch_size(LAYOUT)) & (batch < LAYOUT.batches):
            bits |= members_in_batch(share.row, batch, window) << shift
            shift += batch_size(LAYOUT)
            batch += share.stride
        if bits != 0:
            slot = tl.atomic_add(search.member_count, tc.popcount(bits).to(tl.int32))
            while (bits != 0) & (slot < search.member_room):
                offset = element_offset(share, first_batch, tc.trailing_zeros(bits))
                tl.store(search.members + slot, offset.to(search.members.dtype.element_ty))
                slot += 1
                bits &= bits - 1


@tc.thread
def count_members(search, window):
    """Lists and counts the window's members. `member_count` must be 0, and is so again afterwards."""
    list_members(search, window)
    tc.barrier()
    own = tl.load(search.member_count)
    per_block = gather_blocks(search.link, own)
    clear_member_count(search)
    before = warp_sum(tl.where(tc.lane_id() < own_rank(), per_block, 0))
    return MemberCounts(own, before, warp_sum(per_block), warp_max(per_block))


@tc.thread
def read_member(search, index):
    """A listed member's value and column."""
    offset = tl.load(search.members + index).to(tl.int32)
    return read(search.row, offset), search.row.first + offset


@tc.thread
def find_extent(search, window, counts):
    """The keys of the highest and lowest members. They cross the cluster as the halves of a uint64."""
    row = search.row
    high, low = -INFINITY, INFINITY
    if counts.own <= search.member_room:
        for index in range(tc.thread_id(), counts.own, tc.num_threads()):
            x, _ = read_member(search, index)
            high = tl.maximum(high, x)
            low = tl.minimum(low, x)
    else:
        for batch in range(row.layout.batches):
            if may_keep(row, batch, window.end):
                values = read_batch(row, batch)
                values = tl.where(is_inside(window, values, batch_columns(row, batch)), values, float("nan"))
                high = tl.maximum(high, tl.max(values))
                low = tl.minimum(low, tl.min(values))
    both = block_max(order_key(high)).to(tl.uint64) << 32 | block_max(falling_key(low))
    both = gather_blocks(search.link, both)
    return warp_max((both >> 32).to(tl.uint32)), ~warp_max(both.to(tl.uint32))


@tc.thread
def choose_digits(window, high, low, LAYOUT: tl.constexpr):
    """A digit of columns covers whole vectors of a warp, so that a warp can count its ties together."""
    tied = high == low
    value = key_to_float(high)
    first_column = tl.where(window.start.value == value, window.start.column + 1, 0)
    end_column = tl.where(window.end.value == value, window.end.column, LAYOUT.vocab)
    last_column = tl.minimum(end_column, LAYOUT.vocab - 1)
    origin = tl.where(tied, first_column.to(tl.uint32), ~high)
    last = tl.where(tied, last_column.to(tl.uint32), ~low)
    least_shift = digit_shift(tl.where(tied, LANES * LAYOUT.width * BINS - 1, 0).to(tl.uint32))
    return Digits(tied, origin, last, tl.maximum(digit_shift(last - origin), least_shift))


@tc.thread
def bin_of(digits, coordinate):
    return digit_of(coordinate.to(tl.uint32), digits.origin, digits.shift).to(tl.int32)


@tc.thread
def weigh(search, x, by_mass):
    return tl.where(by_mass, weight_of(x, search.scale), 1)


@tc.thread
def add_listed(search, counts, digits, by_mass):
    for index in range(tc.thread_id(), counts.own, tc.num_threads()):
        x, column = read_member(search, index)
        digit = bin_of(digits, tl.where(digits.tied, column.to(tl.uint32), falling_key(x)))
        add_weights(search.histogram, tc.tile([digit]), tc.tile([weigh(search, x, by_mass)]))


@tc.thread
def add_values(search, window, digits, by_mass):
    row = search.row
    for batch in range(row.layout.batches):
        if tc.any(may_keep(row, batch, window.end)):
            x = read_batch(row, batch)
            inside = is_inside(window, x, batch_columns(row, batch))
            bins = tl.where(inside, bin_of(digits, falling_key(x)), spare_bin())
            add_tied_weights(search.histogram, bins, weigh(search, x, by_mass))


@tc.thread
def add_ties(search, window, digits, weight, quota):
    """A warp stops once it has met the quota alone, since later columns cannot matter."""
    row = search.row
    WIDTH: tl.constexpr = row.layout.width
    met = tl.zeros([], tl.uint64)
    for batch in range(row.layout.batches):
        bits = members_in_batch(row, batch, window)
        columns = batch_columns(row, batch)
        for vector in tl.static_range(row.layout.vectors):
            vector_bits = (bits >> vector * WIDTH) & ((1 << WIDTH) - 1)
            found = warp_sum(tc.popcount(vector_bits).to(tl.uint32)) * weight
            if (tc.lane_id() == 0) & (found != 0):
                bin = bin_of(digits, columns[vector * WIDTH])
                add_weights(search.histogram, tc.tile([bin]), tc.tile([found]))
            met += found.to(tl.uint64)
        if met >= quota:
            break


@tc.thread
def cut_through(digits, coordinate, tied_value):
    """The cut that keeps coordinates up to this one."""
    return choose_cut(digits.tied, Cut(tied_value, coordinate.to(tl.int32)), keep_from(key_to_float(~coordinate)))


@tc.thread
def narrow(search, window, counts, quota, by_mass):
    """One radix round. The quota is in weights, and the members hold at least that much."""
    high, low = find_extent(search, window, counts)
    digits = choose_digits(window, high, low, search.row.layout)
    clear(search.histogram)
    if counts.own <= search.member_room:
        add_listed(search, counts, digits, by_mass)
    elif digits.tied:
        add_ties(search, window, digits, weigh(search, key_to_float(high), by_mass), quota)
    else:
        add_values(search, window, digits, by_mass)
    digit, _, quota = find_bin(search.link, search.histogram, quota)

    first = digits.origin + digit_offset(digit, digits.shift)
    is_last = digit == bin_of(digits, digits.last)
    start = choose_cut(digit == 0, window.start, cut_through(digits, first - 1, key_to_float(high)))
    end = choose_cut(is_last, window.end, cut_through(digits, first + (1 << digits.shift) - 1, key_to_float(high)))
    return Window(start, end), quota
