"""A row's filters, read from optional tensors and brought to one form."""

from collections import namedtuple

import triton
import triton.language as tl

from lib.floats import INFINITY, LARGEST, LN_2

GREEDY_BELOW = 1e-6
ROOT_OF_HALF_BITS = 0x3FE6A09E667F3BCD
FLOAT64_FRACTION_BITS = 52

# Top-k is on if k > 0, top-p if p < 1, and min-p if min_p > 0. NaN thus turns a filter off.
Filters = namedtuple("Filters", ["k", "p", "min_p", "temperature"])


@triton.jit
def load_or(tensor, index, default):
    """The default stands in for an absent tensor or a negative index."""
    value = default
    if tensor is not None:
        value = tl.load(tensor + index, mask=index >= 0, other=default)
    return value


@triton.jit
def read_filters(k, p, min_p, index, VOCAB: tl.constexpr):
    count = load_or(k, index, 0)
    return Filters(
        tl.where((count > 0) & (count < VOCAB), count, 0),
        load_or(p, index, 1.0),
        load_or(min_p, index, 0.0),
        tl.full([], 1, tl.float32),
    )


@triton.jit
def any_filter(filters):
    return (filters.k != 0) | (filters.p < 1) | (filters.min_p > 0)


@triton.jit
def rounded_log(x):
    """ln(x) for x > 0, computed in float64 so that the float32 result is the nearest one, as a host's logf gives."""
    bits = x.to(tl.float64).to(tl.int64, bitcast=True)
    # x = near_one * 2^exponent, with near_one from sqrt(1/2) to sqrt(2): 12 is 0.75 * 2^4.
    exponent = (bits - ROOT_OF_HALF_BITS) >> FLOAT64_FRACTION_BITS
    near_one = (bits - (exponent << FLOAT64_FRACTION_BITS)).to(tl.float64, bitcast=True)
    ratio = (near_one - 1) / (near_one + 1)
    series = tl.zeros_like(ratio)
    for term in tl.static_range(17, 0, -2):  # ln = 2 * atanh(ratio)
        series = series * (ratio * ratio) + 2 / term
    return (ratio * series + exponent.to(tl.float64) * LN_2).to(tl.float32)


@triton.jit
def least_allowed(filters, top):
    """The least logit that min-p keeps. It is never -inf."""
    least = tl.full([], -LARGEST, tl.float32)
    if filters.min_p > 0:
        least = tl.maximum(top + filters.temperature * rounded_log(tl.minimum(filters.min_p, 1.0)), least)
    return least
