"""The first launch of moe_experts: maps the ids to this rank's experts, and quantises the tokens for FP8 weights."""

import tilecast.language as tc
import triton.language as tl

from ids import local_expert
from quantize import quantize_rows


@tc.thread
def prepare(
    values, codes, scales, ids, ids_stride0, expert_map, map_size, local_ids, tickets, pairs, id_blocks,
    HELD: tl.constexpr, SLOTS: tl.constexpr, FP8: tl.constexpr,
):
    """The first `id_blocks` blocks take an id for each thread."""
    tc.launch_dependents()
    block = tl.program_id(0)
    if block < id_blocks:
        pair = block * tc.num_threads() + tc.thread_id()
        tl.store(tickets + pair, 0, pair < 2)
        if pair < pairs:
            given = tl.load(ids + (pair // SLOTS).to(tl.int64) * ids_stride0 + pair % SLOTS)
            tl.store(local_ids + pair, local_expert(given, expert_map, map_size, HELD))
    elif FP8:
        quantize_rows(values, codes, scales, block - id_blocks, tl.num_programs(0) - id_blocks)
