"""x to the power y, as 2^(y log2(x)). The product may be as large as 128, so float32 carries it in two parts."""

import math

import tilecast.language as tc
import triton
import triton.language as tl

from .maths import LN_2, _fma, _instruction, _polynomial, abs
from .transcendentals import _copysign, _exp2_double, _rint, _times_power_of_two

# With s = (m - 1) / (m + 1), log2(m) = FIRST s + THIRD s^3 + s^5 TAIL(s^2). The first two are sums of two floats.
FIRST = (2.885390043258667, 3.851926067000022e-08)
THIRD = (0.9617967009544373, -7.028461812552678e-09)
TAIL = (0.33251985907554626, 0.41206586360931396, 0.5770782232284546)
# (2^f - 1 - f ln(2)) / f^2, fitted up to a size of 0.53.
EXP2 = (1.2545816e-05, 1.5459307e-04, 1.3345099e-03, 9.61807e-03, 5.5503987e-02, 0.24022651)


@triton.jit
def _exact_product(a, b):
    return a * b, _fma(a, b, a * b * -1)


@triton.jit
def _exact_sum(larger, smaller):
    total = larger + smaller
    return total, smaller - (total - larger)


@triton.jit
def _log2_in_parts(x):
    """Of a finite x above 0, to 2^-33 of its size."""
    tiny = x < 2.0**-126
    bits = tl.where(tiny, x * 2.0**23, x).to(tl.int32, bitcast=True)
    exponent = (bits - 0x3F3504F3) >> 23  # The bits of sqrt(1/2).
    f = (bits - (exponent << 23)).to(tl.float32, bitcast=True) - 1
    reciprocal = _instruction("rcp.approx.ftz", f + 2)
    s = f * reciprocal
    s_low = reciprocal * _fma(s * -1, f, _fma(s, -2, f))
    square, square_low = _exact_product(s, s)
    cube, cube_low = _exact_product(square, s)
    first, first_low = _exact_product(s, FIRST[0])
    third, third_low = _exact_product(cube, THIRD[0])
    low = _fma(_fma(square_low, s, cube_low), THIRD[0], _fma(s, FIRST[1], first_low + third_low))
    low = _fma(_fma(s_low, square, s_low), FIRST[0], low)
    high, sum_low = _exact_sum(first, third)
    high, whole_low = _exact_sum((exponent - tl.where(tiny, 23, 0)).to(tl.float32), high)
    return high, _fma(cube, _fma(square, _polynomial(square, TAIL), THIRD[1]), low + sum_low + whole_low)


@triton.jit
def _with_sign(x, y, size):
    """From |x|^y."""
    size = tl.where((y == 0) | (abs(x) == 1) & (y == y) | (x == 1), 1, size)
    whole = _rint(y) == y
    odd = whole & (_rint(y * 0.5) != y * 0.5)
    undefined = (x < 0) & (x > -math.inf) & ~whole
    return tl.where(undefined, math.nan, tl.where(odd, _copysign(size, x), size))


@triton.jit
def _mend_if_special(x, y, logarithm, power):
    """Of one element, so that a positive x with a result in range pays nothing for the other cases."""
    if (x > 0) & (x < math.inf) & (abs(y * logarithm) < 160):
        return power
    product = y * tl.where(x == 0, -math.inf, tl.where(abs(x) < math.inf, logarithm, abs(x)))
    return _with_sign(x, y, tl.where(abs(product) < 160, power, tl.where(product < 0, 0, product * math.inf)))


@triton.jit
def _pow_single(x, y):
    high, low = _log2_in_parts(abs(x))
    product, product_low = _exact_product(y, high)
    whole = _rint(product)
    fraction, fraction_low = _exact_sum(product - whole, _fma(y, low, product_low))
    # The first two terms keep what their rounding loses, so that only the last sum rounds much.
    head = _fma(fraction, LN_2, 1)
    head_low = _fma(fraction_low * LN_2, head, _fma(fraction, LN_2, 1 - head))
    tail = _fma(fraction * fraction, _polynomial(fraction, EXP2), head_low)
    power = _times_power_of_two(head + tail, whole.to(tl.int32))
    return tl.map_elementwise(_mend_if_special, x, y, high, power)


@triton.jit
def _pow(x, y):
    """1 ulp. In float64 the error is that of y log2(x), so up to 2^10 ulp."""
    dtype: tl.constexpr = tl.float64 if (x * y).dtype == tl.float64 else tl.float32
    if tc.is_constexpr(y) and tl.constexpr(y) in (1, 2, -1):
        x = x.to(dtype)
        return x * x if y == 2 else x if y == 1 else tl.div_rn(tl.full([], 1, dtype), x)
    # An integer may have more bits than a float32.
    is_narrow: tl.constexpr = y.dtype.is_floating() or (tc.is_constexpr(y) and -(2**24) <= tl.constexpr(y) <= 2**24)
    x, y = [each.to(dtype if is_narrow else tl.float64) for each in (x, y)]
    if x.dtype == tl.float32:
        return _pow_single(x, y)
    return _with_sign(x, y, _exp2_double(y * tl.log2(abs(x)))).to(dtype)
