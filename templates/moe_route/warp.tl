"""Routing with one warp for every ROWS tokens.

The warp first reads each row together, a run of experts to a lane. Once the experts are chosen (see turns.tl), lane
`row * SLOTS + slot` looks after one slot of one row. One row gives the shortest wait; more rows share the cost of the
second half and hide each other's latency.
"""

import triton
import triton.language as tl
import tilecast.language as tc

from lib.order import key_to_float, order_key
from lib.scan import LANES, doublings
from lib.scores import inverse_total, needs_total, normalise, score, softmax_term, split_term
from turns import ID_BITS, UNAVAILABLE, cost_of, first_expert, make_queue, stash, stashed_value
from turns import take_turns, winners, winners_with_ties


@tc.thread
def softmax_statistics(logit, NEEDS_TOTAL: tl.constexpr):
    """The row's largest logit, and its inverse total."""
    peak = key_to_float(tc.redux_max(order_key(tl.maximum(tl.max(logit), -float("inf")))))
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
def rank_experts(
    rows, statistics, bias, expert, exists, my_row, TOPK: tl.constexpr, SCORING: tl.constexpr, GROUPS: tl.constexpr,
    TOPK_GROUPS: tl.constexpr, GROUP_SIZE: tl.constexpr, GROUP_LANES: tl.constexpr, EXPECT_TIES: tl.constexpr,
):
    """Returns the expert of this lane's slot, and its score if there is a bias or else its logit."""
    HAS_BIAS: tl.constexpr = bias is not None
    SLOTS: tl.constexpr = triton.next_power_of_2(TOPK)
    PER_LANE: tl.constexpr = expert.shape[0]
    ROW: tl.constexpr = LANES * PER_LANE
    # A 16-bit logit leaves room in its cost for the id. Then nothing ties, and nothing is looked up.
    PACKED: tl.constexpr = not HAS_BIAS and rows[0].dtype != tl.float32
    if not PACKED:
        costs = tc.shared(tl.uint32, tc.num_warps() * len(rows) * ROW) + tc.warp_id() * (len(rows) * ROW)
    if HAS_BIAS:
        scores = tc.shared(tl.float32, tc.num_warps() * len(rows) * ROW) + tc.warp_id() * (len(rows) * ROW)
        offset = tl.load(bias + expert, mask=exists).to(tl.float32)

    queues = []
    for row in tl.static_range(len(rows)):
        key = rows[row].to(tl.float32)
        if HAS_BIAS:
            key = score(key, statistics[row][0], statistics[row][1], SCORING)
            stash(scores + row * ROW, key)
            key += offset
        cost = cost_of(key)
        if PACKED:
            cost = (cost & (UNAVAILABLE ^ ID_BITS)) | expert
        elif GROUPS > 1 or TOPK > PER_LANE:
            cost = tl.minimum(cost, UNAVAILABLE - 1)  # A NaN must beat a lower lane that has nothing to offer.
        cost = tl.where(exists, cost, UNAVAILABLE)
        if not PACKED:
            stash(costs + row * ROW, cost)
        queues = queues + [make_queue(cost, GROUPS, TOPK_GROUPS, GROUP_LANES, HAS_BIAS)]

    if PACKED:
        won, _ = take_turns(queues, TOPK, SLOTS, False)
        chosen = (won & ID_BITS).to(tl.int32)
        value = -(key_to_float(won).to(tl.int32, bitcast=True) & ~ID_BITS).to(tl.float32, bitcast=True)
    else:
        tc.sync_warp()
        if EXPECT_TIES:
            won, holder, place = winners_with_ties(queues, costs + my_row * ROW, TOPK, SLOTS)
        else:
            won, holder, place = winners(queues, costs + my_row * ROW, TOPK, SLOTS)
        chosen = first_expert(holder, GROUP_SIZE, GROUP_LANES, PER_LANE) + place
        value = stashed_value(scores + my_row * ROW, holder, place, PER_LANE) if HAS_BIAS else -key_to_float(won)
    return chosen, value


