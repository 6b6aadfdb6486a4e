"""The operators under examples/: plain tile code, as a user would write it."""

import functools
import importlib.util
from pathlib import Path
from typing import Any

import torch

from bench.table import DEVICE, Inputs, Table, shipped

EXAMPLES = Path(__file__).parents[2] / "examples"
WIDTH = 4096
EXPERT_ROWS = 16
# Triton gets every configuration of the operator's own variants: rows, columns, warps and stages.
CONFIGURATIONS = [(128, *tile, stages) for tile in ((256, 8), (128, 8), (128, 4)) for stages in (3, 4)]
CONFIGURATIONS += [(64, 64, 4, 4)]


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


def triton_product(rows: int, columns: int, warps: int, stages: int, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    size, c = len(a), torch.empty_like(a)
    grid = (-(size // -rows) * -(size // -columns),)
    kernel = triton_kernel("matmul", "matmul")
    kernel[grid](a, b, c, *[size] * 6, rows, columns, 64, num_warps=warps, num_stages=stages)
    return c


def sizes(shape: str) -> list[int]:
    return [int(size) for size in shape.split(" x ")]


def expert_inputs(shape: str) -> Inputs:
    experts, n, k = sizes(shape)
    return {name: normal(experts, rows, k).to(torch.float8_e4m3fn) for name, rows in (("x", EXPERT_ROWS), ("w", n))}


def triton_experts(stages: int, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    experts, n, k = w.shape
    y = torch.empty(experts, EXPERT_ROWS, n, dtype=torch.bfloat16, device=DEVICE)
    kernel = triton_kernel("expert_matmul", "expert_matmul")
    kernel[n // 128, experts](x, w, y, n, k, EXPERT_ROWS, 128, 128, num_stages=stages)
    return y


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
    Table(
        "example_experts",
        "Products of 16 rows with each expert's weights, in FP8",
        "experts x n x k",
        ["2 x 128 x 256", "88 x 768 x 2048", "256 x 768 x 3072", "256 x 3072 x 384"],
        expert_inputs,
        {
            "tilecast": lambda x, w: shipped(str(EXAMPLES / "matmul.yaml")).expert_matmul(x, w),
            **{f"Triton, {stages} stages": functools.partial(triton_experts, stages) for stages in (2, 3, 4)},
        },
        lambda result, x, w: difference(result, x.float() @ w.float().mT),
        lambda x, w: w.nbytes,
    ),
]
