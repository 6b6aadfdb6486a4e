"""`torch._inductor.runtime.triton_helpers`: what the kernels of `torch.compile` call. A NaN wins every comparison."""

import triton
import triton.language as tl
from triton import next_power_of_2 as constexpr_next_power_of_2
from triton.language import math
from triton.language.extra import libdevice


def if_mask(mask, val):
    return None if mask is None else val


def promote_to_tensor(x):
    return tl.to_tensor(x) + tl.zeros([1], tl.int1)


def is_floating(x):
    return x.dtype.is_floating()


def device_assert_then(cond, msg, r):
    tl.device_assert(cond, msg)
    return r


def _rounds_up(a, b):
    """Whether a quotient that is rounded toward zero lies above the true one."""
    return (a % b != 0) & ((a < 0) ^ (b < 0))


@triton.jit
def div_floor_integer(a, b):
    a = tl.to_tensor(a)
    return tl.where(_rounds_up(a, b), a // b - 1, a // b)


@triton.jit
def remainder_integer(a, b):
    a = tl.to_tensor(a)
    return tl.where(_rounds_up(a, b), a % b + b, a % b)


def minimum(a, b):
    return tl.where((a < b) | (a != a), a, b)


def maximum(a, b):
    return tl.where((a > b) | (a != a), a, b)


def _first_of(wins, a_value, a_index, b_value, b_index):
    tie = (a_value == b_value) | (a_value != a_value) & (b_value != b_value)
    takes_a = tl.where(tie, a_index < b_index, wins | (a_value != a_value))
    return tl.where(takes_a, a_value, b_value), tl.where(takes_a, a_index, b_index)


def minimum_with_index(a_value, a_index, b_value, b_index):
    return _first_of(a_value < b_value, a_value, a_index, b_value, b_index)


def maximum_with_index(a_value, a_index, b_value, b_index):
    return _first_of(a_value > b_value, a_value, a_index, b_value, b_index)


def min2(a, dim):
    return tl.reduce(a, dim, minimum)


def max2(a, dim):
    return tl.reduce(a, dim, maximum)


def min_with_index(value, index, dim):
    return tl.reduce((value, index), dim, minimum_with_index)


def max_with_index(value, index, dim):
    return tl.reduce((value, index), dim, maximum_with_index)


def prod(input, axis):
    return tl.reduce(input, axis, lambda a, b: a * b)


def any(a, dim):
    return tl.reduce_or(a, dim)


def exp(x, use_fast_math):
    return (tl.exp if use_fast_math else libdevice.exp)(x)


def _rescaling(old_max, new_max, use_fast_math):
    return tl.where(new_max == float("-inf"), 1.0, exp(old_max - new_max, use_fast_math))


def online_softmax_reduce(lhs_max, lhs_sum, dim, use_fast_math):
    peak = max2(lhs_max, dim)
    return peak, tl.sum(lhs_sum * _rescaling(lhs_max, tl.expand_dims(peak, dim), use_fast_math), dim)


def online_softmax_combine(lhs_max, lhs_sum, rhs_max, use_fast_math):
    peak = maximum(lhs_max, rhs_max)
    return peak, lhs_sum * _rescaling(lhs_max, peak, use_fast_math) + _rescaling(rhs_max, peak, use_fast_math)


@triton.jit
def welford_reduce(value, mean, m2, weight, first_iteration):
    """One more value for a running mean, a sum of squared deviations and a count."""
    if first_iteration:
        return value, tl.zeros_like(m2), tl.zeros_like(weight) + 1
    moved = mean + (value - mean) / (weight + 1)
    return moved, m2 + (value - mean) * (value - moved), weight + 1


def welford_combine(mean_1, m2_1, weight_1, mean_2, m2_2, weight_2):
    weight = weight_1 + weight_2
    share = tl.where(weight == 0, 0.0, weight_2 / weight)
    gap = mean_2 - mean_1
    return mean_1 + gap * share, m2_1 + m2_2 + gap * gap * weight_1 * share, weight


def welford(mean, m2, weight, dim):
    return tl.reduce((mean, m2, weight), dim, welford_combine)


def randint64(seed, offset, low, high):
    words = tl.randint4x(seed, offset)
    bits = words[1].to(tl.uint64) << 32 | words[0].to(tl.uint64)
    return low + (bits % (high - low).to(tl.uint64)).to(tl.int64)


def frexp(x):
    exponent = tl.where(x == 0, 0, libdevice.ilogb(x) + 1)
    return libdevice.ldexp(x, -exponent), exponent


def select_one(x, mask, dim, keep_dims=False):
    bits = x.to(tl.get_int_dtype(x.dtype.primitive_bitwidth, False), bitcast=True)
    return tl.reduce_or(tl.where(mask, bits, tl.zeros_like(bits)), dim, keep_dims).to(x.dtype, bitcast=True)
