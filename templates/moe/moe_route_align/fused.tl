"""Routing, alignment and quantisation of a decode batch in one launch.

The first ALIGNERS blocks each collect all the ids in their shared memory, and then share the alignment as in
moe_align. A block on its own gets the ids by routing every token itself. In a cluster each block routes its share, and
sends those ids to the cluster's blocks. The remaining blocks quantise.
"""

import triton
import triton.language as tl
import tilecast.language as tc

from lib.cluster import message
from lib.scan import LANES
from moe.moe_align.buckets import make_reader, make_writer, u32
from moe.moe_align.few import align_few
from moe.moe_align.spread import Plan, align_span
from moe.moe_route.tokens import Images, Padding
from moe.moe_route.warp import Inputs, Outputs, Router, route_rows, write_routes
from quantize import Hidden, quantize_block

ID_BYTES = 4


@tc.thread
def open_mailbox():
    """Returns the mbarrier on which the cluster's ids arrive. Blocks may send once `cluster_wait` has returned."""
    arrivals = tc.shared(tl.uint64, 1)
    if tc.thread_id() == 0:
        tc.mbarrier_init(arrivals, 1)
        tc.asm("fence.mbarrier_init.release.cluster;", None)
    tc.cluster_arrive(relaxed=True)
    return arrivals


@tc.thread
def send_id(expert, rank, place, arrivals):
    """Stores it in block `rank` and counts it off that block's mbarrier; a cluster barrier would take longer."""
    tc.asm(message("st.async.weak", "b32"), None, place, expert, arrivals, rank)


@tc.thread
def collect_ids(number, tokens, id_count, inputs, outputs, ROUTER: tl.constexpr, LIMIT: tl.constexpr):
    """Routes this block's tokens, and returns all tokens' ids in shared memory. One cluster writes the outputs."""
    CLUSTER: tl.constexpr = tc.cluster_size()
    ROW_IDS: tl.constexpr = ROUTER.topk + ROUTER.shared_experts
    collected = tc.shared(tl.int32, LIMIT * ROW_IDS)
    if CLUSTER > 1:
        arrivals = open_mailbox()
    first_token = (tc.warp_id() * CLUSTER + number % CLUSTER) * ROUTER.rows
    if first_token < tokens:
        routed = route_rows(first_token, tokens, inputs, ROUTER)
        places = routed.token * ROW_IDS + routed.columns
        if CLUSTER > 1:
            tc.cluster_wait()
            for column in tl.static_range(places.shape[0]):
                if routed.exist[column]:
                    for rank in tl.static_range(CLUSTER):
                        send_id(routed.ids[column], rank, collected + places[column], arrivals)
        else:
            tl.store(collected + places, routed.ids, mask=routed.exist)
        if number < CLUSTER:
            write_routes(routed, outputs)
    elif CLUSTER > 1:
        tc.cluster_wait()

    if CLUSTER > 1:
        if tc.thread_id() == 0:
            tc.mbarrier_expect(arrivals, u32(id_count) * ID_BYTES)
        tc.mbarrier_wait(arrivals, 0)
    else:
        tc.barrier()
    return collected


@tc.thread
def route_align(
    logits, logits_stride0, bias, scale, shared_weight, valid_tokens, is_padding, token_ids, table, table_stride0,
    vocab, image_bias, first_image_id, last_image_id, rank_tokens, rank_rows, weights, weights_stride0, ids,
    ids_stride0, packed, packed_stride0, tokens, id_count, lowest_id, num_experts, expert_map, ignore_invalid,
    sorted_ids, capacity, expert_ids, label_count, padded_count, short_block, block_inverse, hidden, hidden_stride0,
    hidden_fp8, hidden_fp8_stride0, hidden_scales, hidden_scales_stride0, hidden_scales_stride1, width,
    EXPERTS: tl.constexpr, TOPK: tl.constexpr, SCORING: tl.constexpr, HAS_BIAS: tl.constexpr,
    RANKED_GROUPS: tl.constexpr, KEPT_GROUPS: tl.constexpr, RENORMALIZE: tl.constexpr, EPSILON: tl.constexpr,
    SHARED_EXPERTS: tl.constexpr, HASH: tl.constexpr, ROWS: tl.constexpr, LANE_EXPERTS: tl.constexpr,
    EXPECT_TIES: tl.constexpr, MOST_BUCKETS: tl.constexpr, SLOTS: tl.constexpr, PER_THREAD: tl.constexpr,
    RANKERS: tl.constexpr, QUANTIZE: tl.constexpr, SCALE_FORMAT: tl.constexpr, LIMIT: tl.constexpr,
    ALIGNERS: tl.constexpr, DEPENDENT: tl.constexpr,
):
    ROUTER: tl.constexpr = Router(
        EXPERTS, TOPK, SCORING, HAS_BIAS, RANKED_GROUPS, KEPT_GROUPS, RENORMALIZE, EPSILON, SHARED_EXPERTS, HASH,
        ROWS, LANE_EXPERTS, EXPECT_TIES, False,
    )
    MOST_IDS: tl.constexpr = LIMIT * (TOPK + SHARED_EXPERTS)
    if DEPENDENT:
        tc.launch_dependents()
    number = tl.program_id(0)
    if QUANTIZE:
        if number >= ALIGNERS:
            tensors = Hidden(
                hidden, hidden_stride0, hidden_fp8, hidden_fp8_stride0, hidden_scales, hidden_scales_stride0,
                hidden_scales_stride1,
            )
            quantize_block(number - ALIGNERS, tokens, width, tensors, SCALE_FORMAT)
            return

    inputs = Inputs(
        logits, logits_stride0, bias, scale, shared_weight, Padding(valid_tokens, is_padding, rank_tokens, rank_rows),
        Images(image_bias, token_ids, first_image_id, last_image_id), token_ids, table, table_stride0, vocab,
    )
    outputs = Outputs(weights, weights_stride0, ids, ids_stride0, packed, packed_stride0)
    collected = collect_ids(number, tl.cast(tokens, tl.int32), id_count, inputs, outputs, ROUTER, LIMIT)
    reader = make_reader(collected, None, id_count, lowest_id, num_experts, expert_map, ignore_invalid)
    writer = make_writer(sorted_ids, capacity, expert_ids, label_count, padded_count, short_block, block_inverse)
    if MOST_IDS <= 2 * LANES:
        worker = number * tc.num_warps() + tc.warp_id()
        align_few(reader, writer, worker, ALIGNERS * tc.num_warps(), MOST_BUCKETS, triton.cdiv(MOST_IDS, LANES))
    else:
        PASSES: tl.constexpr = triton.cdiv(MOST_IDS, ALIGNERS * RANKERS * LANES)
        BATCH: tl.constexpr = triton.cdiv(MOST_IDS, tc.num_threads())
        PLAN: tl.constexpr = Plan(SLOTS, PER_THREAD, RANKERS, min(BATCH, 8), 1, BATCH <= 8, PASSES == 1)
        align_span(reader, writer, u32(number), ALIGNERS, PASSES * RANKERS * LANES, None, 0, PLAN)
