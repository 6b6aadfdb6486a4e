"""index_store and both scorers against the oracle, in every variant."""

import functools

import pytest
import torch

import indexer_oracle as oracle
import tilecast
from indexer_oracle import INF, make_problem, variants

POISON = 12345.0
V41, V32 = {}, {"cache_format": "fp8", "heads": 64}
WHOLE_PAGES = ("whole_pages_few", "whole_pages_many")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def on_gpu(*values):
    return pytest.param(*values, marks=pytest.mark.gpu)


def built_target(wanted):
    return "sm_80" if torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0) else wanted


@functools.cache
def built(op, target="sm_90a", **constants):
    return tilecast.build({"kernels": {op: {"with": constants}}}, targets=[built_target(target)])[op]


def dense_scores(kernel, arguments, capacity, variant=None):
    scores = torch.full((len(arguments["q"]), capacity), POISON, device=arguments["q"].device)
    return kernel(**arguments, capacity=capacity, scores=scores, variant=variant)


def damage_table(problem):
    """Pages or slots that do not exist, in the middle of the first request."""
    table = problem.addressing.get("page_table", problem.addressing.get("slot_table"))
    if table is not None:
        past_the_end = len(problem.cache) * (1 if "page_table" in problem.addressing else 2 * problem.page_size)
        table[0, 2], table[0, 4], table[0, 6] = -1, past_the_end, 2**31 - 1
        problem.addressing["requests"][-2:] = torch.tensor([-1, len(table)])


SCORERS = [
    (V41, "sm_90a", "page_table"),
    (V41, "sm_90a", "slot_table"),
    ({"rounding": "f32", "heads": 24, "page_size": 20, "block_size": 3}, "sm_80", "page_table"),
    (V32, "sm_90a", "page_table"),
    ({"cache_format": "fp8", "heads": 16}, "sm_80", "page_table"),
    ({"cache_format": "fp8", "heads": 16, "scale_format": "packed_ue8m0"}, "sm_90", "page_table"),
    ({"cache_format": "bf16", "heads": 8}, "sm_90a", None),
    on_gpu(V41, "sm_80", "slot_table"),
    on_gpu({"rounding": "f32"}, "sm_90a", "page_table"),
    on_gpu({"heads": 64}, "sm_90a", "page_table"),
    on_gpu(V32, "sm_90a", "slot_table"),
    on_gpu({"cache_format": "bf16", "rounding": "f32"}, "sm_90a", None),
]


@pytest.mark.parametrize(("constants", "target", "table"), SCORERS, ids=str)
def test_dense_scores(device, constants, target, table):
    lengths = [590, 591, 65, 0, -7, 63, 2**31 - 1, 1, 513, 100, 100]
    problem = make_problem(lengths, [0, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0], 600, table, **constants)
    damage_table(problem)
    kernel, arguments = built("index_score", target, **constants), problem.arguments(device)
    usable = variants(kernel, **arguments, capacity=701)
    in_whole_pages = table != "slot_table" and built_target(target) == "sm_90a"
    assert len(usable) == 2 + in_whole_pages * (2 if constants == V32 else 1)
    for variant in usable:
        for row, scores in enumerate(dense_scores(kernel, arguments, 701, variant)):
            oracle.check_scores(problem, row, range(701), scores, oracle.bound(constants))


