"""moe_experts against float64. The simulator takes small layers, and a GPU real ones too."""

import functools
import tempfile
from pathlib import Path

import pytest
import torch
import yaml

import tilecast
from moe_oracle import DTYPES, assert_as_exact_as_an_engine, random_weights

FAMILY = Path(__file__).parents[2] / "templates" / "moe"
SMALL = {"experts": 5, "topk": 2, "width": 160, "intermediate": 96}
ACTIVATIONS = [
    {"activation": "silu", "limit": 0.5},
    {"activation": "gelu", "dtype": "f16"},
    {"activation": "gelu_tanh", "dtype": "f16", "weight_on_input": True, "expert_bias": True},
    {"activation": "swigluoai_uninterleave", "limit": 1.0, "alpha": 1.5, "beta": 0.5},
    {"activation": "swiglustep", "limit": 0.5},
    {"activation": "situ", "beta": 2.0, "linear_beta": 1.5},
]
# Between them they have each format, each order of w13's rows, and partial blocks of scales.
LAYERS = {
    "fp8_block": SMALL | {"weight_format": "fp8_block", "experts": 16, "width": 288, "intermediate": 160},
    "plain": SMALL | {"experts": 80, "activation": "swigluoai", "limit": 1.0, "expert_bias": True, "id_dtype": "i64"},
    "fp8_channel": SMALL
    | {"weight_format": "fp8_channel", "activation": "relu2_no_mul", "dtype": "f16", "weight_on_input": True},
}
FP8_LAYERS = ("fp8_block", "fp8_channel")
VARIANTS = [("few", 1), ("sorted_8", 4), ("sorted_16", 17), ("sorted_64", 5), ("sorted_128", 5), ("reference", 5)]
MINIMAX = {"experts": 256, "topk": 8, "width": 3072, "intermediate": 384, "weight_format": "fp8_block"}
REAL_LAYERS = {
    "minimax": MINIMAX,
    "qwen3": {"experts": 128, "topk": 8, "width": 2048, "intermediate": 192},
    "past_4_gib": {"experts": 160, "topk": 8, "width": 5120, "intermediate": 5632, "weight_format": "fp8_channel"},
}


def pinned(variant, constants, op="moe_experts"):
    """A kernel with one variant, which is much quicker to build than all."""
    with tempfile.TemporaryDirectory() as folder:
        included = [{"file": str(FAMILY / op / "op.yaml"), "names": "all"}]
        operator = {"version": 2, "include": included, "reference": {"launch": {"call": op, "variant": variant}}}
        Path(folder, "op.yaml").write_text(yaml.safe_dump(operator))
        return tilecast.kernel(folder, **constants)


def random_call(constants, tokens, device):
    torch.manual_seed(tokens)
    hidden = torch.randn(tokens, constants["width"], device=device).to(DTYPES[constants.get("dtype", "bf16")])
    ids = torch.rand(tokens, constants["experts"], device=device).topk(constants["topk"]).indices
    return hidden, ids if constants.get("id_dtype") == "i64" else ids.int(), torch.rand(ids.shape, device=device)


def spoil(hidden, ids, weights, experts):
    """Repeats an id, adds invalid ones with weights of NaN, and gives one row no expert and another NaN."""
    ids[0, 1] = ids[0, 0]
    if len(ids) > 1:
        ids[1, 0] = experts
        weights[1, 0] = torch.nan
    if len(ids) > 4:
        ids[2] = -1
        hidden[2:4] = torch.nan
        ids[4, 1] = torch.iinfo(ids.dtype).min + 1


@functools.lru_cache(maxsize=1)
def weights_of(name, device):
    torch.manual_seed(0)
    return random_weights((LAYERS | REAL_LAYERS)[name], device)


def check(name, call, device, expert_map=None, **options):
    constants = (LAYERS | REAL_LAYERS)[name]
    tensors = weights_of(name, device)
    output = tilecast.kernel("moe_experts", **constants)(*call, **tensors, expert_map=expert_map, **options)
    assert_as_exact_as_an_engine(output, *call, tensors, constants, expert_map=expert_map)
    return output


@pytest.mark.parametrize("options", ACTIVATIONS, ids=lambda options: options["activation"])
def test_activations(device, options):
    constants = SMALL | options
    call = random_call(constants, 2, device)
    tensors = random_weights(constants, device)
    assert_as_exact_as_an_engine(pinned("reference", constants)(*call, **tensors), *call, tensors, constants)


