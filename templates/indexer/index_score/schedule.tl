"""Shares out the rows' contexts among the blocks of the grid.

Up to GROUP neighbouring rows of one request form a team, which loads each key once. Lengths are only known on the GPU,
so every block works out the same schedule from them. One long row among short ones thus spreads over the whole GPU.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from indexer.addressing import divide, read_length, read_request
from indexer.lookup import Span
from lib.scan import LANES, doublings, warp_inclusive_sum

DECODE_COST = 1  # Of a step's keys, where scoring them for one row costs 1.
SHORT_TEAM = 32  # Up to this many steps, charging for a team's start would more often push blocks into a second step.
ROW_BITS = 6  # Enough for 0 to 32.

# In shared memory, an entry for each row. A team's first row has its size and the columns that this block takes, and
# a bit in `busy` if there are any.
Schedule = namedtuple("Schedule", ["lengths", "requests", "sizes", "firsts", "ends", "busy"])
# This block is number `rank` of the `blocks` that serve the `size` rows from `row` on. `length` is that of the row
# with the lane's number.
Assignment = namedtuple("Assignment", ["row", "size", "request", "longest", "rank", "blocks", "length"])


def warp_rows(GROUP):
    """How many rows a warp schedules. No team spans two warps."""
    return LANES // GROUP * GROUP


@tc.thread
def leads_team(request, previous, present, GROUP: tl.constexpr):
    """Takes a row for each lane, with the request of the row before."""
    return previous != request or tc.lane_id() % GROUP == 0 or not present


@tc.thread
def form_teams(request, length, present, GROUP: tl.constexpr):
    """A team's first lane gets its size and its longest length, and the others get 0.

    With a GROUP of 4, the requests 7 7 7 9 9 9 give the sizes 3 0 0 1 2 0."""
    lane = tc.lane_id()
    leads = leads_team(request, tc.shuffle_up(request, 1), present, GROUP)
    size = tl.minimum(tc.trailing_zeros(tc.ballot(leads) >> lane.to(tl.uint32) >> 1), LANES - 1 - lane) + 1
    for distance in doublings(GROUP):
        length = tl.maximum(length, tl.where(distance < size, tc.shuffle_down(length, distance), 0))
    return tl.where(leads and present, size, 0), tl.where(leads and present, length, 0)


@tc.thread
def divide_up(x, divisor):
    return divide(tl.maximum(x, 0) + divisor - 1, divisor.to(tl.uint32))


@tc.thread
def plan(requests, lengths, most, first_row, count, GROUP: tl.constexpr, STEP: tl.constexpr):
    """Lays the teams' steps of STEP keys end to end, and gives each block an equal share of their cost.

    It takes a thread for each of `count` rows. Every key waits for this, so one warp does it alone if it can."""
    schedule = Schedule(
        *[tc.shared(tl.int32, tc.num_threads()) for _ in range(5)], tc.shared(tl.uint32, tc.num_warps())
    )
    totals = tc.shared(tl.int32, tc.num_warps())
    lane = tc.lane_id()
    warps = tl.cdiv(count, warp_rows(GROUP))
    i = tc.warp_id() * warp_rows(GROUP) + lane
    present = lane < warp_rows(GROUP) and i < count
    if tc.warp_id() == 0 or warps > 1:
        row = first_row + tl.minimum(i, count - 1)
        request = read_request(requests, row)
        length = read_length(lengths, row, most)
        size, longest = form_teams(tl.to_tensor(request), length, present, GROUP)
        steps = divide_up(longest, tl.to_tensor(STEP))
        cost = size + DECODE_COST
        # A block that goes on to another team must fill its pipeline again, which takes about as long as a step.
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
        first, end = [tl.minimum(divide_up(bound, cost), steps) for bound in (low, low + share)]
        entries = (length, request, size, first * STEP, tl.minimum(end * STEP, longest))
        for field in tl.static_range(len(entries)):
            tl.store(schedule[field] + i, entries[field], present)
        tl.store(schedule.busy + tc.warp_id(), tc.ballot(first < end), lane == 0)
    tc.barrier()
    return schedule


@tc.thread
def read_team(schedule, i, STEP: tl.constexpr):
    """The size of the team that row i leads, and this block's span of it."""
    # A shuffle tells the assembler that the whole warp has one value, as wgmma needs of its loop.
    size, first, end = [tc.shuffle(tl.load(p + i), 0) for p in (schedule.sizes, schedule.firsts, schedule.ends)]
    return size, Span(first, STEP, end, tl.load(schedule.requests + i), end, None, 1)


