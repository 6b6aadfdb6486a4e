"""The whole MoE layer, from the gate to the sum, at the shapes of one rank."""

import functools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import tilecast
from bench.models import LAYERS, Layer
from bench.operators.moe import torch_route
from bench.table import DEVICE, Inputs, Table

TOKENS = (1, 2, 4, 8, 32, 256, 1024, 4096, 16384)
GROUP = 128
CHECKED_ROWS = 16
ALLOWED_RATIO = 1.1  # Of an error to vLLM's.
ALLOWED_ERRORS = {True: 0.06, False: 0.01}  # With and without FP8 activations.
Operand = tuple[Tensor, Tensor | None]


def random_matrices(layer: Layer, rows: int, columns: int) -> Operand:
    """Scaled so that a product has the size of its input."""
    matrices = torch.randn(layer.held, rows, columns, device=DEVICE, dtype=torch.bfloat16)
    if not layer.fp8:
        return matrices.mul_(columns**-0.5), None
    scales = torch.rand(layer.held, rows // GROUP, columns // GROUP, device=DEVICE) + 0.5
    return matrices.mul_(64).to(torch.float8_e4m3fn), scales * (columns**-0.5 / 64)


@functools.lru_cache(maxsize=1)
def experts_of(layer: Layer) -> Inputs:
    all_ids = torch.arange(layer.router.experts, dtype=torch.int32, device=DEVICE)
    return {
        "w13": random_matrices(layer, 2 * layer.intermediate, layer.width),
        "w2": random_matrices(layer, layer.width, layer.intermediate),
        "expert_map": all_ids.masked_fill(all_ids >= layer.held, -1) if layer.local_experts else None,
    }


def true_routes(layer: Layer, hidden: Tensor, gate: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    weights, ids = torch_route(layer.router, hidden @ gate.to(hidden.dtype).T, bias)
    shared = torch.arange(layer.shared_experts, device=DEVICE).expand(len(ids), -1) + layer.router.experts
    return torch.cat([weights, torch.ones_like(shared)], 1), torch.cat([ids, shared], 1)


def chosen_experts(layer: Layer, ids: Tensor) -> Tensor:
    """Those of this rank that have a token, and then -1."""
    is_chosen = ids.new_zeros(layer.router.experts + layer.shared_experts).index_fill_(0, ids.flatten(), 1)
    flags, experts = is_chosen[: layer.held].sort(descending=True, stable=True)
    return experts.masked_fill(flags == 0, -1)[: ids.numel()]


def routing_inputs(layer: Layer, tokens: int) -> Inputs:
    """Each call of a graph takes another gate and so other experts, whose weights are then not in the L2 cache."""
    if DEVICE == "cpu":
        layer = layer._replace(width=GROUP, intermediate=GROUP)
    model, gates = layer.router, 32 if tokens <= 8 else 4
    hidden = torch.randn(tokens, layer.width, device=DEVICE, dtype=torch.bfloat16)
    gate = torch.randn(gates, model.experts, layer.width, device=DEVICE, dtype=torch.bfloat16) * layer.width**-0.5
    bias = torch.randn(model.experts, device=DEVICE) / 1000
    chosen = torch.stack([chosen_experts(layer, true_routes(layer, hidden.float(), each, bias)[1]) for each in gate])
    inputs = {"layer": layer, "hidden": hidden, "bias": bias, "bf16_gate": gate, "chosen": chosen}
    return inputs | {"gate": gate.float() if layer.fp32_gate else gate}


def layer_inputs(layer: Layer, tokens: int) -> Inputs:
    inputs = routing_inputs(layer, tokens)
    inputs |= experts_of(inputs["layer"])
    first = inputs | {"gate": inputs["gate"][0], "bf16_gate": inputs["bf16_gate"][0]}
    return inputs | {
        "expected": functools.cache(partial(in_fp64, **first)),
        "peer": partial(peer, "with_vllm", **first),
    }


@functools.cache
def kernel_of(layer: Layer, **more: Any) -> Any:
    model = layer.router
    constants = {name: getattr(model, name) for name in ("experts", "topk", "scoring", "has_bias", "groups")}
    constants |= {"topk_groups": model.topk_groups, "renormalize": model.renormalize}
    constants |= {"shared_experts": layer.shared_experts, "local_experts": layer.held}
    constants |= {"width": layer.width, "intermediate": layer.intermediate}
    constants |= {"weight_format": "fp8_block" if layer.fp8 else "plain"}
    constants |= {"gate_dtype": "f32" if layer.fp32_gate else "bf16"}
    return tilecast.kernel("moe_layer", **constants | more)


def layer_arguments(layer: Layer, w13: Operand, w2: Operand, **inputs: Any) -> Inputs:
    """What a `moe_layer` kernel takes of a table's inputs."""
    arguments = {name: inputs[name] for name in ("hidden", "gate", "expert_map")}
    arguments |= {"w13": w13[0], "w2": w2[0], "w13_scales": w13[1], "w2_scales": w2[1], "scale": layer.router.scale}
    arguments["bias"] = inputs["bias"] if layer.router.has_bias else None
    return {name: value for name, value in arguments.items() if value is not None}


def ours(layer: Layer, batch_invariant: bool = False, **inputs: Any) -> Tensor:
    return kernel_of(layer, batch_invariant=batch_invariant)(**layer_arguments(layer, **inputs))


def our_experts(layer: Layer, **inputs: Any) -> Tensor:
    """After the peer's gate and router, as in an engine that routes apart."""
    weights, ids = peer("route", layer=layer, **inputs)
    sizes = {"experts": layer.held, "topk": layer.slots, "width": layer.width, "intermediate": layer.intermediate}
    kernel = tilecast.kernel("moe_experts", **sizes, weight_format="fp8_block" if layer.fp8 else "plain")
    arguments = layer_arguments(layer, **inputs)
    own = {name: value for name, value in arguments.items() if name not in ("gate", "bias", "scale")}
    return kernel(ids=ids, weights=weights, **own)


def peer(name: str, **inputs: Any) -> Any:
    from bench.peers import moe_layer  # It needs Triton.

    return getattr(moe_layer, name)(**inputs)


def read_weights(gate: Tensor, w13: Operand, w2: Operand, chosen: Tensor, **_: Any) -> None:
    from bench.floors import read_chosen

    read_chosen(gate, w13[0], w2[0], chosen)


def checked_rows(tensor: Tensor) -> Tensor:
    return tensor[:: max(len(tensor) // CHECKED_ROWS, 1)].double()


def dequantised(operand: Operand, expert: int) -> Tensor:
    matrices, scales = operand
    matrix = matrices[expert].double()
    if scales is None:
        return matrix
    blocks = matrix.view(scales.shape[1], GROUP, scales.shape[2], GROUP)
    return (blocks * scales[expert, :, None, :, None]).view(matrix.shape)


def in_fp64(layer: Layer, hidden: Tensor, gate: Tensor, bias: Tensor, w13: Operand, w2: Operand, **_: Any) -> Tensor:
    rows = checked_rows(hidden)
    return routed_in_fp64(layer, rows, *true_routes(layer, rows, gate, bias.double()), w13, w2)


def routed_in_fp64(layer: Layer, rows: Tensor, weights: Tensor, ids: Tensor, w13: Operand, w2: Operand) -> Tensor:
    output = torch.zeros_like(rows)
    for expert in ids[(ids >= 0) & (ids < layer.held)].unique().tolist():
        gates, ups = (rows @ dequantised(w13, expert).T).chunk(2, 1)
        products = (torch.nn.functional.silu(gates) * ups) @ dequantised(w2, expert).T
        output += products * (weights * (ids == expert)).sum(1, keepdim=True)
    return output


def relative_error(result: Tensor, expected: Callable[[], Tensor], **_: Any) -> float:
    return float((checked_rows(result) - expected()).norm() / expected().norm().clamp(min=1e-30))


def check_layer(result: Tensor, layer: Layer, peer: Callable[[], Tensor], **inputs: Any) -> str | None:
    error = relative_error(result, **inputs)
    if not error <= ALLOWED_ERRORS[layer.fp8]:
        return f"its error is {error:.2g}"
    if DEVICE == "cuda" and error > ALLOWED_RATIO * relative_error(peer(), **inputs):
        return f"its error is over {ALLOWED_RATIO} times vLLM's"
    return None


def layer_table(name: str, layer: Layer) -> Table:
    contenders: dict[str, Callable[..., Any]] = {
        "tilecast": ours,
        "tilecast, batch-invariant": partial(ours, batch_invariant=True),
        "tilecast, experts alone": our_experts,
        "vLLM": partial(peer, "with_vllm"),
        "vLLM, untuned": partial(peer, "with_vllm", tuned=False),
    }
    if layer.fp8:
        contenders["DeepGEMM"] = partial(peer, "with_deepgemm")
    return Table(
        f"layer_{name}",
        f"The MoE layer: {layer.title}",
        "tokens",
        TOKENS,
        partial(layer_inputs, layer),
        contenders,
        check_layer,
        floor=("reading the gate and the chosen experts", read_weights),
        rotated=("gate", "bf16_gate", "chosen"),
        error=relative_error,
        chained=True,
    )


TABLES = [layer_table(name, layer) for name, layer in LAYERS.items()]
