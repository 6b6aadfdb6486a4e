"""Scores whole contexts on tensor cores, wherever the keys lie."""

import triton.language as tl
import tilecast.language as tc

from indexer.addressing import Addressing
from indexer.cache import open_cache
from indexer.fragments import allocate_queries, stage_queries
from indexer.lookup import first_blocks, look_up, step_keys
from indexer.stream import Team, begin, score_span

from .schedule import fill_tails, plan, read_team, warp_rows


@tc.thread
def score(
    q, q_stride0, q_stride1, weights, weights_stride0, cache, cache_stride, requests, page_table, slot_table,
    table_stride, table_rows, ratio, slot_count, lengths, max_length, scores, scores_stride0, capacity, rows, slab_rows,
    HEADS: tl.constexpr, HEAD_DIM: tl.constexpr, PAGE_SIZE: tl.constexpr, CACHE_FORMAT: tl.constexpr,
    ROUNDING: tl.constexpr, FILL_TAIL: tl.constexpr, DEPTH: tl.constexpr, GROUP: tl.constexpr,
    PAIRS: tl.constexpr, STREAMING: tl.constexpr, STAGED: tl.constexpr, FAR: tl.constexpr,
):
    """The grid's second axis runs over slabs of at most as many rows as its warps can schedule."""
    first_row = tl.program_id(1) * slab_rows
    count = tl.minimum(rows - first_row, slab_rows).to(tl.int32)
    keys = open_cache(cache, cache_stride, CACHE_FORMAT, HEAD_DIM, PAGE_SIZE, STREAMING, STAGED, FAR)
    addressing = Addressing(page_table, slot_table, table_stride, table_rows, ratio, slot_count, PAGE_SIZE)
    queries = allocate_queries(GROUP, CACHE_FORMAT, HEADS, ROUNDING, tc.supports("wgmma"))
    schedule = plan(requests, lengths, tl.minimum(max_length, capacity), first_row, count, GROUP, step_keys())

    for warp in tl.range(tl.cdiv(count, warp_rows(GROUP)), loop_unroll_factor=1):
        busy = tc.shuffle(tl.load(schedule.busy + warp), 0)
        while busy != 0:
            i = warp * warp_rows(GROUP) + tc.trailing_zeros(busy)
            busy &= busy - 1
            size, span = read_team(schedule, i, step_keys())
            row = first_row + i
            looked_up = look_up(addressing, span, first_blocks(span))
            stage_queries(
                queries,
                size,
                q + row * q_stride0,
                q_stride0,
                q_stride1,
                weights + row * weights_stride0,
                weights_stride0,
            )
            stream = begin(keys, addressing, queries, looked_up, DEPTH)
            tc.barrier()
            team = Team(scores + row * scores_stride0, scores_stride0, size, schedule.lengths + i, PAIRS)
            score_span(keys, addressing, queries, span, stream, span.end, team)
            tc.barrier()
    if FILL_TAIL:
        fill_tails(schedule.lengths, scores + first_row * scores_stride0, scores_stride0, count, capacity.to(tl.int32))
