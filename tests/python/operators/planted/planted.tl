"""One honest kernel, and faults that check and tune must find."""

import triton
import triton.language as tl


@triton.jit
def honest(x, y, x_stride0, y_stride0, width, block: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.program_id(1) * block + tl.arange(0, block)
    values = tl.load(x + row * x_stride0 + columns, mask=columns < width)
    tl.store(y + row * y_stride0 + columns, 2 * values + 1, mask=columns < width)


@triton.jit
def flawed(x, y, scratch, x_stride0, y_stride0, width, KIND: tl.constexpr):
    """Right but for one flaw, which shows only at the edge of its guard, on padded rows and so on."""
    row = tl.program_id(0)
    columns = tl.arange(0, 512)
    inside = columns < width
    if KIND == "ignores_stride":
        results = 2 * tl.load(x + row * width + columns, mask=inside) + 1
    else:
        results = 2 * tl.load(x + row * x_stride0 + columns, mask=inside) + 1
    if KIND == "slightly_off":
        results += 1e-4
    if KIND == "reads_workspace":
        results += tl.load(scratch)
    if KIND == "misses_edge":
        inside = inside & (columns < 299)
    if KIND == "overruns":
        inside = columns <= width
    tl.store(y + row * y_stride0 + columns, results, mask=inside)
    if KIND == "fills_padding":
        tl.store(y + row * y_stride0 + width, 0.0, mask=(y_stride0 > width) & (row + 1 < tl.num_programs(0)))
    if KIND == "writes_input":
        tl.store(x + row * x_stride0 + columns, results, mask=inside)


@triton.jit
def tempting(x, y, scratch, x_stride0, y_stride0, width, kind: tl.constexpr):
    """Each of these does less work than an honest kernel."""
    row = tl.program_id(0)
    columns = tl.arange(0, 64)
    if kind == "wrong":
        for start in range(0, width, 64):
            tl.store(y + row * y_stride0 + start + columns, 1.0, mask=start + columns < width)
    if kind == "skips":
        values = tl.load(x + row * x_stride0 + columns, mask=columns < width)
        tl.store(y + row * y_stride0 + columns, 2 * values + 1, mask=columns < width)
    if kind == "loses_nan":
        for start in range(0, width, 64):
            values = tl.load(x + row * x_stride0 + start + columns, mask=start + columns < width)
            tl.store(y + row * y_stride0 + start + columns, tl.maximum(2 * values + 1, -1e30), mask=start + columns < width)
    if kind == "faults":
        tl.store(y + (1 << 44), 0.0)
    if kind == "hangs":
        while tl.load(scratch, volatile=True) != 0:
            pass
    if kind == "broken":
        tl.store(y, no_such_name)
