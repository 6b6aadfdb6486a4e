"""`triton.language`, as far as it can be written in itself."""

from collections import namedtuple

import triton
import triton.language as tl

from .maths import *
from .reductions import *
from .conversions import *
from .transcendentals import *
from .blocks import *
from .sorting import *
from .philox import *
from .scaled import *

PropagateNan = namedtuple("PropagateNan", ["NONE", "ALL"])(False, True)

# Other vendors' FP8 types, which kernels compare their own with.
float8e4b8, float8e4b15, float8e5b16 = "float8e4b8", "float8e4b15", "float8e5b16"

GRID_LIMITS = (2**31 - 1, 65535, 65535)


@triton.jit
def program_id(axis: tl.constexpr):
    tl.static_assert(axis in (0, 1, 2), "the axis of the grid is 0, 1 or 2")
    return tl._special_register("ctaid." + ("x", "y", "z")[axis], GRID_LIMITS[axis])


@triton.jit
def num_programs(axis: tl.constexpr):
    tl.static_assert(axis in (0, 1, 2), "the axis of the grid is 0, 1 or 2")
    return tl._special_register("nctaid." + ("x", "y", "z")[axis], GRID_LIMITS[axis] + 1)


@triton.jit
def cdiv(x, div):
    return (x + (div - 1)) // div


@triton.jit
def zeros(shape, dtype):
    return tl.full(shape, 0, dtype)


@triton.jit
def zeros_like(input):
    return tl.full(input.shape, 0, input.dtype)


@triton.jit
def assume(cond):
    """A hint that Triton may use. Here facts come from guards."""


@triton.jit
def add(x, y, sanitize_overflow=True):
    return x + y


@triton.jit
def sub(x, y, sanitize_overflow=True):
    return x - y


@triton.jit
def mul(x, y, sanitize_overflow=True):
    return x * y


@triton.jit
def ravel(x, can_reorder=False):
    return tl.reshape(x, [x.numel])


@triton.jit
def trans(input, *dims):
    """Without `dims`, swaps the last two axes."""
    if dims:
        return tl.permute(input, *dims)
    rank: tl.constexpr = len(input.shape)
    tl.static_assert(rank >= 2, "tl.trans needs a tile of at least two dimensions")
    return tl.permute(input, *range(rank - 2), rank - 1, rank - 2)


@triton.jit
def join(a, b):
    return tl.where(tl.arange(0, 2) == 0, a[..., None], b[..., None])


@triton.jit
def split(a):
    tl.static_assert(a.shape[-1] == 2, f"tl.split needs a last axis of 2, but the shape is {a.shape}")
    return tl.reduce((a, a), -1, lambda lower, _lower, _upper, upper: (lower, upper))


@triton.jit
def interleave(a, b):
    pairs = join(a, b)
    return pairs if len(pairs.shape) == 1 else tl.reshape(pairs, pairs.shape[:-2] + [2 * pairs.shape[-2]])


@triton.jit
def cat(input, other, can_reorder=False):
    tl.static_assert(
        len(input.shape) == 1 and other.shape == input.shape, "tl.cat joins two tiles of one dimension and one length"
    )
    return ravel(tl.where(tl.arange(0, 2)[:, None] == 0, input, other))


@triton.jit
def swizzle2d(i, j, size_i, size_j, size_g):
    """Walks each band of `size_g` rows column by column."""
    position = i * size_j + j
    first_row = position // (size_g * size_j) * size_g
    height = tl.minimum(size_i - first_row, size_g)
    within = position % (size_g * size_j)
    return first_row + within % height, within // height


@triton.jit
def item(input):
    return tl.reshape(input, ())


@triton.jit
def _float_atomic_extreme(largest, pointer, val, mask, sem, scope):
    """Floats order as their bits do when positive, and the other way round as unsigned bits when negative."""
    dtype: tl.constexpr = pointer.dtype.element_ty
    signed: tl.constexpr = tl.int32 if dtype == tl.float32 else tl.int64
    unsigned: tl.constexpr = tl.uint32 if dtype == tl.float32 else tl.uint64
    bits = val.to(dtype).to(signed, bitcast=True)
    active = True if mask is None else mask.to(tl.int1)
    rising = (tl.atomic_max if largest else tl.atomic_min)(
        pointer.to(tl.pointer_type(signed)), bits, active & (bits >= 0), sem, scope
    )
    falling = (tl.atomic_min if largest else tl.atomic_max)(
        pointer.to(tl.pointer_type(unsigned)), bits, active & (bits < 0), sem, scope
    )
    return tl.where(bits >= 0, rising, falling.to(signed)).to(dtype, bitcast=True)
