"""Routing and alignment, for each model whose spec ships."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import torch

from bench.models import DEEPSEEK, HASHED, MINIMAX, OTHERS, Model
from bench.peers import flashinfer, sglang, vllm
from bench.table import DEVICE, Inputs, Table, shipped

BLOCK = 64
TOKENS = (1, 32, 128, 1024, 4096, 16384)
VOCAB = 129280
LORA = MINIMAX._replace(experts=8191)
Tensor = torch.Tensor
Routes = tuple[Tensor, Tensor]
Alignment = tuple[Tensor, Tensor, Tensor]
Contenders = dict[str, Callable[..., Any]]
SCORES: dict[str, Callable[[Tensor], Tensor]] = {
    "softmax": lambda logits: logits.softmax(-1),
    "sigmoid": torch.sigmoid,
    "sqrt_softplus": lambda logits: torch.nn.functional.softplus(logits).sqrt(),
}


def route_inputs(model: Model, tokens: int) -> Inputs:
    """The bias is zero for a model without one, and only a peer that cannot do without then gets it."""
    logits = torch.randn(tokens, model.experts, device=DEVICE)
    return {"model": model, "logits": logits, "bias": torch.randn_like(logits[0]) / 10 * model.has_bias}


def tilecast_route(model: Model, logits: Tensor, bias: Tensor) -> Routes:
    return shipped(model.spec).route(logits, bias if model.has_bias else None)


def weigh(model: Model, scores: Tensor, ids: Tensor) -> Routes:
    weights = scores.gather(1, ids)
    if model.renormalize:
        weights = weights / weights.sum(-1, keepdim=True)
    return weights if model.scale == 1 else weights * model.scale, ids


def torch_route(model: Model, logits: Tensor, bias: Tensor) -> Routes:
    scores = SCORES[model.scoring](logits)
    keys = scores + bias if model.has_bias else scores
    if model.groups > 1:
        grouped = keys.view(len(keys), model.groups, -1)
        best = grouped.topk(2).values.sum(-1).topk(model.topk_groups).indices
        dropped = torch.ones_like(grouped[..., 0], dtype=torch.bool).scatter_(1, best, False)
        keys = grouped.masked_fill(dropped[..., None], -torch.inf).flatten(1)
    return weigh(model, scores, keys.topk(model.topk).indices)


def empty_routes(model: Model, logits: Tensor) -> Routes:
    return logits.new_empty(len(logits), model.topk), logits.new_empty(len(logits), model.topk, dtype=torch.int32)


def vllm_topk(model: Model, logits: Tensor, bias: Tensor) -> Routes:
    """What vLLM runs for a model without groups."""
    if model.scoring == "sqrt_softplus":
        router = vllm.RELEASE.load("model_executor.layers.fused_moe.router.dsv4_topk")
        return router.dsv4_topk(logits, bias, torch.int32, model.scale)
    weights, ids = empty_routes(model, logits)
    operators = vllm.operators("topk_softmax_kernels")
    common = (weights, ids, torch.empty_like(ids), logits, model.renormalize, bias if model.has_bias else None)
    if model.scoring == "softmax":
        operators.topk_softmax(*common, None)
    else:
        operators.topk_sigmoid(*common, model.scale, None)
    return weights, ids


def vllm_grouped_topk(model: Model, logits: Tensor, bias: Tensor) -> Routes:
    sigmoid = 1
    return vllm.operators("grouped_topk_kernels").grouped_topk(
        logits, model.groups, model.topk_groups, model.topk, True, model.scale, bias, sigmoid, None
    )


def sglang_route(warp: bool, model: Model, logits: Tensor, bias: Tensor) -> Routes:
    """The warp router is SGLang's own choice from 128 experts up; without it, its gate falls back to Triton."""
    gate = sglang.RELEASE.load("kernels.ops.moe.moe_fused_gate")
    with mock.patch.object(gate.moe_route_warp, "covered", lambda *_: warp):
        return gate.moe_fused_gate(
            logits,
            None if model.scoring == "softmax" else bias,
            model.topk,
            scoring_func=model.peer_scoring,
            renormalize=model.renormalize,
            routed_scaling_factor=model.scale,
            apply_routed_scaling_factor_on_output=True,
            num_expert_group=model.groups,
            topk_group=model.topk_groups,
        )


