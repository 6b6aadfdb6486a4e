import triton
import triton.language as tl


@triton.jit
def reference(x, residual, weight, y, x_stride0, residual_stride0, y_stride0, width, epsilon):
    row = tl.program_id(0)
    total = 0.0
    for column in range(width):
        place = residual + row * residual_stride0 + column
        added = tl.load(x + row * x_stride0 + column).to(tl.float32) + tl.load(place)
        tl.store(place, added)
        total += added * added
    for column in range(width):
        value = tl.load(residual + row * residual_stride0 + column).to(tl.float32)
        tl.store(y + row * y_stride0 + column, value / tl.sqrt(total / width + epsilon) * tl.load(weight + column))
