"""The parts `attention` and `linear` in a whole vLLM."""

import os

import pytest
import torch
import vllm
from sessions import assert_checked, notes, served
from test_vllm_engine import inspect_session
from tiny_models import DENSE, GLM, MINIMAX, QWEN
from vllm_models import generate, runner_of, start

from conftest import HAS_GPU
from tilecast.engines.check import Check

BOTH = "attention,linear"
ATTENTION = "norms, rotation, write, attention"
PROJECTIONS = {"add, norm, projection", "projection"}
MOE_NORM = "add, norm before the experts"
GROUPED = {"num_attention_heads": 4, "num_hidden_layers": 2}
ALL_EXPERTS = {"num_experts_per_tok": 8}  # So that no near tie changes the choice.
FP8 = {"quantization_config": {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}}
COMPILED = {"mode": "VLLM_COMPILE", "backend": "eager", "custom_ops": ["none"]}
COMPILED["cudagraph_mode"] = "FULL_AND_PIECEWISE" if HAS_GPU else "NONE"


def with_varied_norms(llm):
    """Random models have norms of 1, which would hide a weight in the wrong place."""

    def vary(model):
        torch.manual_seed(0)
        for name, parameter in model.named_parameters():
            if "norm" in name:
                parameter.data.uniform_(0.5, 1.5)

    llm.apply_model(vary)
    return llm


def log_probabilities(llm):
    """Of tokens that are forced, so that a near tie cannot part two texts."""
    settings = [{"allowed_token_ids": [token], "logprobs": 0} for token in (5, 99, 411)]
    outputs = generate(llm, settings, tokens=4)
    return torch.tensor([[step[each.token_ids[0]].logprob for step in each.logprobs] for each in outputs])


def use_vllm(worker):
    """The graphs have captured tilecast's kernels."""
    worker.model_runner.tilecast.enabled = False
    worker.model_runner.cudagraph_manager._graphs_captured = False


def assert_as_vllm(llm, tolerance=0.15):
    """The logits are about 4 in size, and in bf16."""
    ours = log_probabilities(llm)
    llm.collective_rpc(use_vllm)
    torch.testing.assert_close(ours, log_probabilities(llm), atol=tolerance, rtol=0)
    assert ours.std() > 4 * tolerance


@pytest.mark.parametrize(
    ("config", "arguments", "tolerance"),
    [
        (DENSE | {"attention_bias": True}, {}, 0.15),
        (MINIMAX, {}, 0.15),
        (DENSE, {"kv_cache_dtype": "fp8"}, 0.4),
        (DENSE | FP8, {}, 0.4),
    ],
    ids=["dense", "minimax", "fp8 cache", "fp8 weights"],
)
def test_same_results_as_vllm(config, arguments, tolerance):
    os.environ["TILECAST_CHECK"] = "1"
    llm = with_varied_norms(start(config | GROUPED, kernels=BOTH, **arguments))
    session = runner_of(llm).tilecast
    assert served(session) == {ATTENTION, *PROJECTIONS}, notes(session)
    assert_as_vllm(llm, tolerance)
    assert_checked(session, "attention", *([] if config is MINIMAX else ["MLP"]))


def test_the_self_check_finds_a_wrong_write():
    os.environ["TILECAST_CHECK"] = "1"
    llm = start(DENSE | GROUPED, kernels=BOTH)
    session = runner_of(llm).tilecast
    need = next(need for need in session.needs if need.op == "attention_decode")
    kernel = session.kernels[need]

    def without_writing(*tensors, write_slots, **named):
        return kernel(*tensors, write_slots=torch.full_like(write_slots, -1), **named)

    session.kernels._loaded[need] = without_writing
    generate(llm, [{"temperature": 0}], tokens=2)
    tally = session.check.tallies["attention"]
    assert tally.different == tally.rows == 2


def test_a_prompt_s_last_token_may_read_what_its_neighbour_writes():
    """The first step has room for 15 tokens. In the second, one request completes a page and the other hits it."""
    os.environ["TILECAST_CHECK"] = "1"
    llm = start(DENSE | GROUPED, kernels=BOTH, enable_prefix_caching=True, block_size=16, max_num_batched_tokens=15)
    page = list(range(1, 17))
    requests = [{"prompt_token_ids": prompt} for prompt in (page, [*page, 17])]
    outputs = llm.generate(requests, vllm.SamplingParams(max_tokens=2, detokenize=False), use_tqdm=False)
    assert [output.num_cached_tokens for output in outputs] == [0, 16]
    assert runner_of(llm).tilecast.check.tallies["attention"].calls == 2  # Two layers, in the third step alone.


