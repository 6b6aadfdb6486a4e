"""The experts in plain tile code, one (token, expert) pair at a time, for tensors of any alignment."""

import triton
import triton.language as tl

from ids import local_expert
from moe.activations import Activation, activate, is_gated, w13_row
from moe.formats import GROUP, is_four_bit, is_fp8, quantize, scale_pointers

ROWS = 32


@triton.jit
def four_bit_weights(starts, scale_starts, columns, inside, GROUP_SIZE: tl.constexpr, FORMAT: tl.constexpr):
    """By arithmetic, and so in another way than the fast variants."""
    PER_ELEMENT: tl.constexpr = starts.dtype.element_ty.primitive_bitwidth // 4
    codes = tl.load(starts + columns // PER_ELEMENT, inside).to(tl.int32) >> 4 * (columns % PER_ELEMENT) & 15
    scales = tl.load(scale_starts + columns // GROUP_SIZE, inside)
    if FORMAT == "int4":
        return (codes - 8).to(tl.float32) * scales.to(tl.float32)
    size = codes & 7
    halves = tl.where(size < 4, size, tl.where(size < 6, 2 * size - 4, 4 * size - 16))  # 0 1 2 3 4 6 8 12
    powers = tl.maximum(scales.to(tl.int32) << 23, 1 << 22).to(tl.float32, bitcast=True)
    return tl.where(codes < 8, 0.5, -0.5) * halves.to(tl.float32) * tl.where(scales == 255, float("nan"), powers)


@triton.jit
def product(matrix, scales, expert, rows, vector, DEPTH: tl.constexpr, FORMAT: tl.constexpr):
    starts = matrix.pointer + expert.to(tl.int64) * matrix.strides[0] + rows * matrix.strides[1]
    total = tl.zeros([ROWS], tl.float32)
    for group in tl.range(triton.cdiv(DEPTH, GROUP), loop_unroll_factor=1):
        columns = group * GROUP + tl.arange(0, GROUP)[None, :]
        x = tl.load(vector + columns, columns < DEPTH).to(tl.float32)
        if is_four_bit(FORMAT):
            scale_starts = scale_pointers(scales, expert, rows, 0, FORMAT)[:, None]
            GROUP_SIZE: tl.constexpr = DEPTH // scales.shape[2]
            w = four_bit_weights(starts[:, None], scale_starts, columns, columns < DEPTH, GROUP_SIZE, FORMAT)
            w = w.to(vector.dtype.element_ty).to(tl.float32)
        else:
            w = tl.load(starts[:, None] + columns, columns < DEPTH).to(tl.float32)
        if is_fp8(FORMAT):
            codes, scale = quantize(x, tl.max(tl.abs(x)))
            x = codes.to(tl.float32) * scale
            w *= tl.load(scale_pointers(scales, expert, rows, group, FORMAT))[:, None]
        total += tl.sum(w * x, axis=1)
    return total


@triton.jit
def with_bias(sums, bias, expert, rows):
    if bias is not None:
        sums += tl.load(bias.pointer + expert.to(tl.int64) * bias.strides[0] + rows).to(tl.float32)
    return sums


@triton.jit
def up(
    hidden, hidden_stride0, ids, ids_stride0, weights, weights_stride0, expert_map, map_size, matrix, scales, bias,
    activations, HELD: tl.constexpr, SLOTS: tl.constexpr, WIDTH: tl.constexpr, INTERMEDIATE: tl.constexpr,
    WEIGHT_FORMAT: tl.constexpr, WEIGHT_ON_INPUT: tl.constexpr, ACTIVATION: tl.constexpr, LIMIT: tl.constexpr,
    ALPHA: tl.constexpr, BETA: tl.constexpr, LINEAR_BETA: tl.constexpr,
):
    FUNCTION: tl.constexpr = Activation(ACTIVATION, LIMIT, ALPHA, BETA, LINEAR_BETA)
    pair = tl.program_id(0).to(tl.int64)
    token = pair // SLOTS
    slot = pair % SLOTS
    expert = local_expert(tl.load(ids + token * ids_stride0 + slot), expert_map, map_size, HELD)
    if expert < 0:
        return
    columns = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    halves = []
    for half in tl.static_range(2 if is_gated(FUNCTION) else 1):
        rows = w13_row(columns, half, INTERMEDIATE, FUNCTION)
        sums = product(matrix, scales, expert, rows, hidden + token * hidden_stride0, WIDTH, WEIGHT_FORMAT)
        if WEIGHT_ON_INPUT:
            sums *= tl.load(weights + token * weights_stride0 + slot)
        halves = halves + [with_bias(sums, bias, expert, rows)]
    tl.store(activations + pair * INTERMEDIATE + columns, activate(halves[0], halves[-1], FUNCTION))


@triton.jit
def down(
    activations, ids, ids_stride0, weights, weights_stride0, expert_map, map_size, matrix, scales, bias, output,
    output_stride0, HELD: tl.constexpr, SLOTS: tl.constexpr, INTERMEDIATE: tl.constexpr, WEIGHT_FORMAT: tl.constexpr,
    WEIGHT_ON_INPUT: tl.constexpr,
):
    token = tl.program_id(0).to(tl.int64)
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    total = tl.zeros([ROWS], tl.float32)
    for slot in tl.range(SLOTS, loop_unroll_factor=1):
        expert = local_expert(tl.load(ids + token * ids_stride0 + slot), expert_map, map_size, HELD)
        if expert >= 0:
            vector = activations + (token * SLOTS + slot) * INTERMEDIATE
            sums = product(matrix, scales, expert, rows, vector, INTERMEDIATE, WEIGHT_FORMAT)
            sums = with_bias(sums, bias, expert, rows)
            if not WEIGHT_ON_INPUT:
                sums *= tl.load(weights + token * weights_stride0 + slot)
            total += sums
    tl.store(output + token * output_stride0 + rows, total)
