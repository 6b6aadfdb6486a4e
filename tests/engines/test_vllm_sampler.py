"""Sampling in a whole vLLM."""

import os

import numpy as np
import pytest
from sessions import assert_checked, notes, served
from tiny_models import DENSE, VOCAB
from vllm_models import generate, runner_of, start

from bench.engine import traffic
from conftest import in_fork

SEEDED = {"temperature": 2.0, "top_k": 60, "top_p": 0.97, "min_p": 0.001, "seed": 11}
GRAMMAR = {"extra_args": {"grammar": True}}
NGRAMS = {"method": "ngram_gpu", "num_speculative_tokens": 2, "prompt_lookup_min": 1, "prompt_lookup_max": 2}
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


def use_grammar(llm, *allowed):
    """The tokens that each row of a chain allows."""
    flags = np.stack([np.isin(np.arange(VOCAB), each) for each in allowed])
    masks = np.packbits(flags, axis=1, bitorder="little").view(np.int32)
    traffic.use_fixed_grammar(llm.llm_engine.engine_core.engine_core.scheduler, masks)


def forbid_copies(runner):
    """Without these vLLM can neither process the logits nor compute log-probabilities."""
    from vllm.v1.worker.gpu.sample import logprob

    logprob.compute_token_logprobs = runner.sampler.apply_sampling_params = None
    for processor in runner.sampler.logits_processors:
        processor.apply = None


def test_limits_are_vllms_and_need_no_copy():
    llm = start(DENSE)
    best = fix_logits(llm).argsort(descending=True, stable=True).tolist()
    use_grammar(llm, best[2:4])
    settings = [
        {"_bad_words_token_ids": [[best[1]], [best[0], best[0]]], "logprobs": 1},
        {"min_tokens": 2, "stop_token_ids": best[:1]},
        {"min_tokens": 2, "stop_token_ids": best[2:3], "logit_bias": {best[2]: 9.0}, **GRAMMAR},
    ]
    greedy, runner = [each | {"temperature": 0} for each in settings], runner_of(llm)
    runner.tilecast.enabled = False
    theirs = tokens(generate(llm, greedy))
    assert theirs == [[best[0], best[2], best[0]], [best[1], best[1], best[0]], [best[3], best[3], best[2]]]
    runner.tilecast.enabled = True
    forbid_copies(runner)
    assert tokens(generate(llm, greedy)) == theirs
    assert tokens(generate(llm, greedy[:0:-1])) == theirs[:0:-1]


def test_log_probabilities_include_the_grammar():
    """It leaves fewer tokens than are asked for."""
    llm = start(DENSE)
    logits = fix_logits(llm)
    use_grammar(llm, [0, 9])
    (entries,) = generate(llm, [GRAMMAR | {"logprobs": 4}], tokens=1)[0].logprobs
    first, second = logits[[0, 9]].log_softmax(0).tolist()
    expected = {0: first, 9: second, 1: -np.inf, 2: -np.inf}
    assert {token: entry.logprob for token, entry in entries.items()} == pytest.approx(expected, abs=1e-4)


def generate_mixed(llm, count):
    prompts = [[10, 11, 12, 10, 11]] * 4
    return [tokens(generate(llm, traffic.MIXED[first : first + 4], prompts, count)) for first in (0, 4)]


def test_self_check_of_a_mixed_batch():
    os.environ["TILECAST_CHECK"] = "1"
    llm = start(DENSE)
    use_grammar(llm, range(0, VOCAB, 3))
    generate(llm, [SEEDED, {"temperature": 2.0, "top_p": 0.8}, GRAMMAR])
    generate_mixed(llm, 4)
    assert_checked(runner_of(llm).tilecast, "sampler")


def test_speculation_never_changes_a_seeded_text():
    def run(**arguments):
        llm = start(DENSE, **arguments)
        runner, kept = runner_of(llm), []
        best = fix_logits(llm).argsort(descending=True)[:3].tolist()
        use_grammar(llm, *[best[1:]] * runner.decode_query_len)
        if verify := runner.rejection_sampler:
            runner.rejection_sampler = lambda *given: kept.append(verify(*given)) or kept[-1]
        forbid_copies(runner)
        settings = [
            {"temperature": 2.0, "top_k": 2, "seed": 1, "frequency_penalty": 0.1, "logprobs": 2},
            {"top_p": 0.7, "seed": 2, "_bad_words_token_ids": [[best[0]] * 3]},
            {"seed": 3, **GRAMMAR},
        ]
        outputs = generate(llm, settings, [best * 2] * 3, tokens=8)
        assert not verify or {1, 2} <= {count for step in kept for count in step.num_sampled.tolist()}
        return tokens(outputs), outputs[0].cumulative_logprob

    assert in_fork(lambda: run(speculative_config=NGRAMS)) == in_fork(run)


def test_self_check_of_drafts_with_logits():
    """The model drafts for itself, so without filters every draft is right."""
    os.environ["TILECAST_CHECK"] = "1"
    drafter = {"method": "draft_model", "num_speculative_tokens": 2, "draft_sample_method": "probabilistic"}
    llm = start(DENSE, speculative_config=drafter, kv_cache_memory_bytes=1 << 21)
    runner, kept = runner_of(llm), []
    runner.speculator.model.load_state_dict(runner.model.state_dict())
    use_grammar(llm, *(range(first, VOCAB, 3) for first in range(3)))
    verify = runner.rejection_sampler
    runner.rejection_sampler = lambda *given: kept.append(verify(*given)) or kept[-1]
    generate(llm, [{"temperature": 2.0, "seed": 1}, {"temperature": 1.5, "seed": 2}], tokens=7)
    assert {count for step in kept for count in step.num_sampled.tolist()} == {3}
    generate_mixed(llm, 4)
    assert_checked(runner.tilecast, "sampler", "verifier")


def test_another_way_to_verify_keeps_vllms_draws():
    os.environ["TILECAST_CHECK"] = "1"
    llm = start(DENSE, speculative_config=NGRAMS | {"rejection_sample_method": "block"})
    runner = runner_of(llm)
    best = fix_logits(llm).argsort(descending=True)[:3].tolist()
    settings = [{"temperature": 2.0, "top_k": 3, "seed": 1}, {"top_p": 0.7, "seed": 2}]
    ours = tokens(generate(llm, settings, [best * 2] * 2, tokens=5))
    assert served(runner.tilecast) == {"top-k and top-p"}
    assert "drafts are verified by the method block" in notes(runner.tilecast)
    assert_checked(runner.tilecast, "top-k and top-p")
    runner.tilecast.enabled = False
    assert ours == tokens(generate(llm, settings, [best * 2] * 2, tokens=5))
