"""Sorting and flipping, as exchanges between elements whose indices differ in one bit."""

import triton
import triton.language as tl


def _length(x, dim, name):
    tl.static_assert(dim is None or dim % len(x.shape) == len(x.shape) - 1, f"tl.{name} works along the last axis")
    tl.static_assert(x.shape[-1] & (x.shape[-1] - 1) == 0, f"tl.{name} needs a length that is a power of two")
    return x.shape[-1]


def _bits_below(count):
    return [1 << bit for bit in range(count.bit_length() - 1)]


@triton.jit
def _partners(x, distance):
    """Each element's place taken by the one whose row-major index differs in the bit `distance`."""
    bits = (
        x
        if x.dtype.is_int()
        else x.to((tl.uint8, tl.uint16, tl.uint32, tl.uint64)[x.dtype.itemsize.bit_length() - 1], bitcast=True)
    )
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
    return _merge(x, _length(x, dim, "bitonic_merge"), bool(descending))


@triton.jit
def sort(x, dim=None, descending=False):
    length: tl.constexpr = _length(x, dim, "sort")
    for run in _bits_below(length)[1:]:
        x = _merge(x, run, tl.arange(0, length) & run != 0)
    return _merge(x, length, bool(descending))


@triton.jit
def topk(x, k: tl.constexpr, dim=None):
    """The k largest, falling."""
    runs = tl.reshape(sort(x, dim, True), x.shape[:-1] + [x.shape[-1] // k, k])
    return tl.reduce(runs, -2, lambda first, _later: first)


@triton.jit
def flip(x, dim=None):
    axis: tl.constexpr = len(x.shape) - 1 if dim is None else dim % len(x.shape)
    tl.static_assert(x.shape[axis] & (x.shape[axis] - 1) == 0, "tl.flip needs a length that is a power of two")
    stride: tl.constexpr = x.numel
    for size in x.shape[: axis + 1]:
        stride: tl.constexpr = stride // size
    for distance in _bits_below(x.shape[axis]):
        x = _partners(x, distance * stride)
    return x
