"""`attention_decode` against PyTorch in float64."""

import functools
from typing import NamedTuple

import pytest
import torch

import tilecast

BF16, F16, FP8 = torch.bfloat16, torch.float16, torch.float8_e4m3fn
POSITIONS = 40
gpu = pytest.mark.gpu


class Model(NamedTuple):
    heads: int
    kv_heads: int
    head_dim: int
    qk_norm: str
    rotary_dim: int
    page: int = 16
    window: int = 0
    dtype: torch.dtype = BF16
    cache_dtype: torch.dtype = BF16
    target: str = "sm_90a"


MINIMAX = Model(12, 2, 128, "layer", 64)
SMALL = Model(10, 1, 64, "head", 64, page=3, window=37, dtype=F16, cache_dtype=FP8, target="sm_80")
LARGE = [
    Model(32, 4, 128, "head", 128),
    Model(32, 8, 128, "none", 128, page=1, dtype=F16, cache_dtype=F16),
    Model(64, 8, 64, "none", 64, window=128),
    Model(8, 1, 256, "head", 64, page=32, cache_dtype=FP8),
    Model(17, 1, 256, "layer", 0, page=24, window=5000, target="sm_80"),
    Model(48, 8, 128, "layer", 64, page=64, cache_dtype=FP8),
    Model(12, 12, 64, "none", 0),
]


@functools.cache
def built(model):
    constants = model._asdict()
    target = constants.pop("target")
    if torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0):
        target = "sm_80"
    return tilecast.build({"kernels": {"attention_decode": {"with": constants}}}, targets=[target]).attention_decode