@tc.thread
def route_rows(
    first_token, tokens, inputs, hashing, EXPERTS: tl.constexpr, TOPK: tl.constexpr, SCORING: tl.constexpr,
    HAS_BIAS: tl.constexpr, GROUPS: tl.constexpr, TOPK_GROUPS: tl.constexpr, RENORMALIZE: tl.constexpr,
    EPSILON: tl.constexpr, HASH: tl.constexpr, ROWS: tl.constexpr, PER_LANE: tl.constexpr, EXPECT_TIES: tl.constexpr,
):
    """Routes ROWS tokens from `first_token`, which must exist. Rows past the end repeat the last one.

    Returns this lane's token and slot, whether that token is live rather than padding, and the slot's id and weight.
    """
    logits, logits_stride, bias, scale, valid_tokens, is_padding = inputs
    SLOTS: tl.constexpr = triton.next_power_of_2(TOPK)
    GROUP_SIZE: tl.constexpr = EXPERTS // GROUPS
    GROUP_LANES: tl.constexpr = LANES // triton.next_power_of_2(GROUPS)
    NEEDS_TOTAL: tl.constexpr = needs_total(SCORING, HAS_BIAS, RENORMALIZE, EPSILON)
    NEEDS_STATISTICS: tl.constexpr = NEEDS_TOTAL or (HASH and SCORING == "softmax")
    lane = tc.lane_id()

    expert = first_expert(lane, GROUP_SIZE, GROUP_LANES, PER_LANE) + tl.arange(0, PER_LANE)
    exists = tl.full((PER_LANE,), True, tl.int1)
    if LANES * PER_LANE > EXPERTS:
        exists = (lane % GROUP_LANES * PER_LANE + tl.arange(0, PER_LANE) < GROUP_SIZE) & (lane < GROUPS * GROUP_LANES)
    starts = [tl.minimum(first_token + row, tokens - 1) if row else first_token for row in range(ROWS)]
    rows = [tl.load(logits + start * logits_stride + expert, mask=exists, other=-float("inf")) for start in starts]

    slot = lane % SLOTS
    my_row = lane // SLOTS % ROWS
    token = first_token + lane // SLOTS
    source = tl.minimum(first_token + my_row, tokens - 1) if ROWS > 1 else first_token
    live_tokens = tokens
    padding = tl.zeros((), tl.int32)
    if valid_tokens is not None:
        live_tokens = tl.load(valid_tokens)
    if is_padding is not None:
        padding = tl.load(is_padding + source).to(tl.int32)

    statistics = [softmax_statistics(row.to(tl.float32), NEEDS_TOTAL) if NEEDS_STATISTICS else (0.0, 1.0) for row in rows]
    peak = of_my_row([pair[0] for pair in statistics], my_row)
    inverse = of_my_row([pair[1] for pair in statistics], my_row)

    used = slot < TOPK
    if HASH:
        token_ids, table, table_stride, vocab = hashing
        token_id = tl.load(token_ids + source).to(tl.int64)
        known = (token_id >= 0) & (token_id < vocab)
        entry = tl.load(table + token_id * table_stride + slot, mask=known & used, other=-1)
        used = (entry >= 0) & (entry < EXPERTS)
        chosen = entry.to(tl.int32)
        value = tl.load(logits + source * logits_stride + chosen, mask=used).to(tl.float32)
        padding = tl.where(known, padding, 1)
    else:
        chosen, value = rank_experts(
            rows, statistics, bias if HAS_BIAS else None, expert, exists, my_row, TOPK, SCORING, GROUPS, TOPK_GROUPS,
            GROUP_SIZE, GROUP_LANES, EXPECT_TIES,
        )
        if SCORING == "softmax" and not NEEDS_STATISTICS:
            peak = tc.shuffle(value, lane - slot)
    if HASH or not HAS_BIAS:
        value = score(value, peak, inverse, SCORING)

    weight = tl.where(used, tl.maximum(value, 0.0), 0.0)
    if RENORMALIZE:
        total = weight
        for distance in doublings(SLOTS):
            total += tc.shuffle_xor(total, distance)
        weight = normalise(weight, total, EPSILON)
    live = (token < live_tokens) & (padding == 0)
    return token, slot, live, tl.where(live & used, chosen, -1), tl.where(live & used, weight * scale, 0.0)


@tc.thread
def write_ids(target, slot, live, chosen, EXPERTS: tl.constexpr, TOPK: tl.constexpr, SHARED_EXPERTS: tl.constexpr):
    """Writes a lane's part of the row at `target`: its slot, and its share of the shared experts."""
    tl.store(target + slot, chosen, mask=slot < TOPK)
    for first in tl.static_range(0, SHARED_EXPERTS, triton.next_power_of_2(TOPK)):
        shared = first + slot
        tl.store(target + TOPK + shared, tl.where(live, EXPERTS + shared, -1), mask=shared < SHARED_EXPERTS)


@tc.thread
def write_weights(target, slot, live, weight, shared_weight, TOPK: tl.constexpr, SHARED_EXPERTS: tl.constexpr):
    tl.store(target + slot, weight, mask=slot < TOPK)
    for first in tl.static_range(0, SHARED_EXPERTS, triton.next_power_of_2(TOPK)):
        shared = first + slot
        tl.store(target + TOPK + shared, tl.where(live, shared_weight, 0.0), mask=shared < SHARED_EXPERTS)


@tc.thread
def route(
    logits, logits_stride0, bias, scale, shared_weight, valid_tokens, is_padding, token_ids, table, table_stride0, vocab,
    weights, weights_stride0, ids, ids_stride0, tokens,
    EXPERTS: tl.constexpr, TOPK: tl.constexpr, SCORING: tl.constexpr, HAS_BIAS: tl.constexpr, GROUPS: tl.constexpr,
    TOPK_GROUPS: tl.constexpr, RENORMALIZE: tl.constexpr, EPSILON: tl.constexpr, SHARED_EXPERTS: tl.constexpr,
    HASH: tl.constexpr, ROWS: tl.constexpr, PER_LANE: tl.constexpr, EXPECT_TIES: tl.constexpr, DEPENDENT: tl.constexpr,
):
    if DEPENDENT:
        tc.launch_dependents()
    tokens = tl.cast(tokens, tl.int32)
    first_token = (tl.program_id(0) * tc.num_warps() + tc.warp_id()) * ROWS
    if first_token >= tokens:
        return
    token, slot, live, chosen, weight = route_rows(
        first_token, tokens, (logits, logits_stride0, bias, scale, valid_tokens, is_padding),
        (token_ids, table, table_stride0, vocab), EXPERTS, TOPK, SCORING, HAS_BIAS, GROUPS, TOPK_GROUPS, RENORMALIZE,
        EPSILON, HASH, ROWS, PER_LANE, EXPECT_TIES,
    )
    if token < tl.minimum(first_token + ROWS, tokens):
        write_ids(ids + token * ids_stride0, slot, live, chosen, EXPERTS, TOPK, SHARED_EXPERTS)
        write_weights(weights + token * weights_stride0, slot, live, weight, shared_weight, TOPK, SHARED_EXPERTS)
