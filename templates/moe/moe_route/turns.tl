"""A warp picks the best experts of a few rows.

Each lane holds a run of consecutive experts as costs: integers of which the least is the best. It sorts them into a
queue. In each turn one `redux` finds the least head, and its lane moves on. Only costs are sorted, which takes two
instructions a comparison where carrying ids would take five; a winner's id is found afterwards, for all turns at once,
by looking for its cost in the lane that held it.

The lanes then change roles: lane `row * SLOTS + turn` gets the winner of that turn in that row.
"""

import triton.language as tl
import tilecast.language as tc

from lib.network import sort_rising
from lib.order import key_to_float, order_key
from lib.scan import LANES, doublings

UNAVAILABLE = 0xFFFFFFFF
ID_BITS = 0x3FF  # A float32 made from 16 bits has room here for any expert's id.
FIRST_MATCH = 32  # A mark has a place in its low bits and a bit for that place above them, which leaves room for 27.
MOST_MARKS = 27


@tc.thread
def cost_of(key):
    """The GPU's arithmetic gives one NaN only, a positive one. So negating the key makes NaN cost the most."""
    return order_key(-key)


@tc.thread
def first_expert(lane, GROUP_SIZE: tl.constexpr, GROUP_LANES: tl.constexpr, PER_LANE: tl.constexpr):
    """Each group has GROUP_LANES lanes to itself. Experts rise with the lane, so a tie goes to the lowest lane."""
    if GROUP_LANES == LANES or GROUP_LANES * PER_LANE == GROUP_SIZE:
        first = lane * PER_LANE
    else:
        first = lane // GROUP_LANES * GROUP_SIZE + lane % GROUP_LANES * PER_LANE
    return first


@tc.thread
def group_cost(queue, GROUP_LANES: tl.constexpr, HAS_BIAS: tl.constexpr):
    best = queue[0]
    second = queue[1] if queue.shape[0] > 1 else tl.full((), UNAVAILABLE, tl.uint32)
    for distance in doublings(GROUP_LANES):
        other = tc.shuffle_xor(best, distance)
        if HAS_BIAS:
            second = tl.minimum(tl.maximum(best, other), tl.minimum(second, tc.shuffle_xor(second, distance)))
        best = tl.minimum(best, other)
    if HAS_BIAS:
        best = order_key(key_to_float(best) + key_to_float(second))
    return best


@tc.thread
def group_is_kept(cost, GROUPS: tl.constexpr, TOPK_GROUPS: tl.constexpr, GROUP_LANES: tl.constexpr):
    """The lanes of a group share the work of counting the groups that beat it."""
    group = tc.lane_id() // GROUP_LANES
    teammates = tl.full((), (1 << GROUP_LANES) - 1, tl.uint32) << (group * GROUP_LANES)
    ahead = 0
    for first in tl.static_range(0, GROUPS, GROUP_LANES):
        rival = first + tc.lane_id() % GROUP_LANES
        rival_cost = tc.shuffle(cost, rival * GROUP_LANES % LANES)
        beaten = (rival_cost < cost) | ((rival_cost == cost) & (rival < group))
        ahead += tc.popcount(tc.ballot(beaten & (rival < GROUPS)) & teammates).to(tl.int32)
    return ahead < TOPK_GROUPS


@tc.thread
def make_queue(
    cost, GROUPS: tl.constexpr, TOPK_GROUPS: tl.constexpr, GROUP_LANES: tl.constexpr, HAS_BIAS: tl.constexpr
):
    queue = sort_rising(cost)
    if TOPK_GROUPS < GROUPS:
        kept = group_is_kept(group_cost(queue, GROUP_LANES, HAS_BIAS), GROUPS, TOPK_GROUPS, GROUP_LANES)
        queue[0] = tl.where(kept, queue[0], UNAVAILABLE)
    return queue


@tc.thread
def take_turn(queues, BREAK_TIES: tl.constexpr, CROWDED: tl.constexpr):
    """Returns for each row its queue, the cost that won, and the lanes that held it. All move on, unless BREAK_TIES."""
    bests = [tc.redux_min(queue[0]) for queue in queues]
    wins = [queue[0] == best for queue, best in zip(queues, bests)]
    holders = [tc.ballot(won) for won in wins]
    if BREAK_TIES:
        wins = [won & ((tied & tc.lanes_below()) == 0) for won, tied in zip(wins, holders)]
    return [advance(queue, won, CROWDED) for queue, won in zip(queues, wins)], bests, holders


@tc.thread
def take_turns(queues, TOPK: tl.constexpr, BREAK_TIES: tl.constexpr, CROWDED: tl.constexpr):
    """Returns the winning costs and their holders, as lists by turn and row."""
    bests, holders = [], []
    for _ in tl.static_range(TOPK):
        queues, best, tied = take_turn(queues, BREAK_TIES, CROWDED)
        bests, holders = bests + [best], holders + [tied]
    return bests, holders


@tc.thread
def keep_if_mine(mine, results, turn, SLOTS: tl.constexpr):
    for row in tl.static_range(len(results)):
        mine = tl.where(tc.lane_id() == row * SLOTS + turn, results[row], mine)
    return mine


