"""What vLLM's requests ask of the sampler, as arguments of tilecast's kernels. They are vLLM's own tables."""

import enum
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from tilecast.engines.hooks import wrapped
from tilecast.engines.sampling import token_mask_need
from tilecast.engines.session import Session

Tensor = torch.Tensor
Arguments = dict[str, Tensor]


class Uses(enum.IntFlag):
    GREEDY = enum.auto()
    FILTERS = enum.auto()
    BIASES = enum.auto()
    PENALTIES = enum.auto()
    LIMITS = enum.auto()  # Allowed ids, a minimum length or bad words.
    OTHER_PROCESSORS = enum.auto()  # A custom one, or a thinking budget.
    ADJUSTMENTS = BIASES | PENALTIES | LIMITS


class Requests:
    def __init__(self, session: Session, sampler: Any) -> None:
        self.session, self.sampler, self.states = session, sampler, sampler.sampling_states
        self.biases, self.penalties, self.bad_words, *self.custom = sampler.logits_processors
        self.mask_need = token_mask_need(self.states.vocab_size)
        self.uses = np.zeros(self.states.max_num_reqs, np.int32)
        self.copies: dict[Any, Tensor] = {}

    def install(self) -> None:
        self.sampler.add_request = wrapped(self.sampler.add_request, self._add)
        for processor in (*self.custom, self.sampler.thinking_budget_state):
            processor.add_request = wrapped(processor.add_request, self._add_to_other)

    def used_by(self, slots: np.ndarray) -> Uses:
        return Uses(int(np.bitwise_or.reduce(self.uses[slots])))

    def drawing(self, uses: Uses) -> Arguments:
        states = self.states
        arguments = self._on_gpu(temperature=states.temperature, seed=states.seeds)
        if uses & Uses.FILTERS:
            arguments |= self._on_gpu(k=states.top_k, p=states.top_p, min_p=states.min_p)
        return arguments

    def adjusting(self, uses: Uses) -> Arguments:
        biases, penalties = self.biases, self.penalties
        arguments: Arguments = {}
        if uses & Uses.BIASES:
            arguments |= {"bias_ids": biases.logit_bias_token_ids.gpu, "bias_values": biases.logit_bias.gpu}
            arguments |= self._on_gpu(bias_counts=biases.num_logit_bias)
        if uses & Uses.PENALTIES:
            arguments |= {"prompt_mask": penalties.prompt_bin_mask, "output_counts": penalties.output_bin_counts}
            arguments |= self._on_gpu(
                repetition=penalties.repetition_penalty,
                frequency=penalties.frequency_penalty,
                presence=penalties.presence_penalty,
            )
        return arguments

    def limit(self, requests: Tensor, position: Tensor, grammar: Arguments, chains: Arguments) -> Arguments:
        """The mask of the grammars and the limits together."""
        biases, words, states = self.biases, self.bad_words, self.sampler.req_states
        allowed, allowed_rows = self.session.kernels[self.mask_need](
            requests,
            grammar=grammar.get("allowed"),
            grammar_rows=grammar.get("allowed_rows"),
            allowed_ids=biases.allowed_token_ids.gpu,
            stop_ids=biases.stop_token_ids.gpu,
            position=position,
            bad_words=words.bad_word_token_ids.gpu,
            bad_word_starts=words.bad_word_offsets.gpu,
            history=states.all_token_ids.gpu,
            lengths=states.total_len.gpu,
            **chains,
            **self._on_gpu(
                allowed_counts=biases.num_allowed_token_ids,
                stop_counts=biases.num_stop_token_ids,
                min_lengths=biases.min_lens,
                bad_word_counts=words.num_bad_words,
                prompt_lengths=states.prompt_len,
            ),
        )
        return {"allowed": allowed, "allowed_rows": allowed_rows}

    def _on_gpu(self, **tables: Any) -> Arguments:
        """vLLM keeps these in host memory. They are copied to the GPU only after a request has arrived."""
        for name in tables.keys() - self.copies.keys():
            self.copies[name] = tables[name].gpu.clone()
        return {name: self.copies[name] for name in tables}

    def _add(self, stock: Callable[..., None], req_idx: int, sampling_params: Any) -> None:
        self.uses[req_idx] = 0
        self.copies.clear()
        stock(req_idx, sampling_params)
        biases = self.biases
        limits = biases.num_allowed_token_ids, biases.num_stop_token_ids, self.bad_words.num_bad_words
        found = {
            Uses.GREEDY: self.states.temperature.np[req_idx] == 0,
            Uses.FILTERS: self.states.masks_logits(req_idx),
            Uses.BIASES: biases.num_logit_bias.np[req_idx] > 0,
            Uses.PENALTIES: self.penalties.use_penalty[req_idx],
            Uses.LIMITS: any(counts.np[req_idx] > 0 for counts in limits),
        }
        self.uses[req_idx] |= sum(use for use, is_used in found.items() if is_used)

    def _add_to_other(self, stock: Callable[..., bool], req_idx: int, sampling_params: Any) -> bool:
        applies = stock(req_idx, sampling_params)
        if applies:
            self.uses[req_idx] |= Uses.OTHER_PROCESSORS
        return applies
