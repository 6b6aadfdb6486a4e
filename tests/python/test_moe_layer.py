"""moe_layer against float64, and against moe_route on the same logits."""

import torch

import tilecast
from moe_oracle import assert_as_exact_as_an_engine, random_weights

ROUTER = {"experts": 12, "topk": 2, "scoring": "sigmoid", "has_bias": True}
SMALL = ROUTER | {"width": 256, "intermediate": 128, "weight_format": "fp8_block", "gate_dtype": "f32"}


def test_layer(device):
    torch.manual_seed(0)
    hidden = torch.randint(-8, 9, (3, 256), device=device).bfloat16() / 4
    gate = torch.randint(-8, 9, (12, 256), device=device) / 128
    bias = torch.randn(12, device=device) / 10
    tensors = random_weights(SMALL, device)
    layer = tilecast.kernel("moe_layer", **SMALL)
    output, ids, weights = layer(hidden, gate, **tensors, bias=bias, ids=True, weights=True)
    routed_weights, routed_ids = tilecast.kernel("moe_route", **ROUTER)(hidden.float() @ gate.T, bias)
    assert torch.equal(ids, routed_ids)
    assert torch.equal(weights, routed_weights)
    assert_as_exact_as_an_engine(output, hidden, ids, weights, tensors, SMALL)
