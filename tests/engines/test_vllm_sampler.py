"""Sampling in a whole vLLM."""

import os

import pytest
from sessions import assert_checked, notes, served
from vllm_models import DENSE, VOCAB, generate, runner_of, start

SEEDED = {"temperature": 2.0, "top_k": 60, "top_p": 0.97, "min_p": 0.001, "seed": 11}
NEIGHBOURS = [
    {"temperature": 0},
    {"temperature": 0.5, "repetition_penalty": 1.5, "logit_bias": {3: 2.0}},
    {"top_p": 0.5, "logprobs": 2},
]


def tokens(outputs):
    return [list(output.token_ids) for output in outputs]


def fix_logits(llm):
    """Each row's logits then depend on its request's position alone, and not on the rounding of its batch."""
    import torch

    runner = runner_of(llm)
    table = torch.randn(VOCAB, generator=torch.Generator().manual_seed(0)).mul(3).to(runner.device, torch.bfloat16)
    runner.model_state.compute_sample_logits = lambda hidden: table.repeat(len(hidden), 1)
    return table.float().cpu()


@pytest.mark.short
def test_seeded_request_ignores_its_neighbours():
    llm = start(DENSE, logprobs_mode="processed_logprobs")
    fix_logits(llm)
    (alone,) = tokens(generate(llm, [SEEDED], tokens=6))
    assert len(set(alone)) > 2
    for neighbour in NEIGHBOURS:
        assert tokens(generate(llm, [SEEDED, neighbour], tokens=6))[0] == alone
    assert tokens(generate(llm, [SEEDED | {"seed": 12}], tokens=6))[0] != alone


def test_processors_act_before_the_draw():
    llm = start(DENSE)
    best = fix_logits(llm).argsort(descending=True, stable=True).tolist()
    settings = [
        {"temperature": 0, "presence_penalty": 2.0, "frequency_penalty": 2.0},
        {"logit_bias": {5: 100.0}, "top_k": 1},
        {"allowed_token_ids": [17], "top_p": 0.9},
    ]
    assert tokens(generate(llm, settings)) == [best[:3], [5] * 3, [17] * 3]
    # The next requests take the same places.
    assert tokens(generate(llm, [{"temperature": 0}, {"top_k": 1}, {"min_p": 1.0}])) == [[best[0]] * 3] * 3


@pytest.mark.parametrize("mode", ["raw_logprobs", "processed_logprobs", "processed_logits"])
def test_log_probabilities_are_vllms(mode):
    llm = start(DENSE, logprobs_mode=mode)
    settings = [{"temperature": 0}, {"temperature": 2.0, "top_k": 4}, {"top_p": 0.99, "repetition_penalty": 1.3}]

    def likeliest():
        outputs = generate(llm, [each | {"logprobs": 3} for each in settings], tokens=1)
        entries = [output.logprobs[0].items() for output in outputs]
        return [{token: entry.logprob for token, entry in each if entry.rank <= 3} for each in entries]

    ours = likeliest()
    runner_of(llm).tilecast.enabled = False
    assert ours == [pytest.approx(each, abs=1e-4) for each in likeliest()]


def test_self_check_of_the_filters():
    os.environ["TILECAST_CHECK"] = "1"
    llm = start(DENSE)
    generate(llm, [SEEDED, {"temperature": 0}, {"temperature": 2.0, "top_p": 0.8}])
    assert_checked(runner_of(llm).tilecast, "sampler")


def test_speculation_keeps_vllms_draws():
    os.environ["TILECAST_CHECK"] = "1"
    speculation = {"method": "ngram_gpu", "num_speculative_tokens": 2, "prompt_lookup_min": 1, "prompt_lookup_max": 2}
    llm = start(DENSE, speculative_config=speculation)
    runner, verified = runner_of(llm), []
    verify = runner.rejection_sampler
    runner.rejection_sampler = lambda *arguments: verified.append(1) or verify(*arguments)
    best = fix_logits(llm).argsort(descending=True)[:3].tolist()
    settings = [{"temperature": 2.0, "top_k": 3, "seed": 1}, {"top_p": 0.7, "seed": 2}]
    ours = tokens(generate(llm, settings, [best * 2] * 2, tokens=5))
    assert verified
    assert served(runner.tilecast) == {"top-k and top-p"}
    assert "drafts are verified with vLLM's noise" in notes(runner.tilecast)
    assert_checked(runner.tilecast, "top-k and top-p")
    runner.tilecast.enabled = False
    assert ours == tokens(generate(llm, settings, [best * 2] * 2, tokens=5))
