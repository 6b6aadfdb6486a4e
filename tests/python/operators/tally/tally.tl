import triton
import triton.language as tl


@triton.jit
def save(counts, saved, n):
    index = tl.program_id(0) * 128 + tl.arange(0, 128)
    old = tl.load(counts + index, mask=index < n)
    tl.store(saved + index, old, mask=index < n)
    tl.store(counts + index, old + 1, mask=index < n)


@triton.jit
def reverse(saved, backwards, length, n, capacity):
    index = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(backwards + index, tl.load(saved + (n - 1 - index), mask=index < n, other=-1), mask=index < capacity)
    if tl.program_id(0) == 0:
        tl.store(length, n)
