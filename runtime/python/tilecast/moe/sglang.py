"""Routing and alignment with the signatures of SGLang 1.0's."""

import torch

from tilecast.errors import ArgumentError
from tilecast.moe import Alignment, Routes, Tensor, _empty_alignment, align, route


def moe_fused_gate(
    scores: Tensor,
    bias: Tensor | None,
    topk: int,
    scoring_func: str = "sigmoid",
    num_fused_shared_experts: int = 0,
    renormalize: bool = True,
    routed_scaling_factor: float | None = 1.0,
    apply_routed_scaling_factor_on_output: bool | None = False,
    moe_softcapping: float = 0.0,
    num_expert_group: int = 1,
    topk_group: int = 1,
    *,
    bias_alt: Tensor | None = None,
    input_ids: Tensor | None = None,
    bias_alt_token_id: int | None = None,
    num_token_non_padded: Tensor | None = None,
    dp_real_rows: Tensor | None = None,
    renormalize_epsilon: float = 0.0,
    packed_out: Tensor | None = None,
    sqrtsoftplus_log1p: bool = False,
) -> Routes:
    """As in sglang.kernels.ops.moe.moe_fused_gate: `scores` are logits, and `topk` includes the shared experts.

    The softplus is always the accurate one that `sqrtsoftplus_log1p` asks for.
    """
    image_bias, image_ids, table = None, None, None
    if input_ids is not None:
        if bias is None or bias_alt is None or bias_alt_token_id is None:
            raise ArgumentError("input_ids needs bias, bias_alt and bias_alt_token_id")
        image_bias, image_ids = bias_alt, (bias_alt_token_id, bias_alt_token_id)
    scoring, routed = scoring_func.lower(), topk - num_fused_shared_experts
    grouped = num_expert_group > 1 and num_expert_group != scores.shape[-1]  # Groups of one expert are no groups.
    groups, topk_groups = (num_expert_group, topk_group) if grouped else (1, 1)
    factor = 1.0 if routed_scaling_factor is None else routed_scaling_factor
    if scoring == "softmax":
        # SGLang adds this bias to the logits, where moe_route's goes onto the scores.
        if moe_softcapping:
            scores = (scores.float() / moe_softcapping).tanh() * moe_softcapping
        if bias is not None:
            if input_ids is not None and image_bias is not None and image_ids is not None:
                bias, image_bias = torch.where(input_ids[:, None] == image_ids[0], image_bias, bias), None
            scores, bias = scores.float() + bias, None
        if groups > 1:
            # Each row looks its experts up, so that the softmax still runs over those of the dropped groups.
            table = route(_in_best_groups(scores, groups, topk_groups), routed, scoring)[1]
            input_ids, groups, topk_groups = torch.arange(len(scores), device=scores.device), 1, 1
    return route(
        scores,
        routed,
        scoring,
        bias,
        renormalize=renormalize,
        epsilon=renormalize_epsilon,
        scale=factor if apply_routed_scaling_factor_on_output else 1.0,
        groups=groups,
        topk_groups=topk_groups,
        shared_experts=num_fused_shared_experts,
        # Where the engine scales the sum of all experts later, the shared ones must come out as 1.
        shared_weight=1.0 if apply_routed_scaling_factor_on_output or not num_fused_shared_experts else 1 / factor,
        valid_tokens=None if num_token_non_padded is None else num_token_non_padded.reshape(1),
        token_ids=input_ids,
        table=table,
        image_bias=image_bias,
        image_ids=image_ids,
        rank_tokens=dp_real_rows,
        packed=packed_out,
    )


def _in_best_groups(logits: Tensor, groups: int, topk_groups: int) -> Tensor:
    """NaN, which ranks last, outside the groups whose best two logits have the largest sums."""
    if logits.shape[-1] % groups:
        raise ArgumentError(f"{logits.shape[-1]} experts do not form {groups} equal groups")
    grouped = logits.float().unflatten(-1, (groups, -1))
    sums = grouped.nan_to_num(-torch.inf).topk(2).values.sum(-1)
    best = route(sums, topk_groups, "softmax", id_dtype=torch.int64)[1]
    dropped = torch.ones_like(sums, dtype=torch.bool).scatter(1, best, False)
    return grouped.masked_fill(dropped[..., None], torch.nan).flatten(1)


