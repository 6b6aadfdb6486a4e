"""tilecast's experts in SGLang's real MoE layer."""

import os

import pytest
import torch
from sessions import assert_checked, notes, served
from sglang.srt.layers.quantization.compressed_tensors.compressed_tensors import CompressedTensorsConfig
from sglang.srt.layers.quantization.fp8 import Fp8Config
from sglang.srt.layers.quantization.mxfp4 import Mxfp4Config
from sglang.srt.model_executor.model_runner import ModelRunner
from sglang.srt.plugins import load_plugins
from test_sglang_layers import start

from bench.engine.sglang_layers import MoeLayer, stand_in_runner, worker

TOKENS = 5
EXPERTS = {
    "in_place_and_scaled": lambda: {"inplace": True, "routed_scaling_factor": 2.5},
    "fp8": lambda: {"quant_config": Fp8Config(is_checkpoint_fp8_serialized=True, weight_block_size=[128, 128])},
    "swigluoai": lambda: {"gemm1_alpha": 1.5, "gemm1_clamp_limit": 0.25},
    "swiglustep": lambda: {"gemm1_clamp_limit": 0.25},
    "situ": lambda: {"activation": "situ", "gemm1_alpha": 0.5, "gemm1_clamp_limit": 0.25},
}


def outputs_of(layer, session, tokens):
    hidden, logits = layer.inputs(tokens)
    return [layer(hidden.clone(), logits).float() for session.enabled in (True, False)]


@pytest.mark.parametrize("kind", EXPERTS)
def test_experts(kind):
    with worker():
        layer = MoeLayer(16, 128, 128, 3, EXPERTS[kind]())
        session = start(layer, "moe", TOKENS).tilecast
        ours, theirs = outputs_of(layer, session, TOKENS)
        assert (ours - theirs).norm() < (0.08 if kind == "fp8" else 0.01) * theirs.norm()
        assert_checked(session, "routing", "experts")


def test_larger_batches_stay():
    with worker():
        layer = MoeLayer(16, 128, 128, 3)
        session = start(layer, "moe", TOKENS - 1).tilecast
        outputs_of(layer, session, TOKENS)
        assert "experts" in served(session)
        assert_checked(session, "routing", "alignment")


def test_other_activation_stays():
    with worker():
        session = start(MoeLayer(16, 128, 128, 3, {"activation": "gelu", "is_gated": False}), "moe", TOKENS).tilecast
        assert "experts: the activation is gelu, not gated" in notes(session)


def loaded_after_the_plugin(options, moe_tokens=""):
    """The plugin is there before the weights are. Gives the layer and the session."""
    os.environ.update(TILECAST_KERNELS="moe", TILECAST_CHECK="1", TILECAST_MOE_TOKENS=str(moe_tokens))
    ModelRunner.init_cuda_graphs = lambda self, capture_decode_cuda_graph=True: None
    load_plugins()
    layer = MoeLayer(16, 128, 128, 3, options)
    layer.experts.quant_method.process_weights_after_loading(layer.experts)
    runner = stand_in_runner(layer, 512)
    ModelRunner.init_cuda_graphs(runner)
    return layer, runner.tilecast


def int4_config():
    weights = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32, "symmetric": True}
    groups = {"group_0": {"targets": ["Linear"], "weights": weights, "input_activations": None}}
    return CompressedTensorsConfig.from_config({"format": "pack-quantized", "config_groups": groups})


FOUR_BIT = {
    "gpt_oss": lambda: {
        "quant_config": Mxfp4Config(is_checkpoint_mxfp4_serialized=True),
        "with_bias": True,
        "gemm1_alpha": 1.702,
        "gemm1_clamp_limit": 0.5,
    },
    "deepseek": lambda: {
        "quant_config": Fp8Config(is_checkpoint_fp8_serialized=True, weight_block_size=[128, 128], is_fp4_experts=True),
        "routed_scaling_factor": 1.5,
        "inplace": True,
    },
    "kimi": lambda: {"quant_config": int4_config()},
}


@pytest.mark.parametrize("kind", FOUR_BIT)
def test_four_bit_experts_stay_as_they_are_stored(kind):
    """The self-check compares with SGLang's Triton kernel, for which SGLang itself widens MXFP4."""
    with worker():
        layer, session = loaded_after_the_plugin(FOUR_BIT[kind]())
        assert layer(*layer.inputs(TOKENS)).float().norm() > 0.1
        assert_checked(session, "routing", "experts")
        assert sum(each.nbytes for each in layer.parameters()) < 16 * 3 * 128 * 128 * 0.7


def test_without_tilecast_s_experts_sglang_widens_mxfp4():
    with worker():
        layer, session = loaded_after_the_plugin(FOUR_BIT["gpt_oss"](), moe_tokens=0)
        assert layer.experts.w13_weight.dtype == torch.bfloat16
        assert "TILECAST_MOE_TOKENS is 0" in notes(session)
