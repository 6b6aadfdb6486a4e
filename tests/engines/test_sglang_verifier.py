"""The plugin in SGLang's real check of drafts."""

import pytest
import torch
from sessions import assert_checked, notes, served
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.speculative import eagle_utils
from test_sglang_layers import VOCAB, start
from test_sglang_sampler import GREEDY, PENALTIES, with_grammar

from bench.engine.sglang_layers import worker
from bench.engine.sglang_sampling import batch_of, draw, sampling_info, verify, with_chains

CHAINS = {"speculative_algorithm": "EAGLE", "speculative_eagle_topk": 1, "speculative_num_draft_tokens": 3}


def kept(accept):
    return [row[:count] for row, count in zip(accept.accept_tokens().tolist(), accept.accept_lens, strict=True)]


@pytest.mark.parametrize("settings", [[{"min_p": 0.5}, GREEDY], [GREEDY] * 2])
@pytest.mark.parametrize("most_rows", [3, 5])
def test_chains(settings, most_rows):
    """Row i can draw only token i, so the first chain is right, and the second has a wrong second draft."""
    with worker(**CHAINS | {"speculative_num_draft_tokens": most_rows}):
        runner, logits = start(torch.nn.Module(), "sampler"), torch.eye(VOCAB)[:6] * 3
        batch = with_chains(batch_of(sampling_info(VOCAB, settings)), torch.tensor([[9, 0, 1], [9, 3, 7]]))
        accept, _ = verify(runner.sampler, logits, batch)
        assert (kept(accept), accept.accept_index.tolist()) == ([[0, 1, 2], [3, 4]], [[0, 1, 2], [3, 4, -1]])
        assert_checked(runner.tilecast, "verifier")

        # SGLang's graphs of the check enter further in.
        eagle_utils._verify_outputs = None
        step = batch.spec_info, batch, LogitsProcessorOutput(next_token_logits=logits), logits, batch.sampling_info
        results = eagle_utils.eagle_sample(*step, watermark=False)
        torch.testing.assert_close(results, (accept.tokens, accept.accept_lens, accept.accept_index))


@pytest.mark.parametrize("filters", [GREEDY, {"temperature": 0.7, "min_p": 1.0}])
@pytest.mark.parametrize("top", [[0] * 4, [4] * 4, [3, 0, 5, 1], [3, 0, 21, 1]])
def test_stages_and_log_probabilities_are_sglangs(filters, top):
    """Every row prefers token 1, then 2, 3 and so on, and keeps only its best."""
    with worker(**CHAINS):
        runner, logits = start(torch.nn.Module(), "sampler"), 3 - torch.arange(-1, VOCAB - 1).repeat(12, 1) / 7
        logits[:, 0] = -9
        settings = [{"logit_bias": {"5": 1.0}}, {}, PENALTIES, {"min_new_tokens": 3, "stop_token_ids": [1]}]
        chains, results = torch.tensor([[1, 5, 4], [1, 2, 2], [1, 2, 3], [1, 2, 2]]), []
        for runner.tilecast.enabled in (True, False):
            info = with_grammar(sampling_info(VOCAB, [each | filters for each in settings], [1]), 1)
            accept, output = verify(runner.sampler, logits.clone(), with_chains(batch_of(info, top), chains))
            assert kept(accept) == [[5, 5], [2, 2, 2], [2, 3, 4], [2, 2, 1]]
            assert torch.equal(output.next_token_logits, logits) == (runner.tilecast.enabled and 21 not in top)
            rows = accept.accept_mask().flatten().nonzero()[:, 0].tolist()
            tops = output.next_token_top_logprobs_idx, output.next_token_top_logprobs_val
            scores = [output.next_token_logprobs.view(12), *(tops if any(top) else ())]
            results.append([[[each[row] for row in rows] for each in scores], info.penalties.pool.tables[:2]])
            results[-1].append([isinstance(each, list) for each in tops])
        torch.testing.assert_close(*results, atol=1e-4, rtol=0)
        assert_checked(runner.tilecast, "verifier")


