"""The cut of a row in plain tile code, for the references: a binary search of the order, with one pass for each bit."""

from collections import namedtuple

import triton
import triton.language as tl

from lib.order import falling_key
from .adjustments import WORD_BITS, add_drafts, penalise
from .filters import INFINITY, least_allowed
from .mass import mass_of, share_of

BLOCK = 1024

# A row is one of these, or just a pointer to its logits. Every pass applies the adjustments anew.
AdjustedRow = namedtuple("AdjustedRow", ["logits", "mask", "biases", "penalties", "order"])


def column_bits(vocab):
    return max(1, len([bit for bit in range(31) if 1 << bit < vocab]))


@triton.jit
def place_of(x, columns, VOCAB: tl.constexpr):
    """An integer that rises along the order: by falling value, then by rising column."""
    return (falling_key(x).to(tl.int64) << column_bits(VOCAB)) + columns


@triton.jit
def has_bit(bits, columns, inside):
    words = tl.load(bits.words + columns // WORD_BITS, mask=bits.applies & inside, other=0)
    return (words >> (columns % WORD_BITS)) & 1 != 0


@triton.jit
def add_biases(x, columns, biases):
    for entry in tl.range(biases.count, loop_unroll_factor=1):
        x = tl.where(columns == tl.load(biases.ids + entry), x + tl.load(biases.values + entry), x)
    return x


@triton.jit
def adjust(x, row, columns, inside):
    penalties = row.penalties
    if row.mask.applies:
        x = tl.where(has_bit(row.mask, columns, inside), x, -INFINITY)
    if row.order == "biases_first":
        x = add_biases(x, columns, row.biases)
    if penalties.applies:
        counts = tl.load(penalties.counts + columns, mask=penalties.has_counts & inside, other=0)
        in_prompt = has_bit(penalties.prompt, columns, inside)
        x = penalise(x, in_prompt, add_drafts(counts, columns, penalties), penalties, row.order)
    if row.order == "biases_last":
        x = add_biases(x, columns, row.biases)
    return x


@triton.jit
def read_logits(row, columns, inside):
    """NaN becomes -inf."""
    if isinstance(row, tuple):
        x = adjust(tl.load(row.logits + columns, mask=inside, other=-INFINITY).to(tl.float32), row, columns, inside)
    else:
        x = tl.load(row + columns, mask=inside, other=-INFINITY).to(tl.float32)
    return tl.where(x == x, x, -INFINITY)


@triton.jit
def read_block(row, first, VOCAB: tl.constexpr):
    """Values with NaN as -inf, their columns, and their places."""
    columns = first + tl.arange(0, BLOCK)
    x = read_logits(row, columns, columns < VOCAB)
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
