"""SGLang's sampler: temperature, the filters and the draw.

SGLang applies each filter to the whole distribution, where `sample` takes top-p of what min-p and top-k have left. So a
batch that has both kinds takes two calls, top-p first. The other two filters do not depend on what was dropped before.

A batch with a seeded request stays with SGLang, so that request draws the token that it would without tilecast.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.layers.sampler import Sampler, top_k_top_p_min_p_filter_sorted_probs_torch

from tilecast.engines import differences
from tilecast.engines.hooks import require
from tilecast.engines.sampling import sample_need
from tilecast.engines.session import Session
from tilecast.engines.sglang import hooks

Tensor = torch.Tensor


def plan(session: Session, runner: Any) -> Callable[[], None]:
    require(type(runner.sampler) is Sampler, f"the sampler is {type(runner.sampler).__name__}")
    require(not runner.sampler.enable_deterministic, "deterministic inference seeds every request")
    require(runner.sampler.rl_on_policy_target is None, "the draws must match a trainer's")
    hooks.SAMPLE.find()
    draw = _Draw(session, runner.model_config.vocab_size)
    session.serve("sampler", "temperature, filters, draw", [draw.need], "in one call, or two for top-p with another")
    session.leave(
        "sampler", "batches with seeds, log-probabilities or masks", "they need SGLang's noise or its results"
    )
    session.leave("sampler", "greedy batches, verifying drafts", "they do not draw from one row at a time")
    return lambda: hooks.wrap(hooks.SAMPLE, draw.forward)


class _Draw:
    def __init__(self, session: Session, vocab: int) -> None:
        self.session, self.vocab = session, vocab
        self.need = sample_need(vocab, torch.float32, torch.int32)
        self.sync_tokens = hooks.SYNC_TOKENS.find()

    def forward(
        self,
        stock: Callable[..., Tensor],
        sampler: Any,
        logits_output: Any,
        sampling_info: Any,
        return_logprob: bool,
        *arguments: Any,
        **keywords: Any,
    ) -> Tensor:
        theirs = functools.partial(stock, sampler, logits_output, sampling_info, return_logprob, *arguments, **keywords)
        logits, info = logits_output.next_token_logits, sampling_info
        extras = info.sampling_seeds, info.sampling_mask_batch_indices, info.request_filtered_rows
        if not self.session.active or info.facts.all_greedy or return_logprob or any(x is not None for x in extras):
            return theirs()
        if logits.dtype != torch.float32 or logits.shape != (len(info.top_ks), self.vocab) or logits.stride(1) != 1:
            self.session.decline("the sampler", f"the logits are {logits.dtype} of {list(logits.shape)}")
            return theirs()
        if self.session.checking:
            self._check(logits_output, info, theirs)
        tokens = self._draw(logits, info)
        self.sync_tokens(sampler, tokens, info)
        return tokens

    def _draw(self, logits: Tensor, info: Any, **outputs: Tensor) -> Tensor:
        """The seeds come from PyTorch's generator, which is in the same state on every rank."""
        kernel, facts = self.session.kernels[self.need], info.facts
        seed = torch.empty(len(logits), dtype=torch.int64, device=logits.device).random_()
        tokens = torch.empty(len(logits), dtype=torch.int32, device=logits.device)
        common = {"seed": seed, "position": seed, "tokens": tokens}
        first = {"temperature": info.temperatures.reshape(-1).contiguous(), "p": info.top_ps.contiguous()}
        second = {"k": info.top_ks.int().contiguous(), "min_p": info.min_ps.contiguous()}
        if facts.need_top_p and (facts.need_top_k or facts.need_min_p):
            nucleus = torch.empty(logits.shape, dtype=torch.float32, device=logits.device)
            kernel(logits, **common, **first, processed_logits=nucleus)
            kernel(nucleus, **common, **second, **outputs)
        else:
            kernel(logits, **common, **first, **second, **outputs)
        return tokens

    def _check(self, logits_output: Any, info: Any, stock: Callable[[], Tensor]) -> None:
        """The noise differs, so this compares what each side may draw, by SGLang's own filter in fp64."""
        logits = logits_output.next_token_logits
        scratch = logits.clone()  # SGLang overwrites its logits.

        def theirs() -> Tensor:
            logits_output.next_token_logits = scratch.copy_(logits)
            tokens = stock()
            logits_output.next_token_logits = logits
            return tokens

        def compare(_our_tokens: Tensor, _their_tokens: Tensor) -> differences.Differences:
            filtered, tempered = torch.empty_like(scratch), logits / info.temperatures
            tokens = self._draw(logits, info, processed_logits=filtered)
            falling, order = tempered.double().softmax(1).sort(descending=True, stable=True)
            top_k_top_p_min_p_filter_sorted_probs_torch(falling, info.top_ks, info.top_ps, info.min_ps, True)
            ours, their_kept = filtered > -torch.inf, torch.empty_like(falling).scatter_(1, order, falling) > 0
            found = differences.of_kept(ours, their_kept, tempered)
            return found._replace(different=found.different | ~ours.gather(1, tokens.long()[:, None])[:, 0])

        assert self.session.check
        self.session.check.compare("sampler", lambda: self._draw(logits, info), theirs, compare)
