"""The experts with 4-bit weights. The simulator takes a few variants of each format, and a GPU all of them."""

import pytest
import torch
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

import tilecast
from moe_oracle import DTYPES, assert_as_exact_as_an_engine, four_bit_values, random_weights
from test_moe_experts import pinned, random_call, spoil
from test_moe_layer import assert_normed_first, random_front, random_layer

OAI = {"weight_format": "mxfp4", "activation": "swigluoai", "expert_bias": True}
# Their rows of scales have 23 and 3 bytes, or 10 and 2, and so start anywhere in a word.
SMALL = {
    "mxfp4": OAI | {"experts": 5, "topk": 2, "width": 736, "intermediate": 96},
    "int4": {"experts": 5, "topk": 2, "width": 640, "intermediate": 128, "weight_format": "int4", "group_size": 128}
    | {"dtype": "f16", "limit": 1.0, "weight_on_input": True},
}
GPT_OSS = OAI | {"experts": 128, "topk": 4, "scoring": "softmax", "width": 2880, "intermediate": 736}
DEEPSEEK = {"experts": 256, "topk": 6, "scoring": "sqrt_softplus", "width": 4096, "intermediate": 512, "hash": True}
DEEPSEEK |= {"weight_format": "mxfp4", "limit": 1.0}
KIMI = {"experts": 384, "topk": 8, "scoring": "sigmoid", "has_bias": True, "width": 7168, "intermediate": 256}
KIMI |= {"weight_format": "int4"}
SORTED = [f"sorted_{block}" for block in (8, 16, 32, 64, 128)]


def on_gpu(*values):
    return pytest.param(*values, marks=pytest.mark.gpu)


