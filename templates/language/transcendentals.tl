"""Maths that takes an argument reduction and a polynomial. Each docstring gives its error in float32."""

import math

import triton
import triton.language as tl

from .maths import LN_2, LOG2_E, _float32, _fma, _instruction, _polynomial, abs, log

# Least-squares fits: log2(erfc(1 + t)) up to t = 3, and (tanh(x) / x - 1) / x^2 in x^2 up to 0.4.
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
def erf(x):
    """3 ulp."""
    if x.dtype == tl.float64:
        return tl._erf_double(x)
    x = _float32(x, "erf")
    coefficients = _series(lambda n: (-1) ** n * 2 / math.sqrt(math.pi) / _factorial(n) / (2 * n + 1), 11)
    tail = _instruction("ex2.approx.ftz", _polynomial(tl.minimum(abs(x), 4.0) - 1, LOG_ERFC))
    return tl.where(abs(x) >= 1, _copysign(1 - tail, x), x * _polynomial(x * x, coefficients))