def test_rejection_sampling_keeps_what_sglang_keeps_and_gives_p():
    """The drafts are drawn from q. Of them, sum(min(p, q)) = 0.7 are kept, where their tokens alone would keep 0.25."""
    with worker(**CHAINS | {"speculative_num_draft_tokens": 2, "speculative_use_rejection_sampling": True}):
        runner, size, temperature = start(torch.nn.Module(), "sampler"), 300, 0.4
        p, q = torch.zeros(2, VOCAB)
        p[:4], q[:4] = torch.tensor([[0.4, 0.4, 0.1, 0.1], [0.1, 0.4, 0.1, 0.4]])
        runner.tilecast.check = None
        info = sampling_info(VOCAB, [{"temperature": temperature}] * size)
        batch = with_chains(batch_of(info), q.expand(size, -1).multinomial(1).repeat(1, 2), q.repeat(size, 1, 1))
        accept, _ = verify(runner.sampler, (temperature * p.log()).repeat(2 * size, 1), batch)
        assert abs((accept.accept_lens - 1).float().mean() - 0.7) < 0.08
        counts = accept.accept_tokens()[:, 0].bincount(minlength=4)
        assert ((counts - size * p[:4]) ** 2 / (size * p[:4])).sum() < 16.3  # Chi-squared, at 0.001.


def test_each_draft_meets_its_own_probabilities():
    """p is even over two tokens. Where q is all on the draft, half of the drafts are replaced by the other token."""
    with worker(**CHAINS, speculative_use_rejection_sampling=True):
        runner, size = start(torch.nn.Module(), "sampler"), 16
        logits, q = torch.full((3 * size, VOCAB), -torch.inf), torch.zeros(size, 2, VOCAB)
        logits[:, :2], q[:, :, :2] = 0, 0.5
        q[1::2, 1, :2] = torch.tensor([1.0, 0.0])
        info = sampling_info(VOCAB, [{"temperature": 2.0}] * size)
        accept, _ = verify(runner.sampler, logits, with_chains(batch_of(info), torch.zeros(size, 3).long(), q))
        assert {tuple(tokens[:2]) for tokens in kept(accept)[::2]} == {(0, 0)}
        assert {(*tokens[:2], len(tokens)) for tokens in kept(accept)[1::2]} == {(0, 0, 3), (0, 1, 2)}
        assert_checked(runner.tilecast, "verifier")


def test_speculation_keeps_a_seeded_text():
    with worker(**CHAINS, enable_deterministic_inference=True):
        runner, logits = start(torch.nn.Module(), "sampler"), torch.randn(3, VOCAB)
        settings, text = [{"sampling_seed": 5, "top_k": 50, **PENALTIES}], []
        for step, row in enumerate(logits):
            batch = batch_of(sampling_info(VOCAB, settings, text))
            batch.positions = batch.positions + step
            text.append(int(draw(runner.sampler, row[None].clone(), batch)[0]))
        chains = torch.tensor([[0, text[0], text[1]], [0, text[0], text[1] + 1]])
        batch = with_chains(batch_of(sampling_info(VOCAB, settings * 2)), chains)
        assert kept(verify(runner.sampler, logits.repeat(2, 1), batch)[0]) == [text, text[:2]]


def test_blocks():
    with worker(**CHAINS | {"speculative_algorithm": "DFLASH"}):
        assert "verifying drafts" in served(start(torch.nn.Module(), "sampler").tilecast)
        from sglang.srt.speculative import dflash_worker_v2

        drafts, bonus = dflash_worker_v2.compute_dflash_sampling_correct_drafts_and_bonus(
            candidates=torch.tensor([[9, 0, 1], [9, 3, 7]]),
            next_token_logits=torch.eye(VOCAB)[:6] * 3,
            sampling_info=sampling_info(VOCAB, [{"min_p": 0.5}] * 2),
        )
        assert (drafts.tolist(), bonus.tolist()) == ([2, 1], [2, 4])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"speculative_eagle_topk": 2}, "the drafts are a tree"),
        ({"speculative_algorithm": "NGRAM"}, "the drafts are a tree"),
        ({"speculative_use_rejection_sampling": True, "speculative_use_block_verification": True}, "block verif"),
        ({"speculative_accept_threshold_acc": 0.5}, "a threshold"),
    ],
)
def test_other_checks_stay(settings, reason):
    with worker(**CHAINS | settings):
        assert f"verifying drafts: {reason}" in notes(start(torch.nn.Module(), "sampler").tilecast)
