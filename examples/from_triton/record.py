"""An ordinary Triton program, run under `tilecast.capture`. With TRITON_INTERPRET=1 it needs no GPU."""

import torch
import triton
import triton.language as tl

import tilecast


@triton.jit
def softmax(x, y, columns, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    row = tl.program_id(0) * columns + offsets
    values = tl.load(x + row, mask=offsets < columns, other=-float("inf"))
    powers = tl.exp(values - tl.max(values))
    tl.store(y + row, powers / tl.sum(powers), mask=offsets < columns)


with tilecast.capture("captured"):
    for rows in (4, 37):
        x = torch.randn(rows, 1000, device="cuda" if torch.cuda.is_available() else "cpu")
        softmax[(rows,)](x, torch.empty_like(x), 1000, BLOCK=1024)
