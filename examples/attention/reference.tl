"""The same attention in plain tile code, with the weights in float32."""

import math

import triton
import triton.language as tl


@triton.jit
def reference(q, k, v, out, tokens, size: tl.constexpr):
    rows = tl.program_id(0) * 16 + tl.arange(0, 16)[:, None]
    along = tl.program_id(1).to(tl.int64) * tokens * size + tl.arange(0, size)[None, :]
    queries = tl.load(q + rows.to(tl.int64) * size + along, rows < tokens)
    peak = tl.full((16, 1), -math.inf, tl.float32)
    total = tl.zeros((16, 1), tl.float32)
    result = tl.zeros((16, size), tl.float32)
    for start in range(0, tl.program_id(0) * 16 + 16, 32):
        columns = start + tl.arange(0, 32)[:, None]
        keys = tl.load(k + columns.to(tl.int64) * size + along, columns < tokens)
        values = tl.load(v + columns.to(tl.int64) * size + along, columns < tokens)
        scores = tl.where(columns.T <= rows, tl.dot(queries, keys.T) / math.sqrt(size), -math.inf)
        new_peak = tl.maximum(peak, tl.max(scores, 1, keep_dims=True))
        weights = tl.exp(scores - new_peak)
        shrink = tl.exp(peak - new_peak)
        total = total * shrink + tl.sum(weights, 1, keep_dims=True)
        result = result * shrink + tl.dot(weights, values.to(tl.float32))
        peak = new_peak
    tl.store(out + rows.to(tl.int64) * size + along, result / total, rows < tokens)
