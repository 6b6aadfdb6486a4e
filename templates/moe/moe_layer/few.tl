"""The launches of moe_experts/few.tl, in which each block routes its token itself. That is quicker than a launch."""

import tilecast.language as tc
import triton.language as tl

from lib.scan import LANES
from moe.activations import Activation
from moe.moe_experts.few import Expert, Plan, down_block, stage_vector, up_block
from moe.moe_experts.ids import local_expert
from moe.moe_route.tokens import Images, Padding
from moe.moe_route.warp import Inputs, Router, route_rows


@tc.thread
def route_slot(token, tokens, slot, inputs, ROUTER: tl.constexpr):
    """The first warp routes the token. Each thread gets the id and the weight of the slot that it asks for."""
    SLOTS: tl.constexpr = ROUTER.topk + ROUTER.shared_experts
    ids = tc.shared(tl.int32, SLOTS)
    weights = tc.shared(tl.float32, SLOTS)
    if tc.warp_id() == 0:
        routed = route_rows(token, tl.cast(tokens, tl.int32), inputs, ROUTER)
        tl.store(ids + routed.columns, routed.ids, routed.exist)
        tl.store(weights + routed.columns, routed.weights, routed.exist)
    tc.barrier()
    return tl.load(ids + slot), tl.load(weights + slot)


@tc.thread
def product(
    logits, bias, scale, shared_weight, valid_tokens, is_padding, token_ids, table, table_stride0, vocab, image_bias,
    first_image_id, last_image_id, rank_tokens, rank_rows, tokens, hidden, hidden_stride0, expert_map, map_size, matrix,
    scales, matrix_bias, activations, output, output_stride0, ids, ids_stride0, weights, weights_stride0,
    EXPERTS: tl.constexpr, TOPK: tl.constexpr, SCORING: tl.constexpr, HAS_BIAS: tl.constexpr,
    RANKED_GROUPS: tl.constexpr, KEPT_GROUPS: tl.constexpr, RENORMALIZE: tl.constexpr, EPSILON: tl.constexpr,
    SHARED_EXPERTS: tl.constexpr, HASH: tl.constexpr, LANE_EXPERTS: tl.constexpr, HELD: tl.constexpr,
    SLOTS: tl.constexpr, INTERMEDIATE: tl.constexpr, WEIGHT_FORMAT: tl.constexpr, WEIGHT_ON_INPUT: tl.constexpr,
    ACTIVATION: tl.constexpr, LIMIT: tl.constexpr, ALPHA: tl.constexpr, BETA: tl.constexpr, LINEAR_BETA: tl.constexpr,
    STAGES: tl.constexpr, FIRST: tl.constexpr,
):
    ROUTER: tl.constexpr = Router(
        EXPERTS, TOPK, SCORING, HAS_BIAS, RANKED_GROUPS, KEPT_GROUPS, RENORMALIZE, EPSILON, SHARED_EXPERTS, HASH, 1,
        LANE_EXPERTS, not HAS_BIAS, False,
    )
    inputs = Inputs(
        logits, EXPERTS, bias, scale, shared_weight, Padding(valid_tokens, is_padding, rank_tokens, rank_rows),
        Images(image_bias, token_ids, first_image_id, last_image_id), token_ids, table, table_stride0, vocab,
    )
    tensors = Expert(matrix, scales, matrix_bias)
    if FIRST:
        # Only the logits need the gate's launch to have ended.
        PLAN: tl.constexpr = Plan(WEIGHT_FORMAT, tc.num_warps(), STAGES)
        FUNCTION: tl.constexpr = Activation(ACTIVATION, LIMIT, ALPHA, BETA, LINEAR_BETA)
        pair = tl.program_id(1)
        token = pair // SLOTS
        if HAS_BIAS and not HASH:
            if tc.thread_id() * 8 < EXPERTS:
                tc.prefetch(bias + tc.thread_id() * 8)
        vector = stage_vector(hidden + token * hidden_stride0, True, matrix, PLAN)
        tc.wait_for_predecessor()
        chosen, weight = route_slot(token, tokens, pair % SLOTS, inputs, ROUTER)
        expert = local_expert(chosen, expert_map, map_size, HELD)
        target = activations + pair * INTERMEDIATE
        up_block(tensors, expert, weight if WEIGHT_ON_INPUT else None, vector, target, FUNCTION, PLAN)
    else:
        PLAN: tl.constexpr = Plan(WEIGHT_FORMAT, tc.num_warps() // SLOTS, STAGES)
        token = tl.program_id(1)
        slot = tc.warp_id() // PLAN.team
        chosen, weight = route_slot(token, tokens, slot, inputs, ROUTER)
        expert = local_expert(chosen, expert_map, map_size, HELD)
        records = (tl.program_id(0) == 0) & (tc.thread_id() % (PLAN.team * LANES) == 0)
        if ids is not None:
            tl.store(ids + token * ids_stride0 + slot, chosen, records)
        if weights is not None:
            tl.store(weights + token * weights_stride0 + slot, weight, records)
        source = activations + (token * SLOTS + slot) * INTERMEDIATE
        down_block(tensors, expert, 1.0 if WEIGHT_ON_INPUT else weight, source, output + token * output_stride0, PLAN)
