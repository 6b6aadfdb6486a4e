"""Routing with one thread for each token, for so few experts that most lanes of a warp would have none.

A thread holds its whole row, so nothing crosses lanes, and one load of a warp serves 32 tokens.
"""

import triton
import triton.language as tl
import tilecast.language as tc

from moe.scores import inverse_total, needs_total, normalise, score, softmax_term, split_term
from tokens import Images, Padding, bias_of, pack, read_padding
from topk import UNAVAILABLE, cost_of


@tc.thread
def least(entries):
    """Of entries (cost, id, value), by a tree of comparisons. A tie goes to the earlier entry."""
    winner = entries[0]
    if len(entries) > 1:
        left = least(entries[: len(entries) // 2])
        right = least(entries[len(entries) // 2 :])
        beaten = right[0] < left[0]
        cost = tl.minimum(left[0], right[0])
        winner = (cost, tl.where(beaten, right[1], left[1]), tl.where(beaten, right[2], left[2]))
    return winner


@tc.thread
def best_experts(key, value, TOPK: tl.constexpr):
    """Returns tiles of their ids and their values."""
    EXPERTS: tl.constexpr = key.shape[0]
    cost = tl.minimum(cost_of(key), UNAVAILABLE - 1)  # A NaN must beat an expert that is taken.
    ids = []
    values = []
    for _ in tl.static_range(TOPK):
        winner = least([(cost[expert], tl.full((), expert, tl.int32), value[expert]) for expert in range(EXPERTS)])
        cost = tl.where(tl.arange(0, EXPERTS) == winner[1], UNAVAILABLE, cost)
        ids = ids + [winner[1]]
        values = values + [winner[2]]
    return tc.tile(ids), tc.tile(values)


@tc.thread
def route(
    logits, logits_stride0, bias, scale, shared_weight, valid_tokens, is_padding, token_ids, image_bias, first_image_id,
    last_image_id, rank_tokens, rank_rows, weights, weights_stride0, ids, ids_stride0, packed, packed_stride0, tokens,
    EXPERTS: tl.constexpr, TOPK: tl.constexpr, SCORING: tl.constexpr, HAS_BIAS: tl.constexpr, RENORMALIZE: tl.constexpr,
    EPSILON: tl.constexpr, SHARED_EXPERTS: tl.constexpr, DEPENDENT: tl.constexpr,
):
    if DEPENDENT:
        tc.launch_dependents()
    token = tl.program_id(0) * tc.num_threads() + tc.thread_id()
    if token >= tl.cast(tokens, tl.int32):
        return
    row = token.to(tl.uint32).to(tl.int64)
    expert = tl.arange(0, EXPERTS)
    logit = tl.load(logits + row * logits_stride0 + expert).to(tl.float32)
    padding = Padding(valid_tokens, is_padding, rank_tokens, rank_rows)
    end, marked = read_padding(token, tl.cast(tokens, tl.int32), padding)

    peak = tl.max(logit)
    inverse = 1.0
    if needs_total(SCORING, HAS_BIAS, RENORMALIZE, EPSILON):
        coarse, fine = split_term(softmax_term(logit, peak))
        inverse = inverse_total(tl.sum(coarse), tl.sum(fine))
    if HAS_BIAS:
        images = Images(image_bias, token_ids, first_image_id, last_image_id)
        scores = score(logit, peak, inverse, SCORING)
        offset = bias_of(token, tl.load(bias + expert).to(tl.float32), images, expert, expert < EXPERTS)
        chosen, weight = best_experts(scores + offset, scores, TOPK)
    else:
        chosen, chosen_logit = best_experts(logit, logit, TOPK)
        weight = score(chosen_logit, peak, inverse, SCORING)
    weight = tl.maximum(weight, 0.0)
    if RENORMALIZE:
        empty_slots = [tl.zeros((), tl.float32) for _ in range(TOPK, triton.next_power_of_2(TOPK))]
        weight = normalise(weight, tl.sum(tc.tile([weight] + empty_slots)), EPSILON)

    live = (token < end) & (marked == 0)
    shared = range(SHARED_EXPERTS)
    column = tl.arange(0, TOPK + SHARED_EXPERTS)
    all_ids = tl.where(live, tc.tile([chosen] + [tl.full((), EXPERTS + number, tl.int32) for number in shared]), -1)
    all_weights = tl.where(live, tc.tile([weight * scale] + [shared_weight for _ in shared]), 0.0)
    tl.store(ids + row * ids_stride0 + column, all_ids)
    tl.store(weights + row * weights_stride0 + column, all_weights)
    if packed is not None:
        tl.store(packed + row * packed_stride0 + column, pack(all_ids, all_weights))
