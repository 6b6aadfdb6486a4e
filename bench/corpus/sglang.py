"""Recipes for SGLang's activations, gates and grammar masks."""

from typing import Any

import torch

from bench.corpus.projects import SGLANG
from bench.corpus.recipe import HIDDEN, VOCABULARY, floats, integers, logit_rows, longs, normal, recipe, starts, uniform

ALPHA, LIMIT = 1.702, 7.0  # gpt-oss's.


def ops(module: str) -> Any:
    return SGLANG.load(f"kernels.ops.{module}")


@recipe
def activations(tokens: int) -> None:
    gate_up = normal(tokens, 2 * HIDDEN, scale=3)
    ops("activation.gelu_and_mul_triton").gelu_and_mul_triton(gate_up)
    ops("activation.minimax_m3_swiglu").swiglu_oai_split(gate_up, ALPHA, 1.0, LIMIT)
    ops("activation.silu_and_mul_clamp_hip").silu_and_mul_clamp_triton(gate_up, LIMIT)
    ops("activation.multimax").multimax(normal(tokens, HIDDEN), normal(4), normal(4))


@recipe
def quantised_activations(tokens: int) -> None:
    gate_up = normal(tokens, 2 * 3072, scale=3)
    ops("activation.minimax_m3_swiglu").swiglu_oai_mxfp8_quant(gate_up, ALPHA, 1.0, LIMIT)
    ops("activation.silu_mul_fp8_group_quant").silu_mul_fp8_group_quant(gate_up, False)
    ops("activation.swiglu_mxfp8_swizzled").silu_mul_mxfp8(gate_up)
    ops("activation.silu_and_mul_block_quant").silu_and_mul_block_quant_two_group(normal(8 * tokens, 2 * 192))


@recipe
def soft_caps(tokens: int) -> None:
    module, rows = ops("activation.softcap"), logit_rows(tokens)
    module.softcap_inplace_logits(floats(rows, VOCABULARY, scale=10), 30.0)
    module.gathered_softcap_logits(normal(4, rows, VOCABULARY // 4, scale=10), 30.0, torch.empty(rows, VOCABULARY))


@recipe
def gates(tokens: int) -> None:
    first, second, module = normal(tokens, HIDDEN), normal(tokens, HIDDEN), ops("elementwise.elementwise")
    ops("elementwise.beam_fused").fused_attention_gate(first, second, normal(HIDDEN // 64), 64)
    module.fused_sigmoid_mul(first, second)
    module.sigmoid_gate_mul_broadcast(first, normal(tokens, 1))
    module.fused_gate_sigmoid_mul_add(first, normal(HIDDEN, scale=0.02), second, normal(tokens, HIDDEN))
    ops("elementwise.inkling2_residual_add").residual_add(first, second, normal(tokens, HIDDEN))
    ops("elementwise.row_scale").apply_log_scaling_tau(first.half(), uniform(1, 2, tokens, 1))


@recipe
def hyper_connections(tokens: int) -> None:
    module, streams, width = ops("elementwise.hc_triton"), 4, 2048
    residual, wide = normal(tokens, streams * width), streams * width
    weights = normal(streams, wide, scale=0.02), normal(wide)
    module.hc_combine_norm(normal(tokens, width), residual, normal(tokens, wide), *weights, 1e-6, streams, width)
    module.hc_mix_prefill(residual, normal(256, wide, scale=0.02), normal(wide, 256, scale=0.1), streams, width)
    module, shape = ops("elementwise.qwen4_gate"), (tokens // 2, streams, 2560)
    module.fused_qwen4_gate_value(normal(*shape[:2], 1), normal(shape[0], shape[2]))
    module.fused_qwen4_gate_reduce(normal(*shape), normal(*shape), normal(shape[0], shape[2]))


@recipe
def controllers(tokens: int) -> None:
    width, rank = 2048, 64
    weights = (
        normal(1, rank, 2 * width, scale=0.02),
        normal(1, width, rank, scale=0.1),
        normal(1, width, rank, scale=0.1),
    )
    ops("elementwise.inkling2_loop").message_controllers([floats(tokens, width)], [floats(tokens, width)], *weights)


@recipe
def grammar(tokens: int) -> None:
    rows, codebook, children = logit_rows(tokens), 8192, 24
    bitmask = integers(-(2**31), 2**31, rows, VOCABULARY // 32)
    ops("grammar.bitmask_ops").apply_token_bitmask_inplace_triton(floats(rows, VOCABULARY), bitmask)
    ops("grammar.token_filter_ops").set_token_filter_triton(bitmask, list(range(7, VOCABULARY, 61)), 2)
    prefixes = longs(0, codebook, rows, 2)
    keys = (prefixes[:, 0] * codebook + prefixes[:, 1]).unique()
    offsets, values = starts(len(keys), children), uniform(0, 1, len(keys), codebook).topk(children).indices.flatten()
    module = ops("grammar.trie_mask")
    module.materialize_sparse_mask(longs(0, len(keys), rows), offsets, values, codebook, children)
    module.mask_sparse_prefix_logits(floats(rows, codebook), prefixes, keys, offsets, values, children, codebook)
