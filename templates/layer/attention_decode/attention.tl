"""Attention of one new token for each request, over a paged cache.

A cluster takes up to 8 heads that share a key, and one row or one part of a split row. Its warps take turns at the
steps of 16 keys, each through a ring of its own, and the cluster merges their results. `combine` then merges the parts
of split rows. A dependent launch starts the copies of keys and values before qkv exists.
"""

import tilecast.language as tc
import triton
import triton.language as tl

from lib import cluster
from lib.floats import LARGEST, LOG2_E

from . import keys as walk
from .keys import MISSING, STEP, Cache
from .merge import (
    EXTRA, VECTOR, Part, leave_records, load_part, merge, merge_cluster, merge_records, store_output, store_part,
)
from .new_token import HEADS, VALUE, Heads, Model, compute_pieces, plan_piece, share_pieces, vector_lanes
from .schedule import Batch, find_split_row, is_split, visible

FLOATS = tl.pointer_type(tl.float32)


@tc.thread
def own_heads(model):
    """The cluster's heads, and its number among the clusters that have those."""
    GROUP: tl.constexpr = model.HEADS // model.KV_HEADS
    TILES: tl.constexpr = triton.cdiv(GROUP, HEADS)
    number = tl.program_id(0) // tc.cluster_size()
    kv_head = number // TILES % model.KV_HEADS
    first_head = kv_head * GROUP + number % TILES * HEADS
    end_head = tl.minimum(first_head + HEADS, (kv_head + 1) * GROUP)
    return Heads(kv_head, first_head, end_head), number // (TILES * model.KV_HEADS)


