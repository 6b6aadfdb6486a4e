"""`triton.language.extra.libdevice`: the names that kernels commonly use, without NVIDIA's library."""

import math

import triton
import triton.language as tl
from triton.language import _atan2 as atan2
from triton.language import _copysign as copysign
from triton.language import _exp_accurate as exp
from triton.language import _expm1 as expm1
from triton.language import _instruction
from triton.language import _log1p as log1p
from triton.language import _pow as pow
from triton.language import _rint as nearbyint
from triton.language import _rint as rint
from triton.language import _tanh as tanh
from triton.language import abs, ceil, cos, div_rn, erf, exp2, floor, fma, log, log2, rsqrt, sin, sqrt, sqrt_rn
from triton.language import fma as fma_rn
from triton.language import maximum as max
from triton.language import minimum as min

erfc = tl._through_float64(tl._erfc_double)
erfcx = tl._through_float64(tl._erfcx_double)
erfinv = tl._through_float64(tl._erfinv_double)
lgamma = tl._through_float64(tl._lgamma_double)
cbrt = tl._through_float64(tl._cbrt_double)


def exp10(x):
    return pow(10.0, x)


def log10(x):
    return log(x) * (1 / math.log(10))


def tan(x):
    return sin(x) / cos(x)


def atan(x):
    return atan2(x, 1.0)


def asin(x):
    return atan2(x, sqrt_rn(fma(-x, x, 1)))


def acos(x):
    return atan2(sqrt_rn(fma(-x, x, 1)), x)


def sinh(x):
    half = exp(abs(x) * 0.5)
    return copysign(tl.where(abs(x) < 20, (expm1(abs(x)) - expm1(-abs(x))) * 0.5, half * 0.5 * half), x)


def cosh(x):
    half = exp(abs(x) * 0.5)
    return half * 0.5 * half + exp(-abs(x)) * 0.5


def asinh(x):
    near = log1p(abs(x) + x * x / (1 + sqrt_rn(fma(x, x, 1))))
    return copysign(tl.where(abs(x) < 2.0**30, near, log(abs(x)) + math.log(2)), x)


def acosh(x):
    near = log1p((x - 1) + sqrt_rn((x - 1) * (x + 1)))
    return tl.where(x < 1, math.nan, tl.where(x < 2.0**30, near, log(x) + math.log(2)))


def atanh(x):
    return copysign(0.5 * log1p(div_rn(2 * abs(x), 1 - abs(x))), x)


def hypot(x, y):
    larger = max(abs(x), abs(y), tl.PropagateNan.ALL)
    ratio = div_rn(min(abs(x), abs(y)), larger)
    return tl.where(isinf(x) | isinf(y), math.inf, tl.where(larger == 0, 0, larger * sqrt_rn(fma(ratio, ratio, 1))))


def _bits(x):
    return x.to(tl.get_int_dtype(x.dtype.primitive_bitwidth, True), bitcast=True)


def _bias(x):
    return 1023 if x.dtype == tl.float64 else 127


def nextafter(x, y):
    """Floats of one sign order as their bits do."""
    x, y = tl.broadcast(x, y.to(x.dtype))
    away = (_bits(tl.where(x == 0, copysign(x, y), x)) + 1).to(x.dtype, bitcast=True)
    toward = (_bits(x) - 1).to(x.dtype, bitcast=True)
    moved = tl.where((x == 0) | ((x < y) == (x > 0)), away, toward)
    return tl.where(isnan(x) | isnan(y), x + y, tl.where(x == y, y, moved))


def ilogb(x):
    tiny = abs(x) < 2.0 ** (1 - _bias(x))
    field = _bits(abs(tl.where(tiny, x * 2.0**60, x))) >> x.dtype.fp_mantissa_width
    exponent = field.to(tl.int32) - tl.where(tiny, _bias(x) + 60, _bias(x))
    return tl.where((x == 0) | isnan(x), -(2**31), tl.where(isinf(x), 2**31 - 1, exponent))


def ldexp(x, n):
    """In three steps, each a normal power of two. The least goes first, so that only the last one can round."""
    most = _bias(x) - 1
    rest = min(max(n, -3 * most), 3 * most).to(tl.int32)
    last = min(max(rest, -most), most)
    second = min(max(rest - last, -most), most)
    for step in (rest - last - second, second, last):
        x = x * ((step + _bias(x)).to(_bits(x).dtype) << x.dtype.fp_mantissa_width).to(x.dtype, bitcast=True)
    return x


scalbn = ldexp


def fmod(x, y):
    return tl.to_tensor(x) % tl.to_tensor(y)


def trunc(x):
    return tl._intrinsic("llvm.trunc", x)


def round(x):
    """Halves go away from zero."""
    return copysign(abs(trunc(x)) + (abs(x - trunc(x)) >= 0.5), x)


def llrint(x):
    return rint(x).to(tl.int64)


def llround(x):
    return round(x).to(tl.int64)


def float2int_rn(x):
    return rint(x).to(tl.int32)


def float2int_rz(x):
    return x.to(tl.int32)


def isnan(x):
    return x != x


def isinf(x):
    return abs(x) == math.inf


def finitef(x):
    return abs(x) < math.inf


isfinited = finitef


def signbit(x):
    return (copysign(tl.zeros_like(x) + 1, x) < 0).to(tl.int32)


def saturatef(x):
    return tl.clamp(x, 0.0, 1.0)


def float_as_int(x):
    return x.to(tl.int32, bitcast=True)


def float_as_uint(x):
    return x.to(tl.uint32, bitcast=True)


def int_as_float(x):
    return x.to(tl.float32, bitcast=True)


uint_as_float = int_as_float


def popc(x):
    return tl._intrinsic("llvm.ctpop", x).to(tl.int32)


def clz(x):
    return tl._intrinsic("llvm.ctlz", x).to(tl.int32)


def ffs(x):
    return tl.where(x == 0, 0, tl._intrinsic("llvm.cttz", x).to(tl.int32) + 1)


def brev(x):
    return tl._intrinsic("llvm.bitreverse", x)


def _rounded(name):
    """A float32 instruction of two operands."""
    text = f"{name}.f32 $0, $1, $2;"
    return lambda x, y: tl.inline_asm_elementwise(text, "=f,f,f", [_operand(x), _operand(y)], tl.float32, True, 1)


def _operand(x):
    return tl._float32(x, "extra.libdevice")


add_rn, add_rz, add_rd, add_ru = [_rounded(f"add.{mode}") for mode in ("rn", "rz", "rm", "rp")]
sub_rn, sub_rz, sub_rd, sub_ru = [_rounded(f"sub.{mode}") for mode in ("rn", "rz", "rm", "rp")]
mul_rn, mul_rz, mul_rd, mul_ru = [_rounded(f"mul.{mode}") for mode in ("rn", "rz", "rm", "rp")]
div_rz, div_rd, div_ru = [_rounded(f"div.{mode}") for mode in ("rz", "rm", "rp")]
fast_dividef = _rounded("div.approx.ftz")
fast_expf = tl.exp


def rcp_rn(x):
    return div_rn(1.0, x)


def fast_log2f(x):
    return _instruction("lg2.approx.ftz", _operand(x))


def fast_logf(x):
    return fast_log2f(x) * math.log(2)


def fast_powf(x, y):
    return exp2(y * fast_log2f(x))


def fast_sinf(x):
    return _instruction("sin.approx.ftz", _operand(x))


def fast_cosf(x):
    return _instruction("cos.approx.ftz", _operand(x))


def fast_tanhf(x):
    return _instruction("tanh.approx", _operand(x))
