"""The launch of moe_experts.few.tl, in which each block routes its token itself. That is quicker than a launch."""

import tilecast.language as tc
import triton
import triton.language as tl

from moe.activations import Activation
from moe.moe_experts.few import Expert, Plan, load_vector, make_rings, pair_block, stage_vector, start_copies
from moe.moe_experts.ids import local_expert
from moe.moe_experts.strips import Strips
from moe.moe_route.tokens import Images, Padding
from moe.moe_route.warp import Inputs, Router, route_rows

SECTOR_BIASES = 8


@tc.thread
def await_gate(inputs, ROUTER: tl.constexpr):
    if ROUTER.has_bias and not ROUTER.hash:
        if tc.thread_id() * SECTOR_BIASES < ROUTER.experts:
            tc.prefetch(inputs.bias + tc.thread_id() * SECTOR_BIASES)
    tc.wait_for_predecessor()
    tc.launch_dependents()


@tc.thread
def route_token(token, tokens, inputs, ids, weights, ROUTER: tl.constexpr, WAITS: tl.constexpr):
    """Leaves the token's routing in shared memory. Only the logits need the gate's launch to have ended."""
    if WAITS:
        await_gate(inputs, ROUTER)
    if tc.warp_id() == 0:
        routed = route_rows(token, tl.cast(tokens, tl.int32), inputs, ROUTER)
        tl.store(ids + routed.columns, routed.ids, routed.exist)
        tl.store(weights + routed.columns, routed.weights, routed.exist)
    tc.barrier()


@triton.jit
def products(
    logits, bias, scale, shared_weight, valid_tokens, is_padding, token_ids, table, table_stride0, vocab, image_bias,
    first_image_id, last_image_id, rank_tokens, rank_rows, tokens, hidden, hidden_stride0, expert_map, map_size,
    up_matrix, up_scales, up_bias, down_matrix, down_scales, down_bias, terms, ids, ids_stride0, weights,
    weights_stride0, EXPERTS: tl.constexpr, TOPK: tl.constexpr, SCORING: tl.constexpr, HAS_BIAS: tl.constexpr,
    RANKED_GROUPS: tl.constexpr, KEPT_GROUPS: tl.constexpr, RENORMALIZE: tl.constexpr, EPSILON: tl.constexpr,
    SHARED_EXPERTS: tl.constexpr, HASH: tl.constexpr, LANE_EXPERTS: tl.constexpr, HELD: tl.constexpr,
    SLOTS: tl.constexpr, WIDTH: tl.constexpr, W13_ROWS: tl.constexpr, WEIGHT_FORMAT: tl.constexpr,
    WEIGHT_ON_INPUT: tl.constexpr, ACTIVATION: tl.constexpr, LIMIT: tl.constexpr, ALPHA: tl.constexpr,
    BETA: tl.constexpr, LINEAR_BETA: tl.constexpr, SLABS: tl.constexpr, UP_STAGES: tl.constexpr, ROWS: tl.constexpr,
    DOWN_STAGES: tl.constexpr, NORM: tl.constexpr,
):
    """With NORM, the gate's launch writes `hidden`, which is then staged while the weights arrive."""
    ROUTER: tl.constexpr = Router(
        EXPERTS, TOPK, SCORING, HAS_BIAS, RANKED_GROUPS, KEPT_GROUPS, RENORMALIZE, EPSILON, SHARED_EXPERTS, HASH, 1,
        LANE_EXPERTS, not HAS_BIAS, False,
    )
    STRIPS: tl.constexpr = Strips(W13_ROWS, Activation(ACTIVATION, LIMIT, ALPHA, BETA, LINEAR_BETA))
    PLAN: tl.constexpr = Plan(STRIPS, WEIGHT_FORMAT, WIDTH, SLABS, UP_STAGES, ROWS, DOWN_STAGES)
    inputs = Inputs(
        logits, EXPERTS, bias, scale, shared_weight, Padding(valid_tokens, is_padding, rank_tokens, rank_rows),
        Images(image_bias, token_ids, first_image_id, last_image_id), token_ids, table, table_stride0, vocab,
    )
    token = tl.program_id(1) // SLOTS
    slot = tl.program_id(1) % SLOTS
    rings = make_rings(up_matrix, down_matrix, PLAN)
    if NORM:
        await_gate(inputs, ROUTER)
    values = load_vector(hidden + token * hidden_stride0, up_matrix, PLAN)
    if not NORM:
        vector = stage_vector(values, PLAN)
    routed_ids = tc.shared(tl.int32, SLOTS)
    routed_weights = tc.shared(tl.float32, SLOTS)
    route_token(token, tokens, inputs, routed_ids, routed_weights, ROUTER, not NORM)
    chosen = tl.load(routed_ids + slot)
    weight = tl.load(routed_weights + slot)
    expert = local_expert(chosen, expert_map, map_size, HELD)
    start_copies(up_matrix, rings, expert, PLAN)
    if NORM:
        vector = stage_vector(values, PLAN)
    if ids is not None:
        tl.store(ids + token * ids_stride0 + slot, chosen, tl.program_id(0) == 0)
    if weights is not None:
        tl.store(weights + token * weights_stride0 + slot, weight, tl.program_id(0) == 0)
    w13 = Expert(up_matrix, up_scales, up_bias)
    w2 = Expert(down_matrix, down_scales, down_bias)
    pair_block(w13, w2, rings, vector, expert, weight, terms, WEIGHT_ON_INPUT, PLAN)
