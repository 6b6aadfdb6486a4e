"""Helpers in another file, whose names clash with those of `captured_kernels`."""

import triton
import triton.language as tl

STEP = tl.constexpr(100)


@triton.jit
def shift(values):
    return values + STEP


@triton.jit
def put(row, offsets, values, mask):
    tl.store(row + offsets, values, mask=mask)
