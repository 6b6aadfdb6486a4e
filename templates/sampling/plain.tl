"""The cut of a row in plain tile code, for the references: a binary search of the order, with one pass for each bit."""

import triton
import triton.language as tl

from lib.order import falling_key
from .filters import INFINITY, least_allowed
from .mass import mass_of, share_of

BLOCK = 1024


def column_bits(vocab):
    return max(1, len([bit for bit in range(31) if 1 << bit < vocab]))


@triton.jit
def place_of(x, columns, VOCAB: tl.constexpr):
    """An integer that rises along the order: by falling value, then by rising column."""
    return (falling_key(x).to(tl.int64) << column_bits(VOCAB)) + columns


@triton.jit
def read_block(row, first, VOCAB: tl.constexpr):
    """Values with NaN as -inf, their columns, and their places."""
    columns = first + tl.arange(0, BLOCK)
    x = tl.load(row + columns, mask=columns < VOCAB, other=-INFINITY).to(tl.float32)
    x = tl.where(x == x, x, -INFINITY)
    return x, columns, place_of(x, columns, VOCAB)


@triton.jit
def find_top(row, VOCAB: tl.constexpr):
    tops = tl.full([BLOCK], -INFINITY, tl.float32)
    for first in range(0, VOCAB, BLOCK):
        x, _, _ = read_block(row, first, VOCAB)
        tops = tl.maximum(tops, x)
    return tl.max(tops)


@triton.jit
def weigh_through(row, last_place, scale, VOCAB: tl.constexpr):
    """The mass of the elements up to a place, or their number if `scale` is None."""
    sums = tl.zeros([BLOCK], tl.uint64)
    for first in range(0, VOCAB, BLOCK):
        x, _, places = read_block(row, first, VOCAB)
        if scale is None:
            sums += (places <= last_place).to(tl.uint64)
        else:
            sums += tl.where(places <= last_place, mass_of(x, scale), 0)
    return tl.sum(sums)


@triton.jit
def first_place_reaching(row, quota, scale, VOCAB: tl.constexpr):
    place = tl.zeros([], tl.int64)
    step = tl.full([], 1 << (31 + column_bits(VOCAB)), tl.int64)
    while step > 0:
        if weigh_through(row, place + step - 1, scale, VOCAB) < quota:
            place += step
        step >>= 1
    return place


@triton.jit
def find_last_place(row, filters, scale, VOCAB: tl.constexpr, TIES: tl.constexpr):
    """The filters keep the elements up to this place."""
    ANY_COLUMN: tl.constexpr = (1 << column_bits(VOCAB)) - 1
    last = place_of(least_allowed(filters, scale.top), ANY_COLUMN, VOCAB)
    if filters.k > 0:
        kth = first_place_reaching(row, filters.k.to(tl.uint64), None, VOCAB)
        last = tl.minimum(last, kth | ANY_COLUMN if TIES == "all" else kth)
    if (filters.p < 1) & (scale.top > -INFINITY):
        last = first_place_reaching(row, share_of(weigh_through(row, last, scale, VOCAB), filters.p), scale, VOCAB)
    return last
