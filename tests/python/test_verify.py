"""verify against sample, and the statistics of its rejection sampling against float64."""

import numpy as np
import pytest
import torch

import tilecast
from sampling_oracle import (
    INF,
    NAN,
    TOP,
    Filters,
    adjusted,
    as_float64,
    bits_of,
    check_distribution,
    hard_rows,
    log_softmax,
    on_gpu,
    random_adjustments,
    request_tensors,
    sample_kernel,
    survivors,
    usable_variants,
)

STEPS = 3
OUTPUTS = dict.fromkeys(("logprobs", "processed_logits", "top_ids", "top_logprobs", "ranks"), True)
PADDING = (-INF, -INF, -1, -INF, 0)
FILTERS = [Filters(20, 0.95, 0, 0.7), Filters(p=0.9), Filters(temperature=0), Filters(), Filters(3)]


def verify_kernel(vocab):
    return tilecast.kernel("verify", vocab=vocab, steps=STEPS, top=TOP)


def integers(values, device):
    return torch.tensor(values, dtype=torch.int32, device=device)


def right_drafts(logits, inputs, adjustments, lengths):
    """What sample draws for each row, given the chain's tokens so far, and its other outputs."""
    results = []
    for request, length in enumerate(lengths):
        chain = []
        for row in range(len(results), len(results) + length):
            own = {name: values[row if name == "position" else request][None] for name, values in inputs.items()}
            row_logits = adjusted(logits, row, request, adjustments, chain)[None].to(logits.device)
            results.append(sample_kernel(logits.shape[1])(row_logits, **own, **OUTPUTS))
            chain.append(int(results[-1][0]))
    return [torch.cat(output) for output in zip(*results, strict=True)]


@pytest.mark.parametrize("vocab", [1024, on_gpu(32000), on_gpu(151936)])
@pytest.mark.parametrize("is_adjusted", [False, True])
def test_a_chain_is_what_sample_draws(device, vocab, is_adjusted):
    lengths, expected_counts = [4, 4, 1, 3, 4], [4, 2, 1, 1, 3]
    starts = np.cumsum([0, *lengths]).tolist()
    row = hard_rows(vocab)["zipf"][0] + 3
    logits = row.repeat(starts[-1], 1).to(device)
    inputs = request_tensors(FILTERS, device) | {"position": torch.arange(len(logits), device=device)}
    favourites = row.topk(30).indices.tolist()
    adjustments = random_adjustments(len(lengths), len(logits), vocab, favourites) if is_adjusted else {}
    drawn, *details = right_drafts(logits, inputs, adjustments, lengths)
    drafts = drawn.clone()
    drafts[starts[1] + 1] = (drafts[starts[1] + 1] + 1) % vocab
    drafts[starts[3]] = -1
    drafts[starts[4] + 2] = vocab
    inputs |= {name: values.to(device) for name, values in adjustments.items()}
    inputs |= {"logits": logits, "starts": integers(starts, device), "drafts": drafts}

    chains = [range(first, first + count) for first, count in zip(starts, expected_counts, strict=False)]
    expected_tokens = [drawn[rows].tolist() + [-1] * (STEPS + 1 - len(rows)) for rows in chains]
    dropped = sorted(set(range(len(logits))).difference(*chains))
    for detail, padding in zip(details, PADDING, strict=True):
        detail[dropped] = padding
    for variant in usable_variants(verify_kernel(vocab), **inputs):
        tokens, counts, *outputs = verify_kernel(vocab)(**inputs, **OUTPUTS, variant=variant)
        assert (tokens.tolist(), counts.tolist()) == (expected_tokens, expected_counts), variant
        assert all(torch.equal(bits_of(a), bits_of(b)) for a, b in zip(outputs, details, strict=True)), variant


