"""The gate's product on tensor cores, in two launches. A gate is small, so blocks share out its depth too.

The second launch adds up the parts in order, and meanwhile quantises the tokens for FP8 weights. A logit's bits depend
on the number of parts, but not on the tile.
"""

import tilecast.language as tc
import triton
import triton.language as tl

from moe.moe_experts.quantize import quantize_rows

STEP = 64
BF16_BITS = 8


@triton.jit
def pieces_of(values, TYPE: tl.constexpr):
    """Tiles of TYPE that add up to the values exactly, the least first. A float32 takes three bfloat16."""
    if values.dtype == TYPE:
        return [values]
    else:
        rest = values.to(tl.float32)
        pieces = []
        for _ in tl.static_range(triton.cdiv(values.dtype.fp_mantissa_width + 1, BF16_BITS)):
            pieces = [rest.to(TYPE)] + pieces
            rest -= pieces[0].to(tl.float32)
        return pieces


@triton.jit
def multiply(
    values, matrix, partial_logits, TOKEN_TILE: tl.constexpr, EXPERT_TILE: tl.constexpr, PART_DEPTH: tl.constexpr
):
    EXPERTS: tl.constexpr = matrix.shape[0]
    ACROSS: tl.constexpr = triton.cdiv(EXPERTS, EXPERT_TILE)
    GIVEN: tl.constexpr = values.pointer.dtype.element_ty
    TYPE: tl.constexpr = GIVEN if GIVEN == matrix.pointer.dtype.element_ty else tl.bfloat16
    tc.launch_dependents()
    experts = tl.program_id(0) % ACROSS * EXPERT_TILE + tl.arange(0, EXPERT_TILE)[:, None]
    tokens = (tl.program_id(0) // ACROSS).to(tl.int64) * TOKEN_TILE + tl.arange(0, TOKEN_TILE)[None, :]
    part = tl.program_id(1)
    expert_rows = matrix.pointer + experts * matrix.strides[0]
    token_rows = values.pointer + tokens * values.strides[0]
    sums = tl.zeros([EXPERT_TILE, TOKEN_TILE], tl.float32)
    for first in tl.range(0, PART_DEPTH, STEP, loop_unroll_factor=1):
        columns = part * PART_DEPTH + first + tl.arange(0, STEP)
        inside = columns < matrix.shape[1]
        w = tl.load(expert_rows + columns[None, :], (experts < EXPERTS) & inside[None, :])
        x = tl.load(token_rows + columns[:, None], (tokens < values.shape[0]) & inside[:, None])
        for right in pieces_of(x, TYPE):
            for left in pieces_of(w, TYPE):
                sums = tl.dot(left, right, sums)
    places = (part * values.shape[0] + tokens) * EXPERTS + experts
    tl.store(partial_logits + places, sums, (experts < EXPERTS) & (tokens < values.shape[0]))


@tc.thread
def add_parts(
    values, partial_logits, gate_bias, logits, codes, code_scales, tickets, sum_blocks, EXPERTS: tl.constexpr,
    PARTS: tl.constexpr, PER_THREAD: tl.constexpr, FP8: tl.constexpr,
):
    """The tokens are older than the launch before this one, so the blocks that quantise need not wait."""
    tc.launch_dependents()
    block = tl.program_id(0)
    quantizers = tl.num_programs(0) - sum_blocks
    tl.store(tickets + tc.thread_id(), 0, (block == 0) & (tc.thread_id() < 2))
    if FP8:
        if block < quantizers:
            quantize_rows(values, codes, code_scales, block, quantizers)
            return
    count = values.shape[0] * EXPERTS
    start = ((block - quantizers).to(tl.int64) * tc.num_threads() + tc.thread_id()) * PER_THREAD
    places = start + tl.arange(0, PER_THREAD)
    bias = tl.zeros([PER_THREAD], tl.float32)
    if gate_bias is not None:
        bias = tl.load(gate_bias + places % EXPERTS).to(tl.float32)
    tc.wait_for_predecessor()
    parts = tl.load(partial_logits + tl.arange(0, PARTS)[:, None] * count + places[None, :], start < count)
    tl.store(logits + places, tl.sum(parts, axis=0) + bias, start < count)