def flashinfer_route(model: Model, logits: Tensor, bias: Tensor) -> Routes:
    weights, ids = empty_routes(model, logits)
    router = flashinfer.router()
    router.NoAuxTc(logits, bias, model.groups, model.topk_groups, model.topk, model.scale, weights, ids, True, None)
    return weights, ids


def compare_routes(result: Routes, expected: Routes) -> str | None:
    """Peers approximate the scores, so a few rows may settle a near tie otherwise than fp64 does."""

    def by_id(weights: Tensor, ids: Tensor) -> Routes:
        rising, order = ids.long().sort()
        return weights.double().gather(1, order), rising

    (weights, ids), (true_weights, true_ids) = by_id(*result), by_id(*expected)
    same = (ids == true_ids).all(1)
    if same.float().mean() < 0.995:
        return f"{int((~same).sum())} of {len(same)} tokens go to other experts"
    return None if torch.allclose(weights[same], true_weights[same], rtol=1e-3) else "the weights differ"


def check_route(result: Routes, model: Model, logits: Tensor, bias: Tensor) -> str | None:
    return compare_routes(result, torch_route(model, logits.double(), bias.double()))


def routers(model: Model) -> Contenders:
    """Each peer's kernels that can route this model."""
    contenders: Contenders = {"tilecast": tilecast_route}
    if model.experts >= 128:
        contenders["SGLang warp"] = partial(sglang_route, True)
    contenders["SGLang Triton"] = partial(sglang_route, False)
    if model.scoring == "sigmoid" and model.has_bias:
        contenders |= {"FlashInfer": flashinfer_route, "vLLM grouped_topk": vllm_grouped_topk}
    if model.groups == 1:
        contenders["vLLM top-k"] = vllm_topk
    return contenders | {"PyTorch": torch_route}


def hash_inputs(tokens: int) -> Inputs:
    first = torch.randint(HASHED.experts, (VOCAB, 1), device=DEVICE)
    table = (first + 37 * torch.arange(HASHED.topk, device=DEVICE)) % HASHED.experts
    token_ids = torch.randint(VOCAB, (tokens,), device=DEVICE)
    return {"logits": route_inputs(HASHED, tokens)["logits"], "token_ids": token_ids, "table": table.int()}


def tilecast_hash(logits: Tensor, token_ids: Tensor, table: Tensor) -> Routes:
    return shipped(HASHED.spec).route_hash(logits, token_ids=token_ids, table=table, scale=1.0)


def sglang_hash(logits: Tensor, token_ids: Tensor, table: Tensor) -> Routes:
    module = sglang.RELEASE.load("kernels.ops.moe.triton_hash_topk")
    return module.hash_topk_triton(logits, token_ids, table, 0, 1.0, HASHED.peer_scoring)


def torch_hash(logits: Tensor, token_ids: Tensor, table: Tensor) -> Routes:
    return weigh(HASHED._replace(scale=1), SCORES[HASHED.scoring](logits), table[token_ids].long())


def check_hash(result: Routes, logits: Tensor, **lookup: Tensor) -> str | None:
    return compare_routes(result, torch_hash(logits.double(), **lookup))


def align_inputs(model: Model, tokens: int) -> Inputs:
    return {"model": model, "ids": torch_route(**route_inputs(model, tokens))[1].int()}


def one_expert_inputs(tokens: int) -> Inputs:
    return {"model": MINIMAX, "ids": torch.full((tokens, MINIMAX.topk), 7, dtype=torch.int32, device=DEVICE)}


def tilecast_align(model: Model, ids: Tensor) -> Alignment:
    import tilecast

    kernel = tilecast.kernel("moe_align", experts=model.experts) if model is LORA else shipped(model.spec).align
    return kernel(ids, block=BLOCK)


