"""The whole chain, through tilecast.Indexer."""

import functools

import pytest
import torch

import indexer_oracle as oracle
import tilecast
from tilecast.indexer import Indexer, Keys, tail_rows

V41 = {"topk": 512, "candidates": 2048}
SMALL = {"topk": 24, "candidates": 32}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@functools.cache
def bundle(**constants):
    scoring = constants | {"cache_format": ["fp4", "bf16"]}
    kernels = {name: {"with": constants} for name in ("index_store", "index_publish", "index_select")}
    kernels["index_score_candidates"] = {"with": scoring}
    kernels["index_score_live"] = {"op": "index_score", "with": scoring | {"fill_tail": False}}
    hopper = not torch.cuda.is_available() or torch.cuda.get_device_capability() == (9, 0)
    return tilecast.build({"kernels": kernels}, targets=["sm_90a" if hopper else "sm_80"])


@functools.cache
def composed(**constants):
    """A bundle with nothing but the chain as one operator."""
    layer = {"with": constants | {"cache_format": ["fp4", "bf16"], "has_candidates": True}}
    hopper = not torch.cuda.is_available() or torch.cuda.get_device_capability() == (9, 0)
    return tilecast.build({"kernels": {"index_layer": layer}}, targets=["sm_90a" if hopper else "sm_80"])


def layer(problem, device):
    """The arguments of a layer, with q on the FP4 grid."""
    problem.q = oracle.on_fp4_grid(problem.q)
    named = problem.arguments(device)
    q, weights, lengths = (named.pop(name) for name in ("q", "weights", "lengths"))
    return q, weights, Keys(**named), lengths


def assert_same(a, b):
    assert torch.equal(a.positions, b.positions)
    assert a.slots is b.slots or torch.equal(a.slots, b.slots)


