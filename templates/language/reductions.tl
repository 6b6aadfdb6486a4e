"""Reductions and scans, over `tl.reduce` and `tl.associative_scan`."""

import triton
import triton.language as tl


@triton.jit
def _summand(input, dtype):
    """Narrow integers are summed in 32 bits."""
    if dtype is not None:
        return input.to(dtype)
    if input.dtype.is_int() and input.dtype.int_bitwidth < 32:
        return input.to(tl.int32 if input.dtype.is_int_signed() else tl.uint32)
    return input


@triton.jit
def _without_bfloat16(input):
    return input.to(tl.float32) if input.dtype.is_bf16() else input


@triton.jit
def sum(input, axis=None, keep_dims=False, dtype=None):
    return tl.reduce(_summand(input, dtype), axis, lambda a, b: a + b, keep_dims)


@triton.jit
def xor_sum(input, axis=None, keep_dims=False):
    return tl.reduce(input, axis, lambda a, b: a ^ b, keep_dims)


@triton.jit
def reduce_or(input, axis, keep_dims=False):
    return tl.reduce(input, axis, lambda a, b: a | b, keep_dims)


@triton.jit
def cumsum(input, axis=0, reverse=False, dtype=None):
    return tl.associative_scan(_summand(_without_bfloat16(input), dtype), axis, lambda a, b: a + b, reverse)


@triton.jit
def cumprod(input, axis=0, reverse=False, dtype=None):
    factors = _without_bfloat16(input) if dtype is None else input.to(dtype)
    return tl.associative_scan(factors, axis, lambda a, b: a * b, reverse)


@triton.jit
def _positions(input, axis):
    """Each element's index along `axis`, or in the flattened tile."""
    if axis is None:
        return tl.reshape(tl.arange(0, input.numel), input.shape)
    shape = [size if other == axis % len(input.shape) else 1 for other, size in enumerate(input.shape)]
    return tl.broadcast_to(tl.reshape(tl.arange(0, input.shape[axis]), shape), input.shape)


@triton.jit
def _extreme(input, axis, return_indices, keep_dims, pick):
    """Ties go to the lowest index, and a NaN loses to any number."""
    input = wide = _without_bfloat16(input)
    if input.dtype.primitive_bitwidth < 32:
        wide = input.to(tl.float32 if input.dtype.is_floating() else tl.int32)
    if not return_indices:
        return tl.reduce(wide, axis, pick, keep_dims)
    best = tl.reduce(wide, axis, pick, True)
    index = tl.reduce(tl.where(wide == best, _positions(input, axis), input.numel), axis, tl.minimum, keep_dims)
    return tl.reshape(best, index.shape).to(input.dtype), tl.where(index < input.numel, index, 0)


@triton.jit
def max(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False):
    return _extreme(input, axis, return_indices, keep_dims, tl.maximum)


@triton.jit
def min(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False):
    return _extreme(input, axis, return_indices, keep_dims, tl.minimum)


@triton.jit
def argmax(input, axis, tie_break_left=True, keep_dims=False):
    return max(input, axis, return_indices=True, keep_dims=keep_dims)[1]


@triton.jit
def argmin(input, axis, tie_break_left=True, keep_dims=False):
    return min(input, axis, return_indices=True, keep_dims=keep_dims)[1]


@triton.jit
def softmax(x, dim=None, keep_dims=False, ieee_rounding=False):
    """The result has the shape of `x`, whatever `keep_dims` says."""
    axis: tl.constexpr = 0 if dim is None else dim
    powers = tl.exp(x - max(x, axis, keep_dims=True))
    return tl.fdiv(powers, sum(powers, axis, keep_dims=True), ieee_rounding)
