"""The same operator in plain tile code and float32, for any alignment. A block takes one head of one row."""

import triton
import triton.language as tl

from lib.floats import INFINITY, LARGEST

KEYS = 32


@triton.jit
def prepared(
    heads, head, weight, angles, COUNT: tl.constexpr, DIM: tl.constexpr, NORM: tl.constexpr, EPSILON: tl.constexpr,
    ROTARY: tl.constexpr,
):
    """One of the COUNT query or key heads at `heads`, normed and rotated."""
    columns = tl.arange(0, DIM)
    partners = tl.where(columns < ROTARY, (columns + ROTARY // 2) % max(ROTARY, 1), columns)
    own, other = [tl.load(heads + head * DIM + each).to(tl.float32) for each in (columns, partners)]
    if NORM != "none":
        mean = tl.sum(own * own) / DIM
        if NORM == "layer":
            squares = tl.zeros([DIM], tl.float32)
            for each in range(COUNT):
                vector = tl.load(heads + each * DIM + columns).to(tl.float32)
                squares += vector * vector
            mean = tl.sum(squares) / (COUNT * DIM)
            weight += head * DIM
        own = own / tl.sqrt(mean + EPSILON) * tl.load(weight + columns).to(tl.float32)
        other = other / tl.sqrt(mean + EPSILON) * tl.load(weight + partners).to(tl.float32)
    if ROTARY:
        cosines = tl.load(angles + columns % (ROTARY // 2)).to(tl.float32)
        sines = tl.load(angles + ROTARY // 2 + columns % (ROTARY // 2)).to(tl.float32)
        own = tl.where(columns < ROTARY, own * cosines + tl.where(columns < ROTARY // 2, -other, other) * sines, own)
    return own


@triton.jit
def as_stored(vector, cache, scale, DTYPE: tl.constexpr):
    rounded = vector.to(DTYPE)
    return rounded if scale is None else tl.div_rn(rounded.to(tl.float32), scale).to(cache.pointer.dtype.element_ty)


@triton.jit
def rows_in(cache, pages, offsets, kv_head):
    start = pages.to(tl.int64) * cache.strides[0] + offsets * cache.strides[1] + kv_head * cache.strides[2]
    return cache.pointer + start


@triton.jit
def reference(
    qkv, q_weight, k_weight, positions, cos_sin, page_table, lengths, sinks, write_slots, scale, k_scale, v_scale, keys,
    values, k_scale_tensor, v_scale_tensor, output, ALL_HEADS: tl.constexpr, KV_HEADS: tl.constexpr,
    HEAD_DIM: tl.constexpr, PAGE: tl.constexpr, QK_NORM: tl.constexpr, EPSILON: tl.constexpr, ROTARY_DIM: tl.constexpr,
    WINDOW: tl.constexpr,
):
    if k_scale_tensor is not None:
        k_scale = tl.load(k_scale_tensor)
    if v_scale_tensor is not None:
        v_scale = tl.load(v_scale_tensor)
    DTYPE: tl.constexpr = qkv.pointer.dtype.element_ty
    row = tl.program_id(0).to(tl.int64)
    head = tl.program_id(1)
    kv_head = head // (ALL_HEADS // KV_HEADS)
    columns = tl.arange(0, HEAD_DIM)
    results = output.pointer + row * output.strides[0] + head * HEAD_DIM + columns
    last = tl.load(lengths + row).to(tl.int64) - 1
    if last < 0:
        tl.store(results, 0)
        return

    angles = None
    if ROTARY_DIM:
        angles = cos_sin.pointer + tl.clamp(tl.load(positions + row), 0, cos_sin.shape[0] - 1) * cos_sin.strides[0]
    q = qkv.pointer + row * qkv.strides[0]
    k = q + ALL_HEADS * HEAD_DIM
    query = prepared(q, head, q_weight, angles, ALL_HEADS, HEAD_DIM, QK_NORM, EPSILON, ROTARY_DIM)
    query *= scale * (1 if k_scale is None else k_scale)
    key = prepared(k, kv_head, k_weight, angles, KV_HEADS, HEAD_DIM, QK_NORM, EPSILON, ROTARY_DIM)
    key = as_stored(key, keys, k_scale, DTYPE)
    value = as_stored(tl.load(k + (KV_HEADS + kv_head) * HEAD_DIM + columns), values, v_scale, DTYPE)
    table = page_table.pointer + row * page_table.strides[0]
    capacity = page_table.shape[1] * PAGE
    page = tl.load(table + last // PAGE, last < capacity, -1)
    if write_slots is not None:
        page = tl.where(tl.load(write_slots + row) < 0, -1, page)
    if (head % (ALL_HEADS // KV_HEADS) == 0) & (page >= 0) & (page < keys.shape[0]):
        tl.store(rows_in(keys, page, last % PAGE, kv_head) + columns, key)
        tl.store(rows_in(values, page, last % PAGE, kv_head) + columns, value)

    peak = tl.maximum(tl.sum(query * key.to(tl.float32)), -LARGEST)
    total = tl.exp(tl.sum(query * key.to(tl.float32)) - peak)
    sums = total * value.to(tl.float32)
    for first in range(tl.maximum(last + 1 - WINDOW, 0) if WINDOW else 0, tl.minimum(last, capacity), KEYS):
        places = first + tl.arange(0, KEYS)[:, None]
        pages = tl.load(table + places // PAGE, places < tl.minimum(last, capacity), -1)
        present = (pages >= 0) & (pages < keys.shape[0])
        old_keys = tl.load(rows_in(keys, pages, places % PAGE, kv_head) + columns, present).to(tl.float32)
        old_values = tl.load(rows_in(values, pages, places % PAGE, kv_head) + columns, present).to(tl.float32)
        scores = tl.where(present, tl.sum(old_keys * query, 1, keep_dims=True), -INFINITY)
        new_peak = tl.maximum(peak, tl.max(scores))
        weights = tl.exp(scores - new_peak)
        total = total * tl.exp(peak - new_peak) + tl.sum(weights)
        sums = sums * tl.exp(peak - new_peak) + tl.sum(weights * old_values, 0)
        peak = new_peak
    if sinks is not None:
        total += tl.exp(tl.load(sinks + head) - peak)
    tl.store(results, sums / total * (1 if v_scale is None else v_scale))
