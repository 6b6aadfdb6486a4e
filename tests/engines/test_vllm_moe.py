"""vLLM's fused MoE layer in each of its configurations, with and without tilecast."""

import os

import pytest
import torch
from sessions import assert_checked, notes, served
from vllm.forward_context import get_forward_context, set_forward_context
from vllm.model_executor.layers.fused_moe import FusedMoEFactory, override_config
from vllm.model_executor.layers.quantization.fp8 import Fp8Config
from vllm_layers import serve, worker

from bench.engine.models import randomise

EXPERTS, WIDTH, TOKENS = 16, 256, 6


def bias():
    return torch.randn(EXPERTS, dtype=torch.float32) / 4


def fp8(block=(128, 128)):
    return Fp8Config(is_checkpoint_fp8_serialized=True, weight_block_size=list(block))


def make_layer(**options):
    sizes = {"num_experts": EXPERTS, "top_k": 3, "hidden_size": WIDTH, "intermediate_size": 128, "prefix": "layers.0"}
    layer = FusedMoEFactory(**sizes | options)
    held = layer.routed_experts
    weights = {name: value for name, value in held.named_parameters() if name.startswith(("w13", "w2"))}
    randomise(torch.nn.ParameterDict(weights))
    held.quant_method.process_weights_after_loading(held)
    return layer


def assert_same_output(config, layer, session, logit_dtype=torch.float32, tolerance=0.005):
    """The last two rows are padding, and NaN."""
    hidden, logits = torch.randn(TOKENS, WIDTH), torch.randn(TOKENS, EXPERTS, dtype=logit_dtype)
    hidden[-2:], logits[-2:] = torch.nan, torch.nan
    token_ids = torch.tensor([3, 9, 21, 24, 0, 0], dtype=torch.int32)
    outputs = []
    for session.enabled in (True, False):
        with set_forward_context(None, config):
            get_forward_context().is_padding = torch.arange(TOKENS) >= TOKENS - 2
            outputs.append(layer(hidden.clone(), logits, token_ids)[:-2].float())
    assert outputs[1].norm() > 0
    assert (outputs[0] - outputs[1]).norm() <= tolerance * outputs[1].norm()


ROUTERS = {
    "softmax": lambda: {"renormalize": False},
    "sigmoid": lambda: {"scoring_func": "sigmoid", "e_score_correction_bias": bias(), "routed_scaling_factor": 2.5},
    "softmax_bias": lambda: {"e_score_correction_bias": bias() / 8, "routed_scaling_factor": 1.5},
    "groups": lambda: {"use_grouped_topk": True, "num_expert_group": 4, "topk_group": 2, "routed_scaling_factor": 16.0},
    "groups_of_one": lambda: ROUTERS["sigmoid"]() | {"use_grouped_topk": True, "num_expert_group": 16, "topk_group": 4},
    "hash": lambda: {
        "scoring_func": "sqrtsoftplus",
        "e_score_correction_bias": bias(),
        "hash_indices_table": torch.rand(32, EXPERTS, dtype=torch.float32).argsort()[:, :3].int(),
    },
    "image_bias": lambda: {
        "scoring_func": "sqrtsoftplus",
        "e_score_correction_bias": bias(),
        "bias_vl": bias() * 4,
        "image_sentinel_lo": 20,
    },
}


@pytest.mark.parametrize("router", ROUTERS)
def test_routers(router):
    with worker() as config:
        layer = make_layer(**ROUTERS[router]())
        session = serve("moe", layer)
        assert_same_output(config, layer, session)
        assert served(session) == {"routing, alignment"}
        assert_checked(session, "routing", "alignment")


@pytest.mark.parametrize("use_ue8m0", ["0", "1"])
def test_quantisation(use_ue8m0):
    os.environ["VLLM_USE_DEEP_GEMM_E8M0"] = use_ue8m0
    with worker() as config:
        layer = make_layer(quant_config=fp8(), **ROUTERS["sigmoid"]())
        session = serve("moe", layer)
        assert_same_output(config, layer, session, torch.bfloat16)
        assert ("ue8m0" in session.describe()) == (use_ue8m0 == "1")
        assert_checked(session, "routing", "alignment", "quantisation")


def test_weights_on_the_input_come_before_quantisation():
    with worker() as config:
        layer = make_layer(quant_config=fp8(), top_k=1, renormalize=False, apply_router_weight_on_input=True)
        session = serve("moe", layer)
        assert_same_output(config, layer, session)
        assert "quantisation: the weights scale the input first" in notes(session)
        assert_checked(session, "routing", "alignment")


def test_custom_routing_stays():
    def route(hidden_states, gating_output, topk, renormalize):
        weights, ids = gating_output.nan_to_num().topk(topk)
        return weights.float(), ids.int()

    with worker() as config:
        layer = make_layer(custom_routing_function=route)
        session = serve("moe", layer)
        assert_same_output(config, layer, session)
        assert "routing: the router is CustomRoutingRouter" in notes(session)
        assert_checked(session, "alignment")


def test_block_that_changes_after_routing_is_not_served():
    with worker() as config:
        layer = make_layer()
        session = serve("moe", layer)
        experts = layer.routed_experts.forward_modular
        blocks = {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 1, "SPLIT_K": 1}
        layer.routed_experts.forward_modular = override_config(blocks)(experts)
        assert_same_output(config, layer, session)
        assert session.declined == {"alignment"}


def test_self_check_finds_a_wrong_router():
    with worker() as config:
        layer = make_layer()
        session = serve("moe", layer)
        layer.router.renormalize = False
        with pytest.raises(AssertionError):
            assert_same_output(config, layer, session)
        assert session.check.tallies["routing"].different == TOKENS - 2
