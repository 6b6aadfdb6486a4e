"""A warp picks the best experts of a few rows.

Each lane holds a run of consecutive experts as costs: integers of which the least is the best. It sorts them into a
queue. Each of TOPK iterations finds the least head with one `redux`, and pops it from its lane's queue. Only costs are
sorted, which takes two instructions a comparison where carrying ids would take five. A winner's id is found afterwards,
for all iterations at once, by looking for its cost in the lane that held it.

The lanes then change roles: lane `row * SLOTS + slot` gets the winner of iteration `slot` in that row.
"""

import triton.language as tl
import tilecast.language as tc

from lib.network import sort_rising
from lib.order import key_to_float, order_key
from lib.scan import LANES, doublings

UNAVAILABLE = 0xFFFFFFFF
ID_BITS = 0x3FF  # A float32 made from 16 bits has room here for any expert's id.
# The tag of index i is (32 << i) | i, so index 2 has 0b100_00010. The XOR of the tags that match gives the index if
# there is one match, and shows in its upper bits if there are more. A word has room for 27 such bits.
FIRST_MATCH = 32
MOST_TAGS = 27


@tc.thread
def cost_of(key):
    """The GPU's arithmetic gives one NaN only, a positive one. So negating the key makes NaN cost the most."""
    return order_key(-key)


@tc.thread
def first_expert(lane, GROUP_SIZE: tl.constexpr, GROUP_LANES: tl.constexpr, PER_LANE: tl.constexpr):
    """Each group has GROUP_LANES lanes to itself. Experts rise with the lane, so a tie goes to the lowest lane.

    With groups of 20 experts, 4 lanes a group and 6 experts a lane, lanes 0 to 5 start at 0, 6, 12, 18, 20 and 26."""
    if GROUP_LANES == LANES or GROUP_LANES * PER_LANE == GROUP_SIZE:
        first = lane * PER_LANE
    else:
        first = lane // GROUP_LANES * GROUP_SIZE + lane % GROUP_LANES * PER_LANE
    return first


@tc.thread
def group_cost(queue, GROUP_LANES: tl.constexpr, HAS_BIAS: tl.constexpr):
    """The cost of the group's best key, or with a bias of the sum of its two best."""
    best = queue[0]
    second = queue[1] if queue.shape[0] > 1 else tl.full((), UNAVAILABLE, tl.uint32)
    for distance in doublings(GROUP_LANES):
        other = tc.shuffle_xor(best, distance)
        if HAS_BIAS:
            worse_best = tl.maximum(best, other)
            better_second = tl.minimum(second, tc.shuffle_xor(second, distance))
            second = tl.minimum(worse_best, better_second)
        best = tl.minimum(best, other)
    if HAS_BIAS:
        best = order_key(key_to_float(best) + key_to_float(second))
    return best


@tc.thread
def group_is_kept(cost, GROUPS: tl.constexpr, TOPK_GROUPS: tl.constexpr, GROUP_LANES: tl.constexpr):
    """The lanes of a group share the work of counting the groups that beat it."""
    group = tc.lane_id() // GROUP_LANES
    group_mask = tl.full((), (1 << GROUP_LANES) - 1, tl.uint32) << (group * GROUP_LANES)
    ahead = 0
    for first in tl.static_range(0, GROUPS, GROUP_LANES):
        other = first + tc.lane_id() % GROUP_LANES
        other_cost = tc.shuffle(cost, other * GROUP_LANES % LANES)
        beaten = (other_cost < cost) | ((other_cost == cost) & (other < group))
        ahead += tc.popcount(tc.ballot(beaten & (other < GROUPS)) & group_mask).to(tl.int32)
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
def pop_best(queues, BREAK_TIES: tl.constexpr, CROWDED: tl.constexpr):
    """Returns for each row its queue, the cost that won, and the lanes that held it. All of those pop it, or with
    BREAK_TIES only the lowest."""
    bests = [tc.redux_min(queue[0]) for queue in queues]
    wins = [queue[0] == best for queue, best in zip(queues, bests)]
    holders = [tc.ballot(won) for won in wins]
    if BREAK_TIES:
        wins = [won & ((tied & tc.lanes_below()) == 0) for won, tied in zip(wins, holders)]
    return [pop_if(queue, won, CROWDED) for queue, won in zip(queues, wins)], bests, holders