def vllm_align(model: Model, ids: Tensor) -> Alignment:
    capacity = min(ids.numel() * BLOCK, ids.numel() + model.experts * (BLOCK - 1))
    outputs = ids.new_empty(capacity), ids.new_empty(-(-capacity // BLOCK)), ids.new_empty(1)
    vllm.operators("moe_align_sum_kernels").moe_align_block_size(ids, model.experts, BLOCK, *outputs, None, None)
    return outputs


def sglang_align(model: Model, ids: Tensor, distinct: bool = True) -> Alignment:
    """Only some of SGLang's runners take its kernel for one token with distinct ids, but that is its fastest."""
    if len(ids) == 1 and distinct:
        return sglang.RELEASE.load("kernels.ops.moe.moe_align_single_token").moe_align_single_token(ids, BLOCK)
    module = sglang.RELEASE.load("srt.layers.moe.moe_runner.triton_utils.moe_align_block_size")
    return module.moe_align_block_size(ids, BLOCK, model.experts)


def check_align(result: Alignment, model: Model, ids: Tensor) -> str | None:
    """The peers leave the order within an expert to chance."""
    sorted_ids, expert_ids, padded_count = result
    flat = ids.flatten().long()
    blocks = (flat.bincount(minlength=model.experts) + BLOCK - 1) // BLOCK
    owners = torch.arange(model.experts, device=DEVICE).repeat_interleave(blocks)
    if int(padded_count) != len(owners) * BLOCK or not torch.equal(expert_ids[: len(owners)].long(), owners):
        return "the blocks differ"
    used = sorted_ids[: int(padded_count)].long()
    real = used != len(flat)
    if not torch.equal(used[real].sort().values, torch.arange(len(flat), device=DEVICE)):
        return "an index is lost or repeated"
    return None if torch.equal(flat[used[real]], owners.repeat_interleave(BLOCK)[real]) else "an index is misplaced"


def tilecast_both(model: Model, logits: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
    return shipped(model.spec).route_align(logits, bias, block=BLOCK)


def in_turn(route: Callable[..., Routes], align: Callable[..., Alignment], **inputs: Any) -> tuple[Tensor, ...]:
    weights, ids = route(**inputs)
    return weights, ids, *align(inputs["model"], ids)


def check_both(result: tuple[Tensor, ...], **inputs: Any) -> str | None:
    weights, ids, sorted_ids, expert_ids, padded_count = result
    alignment = sorted_ids, expert_ids, padded_count
    return check_route((weights, ids), **inputs) or check_align(alignment, inputs["model"], ids)


ALIGNERS: Contenders = {"tilecast": tilecast_align, "SGLang": sglang_align, "vLLM": vllm_align}


def route_table(name: str, model: Model) -> Table:
    title = f"Routing: {model.title}, fp32 logits"
    return Table(name, title, "tokens", TOKENS, partial(route_inputs, model), routers(model), check_route)


def align_table(name: str, model: Model) -> Table:
    title = f"Alignment: {model.title}, blocks of {BLOCK}"
    return Table(name, title, "tokens", TOKENS, partial(align_inputs, model), ALIGNERS, check_align)


TABLES = [
    route_table("route", MINIMAX),
    route_table("route_grouped", DEEPSEEK),
    align_table("align", MINIMAX),
    Table(
        "route_align",
        "Routing and alignment: MiniMax-M2",
        "tokens",
        TOKENS,
        partial(route_inputs, MINIMAX),
        {
            "tilecast": tilecast_both,
            "SGLang": partial(in_turn, partial(sglang_route, True), sglang_align),
            "vLLM": partial(in_turn, vllm_grouped_topk, vllm_align),
        },
        check_both,
    ),
    Table(
        "align_one_expert",
        "Alignment: MiniMax-M2, every id the same",
        "tokens",
        TOKENS,
        one_expert_inputs,
        ALIGNERS | {"SGLang": partial(sglang_align, distinct=False)},
        check_align,
    ),
    Table(
        "align_8191",
        "Alignment: 8191 experts, top 8 (vLLM takes at most 1023)",
        "tokens",
        TOKENS,
        partial(align_inputs, LORA),
        {"tilecast": tilecast_align, "SGLang": sglang_align},
        check_align,
    ),
    Table(
        "route_hash",
        "Hash routing: DeepSeek-V4-Flash, fp32 logits",
        "tokens",
        TOKENS,
        hash_inputs,
        {"tilecast": tilecast_hash, "SGLang Triton": sglang_hash, "PyTorch": torch_hash},
        check_hash,
    ),
    *(route_table(f"model_route_{model.spec}", model) for model in OTHERS),
    *(align_table(f"model_align_{model.spec}", model) for model in OTHERS),
]
