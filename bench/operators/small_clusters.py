"""The mask and the sampler as a GPU runs them that cannot schedule clusters of more than 8 blocks."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch

import tilecast
from bench.operators.sampling import MASKS, SAMPLERS, Parts, cake_sample, make_table
from bench.table import Table

VOCABS = (131072, 200064)
ROWS = (1, 16, 64)
CASES: dict[str, Parts] = {
    "mask_k": [(50, None)],
    "mask_p": [(None, 0.9)],
    "sample_p": [(None, 0.9)],
    "sample_kp": [(50, 0.9)],
    "sample": [(None, None)],
}


def is_stand_in(variant: str) -> bool:
    return "portable_clusters=true" in variant


def with_small_clusters(operator: str, names: tuple[str, ...], logits: torch.Tensor, **inputs: Any) -> Any:
    """It passes over each variant that has a stand-in, which follows it in the list."""
    kernel: Any = tilecast.kernel(operator, vocab=logits.shape[1], dtype="f32")
    arguments = {name: inputs[name] for name in names}
    verdicts = kernel.explain(logits, **arguments)
    following = [*(verdict.variant for verdict in verdicts[1:]), ""]
    fitting = (verdict for verdict, after in zip(verdicts, following, strict=True) if not is_stand_in(after))
    tokens = kernel(logits, **arguments, variant=next(verdict.variant for verdict in fitting if verdict.holds))
    return logits if tokens is None else tokens


def small_table(name: str, parts: Parts, vocab: int) -> Table:
    if name.startswith("mask"):
        small = partial(with_small_clusters, "topk_topp_mask", ("k", "p"))
        contenders = {title: function for title, function in MASKS.items() if title != "PyTorch"}
    else:
        small = partial(with_small_clusters, "sample", ("k", "p", "seed", "position"))
        contenders = SAMPLERS | ({"FlashInfer Cake": cake_sample} if name == "sample_kp" else {})
    table = make_table(name, "Zipf", vocab, parts, contenders | {"tilecast, clusters of 8": small})
    return replace(table, name=f"small_clusters_{vocab}_{name}", shapes=ROWS, free_buffers=None)


TABLES = [small_table(name, parts, vocab) for vocab in VOCABS for name, parts in CASES.items()]