@tc.thread
def pop_topk(queues, TOPK: tl.constexpr, BREAK_TIES: tl.constexpr, CROWDED: tl.constexpr):
    """Returns the winning costs and their holders, as lists by slot and row."""
    bests = []
    holders = []
    for _ in tl.static_range(TOPK):
        queues, best, tied = pop_best(queues, BREAK_TIES, CROWDED)
        bests = bests + [best]
        holders = holders + [tied]
    return bests, holders


@tc.thread
def keep_if_mine(mine, results, slot, SLOTS: tl.constexpr):
    for row in tl.static_range(len(results)):
        mine = tl.where(tc.lane_id() == row * SLOTS + slot, results[row], mine)
    return mine


@tc.thread
def distribute(results, SLOTS: tl.constexpr):
    """Gives each lane the result of its own slot and row. A lane without a slot gets another of its row.

    Selecting is quickest for one row. Several rows mean a large batch, which is bound by such integer instructions.
    """
    TOPK: tl.constexpr = len(results)
    ROWS: tl.constexpr = len(results[0])
    if ROWS == 1:
        mine = results[0][0]
        for slot in tl.static_range(1, TOPK):
            mine = keep_if_mine(mine, results[slot], slot, SLOTS)
    else:
        shared = tc.shared(tl.uint32, tc.num_warps() * ROWS * SLOTS) + tc.warp_id() * (ROWS * SLOTS)
        in_order = tc.tile([results[min(slot, TOPK - 1)][row] for row in range(ROWS) for slot in range(SLOTS)])
        tl.store(shared + tl.arange(0, ROWS * SLOTS), in_order, mask=tc.lane_id() == 0)
        tc.sync_warp()
        mine = tl.load(shared + tc.lane_id() % (ROWS * SLOTS))
    return mine


@tc.thread
def replace_by_product(old, new, condition):
    """As tl.where, but on the multiplier, which is idle here. ptxas cannot tell that the factor is 1."""
    one = tc.popcount(tc.lanes_below() + 1)
    return tc.asm("@$2 mul.lo.u32 $0, $1, $3;", old, new, condition, one)


@tc.thread
def pop_if(queue, pops, CROWDED: tl.constexpr):
    LAST: tl.constexpr = queue.shape[0] - 1
    for index in tl.static_range(LAST):
        if CROWDED:
            queue[index] = replace_by_product(queue[index], queue[index + 1], pops)
        else:
            queue[index] = tl.where(pops, queue[index + 1], queue[index])
    queue[LAST] = tl.where(pops, UNAVAILABLE, queue[LAST])
    return queue


def piece_length(per_lane):
    """The widest access, of up to four words, that divides a lane's values."""
    return max([length for length in (1, 2, 4) if per_lane % length == 0])


@tc.thread
def store_interleaved(memory, values):
    """Writes a lane's values in pieces, with the lanes' pieces side by side so that no bank is hit twice.

    With 8 values a lane: | lane 0: 0-3 | lane 1: 0-3 | ... | lane 31: 0-3 | lane 0: 4-7 | lane 1: 4-7 | ...
    """
    PIECE: tl.constexpr = piece_length(values.shape[0])
    for index in tl.static_range(0, values.shape[0], PIECE):
        tl.store(memory + index * LANES + tc.lane_id() * PIECE + tl.arange(0, PIECE), values[index : index + PIECE])


