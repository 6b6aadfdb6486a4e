"""The plugin in a whole vLLM, found through its entry point."""

import logging
import os

import pytest
import vllm
from sessions import assert_checked, notes, served
from tiny_models import DENSE, GLM, MINIMAX, QWEN, VOCAB
from vllm_models import assert_same_text, greedy, runner_of, start

import tilecast
from conftest import in_fork

SAMPLER = {
    "grammars, biases, penalties, filters, draw",
    "allowed ids, minimum lengths, bad words",
    "log-probabilities",
}


def both_ways(llm):
    """Gives the session, after making sure that the plugin leaves the text as it was."""
    session = runner_of(llm).tilecast
    ours = greedy(llm)
    session.enabled = False
    assert_same_text(ours, greedy(llm))
    return session


def watch_log():
    messages = []
    handler = logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    logging.getLogger("vllm.tilecast").addHandler(handler)
    return messages


@pytest.mark.short
def test_same_text_as_without_the_plugin():
    def without():
        llm = start(QWEN, kernels="")
        assert not hasattr(runner_of(llm), "tilecast")
        return greedy(llm)

    theirs = in_fork(without)
    os.environ["TILECAST_CHECK"] = "1"
    llm = start(QWEN)
    assert_same_text(greedy(llm), theirs)
    session = runner_of(llm).tilecast
    assert served(session) == {"routing, alignment", *SAMPLER}
    assert "the model has none of vLLM's sparse indexers" in session.describe()
    assert_checked(session, "routing", "alignment", "sampler")


def test_groups_and_shared_experts():
    os.environ["TILECAST_CHECK"] = "1"
    session = both_ways(start(GLM, kernels="moe"))
    assert "groups: 4, topk_groups: 2" in session.describe()
    assert "not in TILECAST_KERNELS" in notes(session)
    assert_checked(session, "routing", "alignment")


def test_lora_keeps_the_steps_apart():
    os.environ["TILECAST_CHECK"] = "1"
    session = both_ways(start(QWEN, kernels="moe", enable_lora=True, max_lora_rank=8))
    assert served(session) == {"routing", "alignment"}
    assert "LoRA" in notes(session)
    assert_checked(session, "routing", "alignment")


def test_torch_compile():
    os.environ["TILECAST_CHECK"] = "1"
    compilation = {"mode": "VLLM_COMPILE", "backend": "eager", "cudagraph_mode": "NONE", "custom_ops": ["none"]}
    session = both_ways(start(QWEN, kernels="moe", enforce_eager=False, compilation_config=compilation))
    assert vllm.compilation.counter.compilation_counter.num_graphs_seen == 1
    assert_checked(session, "routing", "alignment")


@pytest.mark.parametrize(
    ("config", "works"),
    [(QWEN | {"shared_expert_intermediate_size": 128}, ["layer"]), (GLM, ["experts"])],
    ids=["whole", "apart"],
)
def test_experts_beside_shared_ones(config, works):
    """The prompts are one batch, which stays with vLLM."""
    os.environ["TILECAST_CHECK"] = "1"
    session = both_ways(start(config, kernels="moe", moe_tokens=3))
    assert_checked(session, "routing", "alignment", *works)


def test_compiled_minimax_skips_its_gate():
    from vllm import _custom_ops
    from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear

    GateLinear.FP32_SUPPORTED_SHAPES = {(MINIMAX["hidden_size"], MINIMAX["num_local_experts"])}
    products = []
    _custom_ops.fp32_router_gemm = lambda hidden, weight: products.append(len(hidden)) or hidden.float() @ weight.T
    compilation = {"mode": "VLLM_COMPILE", "backend": "eager", "cudagraph_mode": "NONE", "custom_ops": ["none"]}
    llm = start(MINIMAX, kernels="moe", moe_tokens=3, enforce_eager=False, compilation_config=compilation)
    products.clear()
    both_ways(llm)
    assert products == [10, 10, 3, 3]  # The prompts both ways, and then only vLLM's two steps.


def use_tilecast(worker, enabled):
    worker.model_runner.tilecast.enabled = enabled


