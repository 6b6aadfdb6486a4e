"""Top-k and top-p for `generate` of the transformers library."""

import torch
from transformers import LogitsProcessor

from tilecast.errors import ArgumentError
from tilecast.operators.sampling import apply_top_k_top_p


class TopKTopPLogitsProcessor(LogitsProcessor):
    """The library's temperature, top-k and top-p in one step. As there, top-k keeps every tie with the k-th value.

    `generate` runs a caller's processors before its own, so give the temperature here and turn its own off:

        model.generate(..., do_sample=True, top_k=0, top_p=1.0, temperature=1.0, logits_processor=[processor])
    """

    def __init__(self, top_k: int = 0, top_p: float = 1.0, temperature: float = 1.0) -> None:
        if not isinstance(top_k, int) or top_k < 0:
            raise ArgumentError(f"top_k must be a positive integer, or 0 for none, not {top_k!r}")
        if not 0 <= top_p <= 1:
            raise ArgumentError(f"top_p must be from 0 to 1, not {top_p!r}")
        if not temperature > 0:
            raise ArgumentError(f"temperature must be positive, not {temperature!r}")
        self.top_k, self.top_p, self.temperature = top_k, top_p, temperature

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Gives a new tensor, since `generate` may still return `scores` as the raw logits."""
        rows, vocab = scores.shape
        k = scores.new_full((rows,), self.top_k, dtype=torch.int32) if 0 < self.top_k < vocab else None
        p = scores.new_full((rows,), self.top_p, dtype=torch.float32) if self.top_p < 1 else None
        return apply_top_k_top_p(scores / self.temperature, k, p, ties="all")
