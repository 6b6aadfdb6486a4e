"""Scores whole contexts on tensor cores. The producer runs on into the next team while the last is being scored."""

import triton
import triton.language as tl
import tilecast.language as tc

from indexer.addressing import Addressing, read_length
from indexer.cache import open_cache
from indexer.consumer import Team, consume
from indexer.operands import make_queries, stage_queries
from indexer.producer import Source, begin, make_ring, produce

from .schedule import fill_tails, for_each_team, make_schedule, plan


@triton.jit
def fetch_team(row, size, span, step, ring, source):
    return produce(ring, source, span, begin(ring, source, span), step)


@triton.jit
def score_team(row, size, span, step, ring, queries, schedule, scores):
    rows, stride = tl.arange(0, triton.next_power_of_2(schedule.GROUP)), scores.strides[0]
    lengths = read_length(schedule.lengths, row + tl.minimum(rows, size - 1), schedule.most)
    ends = tc.shared(tl.int32, rows.numel)
    stage_queries(queries, row, size, ring.FORMAT)
    tl.store(ends + rows, tl.minimum(lengths, span.end))
    tl.debug_barrier()
    return consume(ring, queries, span, Team(scores.pointer + row * stride, stride, size, ends), step)


@triton.jit
def score_teams(ring, queries, schedule, scores, FILL_TAIL: tl.constexpr):
    for_each_team(schedule, score_team, ring, queries, schedule, scores)
    if FILL_TAIL:
        fill_tails(schedule, scores)


@triton.jit
def score(
    requests, lengths, slab_rows, row_blocks, max_length, scores, page_table, slot_table, table_stride, table_rows,
    ratio, slot_count, cache, cache_stride, q, weights, key_map, HEADS: tl.constexpr, HEAD_DIM: tl.constexpr,
    PAGE_SIZE: tl.constexpr, CACHE_FORMAT: tl.constexpr, ROUNDING: tl.constexpr, FILL_TAIL: tl.constexpr,
    GROUP: tl.constexpr, PRODUCT_ROWS: tl.constexpr, STEP_KEYS: tl.constexpr, RUN: tl.constexpr, STAGES: tl.constexpr,
    STREAMING: tl.constexpr, CONSUMERS: tl.constexpr, PRODUCERS: tl.constexpr, CONSUMER_REGISTERS: tl.constexpr,
    PRODUCER_REGISTERS: tl.constexpr, PACKED_SCALES: tl.constexpr,
):
    """The grid's second axis runs over slabs of at most as many rows as its warps can schedule."""
    addressing = Addressing(page_table, slot_table, table_stride, table_rows, ratio, slot_count, PAGE_SIZE)
    keys = open_cache(cache, cache_stride, CACHE_FORMAT, HEAD_DIM, PAGE_SIZE, PACKED_SCALES)
    source = Source(keys, addressing, key_map, STREAMING)
    first_row = tl.program_id(1) * slab_rows
    slab = (first_row, tl.minimum(scores.shape[0] - first_row, slab_rows))
    schedule = make_schedule(requests, lengths, tl.minimum(max_length, scores.shape[1]), *slab, GROUP, STEP_KEYS)
    plan(schedule, row_blocks.to(tl.int32))
    ring = make_ring(source.cache, STEP_KEYS, RUN, STAGES, BATCH=2)
    queries = make_queries(q, weights, HEADS, ROUNDING, GROUP, PRODUCT_ROWS)
    consumer = (score_teams, (ring, queries, schedule, scores, FILL_TAIL), CONSUMERS, CONSUMER_REGISTERS or None)
    producer = (for_each_team, (schedule, fetch_team, ring, source), PRODUCERS, PRODUCER_REGISTERS or None)
    tc.warp_specialize([tc.partition(*consumer), tc.partition(*producer)])
