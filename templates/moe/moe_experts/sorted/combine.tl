"""Adds up each token's results by their weights, in the order of its slots."""

import tilecast.language as tc
import triton.language as tl

from moe.moe_experts.ids import local_expert

PER_THREAD = 8
AT_ONCE = 12  # Slots whose loads are under way together.


@tc.thread
def combine(
    results, routes, route_weights, id_map, map_size, output, output_stride0, HELD: tl.constexpr, SLOTS: tl.constexpr,
    WIDTH: tl.constexpr, WEIGHT_ON_INPUT: tl.constexpr,
):
    """The routing is older than the launch before this one, so it is read while that still runs."""
    token = tl.program_id(0).to(tl.int64)
    start = (tl.program_id(1) * tc.num_threads() + tc.thread_id()) * PER_THREAD
    columns = start + tl.arange(0, PER_THREAD)
    total = tl.zeros([PER_THREAD], tl.float32)
    for first in tl.static_range(0, SLOTS, AT_ONCE):
        slots = first + tl.arange(0, min(AT_ONCE, SLOTS - first))
        ids = tl.load(routes.pointer + token * routes.strides[0] + slots, cache_modifier=".cg")
        counts = local_expert(ids, id_map, map_size, HELD) >= 0
        weights = 1.0
        if not WEIGHT_ON_INPUT:
            weights = tl.load(route_weights.pointer + token * route_weights.strides[0] + slots, counts)
        weights = tl.where(counts, weights, 0.0)
        if first == 0:
            tc.wait_for_predecessor()
            tc.launch_dependents()
        rows = results + (token * SLOTS + slots) * WIDTH
        terms = tl.load(rows[:, None] + columns[None, :], counts[:, None] & (start < WIDTH)).to(tl.float32)
        for slot in tl.static_range(slots.shape[0]):
            total = tl.fma(terms[slot], weights[slot], total)
    tl.store(output + token * output_stride0 + columns, total, start < WIDTH)
