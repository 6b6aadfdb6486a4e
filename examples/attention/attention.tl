"""Causal attention, forward, over tensors [heads, tokens, size].

A block takes 128 queries of one head. One warp copies keys and values into two rings, from the diagonal back to the
first token. Two groups of four warps take 64 queries each, and keep the tensor cores busy in two ways. A group computes
one step's softmax while its product of the last step's weights and values runs. And the groups take turns at starting
their products, so that one's run during the other's softmax.
"""

import math

import tilecast.language as tc
import triton
import triton.language as tl

from lib import pipeline

GROUPS = 2
ROWS = 64  # The queries of one group.
QUERIES = GROUPS * ROWS
BAND = 4  # Heads that run together, so that their keys and values stay in L2.
LOG2_E = 1 / math.log(2)


@triton.jit
def own_work(q, k):
    """The block's head, its first query, and its steps over the keys. In each band, the longest rows start first."""
    blocks = tl.cdiv(q.shape[1], QUERIES).to(tl.int32)
    head, rank = tl.swizzle2d(0, tl.program_id(0), tl.num_programs(0) // blocks, blocks, BAND)
    first_query = (blocks - 1 - rank) * QUERIES
    return head, first_query, (first_query + QUERIES) // k.block_shape[1]


@triton.jit
def fill(source, head, steps, step, ring, tiles):
    stage, full = pipeline.acquire(ring, step)
    tc.async_load(tiles.index(stage), source, [head, (steps - 1 - step) * source.block_shape[1], 0], full)
    full.arrive()


@triton.jit
def produce(q, k, v, queries, loaded, keys, values):
    head, first_query, steps = own_work(q, k)
    for group in tl.static_range(GROUPS):
        tc.async_load(queries.index(group), q, [head, first_query + group * ROWS, 0], loaded)
    loaded.arrive()
    fill(k, head, steps, 0, *keys)
    for step in tl.range(1, steps, loop_unroll_factor=1):
        fill(k, head, steps, step, *keys)
        fill(v, head, steps, step - 1, *values)
    fill(v, head, steps, steps - 1, *values)


@triton.jit
def softmax_step(scores, peak, total, scale):
    """Gives the weights, the new maximum and sum of each row, and the factor by which its earlier weights shrink."""
    new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
    weights = tc.ex2(tl.fma(scores, scale, -new_peak[:, None]))
    shrink = tc.ex2(peak - new_peak)
    return weights, new_peak, tl.fma(total, shrink, tl.sum(weights, 1)), shrink


@triton.jit
def consume(q, k, out, queries, loaded, keys, values, turns, group: tl.constexpr):
    key_ring, key_tiles = keys
    value_ring, value_tiles = values
    head, first_query, steps = own_work(q, k)
    own_queries = queries.index(group)
    scale: tl.constexpr = LOG2_E / math.sqrt(q.block_shape[2])
    own_turn, next_turn = turns.index(group), turns.index((group + 1) % GROUPS)

    # Only the first step meets the diagonal.
    loaded.wait(0)
    scores = tl.dot(own_queries, key_tiles.index(pipeline.wait(key_ring, 0)).T)
    pipeline.release(key_ring, 0)
    visible = tl.arange(0, QUERIES)[None, :] <= group * ROWS + tl.arange(0, ROWS)[:, None]
    nothing = tl.full([ROWS], -math.inf, tl.float32)
    weights, peak, total, _ = softmax_step(tl.where(visible, scores, -math.inf), nothing, 0.0, scale)
    weights = weights.to(q.dtype)
    result = tl.zeros(own_queries.shape, tl.float32)
    if group == GROUPS - 1:
        next_turn.arrive()

    for step in tl.range(1, steps, loop_unroll_factor=1):
        key_tile = key_tiles.index(pipeline.wait(key_ring, step))
        value_tile = value_tiles.index(pipeline.wait(value_ring, step - 1))
        own_turn.wait(step - 1)
        scores = tc.async_dot(own_queries, key_tile.T)
        result = tc.async_dot(weights, value_tile, result)
        next_turn.arrive()
        scores = tc.wait_dot(scores, pending=1)
        pipeline.release(key_ring, step)
        new_weights, peak, total, shrink = softmax_step(scores, peak, total, scale)
        result = tc.wait_dot(result) * shrink[:, None]
        pipeline.release(value_ring, step - 1)
        weights = new_weights.to(q.dtype)

    result = tl.dot(weights, value_tiles.index(pipeline.wait(value_ring, steps - 1)), result)
    own_queries.store(result * (1 / total)[:, None])
    tc.async_store(out, [head, first_query + group * ROWS, 0], own_queries)


@triton.jit
def attention(q, k, v, out, STAGES: tl.constexpr):
    """All four are tensor maps. A box of q or out has 64 tokens, and one of k or v has 128."""
    queries = tc.shared_tiles(q.dtype, q.block_shape[1:], GROUPS)
    key_tiles = tc.shared_tiles(k.dtype, k.block_shape[1:], STAGES)
    value_tiles = tc.shared_tiles(v.dtype, v.block_shape[1:], STAGES)
    keys = (pipeline.make(STAGES, GROUPS), key_tiles)
    values = (pipeline.make(STAGES, GROUPS), value_tiles)
    shared = (queries, tc.mbarrier(), keys, values)
    turns = tc.mbarriers(GROUPS)
    consumers = [tc.partition(consume, (q, k, out, *shared, turns, i), warps=4, registers=240) for i in range(GROUPS)]
    copiers: tl.constexpr = 1 if tc.supports("bulk_copy") else 4
    tc.warp_specialize([*consumers, tc.partition(produce, (q, k, v, *shared), copiers, registers=24)])