def one_weight_a_row(weight_format, scales, columns):
    """Gives a matrix with a row for each code with each scale. The rest of a row is zeros with other scales."""
    rows = torch.arange(16 * len(scales), device=scales.device)
    places = rows * 37 % columns
    codes = torch.full((len(rows), columns), 0 if weight_format == "mxfp4" else 8, device=scales.device)
    codes[rows, places] = rows % 16
    others = torch.randint(1, 128, (len(rows), columns // 32), device=scales.device).to(scales.dtype)
    others[rows, places // 32] = scales.repeat_interleave(16)
    pairs = (codes[:, ::2] + 16 * codes[:, 1::2]).to(torch.uint8)
    return pairs if weight_format == "mxfp4" else pairs.view(torch.int32), others


def all_scales(weight_format, dtype, device):
    """Of the 65536 that `int4` has, the simulator takes every exponent, with both signs and scattered fractions."""
    if weight_format == "mxfp4":
        return torch.arange(256, device=device).to(torch.uint8)
    bits = torch.arange(1 << 16, device=device) if device == "cuda" else torch.arange(256) * 0x8081 % (1 << 16)
    return bits.to(torch.uint16).view(dtype)


@pytest.mark.parametrize(
    ("weight_format", "dtype", "variant"),
    [
        *((name, "bf16", variant) for name in SMALL for variant in ("direct", "reference")),
        *(on_gpu(name, "bf16", variant) for name in SMALL for variant in ("sorted_8", "sorted_128")),
        *(on_gpu(name, "f16", variant) for name in SMALL for variant in ("direct", "sorted_32", "reference")),
    ],
)
def test_every_code_with_every_scale(device, weight_format, dtype, variant):
    """The first product gives ones, so each output is the one weight in its row of w2."""
    w2, scales = one_weight_a_row(weight_format, all_scales(weight_format, DTYPES[dtype], device), 96)
    expected = four_bit_values(w2, scales, DTYPES[dtype]).sum(1)
    if weight_format == "mxfp4" and dtype == "bf16":
        theirs = convert_moe_packed_tensors(w2.view(1, -1, 3, 16), scales[None])[0].sum(0)
        assert torch.equal(theirs[: 255 * 16], expected[: 255 * 16])  # It takes the last scale for 2^128, not NaN.
    experts = len(w2) // 4096
    constants = {"experts": experts, "topk": 1, "width": 4096, "intermediate": 96, "expert_bias": True}
    constants |= {"weight_format": weight_format, "dtype": dtype, "activation": "relu2_no_mul"}
    tensors = random_weights(constants, device)
    tensors |= {"w2": w2.unflatten(0, (experts, -1)), "w2_scales": scales.unflatten(0, (experts, -1))}
    tensors["w13_bias"].fill_(1)
    tensors["w2_bias"].zero_()
    kernel, hidden = pinned(variant, constants), expected.new_zeros(1, 4096)
    ids = torch.arange(experts, dtype=torch.int32, device=device).view(-1, 1, 1)
    output = torch.cat([kernel(hidden, each, torch.ones(1, 1, device=device), **tensors)[0] for each in ids])
    torch.testing.assert_close(output, expected, rtol=0, atol=0, equal_nan=True)


ON_SIMULATOR = [("mxfp4", "direct"), ("mxfp4", "sorted_16"), ("int4", "sorted_64")]


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        (name, variant) if (name, variant) in ON_SIMULATOR else on_gpu(name, variant)
        for name in SMALL
        for variant in ("direct", *SORTED, "reference")
    ],
)
def test_variants_with_bad_rows_ids_and_scales(device, name, variant):
    """An expert that no token chose has scales of NaN, which lie right behind those of one that is chosen."""
    constants = SMALL[name]
    hidden, ids, weights = random_call(constants, 2 if variant == "direct" else 11, device)
    ids[ids == 1] = 0
    spoil(hidden, ids, weights, constants["experts"])
    tensors = random_weights(constants, device)
    for scales in (tensors["w13_scales"], tensors["w2_scales"]):
        scales[1] = 255 if name == "mxfp4" else torch.nan
    if name == "mxfp4":
        tensors["w2_scales"][:, ::37, 1] = 129
    output = pinned(variant, constants)(hidden, ids, weights, **tensors)
    assert_as_exact_as_an_engine(output, hidden, ids, weights, tensors, constants)


def check_layer(layer, constants, router, tensors, tokens, device):
    hidden = torch.randn(tokens, constants["width"], device=device).bfloat16()
    routing = {name: value for name, value in router.items() if name != "gate"}
    if constants.get("hash"):
        table = torch.rand(50, constants["experts"], device=device).topk(constants["topk"]).indices.int()
        routing |= {"table": table, "token_ids": torch.randint(50, (tokens,), dtype=torch.int32, device=device)}
    output, ids, weights = layer(hidden, router["gate"], **routing, **tensors, ids=True, weights=True)
    if constants.get("hash"):
        assert torch.equal(ids, table[routing["token_ids"].long()])
    few = slice(None, None, max(tokens // 4, 1))
    assert_as_exact_as_an_engine(output[few], hidden[few], ids[few], weights[few], tensors, constants)


def test_a_hash_layer(device):
    constants = DEEPSEEK | {"experts": 12, "topk": 3, "width": 288, "intermediate": 64}
    check_layer(pinned("direct_2", constants, "moe_layer"), constants, *random_layer(constants, device), 2, device)


@pytest.mark.gpu
@pytest.mark.parametrize("constants", [GPT_OSS, DEEPSEEK, KIMI], ids=["gpt_oss", "deepseek", "kimi"])
def test_real_layers(device, constants):
    router, tensors = random_layer(constants, device)
    for tokens in (1, 2, 4, 9, 200, 500, 1100, 5000):
        check_layer(tilecast.kernel("moe_layer", **constants), constants, router, tensors, tokens, device)


@pytest.mark.gpu
def test_the_norm_before_the_layer(device):
    router, tensors = random_layer(GPT_OSS, device)
    for tokens in (1, 3, 7, 200):
        assert_normed_first(GPT_OSS, *random_front(tokens, GPT_OSS["width"], device), router, tensors)


@pytest.mark.gpu
def test_batch_invariance(device):
    router, tensors = random_layer(GPT_OSS, device)
    layer = tilecast.kernel("moe_layer", **GPT_OSS, batch_invariant=True)
    hidden = torch.randn(3000, GPT_OSS["width"], device=device).bfloat16()
    whole = layer(hidden, **router, **tensors)
    for tokens in (1, 7, 100, 400, 1100):
        assert torch.equal(layer(hidden[-tokens:], **router, **tensors), whole[-tokens:])
