"""MoE routing and alignment that take their constants from the call.

`tilecast.moe.vllm` and `tilecast.moe.sglang` wrap these in the signatures of those engines. The first call with given
constants builds a kernel through the cache, which cannot happen during the capture of a CUDA graph.
"""

from typing import Any

import torch

from tilecast.errors import ArgumentError, hint
from tilecast.specialise import kernel

Tensor = torch.Tensor
Routes = tuple[Tensor, Tensor]
Alignment = tuple[Tensor, Tensor, Tensor]

_SCORINGS = {name: name for name in ("softmax", "sigmoid", "sqrt_softplus")} | {"sqrtsoftplus": "sqrt_softplus"}


def route(
    logits: Tensor,
    topk: int,
    scoring: str,
    bias: Tensor | None = None,
    *,
    renormalize: bool = True,
    epsilon: float = 0.0,
    scale: float = 1.0,
    groups: int = 1,
    topk_groups: int = 1,
    shared_experts: int = 0,
    shared_weight: float = 1.0,
    valid_tokens: Tensor | None = None,
    is_padding: Tensor | None = None,
    token_ids: Tensor | None = None,
    table: Tensor | None = None,
    image_bias: Tensor | None = None,
    image_ids: tuple[int, int] | None = None,
    rank_tokens: Tensor | None = None,
    packed: Tensor | None = None,
    id_dtype: torch.dtype = torch.int32,
    out: Routes | None = None,
) -> Routes:
    """The operator `moe_route`: gives the weights and the ids. With a `table` it routes by hash, and ignores `bias`.

    `image_ids` are the first and the last token id that take `image_bias`. `packed`, if given, is written too.
    """
    if scoring not in _SCORINGS:
        raise ArgumentError(f"there is no scoring function '{scoring}'{hint(scoring, _SCORINGS)}")
    if logits.ndim != 2:
        raise ArgumentError(f"the logits must be [tokens, experts], not {list(logits.shape)}")
    if image_bias is not None and (bias is None or table is not None or image_ids is None):
        raise ArgumentError("a bias for image tokens needs their ids and the other tokens' bias, and no hash table")
    constants: dict[str, Any] = {}
    given: dict[str, Any] = {"valid_tokens": valid_tokens, "is_padding": is_padding}
    if table is not None or image_bias is not None:
        if token_ids is None:
            raise ArgumentError("routing by a hash table, or with a bias for image tokens, needs the token ids")
        constants["token_ids_dtype"], given["token_ids"] = token_ids.dtype, token_ids.contiguous()
    if table is not None:
        constants |= {"hash": True, "table_dtype": table.dtype}
        bias, given["table"] = None, table
    if bias is not None and image_bias is not None and image_ids is not None:
        if bias.dtype != image_bias.dtype:
            bias, image_bias = bias.float(), image_bias.float()
        constants["has_image_bias"] = True
        given |= {"image_bias": image_bias.contiguous(), "first_image_id": image_ids[0], "last_image_id": image_ids[1]}
    if rank_tokens is not None:
        constants |= {"data_parallel": True, "rank_tokens_dtype": rank_tokens.dtype}
        given["rank_tokens"] = rank_tokens
    outputs: tuple[Tensor, ...] | None = out
    if packed is not None:
        shape = logits.shape[0], topk + shared_experts
        out = out or (logits.new_empty(shape, dtype=torch.float32), logits.new_empty(shape, dtype=id_dtype))
        constants["pack"], outputs = True, (*out, packed)
    run = kernel(
        "moe_route",
        experts=logits.shape[1],
        topk=topk,
        scoring=_SCORINGS[scoring],
        has_bias=bias is not None,
        groups=groups,
        topk_groups=topk_groups,
        renormalize=bool(renormalize),
        epsilon=float(epsilon),
        shared_experts=shared_experts,
        dtype=logits.dtype,
        bias_dtype=torch.float32 if bias is None else bias.dtype,
        id_dtype=id_dtype if out is None else out[1].dtype,
        **constants,
    )
    given |= {"bias": None if bias is None else bias.contiguous(), "out": outputs}
    given = {name: value for name, value in given.items() if value is not None}
    results = run(_with_contiguous_rows(logits), scale=float(scale), shared_weight=float(shared_weight), **given)
    return results[0], results[1]


def align(
    ids: Tensor,
    block: int,
    experts: int,
    convention: str = "sglang",
    *,
    expert_map: Tensor | None = None,
    ignore_invalid: bool = False,
    out: Alignment | None = None,
) -> Alignment:
    """The operator `moe_align`: gives the sorted ids, each block's expert, and the padded count. `ids` may be flat."""
    if ids.dtype == torch.uint32:
        ids = ids.view(torch.int32)
    run = kernel("moe_align", experts=experts, convention=convention, id_dtype=ids.dtype)
    given = {} if expert_map is None else {"expert_map": expert_map}
    rows = ids.reshape(-1, 1) if ids.ndim != 2 else _with_contiguous_rows(ids)
    return run(rows, block=block, ignore_invalid=bool(ignore_invalid), out=out, **given)


def _empty_alignment(ids: Tensor, capacity: int, block: int) -> Alignment:
    """Outputs for `align`, on the device of `ids`."""
    if block < 1:
        raise ArgumentError(f"block must be positive, not {block}")
    sorted_ids, expert_ids = (ids.new_empty(size, dtype=torch.int32) for size in (capacity, -(-capacity // block)))
    return sorted_ids, expert_ids, ids.new_empty(1, dtype=torch.int32)


def _with_contiguous_rows(tensor: Tensor) -> Tensor:
    return tensor if tensor.stride(1) == 1 else tensor.contiguous()
