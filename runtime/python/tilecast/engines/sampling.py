"""The sampler's kernels, for either engine."""

import torch

from tilecast.engines.hooks import require
from tilecast.engines.kernels import FLOATS, INTEGERS, Need

_LARGEST_VOCAB = 1 << 20


def sample_need(vocab: int, dtype: torch.dtype, id_dtype: torch.dtype) -> Need:
    _require_vocab(vocab)
    dtypes = {"dtype": FLOATS[dtype], "id_dtype": INTEGERS[id_dtype], "processed_dtype": "f32"}
    return Need.of("sample", vocab=vocab, ties="first", **dtypes)


def mask_need(vocab: int) -> Need:
    _require_vocab(vocab)
    return Need.of("topk_topp_mask", vocab=vocab, ties="first", dtype="f32")


def _require_vocab(vocab: int) -> None:
    require(vocab <= _LARGEST_VOCAB, f"the vocabulary has more than {_LARGEST_VOCAB} tokens")
