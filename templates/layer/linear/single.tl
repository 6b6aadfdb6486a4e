"""The whole operator for one token and 16-bit weights, by multiply-adds.

A block takes so few outputs that its threads hold all their weights in registers. There are more blocks than fit the
GPU at once, so the weights are read in order, and the multiprocessors that get more of the bandwidth take more of them.
"""

import tilecast.language as tc
import triton.language as tl

from lib.front import PER_LANE, Front, add_terms, inverse_rms, load_terms, store_sum, sum_of_squares
from lib.scan import sum_across_lanes, warp_sum


@tc.thread
def load_row(w, top, row, columns, BLOCK_OUTPUTS: tl.constexpr):
    exists = w.shape[0] % BLOCK_OUTPUTS == 0 or top + row < w.shape[0]
    start = w.pointer + top.to(tl.int64) * w.strides[0] + row * w.strides[0]
    return [tl.load(start + own, exists & (own < w.shape[1])) for own in columns]


@tc.thread
def dot(weights, values):
    """Of two lists of tiles, in two chains of multiply-adds."""
    left, right = [tl.reshape(tc.tile(each), len(each) * PER_LANE // 2, 2).to(tl.float32) for each in (weights, values)]
    total = left[0] * right[0]
    for i in tl.static_range(1, left.shape[0]):
        total = tl.fma(left[i], right[i], total)
    return tl.sum(total)


@tc.thread
def single(x, residual, norm_weight, residual_out, w, bias, y, EPSILON: tl.constexpr, BLOCK_OUTPUTS: tl.constexpr):
    WIDTH: tl.constexpr = w.shape[1]
    WARPS: tl.constexpr = tc.num_warps()
    front = Front(x, residual, norm_weight, residual_out)
    starts = [first + tc.thread_id() * PER_LANE for first in range(0, WIDTH, tc.num_threads() * PER_LANE)]
    columns = [start + tl.arange(0, PER_LANE) for start in starts]
    top = tl.program_id(0) * BLOCK_OUTPUTS
    output = top + tc.thread_id()
    stores = (tc.thread_id() < BLOCK_OUTPUTS) & (output < w.shape[0])

    # The warp's barriers keep ptxas from moving the loads to their uses.
    if norm_weight is not None:
        scales = [tl.load(norm_weight.pointer + own, own < WIDTH) for own in columns]
    terms = [load_terms(front, 0, own, own < WIDTH) for own in columns]
    tc.sync_warp()
    weights = [load_row(w, top, row, columns, BLOCK_OUTPUTS) for row in range(BLOCK_OUTPUTS)]
    offset = tl.load(bias + output, stores & (bias is not None))
    tc.sync_warp()
    tc.launch_dependents()

    values = [add_terms(each) for each in terms]
    sums = tc.shared(tl.float32, BLOCK_OUTPUTS * WARPS)
    if norm_weight is not None:
        for own, total in zip(columns, values):
            store_sum(front, 0, own, total, (tl.program_id(0) == 0) & (own < WIDTH))
        squares = tc.shared(tl.float32, WARPS)
        tl.store(squares + tc.warp_id(), warp_sum(sum_of_squares(tc.tile(values))))
        values = [own * scale.to(tl.float32) for own, scale in zip(values, scales)]
    own_sum = sum_across_lanes(tc.tile([dot(row, values) for row in weights]))
    tl.store(sums + tc.lane_id() * WARPS + tc.warp_id(), own_sum, tc.lane_id() < BLOCK_OUTPUTS)
    tc.barrier()

    if stores:
        result = tl.sum(tl.load(sums + tc.thread_id() * WARPS + tl.arange(0, WARPS)))
        if norm_weight is not None:
            result *= inverse_rms(tl.sum(tl.load(squares + tl.arange(0, WARPS))), WIDTH, EPSILON)
        tl.store(y.pointer + output, result + offset.to(tl.float32))
