"""Routing and alignment for 256 experts, top 8, as in MiniMax-M2 and DeepSeek-V3."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import torch

from bench.peers import flashinfer, sglang, vllm
from bench.table import DEVICE, Inputs, Table, shipped

EXPERTS, TOPK, BLOCK = 256, 8, 64
TOKENS = (1, 32, 128, 1024, 4096, 16384)
Tensor = torch.Tensor
Routes = tuple[Tensor, Tensor]
Alignment = tuple[Tensor, Tensor, Tensor]
MINIMAX = {"groups": 1, "topk_groups": 1, "scale": 1.0}
DEEPSEEK = {"groups": 8, "topk_groups": 4, "scale": 2.5}


def route_inputs(model: Inputs, tokens: int) -> Inputs:
    return {
        "logits": torch.randn(tokens, EXPERTS, device=DEVICE),
        "bias": torch.randn(EXPERTS, device=DEVICE) / 10,
    } | model


def tilecast_route(logits: Tensor, bias: Tensor, groups: int, scale: float, **_: int) -> Routes:
    return shipped("minimax-m2" if groups == 1 else "deepseek-v3").route(logits, bias, scale=scale)


def torch_route(logits: Tensor, bias: Tensor, groups: int, topk_groups: int, scale: float) -> Routes:
    scores = logits.sigmoid()
    keys = scores + bias
    if groups > 1:
        grouped = keys.view(len(keys), groups, -1)
        best = grouped.topk(2).values.sum(-1).topk(topk_groups).indices
        dropped = torch.ones_like(grouped[..., 0], dtype=torch.bool).scatter_(1, best, False)
        keys = grouped.masked_fill(dropped[..., None], -torch.inf).flatten(1)
    ids = keys.topk(TOPK).indices
    weights = scores.gather(1, ids)
    weights = weights / weights.sum(-1, keepdim=True)
    return weights if scale == 1 else weights * scale, ids


def empty_routes(logits: Tensor) -> Routes:
    return logits.new_empty(len(logits), TOPK), logits.new_empty(len(logits), TOPK, dtype=torch.int32)


def vllm_topk_sigmoid(logits: Tensor, bias: Tensor, scale: float, **_: int) -> Routes:
    weights, ids = empty_routes(logits)
    vllm.operator("topk_softmax_kernels")(weights, ids, torch.empty_like(ids), logits, True, bias, scale, None)
    return weights, ids


def vllm_grouped_topk(logits: Tensor, bias: Tensor, groups: int, topk_groups: int, scale: float) -> Routes:
    sigmoid = 1
    return vllm.operator("grouped_topk_kernels")(logits, groups, topk_groups, TOPK, True, scale, bias, sigmoid, None)


def sglang_route(warp: bool, logits: Tensor, bias: Tensor, groups: int, topk_groups: int, scale: float) -> Routes:
    """The warp router is SGLang's own choice for these models; without it, its gate falls back to Triton."""
    gate = sglang.RELEASE.load("kernels.ops.moe.moe_fused_gate")
    with mock.patch.object(gate.moe_route_warp, "covered", lambda *_: warp):
        return gate.moe_fused_gate(
            logits,
            bias,
            TOPK,
            routed_scaling_factor=scale,
            apply_routed_scaling_factor_on_output=True,
            num_expert_group=groups,
            topk_group=topk_groups,
        )


def flashinfer_route(logits: Tensor, bias: Tensor, groups: int, topk_groups: int, scale: float) -> Routes:
    weights, ids = empty_routes(logits)
    flashinfer.router().NoAuxTc(logits, bias, groups, topk_groups, TOPK, scale, weights, ids, True, None)
    return weights, ids


def check_route(result: Routes, logits: Tensor, bias: Tensor, **model: Any) -> str | None:
    """Peers approximate the sigmoid, so a few rows may settle a near tie otherwise than fp64 does."""

    def by_id(weights: Tensor, ids: Tensor) -> Routes:
        rising, order = ids.long().sort()
        return weights.double().gather(1, order), rising

    (weights, ids), (true_weights, true_ids) = (
        by_id(*result),
        by_id(*torch_route(logits.double(), bias.double(), **model)),
    )
    same = (ids == true_ids).all(1)
    if same.float().mean() < 0.995:
        return f"{int((~same).sum())} of {len(same)} tokens go to other experts"
    return None if torch.allclose(weights[same], true_weights[same], rtol=1e-3) else "the weights differ"


