"""Draws and verifies vLLM's tokens, with their log-probabilities, in one call on the model's own logits.

A batch may need what only vLLM has: a custom logits processor, a thinking budget, or whole rows of processed logits.
Then vLLM's processors run first, on a copy, and tilecast goes on from the temperature.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from vllm.config.model import PROCESSED_LOGPROBS_MODES
from vllm.v1.outputs import LogprobsTensors
from vllm.v1.worker.gpu.sample.sampler import LogitsContext

from tilecast.engines import differences
from tilecast.engines.hooks import wrapped
from tilecast.engines.kernels import FLOATS, Need
from tilecast.engines.sampling import TOP, draw_need
from tilecast.engines.session import Session
from tilecast.engines.vllm import hooks
from tilecast.engines.vllm.grammars import Grammars
from tilecast.engines.vllm.requests import Arguments, Requests, Uses

Tensor = torch.Tensor


class _Batch(NamedTuple):
    """In the order of the arguments of vLLM's sampler. `expanded_idx_mapping` has each row's request."""

    expanded_idx_mapping: Tensor
    idx_mapping: Tensor
    idx_mapping_np: np.ndarray
    pos: Tensor
    input_ids: Tensor
    expanded_local_pos: Tensor
    seq_lens_upper_bound_np: np.ndarray


class _Scores(NamedTuple):
    logprobs: Tensor
    top_ids: Tensor
    top_logprobs: Tensor
    ranks: Tensor


class Draws:
    def __init__(self, session: Session, runner: Any) -> None:
        self.session, self.sampler, self.verifier = session, runner.sampler, runner.rejection_sampler
        self.vocab = self.sampler.sampling_states.vocab_size
        self.requests, self.grammars = Requests(session, self.sampler), Grammars(session, runner)
        mode = self.sampler.logprobs_mode
        self.reports_processed = mode in PROCESSED_LOGPROBS_MODES
        self.gives_scores = mode.endswith("logprobs") and self.sampler.trace_replay_state is None
        self.scores: _Scores | None = None  # Of the latest call, until vLLM asks for them.

        def needs(op: str, **constants: Any) -> dict[torch.dtype, Need]:
            constants["logprobs_mode"] = "processed" if self.reports_processed else "raw"
            dtypes = [dtype for dtype in (runner.model_config.head_dtype, torch.float32) if dtype in FLOATS]
            return {dtype: draw_need(op, self.vocab, dtype, torch.int64, **constants) for dtype in dtypes}

        self.samplers = needs("sample")
        self.verifiers = needs("verify", steps=self.verifier.num_speculative_steps) if self.verifier else {}

    def install(self) -> None:
        self.requests.install()
        self.grammars.install()
        self.sampler.sample = wrapped(self.sampler.sample, self._sample)
        if self.verifier:
            self.verifier._verify = wrapped(self.verifier._verify, self._verify)
        for hook in hooks.SCORES:
            hook.wrap(self._give_scores)

    def _declines(self, logits: Tensor) -> bool:
        if self.session.enabled and logits.shape[1] == self.vocab:
            return False
        if self.session.enabled:
            self.session.decline("the sampler", f"the logits have {logits.shape[1]} columns for {self.vocab} tokens")
        self.grammars.write()
        self.scores = None
        return True

    def _sample(self, stock: Callable[..., Any], logits: Tensor, *rest: Any, return_logprobs: bool = False) -> Any:
        theirs = functools.partial(stock, return_logprobs=return_logprobs)
        with self.grammars.sampling(logits):
            if self._declines(logits):
                return theirs(logits, *rest)
            (tokens, *_), rows = self._draw(logits, _Batch(*rest), {}, None, lambda copy: theirs(copy, *rest))
        return tokens, rows

    def _verify(self, stock: Callable[..., Any], logits: Tensor, *rest: Any) -> Any:
        cache, input_ids, position, starts, slots, slots_np, requests, depths, bounds = rest
        batch = _Batch(requests, slots, slots_np, position, input_ids, depths, bounds)
        with self.grammars.sampling(logits):
            if self._declines(logits):
                return stock(logits, *rest)
            # vLLM has each draft beside the row after the one that confirms it.
            chains = {"starts": starts, "drafts": input_ids.roll(-1).int()}
            (tokens, counts, *_), rows = self._draw(logits, batch, chains, cache, lambda copy: stock(copy, *rest))
        return rows, tokens, counts

    def _draw(
        self, logits: Tensor, batch: _Batch, chains: Arguments, cache: Any, theirs: Callable[[Tensor], Any]
    ) -> tuple[tuple[Tensor, ...], Tensor]:
        """Gives the kernel's results, and the rows from which vLLM may take log-probabilities or a sampling mask."""
        uses = self.requests.used_by(batch.idx_mapping_np)
        wanted = self.sampler.get_logprobs_dims(batch.idx_mapping_np)
        has_scores = wanted is not None and self._can_score(uses, *wanted)
        needs_rows = self.sampler.return_sampling_mask or (bool(wanted) and self.reports_processed and not has_scores)
        is_processed = bool(uses & Uses.OTHER_PROCESSORS) or needs_rows
        is_checked = self.session.checking and not is_processed  # Other processors may keep state, so cannot run twice.
        masked = self.grammars.masked_copy(logits) if is_checked else logits
        if is_processed or (wanted and not self.reports_processed):  # vLLM's raw logits include the grammar.
            self.grammars.write()
        grammar = {} if is_processed else self.grammars.upload()
        if is_processed and uses & (Uses.ADJUSTMENTS | Uses.OTHER_PROCESSORS):
            logits = self._process(logits, batch)
            uses &= ~Uses.ADJUSTMENTS
            has_scores &= self.reports_processed
        if logits.dtype not in self.samplers or logits.stride(1) != 1:
            logits = logits.float().contiguous()

        call = functools.partial(self._call, logits, batch, uses, grammar, chains, cache)
        if is_checked:
            self._check(call, masked, batch, theirs)
        rows = torch.empty(logits.shape, dtype=torch.float32, device=logits.device) if needs_rows else None
        results = call(**dict.fromkeys(_Scores._fields if has_scores else (), True), processed_logits=rows)
        self.scores = _Scores(results[-4 - needs_rows], *results[-3:]) if has_scores else None
        if rows is None:
            return results, logits
        # vLLM leaves a greedy row unfiltered, where tilecast keeps only its maximum.
        return results, torch.where(self._greedy_rows(batch)[:, None], logits, rows, out=rows)

    def _can_score(self, uses: Uses, top: int, most_chosen_ids: int) -> bool:
        has_unfiltered_rows = self.reports_processed and uses & Uses.GREEDY
        return self.gives_scores and top <= TOP and not most_chosen_ids and not has_unfiltered_rows

    def _greedy_rows(self, batch: _Batch) -> Tensor:
        return self.requests.drawing(Uses(0))["temperature"][batch.expanded_idx_mapping] == 0

    def _process(self, logits: Tensor, batch: _Batch) -> Tensor:
        """What vLLM does before temperature."""
        context, logits = LogitsContext(**batch._asdict()), logits.to(torch.float32, copy=True)
        for processor in self.sampler.logits_processors:
            logits = processor.apply(logits, context)
        self.sampler.thinking_budget_state.apply(logits, context)
        return logits

    def _call(
        self, logits: Tensor, batch: _Batch, uses: Uses, mask: Arguments, chains: Arguments, cache: Any, **outputs: Any
    ) -> tuple[Tensor, ...]:
        requests = batch.expanded_idx_mapping.int()
        if uses & Uses.LIMITS:
            earlier = {"drafts": chains["drafts"], "depths": batch.expanded_local_pos} if chains else {}
            mask = self.requests.limit(requests, batch.pos, mask, earlier)
        arguments = self.requests.drawing(uses) | self.requests.adjusting(uses) | mask | chains
        if cache is not None:
            arguments |= _draft_logits(cache, batch, logits)
        kernel = self.session.kernels[(self.verifiers if chains else self.samplers)[logits.dtype]]
        results = kernel(logits, position=batch.pos, requests=requests, **arguments, **outputs)
        return results if isinstance(results, tuple) else (results,)

    def _give_scores(self, stock: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        scores, self.scores = self.scores, None
        if scores is None:
            return stock(*arguments, **keywords)
        _, top, tokens, starts = arguments
        on_gpu = isinstance(starts, Tensor)
        return LogprobsTensors(
            logprob_token_ids=torch.cat([tokens[:, None], scores.top_ids[:, :top]], 1),
            logprobs=torch.cat([scores.logprobs[:, None], scores.top_logprobs[:, :top]], 1),
            selected_token_ranks=scores.ranks.long(),
            cu_num_generated_tokens=None if on_gpu else starts,
            cu_num_generated_tokens_tensor=starts if on_gpu else None,
        )

    def _check(self, call: Callable[..., Any], masked: Tensor, batch: _Batch, theirs: Callable[[Tensor], Any]) -> None:
        """The noise differs, so this compares what each side may draw, and the tokens of greedy rows. A row after a
        rejected draft has nothing to compare."""

        def compare(_ours: Any, _theirs: Any) -> differences.Differences:
            tokens, *_, our_rows = call(processed_logits=True)
            their_rows = self.sampler.apply_sampling_params(masked, *batch).float()
            ours, their_kept = our_rows > -torch.inf, their_rows > -torch.inf
            is_greedy, is_drawn = self._greedy_rows(batch), ours.any(1)
            is_compared = (is_drawn & ~is_greedy)[:, None]
            found = differences.of_kept(ours.where(is_compared, their_kept), their_kept, our_rows.fmax(their_rows))
            if tokens.ndim == 2:
                depths = batch.expanded_local_pos
                tokens = tokens[(depths == 0).cumsum(0) - 1, depths].clamp(min=0)
            is_wrong = ~ours.gather(1, tokens[:, None])[:, 0] | (is_greedy & (tokens != their_rows.argmax(1)))
            return found._replace(different=found.different | (is_drawn & is_wrong))

        assert self.session.check
        work = "verifier" if len(masked) > len(batch.idx_mapping_np) else "sampler"
        self.session.check.compare(work, call, lambda: theirs(masked), compare)


def _draft_logits(cache: Any, batch: _Batch, logits: Tensor) -> Arguments:
    """They are read in vLLM's cache, unless its dtype or its vocabulary is not that of the logits."""
    slots = batch.expanded_idx_mapping if cache.row_mapping is None else cache.row_mapping[batch.expanded_idx_mapping]
    steps, vocab = cache.values.shape[1], logits.shape[1]
    table = cache.values.flatten(0, 1)[:, :vocab]
    rows = batch.expanded_local_pos.add(slots, alpha=steps).int()
    if table.dtype == logits.dtype and table.shape[1] == vocab:
        return {"draft_logits": table, "draft_rows": rows}
    gathered = torch.full_like(logits, -torch.inf)
    gathered[:, : table.shape[1]] = table[rows.clamp(0, len(table) - 1)]
    return {"draft_logits": gathered}
