"""Scores whole contexts on tensor cores.

Up to GROUP neighbouring rows of one request form a team, which loads and decodes each key once. Lengths are only known
here, so every block of the grid works out the same schedule from them: the teams' steps are laid end to end, and each
block takes an equal share of their cost. One long row among short ones thus spreads over the whole GPU.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from lib.indexer.addressing import Addressing, read_length, read_request
from lib.indexer.cache import open_cache
from lib.indexer.fragments import allocate_queries, finish_staging, stage_queries
from lib.indexer.lookup import Span, first_blocks, look_up, step_keys
from lib.indexer.stream import Team, begin, score_span
from lib.scan import LANES, block_exclusive_sum

DECODE_COST = 1  # Of a step's keys, where scoring them for one row costs 1.

# In shared memory, an entry for each row. A team's first row has its size and the columns that this block takes, and
# a bit in `busy` if there are any.
Schedule = namedtuple("Schedule", ["lengths", "requests", "sizes", "firsts", "ends", "busy"])


@tc.thread
def plan(requests, lengths, most, first_row, count, GROUP: tl.constexpr):
    """Schedules `count` rows, a thread for each."""
    schedule = Schedule(
        *[tc.shared(tl.int32, tc.num_threads()) for _ in range(5)], tc.shared(tl.uint32, tc.num_warps())
    )
    i = tc.thread_id()
    row = first_row + tl.minimum(i, count - 1)
    request, longest = read_request(requests, row), read_length(lengths, row, most)
    tl.store(schedule.lengths + i, longest)
    tl.store(schedule.requests + i, request)
    tc.barrier()

    leads = i < count and (i % GROUP == 0 or tl.load(schedule.requests + tl.maximum(i - 1, 0)) != request)
    size, together = 1, leads
    for distance in tl.static_range(1, GROUP):
        other = tl.minimum(i + distance, count - 1)
        together &= i + distance < count and other % GROUP != 0 and tl.load(schedule.requests + other) == request
        size += together.to(tl.int32)
        longest = tl.where(together, tl.maximum(longest, tl.load(schedule.lengths + other)), longest)
    steps = tl.where(leads, tl.cdiv(longest, step_keys()), 0)
    cost = size + DECODE_COST
    # A block that goes on to another team must fill its pipeline again, which takes about as long as a step.
    start_cost = tl.where(steps > 0 and i > 0, 1 + DECODE_COST, 0)
    before, total = block_exclusive_sum(start_cost + steps * cost)

    share = tl.cdiv(total, tl.num_programs(0))
    low = tl.program_id(0) * share - before - start_cost
    first, end = [tl.minimum(tl.cdiv(tl.maximum(bound, 0), cost), steps) for bound in (low, low + share)]
    tl.store(schedule.sizes + i, size)
    tl.store(schedule.firsts + i, first * step_keys())
    tl.store(schedule.ends + i, tl.minimum(end * step_keys(), longest))
    busy = tc.ballot(first < end)
    tl.store(schedule.busy + tc.warp_id(), busy, mask=tc.lane_id() == 0)
    tc.barrier()
    return schedule


@tc.thread
def fill_tails(schedule, scores, scores_stride, count, capacity):
    """Each block of the grid takes a strip of columns, and each warp a row at a time."""
    strip = tl.cdiv(capacity, tl.num_programs(0) * LANES) * LANES
    low = tl.program_id(0) * strip
    for i in range(tc.warp_id(), count, tc.num_warps()):
        first = tl.maximum(low, tl.load(schedule.lengths + i))
        for column in range(first + tc.lane_id(), tl.minimum(low + strip, capacity), LANES):
            tl.store(scores + i * scores_stride + column, -float("inf"))


@tc.thread
def score(
    q, q_stride0, q_stride1, weights, weights_stride0, cache, cache_stride, requests, page_table, slot_table,
    table_stride, table_rows, ratio, slot_count, lengths, max_length, scores, scores_stride0, capacity, rows, slab_rows,
    HEADS: tl.constexpr, HEAD_DIM: tl.constexpr, PAGE_SIZE: tl.constexpr, CACHE_FORMAT: tl.constexpr,
    ROUNDING: tl.constexpr, FILL_TAIL: tl.constexpr, TARGET: tl.constexpr, DEPTH: tl.constexpr, GROUP: tl.constexpr,
    PAIRS: tl.constexpr, STREAMING: tl.constexpr,
):
    """The grid's second axis runs over slabs of at most as many rows as a block has threads."""
    first_row = tl.program_id(1) * slab_rows
    count = tl.minimum(rows - first_row, slab_rows).to(tl.int32)
    keys = open_cache(cache, cache_stride, CACHE_FORMAT, HEAD_DIM, PAGE_SIZE, STREAMING)
    addressing = Addressing(page_table, slot_table, table_stride, table_rows, ratio, slot_count, PAGE_SIZE)
    queries = allocate_queries(GROUP, CACHE_FORMAT, HEADS, ROUNDING, TARGET == "sm_90a")
    schedule = plan(requests, lengths, tl.minimum(max_length, capacity), first_row, count, GROUP)

    for warp in tl.range(tl.cdiv(count, LANES), loop_unroll_factor=1):
        busy = tc.shuffle(tl.load(schedule.busy + warp), 0)
        while busy != 0:
            i = warp * LANES + tc.trailing_zeros(busy)
            busy &= busy - 1
            # A shuffle tells the assembler that the whole warp has one value, as wgmma needs of its loop.
            size, first, end = [tc.shuffle(tl.load(p + i), 0) for p in (schedule.sizes, schedule.firsts, schedule.ends)]
            span = Span(first, step_keys(), end, tl.load(schedule.requests + i), end, None, 1)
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
            finish_staging(queries)
            stream = begin(keys, addressing, looked_up, DEPTH)
            tc.barrier()
            team = Team(scores + row * scores_stride0, scores_stride0, size, schedule.lengths + i, PAIRS)
            score_span(keys, addressing, queries, span, stream, end, team)
            tc.barrier()
    if FILL_TAIL:
        fill_tails(schedule, scores + first_row * scores_stride0, scores_stride0, count, capacity.to(tl.int32))