@pytest.mark.parametrize("constants", [SMALL, pytest.param(V41, marks=pytest.mark.gpu)], ids=str)
@pytest.mark.parametrize("cache_format", ["fp4", "bf16"])
def test_while_every_block_is_published_consumers_select_what_dense_scoring_does(device, constants, cache_format):
    most = 8 * constants["candidates"]
    lengths = [most, most - 3, 65, 63, 0, -1]
    problem = oracle.make_problem(lengths, [0, 0, 1, 1, 0, 1], 2 * most, cache_format=cache_format)
    indexer, arguments = Indexer(bundle(**constants)), layer(problem, device)
    source = indexer.publish(*arguments)
    counts = [-(-max(length, 0) // 8) for length in lengths]
    assert source.blocks.tolist() == [oracle.padded(list(range(count)), constants["candidates"]) for count in counts]
    assert (source.positions >= 0).sum(1).tolist() == [min(max(length, 0), constants["topk"]) for length in lengths]
    assert_same(indexer.select(*arguments, source.blocks), source)
    assert_same(indexer.select(*arguments), source)


@pytest.mark.parametrize("table", ["page_table", "slot_table"])
def test_a_source_and_a_consumer_against_the_oracle(device, table):
    """Verification: six rows a request, each one key longer than the last."""
    problem = oracle.make_problem([*range(893, 899), *range(600, 606)], [0] * 6 + [1] * 6, 900, table)
    indexer = Indexer(bundle(**SMALL))
    source = indexer.publish(*layer(problem, device))
    for row in range(12):
        scores = problem.scores(row, range(problem.length(row)), "bf16")[0]
        assert source.blocks[row].tolist() == oracle.publish(scores, len(scores), 32, 8)
        assert source.positions[row].tolist() == oracle.select(scores, 24)
    problem.q = torch.randn_like(problem.q)
    consumer = indexer.select(*layer(problem, device), source.blocks)
    for row in range(12):
        positions = oracle.candidate_positions(source.blocks[row])
        chosen = [positions[column] for column in oracle.select(problem.scores(row, positions, "bf16")[0], 24)]
        assert consumer.positions[row].tolist() == chosen
        assert consumer.slots[row].tolist() == problem.slots(row, chosen)


@pytest.mark.parametrize(
    ("cache_format", "table", "capacity", "budget"),
    [("fp4", "page_table", None, 1 << 20), ("fp4", "slot_table", 333, 3000), ("bf16", "page_table", 10**6, 1)],
)
def test_index_layer_gives_the_bits_of_the_separate_kernels(device, cache_format, table, capacity, budget):
    problem = oracle.make_problem([420, 419, 65, 0], [0, 0, 1, 1], 420, table, cache_format=cache_format)
    arguments = layer(problem, device)
    apart, together = Indexer(bundle(**SMALL)), Indexer(composed(**SMALL), budget=budget)
    source, found = apart.publish(*arguments, capacity), together.publish(*arguments, capacity)
    assert (source.positions[0] >= 0).all()
    assert_same(found, source)
    assert torch.equal(found.blocks, source.blocks)
    assert_same(together.select(*arguments, capacity=capacity), source)
    assert_same(together.select(*arguments, source.blocks), apart.select(*arguments, source.blocks))


def test_index_layer_has_a_bounded_workspace_and_refuses_what_is_unclear(device):
    problem = oracle.make_problem([700, 5], [0, 1], 700)
    kernel, named = composed(**SMALL).index_layer, problem.arguments(device)
    published = torch.zeros(2, SMALL["candidates"], dtype=torch.int32, device=device)
    needed = kernel.choose(**named, capacity=700, published=published).workspace_bytes
    assert 2 * 700 * 4 < needed <= kernel.workspace_bound(rows=2, capacity=700) < 2 * needed
    with pytest.raises(ValueError, match="pass blocks or published, not both"):
        kernel(**named, blocks=published, published=published)


def test_tiles_and_tails_change_nothing(device):
    counts, tails = [5, 0, 1, 4], [2, 3, 3, 0]
    problem = oracle.make_problem([*range(500, 505), 77, *range(380, 384)], [0] * 5 + [2] + [3] * 4, 512)
    q, weights, keys, lengths = arguments = layer(problem, device)
    whole, tiled = Indexer(bundle(**SMALL)), Indexer(bundle(**SMALL), budget=8000)
    source, tiled_source = whole.publish(*arguments), tiled.publish(*arguments)
    assert_same(source, tiled_source)
    assert torch.equal(source.blocks, tiled_source.blocks)

    q = -q
    tail = functools.partial(tail_rows, counts=counts, tails=tails)
    keys_of_tail = keys._replace(requests=tail(keys.requests))
    last = tiled.select(tail(q), tail(weights), keys_of_tail, tail(lengths), tail(source.blocks))
    assert torch.equal(last.slots, whole.select(q, weights, keys, lengths, source.blocks).slots[[3, 4, 5]])
    with pytest.raises(ValueError, match="blocks has 10 rows, but q has 3"):
        whole.select(tail(q), tail(weights), keys_of_tail, tail(lengths), source.blocks)
    with pytest.raises(ValueError, match="do not describe 10 rows"):
        tail_rows(q, [5, 4], 1)


def test_a_graph_follows_the_lengths(device):
    """The simulator has no graphs, so there the same calls are made again."""
    constants, full = (V41, 50000) if device == "cuda" else (SMALL, 700)
    problem = oracle.make_problem([full] * 3, [0, 0, 1], full)
    q, weights, keys, lengths = layer(problem, device)
    indexer = Indexer(bundle(**constants))

    def step():
        source = indexer.publish(q, weights, keys, lengths)
        return source, indexer.select(-q, weights, keys, lengths, source.blocks)

    first, replay = step(), step
    if device == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            captured = step()

        def replay():
            graph.replay()
            return captured

    for length in (full, 0, 65, 63, full):
        lengths.fill_(length)
        source, consumer = replay()
        assert source.blocks.amax(1).tolist() == [(length - 1) // 8] * 3
        if length == full:
            assert_same(source, first[0])
            assert_same(consumer, first[1])
        else:
            assert_same(consumer, indexer.select(-q, weights, keys, lengths))
            assert (consumer.positions >= 0).sum(1).tolist() == [min(length, constants["topk"])] * 3


def test_a_cache_and_scores_past_4_gib(device):
    """Far pages and a far row give what they give in small tensors. The host never backs the memory between."""
    context, first_page, kernels = 704, 1_000_000, bundle(**SMALL)
    q, weights, keys, lengths = layer(oracle.make_problem([context, context - 9], [0, 0], context), device)
    far_cache = torch.empty(first_page + len(keys.cache), 4352, dtype=torch.uint8, device=device)
    far_cache[first_page:] = keys.cache
    new_keys, slots = torch.randn(100, 128).bfloat16().to(device), 64 + torch.randperm(context)[:100].to(device)
    kernels.index_store(new_keys, slots, keys.cache)
    kernels.index_store(new_keys, slots + 64 * first_page, far_cache)
    assert far_cache[:first_page].nbytes > 2**32
    assert torch.equal(far_cache[first_page:], keys.cache)
    source = Indexer(kernels).publish(q, weights, keys, lengths)
    consumer = Indexer(kernels).select(q, weights, keys, lengths, source.blocks)

    scores = torch.empty(2**30 + 4096, device=device).as_strided((2, context), (2**30 + 1024, 1))
    table = {"requests": keys.requests, "page_table": keys.page_table + first_page, "lengths": lengths}
    for variant in ("tensor_cores_pages", "reference"):
        kernels.index_score_live(
            q, weights, far_cache, **table, capacity=context, scores=scores.zero_(), variant=variant
        )
        assert torch.equal(kernels.index_publish(scores, lengths), source.blocks)
        assert torch.equal(kernels.index_select(scores, **table, slots=True)[1], source.slots + 64 * first_page)
        narrow = scores.zero_()[:, :256]
        kernels.index_score_candidates(
            q, weights, far_cache, **table, blocks=source.blocks, scores=narrow, variant=variant
        )
        assert torch.equal(kernels.index_select(narrow, **table, blocks=source.blocks), consumer.positions)


@pytest.mark.gpu
def test_the_budget_bounds_the_memory():
    rows, budget = 300, 16 << 20
    arguments = layer(oracle.make_problem([60000] * rows, [0] * rows, 60000), "cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = Indexer(bundle(**V41), budget=budget).publish(*arguments)
    assert torch.cuda.max_memory_allocated() - before <= budget + sum(tensor.nbytes for tensor in result)