@tc.thread
def load_lane(memory, lane, PER_LANE: tl.constexpr):
    PIECE: tl.constexpr = piece_length(PER_LANE)
    pieces = memory + lane * PIECE + tl.arange(0, PIECE)
    return tc.tile([tl.load(pieces + index * LANES) for index in range(0, PER_LANE, PIECE)])


@tc.thread
def load_value(memory, lane, index, PER_LANE: tl.constexpr):
    PIECE: tl.constexpr = piece_length(PER_LANE)
    return tl.load(memory + (index & -PIECE) * LANES + lane * PIECE + (index & (PIECE - 1)))


@tc.thread
def find_tags(costs, holder, won, tags):
    """The XOR of the tags of the indices at which lane `holder` has the cost `won`."""
    matching = tl.where(load_lane(costs, holder, tags.shape[0]) == won, tags, 0)
    return tl.xor_sum(matching, axis=0)


@tc.thread
def winners_with_ties(
    queues, costs, TOPK: tl.constexpr, SLOTS: tl.constexpr, CROWDED: tl.constexpr, UNROLL: tl.constexpr = True
):
    """Returns the winner's cost, its lane, and its index in that lane. `costs` has this lane's row, interleaved."""
    PER_LANE: tl.constexpr = queues[0].shape[0]
    if UNROLL:
        bests, tied = pop_topk(queues, TOPK, True, CROWDED)
        won = distribute(bests, SLOTS)
        holders = distribute(tied, SLOTS)
    else:
        won = tl.zeros((), tl.uint32)
        holders = tl.full((), 1, tl.uint32)
        for slot in tl.range(TOPK, loop_unroll_factor=1):
            queues, bests, tied = pop_best(queues, True, CROWDED)
            won = keep_if_mine(won, bests, slot, SLOTS)
            holders = keep_if_mine(holders, tied, slot, SLOTS)
    holder = tc.trailing_zeros(holders).to(tl.int32)
    matches = find_tags(costs, holder, won, tl.full((PER_LANE,), 1, tl.uint32) << tl.arange(0, PER_LANE))

    # A lane that holds a cost several times wins that many slots in a row, and each slot takes the next match.
    repeats = (tc.shuffle_up(won, 1) == won) & (tc.shuffle_up(holder, 1) == holder) & (tc.lane_id() % SLOTS > 0)
    repeats &= (tc.lane_id() % SLOTS < TOPK) & (tc.lane_id() < len(queues) * SLOTS)
    up_to_me = tc.ballot(repeats) << (LANES - 1 - tc.lane_id())  # This lane's bit is on top.
    earlier = tc.leading_zeros(~up_to_me).to(tl.int32)
    for _ in tl.range(earlier, loop_unroll_factor=1):
        matches &= matches - 1
    return won, holder, tl.minimum(tc.trailing_zeros(matches).to(tl.int32), PER_LANE - 1)


@tc.thread
def winners(queues, costs, TOPK: tl.constexpr, SLOTS: tl.constexpr, CROWDED: tl.constexpr):
    """As winners_with_ties, with shorter iterations that assume no winner ties. If one does, the warp starts again."""
    PER_LANE: tl.constexpr = queues[0].shape[0]
    bests, tied = pop_topk(queues, TOPK, False, CROWDED)
    won = distribute(bests, SLOTS)
    holders = distribute(tied, SLOTS)
    holder = LANES - 1 - tc.leading_zeros(holders).to(tl.int32)
    indices = tl.arange(0, PER_LANE).to(tl.uint32)
    found = find_tags(costs, holder, won, (FIRST_MATCH << indices) | indices)
    matches = found // FIRST_MATCH
    index = (found % FIRST_MATCH).to(tl.int32)
    further_bits = (holders & (holders - 1)) | (matches & (matches - 1))
    if tc.any(further_bits != 0):
        won, holder, index = winners_with_ties(queues, costs, TOPK, SLOTS, CROWDED=False, UNROLL=False)
    return won, holder, index