def fused_topk(
    hidden_states: Tensor,
    gating_output: Tensor,
    topk: int,
    renormalize: bool,
    correction_bias: Tensor | None = None,
    scoring_func: str = "softmax",
    routed_scaling_factor: float | None = None,
    apply_routed_scaling_factor_on_output: bool | None = False,
    num_fused_shared_experts: int = 0,
    packed_out: Tensor | None = None,
    num_token_non_padded: Tensor | None = None,
) -> Routes:
    """As in sglang.srt.layers.moe.topk on CUDA: shared experts are added later, and softmax has no bias or scale."""
    if hidden_states.shape[0] != gating_output.shape[0]:
        raise ArgumentError(f"{len(hidden_states)} rows of hidden states have {len(gating_output)} rows of logits")
    plain = scoring_func == "softmax"
    return moe_fused_gate(
        gating_output,
        None if plain else correction_bias,
        topk,
        scoring_func,
        renormalize=renormalize,
        routed_scaling_factor=routed_scaling_factor,
        apply_routed_scaling_factor_on_output=apply_routed_scaling_factor_on_output and not plain,
        num_token_non_padded=num_token_non_padded,
        packed_out=packed_out,
    )


def moe_align_block_size(
    topk_ids: Tensor,
    num_experts: int,
    block_size: int,
    sorted_token_ids: Tensor,
    experts_ids: Tensor,
    num_tokens_post_pad: Tensor,
    cumsum_buffer: Tensor | None,
    pad_sorted_token_ids: bool = False,
    ignore_invalid_expert: bool = False,
) -> None:
    """As in sglang.kernels.ops.moe and sgl_kernel: `num_experts` is the experts + 1, for the bucket of id -1.

    `cumsum_buffer` is scratch that tilecast does not need. The padding is always written: a caller that turns
    `pad_sorted_token_ids` off has filled the buffer with the same value.
    """
    if num_experts < 2 or block_size < 1:
        raise ArgumentError(f"num_experts is the experts + 1 and block_size positive, not {num_experts}, {block_size}")
    blocks = -(-sorted_token_ids.numel() // block_size)
    fits = experts_ids.numel() == blocks
    if experts_ids.numel() < sorted_token_ids.numel() // block_size:
        raise ArgumentError(f"experts_ids has {experts_ids.numel()} entries for {blocks} blocks")
    labels = experts_ids if fits else experts_ids.new_empty(blocks)
    out = sorted_token_ids, labels, num_tokens_post_pad
    align(topk_ids, block_size, num_experts - 1, ignore_invalid=ignore_invalid_expert, out=out)
    if not fits:
        experts_ids.copy_(torch.nn.functional.pad(labels, (0, experts_ids.numel() - blocks), value=-1))


def runner_align_block_size(
    topk_ids: Tensor,
    block_size: int,
    num_experts: int,
    ignore_invalid_expert: bool = False,
    *,
    return_inactive_prefix_count: bool = False,
    pad_expert_ids: bool = False,
) -> Alignment:
    """As the moe_align_block_size of SGLang's Triton runner, which takes the experts and allocates the outputs.

    Unused blocks are always labelled -1, as `pad_expert_ids` asks.
    """
    if return_inactive_prefix_count and ignore_invalid_expert:
        raise ArgumentError("return_inactive_prefix_count counts the blocks that ignore_invalid_expert drops")
    capacity = topk_ids.numel() + min(topk_ids.numel(), num_experts + 1) * (block_size - 1)
    out = _empty_alignment(topk_ids, capacity + -capacity % 4, block_size)
    align(topk_ids, block_size, num_experts, ignore_invalid=ignore_invalid_expert, out=out)
    sorted_ids, expert_ids, count = out
    if return_inactive_prefix_count:
        inactive = (topk_ids == -1).sum(dtype=torch.int32).reshape(1)
        count = torch.cat([count, (inactive + (block_size - 1)) // block_size])
    return sorted_ids, expert_ids, count
