"""Routing with one thread for each token, for so few experts that most lanes of a warp would have none."""

import triton
import triton.language as tl
import tilecast.language as tc

from lib.order import key_to_float
from lib.scores import inverse_total, needs_total, normalise, score, softmax_term, split_term
from turns import UNAVAILABLE, cost_of


@tc.thread
def best_experts(key, TOPK: tl.constexpr):
    """Returns tiles of their ids and their keys."""
    expert = tl.arange(0, key.shape[0])
    cost = tl.minimum(cost_of(key), UNAVAILABLE - 1)
    winners, costs = [], []
    for _ in tl.static_range(TOPK):
        best = tl.min(cost)
        winner = tl.min(tl.where(cost == best, expert, key.shape[0]))
        cost = tl.where(expert == winner, UNAVAILABLE, cost)
        winners, costs = winners + [winner], costs + [best]
    return tc.tile(winners), -key_to_float(tc.tile(costs))


@tc.thread
def route(
    logits, logits_stride0, bias, scale, shared_weight, valid_tokens, is_padding, weights, weights_stride0, ids,
    ids_stride0, tokens, EXPERTS: tl.constexpr, TOPK: tl.constexpr, SCORING: tl.constexpr, HAS_BIAS: tl.constexpr,
    RENORMALIZE: tl.constexpr, EPSILON: tl.constexpr, SHARED_EXPERTS: tl.constexpr, DEPENDENT: tl.constexpr,
):
    if DEPENDENT:
        tc.launch_dependents()
    token = (tl.program_id(0) * tc.num_threads() + tc.thread_id()).to(tl.int64)
    if token >= tokens:
        return
    expert = tl.arange(0, EXPERTS)
    logit = tl.load(logits + token * logits_stride0 + expert).to(tl.float32)
    live = token >= 0
    if valid_tokens is not None:
        live &= token < tl.load(valid_tokens)
    if is_padding is not None:
        live &= tl.load(is_padding + token) == 0

    peak = tl.max(logit)
    inverse = 1.0
    if needs_total(SCORING, HAS_BIAS, RENORMALIZE, EPSILON):
        coarse, fine = split_term(softmax_term(logit, peak))
        inverse = inverse_total(tl.sum(coarse), tl.sum(fine))
    if HAS_BIAS:
        scores = score(logit, peak, inverse, SCORING)
        chosen, _ = best_experts(scores + tl.load(bias + expert).to(tl.float32), TOPK)
        weight = tl.max(tl.where(expert[None, :] == chosen[:, None], scores[None, :], 0.0), axis=1)
    else:
        chosen, chosen_logit = best_experts(logit, TOPK)
        weight = score(chosen_logit, peak, inverse, SCORING)
    weight = tl.maximum(weight, 0.0)
    if RENORMALIZE:
        empty_slots = [tl.zeros((), tl.float32) for _ in range(TOPK, triton.next_power_of_2(TOPK))]
        weight = normalise(weight, tl.sum(tc.tile([weight] + empty_slots)), EPSILON)

    shared = range(SHARED_EXPERTS)
    column = tl.arange(0, TOPK + SHARED_EXPERTS)
    all_ids = tc.tile([chosen] + [tl.full((), EXPERTS + number, tl.int32) for number in shared])
    all_weights = tc.tile([weight * scale] + [shared_weight for _ in shared])
    tl.store(ids + token * ids_stride0 + column, tl.where(live, all_ids, -1))
    tl.store(weights + token * weights_stride0 + column, tl.where(live, all_weights, 0.0))
