"""sample against float64 and the documented generator, and the statistics of its draws."""

import pytest
import torch

import tilecast
from sampling_oracle import (
    INF,
    NAN,
    TOP,
    Filters,
    as_float64,
    bits_of,
    check_distribution,
    check_row,
    hard_batch,
    hard_rows,
    kernel_for,
    noise,
    on_gpu,
    philox,
    request_tensors,
    sample_kernel,
    tempered,
    usable_variants,
)

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}


def check_variants(kernel, logits, all_filters, ties="first", raw=False, skip=()):
    inputs = request_tensors(all_filters, logits.device) | {"logits": logits}
    calls = [{name: values[row : row + 1] for name, values in inputs.items()} for row in range(len(logits))]
    original, first = logits.clone(), None
    for variant in usable_variants(kernel, **calls[0]):
        if variant in skip:
            continue
        rows = [kernel(**call, logprobs=True, processed_logits=True, variant=variant) for call in calls]
        results = [torch.cat(output).cpu() for output in zip(*rows, strict=True)]
        if first is None:
            first = tokens, logprobs, processed = results
            for row, filters in enumerate(all_filters):
                outputs = int(tokens[row]), float(logprobs[row]), processed[row]
                seed, position = int(inputs["seed"][row]), int(inputs["position"][row])
                check_row(logits[row].cpu(), filters, seed, position, outputs, ties, raw)
        assert all(torch.equal(bits_of(a), bits_of(b)) for a, b in zip(results, first, strict=True)), variant
    assert first is not None
    assert torch.equal(bits_of(logits), bits_of(original))


def with_temperatures(logits, all_filters):
    """Logits near the largest float keep a temperature of 1, since a lower one would overflow the processed row."""
    temperatures = [1, 0.7, 2, 0, 1, 0.05, 1.3, NAN, 1, 9e-7, 1e30]
    huge = (logits.float().nan_to_num(0, 0, 0).abs() > 1e30).any(1)
    return [
        filters._replace(temperature=1 if huge[row] else temperatures[row % len(temperatures)])
        for row, filters in enumerate(all_filters)
    ]


def test_the_oracle_is_philox():
    """Known answers that Random123 publishes."""
    assert philox((0, 0), (0, 0, 0, 0)).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    words = philox((0xA4093822, 0x299F31D0), (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344))
    assert words.tolist() == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


@pytest.mark.parametrize(
    ("vocab", "constants"),
    [
        (1024, {}),
        (1001, {"dtype": "f16", "ties": "all", "logprobs_mode": "raw", "id_dtype": "i64"}),
        *(on_gpu(vocab, {}) for vocab in [1, 32000, 50257, 131072, 151936, 262144, 2**20]),
        on_gpu(200064, {"dtype": "bf16", "logprobs_mode": "raw"}),
    ],
)
def test_hard_rows(device, vocab, constants):
    logits, all_filters = hard_batch(vocab, DTYPES[constants.get("dtype", "f32")])
    kernel, raw = sample_kernel(vocab, **constants), "logprobs_mode" in constants
    check_variants(kernel, logits.to(device), with_temperatures(logits, all_filters), constants.get("ties"), raw)


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
def test_long_rows(device, target):
    logits, all_filters = hard_batch(40000, torch.float32, ["zipf"])
    kernel = kernel_for(target, "sample", 40000, top=TOP)
    check_variants(kernel, logits.to(device), with_temperatures(logits, all_filters), skip=["reference"])


@pytest.mark.parametrize(("vocab", "dtype"), [(1024, "f32"), on_gpu(151936, "bf16"), on_gpu(2**20, "f32")])
def test_a_call_without_filters_draws_the_same_tokens(device, vocab, dtype):
    """It has kernels of its own."""
    kernel = sample_kernel(vocab, **{} if dtype == "f32" else {"dtype": dtype})
    logits = torch.stack([row for row, _ in hard_rows(vocab).values()]).to(device, DTYPES[dtype])
    for temperature in (0.7, 0):
        inputs = request_tensors([Filters(temperature=temperature)] * len(logits), device)
        expected = kernel(logits, **inputs)
        bare = {name: inputs[name] for name in ("temperature", "seed", "position")}
        assert torch.equal(kernel(logits, **bare, variant="unfiltered_packed"), expected)
        for row in range(len(logits)):
            call = {name: values[row : row + 1] for name, values in bare.items()}
            assert kernel(logits[row : row + 1], **call, variant="unfiltered_spread") == expected[row]
        scores = tempered(as_float64(logits[0]), 0.7) + noise(int(bare["seed"][0]), int(bare["position"][0]), vocab)
        assert expected[0] == (scores.argmax() if temperature else logits[0].argmax())


