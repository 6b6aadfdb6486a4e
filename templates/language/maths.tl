"""Elementwise maths, over the GPU's approximate `ex2`, `lg2` and `rcp`. Each docstring gives its error in float32."""

import math

import triton
import triton.language as tl

LOG2_E = 1 / math.log(2)
LN_2 = math.log(2)
# (ln(1 + f) - f) / f^2, fitted for the least relative error of the logarithm.
LOG_TAIL = (0.0870043784, -0.142674923, 0.149147689, -0.165775836, 0.199630633, -0.250013381, 0.333339095, -0.5)


@triton.jit
def _float32(x, name):
    x = tl.to_tensor(x)
    tl.static_assert(x.dtype == tl.float32, f"tl.{name} needs float32, not {x.dtype}; cast with .to(tl.float32)")
    return x


@triton.jit
def _float(x, name):
    x = tl.to_tensor(x)
    tl.static_assert(x.dtype.is_standard_floating(), f"tl.{name} needs a float, not {x.dtype}")
    return x


@triton.jit
def _instruction(name, x):
    return tl.inline_asm_elementwise(f"{name}.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)


@triton.jit
def _polynomial(x, coefficients):
    """`coefficients` fall from the highest power."""
    total = tl.full(x.shape, coefficients[0], x.dtype)
    for coefficient in coefficients[1:]:
        total = _fma(total, x, coefficient)
    return total


@triton.jit
def abs(x):
    x = tl.to_tensor(x)
    if x.dtype.is_fp8():
        return (x.to(tl.uint8, bitcast=True) & 0x7F).to(x.dtype, bitcast=True)
    if x.dtype.is_floating():
        return tl._intrinsic("llvm.fabs", x)
    return tl._intrinsic("llvm.abs", x) if x.dtype.is_int_signed() else x


@triton.jit
def _fma(x, y, z):
    """A literal takes the tiles' type, so a float64 coefficient keeps all its bits."""
    dtype: tl.constexpr = (x * y + z).dtype
    return tl._intrinsic("llvm.fma", *[_float(tl.full(term.shape, term, dtype), "fma") for term in (x, y, z)])


@triton.jit
def fma(x, y, z):
    return _fma(tl.to_tensor(x), tl.to_tensor(y), tl.to_tensor(z))


@triton.jit
def floor(x):
    return tl._intrinsic("llvm.floor", _float(x, "floor"))


@triton.jit
def ceil(x):
    return tl._intrinsic("llvm.ceil", _float(x, "ceil"))


@triton.jit
def clamp(x, min, max, propagate_nan=False):
    return tl.minimum(tl.maximum(x, min, propagate_nan), max, propagate_nan)


@triton.jit
def umulhi(x, y):
    x = tl.to_tensor(x)
    y = tl.to_tensor(y)
    bits: tl.constexpr = (x * y).dtype.int_bitwidth
    tl.static_assert(bits >= 32, "tl.umulhi needs integers of 32 or 64 bits")
    dtype: tl.constexpr = (x * y).dtype
    constraints: tl.constexpr = "=r,r,r" if bits == 32 else "=l,l,l"
    return tl.inline_asm_elementwise(
        f"mul.hi.u{bits} $0, $1, $2;", constraints, [x.to(dtype), y.to(dtype)], dtype, True, 1
    )


@triton.jit
def fdiv(x, y, ieee_rounding=False, approx=False):
    """`approx` only allows an error that `/` does not make."""
    tl.static_assert(not (approx and ieee_rounding), "tl.fdiv takes approx or ieee_rounding, but not both")
    x = tl.to_tensor(x)
    y = tl.to_tensor(y)
    return div_rn(x, y) if ieee_rounding else x / y


@triton.jit
def div_rn(x, y):
    """Exact."""
    if (x / y).dtype == tl.float64:
        return x / y
    operands = [x.to(tl.float32), y.to(tl.float32)]
    return tl.inline_asm_elementwise("div.rn.f32 $0, $1, $2;", "=f,f,f", operands, tl.float32, True, 1)


@triton.jit
def sqrt_rn(x):
    """Exact."""
    x = tl.to_tensor(x)
    return tl._intrinsic("llvm.sqrt", x) if x.dtype == tl.float64 else _instruction("sqrt.rn", _float32(x, "sqrt_rn"))


@triton.jit
def sqrt(x):
    """2 ulp; a subnormal counts as zero."""
    x = tl.to_tensor(x)
    return sqrt_rn(x) if x.dtype == tl.float64 else _instruction("sqrt.approx.ftz", _float32(x, "sqrt"))


@triton.jit
def rsqrt(x):
    """2 ulp; a subnormal counts as zero."""
    x = tl.to_tensor(x)
    return 1 / sqrt_rn(x) if x.dtype == tl.float64 else _instruction("rsqrt.approx.ftz", _float32(x, "rsqrt"))


@triton.jit
def exp2(x):
    """2 ulp; a subnormal result is zero."""
    if x.dtype == tl.float64:
        return tl._exp2_double(x)
    return _instruction("ex2.approx.ftz", _float32(x, "exp2"))


@triton.jit
def exp(x):
    """2 + 1.2 |x| ulp."""
    if x.dtype == tl.float64:
        return tl._exp_double(x)
    return _instruction("ex2.approx", _float32(x, "exp") * LOG2_E)


@triton.jit
def sigmoid(x):
    """5 + 1.2 |x| ulp. The quarters keep the reciprocal of a large power from being flushed to zero."""
    if x.dtype == tl.float64:
        return 1 / (1 + exp(-x))
    return 0.25 * _instruction("rcp.approx.ftz", _fma(exp2(_float32(x, "sigmoid") * -LOG2_E), 0.25, 0.25))


@triton.jit
def _quotient_factors(x, y):
    """Two numbers whose product is x / y, as `div.full` has them, so that a sum can take the product unrounded."""
    scale = tl.where(abs(y) > 2.0**126, 0.25, tl.where(abs(y) < 2.0**-126, 2.0**24, 1.0))
    return x * scale, _instruction("rcp.approx.ftz", y * scale)


@triton.jit
def _log_of_one_plus(f):
    """For 1 + f from sqrt(1/2) to sqrt(2)."""
    if f.dtype == tl.float32:
        return _fma(f * _polynomial(f, LOG_TAIL), f, f)
    # 2 atanh(s) = f - s (f - s^2 P(s^2)), with s = f / (2 + f).
    s = f / (2 + f)
    return _fma(-s, _fma(-(s * s), _polynomial(s * s, [2 / odd for odd in range(23, 1, -2)]), f), f)


@triton.jit
def _logarithm(x, combine):
    """Splits x into 2^exponent * m with m near 1, and gives `combine(exponent, ln(m))`."""
    wide: tl.constexpr = x.dtype == tl.float64
    fraction: tl.constexpr = x.dtype.fp_mantissa_width
    tiny = x < 2.0 ** (-1022 if wide else -126)
    bits = tl.where(tiny, x * 2.0**fraction, x).to(tl.int64 if wide else tl.int32, bitcast=True)
    root_half_bits: tl.constexpr = 0x3FE6A09E667F3BCD if wide else 0x3F3504F3
    exponent = (bits - root_half_bits) >> fraction
    f = (bits - (exponent << fraction)).to(x.dtype, bitcast=True) - 1
    ordinary = combine((exponent - tl.where(tiny, fraction, 0)).to(x.dtype), _log_of_one_plus(f))
    limit = tl.where(x == 0, -math.inf, tl.where(x > 0, x, math.nan))
    return tl.where((x > 0) & (x < math.inf), ordinary, limit)


@triton.jit
def log(x):
    """2 ulp."""
    x = tl.to_tensor(x) if x.dtype == tl.float64 else _float32(x, "log")
    return _logarithm(x, lambda exponent, rest: _fma(exponent, LN_2, rest))


@triton.jit
def log2(x):
    """2 ulp, and exact at powers of two."""
    x = tl.to_tensor(x) if x.dtype == tl.float64 else _float32(x, "log2")
    return _logarithm(x, lambda exponent, rest: _fma(rest, LOG2_E, exponent))
