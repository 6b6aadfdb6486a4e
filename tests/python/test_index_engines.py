"""The indexer on the caches that vLLM and SGLang keep: their shapes, strides and formats, and NaN among the keys."""

import functools
import mmap

import pytest
import torch

import commands
import indexer_oracle as oracle
import tilecast
from indexer_oracle import make_problem, variants
from tilecast.indexer import Indexer, Keys

SMALL = {"heads": 8, "topk": 24, "candidates": 32}
FORMATS = ["fp4", "fp8"]
FAR_STRIDE, FAR_PAGES = 576 << 11, 15000  # Together just past 16 GiB.


@pytest.fixture(autouse=True)
def _hopper():
    if torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("the fast FP8 variants need Hopper")
    torch.manual_seed(0)


@functools.cache
def bundle(cache_format):
    constants = SMALL | {"cache_format": cache_format}
    names = ("index_store", "index_publish", "index_select", "index_score_candidates")
    kernels = {name: {"with": constants} for name in names}
    kernels["index_score"] = {"with": constants | {"fill_tail": False}}
    return tilecast.build({"kernels": kernels}, targets=["sm_90a"])


def in_pool(cache):
    """The same pages, each in a block that it shares with other layers."""
    pool = cache.new_full((len(cache), 576 * 40), 0xFF)
    return pool[:, 576 : 576 + cache.shape[1]].copy_(cache)


@pytest.mark.parametrize("cache_format", FORMATS)
@pytest.mark.parametrize("page", [(64, -1), (64, 1, -1), (1, 64, -1)], ids=str)
def test_pages_may_have_several_axes(device, cache_format, page):
    kernels = bundle(cache_format)
    flat = make_problem([400, 130], [0, 1], 400, heads=8, cache_format=cache_format).arguments(device)
    split = flat | {"cache": in_pool(flat["cache"]).unflatten(1, page)}
    keys, slots = torch.randn(5, 128, device=device).bfloat16(), torch.arange(100, 105, device=device)
    assert kernels.index_store.choose(keys, slots, split["cache"]).variant.startswith("vectorised")
    assert variants(kernels.index_score, **split, capacity=400) == variants(kernels.index_score, **flat, capacity=400)

    results, indexer = [], Indexer(kernels)
    for named in (flat, split):
        indexer.store(keys, slots, named["cache"])
        layer = named["q"], named["weights"], Keys(named["cache"], named["requests"], named["page_table"])
        source = indexer.publish(*layer, named["lengths"])
        results.append([*source, indexer.select(*layer, named["lengths"], source.blocks).slots])
    assert torch.equal(split["cache"].flatten(1), flat["cache"])
    assert all(map(torch.equal, *results))


def test_a_page_must_be_whole_and_in_one_piece(device):
    store, keys = bundle("fp8").index_store, torch.ones(1, 128, device=device).bfloat16()
    slots, cache = torch.tensor([0], device=device), torch.zeros(2, 64, 144, dtype=torch.uint8, device=device)
    for scattered in (cache[..., :132], cache.new_zeros(2, 132, 64).mT):
        with pytest.raises(tilecast.ArgumentError, match="'cache' must be contiguous from axis 1 on"):
            store(keys, slots, scattered)
    with pytest.raises(tilecast.ArgumentError, match=r"8448.*\[2, 64, 144\]"):
        store(keys, slots, cache)


def test_split_pages_are_traced(device):
    arguments = make_problem([64], [0], 64, heads=8, cache_format="fp8").arguments(device)

    def score(named):
        return tilecast.kernel("index_score", heads=8, cache_format="fp8")(**named, capacity=64)

    traced = torch.compile(score, backend="eager", fullgraph=True)
    split = arguments | {"cache": arguments["cache"].view(-1, 64, 1, 132)}
    assert torch.equal(traced(split), score(arguments))


def far_pool(device):
    """The host backs only the pages that are touched."""
    if device == "cuda":
        return torch.empty(FAR_PAGES, FAR_STRIDE, dtype=torch.uint8, device=device)
    no_reserve = 0x4000
    memory = mmap.mmap(-1, FAR_PAGES * FAR_STRIDE, mmap.MAP_PRIVATE | no_reserve)
    return torch.frombuffer(memory, dtype=torch.uint8).view(FAR_PAGES, FAR_STRIDE)


