"""`triton.language`, as far as it can be written in itself."""

from collections import namedtuple

import triton
import triton.language as tl

from .maths import *
from .reductions import *
from .conversions import *
from .transcendentals import *
from .trigonometry import *
from .powers import *
from .special import *
from .atomics import *
from .blocks import *
from .sorting import *
from .philox import *
from .scaled import *

PropagateNan = namedtuple("PropagateNan", ["NONE", "ALL"])(False, True)

# Other vendors' FP8 types, which kernels compare their own with.
float8e4b8, float8e4b15, float8e5b16 = "float8e4b8", "float8e4b15", "float8e5b16"

pi32_t = tl.pointer_type(tl.int32)
TRITON_MAX_TENSOR_NUMEL = 1 << 20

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
def cat(input, other, can_reorder=False, dim=0):
    rank: tl.constexpr = len(input.shape)
    tl.static_assert(rank and other.shape == input.shape, "tl.cat joins two tiles of one shape")
    tl.static_assert(-rank <= dim < rank, f"the shape {input.shape} has no axis {dim}")
    axis: tl.constexpr = dim % rank
    is_first = tl.reshape(tl.arange(0, 2), [2] + [1] * (rank - axis)) == 0
    both = tl.where(is_first, tl.expand_dims(input, axis), tl.expand_dims(other, axis))
    return tl.reshape(both, input.shape[:axis] + [2 * input.shape[axis]] + input.shape[axis + 1 :])


@triton.jit
def squeeze(x, dim: tl.constexpr):
    tl.static_assert(x.shape[dim] == 1, f"tl.squeeze needs an axis of size 1, but the shape is {x.shape}")
    return tl.reshape(x, x.shape[:dim] + x.shape[dim:][1:])


@triton.jit
def unsqueeze(x, dim: tl.constexpr):
    return tl.expand_dims(x, dim)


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
def logical_and(input, other):
    return input.to(tl.int1) & other.to(tl.int1)


@triton.jit
def logical_or(input, other):
    return input.to(tl.int1) | other.to(tl.int1)


def expect_zero(x, mask):
    """A hint for Triton's sanitizer."""
    return x


def condition(arg1, disable_licm=False):
    return arg1


def get_int_dtype(bitwidth, signed):
    return tl.int1 if bitwidth == 1 else tl.dtype(f"{'int' if signed else 'uint'}{bitwidth}")


def _log2(i):
    return i.bit_length() - 1 if i > 1 else 0


def _unwrap_if_constexpr(o):
    return o


@triton.jit
def _dot_of_batches(input, other, acc, *options):
    """The leading axes become one."""
    batches: tl.constexpr = input.shape[:-2]
    tl.static_assert(other.shape[:-2] == batches, f"tl.dot has the batches {batches} and {other.shape[:-2]}")
    count: tl.constexpr = input.numel // (input.shape[-2] * input.shape[-1])
    tiles = [None if tile is None else tl.reshape(tile, count, *tile.shape[-2:]) for tile in (input, other, acc)]
    return tl.reshape(tl.dot(*tiles, *options), input.shape[:-1] + other.shape[-1:])
