"""Concat of bf16 tensors: small calls, where latency counts, and large ones with awkward rows."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch

import tilecast
from bench.table import DEVICE, Inputs, Table

Cases = Mapping[str, tuple[int, list[tuple[int, ...]]]]  # The axis and the inputs' shapes.

CASES: Cases = {
    "1 + 15 rows": (0, [(1, 4096), (15, 4096)]),
    "32 ragged": (1, [(64, 8 * (1 + i % 13)) for i in range(32)]),
    "512 ragged": (1, [(8, 1 + i % 61) for i in range(512)]),
    "heads": (2, [(8192, 128, 128), (8192, 128, 64)]),
    "odd widths": (1, [(16384, width) for width in (4097, 1023, 3)]),
    "columns": (1, [(2**23, width) for width in (1, 2, 3, 5)]),
    "one large": (0, [(2**26,), *[(1024,)] * 31]),
}
MORE_CASES: Cases = {
    "key cache": (2, [(8, 8, 1023, 128), (8, 8, 1, 128)]),
    "transposed": (2, [(8, 32, 1024, 128), (8, 32, 256, 128)]),
    "8 equal": (0, [(1024, 4096)] * 8),
    "odd lengths": (0, [(2**23 + 1 + i,) for i in range(4)]),
    "512 tall": (1, [(4096, 1 + i % 61) for i in range(512)]),
    "5000 ragged": (1, [(8, 1 + i % 61) for i in range(5000)]),
}


def make_inputs(cases: Cases, name: str) -> Inputs:
    dim, shapes = cases[name]
    tensors = [torch.randn(shape, dtype=torch.bfloat16, device=DEVICE) for shape in shapes]
    if name == "transposed":  # As attention sees its keys: the heads come first, but lie inside the tokens.
        tensors = [tensor.transpose(1, 2).contiguous().transpose(1, 2) for tensor in tensors]
    return {"tensors": tensors, "dim": dim}


def check(result: torch.Tensor, tensors: list[torch.Tensor], dim: int) -> str | None:
    parts = result.split([tensor.shape[dim] for tensor in tensors], dim)
    wrong = sum(not torch.equal(part, tensor) for part, tensor in zip(parts, tensors, strict=True))
    return f"{wrong} inputs are not where they belong" if wrong else None


def moved_bytes(tensors: list[torch.Tensor], **_: Any) -> int:
    return 2 * sum(tensor.nbytes for tensor in tensors)


CONTENDERS: dict[str, Callable[..., Any]] = {"tilecast": tilecast.cat, "torch.cat": torch.cat}

TABLES = [
    Table(name, title, "case", list(cases), partial(make_inputs, cases), CONTENDERS, check, moved_bytes)
    for name, title, cases in (("concat", "Concat", CASES), ("concat_more", "Concat: more shapes", MORE_CASES))
]
