"""Sorting, random numbers and block pointers."""

import triton
import triton.language as tl

from results import give


@triton.jit
def tiles_sort_and_flip(out, ramp):
    shuffled = tl.load(ramp + tl.arange(0, 512)) * 77 % 512
    small = tl.reshape(tl.load(ramp + tl.arange(0, 8)) * 3 % 8 - 2.5, 2, 4)
    give(out, tl.sum(tl.sort(shuffled) == tl.arange(0, 512)), tl.topk(shuffled, 2), tl.sort(small, descending=True), tl.flip(small, 0))
# gives: 512 511 510 3.5 0.5 -1.5 -2.5 4.5 2.5 1.5 -0.5 1.5 4.5 -0.5 2.5 -2.5 0.5 3.5 -1.5


@triton.jit
def philox_gives_its_published_numbers(out, ramp):
    zero = tl.load(ramp)
    ones = ~zero
    give(out, *tl.randint4x(0, zero), tl.philox(-1, ones, ones, ones, ones)[0], tl.uint_to_uniform_float(ones << 31) * 2**24)
# gives: 0x6627e8d5 0xe169c58d 0xbc57ac4c 0x9b00dbd8 0x408f276d 16777215


@triton.jit
def blocks_stop_at_their_bounds(out, ramp, work):
    block = tl.make_block_ptr(ramp, (3, 10), (10, 1), (2, -1), (2, 4), (1, 0))
    total = tl.zeros((2, 4), block.dtype.element_ty)
    for _ in range(tl.load(ramp + 3)):
        total += tl.load(block, boundary_check=(0, 1))
        block = block.advance((0, 4))
    descriptor = tl.make_tensor_descriptor(work, [2, 3], [4, 1], [2, 4])
    descriptor.store([1, 0], total)
    tl.debug_barrier()
    give(out, total, tl.load(work + tl.arange(0, 8)))
# gives: 50 72 75 48 0 0 0 0 0 0 0 0 50 72 75 0
