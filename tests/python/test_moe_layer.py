"""moe_layer against float64, and against moe_route on the same logits."""

import functools

import pytest
import torch

import tilecast
from moe_oracle import DTYPES, assert_as_exact_as_an_engine, random_weights

ROUTER = {"experts": 19, "topk": 2, "scoring": "sigmoid", "has_bias": True, "shared_experts": 1}
SMALL = ROUTER | {"width": 288, "intermediate": 160, "weight_format": "fp8_block", "gate_dtype": "f32"}
MINIMAX = {"experts": 256, "topk": 8, "scoring": "sigmoid", "has_bias": True, "gate_dtype": "f32"}
MINIMAX |= {"width": 3072, "intermediate": 384, "weight_format": "fp8_block"}
QWEN3 = {"experts": 128, "topk": 8, "scoring": "softmax", "width": 2048, "intermediate": 192}
WIDE = ROUTER | {"width": 8448, "intermediate": 64}
NORM = {"norm": True, "norm_epsilon": 0.01}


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


def random_front(tokens, width, device):
    """The rows' sizes differ, so that each has its own factor, and the epsilon counts in the first."""
    sizes = 2.0 ** (torch.arange(tokens, device=device)[:, None] % 7 - 3)
    x, residual = (torch.randn(2, tokens, width, device=device) * sizes).bfloat16()
    return x, {"residual": residual, "norm_weight": (1 + torch.randn(width, device=device) / 4).bfloat16()}


def assert_normed_first(constants, x, front, router, tensors, **options):
    layer = tilecast.kernel("moe_layer", **constants, **NORM)
    output, ids, weights, summed = layer(x, **router, **tensors, **front, ids=True, weights=True, **options)
    total = x.float() + front.get("residual", 0)
    assert torch.equal(summed, total.bfloat16())
    factors = (total.double().square().mean(1, keepdim=True) + NORM["norm_epsilon"]).rsqrt()
    hidden = (total * factors * front["norm_weight"]).bfloat16()
    logits = hidden.double() @ router["gate"].double().T
    scores = logits.sigmoid() if constants["scoring"] == "sigmoid" else logits.softmax(1)
    ranked, topk = scores + router.get("bias", 0), constants["topk"]
    chosen = ids[:, :topk].long()
    assert (ranked.gather(1, chosen) >= ranked.topk(topk).values[:, -1:] - 1e-4).all()
    scores = scores.gather(1, chosen)
    assert (weights[:, :topk] - scores / scores.sum(1, keepdim=True)).abs().max() < 3e-4
    assert_as_exact_as_an_engine(output, hidden, ids, weights, tensors, constants)


@pytest.mark.parametrize(
    ("constants", "batches"),
    [
        (SMALL, (1, 2, 3, 7, 19)),
        *(pytest.param(each, (1, 2, 4, 5, 8, 9, 200, 3000), marks=pytest.mark.gpu) for each in (MINIMAX, QWEN3, WIDE)),
    ],
    ids=["small", "minimax", "qwen3", "wide"],
)
def test_the_residual_add_and_the_norm(device, constants, batches):
    router, tensors = random_layer(constants, device)
    for tokens in batches:
        assert_normed_first(constants, *random_front(tokens, constants["width"], device), router, tensors)
    x, front = random_front(2, constants["width"], device)
    assert_normed_first(constants, x, front, router, tensors, variant="reference")
    del front["residual"]
    assert_normed_first(constants, x, front, router, tensors)


def test_what_may_overlap_with_a_norm(device):
    router, tensors = random_layer(SMALL, device)
    x, front = random_front(3, 288, device)
    layer = functools.partial(tilecast.kernel("moe_layer", **SMALL, **NORM), **router, **tensors, **front)
    expected = layer(x)[0]
    with pytest.raises(tilecast.ArgumentError, match="residual_out overlaps an input"):
        layer(x, residual_out=front["residual"])
    with pytest.raises(tilecast.ArgumentError, match="residual_out overlaps output"):
        layer(x, residual_out=expected, output=expected)
    x[1] = torch.nan
    layer(x, output=x)
    assert torch.equal(x[::2], expected[::2])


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
