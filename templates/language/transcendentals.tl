"""Maths that takes an argument reduction and a polynomial. Each docstring gives its error in float32."""

import math

import triton
import triton.language as tl

from .maths import LN_2, LOG2_E, _float32, _fma, _instruction, _polynomial, abs, log

# 2 / pi, 29 bits at a time, so that each piece times a float32 is exact in float64.
TWO_OVER_PI = (0x145F306D, 0x19391054, 0x14FE13AB, 0x1D1F534D, 0x1B81B6C5, 0x05664F10, 0x1C820FF2)
# Least-squares fits: log2(erfc(1 + t)) up to t = 3, and (f(x) / x - 1) / x^2 in x^2, to 0.4 for tanh and 1 for atan.
TANH = (-0.0060536985, 0.020968188, -0.0538449893, 0.133327328, -0.333333286)
LOG_ERFC = (
    -2.82561532e-5,
    4.01984676e-4,
    -2.87294087e-3,
    0.0144681223,
    -0.0599527625,
    -1.21634833,
    -3.80722523,
    -2.6684167,
)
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


def _factorial(n):
    return n * _factorial(n - 1) if n else 1


def _series(term, count):
    """Coefficients for `_polynomial`, from the term of each power."""
    return [term(power) for power in reversed(range(count))]


@triton.jit
def _rint(x):
    return tl._intrinsic("llvm.rint", x)


@triton.jit
def _copysign(size, sign):
    return tl._intrinsic("llvm.copysign", size, sign)


@triton.jit
def _times_power_of_two(x, exponent):
    """In two steps, so that the result may be subnormal. The exponent is at most twice the largest normal one."""
    wide: tl.constexpr = x.dtype == tl.float64
    for part in (exponent >> 1, exponent - (exponent >> 1)):
        bits = (part + 1023).to(tl.int64) << 52 if wide else (part + 127) << 23
        x *= bits.to(x.dtype, bitcast=True)
    return x


@triton.jit
def _exp2_double(x, low=0):
    """2^(x + low) for a small `low`."""
    whole = _rint(tl.clamp(x, -1100.0, 1100.0))
    fraction = tl.where(abs(x) < 1100, x - whole + low, 0)
    power = _polynomial(fraction, _series(lambda n: LN_2**n / _factorial(n), 14))
    return tl.where(x == x, _times_power_of_two(power, whole.to(tl.int32)), x)


@triton.jit
def _exp_double(x):
    log2_e_rest: tl.constexpr = 2.0355273740931033e-17
    return _exp2_double(x * LOG2_E, _fma(x, LOG2_E, 0 - x * LOG2_E) + x * log2_e_rest)


@triton.jit
def _exp_accurate(x):
    """3 ulp for any x: the product with log2(e) is carried in two parts."""
    if x.dtype == tl.float64:
        return _exp_double(x)
    leading: tl.constexpr = 1.4426950216293335
    bounded = tl.clamp(x, -110.0, 110.0, tl.PropagateNan.ALL)
    whole = _rint(bounded * leading)
    fraction = _fma(bounded, LOG2_E - leading, _fma(bounded, leading, -whole))
    return _times_power_of_two(_instruction("ex2.approx.ftz", fraction), whole.to(tl.int32))


@triton.jit
def _expm1(x):
    """4 ulp."""
    terms: tl.constexpr = 18 if x.dtype == tl.float64 else 10
    near_zero = _fma(x * x, _polynomial(x, _series(lambda n: 1 / _factorial(n + 2), terms)), x)
    return tl.where(abs(x) < 1, near_zero, _exp_accurate(x) - 1)


@triton.jit
def _log1p(x):
    """3 ulp. The second term restores what rounding 1 + x lost."""
    rounded = 1 + x
    return tl.where((rounded > 0) & (x < 2.0**60), log(rounded) + (x - (rounded - 1)) / rounded, log(rounded))


