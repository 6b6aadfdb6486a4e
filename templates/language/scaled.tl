"""`tl.dot_scaled`: a product of operands in microscaling formats, which are decoded into a type that holds them."""

import triton
import triton.language as tl

_FORMATS = ("e2m1", "e4m3", "e5m2", "bf16", "fp16")


@triton.jit
def _from_e2m1(packed):
    """Each byte as two bfloat16 along the last axis, the low half first."""
    # The code 0b1011 is -1.5. With its sign at bit 15 and the rest at bits 6 to 8 it is 0x80C0, or -1.5 * 2^-126.
    # Each product copies the byte twice, so that one code lands in each half of the word.
    byte = packed.to(tl.uint32)
    pair = (byte * 0x01001000 & 0x80008000) | (byte * 0x00040040 & 0x01C001C0)
    halves = (pair[..., None] >> 16 * tl.arange(0, 2).to(tl.uint32)).to(tl.uint16)
    small = halves.to(tl.bfloat16, bitcast=True).reshape(packed.shape[:-1] + [2 * packed.shape[-1]])
    return small * 2.0**126


@triton.jit
def _from_e8m0(scale):
    """2^(scale - 127) as a bfloat16, in which the least is subnormal. 255 is NaN."""
    exponent = scale.to(tl.uint8, bitcast=True).to(tl.uint32)
    bits = tl.where(exponent == 255, 0x7FC0, tl.maximum(exponent << 7, 0x40))
    return bits.to(tl.uint16).to(tl.bfloat16, bitcast=True)


def _dtype_of(format):
    if format in ("bf16", "fp16"):
        return tl.bfloat16 if format == "bf16" else tl.float16
    return tl.float8e4nv if format == "e4m3" else tl.float8e5


@triton.jit
def _elements(x, format, k_pack, side):
    """The numbers that the tile `x` holds. Its last axis is the depth."""
    tl.static_assert(format in _FORMATS, f"{side}_format is 'e2m1', 'e4m3', 'e5m2', 'bf16' or 'fp16', not {format!r}")
    if format == "e2m1":
        tl.static_assert(x.dtype == tl.uint8, f"an {side} in e2m1 is packed into uint8, not {x.dtype}")
        return _from_e2m1(x) if k_pack else tl.trans(_from_e2m1(tl.trans(x)))
    tl.static_assert(k_pack, f"{side}_k_pack=False is only for e2m1, whose elements share bytes")
    dtype: tl.constexpr = _dtype_of(format)
    raw: tl.constexpr = tl.uint16 if format in ("bf16", "fp16") else tl.uint8
    tl.static_assert(x.dtype in (dtype, raw), f"an {side} in {format} is {dtype} or {raw}, not {x.dtype}")
    return x.to(dtype, bitcast=True)


@triton.jit
def _scaled(x, scale, dtype, side):
    if scale is None:
        return x.to(dtype)
    tl.static_assert(
        scale.dtype in (tl.uint8, tl.int8, tl.float8e4nv),
        f"{side}_scale is e8m0 in uint8, or float8e4nv, not {scale.dtype}",
    )
    group: tl.constexpr = 16 if scale.dtype == tl.float8e4nv else 32
    groups: tl.constexpr = x.shape[:-1] + [x.shape[-1] // group]
    tl.static_assert(
        scale.shape == groups or scale.shape == groups[-2:],
        f"{side}_scale has one scale for each {group} elements of the depth, so its shape is {groups}, not {scale.shape}",
    )
    factors = scale if scale.dtype == tl.float8e4nv else _from_e8m0(scale)
    return x.to(dtype) * factors.to(dtype)[..., None].broadcast_to(groups + [group]).reshape(x.shape)


def _significant_bits(format, scale):
    """Of an element times its scale."""
    own = _dtype_of(format).fp_mantissa_width + 1 if format != "e2m1" else 2
    return own + (4 if scale is not None and scale.dtype == tl.float8e4nv else 0)


@triton.jit
def dot_scaled(
    lhs,
    lhs_scale,
    lhs_format,
    rhs,
    rhs_scale,
    rhs_format,
    acc=None,
    fast_math=False,
    lhs_k_pack=True,
    rhs_k_pack=True,
    out_dtype=tl.float32,
):
    tl.static_assert(out_dtype == tl.float32, f"the out_dtype of tl.dot_scaled is float32, not {out_dtype}")
    tl.static_assert(
        len(lhs.shape) in (2, 3) and len(rhs.shape) == len(lhs.shape),
        f"tl.dot_scaled multiplies matrices or batches of them, not {lhs.shape} and {rhs.shape}",
    )
    left = _elements(lhs, lhs_format, lhs_k_pack, "lhs")
    right = _elements(tl.trans(rhs), rhs_format, rhs_k_pack, "rhs")
    tl.static_assert(
        left.shape[-1] == right.shape[-1],
        f"the operands of tl.dot_scaled have depths of {left.shape[-1]} and {right.shape[-1]} elements",
    )
    # bfloat16 has 8 significant bits, and float16 and tf32 have 11. Only float16 lacks the range of the scales.
    bits: tl.constexpr = max(_significant_bits(lhs_format, lhs_scale), _significant_bits(rhs_format, rhs_scale))
    narrow_range: tl.constexpr = lhs_scale is None and rhs_scale is None and "bf16" not in (lhs_format, rhs_format)
    wide_range: tl.constexpr = tl.bfloat16 if bits <= 8 else tl.float32
    dtype: tl.constexpr = tl.float16 if narrow_range else wide_range
    left = _scaled(left, lhs_scale, dtype, "lhs")
    right = _scaled(right, rhs_scale, dtype, "rhs")
    return tl.dot(left, tl.trans(right), acc, input_precision="tf32" if bits <= 11 else "ieee")