def test_attention_alone_takes_vllm_s_projections():
    llm = with_varied_norms(start(DENSE | GROUPED, kernels="attention"))
    assert served(runner_of(llm).tilecast) == {ATTENTION}
    assert_as_vllm(llm)


def test_only_steps_that_decode_leave_the_compiled_graph():
    """With room for 4 tokens in a step, the prompts are prefilled in chunks beside requests that decode."""
    limits = {"max_num_batched_tokens": 4, "enforce_eager": False, "compilation_config": COMPILED}
    config = QWEN | GROUPED | ALL_EXPERTS
    llm = with_varied_norms(start(config, kernels="all", moe_tokens=4, **limits))
    session = runner_of(llm).tilecast
    assert MOE_NORM in served(session), notes(session)
    assert_as_vllm(llm)
    assert vllm.compilation.counter.compilation_counter.num_graphs_seen == 1
    session.enabled, session.check = True, Check("vLLM", session.log)
    generate(llm, [{"temperature": 0}], tokens=3)
    tallies = session.check.tallies
    assert tallies["attention"].calls == tallies["normed layer"].calls == 2 * 2  # Two layers in two steps.
    assert_checked(session, "attention", "normed layer", "layer", "sampler")


@pytest.mark.pretended
def test_the_cache_may_be_made_again():
    """Unless it is told the cache's size, vLLM first captures graphs on a small one, to measure their memory."""
    graphs = {"mode": "NONE", "cudagraph_mode": "FULL_DECODE_ONLY", "decode_cudagraph_capture_request_sizes": [1]}
    sizes = {"kv_cache_memory_bytes": None, "gpu_memory_utilization": 0.5, "num_gpu_blocks_override": 8}
    compilation = COMPILED | graphs
    llm = start(DENSE | GROUPED, kernels=BOTH, enforce_eager=False, compilation_config=compilation, **sizes)
    runner = runner_of(llm)
    assert ATTENTION in served(runner.tilecast)
    stock_runs = []
    runner.model.model.layers[0].self_attn.register_forward_hook(lambda *_: stock_runs.append(1))
    runner.cudagraph_manager.graphs.clear()
    runner.capture_model()
    assert stock_runs, "vLLM's own layers were not warmed up"
    runner.cudagraph_manager._graphs_captured = False  # A pretended graph replays nothing.
    assert_as_vllm(llm)


@pytest.mark.pretended
@pytest.mark.parametrize(
    ("config", "kernels", "checked", "note"),
    [
        (DENSE, BOTH, ["MLP"], ATTENTION),
        (MINIMAX, BOTH, [], "span the heads"),
        (QWEN | ALL_EXPERTS, f"moe,{BOTH}", ["layer", "normed layer"], MOE_NORM),
    ],
    ids=["dense", "minimax", "moe"],
)
def test_two_ranks(config, kernels, checked, note):
    os.environ["TILECAST_CHECK"] = "1"
    llm = start(config | GROUPED, kernels, moe_tokens=32, tensor_parallel_size=2, disable_custom_all_reduce=True)
    assert_as_vllm(llm)
    assert [note in each for each in llm.collective_rpc(inspect_session, args=("attention", *checked))] == [True, True]
    llm.llm_engine.engine_core.shutdown()


@pytest.mark.pretended
def test_all_leaves_attention_to_vllm_on_a_gpu_that_was_not_timed():
    torch.cuda.get_device_capability = lambda *_: (8, 0)
    session = runner_of(start(DENSE, kernels="all")).tilecast
    assert not served(session) & {ATTENTION, *PROJECTIONS}
    assert "has not been timed on this GPU" in notes(session)


@pytest.mark.parametrize(
    ("config", "kernels", "cause"),
    [
        (GLM, BOTH, "does not know the layers of Glm4MoeForCausalLM"),
        (DENSE | {"head_dim": 32}, BOTH, "a head has 32 columns"),
        (DENSE, "linear", "only in layers whose attention tilecast serves"),
    ],
    ids=["model", "head", "alone"],
)
def test_the_log_says_why_a_layer_stays_with_vllm(config, kernels, cause):
    session = runner_of(start(config, kernels=kernels)).tilecast
    assert not served(session)
    assert cause in notes(session)
