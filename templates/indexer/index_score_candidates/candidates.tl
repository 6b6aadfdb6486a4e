"""Scores a row's candidate blocks on tensor cores. Blocks of the grid take the row's steps round-robin."""

import triton
import triton.language as tl
import tilecast.language as tc

from indexer.addressing import Addressing, candidate_position, read_block, read_length, read_request
from indexer.cache import open_cache
from indexer.consumer import Team, consume
from indexer.operands import make_queries, stage_queries
from indexer.producer import Source, Span, begin, make_ring, produce

SEARCHED = 512  # Ids at a time.


@triton.jit
def visible_part(span):
    """The span up to the row's last visible candidate. A short context leaves most ids -1, and a long one none."""
    end = span.end
    if span.length < span.end:
        ends = tl.zeros([SEARCHED], tl.int32)
        for first in tl.range(0, span.end, SEARCHED * span.BLOCK_SIZE, loop_unroll_factor=1):
            columns = first + tl.arange(0, SEARCHED) * span.BLOCK_SIZE
            blocks = read_block(span.blocks, columns, span.end, span.BLOCK_SIZE)
            visible = candidate_position(blocks, columns, span.length, span.BLOCK_SIZE) >= 0
            ends = tl.where(visible, columns + span.BLOCK_SIZE, ends)
        end = tl.max(ends)
    return span._replace(end=end)


@triton.jit
def open_span(row, requests, lengths, most, blocks, KEYS: tl.constexpr, BLOCK_SIZE: tl.constexpr):
    columns = (tl.program_id(1) * KEYS, tl.num_programs(1) * KEYS, blocks.shape[1].to(tl.int32) * BLOCK_SIZE)
    context = (read_request(requests, row), read_length(lengths, row, most))
    return Span(*columns, *context, blocks.pointer + row * blocks.strides[0], BLOCK_SIZE)


@triton.jit
def fetch_row(ring, source, *call):
    span = open_span(*call)
    ahead = begin(ring, source, span)
    produce(ring, source, visible_part(span), ahead, 0)


@triton.jit
def score_row(ring, queries, scores, row, *call):
    span = open_span(row, *call)
    stage_queries(queries, row, 1, ring.FORMAT)
    tl.debug_barrier()
    steps = consume(ring, queries, visible_part(span), Team(scores, 0, 1, span.end), 0)
    for start in range(span.first + steps * span.step, span.end, span.step):
        columns = start + tl.arange(0, ring.KEYS)
        tl.store(scores + columns, -float("inf"), columns < span.end)


@triton.jit
def score(
    requests, lengths, max_length, blocks, page_table, slot_table, table_stride, table_rows, ratio, slot_count, cache,
    cache_stride, q, weights, scores, scores_stride0, HEADS: tl.constexpr, HEAD_DIM: tl.constexpr,
    BLOCK_SIZE: tl.constexpr, PAGE_SIZE: tl.constexpr, CACHE_FORMAT: tl.constexpr, ROUNDING: tl.constexpr,
    CONSUMERS: tl.constexpr, STEP_KEYS: tl.constexpr, RUN: tl.constexpr, STAGES: tl.constexpr,
    PACKED_SCALES: tl.constexpr,
):
    addressing = Addressing(page_table, slot_table, table_stride, table_rows, ratio, slot_count, PAGE_SIZE)
    keys = open_cache(cache, cache_stride, CACHE_FORMAT, HEAD_DIM, PAGE_SIZE, PACKED_SCALES)
    source = Source(keys, addressing, None, False)
    row = tl.program_id(0).to(tl.int64)
    call = (row, requests, lengths, max_length, blocks, STEP_KEYS, BLOCK_SIZE)
    queries = make_queries(q, weights, HEADS, ROUNDING, 1, 1)
    ring = make_ring(source.cache, STEP_KEYS, RUN, STAGES, BATCH=1 if CACHE_FORMAT == "bf16" else 2)
    consumer = tc.partition(score_row, (ring, queries, scores + row * scores_stride0, *call), CONSUMERS)
    tc.warp_specialize([consumer, tc.partition(fetch_row, (ring, source, *call), tc.num_warps() - CONSUMERS)])
