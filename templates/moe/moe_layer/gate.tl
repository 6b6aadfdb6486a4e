"""The gate's product on tensor cores, straight from memory. Further blocks quantise the tokens for FP8 weights.

A block takes a tile of tokens and experts, and its warps share out the depth. So a logit's bits depend on the number
of warps, but not on the tile. Lane 4g + t loads columns 8t to 8t + 7 of each 32, in rows g, g + 8 and so on, of both
operands. That is not the order of a fragment, but any order along the depth will do if both have it.
"""

import tilecast.language as tc
import triton
import triton.language as tl

from moe.moe_experts.quantize import quantize_rows

STEP = 32
PER_LANE = 8
GROUPS = 8  # Of four lanes.
BF16_BITS = 8


@tc.thread
def load_rows(tensor, first, COUNT: tl.constexpr, start):
    """This lane's part of COUNT rows, as a list. Rows past the end are zeros."""
    places = [group + tc.lane_id() // 4 for group in range(0, COUNT, GROUPS)]
    columns = start + tl.arange(0, PER_LANE)
    return [
        tl.load(
            tensor.pointer + (first + place).to(tl.int64) * tensor.strides[0] + columns,
            (place < COUNT) & (first + place < tensor.shape[0]) & (start < tensor.shape[1]),
        )
        for place in places
    ]


@tc.thread
def pieces_of(values, TYPE: tl.constexpr):
    """Words of TYPE that add up to the values exactly. A float32 takes three bfloat16, and a float16 two."""
    if values.dtype == TYPE:
        return [tc.bitcast(values, tl.uint32)]
    else:
        rest = values.to(tl.float32)
        pieces = []
        for _ in tl.static_range(triton.cdiv(values.dtype.fp_mantissa_width + 1, BF16_BITS)):
            piece = rest.to(TYPE)
            rest -= piece.to(tl.float32)
            pieces = [tc.bitcast(piece, tl.uint32)] + pieces
        return pieces


@tc.thread
def multiply(sums, token_rows, expert_rows):
    """`sums` has a fragment for each 16 tokens and 8 experts."""
    TYPE: tl.constexpr = token_rows[0].dtype if token_rows[0].dtype == expert_rows[0].dtype else tl.bfloat16
    lefts = [pieces_of(row, TYPE) for row in token_rows]
    for n in tl.static_range(len(expert_rows)):
        for right in pieces_of(expert_rows[n], TYPE):
            for m in tl.static_range(len(lefts) // 2):
                place: tl.constexpr = m * len(expert_rows) + n
                for top, bottom in zip(lefts[2 * m], lefts[2 * m + 1]):
                    for i in tl.static_range(0, 4, 2):
                        left = tc.tile([top[i], bottom[i], top[i + 1], bottom[i + 1]])
                        sums[place] = tc.mma(left, right[i : i + 2], sums[place], TYPE)
    return sums


@tc.thread
def load_steps(
    values, matrix, first_token, first_expert, first, TOKENS: tl.constexpr, EXPERTS: tl.constexpr, COUNT: tl.constexpr
):
    starts = [first + (i * tc.num_warps() + tc.warp_id()) * STEP + tc.lane_id() % 4 * PER_LANE for i in range(COUNT)]
    experts = [load_rows(matrix, first_expert, EXPERTS, start) for start in starts]
    tokens = [load_rows(values, first_token, TOKENS, start) for start in starts]
    return list(zip(tokens, experts))


@tc.thread
def multiply_steps(sums, steps):
    if tl.num_programs(1) == 1:  # Always. Within one basic block, ptxas would move each load down to its use.
        for token_rows, expert_rows in steps:
            sums = multiply(sums, token_rows, expert_rows)
    return sums


@tc.thread
def gate_product(
    values, matrix, gate_bias, logits, codes, code_scales, gate_blocks, TOKEN_TILE: tl.constexpr,
    EXPERT_TILE: tl.constexpr, AT_ONCE: tl.constexpr, QUANTIZES: tl.constexpr,
):
    """A warp has the loads of AT_ONCE steps under way together."""
    EXPERTS: tl.constexpr = matrix.shape[0]
    ACROSS: tl.constexpr = triton.cdiv(EXPERTS, EXPERT_TILE)
    COLUMNS: tl.constexpr = max(EXPERT_TILE, GROUPS)
    TILE: tl.constexpr = TOKEN_TILE * COLUMNS
    STRIDE: tl.constexpr = tc.num_warps() * STEP
    tc.launch_dependents()
    block = tl.program_id(0)
    if QUANTIZES:
        if block >= gate_blocks:
            quantize_rows(values, codes, code_scales, block - gate_blocks, tl.num_programs(0) - gate_blocks)
            return
    first_token = block // ACROSS * TOKEN_TILE
    first_expert = block % ACROSS * EXPERT_TILE

    sums = [tl.zeros([4], tl.float32) for _ in range(TILE // (16 * GROUPS))]
    steps = load_steps(values, matrix, first_token, first_expert, 0, TOKEN_TILE, EXPERT_TILE, AT_ONCE)
    for first in tl.range(AT_ONCE * STRIDE, matrix.shape[1], AT_ONCE * STRIDE, loop_unroll_factor=1):
        loaded = steps
        steps = load_steps(values, matrix, first_token, first_expert, first, TOKEN_TILE, EXPERT_TILE, AT_ONCE)
        sums = multiply_steps(sums, loaded)
    sums = multiply_steps(sums, steps)

    # Each warp leaves its fragments in shared memory, in the order (fragment, lane, element).
    shared = tc.shared(tl.float32, tc.num_warps() * TILE)
    for i in tl.static_range(len(sums)):
        tl.store(shared + tc.warp_id() * TILE + i * 128 + tc.lane_id() * 4 + tl.arange(0, 4), sums[i])
    tc.barrier()
    for place in range(tc.thread_id(), TILE, tc.num_threads()):
        fragment = place // 128
        token = first_token + fragment // (COLUMNS // GROUPS) * 16 + place // 16 % GROUPS + place // 2 % 2 * GROUPS
        column = fragment % (COLUMNS // GROUPS) * GROUPS + place // 4 % 4 * 2 + place % 2
        expert = first_expert + column
        if (token < values.shape[0]) & (column < EXPERT_TILE) & (expert < EXPERTS):
            total = tl.sum(tl.load(shared + place + tl.arange(0, tc.num_warps()) * TILE))
            if gate_bias is not None:
                total += tl.load(gate_bias + expert).to(tl.float32)
            tl.store(logits + token.to(tl.int64) * EXPERTS + expert, total)
