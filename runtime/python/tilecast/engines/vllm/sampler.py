"""vLLM's sampler: the whole draw where tilecast can make every one, and otherwise the top-k and top-p mask.

tilecast's noise is not vLLM's. So the choice is made once for the engine, never for a batch: a seeded request must draw
the same token whatever its neighbours ask for.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from vllm.config.model import PROCESSED_LOGPROBS_MODES
from vllm.v1.worker.gpu.sample.sampler import LogitsContext, Sampler

from tilecast.engines import differences
from tilecast.engines.hooks import require, wrapped
from tilecast.engines.kernels import FLOATS
from tilecast.engines.sampling import mask_need, sample_need
from tilecast.engines.session import Session
from tilecast.engines.vllm import hooks

Tensor = torch.Tensor


def plan(session: Session, runner: Any) -> Callable[[], None]:
    sampler = runner.sampler
    require(sampler is not None, "this rank draws no tokens")
    require(isinstance(sampler, Sampler), f"the model has its own sampler, {type(sampler).__name__}")
    vocab = sampler.sampling_states.vocab_size
    with session.attempt("sampler", "draw"):
        require(type(sampler) is Sampler, f"the sampler is {type(sampler).__name__}")
        require(runner.speculative_config is None, "drafts are verified with vLLM's noise")
        require(not sampler.use_fp64_gumbel, "fp64 noise was asked for")
        hooks.SAMPLE.find()
        hooks.ADD_REQUEST.find()
        draw = _Draw(session, sampler, vocab, runner.model_config.head_dtype)
        session.serve("sampler", "temperature, filters, draw", list(draw.needs.values()), "in one call")
        session.leave("sampler", "penalties, biases, log-probabilities", "tilecast's sampler has none")
        return draw.install
    for hook in hooks.MASKS:
        hook.find()
    mask = _Mask(session, vocab)
    session.serve("sampler", "top-k and top-p", [mask.need])
    return mask.install


class _Draw:
    def __init__(self, session: Session, sampler: Any, vocab: int, dtype: torch.dtype) -> None:
        self.session, self.sampler, self.vocab = session, sampler, vocab
        self.needs = {each: sample_need(vocab, each, torch.int64) for each in (dtype, torch.float32) if each in FLOATS}
        self.is_processed = np.zeros(sampler.sampling_states.max_num_reqs, bool)  # By a penalty, a bias or the like.
        self.filters: dict[str, Tensor] | None = None

    def install(self) -> None:
        sampler = self.sampler
        sampler.sample = wrapped(sampler.sample, self._sample)
        sampler.add_request = wrapped(sampler.add_request, self._add_request)
        for processor in (*sampler.logits_processors, sampler.thinking_budget_state):
            processor.add_request = wrapped(processor.add_request, self._add_to_processor)

    def _add_request(self, stock: Callable[..., Any], req_idx: int, sampling_params: Any) -> Any:
        self.is_processed[req_idx], self.filters = False, None
        return stock(req_idx, sampling_params)

    def _add_to_processor(self, stock: Callable[..., bool], req_idx: int, sampling_params: Any) -> bool:
        applies = stock(req_idx, sampling_params)
        self.is_processed[req_idx] |= applies
        return applies

    def _sample(self, stock: Callable[..., Any], logits: Tensor, *batch: Any, return_logprobs: bool = False) -> Any:
        if self.session.enabled and logits.shape[1] != self.vocab:
            self.session.decline("the sampler", f"the logits have {logits.shape[1]} columns for {self.vocab} tokens")
        if not self.session.enabled or logits.shape[1] != self.vocab:
            return stock(logits, *batch, return_logprobs=return_logprobs)

        requests, idx_mapping, idx_mapping_np, position, input_ids, local_position, length_bounds = batch
        if self.is_processed[idx_mapping_np].any():
            context = LogitsContext(
                expanded_idx_mapping=requests,
                idx_mapping=idx_mapping,
                idx_mapping_np=idx_mapping_np,
                expanded_local_pos=local_position,
                input_ids=input_ids,
                pos=position,
                seq_lens_upper_bound_np=length_bounds,
            )
            logits = self._process(logits, context)
        elif self.session.checking:  # Processors may keep state, so a batch with any cannot run twice.
            self._check(stock, logits, batch)

        wants_logprobs = return_logprobs and self.sampler.logprobs_mode in PROCESSED_LOGPROBS_MODES
        if not wants_logprobs and not self.sampler.return_sampling_mask:
            return self._draw(logits, requests, position), logits
        return self._draw_and_filter(logits, requests, position)

    def _process(self, logits: Tensor, context: Any) -> Tensor:
        """What vLLM does before temperature."""
        logits = logits.to(torch.float32, copy=True)
        for processor in self.sampler.logits_processors:
            logits = processor.apply(logits, context)
        self.sampler.thinking_budget_state.apply(logits, context)
        return logits

    def _draw(self, logits: Tensor, requests: Tensor, position: Tensor, **outputs: Tensor) -> Tensor:
        if logits.dtype not in self.needs or logits.stride(1) != 1:
            logits = logits.float().contiguous()
        tokens = position.new_empty(len(logits), dtype=torch.int64)
        kernel = self.session.kernels[self.needs[logits.dtype]]
        kernel(logits, position=position, requests=requests.int(), tokens=tokens, **self._filters(), **outputs)
        return tokens

    def _draw_and_filter(self, logits: Tensor, requests: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        """vLLM leaves a greedy row unfiltered, where tilecast keeps only its maximum."""
        filtered = torch.empty(logits.shape, dtype=torch.float32, device=logits.device)
        tokens = self._draw(logits, requests, position, processed_logits=filtered)
        is_greedy = self._filters()["temperature"][requests] == 0
        return tokens, torch.where(is_greedy[:, None], logits, filtered, out=filtered)

    def _filters(self) -> dict[str, Tensor]:
        """vLLM keeps them in host memory. They are copied to the GPU only after a request has arrived."""
        if self.filters is None:
            states = self.sampler.sampling_states
            self.filters = {
                "k": states.top_k.gpu.clone(),
                "p": states.top_p.gpu.clone(),
                "min_p": states.min_p.gpu.clone(),
                "temperature": states.temperature.gpu.clone(),
                "seed": states.seeds.gpu.clone(),
            }
        return self.filters

    def _check(self, stock: Callable[..., Any], logits: Tensor, batch: tuple[Any, ...]) -> None:
        """The noise differs, so this compares what each side may draw, and the tokens of greedy rows."""
        requests, position = batch[0], batch[3]

        def compare(our_tokens: Tensor, their_draw: tuple[Tensor, Tensor]) -> differences.Differences:
            temperature = self._filters()["temperature"][requests]
            is_greedy = temperature == 0
            ours = self._draw_and_filter(logits, requests, position)[1] > -torch.inf
            theirs = self.sampler.apply_sampling_params(logits, *batch) > -torch.inf
            found = differences.of_kept(ours, theirs, logits / temperature.where(~is_greedy, 1)[:, None])
            is_wrong = ~ours.gather(1, our_tokens[:, None])[:, 0] | (is_greedy & (our_tokens != their_draw[0]))
            return found._replace(different=found.different | is_wrong)

        assert self.session.check
        ours = functools.partial(self._draw, logits, requests, position)
        self.session.check.compare("sampler", ours, lambda: stock(logits, *batch), compare)


class _Mask:
    def __init__(self, session: Session, vocab: int) -> None:
        self.session, self.vocab, self.need = session, vocab, mask_need(vocab)

    def install(self) -> None:
        for hook in hooks.MASKS:
            hook.wrap(self._mask)

    def _mask(self, stock: Callable[..., Any], logits: Tensor, k: Tensor | None, p: Tensor | None, **hints: Any) -> Any:
        if not self.session.active or (k is None and p is None):
            return stock(logits, k, p, **hints)
        if logits.dtype != torch.float32 or logits.shape[1] != self.vocab or logits.stride(1) != 1:
            self.session.decline("top-k and top-p", f"the logits are {logits.dtype} with {logits.shape[1]} columns")
            return stock(logits, k, p, **hints)

        def ours(rows: Tensor) -> Tensor:
            self.session.kernels[self.need](rows, k=k, p=p)
            return rows

        if check := self.session.checking:
            check.compare(
                "top-k and top-p",
                lambda: ours(logits.clone()),
                lambda: stock(logits.clone(), k, p, **hints),
                lambda a, b: differences.of_kept(a > -torch.inf, b > -torch.inf, logits),
            )
        return ours(logits)
