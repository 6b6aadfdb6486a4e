"""Routing and alignment with the signatures of vLLM 0.35's, from vllm.model_executor.layers.fused_moe.

vLLM's own routers take the mask of padded rows from its forward context. Here it is the keyword `is_padding`.
"""

from typing import Any

import torch

from tilecast.arrays import is_traced
from tilecast.errors import ArgumentError
from tilecast.moe import Alignment, Routes, Tensor, _empty_alignment, align, route

_GROUPED_EPSILON = 1e-20
_IMAGE_SENTINELS = 5  # Image tokens have this many consecutive ids.

# A captured graph may hold the address of any of these, so none is ever freed. Sizes are powers of two.
_counting: dict[tuple[torch.device, int], Tensor] = {}


def fused_topk(
    hidden_states: Tensor,
    gating_output: Tensor,
    topk: int,
    renormalize: bool,
    indices_type: torch.dtype | None = None,
    scoring_func: str = "softmax",
    *,
    is_padding: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The third result depends on the shape alone. It is a view of memory that calls share: do not write to it."""
    weights, ids = fused_topk_bias(
        hidden_states, gating_output, scoring_func, None, topk, renormalize, indices_type, is_padding=is_padding
    )
    return weights, ids, _count_to(ids.numel(), ids.device).view(topk, ids.shape[0]).t()


def fused_topk_bias(
    hidden_states: Tensor,
    gating_output: Tensor,
    scoring_func: str,
    e_score_correction_bias: Tensor | None,
    topk: int,
    renormalize: bool,
    indices_type: torch.dtype | None = None,
    input_tokens: Tensor | None = None,
    hash_indices_table: Tensor | None = None,
    routed_scaling_factor: float = 1.0,
    bias_vl: Tensor | None = None,
    image_sentinel_lo: int = 0,
    *,
    is_padding: Tensor | None = None,
) -> Routes:
    _check_tokens(hidden_states, gating_output)
    common: dict[str, Any] = {
        "renormalize": renormalize,
        "scale": routed_scaling_factor,
        "is_padding": is_padding,
        "token_ids": input_tokens,
        "id_dtype": torch.int32 if indices_type in (None, torch.uint32) else indices_type,
    }
    router, bias = (gating_output, topk, scoring_func), e_score_correction_bias
    first, last = image_sentinel_lo, image_sentinel_lo + _IMAGE_SENTINELS - 1
    if bias_vl is None or image_sentinel_lo <= 0:
        weights, ids = route(*router, bias, table=hash_indices_table, **common)
    elif input_tokens is None:
        raise ArgumentError("bias_vl needs input_tokens")
    elif hash_indices_table is None:
        bias = torch.zeros_like(bias_vl) if bias is None else bias
        weights, ids = route(*router, bias, image_bias=bias_vl, image_ids=(first, last), **common)
    else:
        is_image = ((input_tokens >= first) & (input_tokens <= last))[:, None]
        ranked, hashed = route(*router, bias_vl, **common), route(*router, table=hash_indices_table, **common)
        weights, ids = torch.where(is_image, ranked[0], hashed[0]), torch.where(is_image, ranked[1], hashed[1])
    return weights, ids.view(torch.uint32) if indices_type == torch.uint32 else ids


def grouped_topk(
    hidden_states: Tensor,
    gating_output: Tensor,
    topk: int,
    renormalize: bool,
    num_expert_group: int = 0,
    topk_group: int = 0,
    scoring_func: str = "softmax",
    routed_scaling_factor: float = 1.0,
    e_score_correction_bias: Tensor | None = None,
    is_padding: Tensor | None = None,
) -> Routes:
    _check_tokens(hidden_states, gating_output)
    return route(
        gating_output,
        topk,
        scoring_func,
        e_score_correction_bias,
        renormalize=renormalize,
        epsilon=0.0 if e_score_correction_bias is None else _GROUPED_EPSILON,
        scale=routed_scaling_factor,
        groups=num_expert_group or 1,
        topk_groups=topk_group or 1,
        is_padding=is_padding,
    )


def moe_align_block_size(
    topk_ids: Tensor,
    block_size: int,
    num_experts: int,
    expert_map: Tensor | None = None,
    pad_sorted_ids: bool = False,
    ignore_invalid_experts: bool = False,
    return_scatter_idx: bool = False,
) -> Alignment | tuple[Tensor, Tensor, Tensor, Tensor]:
    if return_scatter_idx and expert_map is not None and not ignore_invalid_experts:
        raise ArgumentError("return_scatter_idx with an expert_map needs ignore_invalid_experts")
    capacity = topk_ids.numel() + min(topk_ids.numel(), num_experts) * (block_size - 1)
    if pad_sorted_ids and block_size > 0:
        capacity += -capacity % block_size
    alignment = align(
        topk_ids,
        block_size,
        num_experts,
        "vllm",
        expert_map=expert_map,
        ignore_invalid=ignore_invalid_experts,
        out=_empty_alignment(topk_ids, capacity, block_size),
    )
    return (*alignment, _kept_rows(topk_ids, num_experts, expert_map)) if return_scatter_idx else alignment


def _kept_rows(topk_ids: Tensor, num_experts: int, expert_map: Tensor | None) -> Tensor:
    """Each flat index, or -1 where alignment drops it."""
    ids = topk_ids.reshape(-1, 1).long()
    kept = (ids >= 0) & (ids < num_experts)
    if expert_map is not None:
        mapped = expert_map[ids.clamp(0, num_experts - 1)]
        kept &= (mapped >= 0) & (mapped < num_experts)
    return torch.where(kept, _count_to(ids.numel(), ids.device)[:, None], -1)


def _count_to(count: int, device: torch.device) -> Tensor:
    """0 to count - 1, without a launch once a call as large has been made outside a graph."""
    if is_traced(torch):
        return torch.arange(count, dtype=torch.int32, device=device)
    size = 1 << max(count - 1, 0xFFFF).bit_length()
    if (device, size) not in _counting:
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            return torch.arange(count, dtype=torch.int32, device=device)
        # The copy from the host is complete on return, so any stream may read it.
        _counting[device, size] = torch.arange(size, dtype=torch.int32, device="cpu").to(device)
    return _counting[device, size][:count]


def _check_tokens(hidden_states: Tensor, gating_output: Tensor) -> None:
    if hidden_states.shape[0] != gating_output.shape[0]:
        raise ArgumentError(f"{len(hidden_states)} rows of hidden states have {len(gating_output)} rows of logits")
