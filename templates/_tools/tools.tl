"""Kernels of the harness: a comparison that spares it downloads, and the floors of a launch and of a copy."""

import triton
import triton.language as tl


@triton.jit
def compare_or_copy(first, second, differs, words, BLOCK: tl.constexpr):
    """Sets `differs` if any two words do, or without it copies `first` to `second`."""
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < words
    values = tl.load(first + offsets, mask=inside)
    if differs is None:
        tl.store(second + offsets, values, mask=inside)
    elif tl.max(values ^ tl.load(second + offsets, mask=inside)) != 0:
        tl.store(differs, 1)


@triton.jit
def empty():
    pass
