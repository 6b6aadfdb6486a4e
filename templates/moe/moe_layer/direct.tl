"""The first launch of moe_experts.direct.tl, in which each block routes its token itself, as in few.tl."""

import tilecast.language as tc
import triton.language as tl

from few import await_gate, route_token
from moe.activations import Activation
from moe.moe_experts.direct import Expert, Handover, first_product, load_token
from moe.moe_experts.ids import local_expert
from moe.moe_route.tokens import Images, Padding
from moe.moe_route.warp import Inputs, Router


@tc.thread
def up(
    logits, bias, scale, shared_weight, valid_tokens, is_padding, token_ids, table, table_stride0, vocab, image_bias,
    first_image_id, last_image_id, rank_tokens, rank_rows, tokens, hidden, hidden_stride0, expert_map, map_size,
    up_matrix, up_scales, up_bias, activations, pair_experts, pair_weights, ids, ids_stride0,
    weights, weights_stride0, EXPERTS: tl.constexpr, TOPK: tl.constexpr, SCORING: tl.constexpr, HAS_BIAS: tl.constexpr,
    RANKED_GROUPS: tl.constexpr, KEPT_GROUPS: tl.constexpr, RENORMALIZE: tl.constexpr, EPSILON: tl.constexpr,
    SHARED_EXPERTS: tl.constexpr, HASH: tl.constexpr, LANE_EXPERTS: tl.constexpr, HELD: tl.constexpr,
    SLOTS: tl.constexpr, WEIGHT_FORMAT: tl.constexpr, WEIGHT_ON_INPUT: tl.constexpr, ACTIVATION: tl.constexpr,
    LIMIT: tl.constexpr, ALPHA: tl.constexpr, BETA: tl.constexpr, LINEAR_BETA: tl.constexpr, NORM: tl.constexpr,
):
    """With NORM, the gate's launch writes `hidden`."""
    ROUTER: tl.constexpr = Router(
        EXPERTS, TOPK, SCORING, HAS_BIAS, RANKED_GROUPS, KEPT_GROUPS, RENORMALIZE, EPSILON, SHARED_EXPERTS, HASH, 1,
        LANE_EXPERTS, not HAS_BIAS, False,
    )
    FUNCTION: tl.constexpr = Activation(ACTIVATION, LIMIT, ALPHA, BETA, LINEAR_BETA)
    inputs = Inputs(
        logits, EXPERTS, bias, scale, shared_weight, Padding(valid_tokens, is_padding, rank_tokens, rank_rows),
        Images(image_bias, token_ids, first_image_id, last_image_id), token_ids, table, table_stride0, vocab,
    )
    token = tl.program_id(1) // SLOTS
    slot = tl.program_id(1) % SLOTS
    w13 = Expert(up_matrix, up_scales, up_bias)
    if NORM:
        await_gate(inputs, ROUTER)
    vector = load_token(w13, hidden + token * hidden_stride0)
    routed_ids = tc.shared(tl.int32, SLOTS)
    routed_weights = tc.shared(tl.float32, SLOTS)
    route_token(token, tokens, inputs, routed_ids, routed_weights, ROUTER, not NORM)
    chosen = tl.load(routed_ids + slot)
    weight = tl.load(routed_weights + slot)
    records = (tl.program_id(0) == 0) & (tc.thread_id() == 0)
    if ids is not None:
        tl.store(ids + token * ids_stride0 + slot, chosen, records)
    if weights is not None:
        tl.store(weights + token * weights_stride0 + slot, weight, records)
    expert = local_expert(chosen, expert_map, map_size, HELD)
    handover = Handover(activations, pair_experts, pair_weights)
    first_product(w13, vector, expert, weight, handover, WEIGHT_FORMAT, WEIGHT_ON_INPUT, FUNCTION)
