"""Concat of tensors with any strides.

Each input comes with eight sizes, its own eight strides and the output's, in elements and with the last axis last. It
begins places[i] steps along the joined axis of the output.
"""
import triton
import triton.language as tl
import tilecast.language as tc

from bytes import UNITS, find_item, pointer_to, run_at

AXES = 8


@triton.jit
def offsets_of(index, sizes, strides, target_strides):
    """Where the input's element `index` lies in the input and in the output."""
    source = tl.zeros_like(index)
    target = tl.zeros_like(index)
    for axis in tl.static_range(AXES - 1, -1, -1):
        size = tl.load(sizes + axis)
        source += index % size * tl.load(strides + axis)
        target += index % size * tl.load(target_strides + axis)
        index //= size
    return source, target


@triton.jit
def reference(sources, places, counts, sizes, strides, target_strides, target, place_stride, element_bytes,
              BLOCK: tl.constexpr):
    """A row of blocks walks over each input, and copies every element byte by byte."""
    item = tl.program_id(1)
    source = pointer_to(tl.load(sources + item), 1)
    target = pointer_to(target, 1) + tl.load(places + item) * place_stride * element_bytes
    count = tl.load(counts + item)
    for first in range(tl.program_id(0).to(tl.int64) * BLOCK, count, tl.num_programs(0).to(tl.int64) * BLOCK):
        index = first + tl.arange(0, BLOCK)
        here, there = offsets_of(index, sizes + item * AXES, strides + item * AXES, target_strides + item * AXES)
        for byte in range(element_bytes):
            value = tl.load(source + here * element_bytes + byte, mask=index < count)
            tl.store(target + there * element_bytes + byte, value, mask=index < count)


@tc.thread
def short_offsets_of(index, sizes, strides, target_strides, first_axis):
    """`offsets_of` in 32-bit divisions, and only for the axes that there are."""
    source = tl.zeros(index.shape, tl.int64)
    target = tl.zeros(index.shape, tl.int64)
    for axis in range(AXES - 1, first_axis, -1):
        size = tl.load(sizes + axis).to(tl.uint32)
        outer = index // size
        source += (index - outer * size) * tl.load(strides + axis)
        target += (index - outer * size) * tl.load(target_strides + axis)
        index = outer
    return source + index * tl.load(strides + first_axis), target + index * tl.load(target_strides + first_axis)


@tc.thread
def strided(sources, places, counts, sizes, strides, target_strides, first_tiles, count, target, place_stride,
            element_bytes, axes, run_bytes, run_length, UNROLL: tl.constexpr):
    """A thread moves runs of `run_length` elements: up to 16 bytes where the last axis is contiguous, else one."""
    item = find_item(first_tiles, count.to(tl.int32), tl.program_id(0))
    tile = (tl.program_id(0) - tl.load(first_tiles + item)).to(tl.uint32)
    runs = (tile * UNROLL + tl.arange(0, UNROLL)) * tc.num_threads() + tc.thread_id()
    index = runs * run_length.to(tl.uint32)
    live = index < tl.load(counts + item)
    here, there = short_offsets_of(index, sizes + item * AXES, strides + item * AXES, target_strides + item * AXES,
                                   AXES - axes.to(tl.int32))
    here = tl.load(sources + item) + here * element_bytes
    there = target + (tl.load(places + item) * place_stride + there) * element_bytes
    for UNIT in UNITS:
        if run_bytes == UNIT:
            values = [tl.load(run_at(here[step], UNIT), mask=live[step]) for step in range(UNROLL)]
            for step in tl.static_range(UNROLL):
                tl.store(run_at(there[step], UNIT), values[step], mask=live[step])
