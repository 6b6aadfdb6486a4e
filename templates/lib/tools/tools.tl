"""Kernels of the harness: a comparison that spares it downloads, and the floor of any launch."""

import triton
import triton.language as tl


@triton.jit
def compare(first, second, differs, words, BLOCK: tl.constexpr):
    """Sets `differs` if any two words do."""
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < words
    changed_bits = tl.load(first + offsets, mask=inside) ^ tl.load(second + offsets, mask=inside)
    if tl.max(changed_bits) != 0:
        tl.store(differs, 1)


@triton.jit
def empty():
    pass
