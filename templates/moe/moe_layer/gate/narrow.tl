"""The gate's product for a few tokens, by multiply-adds. Further blocks quantise the tokens for FP8 weights.

A block takes so few experts that every multiprocessor has one, and its threads share out the depth.
"""

import tilecast.language as tc
import triton
import triton.language as tl

from lib.scan import LANES
from moe.moe_experts.quantize import quantize_rows

PER_THREAD = 8


@tc.thread
def sums_over_warp(values):
    """Takes a power of two of values. Of 4, lanes 0 to 7 get the sum of the first, and 8 to 15 that of the second."""
    for distance in (16, 8, 4, 2, 1):
        half: tl.constexpr = values.shape[0] // 2
        if half:
            is_upper = tc.lane_id() & distance != 0
            kept = tl.where(is_upper, values[half:], values[:half])
            values = kept + tc.shuffle_xor(tl.where(is_upper, values[:half], values[half:]), distance)
        else:
            values += tc.shuffle_xor(values, distance)
    return values[0]


@tc.thread
def load_rows(tensor, first, COUNT: tl.constexpr, start):
    """Rows past the end repeat the last."""
    rows = tl.minimum(first + tl.arange(0, COUNT), tensor.shape[0] - 1)
    pointers = tensor.pointer + rows[:, None] * tensor.strides[0] + start + tl.arange(0, PER_THREAD)[None, :]
    return tl.load(pointers, start < tensor.shape[1])


@tc.thread
def gate_product(
    values, matrix, gate_bias, logits, TOKEN_TILE: tl.constexpr, EXPERT_TILE: tl.constexpr, codes=None,
    code_scales=None, tickets=None, gate_blocks=0, QUANTIZES: tl.constexpr = False,
):
    EXPERTS: tl.constexpr = matrix.shape[0]
    ACROSS: tl.constexpr = triton.cdiv(EXPERTS, EXPERT_TILE)
    TILE: tl.constexpr = TOKEN_TILE * EXPERT_TILE
    tc.launch_dependents()
    block = tl.program_id(0)
    if tickets is not None:
        tl.store(tickets + tc.thread_id(), 0, (block == 0) & (tc.thread_id() < 2))
    if QUANTIZES:
        if block >= gate_blocks:
            quantize_rows(values, codes, code_scales, block - gate_blocks, tl.num_programs(0) - gate_blocks)
            return
    first_token = block // ACROSS * TOKEN_TILE
    first_expert = block % ACROSS * EXPERT_TILE
    token = first_token + tc.thread_id() // EXPERT_TILE
    expert = first_expert + tc.thread_id() % EXPERT_TILE
    stores = (tc.thread_id() < TILE) & (token < values.shape[0]) & (expert < EXPERTS)
    bias = 0.0
    if gate_bias is not None:
        bias = tl.load(gate_bias + expert, stores).to(tl.float32)

    sums = tl.zeros([TOKEN_TILE, EXPERT_TILE], tl.float32)
    for first in tl.static_range(0, matrix.shape[1], tc.num_threads() * PER_THREAD):
        start = first + tc.thread_id() * PER_THREAD
        w = load_rows(matrix, first_expert, EXPERT_TILE, start).to(tl.float32)
        x = load_rows(values, first_token, TOKEN_TILE, start).to(tl.float32)
        for i in tl.static_range(PER_THREAD):
            sums = tl.fma(x[:, i][:, None], w[:, i][None, :], sums)

    shared = tc.shared(tl.float32, tc.num_warps() * TILE)
    warp_sum = sums_over_warp(tl.reshape(sums, [TILE]))
    tl.store(shared + tc.warp_id() * TILE + tc.lane_id() // (LANES // TILE), warp_sum)
    tc.barrier()
    if stores:
        total = tl.sum(tl.load(shared + tc.thread_id() + tl.arange(0, tc.num_warps()) * TILE))
        tl.store(logits + token * EXPERTS + expert, total + bias)
