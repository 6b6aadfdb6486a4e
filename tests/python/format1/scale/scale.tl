import triton
import triton.language as tl


@triton.jit
def scale(x, x_stride0, shift, factor, y, y_stride0, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < width
    values = tl.load(x + row * x_stride0 + columns, mask=inside).to(tl.float32) * factor
    if shift is not None:
        values += tl.load(shift + columns, mask=inside)
    tl.store(y + row * y_stride0 + columns, values, mask=inside)
