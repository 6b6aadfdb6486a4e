"""Sines, cosines and arctangents. Each docstring gives its error in float32."""

import math

import triton
import triton.language as tl

from .maths import _float32, _fma, _polynomial, abs
from .transcendentals import _copysign, _factorial, _rint, _series

# pi / 2 as a sum of three floats, and the size up to which that reduces an argument well.
HALF_PI_32, LIMIT_32 = (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15), 2.0**16
HALF_PI_64, LIMIT_64 = (1.5707963267948966, 6.123233995736766e-17, -1.497384905065873e-33), 2.0**30
# 2 / pi, 26 bits at a time, so that each piece times a float32, or half of a float64, is exact in float64.
TWO_OVER_PI = (
    0x28BE60D, 0x2E4E441, 0x14A7F09, 0x357D1F5, 0x0D37703, 0x1B62959, 0x24F10E4, 0x041FE51, 0x18EAF7A, 0x3BC561B,
    0x1C91B8E, 0x2424DD2, 0x3801924, 0x2EEA09D, 0x064873F, 0x21DEB1C, 0x2C4A69C, 0x3EE8823, 0x17D4BAE, 0x34484E9,
    0x271C09A, 0x345F7E4, 0x04E6475, 0x2398353, 0x0E7D272, 0x045F8BB, 0x37E4A0E, 0x31FF897, 0x3FF7816, 0x180FEF2,
    0x3C462D6, 0x20A6D1F, 0x1B4D9FB, 0x0F27CB0, 0x26DD3D1, 0x23F669E, 0x17FA8B5, 0x3527BAC, 0x1FAF97C, 0x17B3D07,
    0x0E7DE29, 0x1292EA6, 0x2FED7EC, 0x11F8D5D, 0x021580C, 0x3046FC7,
)
# A least-squares fit of (atan(x) / x - 1) / x^2 in x^2, up to 1.
ARCTANGENT = (
    -0.00244703022,
    0.01375028,
    -0.036270167,
    0.0628436024,
    -0.0867317051,
    0.110379942,
    -0.142791109,
    0.19999766,
    -0.33333332,
)


@triton.jit
def _add_quarters(count, rest, turns):
    """Whole turns drop out. Taking whole quarters off as they come keeps the low bits of a small rest."""
    quarters = (turns - _rint(turns)) * 4
    total = rest + quarters
    lost = (rest - (total - (total - rest))) + (quarters - (total - rest))
    return count + _rint(total).to(tl.int32), total - _rint(total), lost


@triton.jit
def _reduce_huge_32(x):
    count, rest = 0, tl.zeros([], tl.float64)
    for index, piece in enumerate(TWO_OVER_PI[:8]):
        count, rest, _lost = _add_quarters(count, rest, x.to(tl.float64) * (piece * 2.0 ** (-26 * (index + 1) - 2)))
    return count, (rest * (math.pi / 2)).to(tl.float32)


@triton.jit
def _reduce_huge_64(x):
    upper = (x.to(tl.int64, bitcast=True) & -(1 << 27)).to(tl.float64, bitcast=True)
    halves = [upper * 0.25, (x - upper) * 0.25]
    count, rest, low = 0, tl.zeros([], tl.float64), tl.zeros([], tl.float64)
    for step in tl.range(len(TWO_OVER_PI), loop_unroll_factor=1):
        piece = 0
        for index, bits in enumerate(TWO_OVER_PI):
            piece = tl.where(step == index, bits, piece)
        halves = [half * 2.0**-26 for half in halves]
        for half in halves:
            count, rest, lost = _add_quarters(count, rest, half * piece)
            low += lost
    return count, _fma(rest, HALF_PI_64[0], _fma(rest, HALF_PI_64[1], low * HALF_PI_64[0]))


@triton.jit
def _mend_if_huge(x, count, rest):
    """Of one element, so that only a thread that holds such an argument pays for it."""
    if abs(x) > (LIMIT_64 if x.dtype == tl.float64 else LIMIT_32):
        count, rest = (_reduce_huge_64 if x.dtype == tl.float64 else _reduce_huge_32)(x)
    return count, rest


@triton.jit
def _quarter_turns(x, name):
    """x as a count of quarter turns and a rest within about pi / 4."""
    rest = x = tl.to_tensor(x) if x.dtype == tl.float64 else _float32(x, name)
    count = _rint(x * (2 / math.pi))
    for part in HALF_PI_64 if x.dtype == tl.float64 else HALF_PI_32:
        rest = _fma(count, -part, rest)
    return tl.map_elementwise(_mend_if_huge, x, count.to(tl.int32), rest)


@triton.jit
def _sine_after(quarters, rest):
    terms: tl.constexpr = 8 if rest.dtype == tl.float64 else 4
    square = rest * rest
    odd = _polynomial(square, _series(lambda n: -((-1) ** n) / _factorial(2 * n + 3), terms))
    cosine = _polynomial(square, _series(lambda n: (-1) ** n / _factorial(2 * n), terms + 2))
    return tl.where(quarters & 1, cosine, _fma(rest * square, odd, rest)) * tl.where(quarters & 2, -1.0, 1.0)


@triton.jit
def sin(x):
    """2 ulp."""
    return tl.where(x == 0, x, _sine_after(*_quarter_turns(x, "sin")))


@triton.jit
def cos(x):
    """2 ulp."""
    quarters, rest = _quarter_turns(x, "cos")
    return _sine_after(quarters + 1, rest)


@triton.jit
def _arctangent(ratio):
    """From 0 to 1. In float64, atan(r) = pi / 4 + atan((r - 1) / (r + 1)) shortens the series."""
    if ratio.dtype == tl.float32:
        return _fma(ratio * ratio * ratio, _polynomial(ratio * ratio, ARCTANGENT), ratio)
    large = ratio > 0.42
    small = tl.where(large, (ratio - 1) / (ratio + 1), ratio)
    tail = _polynomial(small * small, _series(lambda n: -((-1) ** n) / (2 * n + 3), 20))
    angle = _fma(small * small * small, tail, small)
    return tl.where(large, angle + math.pi / 4, angle)


@triton.jit
def _atan2(y, x):
    """4 ulp."""
    if (x * y).dtype == tl.float64:
        y, x = [tl.full(each.shape, each, tl.float64) for each in (y, x)]
    else:
        y, x = _float32(y, "atan2"), _float32(x, "atan2")
    steep = abs(y) > abs(x)
    ratio = tl.div_rn(tl.where(steep, abs(x), abs(y)), tl.where(steep, abs(y), abs(x)))
    angle = _arctangent(tl.where(abs(x) == abs(y), tl.where(x == 0, 0.0, 1.0), ratio))
    angle = tl.where(steep, math.pi / 2 - angle, angle)
    is_left = x.to(tl.get_int_dtype(x.dtype.primitive_bitwidth, True), bitcast=True) < 0
    return _copysign(tl.where(is_left, math.pi - angle, angle), y)