def align_inputs(tokens: int) -> Inputs:
    return {"ids": torch_route(**route_inputs(MINIMAX, tokens))[1].int()}


def tilecast_align(ids: Tensor) -> Alignment:
    return shipped("minimax-m2").align(ids, block=BLOCK)


def vllm_align(ids: Tensor) -> Alignment:
    capacity = min(ids.numel() * BLOCK, ids.numel() + EXPERTS * (BLOCK - 1))
    outputs = ids.new_empty(capacity), ids.new_empty(-(-capacity // BLOCK)), ids.new_empty(1)
    vllm.operator("moe_align_sum_kernels")(ids, EXPERTS, BLOCK, *outputs, None, None)
    return outputs


def sglang_align(ids: Tensor) -> Alignment:
    """Only some of SGLang's runners take its kernel for a single token, but that is its fastest."""
    if len(ids) == 1:
        return sglang.RELEASE.load("kernels.ops.moe.moe_align_single_token").moe_align_single_token(ids, BLOCK)
    module = sglang.RELEASE.load("srt.layers.moe.moe_runner.triton_utils.moe_align_block_size")
    return module.moe_align_block_size(ids, BLOCK, EXPERTS)


def check_align(result: Alignment, ids: Tensor) -> str | None:
    """The peers leave the order within an expert to chance."""
    sorted_ids, expert_ids, padded_count = result
    flat = ids.flatten().long()
    blocks = (flat.bincount(minlength=EXPERTS) + BLOCK - 1) // BLOCK
    owners = torch.arange(EXPERTS, device=DEVICE).repeat_interleave(blocks)
    if int(padded_count) != len(owners) * BLOCK or not torch.equal(expert_ids[: len(owners)].long(), owners):
        return "the blocks differ"
    used = sorted_ids[: int(padded_count)].long()
    real = used != len(flat)
    if not torch.equal(used[real].sort().values, torch.arange(len(flat), device=DEVICE)):
        return "an index is lost or repeated"
    return None if torch.equal(flat[used[real]], owners.repeat_interleave(BLOCK)[real]) else "an index is misplaced"


def tilecast_both(logits: Tensor, bias: Tensor, **_: Any) -> tuple[Tensor, ...]:
    return shipped("minimax-m2").route_align(logits, bias, block=BLOCK)


def in_turn(route: Callable[..., Routes], align: Callable[[Tensor], Alignment], **inputs: Any) -> tuple[Tensor, ...]:
    weights, ids = route(**inputs)
    return weights, ids, *align(ids)


def check_both(result: tuple[Tensor, ...], **inputs: Any) -> str | None:
    weights, ids, sorted_ids, expert_ids, padded_count = result
    return check_route((weights, ids), **inputs) or check_align((sorted_ids, expert_ids, padded_count), ids)


ROUTERS: dict[str, Callable[..., Routes]] = {
    "tilecast": tilecast_route,
    "SGLang warp": partial(sglang_route, True),
    "SGLang Triton": partial(sglang_route, False),
    "FlashInfer": flashinfer_route,
    "PyTorch": torch_route,
    "vLLM grouped_topk": vllm_grouped_topk,
}

TABLES = [
    Table(
        "route",
        "Routing: MiniMax-M2, fp32 logits",
        "tokens",
        TOKENS,
        partial(route_inputs, MINIMAX),
        ROUTERS | {"vLLM topk_sigmoid": vllm_topk_sigmoid},
        check_route,
    ),
    Table(
        "route_grouped",
        "Routing in groups: DeepSeek-V3, fp32 logits",
        "tokens",
        TOKENS,
        partial(route_inputs, DEEPSEEK),
        ROUTERS,
        check_route,
    ),
    Table(
        "align",
        "Alignment: MiniMax-M2, blocks of 64",
        "tokens",
        TOKENS,
        align_inputs,
        {"tilecast": tilecast_align, "SGLang": sglang_align, "vLLM": vllm_align},
        check_align,
    ),
    Table(
        "route_align",
        "Routing and alignment: MiniMax-M2",
        "tokens",
        TOKENS,
        partial(route_inputs, MINIMAX),
        {
            "tilecast": tilecast_both,
            "SGLang": partial(in_turn, ROUTERS["SGLang warp"], sglang_align),
            "vLLM": partial(in_turn, vllm_grouped_topk, vllm_align),
        },
        check_both,
    ),
]
