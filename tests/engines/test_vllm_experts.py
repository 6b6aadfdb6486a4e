"""tilecast's experts in vLLM's MoE layer: the whole layer, the experts alone, and what stays with vLLM."""

import os
import types

import pytest
import torch
from sessions import assert_checked, notes, served
from test_vllm_moe import EXPERTS, ROUTERS, TOKENS, WIDTH, assert_same_output, fp8, make_layer
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers.fused_moe.prepare_finalize.naive_dp_ep import MoEPrepareAndFinalizeNaiveDPEPModular
from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear
from vllm.plugins import load_general_plugins
from vllm_layers import serve, worker

from bench.engine.models import randomise

WHOLE = "gate, routing, experts"


def gate(**options):
    made = GateLinear(WIDTH, EXPERTS, prefix="gate", **options)
    made.weight.normal_(0, WIDTH**-0.5)
    return made


@pytest.mark.parametrize(
    ("router", "gate_options"),
    [("softmax", {}), ("sigmoid", {"out_dtype": torch.float32}), ("hash", {"out_dtype": torch.float32})],
)
def test_whole_layer(router, gate_options):
    with worker() as config:
        layer = make_layer(gate=gate(**gate_options), **ROUTERS[router]())
        session = serve("moe", layer, moe_tokens=TOKENS)
        assert_same_output(config, layer, session, tolerance=0.01)
        assert WHOLE in served(session)
        assert_checked(session, "layer")


def test_larger_batches_and_recorded_routes_stay_with_vllm():
    with worker() as config:
        layer = make_layer(gate=gate())
        session = serve("moe", layer, moe_tokens=TOKENS - 1)
        assert_same_output(config, layer, session)
        recorded = []
        layer.router.set_capture_fn(recorded.append)
        session.enabled = True
        with set_forward_context(None, config):
            layer(torch.randn(2, WIDTH), torch.empty(2, 0))
        assert [len(ids) for ids in recorded] == [2]
        assert_checked(session, "routing", "alignment")


def test_minimax_s_gate_launches_nothing():
    """The model calls its gate itself, and the layer reads neither its logits nor a copy of any weight."""
    from vllm import _custom_ops
    from vllm.model_executor.models.minimax_m2 import MiniMaxM2MoE

    load_general_plugins()  # One lets the gate go without the CuTe DSL.
    GateLinear.FP32_SUPPORTED_SHAPES = {(WIDTH, EXPERTS)}
    products = []
    _custom_ops.fp32_router_gemm = lambda hidden, weight: products.append(len(hidden)) or hidden.float() @ weight.T
    sizes = {"hidden_size": WIDTH, "intermediate_size": 128, "num_local_experts": EXPERTS, "num_experts_per_tok": 3}
    with worker() as config:
        block = MiniMaxM2MoE(types.SimpleNamespace(**sizes, scoring_func="sigmoid", use_routing_bias=True), fp8(), "0")
        randomise(block)
        held = block.experts.routed_experts
        held.quant_method.process_weights_after_loading(held)
        session = serve("moe", block, moe_tokens=2)

        def run(hidden):
            with set_forward_context(None, config):
                return block(hidden).float()

        hidden = torch.randn(3, WIDTH)
        run(hidden[:2])
        assert_checked(session, "layer")
        session.check = None
        products.clear()
        ours, theirs = run(hidden[:2]), run(hidden)[:2]
        assert products == [3]
        assert (ours - theirs).norm() < 0.08 * theirs.norm()
        held.w2_weight_scale_inv.mul_(2)
        assert torch.equal(run(hidden[:2]), 2 * ours)


@pytest.mark.parametrize(
    "options",
    [
        {"quant_config": fp8(), "top_k": 1, "renormalize": False, "apply_router_weight_on_input": True},
        {"activation": "swiglustep", "swiglu_limit": 0.25},
        {"swiglu_limit": 0.25},
        {"activation": "relu2_no_mul", "ckpt_names": ("up_proj", "down_proj", None)},
        {"has_bias": True},
    ],
    ids="-".join,
)
def test_experts_alone(options):
    with worker() as config:
        layer = make_layer(**options)
        session = serve("moe", layer, moe_tokens=TOKENS)
        assert_same_output(config, layer, session, tolerance=0.08 if "quant_config" in options else 0.01)
        assert "apart from routing: the model calls its gate itself" in notes(session)
        assert_checked(session, "routing", "experts")


def test_experts_between_an_exchange_of_tokens():
    from vllm.model_executor.layers.fused_moe.prepare_finalize import naive_dp_ep

    def dispatch(*tensors, **_options):
        """Another rank has the same tokens."""
        return [torch.cat([tensor, tensor]) for tensor in tensors]

    def combine(both, output, **_options):
        output.copy_(both[len(output) :])

    naive_dp_ep.get_ep_group = lambda: types.SimpleNamespace(
        dispatch=dispatch, combine_into_output=combine, allocate_combine_input=lambda *_given, **_named: None
    )
    with worker() as config:
        layer = make_layer(gate=gate())
        layer.routed_experts.quant_method.moe_kernel.impl.prepare_finalize = MoEPrepareAndFinalizeNaiveDPEPModular()
        session = serve("moe", layer, moe_tokens=2 * TOKENS)
        assert_same_output(config, layer, session, tolerance=0.01)
        assert "apart from routing: ranks exchange the tokens" in notes(session)
        assert_checked(session, "routing", "experts")


@pytest.mark.parametrize(
    ("options", "variables", "reason"),
    [
        ({"quant_config": fp8((64, 64))}, {}, "the weights' blocks are [64, 64]"),
        ({"activation": "gelu_no_mul", "ckpt_names": ("up_proj", "down_proj", None)}, {}, "activation is gelu_no_mul"),
        ({}, {"VLLM_BATCH_INVARIANT": "1"}, "batch invariance"),
    ],
)
def test_other_experts_stay(options, variables, reason):
    with worker():
        layer = make_layer(**options)
        os.environ.update(variables)
        session = serve("moe", layer, moe_tokens=TOKENS)
        assert served(session) <= {"routing, alignment", "routing, alignment, quantisation"}
        assert reason in notes(session)


def test_batches_that_are_taken_by_default():
    with worker():
        layer = make_layer(quant_config=fp8(), top_k=EXPERTS)
        assert "experts: up to 256 tokens" in notes(serve("moe", layer, moe_tokens=None))
        torch.cuda.get_device_capability = lambda *_: (8, 9)
        assert "not known to be faster for fp8_block on this GPU" in notes(serve("moe", layer, moe_tokens=None))


def test_self_check_finds_a_wrong_layer():
    with worker() as config:
        layer = make_layer(gate=gate())
        session = serve("moe", layer, moe_tokens=TOKENS)
        layer.router.renormalize = False
        with pytest.raises(AssertionError):
            assert_same_output(config, layer, session)
        assert session.check.tallies["layer"].different == TOKENS - 2
