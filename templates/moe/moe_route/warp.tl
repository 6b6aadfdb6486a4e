"""Routing with one warp for every ROWS tokens.

The warp first reads each row together, a run of experts to a lane. Once the experts are chosen (see topk.tl), lane
`row * SLOTS + slot` looks after one slot of one row. One row gives the shortest wait; more rows share the cost of the
second half and hide each other's latency.
"""

from collections import namedtuple

import triton
import triton.language as tl
import tilecast.language as tc

from lib.order import key_to_float, nan_as_lowest, order_key
from lib.scan import LANES, doublings
from moe.scores import inverse_total, needs_total, normalise, score, softmax_term, split_term
from tokens import Images, Padding, bias_of, pack, read_padding
from topk import ID_BITS, MOST_TAGS, UNAVAILABLE, cost_of, distribute, first_expert, load_value, make_queue, pop_topk
from topk import store_interleaved, winners, winners_with_ties

# The operator's constants, and the sweep's.
Router = namedtuple("Router", [
    "experts", "topk", "scoring", "has_bias", "groups", "topk_groups", "renormalize", "epsilon", "shared_experts",
    "hash", "rows", "per_lane", "expect_ties", "crowded",
])
Inputs = namedtuple("Inputs", [
    "logits", "logits_stride", "bias", "scale", "shared_weight", "padding", "images", "token_ids", "table",
    "table_stride", "vocab",
])
Outputs = namedtuple("Outputs", ["weights", "weights_stride", "ids", "ids_stride", "packed", "packed_stride"])
# One lane's part of a token's outputs: tiles with its slot, and then its share of the shared experts.
Routed = namedtuple("Routed", ["token", "columns", "exist", "ids", "weights"])


def slots_of(router):
    return triton.next_power_of_2(router.topk)


def group_lanes_of(router):
    return LANES // triton.next_power_of_2(router.groups)


@tc.thread
def softmax_statistics(logit, NEEDS_TOTAL: tl.constexpr):
    """The row's largest logit, and its inverse total."""
    peak = key_to_float(tc.redux_max(order_key(nan_as_lowest(tl.max(logit)))))
    inverse = 1.0
    if NEEDS_TOTAL:
        coarse, fine = split_term(softmax_term(logit, peak))
        inverse = inverse_total(tc.redux_add(tl.sum(coarse)), tc.redux_add(tl.sum(fine)))
    return peak, inverse


@tc.thread
def of_my_row(values, row):
    mine = values[0]
    for other in tl.static_range(1, len(values)):
        mine = tl.where(row == other, values[other], mine)
    return mine


@tc.thread
def my_experts(ROUTER: tl.constexpr):
    """The ids of the run that this lane reads, and which of them exist."""
    GROUP_SIZE: tl.constexpr = ROUTER.experts // ROUTER.groups
    GROUP_LANES: tl.constexpr = group_lanes_of(ROUTER)
    lane = tc.lane_id()
    index = tl.arange(0, ROUTER.per_lane)
    exists = tl.full(index.shape, True, tl.int1)
    if LANES * ROUTER.per_lane > ROUTER.experts:
        exists = (lane % GROUP_LANES * ROUTER.per_lane + index < GROUP_SIZE) & (lane < ROUTER.groups * GROUP_LANES)
    return first_expert(lane, GROUP_SIZE, GROUP_LANES, ROUTER.per_lane) + index, exists


