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


@pytest.mark.gpu
def test_a_graph_follows_the_lengths():
    full = 50000
    q, weights, keys, lengths = layer(oracle.make_problem([full] * 4, [0, 0, 0, 1], full), "cuda")
    indexer = Indexer(bundle(**V41))

    def step():
        source = indexer.publish(q, weights, keys, lengths)
        return (*source, *indexer.select(-q, weights, keys, lengths, source.blocks)[:2])

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step()
    for length in (full, 0, 65, 63, full):
        lengths.fill_(length)
        graph.replay()
        for replayed, eager in zip(captured, step(), strict=True):
            assert torch.equal(replayed, eager)
        assert (captured[-1] >= 0).sum(1).tolist() == [min(length, 512)] * 4
        assert captured[2].amax(1).tolist() == [(length - 1) // 8] * 4


@pytest.mark.gpu
def test_a_cache_and_scores_past_4_gib():
    """The last row and the last pages give what they give in small tensors."""
    rows, context, capacity, first_page = 1040, 20000, 1 << 20, 1_000_000
    kernels, indexer = bundle(**V41), Indexer(bundle(**V41), budget=8 << 30)
    q, weights, keys, lengths = layer(oracle.make_problem([context], [0], context), "cuda")
    new_keys, slots = torch.randn(100, 128, device="cuda").bfloat16(), 64 + torch.randperm(context, device="cuda")[:100]
    cache = torch.empty(first_page + len(keys.cache), 4352, dtype=torch.uint8, device="cuda")
    cache[first_page:] = keys.cache
    indexer.store(new_keys, slots, keys.cache)
    indexer.store(new_keys, slots + 64 * first_page, cache)
    assert torch.equal(cache[first_page:], keys.cache)
    small = indexer.publish(q, weights, keys, lengths)

    table = torch.nn.functional.pad(keys.page_table + first_page, (0, capacity // 64 - keys.page_table.shape[1]))
    many = (
        q.repeat(rows, 1, 1),
        weights.repeat(rows, 1),
        Keys(cache, keys.requests.repeat(rows), table),
        lengths.repeat(rows),
    )
    torch.cuda.reset_peak_memory_stats()
    large = indexer.publish(*many)
    assert min(cache.nbytes, torch.cuda.max_memory_allocated() - cache.nbytes) > 2**32
    assert (large.positions == small.positions).all()
    assert (large.blocks == small.blocks).all()
    assert (large.slots == small.slots + 64 * first_page).all()

    scores = torch.empty(rows, capacity, device="cuda")[:, :16384]
    kernels.index_score_candidates(*many[:2], **many[2]._asdict(), lengths=many[3], blocks=large.blocks, scores=scores)
    expected = kernels.index_score_candidates(q, weights, **keys._asdict(), lengths=lengths, blocks=small.blocks)
    assert (scores == expected).all()


@pytest.mark.gpu
def test_the_budget_bounds_the_memory():
    rows, budget = 300, 16 << 20
    arguments = layer(oracle.make_problem([60000] * rows, [0] * rows, 60000), "cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = Indexer(bundle(**V41), budget=budget).publish(*arguments)
    assert torch.cuda.max_memory_allocated() - before <= budget + sum(tensor.nbytes for tensor in result)
