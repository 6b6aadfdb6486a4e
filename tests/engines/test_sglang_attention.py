"""The parts `attention` and `linear` in SGLang's real model runner."""

import multiprocessing
import os

import pytest
import torch
from sessions import assert_checked, notes, served
from sglang.srt.layers import flashinfer_comm_fusion
from sglang.srt.layers.layer_boundary.residual import add_norm
from sglang.srt.runtime_context import get_parallel
from tiny_models import DENSE, GLM, MINIMAX, QWEN

from bench.engine.sglang_model import Model

BOTH = "attention,linear"
ATTENTION = "norms, rotation, write, attention"
PROJECTIONS = {"add, norm, projection", "projection"}
BLOCK = "add, norm, MoE block"
GROUPED = {"num_attention_heads": 4, "num_hidden_layers": 2}
# A token takes all experts, so that no near tie changes the choice.
FEW_EXPERTS = {"num_experts": 2, "num_local_experts": 2, "num_experts_per_tok": 2}
FP8 = {"quantization_config": {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}}
NORMED_MINIMAX = MINIMAX | {"use_qk_norm": True}
PROMPTS = [[1, 2, 3], [70, 8], [300, 301, 17, 9]]


def start(config, kernels=BOTH, **settings):
    """Random models have norms of 1, which would hide a weight in the wrong place."""
    os.environ.update(TILECAST_KERNELS=kernels, TILECAST_CHECK="1", TILECAST_MOE_TOKENS=str(len(PROMPTS)))
    limits = {"max_total_tokens": 64, "max_running_requests": 4, "context_length": 32, "disable_cuda_graph": True}
    model = Model(config | GROUPED, **limits | settings)
    for name, parameter in model.runner.model.named_parameters():
        if "norm" in name:
            parameter.data.uniform_(0.5, 1.5)
    return model, model.runner.tilecast


def logits_of(model, turns):
    """Of a prefill, and then of a step for each turn, which says whether tilecast is on. The tokens are forced."""
    model.runner.tilecast.enabled = turns[0]
    steps = [model.prefill(PROMPTS).clone()]
    for model.runner.tilecast.enabled in turns:
        steps.append(model.decode(torch.tensor([5, 99, 411], device="cuda") + len(steps)).clone())
    return torch.stack(steps)


def assert_as_sglang(model, tolerance=0.02):
    """In the last step SGLang reads what tilecast wrote."""
    ours, theirs = logits_of(model, [True, False]), logits_of(model, [False] * 2)
    errors = (ours - theirs).norm(dim=2) / theirs.norm(dim=2)
    assert 0 < errors[1:].min() <= errors.max() < tolerance, errors
    return errors


@pytest.mark.parametrize(
    ("config", "settings", "tolerance"),
    [
        (DENSE | {"attention_bias": True}, {}, 0.02),
        (DENSE, {"page_size": 4}, 0.02),
        (DENSE, {"kv_cache_dtype": "fp8_e4m3"}, 0.05),
        (DENSE | FP8, {}, 0.1),
    ],
    ids=["bias", "pages", "fp8 cache", "fp8 weights"],
)
def test_dense_model(config, settings, tolerance):
    model, session = start(config, **settings)
    assert served(session) == {ATTENTION, *PROJECTIONS}, notes(session)
    if "kv_cache_dtype" in settings:
        for layer in model.runner.model.model.layers:
            stored = torch.tensor(0.25, dtype=torch.float32)
            vars(layer.self_attn.attn).update(k_scale=stored, k_scale_float=0.25, v_scale=0.125, v_scale_float=0.125)
    errors = assert_as_sglang(model, tolerance)
    assert not errors[0].any()  # The prefill is SGLang's.
    assert_checked(session, "attention", "projection")
    assert session.check.tallies["projection"].calls == 4 * 2  # Of two layers.


@pytest.mark.parametrize(
    ("config", "tolerance"),
    [(QWEN | FEW_EXPERTS, 0.02), (NORMED_MINIMAX | {"num_local_experts": 4}, 0.02), (MINIMAX | FP8 | FEW_EXPERTS, 0.1)],
    ids=["qwen", "minimax", "fp8 without norms"],
)
def test_moe_model(config, tolerance):
    model, session = start(config, f"moe,{BOTH}")
    assert {ATTENTION, BLOCK, *PROJECTIONS} < served(session), notes(session)
    assert_as_sglang(model, tolerance)
    assert_checked(session, "attention", "projection", "normed layer", "routing", "alignment")
    assert session.check.tallies["normed layer"].calls == 2


