"""The same operator in plain tile code and float32, for any alignment."""

import triton
import triton.language as tl

TOKENS = 4
OUTPUTS = 32
DEPTH = 128


@triton.jit
def reference(
    x, x_stride0, residual, norm_weight, residual_out, w, w_stride0, w_scales, bias, y, y_stride0, tokens,
    WIDTH: tl.constexpr, EPSILON: tl.constexpr, SCALE_ROWS: tl.constexpr, ALL_OUTPUTS: tl.constexpr,
):
    rows = tl.program_id(0).to(tl.int64) * TOKENS + tl.arange(0, TOKENS)[:, None]
    outputs = tl.program_id(1).to(tl.int64) * OUTPUTS + tl.arange(0, OUTPUTS)
    total = tl.zeros((TOKENS, OUTPUTS), tl.float32)
    squares = tl.zeros((TOKENS, 1), tl.float32)
    for start in range(0, WIDTH, DEPTH):
        columns = start + tl.arange(0, DEPTH)[None, :]
        inside = (rows < tokens) & (columns < WIDTH)
        values = tl.load(x + rows * x_stride0 + columns, inside).to(tl.float32)
        if norm_weight is not None:
            if residual.pointer is not None:
                values += tl.load(residual.pointer + rows * residual.strides[0] + columns, inside).to(tl.float32)
            if tl.program_id(1) == 0:
                tl.store(residual_out.pointer + rows * residual_out.strides[0] + columns, values, inside)
            squares += tl.sum(values * values, 1, keep_dims=True)
            values *= tl.load(norm_weight + columns, columns < WIDTH).to(tl.float32)
        held = (outputs[:, None] < ALL_OUTPUTS) & (columns < WIDTH)
        weights = tl.load(w + outputs[:, None] * w_stride0 + columns, held).to(tl.float32)
        sums = tl.sum(values[:, None, :] * weights[None, :, :], 2)
        if w_scales is not None:
            group = start // DEPTH if SCALE_ROWS > 1 else 0
            scales = w_scales.pointer + outputs // SCALE_ROWS * w_scales.strides[0] + group
            sums *= tl.load(scales, outputs < ALL_OUTPUTS)
        total += sums
    if norm_weight is not None:
        total /= tl.sqrt(squares / WIDTH + EPSILON)
    if bias is not None:
        total += tl.load(bias + outputs, outputs < ALL_OUTPUTS).to(tl.float32)
    tl.store(y + rows * y_stride0 + outputs, total, (rows < tokens) & (outputs < ALL_OUTPUTS))
