"""Scores a row's candidate blocks on tensor cores. Blocks of the grid take the row's steps round-robin."""

import triton.language as tl
import tilecast.language as tc

from indexer.addressing import (
    Addressing,
    candidate_position,
    divide,
    read_block,
    read_length,
    read_request,
    remainder,
)
from indexer.cache import open_cache
from indexer.fragments import allocate_queries, stage_queries
from indexer.lookup import Span, first_blocks, look_up, step_keys
from indexer.stream import Team, begin, score_span
from lib.scan import block_max


@tc.thread
def visible_end(span):
    """The column after the last visible candidate that this thread sees. A short context leaves most ids -1."""
    PER_STEP: tl.constexpr = tl.cdiv(step_keys(), span.BLOCK_SIZE) + (step_keys() % span.BLOCK_SIZE != 0)
    end = 0
    count = tl.cdiv(span.end - span.first, span.step) * PER_STEP
    for first in tl.range(0, count, 4 * tc.num_threads(), loop_unroll_factor=1):
        i = first + tc.thread_id() + tl.arange(0, 4) * tc.num_threads()
        step_start = span.first + divide(i, PER_STEP) * span.step
        column = (divide(step_start, span.BLOCK_SIZE) + remainder(i, PER_STEP)) * span.BLOCK_SIZE
        block = read_block(span.blocks, column, span.end, span.BLOCK_SIZE)
        visible = candidate_position(block, tl.zeros_like(block), span.length, span.BLOCK_SIZE) >= 0
        end = tl.maximum(end, tl.max(tl.where(visible, column + span.BLOCK_SIZE, 0)))
    return tl.minimum(end, span.end)


@tc.thread
def score(
    q, q_stride0, q_stride1, weights, weights_stride0, cache, cache_stride, requests, page_table, slot_table,
    table_stride, table_rows, ratio, slot_count, lengths, max_length, blocks, blocks_stride0, scores, scores_stride0,
    width, HEADS: tl.constexpr, HEAD_DIM: tl.constexpr, BLOCK_SIZE: tl.constexpr, PAGE_SIZE: tl.constexpr,
    CACHE_FORMAT: tl.constexpr, ROUNDING: tl.constexpr, DEPTH: tl.constexpr,
    STREAMING: tl.constexpr, FAR: tl.constexpr,
):
    row = tl.program_id(0).to(tl.int64)
    keys = open_cache(cache, cache_stride, CACHE_FORMAT, HEAD_DIM, PAGE_SIZE, STREAMING, FAR=FAR)
    addressing = Addressing(page_table, slot_table, table_stride, table_rows, ratio, slot_count, PAGE_SIZE)
    queries = allocate_queries(1, CACHE_FORMAT, HEADS, ROUNDING, tc.supports("wgmma"))
    span = Span(
        tl.program_id(1) * step_keys(),
        tl.num_programs(1) * step_keys(),
        width.to(tl.int32),
        read_request(requests, row),
        read_length(lengths, row, max_length),
        blocks + row * blocks_stride0,
        BLOCK_SIZE,
    )
    ids = first_blocks(span)
    stage_queries(queries, 1, q + row * q_stride0, 0, q_stride1, weights + row * weights_stride0, 0)
    stream = begin(keys, addressing, queries, look_up(addressing, span, ids), DEPTH)
    tc.barrier()
    stop = span.end
    if span.length < span.end:  # A longer context fills the list, so the search would find nothing to skip.
        stop = block_max(visible_end(span))
    scores += row * scores_stride0
    score_span(keys, addressing, queries, span, stream, stop, Team(scores, 0, 1, None, False))

    scored_steps = tl.cdiv(tl.maximum(stop - span.first, 0), span.step)
    for start in range(span.first + scored_steps * span.step, span.end, span.step):
        columns = start + tc.thread_id() + tl.arange(0, step_keys() // tc.num_threads()) * tc.num_threads()
        tl.store(scores + columns, -float("inf"), mask=columns < span.end)
