"""The functions with vLLM's and SGLang's signatures, against plain PyTorch."""

import pytest
import torch

import tilecast
from tilecast.moe import sglang, vllm

EXPERTS, TOKENS = 16, 9


@pytest.fixture
def logits(device):
    torch.manual_seed(1)
    return torch.randn(TOKENS, EXPERTS, device=device)


@pytest.fixture
def bias(logits):
    return torch.randn_like(logits[0]) / 5


@pytest.fixture
def ids(device):
    torch.manual_seed(2)
    return torch.randint(-1, EXPERTS, (TOKENS * 5, 3), dtype=torch.int32, device=device)


def best(scores, keys, topk, scale=1.0):
    ids = keys.topk(topk).indices
    weights = scores.gather(1, ids)
    return weights / weights.sum(1, keepdim=True) * scale, ids


def assert_routes(found, expected):
    assert found[1].tolist() == expected[1].tolist()
    torch.testing.assert_close(found[0], expected[0], rtol=2e-5, atol=0)


def assert_aligned(found, ids, block, buckets, label=lambda bucket: bucket):
    flat, order, labels = ids.flatten().tolist(), [], []
    for bucket in buckets:
        members = [index for index, value in enumerate(flat) if value == bucket]
        order += members + [len(flat)] * (-len(members) % block)
        labels += [label(bucket)] * -(-len(members) // block)
    sorted_ids, expert_ids, padded_count = (tensor.tolist() for tensor in found)
    assert padded_count == [len(order)]
    assert sorted_ids == order + [len(flat)] * (len(sorted_ids) - len(order))
    assert expert_ids == labels + [-1] * (len(expert_ids) - len(labels))


@pytest.mark.parametrize("indices_type", [None, torch.int64, torch.uint32])
def test_vllm_fused_topk(logits, indices_type):
    weights, ids, sources = vllm.fused_topk(logits, logits, 3, True, indices_type)
    assert ids.dtype == (indices_type or torch.int32)
    assert_routes((weights, ids), best(logits.softmax(1), logits, 3))
    assert sources.tolist() == [[slot * TOKENS + row for slot in range(3)] for row in range(TOKENS)]


def test_vllm_takes_no_tokens_and_transposed_logits(logits):
    assert [tensor.shape for tensor in vllm.fused_topk(logits[:0], logits[:0], 3, True)] == [(0, 3)] * 3
    transposed = logits.t().contiguous().t()
    assert_routes(vllm.fused_topk(logits, transposed, 3, True), best(logits.softmax(1), logits, 3))


def test_vllm_bias_and_padding(logits, bias):
    padding = torch.arange(TOKENS, device=logits.device) % 4 == 1
    found = vllm.fused_topk_bias(logits, logits, "sigmoid", bias, 3, True, routed_scaling_factor=2, is_padding=padding)
    weights, ids = best(logits.sigmoid(), logits.sigmoid() + bias, 3, 2)
    assert_routes(found, (weights.masked_fill(padding[:, None], 0), ids.masked_fill(padding[:, None], -1)))


def test_vllm_hash(logits, bias):
    table = torch.rand(20, EXPERTS, device=logits.device).topk(3).indices.int()
    tokens = torch.randint(20, (TOKENS,), device=logits.device)
    found = vllm.fused_topk_bias(logits, logits, "sqrtsoftplus", bias, 3, False, None, tokens, table)
    assert_routes(found, (torch.nn.functional.softplus(logits).sqrt().gather(1, table[tokens].long()), table[tokens]))


@pytest.mark.parametrize("hashed", [False, True])
def test_vllm_image_tokens(logits, bias, hashed):
    tokens, scores = torch.arange(TOKENS, device=logits.device), logits.sigmoid()
    table = torch.rand(TOKENS, EXPERTS, device=logits.device).topk(3).indices.int() if hashed else None
    found = vllm.fused_topk_bias(logits, logits, "sigmoid", bias, 3, False, None, tokens, table, 1.0, -bias, 2)
    ids = table.long() if hashed else (scores + bias).topk(3).indices
    ids[2:7] = (scores - bias).topk(3).indices[2:7]
    assert_routes(found, (scores.gather(1, ids), ids))


def test_both_engines_route_in_groups(logits, bias):
    keys = (logits.sigmoid() + bias).view(TOKENS, 4, 4)
    worst = keys.topk(2).values.sum(2).topk(2, largest=False).indices
    keys = keys.scatter(1, worst[:, :, None].expand(-1, -1, 4), -torch.inf).flatten(1)
    expected = best(logits.sigmoid(), keys, 3, 2.5)
    assert_routes(vllm.grouped_topk(logits, logits, 3, True, 4, 2, "sigmoid", 2.5, bias), expected)
    gate = sglang.moe_fused_gate(logits, bias, 3, "sigmoid", 0, True, 2.5, True, 0.0, 4, 2, renormalize_epsilon=1e-20)
    assert_routes(gate, expected)


def test_groups_of_one_expert_are_no_groups(logits, bias):
    expected = best(logits.sigmoid(), logits.sigmoid() + bias, 3)
    assert_routes(vllm.grouped_topk(logits, logits, 3, True, EXPERTS, 2, "sigmoid", 1.0, bias), expected)
    gate = sglang.moe_fused_gate(logits, bias, 3, "softmax", num_expert_group=EXPERTS, topk_group=2)
    assert_routes(gate, best((logits + bias).softmax(1), logits + bias, 3))


@pytest.mark.parametrize(("applied", "scale", "shared"), [(True, 4.0, 1.0), (False, 1.0, 0.25)])
def test_sglang_shared_experts_and_padding(logits, bias, applied, scale, shared):
    valid = torch.tensor(6, dtype=torch.int32, device=logits.device)
    weights, ids = sglang.moe_fused_gate(logits, bias, 4, "sigmoid", 1, True, 4.0, applied, num_token_non_padded=valid)
    assert_routes((weights[:6, :3], ids[:6, :3]), best(logits[:6].sigmoid(), logits[:6].sigmoid() + bias, 3, scale))
    assert (weights[:6, 3].tolist(), ids[:6, 3].tolist()) == ([shared] * 6, [EXPERTS] * 6)
    assert (weights[6:] == 0).all()
    assert (ids[6:] == -1).all()


def test_sglang_softmax_caps_and_biases_the_logits(logits, bias):
    capped = (logits / 3).tanh() * 3 + bias
    found = sglang.moe_fused_gate(logits, bias, 3, "softmax", moe_softcapping=3.0)
    assert_routes(found, best(capped.softmax(1), capped, 3))
    assert_routes(sglang.fused_topk(logits, logits, 3, True, bias), best(logits.softmax(1), logits, 3))


def test_sglang_softmax_in_groups_with_image_tokens(logits, bias):
    tokens = torch.arange(TOKENS, device=logits.device) % 2
    images = {"bias_alt": -bias, "input_ids": tokens, "bias_alt_token_id": 1}
    found = sglang.moe_fused_gate(logits, bias, 3, "softmax", 0, False, num_expert_group=4, topk_group=2, **images)
    biased = logits + bias * (1 - 2 * tokens[:, None])
    keys = biased.view(TOKENS, 4, 4)
    worst = keys.topk(2).values.sum(2).topk(2, largest=False).indices
    ids = keys.scatter(1, worst[:, :, None].expand(-1, -1, 4), -torch.inf).flatten(1).topk(3).indices
    assert_routes(found, (biased.softmax(1).gather(1, ids), ids))


@pytest.mark.parametrize("traced", [False, True])
def test_sglang_image_tokens_ranks_and_packing(logits, bias, traced):
    tokens, real = torch.arange(TOKENS, device=logits.device) % 3, torch.tensor([3, 0, 2], device=logits.device)
    packed = torch.empty(TOKENS, 3, dtype=torch.int32, device=logits.device)
    images = {"bias_alt": -bias.bfloat16(), "input_ids": tokens, "bias_alt_token_id": 1}
    gate = (
        torch.compile(sglang.moe_fused_gate, fullgraph=True, backend="aot_eager") if traced else sglang.moe_fused_gate
    )
    found = gate(logits, bias, 3, dp_real_rows=real, packed_out=packed, **images)
    keys = logits.sigmoid() + torch.where(tokens[:, None] == 1, images["bias_alt"], bias)
    weights, ids = best(logits.sigmoid(), keys, 3)
    weights[[3, 4, 5, 8]], ids[[3, 4, 5, 8]] = 0, -1
    assert_routes(found, (weights, ids))
    assert torch.equal(packed >> 16, found[1])
    assert torch.equal(packed.short().view(torch.bfloat16), found[0].bfloat16())


@pytest.mark.parametrize("spare_labels", [0, -1, 3])
@pytest.mark.parametrize("ignore_invalid", [False, True])
def test_sglang_align_into_buffers(ids, spare_labels, ignore_invalid):
    capacity = ids.numel() + (EXPERTS + 1) * 7
    out = ids.new_full((capacity,), 7777), ids.new_full((-(-capacity // 8) + spare_labels,), 7777), ids.new_empty(1)
    sglang.moe_align_block_size(ids, EXPERTS + 1, 8, *out, ids.new_empty(EXPERTS + 2), True, ignore_invalid)
    assert_aligned(out, ids, 8, range(0 if ignore_invalid else -1, EXPERTS))


def test_sglang_runner_takes_flat_ids(ids):
    found = sglang.runner_align_block_size(ids.flatten(), 8, EXPERTS)
    assert len(found[0]) == 256
    assert_aligned(found, ids, 8, range(-1, EXPERTS))


def test_sglang_runner_counts_the_inactive_blocks(ids):
    sorted_ids, expert_ids, counts = sglang.runner_align_block_size(ids, 4, EXPERTS, return_inactive_prefix_count=True)
    assert_aligned((sorted_ids, expert_ids, counts[:1]), ids, 4, range(-1, EXPERTS))
    assert counts.dtype == torch.int32
    assert counts[1] == (expert_ids >= 0).nonzero()[0] > 1


def test_vllm_align_with_a_map(ids):
    local = [expert // 2 if expert % 2 else -1 for expert in range(EXPERTS)]
    expert_map = ids.new_tensor(local)
    relabelled = vllm.moe_align_block_size(ids, 8, EXPERTS, expert_map, pad_sorted_ids=True)
    assert len(relabelled[0]) == 248
    assert_aligned(relabelled, ids, 8, range(EXPERTS), local.__getitem__)

    *filtered, rows = vllm.moe_align_block_size(ids, 8, EXPERTS, expert_map, False, True, True)
    mapped = torch.where(ids >= 0, expert_map[ids], -1)
    assert_aligned(filtered, mapped, 8, range(EXPERTS))
    assert rows.flatten().tolist() == [index if id >= 0 else -1 for index, id in enumerate(mapped.flatten().tolist())]


def test_wrong_calls_say_why(logits, bias, ids):
    with pytest.raises(tilecast.ArgumentError, match="did you mean 'sigmoid'"):
        vllm.fused_topk(logits, logits, 2, True, scoring_func="sigmod")
    with pytest.raises(tilecast.ArgumentError, match="2 rows of hidden states have 9"):
        sglang.fused_topk(logits[:2], logits, 2, True)
    with pytest.raises(tilecast.BuildError, match="only 16 experts can be chosen"):
        vllm.fused_topk(logits, logits, 17, True)
    with pytest.raises(tilecast.ArgumentError, match="packed"):
        sglang.moe_fused_gate(logits, bias, 3, packed_out=ids)
    with pytest.raises(tilecast.ArgumentError, match="9 rows do not form 2 equal parts"):
        sglang.moe_fused_gate(logits, bias, 3, dp_real_rows=ids[0, :2])
    with pytest.raises(tilecast.ArgumentError, match="bias_alt"):
        sglang.moe_fused_gate(logits, bias, 3, input_ids=ids[:TOKENS, 0])
    with pytest.raises(tilecast.ArgumentError, match="input_tokens"):
        vllm.fused_topk_bias(logits, logits, "sigmoid", bias, 3, True, bias_vl=bias, image_sentinel_lo=2)
    with pytest.raises(tilecast.ArgumentError, match="capacity"):
        sglang.moe_align_block_size(ids, EXPERTS + 1, 8, ids.new_empty(160), ids.new_empty(20), ids.new_empty(1), None)


def test_the_wrappers_trace_as_one_graph(logits, bias):
    def layer(logits, bias):
        weights, ids = vllm.fused_topk_bias(logits, logits, "sigmoid", bias, 3, True)
        return weights, ids, *vllm.moe_align_block_size(ids, 8, EXPERTS)

    traced = torch.compile(layer, fullgraph=True, backend="aot_eager")(logits, bias)
    assert all(map(torch.equal, traced, layer(logits, bias)))


@pytest.mark.gpu
def test_a_graph_replays_and_never_builds(logits, bias, monkeypatch, tmp_path):
    def layer():
        weights, ids = sglang.moe_fused_gate(logits, bias, 3)
        return weights, ids, *sglang.runner_align_block_size(ids, 8, EXPERTS)

    layer()
    monkeypatch.setenv("TILECAST_CACHE", str(tmp_path))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = layer()
        with pytest.raises(tilecast.BuildError, match="captur"):
            sglang.moe_fused_gate(logits, bias, 5)
    logits.normal_()
    graph.replay()
    assert all(map(torch.equal, captured, layer()))


@pytest.mark.gpu
@pytest.mark.parametrize("tokens", [1, 8, 32, 128, 1024, 4096, 16384])
@pytest.mark.parametrize(("model", "experts", "has_bias"), [("minimax-m2", 256, True), ("mixtral", 8, False)])
def test_a_thousand_runs_give_the_same_bits(model, experts, has_bias, tokens):
    bundle = tilecast.build(model, targets=["sm_90a" if torch.cuda.get_device_capability() == (9, 0) else "sm_80"])
    logits = torch.randn(tokens, experts, device="cuda")
    bias = torch.randn(experts, device="cuda") / 10 if has_bias else None

    def bits():
        weights, ids = bundle.route(logits, bias)
        results = weights, ids, *bundle.align(ids, block=64), *bundle.route_align(logits, bias, block=64)
        return torch.cat([tensor.view(torch.int32).flatten() for tensor in results])

    first = bits()
    assert torch.equal(*first.chunk(2))
    assert sum((bits() != first).sum() for _ in range(1000)) == 0
