"""Recipes for those of vLLM's layers that strain a compiler: large tiles on few warps, and long reductions."""

from typing import Any
from unittest import mock

import torch

from bench.corpus.projects import VLLM
from bench.corpus.recipe import (
    HIDDEN,
    VOCABULARY,
    floats,
    integers,
    logit_rows,
    normal,
    recipe,
    shuffled,
    slow_recipe,
    starts,
    uniform,
)

HEADS, WIDTH = 8, 128
MAMBA_HEADS, MAMBA_WIDTH, GROUPS, STATE = 64, 64, 8, 128  # Nemotron 3 Nano's.
CONTEXT, PAGE, SPLITS = 1024, 16, 4
LATENT, ROTATED = 512, 64  # DeepSeek-V3's.


def mamba(module: str) -> Any:
    return VLLM.load(f"model_executor.layers.mamba.ops.{module}")


def invariant() -> Any:
    return VLLM.load("model_executor.determinism.batch_invariant")


def decoding() -> Any:
    return VLLM.load("v1.attention.ops.triton_decode_attention")


def requests(tokens: int) -> int:
    return max(tokens // 32, 2)


@slow_recipe
def lightning_attention(tokens: int) -> None:
    module, slopes = VLLM.load("model_executor.layers.lightning_attn"), uniform(0.01, 0.1, HEADS)
    module.lightning_attention(*(floats(2, HEADS, tokens, WIDTH, scale=0.3) for _ in range(3)), slopes)
    rows = logit_rows(tokens)
    latest = (floats(rows, HEADS, 1, WIDTH, scale=0.3) for _ in range(3))
    module.linear_decode_forward_triton(*latest, floats(rows, HEADS, WIDTH, WIDTH), slopes, shuffled(rows))


@recipe
def mamba_prefill(tokens: int) -> None:
    length, chunk = tokens // 2, 128
    chunks = -(length // -chunk)
    bounds = starts(chunks, chunk).clamp(max=length)
    mamba("ssd_combined").mamba_chunk_scan_combined_varlen(
        x=normal(tokens, MAMBA_HEADS, MAMBA_WIDTH),
        dt=normal(tokens, MAMBA_HEADS),
        A=-uniform(0.1, 1, MAMBA_HEADS),
        B=normal(tokens, GROUPS, STATE, scale=0.3),
        C=normal(tokens, GROUPS, STATE, scale=0.3),
        chunk_size=chunk,
        cu_seqlens=starts(2, length),
        cu_chunk_seqlens=torch.cat([bounds, bounds[1:] + length]),
        last_chunk_indices=starts(2, chunks)[1:] - 1,
        seq_idx=starts(1, 1).repeat_interleave(chunks),
        out=normal(tokens, MAMBA_HEADS, MAMBA_WIDTH),
        D=floats(MAMBA_HEADS),
        dt_bias=floats(MAMBA_HEADS) - 3,
        dt_softplus=True,
        return_intermediate_states=True,
    )
    wide = MAMBA_HEADS * MAMBA_WIDTH
    for width, group in ((wide, wide // GROUPS), (4 * wide, None)):
        mamba("layernorm_gated").rms_norm_gated(
            normal(tokens, width), normal(width), None, normal(tokens, width), group_size=group, norm_before_gate=False
        )


@recipe
def mamba_decode(tokens: int) -> None:
    module, rows = mamba("mamba_ssm"), requests(tokens)
    shape = (rows, MAMBA_HEADS, MAMBA_WIDTH)
    for settings in (None, (16, 1)):  # The default, and one warp as in its table for the H100.
        with module.override_ssm_config(settings):
            module.selective_state_update(
                state=floats(rows + 1, *shape[1:], STATE),
                x=normal(*shape),
                dt=normal(rows, MAMBA_HEADS, 1).expand(shape),
                A=(-uniform(0.1, 1, MAMBA_HEADS, 1, 1)).expand(*shape[1:], STATE),
                B=normal(rows, GROUPS, STATE),
                C=normal(rows, GROUPS, STATE),
                D=floats(MAMBA_HEADS, 1).expand(shape[1:]),
                dt_bias=floats(MAMBA_HEADS, 1).expand(shape[1:]),
                dt_softplus=True,
                state_batch_indices=shuffled(rows) + 1,
                out=normal(*shape),
            )


def paged(count: int, rows: int, heads: int, width: int) -> tuple[torch.Tensor, ...]:
    """Room for the results of `rows` queries, the pages and lengths of `count` requests, and room for the splits."""
    results = normal(rows, heads, width), floats(rows, heads)
    pages = shuffled(count * CONTEXT // PAGE).view(count, -1)
    return *results, pages, integers(CONTEXT // 2, CONTEXT, count), floats(rows, heads, SPLITS, width + 1)


@recipe
def decode_attention(tokens: int) -> None:
    count = requests(tokens)
    keys, values = (normal(count * CONTEXT // PAGE, PAGE, 2, WIDTH) for _ in range(2))
    given = (normal(count, HEADS, WIDTH), keys, values, *paged(count, count, HEADS, WIDTH), SPLITS, WIDTH**-0.5, PAGE)
    for function in (decoding().decode_attention_fwd_normal, decoding().decode_attention_fwd_grouped):
        function(*given, k_scale=torch.tensor(1.0), v_scale=torch.tensor(1.0))


@slow_recipe
def latent_attention(tokens: int) -> None:
    count, heads, drafts = requests(tokens), 16, 4
    keys = normal(count * CONTEXT // PAGE, PAGE, 1, LATENT + ROTATED)
    cache, settings = (keys, keys[..., :LATENT]), (SPLITS, (LATENT + ROTATED) ** -0.5, PAGE)
    queries = normal(count, heads, LATENT + ROTATED)
    decoding().decode_attention_fwd(queries, *cache, *paged(count, count, heads, LATENT), *settings, is_mla=True)
    queries = normal(count * drafts, heads, LATENT + ROTATED)
    *given, splits = paged(count, count * drafts, heads, LATENT)
    decoding().decode_attention_fwd_verify(queries, *cache, *given, None, drafts, splits, *settings)


@recipe
def invariant_reductions(tokens: int) -> None:
    module, logits = invariant(), normal(logit_rows(tokens), VOCABULARY, scale=3)
    module.log_softmax(logits)
    module.softmax(logits)
    module.mean_dim(logits.float(), 1)
    module.mean_dim(floats(4, tokens, 256), 1)
    module.rms_norm_batch_invariant(normal(tokens, HIDDEN), normal(HIDDEN))
    ranks = mock.Mock(get_world_size=lambda _group: 8)
    ranks.all_gather_into_tensor = lambda gathered, *_rest, **_group: gathered.normal_()
    with mock.patch.object(module, "dist", ranks):
        module.all_reduce_batch_invariant(normal(logit_rows(tokens), HIDDEN))


@recipe
def invariant_products(tokens: int) -> None:
    module, weight = invariant(), normal(2048, HIDDEN, scale=0.02)
    module.matmul_persistent(normal(tokens, HIDDEN), weight.T, normal(2048))
    module.matmul_descriptor_persistent(normal(tokens, HIDDEN), weight.T)
    module.bmm_batch_invariant(normal(16, tokens, WIDTH), normal(16, WIDTH, LATENT, scale=0.1))
