"""Casts that take more than one instruction, or that some targets lack. The compiler calls these for `.to()`."""

import tilecast.language as tc
import triton
import triton.language as tl


def _ptx_name(dtype):
    return "e4m3" if dtype == tl.float8e4nv else "e5m2"


@triton.jit
def _from_fp8(x):
    """Exact, as a float16."""
    if tc.supports("fp8_conversion"):
        return tl.inline_asm_elementwise(
            f"cvt.rn.f16x2.{_ptx_name(x.dtype)}x2 $0, $1;", "=r,h", [x], tl.float16, True, 2
        )
    bits = x.to(tl.uint8, bitcast=True).to(tl.uint16)
    if x.dtype == tl.float8e5:
        return (bits << 8).to(tl.float16, bitcast=True)
    # With its fields in float16's places the number is 2^8 too small, subnormals included.
    shifted = ((bits & 0x7F) << 7 | (bits & 0x80) << 8).to(tl.float16, bitcast=True)
    return tl.where((bits & 0x7F) == 0x7F, float("nan"), shifted * 256)


@triton.jit
def _to_fp8(x, dtype):
    """Rounds to the nearest, and saturates at the largest finite value."""
    x = x.to(tl.float32)
    if tc.supports("fp8_conversion"):
        text: tl.constexpr = f"cvt.rn.satfinite.{_ptx_name(dtype)}x2.f32 $0, $2, $1;"
        return tl.inline_asm_elementwise(text, "=h,f,f", [x], dtype, True, 2)
    mantissa: tl.constexpr = dtype.fp_mantissa_width
    bias: tl.constexpr = 7 if dtype == tl.float8e4nv else 15
    dropped: tl.constexpr = 23 - mantissa
    size = tl.minimum(tl.abs(x), 448.0 if dtype == tl.float8e4nv else 57344.0)
    bits = size.to(tl.int32, bitcast=True)
    # Change the exponent's bias, and round to even: add just under half of the last kept place, and that place's bit.
    normal = (bits - ((127 - bias) << 23) + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped
    # Adding a number whose last place is the least subnormal rounds to a count of those.
    subnormal = (size + 2.0 ** (24 - bias - mantissa)).to(tl.int32, bitcast=True) & 0xFF
    code = tl.where(size < 2.0 ** (1 - bias), subnormal, normal) | (x.to(tl.int32, bitcast=True) >> 24 & 0x80)
    return tl.where(x != x, 0x7F, code).to(tl.uint8).to(dtype, bitcast=True)


@triton.jit
def _round_toward_zero(x, dtype):
    if x.dtype == tl.float64 and dtype == tl.float32:
        return tl.inline_asm_elementwise("cvt.rz.f32.f64 $0, $1;", "=f,d", [x], dtype, True, 1)
    tl.static_assert(
        x.dtype == tl.float32 and dtype in (tl.float16, tl.bfloat16),
        f"rounding toward zero from {x.dtype} to {dtype} is not supported",
    )
    name: tl.constexpr = "f16" if dtype == tl.float16 else "bf16"
    return tl.inline_asm_elementwise(f"cvt.rz.{name}.f32 $0, $1;", "=h,f", [x], dtype, True, 1)
