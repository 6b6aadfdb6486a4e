import triton
import triton.language as tl


@triton.jit
def rms_norm(x, x_stride0, weight, epsilon, y, y_stride0, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """One block a row, which stays in registers between the sum and the scaling."""
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    inside = columns < WIDTH
    values = tl.load(x + row * x_stride0 + columns, mask=inside).to(tl.float32)
    weights = tl.load(weight + columns, mask=inside).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values) / WIDTH + epsilon)
    tl.store(y + row * y_stride0 + columns, values * scale * weights, mask=inside)
