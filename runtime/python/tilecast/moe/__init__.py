"""MoE routing and alignment that take their constants from the call.

`tilecast.moe.vllm` and `tilecast.moe.sglang` wrap these in the signatures of those engines. The first call with given
constants builds a kernel through the cache, which cannot happen during the capture of a CUDA graph.
"""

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
    id_dtype: torch.dtype = torch.int32,
    out: Routes | None = None,
) -> Routes:
    """The operator `moe_route`: gives the weights and the ids. With a `table` it routes by hash, and ignores `bias`."""
    if scoring not in _SCORINGS:
        raise ArgumentError(f"there is no scoring function '{scoring}'{hint(scoring, _SCORINGS)}")
    if logits.ndim != 2:
        raise ArgumentError(f"the logits must be [tokens, experts], not {list(logits.shape)}")
    hashing = {}
    if table is not None:
        if token_ids is None:
            raise ArgumentError("routing by a hash table needs the token ids")
        bias, hashing = None, {"hash": True, "token_ids_dtype": token_ids.dtype, "table_dtype": table.dtype}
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
        **hashing,
    )
    tensors = {"bias": bias, "valid_tokens": valid_tokens, "is_padding": is_padding}
    if table is not None:
        tensors |= {"token_ids": token_ids, "table": table}
    given = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    return run(_with_contiguous_rows(logits), scale=float(scale), shared_weight=float(shared_weight), out=out, **given)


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


def empty_alignment(ids: Tensor, capacity: int, block: int) -> Alignment:
    """Outputs for `align`, on the device of `ids`."""
    if block < 1:
        raise ArgumentError(f"block must be positive, not {block}")
    sorted_ids, expert_ids = (ids.new_empty(size, dtype=torch.int32) for size in (capacity, -(-capacity // block)))
    return sorted_ids, expert_ids, ids.new_empty(1, dtype=torch.int32)


def refuse(function: str, **arguments: object) -> None:
    """For an engine's options that tilecast lacks: raises if any is set, so that none is ignored in silence."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"tilecast's {function} does not support {name}; keep the engine's own for that")


def _with_contiguous_rows(tensor: Tensor) -> Tensor:
    return tensor if tensor.stride(1) == 1 else tensor.contiguous()