@triton.jit
def _tanh(x):
    """5 ulp."""
    if x.dtype == tl.float64:
        grown = _expm1(2 * tl.minimum(abs(x), 20.0, tl.PropagateNan.ALL))
        return _copysign(grown / (grown + 2), x)
    square = _float32(x, "extra.libdevice.tanh") * x
    far = _fma(_instruction("rcp.approx.ftz", tl.exp2(abs(x) * (2 * LOG2_E)) + 1), -2, 1)
    return tl.where(square < 0.4, _fma(x * square, _polynomial(square, TANH), x), _copysign(far, x))


@triton.jit
def _quarter_turns(x):
    """x as a count of quarter turns and a rest within pi / 4, for any float32: whole turns drop out of each piece."""
    wide = x.to(tl.float64)
    count, rest = 0, 0
    for index, piece in enumerate(TWO_OVER_PI):
        turns = wide * (piece * 2.0 ** (-29 * (index + 1) - 2))
        rest += (turns - _rint(turns)) * 4
        # Taking whole quarters off as they come keeps the low bits of a small rest.
        count += _rint(rest).to(tl.int32)
        rest -= _rint(rest)
    return count, (rest * (math.pi / 2)).to(tl.float32)


@triton.jit
def _sine_after(quarters, rest):
    square = rest * rest
    sine = _fma(rest * square, _polynomial(square, _series(lambda n: -((-1) ** n) / _factorial(2 * n + 3), 4)), rest)
    cosine = _polynomial(square, _series(lambda n: (-1) ** n / _factorial(2 * n), 6))
    return tl.where(quarters & 1, cosine, sine) * tl.where(quarters & 2, -1.0, 1.0)


@triton.jit
def sin(x):
    """2 ulp."""
    return _sine_after(*_quarter_turns(_float32(x, "sin")))


@triton.jit
def cos(x):
    """2 ulp."""
    quarters, rest = _quarter_turns(_float32(x, "cos"))
    return _sine_after(quarters + 1, rest)


@triton.jit
def erf(x):
    """3 ulp."""
    x = _float32(x, "erf")
    coefficients = _series(lambda n: (-1) ** n * 2 / math.sqrt(math.pi) / _factorial(n) / (2 * n + 1), 11)
    tail = _instruction("ex2.approx.ftz", _polynomial(tl.minimum(abs(x), 4.0) - 1, LOG_ERFC))
    return tl.where(abs(x) >= 1, _copysign(1 - tail, x), x * _polynomial(x * x, coefficients))


@triton.jit
def _atan2(y, x):
    """4 ulp."""
    y = _float32(y, "atan2")
    x = _float32(x, "atan2")
    steep = abs(y) > abs(x)
    ratio = tl.div_rn(tl.where(steep, abs(x), abs(y)), tl.where(steep, abs(y), abs(x)))
    ratio = tl.where(abs(x) == abs(y), tl.where(x == 0, 0.0, 1.0), ratio)
    angle = _fma(ratio * ratio * ratio, _polynomial(ratio * ratio, ARCTANGENT), ratio)
    angle = tl.where(steep, math.pi / 2 - angle, angle)
    return _copysign(tl.where(x.to(tl.int32, bitcast=True) < 0, math.pi - angle, angle), y)


@triton.jit
def _pow(x, y):
    """1 ulp, through float64. In float64 itself the error is that of y log2(x), so up to 2^10 ulp."""
    dtype: tl.constexpr = tl.float64 if (x * y).dtype == tl.float64 else tl.float32
    x = x.to(tl.float64)
    y = y.to(tl.float64)
    size = tl.where((y == 0) | (abs(x) == 1) & (y == y) | (x == 1), 1, _exp2_double(y * tl.log2(abs(x))))
    whole = _rint(y) == y
    odd = whole & (_rint(y * 0.5) != y * 0.5)
    undefined = (x < 0) & (x > -math.inf) & ~whole
    return tl.where(undefined, math.nan, tl.where(odd, _copysign(size, x), size)).to(dtype)
