import triton
import triton.language as tl


@triton.jit
def softmax(x, x_stride0, y, y_stride0, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """One block a row. Taking off the maximum keeps every power at or below 1."""
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    inside = columns < WIDTH
    values = tl.load(x + row * x_stride0 + columns, mask=inside, other=float("-inf")).to(tl.float32)
    powers = tl.exp(values - tl.max(values))
    tl.store(y + row * y_stride0 + columns, powers * (1 / tl.sum(powers)), mask=inside)
