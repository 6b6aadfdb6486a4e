import triton
import triton.language as tl


@triton.jit
def affine(x, x_stride0, shift, scale, y, y_stride0, largest, width: tl.constexpr, tile: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, tile)
    inside = columns < width
    values = tl.load(x + row * x_stride0 + columns, mask=inside, other=0.0).to(tl.float32) * scale
    if shift is not None:
        values += tl.load(shift + columns, mask=inside, other=0.0)
    tl.store(y + row * y_stride0 + columns, values, mask=inside)
    if largest is not None:
        tl.store(largest + row, tl.max(tl.where(inside, values, -float("inf")), axis=0))
