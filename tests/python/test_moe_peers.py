"""Alignment against vLLM's and SGLang's own and as the input of their fused-MoE kernels, and SGLang's gate.

These need a GPU, and the peers that `python -m bench fetch` downloads.
"""

import importlib

import pytest
import torch

from tilecast.moe import sglang, vllm

pytestmark = pytest.mark.gpu
EXPERTS, TOPK, BLOCK, WIDTH = 256, 8, 16, 64
CONFIG = {"BLOCK_SIZE_M": BLOCK, "BLOCK_SIZE_N": WIDTH, "BLOCK_SIZE_K": WIDTH, "GROUP_SIZE_M": 1}
UNQUANTISED = (False,) * 5


@pytest.fixture
def peers(request, monkeypatch):
    monkeypatch.syspath_prepend(request.config.rootpath)
    modules = {name: importlib.import_module(f"bench.peers.{name}") for name in ("sglang", "vllm")}
    if not all(module.RELEASE.kit.exists() for module in modules.values()):
        pytest.skip("the peers are not fetched")
    return modules


def make_ids(tokens):
    torch.manual_seed(tokens)
    ids = torch.rand(tokens, EXPERTS, device="cuda").topk(TOPK).indices.int()
    return ids.masked_fill(torch.rand(ids.shape, device="cuda") < 0.1, -1)


def assert_same_but_for_order(ours, theirs, ids):
    used = int(theirs[2])
    labels = theirs[1][: used // BLOCK]
    assert ours[0].shape == theirs[0].shape
    assert int(ours[2]) == used
    assert torch.equal(ours[1][: used // BLOCK], labels)
    # Sorting by (label, index) puts each expert's ids in rising order, and its padding last.
    keys = labels.long().repeat_interleave(BLOCK) * (ids.numel() + 1) + theirs[0][:used]
    assert torch.equal(ours[0][:used], theirs[0][:used][keys.argsort()])


def assert_same_products(multiply, ours, theirs, ids):
    hidden = torch.randn(len(ids), WIDTH, device="cuda", dtype=torch.bfloat16)
    experts = torch.randn(EXPERTS, WIDTH, WIDTH, device="cuda", dtype=torch.bfloat16)
    weights = torch.rand(ids.shape, device="cuda")
    products = [hidden.new_zeros(len(ids), TOPK, WIDTH) for _ in range(2)]
    for product, alignment in zip(products, (ours, theirs), strict=True):
        multiply(hidden, experts, product, weights, alignment)
    assert torch.equal(*products)
    expected = torch.einsum("tk,tsnk,ts->tsn", hidden.float(), experts[ids].float(), weights * (ids >= 0))
    torch.testing.assert_close(products[0].float(), expected, rtol=2e-2, atol=2e-2)


@pytest.mark.parametrize("tokens", [1, 7, 100, 1000, 5000])
def test_sglang(peers, tokens):
    import triton.language as tl

    ids, load = make_ids(tokens), peers["sglang"].RELEASE.load
    runner = load("srt.layers.moe.moe_runner.triton_utils.moe_align_block_size")
    ours, theirs = sglang.runner_align_block_size(ids, BLOCK, EXPERTS), runner.moe_align_block_size(ids, BLOCK, EXPERTS)
    assert_same_but_for_order(ours, theirs, ids)

    def multiply(hidden, experts, product, weights, alignment):
        operands = (hidden, experts, None, product, None, None, None, weights, ids, *alignment)
        invoke = load("kernels.ops.moe.fused_moe_triton_kernels").invoke_fused_moe_kernel
        invoke(*operands, True, TOPK, CONFIG, tl.bfloat16, *UNQUANTISED)

    assert_same_products(multiply, ours, theirs, ids)


@pytest.mark.parametrize(("scoring", "groups"), [("sqrtsoftplus", 1), ("sigmoid", 8), ("softmax", 8)])
def test_the_options_of_sglangs_gate(peers, monkeypatch, scoring, groups):
    gate = peers["sglang"].RELEASE.load("kernels.ops.moe.moe_fused_gate")
    monkeypatch.setattr(gate.moe_route_warp, "covered", lambda *_: False)
    torch.manual_seed(0)
    logits, (bias, image_bias) = torch.randn(60, EXPERTS, device="cuda"), torch.randn(2, EXPERTS, device="cuda") / 10
    arguments = (logits, bias, TOPK + 1, scoring, 1, True, 2.5, False, 0.0, groups, (groups + 1) // 2)
    options = {"bias_alt": image_bias, "input_ids": torch.randint(3, (60,), device="cuda"), "bias_alt_token_id": 1}
    options["dp_real_rows"] = torch.tensor([20, 0, 7], device="cuda")
    packed = torch.empty(2, 60, TOPK + 1, dtype=torch.int32, device="cuda")
    ours = sglang.moe_fused_gate(*arguments, packed_out=packed[0], **options)
    theirs = gate.moe_fused_gate(*arguments, packed_out=packed[1], **options)
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=0)
    assert (packed[0] - packed[1]).abs().max() <= 1


@pytest.mark.parametrize("tokens", [1, 7, 100, 1000, 5000])
@pytest.mark.parametrize("mapped", [False, True])
def test_vllm(peers, tokens, mapped):
    import triton.language as tl

    ids = make_ids(tokens)
    expert_map = (torch.randperm(EXPERTS, device="cuda").int() - EXPERTS // 2).clamp(min=-1) if mapped else None
    ours = vllm.moe_align_block_size(ids, BLOCK, EXPERTS, expert_map, ignore_invalid_experts=mapped)
    theirs = [torch.empty_like(tensor) for tensor in ours]
    operators = peers["vllm"].operators("moe_align_sum_kernels")
    operators.moe_align_block_size(ids, EXPERTS, BLOCK, *theirs, expert_map, None)
    assert_same_but_for_order(ours, theirs, ids)

    def multiply(hidden, experts, product, weights, alignment):
        operands = (hidden, experts, product, None, None, weights, *alignment)
        invoke = peers["vllm"].RELEASE.load("model_executor.layers.fused_moe.fused_moe").invoke_fused_moe_triton_kernel
        invoke(*operands, True, TOPK, CONFIG, tl.bfloat16, *UNQUANTISED)

    assert_same_products(multiply, ours, theirs, torch.where(ids >= 0, expert_map[ids], -1) if mapped else ids)
