"""Recipes for Liger-Kernel's training operators, forwards and backwards."""

from typing import Any
from unittest import mock

import torch
import torch.distributed.tensor  # Liger uses it without importing it.

from bench.corpus.projects import LIGER
from bench.corpus.recipe import (
    HIDDEN,
    VOCABULARY,
    floats,
    logit_rows,
    longs,
    normal,
    recipe,
    slow_recipe,
    train,
    uniform,
)

EPSILON = 1e-6
IGNORED = -100
WIDEST = 16384  # Llama 3.1 405B's hidden size. A row of it fills a block's registers.


def ops(module: str) -> Any:
    return LIGER.load(f"ops.{module}")


def labels(rows: int) -> torch.Tensor:
    targets = longs(0, VOCABULARY, rows)
    targets[1::5] = IGNORED
    return targets


def logits(tokens: int) -> torch.Tensor:
    return normal(logit_rows(tokens), VOCABULARY, scale=2)


def probabilities(tokens: int) -> torch.Tensor:
    return logits(tokens).float().softmax(-1)


def head(tokens: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Hidden states and the weights that turn them into logits."""
    return normal(logit_rows(tokens), 4096), normal(VOCABULARY, 4096, scale=1 / 32)


@recipe
def attention_residual(tokens: int) -> None:
    blocks = normal(4, 1, tokens // 2, HIDDEN)
    train(ops("attn_res").LigerAttnResFunction, blocks, normal(HIDDEN, scale=0.02), normal(HIDDEN), EPSILON)


@recipe
def cross_entropy(tokens: int) -> None:
    function, targets = ops("cross_entropy").LigerCrossEntropyFunction, labels(logit_rows(tokens))
    train(function, logits(tokens), targets, None)
    train(function, logits(tokens), targets, None, IGNORED, 1e-4, 0.1, "none", 30.0, True, True, True, None, True)


@recipe
def dynamic_tanh(tokens: int) -> None:
    train(ops("dyt").LigerDyTFunction, normal(tokens, HIDDEN), normal(1), normal(HIDDEN), normal(HIDDEN))


@recipe
def rms_norm(tokens: int) -> None:
    function = ops("rms_norm").LigerRMSNormFunction
    train(function, normal(tokens, HIDDEN), normal(HIDDEN), EPSILON)
    train(function, normal(32768, 128), normal(128), EPSILON)  # The fewest rows for its blocked kernels.


@recipe
def fused_norms(tokens: int) -> None:
    function = ops("fused_add_rms_norm").LigerFusedAddRMSNormFunction
    train(function, normal(tokens, HIDDEN), normal(tokens, HIDDEN), normal(HIDDEN), EPSILON)
    function = ops("modulated_rms_norm").LigerModulatedRMSNormFunction
    train(function, normal(2, tokens // 2, HIDDEN), normal(HIDDEN), normal(2, HIDDEN), normal(2, HIDDEN), EPSILON)


@recipe
def other_norms(tokens: int) -> None:
    train(ops("layer_norm").LigerLayerNormFunction, normal(tokens, HIDDEN), normal(HIDDEN), normal(HIDDEN), EPSILON)
    train(ops("poly_norm").LigerPolyNormFunction, normal(tokens, HIDDEN), normal(3), normal())
    train(ops("group_norm").LigerGroupNormFunction, floats(8, 320, tokens), floats(320), floats(320), 320, 32, EPSILON)


@slow_recipe
def wide_norms(tokens: int) -> None:
    def rows() -> torch.Tensor:
        return normal(tokens // 2, WIDEST)

    train(ops("rms_norm").LigerRMSNormFunction, rows(), normal(WIDEST), EPSILON)
    train(ops("fused_add_rms_norm").LigerFusedAddRMSNormFunction, rows(), rows(), normal(WIDEST), EPSILON)
    train(ops("layer_norm").LigerLayerNormFunction, rows(), normal(WIDEST), normal(WIDEST), EPSILON)
    train(ops("poly_norm").LigerPolyNormFunction, rows(), normal(3), normal())


@recipe
def wide_softmax(tokens: int) -> None:
    train(ops("softmax").LigerSoftmaxFunction, logits(tokens))
    train(ops("softmax").LigerSoftmaxFunction, normal(logit_rows(tokens), 2 * VOCABULARY))


@recipe
def distillation(tokens: int) -> None:
    targets = labels(logit_rows(tokens))
    train(ops("fused_ce_tvd").LigerFusedCETVDFunction, logits(tokens), logits(tokens), targets)
    train(ops("tvd").LigerTVDLossFunction, probabilities(tokens), probabilities(tokens))
    train(ops("jsd").LigerJSDFunction, probabilities(tokens).log(), probabilities(tokens).log(), targets)


@recipe
def kl_divergence(tokens: int) -> None:
    module, target = ops("kl_div"), probabilities(tokens)
    train(module.LigerKLDivLossFunction, probabilities(tokens).log(), target)
    module.kldiv_backward_triton(target.detach(), torch.tensor(1.0), torch.empty_like(target), False)


@recipe
def fused_linear_losses(tokens: int) -> None:
    train(ops("fused_linear_jsd").LigerFusedLinearJSDFunction, *head(tokens), *head(tokens))
    train(ops("fused_linear_kl_div").LigerFusedLinearKLDivFunction, *head(tokens), probabilities(tokens))


@recipe
def score_centering(tokens: int) -> None:
    hidden, weight = head(tokens)
    shape = (2, len(hidden) // 2)
    top = probabilities(tokens).log().view(*shape, -1).topk(16)
    sampled = (top.indices[..., 3], torch.ones(shape), floats(2), top.values[..., 3], top.indices, top.values)
    module = ops("fused_linear_score_centering")
    module.fused_linear_score_centering(hidden.view(*shape, -1).requires_grad_(), weight, *sampled)


@recipe
def vocabulary_parallel(tokens: int) -> None:
    module, rows = ops("vocab_parallel_cross_entropy"), logit_rows(tokens)
    arguments = (labels(rows).view(-1, 2), None, IGNORED, 0.0, "pytorch", "global")
    train(module.LigerVocabParallelCEFunction, logits(tokens).view(-1, 2, VOCABULARY), *arguments)


@recipe
def grpo(tokens: int) -> None:
    module, length = ops("grpo_loss"), logit_rows(tokens) // 2
    scores, ids = normal(2, length + 1, VOCABULARY), longs(0, VOCABULARY, 2, length)
    mask = (uniform(0, 1, 2, length) < 0.9).int()
    old = module.fused_selective_log_softmax(scores, ids, 0.9, mask)
    for level in ("token", "sequence"):
        policies = (old + floats(2, length, scale=0.1), old + floats(2, length, scale=0.1))
        settings = (0.9, 0.04, 0.2, 0.2, False, "grpo", None, True, level)
        train(module.GrpoLossFunction, scores.clone(), *policies, ids, floats(2), mask, *settings)


@slow_recipe
def mixture_of_experts(tokens: int) -> None:
    experts, hidden, inner = 8, 1024, 512
    routed = floats(tokens, experts).softmax(-1).topk(2)
    weights = normal(experts, 2 * inner, hidden, scale=0.03), normal(experts, hidden, inner, scale=0.03)
    function = ops("fused_moe").LigerFusedMoEFunction
    train(function, normal(tokens, hidden), *weights, routed.indices.int(), routed.values.bfloat16())


@recipe
def neighbourhood_attention(tokens: int) -> None:
    function = ops("fused_neighborhood_attention").LigerFusedNeighborhoodAttentionFunction
    train(function, *(normal(2, 8, max(tokens // 2, 16), 64) for _ in range(3)))


@recipe
def gated_activations(tokens: int) -> None:
    train(ops("geglu").LigerGELUMulFunction, normal(tokens, HIDDEN), normal(tokens, HIDDEN))
    train(ops("relu_squared").LigerReLUSquaredFunction, normal(tokens, HIDDEN))
    module = ops("swiglu")
    train(module.LigerSiLUMulFunction, normal(tokens, HIDDEN), normal(tokens, HIDDEN))
    train(module.LigerFusedGateUpSiLUMulFunction, normal(tokens, 2 * HIDDEN))
    with mock.patch.object(module, "_should_tile", return_value=True):  # It is chosen only on Blackwell.
        train(module.LigerSiLUMulFunction, normal(tokens, HIDDEN), normal(tokens, HIDDEN))


@recipe
def rotary(tokens: int) -> None:
    def heads() -> list[torch.Tensor]:
        return [normal(1, tokens, count, 128).transpose(1, 2) for count in (24, 8)]

    angles = floats(1, tokens, 64).repeat(1, 1, 2)
    cosines, sines = angles.cos().bfloat16(), angles.sin().bfloat16()
    train(ops("rope").LigerRopeFunction, *heads(), cosines, sines)
    by_token = [each.permute(2, 0, 1, 3) for each in heads()]
    train(ops("rope").LigerStridedRopeFunction, *by_token, cosines[0].clone().detach(), sines[0].clone().detach())
    sections = [each.detach().expand(3, -1, -1, -1).contiguous() for each in (cosines, sines)]
    train(ops("qwen2vl_mrope").LigerQwen2VLMRopeFunction, *heads(), *sections, [16, 24, 24])
    turns = torch.polar(torch.ones(tokens, 64), angles[0, :, :64])
    train(ops("llama4_rope").LigerLlama4RopeFunction, *(each.transpose(1, 2) for each in heads()), turns)


@slow_recipe
def hyper_connection_mix(tokens: int) -> None:
    module, streams = ops("mhc"), 4
    mixes = streams * (streams + 2)
    parameters = (normal(streams * 1024, mixes, scale=0.02), floats(mixes), *(torch.tensor(0.5) for _ in range(3)))
    train(module.LigerMHCCoeffsFunction, normal(1, tokens, streams, 1024), *parameters, False, 20, *[EPSILON] * 3, 2.0)
    mixed = (floats(tokens, mixes), floats(mixes), torch.tensor(0.5), floats(tokens, streams, streams))
    module.mhc_sinkhorn_bwd(*mixed, tmax=4, sinkhorn_eps=EPSILON)


@recipe
def hyper_connection_streams(tokens: int) -> None:
    module, shape = ops("mhc"), (1, tokens, 4)
    train(module.LigerMHCPreFunction, normal(*shape, 1024), uniform(0, 1, *shape))
    weights = uniform(0, 1, *shape), uniform(0, 1, *shape, 4)
    train(module.LigerMHCPostResFunction, normal(*shape, 1024), normal(1, tokens, 1024), *weights)


@recipe
def mlp(tokens: int) -> None:
    module, hidden, inner = ops("mlp"), 1024, 2048
    weights = [normal(*shape, scale=0.03) for shape in ((inner, hidden), (inner, hidden), (hidden, inner))]
    module.gemm_swiglu(normal(1, tokens, hidden), *weights[:2], 1.0, store_preact=False)
    train(module.LigerMLPFunction, normal(1, tokens, hidden), *weights)


@recipe
def softmaxes(tokens: int) -> None:
    module = ops("softmax")
    train(module.LigerSoftmaxFunction, normal(tokens, HIDDEN))
    with mock.patch.object(module, "calculate_settings", return_value=(1024, 4)):  # Its own never splits a row.
        train(module.LigerSoftmaxFunction, normal(tokens, HIDDEN))
    train(ops("sparsemax").LigerSparsemaxFunction, floats(tokens, HIDDEN), -1)
    module, scores = ops("multi_token_attention"), normal(2, 8, max(tokens // 2, 16), max(tokens // 2, 16))
    module._mask_inf_forward(scores)
    module._mask_inf_backward(scores)
