"""The indexer's scores from an FP4 cache as one would first write them in Triton: decode a tile, multiply, reduce."""

from typing import Any

import torch
import triton
import triton.language as tl

COLUMNS = 128


@triton.jit
def _from_e2m1(codes: tl.tensor, exponents: tl.tensor) -> tl.tensor:
    tiny = ((codes & 8).to(tl.int32) << 28 | (codes & 7).to(tl.int32) << 22).to(tl.float32, bitcast=True)
    return (tiny * 2.0**126 * (exponents.to(tl.int32) << 23).to(tl.float32, bitcast=True)).to(tl.bfloat16)


@triton.jit
def _score(  # type: ignore[no-untyped-def]
    q, weights, cache, requests, table, lengths, blocks, scores, table_pages, width,
    heads: tl.constexpr, columns: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(1).to(tl.int64)
    column = tl.program_id(0) * columns + tl.arange(0, columns)
    position = column
    if blocks is not None:
        position = tl.load(blocks + (row * width + column) // 8) * 8 + column % 8
    seen = (position >= 0) & (position < tl.load(lengths + row))
    page = tl.load(table + tl.load(requests + row) * table_pages + position // 64, mask=seen, other=0)
    start, place = cache + page.to(tl.int64)[:, None] * (64 * 68), position[:, None] % 64
    packed = tl.load(start + place * 64 + tl.arange(0, 64), mask=seen[:, None], other=0)
    exponents = tl.load(start + 64 * 64 + place * 4 + tl.arange(0, 4), mask=seen[:, None], other=0)
    exponents = exponents[:, :, None].broadcast_to(columns, 4, 16).reshape(columns, 64)

    head = row * heads + tl.arange(0, heads)
    pairs = q + head[None, :] * 128 + 2 * tl.arange(0, 64)[:, None]
    dots = tl.dot(_from_e2m1(packed, exponents), tl.load(pairs))
    dots = tl.dot(_from_e2m1(packed >> 4, exponents), tl.load(pairs + 1), dots)
    total = tl.sum(tl.maximum(dots, 0) * tl.load(weights + head).to(tl.float32), axis=1)
    tl.store(scores + row * width + column, tl.where(seen, total, -float("inf")))


def score(q: torch.Tensor, width: int, blocks: torch.Tensor | None = None, **inputs: Any) -> torch.Tensor:
    """For contiguous tensors, pages of 64, blocks of 8 and a width that is a multiple of COLUMNS. It does not round."""
    scores = q.new_empty(len(q), width, dtype=torch.float32)
    tensors = (inputs[name] for name in ("weights", "cache", "requests", "page_table", "lengths"))
    sizes = (inputs["page_table"].shape[1], width, q.shape[1], COLUMNS)
    _score[(width // COLUMNS, len(q))](q, *tensors, blocks, scores, *sizes)
    return scores
