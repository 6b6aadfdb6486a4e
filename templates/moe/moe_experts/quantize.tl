"""Quantises the inputs of a product with FP8 weights. Eight lanes take a group of columns."""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from ids import local_expert
from lib.scan import lanes_max
from moe.formats import GROUP, quantize

PER_LANE = 16
GROUP_LANES = GROUP // PER_LANE

Routing = namedtuple("Routing", "ids map map_size held")


@tc.thread
def has_expert(routing, pair, exists):
    SLOTS: tl.constexpr = routing.ids.shape[1]
    given = tl.load(routing.ids.pointer + pair // SLOTS * routing.ids.strides[0] + pair % SLOTS, exists, other=-1)
    return local_expert(given, routing.map, routing.map_size, routing.held) >= 0


@tc.thread
def quantize_rows(values, codes, scales, block, blocks, routing=None):
    """`values` is a tensor, and `codes` and `scales` are contiguous. The caller is number `block` of `blocks`.

    With `routing` the rows are those of pairs, which the launch before this one writes if they have an expert here."""
    WIDTH: tl.constexpr = values.shape[1]
    ROW_GROUPS: tl.constexpr = triton.cdiv(WIDTH, GROUP)
    BLOCK_GROUPS: tl.constexpr = tc.num_threads() // GROUP_LANES
    part = tc.lane_id() % GROUP_LANES
    for first in range(block.to(tl.int64) * BLOCK_GROUPS, values.shape[0] * ROW_GROUPS, blocks * BLOCK_GROUPS):
        group = (first + tc.thread_id() // GROUP_LANES).to(tl.uint64)
        row = (group // ROW_GROUPS).to(tl.int64)
        start = (group % ROW_GROUPS).to(tl.int32) * GROUP + part * PER_LANE
        exists = (row < values.shape[0]) & (start < WIDTH)
        if routing is not None:
            exists &= has_expert(routing, row.to(tl.int32), exists)
            tc.wait_for_predecessor()
        columns = start + tl.arange(0, PER_LANE)
        x = tl.load(values.pointer + row * values.strides[0] + columns, exists).to(tl.float32)
        own_codes, scale = quantize(x, lanes_max(tl.max(tl.abs(x)), GROUP_LANES))
        tl.store(codes + row * WIDTH + columns, own_codes, exists)
        tl.store(scales + group, scale, exists & (part == 0))


@tc.thread
def between_products(values, codes, scales, routes, id_map, map_size, HELD: tl.constexpr):
    tc.launch_dependents()
    quantize_rows(values, codes, scales, tl.program_id(0), tl.num_programs(0), Routing(routes, id_map, map_size, HELD))
