"""Shares out the rows' contexts among the blocks of the grid.

Up to GROUP neighbouring rows of one request form a team, which loads each key once. Lengths are only known on the GPU,
so every block works out the same schedule from them. One long row among short ones thus spreads over the whole GPU.
"""

from collections import namedtuple

import triton
import triton.language as tl
import tilecast.language as tc

from indexer.addressing import divide, read_length, read_request
from indexer.producer import Span
from lib.scan import LANES, doublings, warp_inclusive_sum

DECODE_COST = 1  # Of a step's keys, where scoring them for one row costs 1.
SHORT_TEAM = 64  # Up to this many steps, charging for a team's start would more often push blocks into another step.

# `count` rows from `first_row` on, with lengths up to `most` and STEP keys to a step. A warp plans WARP_ROWS of them.
# A team's first row has a bit in `busy` if this block takes any of its columns, and its size and span in `teams`.
Schedule = namedtuple("Schedule", "requests lengths most first_row count GROUP STEP WARP_ROWS teams busy")


@triton.jit
def make_schedule(requests, lengths, most, first_row, count, GROUP: tl.constexpr, STEP: tl.constexpr):
    room = [tc.shared(tl.int32, tc.num_threads()) for _ in range(5)], tc.shared(tl.uint32, tc.num_warps())
    return Schedule(requests, lengths, most, first_row, count.to(tl.int32), GROUP, STEP, LANES // GROUP * GROUP, *room)


@tc.thread
def form_teams(request, length, present, GROUP: tl.constexpr):
    """Takes a row for each lane. A team's first lane gets its size and its longest length, and the others get 0.

    With a GROUP of 4, the requests 7 7 7 9 9 9 give the sizes 3 0 0 1 2 0."""
    lane = tc.lane_id()
    leads = tc.shuffle_up(request, 1) != request or lane % GROUP == 0 or not present
    size = tl.minimum(tc.trailing_zeros(tc.ballot(leads) >> lane.to(tl.uint32) >> 1), LANES - 1 - lane) + 1
    for distance in doublings(GROUP):
        length = tl.maximum(length, tl.where(distance < size, tc.shuffle_down(length, distance), 0))
    return tl.where(leads and present, size, 0), tl.where(leads and present, length, 0)


@triton.jit
def divide_up(x, divisor):
    return divide(tl.maximum(x, 0) + divisor - 1, divisor)


@tc.thread
def share_steps(steps, size, i, warps):
    """Lays the teams' steps end to end, and gives this block's equal share of their cost, as a range for each team."""
    totals, lane = tc.shared(tl.int32, tc.num_warps()), tc.lane_id()
    cost = size + DECODE_COST
    # A block that goes on to another team must stage its queries, which takes about as long as a step.
    team_cost = steps * cost + tl.where(steps > SHORT_TEAM and i > 0, 1 + DECODE_COST, 0)
    before = warp_inclusive_sum(team_cost) - steps * cost
    total = tc.redux_add(team_cost)
    if warps > 1:
        tl.store(totals + tc.warp_id(), total, lane == 0)
        tc.barrier()
        total = tl.load(totals + lane, lane < warps)
        before = before + tc.redux_add(tl.where(lane < tc.warp_id(), total, 0))
        total = tc.redux_add(total)
    share = divide_up(total, tl.num_programs(0))
    low = tl.program_id(0) * share - before
    return [tl.minimum(divide_up(bound, cost), steps) for bound in (low, low + share)]


@tc.thread
def plan(schedule, row_blocks):
    """It takes a thread for each row, and a barrier must follow. Every key waits for this, so one warp does it alone if
    it can. Each row then brings `row_blocks` to its team, unless sharing would save a block more than a step."""
    warps = tl.cdiv(schedule.count, schedule.WARP_ROWS)
    i = tc.warp_id() * schedule.WARP_ROWS + tc.lane_id()
    present = tc.lane_id() < schedule.WARP_ROWS and i < schedule.count
    if tc.warp_id() == 0 or warps > 1:
        row = schedule.first_row + tl.minimum(i, schedule.count - 1)
        request = tl.to_tensor(read_request(schedule.requests, row))
        length = tl.where(present, read_length(schedule.lengths, row, schedule.most), 0)
        size, longest = form_teams(request, length, present, schedule.GROUP)
        steps, blocks = divide_up(length, schedule.STEP), tl.num_programs(0)
        first, stride = tl.program_id(0) - i * row_blocks, size * row_blocks
        end = tl.where(0 <= first and first < stride, longest, 0)
        if warps > 1 or tc.redux_max(steps) * blocks > (tc.redux_add(steps) + blocks) * row_blocks:
            first, last = share_steps(divide_up(longest, schedule.STEP), size, i, warps)
            stride, end = 1, tl.minimum(last * schedule.STEP, longest)
        for field, value in zip(schedule.teams, (size, first * schedule.STEP, stride * schedule.STEP, end, request)):
            tl.store(field + i, value, present)
        tl.store(schedule.busy + tc.warp_id(), tc.ballot(tl.maximum(first, 0) * schedule.STEP < end), tc.lane_id() == 0)


@triton.jit
def for_each_team(schedule, serve, *arguments):
    """Calls `serve` with each team's first row, its size, this block's span of it, and what the last call gave."""
    step = 0
    for warp in tl.range(tl.cdiv(schedule.count, schedule.WARP_ROWS), loop_unroll_factor=1):
        busy = tl.load(schedule.busy + warp)
        while busy != 0:
            i = warp * schedule.WARP_ROWS + tc.trailing_zeros(busy)
            busy &= busy - 1
            size, first, stride, end, request = [tl.load(field + i) for field in schedule.teams]
            span = Span(first, stride, end, request, end, None, 1)
            step = serve(schedule.first_row + i, size, span, step, *arguments)


@tc.thread
def fill_tails(schedule, scores):
    """Each block of the grid takes a strip of columns, and each warp a row at a time."""
    capacity = scores.shape[1].to(tl.int32)
    strip = tl.cdiv(capacity, tl.num_programs(0) * LANES) * LANES
    low = tl.program_id(0) * strip
    for row in range(schedule.first_row + tc.warp_id(), schedule.first_row + schedule.count, tc.num_warps()):
        first = tl.maximum(low, read_length(schedule.lengths, row, schedule.most))
        for column in range(first + tc.lane_id(), tl.minimum(low + strip, capacity), LANES):
            tl.store(scores.pointer + row * scores.strides[0] + column, -float("inf"))