def test_attention_alone_takes_sglang_s_projections():
    model, session = start(QWEN | FEW_EXPERTS, "attention")
    assert served(session) == {ATTENTION}
    assert_as_sglang(model)
    assert_checked(session, "attention")


def test_a_graph_s_padding_and_its_early_read_of_the_requests():
    """Padded rows have the request 0 and the slot 0. After the first hooks, the scheduler may reuse every request."""
    model, session = start(DENSE)
    session.check = None
    forward = model.runner.model.forward

    def padded(tokens, positions, batch, **options):
        if batch.forward_mode.is_decode():
            batch.req_pool_indices[1], batch.out_cache_loc[1], batch.seq_lens[1] = 0, 0, 1
            for hook in model.runner.capture_head_hooks:
                hook(None, batch)
            model.runner.req_to_token_pool.req_to_token.zero_()
        return forward(tokens, positions, batch, **options)

    whole = logits_of(model, [True])
    model.runner.model.forward = padded
    assert torch.equal(logits_of(model, [True])[:, ::2], whole[:, ::2])
    assert not any(buffer[0].any() for buffer in model.runner.token_to_kv_pool.get_kv_buffer(1))


def test_captured_hidden_states_are_sglang_s():
    model, _ = start(DENSE)
    body, captured = model.runner.model.model, []
    body.layers_to_capture = [0, 1]
    body.register_forward_hook(lambda _body, _given, result: captured.append(torch.cat(result[1])) or result[0])
    logits_of(model, [True])
    logits_of(model, [False])
    assert 0 < (captured[1] - captured[3]).norm() < 0.01 * captured[3].norm()


def fuse_sum_with_norm():
    """Stands in for FlashInfer's kernel, and gives a list of its calls."""
    calls = []

    def fused(input_tensor, residual, weight, eps, **_options):
        calls.append(len(residual))
        summed = residual.float() + get_parallel().tp_group.all_reduce(input_tensor)
        return torch.rms_norm(summed, weight.shape, weight.float(), eps).to(weight.dtype), summed.to(weight.dtype)

    flashinfer_comm_fusion.flashinfer_allreduce_residual_rmsnorm = fused
    flashinfer_comm_fusion.pre_initialize_workspaces = lambda **_sizes: None
    add_norm._is_flashinfer_available, add_norm.is_flashinfer_allreduce_unavailable = True, lambda: False
    return calls


@pytest.mark.pretended
@pytest.mark.parametrize(
    ("config", "is_fused", "calls"),
    [
        (DENSE | {"attention_bias": True}, False, {"projection": 8}),
        (DENSE, True, {"projection": 8}),
        (NORMED_MINIMAX | FEW_EXPERTS, False, {"projection": 4, "normed layer": 2}),
        (QWEN | FEW_EXPERTS, True, {"projection": 4, "experts": 2}),
    ],
    ids=["dense", "dense, fused sum", "minimax", "moe, fused sum"],
)
def test_two_ranks(config, is_fused, calls, tmp_path):
    def run(rank):
        fused_calls = fuse_sum_with_norm()
        sums = {"flashinfer_allreduce_fusion_backend": "trtllm"} if is_fused else {}
        sums |= {"disable_custom_all_reduce": True, "enforce_disable_flashinfer_allreduce_fusion": not is_fused}
        model, session = start(config, f"moe,{BOTH}", rank=rank, store=tmp_path / "store", tp_size=2, **sums)
        assert_as_sglang(model)
        assert (len(PROMPTS) in fused_calls) == is_fused
        assert ("span the heads" in notes(session)) == ("use_qk_norm" in config)
        assert not any(tally.different for tally in session.check.tallies.values()), session.check.describe()
        assert {work: session.check.tallies[work].calls for work in calls} == calls

    other = multiprocessing.get_context("fork").Process(target=run, args=(1,), daemon=True)
    other.start()
    run(0)
    other.join()
    assert other.exitcode == 0


@pytest.mark.parametrize(
    ("config", "kernels", "settings", "cause"),
    [
        (GLM, BOTH, {}, "does not know the layers of Glm4MoeForCausalLM"),
        (DENSE | {"head_dim": 32}, BOTH, {}, "a head has 32 columns"),
        (DENSE, BOTH, {"kv_cache_dtype": "fp8_e5m2"}, "the cache is torch.float8_e5m2"),
        (DENSE, "linear", {}, "only in layers whose attention tilecast serves"),
    ],
    ids=["model", "head", "cache", "alone"],
)
def test_the_log_says_why_a_layer_stays_with_sglang(config, kernels, settings, cause):
    _, session = start(config, kernels, **settings)
    assert not served(session)
    assert cause in notes(session)
