"""Adds a residual, normalises and quantises to FP8. Running this file writes the operator into `add_norm/`."""

import torch

import tilecast
import tilecast.language as tl


@tilecast.jit
def add_norm(x, residual, weight, q, scale, rows, width, epsilon=1e-6, BLOCK: tl.constexpr = 4096):
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    at, inside = row * width + columns, columns < width
    added = tl.load(x + at, inside, 0).to(tl.float32) + tl.load(residual + at, inside, 0)
    tl.store(residual + at, added, inside)
    y = added * tl.rsqrt(tl.sum(added * added) / width + epsilon) * tl.load(weight + columns, inside, 0)
    step = tl.maximum(tl.max(tl.abs(y)), 1e-10) / 448
    tl.store(scale + row, step)
    tl.store(q + at, (y / step).to(tl.float8e4nv), inside)


def expected(x, residual, weight, epsilon):
    added = x.float() + residual.float()
    y = torch.nn.functional.rms_norm(added, weight.shape, weight.float(), epsilon)
    scale = y.abs().amax(-1, keepdim=True).clamp(min=1e-10) / 448
    return added, y / scale, scale


torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
ins = [torch.randn(shape, dtype=torch.bfloat16) for shape in ([5, 1024], [5, 1024], [1024])]
outs = [torch.empty(5, 1024, dtype=torch.float8_e4m3fn), torch.empty(5)]
add_norm.export("add_norm", *ins, *outs, 5, 1024, grid="rows", require="0 < width <= BLOCK", reference=expected)
