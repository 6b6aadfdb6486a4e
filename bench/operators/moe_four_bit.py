"""The whole MoE layer with 4-bit experts, from the gate to the sum, at the shapes of one rank."""

import functools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.models import FOUR_BIT_LAYERS, Layer
from bench.operators import moe_layer
from bench.table import DEVICE, Inputs, Table

E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6)
GROUP = 32
ALLOWED_ERROR = 0.01
ALPHA = 1.702


class Matrix(NamedTuple):
    """Of all experts. The codes are bytes in either format."""

    codes: Tensor
    scales: Tensor
    bias: Tensor | None


def random_matrix(layer: Layer, rows: int, columns: int) -> Matrix:
    """Scaled so that a product has about the size of its input."""
    codes = torch.randint(256, (layer.held, rows, columns // 2), device=DEVICE, dtype=torch.uint8)
    scales = (torch.rand(layer.held, rows, columns // GROUP, device=DEVICE) + 0.5) * (columns**-0.5 / 4)
    scales = scales.bfloat16() if layer.four_bit == "int4" else (scales.log2().round() + 127).to(torch.uint8)
    bias = torch.randn(layer.held, rows, device=DEVICE, dtype=torch.bfloat16) / 4 if layer.is_oai else None
    return Matrix(codes, scales, bias)


@functools.lru_cache(maxsize=1)
def experts_of(layer: Layer) -> Inputs:
    w13 = random_matrix(layer, 2 * layer.intermediate, layer.width)
    return {"w13": w13, "w2": random_matrix(layer, layer.width, layer.intermediate)}


def layer_inputs(layer: Layer, tokens: int) -> Inputs:
    inputs = moe_layer.routing_inputs(layer, tokens)
    inputs |= experts_of(inputs["layer"])
    inputs["padded_hidden"] = F.pad(inputs["hidden"], (0, -layer.width % 256))
    return inputs | {"expected": functools.cache(partial(in_fp64, **inputs | {"gate": inputs["gate"][0]}))}


def constants_of(layer: Layer) -> dict[str, Any]:
    activation = "swigluoai" if layer.is_oai else "silu"
    return {
        "weight_format": layer.four_bit,
        "activation": activation,
        "limit": layer.limit,
        "expert_bias": layer.is_oai,
    }


def layer_arguments(layer: Layer, w13: Matrix, w2: Matrix, hidden: Tensor, **inputs: Any) -> Inputs:
    arguments = {"hidden": hidden, "gate": inputs["gate"], "scale": layer.router.scale}
    arguments["bias"] = inputs["bias"] if layer.router.has_bias else None
    for name, matrix in (("w13", w13), ("w2", w2)):
        codes = matrix.codes.view(torch.int32) if layer.four_bit == "int4" else matrix.codes
        arguments |= {name: codes, f"{name}_scales": matrix.scales, f"{name}_bias": matrix.bias}
    return {name: value for name, value in arguments.items() if value is not None}


def ours(layer: Layer, **inputs: Any) -> Tensor:
    return moe_layer.kernel_of(layer, **constants_of(layer))(**layer_arguments(layer, **inputs))


def peer(name: str, **inputs: Any) -> Any:
    from bench.peers import four_bit  # It needs Triton.

    return getattr(four_bit, name)(**inputs)


def read_weights(gate: Tensor, w13: Matrix, w2: Matrix, chosen: Tensor, **_: Any) -> None:
    from bench.floors import read_chosen

    read_chosen(gate, w13.codes, w2.codes, chosen)


def linear(rows: Tensor, matrix: Matrix, expert: int) -> Tensor:
    pairs, scales = matrix.codes[expert], matrix.scales[expert]
    codes = torch.stack([pairs & 15, pairs >> 4], -1).view(*scales.shape, GROUP).int()
    if scales.dtype == torch.uint8:
        values = rows.new_tensor(E2M1)[codes] * 2 ** (scales.double() - 127)[..., None]
    else:
        values = ((codes - 8) * scales[..., None]).double()
    return rows @ values.flatten(1).T + (0 if matrix.bias is None else matrix.bias[expert])


def in_fp64(layer: Layer, hidden: Tensor, gate: Tensor, bias: Tensor, w13: Matrix, w2: Matrix, **_: Any) -> Tensor:
    rows = moe_layer.checked_rows(hidden)
    weights, ids = moe_layer.true_routes(layer, rows, gate, bias.double())
    output, limit = torch.zeros_like(rows), layer.limit or torch.inf
    for expert in ids.unique().tolist():
        inner = linear(rows, w13, expert)
        gates, ups = (inner[:, ::2], inner[:, 1::2]) if layer.is_oai else inner.chunk(2, 1)
        gates, ups = gates.clamp(max=limit), ups.clamp(-limit, limit)
        values = gates * torch.sigmoid(ALPHA * gates) * (ups + 1) if layer.is_oai else F.silu(gates) * ups
        output += linear(values, w2, expert) * (weights * (ids == expert)).sum(1, keepdim=True)
    return output


def check_layer(result: Tensor, **inputs: Any) -> str | None:
    error = moe_layer.relative_error(result, **inputs)
    return None if error <= ALLOWED_ERROR else f"its error is {error:.2g}"


def layer_table(name: str, layer: Layer) -> Table:
    contenders: dict[str, Callable[..., Any]] = {
        "tilecast": ours,
        "Humming": partial(peer, "with_humming"),
        "Marlin": partial(peer, "with_marlin"),
    }
    if layer.is_oai:
        contenders["triton_kernels"] = partial(peer, "with_triton_kernels")
    return replace(
        moe_layer.layer_table(name, layer),
        name=f"four_bit_{name}",
        inputs=partial(layer_inputs, layer),
        contenders=contenders,
        check=check_layer,
        floor=("reading the gate and the chosen experts' codes", read_weights),
    )


TABLES = [layer_table(name, layer) for name, layer in FOUR_BIT_LAYERS.items()]
