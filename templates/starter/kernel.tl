"""y = x * scale + bias. Each parameter takes the value of the same name from op.yaml."""

import triton
import triton.language as tl


@triton.jit
def apply(x, bias, scale, y, columns, WIDTH: tl.constexpr):
    """Computes some columns of one row, in fp32."""
    inside = columns < WIDTH
    values = tl.load(x + columns, mask=inside).to(tl.float32)
    shifts = tl.load(bias + columns, mask=inside).to(tl.float32)
    tl.store(y + columns, (values * scale + shifts).to(y.dtype.element_ty), mask=inside)


@triton.jit
def whole_row(x, x_stride0, bias, scale, y, y_stride0, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """One block a row, which it holds in registers."""
    row = tl.program_id(0)
    apply(x + row * x_stride0, bias, scale, y + row * y_stride0, tl.arange(0, BLOCK), WIDTH)


@triton.jit
def in_steps(x, x_stride0, bias, scale, y, y_stride0, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """One block a row, of any width."""
    row = tl.program_id(0)
    for start in range(0, WIDTH, BLOCK):
        apply(x + row * x_stride0, bias, scale, y + row * y_stride0, start + tl.arange(0, BLOCK), WIDTH)
