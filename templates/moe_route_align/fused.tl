"""Routing, alignment and quantisation of a decode batch in one launch.

The first ALIGNERS blocks each collect all the ids in their shared memory, and then share the alignment as in
moe_align. A block on its own gets the ids by routing every token itself. In a cluster each block routes its share, and
writes those ids into every block. The remaining blocks quantise.
"""

import triton.language as tl
import tilecast.language as tc

from lib.scan import LANES
from moe_align.buckets import make_reader, make_writer
from moe_align.few import align_few
from moe_align.spread import align_span
from moe_route.warp import route_rows, write_ids, write_weights
from quantize import quantize_block


@tc.thread
def route_align(
    logits, logits_stride0, bias, scale, shared_weight, valid_tokens, is_padding, token_ids, table, table_stride0, vocab,
    weights, weights_stride0, ids, ids_stride0, tokens,
    id_count, lowest_id, num_experts, expert_map, ignore_invalid, sorted_ids, capacity, expert_ids, label_count,
    padded_count, short_block, block_inverse,
    hidden, hidden_stride0, hidden_fp8, hidden_fp8_stride0, hidden_scales, hidden_scales_stride0, hidden_scales_stride1, width,
    EXPERTS: tl.constexpr, TOPK: tl.constexpr, SCORING: tl.constexpr, HAS_BIAS: tl.constexpr, GROUPS: tl.constexpr,
    TOPK_GROUPS: tl.constexpr, RENORMALIZE: tl.constexpr, EPSILON: tl.constexpr, SHARED_EXPERTS: tl.constexpr,
    HASH: tl.constexpr, ROWS: tl.constexpr, PER_LANE: tl.constexpr, EXPECT_TIES: tl.constexpr,
    MOST_BUCKETS: tl.constexpr, SLOTS: tl.constexpr, PER_THREAD: tl.constexpr, RANKERS: tl.constexpr,
    QUANTIZE: tl.constexpr, SCALE_FORMAT: tl.constexpr, LIMIT: tl.constexpr, ALIGNERS: tl.constexpr, DEPENDENT: tl.constexpr,
):
    CLUSTER: tl.constexpr = tc.cluster_size()
    ROW_IDS: tl.constexpr = TOPK + SHARED_EXPERTS
    MOST_IDS: tl.constexpr = LIMIT * ROW_IDS
    if DEPENDENT:
        tc.launch_dependents()
    number = tl.program_id(0)
    if QUANTIZE:
        if number >= ALIGNERS:
            tensors = (hidden, hidden_stride0, hidden_fp8, hidden_fp8_stride0, hidden_scales, hidden_scales_stride0, hidden_scales_stride1)
            quantize_block(number - ALIGNERS, tokens, width, tensors, SCALE_FORMAT)
            return

    collected = tc.shared(tl.int32, MOST_IDS)
    if CLUSTER > 1:
        tc.cluster_arrive(relaxed=True)  # A block's memory may be written only once that block has started.
    tokens = tl.cast(tokens, tl.int32)
    first_token = (tc.warp_id() * CLUSTER + number % CLUSTER) * ROWS
    token, slot, live, chosen, weight = tokens, 0, first_token < 0, 0, 0.0
    if first_token < tokens:
        token, slot, live, chosen, weight = route_rows(
            first_token, tokens, (logits, logits_stride0, bias, scale, valid_tokens, is_padding),
            (token_ids, table, table_stride0, vocab), EXPERTS, TOPK, SCORING, HAS_BIAS, GROUPS, TOPK_GROUPS, RENORMALIZE,
            EPSILON, HASH, ROWS, PER_LANE, EXPECT_TIES,
        )
    has_slot = token < tl.minimum(first_token + ROWS, tokens)
    if CLUSTER > 1:
        tc.cluster_wait()
    if has_slot:
        for rank in tl.static_range(CLUSTER):
            target = tc.remote(collected, rank) if CLUSTER > 1 else collected
            write_ids(target + token * ROW_IDS, slot, live, chosen, EXPERTS, TOPK, SHARED_EXPERTS)
    if CLUSTER > 1:
        tc.cluster_arrive()
    if has_slot and number < CLUSTER:
        write_ids(ids + token * ids_stride0, slot, live, chosen, EXPERTS, TOPK, SHARED_EXPERTS)
        write_weights(weights + token * weights_stride0, slot, live, weight, shared_weight, TOPK, SHARED_EXPERTS)
    if CLUSTER > 1:
        tc.cluster_wait()
    else:
        tc.barrier()

    reader = make_reader(collected, None, id_count, lowest_id, num_experts, expert_map, ignore_invalid)
    writer = make_writer(sorted_ids, capacity, expert_ids, label_count, padded_count, short_block, block_inverse)
    if MOST_IDS <= 2 * LANES:
        worker = number * tc.num_warps() + tc.warp_id()
        align_few(reader, writer, worker, ALIGNERS * tc.num_warps(), MOST_BUCKETS, (MOST_IDS + LANES - 1) // LANES)
    else:
        CHUNK: tl.constexpr = RANKERS * LANES
        SPAN: tl.constexpr = (MOST_IDS + ALIGNERS * CHUNK - 1) // (ALIGNERS * CHUNK) * CHUNK
        BATCH: tl.constexpr = min((MOST_IDS + tc.num_threads() - 1) // tc.num_threads(), 8)
        align_span(reader, writer, number.to(tl.uint32), ALIGNERS, SPAN, None, 0, SLOTS, PER_THREAD, RANKERS, BATCH, 1)