@pytest.mark.parametrize(("variant", "tokens"), VARIANTS)
@pytest.mark.parametrize("name", ["plain", *(pytest.param(name, marks=pytest.mark.gpu) for name in FP8_LAYERS)])
def test_variants_with_bad_rows_and_ids(device, name, variant, tokens):
    call = random_call(LAYERS[name], tokens, device)
    spoil(*call, LAYERS[name]["experts"])
    check(name, call, device, variant=variant)


@pytest.mark.parametrize(("variant", "tokens"), [("few", 1), ("sorted_16", 17)])
def test_fp8_channel(device, variant, tokens):
    """Without a GPU, test_moe_layer.py has the other FP8 format."""
    constants, tensors = LAYERS["fp8_channel"], weights_of("fp8_channel", device)
    call = random_call(constants, tokens, device)
    spoil(*call, constants["experts"])
    assert_as_exact_as_an_engine(pinned(variant, constants)(*call, **tensors), *call, tensors, constants)


def test_more_items_than_multiprocessors(device):
    check("plain", random_call(LAYERS["plain"], 70, device), device, variant="sorted_8")


@pytest.mark.parametrize("tokens", [1, 9])
def test_a_map_picks_this_ranks_experts(device, tokens):
    hidden, ids, weights = random_call(LAYERS["plain"] | {"experts": 9}, tokens, device)
    ids[0] = torch.tensor([7, 2**32 + 1])
    expert_map = torch.tensor([-1, 4, 0, 80, -7, 2, 1, 3], dtype=torch.int32, device=device)
    check("plain", (hidden, ids, weights), device, expert_map)


def test_all_tokens_on_one_expert_and_none(device):
    hidden, ids, weights = random_call(LAYERS["plain"], 20, device)
    check("plain", (hidden, torch.full_like(ids, 4), weights), device)
    assert not check("plain", (hidden, torch.full_like(ids, -1), weights), device).any()
    assert check("plain", (hidden[:0], ids[:0], weights[:0]), device).shape == (0, 160)


@pytest.mark.parametrize(("tokens", "padding"), [(1, 8), (6, 8), (2, 1)])
def test_output_may_be_hidden_with_padded_rows(device, tokens, padding):
    hidden, ids, weights = random_call(LAYERS["plain"], tokens, device)
    kernel, tensors = tilecast.kernel("moe_experts", **LAYERS["plain"]), weights_of("plain", device)
    padded = torch.nn.functional.pad(hidden, (0, padding), value=7)
    kernel(padded[:, :160], ids, weights, **tensors, output=padded[:, :160])
    assert_as_exact_as_an_engine(padded[:, :160], hidden, ids, weights, tensors, LAYERS["plain"])
    assert (padded[:, 160:] == 7).all()
    with pytest.raises(tilecast.ArgumentError, match="may not overlap"):
        kernel(padded[:, :160], ids, weights, **tensors, output=padded[:, 1:161])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": 48}, "multiples of 32"),
        ({"activation": "gelu", "limit": 7}, "gelu takes no limit"),
        ({"activation": "swigluoai_uninterleave"}, "needs a limit"),
        ({"alpha": 1.702}, "silu takes no alpha"),
        ({"weight_format": "mxfp4", "group_size": 64, "width": 64, "intermediate": 64}, "mxfp4 takes no group_size"),
        ({"weight_format": "int4", "group_size": 64}, "multiples of group_size"),
    ],
)
def test_constants_that_would_be_ignored_are_refused(options, message):
    with pytest.raises(tilecast.BuildError, match=message):
        tilecast.kernel("moe_experts", **SMALL | options)


@pytest.mark.gpu
@pytest.mark.parametrize("name", REAL_LAYERS)
def test_real_layers(device, name):
    constants = REAL_LAYERS[name]
    for tokens in (1, 2, 40) if name == "past_4_gib" else (1, 2, 40, 700, 4096):
        hidden, ids, weights = random_call(constants, tokens, device)
        ids = ids % 8 + constants["experts"] - 8 if name == "past_4_gib" else ids
        spoil(hidden, ids, weights, constants["experts"])
        check(name, (hidden, ids, weights), device)
    check(name, (hidden, torch.full_like(ids, constants["experts"] - 1), weights), device)
    weights_of.cache_clear()