@tc.thread
def rank_experts(rows, starts, statistics, inputs, my_row, ROUTER: tl.constexpr):
    """Returns the expert of this lane's slot, and its score if there is a bias or else its logit."""
    HAS_BIAS: tl.constexpr = ROUTER.has_bias
    TOPK: tl.constexpr = ROUTER.topk
    SLOTS: tl.constexpr = slots_of(ROUTER)
    GROUP_LANES: tl.constexpr = group_lanes_of(ROUTER)
    PER_LANE: tl.constexpr = ROUTER.per_lane
    ROW: tl.constexpr = LANES * PER_LANE
    expert, exists = my_experts(ROUTER)
    # A 16-bit logit leaves room in its cost for the id. Then nothing ties, and nothing is looked up.
    PACKED: tl.constexpr = not HAS_BIAS and rows[0].dtype != tl.float32
    if not PACKED:
        costs = tc.shared(tl.uint32, tc.num_warps() * len(rows) * ROW) + tc.warp_id() * (len(rows) * ROW)
    if HAS_BIAS:
        scores = tc.shared(tl.float32, tc.num_warps() * len(rows) * ROW) + tc.warp_id() * (len(rows) * ROW)
        offset = tl.load(inputs.bias + expert, mask=exists).to(tl.float32)

    # Each lane turns its experts into a sorted queue of costs.
    queues = []
    for row in tl.static_range(len(rows)):
        key = rows[row].to(tl.float32)
        if HAS_BIAS:
            key = score(key, statistics[row][0], statistics[row][1], ROUTER.scoring)
            store_interleaved(scores + row * ROW, key)
            key += bias_of(starts[row], offset, inputs.images, expert, exists)
        cost = cost_of(key)
        if PACKED:
            cost = (cost & (UNAVAILABLE ^ ID_BITS)) | expert
        elif ROUTER.groups > 1 or TOPK > PER_LANE:
            cost = tl.minimum(cost, UNAVAILABLE - 1)  # A NaN must beat a lower lane that has nothing to offer.
        cost = tl.where(exists, cost, UNAVAILABLE)
        if not PACKED:
            store_interleaved(costs + row * ROW, cost)
        queues = queues + [make_queue(cost, ROUTER.groups, ROUTER.topk_groups, GROUP_LANES, HAS_BIAS)]

    # The warp merges the queues, and each lane finds the expert that won its slot.
    if PACKED:
        bests, _ = pop_topk(queues, TOPK, False, ROUTER.crowded)
        won = distribute(bests, SLOTS)
        chosen = (won & ID_BITS).to(tl.int32)
        negated_bits = key_to_float(won).to(tl.int32, bitcast=True) & ~ID_BITS
        value = -negated_bits.to(tl.float32, bitcast=True)
    else:
        tc.sync_warp()
        if ROUTER.expect_ties or PER_LANE > MOST_TAGS:
            won, holder, index = winners_with_ties(queues, costs + my_row * ROW, TOPK, SLOTS, ROUTER.crowded)
        else:
            won, holder, index = winners(queues, costs + my_row * ROW, TOPK, SLOTS, ROUTER.crowded)
        chosen = first_expert(holder, ROUTER.experts // ROUTER.groups, GROUP_LANES, PER_LANE) + index
        value = load_value(scores + my_row * ROW, holder, index, PER_LANE) if HAS_BIAS else -key_to_float(won)
    return chosen, value


@tc.thread
def look_up_expert(inputs, rows, token, slot, ROUTER: tl.constexpr):
    """Returns whether the token id is in range, the table's expert for this slot or -1, and that expert's logit.

    Loading that logit would be the third wait for memory in a row, so a small batch takes it from the whole row.
    """
    PER_LANE: tl.constexpr = ROUTER.per_lane
    token_id = tl.load(inputs.token_ids + token).to(tl.int64)
    known = (token_id >= 0) & (token_id < inputs.vocab)
    entry = tl.load(inputs.table + token_id * inputs.table_stride + slot, mask=known & (slot < ROUTER.topk), other=-1)
    chosen = tl.where((entry >= 0) & (entry < ROUTER.experts), entry.to(tl.int32), -1)
    if ROUTER.crowded or len(rows) > 1 or ROUTER.groups > 1:
        logit = tl.load(inputs.logits + token.to(tl.int64) * inputs.logits_stride + chosen, mask=chosen >= 0)
    else:
        row = tc.shared(tl.float32, tc.num_warps() * LANES * PER_LANE) + tc.warp_id() * (LANES * PER_LANE)
        store_interleaved(row, rows[0].to(tl.float32))
        tc.sync_warp()
        expert = tl.maximum(chosen, 0)
        logit = load_value(row, expert // PER_LANE, expert % PER_LANE, PER_LANE)
    return known, chosen, logit.to(tl.float32)


@tc.thread
def sum_of_slots(weight, SLOTS: tl.constexpr, CROWDED: tl.constexpr):
    """Adds as a tree of neighbours: (w0 + w1) + (w2 + w3), and so on. Fetching up to 8 leaves at once takes more
    shuffles, but none of them waits for another."""
    AT_ONCE: tl.constexpr = 1 if CROWDED else min(SLOTS, 8)
    terms = [weight] + [tc.shuffle_xor(weight, distance) for distance in range(1, AT_ONCE)]
    for _ in doublings(AT_ONCE):
        terms = [terms[first] + terms[first + 1] for first in range(0, len(terms), 2)]
    total = terms[0]
    for distance in doublings(SLOTS // AT_ONCE):
        total += tc.shuffle_xor(total, distance * AT_ONCE)
    return total


@tc.thread
def with_shared_experts(token, exists, slot, live, chosen, weight, shared_weight, ROUTER: tl.constexpr):
    shared = [first + slot for first in range(0, ROUTER.shared_experts, slots_of(ROUTER))]
    return Routed(
        token,
        tc.tile([slot] + [ROUTER.topk + number for number in shared]),
        tc.tile([slot < ROUTER.topk] + [number < ROUTER.shared_experts for number in shared]) & exists,
        tl.where(live, tc.tile([chosen] + [ROUTER.experts + number for number in shared]), -1),
        tl.where(live, tc.tile([weight] + [shared_weight for _ in shared]), 0.0),
    )


@tc.thread
def route_rows(first_token, tokens, inputs, ROUTER: tl.constexpr):
    """Routes the rows from `first_token` on. Those past the end repeat the last, so there must be one."""
    ROWS: tl.constexpr = ROUTER.rows
    SLOTS: tl.constexpr = slots_of(ROUTER)
    NEEDS_TOTAL: tl.constexpr = needs_total(ROUTER.scoring, ROUTER.has_bias, ROUTER.renormalize, ROUTER.epsilon)
    NEEDS_STATISTICS: tl.constexpr = NEEDS_TOTAL or (ROUTER.hash and ROUTER.scoring == "softmax")
    lane = tc.lane_id()

    # Start the loads: of every row's logits, and of the padding of this lane's own row.
    expert, exists = my_experts(ROUTER)
    starts = [tl.minimum(first_token + row, tokens - 1).to(tl.uint32).to(tl.int64) for row in range(ROWS)]
    rows = [
        tl.load(inputs.logits + start * inputs.logits_stride + expert, mask=exists, other=-float("inf"))
        for start in starts
    ]
    slot = lane % SLOTS
    my_row = lane // SLOTS % ROWS
    token = tl.minimum(first_token + my_row, tokens - 1)
    live_tokens, padding = read_padding(token, tokens, inputs.padding)

    # Choose this slot's expert, and find its score.
    statistics = [(0.0, 1.0) for _ in rows]
    if NEEDS_STATISTICS:
        statistics = [softmax_statistics(row.to(tl.float32), NEEDS_TOTAL) for row in rows]
    peak = of_my_row([pair[0] for pair in statistics], my_row)
    inverse = of_my_row([pair[1] for pair in statistics], my_row)
    if ROUTER.hash:
        known, chosen, value = look_up_expert(inputs, rows, token, slot, ROUTER)
        padding = tl.where(known, padding, 1)
        used = chosen >= 0
    else:
        chosen, value = rank_experts(rows, starts, statistics, inputs, my_row, ROUTER)
        used = slot < ROUTER.topk
        if ROUTER.scoring == "softmax" and not NEEDS_STATISTICS:
            peak = tc.shuffle(value, lane - slot)
    if ROUTER.hash or not ROUTER.has_bias:
        value = score(value, peak, inverse, ROUTER.scoring)

    # Make the score a weight.
    weight = tl.where(used, tl.maximum(value, 0.0), 0.0)
    if ROUTER.renormalize:
        weight = normalise(weight, sum_of_slots(weight, SLOTS, ROUTER.crowded), ROUTER.epsilon)
    weight = tl.where(used, weight * inputs.scale, 0.0)
    is_mine = (lane < ROWS * SLOTS) & (first_token + my_row < tokens)
    live = (token < live_tokens) & (padding == 0)
    return with_shared_experts(token, is_mine, slot, live, chosen, weight, inputs.shared_weight, ROUTER)


@tc.thread
def write_routes(routed, outputs):
    row = routed.token.to(tl.uint32).to(tl.int64)
    tl.store(outputs.ids + row * outputs.ids_stride + routed.columns, routed.ids, mask=routed.exist)
    tl.store(outputs.weights + row * outputs.weights_stride + routed.columns, routed.weights, mask=routed.exist)
    if outputs.packed is not None:
        both = pack(routed.ids, routed.weights)
        tl.store(outputs.packed + row * outputs.packed_stride + routed.columns, both, mask=routed.exist)


@tc.thread
def warp_in_each_lane():
    """ptxas sees that tc.warp_id() is uniform, and its detour through the uniform registers delays the first load."""
    return tl.umulhi(tc.thread_id().to(tl.uint32), (1 << 32) // LANES + 1).to(tl.int32)


@tc.thread
def route(
    logits, logits_stride0, bias, scale, shared_weight, valid_tokens, is_padding, token_ids, table, table_stride0,
    vocab, image_bias, first_image_id, last_image_id, rank_tokens, rank_rows, weights, weights_stride0, ids,
    ids_stride0, packed, packed_stride0, tokens, EXPERTS: tl.constexpr, TOPK: tl.constexpr, SCORING: tl.constexpr,
    HAS_BIAS: tl.constexpr, RANKED_GROUPS: tl.constexpr, KEPT_GROUPS: tl.constexpr, RENORMALIZE: tl.constexpr,
    EPSILON: tl.constexpr, SHARED_EXPERTS: tl.constexpr, HASH: tl.constexpr, ROWS: tl.constexpr,
    LANE_EXPERTS: tl.constexpr, EXPECT_TIES: tl.constexpr, CROWDED: tl.constexpr, DEPENDENT: tl.constexpr,
):
    ROUTER: tl.constexpr = Router(
        EXPERTS, TOPK, SCORING, HAS_BIAS, RANKED_GROUPS, KEPT_GROUPS, RENORMALIZE, EPSILON, SHARED_EXPERTS, HASH, ROWS,
        LANE_EXPERTS, EXPECT_TIES, CROWDED,
    )
    inputs = Inputs(
        logits, logits_stride0, bias, scale, shared_weight, Padding(valid_tokens, is_padding, rank_tokens, rank_rows),
        Images(image_bias, token_ids, first_image_id, last_image_id), token_ids, table, table_stride0, vocab,
    )
    if DEPENDENT:
        tc.launch_dependents()
    first_token = (tl.program_id(0) * tc.num_warps() + warp_in_each_lane()) * ROWS
    routed = route_rows(first_token, tl.cast(tokens, tl.int32), inputs, ROUTER)
    write_routes(routed, Outputs(weights, weights_stride0, ids, ids_stride0, packed, packed_stride0))