@tc.thread
def own_places(start, end, part, parts):
    """Where the warp's first step begins, and where the cluster's last ends."""
    first_step = start // STEP
    steps = tl.cdiv(end, STEP) - first_step
    end_step = first_step + steps
    if parts > 1:
        end_step = first_step + (steps.to(tl.int64) * (part + 1) // parts).to(tl.int32)
        first_step += (steps.to(tl.int64) * part // parts).to(tl.int32)
    return (first_step + cluster.own_rank() * tc.num_warps() + tc.warp_id()) * STEP, end_step * STEP


@tc.thread
def walk_keys(cache, ring, first, stop, pages, present, new, scale, new_page, STAGES: tl.constexpr):
    """The warp's first STAGES steps are under way. `present` has their keys, and `pages` is for the step after them."""
    BYTES: tl.constexpr = walk.row_bytes(cache)
    DIM: tl.constexpr = cache.keys.shape[3]
    STRIDE: tl.constexpr = STEP * tc.num_warps() * tc.cluster_size()
    queries = walk.load_queries(new, DIM, new.factors is not None)
    scales = tl.full([2], scale, tl.float32)
    if new.factors is not None:
        scales *= tl.load(new.factors + tc.lane_id() % 4 * 2 + tl.arange(0, 2))
    state = walk.no_keys(DIM)
    stage = 0
    for place in tl.range(first, stop, STRIDE, loop_unroll_factor=1):
        buffer = ring + stage * (2 * STEP * BYTES)
        seen = present[0]
        tc.copy_wait(STAGES - 1)
        tc.sync_warp()
        if cache.end <= place + STEP:
            walk.insert_new_token(cache, buffer, new.entry, new_page)
            seen |= 1 << (cache.end - 1 - place).to(tl.uint32)
        state = walk.attend(state, queries, scales, buffer, seen, BYTES, new.queries.dtype.element_ty)
        tc.sync_warp()
        ahead = place + STAGES * STRIDE
        later = tl.cast(0, tl.uint32)
        if ahead < stop:
            later = walk.fetch(cache, buffer, ahead, pages)
            pages = walk.look_up(cache, ahead + STRIDE, stop)
        tc.copy_commit()
        present = present[1:] + [later]
        stage = tl.where(stage == STAGES - 1, 0, stage + 1)
    return state


@tc.thread
def attention(
    qkv, q_weight, k_weight, positions, cos_sin, page_table, lengths, sinks, write_slots, scale, k_scale, v_scale, keys,
    values, k_scale_tensor, v_scale_tensor, output, records, tokens, capacity, slots, ALL_HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr, HEAD_DIM: tl.constexpr, PAGE: tl.constexpr, QK_NORM: tl.constexpr, EPSILON: tl.constexpr,
    ROTARY_DIM: tl.constexpr, WINDOW: tl.constexpr, LEAST_CHUNK: tl.constexpr, STAGES: tl.constexpr,
    SPLITS: tl.constexpr,
):
    STRIDE: tl.constexpr = STEP * tc.num_warps() * tc.cluster_size()
    RECORD: tl.constexpr = HEAD_DIM + EXTRA
    model = Model(ALL_HEADS, KV_HEADS, HEAD_DIM, QK_NORM, EPSILON, ROTARY_DIM)
    batch = Batch(lengths, tokens, capacity, slots, WINDOW, LEAST_CHUNK)

    # Which keys are the cluster's.
    heads, number = own_heads(model)
    slot = number - tokens
    row, part, parts = number, 0, 1
    if SPLITS and slot >= 0:
        row, first_slot, parts = find_split_row(batch, slot, True)
        if parts == 0:
            return
        part = slot - first_slot
    length = tl.load(lengths + row, cache_modifier=".ca")
    angles = None
    if ROTARY_DIM:
        position = tl.load(positions + row, cache_modifier=".ca")
        angles = cos_sin.pointer + tl.clamp(position, 0, cos_sin.shape[0] - 1) * cos_sin.strides[0]
    writes = heads.first_head == heads.kv_head * (ALL_HEADS // KV_HEADS)
    writes &= tl.load(write_slots + row, write_slots is not None) >= 0
    if k_scale_tensor is not None:
        k_scale = tl.load(k_scale_tensor)
    if v_scale_tensor is not None:
        v_scale = tl.load(v_scale_tensor)
    link = cluster.open_link()
    start, end = visible(length, capacity, WINDOW)
    if SPLITS and slot < 0:
        if is_split(batch, end - start):
            cluster.await_peers()
            return
    first, stop = own_places(start, end, part, parts)

    # All that does not depend on qkv.
    table = page_table.pointer + row * page_table.strides[0]
    cache = Cache(keys, values, heads.kv_head, table, start, end, PAGE)
    BUFFER: tl.constexpr = 2 * STEP * walk.row_bytes(cache)
    RING: tl.constexpr = max(STAGES * BUFFER, HEADS * RECORD * 4)
    rings = tc.shared(tl.uint8, tc.num_warps() * RING, 128)
    ring = rings + tc.warp_id() * RING
    pages = [walk.look_up(cache, first + step * STRIDE, stop) for step in range(STAGES + 1)]
    new_page = tl.load(table + (end - 1) // PAGE, writes & (0 < end) & (end <= capacity), MISSING)
    indices = range(0, (VALUE + 1) * vector_lanes(model), tc.num_threads())
    pieces = [plan_piece(model, heads, index + tc.thread_id(), q_weight, k_weight, angles) for index in indices]
    present = [tl.cast(0, tl.uint32) for _ in range(STAGES)]
    for step in tl.static_range(STAGES):
        if first + step * STRIDE < stop:
            present[step] = walk.fetch(cache, ring + step * BUFFER, first + step * STRIDE, pages[step])
        tc.copy_commit()
    tc.wait_for_predecessor()
    tc.launch_dependents()

    DTYPE: tl.constexpr = qkv.pointer.dtype.element_ty
    results = compute_pieces(model, pieces, qkv.pointer + row * qkv.strides[0])
    new = share_pieces(model, pieces, results, DTYPE, keys.pointer.dtype.element_ty, k_scale, v_scale)
    factor = scale * LOG2_E * (1 if k_scale is None else k_scale)
    state = walk_keys(cache, ring, first, stop, pages[STAGES], present, new, factor, new_page, STAGES)

    leave_records(state, ring.to(FLOATS), k_scale is not None)
    offsets, column, merged = merge_cluster(link, rings.to(FLOATS), RING // 4, HEAD_DIM)
    outputs = output.pointer + row * output.strides[0] + column
    for offset, result in zip(offsets, merged):
        head = heads.first_head + offset
        if head < heads.end_head:
            if parts > 1:
                store_part(records + (slot * ALL_HEADS + head) * RECORD, column, HEAD_DIM, result)
            else:
                store_output(outputs + head * HEAD_DIM, result, sinks, head, v_scale)


@tc.thread
def combine(
    lengths, sinks, v_scale, v_scale_tensor, output, records, tokens, capacity, slots, ALL_HEADS: tl.constexpr,
    HEAD_DIM: tl.constexpr, WINDOW: tl.constexpr, LEAST_CHUNK: tl.constexpr,
):
    """A block takes one head of one split row. Blocks that find none end at once, except for the first, since the
    next kernel waits for this one alone."""
    RECORD: tl.constexpr = HEAD_DIM + EXTRA
    ACROSS: tl.constexpr = HEAD_DIM // VECTOR
    DOWN: tl.constexpr = tc.num_threads() // ACROSS
    AT_ONCE: tl.constexpr = 8
    tc.launch_dependents()
    head = tl.program_id(0)
    batch = Batch(lengths, tokens, capacity, slots, WINDOW, LEAST_CHUNK)
    row, first_slot, parts = find_split_row(batch, tl.program_id(1), False)
    if (parts > 0) | (head + tl.program_id(1) == 0):
        tc.wait_for_predecessor()
    if parts == 0:
        return

    if v_scale_tensor is not None:
        v_scale = tl.load(v_scale_tensor)
    column = tc.thread_id() % ACROSS * VECTOR
    team = tc.thread_id() // ACROSS
    own = records + (first_slot * ALL_HEADS + head) * RECORD
    result = Part(tl.zeros([VECTOR], tl.float32), tl.to_tensor(-LARGEST), tl.to_tensor(0.0))
    for first in tl.range(team, parts, AT_ONCE * DOWN, loop_unroll_factor=1):
        numbers = [first + i * DOWN for i in range(AT_ONCE)]
        loaded = [load_part(own + part * ALL_HEADS * RECORD, column, HEAD_DIM, part < parts) for part in numbers]
        result = merge([result] + loaded)
    shared = tc.shared(tl.float32, DOWN * RECORD)
    store_part(shared + team * RECORD, column, HEAD_DIM, result)
    tc.barrier()
    if team == 0:
        result = merge_records(shared, RECORD, DOWN, column, HEAD_DIM)
        store_output(output.pointer + row * output.strides[0] + head * HEAD_DIM + column, result, sinks, head, v_scale)