def test_requests_pick_filters_and_seeds(device):
    kernel = sample_kernel(1024)
    per_request = request_tensors([Filters(5), Filters(p=0.5, temperature=2), Filters(temperature=0)], device)
    del per_request["position"]
    requests = torch.tensor([2, -1, 0, 1, 1, 3, -(2**31)], dtype=torch.int32, device=device)
    logits, position = torch.randn(7, 1024, device=device), torch.arange(7, device=device)
    outputs = {"logprobs": True, "processed_logits": True}
    picked = kernel(logits, **per_request, position=position, requests=requests, **outputs)

    live = (requests >= 0) & (requests < 3)
    per_row = {name: values[requests[live].long()] for name, values in per_request.items()}
    direct = kernel(logits[live], **per_row, position=position[live], **outputs)
    for result, expected, padding in zip(picked, direct, [0, -INF, -INF], strict=True):
        assert torch.equal(result[live], expected)
        assert (result[~live] == padding).all()


def test_seeds_must_match_the_rows(device):
    seed, position = torch.arange(2, device=device), torch.arange(3, device=device)
    with pytest.raises(tilecast.ArgumentError, match="an entry for each of the 3 rows"):
        sample_kernel(1024)(torch.zeros(3, 1024, device=device), seed=seed, position=position)


def count_draws(row, filters, draws, by_seed=False):
    """How often each token is drawn, over consecutive positions of one seed or consecutive seeds of one position."""
    counts = torch.zeros(len(row), dtype=torch.int64, device=row.device)
    rows = min(draws, 10**6)
    inputs = {name: values.repeat(rows) for name, values in request_tensors([filters], row.device).items()}
    for first in range(0, draws, rows):
        inputs["seed" if by_seed else "position"] = torch.arange(first, first + rows, device=row.device)
        counts += sample_kernel(len(row))(row.expand(rows, -1), **inputs).bincount(minlength=len(row))
    return counts.cpu().numpy()


@pytest.mark.parametrize(
    ("vocab", "filters", "draws", "by_seed"),
    [
        (1024, Filters(8, temperature=1.5), 600, False),
        on_gpu(1024, Filters(300, 0.9, 1e-3, 0.9), 10**8, False),
        on_gpu(1024, Filters(), 10**7, True),
        on_gpu(131072, Filters(p=0.7), 10**6, False),
    ],
)
def test_draws_follow_the_filtered_distribution(device, vocab, filters, draws, by_seed):
    row = hard_rows(vocab)["zipf"][0].to(device)
    counts = count_draws(row, filters, draws, by_seed)
    check_distribution(row, filters, counts)

    # The same draws must fail against a row whose two best tokens have changed places.
    planted, best = row.clone(), row.topk(2)
    planted[best.indices] = best.values.flip(0)
    with pytest.raises(AssertionError, match="chi-squared"):
        check_distribution(planted, filters, counts)


@pytest.mark.gpu
def test_a_tail_20_nats_down_is_drawn():
    """131071 tokens at -20 hold 2.7e-4 of the mass, so 10^6 draws expect 270 of them, give or take 16."""
    row = torch.full((131072,), -20.0, device="cuda")
    row[0] = 0
    assert 200 < count_draws(row, Filters(), 10**6)[1:].sum() < 340


@pytest.mark.parametrize(("vocab", "rows"), [(1024, 20), on_gpu(131072, 1024)])
def test_a_request_replays_in_any_batch(device, vocab, rows):
    logits = torch.randn(rows, vocab, device=device) * 2
    inputs = request_tensors([Filters(50 * (row % 2), 0.9) for row in range(rows)], device) | {"logits": logits}
    tokens, logprobs = sample_kernel(vocab)(**inputs, logprobs=True)
    assert len(tokens.unique()) > rows // 2
    for size in (1, 5, rows // 2):
        picks = torch.randperm(rows, device=device)[:size]
        again = sample_kernel(vocab)(**{name: values[picks] for name, values in inputs.items()}, logprobs=True)
        assert torch.equal(again[0], tokens[picks])
        assert torch.equal(again[1], logprobs[picks])


@pytest.mark.gpu
def test_a_graph_follows_changed_requests():
    kernel, logits = sample_kernel(131072), torch.randn(4, 131072, device="cuda") * 3
    inputs = request_tensors([Filters()] * 4, "cuda")
    kernel(logits, **inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tokens, logprobs = kernel(logits, **inputs, logprobs=True)
    for filters in [Filters(50), Filters(p=0.7, temperature=2), Filters(temperature=0)]:
        for name, values in request_tensors([filters] * 4, "cuda").items():
            inputs[name].copy_(values)
        graph.replay()
        expected_tokens, expected_logprobs = kernel(logits, **inputs, logprobs=True)
        assert torch.equal(tokens, expected_tokens)
        assert torch.equal(logprobs, expected_logprobs)
