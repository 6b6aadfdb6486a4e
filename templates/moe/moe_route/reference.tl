"""Routing in plain tile code: one block for each token, and one pass over the experts for each choice."""

import triton
import triton.language as tl

from lib.order import key_to_float, order_key
from moe.scores import inverse_total, needs_total, normalise, score, softmax_term, split_term
from tokens import Images, Padding, bias_of, is_live, pack

# Ranks are order keys. These two lie below that of -inf, and key_to_float makes a NaN of either.
UNAVAILABLE = 0
NAN_RANK = 1


@triton.jit
def rank_of(key):
    return tl.where(key != key, NAN_RANK, order_key(key))


@triton.jit
def first_best(rank, index, END: tl.constexpr):
    """The lowest index among those of the highest rank. Every index is below END."""
    return tl.min(tl.where(rank == tl.max(rank), index, END))


@triton.jit
def keep_best_groups(rank, GROUPS: tl.constexpr, TOPK_GROUPS: tl.constexpr, HAS_BIAS: tl.constexpr):
    """`rank` has a row for each group."""
    group = tl.arange(0, rank.shape[0])
    group_rank = tl.max(rank, axis=1)
    if HAS_BIAS:
        is_best = rank == group_rank[:, None]
        second = tl.max(tl.where(is_best, UNAVAILABLE, rank), axis=1)
        second = tl.where(tl.sum(is_best.to(tl.int32), axis=1) > 1, group_rank, second)
        group_rank = tl.where(group < GROUPS, rank_of(key_to_float(group_rank) + key_to_float(second)), UNAVAILABLE)
    for _ in range(TOPK_GROUPS):
        group_rank = tl.where(group == first_best(group_rank, group, GROUPS), UNAVAILABLE, group_rank)
    return tl.where((group_rank == UNAVAILABLE)[:, None], rank, UNAVAILABLE)


@triton.jit
def best_experts(rank, expert, slot, EXPERTS: tl.constexpr, TOPK: tl.constexpr):
    chosen = tl.full(slot.shape, -1, tl.int32)
    for choice in range(TOPK):
        winner = first_best(rank, expert, EXPERTS)
        chosen = tl.where(slot == choice, winner, chosen)
        rank = tl.where(expert == winner, UNAVAILABLE, rank)
    return chosen


@triton.jit
def sum_of_neighbours(x):
    """Adds in the order that `normalise` asks for; tl.sum alone would follow the layout."""
    for _ in tl.static_range(5):
        if x.shape[0] > 1:
            x = tl.sum(tl.reshape(x, (x.shape[0] // 2, 2)), axis=1)
    return tl.sum(x)


@triton.jit
def write(weights, ids, packed, column, expert, weight, exists):
    tl.store(weights + column, weight, mask=exists)
    tl.store(ids + column, expert, mask=exists)
    if packed is not None:
        tl.store(packed + column, pack(expert, weight), mask=exists)


@triton.jit
def route(
    logits, logits_stride0, bias, scale, shared_weight, valid_tokens, is_padding, token_ids, table, table_stride0,
    vocab, image_bias, first_image_id, last_image_id, rank_tokens, rank_rows, weights, weights_stride0, ids,
    ids_stride0, packed, packed_stride0, tokens, EXPERTS: tl.constexpr, TOPK: tl.constexpr, SCORING: tl.constexpr,
    HAS_BIAS: tl.constexpr, RANKED_GROUPS: tl.constexpr, KEPT_GROUPS: tl.constexpr, RENORMALIZE: tl.constexpr,
    EPSILON: tl.constexpr, SHARED_EXPERTS: tl.constexpr, HASH: tl.constexpr,
):
    GROUP_SIZE: tl.constexpr = EXPERTS // RANKED_GROUPS
    token = tl.program_id(0).to(tl.int64)
    row = logits + token * logits_stride0
    slot = tl.arange(0, triton.next_power_of_2(TOPK))
    group = tl.arange(0, triton.next_power_of_2(RANKED_GROUPS))[:, None]
    member = tl.arange(0, triton.next_power_of_2(GROUP_SIZE))[None, :]
    expert = group * GROUP_SIZE + member
    exists = (group < RANKED_GROUPS) & (member < GROUP_SIZE)

    logit = tl.load(row + expert, mask=exists, other=-float("inf")).to(tl.float32)
    peak = tl.max(logit)
    inverse = 1.0
    if needs_total(SCORING, HAS_BIAS, RENORMALIZE, EPSILON):
        coarse, fine = split_term(softmax_term(logit, peak))
        inverse = inverse_total(tl.sum(coarse), tl.sum(fine))

    live = is_live(token, tl.cast(tokens, tl.int64), Padding(valid_tokens, is_padding, rank_tokens, rank_rows))
    if HASH:
        token_id = tl.load(token_ids + token).to(tl.int64)
        live &= (token_id >= 0) & (token_id < vocab)
        entry = tl.load(table + token_id * table_stride0 + slot, mask=live & (slot < TOPK), other=-1)
        chosen = tl.where((entry >= 0) & (entry < EXPERTS), entry, -1).to(tl.int32)
    else:
        key = logit
        if HAS_BIAS:
            images = Images(image_bias, token_ids, first_image_id, last_image_id)
            offset = bias_of(token, tl.load(bias + expert, mask=exists).to(tl.float32), images, expert, exists)
            key = score(logit, peak, inverse, SCORING) + offset
        rank = tl.where(exists, rank_of(key), UNAVAILABLE)
        if KEPT_GROUPS < RANKED_GROUPS:
            rank = keep_best_groups(rank, RANKED_GROUPS, KEPT_GROUPS, HAS_BIAS)
        chosen = best_experts(rank, expert, slot, EXPERTS, TOPK)

    used = live & (chosen >= 0)
    weight = score(tl.load(row + chosen, mask=used).to(tl.float32), peak, inverse, SCORING)
    weight = tl.where(used, tl.maximum(weight, 0.0), 0.0)
    if RENORMALIZE:
        weight = normalise(weight, sum_of_neighbours(weight), EPSILON)

    weights += token * weights_stride0
    ids += token * ids_stride0
    if packed is not None:
        packed += token * packed_stride0
    write(weights, ids, packed, slot, tl.where(used, chosen, -1), tl.where(used, weight * scale, 0.0), slot < TOPK)
    for shared in range(SHARED_EXPERTS):
        shared_id = tl.where(live, EXPERTS + shared, -1)
        write(weights, ids, packed, TOPK + shared, shared_id, tl.where(live, shared_weight, 0.0), True)
