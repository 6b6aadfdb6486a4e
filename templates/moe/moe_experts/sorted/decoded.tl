"""What the sorted products do for 4-bit weights: their scales' way through the ring, and a stage's products.

A row's scales are too few for the copy engine, and need not even start on a word: gpt-oss has 90 bytes of them. So a
stage holds a *window* of each row, which is the aligned words around the scales that it needs.
"""

import tilecast.language as tc
import triton
import triton.language as tl

from moe.four_bit import SEGMENT, decode_word, has_large_scale, in_operand_order, multiply_segment
from moe.moe_experts.strips import SPAN, matrix_rows


def scale_bytes(plan, columns):
    return columns // plan.group_size * (1 if plan.format == "mxfp4" else 2)


def is_ragged(plan):
    """Whether some slab's scales start within a word."""
    return scale_bytes(plan, plan.depth) % 4 != 0 or scale_bytes(plan, plan.slab) % 4 != 0


def window_words(plan):
    return triton.cdiv(scale_bytes(plan, plan.slabs * plan.slab), 4) + (1 if is_ragged(plan) else 0)


def window_stride(plan):
    return triton.next_power_of_2(window_words(plan))


@triton.jit
def copy_windows(scales, tile, expert, first_place, step, PLAN: tl.constexpr):
    ROW_BYTES: tl.constexpr = scale_bytes(PLAN, PLAN.depth)
    STAGE_BYTES: tl.constexpr = scale_bytes(PLAN, PLAN.slabs * PLAN.slab)
    places = first_place + tl.arange(0, SPAN)[:, None]
    rows = matrix_rows(places, PLAN.order)
    offsets = tl.arange(0, window_stride(PLAN))[None, :]
    if is_ragged(PLAN):
        words = ((rows * ROW_BYTES + step * STAGE_BYTES) >> 2) + offsets
        inside = words * 4 < (rows + 1) * ROW_BYTES
    else:
        words = rows * (ROW_BYTES // 4) + step * (STAGE_BYTES // 4) + offsets
        inside = step * (STAGE_BYTES // 4) + offsets < ROW_BYTES // 4
    inside &= (offsets < window_words(PLAN)) & (places < PLAN.order.rows) & (expert < scales.shape[0])
    first = scales.pointer.to(tl.pointer_type(tl.uint32)) + expert.to(tl.int64) * (PLAN.order.rows * ROW_BYTES // 4)
    tc.async_gather(tile, tl.reshape(first + words, tile.shape), None, tl.reshape(inside, tile.shape))


@tc.thread
def load_scales(window, step, PLAN: tl.constexpr):
    """The stage's scales of the thread's two rows, as [2, words]. Past a row's end they are 0."""
    ROW_BYTES: tl.constexpr = scale_bytes(PLAN, PLAN.depth)
    STAGE_BYTES: tl.constexpr = scale_bytes(PLAN, PLAN.slabs * PLAN.slab)
    places = tc.warp_id() * 16 + tc.lane_id() // 4 + 8 * tl.arange(0, 2)[:, None]
    words = tl.load(window.address + places * window_stride(PLAN) + tl.arange(0, window_words(PLAN))[None, :])
    if is_ragged(PLAN):
        # Strips start a multiple of 4 rows apart, so a row's place in its strip tells where in a word it starts.
        start = matrix_rows(places, PLAN.order) * ROW_BYTES + step * STAGE_BYTES
        words = tc.funnel_right(words[:, :-1], words[:, 1:], 8 * start)
        LAST_STEP: tl.constexpr = (ROW_BYTES - 1) // STAGE_BYTES
        kept: tl.constexpr = [ROW_BYTES - LAST_STEP * STAGE_BYTES - 4 * i for i in range(words.shape[1])]
        masks = tc.tile([(1 << 8 * min(max(count, 0), 4)) - 1 for count in kept], tl.uint32)
        words &= tl.where(step == LAST_STEP, masks, 0xFFFFFFFF)[None, :]
    return words


@tc.thread
def load_matrices(tile, row, chunk):
    """ldmatrix, to which this lane gives those 16 bytes of that row. It undoes the swizzle of the tile's panels."""
    ITEM_BYTES: tl.constexpr = tile.dtype.itemsize
    CHUNKS: tl.constexpr = min(tile.shape[1] * ITEM_BYTES // 16, 8)
    swizzled = (chunk % CHUNKS) ^ (row % 8 * CHUNKS // 8)
    place = (chunk // CHUNKS * tile.shape[0] + row) * CHUNKS + swizzled
    return tc.ldmatrix(tile.address + place * (16 // ITEM_BYTES))


@tc.thread
def decode_slab(tile, scales, slab: tl.constexpr, DTYPE: tl.constexpr, LARGE: tl.constexpr, PLAN: tl.constexpr):
    """For each segment, the registers of the thread's two rows."""
    SEGMENTS: tl.constexpr = PLAN.slab // SEGMENT
    lane = tc.lane_id().to(tl.uint32)
    decoded = []
    for segment in tl.static_range(SEGMENTS):
        if segment % 2 == 0:
            words = load_matrices(tile, tc.warp_id().to(tl.uint32) * 16 + lane % 16, segment + lane // 16)
        place: tl.constexpr = (slab * SEGMENTS + segment) * SEGMENT // PLAN.group_size
        own = words[segment % 2 * 2 : segment % 2 * 2 + 2]
        decoded = decoded + [[decode_word(own[i], scales[i], place, PLAN.format, DTYPE, LARGE) for i in range(2)]]
    return decoded


@tc.thread
def add_warp_products(totals, weights, scales, inputs, LARGE: tl.constexpr, PLAN: tl.constexpr):
    DTYPE: tl.constexpr = inputs[0].dtype
    lane = tc.lane_id().to(tl.uint32)
    sums = [[total[i : i + 4] for i in range(0, total.shape[0], 4)] for total in totals]
    # Each product waits for the one before it in its sum. So if there is only one, a second takes every other segment.
    ALTERNATES: tl.constexpr = len(sums) * len(sums[0]) == 1
    others = [[tl.zeros([4], tl.float32)]]
    for slab in tl.static_range(PLAN.slabs):
        decoded = [decode_slab(tiles[slab], own, slab, DTYPE, LARGE, PLAN) for tiles, own in zip(weights, scales)]
        for segment in tl.static_range(PLAN.slab // SEGMENT):
            x = [load_matrices(inputs[slab], i + lane % 8, 4 * segment + lane // 8) for i in range(0, PLAN.block, 8)]
            sums = [
                [multiply_segment(part, *strip[segment], columns, DTYPE) for part, columns in zip(parts, x)]
                for parts, strip in zip(sums, decoded)
            ]
            if ALTERNATES:
                sums, others = others, sums
    return [sums[0][0] + others[0][0]] if ALTERNATES else [tc.tile(parts) for parts in sums]


@tc.thread
def multiply_by_warps(totals, weights, windows, inputs, step, PLAN: tl.constexpr):
    scales = [load_scales(window, step, PLAN) for window in windows]
    if PLAN.format == "mxfp4" and has_large_scale(tc.tile([tl.reshape(own, [own.numel]) for own in scales])):
        totals = add_warp_products(totals, weights, scales, inputs, True, PLAN)
    else:
        totals = add_warp_products(totals, weights, scales, inputs, False, PLAN)
    return totals


@tc.thread
def slab_operand(tile, window, step, slab: tl.constexpr, DTYPE: tl.constexpr, PLAN: tl.constexpr):
    scales = load_scales(window, step, PLAN)
    SLAB_BYTES: tl.constexpr = scale_bytes(PLAN, PLAN.slab)
    if PLAN.format == "mxfp4" and has_large_scale(scales[:, slab * SLAB_BYTES // 4 : (slab + 1) * SLAB_BYTES // 4]):
        pairs = tc.tile([row for rows in decode_slab(tile, scales, slab, DTYPE, True, PLAN) for row in rows])
    else:
        pairs = tc.tile([row for rows in decode_slab(tile, scales, slab, DTYPE, False, PLAN) for row in rows])
    return tc.bitcast(pairs, DTYPE)


@triton.jit
def multiply_by_group(totals, weights, windows, inputs, step, PLAN: tl.constexpr):
    """A slab is decoded while the tensor cores multiply the one before it."""
    STRIPS: tl.constexpr = len(totals)
    for slab in tl.static_range(PLAN.slabs):
        for strip in tl.static_range(STRIPS):
            own = slab_operand(weights[strip][slab], windows[strip], step, slab, inputs[0][0].dtype, PLAN)
            # The axes are the warp, g, t, the segment, the thread's row, the register and its half.
            parts = tl.reshape(own, [4, 8, 4, PLAN.slab // SEGMENT, 2, 4, 2])
            operand = tl.reshape(tl.permute(parts, [0, 4, 1, 3, 5, 2, 6]), [SPAN, PLAN.slab])
            totals[strip] = [tc.async_dot(operand, x.T, total) for x, total in zip(inputs[slab], totals[strip])]
            if slab * STRIPS + strip not in (0, PLAN.slabs * STRIPS - 1):
                tc.wait_dot(pending=len(inputs[slab]))
    return [[tc.wait_dot(total) for total in runs] for runs in totals]


@triton.jit
def multiply_decoded(totals, weights, windows, inputs, step, PLAN: tl.constexpr):
    """Adds a stage to the sums of some strips and runs of pairs: `weights[strip][slab]` times `inputs[slab][run]`
    goes to `totals[strip][run]`."""
    if PLAN.by_warps:
        # A thread's axes are the warp, g, t, a run of 8 pairs, its row and its pair.
        parts = [tl.reshape(runs[0], [4, 2, 8, PLAN.block // 8, 4, 2]) for runs in totals]
        own = [tl.reshape(tl.permute(each, [0, 2, 4, 3, 1, 5]), [128, PLAN.block // 2]) for each in parts]
        own = multiply_by_warps(own, weights, windows, [runs[0] for runs in inputs], step, PLAN)
        parts = [tl.reshape(each, [4, 8, 4, PLAN.block // 8, 2, 2]) for each in own]
        totals = [[tl.reshape(tl.permute(each, [0, 4, 1, 3, 2, 5]), [SPAN, PLAN.block])] for each in parts]
    else:
        totals = multiply_by_group(totals, weights, windows, inputs, step, PLAN)
    # It waits for the thread's earlier stores, so it comes last. Before wgmma has ended, it crashes ptxas 12.8.
    if tc.supports("bulk_copy"):
        tc.fence_async()
    return totals


@tc.thread
def reorder_tokens(values, reordered):
    """The tokens are older than the launch before this one, which still sorts the pairs."""
    SEGMENTS: tl.constexpr = values.shape[1] // SEGMENT
    tc.launch_dependents()
    first = tl.program_id(0).to(tl.int64) * tc.num_threads() + tc.thread_id()
    for segment in range(first, values.shape[0] * SEGMENTS, tl.num_programs(0) * tc.num_threads()):
        token = (segment.to(tl.uint64) // SEGMENTS).to(tl.int64)
        columns = (segment - token * SEGMENTS) * SEGMENT + tl.arange(0, SEGMENT)[None, :]
        own = tl.load(values.pointer + token * values.strides[0] + columns)
        tl.store(reordered + token * values.shape[1] + columns, in_operand_order(own))
    tc.wait_for_predecessor()
