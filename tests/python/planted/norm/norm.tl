import triton
import triton.language as tl


@triton.jit
def norm(x, residual, weight, y, x_stride0, residual_stride0, y_stride0, width, epsilon, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        inside = columns < width
        added = tl.load(x + row * x_stride0 + columns, mask=inside, other=0).to(tl.float32)
        added += tl.load(residual + row * residual_stride0 + columns, mask=inside, other=0)
        tl.store(residual + row * residual_stride0 + columns, added, mask=inside)
        squares += added * added
    scale = tl.rsqrt(tl.sum(squares) / width + epsilon)
    for first in range(0, width, BLOCK):
        places = first + tl.arange(0, BLOCK)
        values = tl.load(residual + row * residual_stride0 + places, mask=places < width).to(tl.float32)
        gains = tl.load(weight + places, mask=places < width)
        tl.store(y + row * y_stride0 + places, values * scale * gains, mask=places < width)