@pytest.mark.parametrize(("vocab", "chains"), [(1024, 3), on_gpu(151936, 200)])
def test_draft_logits_give_the_same_bits_everywhere(device, vocab, chains):
    """Some rows of the draft logits are hard. On a GPU the batch is so large that steps get launches of their own."""
    rows, kernel = chains * (STEPS + 1), verify_kernel(vocab)
    logits = hard_rows(vocab)["zipf"][0].repeat(rows, 1).to(device) * 2
    draft_logits = logits + torch.randn_like(logits) / 2
    drafts = draft_logits.softmax(1).multinomial(1)[:, 0].int()
    draft_logits[1], draft_logits[4, ::2], draft_logits[8, :9] = -INF, NAN, INF
    inputs = request_tensors([FILTERS[chain % len(FILTERS)] for chain in range(chains)], device)
    inputs |= {"logits": logits, "position": torch.arange(rows, device=device), "drafts": drafts}
    inputs["starts"] = integers(range(0, rows + 1, STEPS + 1), device)
    expected = kernel(**inputs, draft_logits=draft_logits, logprobs=True, variant="reference")
    backwards = {"draft_logits": draft_logits.flip(0), "draft_rows": integers(range(rows)[::-1], device)}
    for variant in usable_variants(kernel, **inputs, **backwards):
        results = kernel(**inputs, **backwards, logprobs=True, variant=variant)
        assert all(torch.equal(a, b) for a, b in zip(results, expected, strict=True)), variant
    alone = {name: values[: STEPS + 1 if len(values) == rows else 1] for name, values in inputs.items()}
    tokens, _ = kernel(**alone | {"starts": inputs["starts"][:2]}, draft_logits=draft_logits[: STEPS + 1])
    assert torch.equal(tokens[0], expected[0][0])


def test_broken_chains_are_empty(device):
    """Too long, backwards, and beyond either end of the rows."""
    logits = torch.eye(1024, device=device)[:8]
    starts = integers([-2, 0, 5, 7, 9, 2**31 - 1, 0, 0], device)
    inputs = request_tensors([Filters(temperature=0)] * 8, device)
    for variant in ("spread", "reference"):
        tokens, counts = verify_kernel(1024)(logits, starts, integers(range(8), device), **inputs, variant=variant)
        assert counts.tolist() == [0, 0, 2, 0, 0, 0, 0]
        assert tokens[2].tolist() == [5, 6, -1, -1]
        assert (tokens[counts == 0] == -1).all()


@pytest.mark.parametrize(
    ("vocab", "filters", "draws", "planted"),
    [
        (1024, Filters(6, temperature=0.8), 250, 4),
        on_gpu(1024, Filters(p=0.9), 10**6, 0.05),
        on_gpu(1024, Filters(50, 0.95, 0, 0.7), 10**6, 0.05),
        on_gpu(32000, Filters(temperature=1.3), 10**5, 1.2),
    ],
)
def test_rejection_sampling_gives_the_models_distribution(device, vocab, filters, draws, planted):
    """The drafts come from sample with the same seeds and positions, so no noise may be used twice. The planted bias is
    a drafter that favours one token more than its logits admit."""
    row = hard_rows(vocab)["zipf"][0].to(device)
    draft_row = row + torch.randn(vocab, generator=torch.manual_seed(2)).to(device)
    inputs = request_tensors([filters], device) | {"position": torch.arange(2 * draws, device=device)}
    inputs["requests"] = torch.zeros(2 * draws, dtype=torch.int32, device=device)
    drafting = {name: inputs[name] for name in ("temperature", "seed", "position", "requests")}
    inputs["starts"] = torch.arange(0, 2 * draws + 1, 2, dtype=torch.int32, device=device)

    def verify(drafter):
        drafts = sample_kernel(vocab)(drafter.expand(2 * draws, -1), **drafting)
        rows = {"logits": row.expand(2 * draws, -1), "draft_logits": draft_row.expand(2 * draws, -1)}
        tokens, counts = verify_kernel(vocab)(**rows, **inputs, drafts=drafts)
        assert torch.equal(counts == 2, tokens[:, 0] == drafts[::2])
        return tokens[:, 0].bincount(minlength=vocab).cpu().numpy(), float((counts == 2).double().mean())

    counts, accepted = verify(draft_row)
    check_distribution(row, filters, counts)
    order, _, kept = survivors(as_float64(row), filters)
    p = np.exp(log_softmax(as_float64(row), np.isin(np.arange(vocab), order[:kept]), filters.temperature))
    q = np.exp(log_softmax(as_float64(draft_row), np.ones(vocab, bool), filters.temperature))
    assert accepted == pytest.approx(np.minimum(p, q).sum(), abs=2 / draws**0.5)

    with pytest.raises(AssertionError, match="chi-squared"):
        check_distribution(row, filters, verify(draft_row + planted * (torch.arange(vocab) == order[1]).to(device))[0])