@tc.thread
def hand_out(results, SLOTS: tl.constexpr):
    """Gives each lane the result of its own turn and row. A lane without a turn gets another of its row.

    Selecting is quickest for one row. Several rows mean a large batch, which is bound by such integer instructions.
    """
    TOPK: tl.constexpr = len(results)
    ROWS: tl.constexpr = len(results[0])
    if ROWS == 1:
        mine = results[0][0]
        for turn in tl.static_range(1, TOPK):
            mine = keep_if_mine(mine, results[turn], turn, SLOTS)
    else:
        board = tc.shared(tl.uint32, tc.num_warps() * ROWS * SLOTS) + tc.warp_id() * (ROWS * SLOTS)
        in_order = tc.tile([results[min(turn, TOPK - 1)][row] for row in range(ROWS) for turn in range(SLOTS)])
        tl.store(board + tl.arange(0, ROWS * SLOTS), in_order, mask=tc.lane_id() == 0)
        tc.sync_warp()
        mine = tl.load(board + tc.lane_id() % (ROWS * SLOTS))
    return mine


@tc.thread
def replace_by_product(old, new, condition):
    """As tl.where, but on the multiplier, which is idle here. ptxas cannot tell that the factor is 1."""
    one = tc.popcount(tc.lanes_below() + 1)
    return tc.asm("@$2 mul.lo.u32 $0, $1, $3;", old, new, condition, one)


@tc.thread
def advance(queue, moves, CROWDED: tl.constexpr):
    LAST: tl.constexpr = queue.shape[0] - 1
    for place in tl.static_range(LAST):
        if CROWDED:
            queue[place] = replace_by_product(queue[place], queue[place + 1], moves)
        else:
            queue[place] = tl.where(moves, queue[place + 1], queue[place])
    queue[LAST] = tl.where(moves, UNAVAILABLE, queue[LAST])
    return queue


def piece_length(per_lane):
    return 4 if per_lane % 4 == 0 else 2 if per_lane % 2 == 0 else 1


@tc.thread
def stash(memory, values):
    """Writes a lane's values in pieces, with the lanes' pieces side by side so that no bank is hit twice."""
    PIECE: tl.constexpr = piece_length(values.shape[0])
    for place in tl.static_range(0, values.shape[0], PIECE):
        tl.store(memory + place * LANES + tc.lane_id() * PIECE + tl.arange(0, PIECE), values[place : place + PIECE])


@tc.thread
def stashed_lane(memory, lane, PER_LANE: tl.constexpr):
    PIECE: tl.constexpr = piece_length(PER_LANE)
    pieces = memory + lane * PIECE + tl.arange(0, PIECE)
    return tc.tile([tl.load(pieces + place * LANES) for place in range(0, PER_LANE, PIECE)])


@tc.thread
def stashed_value(memory, lane, place, PER_LANE: tl.constexpr):
    PIECE: tl.constexpr = piece_length(PER_LANE)
    return tl.load(memory + (place & -PIECE) * LANES + lane * PIECE + (place & (PIECE - 1)))


@tc.thread
def find(costs, holder, won, marks):
    """Joins the marks of the places at which lane `holder` has the cost `won`."""
    marked = tl.where(stashed_lane(costs, holder, marks.shape[0]) == won, marks, 0)
    return tl.xor_sum(marked, axis=0)


@tc.thread
def winners_with_ties(
    queues, costs, TOPK: tl.constexpr, SLOTS: tl.constexpr, CROWDED: tl.constexpr, UNROLL: tl.constexpr = True
):
    """Returns the winner's cost, its lane, and its place in that lane. `costs` is the stash of this lane's row."""
    PER_LANE: tl.constexpr = queues[0].shape[0]
    if UNROLL:
        bests, tied = take_turns(queues, TOPK, True, CROWDED)
        won, holders = hand_out(bests, SLOTS), hand_out(tied, SLOTS)
    else:
        won, holders = tl.zeros((), tl.uint32), tl.full((), 1, tl.uint32)
        for turn in tl.range(TOPK, loop_unroll_factor=1):
            queues, bests, tied = take_turn(queues, True, CROWDED)
            won, holders = keep_if_mine(won, bests, turn, SLOTS), keep_if_mine(holders, tied, turn, SLOTS)
    holder = tc.trailing_zeros(holders).to(tl.int32)
    matches = find(costs, holder, won, tl.full((PER_LANE,), 1, tl.uint32) << tl.arange(0, PER_LANE))

    # A lane that holds a cost several times wins that many turns in a row, and each turn takes the next match.
    repeats = (tc.shuffle_up(won, 1) == won) & (tc.shuffle_up(holder, 1) == holder) & (tc.lane_id() % SLOTS > 0)
    repeats &= (tc.lane_id() % SLOTS < TOPK) & (tc.lane_id() < len(queues) * SLOTS)
    earlier = tc.leading_zeros(~(tc.ballot(repeats) << (LANES - 1 - tc.lane_id()))).to(tl.int32)
    for _ in tl.range(earlier, loop_unroll_factor=1):
        matches &= matches - 1
    return won, holder, tl.minimum(tc.trailing_zeros(matches).to(tl.int32), PER_LANE - 1)


@tc.thread
def winners(queues, costs, TOPK: tl.constexpr, SLOTS: tl.constexpr, CROWDED: tl.constexpr):
    """As winners_with_ties, with shorter turns that assume no winner ties. If one does, the warp starts again."""
    PER_LANE: tl.constexpr = queues[0].shape[0]
    bests, tied = take_turns(queues, TOPK, False, CROWDED)
    won, holders = hand_out(bests, SLOTS), hand_out(tied, SLOTS)
    holder = LANES - 1 - tc.leading_zeros(holders).to(tl.int32)
    places = tl.arange(0, PER_LANE).to(tl.uint32)
    found = find(costs, holder, won, (FIRST_MATCH << places) | places)
    matches = found // FIRST_MATCH
    place = (found % FIRST_MATCH).to(tl.int32)
    if tc.any(((holders & (holders - 1)) | (matches & (matches - 1))) != 0):
        won, holder, place = winners_with_ties(queues, costs, TOPK, SLOTS, CROWDED=False, UNROLL=False)
    return won, holder, place
