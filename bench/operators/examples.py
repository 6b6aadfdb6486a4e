"""The operators under examples/: plain tile code, as a user would write it."""

import functools
import importlib.util
from pathlib import Path
from typing import Any

import torch

from bench.table import DEVICE, Inputs, Table, shipped

EXAMPLES = Path(__file__).parents[2] / "examples"
WIDTH = 4096
# Triton gets every configuration of the operator's own sweep: columns, warps and stages.
CONFIGURATIONS = [(256, 8, 3), (256, 8, 4), (128, 8, 3), (128, 8, 4), (128, 4, 3), (128, 4, 4)]


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device=DEVICE)


def difference(result: torch.Tensor, exact: torch.Tensor) -> str | None:
    error = float((result - exact).norm() / exact.norm())
    return None if error < 2**-7 else f"the relative error is {error:.2g}"


def row_inputs(rows: int) -> Inputs:
    return {"x": normal(rows, WIDTH), "weight": normal(WIDTH)}


def row_kernel(name: str) -> Any:
    return shipped(str(EXAMPLES / "rows.yaml"))[name]


def torch_norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.rms_norm(x, [WIDTH], weight, 1e-6)


@functools.cache
def triton_kernel(folder: str, name: str) -> Any:
    spec = importlib.util.spec_from_file_location(name, EXAMPLES / folder / f"{name}.py")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)


def triton_product(columns: int, warps: int, stages: int, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    size, c = len(a), torch.empty_like(a)
    grid = (-(size // -128) * -(size // -columns),)
    kernel = triton_kernel("matmul", "matmul")
    kernel[grid](a, b, c, *[size] * 6, 128, columns, 64, num_warps=warps, num_stages=stages)
    return c


TABLES = [
    Table(
        "example_norm",
        "RMSNorm of bf16 rows of 4096",
        "rows",
        [1, 16384],
        row_inputs,
        {"tilecast": lambda **inputs: row_kernel("norm")(inputs["x"], inputs["weight"]), "PyTorch": torch_norm},
        lambda result, x, weight: difference(result, torch_norm(x.float(), weight.float())),
        lambda x, weight: 2 * x.nbytes,
    ),
    Table(
        "example_softmax",
        "Softmax of bf16 rows of 4096",
        "rows",
        [1, 16384],
        row_inputs,
        {"tilecast": lambda x, weight: row_kernel("softmax")(x), "PyTorch": lambda x, weight: x.softmax(1)},
        lambda result, x, weight: difference(result, x.float().softmax(1)),
        lambda x, weight: 2 * x.nbytes,
    ),
    Table(
        "example_matmul",
        "Product of square bf16 matrices",
        "size",
        [128, 4096],
        lambda size: {"a": normal(size, size), "b": normal(size, size)},
        {
            "tilecast": lambda a, b: shipped(str(EXAMPLES / "matmul.yaml")).matmul(a, b),
            "cuBLAS": lambda a, b: a @ b,
            **{f"Triton {choice}": functools.partial(triton_product, *choice) for choice in CONFIGURATIONS},
        },
        lambda result, a, b: difference(result, a.float() @ b.float()),
    ),
]
