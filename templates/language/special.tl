"""Rarer functions, which compute in float64. In float32 each is within 1 ulp, but for `lgamma` near its zeros."""

import math

import triton
import triton.language as tl

from .maths import _fma, _polynomial, abs, log, sqrt_rn
from .transcendentals import _copysign, _exp_double, _factorial, _log1p, _rint, _series

ROOT_PI = math.sqrt(math.pi)
# (1 + 2x) exp(x^2) erfc(x) in t = (x - 4) / (x + 4), interpolated at Chebyshev's nodes for all x from 0.
SCALED_ERFC = (
    9.655408225523027e-10, 1.5712153638342643e-09, -1.2544825403877473e-08, -1.635738398213717e-08,
    1.068344292674979e-07, 7.111912428013234e-08, -8.218020654813745e-07, 2.9805960553224094e-07,
    5.707239573693316e-06, -1.1225140354449629e-05, -2.4398117942079984e-05, 0.00015062311785162067,
    -0.00019925700412184812, -0.0007577737141838885, 0.005031970032548695, -0.01619773397992426,
    0.0371675155318432, -0.06633036582050367, 0.09373283499865172, -0.10103906603585294,
    0.0680970542546862, 0.015379652102610162, -0.1396211168405625, 1.2329951186255526,
)
# Of Stirling's series in 1 / x^2, from the Bernoulli numbers.
STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


def _through_float64(function):
    return lambda x: function(tl._float(x, "extra.libdevice").to(tl.float64)).to(x.dtype)


@triton.jit
def _exp_of_square(x, sign):
    """exp(sign x^2), with what rounding the square lost."""
    size = tl.minimum(abs(x), 30.0, tl.PropagateNan.ALL)
    return _exp_double(sign * size * size) * _fma(_fma(size, size, 0 - size * size), sign, 1)


@triton.jit
def _erfcx_of_size(size):
    t = tl.where(size < 2.0**60, (size - 4) / (size + 4), 1)
    return _polynomial(t, SCALED_ERFC) * 0.5 / (size + 0.5)


@triton.jit
def _erfcx_double(x):
    scaled = _erfcx_of_size(abs(x))
    return tl.where(x < 0, 2 * _exp_of_square(x, 1) - scaled, scaled)


@triton.jit
def _erfc_double(x):
    tail = _erfcx_of_size(abs(x)) * _exp_of_square(x, -1)
    return tl.where(x < 0, 2 - tail, tail)


@triton.jit
def _erf_double(x):
    coefficients: tl.constexpr = _series(lambda n: (-1) ** n * 2 / ROOT_PI / _factorial(n) / (2 * n + 1), 19)
    return tl.where(abs(x) >= 1, _copysign(1 - _erfc_double(abs(x)), x), x * _polynomial(x * x, coefficients))


@triton.jit
def _erfinv_double(y):
    """Halley's method, from the root of a quadratic in x^2 that is within 0.2 %."""
    size = abs(y)
    depth = -(_log1p(size) + _log1p(-size))
    middle = 2 / (math.pi * 0.147) - depth * 0.5
    x = sqrt_rn(depth / 0.147 / (sqrt_rn(middle * middle + depth / 0.147) + middle))
    x = tl.where(size < 2.0**-10, size * (ROOT_PI / 2), x)
    for _ in tl.static_range(3):
        excess = tl.where(size < 0.5, _erf_double(x) - size, (1 - size) - _erfc_double(x))
        step = excess * (ROOT_PI / 2) * _exp_of_square(x, 1)
        x -= step / (1 + x * step)
    return _copysign(tl.where(size == 1, math.inf, x), y)


@triton.jit
def _lgamma_double(x):
    """The error near its zeros is absolute: about 2^-47. Below 10 the argument moves up, and below 0 it is mirrored."""
    z = abs(x)
    factors = tl.full(x.shape, 1, tl.float64)
    for _ in tl.static_range(10):
        factors = tl.where(z < 10, factors * z, factors)
        z = tl.where(z < 10, z + 1, z)
    tail = _polynomial(1 / (z * z), STIRLING) / z + (math.log(2 * math.pi) / 2 - 0.5)
    result = (z - 0.5) * (log(z) - 1) + tail - log(factors)
    mirrored = math.log(math.pi) - log(abs(x)) - log(abs(tl.sin((x - _rint(x)) * math.pi))) - result
    result = tl.where((x == 1) | (x == 2), 0, tl.where(x < 0, mirrored, result))
    return tl.where((abs(x) == math.inf) | (x <= 0) & (x == _rint(x)), math.inf, result)


@triton.jit
def _cbrt_double(x):
    """One step of Newton's method repairs the error of the logarithm."""
    root = _exp_double(log(abs(x)) / 3)
    root -= (root - abs(x) / (root * root)) / 3
    return tl.where((x == 0) | (abs(x) == math.inf), x, _copysign(root, x))
