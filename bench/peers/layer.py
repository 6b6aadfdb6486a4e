"""The engines' chains of kernels for a projection and for attention, with the fusions that they have."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from bench.models import Attention
from bench.peers import deepgemm, sglang, vllm_wheel

GROUP = 128
EPSILON = 1e-6
FP8 = torch.float8_e4m3fn
GRAPH_SPLITS = 32  # vLLM's limit for FlashAttention 3 in a CUDA graph.


def _quantised(x: Tensor, residual: Tensor | None, norm_weight: Tensor | None, by_columns: bool) -> list[Tensor]:
    """One launch, which also adds and norms."""
    kernels = vllm_wheel.operators()._C
    tokens, groups = len(x), x.shape[1] // GROUP
    codes = torch.empty_like(x, dtype=FP8)
    scales = x.new_empty(tokens, groups, dtype=torch.float32)
    if by_columns:  # As the copy engine needs them.
        scales = x.new_empty(groups, tokens + -tokens % 4, dtype=torch.float32).T[:tokens]
    if norm_weight is None:
        kernels.per_token_group_fp8_quant(x, codes, scales, GROUP, 1e-10, -448.0, 448.0, False, by_columns, by_columns)
    else:
        kernels.rms_norm_per_block_quant(codes, x, norm_weight, scales, EPSILON, None, residual, GROUP, by_columns)
    return [codes, scales]


def _normed(x: Tensor, residual: Tensor | None, norm_weight: Tensor | None) -> Tensor:
    if norm_weight is not None:
        vllm_wheel.operators()._C.fused_add_rms_norm(x, residual, norm_weight, EPSILON)
    return x


def cublas(x: Tensor, w: Tensor, residual: Tensor | None = None, norm_weight: Tensor | None = None, **_: Any) -> Tensor:
    return torch.nn.functional.linear(_normed(x, residual, norm_weight), w)


def with_deepgemm(
    x: Tensor,
    w: Tensor,
    w_scales: Tensor,
    residual: Tensor | None = None,
    norm_weight: Tensor | None = None,
    fused: bool = False,
    **_: Any,
) -> Tensor:
    if fused:
        rows = _quantised(x, residual, norm_weight, True)
    else:
        rows = _quantised(_normed(x, residual, norm_weight), None, None, True)
    y = x.new_empty(len(x), len(w))
    deepgemm.module().fp8_gemm_nt(tuple(rows), (w, w_scales), y)
    return y


def sglang_gemv(
    x: Tensor,
    w: Tensor,
    w_scales: Tensor | None = None,
    residual: Tensor | None = None,
    norm_weight: Tensor | None = None,
    **_: Any,
) -> Tensor:
    """SGLang's own products for few tokens, where it would take them."""
    if w_scales is None:
        plain = sglang.RELEASE.load("kernels.ops.gemm.hopper_bf16_gemv")
        if plain.use_hopper_bf16_gemv(len(x), *w.shape):
            return plain.hopper_bf16_gemv(_normed(x, residual, norm_weight), w)
    else:
        scaled = sglang.RELEASE.load("kernels.ops.gemm.hopper_fp8_block_gemv")
        if scaled.use_hopper_fp8_block_gemv(len(x), *w.shape, (GROUP, GROUP)):
            return scaled.hopper_fp8_block_gemv(*_quantised(x, residual, norm_weight, False), w, w_scales)
    raise ValueError("SGLang does not take it for this many tokens")


def flash_attention(model: Attention, lengths: Tensor, page: int, longest: int, splits: int) -> Callable[..., Tensor]:
    """Makes the schedule, as vLLM does once for all layers. Gives a function of q, keys, values and the page table."""
    kernels = vllm_wheel.operators()._vllm_fa3_C
    starts = torch.arange(len(lengths) + 1, dtype=torch.int32, device=lengths.device)
    sizes = (len(lengths), 1, longest, model.heads, model.kv_heads, model.head_dim, model.head_dim, torch.bfloat16)
    queries = (lengths, starts, None, None, None, None, page, 0)
    schedule = kernels.get_scheduler_metadata(*sizes, *queries, True, -1, -1, False, splits, None, 0)

    def attend(q: Tensor, keys: Tensor, values: Tensor, page_table: Tensor) -> Tensor:
        tensors = (q, keys, values, None, None, None, None)
        rows = (starts, None, None, None, lengths, 1, longest, page_table)
        options = (model.head_dim**-0.5, True, -1, -1, 0.0, True, schedule, splits, None, 0, None, 1, 0, None)
        return kernels.fwd(*tensors, *rows, *[None] * 8, *options)[0].flatten(1)

    return attend


def vllm_attention(
    model: Attention,
    qkv: Tensor,
    keys: Tensor,
    values: Tensor,
    page_table: Tensor,
    slots: Tensor,
    positions: Tensor,
    cos_sin: Tensor,
    q_weight: Tensor,
    k_weight: Tensor,
    one: Tensor,
    attend: Callable[..., Tensor],
    **_: Any,
) -> Tensor:
    ops = vllm_wheel.operators()
    counts = (model.heads, model.kv_heads, model.kv_heads)
    q, k, v = qkv.split([count * model.head_dim for count in counts], 1)
    if model.qk_norm == "head":
        ops._C.fused_qk_norm_rope(qkv, *counts, model.head_dim, EPSILON, q_weight, k_weight, cos_sin, True, positions)
    else:
        normed = [each.new_empty(each.shape) for each in (q, k)]
        ops._C.rms_norm(normed[0], q, q_weight, EPSILON)
        ops._C.rms_norm(normed[1], k, k_weight, EPSILON)
        q, k = normed
        ops._C.rotary_embedding(positions, q, k, model.head_dim, cos_sin, True)
    q, k, v = (each.unflatten(1, (-1, model.head_dim)) for each in (q, k, v))
    ops._C_cache_ops.reshape_and_cache_flash(k, v, keys, values, slots, "auto", one, one)
    return attend(q, keys, values, page_table)
