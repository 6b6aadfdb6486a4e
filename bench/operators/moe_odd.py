"""`moe_experts` on inputs that could be slow: odd routes, rows of NaN, and weights far into a large tensor."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

import tilecast
from bench.models import LAYERS, Layer
from bench.operators.moe_layer import ALLOWED_ERRORS, GROUP, checked_rows, experts_of, routed_in_fp64
from bench.table import DEVICE, Inputs, Table

TOKENS = 256 if DEVICE == "cuda" else 2
WHOLE_DEEPSEEK = LAYERS["deepseek"]._replace(title="DeepSeek-V3, FP8, whole", intermediate=2048, shared_experts=0)
FEW_EXPERTS = 64


def even_ids(layer: Layer, experts: int) -> Tensor:
    return torch.rand(TOKENS, experts, device=DEVICE).topk(layer.slots).indices.int()


def make_inputs(layer: Layer, kind: str) -> Inputs:
    if DEVICE == "cpu":
        layer = layer._replace(width=GROUP, intermediate=GROUP)
    even, few = even_ids(layer, layer.held), even_ids(layer, FEW_EXPERTS)
    ids = {
        "even": even,
        "rows of NaN": even,
        "repeated ids": even[:, ::2].repeat_interleave(2, 1),
        "one expert": torch.zeros_like(even),
        "invalid ids": torch.where(even % 2 == 0, -1, layer.held).int(),
        "the first 64": few,
        "the last 64": few + layer.held - FEW_EXPERTS,
    }[kind]
    hidden = torch.randn(TOKENS, layer.width, device=DEVICE, dtype=torch.bfloat16)
    if kind == "rows of NaN":
        hidden[::3] = torch.nan
    weights = torch.rand(ids.shape, device=DEVICE) / layer.slots
    return {"layer": layer, "hidden": hidden, "ids": ids, "weights": weights} | experts_of(layer)


def ours(layer: Layer, w13: Any, w2: Any, **routed: Any) -> Any:
    sizes = {"experts": layer.held, "topk": layer.slots, "width": layer.width, "intermediate": layer.intermediate}
    kernel = tilecast.kernel("moe_experts", **sizes, weight_format="fp8_block")
    return kernel(w13=w13[0], w13_scales=w13[1], w2=w2[0], w2_scales=w2[1], **routed)


def check(result: Tensor, layer: Layer, hidden: Tensor, ids: Tensor, weights: Tensor, **experts: Any) -> str | None:
    routes = checked_rows(weights), checked_rows(ids).long()
    expected = routed_in_fp64(layer, checked_rows(hidden), *routes, experts["w13"], experts["w2"])
    if not torch.equal(checked_rows(result).isnan(), expected.isnan()):
        return "other rows are NaN"
    error = (checked_rows(result) - expected).nan_to_num().norm()
    return None if error <= ALLOWED_ERRORS[True] * expected.nan_to_num().norm() else "its error is too large"


def table(name: str, layer: Layer, axis: str, *kinds: str) -> Table:
    title = f"The experts for {TOKENS} tokens: {layer.title}"
    return Table(name, title, axis, kinds, partial(make_inputs, layer), {"tilecast": ours}, check, chained=True)


TABLES = [
    table(
        "odd_inputs", LAYERS["minimax"], "inputs", "even", "rows of NaN", "repeated ids", "one expert", "invalid ids"
    ),
    table("odd_addresses", WHOLE_DEEPSEEK, "experts", "the first 64", "the last 64"),
]
