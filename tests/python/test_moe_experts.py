"""moe_experts against float64."""

import pytest
import torch

import tilecast
from moe_oracle import DTYPES, assert_as_exact_as_an_engine, random_weights

SMALL = {"experts": 5, "topk": 2, "width": 160, "intermediate": 96}
ACTIVATIONS = [
    {"activation": "silu", "limit": 0.5},
    {"activation": "gelu", "dtype": "f16"},
    {"activation": "gelu_tanh", "dtype": "f16", "weight_on_input": True, "expert_bias": True},
    {"activation": "swigluoai", "limit": 1.0, "expert_bias": True},
    {"activation": "swigluoai_uninterleave", "limit": 1.0, "alpha": 1.5, "beta": 0.5, "weight_format": "fp8_block"},
    {"activation": "swiglustep", "limit": 0.5},
    {"activation": "situ", "beta": 2.0, "linear_beta": 1.5},
    {"activation": "relu2_no_mul", "weight_format": "fp8_channel"},
]


def random_call(constants, tokens, device):
    torch.manual_seed(tokens)
    hidden = torch.randn(tokens, constants["width"], device=device).to(DTYPES[constants.get("dtype", "bf16")])
    ids = torch.rand(tokens, constants["experts"], device=device).topk(constants["topk"]).indices.int()
    return hidden, ids, torch.rand(ids.shape, device=device)


@pytest.mark.parametrize("options", ACTIVATIONS, ids=lambda options: options["activation"])
def test_activations(device, options):
    constants = SMALL | options
    call = random_call(constants, 3, device)
    tensors = random_weights(constants, device)
    output = tilecast.kernel("moe_experts", **constants)(*call, **tensors)
    assert_as_exact_as_an_engine(output, *call, tensors, constants)
