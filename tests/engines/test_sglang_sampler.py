"""The plugin in SGLang's real sampling pipeline."""

import msgspec
import pytest
import torch
from sessions import assert_checked, notes
from sglang.srt.layers.logits_processor import SamplingMaskStatus
from sglang.srt.model_executor.forward_batch_info import ForwardMode
from sglang.srt.sampling.sampling_batch_info import ProcessorRows
from test_sglang_layers import VOCAB, start

import tilecast
from bench.engine.sglang_layers import worker
from bench.engine.sglang_sampling import POSITION, batch_of, draw, sampling_info

PENALTIES = {"repetition_penalty": 1.5, "frequency_penalty": 0.4, "presence_penalty": 0.3}
GREEDY = {"temperature": 0}


class EvenTokens:
    """A grammar, with a mask in xgrammar's form."""

    finished = False

    def is_terminated(self):
        return False

    def accept_token(self, _token):
        pass

    rollback = accept_token

    def allocate_vocab_mask(self, vocab_size, batch_size, device):
        return torch.full((batch_size, vocab_size // 32), -1, dtype=torch.int32)

    def fill_vocab_mask(self, mask, row):
        mask[row] = 0x55555555

    def fill_vocab_mask_batched(self, entries, mask):
        self.fill_vocab_mask(mask, [entry.row for entry in entries])

    def move_vocab_mask(self, mask, device):
        return mask

    def apply_vocab_mask(self, logits, vocab_mask):
        logits[vocab_mask[:, 0] != -1, 1::2] = -torch.inf


def with_grammar(info, row):
    info.grammars = [EvenTokens() if each == row else None for each in range(len(info.top_ks))]
    info.facts = msgspec.structs.replace(info.facts, grammar=True)
    return info


def test_filters_each_see_the_whole_distribution():
    """After top-k the first token has 0.57 of the mass, so top-p after top-k would keep it alone."""
    with worker():
        runner = start(torch.nn.Module(), "sampler")
        logits = torch.full((VOCAB,), -30.0)
        logits[[7, 8, 9, 10]] = torch.tensor([0.4, 0.3, 0.2, 0.1]).log()
        settings = [{"top_k": 2, "top_p": 0.5}] * 16 + [{"min_p": 0.9}, GREEDY]
        tokens, _ = draw(runner.sampler, logits.repeat(len(settings), 1), batch_of(sampling_info(VOCAB, settings)))
        assert (set(tokens[:16].tolist()), tokens[16:].tolist()) == ({7, 8}, [7, 7])
        assert_checked(runner.tilecast, "sampler")


def test_plain_greedy_batch_takes_the_first_maximum():
    with worker():
        runner, logits = start(torch.nn.Module(), "sampler"), torch.randn(3, VOCAB)
        logits[1, [40, 300]] = 9
        tokens, _ = draw(runner.sampler, logits, batch_of(sampling_info(VOCAB, [GREEDY] * 3)))
        assert tokens.tolist() == [logits[0].argmax(), 40, logits[2].argmax()]
        assert_checked(runner.tilecast, "sampler")


@pytest.mark.parametrize("filters", [{"top_k": 30, "top_p": 0.9, "min_p": 0.001}, GREEDY])
@pytest.mark.parametrize("most", [5, 21])
def test_stages_and_log_probabilities_are_sglangs(filters, most):
    """SGLang computes 21 log-probabilities itself, from logits that tilecast has adjusted."""
    with worker():
        runner, logits = start(torch.nn.Module(), "sampler"), torch.randn(VOCAB).repeat(4, 1) * 2
        best = logits[0].argsort(descending=True).tolist()
        settings = [
            {"logit_bias": {str(best[9]): 3.0}},
            {"min_new_tokens": 4, "stop_token_ids": [token for token in best[:9] if token % 2 == 0]},
            {**PENALTIES, "logit_bias": {str(best[0]): 4.0, str(best[2]): -100.0}},
            {"min_new_tokens": 3, "stop_token_ids": best[:1]},
        ]
        results = []
        for runner.tilecast.enabled in (True, False):
            info = sampling_info(VOCAB, [each | filters for each in settings], [best[0], best[1], best[0]])
            tokens, output = draw(runner.sampler, logits.clone(), batch_of(with_grammar(info, 1), [3, most, 4, 1]))
            assert torch.equal(output.next_token_logits, logits) == (runner.tilecast.enabled and most == 5)
            assert info.penalties.pool.tables.lens[:3].tolist() == [4] * 3
            results.append((output.next_token_top_logprobs_idx, output.next_token_top_logprobs_val))
            if filters is GREEDY:
                results[-1] += (tokens.long(), output.next_token_logprobs)
        torch.testing.assert_close(*results, atol=1e-4, rtol=0)
        assert_checked(runner.tilecast, "sampler")


def _with_processor(batch):
    info = batch.sampling_info
    info.custom_params = [None] * len(info.top_ks)
    info.custom_logit_processors = [ProcessorRows(lambda rows, *_, **__: rows.flip(1), [0], torch.tensor([0]))]
    info.facts = msgspec.structs.replace(info.facts, custom_logit_processor=True)


# What the first request of a batch may ask for, and the second and the third never do.
NEIGHBOURS = [
    lambda batch: with_grammar(batch.sampling_info, 0),
    lambda batch: vars(batch).update(return_logprob=True, top_logprobs_nums=[3] + [0] * 4),
    lambda batch: vars(batch).update(return_logprob=True, top_logprobs_nums=[30] + [0] * 4),
    lambda batch: vars(batch).update(
        return_logprob=True, top_logprobs_nums=[0] * 5, token_ids_logprobs=[[5]] + [None] * 4
    ),
    lambda batch: vars(batch.sampling_info).update(sampling_mask_batch_indices=torch.tensor([0])),
    lambda batch: vars(batch).update(forward_mode=ForwardMode.EXTEND, positions=None, seq_lens=batch.seq_lens + 1),
    _with_processor,
]


@pytest.mark.parametrize("deterministic", [False, True])
def test_seeded_requests_draw_the_same_whatever_their_neighbours_ask_for(deterministic):
    with worker(enable_deterministic_inference=deterministic):
        runner, logits = start(torch.nn.Module(), "sampler"), torch.randn(5, VOCAB)
        seeded = [{"sampling_seed": 1}, {"sampling_seed": 2, "top_p": 0.9}, {"sampling_seed": 3, **PENALTIES}] * 2
        alone = [
            int(draw(runner.sampler, row[None].clone(), batch_of(sampling_info(VOCAB, [each], [4, 4])))[0])
            for row, each in zip(logits[1:], seeded, strict=False)
        ]
        by_definition = tilecast.kernel("sample", vocab=VOCAB)
        assert alone[0] == by_definition(logits[1:2], seed=torch.tensor([1]), position=torch.tensor([POSITION]))
        for ask in NEIGHBOURS:
            batch = batch_of(sampling_info(VOCAB, [{"top_k": 4, "logit_bias": {"6": 1.0}}, *seeded[:4]], [4, 4]))
            ask(batch)
            assert draw(runner.sampler, logits.clone(), batch)[0][1:].tolist() == alone
        assert_checked(runner.tilecast, "sampler")


def test_sampling_mask_holds_what_may_be_drawn():
    with worker():
        runner, logits = start(torch.nn.Module(), "sampler"), torch.randn(2, VOCAB)
        info = sampling_info(VOCAB, [{}, {"top_k": 3, "temperature": 0.5}])
        info.sampling_mask_batch_indices = torch.tensor([1])
        tokens, output = draw(runner.sampler, logits.clone(), batch_of(info))
        mask, (values, ids) = output.sampling_mask_output, logits[1].topk(3)
        assert (mask.statuses.tolist(), mask.lengths.tolist()) == ([SamplingMaskStatus.OK], [3])
        assert mask.token_ids[0, :3].tolist() == ids.tolist()
        torch.testing.assert_close(mask.selected_logprobs, (values / 0.5).log_softmax(0)[ids == tokens[1]])


def test_seeds_stay_with_a_watermark():
    with worker():
        runner, logits = start(torch.nn.Module(), "sampler", watermark=object()), torch.randn(2, VOCAB)
        batch = batch_of(sampling_info(VOCAB, [{"sampling_seed": 1, "top_k": 100}, {}]))
        ours, theirs = (draw(runner.sampler, logits.clone(), batch)[0] for runner.tilecast.enabled in (True, False))
        assert torch.equal(ours, theirs)
        assert "batches with a seed: a watermark" in notes(runner.tilecast)