@pytest.mark.parametrize(("constants", "target", "table"), SCORERS, ids=str)
def test_candidate_scores(device, constants, target, table):
    """Blocks come in any order, and most lengths end inside one."""
    size = constants.get("block_size", 8)
    problem = make_problem([597, 67, 0, -3, 2**31 - 1, 300, 99, 99], [0, 1, 0, 1, 1, 0, 0, 0], 600, table, **constants)
    damage_table(problem)
    blocks = torch.stack([torch.randperm(600 // size + 6)[:77] - 3 for _ in problem.lengths]).int()
    blocks[0, :3] = torch.tensor([596 // size, 2**31 - 1, 2**29])
    blocks[5] = torch.arange(77).masked_fill(torch.arange(77) > 20, -1)
    kernel, arguments = built("index_score_candidates", target, **constants), problem.arguments(device)
    arguments["blocks"] = blocks.to(device)
    usable = variants(kernel, **arguments)
    has_few_rows = "cache_format" not in constants and table == "page_table" and built_target(target) == "sm_90a"
    assert len(usable) == 2 + has_few_rows
    for variant in usable:
        got = kernel(**arguments, scores=torch.full((len(blocks), 77 * size), POISON, device=device), variant=variant)
        for row, scores in enumerate(got):
            oracle.check_scores(
                problem, row, oracle.candidate_positions(blocks[row], size), scores, oracle.bound(constants)
            )


@pytest.mark.parametrize("ratio", [1, 3, 7, 641, 65537])
def test_any_ratio_finds_the_same_slots(device, ratio):
    """Entries lie at either end of their slot's range, where a division by the inverse would go wrong."""
    problem = make_problem([40], [0], 40, "slot_table")
    kernel, arguments = built("index_score"), problem.arguments(device)
    slots = arguments["slot_table"][:, ::2] // 2
    for within in (0, ratio - 1):
        table = {"slot_table": (slots * ratio + within).repeat_interleave(ratio, 1), "ratio": ratio}
        for variant in variants(kernel, **arguments, capacity=40):
            scores = dense_scores(kernel, arguments | table, 40, variant)[0]
            oracle.check_scores(problem, 0, range(40), scores, oracle.bound({}))


def test_a_long_context_may_list_few_candidates(device):
    problem = make_problem([600, 591], [0, 0], 600)
    blocks = torch.full((2, 70), -1, dtype=torch.int32)
    blocks[0, 0], blocks[1, 69] = 74, 73
    scores = built("index_score_candidates")(**problem.arguments(device), blocks=blocks.to(device))
    for row in range(2):
        oracle.check_scores(problem, row, oracle.candidate_positions(blocks[row]), scores[row], 2**-6)


def test_other_shapes_take_the_reference(device):
    constants = {"heads": 5, "head_dim": 64, "rounding": "f32"}
    problem = make_problem([130], [0], 200, **constants)
    kernel, arguments = built("index_score", **constants), problem.arguments(device)
    assert variants(kernel, **arguments, capacity=140) == ["reference"]
    oracle.check_scores(problem, 0, range(140), dense_scores(kernel, arguments, 140)[0], oracle.bound(constants))


def test_queries_on_the_grid_are_rounded_as_the_model_rounds_them(device):
    """Their dot products are exact, so only the order of the last sum is free."""
    problem = make_problem([500, 301], [0, 0], 500)
    problem.q = oracle.on_fp4_grid(problem.q)
    blocks = torch.stack([torch.randperm(63), torch.randperm(63)]).int()
    dense = dense_scores(built("index_score"), problem.arguments(device), 504).cpu()
    candidates = built("index_score_candidates")(**problem.arguments(device), blocks=blocks.to(device)).cpu()
    for row in range(2):
        assert torch.equal(candidates[row], dense[row, oracle.candidate_positions(blocks[row])])
        assert (dense[row] == problem.scores(row, range(504), "bf16")[0]).float().mean() > 0.99


def test_fp8_scores_have_the_same_bits_in_every_launch(device):
    problem = make_problem([1100, 1099, 65, 0, 700], [0, 0, 0, 1, 1], 1100, **V32)
    damage_table(problem)
    problem.addressing["requests"][-1] = 1
    spec = {"kernels": {"index_score": {"with": V32, "sweep": {"tiles": [4], "stages": [1], "consumers": [8]}}}}
    other = tilecast.build(spec, targets=[built_target("sm_90a")]).index_score
    arguments, blocks = problem.arguments(device), torch.arange(138, device=device).int().repeat(5, 1)
    kernel = built("index_score", "sm_90a", **V32)
    expected = dense_scores(kernel, arguments, 1104, "tensor_cores_pages")
    assert torch.equal(dense_scores(other, arguments, 1104, "tensor_cores_pages"), expected)
    for variant in WHOLE_PAGES:
        assert torch.equal(dense_scores(kernel, arguments, 1104, variant), expected)
    assert torch.equal(built("index_score_candidates", "sm_90a", **V32)(**arguments, blocks=blocks), expected)


RINGS = {
    "a long row": ("whole_pages_few", {}, 64, [290000, 0, 700, 65], [0, 1, 2, 2]),
    "even rows": ("whole_pages_few", {"consumers": 8}, 64, [9000, 8999, 8900, 9000, 9001], [0, 0, 1, 2, 2]),
    "32 rows": ("whole_pages_few", {}, 128, [0] * 21 + [*range(3000, 2300, -64)], [*range(21)] + [21] * 11),
    "several teams a block": (
        "whole_pages_many",
        {},
        192,
        [row * 997 % 9000 for row in range(100)],
        [row * 2 // 3 for row in range(100)],
    ),
}


@pytest.mark.parametrize(("variant", "sweep", "page_size", "lengths", "requests"), RINGS.values(), ids=RINGS)
def test_whole_pages_go_round_the_ring(device, variant, sweep, page_size, lengths, requests):
    """The contexts repeat a few pages, whose scores the general variant gives."""
    constants, keys = {"cache_format": "fp8", "heads": 8, "page_size": page_size}, 3 * page_size
    problem = make_problem([keys] * len(lengths), [0] * len(lengths), keys, **constants)
    spec = {"kernels": {"index_score": {"with": constants, "sweep": sweep}}}
    kernel, arguments = tilecast.build(spec, targets=[built_target("sm_90a")]).index_score, problem.arguments(device)
    known = dense_scores(kernel, arguments, keys, "tensor_cores_pages").cpu().view(len(lengths), 3, page_size)
    oracle.check_scores(problem, 0, range(keys), known[0].flatten(), oracle.bound(constants))

    choices = torch.randint(4, (len(requests), max(lengths) // page_size + 1))  # The fourth page is invisible.
    table = torch.cat([problem.addressing["page_table"][0], torch.tensor([-1])])[choices]
    long = {"page_table": table, "requests": torch.tensor(requests), "lengths": torch.tensor(lengths)}
    arguments |= {name: tensor.int().to(device) for name, tensor in long.items()}
    got = dense_scores(kernel, arguments, max(lengths), variant).cpu()
    for row, length in enumerate(lengths):
        pages = torch.cat([known[row], torch.full((1, page_size), -INF)])
        assert torch.equal(got[row, :length], pages[choices[requests[row]]].flatten()[:length])
        assert (got[row, length:] == -INF).all()


@pytest.mark.gpu
def test_no_copy_overtakes_the_reads_of_a_buffer(device):
    """Without a proxy fence after the reads, four in ten launches went wrong at this shape on an H100."""
    requests, pages = 8, 2048
    problem = make_problem([64] * 3 * requests, [row // 3 for row in range(3 * requests)], 4096, **V32)
    kernel, arguments = built("index_score", "sm_90a", **V32), problem.arguments(device)
    arguments["cache"] = arguments["cache"][arguments["page_table"][0].repeat(requests * pages // 64)]
    arguments["page_table"] = torch.randperm(requests * pages, device=device).int().view(requests, pages)
    arguments["lengths"].fill_(64 * pages)
    expected = dense_scores(kernel, arguments, 64 * pages, "tensor_cores_pages")
    square = torch.randn(4096, 4096, device=device).bfloat16()
    for launch in range(200):
        if launch % 2:
            square @ square
        assert torch.equal(dense_scores(kernel, arguments, 64 * pages, "whole_pages_many"), expected)


@pytest.mark.parametrize(("keys", "launches"), [(150_000, 1), on_gpu(3_000_000, 100)])
def test_gathered_keys_have_the_same_bits_in_any_ring(device, keys, launches):
    """Blocks take several steps and teams. Pages end inside tiles, and every fourth is invisible."""
    constants = {"heads": 8, "page_size": 20, "fill_tail": False}
    problem = make_problem([60] * 5, [0] * 5, 60, **constants)
    pages = torch.cat([problem.addressing["page_table"][0, :3], torch.tensor([-1])])
    long = {
        "page_table": pages[torch.randint(4, (4, keys // 20))],
        "requests": torch.tensor([0, 1, 2, 2, 3]),
        "lengths": torch.tensor([keys, 7, keys // 50, keys // 50 - 1, 700]),
    }
    arguments = problem.arguments(device) | {name: tensor.int().to(device) for name, tensor in long.items()}
    spec = {"kernels": {"index_score": {"with": constants, "sweep": {"consumers": 8, "tiles": 2, "stages": 2}}}}
    expected = dense_scores(tilecast.build(spec, targets=[built_target("sm_90a")]).index_score, arguments, keys)
    assert 0.7 < expected[0].isfinite().float().mean() < 0.8
    for _ in range(launches):
        assert torch.equal(dense_scores(built("index_score", **constants), arguments, keys), expected)


@pytest.mark.parametrize("scale_byte", [0, 1, 2, 3, 100, 128, 129, 200, 252, 253, 254])
def test_every_scale(device, scale_byte):
    problem = make_problem([64], [0], 64)
    payload, scales = torch.randint(256, (192, 64)).byte(), torch.full((192, 4), scale_byte).byte()
    if scale_byte > 252:
        payload &= 0xBB  # Larger codes would pass the range of bf16.
    problem.cache, problem.keys = oracle.to_pages(payload, scales, 64), oracle.decode(payload, scales, "fp4")
    problem.q *= 2.0 ** ((127 - scale_byte) // 2)
    for variant in ("whole_pages_many", "tensor_cores_pages", "reference")[built_target("sm_90a") == "sm_80" :]:
        scores = dense_scores(built("index_score"), problem.arguments(device), 64, variant)
        oracle.check_scores(problem, 0, range(64), scores[0], 2**-6)


def test_without_fill_tail_nothing_past_a_length_is_written(device):
    problem = make_problem([0, 65, 63, 400, -1], [0] * 5, 300)
    kernel, arguments = built("index_score", fill_tail=False), problem.arguments(device)
    for variant in variants(kernel, **arguments, capacity=1000):
        for row, scores in enumerate(dense_scores(kernel, arguments, 1000, variant)):
            length = problem.length(row)
            oracle.check_scores(problem, row, range(length), scores[:length], 2**-6)
            past_the_table = max(int(problem.lengths[row]), length)
            assert (scores[length:past_the_table] == -INF).all()
            assert (scores[past_the_table:] == POISON).all()


def test_more_rows_than_one_schedule_holds(device):
    lengths = {0: 5, 251: 300, 252: 299, 253: 17, 499: 300}
    problem = make_problem([lengths.get(row, 0) for row in range(500)], [row // 253 for row in range(500)], 300)
    scores = dense_scores(built("index_score", fill_tail=False), problem.arguments(device), 300)
    assert (scores != POISON).sum(1).tolist() == problem.lengths.tolist()
    for row, length in lengths.items():
        oracle.check_scores(problem, row, range(length), scores[row, :length], 2**-6)


def test_an_empty_cache_and_no_rows(device):
    problem = make_problem([5], [0], 64)
    arguments = problem.arguments(device)
    assert (dense_scores(built("index_score"), arguments | {"cache": arguments["cache"][:0]}, 9) == -INF).all()
    nothing = {name: arguments[name][:0] for name in ("q", "weights", "lengths", "requests")}
    assert dense_scores(built("index_score"), arguments | nothing, 9).shape == (0, 9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"page_table": None}, "come together"),
        ({"slot_table": torch.zeros(1, 4, dtype=torch.int32)}, "not both"),
        ({"ratio": 0}, "at least 1"),
    ],
)
def test_wrong_addressing_is_refused(device, change, message):
    arguments = make_problem([5], [0], 64).arguments(device) | oracle.to_device(change, device)
    with pytest.raises(tilecast.ArgumentError, match=message):
        dense_scores(built("index_score"), arguments, 9)


@pytest.mark.parametrize(
    "constants",
    [
        V41,
        {"cache_format": "fp8"},
        {"cache_format": "fp8", "scale_format": "ue8m0", "head_dim": 256, "page_size": 5},
        {"cache_format": "fp8", "scale_format": "packed_ue8m0"},
    ],
    ids=str,
)
def test_store(device, constants):
    dim, page_size = constants.get("head_dim", 128), constants.get("page_size", 64)
    keys = torch.randn(2 * page_size + 3, dim) * 2.0 ** torch.randint(-30, 30, (2 * page_size + 3, 1))
    keys[0], keys[1] = 0, (torch.arange(dim) % 32 - 7) / 4  # The second has every tie, at a scale of 1.
    keys[2], keys[3] = -keys[1], torch.finfo(torch.bfloat16).max
    keys = keys.bfloat16()
    slots = torch.cat([torch.randperm(3 * page_size)[: 2 * page_size], torch.tensor([-1, 3 * page_size, 2**32 + 1])])
    parts = []
    for part in oracle.encode(keys[:-3], constants.get("cache_format", "fp4"), constants.get("scale_format")):
        parts.append(torch.full((3 * page_size, part.shape[1]), 77, dtype=torch.uint8).index_copy(0, slots[:-3], part))
    expected = oracle.to_pages(*parts, page_size)
    for variant in ("vectorised", "reference"):
        cache = torch.full((3, -(-expected.shape[1] // 16) * 16), 77, dtype=torch.uint8, device=device)
        cache = cache[:, : expected.shape[1]]
        built("index_store", **constants)(keys.to(device), slots.to(device), cache, variant=variant)
        assert torch.equal(cache.cpu(), expected)


def test_store_copies_bf16_keys(device):
    keys, cache = torch.randn(3, 128, device=device).bfloat16(), torch.zeros(5, 128, device=device).bfloat16()
    built("index_store", cache_format="bf16")(keys, torch.tensor([4, 5, 1], dtype=torch.int32, device=device), cache)
    assert torch.equal(cache[[4, 1]], keys[[0, 2]])
    assert not cache[[0, 2, 3]].any()
