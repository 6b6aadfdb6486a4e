"""tilecast's experts in SGLang's real MoE layer."""

import pytest
from sessions import assert_checked, notes, served
from sglang.srt.layers.quantization.fp8 import Fp8Config
from test_sglang_layers import start

from bench.engine.sglang_layers import MoeLayer, worker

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
