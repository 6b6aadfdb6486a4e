"""Quantises the inputs of a product with FP8 weights. Eight lanes take a group of columns."""

import tilecast.language as tc
import triton
import triton.language as tl

from lib.scan import lanes_max
from moe.formats import GROUP, quantize

PER_LANE = 16
GROUP_LANES = GROUP // PER_LANE


@tc.thread
def quantize_rows(values, codes, scales, block, blocks):
    """`values` is a tensor, and `codes` and `scales` are contiguous. The caller is number `block` of `blocks`."""
    WIDTH: tl.constexpr = values.shape[1]
    ROW_GROUPS: tl.constexpr = triton.cdiv(WIDTH, GROUP)
    BLOCK_GROUPS: tl.constexpr = tc.num_threads() // GROUP_LANES
    part = tc.lane_id() % GROUP_LANES
    for first in range(block.to(tl.int64) * BLOCK_GROUPS, values.shape[0] * ROW_GROUPS, blocks * BLOCK_GROUPS):
        group = (first + tc.thread_id() // GROUP_LANES).to(tl.uint64)
        row = (group // ROW_GROUPS).to(tl.int64)
        start = (group % ROW_GROUPS).to(tl.int32) * GROUP + part * PER_LANE
        exists = (row < values.shape[0]) & (start < WIDTH)
        columns = start + tl.arange(0, PER_LANE)
        x = tl.load(values.pointer + row * values.strides[0] + columns, exists).to(tl.float32)
        own_codes, scale = quantize(x, lanes_max(tl.max(tl.abs(x)), GROUP_LANES))
        tl.store(codes + row * WIDTH + columns, own_codes, exists)
        tl.store(scales + group, scale, exists & (part == 0))


@tc.thread
def between_products(values, codes, scales):
    tc.launch_dependents()
    tc.wait_for_predecessor()
    quantize_rows(values, codes, scales, tl.program_id(0), tl.num_programs(0))