@tc.thread
def find_assignment(first_block, leads, request, length, count):
    """Takes a row for each lane, with the first block of the team that it leads."""
    lane = tc.lane_id()
    # A team's first block and its first row rise together, so one reduction finds both.
    # Block 5 and row 3 are 5 * 64 + 3.
    begun = first_block <= tl.program_id(0)
    bounds = first_block << ROW_BITS | lane
    low = tc.redux_max(tl.where(leads and begun, bounds, 0))
    high = tc.redux_min(tl.where(leads and not begun, bounds, tl.num_programs(0) << ROW_BITS | count))
    row, end = [x & ((1 << ROW_BITS) - 1) for x in (low, high)]
    low, high = [x >> ROW_BITS for x in (low, high)]
    longest = tc.redux_max(tl.where(row <= lane and lane < end, length, 0))
    return Assignment(row, end - row, tc.shuffle(request, row), longest, tl.program_id(0) - low, high - low, length)


@tc.thread
def balance_blocks(leads, steps):
    """Each team gets a block, and a part of the others in step with its cost."""
    leaders = tc.ballot(leads)
    cost = steps * tl.where(leads, 1 + DECODE_COST, 1)
    spare = (tl.num_programs(0) - tc.popcount(leaders)).to(tl.float32)
    share = spare * tc.rcp(tl.maximum(tc.redux_add(cost), 1).to(tl.float32))
    before = (warp_inclusive_sum(cost) - cost).to(tl.float32)
    return tc.popcount(leaders & tc.lanes_below()) + (before * share).to(tl.int32)


@tc.thread
def assign_team(requests, lengths, most, count, row_blocks, GROUP: tl.constexpr, STEP: tl.constexpr):
    """A quicker schedule, in which a block serves one team. One warp works it out, for at most 32 rows.

    Each row brings `row_blocks` to its team, unless balancing them saves more time than it takes."""
    lane = tc.lane_id()
    present = lane < count
    row = tl.minimum(lane, count - 1)
    request = read_request(requests, row)
    length = tl.where(present, read_length(lengths, row, most), 0)
    leads = leads_team(request, read_request(requests, tl.maximum(row - 1, 0)), present, GROUP) and present
    steps = divide(length + STEP - 1, STEP)
    blocks = tl.num_programs(0)
    uneven = tc.redux_max(steps) * blocks > (tc.redux_add(steps) + blocks) * row_blocks  # By over a step a block.
    assignment = find_assignment(lane * row_blocks, leads, request, length, count)
    if uneven:
        assignment = find_assignment(balance_blocks(leads, steps), leads, request, length, count)
    return assignment


@tc.thread
def fill_tails(lengths, scores, scores_stride, count, capacity):
    """Each block of the grid takes a strip of columns, and each warp a row at a time."""
    strip = tl.cdiv(capacity, tl.num_programs(0) * LANES) * LANES
    low = tl.program_id(0) * strip
    for i in range(tc.warp_id(), count, tc.num_warps()):
        first = tl.maximum(low, tl.load(lengths + i))
        for column in range(first + tc.lane_id(), tl.minimum(low + strip, capacity), LANES):
            tl.store(scores + i * scores_stride + column, -float("inf"))