def random_inputs(model, lengths, device, side_by_side=True):
    """The places that hold no token are NaN. With `side_by_side` the cache is vLLM's, and otherwise SGLang's."""
    torch.manual_seed(len(lengths))
    counts = [-(-max(length, 1) // model.page) for length in lengths]
    page_table = torch.full((len(lengths), max(counts, default=1)), -1, dtype=torch.int32)
    cache = torch.full((sum(counts) + 1, model.page, model.kv_heads, 2, model.head_dim), torch.nan, device=device)
    for row, pages in enumerate(torch.randperm(sum(counts)).split(counts)):
        page_table[row, : len(pages)] = pages
        places = torch.arange(max(lengths[row] - 1, 0))
        cache[pages[places // model.page], places % model.page] = torch.randn(
            len(places), *cache.shape[2:], device=device
        )
    cache = cache.to(model.cache_dtype)
    keys, values = cache.transpose(1, 2).contiguous().transpose(1, 2).unbind(3)
    if not side_by_side:
        keys, values = keys.contiguous(), values.contiguous()
    inputs = {"qkv": 2 * torch.randn(len(lengths), (model.heads + 2 * model.kv_heads) * model.head_dim)}
    if model.rotary_dim:
        angles = 7 * torch.rand(POSITIONS, model.rotary_dim // 2)
        inputs["cos_sin"] = torch.cat([angles.cos(), angles.sin()], 1)
    if model.qk_norm != "none":
        for name, count in (("q_weight", model.heads), ("k_weight", model.kv_heads)):
            inputs[name] = 1 + torch.rand(model.head_dim * (count if model.qk_norm == "layer" else 1))
    inputs = {name: tensor.to(model.dtype) for name, tensor in inputs.items()}
    inputs |= {"keys": keys, "values": values, "page_table": page_table, "sinks": 2 * torch.randn(model.heads)}
    inputs |= {"lengths": torch.tensor(lengths).int(), "positions": torch.randint(POSITIONS, [len(lengths)])}
    scales = {"k_scale": 0.75, "v_scale": 1.5} if model.cache_dtype == FP8 else {}
    return {name: tensor.to(device) for name, tensor in inputs.items()} | scales


def new_token(model, row, qkv, positions, cos_sin=None, q_weight=None, k_weight=None, **_):
    def prepared(heads, weight):
        if weight is not None:
            groups = heads.reshape(-1, len(weight))
            heads = (groups / (groups.square().mean(1, keepdim=True) + 1e-6).sqrt() * weight).view(heads.shape)
        if cos_sin is not None:
            turn = torch.complex(*cos_sin[positions[row].clamp(0, POSITIONS - 1)].double().chunk(2))
            turned = torch.complex(*heads[:, : model.rotary_dim].chunk(2, 1)) * turn
            heads = torch.cat([turned.real, turned.imag, heads[:, model.rotary_dim :]], 1)
        return heads

    q, k, v = qkv[row].double().view(-1, model.head_dim).split([model.heads, model.kv_heads, model.kv_heads])
    return prepared(q, q_weight), prepared(k, k_weight), v


def exact(model, inputs):
    """The output, and for each row that writes, its page, its offset, its key and its value."""
    output = torch.zeros(len(inputs["qkv"]), model.heads, model.head_dim, dtype=torch.float64)
    scales = [inputs.get(name, 1) for name in ("k_scale", "v_scale")]
    written = []
    for row, length in enumerate(inputs["lengths"].tolist()):
        if length <= 0:
            continue
        q, *new = new_token(model, row, **inputs)
        new = [
            (each.to(model.dtype).float() / scale).to(model.cache_dtype)
            for each, scale in zip(new, scales, strict=True)
        ]
        pages = inputs["page_table"][row].repeat_interleave(model.page)
        places = torch.arange(len(pages), device=pages.device)
        exists = (pages >= 0) & (pages < len(inputs["keys"]))
        may_write = "write_slots" not in inputs or inputs["write_slots"][row] >= 0
        if may_write and length <= len(pages) and exists[length - 1]:
            written.append((pages[length - 1], (length - 1) % model.page, *new))
        seen = places[exists & (places < length - 1) & (places >= length - (model.window or length))]
        old = [inputs[name][pages[seen], seen % model.page] for name in ("keys", "values")]
        k, v = (torch.cat([a.double(), b.double()[None]]) * scale for a, b, scale in zip(old, new, scales, strict=True))
        scores = torch.einsum("gqd,ngd->gqn", q.unflatten(0, (model.kv_heads, -1)), k)
        scores *= inputs.get("scale", model.head_dim**-0.5)
        sinks = inputs.get("sinks", torch.full_like(q[:, 0], -torch.inf)).view(model.kv_heads, -1, 1)
        weights = torch.cat([scores, sinks], 2).softmax(2)[..., :-1]
        output[row] = torch.einsum("gqn,ngd->gqd", weights, v).flatten(0, 1)
    return output.flatten(1), written


def assert_right(model, inputs, variant=None):
    """Also that nothing else in the cache changes. Gives the output."""
    expected, written = exact(model, inputs)
    caches = inputs["keys"], inputs["values"]
    before = [cache.clone() for cache in caches]
    output = built(model)(**inputs, variant=variant)
    # A key that rounds the other way in FP8 moves the result more than any rounding within.
    tolerance = 2**-6 if model.cache_dtype == FP8 else {BF16: 2**-7, F16: 2**-9}[model.dtype]
    assert ((output.cpu() - expected).norm(dim=1) <= tolerance * expected.norm(dim=1)).all()
    for page, offset, key, value in written:
        assert (caches[0][page, offset].double() - key.double()).norm() <= tolerance * key.double().norm()
        before[0][page, offset] = caches[0][page, offset]
        before[1][page, offset] = value
    for cache, wanted in zip(caches, before, strict=True):
        assert torch.equal(cache.view(torch.uint8), wanted.view(torch.uint8))
    return output


def variants_of(model):
    return ["reference", "cluster_1", *(["cluster_2", "cluster_8"] if model.target == "sm_90a" else [])]


@pytest.mark.parametrize("model", [MINIMAX, SMALL, *(pytest.param(model, marks=gpu) for model in LARGE)], ids=str)
def test_empty_rows_and_the_edges_of_pages(model, device):
    lengths = [0, 1, model.page, model.page + 1, -3, 65, 2 * model.page - 1]
    for index, variant in enumerate(variants_of(model)):
        own = lengths if variant in ("reference", "cluster_1") else [lengths[index]]
        inputs = random_inputs(model, own, device, side_by_side=index % 2)
        inputs["qkv"][inputs["lengths"] <= 0] = torch.nan
        assert_right(model, inputs, variant)


@pytest.mark.parametrize("variant", [None, "reference"])
@pytest.mark.parametrize("model", [MINIMAX, SMALL], ids=str)
def test_bad_pages_lengths_and_positions(model, variant, device):
    """A place without a page holds no token, but the new token always counts."""
    inputs = random_inputs(model, [48, 40, 33, 49, 5], device)
    inputs["write_slots"] = torch.tensor([0, 7, 7, 7, -1], device=device)
    inputs.pop("sinks")
    inputs["scale"] = 0.05
    inputs["page_table"][0, 16 // model.page] = len(inputs["keys"])
    inputs["page_table"][1, 39 // model.page] = -1
    inputs["page_table"][2] = torch.iinfo(torch.int32).max
    inputs["page_table"] = inputs["page_table"][:, : 48 // model.page]
    inputs["lengths"][3] = torch.iinfo(torch.int32).max
    inputs["positions"][:2] = torch.tensor([-(2**40), 2**40])
    assert_right(model, inputs, variant)


def test_a_bad_row_spoils_no_other(device):
    inputs = random_inputs(MINIMAX, [20, 30, 40], device)
    clean = built(MINIMAX)(**inputs)
    inputs["qkv"][1] = torch.nan
    spoilt = built(MINIMAX)(**inputs)
    assert spoilt[1].isnan().all()
    assert torch.equal(spoilt[::2], clean[::2])


@pytest.mark.parametrize(("variant", "length"), [(None, 20), (None, 1100), ("reference", 20)])
def test_scales_in_tensors(variant, length, device):
    model = SMALL._replace(window=0)  # So that a long row is split.
    inputs = random_inputs(model, [length], device)
    expected = built(model)(**inputs, variant=variant)
    for name in ("k_scale", "v_scale"):
        inputs[f"{name}_tensor"] = torch.tensor([inputs.pop(name)], device=device)
    assert torch.equal(built(model)(**inputs, variant=variant), expected)


def test_no_rows(device):
    assert built(MINIMAX)(**random_inputs(MINIMAX, [], device)).shape == (0, 12 * 128)


@pytest.mark.parametrize(
    ("variant", "lengths"), [("cluster_1", [1700, 0] + 32 * [2] + [1030]), ("cluster_8", [9, 2100])]
)
def test_split_rows(variant, lengths, device):
    inputs = random_inputs(MINIMAX, lengths, device)
    assert built(MINIMAX).choose(**inputs, variant=variant).launches == 2
    assert_right(MINIMAX, inputs, variant)


def test_a_short_table_takes_one_launch(device):
    assert built(MINIMAX).choose(**random_inputs(MINIMAX, [512], device)).launches == 1


@gpu
@pytest.mark.parametrize("model", [MINIMAX, *LARGE], ids=str)
@pytest.mark.parametrize("lengths", [[70001], [9000, 0, 513, 20000], [30000, *range(0, 3000, 43)]], ids=len)
def test_long_and_ragged_batches(model, lengths, device):
    inputs = random_inputs(model, lengths, device)
    assert built(model).choose(**inputs).variant != "reference"
    assert torch.equal(assert_right(model, inputs), built(model)(**inputs))


@gpu
def test_one_graph_serves_all_lengths(device):
    inputs = random_inputs(MINIMAX, [20000, 20000], device)
    output = built(MINIMAX)(**inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        built(MINIMAX)(**inputs, output=output)
    for lengths in ([19999, 7], [0, 5000], [100, 17]):
        inputs["lengths"].copy_(torch.tensor(lengths))
        graph.replay()
        assert torch.equal(output, assert_right(MINIMAX, inputs))


@gpu
@pytest.mark.parametrize("variant", [None, "reference"])
def test_a_cache_past_four_gib(variant, device):
    inputs = random_inputs(MINIMAX, [100, 33], device)
    pages = len(inputs["keys"])
    pool = torch.empty(pages, 1 << 29, dtype=BF16, device=device)
    far = pool[:, : 2 * inputs["keys"][0].numel()].view(pages, 16, 2, 2, 128).unbind(3)
    inputs |= {name: cache.copy_(inputs[name]) for name, cache in zip(("keys", "values"), far, strict=True)}
    assert_right(MINIMAX, inputs, variant)
