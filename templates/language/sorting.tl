"""Sorting and flipping, as exchanges between elements whose indices differ in one bit."""

import triton
import triton.language as tl


def _length(x, dim, name):
    tl.static_assert(dim in (None, -1, len(x.shape) - 1), f"tl.{name} works along the last axis")
    tl.static_assert(x.shape[-1] & (x.shape[-1] - 1) == 0, f"tl.{name} needs a length that is a power of two")
    return x.shape[-1]


def _bits_below(count):
    return [1 << bit for bit in range(count.bit_length() - 1)]


def _signed_like(dtype):
    return (tl.int8, tl.int16, tl.int32, tl.int64)[dtype.itemsize.bit_length() - 1]


def _nans_of_one_sign(dtype):
    return 1 if dtype == tl.float8e4nv else (1 << dtype.fp_mantissa_width) - 1


@triton.jit
def _mirror_negatives(bits):
    """Inverts all but the sign of a negative number: in 16 bits, 0x8001 becomes 0xFFFE."""
    return bits ^ (bits >> (bits.dtype.int_bitwidth - 1) & bits.dtype.get_int_max_value())


@triton.jit
def _to_keys(x):
    """An integer for each float, in the same order and without ties, so that an exchange never loses an element.

    The negative NaNs would come first. The subtraction wraps them around, so that every NaN counts as largest.
    """
    if not x.dtype.is_floating():
        return x
    keys = _mirror_negatives(x.to(_signed_like(x.dtype), bitcast=True)) - _nans_of_one_sign(x.dtype)
    return keys if x.dtype == tl.float64 else keys.to(tl.int32)


@triton.jit
def _from_keys(keys, dtype):
    if not dtype.is_floating():
        return keys
    return _mirror_negatives(keys.to(_signed_like(dtype)) + _nans_of_one_sign(dtype)).to(dtype, bitcast=True)


@triton.jit
def _partners(x, distance):
    """Each element's place taken by the one whose row-major index differs in the bit `distance`.

    With a distance of 2, (a, b, c, d) becomes (c, d, a, b)."""
    bits = x if x.dtype.is_int() else x.to(_signed_like(x.dtype), bitcast=True)
    pairs = tl.reshape(bits, x.numel // (2 * distance), 2, distance)
    return tl.reshape(pairs ^ tl.xor_sum(pairs, 1, keep_dims=True), x.shape).to(x.dtype, bitcast=True)


@triton.jit
def _merge(x, length, falling):
    """Sorts runs of `length` that each rise and then fall, or the reverse."""
    for distance in reversed(_bits_below(length)):
        other = _partners(x, distance)
        wants_larger = (tl.arange(0, x.shape[-1]) & distance != 0) ^ falling
        x = tl.where((x > other) != wants_larger, other, x)
    return x


@triton.jit
def bitonic_merge(x, dim=None, descending=False):
    keys = _merge(_to_keys(x), _length(x, dim, "bitonic_merge"), bool(descending))
    return _from_keys(keys, x.dtype)


@triton.jit
def sort(x, dim=None, descending=False):
    length: tl.constexpr = _length(x, dim, "sort")
    keys = _to_keys(x)
    for run in _bits_below(length)[1:]:
        keys = _merge(keys, run, tl.arange(0, length) & run != 0)
    return _from_keys(_merge(keys, length, bool(descending)), x.dtype)


@triton.jit
def topk(x, k: tl.constexpr, dim=None, descending=True):
    """The k largest, falling, or else the k least, rising."""
    tl.static_assert(k in _bits_below(2 * x.shape[-1]), f"tl.topk needs a k that is a power of two up to {x.shape[-1]}")
    runs = tl.reshape(sort(x, dim, descending), x.shape[:-1] + [x.shape[-1] // k, k])
    return tl.reduce(runs, -2, lambda first, _later: first)


@triton.jit
def flip(x, dim=None):
    tl.static_assert(dim is None or -len(x.shape) <= dim < len(x.shape), f"the shape {x.shape} has no axis {dim}")
    axis: tl.constexpr = len(x.shape) - 1 if dim is None else dim % len(x.shape)
    tl.static_assert(x.shape[axis] & (x.shape[axis] - 1) == 0, "tl.flip needs a length that is a power of two")
    stride: tl.constexpr = x.numel
    for size in x.shape[: axis + 1]:
        stride: tl.constexpr = stride // size
    for distance in _bits_below(x.shape[axis]):
        x = _partners(x, distance * stride)
    return x
