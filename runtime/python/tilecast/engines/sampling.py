"""The sampler's kernels, for either engine."""

from typing import Any

import torch

from tilecast.engines.hooks import require
from tilecast.engines.kernels import FLOATS, INTEGERS, Need

TOP = 20  # As many log-probabilities as the OpenAI API gives. The engine computes more than that.
_LARGEST_VOCAB = 1 << 20


def draw_need(op: str, vocab: int, dtype: torch.dtype, id_dtype: torch.dtype, **constants: Any) -> Need:
    """Of `sample` or `verify`. The engines cannot take -1 among the top tokens."""
    _require_vocab(vocab)
    dtypes = {"dtype": FLOATS[dtype], "id_dtype": INTEGERS[id_dtype], "processed_dtype": "f32"}
    return Need.of(op, vocab=vocab, ties="first", **dtypes, top=TOP, fill_top=True, **constants)


def token_mask_need(vocab: int) -> Need:
    _require_vocab(vocab)
    return Need.of("token_mask", vocab=vocab)


def mask_need(vocab: int) -> Need:
    _require_vocab(vocab)
    return Need.of("topk_topp_mask", vocab=vocab, ties="first", dtype="f32")


def _require_vocab(vocab: int) -> None:
    require(vocab <= _LARGEST_VOCAB, f"the vocabulary has more than {_LARGEST_VOCAB} tokens")