@pytest.mark.parametrize("cache_format", FORMATS)
@pytest.mark.parametrize("table", ["page_table", "slot_table"])
def test_pages_past_16_gib_stay_on_tensor_cores(device, cache_format, table):
    kernels = bundle(cache_format)
    near = make_problem([300, 300], [0, 1], 300, table, heads=8, cache_format=cache_format).arguments(device)
    first_page, page_bytes = FAR_PAGES - len(near["cache"]), near["cache"].shape[1]
    far = near | {"cache": far_pool(device)[:, :page_bytes]}
    far["cache"][first_page:] = near["cache"]
    far[table] = near[table] + first_page * (1 if table == "page_table" else 2 * 64)
    blocks = torch.randperm(38)[:32].repeat(2, 1).int().to(device)
    for kernel, size in (
        (kernels.index_score, {"capacity": 300}),
        (kernels.index_score_candidates, {"blocks": blocks}),
    ):
        near_names, far_names = (variants(kernel, **named, **size)[:-1] for named in (near, far))
        assert far_names == near_names != []
        for name in far_names:
            assert torch.equal(kernel(**far, **size, variant=name), kernel(**near, **size))


@pytest.mark.parametrize("cache_format", FORMATS)
def test_a_key_with_nan_scores_nan(device, cache_format):
    kernels = bundle(cache_format)
    arguments = make_problem([64], [0], 64, heads=8, cache_format=cache_format).arguments(device)
    keys, slots = torch.randn(64, 128, device=device).bfloat16(), torch.arange(64, 128, device=device)
    keys[3, 0] = keys[20, 127] = keys[41, 32:64] = keys[63] = torch.nan
    spoilt, blocks = keys.isnan().any(1)[None], torch.arange(8, device=device).int()[None]
    for store in ("vectorised", "reference"):
        kernels.index_store(keys, slots, arguments["cache"].zero_(), variant=store)
        for kernel, size in (
            (kernels.index_score, {"capacity": 64}),
            (kernels.index_score_candidates, {"blocks": blocks}),
        ):
            for name in variants(kernel, **arguments, **size):
                assert torch.equal(kernel(**arguments, **size, variant=name).isnan(), spoilt), name


@pytest.mark.parametrize("cache_format", FORMATS)
@pytest.mark.parametrize("table", ["page_table", "slot_table"])
def test_scores_wider_than_the_table(device, cache_format, table):
    """The first length passes the table, and the buffer holds old scores that would win."""
    kernels, problem = (
        bundle(cache_format),
        make_problem([900, 500], [0, 1], 512, table, heads=8, cache_format=cache_format),
    )
    arguments = problem.arguments(device)
    lengths, addressing = arguments["lengths"], oracle.to_device(problem.addressing, device)
    exact = kernels.index_score(**arguments, capacity=512)
    for name in variants(kernels.index_score, **arguments, capacity=1000):
        wide = torch.full((2, 1000), 1e30, device=device)
        kernels.index_score(**arguments, capacity=1000, scores=wide, variant=name)
        assert (wide[0, 512:900] == -torch.inf).all()
        if name != "reference":
            assert torch.equal(kernels.index_select(wide, lengths), kernels.index_select(exact, lengths))
            assert torch.equal(
                kernels.index_publish(wide, lengths, **addressing), kernels.index_publish(exact, lengths)
            )


@pytest.mark.parametrize("spec", ["deepseek-v4-flash", "deepseek-v4.1"])
def test_the_shipped_specs_store_both_formats(device, request, tmp_path, spec):
    path, built = request.config.rootpath / "specs" / f"{spec}.yaml", tmp_path / "store.tcb"
    commands.tilecast("build", path, "-k", "index_store", "--target", "sm_90a", "-o", built)
    store = tilecast.load(built).index_store
    keys = torch.randn(64, 128).bfloat16()
    for cache_format in FORMATS:
        expected = oracle.to_pages(*oracle.encode(keys, cache_format, "ue8m0"), 64)
        cache = torch.zeros_like(expected, device=device).view(1, 64, -1)
        store(keys.to(device), torch.arange(64, device=device), cache)
        assert torch.equal(cache.flatten(1).cpu(), expected)
