"""Triton kernels whose meaning depends on Triton's settings, with each way to spell the function concerned."""

import triton
import triton.language as tl
from triton.language import device_assert as insist
from triton.language import dot


@triton.jit
def checked(ids, HOW: tl.constexpr):
    if HOW == "call":
        tl.device_assert(ids >= 0, "négatif", mask=ids < 9)
    else:
        assert (ids >= 0) & (
            ids < 1000  # A statement of several lines.
        ), "négatif"
    return ids


@triton.jit
def double(ids, out, HOW: tl.constexpr):
    at = tl.arange(0, 4)
    tl.store(out + at, 2 * checked(tl.load(ids + at), HOW))


@triton.jit
def square(x, y, HOW: tl.constexpr):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tile = tl.load(x + at)
    if HOW == "call":
        product = tl.dot(tile, tile)
    elif HOW == "sum":
        product = tl.dot(tile, tile, tl.full((32, 32), 0, tl.float32), out_dtype=tl.float32)
    elif HOW == "allow_tf32":
        product = triton.language.dot(tile, other=tile, allow_tf32=True)
    else:
        product = tl.dot(tile, tile, input_precision="tf32")
    tl.store(y + at, product)


@triton.jit
def imported(x):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tile = tl.load(x + at)
    insist(tile >= 0)
    tl.store(x + at, dot(tile, tile))