def inspect_session(worker, *works):
    assert_checked(worker.model_runner.tilecast, *works)
    return notes(worker.model_runner.tilecast)


@pytest.mark.pretended
@pytest.mark.parametrize(
    ("arguments", "note"),
    [
        ({}, "routing, alignment: in one call"),
        ({"enable_expert_parallel": True}, "routing, alignment: in one call"),
        (
            {
                "enable_expert_parallel": True,
                "enable_eplb": True,
                "eplb_config": {"num_redundant_experts": 2, "use_async": False, "communicator": "torch_gloo"},
            },
            "load balancing remaps the ids",
        ),
    ],
    ids=["tensor", "expert", "balanced"],
)
def test_two_ranks(arguments, note):
    os.environ["TILECAST_CHECK"] = "1"
    llm = start(QWEN, tensor_parallel_size=2, disable_custom_all_reduce=True, **arguments)
    ours = greedy(llm)
    ranks = llm.collective_rpc(inspect_session, args=("routing", "alignment", "sampler"))
    assert [note in each for each in ranks] == [True, True]
    llm.collective_rpc(use_tilecast, args=(False,))
    assert_same_text(ours, greedy(llm))
    llm.llm_engine.engine_core.shutdown()


@pytest.mark.pretended
def test_whole_layer_with_the_experts_on_two_ranks():
    os.environ["TILECAST_CHECK"] = "1"
    parallel = {"tensor_parallel_size": 2, "enable_expert_parallel": True, "disable_custom_all_reduce": True}
    llm = start(QWEN, kernels="moe", moe_tokens=32, **parallel)
    ours = greedy(llm)
    llm.collective_rpc(inspect_session, args=("layer",))
    llm.collective_rpc(use_tilecast, args=(False,))
    assert_same_text(ours, greedy(llm))
    llm.llm_engine.engine_core.shutdown()


def test_misspelt_part_stops_the_engine():
    with pytest.raises(tilecast.ArgumentError, match="no part 'sampeler'; did you mean 'sampler'"):
        start(DENSE, kernels="moe,sampeler")


def test_untested_version_is_left_alone():
    vllm.__version__ = "0.99.0"
    messages = watch_log()
    assert not hasattr(runner_of(start(QWEN)), "tilecast")
    assert messages == ["tilecast replaces nothing: vLLM 0.99.0 is untested; tilecast knows 0.35 and 0.36"]


def test_changed_signature_leaves_that_part_alone():
    from vllm.model_executor.layers.fused_moe.router.fused_topk_router import FusedTopKRouter

    usual = FusedTopKRouter._compute_routing

    def changed(self, hidden, logits, indices_type, input_ids=None, temperature=1):
        return usual(self, hidden, logits / temperature, indices_type, input_ids=input_ids)

    FusedTopKRouter._compute_routing = changed
    session = both_ways(start(QWEN))
    assert served(session) == {"alignment", *SAMPLER}
    assert "FusedTopKRouter._compute_routing has changed" in notes(session)


def bundle_of(**kernels):
    bundle = tilecast.build({"kernels": kernels}, targets=["sm_90a"])
    os.environ["TILECAST_BUNDLE"] = str(bundle.path)
    return bundle


def test_bundle_gives_what_it_has():
    constants = {"dtype": "bf16", "id_dtype": "i64", "top": 20, "fill_top": True, "logprobs_mode": "raw"}
    bundle = bundle_of(draw={"op": "sample", "with": {"vocab": VOCAB, **constants}})
    session = both_ways(start(DENSE))
    origins = [line.rpartition("# ")[2] for line in session.kernels.spec()[1:]]
    assert origins == ["from the bundle", "not in the bundle", "not in the bundle"]
    assert bundle.draw in [session.kernels[need] for need in session.needs]


def test_bundle_of_another_model_is_refused():
    bundle_of(route={"op": "moe_route", "with": {"experts": 8, "topk": 3, "scoring": "softmax"}})
    with pytest.raises(
        tilecast.BundleError, match=r"another model. It has experts: 8, topk: 3.*has experts: 8, topk: 2"
    ):
        start(QWEN)
