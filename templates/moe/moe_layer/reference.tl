"""The norm and the gate's product in plain tile code, for tensors of any alignment."""

import triton
import triton.language as tl

EXPERT_TILE = 16
COLUMNS = 128


@triton.jit
def load_sum(x, residual, token, columns):
    inside = columns < x.shape[1]
    values = tl.load(x.pointer + token * x.strides[0] + columns, inside).to(tl.float32)
    if residual.pointer is not None:
        values += tl.load(residual.pointer + token * residual.strides[0] + columns, inside).to(tl.float32)
    return values


@triton.jit
def normalise(x, residual, norm_weight, residual_out, rows, WIDTH: tl.constexpr, NORM_EPSILON: tl.constexpr):
    token = tl.program_id(0).to(tl.int64)
    squares = tl.zeros([COLUMNS], tl.float32)
    for first in tl.range(0, WIDTH, COLUMNS, loop_unroll_factor=1):
        columns = first + tl.arange(0, COLUMNS)
        values = load_sum(x, residual, token, columns)
        tl.store(residual_out.pointer + token * residual_out.strides[0] + columns, values, columns < WIDTH)
        squares = tl.fma(values, values, squares)
    factor = tl.rsqrt(tl.sum(squares) * (1 / WIDTH) + NORM_EPSILON)
    for first in tl.range(0, WIDTH, COLUMNS, loop_unroll_factor=1):
        columns = first + tl.arange(0, COLUMNS)
        weights = tl.load(norm_weight.pointer + columns, columns < WIDTH).to(tl.float32)
        normed = load_sum(x, residual, token, columns) * factor * weights
        tl.store(rows.pointer + token * WIDTH + columns, normed, columns < WIDTH)


@triton.jit
def gate_product(
    hidden, hidden_stride0, gate, gate_stride0, gate_bias, logits, EXPERTS: tl.constexpr, WIDTH: tl.constexpr
):
    token = tl.program_id(0).to(tl.int64)
    experts = tl.program_id(1) * EXPERT_TILE + tl.arange(0, EXPERT_TILE)
    sums = tl.zeros([EXPERT_TILE, COLUMNS], tl.float32)
    for first in tl.range(0, WIDTH, COLUMNS, loop_unroll_factor=1):
        columns = first + tl.arange(0, COLUMNS)[None, :]
        x = tl.load(hidden + token * hidden_stride0 + columns, columns < WIDTH)
        w = tl.load(gate + experts[:, None] * gate_stride0 + columns, (experts[:, None] < EXPERTS) & (columns < WIDTH))
        sums = tl.fma(w.to(tl.float32), x.to(tl.float32), sums)
    total = tl.sum(sums, axis=1)
    if gate_bias is not None:
        total += tl.load(gate_bias + experts, experts < EXPERTS).to(tl.float32)
    tl.store(logits + token * EXPERTS + experts, total, experts < EXPERTS)
