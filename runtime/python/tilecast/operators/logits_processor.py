"""Biases, the repetition penalty, temperature, top-k and top-p for `generate` of the transformers library."""

from collections.abc import Mapping

import torch
from transformers import LogitsProcessor

from tilecast.dtypes import dtype_name
from tilecast.errors import ArgumentError
from tilecast.operators.sampling import apply_top_k_top_p, has_kernel
from tilecast.specialise import kernel

_GREEDY_BELOW = 1e-6  # From this temperature down, `sample` would keep one token.


class TopKTopPLogitsProcessor(LogitsProcessor):
    """The library's temperature, top-k and top-p in one step. As there, top-k keeps every tie with the k-th value.

    Before them come `logit_bias`, which maps a token to what is added to its logit, and then `repetition_penalty`.
    `generate` runs a caller's processors before its own, so give the temperature here and turn its own off:

        model.generate(..., do_sample=True, top_k=0, top_p=1.0, temperature=1.0, logits_processor=[processor])
    """

    def __init__(
        self,
        top_k: int = 0,
        top_p: float = 1.0,
        temperature: float = 1.0,
        *,
        repetition_penalty: float = 1.0,
        logit_bias: Mapping[int, float] | None = None,
    ) -> None:
        if not isinstance(top_k, int) or top_k < 0:
            raise ArgumentError(f"top_k must be a positive integer, or 0 for none, not {top_k!r}")
        if not 0 <= top_p <= 1:
            raise ArgumentError(f"top_p must be from 0 to 1, not {top_p!r}")
        if not temperature > 0:
            raise ArgumentError(f"temperature must be positive, not {temperature!r}")
        if not repetition_penalty > 0:
            raise ArgumentError(f"repetition_penalty must be positive, not {repetition_penalty!r}")
        biases = dict(logit_bias or {})
        for token in biases:
            if not isinstance(token, int) or token < 0:
                raise ArgumentError(f"the keys of logit_bias must be token ids, not {token!r}")
        self.top_k, self.top_p, self.temperature = top_k, top_p, temperature
        self.repetition_penalty, self._last_biased = repetition_penalty, max(biases, default=-1)
        self._bias_ids = torch.tensor(list(biases), dtype=torch.int32)
        self._bias_values = torch.tensor(list(biases.values()), dtype=torch.float32)

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Gives a new tensor, since `generate` may still return `scores` as the raw logits."""
        rows, vocab = scores.shape
        if self._last_biased >= vocab:
            raise ArgumentError(f"logit_bias has the token {self._last_biased}, but the vocabulary has {vocab}")
        self._bias_ids, self._bias_values = self._bias_ids.to(scores.device), self._bias_values.to(scores.device)
        k = scores.new_full((rows,), self.top_k, dtype=torch.int32) if 0 < self.top_k < vocab else None
        p = scores.new_full((rows,), self.top_p, dtype=torch.float32) if self.top_p < 1 else None
        if self._last_biased >= 0 or self.repetition_penalty != 1:
            if has_kernel(scores) and self.temperature > _GREEDY_BELOW:
                return self._in_one_launch(input_ids, scores, k, p)
            scores = self._adjust(input_ids, scores)
        return apply_top_k_top_p(scores / self.temperature, k, p, ties="all")

    def _in_one_launch(
        self, input_ids: torch.Tensor, scores: torch.Tensor, k: torch.Tensor | None, p: torch.Tensor | None
    ) -> torch.Tensor:
        """`generate` makes the draw itself, so `sample`'s token is dropped."""
        rows, vocab = scores.shape
        zeros = scores.new_zeros(rows, dtype=torch.int64)
        arguments = {"temperature": scores.new_full((rows,), self.temperature, dtype=torch.float32)}
        if self._last_biased >= 0:
            arguments |= {
                "bias_ids": self._bias_ids.expand(rows, -1),
                "bias_values": self._bias_values.expand(rows, -1),
            }
        if self.repetition_penalty != 1:
            arguments["repetition"] = scores.new_full((rows,), self.repetition_penalty, dtype=torch.float32)
            arguments["output_counts"] = _count_once(input_ids, scores)
        dtype = dtype_name(scores.dtype)
        sample = kernel("sample", vocab=vocab, dtype=dtype, processed_dtype=dtype, ties="all")
        return sample(scores.contiguous(), k, p, seed=zeros, position=zeros, **arguments, processed_logits=True)[1]

    def _adjust(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        scores = scores.index_add(1, self._bias_ids, self._bias_values.to(scores.dtype).expand(len(scores), -1))
        penalised = torch.where(scores > 0, scores / self.repetition_penalty, scores * self.repetition_penalty)
        return torch.where(_count_once(input_ids, scores) > 0, penalised, scores)


def _count_once(input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    return scores.new_zeros(scores.shape, dtype=torch.int32).scatter_(1, input_ids, 1)
