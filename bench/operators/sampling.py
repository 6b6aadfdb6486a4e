"""Top-k and top-p masking and sampling, on fp32 logits with a vocabulary of 131072."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import tilecast
from bench.peers import flashinfer, vllm
from bench.table import DEVICE, Inputs, Table

VOCAB = 131072
ROWS = (1, 16, 64, 256, 1024)
CHECKED_ROWS = 16
MASS_TOLERANCE = 1e-3
Tensor = torch.Tensor


def make_inputs(distribution: str, top_k: int | None, top_p: float | None, rows: int) -> Inputs:
    logits = torch.randn(rows, VOCAB, device=DEVICE)
    if distribution == "Zipf":
        logits = -1.1 * (logits.argsort() + 1).log()
    return {
        "logits": logits,
        "k": torch.full((rows,), top_k, dtype=torch.int32, device=DEVICE) if top_k else None,
        "p": torch.full((rows,), top_p, device=DEVICE) if top_p else None,
        "top_k": top_k,  # Some peers are faster with one k for all rows, known on the host.
        "seed": torch.arange(rows, device=DEVICE),
        "position": torch.full((rows,), 7, device=DEVICE),
        "requests": torch.arange(rows, dtype=torch.int32, device=DEVICE),
        "temperature": torch.ones(rows, device=DEVICE),
    }


def tilecast_mask(logits: Tensor, k: Tensor | None, p: Tensor | None, **_: Any) -> Tensor:
    tilecast.kernel("topk_topp_mask", vocab=VOCAB, dtype="f32")(logits, k=k, p=p)
    return logits


def torch_mask(logits: Tensor, k: Tensor | None, p: Tensor | None, **_: Any) -> Tensor:
    values, order = logits.sort(descending=True)
    if k is not None:
        values.masked_fill_(torch.arange(VOCAB, device=DEVICE) >= k[:, None], -torch.inf)
    if p is not None:
        mass = values.softmax(-1)
        values.masked_fill_(mass.cumsum(-1) - mass >= p[:, None], -torch.inf)
    return logits.scatter_(1, order, values)


def vllm_mask(logits: Tensor, k: Tensor | None, p: Tensor | None, **_: Any) -> Tensor:
    module = vllm.RELEASE.load("v1.sample.ops.topk_topp_triton")
    return module.apply_top_k_top_p_triton(logits, k, p, has_topp_only_rows=k is None)


def flashinfer_mask(logits: Tensor, k: Tensor | None, p: Tensor | None, **_: Any) -> Tensor | dict[str, Tensor]:
    """Its top-p takes and gives probabilities."""
    sampling = flashinfer.RELEASE.load("sampling")
    masked = logits if k is None else sampling.top_k_mask_logits(logits, k)
    return masked if p is None else {"probabilities": sampling.top_p_renorm_probs(sampling.softmax(masked), p)}


def kept_in_fp64(logits: Tensor, k: Tensor | None, p: Tensor | None, slack: float) -> Tensor:
    """Which of the checked rows' entries survive when p is moved by `slack`."""
    rows = slice(-CHECKED_ROWS, None)
    masked = torch_mask(logits[rows].double(), k if k is None else k[rows], p if p is None else p[rows] + slack)
    return masked > -torch.inf


def check_mask(result: Any, logits: Tensor, k: Tensor | None, p: Tensor | None, **_: Any) -> str | None:
    kept = (result["probabilities"] > 0 if isinstance(result, dict) else result > -torch.inf)[-CHECKED_ROWS:]
    lost = int((kept_in_fp64(logits, k, p, -MASS_TOLERANCE) & ~kept).sum())
    extra = int((kept & ~kept_in_fp64(logits, k, p, MASS_TOLERANCE)).sum())
    return f"{lost} entries are lost and {extra} wrongly kept" if lost or extra else None


def tilecast_sample(logits: Tensor, k: Tensor | None, p: Tensor, seed: Tensor, position: Tensor, **_: Any) -> Tensor:
    return tilecast.kernel("sample", vocab=VOCAB, dtype="f32")(logits, k=k, p=p, seed=seed, position=position)


def vllm_sample(requests: Tensor, temperature: Tensor, seed: Tensor, position: Tensor, **inputs: Any) -> Tensor:
    gumbel = vllm.RELEASE.load("v1.worker.gpu.sample.gumbel").gumbel_sample
    return gumbel(
        vllm_mask(**inputs), requests, temperature, seed, position, apply_temperature=False, is_drafting=False
    )


def flashinfer_sample(logits: Tensor, top_k: int | None, p: Tensor, **_: Any) -> Tensor:
    sampling = flashinfer.RELEASE.load("sampling")
    if top_k:
        return sampling.top_k_top_p_sampling_from_logits(logits, top_k, p, seed=1, offset=0)
    return sampling.top_p_sampling_from_probs(sampling.softmax(logits), p, seed=1, offset=0)


def cake_sample(logits: Tensor, top_k: int, p: Tensor, **_: Any) -> Tensor:
    probabilities = flashinfer.RELEASE.load("sampling").softmax(logits)
    return flashinfer.cake().top_k_top_p_sampling_from_probs(probabilities, top_k, p, philox_seed=1, philox_offset=0)


def check_sample(tokens: Tensor, logits: Tensor, k: Tensor | None, p: Tensor, **_: Any) -> str | None:
    """Each sampler has its own generator, so all that can agree is what may be drawn."""
    allowed = kept_in_fp64(logits, k, p, MASS_TOLERANCE).gather(1, tokens[-CHECKED_ROWS:, None].long())
    return None if allowed.all() else "a filtered token is drawn"


def make_table(
    name: str, distribution: str, k: int | None, p: float | None, contenders: dict[str, Callable[..., Any]]
) -> Table:
    masks = name.startswith("mask")
    filters = ", ".join(f"{letter} = {value}" for letter, value in (("k", k), ("p", p)) if value)
    return Table(
        name,
        f"{'Masking' if masks else 'Sampling'}: {filters}, {distribution} logits",
        "rows",
        ROWS,
        partial(make_inputs, distribution, k, p),
        contenders,
        check_mask if masks else check_sample,
        floor_bytes=lambda logits, **_: logits.nbytes * (2 if masks else 1),
        fresh=["logits"],
    )


MASKS: dict[str, Callable[..., Any]] = {
    "tilecast": tilecast_mask,
    "vLLM": vllm_mask,
    "FlashInfer": flashinfer_mask,
    "PyTorch": torch_mask,
}
SAMPLERS: dict[str, Callable[..., Any]] = {
    "tilecast": tilecast_sample,
    "vLLM": vllm_sample,
    "FlashInfer": flashinfer_sample,
}

TABLES = [
    make_table("mask_k", "Zipf", 50, None, MASKS),
    make_table("mask_p", "Zipf", None, 0.9, MASKS),
    make_table("mask_kp", "Zipf", 100, 0.9, MASKS),
    make_table("mask_p_normal", "normal", None, 0.9, MASKS),
    make_table("sample_p", "Zipf", None, 0.9, SAMPLERS),
    make_table("sample_kp", "Zipf", 50, 0.9, SAMPLERS | {"FlashInfer Cake": cake_sample}),
]
