"""Scores without tensor cores, a thread for each column: the reference of both scorers, and their comparison."""

import triton.language as tl
import tilecast.language as tc

from .addressing import Addressing, candidate_position, find_slot, read_block, read_length, read_request
from .cache import SCALE_GROUP, exponent_to_scale, locate, open_cache, word_to_scale


@tc.thread
def decode_e2m1(code):
    """The bits are a sign, two of exponent and one of mantissa: 0b0011 is 1.5, and 0b1111 is -6."""
    exponent = code >> 1 & 3
    mantissa = code & 1
    halves = tl.where(exponent == 0, mantissa, (2 + mantissa) << exponent >> 1)
    return tl.where(code >= 8, -halves, halves).to(tl.float32) * 0.5


@tc.thread
def load_key(cache, slot):
    """The key's elements as float32, and a factor for its score."""
    payload, scales = locate(cache, slot)
    element = tl.arange(0, cache.HEAD_DIM)
    if cache.FORMAT == "fp4":
        codes = tl.load(payload + element // 2).to(tl.int32) >> (element % 2 * 4) & 15
        exponents = tl.load(scales + element // SCALE_GROUP).to(tl.int32)
        return decode_e2m1(codes) * exponent_to_scale(exponents), 1.0
    elif cache.FORMAT == "fp8":
        word = tc.bitcast(tl.load(scales + tl.arange(0, 4)), tl.int32 if cache.PACKED_SCALES else tl.float32)[0]
        scale = word_to_scale(word, cache.PACKED_SCALES)
        return tl.load(payload + element).to(tl.float8e4nv, bitcast=True).to(tl.float32), scale
    else:
        return tl.load(payload.to(tl.pointer_type(tl.bfloat16)) + element).to(tl.float32), 1.0


@tc.thread
def rounded(x, ROUNDING: tl.constexpr):
    return x.to(tl.bfloat16).to(tl.float32) if ROUNDING == "bf16" else x


@tc.thread
def score_key(cache, slot, query, weights, HEADS: tl.constexpr, ROUNDING: tl.constexpr, ABSOLUTE: tl.constexpr):
    key, factor = load_key(cache, slot)
    total = 0.0
    for head in tl.range(HEADS, loop_unroll_factor=1):
        products = key * tl.load(query + head * cache.HEAD_DIM + tl.arange(0, cache.HEAD_DIM))
        weight = tl.load(weights + head).to(tl.float32)
        if ABSOLUTE:
            total += tl.sum(tl.abs(products)) * tl.abs(weight)
        else:
            dot = tl.maximum(rounded(tl.sum(products), ROUNDING), 0.0, propagate_nan=tl.PropagateNan.ALL)
            total += rounded(dot * weight, ROUNDING)
    return rounded(total, ROUNDING) * factor


def error_bound(CACHE_FORMAT, ROUNDING):
    if ROUNDING == "bf16":
        return 2**-6
    return 1e-3 if CACHE_FORMAT == "fp8" else 1e-5


@tc.thread
def score(
    q, q_stride0, q_stride1, weights, weights_stride0, cache, cache_stride, requests, page_table, slot_table,
    table_stride, table_rows, ratio, slot_count, lengths, max_length, blocks, blocks_stride, scores, scores_stride0,
    width, expected, mismatches, HEADS: tl.constexpr, HEAD_DIM: tl.constexpr, BLOCK_SIZE: tl.constexpr,
    PAGE_SIZE: tl.constexpr, CACHE_FORMAT: tl.constexpr, ROUNDING: tl.constexpr, FILL_TAIL: tl.constexpr,
    PACKED_SCALES: tl.constexpr,
):
    """The grid is (rows, any). With `expected` it writes no scores, but counts those that are further from it than
    the bound: a share of the same sum over the absolute value of every factor."""
    BOUND: tl.constexpr = error_bound(CACHE_FORMAT, ROUNDING)
    row = tl.program_id(0).to(tl.int64)
    query = tc.shared(tl.float32, HEADS * HEAD_DIM)
    for i in range(tc.thread_id(), HEADS * HEAD_DIM, tc.num_threads()):
        tl.store(query + i, tl.load(q + row * q_stride0 + i // HEAD_DIM * q_stride1 + i % HEAD_DIM).to(tl.float32))
    tc.barrier()

    keys = open_cache(cache, cache_stride, CACHE_FORMAT, HEAD_DIM, PAGE_SIZE, PACKED_SCALES)
    addressing = Addressing(page_table, slot_table, table_stride, table_rows, ratio, slot_count, PAGE_SIZE)
    request = read_request(requests, row)
    length = read_length(lengths, row, max_length)
    end = width if FILL_TAIL else tl.minimum(width, length)
    first = tl.program_id(1) * tc.num_threads() + tc.thread_id()
    for column in range(first, tl.to_tensor(end).to(tl.int32), tl.num_programs(1) * tc.num_threads()):
        position = tl.where(column < length, column, -1)
        if blocks is not None:
            block = read_block(blocks + row * blocks_stride, column, width, BLOCK_SIZE)
            position = candidate_position(block, column, length, BLOCK_SIZE)
        slot = find_slot(addressing, request, position)
        value = -float("inf")
        if slot >= 0:
            value = score_key(keys, slot, query, weights + row * weights_stride0, HEADS, ROUNDING, expected is not None)
        place = row * scores_stride0 + column
        if expected is None:
            tl.store(scores + place, value)
        else:
            got = tl.load(scores + place)
            wanted = tl.load(expected + place)
            if not (got == wanted or (got != got and wanted != wanted) or tl.abs(got - wanted) <= BOUND * value):
                tl.atomic_add(mismatches, 1)
