"""Causal attention, forward, in plain Triton with tensor descriptors. Triton runs this file as it is."""

import triton
import triton.language as tl


@triton.jit
def attend(queries, k, v, state, base, start, stop, scale, MASKED: tl.constexpr, SPECIALIZE: tl.constexpr):
    """Takes in the keys from `start` to `stop`. The state is each row's result, maximum and sum so far."""
    result, peak, total = state
    for first in tl.range(start, stop, k.block_shape[0], warp_specialize=SPECIALIZE):
        scores = tl.dot(queries, k.load([base + first, 0]).T)
        if MASKED:
            rows = start + tl.arange(0, scores.shape[0])[:, None]
            scores = tl.where(first + tl.arange(0, scores.shape[1])[None, :] <= rows, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - new_peak[:, None])
        shrink = tl.exp2(peak - new_peak)
        total = total * shrink + tl.sum(weights, 1)
        result = tl.dot(weights.to(v.dtype), v.load([base + first, 0]), result * shrink[:, None])
        peak = new_peak
    return result, peak, total


@triton.jit
def attention(q, k, v, out, tokens, SPECIALIZE: tl.constexpr):
    """All four are descriptors of [heads * tokens, size]. A block takes one box of queries."""
    ROWS: tl.constexpr = q.block_shape[0]
    SIZE: tl.constexpr = q.block_shape[1]
    scale: tl.constexpr = 1.4426950408889634 / SIZE**0.5  # Scores are in powers of two.
    base = tl.program_id(1) * tokens
    first = tl.program_id(0) * ROWS
    queries = q.load([base + first, 0])
    state = (
        tl.zeros([ROWS, SIZE], tl.float32),
        tl.full([ROWS], float("-inf"), tl.float32),
        tl.zeros([ROWS], tl.float32),
    )
    state = attend(queries, k, v, state, base, 0, first, scale, False, SPECIALIZE)
    result, _, total = attend(queries, k, v, state, base, first, first + ROWS, scale, True, SPECIALIZE)
    out.store([base + first, 0], (result / total[:, None]).to(out.dtype))
