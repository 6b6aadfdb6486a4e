"""The order of a row, by falling value and then rising column, and cuts and windows in it."""

from collections import namedtuple

import tilecast.language as tc
import triton.language as tl

from lib.floats import INFINITY
from lib.order import falling_key, key_to_float, order_key

LAST_COLUMN = 2**30  # Beyond any row.
COLUMN_BITS = 31

# A cut keeps the values above `value`, and those equal to it up to `column`. It never keeps NaN.
Cut = namedtuple("Cut", ["value", "column"])
# A window holds what `end` keeps and `start` does not.
Window = namedtuple("Window", ["start", "end"])


@tc.thread
def keep_from(value):
    return Cut(value, tl.full([], LAST_COLUMN, tl.int32))


@tc.thread
def keep_nothing():
    return Cut(tl.full([], INFINITY, tl.float32), tl.full([], -1, tl.int32))


@tc.thread
def choose_cut(condition, a, b):
    return Cut(tl.where(condition, a.value, b.value), tl.where(condition, a.column, b.column))


@tc.thread
def place_of(value, column):
    """A uint64 that rises along the order, for a column from 0 up. It has 63 bits, so a difference has a sign.

    | 0 | the value's falling key: 32 bits | the column: 31 bits |
    """
    return (falling_key(value).to(tl.uint64) << COLUMN_BITS) + column.to(tl.uint32).to(tl.uint64)


@tc.thread
def cut_at(place):
    return Cut(key_to_float(~(place >> COLUMN_BITS).to(tl.uint32)), place.to(tl.int32) & ((1 << COLUMN_BITS) - 1))


@tc.thread
def next_above(value):
    """Above +inf this is a NaN, which nothing reaches."""
    return key_to_float(order_key(value) + 1)


@tc.thread
def splits(cut, columns):
    """Whether ties with the cut fall on both sides of it within these rising columns."""
    return (columns[0] <= cut.column) & (columns[columns.shape[0] - 1] > cut.column)


@tc.thread
def least_kept(cut, column):
    return tl.where(column <= cut.column, cut.value, next_above(cut.value))


@tc.thread
def is_kept(cut, x, columns):
    return (x > cut.value) | (x == cut.value) & (columns <= cut.column)


@tc.thread
def is_inside(window, x, columns):
    return is_kept(window.end, x, columns) & ~is_kept(window.start, x, columns)


@tc.thread
def apply_cut(cut, x, columns):
    """A register tile with -inf for what the cut drops: one comparison each, but for the one tile that it splits."""
    if splits(cut, columns):
        x = tl.where(is_kept(cut, x, columns), x, -INFINITY)
    else:
        x = tl.where(x >= least_kept(cut, columns[0]), x, -INFINITY)
    return x


@tc.thread
def at_least_bits(x, least):
    """A bit for each of up to 24 elements that reaches `least`, as a float: for 5, (7, 1, 5) gives 1.0 + 4.0.

    A comparison that gives a predicate has three times the latency, and there are too few predicates to overlap many.
    """
    bits = 0.0
    for i in tl.static_range(x.shape[0]):
        reached = tc.asm("set.ge.f32.f32 $0, $1, $2;", tl.float32, x[i], least, pure=True)
        bits = tl.fma(reached, float(1 << i), bits)
    return bits


@tc.thread
def inside_bits(window, x, columns):
    """`is_inside` for a register tile of up to 24 elements, as a bit for each."""
    tl.static_assert(x.shape[0] <= 24, "the bits must fit a float")
    start, end = window
    if splits(start, columns) | splits(end, columns):
        bits = tl.sum(is_inside(window, x, columns).to(tl.uint32) << tl.arange(0, x.shape[0]).to(tl.uint32))
    else:
        kept_by_end = at_least_bits(x, least_kept(end, columns[0]))
        kept_by_start = at_least_bits(x, least_kept(start, columns[0]))
        bits = (kept_by_end - kept_by_start).to(tl.uint32)
    return bits
