"""The gate's product for a few tokens, by multiply-adds. Further blocks quantise the tokens for FP8 weights.

A block takes so few experts that every multiprocessor has one, and its threads share out the depth.
"""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from lib.front import Front, add_terms, block_factors, load_terms, prepare_token, sum_of_squares
from lib.scan import LANES
from moe.moe_experts.quantize import quantize_rows

PER_THREAD = 8
EARLY_STEPS = 2  # Along the depth. Their weights wait in registers.

Logit = namedtuple("Logit", "token expert exists bias")  # The one that a thread stores.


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
def own_logit(
    values, gate_bias, first_token, first_expert, TOKENS: tl.constexpr, TILE: tl.constexpr, EXPERTS: tl.constexpr
):
    token = first_token + tc.thread_id() // TILE
    expert = first_expert + tc.thread_id() % TILE
    exists = (tc.thread_id() < TOKENS * TILE) & (token < values.shape[0]) & (expert < EXPERTS)
    bias = 0.0
    if gate_bias is not None:
        bias = tl.load(gate_bias + expert, exists).to(tl.float32)
    return Logit(token, expert, exists, bias)


@tc.thread
def add_products(sums, x, w):
    for i in tl.static_range(PER_THREAD):
        sums = tl.fma(x[:, i][:, None], w[:, i][None, :], sums)
    return sums


@tc.thread
def store_logits(logits, own, sums, EXPERTS: tl.constexpr):
    TILE: tl.constexpr = sums.numel
    shared = tc.shared(tl.float32, tc.num_warps() * TILE)
    warp_sum = sums_over_warp(tl.reshape(sums, [TILE]))
    tl.store(shared + tc.warp_id() * TILE + tc.lane_id() // (LANES // TILE), warp_sum)
    tc.barrier()
    if own.exists:
        total = tl.sum(tl.load(shared + tc.thread_id() + tl.arange(0, tc.num_warps()) * TILE))
        tl.store(logits + own.token * EXPERTS + own.expert, total + own.bias)


@tc.thread
def clear(tickets):
    if tickets is not None:
        tl.store(tickets + tc.thread_id(), 0, (tl.program_id(0) == 0) & (tc.thread_id() < 2))


@tc.thread
def gate_product(
    values, matrix, gate_bias, logits, TOKEN_TILE: tl.constexpr, EXPERT_TILE: tl.constexpr, codes=None,
    code_scales=None, tickets=None, gate_blocks=0, QUANTIZES: tl.constexpr = False,
):
    EXPERTS: tl.constexpr = matrix.shape[0]
    ACROSS: tl.constexpr = triton.cdiv(EXPERTS, EXPERT_TILE)
    tc.launch_dependents()
    block = tl.program_id(0)
    clear(tickets)
    if QUANTIZES:
        if block >= gate_blocks:
            quantize_rows(values, codes, code_scales, block - gate_blocks, tl.num_programs(0) - gate_blocks)
            return
    first_token = block // ACROSS * TOKEN_TILE
    first_expert = block % ACROSS * EXPERT_TILE
    own = own_logit(values, gate_bias, first_token, first_expert, TOKEN_TILE, EXPERT_TILE, EXPERTS)
    sums = tl.zeros([TOKEN_TILE, EXPERT_TILE], tl.float32)
    for first in tl.static_range(0, matrix.shape[1], tc.num_threads() * PER_THREAD):
        start = first + tc.thread_id() * PER_THREAD
        w = load_rows(matrix, first_expert, EXPERT_TILE, start).to(tl.float32)
        x = load_rows(values, first_token, TOKEN_TILE, start).to(tl.float32)
        sums = add_products(sums, x, w)
    store_logits(logits, own, sums, EXPERTS)


@tc.thread
def load_sums(front, TOKENS: tl.constexpr, start):
    """x + residual, as [tokens, columns]."""
    columns = start + tl.arange(0, PER_THREAD)
    inside = start < front.x.shape[1]
    terms = [load_terms(front, token, columns, inside & (token < front.x.shape[0])) for token in range(TOKENS)]
    return tl.reshape(tc.tile([add_terms(each) for each in terms]), TOKENS, PER_THREAD)


@tc.thread
def load_weights(front, matrix, first_expert, EXPERT_TILE: tl.constexpr, start):
    columns = start + tl.arange(0, PER_THREAD)
    norm_weight = tl.load(front.norm_weight.pointer + columns, start < matrix.shape[1])
    return norm_weight, load_rows(matrix, first_expert, EXPERT_TILE, start)


@tc.thread
def normed_product(
    x, residual, norm_weight, residual_out, rows, scales, matrix, gate_bias, logits, TOKEN_TILE: tl.constexpr,
    EXPERT_TILE: tl.constexpr, NORM_EPSILON: tl.constexpr, tickets=None,
):
    """Each of the gate's blocks takes the norm of all tokens for itself, and loads weights before those exist. The
    further blocks are those of `lib.front.prepare`, which writes `rows` and `scales` for the experts."""
    EXPERTS: tl.constexpr = matrix.shape[0]
    WIDTH: tl.constexpr = matrix.shape[1]
    GATE_BLOCKS: tl.constexpr = triton.cdiv(EXPERTS, EXPERT_TILE)
    front = Front(x, residual, norm_weight, residual_out)
    if tl.program_id(0) >= GATE_BLOCKS:
        prepare_token(front, (tl.program_id(0) - GATE_BLOCKS).to(tl.int64), rows, scales, WIDTH, NORM_EPSILON)
        return
    first_expert = tl.program_id(0) * EXPERT_TILE
    starts = [first + tc.thread_id() * PER_THREAD for first in range(0, WIDTH, tc.num_threads() * PER_THREAD)]
    early = [load_weights(front, matrix, first_expert, EXPERT_TILE, start) for start in starts[:EARLY_STEPS]]
    own = own_logit(x, gate_bias, 0, first_expert, TOKEN_TILE, EXPERT_TILE, EXPERTS)
    tc.wait_for_predecessor()
    tc.launch_dependents()
    clear(tickets)

    # Backwards, so that the first step's values are still in registers afterwards.
    squares = tl.zeros([TOKEN_TILE], tl.float32)
    for start in starts[::-1]:
        values = load_sums(front, TOKEN_TILE, start)
        squares += tc.tile([sum_of_squares(values[token]) for token in range(TOKEN_TILE)])
    factors = block_factors(squares, WIDTH, NORM_EPSILON)

    sums = tl.zeros([TOKEN_TILE, EXPERT_TILE], tl.float32)
    for step, start in enumerate(starts):
        scale, w = early[step] if step < EARLY_STEPS else load_weights(front, matrix, first_expert, EXPERT_TILE, start)
        if step > 0:
            values = load_sums(front, TOKEN_TILE, start)
        normed = (values * factors[:, None] * scale.to(tl.float32)[None, :]).to(x.pointer.dtype.element_ty)
        sums = add_products(sums, normed.to(tl.float32), w.to(tl.float32))
    store_logits(logits, own, sums, EXPERTS)
