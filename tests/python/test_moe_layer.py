"""moe_layer against float64, and against moe_route on the same logits."""

import pytest
import torch

import tilecast
from moe_oracle import DTYPES, assert_as_exact_as_an_engine, random_weights

ROUTER = {"experts": 19, "topk": 2, "scoring": "sigmoid", "has_bias": True, "shared_experts": 1}
SMALL = ROUTER | {"width": 288, "intermediate": 160, "weight_format": "fp8_block", "gate_dtype": "f32"}
MINIMAX = {"experts": 256, "topk": 8, "scoring": "sigmoid", "has_bias": True, "gate_dtype": "f32"}
MINIMAX |= {"width": 3072, "intermediate": 384, "weight_format": "fp8_block"}
QWEN3 = {"experts": 128, "topk": 8, "scoring": "softmax", "width": 2048, "intermediate": 192}


def random_layer(constants, device):
    torch.manual_seed(0)
    gate = torch.randn(constants["experts"], constants["width"], device=device) * constants["width"] ** -0.5
    router = {"gate": gate.to(DTYPES[constants.get("gate_dtype", "bf16")])}
    if constants.get("has_bias"):
        router["bias"] = torch.randn(constants["experts"], device=device) / 100
    return router, random_weights(constants, device)


@pytest.mark.parametrize(
    ("variant", "tokens"), [("few", 1), ("sorted_16", 19), ("sorted_8", 3), ("sorted_128", 6), ("reference", 2)]
)
def test_routing_is_that_of_moe_route(device, variant, tokens):
    """The operands have so few bits that the logits are exact."""
    router, tensors = random_layer(SMALL, device)
    hidden = torch.randint(-8, 9, (tokens, 288), device=device).bfloat16() / 4
    gate, gate_bias = (router["gate"] * 2**12).round() / 2**12, torch.randint(-2, 3, (19,), device=device) / 4
    routing = {"bias": router["bias"], "scale": 2.5, "is_padding": torch.arange(tokens, device=device) == 1}
    expert_map = torch.randperm(20, device=device).int()
    expert_map[::4] = -1
    output, ids, weights = tilecast.kernel("moe_layer", **SMALL)(
        hidden,
        gate,
        **tensors,
        **routing,
        gate_bias=gate_bias,
        expert_map=expert_map,
        ids=True,
        weights=True,
        variant=variant,
    )
    logits = (hidden.double() @ gate.double().T + gate_bias).float()
    routed_weights, routed_ids = tilecast.kernel("moe_route", **ROUTER)(logits, **routing)
    assert torch.equal(ids, routed_ids)
    assert torch.equal(weights, routed_weights)
    assert_as_exact_as_an_engine(output, hidden, ids, weights, tensors, SMALL, expert_map=expert_map)


@pytest.mark.parametrize("tokens", [1, 5])
def test_an_fp32_gate_keeps_all_its_bits(device, tokens):
    router, tensors = random_layer(SMALL, device)
    hidden = torch.randn(tokens, 288, device=device).bfloat16()
    _, ids, weights = tilecast.kernel("moe_layer", **SMALL)(hidden, **router, **tensors, ids=True, weights=True)
    scores = (hidden.double() @ router["gate"].double().T).sigmoid().gather(1, ids[:, :2].long())
    assert (weights[:, :2] - scores / scores.sum(1, keepdim=True)).abs().max() < 2e-7


@pytest.mark.gpu
@pytest.mark.parametrize("constants", [MINIMAX, QWEN3], ids=["minimax", "qwen3"])
def test_real_layers_repeat_their_bits_beside_other_work(device, constants):
    router, tensors = random_layer(constants, device)
    layer = tilecast.kernel("moe_layer", **constants)
    other_stream, other_work = torch.cuda.Stream(), torch.randn(2048, 2048, device=device).bfloat16()
    for tokens in (1, 2, 8, 100, 1500):
        hidden = torch.randn(tokens, constants["width"], device=device).bfloat16()
        first, ids, weights = layer(hidden, **router, **tensors, ids=True, weights=True)
        assert_as_exact_as_an_engine(first, hidden, ids, weights, tensors, constants)
        # The runs share a workspace, so one that read it too early would see the other input's values.
        flipped, differences = hidden.flip(0, 1), torch.zeros((), device=device)
        workspace = torch.empty(layer.workspace_bound(tokens=tokens), dtype=torch.uint8, device=device)
        for run in range(1000):
            if run % 4 == 0:
                with torch.cuda.stream(other_stream):
                    other_work @ other_work
            if run % 10 == 0:
                layer(flipped, **router, **tensors, workspace=workspace)
            differences += (layer(hidden, **router, **tensors, workspace=workspace) != first).any()
        assert differences == 0


@pytest.mark.gpu
@pytest.mark.parametrize("constants", [MINIMAX, QWEN3], ids=["minimax", "qwen3"])
def test_batch_invariance(device, constants):
    router, tensors = random_layer(constants, device)
    layer = tilecast.kernel("moe_layer", **constants, batch_invariant=True)
    hidden = torch.randn(5000, constants["width"], device=device).bfloat16()
    whole = layer(hidden, **router, **tensors)
    for tokens in (1, 2, 7, 33, 200, 500, 1100):
        assert torch.equal(layer(hidden[-tokens:], **router, **tensors), whole[-tokens:])
