"""Scores whole contexts on tensor cores.

Up to GROUP neighbouring rows of one request form a team, which loads and decodes each key once. Lengths are only known
here, so every block of the grid works out the same schedule from them: the teams' steps are laid end to end, and each
block takes an equal share of their cost. One long row among short ones thus spreads over the whole GPU.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from lib.indexer.addressing import Addressing, divide, read_length, read_request
from lib.indexer.cache import open_cache
from lib.indexer.fragments import allocate_queries, finish_staging, stage_queries
from lib.indexer.lookup import Span, first_blocks, look_up, step_keys
from lib.indexer.stream import Team, begin, score_span
from lib.scan import LANES, doublings, warp_inclusive_sum

DECODE_COST = 1  # Of a step's keys, where scoring them for one row costs 1.
SHORT_TEAM = 32  # Up to this many steps, charging for a team's start would more often push blocks into a second step.

# In shared memory, an entry for each row. A team's first row has its size and the columns that this block takes, and
# a bit in `busy` if there are any.
Schedule = namedtuple("Schedule", ["lengths", "requests", "sizes", "firsts", "ends", "busy"])


def warp_rows(GROUP):
    """How many rows a warp schedules. No team spans two warps."""
    return LANES // GROUP * GROUP


@tc.thread
def form_teams(request, length, present, GROUP: tl.constexpr):
    """Takes a row for each lane. A team's first lane gets its size and its longest length, and the others get 0."""
    lane = tc.lane_id()
    leads = tc.shuffle_up(request, 1) != request or lane % GROUP == 0 or not present
    size = tl.minimum(tc.trailing_zeros(tc.ballot(leads) >> lane.to(tl.uint32) >> 1), LANES - 1 - lane) + 1
    for distance in doublings(GROUP):
        length = tl.maximum(length, tl.where(distance < size, tc.shuffle_down(length, distance), 0))
    return tl.where(leads and present, size, 0), tl.where(leads and present, length, 0)


@tc.thread
def divide_up(x, divisor):
    return divide(tl.maximum(x, 0) + divisor - 1, divisor.to(tl.uint32))


@tc.thread
def plan(requests, lengths, most, first_row, count, GROUP: tl.constexpr):
    """Schedules `count` rows, a thread for each. Every key waits for this, so one warp does it alone if it can."""
    schedule = Schedule(
        *[tc.shared(tl.int32, tc.num_threads()) for _ in range(5)], tc.shared(tl.uint32, tc.num_warps())
    )
    totals, lane, warps = tc.shared(tl.int32, tc.num_warps()), tc.lane_id(), tl.cdiv(count, warp_rows(GROUP))
    i = tc.warp_id() * warp_rows(GROUP) + lane
    present = lane < warp_rows(GROUP) and i < count
    if tc.warp_id() == 0 or warps > 1:
        row = first_row + tl.minimum(i, count - 1)
        request, length = read_request(requests, row), read_length(lengths, row, most)
        size, longest = form_teams(tl.to_tensor(request), length, present, GROUP)
        steps, cost = divide_up(longest, tl.to_tensor(step_keys())), size + DECODE_COST
        # A block that goes on to another team must fill its pipeline again, which takes about as long as a step.
        team_cost = steps * cost + tl.where(steps > SHORT_TEAM and i > 0, 1 + DECODE_COST, 0)
        before, total = warp_inclusive_sum(team_cost) - steps * cost, tc.redux_add(team_cost)
        if warps > 1:
            tl.store(totals + tc.warp_id(), total, lane == 0)
            tc.barrier()
            total = tl.load(totals + lane, lane < warps)
            before, total = before + tc.redux_add(tl.where(lane < tc.warp_id(), total, 0)), tc.redux_add(total)

        share = divide_up(total, tl.num_programs(0))
        low = tl.program_id(0) * share - before
        first, end = [tl.minimum(divide_up(bound, cost), steps) for bound in (low, low + share)]
        entries = (length, request, size, first * step_keys(), tl.minimum(end * step_keys(), longest))
        for field in tl.static_range(len(entries)):
            tl.store(schedule[field] + i, entries[field], present)
        tl.store(schedule.busy + tc.warp_id(), tc.ballot(first < end), lane == 0)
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
    """The grid's second axis runs over slabs of at most as many rows as its warps can schedule."""
    first_row = tl.program_id(1) * slab_rows
    count = tl.minimum(rows - first_row, slab_rows).to(tl.int32)
    keys = open_cache(cache, cache_stride, CACHE_FORMAT, HEAD_DIM, PAGE_SIZE, STREAMING)
    addressing = Addressing(page_table, slot_table, table_stride, table_rows, ratio, slot_count, PAGE_SIZE)
    queries = allocate_queries(GROUP, CACHE_FORMAT, HEADS, ROUNDING, TARGET == "sm_90a")
    schedule = plan(requests, lengths, tl.minimum(max_length, capacity), first_row, count, GROUP)

    for warp in tl.range(tl.cdiv(count, warp_rows(GROUP)), loop_unroll_factor=1):
        busy = tc.shuffle(tl.load(schedule.busy + warp), 0)
        while busy != 0:
            i = warp * warp_rows(GROUP) + tc.trailing_zeros(busy)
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
